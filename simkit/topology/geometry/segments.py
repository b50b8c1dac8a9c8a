"""Segment geometry for moves that preserve topology, for use inside kernels.

Points are the tuples of `simkit.topology.geometry.vectors`. Moving a vertex from b to b' is safe if
no other segment meets the triangles (a, b, b') and (b, b', c) that its two bonds sweep.
"""

from simkit.jit import inline, kernel
from simkit.topology.geometry.vectors import Vector, add, cross, dot, norm, scale, subtract


@inline
def _clamp_ratio(numerator: float, denominator: float) -> float:
    """Divide and clamp the ratio to [0, 1]. The ratio 0 / 0 is 0."""
    return min(max(numerator, 0.0), denominator) / max(denominator, 1e-300)


@kernel
def compute_segment_gap(a: Vector, b: Vector, p: Vector, q: Vector) -> Vector:
    """Compute the shortest vector from segment ab to segment pq. Either may have zero length."""
    return find_closest_approach(subtract(b, a), subtract(q, p), subtract(p, a))[1]


@inline
def find_closest_approach(u: Vector, v: Vector, w: Vector) -> tuple[float, Vector]:
    """Minimise |w + t v − s u| over s and t in [0, 1]. Returns s and that vector."""
    # Cross products keep their precision for nearly parallel segments; u²v² − (u·v)² does not.
    normal = cross(u, v)
    s = _clamp_ratio(dot(cross(w, v), normal), dot(normal, normal))
    t = _clamp_ratio(s * dot(u, v) - dot(w, v), dot(v, v))
    s = _clamp_ratio(t * dot(u, v) + dot(w, u), dot(u, u))
    return s, subtract(add(w, scale(v, t)), scale(u, s))


@inline
def compute_segment_distance(a: Vector, b: Vector, p: Vector, q: Vector) -> float:
    return norm(compute_segment_gap(a, b, p, q))


@inline
def are_segments_touching(a: Vector, b: Vector, p: Vector, q: Vector, distance: float) -> bool:
    """Test whether segments ab and pq come within `distance`, first as infinite lines."""
    u, v = subtract(b, a), subtract(q, p)
    if dot(cross(u, v), subtract(p, a)) ** 2 > 4 * distance**2 * dot(u, u) * dot(v, v):
        return False
    return compute_segment_distance(a, b, p, q) <= distance


@inline
def _measure_separation(axis: Vector, u: Vector, v: Vector, p: Vector, q: Vector) -> float:
    """Measure the gap along `axis` between triangle (0, u, v) and pq; negative for an overlap."""
    at_u, at_v, at_p, at_q = dot(axis, u), dot(axis, v), dot(axis, p), dot(axis, q)
    gap = max(min(at_p, at_q) - max(0.0, at_u, at_v), min(0.0, at_u, at_v) - max(at_p, at_q))
    return gap / (abs(axis[0]) + abs(axis[1]) + abs(axis[2]) + 1e-300)


@inline
def is_segment_near_triangle(
    p: Vector, q: Vector, a: Vector, b: Vector, c: Vector, margin: float
) -> bool:
    """Test whether segment pq may come within `margin` of the triangle abc.

    The result False is based on a separating axis, which is a proof even if the axis is inexact.
    Degenerate triangles and coplanar segments therefore need no special case. `margin` must exceed
    the rounding error of the coordinates. A segment within twice the margin may count as near.
    """
    u, v, start, end, direction = (
        subtract(b, a),
        subtract(c, a),
        subtract(p, a),
        subtract(q, a),
        subtract(q, p),
    )
    normal = cross(u, v)
    gap = max(
        _measure_separation(normal, u, v, start, end),
        _measure_separation(cross(direction, u), u, v, start, end),
        _measure_separation(cross(direction, v), u, v, start, end),
        _measure_separation(cross(direction, subtract(v, u)), u, v, start, end),
    )
    if gap > margin:
        return False
    # These four axes are conclusive unless the segment is nearly coplanar or a near miss.
    return gap < -margin or not _is_separated_from_edges(u, v, start, end, margin)


@kernel
def _is_separated_from_edges(u: Vector, v: Vector, p: Vector, q: Vector, margin: float) -> bool:
    """Test whether the shortest vector from an edge of triangle (0, u, v) to pq separates them."""
    origin = (0.0, 0.0, 0.0)
    for tail, head in ((origin, u), (u, v), (v, origin)):
        if _measure_separation(compute_segment_gap(tail, head, p, q), u, v, p, q) > margin:
            return True
    return False
