"""Resuming the labelling of a knot data set."""

import numpy as np
import pytest

from helpers.polygons import make_gaussian_polygons
from simkit import Frame
from simkit.ml.knots import labelling
from simkit.storage.workspace import Workspace


def test_resume_identifies_only_missing_frames(tmp_path, monkeypatch):
    frames = [("a", k, Frame(make_gaussian_polygons(500, 40, seed=k))) for k in range(3)]
    expected = labelling.make_knot_dataset(frames)

    def read_until_interrupt():
        yield from frames[:2]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        labelling.make_knot_dataset(read_until_interrupt(), workspace=Workspace(tmp_path))
    identified, identify_rings = [], labelling.identify_rings

    def record_call(frame, threads):
        identified.append(frame)
        return identify_rings(frame, threads)

    monkeypatch.setattr(labelling, "identify_rings", record_call)
    resumed = labelling.make_knot_dataset(frames, workspace=Workspace(tmp_path))
    assert identified == [frames[2][2]]
    assert resumed.table.equals(expected.table)
    np.testing.assert_array_equal(resumed.positions, expected.positions)
