"""The unbiased pair against exact cases."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from helpers.campaigns import SMALL
from simkit.errors import SimkitError
from simkit.runs.campaign import pair_potential, run_campaign, unbias
from simkit.runs.campaign.results.umbrella import unbias_points
from simkit.storage.campaign_directory import PlannedRun

GRID = np.linspace(0, 20, 20_001)[1:]


def compute_exact_potential(r):
    return 5 * np.exp(-(r**2) / 8)


def compute_exact_probability(r):
    return 1 / (1 + np.exp(2 * (r - 3)))


def draw_samples(separations, count, temperature=1.0, seed=0):
    """Draw independent samples from each window's exact distribution."""
    rng, windows = np.random.default_rng(seed), []
    for separation in separations:
        weight = GRID**2 * np.exp(
            -compute_exact_potential(GRID) - 1.25 * (GRID - separation) ** 2 / temperature
        )
        r = rng.choice(GRID, count, p=weight / weight.sum())
        window = {"separation": separation, "bias_k": 2.5, "distance": r}
        windows.append(
            pd.DataFrame(window | {"threaded": rng.random(count) < compute_exact_probability(r)})
        )
    return pd.concat(windows)


@pytest.mark.parametrize("temperature", [1.0, 2.0])
def test_recovers_known_potential_and_probability(temperature):
    table = unbias(draw_samples(np.arange(9) + 0.25, 3000, temperature), temperature)
    table = table[table["samples"] > 200].set_index("distance")
    shells = pd.DataFrame(
        {"volume": GRID**2, "weight": GRID**2 * np.exp(-compute_exact_potential(GRID))}
    )
    shells["threaded"] = shells["weight"] * compute_exact_probability(GRID)
    shells = shells.groupby(GRID // 0.5 * 0.5 + 0.25).sum().loc[table.index]
    exact = -np.log(shells["weight"] / shells["volume"])
    assert exact.max() > 3.5
    assert np.abs(table["potential"] - exact).max() < 0.25
    assert np.abs(table["threading"] - shells["threaded"] / shells["weight"]).max() < 0.04


def test_curves_match_pymbar():
    from pymbar import MBAR

    separations = np.array([0, 1, 2, 3.5, 6])
    samples = draw_samples(separations, 1500)[300:]
    r, table = samples["distance"].to_numpy(), unbias(samples).set_index("distance")[:6]
    bias = 1.25 * (r - separations[:, None]) ** 2
    weights = pd.Series(MBAR(bias, [1200, *[1500] * 4]).weights()[:, 0] * np.exp(bias[0]))
    bins = r // 0.5 * 0.5 + 0.25
    total = weights.groupby(bins).sum()[table.index]
    threaded = (weights * samples["threaded"].to_numpy()).groupby(bins).sum()[table.index]
    shells = (table.index + 0.25) ** 3 - (table.index - 0.25) ** 3
    assert np.ptp(table["potential"] + np.log(total / shells)) < 1e-3
    np.testing.assert_allclose(table["threading"], threaded / total, atol=1e-4)


@pytest.mark.parametrize("bias_k", [[2.5], [1, 10, 25]])
def test_converges_on_steep_potential(bias_k):
    """Sample U = 4 r exactly: the free energies span 160 kT, far from any constant guess."""
    rng = np.random.default_rng(0)
    windows = pd.DataFrame({"separation": np.arange(20, 60, 0.4)})
    windows["bias_k"] = np.resize(bias_k, len(windows))
    samples = windows.loc[windows.index.repeat(200)].assign(threaded=0)
    centres, stiffness = samples["separation"], samples["bias_k"]
    samples["distance"] = rng.normal(centres - 4 / stiffness, stiffness**-0.5)
    table = unbias(samples, width=1).query("22 < distance < 54")
    slope = np.polyfit(table["distance"], table["potential"] - 2 * np.log(table["distance"]), 1)[0]
    assert slope == pytest.approx(4, abs=0.1)


def test_partly_sampled_bin_does_not_shift_zero():
    """Clip the bin from 15 to 20: unclipped, it is half empty and shifts the others by −0.57."""
    samples = draw_samples(np.arange(7, 17), 2000)
    table = unbias(samples, width=5)
    low, high = samples["distance"].sort_values().iloc[[4, -5]]
    assert table["distance"].tolist() == pytest.approx([(low + 10) / 2, 12.5, (15 + high) / 2])
    assert np.abs(table["potential"]).max() < 0.2


def test_pools_only_over_sampling_keys():
    def make_point(separation, depth):
        keys = {"system.separation": separation, "observe.threading.threshold": depth}
        run = PlannedRun("", keys | {"seed": separation}, 0, 0, {"model": {"temperature": 1}})
        return run, draw_samples([separation], 100).assign(threaded=depth)

    table = unbias_points(
        [make_point(*arguments) for arguments in product((2, 3), (0, 1))], width=50
    )
    columns = ["observe.threading.threshold", "threading", "samples"]
    assert table[columns].to_numpy().tolist() == [[0, 0, 200], [1, 1, 200]]


def test_errors_match_scatter_of_correlated_samples():
    tables = []
    for seed in range(12):
        repeated = draw_samples([2, 3, 4, 5], 80, seed=seed).reset_index(drop=True)
        tables.append(unbias(repeated.loc[repeated.index.repeat(10)], width=1.0))
    inner = pd.concat(tables).query("distance == 2.5")
    for name in ("potential", "threading"):
        assert 0.55 < inner[f"{name}_error"].mean() / inner[name].std() < 1.8


def test_rejects_disjoint_windows():
    with pytest.raises(SimkitError, match="separations 2 and 9 hardly overlap"):
        unbias(draw_samples([1, 2, 9], 200))


def test_rejects_missing_distance():
    with pytest.raises(SimkitError, match="missing"):
        unbias(draw_samples([1], 20).assign(distance=[np.nan, *[1] * 19]))


def test_distant_rings_have_flat_potential(tmp_path):
    """Check that the engine's bias, the temperature and the shell volume are consistent."""
    config = {
        "seed": 1,
        "system": {"kind": "pair", "beads": 8, "bias_k": 1.0},
        "model": {"temperature": 1.5, "timestep": 0.008, "friction": 0.4},
        "stages": {"equilibration": 2000, "production": 200_000},
        "observe": {"shape": 500, "trajectory": 0},
        "guards": {"topology": False},
        "sweep": {"system.separation": [5.5, 7.5, 9.5]},
        "jobs": {"workers": 1},
    }
    table = pair_potential(run_campaign(config, tmp_path), width=1.0).query("4 < distance < 12")
    assert len(table) == 8
    assert table["threading"].isna().all()
    # Without the shell's volume it would span 1.9, and with T = 1 or twice the bias, more.
    assert np.ptp(table["potential"]) < 0.6


def test_counts_each_pair_at_observed_steps(cli, tmp_path):
    tables = SMALL | {"sweep": {"system.separation": [0]}, "engine": "openmm"}
    campaign = run_campaign(tables, tmp_path / "pairs", {"system.pairs": 2})
    files = "-o", tmp_path / "p.csv", "--plot", tmp_path / "p.png"
    assert cli("campaign", "potential", campaign.path, "--width", 50, *files).code == 0
    assert (tmp_path / "p.png").stat().st_size > 5000
    (row,) = pd.read_csv(tmp_path / "p.csv").itertuples()
    assert (row.samples, row.threading_samples) == (2 * 25, 2 * 13)

    # Recompute the probability from samples that are assembled one by one.
    threading, shape = campaign.table("threading"), campaign.table("shape")
    threaded = {(row.run, (row.active - 1) // 2, row.step) for row in threading.itertuples()}
    samples = [
        {
            "separation": rings["system.separation"].iloc[0],
            "bias_k": 1.0,
            "distance": np.linalg.norm(np.diff(rings[["x", "y", "z"]], axis=0)),
            "threaded": np.nan if step % 5000 else float((run, pair, step) in threaded),
        }
        for (run, pair, step), rings in shape.groupby(["run", (shape["ring"] - 1) // 2, "step"])
    ]
    assert (
        0 < row.threading == pytest.approx(unbias(pd.DataFrame(samples), width=50)["threading"][0])
    )


def test_unbias_keeps_global_random_state():
    np.random.seed(1)  # noqa: NPY002
    unbias(draw_samples([1, 2], 100))
    assert np.random.random() == np.random.RandomState(1).random()  # noqa: NPY002
