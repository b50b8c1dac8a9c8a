import numpy as np
import pandas as pd
import pytest

from helpers.histories import make_pattern_tables, make_tables, simulate_two_state
from simkit import threading_dynamics
from simkit.observers.dynamics import history


def list_events(tables):
    return tables["events"][["birth", "lifetime"]].to_numpy().tolist()


def find_naive_events(depths, bridge):
    """Return (pair, birth, last frame) of each event, from the definition."""
    events = []
    for pair, column in enumerate(depths.T):
        frames = np.flatnonzero(column)
        for spell in np.split(frames, np.flatnonzero(np.diff(frames) > bridge + 1) + 1):
            if len(deep := spell[column[spell] >= 3]):
                events.append([pair, deep[0], spell[-1]])
    return sorted(events)


def test_event_starts_when_deep_and_ends_when_unthreaded():
    tables = make_pattern_tables("..+##.#+#+..+.", "..............")
    assert list_events(threading_dynamics(tables)) == [[3, 2], [6, 4]]
    assert list_events(threading_dynamics(tables, bridge=1)) == [[3, 7]]
    assert list_events(threading_dynamics(tables, min_depth=0)) == [[2, 3], [6, 4], [12, 1]]
    series = threading_dynamics(tables)["series"]
    assert (series["threadings"].sum(), series["deep_threadings"].sum()) == (8, 4)


@pytest.mark.parametrize("bridge", [0, 1, 4, 1000])
def test_events_and_persistence_match_the_definition_in_any_chunks(bridge, monkeypatch):
    depths = simulate_two_state(np.random.default_rng(0), 60, 9, 0.1, 0.1, 0.2) / 2
    whole = threading_dynamics(make_tables(depths), bridge=bridge)
    monkeypatch.setattr(history, "_CHUNK_CHAINS", 27)
    chunked = threading_dynamics(make_tables(depths), bridge=bridge)
    for name, table in whole.items():
        pd.testing.assert_frame_equal(chunked[name], table)
    events = find_naive_events(depths, bridge)
    assert sorted(whole["events"][["passive", "birth", "last_seen"]].to_numpy().tolist()) == events
    _, first, last = np.transpose(events)
    horizon = max(59 - bridge, 0)
    for row in whole["persistence"].itertuples():
        origins = np.arange(horizon + 1 - row.lag)[:, None]
        is_present = (first <= origins) & (origins <= last)
        assert row.persistence == pytest.approx((origins + row.lag <= last)[is_present].mean())


def test_censoring_and_kaplan_meier_estimate():
    patterns = "##......", ".#......", "..###...", ".....###", "+++#...."
    tables = threading_dynamics(make_pattern_tables(*patterns))
    events = tables["events"].sort_values("passive")
    assert events["lifetime"].tolist() == [2, 1, 3, 2, 1]
    assert events["left_censored"].tolist() == [True, False, False, False, True]
    assert events["death"].isna().tolist() == [False, False, False, True, False]
    survival = tables["survival"]
    assert survival[["lifetime", "at_risk"]].to_numpy().tolist() == [[1, 3], [2, 2], [3, 1]]
    assert survival["survival"].tolist() == pytest.approx([2 / 3, 2 / 3, 0])
    # The standard error of the mean of (0, 1, 1).
    assert survival["error"][0] == pytest.approx(1 / 3)


def test_known_death_rate_is_recovered_from_a_short_window():
    rng, frames = np.random.default_rng(0), np.arange(30)[:, None]
    births, lives = rng.integers(-100, 30, 20_000), rng.geometric(0.05, 20_000)
    tables = make_tables(10.0 * ((births <= frames) & (frames < births + lives)))
    for bridge in (0, 3):
        result = threading_dynamics(tables, bridge=bridge, dt=0.1)
        curve = result["survival"].query("at_risk > 300")
        assert len(curve) > 15
        np.testing.assert_allclose(curve["survival"], 0.95 ** (10 * curve["lifetime"]), atol=0.02)
        curve = result["persistence"]
        np.testing.assert_allclose(curve["persistence"], 0.95 ** (10 * curve["lag"]), atol=0.02)


def test_each_replica_is_censored_where_it_ends():
    replicas = [make_pattern_tables(p, "." * len(p)) for p in (".##..##.", "..###..#", ".####")]
    curve = threading_dynamics(replicas)["survival"]
    expected = [[0, 1, 5], [2, 1 / 2, 4], [3, 1 / 4, 2]]
    assert curve[["lifetime", "survival", "at_risk"]].to_numpy().tolist() == expected
