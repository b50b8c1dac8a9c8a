"""Projection of a polygon to a diagram, with no decision that depends on rounding.

Every sign that decides a crossing, its height or its order along a segment is compared with a bound
on its rounding error. If one is uncertain, the projection restarts in another direction.
"""

import math

import numpy as np

from simkit.arrays import Floats, Ints
from simkit.jit import inline, kernel
from simkit.topology.geometry.segment_boxes import build_segment_boxes, find_nearby_segments
from simkit.topology.geometry.vectors import (
    Vector,
    cross,
    dot,
    get_point,
    maximum,
    minimum,
    normalise,
    set_point,
    subtract,
)
from simkit.topology.knots.darts import LEAVING, join_darts

MAX_CROSSINGS = 300_000
PROJECTED, DEGENERATE, TOO_MANY = range(3)

_MAX_VIEW_COUNT = 50
_ROUNDING_ERROR = 2e-15
_HEIGHT_BOUND = 2.0  # Exceeds every height, since the points lie in [−1, 1]³ before rotation.


@kernel
def project_polygon(points: Floats, successors: Ints) -> tuple[int, Ints, Ints]:
    """Return an outcome and, if it is PROJECTED, the diagram's arrays `mate` and `sign`."""
    rotated = np.empty((len(points), 3))
    view, capacity = 1, 4 * len(points)
    while True:
        # Irrational angle increments never align the view with a lattice direction.
        view_direction = normalise(
            (math.sin(1.1 * view), math.cos(2.3 * view), math.sin(0.4 + 3.7 * view))
        )
        right = normalise(cross(view_direction, (0.31, -0.77, 0.53)))
        up = cross(view_direction, right)
        for index in range(len(points)):
            point = get_point(points, index)
            set_point(
                rotated, index, (dot(point, right), dot(point, up), dot(point, view_direction))
            )
        mate, sign = np.empty(4 * capacity, np.int64), np.empty(capacity, np.int64)
        outcome, count = _build_diagram(rotated, successors, mate, sign)
        if outcome == TOO_MANY and capacity < MAX_CROSSINGS:
            capacity = min(8 * capacity, MAX_CROSSINGS)
        elif outcome == DEGENERATE and view < _MAX_VIEW_COUNT:
            view += 1
        else:
            return outcome, mate[: 4 * count], sign[:count]


@inline
def _compute_orientation(a: Vector, b: Vector, p: Vector) -> tuple[float, float]:
    """Compute twice the signed area of abp in the xy plane, and a bound on its error."""
    u, v = subtract(b, a), subtract(p, a)
    return u[0] * v[1] - u[1] * v[0], _ROUNDING_ERROR * (abs(u[0] * v[1]) + abs(u[1] * v[0]))


@inline
def _intersect_line(a: Vector, b: Vector, p: Vector, q: Vector) -> tuple[float, float]:
    """Return the fraction of ab at which it crosses the line pq, or −1, and an error bound."""
    (at_a, error_a), (at_b, error_b) = _compute_orientation(p, q, a), _compute_orientation(p, q, b)
    if abs(at_a) <= error_a or abs(at_b) <= error_b:
        return 0.0, np.inf
    if (at_a > 0) == (at_b > 0):
        return -1.0, 0.0
    return at_a / (at_a - at_b), (error_a + error_b) / abs(at_a - at_b) + _ROUNDING_ERROR


@kernel
def _build_diagram(points: Floats, successors: Ints, mate: Ints, sign: Ints) -> tuple[int, int]:
    """Fill in the diagram seen from +z, and return the outcome and the crossing count."""
    boxes = build_segment_boxes(points, successors)
    candidates = np.empty(len(points), np.int64)
    # Each segment has a sorted list of its entering darts, temporarily linked through `mate`.
    first_dart = np.full(len(points), -1, np.int64)
    # Index `dart` holds its fraction along its segment, and `dart + 2` the error bound.
    fractions = np.empty(len(mate))
    count = 0
    for i in range(len(points)):
        a, b = get_point(points, i), get_point(points, successors[i])
        low, high = (
            minimum((a[0], a[1], -_HEIGHT_BOUND), b),
            maximum((a[0], a[1], _HEIGHT_BOUND), b),
        )
        for k in range(
            find_nearby_segments(boxes, low, high, (0, max(i, successors[i]) + 1), candidates)
        ):
            j = candidates[k]
            if successors[j] == i:
                continue
            p, q = get_point(points, j), get_point(points, successors[j])
            (s, s_error), (t, t_error) = _intersect_line(a, b, p, q), _intersect_line(p, q, a, b)
            if s < 0 or t < 0:
                continue
            rise, other_rise = b[2] - a[2], q[2] - p[2]
            height = (a[2] - p[2]) + s * rise - t * other_rise
            if (
                not abs(height)
                > s_error * abs(rise) + t_error * abs(other_rise) + 4 * _ROUNDING_ERROR
            ):
                return DEGENERATE, 0
            if count == len(sign):
                return TOO_MANY, 0
            sign[count] = 1 if (_compute_orientation(a, b, q)[0] > 0) == (height > 0) else -1
            dart = 4 * count + (height > 0)
            count += 1
            for segment, entry, fraction, error in (
                (i, dart, s, s_error),
                (j, dart ^ 1, t, t_error),
            ):
                fractions[entry], fractions[entry + 2] = fraction, error
                if not _insert_in_order(first_dart, mate, fractions, segment, entry):
                    return DEGENERATE, 0
    _join_edges(successors, first_dart, mate)
    return PROJECTED, count


@inline
def _insert_in_order(
    first_dart: Ints, next_darts: Ints, fractions: Floats, segment: int, dart: int
) -> bool:
    """Insert a dart into its segment's list. Return False if its order is within rounding error."""
    before, after = -1, first_dart[segment]
    while after >= 0:
        if abs(fractions[after] - fractions[dart]) <= fractions[after + 2] + fractions[dart + 2]:
            return False
        if fractions[after] > fractions[dart]:
            break
        before, after = after, next_darts[after]
    next_darts[dart] = after
    if before < 0:
        first_dart[segment] = dart
    else:
        next_darts[before] = dart
    return True


@inline
def _join_edges(successors: Ints, first_dart: Ints, mate: Ints) -> None:
    """Convert the segments' dart lists to edges. Each ring's segments are consecutive."""
    first = previous = -1
    for segment in range(len(successors)):
        dart = first_dart[segment]
        while dart >= 0:
            next_dart = mate[dart]
            if previous < 0:
                first = dart
            else:
                join_darts(mate, previous | LEAVING, dart)
            previous, dart = dart, next_dart
        if successors[segment] < segment and previous >= 0:
            join_darts(mate, previous | LEAVING, first)
            previous = -1
