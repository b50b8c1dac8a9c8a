"""The Gauss integral over two straight segments, in the precision of its arguments."""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from simkit.jit import fast_kernel
from simkit.topology.geometry.vectors import Vector, add, cross, dot, scale, subtract

_TAN_EIGHTH_PI = math.tan(math.pi / 8)
# atan(t) / t as a polynomial in t², highest power first; good to 1e-14 for |t| ≤ tan(π/8).
_ATAN_SERIES = tuple(
    Chebyshev.interpolate(lambda s: np.arctan(s**0.5) / s**0.5, 8, (0, _TAN_EIGHTH_PI**2))
    .convert(kind=Polynomial)
    .coef[::-1]
    .tolist()
)
_TINY = 1e-30


@fast_kernel
def compute_direction(start: Vector, end: Vector) -> Vector:
    """Compute the unit vector from `start` to `end`, or zero if they coincide."""
    gap = subtract(end, start)
    real = type(gap[0])
    return scale(gap, real(1) / math.sqrt(dot(gap, gap) + real(_TINY)))


@fast_kernel
def integrate_segment_pair(
    start_start: Vector, start_end: Vector, end_start: Vector, end_end: Vector, rounding: float
) -> float:
    """Compute ω of two segments from the unit vectors between their endpoints.

    The four directions bound a quadrilateral on the unit sphere whose signed area is 4πω. Each of
    its two triangles (a, b, c) has half its area as the argument of 1 + a·b + b·c + c·a + i a·b×c
    (Van Oosterom and Strackee's formula), so the product of the two needs only one arctangent.
    Segments that touch to within `rounding` have no crossing sign, and give 0.
    """
    real = type(rounding)
    diagonal = real(1) + dot(start_start, end_end)
    normal = cross(start_start, end_end)
    midway = add(start_start, end_end)
    first_real, first_imag = diagonal + dot(start_end, midway), dot(start_end, normal)
    second_real, second_imag = diagonal + dot(end_start, midway), -dot(end_start, normal)
    x = first_real * second_real - first_imag * second_imag
    y = first_real * second_imag + first_imag * second_real
    # Testing y would be wrong: beside a long segment it is a product of two small numbers.
    is_touching = (x <= rounding) & (abs(first_imag + second_imag) <= rounding)
    return real(0) if is_touching else _compute_atan2(y, x) * real(0.5 / math.pi)


@fast_kernel
def _compute_atan2(y: float, x: float) -> float:
    """Compute the arctangent without branches, so that it vectorises, unlike `math.atan2`."""
    real = type(x)
    is_steep = abs(y) > abs(x)
    small, large = (abs(x), abs(y)) if is_steep else (abs(y), abs(x))
    past_eighth = small > real(_TAN_EIGHTH_PI) * large
    tangent = (small - large if past_eighth else small) / (small + large if past_eighth else large)
    series = real(0)
    for coefficient in _ATAN_SERIES:
        series = series * (tangent * tangent) + real(coefficient)
    angle = series * tangent + (real(math.pi / 4) if past_eighth else real(0))
    angle = real(math.pi / 2) - angle if is_steep else angle
    angle = real(math.pi) - angle if x < real(0) else angle
    return -angle if y < real(0) else angle
