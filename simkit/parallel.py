"""Threads for kernels that release the GIL."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

from simkit.errors import SimkitError

# With this many chunks per thread, one slow chunk does not leave the other threads idle.
_CHUNKS_PER_THREAD = 48


def resolve_thread_count(threads: int | None) -> int:
    """Return `threads`, or for None the number of cores that this process may run on."""
    if threads is None:
        if hasattr(os, "sched_getaffinity"):
            return len(os.sched_getaffinity(0))
        return os.cpu_count() or 1
    if threads < 1:
        raise SimkitError(f"`threads=` must be at least 1, not {threads}")
    return threads


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> list[Result]:
    """Apply `function` to each item, and return the results in the items' order."""
    items = list(items)
    workers = min(resolve_thread_count(threads), len(items))
    if workers <= 1:
        return [function(item) for item in items]
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(function, items))


def map_ranges[Result](
    function: Callable[[int, int], Result],
    count: int,
    threads: int | None = None,
    grain: int = 1,
) -> list[Result]:
    """Call `function(start, stop)` on consecutive chunks of `range(count)`, at least once.

    `grain` is the minimum number of items in a chunk.
    """
    workers = resolve_thread_count(threads)
    chunks = 1 if workers == 1 else max(1, min(count // grain, workers * _CHUNKS_PER_THREAD))
    bounds = [count * chunk // chunks for chunk in range(chunks + 1)]
    return map_in_threads(lambda span: function(*span), pairwise(bounds), workers)
