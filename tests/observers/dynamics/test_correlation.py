import numpy as np
import pytest

from helpers.histories import (
    compute_two_state_relaxation_time,
    get_result,
    make_tables,
    simulate_two_state,
)
from simkit import threading_dynamics
from simkit.observers.dynamics import correlation, history

SCHEDULES = {
    "even": 5 * np.arange(120),
    "holes": np.delete(np.arange(150), [3, 4, 50, 51, 52, 99]),
    "logarithmic blocks": np.add.outer(64 * np.arange(15), [0, 1, 2, 4, 8, 16, 32]).ravel(),
    "changed interval": np.r_[0:40, 40:1000:20],
}


@pytest.mark.parametrize("name", SCHEDULES)
def test_correlation_and_g3_match_all_pairs_of_frames(name, monkeypatch):
    monkeypatch.setattr(history, "_CHUNK_CHAINS", 100)
    rng, steps = np.random.default_rng(0), SCHEDULES[name]
    depths = simulate_two_state(rng, len(steps), 7, 0.05, 0.05, 0.1)
    centres = rng.normal(size=(len(steps), 7, 3)).cumsum(axis=0)
    tables = threading_dynamics(make_tables(depths, steps, centres))
    centres -= centres.mean(axis=1, keepdims=True)
    # A lag that few pairs of frames share exactly is the mean of a narrow range instead.
    exact = tables["correlation"].merge(tables["g3"][["lag", "g3"]]).query("lag % 1 == 0")
    assert len(exact) > 20
    for row in exact.itertuples():
        origins, targets = np.nonzero(steps - steps[:, None] == row.lag)
        is_deep = depths[origins] >= 3
        assert row.samples == is_deep.sum()
        assert row.correlation == pytest.approx((depths[targets][is_deep] > 0).mean())
        assert row.g3 == pytest.approx(3 * np.mean((centres[targets] - centres[origins]) ** 2))


def test_irregular_times_share_narrow_ranges_of_lags():
    steps = np.random.default_rng(0).integers(1, 10**6, 300).cumsum()
    centres = steps[:, None, None] * np.array([[1.0, 0, 0], [-1, 0, 0]])
    g3 = threading_dynamics(make_tables(np.zeros((300, 2)), steps, centres))["g3"]
    assert g3["samples"].median() > 100
    np.testing.assert_allclose(g3["g3"], g3["lag"] ** 2, rtol=0.005)


@pytest.mark.parametrize("spacing", ["all", "1 in 16", "irregular", "thinned origins"])
def test_two_state_process_with_flicker_gives_its_relaxation_time(spacing, monkeypatch):
    rng, rates = np.random.default_rng(1), (0.01, 0.001, 0.1)
    depths = simulate_two_state(rng, 8000, 150, *rates)
    frames = np.arange(0, 8000, 16 if spacing == "1 in 16" else 1)
    if spacing == "irregular":
        frames = np.sort(rng.choice(8000, 800, replace=False))
    if spacing == "thinned origins":
        monkeypatch.setattr(correlation, "_WINDOW_CHAINS", 0)
    result = get_result(threading_dynamics(make_tables(depths[frames], frames)))
    expected = compute_two_state_relaxation_time(*rates)
    assert result.status == "ok"
    assert result.error < 0.07 * expected
    assert abs(result.value - expected) < 2.5 * result.error


@pytest.mark.parametrize(("off_rate", "status"), [(2.0, "unresolved"), (0.0005, "not_reached")])
def test_time_outside_the_frames_has_no_value(off_rate, status):
    depths = simulate_two_state(np.random.default_rng(2), 200, 100, off_rate, off_rate / 5)
    result = get_result(threading_dynamics(make_tables(depths)))
    assert (result.status, np.isnan(result.value)) == (status, True)


def test_plateau_at_the_threshold_gives_no_time():
    plateau = 1 / np.e
    depths = simulate_two_state(
        np.random.default_rng(5), 400, 40, 0.2 * (1 - plateau), 0.2 * plateau
    )
    tables = threading_dynamics(make_tables(depths))
    result, curve = get_result(tables), tables["correlation"].query("lag < 200")
    assert curve["correlation"].min() < plateau
    assert result.status == "not_reached"


def test_errors_come_from_replicas_when_there_are_several():
    rng = np.random.default_rng(3)
    replicas = [simulate_two_state(rng, 100, 20, 0.1, 0.02) for _ in range(5)]
    tables = threading_dynamics([make_tables(depths) for depths in replicas])
    means = np.mean(np.array(replicas) > 0, axis=(1, 2))
    result = get_result(tables, "threadings_per_ring")
    assert (result.value, result.error) == pytest.approx((means.mean(), means.std(ddof=1) / 5**0.5))
    assert tables.settings["points"][0]["errors"] == "replicas"
    assert tables["series"]["replica"].nunique() == 5


def test_drift_is_reported_until_it_is_discarded():
    depths = simulate_two_state(np.random.default_rng(4), 1000, 100, 0.1, 0.02)
    depths[:100] = 10
    result = get_result(threading_dynamics(make_tables(depths)), "threadings_per_ring")
    assert result.status == "not_stationary"
    tables = threading_dynamics(make_tables(depths), dt=0.1, discard=10)
    assert get_result(tables, "threadings_per_ring").status == "ok"
    assert len(tables["series"]) == 900
