"""Plug-in jobs that restart from their own restart file. As a script, it runs one such job."""

import sys
from pathlib import Path

import simkit
from helpers.plugins import DECK, DYNAMICS, create_simulation, list_steps, open_user_lammps
from helpers.simulation import assert_table_matches_frames

INTERVAL, RESTART_INTERVAL = 100, 1250


def run_job(engine, directory, last_step, restart_interval=RESTART_INTERVAL):
    """Run to `last_step` from the job's latest restart file, or from the start if there is none."""
    restart, temporary = directory / "state.restart", directory / "state.tmp"
    if engine == "lammps":
        commands = f"read_restart {restart}{DYNAMICS}" if restart.exists() else DECK
        lmp = open_user_lammps("python/invoke", commands)
        with lmp, simkit.attach(lmp, directory / "out", shape=INTERVAL, threads=1):
            while lmp.extract_global("ntimestep") < last_step:
                lmp.commands_list([f"run {restart_interval}", f"write_restart {temporary}"])
                temporary.replace(restart)
        return
    simulation = create_simulation()
    if restart.exists():
        simulation.loadCheckpoint(str(restart))
    with simkit.Reporter(directory / "out", shape=INTERVAL, threads=1) as reporter:
        simulation.reporters.append(reporter)
        while simulation.currentStep < last_step:
            simulation.step(restart_interval)
            simulation.saveCheckpoint(str(temporary))
            temporary.replace(restart)


def check_recorded_steps(path):
    """Assert that each step is recorded once or else reported missing, and count both kinds."""
    run = simkit.RunFolder(path)
    (steps,) = list_steps(path)
    missing = [
        step
        for gap in run.record.get("gaps", [])
        for step in range(gap["first_step"], gap["last_step"] + 1)
        if step % INTERVAL == 0
    ]
    expected = list(range(INTERVAL, run.status["step"] + 1, INTERVAL))
    assert sorted(step for step in steps + missing if step) == expected
    assert steps == sorted(set(steps))
    assert_table_matches_frames(run, "shape", simkit.ShapeObserver())
    return len(steps), len(missing)


if __name__ == "__main__":
    run_job(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
