"""The test of a time series for stationarity."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from simkit.arrays import Floats
from simkit.observers.averaging.estimates import Estimate, sum_blocks

# The significance level. It is low because one analysis tests about ten series.
_SIGNIFICANCE = 0.002
_MIN_BLOCK_COUNT = 10
# A smooth, curved drift inflates the variances of the t-tests, but is monotonic over these blocks.
_MONOTONIC_BLOCK_COUNT = 12
# An initial transient is sought in this fraction of the series.
_INITIAL_FRACTION = 0.1
# A smaller change, relative to the values, may be rounding error of single-precision input.
_MIN_RELATIVE_CHANGE = 1e-5


class Drift(NamedTuple):
    """The result of `detect_drift`.

    Attributes:
        is_drifting: Whether stationarity is rejected.
        p_value: The probability of so large a change in a stationary series; NaN if the series has
            fewer than 10 values.
        initial: The mean of the first tenth of the series.
        final: The mean of the second half of the series.
    """

    is_drifting: bool
    p_value: float
    initial: float
    final: float

    def describe(self) -> str:
        """Describe the drift in a few words; return "" for a stationary series."""
        if not self.is_drifting:
            return ""
        return (
            f"not stationary: {self.initial:.4g} in the first tenth, "
            f"{self.final:.4g} in the second half"
        )


def detect_drift(replicas: Sequence[ArrayLike]) -> Drift:
    """Test a series for a linear trend, an initial transient and a monotonic change.

    The first two are t-tests whose variances allow for autocorrelation, and the last is a sign
    test. A drift cannot be told from a fluctuation that lasts as long as the series.

    Args:
        replicas: For each replica, one value per frame or block in the order of time. The test
            applies to their mean over the length of the shortest. NaN marks a missing value.

    Returns:
        The verdict, with the means at the start and at the end.
    """
    arrays = [np.asarray(values, np.float64) for values in replicas]
    length = min(map(len, arrays))
    sums, counts = sum_blocks(np.stack([values[:length] for values in arrays], axis=1))
    totals = counts.sum(axis=1)
    means = sums.sum(axis=1)[totals > 0] / totals[totals > 0]
    if (count := len(means)) < _MIN_BLOCK_COUNT:
        return Drift(False, np.nan, np.nan, np.nan)
    head, tail = means[: round(_INITIAL_FRACTION * count)], means[count // 2 :]
    position = np.linspace(-0.5, 0.5, count)
    trend_weight = 1 / float(position @ position)
    trend = float(position @ means) * trend_weight
    resolution = _MIN_RELATIVE_CHANGE * np.abs(means).max()
    # A transient is present in the first block, unlike a rare event early in a constant series.
    transient = (head.mean() - tail.mean()) * (abs(means[0] - tail.mean()) > resolution)
    p_value = 2 * min(
        _compute_p_value(trend, trend_weight, means - trend * position, resolution),
        _compute_p_value(transient, 1 / len(head) + 1 / len(tail), tail, resolution),
    )
    if count >= _MONOTONIC_BLOCK_COUNT:
        steps = np.diff(np.divide(*sum_blocks(means, _MONOTONIC_BLOCK_COUNT)))
        if abs(steps.sum()) > resolution and ((steps > 0).all() or (steps < 0).all()):
            p_value = min(p_value, 2 * 0.5 ** len(steps))
    return Drift(p_value < _SIGNIFICANCE, min(p_value, 1.0), float(head.mean()), float(tail.mean()))


def _compute_p_value(change: float, weight: float, noise: Floats, resolution: float) -> float:
    """Test `change`, whose variance is `weight` times the long-run variance of `noise`."""
    from scipy.special import stdtr

    if abs(change) <= resolution:
        return 1.0
    count = len(noise)
    mean = Estimate(np.array(noise.mean()), (noise - noise.mean()) / count, np.array(count), False)
    error = max(float(mean.error) * (weight * count) ** 0.5, 1e-3 * resolution)
    # A sum of autocovariances has about a third as many degrees of freedom as independent values.
    freedom = min(max(float(mean.independent_count) / 3, 1.0), count - 2)
    return float(2 * stdtr(freedom, -abs(change) / error))
