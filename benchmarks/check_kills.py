"""Send SIGKILL at random times and resume: no frame or row may be lost, duplicated or damaged.

python benchmarks/check_kills.py [KILLS]
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import simkit
from simkit.recording.schedule import ObserverSchedule
from simkit.runs import RunFolder

INTERVAL = 20
# Commits are so frequent that many kills interrupt one.
CONFIG = f"""
checkpoint_seconds = 0.02
system = {{kind = "pair", beads = 30, separation = 2}}
stages = {{equilibration = 100, production = 12_000}}
observe = {{shape = {INTERVAL}, writhe = {INTERVAL}, thermo = {INTERVAL}}}
"""


def read_verified_positions(path: Path) -> list[np.ndarray]:
    """Check that the steps and the tables match the frames, and return their positions."""
    directory = RunFolder(path)
    frames = list(directory.frames)
    assert [frame.step for frame in frames] == [100 + INTERVAL * k for k in range(len(frames))]
    for name in directory.tables:
        steps = np.repeat([frame.step for frame in frames], 1 if name == "thermo" else 2)
        assert directory.table(name)["step"].tolist() == steps.tolist()
    return [frame.positions for frame in frames]


def get_commit_time(path: Path) -> int:
    checkpoint = path / "checkpoint.npz"
    return checkpoint.stat().st_mtime_ns if checkpoint.exists() else 0


def check_engine(engine: str, kill_count: int, scratch_directory: Path) -> None:
    (scratch_directory / "c.toml").write_text(CONFIG)
    path = scratch_directory / engine
    command = [sys.executable, "-m", "simkit", "run", "c.toml", "-o", engine, "--engine", engine]
    snapshots, mid_write_count = [], 0
    for kill in range(kill_count):
        before = get_commit_time(path)
        with subprocess.Popen(command, cwd=scratch_directory, stderr=subprocess.PIPE) as process:
            assert process.stderr
            next(line for line in process.stderr if b"running" in line)  # Writing starts here.
            # One kill in five is for the start-up, and the others wait for a new commit.
            while kill % 5 and get_commit_time(path) == before and process.poll() is None:
                time.sleep(0.01)
            time.sleep(random.uniform(0, 0.4))
            assert process.poll() is None, "the run ended before the kill"
            process.kill()
        mid_write_count += any(path.rglob(".[0-9]*"))
        snapshots.append(read_verified_positions(path) if (path / "run.json").exists() else [])
    subprocess.run(command, cwd=scratch_directory, check=True, capture_output=True)

    final, directory = read_verified_positions(path), RunFolder(path)
    assert len(set(map(len, snapshots))) > kill_count / 2, "the kills were not spread over the run"
    assert len(final) == 1 + 12_000 // INTERVAL
    assert all(np.array_equal(positions, final[: len(positions)]) for positions in snapshots)
    for name, observer in ObserverSchedule(directory.config["observe"]).observers.items():
        rows = simkit.analyse(path, observer)[name].drop(columns="file")
        pd.testing.assert_frame_equal(directory.table(name), rows, check_exact=True)
    print(
        f"{engine}: {kill_count} kills at {len(set(map(len, snapshots)))} different lengths, "
        f"{mid_write_count} in mid-write; all {len(final)} frames and their rows are intact"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        for name in ("lammps", "openmm"):
            check_engine(name, int(sys.argv[1]) if len(sys.argv) > 1 else 20, Path(temporary))
