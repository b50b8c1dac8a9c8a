"""observe.lmp in a plain deck, and each way in which the `lmp` process can end."""

import signal
import time

import numpy as np
import pytest

import simkit
from helpers.plugins import DECK, DYNAMICS, format_include, list_steps
from helpers.simulation import assert_run_complete, start_process, wait_for_process
from simkit import RunFolder
from simkit.systems.shapes import make_circle


@pytest.fixture
def lmp_command(lmp_program, embeds_python):
    if not embeds_python:
        pytest.skip("this LAMMPS lacks the PYTHON package, as PyPI's does")
    return [lmp_program, "-in", "in.lmp", "-log", "none", "-screen", "none"]


def test_deck_records_under_mpi(mpirun, lmp_command, tmp_path):
    (tmp_path / "hook.py").write_text("def stop(frame, rows):\n    return frame.step == 200\n")
    include = format_include("shape = 50, thermo = 100, on_rows = 'hook.py:stop'")
    (tmp_path / "in.lmp").write_text(DECK + include + "run 1000\nwrite_data end.data\n")
    arguments = *lmp_command, "-var", "simkit_folder", "my $run"
    code, output = wait_for_process(*mpirun, *arguments, cwd=tmp_path)
    assert code == 0, output
    assert_run_complete(tmp_path / "my $run", [50, 100, 150, 200])
    assert RunFolder(tmp_path / "my $run").status["state"] == "stopped"
    assert "timestep = 200" in (tmp_path / "end.data").read_text()


def test_large_system_finishes_after_clear_and_quit(lmp_command, tmp_path):
    rings = [make_circle(50) + np.array([0, 0, 2 * index]) for index in range(100)]
    simkit.write_data(tmp_path / "rings.data", simkit.Frame(rings, [40, 40, 200]))
    deck = "atom_style angle\nspecial_bonds fene\nread_data rings.data" + DYNAMICS
    deck += format_include("shape = 10, trajectory = 0") + "run 30\n"
    (tmp_path / "in.lmp").write_text(f"{deck}clear\n{deck}quit 0\n")
    code, output = wait_for_process(*lmp_command, cwd=tmp_path)
    assert code == 0, output
    assert "the command clear ended the observation after step 30" in output
    assert "Traceback" not in output
    assert list_steps(tmp_path / "observed.run") == [[10, 20, 30]] * 2
    assert RunFolder(tmp_path / "observed.run").status["state"] == "finished"


@pytest.mark.parametrize(
    ("last_command", "expected_code", "expected_state", "expected_cause"),
    [
        ("unfix simkit\nrun 20", 0, "finished", "None"),
        ("quit 3", 3, "failed", "status 3"),
        ("no_such_command", 1, "failed", "LAMMPS ended with an error"),
    ],
)
def test_end_of_deck_stores_rows_and_state(
    lmp_command, tmp_path, last_command, expected_code, expected_state, expected_cause
):
    (tmp_path / "in.lmp").write_text(
        f"{DECK}{format_include('shape = 10')}run 30\n{last_command}\n"
    )
    assert wait_for_process(*lmp_command, cwd=tmp_path) == (expected_code, "")
    assert_run_complete(tmp_path / "observed.run", [10, 20, 30])
    status = RunFolder(tmp_path / "observed.run").status
    assert status["state"] == expected_state
    assert expected_cause in str(status["cause"])


def test_sigterm_ends_deck_between_observations(lmp_command, tmp_path):
    commands = "run 100\nprint started file started\nrun 100000000\n"
    include = format_include("shape = 100000000, thermo = 100000000")
    (tmp_path / "in.lmp").write_text(DECK + include + "reset_timestep 99999900\n" + commands)
    with start_process(*lmp_command, cwd=tmp_path) as process:
        while not (tmp_path / "started").exists() and process.poll() is None:
            time.sleep(0.02)
        process.terminate()
        assert process.wait(30) == -signal.SIGTERM
    assert_run_complete(tmp_path / "observed.run", [100000000])
    status = RunFolder(tmp_path / "observed.run").status
    assert (status["state"], status["cause"]) == ("stopped", "received SIGTERM")
