"""Recognizing restarts, on Brownian beads with known histories."""

import numpy as np
import pytest

from simkit import Frame
from simkit.recording.fingerprints import Fingerprint, FingerprintHistory, Relation


def simulate_frames(seed, step_count=200):
    """Return one frame per step of 100 independent beads that start at the same points."""
    moves = np.random.default_rng(seed).normal(size=(step_count + 1, 100, 3))
    moves[0] = 0
    offsets, ids = np.array([0, 100]), np.array([1])
    return [
        Frame.from_arrays(positions, offsets, ids, 1, step=step)
        for step, positions in enumerate(moves.cumsum(axis=0))
    ]


def create_history(frames):
    history = FingerprintHistory(Fingerprint.from_frame(frames[0], 0))
    for frame in frames:
        history.add_frame_if_due(frame, 0)
    history.add_frame(frames[-1], 0)
    return FingerprintHistory.from_arrays(history.to_arrays())


@pytest.mark.parametrize("interval", [1, 10, 50])
def test_each_state_of_recorded_simulation_is_recognized(interval):
    frames = simulate_frames(0)
    history = create_history(frames[:151:interval])
    expected = [Relation.INITIAL_STATE] + [Relation.EARLIER_STATE] * 149
    relations = [history.locate_frame(frame)[0] for frame in frames]
    assert relations == expected + [Relation.LATER_STATE] * 51


def test_replica_with_other_noise_is_not_recognized():
    history = create_history(simulate_frames(0)[::10])
    assert {history.locate_frame(f)[0] for f in simulate_frames(1)[20:200]} == {Relation.UNRELATED}


def test_history_grows_logarithmically():
    assert len(create_history(simulate_frames(0, 3000)).entries) < 200
