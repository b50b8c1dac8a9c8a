"""Configurations: validation and defaults."""

import sys
import tomllib

import numpy as np
import pytest
import tomli_w

from helpers.simulation import ROOT, make_pair_config, write_config
from simkit.engines import factory, mpi
from simkit.errors import SimkitError
from simkit.frame import Frame
from simkit.io.lammps_write import write_data
from simkit.runs import load_config
from simkit.systems import shapes
from simkit.systems.model import Model

SOLUTION = {"kind": "solution", "rings": 8, "beads": 30, "density": 0.3}
EXAMPLES = [
    path for path in sorted((ROOT / "examples").glob("*.toml")) if "campaign" not in path.name
]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": {"temprature": 2}}, "model.temprature: did you mean model.temperature?"),
        ({"temperature": 2}, "did you mean model.temperature?"),
        ({"system": {"kind": "pair", "seperation": 2}}, "did you mean system.separation?"),
        ({"system": {"kind": "pair"}}, "system.separation is missing"),
        ({"system": {"kind": "soup"}}, "system.kind must be one of pair, solution"),
        ({"system": SOLUTION | {"density": 3}}, "system.density: 3 is impossible"),
        ({"system": SOLUTION | {"density": 0}}, "system.density: 0 is impossible"),
        ({"system": SOLUTION | {"rings": 10**6}}, "over the limit of 10,000,000"),
        ({"system": SOLUTION | {"rings": 1}}, "use more beads"),
        ({"system": SOLUTION, "stages": {"compression": 10}}, "needs at least 1000 steps"),
        ({"system": {"kind": "pair", "separation": 2, "box": 30}}, "could meet its images"),
        ({"system": {"kind": "knot", "knot": "3_1", "confinement": 2}}, "impossible density"),
        ({"system": {"kind": "knot", "knot": "3_7"}}, "3_7"),
        ({"system": {"kind": "knot", "knot": 3_1}}, "put the name in quotes"),
        ({"system": {"kind": "knot", "knot": "3_1", "chirality": "up"}}, "must be +, -"),
        ({"system": {"kind": "data", "file": "absent.data"}}, "absent.data"),
        ({"observe": {"threading": {"every": 10, "method": "guess"}}}, "method 'guess'"),
        ({"stages": {"collapse": 100}}, "stages.collapse: this system has only"),
        ({"stages": {"production": -1}}, "stages.production = -1"),
        ({"stages": {"production": True}}, "not true or false"),
        ({"model": {"temperature": float("nan")}}, "model.temperature"),
        ({"observe": {"treading": 10}}, "did you mean threading?"),
        ({"observe": {"threading": True}}, "threading needs an interval"),
        ({"observe": {"shape": {"every": 10, "core": True}}}, "shape has no option 'core'"),
        ({"observe": {"../x": {"every": 1, "function": "math:sin"}}}, "letters, digits"),
        ({"observe": {"own": {"every": 1, "function": "absent.py:f"}}}, "cannot load"),
        ({"observe": {"own": {"every": 1, "function": "math:pi"}}}, "is not a function"),
        ({"engine": "gromacs"}, "engine = 'gromacs'"),
        ({"engine": "openmm", "platform": "abacus"}, "cannot use the platform abacus"),
        ({"engine": "lammps", "platform": "cuda"}, "is OpenMM's"),
    ],
)
def test_invalid_config_prints_one_line_and_writes_nothing(cli, tmp_path, change, message):
    outcome = cli(
        "run",
        write_config(make_pair_config() | change, tmp_path / "c.toml"),
        "-o",
        tmp_path / "out",
    )
    errors = [line for line in outcome.err.splitlines() if not line.startswith("note:")]
    assert outcome.code == 1
    assert len(errors) == 1
    assert message in errors[0]
    assert not (tmp_path / "out").exists()


def test_missing_engine_is_named_and_auto_skips_it(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "lammps", None)
    config = write_config(make_pair_config(), tmp_path / "c.toml")
    outcome = cli("run", config, "-o", tmp_path / "out", "--engine", "lammps")
    assert "LAMMPS is not available" in outcome.err
    assert not (tmp_path / "out").exists()
    assert "running OpenMM" in cli("run", config, "-o", tmp_path / "out").err


@pytest.mark.parametrize(("gpu", "expected"), [("CUDA", "openmm"), (None, "lammps")])
def test_auto_prefers_gpu_then_lammps(needs_lammps, monkeypatch, gpu, expected):
    monkeypatch.setattr("simkit.engines.openmm.find_gpu_platform", lambda: gpu)
    assert factory.choose_engine("auto", None) == expected


@pytest.mark.parametrize("count", ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"])
def test_only_several_ranks_need_mpi4py(monkeypatch, count):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    monkeypatch.setenv("PMIX_RANK", "0")
    monkeypatch.setenv(count, "1")
    assert mpi.get_communicator() is None
    monkeypatch.setenv(count, "2")
    with pytest.raises(SimkitError, match="needs mpi4py"):
        mpi.get_communicator()


def test_toml_with_bom_and_crlf(tmp_path):
    text = "# Kremer–Grest\n" + tomli_w.dumps(make_pair_config()).replace("= 400", "= 4e2")
    (tmp_path / "c.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert (
        load_config(tmp_path / "c.toml").to_resolved_dict()
        == load_config(make_pair_config()).to_resolved_dict()
    )


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_resolved_example_config_is_fixed_point(cli, tmp_path, example):
    assert cli("init", example.stem, "-o", tmp_path / "c.toml").code == 0
    resolved = load_config(tmp_path / "c.toml").to_resolved_dict()
    assert load_config(tomllib.loads(tomli_w.dumps(resolved))).to_resolved_dict() == resolved


def test_init_does_not_overwrite(cli, tmp_path):
    (tmp_path / "c.toml").write_text("mine")
    assert "exists already" in cli("init", "pair", "-o", tmp_path / "c.toml").err
    assert (tmp_path / "c.toml").read_text() == "mine"


def test_overrides_do_not_mutate_source():
    source = make_pair_config()
    assert load_config(source, {"system.beads": 30, "model.bending": 2}).system.beads == 30
    assert source == make_pair_config()
    with pytest.raises(SimkitError, match="seed is not a table"):
        load_config(source, {"seed.x": 1})


def test_high_temperature_scales_bonds_and_timestep():
    standard, hot = Model(), Model(temperature=10)
    assert (standard.bond_scale, standard.timestep) == (1, 0.005)
    assert (hot.bond_scale, hot.timestep) == (10, 0.0025)
    assert Model(temperature=10, bond_scale=1).crossing_barrier < 10 < 30 < hot.crossing_barrier


def test_start_file_hash_covers_box_and_bonds(tmp_path):
    ring, hashes = shapes.make_circle(20), set()
    for frame in (Frame([ring], 40), Frame([ring], 50), Frame([], 40, linear=[ring])):
        write_data(tmp_path / "start.data", frame, wrap=False, model={"bending": 0})
        config = load_config({"system": {"kind": "data", "file": str(tmp_path / "start.data")}})
        np.testing.assert_array_equal(config.system.frame.positions, ring)
        hashes.add(config.system.sha256)
    assert len(hashes) == 3
