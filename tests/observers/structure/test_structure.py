"""Tests of the structure observer, its averages and `simkit structure`."""

import json

import MDAnalysis
import numpy as np
import pandas as pd
import pytest
from scipy.special import dawsn
from scipy.stats import chi2

import simkit
from helpers.polygons import make_gaussian_polygons
from simkit import Frame, SimkitError
from simkit.observers.mdanalysis import Structure
from simkit.observers.structure import StructureObserver, analyse_structure, average_structure
from simkit.observers.structure.observer import QUANTITIES
from simkit.observers.structure.scaling import add_local_exponents, choose_scaling_key

CHAIN_QUANTITIES = tuple(name for name in QUANTITIES if name != "structure_factor")


def make_gaussian_rings(count, beads, seed):
    """Make rings whose springs have the statistical segment length b = 1."""
    return make_gaussian_polygons(count, beads, seed) / np.sqrt(3)


def get_summary(tables, species="ring"):
    return tables["summary"].query("species == @species").set_index("quantity")


def assert_within_errors(table, column, expected):
    assert (np.abs(table[column] - expected) <= 5 * table["error"] + 1e-9).all()


def test_gaussian_rings_match_exact_results():
    n = 200
    tables = analyse_structure(Frame(make_gaussian_rings(4000, n, 0)), quantities=CHAIN_QUANTITIES)
    s = tables["internal_distances"]["separation"]
    square_distances = s * (n - s) / n
    assert s.max() == n // 2
    assert_within_errors(tables["internal_distances"], "mean_square_distance", square_distances)
    assert tables["internal_distances"]["error"].max() < 0.01 * n / 4
    probabilities = chi2.cdf(3 * 1.5**2 / square_distances, 3)
    assert_within_errors(tables["contacts"], "probability", probabilities)

    form_factor = tables["form_factor"]
    separations = np.arange(n)
    exponents = np.outer(form_factor["q"] ** 2 / 6, separations * (n - separations) / n)
    assert_within_errors(
        form_factor.assign(error=form_factor["error"] + 3e-5),
        "form_factor",
        np.exp(-exponents).sum(1),
    )
    continuous = form_factor.query("0 < q < 1")
    x = continuous["q"] * np.sqrt(n / 24)  # Casassa's continuum limit is N D(x) / x.
    np.testing.assert_allclose(continuous["form_factor"], n * dawsn(x) / x, rtol=0.015)
    assert form_factor.iloc[0][["q", "form_factor"]].tolist() == pytest.approx([0, n])

    summary = get_summary(tables)
    assert_within_errors(summary.loc[["rg2"]], "value", (n**2 - 1) / (12 * n))
    assert summary.loc["persistence_length", "status"] == "unresolved"


def test_freely_rotating_chains_give_persistence_length():
    rng, cosine = np.random.default_rng(1), 0.8
    bonds = [np.tile([0.0, 0, 1], (300, 1))]
    for _ in range(39):
        normal = np.cross(bonds[-1], rng.normal(size=(300, 3)))
        bonds.append(cosine * bonds[-1] + 0.6 * normal / np.linalg.norm(normal, axis=1)[:, None])
    frame = Frame([], linear=3.8 * np.stack(bonds, axis=1).cumsum(axis=1))
    tables = analyse_structure(frame, quantities=CHAIN_QUANTITIES)
    table = tables["bond_correlation"].eval("error = error + 1e-6")
    assert_within_errors(table, "correlation", cosine ** np.arange(39))
    value = get_summary(tables, "linear").loc["persistence_length", "value"]
    assert value == pytest.approx(-3.8 / np.log(cosine), rel=1e-5)
    assert (tables.settings["cutoff"], tables.settings["q_max"]) == (5.7, 2.632)
    with pytest.raises(SimkitError, match=r"`cutoff=5\.7` and `q_max=2\.632`"):
        StructureObserver().observe(frame)


