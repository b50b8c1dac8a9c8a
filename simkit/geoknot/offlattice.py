"""Reduction of a lattice polygon to an off-lattice curve of fewer beads and the same knot."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from simkit.arrays import Floats, Ints
from simkit.frame.curve import compute_edge_lengths
from simkit.jit import hot_inline, hot_kernel, kernel
from simkit.lattice.grid import create_stream, draw_uniform
from simkit.topology.geometry.segment_boxes import (
    build_segment_boxes,
    clear_box,
    find_nearby_segments,
    set_box,
)
from simkit.topology.geometry.segments import is_segment_near_triangle
from simkit.topology.geometry.vectors import (
    Vector,
    add,
    compute_bounding_box,
    get_point,
    norm,
    set_point,
    subtract,
)

# Non-adjacent edges are at min_key 1 apart, so no strand can cross while every vertex moves by less
# than ½. This displacement along each axis has a length of at most 0.26.
_MAX_DISPLACEMENT = 0.15
# The minimum distance between a swept triangle and any other strand, in lattice units.
_CLEARANCE = 0.05
_MAX_PERTURBATIONS = 300
_EXCLUDED_KEY = 2**62


def move_off_lattice(vertices: Ints, beads: int, rng: np.random.Generator) -> Floats | None:
    """Add noise to `vertices` and reduce them to `beads`; return None if the reduction fails."""
    curve = vertices + rng.uniform(-_MAX_DISPLACEMENT, _MAX_DISPLACEMENT, vertices.shape)
    curve = curve[_reduce_polygon(curve, beads, create_stream(rng)) >= 0]
    return curve if len(curve) == beads else None


def compute_mean_bond_length(curve: Floats) -> float:
    return float(compute_edge_lengths(curve).mean())


def randomize_pose(curve: Floats, rng: np.random.Generator) -> Floats:
    """Centre `curve`, and give it a random rotation, first bead and direction."""
    curve = np.roll(curve, rng.integers(len(curve)), axis=0)[:: rng.choice([-1, 1])]
    return (curve - curve.mean(axis=0)) @ Rotation.random(None, rng).as_matrix()


class _LinkedRing(NamedTuple):
    """Segment i runs from vertex i to `following[i]`, which is −1 once vertex i is removed."""

    points: Floats
    preceding: Ints
    following: Ints
    boxes: Floats
    nearby: Ints  # The output buffer of `find_nearby_segments`.


@hot_inline
def _is_triangle_clear(
    ring: _LinkedRing, a: Vector, b: Vector, c: Vector, attached: tuple[int, ...]
) -> bool:
    """Test whether no segment except those in `attached` comes near the triangle abc."""
    low, high = compute_bounding_box(a, b, c, _CLEARANCE)
    for k in range(find_nearby_segments(ring.boxes, low, high, (0, 0), ring.nearby)):
        segment = ring.nearby[k]
        if segment not in attached:
            p, q = get_point(ring.points, segment), get_point(ring.points, ring.following[segment])
            if is_segment_near_triangle(p, q, a, b, c, _CLEARANCE):
                return False
    return True


@hot_inline
def _get_corner(ring: _LinkedRing, vertex: int) -> tuple[Vector, Vector, Vector]:
    points, before, after = ring.points, ring.preceding[vertex], ring.following[vertex]
    return get_point(points, before), get_point(points, vertex), get_point(points, after)


@hot_inline
def _compute_removal_key(ring: _LinkedRing, vertex: int) -> int:
    """Pack the contour length lost by removing `vertex`, and its index, into one sort key.

    Removing the vertices with the smallest loss best preserves the crossings and the writhe.
    """
    a, b, c = _get_corner(ring, vertex)
    loss = norm(subtract(b, a)) + norm(subtract(c, b)) - norm(subtract(c, a))
    return int(loss * 2**20) << 32 | vertex


@hot_kernel
def _remove_corners(ring: _LinkedRing, excess_count: int, keys: Ints) -> int:
    """Remove up to `excess_count` unobstructed corners, lowest key first; return the remainder."""
    points, preceding, following, boxes, _ = ring
    for vertex in range(len(keys)):
        keys[vertex] = (
            _compute_removal_key(ring, vertex) if following[vertex] >= 0 else _EXCLUDED_KEY
        )
    while excess_count:
        min_key = _EXCLUDED_KEY
        for vertex in range(len(keys)):
            min_key = min(min_key, keys[vertex])
        if min_key == _EXCLUDED_KEY:
            break
        vertex = min_key & 0xFFFFFFFF
        keys[vertex] = _EXCLUDED_KEY
        before, after = preceding[vertex], following[vertex]
        a, b, c = _get_corner(ring, vertex)
        if _is_triangle_clear(ring, a, b, c, (preceding[before], before, vertex, after)):
            following[before], following[vertex], preceding[after] = after, -1, before
            set_box(boxes, points, before, after)
            clear_box(boxes, vertex)
            keys[before], keys[after] = (
                _compute_removal_key(ring, before),
                _compute_removal_key(ring, after),
            )
            excess_count -= 1
    return excess_count


@hot_kernel
def _perturb_vertices(ring: _LinkedRing, stream: Ints) -> None:
    """Displace each vertex at random, unless one of its bonds would sweep through a strand."""
    points, preceding, following, boxes, _ = ring
    for vertex in range(len(points)):
        before, after = preceding[vertex], following[vertex]
        if after < 0:
            continue
        a, b, c = _get_corner(ring, vertex)
        step_size = min(norm(subtract(b, a)), norm(subtract(c, b))) + 1
        step = (
            step_size * (draw_uniform(stream) - 0.5),
            step_size * (draw_uniform(stream) - 0.5),
            step_size * (draw_uniform(stream) - 0.5),
        )
        moved = add(b, step)
        if _is_triangle_clear(
            ring, a, b, moved, (preceding[before], before, vertex, vertex)
        ) and _is_triangle_clear(ring, c, b, moved, (before, vertex, after, after)):
            set_point(points, vertex, moved)
            set_box(boxes, points, before, vertex)
            set_box(boxes, points, vertex, after)


@kernel
def _reduce_polygon(curve: Floats, beads: int, stream: Ints) -> Ints:
    """Remove vertices until `beads` remain or none can go, and return `_LinkedRing.following`."""
    vertex_count = len(curve)
    preceding, following = np.empty(vertex_count, np.int64), np.empty(vertex_count, np.int64)
    for vertex in range(vertex_count):
        preceding[vertex], following[vertex] = (
            (vertex - 1) % vertex_count,
            (vertex + 1) % vertex_count,
        )
    ring = _LinkedRing(
        curve,
        preceding,
        following,
        build_segment_boxes(curve, following),
        np.empty(vertex_count, np.int64),
    )
    excess_count, keys = vertex_count - beads, np.empty(vertex_count, np.int64)
    for _ in range(_MAX_PERTURBATIONS):
        excess_count = _remove_corners(ring, excess_count, keys)
        if not excess_count:
            break
        _perturb_vertices(ring, stream)
    return following
