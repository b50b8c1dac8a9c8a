"""Starting, resuming and extending a run, and the contents of its directory."""

import itertools
import json
import os
import shutil
import tempfile
import threading
from contextlib import suppress

import gsd.hoomd
import numpy as np
import pandas as pd
import pytest

from helpers.simulation import (
    ROOT,
    SPECIAL_CHARACTERS,
    SimulatedKill,
    assert_run_complete,
    assert_table_matches_frames,
    kill_after_rename,
    make_pair_config,
    write_config,
)
from simkit.errors import SimkitError
from simkit.recording.schedule import ObserverSchedule
from simkit.runs import RunFolder, RunStopped, load_config, run
from simkit.systems import lattice_checkpoint


def run_until_step(config, path, last_step):
    stop = threading.Event()
    with pytest.raises(RunStopped):
        run(config, path, stop=stop, progress=lambda step, _: step >= last_step and stop.set())


def test_quickstart_tables_equal_offline_analysis(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    extra_observers = [
        f"--set=observe.{name}=500" for name in ("writhe", "knots", "shape", "linking")
    ]
    outcome = cli(
        "run",
        ROOT / "examples" / "quickstart.toml",
        "--set=stages.production=1500",
        *extra_observers,
    )
    assert outcome.code == 0
    directory = RunFolder("quickstart.run")
    assert (directory.path / "threading.png").read_bytes().startswith(b"\x89PNG")
    assert directory.table("linking").empty
    for name, observer in ObserverSchedule(directory.config["observe"]).observers.items():
        if name != "linking":
            assert_table_matches_frames(directory, name, observer)
    assert cli("threading", directory.path, "-o", "after.parquet").code == 0
    after = pd.read_parquet("after.parquet").drop(columns="file")
    pd.testing.assert_frame_equal(directory.table("threading"), after, check_exact=True)


def test_observers_do_not_change_trajectory(engine, tmp_path):
    def mutate_frame(frame):
        frame.positions[:] = 0
        return 1

    observe = {"thermo": 7, "writhe": 30, "mutate_frame": (mutate_frame, 50)}
    unobserved = run(make_pair_config(engine, observe={}), tmp_path / "unobserved")
    observed = run(
        make_pair_config(engine, observe=observe, guards={"every": 11}), tmp_path / "observed"
    )
    assert np.array_equal(unobserved.last_frame.positions, observed.last_frame.positions)


def test_observers_have_independent_intervals(tmp_path):
    (tmp_path / "mine.py").write_text("def span(frame): return {'x': frame.positions[0, 0]}")
    custom = {"every": 150, "function": "mine.py:span"}
    config = make_pair_config(observe={"trajectory": 100, "thermo": 200, "span": custom})
    directory = run(write_config(config, tmp_path / "c.toml"), tmp_path / "out")
    assert directory.table("thermo")[["frame", "step"]].to_numpy().tolist() == [
        [0, 100],
        [2, 300],
        [4, 500],
    ]
    span = directory.table("span")
    assert span["step"].tolist() == [100, 250, 400]
    assert span["frame"].tolist() == [0, pd.NA, 3]
    assert span["x"][2] == directory.frames[3].positions[0, 0]


def test_observer_error_names_observer_and_keeps_earlier_rows(tmp_path):
    config = make_pair_config(
        observe={"shape": 100, "custom": (lambda frame: 1 // (frame.step - 300), 100)}
    )
    with pytest.raises(SimkitError, match="'custom' failed at step 300: ZeroDivisionError"):
        run(config, tmp_path)
    assert_run_complete(tmp_path, [100, 200])


def test_paths_with_special_characters(engine, tmp_path, monkeypatch):
    directory = tmp_path / SPECIAL_CHARACTERS
    directory.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    shutil.copy(ROOT / "examples" / "catenane.data", directory / f"{SPECIAL_CHARACTERS}.data")
    config = make_pair_config(engine, system={"kind": "data", "file": f"{SPECIAL_CHARACTERS}.data"})
    run(write_config(config, directory / "c.toml"), directory / SPECIAL_CHARACTERS)
    assert_run_complete(directory / SPECIAL_CHARACTERS, range(500, 901, 100))


def test_trajectory_opens_with_gsd_hoomd(tmp_path):
    directory = run(make_pair_config(), tmp_path)
    with gsd.hoomd.open(max(tmp_path.glob("trajectory/*.gsd"))) as trajectory:
        assert np.array_equal(trajectory[-1].particles.position, directory.last_frame.positions)
        assert (trajectory[-1].configuration.step, trajectory[-1].bonds.N) == (500, 40)


def test_resume_during_compression_reaches_density_with_new_seed(engine, tmp_path):
    system = {"kind": "solution", "rings": 4, "beads": 20, "density": 0.3}
    stages = {"compression": 2000, "equilibration": 0, "production": 100}
    config = make_pair_config(
        engine, system=system, stages=stages, guards={"every": 700}, seed=None
    )
    run_until_step(config, tmp_path, 700)
    status = RunFolder(tmp_path).status
    assert (status["state"], status["stage"], status["step"]) == ("stopped", "compression", 700)
    directory = run(config | {"engine": "auto"}, tmp_path)
    assert_run_complete(tmp_path, [2000, 2100])
    assert 80 / directory.last_frame.box.volume == pytest.approx(0.3, rel=1e-9)
    assert len({segment["seed"] for segment in directory.record["segments"]}) == 3


def test_recorded_config_reproduces_run(tmp_path):
    first = run(make_pair_config(seed=None), tmp_path / "first")
    again = run(tmp_path / "first" / "config.toml", tmp_path / "again")
    other = run(make_pair_config(seed=None), tmp_path / "other")
    assert np.array_equal(first.last_frame.positions, again.last_frame.positions)
    assert not np.array_equal(first.last_frame.positions, other.last_frame.positions)


def test_resume_after_kill_at_each_rename(tmp_path):
    config = make_pair_config("openmm", 100, checkpoint_seconds=1e-9, guards={"topology": False})
    for rename_index in itertools.count():
        path = tmp_path / str(rename_index)
        with suppress(SimulatedKill), kill_after_rename(rename_index):
            run(config, path)
            break
        committed = list(RunFolder(path).frames) if (path / "run.json").exists() else []
        for old, new in zip(committed, run(config, path).frames, strict=False):
            assert np.array_equal(old.positions, new.positions)
        assert_run_complete(path, [100, 200])
    assert rename_index > 10


def test_committed_parts_are_fsynced(tmp_path, monkeypatch):
    synced = set()
    monkeypatch.setattr(os, "fsync", lambda file: synced.add(os.fstat(file).st_ino))
    run(make_pair_config(checkpoint_seconds=1e-9), tmp_path)
    counted = [*tmp_path.rglob("*.gsd"), *tmp_path.rglob("*.parquet")]
    assert len(counted) == 10
    assert {path.stat().st_ino for path in counted} <= synced


def test_live_run_allows_readers_and_rejects_second_writer(tmp_path):
    config, lengths = make_pair_config(checkpoint_seconds=1e-9), []

    def read_directory(step, stage):
        directory = RunFolder(tmp_path)
        lengths.append(
            (len(directory.frames), len(directory.table("shape")) if directory.tables else 0)
        )
        assert directory.status["state"] == "running"
        if step == 300:
            with pytest.raises(SimkitError, match="in use by another simulation"):
                run(config, tmp_path)

    run(config, tmp_path, progress=read_directory)
    assert lengths == [(0, 0), (1, 2), (2, 4), (3, 6), (4, 8)]


def test_finished_run_is_unchanged_and_other_config_is_rejected(tmp_path):
    run(make_pair_config("openmm"), tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    run(make_pair_config(model={"temperature": 1}), tmp_path)
    for change, message in [
        ({"model": {"bending": 1}}, "model.bending was 0.0 and is now 1.0"),
        ({"seed": 2}, "seed was 1"),
        ({"engine": "lammps"}, "engine was 'openmm'"),
        ({"observe": {"shape": 100, "thermo": 100}}, "observe.thermo"),
    ]:
        with pytest.raises(SimkitError, match=message):
            run(make_pair_config() | change, tmp_path)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


def test_extend_requires_flag_and_keeps_frames(cli, tmp_path):
    config, path = write_config(make_pair_config(), tmp_path / "c.toml"), tmp_path / "out"
    before = [frame.positions for frame in run(config, path).frames]
    command = "run", config, "-o", path, "--set"
    assert "with --extend" in cli(*command, "stages.production=700").err
    assert "production was 400" in cli(*command, "stages.production=300", "--extend").err
    assert "seed was 1" in cli(*command, "stages.production=700", "--set=seed=2", "--extend").err
    assert cli(*command, "stages.production=700", "--extend").code == 0
    assert_run_complete(path, range(100, 801, 100))
    assert np.array_equal([frame.positions for frame in RunFolder(path).frames[:5]], before)
    assert load_config(path / "config.toml").stages.production == 700


def test_resume_after_kill_during_extend(tmp_path, monkeypatch):
    def raise_kill(*_):
        raise SimulatedKill

    run(make_pair_config(), tmp_path)
    with monkeypatch.context() as patch, pytest.raises(SimulatedKill):
        patch.setattr("simkit.storage.run_writer.RunWriter.write_status", raise_kill)
        run(make_pair_config(production=600), tmp_path, extend=True)
    run(make_pair_config(production=600), tmp_path)
    assert_run_complete(tmp_path, range(100, 701, 100))


def test_chirality_spellings_are_same_config(tmp_path):
    def make_trefoil_config(chirality):
        return make_pair_config(
            system={"kind": "knot", "knot": "3_1", "beads": 30, "chirality": chirality}
        )

    run(make_trefoil_config("left"), tmp_path)
    run(make_trefoil_config("-"), tmp_path)
    with pytest.raises(SimkitError, match="chirality was '-'"):
        run(make_trefoil_config("right"), tmp_path)


def test_version_1_directory_opens_and_resumes(tmp_path):
    # The directory was written by version 0.1.0; never regenerate it.
    path = shutil.copytree(ROOT / "tests" / "runs" / "format_1", tmp_path / "out")
    directory = RunFolder(path)
    assert (directory.status["state"], directory.last_frame.step) == ("stopped", 200)
    assert [(frame.step, frame.time, frame.ids.tolist()) for frame in directory.frames] == [
        (100, 0.5, [1, 2]),
        (200, 1.0, [1, 2]),
    ]
    sizes = [np.sqrt(ring.var(axis=0).sum()) for frame in directory.frames for ring in frame.rings]
    assert directory.table("shape")["rg"].tolist() == pytest.approx(sizes, rel=1e-12)
    assert [frame.step for frame in run(path / "config.toml", path).frames] == [100, 200, 300]


def test_foreign_directory_and_newer_format_are_rejected(tmp_path):
    (tmp_path / "thesis.tex").write_text("")
    with pytest.raises(SimkitError, match="holds other files"):
        run(make_pair_config(), tmp_path)
    (tmp_path / "run.json").write_text(json.dumps({"format": 3}))
    with pytest.raises(SimkitError, match="upgrade simkit"):
        RunFolder(tmp_path)


@pytest.mark.parametrize("name", ["checkpoint.npz", "trajectory"])
@pytest.mark.parametrize("damage", [os.remove, lambda path: os.truncate(path, 300)])
def test_damaged_directory_is_rejected_and_keeps_tables(tmp_path, name, damage):
    run_until_step(make_pair_config(), tmp_path, 300)
    damage(max([tmp_path / name, *tmp_path.glob(f"{name}/*")]))
    with pytest.raises(SimkitError, match=name):
        run(make_pair_config(), tmp_path)
    assert len(pd.read_parquet(tmp_path / "tables" / "shape")) == 6


def test_stop_at_last_step_raises_and_finishes_run(tmp_path):
    run_until_step(make_pair_config(), tmp_path, 500)
    assert RunFolder(tmp_path).status["state"] == "finished"


def test_version_1_directory_extends_with_verified_parts(tmp_path):
    path = shutil.copytree(ROOT / "tests" / "runs" / "format_1", tmp_path / "out")
    old_rows = RunFolder(path).table("shape")
    directory = run(
        load_config(path / "config.toml", {"stages.production": 400}), path, extend=True
    )
    assert directory.record["format"] == 2
    assert [frame.step for frame in directory.frames] == [100, 200, 300, 400, 500]
    pd.testing.assert_frame_equal(directory.table("shape")[:4], old_rows)
    (path / "tables/shape/part-000000000001.parquet").unlink()
    with pytest.raises(SimkitError, match=r"part-0+1\.parquet is missing"):
        directory.table("shape")


def test_missing_table_part_is_named_by_dynamics_and_by_rerun(cli, tmp_path):
    config = make_pair_config(observe={"threading": 100}, checkpoint_seconds=1e-9)
    run(config, tmp_path / "a.run")
    part = sorted(tmp_path.glob("a.run/tables/threading/*"))[-2]
    part.unlink()
    for command in ("dynamics", "run"):
        outcome = cli(command, tmp_path / "a.run")
        assert outcome.code == 1
        assert f"{part} is missing" in outcome.err


@pytest.mark.parametrize(("umask", "expected_mode"), [(0o002, 0o664), (0o077, 0o600)])
def test_files_follow_umask(tmp_path, umask, expected_mode):
    previous_umask = os.umask(umask)
    try:
        run(make_pair_config(), tmp_path)
    finally:
        os.umask(previous_umask)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {".gsd", ".parquet", ".npz"} <= {path.suffix for path in files}
    assert {path.stat().st_mode & 0o777 for path in files} == {expected_mode}


def test_lattice_start_resumes_to_same_melt(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(lattice_checkpoint, "MIN_SAVE_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(lattice_checkpoint, "_MAX_SAVE_TIME_FRACTION", np.inf)
    system = {"kind": "melt", "rings": 12, "beads": 20}
    config = make_pair_config(system=system, stages={"equilibration": 0}, seed=None)
    path, stop = tmp_path / "resumed", threading.Event()
    with pytest.raises(SimulatedKill), kill_after_rename(100):
        run(config, path)
    assert (RunFolder(path).status["state"], RunFolder(path).status["stage"]) == (
        "interrupted",
        "lattice",
    )
    stop.set()
    with pytest.raises(RunStopped, match="lattice"):
        run(config, path, stop=stop)
    assert RunFolder(path).status["state"] == "stopped"
    monkeypatch.undo()
    with caplog.at_level("INFO", "simkit"):
        run(config, path)
    assert "resuming the lattice run" in caplog.text
    run(path / "config.toml", tmp_path / "uninterrupted")
    assert (path / "start.data").read_text() == (tmp_path / "uninterrupted/start.data").read_text()
    assert not (path / "lattice.npz").exists()
