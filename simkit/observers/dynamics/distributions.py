"""Histograms over all frames, with errors."""

from collections.abc import Sequence

import numpy as np

from simkit.arrays import Floats, Ints
from simkit.observers.averaging.estimates import estimate_ratio
from simkit.observers.dynamics.lags import BLOCK_COUNT

BIN_COUNT = 40
# Depths span decades. Those under this many bonds share the first bin.
_MIN_BINNED_DEPTH = 0.1


class Histogram:
    """The counts of one quantity by block of frames, class and bin. Bins are added as needed."""

    def __init__(self, class_count: int) -> None:
        self.counts: Floats = np.zeros((BLOCK_COUNT, class_count, 1))

    def add_values(self, blocks: Ints, classes: Ints | int, bins: Ints) -> None:
        """Count one value for each element of the arguments, which broadcast together."""
        self.counts = self.pad_counts(int(bins.max(initial=0)) + 1)
        _, class_count, bin_count = self.counts.shape
        cells = ((blocks * class_count + classes) * bin_count + bins).ravel()
        self.counts += np.bincount(cells, minlength=self.counts.size).reshape(self.counts.shape)

    def pad_counts(self, bin_count: int) -> Floats:
        """Return the counts with at least `bin_count` bins."""
        missing = bin_count - self.counts.shape[2]
        return np.pad(self.counts, ((0, 0), (0, 0), (0, missing))) if missing > 0 else self.counts


def make_depth_edges(max_depth: float) -> Floats:
    """Make logarithmic bin edges up to `max_depth`, after one bin from zero."""
    upper = max(max_depth, 10 * _MIN_BINNED_DEPTH)
    return np.append(0, np.geomspace(_MIN_BINNED_DEPTH, upper, BIN_COUNT))


def find_depth_bins(depths: Floats, edges: Floats) -> Ints:
    """Find the bin of each depth among the edges of `make_depth_edges`."""
    with np.errstate(divide="ignore"):
        positions = 1 + np.log(depths / edges[1]) / np.log(edges[2] / edges[1])
    return positions.clip(0, BIN_COUNT - 1).astype(np.int64)


def find_linear_bins(values: Floats, low: Floats | float, high: Floats | float) -> Ints:
    """Find the bin of each value among `BIN_COUNT` equal bins from `low` to `high`."""
    return ((values - low) * (BIN_COUNT / (high - low))).clip(0, BIN_COUNT - 1).astype(np.int64)


def tabulate_histogram(
    replicas: Sequence[Histogram], class_index: int, edges: Floats | None
) -> dict[str, np.ndarray]:
    """Estimate the probability density of one class. Without `edges`, the bins are 0, 1, 2, ..."""
    if edges is None:
        edges = np.arange(max(replica.counts.shape[2] for replica in replicas) + 1) - 0.5
    counts = [replica.pad_counts(len(edges) - 1)[:, class_index] for replica in replicas]
    density = estimate_ratio(
        [(each / np.diff(edges), each.sum(axis=1, keepdims=True)) for each in counts]
    )
    return {
        "low": edges[:-1],
        "high": edges[1:],
        "count": np.sum(counts, axis=(0, 1)).astype(np.int64),
        "density": np.nan_to_num(density.value),
        "error": density.error,
    }
