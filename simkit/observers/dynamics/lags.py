"""Averages over time origins, for frames at any spacing, in one pass and in bounded memory.

`choose_lags` picks the lags. A `LagSchedule` pairs each frame with its earlier origins as the
frames arrive, and tells which origins must be kept. `LagSums` holds the sums, and `Curve` converts
those of one or more replicas to means with errors.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from simkit.arrays import Bools, Floats, Ints
from simkit.observers.averaging.estimates import (
    MIN_INDEPENDENT_COUNT,
    Estimate,
    estimate_ratio,
    is_too_short,
)

#: Sums are kept for this many consecutive blocks of origins, and for this many groups of chains.
BLOCK_COUNT, GROUP_COUNT = 64, 16
# Evenly spaced frames use every lag up to this many frames, and this many logarithmic lags.
_LINEAR_LAG_COUNT, _LOGARITHMIC_LAG_COUNT = 20, 60
# Times that are this close to a regular grid, in intervals, are evenly spaced but for rounding.
_GRID_TOLERANCE = 0.05
_BINS_PER_DECADE = 16
# A bin uses one exact lag if that keeps at least this fraction of its pairs of frames.
_MIN_EXACT_FRACTION = 1 / 3
_CANDIDATE_COUNT, _TRIAL_FRAME_COUNT = 48, 2000
# Blocks of origins underestimate the error of a lag above this fraction of the run.
_LONG_LAG_FRACTION = 1 / 16
_MIN_WINDOW = 16


class Lags(NamedTuple):
    """Increasing lags, starting with 0.

    A frame is paired with the origin nearest to `targets` before it, if their distance is from
    `low` to `high`. `values` is the mean distance of those pairs. `is_even` tells whether the
    frames are evenly spaced.
    """

    values: Floats
    targets: Floats
    low: Floats
    high: Floats
    is_even: bool

    @property
    def resolution(self) -> float:
        """The shortest positive lag; 1 if there is none."""
        return float(self.values[1]) if len(self.values) > 1 else 1.0


def choose_lags(times: ArrayLike) -> Lags:
    """Choose about 80 lags for the increasing `times`, exact ones wherever the spacing repeats."""
    given = np.asarray(times)
    elapsed = (given - given[0]).astype(np.float64)
    if len(elapsed) < 2:
        return Lags(np.zeros(1), np.zeros(1), np.zeros(1), np.zeros(1), True)
    step_count = round(elapsed[-1] / np.median(np.diff(elapsed)))
    counts = np.rint(np.diff(elapsed) / np.median(np.diff(elapsed)))
    if counts.min() >= 1 and step_count <= 2 * len(elapsed):
        interval = elapsed[-1] / counts.sum()
        if np.abs(elapsed[1:] / interval - counts.cumsum()).max() <= _GRID_TOLERANCE:
            spread = np.geomspace(1, counts.sum(), _LOGARITHMIC_LAG_COUNT).round()
            multiples = np.union1d(np.arange(min(_LINEAR_LAG_COUNT, counts.sum()) + 1), spread)
            values = round_significant(multiples * interval, 12)
            return Lags(values, values, values - interval / 4, values + interval / 4, True)
    shortest = np.diff(elapsed).min()
    bin_count = int(np.log10(elapsed[-1] / shortest) * _BINS_PER_DECADE) + 2
    edges = shortest * 10 ** ((np.arange(bin_count + 1) - 0.5) / _BINS_PER_DECADE)
    tolerance = max(1e-6 * shortest, 8 * np.spacing(float(np.abs(given).max())))
    rows = [_choose_lag_in_bin(elapsed, low, high, tolerance) for low, high in pairwise(edges)]
    values, targets, low, high = np.array([(0.0,) * 4, *filter(None, rows)]).T
    return Lags(values, targets, low, high, False)


def round_significant(values: Floats, digits: int) -> Floats:
    """Round to `digits` significant digits."""
    exponents = digits - 1 - np.floor(np.log10(np.where(values > 0, values, 1)))
    up, down = 10 ** exponents.clip(min=0), 10 ** (-exponents).clip(min=0)
    return np.rint(values * up / down) * down / up


def _choose_lag_in_bin(
    times: Floats, low: float, high: float, tolerance: float
) -> tuple[float, float, float, float] | None:
    centre = (low * high) ** 0.5
    distances = times - times[_find_nearest(times, times - centre)]
    is_inside = (distances >= low) & (distances < high)
    if not is_inside.any():
        return None
    trials, distances = times[is_inside][:_TRIAL_FRAME_COUNT], distances[is_inside]
    # The period of a repeating schedule is among the distances from the first frame.
    first = max(np.searchsorted(times, centre) - _CANDIDATE_COUNT // 2, 0)
    candidates = np.union1d(times[first:][:_CANDIDATE_COUNT], distances[:_CANDIDATE_COUNT])
    candidates = candidates[(candidates >= low) & (candidates < high)]
    origins = trials - candidates[:, None]
    matches = (np.abs(times[_find_nearest(times, origins)] - origins) <= tolerance).mean(axis=1)
    if matches.max() >= _MIN_EXACT_FRACTION:
        lag = candidates[matches.argmax()]
        return float(f"{lag:.10g}"), lag, lag - tolerance, lag + tolerance
    return distances.mean(), centre, low, high


def _find_nearest(times: Floats, targets: Floats) -> Ints:
    """Find the index of the nearest of the sorted `times` to each target."""
    later = np.searchsorted(times, targets).clip(max=len(times) - 1)
    earlier = (later - 1).clip(min=0)
    return np.where(targets - times[earlier] <= times[later] - targets, earlier, later)


class FramePairs(NamedTuple):
    """Pairs of frames in the order of `target`, with the index of their lag and of their block."""

    origin: Ints
    target: Ints
    lag: Ints
    block: Ints


class LagSchedule:
    """The pairs of frames that contribute to each lag.

    Every origin is used for lags of up to `window` frames. Up to twice that, every second origin is
    used, and so on, so the number of origins in memory is logarithmic in the run's length.

    Args:
        times: The increasing time of each frame.
        lags: The lags, which may have been chosen for a longer replica.
        window: The longest lag, in frames, that uses every origin. At least 16 is used.
    """

    def __init__(self, times: ArrayLike, lags: Lags, window: int) -> None:
        given = np.asarray(times)
        self.times, self.lags = (given - given[0]).astype(np.float64), lags
        indices = np.arange(len(given))
        strides = np.where(indices, indices & -indices, len(given))
        self._last_targets = indices + max(window, _MIN_WINDOW) * strides

    def list_pairs(self, start: int, stop: int) -> FramePairs:
        """List the pairs whose later frame has an index from `start` up to `stop`."""
        targets = np.arange(start, stop)[:, None]
        origins = _find_nearest(self.times, self.times[targets] - self.lags.targets)
        distances = self.times[targets] - self.times[origins]
        is_used = (distances >= self.lags.low) & (distances <= self.lags.high)
        rows, lag_indices = np.nonzero(is_used & (targets <= self._last_targets[origins]))
        origins = origins[rows, lag_indices]
        return FramePairs(
            origins, start + rows, lag_indices, assign_blocks(origins, len(self.times))
        )

    def is_needed(self, origins: Ints, start: int) -> Bools:
        """Return whether each origin may be paired with the frame `start` or a later one."""
        return self._last_targets[origins] >= start


def assign_blocks(frames: Ints, frame_count: int) -> Ints:
    """Compute the block of each frame index. With few frames, each is a block of its own."""
    return frames * min(BLOCK_COUNT, frame_count) // frame_count


class LagSums(NamedTuple):
    """The sums and the sample counts of one replica, and the time that it spans.

    Both arrays have the shape (BLOCK_COUNT + GROUP_COUNT, lags, ...). Each sample is in the block
    of its origin, and again in the group of its chain.
    """

    sums: Floats
    counts: Floats
    span: float


class Curve:
    """The mean at each lag, with errors.

    With several replicas, the errors come from their scatter. With one, they come from blocks of
    origins. Few independent origins fit a long lag, so there the error is at least that from the
    scatter among groups of chains. With unevenly spaced frames that holds for every lag, because
    the origins of one logarithmic block are nearly the same configuration.

    Attributes:
        lags: The lags that have samples, shape (lags,).
        value: The means, shape (lags, ...).
        error: Their standard errors.
        samples: Their numbers of samples.
        max_reliable_lag: Half the time span of a single replica, or all of it with several.
    """

    def __init__(self, lags: Lags, replicas: Sequence[LagSums]) -> None:
        samples = sum(replica.counts[:BLOCK_COUNT].sum(axis=0) for replica in replicas)
        has_samples = np.reshape(samples, (len(lags.values), -1)).any(axis=1)
        self.lags, self.samples = (
            lags.values[has_samples],
            np.asarray(samples, np.int64)[has_samples],
        )
        self.span = max(replica.span for replica in replicas)
        self.max_reliable_lag = self.span / (2 if len(replicas) == 1 else 1)
        self._long_lag = _LONG_LAG_FRACTION * self.span if lags.is_even else -np.inf

        def estimate_units(units: slice, independent: bool) -> Estimate:
            blocks = [
                (each.sums[units, has_samples], each.counts[units, has_samples])
                for each in replicas
            ]
            return estimate_ratio(blocks, independent)

        self._estimate = estimate_units(slice(BLOCK_COUNT), False)
        self._by_group = (
            estimate_units(slice(BLOCK_COUNT, None), True) if len(replicas) == 1 else None
        )
        self.value, self.error = self._estimate.value, self._estimate.error.copy()
        if self._by_group is not None:
            is_long = self.lags > self._long_lag
            self.error[is_long] = np.fmax(self.error, self._by_group.error)[is_long]

    def has_reliable_error(self, index: int) -> bool:
        """Tell whether the lag `index` has replicas, or enough independent origins or chains."""
        if self._by_group is None:
            return True
        has_chains = self._by_group.unit_count[index] >= MIN_INDEPENDENT_COUNT
        is_short_lag = self.lags[index] <= _LONG_LAG_FRACTION * self.span
        has_origins = is_short_lag & ~is_too_short(self._estimate)[index]
        return bool(np.all(has_chains | has_origins))

    def estimate_normalised(self) -> tuple[Floats, Floats]:
        """Estimate the means divided by the mean at lag 0, and their errors."""
        result = self._estimate.transform(lambda values: values / values[0])
        if self._by_group is None:
            return result.value, result.error
        group_error = self._by_group.transform(lambda values: values / values[0]).error
        is_long = self.lags > self._long_lag
        return result.value, np.where(is_long, np.fmax(result.error, group_error), result.error)

    def estimate_function(
        self, function: Callable[[Floats], ArrayLike], lag: float
    ) -> tuple[float, float]:
        """Estimate a number `function(value)` and its error. It depends on lags up to `lag`."""
        result = self._estimate.transform(function)
        error = result.error
        if self._by_group is not None and lag > self._long_lag:
            error = np.fmax(error, self._by_group.transform(function).error)
        return float(result.value), float(error)


def select_sums(replicas: Sequence[LagSums], *index: int) -> list[LagSums]:
    """Select one index of each axis after the lag."""
    key: Any = (slice(None), slice(None), *index)
    return [each._replace(sums=each.sums[key], counts=each.counts[key]) for each in replicas]
