"""Scripted histories for the statistics over time."""

import numpy as np
import pandas as pd

from helpers.trajectory_files import format_dump, make_scripted_pair, write_text_file
from simkit import HistoryObserver, analyse

VELOCITY = np.array([2.5, -1.5, 2.0])
DEPTHS = {".": 0.0, "+": 1.0, "#": 10.0}


def format_frames(pattern, columns="id mol x y z", velocity=VELOCITY, **options):
    """Format dump frames 100 steps apart: `#` is deeply threaded, `+` barely, and `.` not."""
    return [
        format_dump(
            make_scripted_pair(mark != ".", k * velocity, 0.1 if mark == "+" else 1.0),
            columns,
            100 * k,
            **options,
        )
        for k, mark in enumerate(pattern)
    ]


def observe_dump(directory, texts):
    return analyse(write_text_file(directory / "t.dump", "".join(texts)), HistoryObserver())


def make_tables(depths, steps=None, centres=None):
    """Build the tables in which ring k + 1 threads ring k at `depths[frame, k]`, unless it is 0."""
    frame_count, ring_count = np.shape(depths)
    steps = np.arange(frame_count) if steps is None else np.asarray(steps)
    frames, rings = np.nonzero(depths)
    threading = {"step": steps[frames], "passive": rings, "active": (rings + 1) % ring_count}
    threading |= dict.fromkeys(["image_x", "image_y", "image_z"], 0)
    chains = {"step": steps.repeat(ring_count), "ring": np.tile(range(ring_count), frame_count)}
    tables = {
        "threading": pd.DataFrame(threading).assign(depth=np.asarray(depths)[frames, rings]),
        "areas": pd.DataFrame(chains).assign(area=1.0),
    }
    if centres is not None:
        columns = dict(zip("xyz", np.reshape(centres, (-1, 3)).T, strict=True))
        tables["shape"] = pd.DataFrame(chains).assign(rg=1.0, **columns)
    return tables


def make_pattern_tables(*patterns):
    return make_tables(np.array([[DEPTHS[mark] for mark in pattern] for pattern in patterns]).T)


def simulate_two_state(rng, frame_count, pair_count, off_rate, on_rate, flicker=0.0):
    """Simulate depths of pairs that switch at these rates, and go unseen with chance `flicker`.

    The correlation is (1 − flicker) (p + (1 − p) exp(−k t)), with k the sum of the rates and p the
    fraction on_rate / k.
    """
    total_rate = off_rate + on_rate
    is_redrawn = rng.random((frame_count, pair_count)) < 1 - np.exp(-total_rate)
    last_draw = np.maximum.accumulate(is_redrawn * np.arange(frame_count)[:, None])
    draws = rng.random((frame_count, pair_count)) < on_rate / total_rate
    is_on = np.take_along_axis(draws, last_draw, axis=0)
    is_seen = is_on & (rng.random(is_on.shape) >= flicker)
    return is_seen * rng.uniform(0.5, 12, is_on.shape)


def compute_two_state_relaxation_time(off_rate, on_rate, flicker=0.0):
    total_rate = off_rate + on_rate
    plateau = on_rate / total_rate
    return -np.log((1 / np.e / (1 - flicker) - plateau) / (1 - plateau)) / total_rate


def get_result(tables, quantity="threading_relaxation_time", species=None):
    """Return the one row of `summary` with this quantity."""
    rows = tables["summary"].query("quantity == @quantity")
    (row,) = (rows if species is None else rows[rows["species"] == species]).itertuples()
    return row
