"""Three-vectors as tuples, which kernels keep in registers.

The helpers are strict IEEE, so `cross(a, b)` is exactly `-cross(b, a)`.
"""

import math

import numpy as np

from simkit.arrays import Floats
from simkit.jit import hot_inline

type Vector = tuple[float, float, float]
# An unsigned index removes the wraparound test for negative indices from a hot loop.
type Index = int | np.uintp


@hot_inline
def get_point(points: Floats, index: Index) -> Vector:
    return points[index, 0], points[index, 1], points[index, 2]


@hot_inline
def set_point(points: Floats, index: Index, value: Vector) -> None:
    points[index, 0], points[index, 1], points[index, 2] = value


@hot_inline
def add(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@hot_inline
def subtract(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@hot_inline
def scale(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@hot_inline
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@hot_inline
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@hot_inline
def norm(a: Vector) -> float:
    return math.sqrt(dot(a, a))


@hot_inline
def normalise(a: Vector) -> Vector:
    return scale(a, 1 / norm(a))


@hot_inline
def compute_squared_distance(a: Vector, b: Vector) -> float:
    return dot(subtract(a, b), subtract(a, b))


@hot_inline
def compute_triangle_area(a: Vector, b: Vector, c: Vector) -> float:
    return 0.5 * norm(cross(subtract(b, a), subtract(c, a)))


@hot_inline
def minimum(a: Vector, b: Vector) -> Vector:
    return min(a[0], b[0]), min(a[1], b[1]), min(a[2], b[2])


@hot_inline
def maximum(a: Vector, b: Vector) -> Vector:
    return max(a[0], b[0]), max(a[1], b[1]), max(a[2], b[2])


@hot_inline
def compute_bounding_box(a: Vector, b: Vector, c: Vector, margin: float) -> tuple[Vector, Vector]:
    """Compute the lower and upper corner of three points' bounding box, grown by `margin`."""
    margins = margin, margin, margin
    return subtract(minimum(minimum(a, b), c), margins), add(maximum(maximum(a, b), c), margins)
