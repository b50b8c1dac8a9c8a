"""The diffusion coefficient, from the part of g3 that is linear in the lag."""

from functools import partial

import numpy as np

from simkit.arrays import Floats
from simkit.observers.dynamics.lags import Curve
from simkit.observers.dynamics.summary import Result

# The window spans at least this factor in the lag, and ends within this fraction of the run.
_MIN_WINDOW_RATIO, _MAX_SPAN_FRACTION = 4.0, 0.25
# A window is used if its exponent is known this well, and is diffusive if the exponent is within
# the tolerance plus so many standard errors of 1.
_MAX_EXPONENT_ERROR, _EXPONENT_TOLERANCE, _EXPONENT_SIGMAS = 0.04, 0.05, 1.5
# Later lags contradict diffusion if they are this far from the window's straight line.
_LINE_TOLERANCE, _LINE_SIGMAS = 0.15, 5.0


def estimate_diffusion_coefficient(g3: Curve, dimension_count: int, rg2: float) -> Result:
    """Estimate D = (dg3/dt) / (2 `dimension_count`) in the latest window with a precise exponent.

    The result has no value unless g3 is proportional to the lag there. `g3` has the total in its
    column 0, and `rg2` is the chains' mean square radius of gyration.
    """
    lags, values, errors = g3.lags, g3.value[:, 0], g3.error[:, 0]
    for high in np.flatnonzero(lags <= _MAX_SPAN_FRACTION * g3.span)[::-1]:
        low = int(np.searchsorted(lags, lags[high] / _MIN_WINDOW_RATIO, side="right")) - 1
        if low < 1:
            break
        if not min(values[low], values[high]) > 1e-12 * rg2:
            return Result(status="not_diffusive", note="not diffusive: the chains do not move")
        window = [low, high]
        exponent, error = g3.estimate_function(partial(_compute_exponent, lags, window), lags[high])
        if not error <= _MAX_EXPONENT_ERROR:
            continue
        description = f"g3 ∝ t^{exponent:.2f} at lags {lags[low]:g} to {lags[high]:g}"
        if abs(exponent - 1) > _EXPONENT_TOLERANCE + _EXPONENT_SIGMAS * error:
            return Result(status="not_diffusive", note=f"not diffusive: {description}")
        slope, error = g3.estimate_function(partial(_compute_slope, lags, window), lags[high])
        line = values[high] + slope * (lags - lags[high])
        is_off_line = np.abs(values - line) > _LINE_TOLERANCE * line + _LINE_SIGMAS * errors
        # Beyond this lag, the error of a single chain's g3 is itself unreliable.
        if is_off_line[(lags > lags[high]) & (lags <= g3.span / 16)].any():
            return Result(status="not_diffusive", note=f"not diffusive: only {description}")
        value, error = slope / (2 * dimension_count), error / (2 * dimension_count)
        if values[high] < rg2 * dimension_count / 3:
            note = f"{description}, but the chains move less than Rg by then, so D may yet fall"
            return Result(value, error, "too_short", note)
        return Result(value, error, "ok", description)
    return Result(status="not_reached", note="too few frames to tell whether g3 is diffusive")


def _compute_exponent(lags: Floats, window: list[int], values: Floats) -> float:
    return float(np.diff(np.log(values[window, 0]))[0] / np.diff(np.log(lags[window]))[0])


def _compute_slope(lags: Floats, window: list[int], values: Floats) -> float:
    return float(np.diff(values[window, 0])[0] / np.diff(lags[window])[0])
