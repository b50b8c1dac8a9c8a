"""A run from a file keeps that file's physics, or requires the user to state it."""

import json
import shutil

import gsd.hoomd
import pytest

import simkit
from helpers.simulation import ROOT, make_pair_config, write_config
from simkit.errors import SimkitError, SimkitWarning
from simkit.runs import load_config, run
from simkit.systems import shapes

FRAME = simkit.Frame([shapes.make_circle(20)], shapes.make_cubic_box(12))


def make_data_config(path, model=None, **system):
    return {"system": {"kind": "data", "file": str(path), **system}, "model": model or {}}


@pytest.mark.parametrize("name", ["melt.data", "melt.data.gz"])
def test_run_inherits_stiffness_of_melt(cli, tmp_path, name):
    assert cli("melt", "--rings", 20, "--beads", 20, "--relax", 0, "-o", tmp_path / name).code == 0
    assert load_config(make_data_config(tmp_path / name)).model.bending == 1.5


def test_run_inherits_model_of_run_directory_and_its_files(tmp_path):
    model = {"bending": 2.0, "temperature": 3.0, "fene_k": 25.0, "friction": 0.5}
    path = run(make_pair_config(model=model), tmp_path / "a.run").path
    copy = shutil.copy(path / "start.data", tmp_path)
    for source in (path, max(path.glob("trajectory/*.gsd")), copy):
        inherited = load_config(make_data_config(source)).model
        assert (inherited.bending, inherited.temperature, inherited.fene_k) == (2, 3, 25)
        assert (inherited.bond_scale, inherited.friction) == (3, 1)
    assert load_config(make_data_config(copy, {"temperature": 1})).model.bond_scale == 1


def test_copy_of_last_good_frame_keeps_model(tmp_path):
    observe = {"failing": (lambda frame: 1 // (frame.step - 200), 100)}
    with pytest.raises(SimkitError, match="last_good"):
        run(make_pair_config(model={"bending": 2}, observe=observe), tmp_path / "a.run")
    copy = shutil.copy(tmp_path / "a.run/last_good.data", tmp_path)
    assert load_config(make_data_config(copy)).model.bending == 2


def test_model_survives_edited_title_and_windows_line_endings(tmp_path):
    simkit.write_data(path := tmp_path / "a.data", FRAME, model={"bending": 5})
    contents = path.read_bytes().replace(b"\n", b" (my replica)\n", 1)
    path.write_bytes(b"\xef\xbb\xbf" + contents.replace(b"\n", b"\r\n"))
    assert load_config(make_data_config(path)).model.bending == 5


def test_changed_model_without_equilibration_warns(tmp_path):
    simkit.write_data(tmp_path / "a.data", FRAME, model={"bending": 1.5})
    with pytest.warns(SimkitWarning, match="model.bending was 1.5 and is now 0.0"):
        run(make_data_config(tmp_path / "a.data", {"bending": 0}), tmp_path / "a.run")


def test_foreign_file_with_angles_requires_bending(tmp_path):
    simkit.write_data(tmp_path / "a.data", FRAME)
    snapshot = gsd.hoomd.Frame()
    snapshot.configuration.box = [12, 12, 12, 0, 0, 0]
    snapshot.particles.N, snapshot.particles.position = 20, FRAME.positions
    snapshot.bonds.N, snapshot.bonds.group = 20, FRAME.bonds
    with gsd.hoomd.open(tmp_path / "flexible.gsd", "w") as file:
        file.append(snapshot)
    snapshot.angles.N, snapshot.angles.group = 20, FRAME.angles
    with gsd.hoomd.open(tmp_path / "a.gsd", "w") as file:
        file.append(snapshot)
    for name in ("a.data", "a.gsd"):
        with pytest.raises(SimkitError, match=r"has angles.*set model\.bending"):
            load_config(make_data_config(tmp_path / name))
        assert load_config(make_data_config(tmp_path / name, {"bending": 0})).model.bending == 0
    assert load_config(make_data_config(tmp_path / "flexible.gsd")).model.bending == 0


def test_compression_is_followed_by_equilibration():
    path = ROOT / "examples" / "catenane.data"
    assert load_config(make_data_config(path)).stages.equilibration == 0
    # N² / 10 τ for rings of 24 beads, in steps of 0.005τ.
    assert load_config(make_data_config(path, density=0.1)).stages.equilibration == 11_520


def test_started_run_keeps_its_recorded_defaults(cli, tmp_path):
    # Version 0.1.0 assumed no bending, and did not equilibrate after a compression.
    simkit.write_data(tmp_path / "a.data", FRAME)
    config = make_data_config(tmp_path / "a.data", density=0.02) | {"observe": {"shape": 100}}
    stages = {"compression": 1000, "production": 100}
    old_defaults = {"model": {"bending": 0}, "stages": stages | {"equilibration": 0}}
    run(config | old_defaults, tmp_path / "a.run")
    path = write_config(config | {"stages": stages | {"production": 200}}, tmp_path / "a.toml")
    outcome = cli("run", path, "-o", tmp_path / "a.run", "--extend")
    assert outcome.code == 0, outcome.err
    assert json.loads((tmp_path / "a.run/status.json").read_text())["step"] == 400 + 1000 + 200
