"""The state of an unfinished set, as arrays, and the selection of the next bins to fill."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from simkit.arrays import Bools, Floats, Ints, concatenate_ranges
from simkit.geoknot.wang_landau import WangLandauWeights

WALKER_COUNT = 64
# A bin is abandoned after this many failures, plus as many again for each success.
MAX_FAILURES_PER_BIN = 3


@dataclass
class SamplerState:
    """The contents of a checkpoint. The field names are the names of its stored arrays."""

    # The fields of `WangLandauWeights`, stacked over the enantiomers.
    origin: Floats
    width: Floats
    log_density: Floats
    visits: Ints
    polygons: Ints  # Shape (classes, walkers, edges, 3): the state of each unbiased chain.
    tries: Ints  # The number of targets attempted. Attempt k uses walker k % WALKER_COUNT.
    failures: Ints  # The number of failed attempts in each bin.
    # The bin index and the walker index of each target that every class reached.
    cells: Ints
    walkers: Ints
    curves: list[Floats]  # Shape (classes, beads, 3) for each target whose selection is done.
    candidates: list[Floats]  # Shape (classes, candidates, beads, 3) for each later target.

    def __post_init__(self) -> None:
        # A checkpoint stores these lists as arrays.
        self.curves, self.candidates = list(self.curves), list(self.candidates)

    @classmethod
    def from_weights(
        cls, weights: list[WangLandauWeights], polygons: Ints, is_remote: Bools
    ) -> Self:
        """Create a state with no curves.

        `is_remote` marks the bins that Wang-Landau sampling never approached. Those are abandoned
        at their first failure.
        """
        origin, width, log_density, visits = map(np.array, zip(*weights, strict=True))
        return cls(
            origin,
            width,
            log_density,
            visits,
            polygons,
            tries=np.array(0),
            failures=is_remote * (MAX_FAILURES_PER_BIN - 1),
            cells=np.zeros(0, np.int64),
            walkers=np.zeros(0, np.int64),
            curves=[],
            candidates=[],
        )

    def get_weights(self, index: int) -> WangLandauWeights:
        """Return the weights of the enantiomer with this `index`."""
        return WangLandauWeights(
            self.origin[index], self.width[index], self.log_density[index], self.visits[index]
        )

    @property
    def bin_counts(self) -> Ints:
        return np.bincount(self.cells, minlength=len(self.failures))

    @property
    def is_abandoned(self) -> Bools:
        return self._remaining_failures <= 0

    @property
    def _remaining_failures(self) -> Ints:
        return MAX_FAILURES_PER_BIN * (self.bin_counts + 1) - self.failures

    def select_bins(self, max_count: int, rng: np.random.Generator) -> Ints:
        """Select up to `max_count` of the least filled bins, in random order.

        A bin can be selected several times, but not more often than it may still fail.
        """
        repeats = np.clip(self._remaining_failures, 0, max_count)
        bins = np.repeat(np.arange(len(repeats)), repeats)
        levels = self.bin_counts[bins] + concatenate_ranges(0, repeats) + rng.random(len(bins))
        return rng.permutation(bins[np.argsort(levels)[:max_count]])

    def record_attempts(self, bins: Ints, results: list[Floats | None]) -> None:
        """Record the candidates of each attempt in `bins`; a result of None is a failure."""
        is_success = np.array([curves is not None for curves in results])
        successes = np.flatnonzero(is_success)
        np.add.at(self.failures, bins[~is_success], 1)
        self.cells = np.concatenate([self.cells, bins[successes]])
        self.walkers = np.concatenate([self.walkers, (self.tries + successes) % WALKER_COUNT])
        self.candidates += [curves for curves in results if curves is not None]
        self.tries = self.tries + len(bins)

    def format_progress(self) -> str:
        return (
            f"{np.count_nonzero(self.bin_counts)} of {len(self.failures)} bins covered, "
            f"{np.count_nonzero(self.is_abandoned)} abandoned"
        )
