"""Descent from a triangulation by chords to a disc of least area."""

import math

import numpy as np

from simkit.arrays import Floats, Ints
from simkit.jit import kernel
from simkit.topology.geometry.vectors import (
    add,
    compute_triangle_area,
    cross,
    dot,
    get_point,
    scale,
    set_point,
    subtract,
)
from simkit.topology.surfaces.mesh import (
    build_chord_mesh,
    count_half_edges,
    make_delaunay,
    split_long_edges,
)

# Lengths here are in bonds.
_MAX_EDGE_LENGTH = 1.15
# A wide open ring has an area that grows as N²; its edges lengthen to keep the mesh of order N.
_CELLS_PER_BOND = 4.0
# Twice what refinement needs.
_MAX_VERTICES_PER_CELL = 5
_MOMENTUM = 0.7
_STEPS_PER_ROUND = 6
_MAX_ROUND_COUNT = 40
# The descent ends when a round gains less area than this for each bond of the ring.
_AREA_TOLERANCE = 1e-3


@kernel
def relax_disc(outline: Floats, low: Ints, high: Ints) -> tuple[Floats, Ints]:
    """Refine and relax the triangulation, coarse to fine. The outline's vertices stay first."""
    boundary = vertex_count = len(outline)
    area = 0.0
    for k in range(1, boundary - 1):
        area += compute_triangle_area(
            get_point(outline, low[k]), get_point(outline, k), get_point(outline, high[k])
        )
    finest = max(_MAX_EDGE_LENGTH, math.sqrt(area / (_CELLS_PER_BOND * boundary)))
    points = np.empty((2 * boundary + int(_MAX_VERTICES_PER_CELL * area / finest**2), 3))
    for k in range(boundary):
        set_point(points, k, get_point(outline, k))
    tail, twin = build_chord_mesh(low, high, len(points))
    edge_stack = np.empty(len(tail), np.int64)
    limit = max(finest, 2 * area / boundary)
    for _ in range(_MAX_ROUND_COUNT):
        vertex_count = split_long_edges(
            points, tail, twin, edge_stack, boundary, vertex_count, limit
        )
        half_edges = count_half_edges(boundary, vertex_count)
        before, area = (
            area,
            _descend_area_gradient(points[:vertex_count], tail[:half_edges], boundary),
        )
        count = 0
        for h in range(half_edges):
            edge_stack[count] = h
            count += twin[h] > h
        make_delaunay(points, tail, twin, edge_stack, count)
        if limit == finest and before - area < _AREA_TOLERANCE * boundary:
            break
        limit = max(finest, limit / 2)
    return points[:vertex_count], tail[: count_half_edges(boundary, vertex_count)]


@kernel
def _descend_area_gradient(points: Floats, tail: Ints, boundary: int) -> float:
    """Move the inner vertices down the area gradient, and return the area before the last step.

    A step is a Jacobi sweep of the cotangent Laplacian (Pinkall and Polthier), with momentum. For
    a corner that faces the edge e in a triangle of normal n and area A, the gradient is n × e / 2
    and the Laplacian's diagonal entry is e² / 4A.
    """
    velocity = np.zeros((len(points), 3))
    gradient = np.zeros((len(points), 4))
    twice_area = 0.0
    for _ in range(_STEPS_PER_ROUND):
        twice_area = 0.0
        for t in range(len(tail) // 3):
            i, j, k = np.uintp(tail[3 * t]), np.uintp(tail[3 * t + 1]), np.uintp(tail[3 * t + 2])
            a, b, c = get_point(points, i), get_point(points, j), get_point(points, k)
            normal = cross(subtract(b, a), subtract(c, a))
            size = math.sqrt(dot(normal, normal) + 1e-12)
            twice_area += size
            normal = scale(normal, 1 / size)
            for corner, opposite_edge in (
                (i, subtract(c, b)),
                (j, subtract(a, c)),
                (k, subtract(b, a)),
            ):
                set_point(
                    gradient, corner, add(get_point(gradient, corner), cross(normal, opposite_edge))
                )
                gradient[corner, 3] += dot(opposite_edge, opposite_edge) / size
        for v in range(boundary, len(points)):
            step = scale(get_point(gradient, v), -1 / (gradient[v, 3] + 1e-12))
            set_point(velocity, v, add(scale(get_point(velocity, v), _MOMENTUM), step))
            set_point(points, v, add(get_point(points, v), get_point(velocity, v)))
            for column in range(4):
                gradient[v, column] = 0.0
    return twice_area / 2
