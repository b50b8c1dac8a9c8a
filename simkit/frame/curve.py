"""Validation of curves, and the edges of closed curves."""

import numpy as np
from numpy.typing import ArrayLike

from simkit.arrays import Floats, as_float64_array
from simkit.errors import SimkitError

# A last point within this fraction of the first bond from the first point is a duplicate of it.
# A float32 curve sampled from 0 to 2π has a much larger rounding error at its end.
_FLOAT64_POINT_TOLERANCE, FLOAT32_POINT_TOLERANCE = 1e-9, 1e-3
# Cubes of lengths must not overflow float64.
_MAX_COORDINATE = 1e50


def as_curve(points: ArrayLike, closed: bool = True, name: str = "the curve") -> Floats:
    """Validate points and convert them to the array type that the kernels take.

    Args:
        points: Vertex positions, shape (N, 3), in any length unit.
        closed: Whether the last vertex is bonded to the first. If so, a last point that repeats
            the first is dropped.
        name: What to call the curve in error messages.

    Returns:
        A contiguous float64 array of shape (N, 3), or (N − 1, 3) if the last point was dropped.

    Raises:
        SimkitError: If `points` is not a finite (N, 3) array of real numbers, or has fewer than
            three points (two for an open curve).
    """
    try:
        curve = np.asarray(points)
        if curve.dtype.kind == "c":
            raise TypeError
        tolerance = (
            FLOAT32_POINT_TOLERANCE if curve.dtype == np.float32 else _FLOAT64_POINT_TOLERANCE
        )
        curve = as_float64_array(curve)
    except (TypeError, ValueError):
        raise SimkitError(f"{name} is not an (N, 3) array of real numbers") from None
    if curve.ndim != 2 or curve.shape[1] != 3:
        raise SimkitError(f"{name} has shape {curve.shape}, but a curve is (N, 3)")
    if curve.size and not np.abs(curve).max() < _MAX_COORDINATE:
        point = int(np.argmin((np.abs(curve) < _MAX_COORDINATE).all(axis=1)))
        raise SimkitError(
            f"{name} has a NaN, infinite or absurdly large coordinate at point {point}: "
            f"{curve[point].tolist()}"
        )
    if closed and len(curve) > 1:
        first, second, last = curve[0].tolist(), curve[1].tolist(), curve[-1].tolist()
        gap = max(abs(a - b) for a, b in zip(first, last, strict=True))
        if gap <= tolerance * max(abs(a - b) for a, b in zip(first, second, strict=True)):
            curve = curve[:-1]
    if len(curve) < (3 if closed else 2):
        limit = "a ring needs at least three" if closed else "an open curve needs at least two"
        raise SimkitError(f"{name} has {len(curve)} points, but {limit}")
    return curve


def compute_edge_vectors(curves: Floats) -> Floats:
    """Compute the vector from each vertex to the next for closed curves of shape (..., N, 3)."""
    return np.diff(curves, axis=-2, append=curves[..., :1, :])


def compute_edge_lengths(curves: Floats) -> Floats:
    """Compute the edge lengths, shape (..., N), of closed curves of shape (..., N, 3)."""
    return np.linalg.norm(compute_edge_vectors(curves), axis=-1)
