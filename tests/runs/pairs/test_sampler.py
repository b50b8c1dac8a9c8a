"""`sample_pairs` and `simkit pairs`, with pools from the real engines."""

import signal

import numpy as np
import pandas as pd
import pytest

import simkit
from simkit import PairSamples, RunStopped, SimkitError, sample_pairs
from simkit.ml.threading.dataset import read_dataset
from simkit.runs.pairs import sampler


@pytest.fixture(scope="module")
def samples():
    return sample_pairs(12, [1, 3, 9], 600, pool_size=200, seed=1, threads=2)


def test_pairs_use_rings_of_one_group(samples):
    assert samples.positions.shape == (1800, 2, 12, 3)
    assert samples.separation.tolist() == [1] * 600 + [3] * 600 + [9] * 600
    sizes = samples.positions.var(axis=2).sum(axis=2)
    uses = pd.DataFrame({"group": samples.pool_group.repeat(2), "size": sizes.ravel()})
    by_ring = uses.groupby(samples.pool_rings.ravel())
    assert by_ring.ngroups == 200 and (by_ring["group"].nunique() == 1).all()
    assert by_ring["size"].std().max() < 1e-4 < 0.1 < by_ring["size"].mean().std()


def test_potential_falls_to_zero(samples):
    table = samples.compute_potential()
    assert (table.query("distance > 7")["potential"] == 0).all()
    near = table.query("distance < 3.5 and attempts > 300")
    assert len(near) > 3 and near["potential"].is_monotonic_decreasing
    assert (near["potential"] > 3 * near["potential_error"]).all()
    assert (table["attempts"] * table["acceptance"]).sum() == pytest.approx(len(samples))


@pytest.fixture(scope="module")
def run_size(tmp_path_factory):
    """The mean Rg² of stiff rings, from a run with the default friction and time step."""
    config = {
        "system": {"kind": "pair", "beads": 12, "separation": 20, "pairs": 8},
        "model": {"bending": 4},
        "stages": {"equilibration": 2000, "production": 6000},
        "observe": {"trajectory": 500},
        "seed": 1,
    }
    frames = simkit.load(simkit.run(config, tmp_path_factory.mktemp("pool") / "run").path)
    return np.var([frame.rings for frame in frames], axis=2).sum(axis=2).mean()


def test_pool_matches_dynamics_of_a_run(engine, run_size):
    stiff = sample_pairs(12, 20, 200, stiffness=4, pool_size=40, engine=engine, threads=1)
    assert stiff.positions.var(axis=2).sum(axis=2).mean() == pytest.approx(run_size, rel=0.04)


@pytest.mark.parametrize("stage", ["pool", "insertion"])
def test_resumed_result_is_identical(tmp_path, monkeypatch, stage):
    monkeypatch.setattr(sampler, "_BEADS_PER_CHUNK", 160)
    expected = sample_pairs(8, [2, 3], 25, pool_size=20, threads=3)

    def terminate_halfway(percent, current_stage):
        if current_stage == stage and percent >= 50:
            signal.raise_signal(signal.SIGTERM)

    options = {"pool_size": 20, "threads": 1, "output": tmp_path / "pairs.npz"}
    with pytest.raises(RunStopped):
        sample_pairs(8, [2, 3], 25, progress=terminate_halfway, **options)
    calls, insert = [], sampler.insert_pairs
    monkeypatch.setattr(sampler, "insert_pairs", lambda *args: calls.append(1) or insert(*args))
    sample_pairs(8, [2, 3], 25, **options)
    assert len(calls) == (6 if stage == "pool" else 3)
    stored = PairSamples.read_file(options["output"])
    np.testing.assert_array_equal(stored.positions, expected.positions)
    np.testing.assert_array_equal(stored.histograms, expected.histograms)
    assert list(tmp_path.iterdir()) == [options["output"]]


def test_command_output_loads_and_splits_by_ring(cli, tmp_path):
    tables, potential = [], tmp_path / "potential.csv"
    for name, separations in [("a", "2:4:3"), ("b", "3.5")]:
        path, options = tmp_path / f"{name}.npz", ("--pool-size", 40, "--potential", potential)
        arguments = "--beads", 16, "--separation", separations, "--samples", 40, *options
        assert "from a pool of 40 rings" in cli("pairs", *arguments, "-o", path).out
        assert "pool group(s)" in cli("dataset", path, "-o", tmp_path / "labelled.npz").out
        tables.append(read_dataset(tmp_path / "labelled.npz").table)
    frames, stored = simkit.load(path), PairSamples.read_file(path)
    assert len(frames) == 40 and len(tables[0]) == 120
    np.testing.assert_array_equal(frames[7].rings, stored.positions[7])
    pd.testing.assert_frame_equal(pd.read_csv(potential), stored.compute_potential())
    uses = pd.concat(tables).melt("part", ["pool_ring_a", "pool_ring_b"], value_name="ring")
    assert uses["part"].nunique() == 3 and (uses.groupby("ring")["part"].nunique() == 1).all()
    assert (
        "same pool rings" in cli("dataset", path, "--split", "paper", "-o", tmp_path / "p.npz").err
    )
    assert "label them with" in cli("evaluate", path).err
    assert "is not a file of" in cli("pairs", *arguments, "-o", tmp_path / "labelled.npz").err


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"beads": 7}, "`beads=` must be from 8"),
        ({"samples": 1.5}, "`samples=` must be an integer"),
        ({"samples": 10**11}, "GB of memory"),
        ({"separation": [1, np.nan]}, "`separation=` must be from 0"),
        ({"separation": []}, "at least one value"),
        ({"bias_k": 0}, "`bias_k=`"),
        ({"stiffness": -1}, "`stiffness=`"),
        ({"pool_size": 3}, "`pool_size=`"),
        ({"seed": -1}, "`seed=`"),
        ({"engine": "hoomd"}, "`engine=`"),
    ],
)
def test_invalid_arguments_are_rejected(changes, cause):
    with pytest.raises(SimkitError, match=cause):
        sample_pairs(**{"beads": 10, "separation": 2, "samples": 5} | changes)
