"""Landscapes in which distant arcs are approximated by a multipole expansion.

An arc is its chord plus the closed loop between the two. The chord's ω is exact. The loop adds the
change, along a bond, of the solid angle that it subtends, over 4π; that is expanded about the
arc's centre to the quadrupole. For a bond of length ℓ at a distance d from the centre of an arc of
radius r, the truncation error is at most

    3 ℓ M / (π d² (d − r)³),    M = ∫ u² dA over the fan from the centre to the loop.

Arcs of 2, 4, 8 … bonds form a tree. Each block of bonds selects long arcs whose error bounds sum
to at most the tolerance.
"""

import math
from typing import Any

import numpy as np

from simkit.arrays import Floats, Ints
from simkit.jit import fast_kernel, hot_inline, hot_kernel, inline, kernel
from simkit.topology.gauss.solid_angle import compute_direction, integrate_segment_pair
from simkit.topology.gauss.sums import (
    choose_length_unit,
    get_rounding_bound,
    get_vertex,
    pack_components,
)
from simkit.topology.geometry.vectors import (
    Vector,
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

# A block has a lane for each of 31 bonds and their last vertex. It is one flat array, in which the
# compiler can see that rows do not overlap, and so vectorises. Vectors take three rows.
_LANE_COUNT = 32
_START, _END, _TO_START, _TO_END, _OMEGA, _SOLID_ANGLE, _BLOCK_ROWS = 0, 3, 6, 9, 12, 13, 14
# The rows of an arc's record. The quadrupole is symmetric: its diagonal, then xy, yz and zx twice.
# Its extent is r and 3M / π.
_CENTRE, _EXTENT, _DIPOLE, _DIAGONAL, _OFF_DIAGONAL, _ARC_ROWS = range(6)
# A block targets this fraction of the tolerance, so that it rarely has to select its arcs twice.
_TARGET_FRACTION = 0.7
_ZERO = (0.0, 0.0, 0.0)


@kernel
def compute_far_field_sums(
    positions: Floats,
    offsets: Ints,
    ring_count: int,
    tasks: tuple[Ints, Ints, Floats, Ints],
    tolerance: float,
    sums: Floats,
) -> None:
    """Write the target's row sums of ω for each task (source, target, target's shift, start).

    Tasks with the same source should be consecutive, because they share its arc tree.
    """
    sources, targets, shifts, starts = tasks
    source: Floats = np.empty((3, 0))
    arcs: Floats = np.empty((0, _ARC_ROWS, 3))
    origin, unit, bond_count = _ZERO, 1.0, 0
    for k in range(len(sources)):
        if k == 0 or sources[k] != sources[k - 1]:
            chain = positions[offsets[sources[k]] : offsets[sources[k] + 1]]
            origin, unit = get_point(chain, 0), choose_length_unit(chain)
            bond_count = len(chain) - (sources[k] >= ring_count)
            source = pack_components(chain, sources[k] < ring_count, _ZERO, origin, unit, positions)
            arcs = _build_arc_tree(source, bond_count)
        chain = positions[offsets[targets[k]] : offsets[targets[k] + 1]]
        target = pack_components(
            chain, targets[k] < ring_count, get_point(shifts, k), origin, unit, positions
        )
        rows = sums[starts[k] : starts[k] + len(chain) - (targets[k] >= ring_count)]
        _sum_target_rows(source, bond_count, arcs, tolerance, target, rows)


@hot_inline
def _get_arc_index(first: int, size: int) -> int:
    """Get an arc's index, which is its middle vertex and is unique in the tree."""
    return first + size // 2


@kernel
def _build_arc_tree(source: Floats, bond_count: int) -> Floats:
    arcs = np.zeros((2 * bond_count, _ARC_ROWS, 3))
    size = 2
    while size < 2 * bond_count:
        for first in range(0, bond_count, size):
            last, arc = min(first + size, bond_count), arcs[_get_arc_index(first, size)]
            centre = _ZERO
            for k in range(first, last + 1):
                centre = add(centre, scale(get_vertex(source, k), 1 / (last + 1 - first)))
            set_point(arc, _CENTRE, centre)
            radius = moment = 0.0
            for k in range(first, last + 1):
                tail = subtract(get_vertex(source, k), centre)
                head = subtract(get_vertex(source, k + 1 if k < last else first), centre)
                area, middle = scale(cross(tail, head), 0.5), scale(add(tail, head), 1 / 3)
                radius = max(radius, norm(tail))
                moment += norm(area) * (dot(tail, tail) + dot(tail, head) + dot(head, head)) / 6
                for i in range(3):
                    j = (i + 1) % 3
                    arc[_DIPOLE, i] += area[i]
                    arc[_DIAGONAL, i] += area[i] * middle[i]
                    arc[_OFF_DIAGONAL, i] += area[i] * middle[j] + area[j] * middle[i]
            set_point(arc, _EXTENT, (radius, 3 * moment / math.pi, 0.0))
        size *= 2
    return arcs


@inline
def _sum_target_rows(
    source: Floats, bond_count: int, arcs: Floats, tolerance: float, target: Floats, rows: Floats
) -> None:
    """Fill `rows` block by block, in single precision relative to each block's centre."""
    block = np.empty(_BLOCK_ROWS * _LANE_COUNT, np.float32)
    corners, selected = np.empty(bond_count + 1, np.int64), np.empty(bond_count, np.int64)
    arc_fraction = 0.1  # The fraction of the tolerance that one arc may use.
    for first in range(0, len(rows), _LANE_COUNT - 1):
        count = min(_LANE_COUNT - 1, len(rows) - first)
        centre, radius, max_squared_bond = _ZERO, 0.0, 1e-60
        for k in range(count + 1):
            centre = add(centre, scale(get_vertex(target, first + k), 1 / (count + 1)))
        for lane in range(_LANE_COUNT):
            start = subtract(get_vertex(target, first + min(lane, count)), centre)
            end = subtract(get_vertex(target, first + min(lane + 1, count)), centre)
            _set_lane(block, _START, lane, start)
            _set_lane(block, _END, lane, end)
            block[_OMEGA * _LANE_COUNT + lane] = block[_SOLID_ANGLE * _LANE_COUNT + lane] = 0
            radius = max(radius, dot(start, start))
            max_squared_bond = max(max_squared_bond, compute_squared_distance(start, end))
        ball, budget = (centre, math.sqrt(radius)), tolerance / math.sqrt(max_squared_bond)
        while True:
            chord_count, loop_count, bound = _choose_arcs(
                arcs, bond_count, ball, arc_fraction * budget, corners, selected
            )
            arc_fraction *= min(2.0, _TARGET_FRACTION * budget / (bound + 1e-300), 1 / arc_fraction)
            if bound <= budget:
                break
        _add_chords(block, source, corners[: chord_count + 1], centre)
        _add_loops(block, arcs, selected[:loop_count], centre)
        for k in range(count):
            change = (
                block[_SOLID_ANGLE * _LANE_COUNT + k + 1] - block[_SOLID_ANGLE * _LANE_COUNT + k]
            )
            rows[first + k] = block[_OMEGA * _LANE_COUNT + k] + change / (4 * math.pi)


@hot_inline
def _get_lane(block: Floats, row: int, lane: int) -> Vector:
    first = row * _LANE_COUNT + lane
    return block[first], block[first + _LANE_COUNT], block[first + 2 * _LANE_COUNT]


@hot_inline
def _set_lane(block: Floats, row: int, lane: int, value: Vector) -> None:
    first = row * _LANE_COUNT + lane
    block[first], block[first + _LANE_COUNT], block[first + 2 * _LANE_COUNT] = value


@hot_inline
def _to_float32(a: Vector) -> Any:
    return np.float32(a[0]), np.float32(a[1]), np.float32(a[2])


@hot_kernel
def _choose_arcs(
    arcs: Floats,
    bond_count: int,
    ball: tuple[Vector, float],
    max_bound: float,
    corners: Ints,
    selected: Ints,
) -> tuple[int, int, float]:
    """Cover the source with the longest arcs whose error bounds are under `max_bound`.

    Returns the chord count, the loop count and the sum of the bounds, for a unit bond in `ball`.
    """
    chord_count = loop_count = bond = corners[0] = 0
    bound = 0.0
    while bond < bond_count:
        size = bond & -bond if bond else 1 << int(math.log2(2 * bond_count - 1))
        while size > 1:
            arc = _get_arc_index(bond, size)
            middle = arcs[arc, _CENTRE, 0], arcs[arc, _CENTRE, 1], arcs[arc, _CENTRE, 2]
            radius, moment = arcs[arc, _EXTENT, 0], arcs[arc, _EXTENT, 1]
            distance = math.sqrt(compute_squared_distance(middle, ball[0])) - ball[1]
            falloff = distance**2 * (distance - radius) ** 3
            if distance > 1.5 * radius and moment < max_bound * falloff:
                selected[loop_count] = arc
                loop_count += 1
                bound += moment / falloff
                break
            size //= 2
        bond = min(bond + size, bond_count)
        chord_count += 1
        corners[chord_count] = bond
    return chord_count, loop_count, bound


@fast_kernel
def _add_chords(block: Floats, source: Floats, corners: Ints, centre: Vector) -> None:
    """Add the exact ω of each chord from one of `corners` to the next."""
    rounding, corner = (
        get_rounding_bound(block),
        _to_float32(subtract(get_vertex(source, 0), centre)),
    )
    for lane in range(_LANE_COUNT):
        _set_lane(block, _TO_START, lane, compute_direction(corner, _get_lane(block, _START, lane)))
        _set_lane(block, _TO_END, lane, compute_direction(corner, _get_lane(block, _END, lane)))
    for k in range(1, len(corners)):
        corner = _to_float32(subtract(get_vertex(source, corners[k]), centre))
        for lane in range(_LANE_COUNT):
            to_start = compute_direction(corner, _get_lane(block, _START, lane))
            to_end = compute_direction(corner, _get_lane(block, _END, lane))
            previous = _get_lane(block, _TO_START, lane), _get_lane(block, _TO_END, lane)
            omega = integrate_segment_pair(previous[0], previous[1], to_start, to_end, rounding)
            block[_OMEGA * _LANE_COUNT + lane] += omega
            _set_lane(block, _TO_START, lane, to_start)
            _set_lane(block, _TO_END, lane, to_end)


@fast_kernel
def _add_loops(block: Floats, arcs: Floats, selected: Ints, centre: Vector) -> None:
    """Add each loop's solid angle, S·R / R³ − 3 R·Q·R / R⁵, R running from a bond's start."""
    for index in selected:
        arc = arcs[index]
        middle, dipole = (
            _to_float32(subtract(get_point(arc, _CENTRE), centre)),
            _to_float32(get_point(arc, _DIPOLE)),
        )
        diagonal, off_diagonal = (
            _to_float32(get_point(arc, _DIAGONAL)),
            _to_float32(get_point(arc, _OFF_DIAGONAL)),
        )
        for lane in range(_LANE_COUNT):
            x, y, z = gap = subtract(middle, _get_lane(block, _START, lane))
            inverse = np.float32(1) / math.sqrt(dot(gap, gap))
            spread = dot(diagonal, (x * x, y * y, z * z)) + dot(off_diagonal, (x * y, y * z, z * x))
            terms = dot(dipole, gap) - np.float32(3) * spread * inverse * inverse
            block[_SOLID_ANGLE * _LANE_COUNT + lane] += terms * inverse * inverse * inverse
