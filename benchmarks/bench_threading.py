"""Exact threading beside Surface Evolver (Debian: evolver-nox), and how it scales.

Evolver only makes the surfaces, of a few rings of each melt; its time is scaled to the whole melt.
"""

import resource
import shutil
import sys
import time
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from peers import minimise_areas_with_evolver
from timing import REFERENCE_DIRECTORY, measure_min_time

import simkit

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers.agreement import measure_agreement, read_tables

MELTS = ("halverson_200x200", "melt_200x400", "melt_40x1600")
EVOLVER_BEADS = 3200


def tile_frame(frame: simkit.Frame, copies: int) -> simkit.Frame:
    """Repeat the melt `copies` times along x."""
    rings = [frame.chain(ring, (k, 0, 0)) for k, ring in product(range(copies), frame.ids)]
    return simkit.Frame(rings, frame.box.vectors * [[copies], [1], [1]])


def compare_with_evolver(name: str, frame: simkit.Frame) -> None:
    job = partial(simkit.find_threadings, frame)
    serial_seconds, threaded_seconds = (
        measure_min_time(partial(job, threads=k), 7, time.perf_counter) for k in (1, 2)
    )
    print(
        f"{name}: {serial_seconds:.3f} s on one thread, "
        f"{serial_seconds / threaded_seconds:.2f} times faster on two"
    )
    result = simkit.analyse_threading(frame)
    threadings, areas = read_tables(REFERENCE_DIRECTORY / "melts" / name)
    scores = {
        depth: measure_agreement(result.threadings, threadings, depth) for depth in (0, 3, 10)
    }
    print("  recall/precision", *(f"depth {d}: {r:.3f}/{p:.3f}" for d, (r, p) in scores.items()))
    print(f"  area over Evolver's least: {result.areas.area.mean() / areas.area_least.mean():.3f}")
    if not shutil.which("evolver"):
        print("  Surface Evolver is not installed")
        return
    sample = np.array(frame.rings[: EVOLVER_BEADS // len(frame.rings[0])])
    evolver = minimise_areas_with_evolver(sample)[1] * frame.ring_count
    print(f"  Surface Evolver: {evolver:.0f} s, {evolver / serial_seconds:.0f} times as long")


def main() -> None:
    melts = {
        name: simkit.load(REFERENCE_DIRECTORY / "melts" / f"{name}.data.gz")[0] for name in MELTS
    }
    for name, frame in melts.items():
        compare_with_evolver(name, frame)
    simkit.find_threadings(tile_frame(melts["melt_40x1600"], 5))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"peak memory of this process, after 200 x 1600: {peak:.0f} MiB")
    for copies in (1, 5, 25):
        frame = tile_frame(melts["halverson_200x200"], copies)
        seconds = measure_min_time(partial(simkit.find_threadings, frame, threads=1), 1)
        print(f"{frame.ring_count} rings of 200: {1e3 * seconds / frame.ring_count:.2f} ms a ring")


if __name__ == "__main__":
    main()
