"""The writhe landscape beside topoly's `gln`, and the far field beside the direct sum."""

import time
from functools import partial

import numpy as np
from numba import cuda
from peers import compute_linking_with_topoly
from timing import REFERENCE_DIRECTORY, measure_min_time

import simkit
from simkit.frame.neighbor_search import find_overlapping_pairs
from simkit.topology.gauss.landscapes import compute_pair_landscapes


def benchmark_segment_pairs(beads: int) -> None:
    a, b = np.random.default_rng(beads).normal(size=(2, beads, 3)).cumsum(axis=1)
    scale = 1e9 / beads**2
    peer = scale * measure_min_time(partial(compute_linking_with_topoly, a, b), 2)
    print(f"N = {beads}: topoly {peer:.0f} ns a segment pair", end="")
    for dtype in ("float64", "float32"):
        nanoseconds = scale * measure_min_time(
            partial(simkit.writhe_landscape, a, b, dtype=dtype, threads=1), 20
        )
        print(f"; {dtype} {nanoseconds:.2f} ns, {peer / nanoseconds:.0f} times faster", end="")
    print()


def benchmark_melts() -> None:
    frame = simkit.load(REFERENCE_DIRECTORY / "melts" / "halverson_200x200.data.gz")[0]
    job = partial(simkit.find_landscapes, frame)
    serial_seconds, threaded_seconds = (
        measure_min_time(partial(job, threads=k), 5, time.perf_counter) for k in (1, 2)
    )
    print(
        f"all landscapes of 200 x 200: {serial_seconds:.2f} s, "
        f"{serial_seconds / threaded_seconds:.2f} times faster on two threads"
    )

    frame = simkit.load(REFERENCE_DIRECTORY / "melts" / "melt_40x1600.data.gz")[0]
    pairs = find_overlapping_pairs(frame)

    def time_landscapes(**options: object) -> tuple[float, np.ndarray]:
        compute_pair_landscapes(frame, *(column[:1] for column in pairs), **options)
        start = time.process_time()
        landscapes = compute_pair_landscapes(frame, *pairs, threads=1, **options)
        return time.process_time() - start, np.array(landscapes)

    direct, exact = time_landscapes()
    print(
        f"all landscapes of 40 x 1600: {direct:.1f} s, "
        f"float32 {time_landscapes(dtype='float32')[0]:.1f} s"
    )
    for tolerance in (1e-1, 1e-2, 1e-3):
        seconds, values = time_landscapes(tolerance=tolerance)
        print(
            f"  tolerance {tolerance:g}: {seconds:.2f} s, {direct / seconds:.1f} times faster, "
            f"largest error {np.abs(values - exact).max():.1e}"
        )


def benchmark_gpu() -> None:
    if not cuda.is_available():
        print("no GPU was found")
        return
    frame = simkit.load(REFERENCE_DIRECTORY / "melts" / "melt_200x400.data.gz")[0]
    job = partial(compute_pair_landscapes, frame, *find_overlapping_pairs(frame), dtype="float32")
    error = np.abs(np.array(job(device="cuda")) - np.array(job())).max()
    seconds = measure_min_time(partial(job, device="cuda"), 10, time.perf_counter)
    print(
        f"all landscapes of 200 x 400 on the GPU: {1e3 * seconds:.1f} ms, {error:.0e} off the CPU"
    )


if __name__ == "__main__":
    benchmark_gpu()
    benchmark_melts()
    for beads in (100, 400, 1600):
        benchmark_segment_pairs(beads)
