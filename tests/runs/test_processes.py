"""Real kills, signals, a full disk and MPI. benchmarks/check_kills.py kills many more times."""

import resource
import signal
import sys
import time

import pytest

from helpers.simulation import (
    SIMKIT,
    assert_run_complete,
    make_pair_config,
    start_process,
    wait_for_process,
    write_config,
)
from simkit.errors import SimkitWarning
from simkit.runs import RunFolder, run


def signal_running_process(config, path, signal_number):
    """Start the run, signal it once it has committed new frames, and return its output."""
    frame_count = len(RunFolder(path).frames) if path.exists() else 0
    process = start_process(*SIMKIT, "run", config, "-o", path)
    while not ((path / "run.json").exists() and len(RunFolder(path).frames) > frame_count + 2):
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.01)
    process.send_signal(signal_number)
    return process.communicate(timeout=60)[0]


def test_resume_after_sigkill_and_sigterm(engine, tmp_path):
    tables = {"observe": {"shape": 10}, "checkpoint_seconds": 0.01, "guards": {"topology": False}}
    config, path = (
        write_config(make_pair_config(engine, 1500, **tables), tmp_path / "c.toml"),
        tmp_path / "out",
    )
    signal_running_process(config, path, signal.SIGKILL)
    assert RunFolder(path).status["state"] == "interrupted"
    assert "the same command resumes" in signal_running_process(config, path, signal.SIGTERM)
    status = RunFolder(path).status
    assert (status["state"], status["step"]) == ("stopped", RunFolder(path).frames[-1].step)
    run(config, path)
    assert_run_complete(path, range(100, 1601, 10))


@pytest.mark.parametrize("limit", [1000, 7000, 20_000])
def test_full_disk_names_path_and_run_resumes(tmp_path, limit):
    def limit_file_size(step, stage):
        if step == 101:
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, previous_limits[1]))

    previous_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    config = make_pair_config(
        "openmm", 200, observe={"trajectory": 1, "shape": 100}, guards={"topology": False}
    )
    try:
        with pytest.raises(OSError, match=rf"cannot write {tmp_path}/\w.*(too large|disk full)"):
            run(config, tmp_path, progress=limit_file_size)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous_limits)
    assert RunFolder(tmp_path).status["state"] == "failed"
    with pytest.warns(SimkitWarning, match="after this failure"):
        directory = run(config, tmp_path)
    assert [frame.step for frame in directory.frames] == list(range(100, 301))
    assert directory.table("shape")["frame"].tolist() == [0, 0, 100, 100, 200, 200]


def test_two_ranks_write_valid_tables(mpirun, tmp_path):
    system = {"kind": "solution", "rings": 4, "beads": 20, "density": 0.3}
    stages = {"compression": 1200, "equilibration": 0, "production": 200}
    config = make_pair_config(system=system, stages=stages, observe={"shape": 100, "thermo": 100})
    code, output = wait_for_process(
        *mpirun, *SIMKIT, "run", write_config(config, tmp_path / "c.toml"), cwd=tmp_path
    )
    assert code == 0, output
    assert output.count("on 2 ranks") == output.count("frames saved") == 1
    assert_run_complete(tmp_path / "c.run", [1200, 1300, 1400])
    thermo = RunFolder(tmp_path / "c.run").table("thermo")
    assert thermo["bond_length"].between(0.95, 0.99).all()
    assert thermo["temperature"].between(0.7, 1.4).all()


def test_error_on_root_rank_aborts_job(mpirun, tmp_path):
    custom = {"every": 100, "function": "math:sqrt"}
    config = write_config(
        make_pair_config(observe={"custom": custom}, guards={"topology": False}),
        tmp_path / "c.toml",
    )
    code, output = wait_for_process(*mpirun, *SIMKIT, "run", config, cwd=tmp_path)
    assert code != 0
    assert "error on rank 0: the observer 'custom' failed at step 100" in output
    assert RunFolder(tmp_path / "c.run").status["state"] == "failed"


def test_all_ranks_get_last_frame_and_follower_error_aborts_job(mpirun, tmp_path):
    (tmp_path / "script.py").write_text(
        "from simkit.engines.lammps import LammpsEngine\n"
        "from simkit.engines.mpi import is_follower\n"
        "from simkit.runs import run, simulate\n"
        f"config = {make_pair_config(guards={'topology': False})!r}\n"
        "print(f'reached {simulate(config).step}', flush=True)\n"
        "if is_follower():\n"
        "    LammpsEngine.advance = lambda engine, steps: 1 / 0\n"
        "run(config, 'out')\n"
    )
    code, output = wait_for_process(*mpirun, sys.executable, "script.py", cwd=tmp_path)
    assert code != 0
    assert output.count("reached 500") == 2
    assert "error on rank 1: division by zero" in output
    run(make_pair_config(guards={"topology": False}), tmp_path / "out")
    assert_run_complete(tmp_path / "out", range(100, 501, 100))
