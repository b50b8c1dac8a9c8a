"""A uniform grid over a surface, which finds the triangles near a bond."""

from typing import NamedTuple

import numpy as np

from simkit.arrays import Floats, Ints
from simkit.jit import inline, kernel
from simkit.topology.geometry.vectors import (
    Vector,
    compute_bounding_box,
    cross,
    dot,
    get_point,
    maximum,
    minimum,
    norm,
    scale,
    set_point,
    subtract,
)

_MAX_CELLS_PER_TRIANGLE = 24
Cell = tuple[int, int, int]


class TriangleGrid(NamedTuple):
    """A grid of triangles, in coordinates relative to `origin`, its padded lower corner.

    Cell `c` contains the triangles `members[starts[c]:starts[c + 1]]`.
    """

    origin: Vector
    extent: Vector
    vertices: Floats
    triangles: Ints
    normals: Floats
    lows: Floats
    highs: Floats
    inverse_spacing: float
    shape: Cell
    starts: Ints
    members: Ints


@inline
def are_boxes_overlapping(low: Vector, high: Vector, other_low: Vector, other_high: Vector) -> bool:
    gap = maximum(subtract(low, other_high), subtract(other_low, high))
    return max(gap[0], gap[1], gap[2]) <= 0


@inline
def locate_cell(position: Vector, inverse_spacing: float, shape: Cell) -> Cell:
    """Find the grid cell nearest to `position`."""
    last = shape[0] - 1.0, shape[1] - 1.0, shape[2] - 1.0
    x, y, z = minimum(maximum(scale(position, inverse_spacing), (0.0, 0.0, 0.0)), last)
    return int(x), int(y), int(z)


@kernel
def build_grid(surface: Floats, triangles: Ints, padding: float) -> TriangleGrid:
    """Index the triangles by their bounding boxes, each grown by `padding`."""
    low = high = get_point(surface, 0)
    for k in range(len(surface)):
        low, high = minimum(low, get_point(surface, k)), maximum(high, get_point(surface, k))
    origin, high = compute_bounding_box(low, low, high, padding)
    extent = subtract(high, origin)
    vertices = np.empty_like(surface)
    for k in range(len(surface)):
        set_point(vertices, k, subtract(get_point(surface, k), origin))

    count = len(triangles)
    normals, lows, highs = np.empty((count, 3)), np.empty((count, 3)), np.empty((count, 3))
    spacing = 0.0
    for t in range(count):
        a, b = get_point(vertices, triangles[t, 0]), get_point(vertices, triangles[t, 1])
        c = get_point(vertices, triangles[t, 2])
        normal = cross(subtract(b, a), subtract(c, a))
        set_point(normals, t, scale(normal, 1 / norm(normal) if dot(normal, normal) > 0 else 0.0))
        low, high = compute_bounding_box(a, b, c, padding)
        set_point(lows, t, low)
        set_point(highs, t, high)
        spacing += norm(subtract(high, low)) / count
    while True:
        x, y, z = scale(extent, 1 / spacing)
        if (x + 1) * (y + 1) * (z + 1) <= _MAX_CELLS_PER_TRIANGLE * count:
            break
        spacing *= 1.25
    shape, inverse_spacing = (int(x) + 1, int(y) + 1, int(z) + 1), 1 / spacing

    # A counting sort: the first pass sizes the cells, and the second fills them.
    starts = np.zeros(shape[0] * shape[1] * shape[2] + 2, np.int32)
    members = np.empty(0, np.int32)
    for is_filling in range(2):
        for t in range(count):
            first = locate_cell(get_point(lows, t), inverse_spacing, shape)
            last = locate_cell(get_point(highs, t), inverse_spacing, shape)
            for i in range(first[0], last[0] + 1):
                for j in range(first[1], last[1] + 1):
                    for k in range(first[2], last[2] + 1):
                        slot = (i * shape[1] + j) * shape[2] + k + 2 - is_filling
                        if is_filling:
                            members[starts[slot]] = t
                        starts[slot] += 1
        if not is_filling:
            for slot in range(1, len(starts)):
                starts[slot] += starts[slot - 1]
            members = np.empty(starts[-1], np.int32)
    return TriangleGrid(
        origin,
        extent,
        vertices,
        triangles,
        normals,
        lows,
        highs,
        inverse_spacing,
        shape,
        starts,
        members,
    )
