"""Sweeps, names and seeds."""

import shutil

import numpy as np
import pytest

import simkit
from helpers.campaigns import ROOT, TINY, write_config
from simkit.errors import SimkitError, SimkitWarning
from simkit.runs import load_config
from simkit.runs.campaign.plan import plan_campaign
from simkit.runs.campaign.sweep import expand_sweep


def list_run_names(tables):
    return [run.name for run in plan_campaign(TINY | tables).runs]


def get_run_seeds(sweep, directory_seed=7, **extra_tables):
    runs = plan_campaign(TINY | {"sweep": sweep, **extra_tables}).assign_seeds(directory_seed)
    return {run.name: run.config["seed"] for run in runs}


def test_started_data_runs_keep_names_despite_new_defaults(tmp_path):
    frame = simkit.load(ROOT / "examples" / "catenane.data")[0]
    simkit.write_data(tmp_path / "a.data", frame)
    tables = {"system": {"kind": "data", "file": str(tmp_path / "a.data"), "density": 0.1}}
    old_defaults = {"model": {"bending": 0}, "stages": {"equilibration": 0}}
    (old_run,) = plan_campaign(tables | old_defaults).runs
    assert plan_campaign(tables, known_names={old_run.name}).runs == [old_run]
    with pytest.raises(SimkitError, match="set model"):
        plan_campaign(tables, known_names={"0" * 16})


def test_run_name_is_stable_across_releases():
    """Pin the hash, or stored campaigns rerun. A new key must not be hashed at its default."""
    assert list_run_names({}) == ["bcea637b7644b9c4"]


@pytest.mark.parametrize(
    "equivalent_tables",
    [
        {"system": {"separation": 1.0, "beads": 10.0, "kind": "pair", "bias_k": 2.5, "box": 150}},
        {"model": {"temperature": 1, "bending": -0.0}, "engine": "auto"},
        {"stages": {"production": 2e2, "equilibration": 0, "settling": 0}},
        {"observe": {"trajectory": 100, "shape": {"every": 1e2}, "writhe": 0}},
        {"checkpoint_seconds": 5, "jobs": {"workers": 3, "minutes": 9}},
        {"sweep": {"replicas": 1.0, "model.friction": [1]}},
    ],
)
def test_equivalent_configs_have_same_name(equivalent_tables):
    assert list_run_names(equivalent_tables) == list_run_names({})


def test_name_ignores_default_observer_options():
    default_names = list_run_names({"observe": {"knots": 100}})
    assert list_run_names({"observe": {"knots": {"every": 100, "core": False}}}) == default_names
    assert list_run_names({"observe": {"knots": {"every": 100, "core": True}}}) != default_names


def test_name_depends_on_every_parameter():
    changes = [{}, {"seed": 1}, {"seed": 2}, {"engine": "openmm"}, {"model": {"bending": 1e-9}}]
    assert len({list_run_names(change)[0] for change in changes}) == len(changes)


def test_wider_sweep_keeps_names_and_seeds():
    narrow = get_run_seeds({"replicas": 2, "system.separation": [0.3, 1]})
    wide = get_run_seeds(
        {"system": {"separation": {"from": 0, "to": 2, "step": 0.1}}, "replicas": 3}
    )
    assert narrow.items() < wide.items()
    assert len(set(wide.values())) == 21 * 3


@pytest.mark.parametrize(
    ("bounds", "values"),
    [
        ({"from": 0.3, "to": 0, "step": -0.1}, [0.3, 0.2, 0.1, 0]),
        ({"from": 0.7, "to": 0, "count": 8}, [0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0]),
        ({"from": 0, "to": 1, "count": 4}, [0, 0.333333333333, 0.666666666667, 1]),
        ({"from": 10**15, "to": 10**15 + 2, "step": 1}, [10**15, 10**15 + 1, 10**15 + 2]),
    ],
)
def test_range_expands_to_exact_decimals(bounds, values):
    assert [point["a"] for point in expand_sweep({"a": bounds})[1]] == values


def test_swept_path_is_escaped_for_spreadsheets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "examples" / "catenane.data", "=1+1.data")
    plan = plan_campaign({"system": {"kind": "data"}, "sweep": {"system.file": ["=1+1.data"]}})
    assert plan.runs[0].parameters == {"system.file": "./=1+1.data"}


def test_seeds_derive_from_config_or_directory():
    assert get_run_seeds({}, 1, seed=5) == get_run_seeds({}, 2, seed=5)
    assert get_run_seeds({}, 1) != get_run_seeds({}, 2)
    assert len(set(get_run_seeds({"seed": [1, 2], "replicas": 2}).values())) == 4


