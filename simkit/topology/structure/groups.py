"""Chains of one length and kind, divided into batches whose scatter gives a standard error."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from simkit.arrays import Floats, Ints
from simkit.parallel import map_in_threads

#: With this many batches, a standard error is itself accurate to 18%.
MAX_BATCH_COUNT = 16
# Below this number of bead pairs, starting threads costs more than they save.
_MIN_THREADED_PAIR_COUNT = 2_000_000


class ChainGroup(NamedTuple):
    """The chains `positions[start : start + length]`. Chain k is in batch k % `batch_count`."""

    positions: Floats
    starts: Ints
    length: int
    closed: bool

    @property
    def batch_count(self) -> int:
        """The number of batches."""
        return min(len(self.starts), MAX_BATCH_COUNT)

    @property
    def batch_sizes(self) -> Ints:
        """The number of chains in each batch."""
        return np.bincount(np.arange(len(self.starts)) % self.batch_count)

    def count_pairs(self, use_bonds: bool = False) -> Ints:
        """Count one chain's pairs of beads, or of bonds, at each contour separation from 0.

        Separations on a ring go up to half its length.
        """
        if self.closed:
            return np.full(self.length // 2 + 1, self.length)
        return np.arange(self.length - use_bonds, 0, -1)

    def map_batches(self, function: Callable[[Ints], np.ndarray], threads: int | None) -> Floats:
        """Apply `function` to the `starts` of each batch, and stack the results."""
        is_large = len(self.starts) * self.length**2 >= _MIN_THREADED_PAIR_COUNT
        count = self.batch_count
        batches = [self.starts[batch::count].copy() for batch in range(count)]
        return np.array(map_in_threads(function, batches, threads if is_large else 1), np.float64)
