"""Reading speed beside MDAnalysis, and the scaling and resumption of a long analysis.

Run: python benchmarks/bench_io.py
"""

import gzip
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from timing import measure_min_time

import simkit


def write_dump(path: Path, ring_count: int, beads: int, frame_count: int) -> Path:
    """Write closed random walks at melt density: wrapped, unsorted, with LAMMPS's six digits."""
    rng, atoms = np.random.default_rng(0), ring_count * beads
    length, bodies = max((atoms / 0.85) ** (1 / 3), 20), []
    for _ in range(min(frame_count, 4)):
        steps = rng.normal(size=(ring_count, beads, 3))
        for _ in range(20):
            steps /= np.linalg.norm(steps, axis=2, keepdims=True)
            steps -= steps.mean(axis=1, keepdims=True)
        points = (steps.cumsum(axis=1) + rng.uniform(0, length, (ring_count, 1, 3))).reshape(-1, 3)
        ids = np.arange(atoms)
        rows = np.c_[ids + 1, ids // beads + 1, np.ones(atoms), points % length, points // length]
        line = "%d %d %d %g %g %g %d %d %d\n"
        bodies.append("".join(line % tuple(row) for row in rng.permutation(rows).tolist()))
    with path.open("w") as file:
        for frame in range(frame_count):
            file.write(f"ITEM: TIMESTEP\n{1000 * frame}\nITEM: NUMBER OF ATOMS\n{atoms}\n")
            file.write("ITEM: BOX BOUNDS pp pp pp\n" + f"0 {length}\n" * 3)
            file.write("ITEM: ATOMS id mol type x y z ix iy iz\n" + bodies[frame % len(bodies)])
    return path


def measure_reading(
    path: Path, label: str, peer_format: str = "LAMMPSDUMP", **options: Any
) -> None:
    """Time from opening the file to its last frame. Only simkit also finds whole chains."""
    import MDAnalysis

    def read_with_simkit() -> int:
        return sum(len(frame.positions) for frame in simkit.load(path, **options))

    def read_with_mdanalysis() -> int:
        with warnings.catch_warnings(action="ignore"):
            universe = MDAnalysis.Universe(str(path), format=peer_format, to_guess=())
            return sum(len(timestep.positions) for timestep in universe.trajectory)

    million_atoms = read_with_simkit() / 1e6
    peer_seconds, simkit_seconds = (
        measure_min_time(read_with_mdanalysis, 2),
        measure_min_time(read_with_simkit, 2),
    )
    print(
        f"{label}: simkit {million_atoms / simkit_seconds:.2f}, "
        f"MDAnalysis {million_atoms / peer_seconds:.2f} million atoms per CPU second: "
        f"{peer_seconds / simkit_seconds:.1f} times faster"
    )


def measure_other_formats(dump_path: Path) -> None:
    """Convert the first frames of a dump to XYZ and GRO with MDAnalysis, and time both."""
    import MDAnalysis

    frames = simkit.load(dump_path)[:4]
    universe = MDAnalysis.Universe.empty(len(frames[0].positions))
    dimensions = [*frames[0].box.lengths, 90, 90, 90]
    universe.load_new(np.float32([frame.positions for frame in frames]), dimensions=dimensions)
    for suffix, indices in (("xyz", "all"), ("gro", None)):
        path = dump_path.with_suffix(f".{suffix}")
        with warnings.catch_warnings(action="ignore"):
            universe.atoms.write(str(path), frames=indices)
        measure_reading(path, f"the same rings as {suffix}", suffix, beads=len(frames[0].rings[0]))


def measure_random_access(path: Path) -> None:
    start_time = time.perf_counter()
    simkit.load(path)[-1]
    seconds = time.perf_counter() - start_time
    print(f"last frame of a {path.stat().st_size / 1e6:.0f} MB dump: {seconds:.2f} s")


def start_analysis(path: Path, *options: str) -> subprocess.Popen[bytes]:
    arguments = ["writhe", path, "--threads", "1", "-o", path.with_suffix(".csv"), *options]
    command = [sys.executable, "-m", "simkit", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL)


def measure_scaling(path: Path) -> None:
    """Measure time and memory. Run it first: on Linux a child inherits its parent's peak memory."""
    start_analysis(path, "--frames", ":1").wait()  # Compiles the kernels, if need be.
    for frames in (100, 300, 1000):
        usage = os.wait4(start_analysis(path, "--frames", f":{frames}").pid, 0)[2]
        print(
            f"simkit writhe, {frames} frames: {usage.ru_utime + usage.ru_stime:.2f} CPU s, "
            f"peak memory {usage.ru_maxrss / 1024:.0f} MB"
        )


def check_resumption(path: Path) -> None:
    """Kill and resume an analysis, and compare with the table that `measure_scaling` wrote."""
    import pandas as pd

    output = path.with_suffix(".csv")
    expected = output.read_bytes()
    output.unlink()
    process = start_analysis(path)
    while len(parts := list(path.parent.glob(".*.partial/*/frames/part-*"))) < 2:
        if process.poll() is not None:
            raise SystemExit("the analysis ended before it could be killed")
        time.sleep(0.05)
    process.kill()
    process.wait()
    saved_count = len(pd.read_parquet(parts[0].parent))
    start_analysis(path).wait()
    print(
        f"killed with {saved_count} frames saved; "
        f"same table afterwards: {output.read_bytes() == expected}"
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        long_dump = write_dump(directory / "long.dump", 100, 100, 1000)
        measure_scaling(long_dump)
        check_resumption(long_dump)
        melt = write_dump(directory / "melt.dump", 200, 400, 20)
        measure_reading(melt, "20 frames of 80,000 atoms")
        compressed = directory / "melt.dump.gz"
        compressed.write_bytes(gzip.compress(melt.read_bytes(), compresslevel=1))
        measure_reading(compressed, "the same, gzipped")
        measure_reading(
            write_dump(directory / "pair.dump", 2, 100, 2000), "2,000 frames of 200 atoms"
        )
        measure_other_formats(melt)
        measure_random_access(long_dump)


if __name__ == "__main__":
    main()
