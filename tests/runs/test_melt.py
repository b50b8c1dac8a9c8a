"""`simkit melt`: its output guard, and resuming after a signal."""

import signal
import sys
import time

import numpy as np
import pytest

import simkit
from helpers.simulation import start_process
from simkit.runs.melt import equilibrated_melt

SMALL_MELT = ("melt", "--rings", 20, "--beads", 20, "--relax", 0, "-o")
FREQUENT_SAVES_SCRIPT = """
from simkit import cli
from simkit.systems import lattice_checkpoint
lattice_checkpoint.MIN_SAVE_INTERVAL_SECONDS = 0
cli.main()
"""


@pytest.mark.parametrize("name", ["run.toml", "notes.txt", "in.data"])
def test_melt_does_not_replace_file_of_another_kind(cli, tmp_path, name):
    (tmp_path / name).write_text("seed = 1\n")
    assert cli(*SMALL_MELT, tmp_path / name).code == 1
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "seed = 1\n")]


def test_melt_replaces_earlier_melt(cli, tmp_path):
    cli(*SMALL_MELT, tmp_path / "a.data")
    assert cli(*SMALL_MELT, tmp_path / "a.data", "--linear", 1).code == 0
    assert len(simkit.load(tmp_path / "a.data")[0].linear) == 1


def test_lattice_run_resumes_exactly_after_interrupt(tmp_path, monkeypatch):
    monkeypatch.setattr("simkit.systems.lattice_checkpoint.MIN_SAVE_INTERVAL_SECONDS", 0)
    options = {"linear": 3, "sweeps": 3000, "relax_time": 0}
    expected = equilibrated_melt(20, 21, **options)

    def interrupt_at_half(percent, stage):
        if percent == 50:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        equilibrated_melt(20, 21, **options, output=tmp_path / "a.data", progress=interrupt_at_half)
    assert list(tmp_path.rglob("lattice.npz"))
    resumed = equilibrated_melt(20, 21, **options, output=tmp_path / "a.data")
    assert np.array_equal(resumed.frame.positions, expected.frame.positions)
    assert np.array_equal(resumed.sizes, expected.sizes)
    assert list(tmp_path.iterdir()) == [tmp_path / "a.data"]


def test_melt_resumes_after_sigkill_in_lattice_run_and_sigterm_in_dynamics(cli, tmp_path):
    arguments = ("melt", "--rings", 24, "--beads", 30, "--sweeps", 30_000, "--relax", 30)
    arguments += ("-o", tmp_path / "a.data")

    def signal_when_file_exists(name, signal_number):
        with start_process(sys.executable, "-c", FREQUENT_SAVES_SCRIPT, *arguments) as process:
            while not any(tmp_path.rglob(name)):
                assert process.poll() is None, process.stdout.read()
                time.sleep(0.01)
            process.send_signal(signal_number)
            return process.communicate(timeout=60)[0]

    signal_when_file_exists("lattice.npz", signal.SIGKILL)
    output = signal_when_file_exists("checkpoint.npz", signal.SIGTERM)
    assert "resuming the lattice run" in output
    assert "the same command resumes" in output
    outcome = cli(*arguments)
    assert "resuming at step" in outcome.err
    assert simkit.find_links(simkit.load(tmp_path / "a.data")[0]).empty
    assert list(tmp_path.iterdir()) == [tmp_path / "a.data"]
