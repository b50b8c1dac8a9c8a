"""The timer and the path of the reference data, for all benchmarks."""

import time
from collections.abc import Callable
from pathlib import Path

REFERENCE_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data"


def measure_min_time(
    job: Callable[[], object], repeats: int = 3, clock: Callable[[], float] = time.process_time
) -> float:
    """Return the minimum of `repeats` timings after one warm-up, by default in CPU seconds."""
    job()
    times = []
    for _ in range(repeats):
        start = clock()
        job()
        times.append(clock() - start)
    return min(times)