def test_species_are_averaged_separately():
    short, long = make_gaussian_rings(6, 20, 0), make_gaussian_rings(4, 50, 1)
    frame = Frame([*short, *long], 30, linear=make_gaussian_rings(3, 20, 2))
    tables = analyse_structure(frame, q_max=3)
    at_zero = tables["form_factor"].query("q == 0").set_index("species")["form_factor"]
    assert at_zero.to_dict() == pytest.approx({"ring N=20": 20, "ring N=50": 50, "linear": 20})
    assert list(tables["structure_factor"]["species"].unique()) == ["all", *at_zero.index]
    for name in CHAIN_QUANTITIES:
        alone = analyse_structure(Frame(long), q_max=3, quantities=[name])[name]
        rows = tables[name].query("species == 'ring N=50'")
        np.testing.assert_allclose(rows.iloc[:, 1:], alone.iloc[:, 1:], atol=1e-12)

    pooled = analyse_structure(frame, split="species", species={"a": [1, 7]}, q=[0], q_max=3)
    assert pooled["form_factor"]["form_factor"][0] == pytest.approx((20**2 + 50**2) / 70)
    squares = [np.square(np.roll(ring, 3, axis=0) - ring).sum() for ring in (short[0], long[0])]
    row = pooled["internal_distances"].query("species == 'a ring' and separation == 3")
    assert row["mean_square_distance"].item() == pytest.approx(sum(squares) / 70)


@pytest.mark.parametrize(("frame_count", "memory"), [(1, 0), (6, 0), (12, 0.95), (40, 0.4)])
def test_errors_cover_exact_value_for_any_autocorrelation(frame_count, memory):
    deviations = []
    for seed in range(50):
        noise = make_gaussian_rings(frame_count * 24, 12, seed).reshape(frame_count, -1, 3)
        frames, positions = [], noise[0]
        for index in range(frame_count):
            positions = (
                memory * positions + np.sqrt(1 - memory**2) * noise[index] if index else positions
            )
            frames.append(Frame.from_arrays(positions, np.arange(25) * 12, np.arange(24), 24))
        tables = analyse_structure(frames, quantities=["internal_distances", "gyration"], threads=1)
        row, rg2 = tables["internal_distances"].iloc[4], get_summary(tables).loc["rg2"]
        deviations.append(
            [
                (row["mean_square_distance"] - 4 * 8 / 12) / row["error"],
                (rg2["value"] - 143 / 144) / rg2["error"],
            ]
        )
    assert np.sqrt(np.square(deviations).mean(axis=0)) == pytest.approx([1, 1], abs=0.3)


def test_replica_scatter_gives_error_and_drift_is_reported():
    rings, observer = make_gaussian_rings(5, 20, 0), StructureObserver("gyration")
    rg2 = np.var(rings, axis=1).sum(axis=1).mean()
    replicas = [simkit.analyse(Frame(rings * scale), observer) for scale in (1, 2)]
    row = get_summary(average_structure(replicas)).loc["rg2"]
    assert (row["value"], row["error"]) == pytest.approx((2.5 * rg2, 1.5 * rg2))
    assert get_summary(average_structure(replicas[0])).loc["rg2", "status"] == "too_short"
    scales = np.random.default_rng(0).normal(np.linspace(1, 2, 40), 0.1)
    swelling = simkit.analyse([Frame(rings * scale) for scale in scales], observer)
    assert get_summary(average_structure(swelling)).loc["rg2", "status"] == "not_stationary"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"quantities": ["contact"]}, "`quantities=` takes"),
        ({"cutoff": 0}, "`cutoff=` must be positive"),
        ({"q_max": float("nan")}, "`q_max=` must be positive"),
        ({"q": [-1]}, "`q=` must be"),
        ({"shells": 0}, "`shells=` must be"),
        ({"against": "system.beads"}, "not one of the numeric swept keys"),
        ({}, "differs between frames"),
    ],
)
def test_invalid_input_raises_error(options, cause):
    frames = [Frame(make_gaussian_rings(5, beads, 0)) for beads in (20, 30)]
    with pytest.raises(SimkitError, match=cause):
        analyse_structure(frames, **options)


