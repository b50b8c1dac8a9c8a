"""Preparation of polygons for projection: scaling, contact detection and vertex reduction.

A polygon of one or more rings is an array of points and an array of their successors' indices.
Segment `i` runs from point `i` to point `successors[i]`.
"""

import numpy as np

from simkit.arrays import Floats, Ints
from simkit.jit import inline, kernel
from simkit.topology.geometry.segment_boxes import (
    build_segment_boxes,
    clear_box,
    find_nearby_segments,
    set_box,
)
from simkit.topology.geometry.segments import are_segments_touching, is_segment_near_triangle
from simkit.topology.geometry.vectors import (
    Vector,
    compute_bounding_box,
    cross,
    dot,
    get_point,
    norm,
    set_point,
    subtract,
)

# A knot needs six sides, and so does a link.
MIN_STICK_COUNT = 6
# The contact distance is the first fraction of the curve's size, plus the second fraction (a few
# rounding errors) of its largest coordinate.
_CONTACT_TOLERANCE, _ROUNDING_TOLERANCE = 1e-12, 1e-15
# A new segment keeps this distance from other strands, so that it never creates a contact.
_CLEARANCE = 1e-9


@kernel
def normalise_polygon(curve: Floats) -> tuple[Floats, float]:
    """Translate and scale `curve` into [−1, 1]³. Also return the contact tolerance."""
    origin = get_point(curve, 0)
    size = 1e-300
    for index in range(len(curve)):
        for axis in range(3):
            size = max(size, abs(curve[index, axis] - origin[axis]))
    points = np.empty((len(curve), 3))
    for index in range(len(curve)):
        for axis in range(3):
            points[index, axis] = (curve[index, axis] - origin[axis]) / size
    relative_offset = max(abs(origin[0]), abs(origin[1]), abs(origin[2])) / size
    return points, min(_CONTACT_TOLERANCE + _ROUNDING_TOLERANCE * relative_offset, 1.0)


@kernel
def drop_repeated_points(points: Floats, first_ring_length: int) -> tuple[Floats, Ints, Ints]:
    """Return the distinct points, their successors and their original indices.

    Points from index `first_ring_length` on form a second ring.
    """
    kept = np.empty((len(points), 3))
    successors, source_indices = np.empty(len(points), np.int64), np.empty(len(points), np.int64)
    count = 0
    for start, stop in ((0, first_ring_length), (first_ring_length, len(points))):
        first = count
        for index in range(start, stop):
            point = get_point(points, index)
            if (
                count == first
                or norm(subtract(point, get_point(kept, count - 1))) > 2 * _CONTACT_TOLERANCE
            ):
                successors[count] = count + 1
                count += 1
            set_point(kept, count - 1, point)
            source_indices[count - 1] = index
        while count > first + 1:
            if (
                norm(subtract(get_point(kept, first), get_point(kept, count - 1)))
                > 2 * _CONTACT_TOLERANCE
            ):
                break
            count -= 1
        if count > first:
            successors[count - 1] = first
    return kept[:count], successors[:count], source_indices[:count]


@inline
def _is_folded_back(a: Vector, b: Vector, c: Vector, tolerance: float) -> bool:
    """Test whether the shorter of the bonds ab and bc lies along the longer."""
    u, v = subtract(a, b), subtract(c, b)
    normal = cross(u, v)
    return dot(normal, normal) <= tolerance**2 * max(dot(u, u), dot(v, v)) and dot(u, v) >= 0


@kernel
def find_first_contact(points: Floats, successors: Ints, tolerance: float) -> tuple[int, int]:
    """Find two segments that touch other than at a shared vertex, or return (−1, −1)."""
    boxes = build_segment_boxes(points, successors)
    candidates = np.empty(len(points), np.int64)
    for i in range(len(points)):
        after = successors[i]
        a, b = get_point(points, i), get_point(points, after)
        if _is_folded_back(a, b, get_point(points, successors[after]), tolerance):
            return i, after
        low, high = compute_bounding_box(a, b, b, tolerance)
        for k in range(find_nearby_segments(boxes, low, high, (0, max(i, after) + 1), candidates)):
            j = candidates[k]
            if successors[j] == i:
                continue
            if are_segments_touching(
                a, b, get_point(points, j), get_point(points, successors[j]), tolerance
            ):
                return i, j
    return -1, -1


@kernel
def reduce_polygon(points: Floats, successors: Ints, tolerance: float) -> tuple[Floats, Ints]:
    """Reduce a polygon in place to an isotopic polygon with few vertices.

    A vertex is removed if no segment intersects the triangle that it spans with its neighbours
    (Koniaris, Muthukumar and Taylor). Each ring keeps at least four vertices, and touching segments
    are preserved.
    """
    candidates, renumbered = np.empty(len(points), np.int64), np.empty(len(points), np.int64)
    while True:
        before = len(points)
        cut_corners(points, successors, tolerance, candidates[:before])
        count = 0
        for index in range(before):
            renumbered[index] = count
            count += successors[index] >= 0
        for index in range(before):
            if successors[index] >= 0:
                set_point(points, renumbered[index], get_point(points, index))
                successors[renumbered[index]] = renumbered[successors[index]]
        points, successors = points[:count], successors[:count]
        # Once a sweep removes under 10% of the vertices, simplifying the diagram is cheaper.
        if count < MIN_STICK_COUNT or 10 * count > 9 * before:
            return points, successors


@kernel
def cut_corners(points: Floats, successors: Ints, tolerance: float, candidates: Ints) -> None:
    """Try to remove the successor of each remaining vertex. A removed vertex gets successor −1."""
    boxes, margin = build_segment_boxes(points, successors), _CLEARANCE + tolerance
    previous = 0
    for first in range(len(points)):
        corner = successors[first]
        if corner < 0:
            continue
        last = successors[corner]
        before = previous if successors[previous] == first else _find_predecessor(successors, first)
        previous = first
        if before in (last, successors[last]):
            continue
        a, b, c = get_point(points, first), get_point(points, corner), get_point(points, last)
        # An adjoining segment can enter the triangle only by touching one of its two bonds, or by
        # ending inside it, as the next segment then does too.
        if (
            _is_folded_back(a, b, c, tolerance)
            or are_segments_touching(get_point(points, before), a, b, c, tolerance)
            or are_segments_touching(a, b, c, get_point(points, successors[last]), tolerance)
        ):
            continue
        low, high = compute_bounding_box(a, b, c, margin)
        for k in range(find_nearby_segments(boxes, low, high, (before, last + 1), candidates)):
            j = candidates[k]
            if j in (before, first, corner, last):  # This occurs where the ring's indices wrap.
                continue
            p, q = get_point(points, j), get_point(points, successors[j])
            if is_segment_near_triangle(p, q, a, b, c, margin):
                break
        else:
            successors[first], successors[corner] = last, -1
            set_box(boxes, points, first, last)
            clear_box(boxes, corner)


@inline
def _find_predecessor(successors: Ints, index: int) -> int:
    before = len(successors) - 1
    while successors[before] != index:
        before -= 1
    return before