def test_cases_set_keys_together_and_report_defaults():
    cases = [{"model": {"temperature": 10}}, {"model.timestep": 0.01}]
    plan = plan_campaign(TINY | {"sweep": {"cases": cases, "system.beads": np.array([10, 12])}})
    assert list(plan.runs[0].parameters) == ["model.temperature", "model.timestep", "system.beads"]
    values = [tuple(run.parameters.values()) for run in plan.runs]
    assert values == [(10, 0.0025, 10), (10, 0.0025, 12), (1, 0.01, 10), (1, 0.01, 12)]


def test_duplicate_point_runs_once():
    with pytest.warns(SimkitWarning, match="1 of the sweep's 3 points are duplicates"):
        assert (
            len(list_run_names({"sweep": {"system.separation": [1, 2, 1.0], "replicas": 2}})) == 4
        )


def test_swept_files_resolve_relative_to_config(tmp_path):
    shutil.copy(ROOT / "examples" / "catenane.data", tmp_path / "a $b.data")
    tables = {"system": {"kind": "data"}, "sweep": {"system.file": ["a $b.data"]}}
    (run,) = plan_campaign(write_config(tmp_path / "c.toml", tables)).runs
    assert run.parameters == {"system.file": "a $b.data"}
    assert load_config(run.config).system.total_beads == run.beads == 48


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"sweep": {"system.separaton": [1]}}, "did you mean system.separation"),
        ({"sweep": {"modle.bending": [1]}}, "unknown key modle"),
        ({"sweep": {"observe.shap": [1]}}, "did you mean shape"),
        ({"sweep": {"replica": 3}}, "reserved keys are replicas"),
        ({"sweep": {"system.beads": [10, 3]}}, "(at beads = 3)"),
        ({"sweep": {"system.beads": []}}, "needs a list"),
        ({"sweep": {"system.beads": {"from": 10, "to": 20}}}, "count or step"),
        ({"sweep": {"system.beads": {"from": 20, "to": 10, "step": 1}}}, "the length of"),
        ({"sweep": {"seed": {"from": 0, "to": 1e18, "step": 1}}}, "from 1 to 50,000"),
        ({"sweep": {"seed": [1, 2], "replicas": 50_000}}, "the number of runs"),
        ({"sweep": {"seed": [1], "cases": [{"seed": 2}]}}, "seed is swept twice"),
        ({"sweep": {"system.beads": [10], "system": {"beads": [12]}}}, "swept twice"),
        ({"sweep": {"replicas": 0}}, "sweep.replicas must be"),
        ({"replicas": 2}, "belongs in the table [sweep]"),
        ({"jobs": {"worker": 2}}, "did you mean jobs.workers"),
        ({"jobs": {"partition": "a\ntouch b"}}, "jobs.partition"),
        ({"jobs": {"sbatch": {"comment": "a\ntouch b"}}}, "jobs.sbatch"),
        ({"jobs": {"sbatch": {"a\ntouch b": 1}}}, "jobs.sbatch"),
        ({"jobs": {"ranks": 2}, "engine": "openmm"}, "needs the engine lammps"),
        ({"jobs": {"gpu": True}, "engine": "lammps"}, "needs the engine openmm"),
        ({"jobs": {"ranks": 2, "launcher": ["no-such-mpirun"]}}, "is not installed"),
    ],
)
def test_rejects_invalid_config_before_writing(cli, tmp_path, change, cause):
    config = write_config(tmp_path / "c.toml", TINY | change)
    outcome = cli("campaign", "run", config, "-o", tmp_path / "out")
    assert (outcome.code, outcome.err.count("\n")) == (1, 1)
    assert cause in outcome.err
    assert not (tmp_path / "out").exists()


def test_rejects_swept_override_and_in_memory_function():
    with pytest.raises(SimkitError, match="it is swept"):
        plan_campaign(TINY | {"sweep": {"seed": [1]}}, {"seed": 2})
    with pytest.raises(SimkitError, match="worker processes import"):
        plan_campaign(TINY | {"observe": {"custom": (len, 100)}})


@pytest.mark.parametrize(
    ("example", "run_count"),
    [("", 14), ("_pairs", 640), ("_solutions", 7), ("_melts", 3), ("_knots", 400)],
)
def test_dry_run_lists_runs_of_each_example(cli, tmp_path, example, run_count):
    config = ROOT / "examples" / f"campaign{example}.toml"
    outcome = cli("campaign", "run", config, "-o", tmp_path / "out", "--dry-run")
    assert outcome.out.count("waiting") == run_count
    assert f"{run_count} of {run_count} runs to do: about " in outcome.out
    assert not (tmp_path / "out").exists()
