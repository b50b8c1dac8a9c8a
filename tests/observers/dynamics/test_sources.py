import shutil

import pandas as pd
import pytest

import simkit
from helpers.campaigns import ROOT
from simkit.storage.checkpoint import RunCheckpoint

CONFIG = {
    "seed": 3,
    "system": {
        "kind": "blend",
        "rings": 6,
        "beads": 30,
        "linear": 6,
        "linear_beads": 30,
        "density": 0.4,
    },
    "model": {"bending": 3.0, "friction": 0.1, "timestep": 0.01},
    "stages": {"compression": 3000, "equilibration": 2000, "production": 1600},
    "observe": {"threading": 100, "trajectory": 200, "entanglements": 200},
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return simkit.run(CONFIG, tmp_path_factory.mktemp("run") / "run", threads=1)


def test_frames_option_thins_the_recorded_observations(run):
    recorded = simkit.analyse_dynamics(run.path, bead_motion=False, entanglements=False)
    assert len(recorded["series"]) == 17
    steps = simkit.analyse_dynamics(run.path, frames=slice(1, None, 2))["series"]["step"]
    assert steps.tolist() == recorded["series"]["step"][1::2].tolist()
    in_memory = simkit.threading_dynamics(simkit.recorded_history(run.path))
    for name, table in recorded.items():
        pd.testing.assert_frame_equal(in_memory[name], table)


def test_saved_frames_agree_with_the_recorded_observations(run):
    thinned = simkit.analyse_dynamics(run.path, frames=slice(None, None, 2), min_depth=1)
    saved = simkit.analyse_dynamics(run.path, saved_frames=True, min_depth=1)
    assert len(saved["series"]) == 9
    assert saved["series"]["threadings"].any()
    for name in ("summary", "correlation", "species_series", "g3"):
        pd.testing.assert_frame_equal(thinned[name], saved[name])


def test_recorded_kinks_agree_with_those_of_the_frames(run, tmp_path):
    recorded = simkit.analyse_dynamics(run.path, discard=3)["entanglement_correlation"]
    unrecorded = shutil.copytree(run.path, tmp_path / "run", ignore=shutil.ignore_patterns("kinks"))
    checkpoint = RunCheckpoint.load(unrecorded / "checkpoint.npz")
    del checkpoint.manifest.parts["tables/kinks"]
    checkpoint.save(unrecorded / "checkpoint.npz")
    computed = simkit.analyse_dynamics(unrecorded, discard=3)["entanglement_correlation"]
    assert recorded["lag"].max() <= 12
    assert recorded["samples"].sum() > 0
    pd.testing.assert_frame_equal(recorded, computed)


def test_recorded_tables_and_live_view_name_each_kind(cli, run):
    threading = run.table("threading")
    assert (threading["active_kind"] == "linear").tolist() == (threading["active"] > 6).tolist()
    shape = simkit.analyse(run, simkit.ShapeObserver())["shape"]
    assert shape.groupby("kind")["beads"].max().to_dict() == {"linear": 30, "ring": 30}
    assert "by linear chains" in cli("watch", run.path).out


def test_another_run_at_the_same_path_is_analysed_again(run, tmp_path):
    path, sizes = shutil.copytree(run.path, tmp_path / "run"), []
    for seed in (None, 4):
        if seed:
            shutil.rmtree(path)
            simkit.run(CONFIG | {"seed": seed}, path, threads=1)
        tables = simkit.analyse_dynamics(path, tmp_path / "out", saved_frames=True)
        sizes.append(tables["series"]["mean_rg"].tolist())
    assert sizes[0] != sizes[1]


@pytest.mark.usefixtures("needs_lammps")
def test_segments_of_a_plugin_run_are_not_mixed(cli, tmp_path):
    path = tmp_path / "run"
    with simkit.open_lammps() as lmp:
        lmp.commands_string(f"""
            atom_style angle
            read_data {ROOT / "examples" / "catenane.data"}
            pair_style zero 3
            pair_coeff * *
            bond_style zero
            bond_coeff *
            angle_style zero
            angle_coeff *
            fix move all move linear 0.1 0 0
        """)
        attachment = simkit.attach(lmp, path, threads=1, threading=100)
        lmp.commands_list(["run 500", "reset_timestep 0", "run 200"])
        attachment.close()
    for saved_frames in (False, True):
        with pytest.warns(simkit.SimkitWarning, match=r"segments \[0, 1\]"):
            last = simkit.analyse_dynamics(path, saved_frames=saved_frames)
        first = simkit.analyse_dynamics(path, saved_frames=saved_frames, segment=0)
        assert [tables["series"]["step"].iloc[-1] for tables in (first, last)] == [500, 200]
    in_memory = simkit.threading_dynamics(
        simkit.recorded_history(path), segment=0, remove_drift=False
    )
    assert in_memory["g3"]["g3"][1] == pytest.approx((0.1 * 100 * 0.005) ** 2)
    assert cli("report", path, "--segment", 0, "-o", tmp_path / "page.html").code == 0
