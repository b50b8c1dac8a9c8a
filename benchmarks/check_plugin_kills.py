"""Kill a plug-in job with SIGKILL at random moments, restarting it from its own restart file.

    python benchmarks/check_plugin_kills.py [KILL_COUNT] [ENGINE ...]

Each scheduled step must be recorded exactly once, or else be listed under `gaps` in run.json.
"""

import multiprocessing
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from helpers.killed_jobs import RESTART_INTERVAL, check_recorded_steps, run_job
from simkit import RunFolder

# Longer than the first commit interval, so that kills fall before, in and after commits.
MAX_LIFETIME_SECONDS = 3.0


def kill_job(engine: str, directory: Path, lifetime_seconds: float, restart_interval: int) -> None:
    """Fork a job, and kill it `lifetime_seconds` after it first writes its status."""
    status_path, start_time = directory / "out" / "status.json", time.time()
    job = multiprocessing.get_context("fork").Process(
        target=run_job, args=(engine, directory, 10**12, restart_interval)
    )
    job.start()
    while job.is_alive() and not (
        status_path.exists() and status_path.stat().st_mtime > start_time
    ):
        time.sleep(0.01)
    time.sleep(lifetime_seconds)
    if not job.is_alive():
        sys.exit("the job ended before it was killed")
    job.kill()
    job.join()


def finish_and_check_job(engine: str, directory: Path) -> None:
    """Restart the killed job once more, let it finish, and check its table."""
    run = RunFolder(directory / "out")
    assert run.status["state"] == "interrupted"
    run_job(engine, directory, run.status["step"] + 20 * RESTART_INTERVAL)
    recorded_count, missing_count = check_recorded_steps(run.path)
    rewind_count = len(list(run.path.glob("superseded/*")))
    print(
        f"{engine}: {rewind_count} rewinds, {recorded_count} steps recorded once, {missing_count} "
        f"reported missing in {len(run.record.get('gaps', []))} gaps, none doubled or unreported"
    )


def check_engines(engines: list[str], kill_count: int, root: Path) -> None:
    """Kill a job on each engine `kill_count` times, and check the results."""
    run_job("openmm", root, RESTART_INTERVAL)  # Loads the kernels that the forked jobs inherit.
    rng = np.random.default_rng(0)
    for engine in engines:
        (root / engine).mkdir()
        for lifetime in rng.uniform(0, MAX_LIFETIME_SECONDS, kill_count):
            # Frequent restart files lead to gaps, and rare ones to rewinds.
            restart_interval = int(rng.choice([1, 9, 45])) * RESTART_INTERVAL
            kill_job(engine, root / engine, lifetime, restart_interval)
    for engine in engines:  # Only now, because a process cannot fork after it initializes MPI.
        finish_and_check_job(engine, root / engine)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as temporary_directory:
        check_engines(
            sys.argv[2:] or ["lammps", "openmm"],
            int(sys.argv[1]) if len(sys.argv) > 1 else 20,
            Path(temporary_directory),
        )
