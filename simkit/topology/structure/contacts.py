"""Contacts between the beads of one chain, by contour separation.

A chain is cut into blocks of consecutive beads. Only pairs of blocks whose bounding boxes are
within the cutoff are compared bead by bead, in double precision, so the counts are exact.
"""

import numpy as np

from simkit.arrays import Floats, Ints
from simkit.jit import fast_kernel
from simkit.topology.structure.groups import ChainGroup

_BLOCK_SIZE = 16


def count_contacts(group: ChainGroup, cutoff: float, threads: int | None = None) -> Floats:
    """Count the beads i with |r(i + s) − r(i)| < `cutoff` in each batch, for each separation s.

    The result has shape (batches, separations). Periodic images of a chain do not count.
    """
    positions, _, length, closed = group
    counts = group.map_batches(
        lambda starts: _count_close_pairs(positions, starts, length, float(cutoff)), threads
    )
    counts[:, 0] = length * group.batch_sizes
    if closed:  # Index differences s and N − s are the same separation on a ring.
        counts[:, 1:] += counts[:, :0:-1].copy()
    return counts[:, : len(group.count_pairs())]


@fast_kernel
def _count_close_pairs(positions: Floats, starts: Ints, length: int, cutoff: float) -> Ints:
    """Count the pairs i < j within `cutoff` in all the chains, indexed by j − i."""
    block_count = -(-length // _BLOCK_SIZE)
    beads = np.empty((3, length))
    lower, upper = np.empty((3, block_count)), np.empty((3, block_count))
    squared_gaps, counts = np.empty(block_count), np.zeros(length, np.int64)
    for start in starts:
        _copy_blocks(positions[start : start + length], beads, lower, upper)
        for block in range(block_count):
            squared_gaps[block:] = 0.0
            for axis in range(3):
                lows, highs, gaps = lower[axis, block:], upper[axis, block:], squared_gaps[block:]
                for k in range(len(gaps)):
                    gaps[k] += max(max(lows[k] - highs[0], lows[0] - highs[k]), 0.0) ** 2
            other = block
            while other < block_count:
                first = other
                while other < block_count and squared_gaps[other] < cutoff**2:
                    other += 1
                if other > first:  # Consecutive nearby blocks form one vectorised loop.
                    stop = min(other * _BLOCK_SIZE, length)
                    _compare_beads(beads, block, first * _BLOCK_SIZE, stop, cutoff**2, counts)
                other += 1
    return counts


@fast_kernel
def _copy_blocks(chain: Floats, beads: Floats, lower: Floats, upper: Floats) -> None:
    """Transpose `chain` into `beads`, and write the bounding box of each block."""
    for block in range(lower.shape[1]):
        for axis in range(3):
            low = high = chain[block * _BLOCK_SIZE, axis]
            for i in range(block * _BLOCK_SIZE, min((block + 1) * _BLOCK_SIZE, len(chain))):
                beads[axis, i] = value = chain[i, axis]
                low, high = min(low, value), max(high, value)
            lower[axis, block], upper[axis, block] = low, high


@fast_kernel
def _compare_beads(
    beads: Floats, block: int, start: int, stop: int, squared_cutoff: float, counts: Ints
) -> None:
    """Count the contacts of the beads i of `block` with the beads j > i from `start` to `stop`."""
    for i in range(block * _BLOCK_SIZE, min((block + 1) * _BLOCK_SIZE, stop)):
        x, y, z = beads[0, i], beads[1, i], beads[2, i]
        first = max(start, i + 1)
        for k in range(stop - first):
            j = np.uint64(first + k)
            squared = (beads[0, j] - x) ** 2 + (beads[1, j] - y) ** 2 + (beads[2, j] - z) ** 2
            counts[np.uint64(first - i + k)] += squared < squared_cutoff
