"""Knot localisation: the shortest arc that contains the knot."""

import numpy as np
from numpy.typing import ArrayLike

from simkit.arrays import Floats, Ints
from simkit.frame.curve import as_curve
from simkit.jit import kernel
from simkit.topology.geometry.vectors import get_point, set_point
from simkit.topology.knots.closure import close_minimally
from simkit.topology.knots.factorise import (
    UNKNOT,
    Fingerprint,
    compute_code_fingerprint,
    knot_fingerprint,
)
from simkit.topology.knots.identify import identify_validated_curve
from simkit.topology.knots.knot import Knot
from simkit.topology.knots.open_chains import identify_validated_chain
from simkit.topology.knots.polygon import cut_corners, normalise_polygon
from simkit.topology.knots.table import UNKNOT_NAME

# The shortest window length, and the number of windows of one length that cover each point.
_MIN_WINDOW, _WINDOW_OVERLAP = 12, 4
# The final sweep, for an arc one point shorter than the best, tries at least this many starts.
_FINAL_START_COUNT, _OUTLINE_FINAL_START_COUNT = 32, 10
# Curves above this point count are searched in an outline with about this fraction of the points.
_OUTLINE_THRESHOLD, _OUTLINE_FRACTION = 300, 0.2


def knot_core(curve: ArrayLike, closed: bool = True) -> tuple[int, int] | None:
    """Find the arc of a curve that contains its knot.

    The core is an arc whose minimally interfering closure has the invariants of the whole curve,
    and loses them if a point is removed from either end.

    Args:
        curve: Vertex positions, shape (N, 3), in any length unit.
        closed: Whether the last vertex is bonded to the first.

    Returns:
        The zero-based indices of the core's first and last point, or None for an unknot. On a ring
        the core may wrap around, so that last < first.

    Raises:
        SimkitError: If `curve` is not a finite (N, 3) array, or intersects itself.
        LimitReached: If the diagram has too many crossings.
    """
    curve = as_curve(curve, closed)
    identify = identify_validated_curve if closed else identify_validated_chain
    return find_core(curve, closed, identify(curve, "the curve"))


def find_core(curve: Floats, closed: bool, knot: Knot) -> tuple[int, int] | None:
    if knot.name == UNKNOT_NAME:
        return None
    # The shape determines the search's start and direction, so the numbering does not affect it.
    order = np.arange(len(curve))
    squared_radii = np.square(curve - curve.mean(axis=0)).sum(axis=1)
    if closed:
        order = (order + squared_radii.argmax()) % len(curve)
        if squared_radii[order[1]] < squared_radii[order[-1]]:
            order = (2 * order[0] - order) % len(curve)
    elif squared_radii[0] < squared_radii[-1]:
        order = order[::-1]
    start, length = _search_core(curve[order], closed, compute_code_fingerprint(knot.diagram.code))
    first, last = order.take([start, start + length - 1], mode="wrap").tolist()
    return (first, last) if order[1] == (order[0] + 1) % len(curve) else (last, first)


def _search_core(curve: Floats, closed: bool, knot: Fingerprint) -> tuple[int, int]:
    """Search a long curve in its outline, then trim the resulting arc at full resolution."""
    count, outline = len(curve), _select_outline(curve)
    if len(outline) < count:
        first, points = _find_shortest_arc(curve[outline], closed, knot, _OUTLINE_FINAL_START_COUNT)
        for margin in range(3):
            start, last = first - margin, first + points - 1 + margin
            if not closed:
                start, last = max(start, 0), min(last, len(outline) - 1)
            if last - start < len(outline):
                start, last = outline.take([start, last], mode="wrap").tolist()
                length = (last - start) % count + 1
                if _contains_knot(curve, start, length, closed, knot):
                    return _trim_arc(curve, start, length, count // len(outline), closed, knot)
    return _find_shortest_arc(curve, closed, knot, _FINAL_START_COUNT)


def _select_outline(curve: Floats) -> Ints:
    """Select the indices of the ends and of the points left after a few corner-cutting sweeps."""
    (points, contact), kept = normalise_polygon(curve), np.arange(len(curve))
    while len(curve) > _OUTLINE_THRESHOLD and len(kept) > _OUTLINE_FRACTION * len(curve):
        successors = np.roll(np.arange(len(kept)), -1)
        cut_corners(points[kept], successors, contact, np.empty_like(kept))
        kept = kept[successors >= 0]
        if len(kept) > 0.8 * len(successors):
            break
    return np.union1d(kept, [0, len(curve) - 1])


@kernel
def _find_shortest_arc(
    curve: Floats, closed: bool, knot: Fingerprint, final_start_count: int
) -> tuple[int, int]:
    """Return the start index and point count of the shortest arc found to contain the knot."""
    count = len(curve)
    best_start, best_length = 0, count
    # The window doubles until it reaches the best length. Each length is tried along the whole
    # curve.
    window = min(_MIN_WINDOW, count)
    while True:
        stride = min(window, best_length) // _WINDOW_OVERLAP
        last_sweep = window >= best_length
        if last_sweep:
            stride = min(stride, count // final_start_count)
        for start in range(0, count, max(stride, 1)):
            length = min(window, best_length - (start > 0), count if closed else count - start)
            if _contains_knot(curve, start, length, closed, knot):
                best_start, best_length = _trim_arc(curve, start, length, length // 3, closed, knot)
        if last_sweep:
            return best_start, best_length
        window *= 2


@kernel
def _trim_arc(
    curve: Floats, start: int, length: int, step: int, closed: bool, knot: Fingerprint
) -> tuple[int, int]:
    """Trim both ends by halving steps, then by single points, while the arc contains the knot."""
    while step:
        before = length
        if _contains_knot(curve, start + step, length - step, closed, knot):
            start, length = start + step, length - step
        if _contains_knot(curve, start, length - step, closed, knot):
            length -= step
        step = step // 2 if step > 1 else int(length < before)
    return start, length


@kernel
def _contains_knot(curve: Floats, start: int, length: int, closed: bool, knot: Fingerprint) -> bool:
    """Test whether an arc has the fingerprint `knot` and, on a ring, an unknotted complement."""
    if length < 4 or _compute_arc_fingerprint(curve, start, length) != knot:
        return False
    complement_length = len(curve) - length + 2
    return (
        not closed
        or _compute_arc_fingerprint(curve, start + length - 1, complement_length) == UNKNOT
    )


@kernel
def _compute_arc_fingerprint(curve: Floats, start: int, length: int) -> Fingerprint:
    arc = np.empty((length, 3))
    for index in range(length):
        set_point(arc, index, get_point(curve, (start + index) % len(curve)))
    return knot_fingerprint(close_minimally(arc))
