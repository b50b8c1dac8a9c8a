"""Means with standard errors, from replicas or from the correlated blocks of one time series.

Every mean is a ratio m = Σ aᵤ / Σ nᵤ over units u, which are replicas or consecutive blocks of
frames. A unit's residual (aᵤ − m nᵤ) / Σ nᵤ is its contribution to the error of m. Replicas are
independent, so their residuals add in quadrature. Blocks are not, so the autocovariances of their
residuals are added too, up to the cut-off of Geyer's initial monotone sequence (Statistical
Science 7, 473, 1992).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from simkit.arrays import Floats, Ints

#: The maximum number of blocks into which a series of frames is divided.
MAX_BLOCK_COUNT = 256
# The correction for the subtracted mean raises a variance by at most the inverse of this factor.
_MIN_BIAS_FACTOR = 0.25
# A standard error needs this many independent units, and an autocorrelation this many blocks.
MIN_INDEPENDENT_COUNT, _MIN_BLOCK_COUNT = 10, 32

#: The sums and the sample counts of one replica's consecutive blocks, each of shape (blocks, ...).
type BlockSums = tuple[ArrayLike, ArrayLike]


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """An array of means, with what is needed to propagate their errors.

    Attributes:
        value: The means, of any shape. NaN where there is no sample.
        residuals: Each unit's contribution to the error, shape (units, *value.shape).
        unit_count: The number of units with samples, of the shape of `value`.
        is_independent: True if the units are independent, False if they are consecutive blocks.
    """

    value: Floats
    residuals: Floats
    unit_count: Ints
    is_independent: bool

    @cached_property
    def error(self) -> Floats:
        """The standard error of `value`; NaN where fewer than two units have samples."""
        return np.sqrt(self._variance_and_window[0])

    @property
    def independent_count(self) -> Floats:
        """The number of effectively independent units. Under about 10, `error` is unreliable."""
        return self.unit_count / self._variance_and_window[1]

    def transform(self, function: Callable[[Floats], ArrayLike]) -> Self:
        """Estimate `function(value)`, with errors from a jackknife over the units."""
        with np.errstate(all="ignore"):
            value = np.asarray(function(self.value), np.float64)
            shifted = np.array([function(self.value - row) for row in self.residuals], np.float64)
        residuals = np.nan_to_num(value - shifted, posinf=0.0, neginf=0.0)
        unit_count = np.where(np.isfinite(value), self.unit_count.max(initial=0), 0)
        return replace(self, value=value, residuals=residuals, unit_count=unit_count)

    def __getitem__(self, index: Any) -> Self:
        key = index if isinstance(index, tuple) else (index,)
        return replace(
            self,
            value=self.value[key],
            residuals=self.residuals[(slice(None), *key)],
            unit_count=self.unit_count[key],
        )

    def __repr__(self) -> str:
        if np.ndim(self.value):
            return f"<Estimate: shape {self.value.shape}>"
        return f"<Estimate: {self.value:.6g} ± {self.error:.2g}>"

    @cached_property
    def _variance_and_window(self) -> tuple[Floats, Floats]:
        variance = np.square(self.residuals).sum(axis=0)
        inefficiency = window = np.ones_like(variance)
        if not self.is_independent and len(self.residuals) >= 4:
            inefficiency, window = _estimate_inefficiency(self.residuals)
        # Subtracting the sample mean lowers each of the summed autocovariances.
        bias = np.maximum(1 - window / np.maximum(self.unit_count, 1), _MIN_BIAS_FACTOR)
        return np.where(self.unit_count > 1, variance * inefficiency / bias, np.nan), inefficiency


def _estimate_inefficiency(residuals: Floats) -> tuple[Floats, Floats]:
    """Compute 1 + 2 Σ ρ(k) along axis 0, and the number of terms in that sum."""
    count = len(residuals)
    power = np.abs(np.fft.rfft(residuals, 2 * count, axis=0)) ** 2
    covariance = np.fft.irfft(power, axis=0)[: count - count % 2]
    correlation = covariance / np.where(covariance[0] > 0, covariance[0], 1)
    pair_sums = np.minimum.accumulate(correlation[::2] + correlation[1::2], axis=0).clip(min=0)
    inefficiency = np.maximum(2 * pair_sums.sum(axis=0) - 1, 1)
    return inefficiency, np.where(inefficiency > 1, 4 * (pair_sums > 0).sum(axis=0) - 1, 1.0)


def estimate_ratio(replicas: Sequence[BlockSums], independent: bool = False) -> Estimate:
    """Estimate Σ sums / Σ counts with its standard error.

    Args:
        replicas: For each replica, the sums and the sample counts of its consecutive blocks. The
            sums have shape (blocks, ...), and the counts broadcast to that shape. With two or more
            replicas, the error comes from their scatter, each weighted by its count.
        independent: Whether the blocks of a single replica are independent samples, such as the
            chains of one frame, and not consecutive in time.

    Returns:
        The ratios, of the shape of one block.
    """
    pairs = [np.broadcast_arrays(np.asarray(a, np.float64), np.asarray(n)) for a, n in replicas]
    sums, counts = pairs[0]
    if len(pairs) > 1:
        sums, counts = (np.stack([pair[k].sum(axis=0) for pair in pairs]) for k in range(2))
    total = counts.sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        value = np.asarray(sums.sum(axis=0) / total)
        residuals = np.where(total > 0, (sums - value * counts) / total, 0.0)
    unit_count = np.asarray(np.count_nonzero(counts, axis=0))
    return Estimate(value, residuals, unit_count, independent or len(pairs) > 1)


def estimate_mean(replicas: Sequence[ArrayLike], independent: bool = False) -> Estimate:
    """Estimate the mean of time series, with its standard error.

    Args:
        replicas: For each replica, its values in the order of time, shape (frames, ...). NaN
            marks a missing value.
        independent: Whether the rows of a single replica are independent samples.

    Returns:
        The means, of the shape of one frame's values.
    """
    return estimate_ratio([sum_blocks(values) for values in replicas], independent)


def is_too_short(series: Estimate) -> Any:
    """Return whether a series has too few blocks, or too few independent ones, for an error."""
    return (series.independent_count < MIN_INDEPENDENT_COUNT) | (
        series.unit_count < _MIN_BLOCK_COUNT
    )


def combine_errors(series: Estimate, among_chains: Estimate) -> Floats:
    """Use the larger of the errors from blocks of frames and from the chains' time averages.

    The first misses fluctuations slower than the series, and the second those that chains share.
    An estimate from few independent units is ignored if the other has enough.
    """
    has_blocks = ~is_too_short(series)
    has_chains = among_chains.unit_count >= MIN_INDEPENDENT_COUNT
    return np.fmax(
        np.where(has_blocks | ~has_chains, series.error, np.nan),
        np.where(has_chains | ~has_blocks, among_chains.error, np.nan),
    )


def sum_blocks(values: ArrayLike, block_count: int = MAX_BLOCK_COUNT) -> tuple[Floats, Ints]:
    """Sum and count the values that are not NaN in up to `block_count` blocks along axis 0."""
    array = np.asarray(values, np.float64)
    is_known = ~np.isnan(array)
    starts = np.unique(np.arange(block_count) * len(array) // block_count)[: len(array)]
    return (
        np.add.reduceat(np.where(is_known, array, 0.0), starts, axis=0),
        np.add.reduceat(is_known, starts, axis=0, dtype=np.int64),
    )


class BlockAccumulator:
    """Block sums of a series of unknown length, in constant memory.

    When `max_block_count` blocks are full, neighbouring blocks are merged.
    """

    def __init__(self, max_block_count: int = 64) -> None:
        self._max_block_count = max_block_count + max_block_count % 2
        self._blocks: list[Floats] = []
        self._block_size = 1
        self.frame_count = 0

    def add_frame(self, sums: ArrayLike, counts: ArrayLike = 1.0) -> None:
        """Add one frame's `sums` over `counts` samples. Their shapes must not change."""
        frame = np.array(np.broadcast_arrays(sums, counts), np.float64)
        if self.frame_count == self._block_size * self._max_block_count:
            self._blocks = list(map(np.add, self._blocks[::2], self._blocks[1::2]))
            self._block_size *= 2
        if self.frame_count % self._block_size:
            self._blocks[-1] += frame
        else:
            self._blocks.append(frame)
        self.frame_count += 1

    def get_block_sums(self) -> tuple[Floats, Floats]:
        """Return the sums and counts as `estimate_ratio` takes them, shape (blocks, ...)."""
        sums, counts = np.stack(self._blocks, axis=1)
        return sums, counts