def test_local_exponents_follow_each_curve():
    beads = np.tile([10, 30, 40], 2)
    table = pd.DataFrame({"beads": beads, "rings": 1200 // beads, "bending": np.repeat([0, 3], 3)})
    swept = list(table)
    assert choose_scaling_key(table.to_dict("records"), None) == "beads"
    table["rg2"] = beads ** np.repeat([1.0, 2.0], 3)
    table = table.assign(species="ring", rg2_error=0.1 * table["rg2"], threadings_per_ring=0.0)
    result = add_local_exponents(table, "beads", swept)
    assert result["rg2_exponent"].tolist() == pytest.approx([1, 1, 1, 2, 2, 2])
    assert result["rg2_exponent_error"][0] == pytest.approx(0.1 * np.sqrt(2) / np.log(3))
    assert result["threadings_per_ring_exponent"].isna().all()


def test_local_exponents_do_not_join_rings_and_linear_chains():
    # At the first point, two species of rings have one length and so one label.
    species = ["ring", "linear", "ring N=10", "ring N=20", "linear"]
    table = pd.DataFrame({"beads": [10, 10, 20, 20, 20], "species": species})
    table = table.assign(rg2=[3.0, 5, 3, 6, 5], rg2_error=0.1, threadings_per_ring=0.0)
    exponents = add_local_exponents(table, "beads", ["beads"])["rg2_exponent"]
    assert exponents[table["species"] == "linear"].tolist() == pytest.approx([0, 0])


@pytest.mark.filterwarnings("ignore:Reader has no dt")
def test_recorded_tables_equal_those_of_frames_and_mdanalysis(cli, tmp_path):
    config = {
        "system": {"kind": "solution", "rings": 4, "beads": 20, "density": 0.05},
        "stages": {"compression": 1000, "equilibration": 0, "production": 500},
        "observe": {"structure": {"every": 100, "q_max": 3.0}},
    }
    run = simkit.run(config, tmp_path / "run", threads=1)
    outcome = cli("structure", run.path, "--frames", "1::2", "-o", tmp_path / "a", "--no-figures")
    assert outcome.code == 0, outcome.err
    settings = json.loads((tmp_path / "a" / "settings.json").read_text())
    assert (settings["recorded_tables"], settings["frame_count"]) == (sorted(QUANTITIES), 3)
    assert (settings["cutoff"], settings["q_max"]) == (1.5, None)
    from_frames = analyse_structure(run, q_max=3, frames=slice(1, None, 2))
    assert from_frames.settings["recorded_tables"] == []
    for name, table in from_frames.items():
        written = pd.read_csv(tmp_path / "a" / f"{name}.csv").select_dtypes("number")
        columns = list(table.select_dtypes("number"))
        np.testing.assert_allclose(written[columns], table[columns], rtol=1e-3, atol=1e-5)

    simkit.write_data(tmp_path / "last.data", run.last_frame)
    universe = MDAnalysis.Universe(tmp_path / "last.data")
    results = Structure(universe, quantities=["form_factor"], q_max=3).run().results
    recorded = run.table("form_factor").tail(len(results.form_factor))
    averaged = average_structure(results)["form_factor"]
    np.testing.assert_allclose(averaged["form_factor"], recorded["form_factor"], rtol=1e-4)


def test_campaign_gives_scaling_table_and_figures(cli, tmp_path):
    cases = (24, 0), (48, 100)  # Only the second run records its threadings.
    config = {
        "system": {"kind": "melt", "rings": 20},
        "model": {"bending": 1.5},
        "stages": {"equilibration": 0, "production": 100},
        "observe": {"trajectory": 100},
        "sweep": {"cases": [{"system.beads": n, "observe.threading": k} for n, k in cases]},
    }
    campaign = simkit.run_campaign(config, tmp_path / "c", {"jobs.workers": 1})
    outcome = cli("structure", campaign.path, "-o", tmp_path / "s")
    assert outcome.code == 0, outcome.err
    figures = {path.stem for path in (tmp_path / "s").glob("*.pdf")}
    assert figures == {*QUANTITIES, "scaling"}
    scaling = pd.read_csv(tmp_path / "s" / "scaling.csv")
    for run, row in zip(campaign.runs, scaling.to_dict("records"), strict=True):
        frames = simkit.load(campaign.get_run_directory(run))
        counts = [len(simkit.find_threadings(frame)) / 20 for frame in frames]
        assert row["threadings_per_ring"] == pytest.approx(np.mean(counts))
        sizes = [np.var(frame.rings, axis=1).sum(axis=1) for frame in frames]
        assert row["rg2"] == pytest.approx(np.mean(sizes), rel=1e-5)
    assert (scaling["threadings_per_ring"] > 0).all()
    assert scaling["rg2_exponent"][0] == pytest.approx(
        np.log2(scaling["rg2"][1] / scaling["rg2"][0])
    )
