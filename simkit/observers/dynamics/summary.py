"""The rows of the table `summary`: means with a drift test, and relaxation times."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from simkit.arrays import Floats
from simkit.observers.averaging.drift import detect_drift
from simkit.observers.averaging.estimates import estimate_ratio, is_too_short, sum_blocks
from simkit.observers.dynamics.lags import Curve

_RELAXED = 1 / np.e
# A relaxation time is resolved if it spans this many of the shortest lags, and if the lags on its
# two sides differ by at most this factor.
_MIN_RESOLVED_LAGS, _MAX_LAG_RATIO = 2, 4


class Result(NamedTuple):
    """A value with its standard error. Unless `status` is "ok", `note` explains it."""

    value: float = np.nan
    error: float = np.nan
    status: str = "ok"
    note: str = ""


def summarise_series(
    sums: Sequence[ArrayLike], counts: Sequence[ArrayLike] | None = None
) -> Result:
    """Average a series of each replica, or the ratio of two series, and test it for drift."""
    weights = counts or [np.ones(np.shape(values)) for values in sums]
    blocks = [(sum_blocks(a)[0], sum_blocks(n)[0]) for a, n in zip(sums, weights, strict=True)]
    estimate = estimate_ratio(blocks)
    value, error = float(estimate.value), float(estimate.error)
    if np.isnan(value):
        return Result(status="no_samples", note="no samples")
    with np.errstate(invalid="ignore"):
        drift = detect_drift([np.divide(a, n) for a, n in zip(sums, weights, strict=True)])
    if drift.is_drifting:
        return Result(value, error, "not_stationary", drift.describe())
    if len(sums) == 1 and is_too_short(estimate) and not error <= 1e-6 * abs(value):
        note = "too few independent frames for a reliable error"
        return Result(value, error, "too_short", note)
    return Result(value, error)


def estimate_relaxation_time(curve: Curve) -> Result:
    """Find the lag at which `curve` first falls to 1/e of its value at lag 0.

    The curve is interpolated as an exponential. If the frames do not resolve that lag, or the run
    does not clearly reach it, the result has no value.
    """
    if not len(curve.lags) or not curve.value[0] > 0:
        return Result(status="no_samples", note="no samples")
    lags, values = curve.lags, curve.value / curve.value[0]
    reliable_count = np.searchsorted(lags, curve.max_reliable_lag, side="right")
    crossings = np.flatnonzero(values[:reliable_count] < _RELAXED)
    if not len(crossings):
        last = reliable_count - 1
        note = f"not reached: the correlation is still {values[last]:.2f} at lag {lags[last]:g}"
        return Result(status="not_reached", note=note)
    low, high = lags[crossings[0] - 1 : crossings[0] + 1]
    time = _interpolate_crossing(lags, values)
    if time < _MIN_RESOLVED_LAGS * lags[1] or high > _MAX_LAG_RATIO * low:
        note = f"unresolved: under {high:g}, which needs more closely spaced frames"
        return Result(status="unresolved", note=note)
    _, error = curve.estimate_function(lambda c: _interpolate_crossing(lags, c / c[0]), time)
    upper_bounds = values + np.nan_to_num(curve.error) / curve.value[0]
    if upper_bounds[:reliable_count].min() >= _RELAXED or error > time:
        note = f"not reached: near lag {high:g}, the correlation levels off within its error of 1/e"
        return Result(status="not_reached", note=note)
    if not curve.has_reliable_error(int(crossings[0])):
        note = "too few chains and independent origins for a reliable error"
        return Result(time, error, "too_short", note)
    return Result(time, error)


def _interpolate_crossing(lags: Floats, values: Floats) -> float:
    index = int(np.argmax(values < _RELAXED))
    if not index:
        return np.nan
    above, below = values[index - 1 : index + 1]
    if below > 0:
        fraction = np.log(above / _RELAXED) / np.log(above / below)
    else:
        fraction = (above - _RELAXED) / (above - below)
    return float(lags[index - 1] + fraction * (lags[index] - lags[index - 1]))
