"""Kernels that close an open chain."""

import numpy as np

from simkit.arrays import Floats
from simkit.jit import inline, kernel
from simkit.topology.geometry.vectors import (
    Vector,
    add,
    cross,
    dot,
    get_point,
    norm,
    normalise,
    scale,
    set_point,
    subtract,
)
from simkit.topology.knots.polygon import normalise_polygon

# Lengths are in the units of `normalise_polygon`. The perturbation moves a closure off the lines
# and planes of a lattice.
_CLOSURE_DISTANCE, _PERTURBATION = 30.0, 1e-6
_GENERIC_DIRECTION = (0.5377, -0.3188, 0.7806)


@kernel
def close_minimally(chain: Floats) -> Floats:
    """Rescale `chain` and add the minimally interfering closure of Tubiana et al.

    The ends are joined directly if their distance is less than the sum of their distances to the
    convex hull. Otherwise each end exits through its nearest facet, and they are joined far
    outside.
    """
    points, _ = normalise_polygon(chain)
    first, last = get_point(points, 0), get_point(points, len(points) - 1)
    gap = norm(subtract(first, last))
    if len(points) > 3:
        planes = _compute_hull_planes(points)
        first_depth, first_exit = _find_nearest_facet(planes, first)
        last_depth, last_exit = _find_nearest_facet(planes, last)
        if first_depth + last_depth < gap:
            return close_outside(points, first_exit, last_exit)
    ring = _extend_points(points, 1)
    set_point(
        ring,
        len(points),
        add(scale(add(first, last), 0.5), scale(_GENERIC_DIRECTION, _PERTURBATION * gap)),
    )
    return ring


@kernel
def close_outside(points: Floats, first_exit: Vector, last_exit: Vector) -> Floats:
    """Close a normalised chain by extending its ends along two unit vectors and joining them."""
    count = len(points)
    ring = _extend_points(points, 3)
    perpendicular = normalise(cross(first_exit, add(last_exit, scale(_GENERIC_DIRECTION, 1e-3))))
    # If the exits are parallel, the extensions stay adjacent and the connection passes outside
    # both.
    midway = add(add(first_exit, last_exit), perpendicular)
    set_point(ring, count, add(get_point(points, count - 1), scale(last_exit, _CLOSURE_DISTANCE)))
    set_point(ring, count + 1, scale(midway, _CLOSURE_DISTANCE))
    set_point(ring, count + 2, add(get_point(points, 0), scale(first_exit, _CLOSURE_DISTANCE)))
    return ring


@kernel
def _extend_points(points: Floats, extra_count: int) -> Floats:
    extended = np.empty((len(points) + extra_count, 3))
    for index in range(len(points)):
        set_point(extended, index, get_point(points, index))
    return extended


@inline
def _find_nearest_facet(planes: Floats, inside: Vector) -> tuple[float, Vector]:
    min_depth, normal = np.inf, _GENERIC_DIRECTION
    for facet in range(len(planes)):
        depth = (planes[facet, 3] - dot(get_point(planes, facet), inside)) / norm(
            get_point(planes, facet)
        )
        if depth < min_depth:
            min_depth, normal = depth, get_point(planes, facet)
    return max(min_depth, 0.0), normalise(normal)


@kernel
def _compute_hull_planes(points: Floats) -> Floats:
    """Compute the outward normal n and the offset n·x of each facet of the convex hull.

    Points are inserted incrementally; each replaces the facets visible from it by a cone on their
    horizon. They are perturbed first, so that no four are coplanar. Qhull cannot be called from a
    kernel.
    """
    count = len(points)
    perturbed, random_state = np.empty((count, 3)), 1
    for index in range(count):
        # Insert distant points first, so that most later points fall inside the hull.
        source = index * 1_000_000_007 % count
        for axis in range(3):
            random_state = random_state * 48271 % 2147483647
            perturbed[index, axis] = points[source, axis] + random_state * (
                _PERTURBATION / 2147483647
            )
    capacity = 2 * count + 8
    corners, planes = np.empty((capacity, 3), np.int64), np.empty((capacity, 4))
    edges = np.empty((3 * capacity, 2), np.int64)
    # The first three points make a flat hull of two facets: a cone on both sides of one edge.
    edges[0, 0], edges[0, 1], edges[1, 0], edges[1, 1] = 0, 1, 1, 0
    facet_count, open_edge_count = 0, 2
    for index in range(2, count):
        apex = get_point(perturbed, index)
        visible = 0  # The count vectorises, and no facet is visible from most points.
        for facet in range(facet_count):
            visible += dot(get_point(planes, facet), apex) > planes[facet, 3]
        for facet in range(facet_count - 1 if visible else -1, -1, -1):
            if dot(get_point(planes, facet), apex) > planes[facet, 3]:
                facet_count -= 1
                for k in range(3):
                    edges[open_edge_count, 0], edges[open_edge_count, 1] = (
                        corners[facet, k],
                        corners[facet, (k + 1) % 3],
                    )
                    open_edge_count += 1
                for k in range(3):
                    corners[facet, k] = corners[facet_count, k]
                for k in range(4):
                    planes[facet, k] = planes[facet_count, k]
        for edge in range(open_edge_count):
            tail, head = edges[edge, 0], edges[edge, 1]
            shared = False
            for other in range(open_edge_count if index > 2 else 0):
                shared |= (edges[other, 0] == head) & (edges[other, 1] == tail)
            if not shared and facet_count < capacity:
                normal = cross(
                    subtract(get_point(perturbed, tail), apex),
                    subtract(get_point(perturbed, head), apex),
                )
                corners[facet_count, 0], corners[facet_count, 1], corners[facet_count, 2] = (
                    tail,
                    head,
                    index,
                )
                set_point(planes, facet_count, normal)
                planes[facet_count, 3] = dot(normal, apex)
                facet_count += 1
        open_edge_count = 0
    return planes[:facet_count]
