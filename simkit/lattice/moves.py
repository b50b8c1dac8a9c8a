"""Monte Carlo proposals that turn one self-avoiding polygon on Z³ into another.

A polygon of n vertices is stored twice in succession, by coordinate, in a (3, ≥ 2n) float32 array,
so that it can be read from any vertex without wrapping. A proposal reads it from a chosen vertex,
keeps the first vertices and replaces the last. The new vertices are written at their final indices
in `trial`, and `complete_trial` adds the rest. All changed vertices are then at the end, and every
loop is contiguous and vectorises.
"""

from itertools import permutations, product
from typing import NamedTuple

import numpy as np

from simkit.arrays import Floats, Ints
from simkit.jit import hot_inline, hot_kernel
from simkit.lattice.grid import STEPS, draw_integer

# The four directions perpendicular to each direction.
_PERPENDICULAR_DIRECTIONS = np.array(
    [[side for side in range(6) if side // 2 != d // 2] for d in range(6)]
)
# The 48 symmetries of the cube as permutations of the directions, the identity first.
_SYMMETRIES = np.array(
    [
        [(2 * axes[d // 2] + flips[d // 2]) ^ d % 2 for d in range(6)]
        for axes, flips in product(permutations(range(3)), product((0, 1), repeat=3))
    ]
)


class Proposal(NamedTuple):
    first: int  # the vertex from which the old polygon is read
    kept_count: int  # the number of unchanged vertices; 0 if the move is rejected
    edge_count: int  # of the new polygon


class Push(NamedTuple):
    """An edge and the unit square that it would cross. An endpoint may merge with its neighbour."""

    edge: int
    along: int  # the edge's direction
    sideways: int
    start_merges: int
    end_merges: int


@hot_inline
def as_unsigned(index: int) -> np.uint64:
    """Cast a non-negative index to unsigned, which lets numba vectorise the enclosing loop."""
    return np.uint64(index)


@hot_inline
def copy_vertices(source: Floats, first: int, target: Floats, start: int, count: int) -> None:
    for axis in range(3):
        for k in range(count):
            target[axis, as_unsigned(start + k)] = source[axis, as_unsigned(first + k)]


@hot_inline
def adopt_trial(trial: Floats, edge_count: int, polygon: Floats) -> None:
    copy_vertices(trial, 0, polygon, 0, edge_count)
    copy_vertices(trial, 0, polygon, edge_count, edge_count)


@hot_inline
def _get_direction(polygon: Floats, edge: int) -> int:
    dx = polygon[0, as_unsigned(edge + 1)] - polygon[0, as_unsigned(edge)]
    dy = polygon[1, as_unsigned(edge + 1)] - polygon[1, as_unsigned(edge)]
    dz = polygon[2, as_unsigned(edge + 1)] - polygon[2, as_unsigned(edge)]
    return int(2 * (dy != 0) + 4 * (dz != 0) + (dx + dy + dz < 0))


@hot_inline
def _write_adjacent_vertex(
    source: Floats, vertex: int, direction: int, trial: Floats, index: int
) -> None:
    for axis in range(3):
        trial[axis, as_unsigned(index)] = source[axis, as_unsigned(vertex)] + np.float32(
            STEPS[direction, axis]
        )


@hot_inline
def _has_collision(trial: Floats, index: int, polygon: Floats, first: int, kept_count: int) -> bool:
    x, y, z = (
        trial[0, as_unsigned(index)],
        trial[1, as_unsigned(index)],
        trial[2, as_unsigned(index)],
    )
    collision_count = np.int32(0)
    for k in range(kept_count):
        j = as_unsigned(first + k)
        collision_count = np.int32(
            collision_count + ((polygon[0, j] == x) & (polygon[1, j] == y) & (polygon[2, j] == z))
        )
    return bool(collision_count)


@hot_inline
def complete_trial(polygon: Floats, move: Proposal, trial: Floats) -> None:
    """Copy the kept vertices into `trial`, and repeat the first vertex at the end."""
    copy_vertices(polygon, move.first, trial, 0, move.kept_count)
    copy_vertices(polygon, move.first, trial, move.edge_count, 1)


@hot_inline
def accept_move(polygon: Floats, edge_count: int, move: Proposal, trial: Floats) -> None:
    if move.edge_count != edge_count:
        complete_trial(polygon, move, trial)
        adopt_trial(trial, move.edge_count, polygon)
        return
    for index in range(move.kept_count, edge_count):
        vertex = move.first + index
        for axis in range(3):
            polygon[axis, as_unsigned(vertex)] = trial[axis, as_unsigned(index)]
            polygon[
                axis, as_unsigned(vertex + (edge_count if vertex < edge_count else -edge_count))
            ] = trial[axis, as_unsigned(index)]


@hot_inline
def draw_push(polygon: Floats, edge_count: int, stream: Ints) -> Push:
    choice = draw_integer(stream, 4 * edge_count)
    edge = 1 + (choice >> 2)
    along = _get_direction(polygon, edge)
    sideways = _PERPENDICULAR_DIRECTIONS[as_unsigned(along), choice & 3]
    start_merges = int(_get_direction(polygon, edge - 1) == sideways ^ 1)
    return Push(
        edge, along, sideways, start_merges, int(_get_direction(polygon, edge + 1) == sideways)
    )


@hot_inline
def propose_push(polygon: Floats, edge_count: int, push: Push, trial: Floats) -> Proposal:
    """Propose a BFACF move: translate an edge across a unit square, which no strand can pierce.

    An endpoint that lands on its neighbour along the polygon merges with it. The move therefore
    removes two vertices, flips a corner, or adds two vertices (Berg and Foerster 1981; Aragão de
    Carvalho, Caracciolo and Fröhlich 1983).
    """
    edge, _, sideways, start_merges, end_merges = push
    first, kept_count = edge + 1 + end_merges, edge_count - start_merges - end_merges
    first -= edge_count * (first >= edge_count)
    index = kept_count
    for vertex in range(edge + start_merges, edge + 2 - end_merges):
        _write_adjacent_vertex(polygon, vertex, sideways, trial, index)
        if _has_collision(trial, index, polygon, first, kept_count):
            return Proposal(0, 0, edge_count)
        index += 1
    return Proposal(first, kept_count, index)


@hot_inline
def _preserves_chord(symmetry: int, polygon: Floats, start: int, end: int) -> bool:
    for axis in range(3):
        image = _SYMMETRIES[symmetry, 2 * axis]
        length = polygon[axis, end] - polygon[axis, start]
        if (
            length * STEPS[image, image // 2]
            != polygon[image // 2, end] - polygon[image // 2, start]
        ):
            return False
    return True


@hot_kernel
def propose_pivot(polygon: Floats, edge_count: int, stream: Ints, trial: Floats) -> Proposal:
    """Propose a pivot move: rotate, reflect or reverse a random arc, with its endpoints fixed.

    These moves connect all polygons of one length (Madras, Orlitsky and Shepp 1990), so they can
    change the knot. The transformations form a group, which makes the proposal symmetric.
    """
    first, arc = draw_integer(stream, edge_count), 2 + draw_integer(stream, edge_count // 2 - 1)
    kept_count = edge_count - arc + 1
    start, end = first + kept_count - 1, first + edge_count
    while True:
        symmetry, backwards = divmod(1 + draw_integer(stream, 2 * len(_SYMMETRIES) - 1), 2)
        if _preserves_chord(symmetry, polygon, start, end):
            break
    copy_vertices(polygon, start, trial, kept_count - 1, 1)
    for step in range(arc - 1):
        old = _get_direction(polygon, end - 1 - step if backwards else start + step)
        _write_adjacent_vertex(
            trial, kept_count - 1 + step, _SYMMETRIES[symmetry, old], trial, kept_count + step
        )
        if _has_collision(trial, kept_count + step, polygon, first, kept_count):
            return Proposal(0, 0, edge_count)
    return Proposal(first, kept_count, edge_count)
