"""Sums over pairs of edges or vertices of a lattice polygon, in a form that moves can update.

Each function reads `edge_count` vertices of `polygon` from index `first`, and sums the terms that
depend on a vertex after the first `kept_count`. The effect of a move is that sum after the move
minus that sum before it, which costs O(n) per moved vertex. `kept_count` = 1 gives the total.
"""

import math
from typing import Any

import numpy as np

from simkit.arrays import Floats
from simkit.jit import fast_kernel
from simkit.lattice.moves import Proposal, Push, as_unsigned

_float32: Any = np.float32
_ZERO, _TWO, _FIVE = _float32(0), _float32(2), _float32(5)


@fast_kernel
def _get_edge(polygon: Floats, index: int) -> tuple[float, float, float, float, float, float]:
    """Return twice the midpoint of edge `index`, and its direction."""
    i, j = as_unsigned(index), as_unsigned(index + 1)
    x, y, z = polygon[0, i], polygon[1, i], polygon[2, i]
    u, v, w = polygon[0, j], polygon[1, j], polygon[2, j]
    return u + x, v + y, w + z, u - x, v - y, w - z


@fast_kernel
def _compute_squared_distance(polygon: Floats, i: int, j: int) -> float:
    dx = polygon[0, as_unsigned(i)] - polygon[0, as_unsigned(j)]
    dy = polygon[1, as_unsigned(i)] - polygon[1, as_unsigned(j)]
    dz = polygon[2, as_unsigned(i)] - polygon[2, as_unsigned(j)]
    return dx * dx + dy * dy + dz * dz


@fast_kernel
def compute_writhe_and_acn(
    polygon: Floats, first: int, kept_count: int, edge_count: int
) -> tuple[float, float]:
    """Compute the exact writhe, and the average crossing number by the midpoint rule.

    The writhe of a lattice polygon is the mean of its signed crossings in four projections, one
    from each upper octant (Lacher and Sumners 1991; Laing and Sumners 2006). With projections along
    (±ε, ±ε, 1), an x edge and a y edge cross in exactly one of the four if their projections on the
    xy plane share an endpoint, and the crossings of z edges cancel.
    """
    crossings, average = 0.0, 0.0
    for i in range(kept_count - 1, edge_count):
        x, y, z, tx, ty, tz = _get_edge(polygon, first + i)
        signed, unsigned = _ZERO, _ZERO
        for j in range(i):
            u, v, w, sx, sy, sz = _get_edge(polygon, first + j)
            dx, dy, dz = x - u, y - v, z - w
            triple = dx * (ty * sz - tz * sy) + dy * (tz * sx - tx * sz) + dz * (tx * sy - ty * sx)
            projected_squared = dx * dx + dy * dy
            squared = projected_squared + dz * dz
            sign = _float32(triple > _ZERO) - _float32(triple < _ZERO)
            signed += sign if projected_squared == _TWO else _ZERO
            unsigned += abs(triple) / (squared * np.sqrt(squared))
        crossings += float(signed)
        average += float(unsigned)
    return crossings / 4, average * 2 / math.pi


@fast_kernel
def _get_offset_and_step(
    polygon: Floats, axis: int, index: int, centre: float
) -> tuple[float, float]:
    start, end = (
        polygon[as_unsigned(axis), as_unsigned(index)],
        polygon[as_unsigned(axis), as_unsigned(index + 1)],
    )
    return start + end - centre, end - start


@fast_kernel
def _integrate_side_crossings(
    along: float, across: float, height: float, run: float, rise: float
) -> float:
    """Apply the midpoint rule to a square's side and an edge at the given offset."""
    squared = along * along + height * height + across * across
    return abs(across * rise - height * run) / (squared * np.sqrt(squared))


@fast_kernel
def compute_push_writhe_and_acn(polygon: Floats, push: Push, move: Proposal) -> tuple[float, float]:
    """Compute a push's change in writhe and ACN, in one pass for all four sides of its square.

    The axes a, b and c point along the edge, along the push, and normal to the square. In the
    projection along c, the writhe changes by ±¼ for each edge that starts or ends at a corner.
    """
    a, b = push.along // 2, push.sideways // 2
    c = 3 - a - b
    along_sign, push_sign = (
        _float32(1 - 2 * (push.along % 2)),
        _float32(1 - 2 * (push.sideways % 2)),
    )
    x, y = _TWO * polygon[a, push.edge] + along_sign, _TWO * polygon[b, push.edge] + push_sign
    z = _TWO * polygon[c, push.edge]
    start, end = _float32(1 - 2 * push.start_merges), _float32(1 - 2 * push.end_merges)
    signed, unsigned = _ZERO, _ZERO
    for k in range(move.kept_count - 1):
        u, du = _get_offset_and_step(polygon, a, move.first + k, x)
        v, dv = _get_offset_and_step(polygon, b, move.first + k, y)
        w, dw = _get_offset_and_step(polygon, c, move.first + k, z)
        if u * u + v * v == _FIVE:
            signed += (u * du + v * dv) * min(max(w, -_TWO), _TWO)
        unsigned += _integrate_side_crossings(u, v - push_sign, w, dv, dw)
        unsigned -= _integrate_side_crossings(u, v + push_sign, w, dv, dw)
        unsigned += start * _integrate_side_crossings(v, u + along_sign, w, du, dw)
        unsigned += end * _integrate_side_crossings(v, u - along_sign, w, du, dw)
    orientation = along_sign * push_sign * (1 if b == (a + 1) % 3 else -1)
    return -orientation * signed / 16, unsigned * 2 / math.pi


@fast_kernel
def compute_size_and_contacts(
    polygon: Floats, first: int, kept_count: int, edge_count: int, cutoff: float, separation: int
) -> tuple[float, float]:
    """Compute Σr² = n²Rg², and count pairs within `cutoff` at least `separation` edges apart."""
    squared_cutoff = _float32(cutoff**2)
    squared_distance_sum, contacts = 0.0, 0.0
    for i in range(kept_count, edge_count):
        squares, contact_count = _ZERO, _ZERO
        lowest, highest = np.int32(i + separation - edge_count), np.int32(i - separation)
        for j in range(i):
            squared = _compute_squared_distance(polygon, first + i, first + j)
            squares += squared
            contact_count += _float32(
                (squared <= squared_cutoff) & (lowest <= np.int32(j) <= highest)
            )
        squared_distance_sum += float(squares)
        contacts += float(contact_count)
    # The separation of kept pairs that straddle the move changes with the polygon's length.
    # `kept_separation` is that separation without the moved vertices. Other kept pairs cancel.
    for kept_separation in range(max(1, separation - 2), separation):
        if (
            kept_separation + edge_count - kept_count >= separation
            and kept_count - kept_separation >= separation
        ):
            for j in range(kept_separation):
                contacts += (
                    _compute_squared_distance(
                        polygon, first + j, first + j + kept_count - kept_separation
                    )
                    <= squared_cutoff
                )
    return squared_distance_sum, contacts
