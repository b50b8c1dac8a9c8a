"""A triangulated disc that can be refined and kept Delaunay.

Half-edge h belongs to triangle h // 3 and runs from vertex `tail[h]` to the tail of the next
half-edge of that triangle. `twin[h]` runs the other way in the neighbouring triangle, or is −1 on
the boundary.
"""

import numpy as np

from simkit.arrays import Floats, Ints
from simkit.jit import hot_inline, hot_kernel, kernel
from simkit.topology.geometry.vectors import (
    add,
    compute_squared_distance,
    cross,
    dot,
    get_point,
    norm,
    scale,
    set_point,
    subtract,
)

# Four points on one circle, as on a lattice, must not flip back and forth.
_FLIP_TOLERANCE = 1e-3
# Edges are visited with this stride. In order, each split of a round ring would redo earlier flips.
_PRIME_STRIDE = 2654435761


@hot_inline
def _get_next(h: int) -> int:
    return h - 2 if np.uintp(h) % np.uintp(3) == 2 else h + 1


@hot_inline
def _link_twins(twin: Ints, h: int, other: int) -> None:
    twin[h] = other
    if other >= 0:
        twin[other] = h


@kernel
def build_chord_mesh(low: Ints, high: Ints, capacity: int) -> tuple[Ints, Ints]:
    """Build `tail` and `twin` of a triangulation by chords, with space for `capacity` vertices."""
    n = len(low)
    tail, twin = np.empty(6 * capacity, np.int64), np.empty(6 * capacity, np.int64)
    for h in range(3 * (n - 2)):
        twin[h] = -1
    for k in range(1, n - 1):
        h = 3 * (k - 1)
        tail[h], tail[h + 1], tail[h + 2] = low[k], k, high[k]
        if low[k] > 0 and high[low[k]] == high[k]:
            _link_twins(twin, h + 2, 3 * (low[k] - 1) + 1)
        elif high[k] - low[k] < n - 1:
            _link_twins(twin, h + 2, 3 * (high[k] - 1))
    return tail, twin


@hot_inline
def count_half_edges(boundary: int, vertex_count: int) -> int:
    """Count the half-edges of a disc with `boundary` boundary vertices, by Euler's formula."""
    return 3 * (2 * vertex_count - boundary - 2)


@hot_inline
def _should_flip(points: Floats, tail: Ints, twin: Ints, h: int) -> bool:
    """Test whether the angles opposite edge `h` sum to over π. Such a flip never adds area."""
    other = twin[h]
    if other < 0:
        return False
    near, far = tail[_get_next(_get_next(h))], tail[_get_next(_get_next(other))]
    start, end = get_point(points, tail[h]), get_point(points, tail[other])
    a, b = subtract(start, get_point(points, near)), subtract(end, get_point(points, near))
    c, d = subtract(start, get_point(points, far)), subtract(end, get_point(points, far))
    cos_near, cos_far = dot(a, b), dot(c, d)
    if near == far or (cos_near >= 0 and cos_far >= 0):
        return False
    near_term, far_term = cos_near * norm(cross(c, d)), cos_far * norm(cross(a, b))
    return near_term + far_term < -_FLIP_TOLERANCE * (abs(near_term) + abs(far_term))


@hot_kernel
def make_delaunay(points: Floats, tail: Ints, twin: Ints, edge_stack: Ints, count: int) -> None:
    """Flip the first `count` edges of `edge_stack`, and their neighbours in turn (Lawson)."""
    remaining_flips = 4 * len(edge_stack)
    while count and remaining_flips:
        count -= 1
        h = edge_stack[count]
        if not _should_flip(points, tail, twin, h):
            continue
        other = twin[h]
        h_next, other_next = _get_next(h), _get_next(other)
        h_last, other_last = _get_next(h_next), _get_next(other_next)
        tail[h_next], tail[other_next] = tail[other_last], tail[h_last]
        beyond_h, beyond_other = twin[h_next], twin[other_next]
        _link_twins(twin, h, beyond_other)
        _link_twins(twin, other, beyond_h)
        _link_twins(twin, h_next, other_next)
        remaining_flips -= 1
        for edge in (h, other, h_last, other_last):
            if count < len(edge_stack):
                edge_stack[count] = edge
                count += 1


@hot_kernel
def split_long_edges(
    points: Floats,
    tail: Ints,
    twin: Ints,
    edge_stack: Ints,
    boundary: int,
    vertex_count: int,
    limit: float,
) -> int:
    """Halve the inner edges longer than `limit`, and return the new vertex count."""
    before = -1
    while vertex_count > before:
        before, count, h = vertex_count, count_half_edges(boundary, vertex_count), 0
        stride = _PRIME_STRIDE % count
        for _ in range(count):
            h += stride - count * (h + stride >= count)
            other = twin[h]
            if (
                other < h
                or vertex_count == len(points)
                or not _should_split(points, tail, h, other, limit)
            ):
                continue
            ends = add(get_point(points, tail[h]), get_point(points, tail[other]))
            set_point(points, vertex_count, scale(ends, 0.5))
            new_edge = count_half_edges(boundary, vertex_count)
            _split_side(tail, twin, h, vertex_count, new_edge)
            _split_side(tail, twin, other, vertex_count, new_edge + 3)
            _link_twins(twin, h, new_edge + 3)
            _link_twins(twin, other, new_edge)
            vertex_count += 1
            edge_stack[0], edge_stack[1] = _get_next(_get_next(h)), _get_next(_get_next(other))
            edge_stack[2], edge_stack[3] = new_edge + 1, new_edge + 4
            make_delaunay(points, tail, twin, edge_stack, 4)
    return vertex_count


@hot_inline
def _should_split(points: Floats, tail: Ints, h: int, other: int, limit: float) -> bool:
    """Test whether `h` is too long and the longest of both triangles, so that splitting ends."""
    start, end = get_point(points, tail[h]), get_point(points, tail[other])
    length = compute_squared_distance(start, end)
    if length <= limit * limit:
        return False
    near, far = (
        get_point(points, tail[_get_next(_get_next(h))]),
        get_point(points, tail[_get_next(_get_next(other))]),
    )
    beside_near = max(compute_squared_distance(near, start), compute_squared_distance(near, end))
    return length >= max(
        beside_near, compute_squared_distance(far, start), compute_squared_distance(far, end)
    )


@hot_inline
def _split_side(tail: Ints, twin: Ints, h: int, middle: int, new_edge: int) -> None:
    """End `h` at the vertex `middle`, and store the rest of its triangle from `new_edge` on."""
    following = _get_next(h)
    tail[new_edge], tail[new_edge + 1], tail[new_edge + 2] = (
        middle,
        tail[following],
        tail[_get_next(following)],
    )
    tail[following] = middle
    _link_twins(twin, new_edge + 1, twin[following])
    _link_twins(twin, new_edge + 2, following)
