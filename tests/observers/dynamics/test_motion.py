import numpy as np
import pytest

from helpers.histories import get_result, make_tables
from helpers.trajectory_files import make_circle, make_rod
from simkit import Frame, HistoryObserver, analyse, threading_dynamics
from simkit.observers.dynamics import history, motion


def compute_g3(frames, **options):
    return threading_dynamics(analyse(frames, HistoryObserver()), **options)["g3"]


def test_centre_of_mass_is_weighted_by_beads_and_kinds_are_separate():
    frames = [
        Frame([make_circle(30, centre=(k, 0, 0))], linear=[make_rod(10, (5 * k, 50, 0))])
        for k in range(3)
    ]
    g3 = compute_g3(frames).query("lag == 1").set_index("species")["g3"]
    assert g3.to_dict() == pytest.approx({"ring": (1 - 2) ** 2, "linear": (5 - 2) ** 2})


@pytest.mark.parametrize(("pinned_count", "expected"), [(0, 4), (1, 2)])
def test_lone_chain_and_pinned_chains_keep_the_laboratory_frame(pinned_count, expected):
    pinned = [make_circle(centre=(0, 0, 20))] * pinned_count
    g3 = compute_g3([Frame([make_circle(centre=(2 * k, 0, 0)), *pinned]) for k in range(3)])
    assert (g3["g3"][1], g3["reference_frame"][1]) == (pytest.approx(expected), "laboratory")


def test_thinned_origins_give_exact_steady_motion(monkeypatch):
    monkeypatch.setattr(motion, "_WINDOW_ROWS", 0)
    monkeypatch.setattr(history, "_CHUNK_CHAINS", 14)
    times = np.arange(1000)
    centres = times[:, None, None] * np.array([[1.0, 0, 0], [-1, 0, 0]])
    g3 = threading_dynamics(make_tables(np.zeros((1000, 2)), centres=centres))["g3"]
    assert g3["lag"].iloc[-1] == 999
    assert g3["samples"].iloc[-10] < (1000 - g3["lag"].iloc[-10]) / 4
    np.testing.assert_allclose(g3["g3"], g3["lag"] ** 2)


def test_errors_of_g3_cover_brownian_motion_at_short_and_long_lags():
    rng, is_covered = np.random.default_rng(0), []
    for _ in range(40):
        centres = rng.normal(size=(200, 32, 3)).cumsum(axis=0)
        tables = make_tables(np.zeros((200, 32)), centres=centres)
        g3 = threading_dynamics(tables, remove_drift=False)["g3"][1:]
        is_covered.append((g3["g3"] - 3 * g3["lag"]).abs() <= g3["error"])
    for lags in np.array_split(np.array(is_covered), 2, axis=1):
        assert 0.55 < lags.mean() < 0.82


def test_split_by_length_and_by_species():
    rings = [make_circle(24, 3), make_circle(48, 6, (0, 0, 9)), make_circle(24, 4, (0, 0, 18))]
    tables = analyse([Frame(rings, linear=[make_rod(5, (30, 0, 0))])] * 2, HistoryObserver())
    assert get_result(threading_dynamics(tables), "mean_rg", "ring").value == pytest.approx(13 / 3)
    by_length = threading_dynamics(tables, split="length")
    assert get_result(by_length, "mean_rg", "ring N=24").value == pytest.approx(3.5)
    assert get_result(by_length, "threadings_per_ring", "linear N=5 through ring N=48").value == 0
    by_name = threading_dynamics(tables, split="species", species={"large": [2, 3]})
    assert get_result(by_name, "mean_rg2", "large ring").value == pytest.approx(26)


def test_errors_of_g3_cover_brownian_motion_in_one_logarithmic_block():
    rng, is_covered = np.random.default_rng(0), []
    steps = np.append(0, np.unique(np.geomspace(1, 10_000, 21).round().astype(int)))
    for _ in range(20):
        moves = rng.normal(size=(len(steps), 32, 3)).T * np.sqrt(np.diff(steps, prepend=0))
        tables = make_tables(np.zeros((len(steps), 32)), steps, moves.T.cumsum(axis=0))
        g3 = threading_dynamics(tables, remove_drift=False)["g3"].query("0 < lag < 600")
        is_covered.append((g3["g3"] - 3 * g3["lag"]).abs() <= g3["error"])
    assert 0.55 < np.mean(is_covered) < 0.82


@pytest.mark.parametrize(("ring_count", "status"), [(2, "too_short"), (40, "ok")])
def test_relaxation_time_of_few_events_is_flagged(ring_count, status):
    depths = np.zeros((60, ring_count))
    depths[20:40] = 10
    assert get_result(threading_dynamics(make_tables(depths))).status == status
