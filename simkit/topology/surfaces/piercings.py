"""The points at which chains cross a surface.

Exact coordinates put beads on the surface and bonds through its edges and vertices. A chain is
therefore displaced by a tiny step in a generic direction, so that each crossing lies inside one
triangle. If this perturbation may have changed the result, the opposite one is tried as well, and
the result with fewer crossings is kept: touching a surface is not crossing it. Only such a marginal
chain can touch the ring itself, which is an error. If the two signed sums differ, the chain passes
the ring more closely than the perturbation resolves.
"""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from simkit.arrays import Floats, Ints
from simkit.errors import SimkitWarning
from simkit.frame.frame import Frame, PackedChains
from simkit.jit import hot_inline, hot_kernel, kernel
from simkit.parallel import map_ranges
from simkit.topology.geometry.contacts import check_no_contacts
from simkit.topology.geometry.triangle_grid import (
    TriangleGrid,
    are_boxes_overlapping,
    build_grid,
    locate_cell,
)
from simkit.topology.geometry.vectors import (
    Vector,
    add,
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

_PERTURBATION_PER_BOND = 1e-7
_PERTURBATION_DIRECTION = (0.3141592653589793, 0.5772156649015329, 0.7537447432861901)
_CONTOUR_TOLERANCE = 1e-9

# The columns of a piercing. The contour position is a fractional point index along the chain.
PARTNER, CONTOUR, SIGN = range(3)
# The values of `proximity`: whether the perturbation may have changed a partner's result, or did.
_CLEAR, _MARGINAL, _UNRESOLVED = range(3)


class CandidatePairs(NamedTuple):
    """Rings and the chains that may pierce them, by index and sorted by ring."""

    passive: Ints
    active: Ints
    images: Ints
    shifts: Floats
    starts: Ints

    @classmethod
    def from_pairs(
        cls, frame: Frame, passive: Ints, active: Ints, images: Ints
    ) -> "CandidatePairs":
        """Sort the pairs, and drop those whose passive chain is not a ring."""
        order = np.argsort(passive * len(frame.chain_ids) + active, kind="stable")
        order = order[passive[order] < frame.ring_count]
        passive, active, images = passive[order], active[order], images[order]
        starts = np.searchsorted(passive, np.arange(frame.ring_count + 1))
        return cls(passive, active, images, frame.compute_shifts(images), starts)


def find_piercings(
    frame: Frame,
    partners: CandidatePairs,
    pierce_rings: Callable[[int, int, Ints], Floats],
    beads_per_task: int,
    threads: int | None,
) -> Floats:
    """Find every piercing, ordered by partner and then along the contour.

    `pierce_rings(start, stop, proximity)` spans a range of rings and calls `pierce_disc` on each.

    Raises:
        SimkitError: If a chain touches a ring.
    """
    proximity = np.zeros(len(partners.active), np.int8)
    grain = 1 + beads_per_task * frame.ring_count // (1 + len(frame.positions))
    pieces = map_ranges(
        lambda a, b: pierce_rings(a, b, proximity), frame.ring_count, threads, grain
    )
    rows = np.flatnonzero(proximity != _CLEAR)
    check_no_contacts(frame, partners.passive[rows], partners.active[rows], partners.images[rows])
    if (is_unresolved := proximity == _UNRESOLVED).any():
        ends = frame.chain_ids[np.c_[partners.passive, partners.active][is_unresolved]]
        (a, b), *others = np.unique(np.sort(ends), axis=0)
        warnings.warn(
            f"chains {a} and {b} come within {_PERTURBATION_PER_BOND:g} bonds of each other, so "
            "whether one passes through the other is uncertain"
            + (f"; so do {len(others):,} more pairs" if others else ""),
            SimkitWarning,
            stacklevel=3,
        )
    return np.concatenate(pieces)


@kernel
def pierce_disc(
    frame: PackedChains,
    partners: CandidatePairs,
    ring: int,
    disc: tuple[Floats, Ints],
    piercings: Floats,
    count: int,
    proximity: Ints,
) -> tuple[Floats, int]:
    """Append the piercings of a ring's disc after the first `count` rows of `piercings`.

    Returns the array, which is reallocated if full, and the new count. Each partner's entry of
    `proximity` is set.
    """
    positions, offsets, ring_count = frame
    perturbation = _choose_perturbation(positions[offsets[ring] : offsets[ring + 1]])
    grid = build_grid(disc[0], disc[1], 4 * perturbation)
    for partner in range(partners.starts[ring], partners.starts[ring + 1]):
        active, shift = partners.active[partner], get_point(partners.shifts, partner)
        chain = positions[offsets[active] : offsets[active + 1]]
        while True:
            hit_count, proximity[partner] = _pierce_with_chain(
                grid, chain, active < ring_count, shift, perturbation, piercings[count:]
            )
            if hit_count >= 0:
                break
            piercings = _grow_rows(piercings, count)
        for row in range(count, count + hit_count):
            piercings[row, PARTNER] = partner
        count += hit_count
    return piercings, count


@kernel
def _grow_rows(rows: Floats, row_count: int) -> Floats:
    grown = np.empty((2 * len(rows) + 64, 3))
    for row in range(row_count):
        set_point(grown, row, get_point(rows, row))
    return grown


@kernel
def _choose_perturbation(ring: Floats) -> float:
    perimeter = 0.0
    for k in range(len(ring)):
        perimeter += norm(subtract(get_point(ring, k), get_point(ring, k - 1)))
    return _PERTURBATION_PER_BOND * (perimeter / len(ring) if perimeter > 0 else 1.0)


@hot_inline
def _pierce_with_chain(
    grid: TriangleGrid,
    chain: Floats,
    closed: bool,
    shift: Vector,
    perturbation: float,
    rows: Floats,
) -> tuple[int, int]:
    """Fill `rows` for one chain. Returns the count (−1 on overflow) and the proximity."""
    kept = kept_sum = 0
    proximity = _CLEAR
    for attempt in range(2):
        trial = rows[kept:]
        step = -perturbation if attempt else perturbation
        hit_count, signed, is_uncertain = _list_crossings(grid, chain, closed, shift, step, trial)
        if hit_count > len(trial):
            return -1, _CLEAR
        if attempt:
            proximity = _UNRESOLVED if closed and signed != kept_sum else _MARGINAL
        if not attempt or hit_count < kept:
            for k in range(hit_count):
                rows[k, CONTOUR], rows[k, SIGN] = trial[k, CONTOUR], trial[k, SIGN]
            kept, kept_sum = hit_count, signed
        if not is_uncertain:
            break
    return _drop_folds(rows[:kept]), proximity


@hot_kernel
def _list_crossings(
    grid: TriangleGrid,
    chain: Floats,
    closed: bool,
    shift: Vector,
    perturbation: float,
    rows: Floats,
) -> tuple[int, int, bool]:
    """List one chain's crossings. Returns their count and sum, and whether any was marginal."""
    displacement = scale(_PERTURBATION_DIRECTION, perturbation)
    offset = subtract(shift, grid.origin)
    shape, inverse_spacing, starts, members = (
        grid.shape,
        grid.inverse_spacing,
        grid.starts,
        grid.members,
    )
    hit_count = signed = 0
    is_uncertain = False
    end = add(add(get_point(chain, 0), offset), displacement)
    for bond in range(len(chain) if closed else len(chain) - 1):
        start = end
        end = add(
            add(get_point(chain, bond + 1 if bond + 1 < len(chain) else 0), offset), displacement
        )
        low, high = minimum(start, end), maximum(start, end)
        if not are_boxes_overlapping(low, high, (0.0, 0.0, 0.0), grid.extent):
            continue
        first, last = (
            locate_cell(low, inverse_spacing, shape),
            locate_cell(high, inverse_spacing, shape),
        )
        for i in range(first[0], last[0] + 1):
            for j in range(first[1], last[1] + 1):
                column = (i * shape[1] + j) * shape[2]
                for member in range(starts[column + first[2]], starts[column + last[2] + 1]):
                    t = np.uintp(members[member])
                    if not are_boxes_overlapping(
                        low, high, get_point(grid.lows, t), get_point(grid.highs, t)
                    ):
                        continue
                    # Two boxes may share several cells; only the lowest reports them.
                    x, y, z = locate_cell(
                        maximum(low, get_point(grid.lows, t)), inverse_spacing, shape
                    )
                    if x != i or y != j or member >= starts[column + z + 1]:
                        continue
                    sign, fraction, is_marginal = _intersect_triangle(
                        grid, t, start, end, displacement
                    )
                    is_uncertain |= is_marginal
                    if sign:
                        if hit_count < len(rows):
                            _insert_crossing(rows, hit_count, bond + fraction, sign)
                        hit_count += 1
                        signed += sign
    return hit_count, signed, is_uncertain


@hot_inline
def _intersect_triangle(
    grid: TriangleGrid, t: np.uintp, start: Vector, end: Vector, displacement: Vector
) -> tuple[int, float, bool]:
    """Intersect a bond with triangle `t`. Returns the sign or 0, the fraction, and `is_marginal`.

    The two triangles on an edge compute exactly opposite volumes for it, so no crossing is lost.
    """
    a = subtract(get_point(grid.vertices, grid.triangles[t, 0]), start)
    along, normal, margin = subtract(end, start), get_point(grid.normals, t), 4 * norm(displacement)
    before = -dot(a, normal)
    after = dot(subtract(end, get_point(grid.vertices, grid.triangles[t, 0])), normal)
    is_marginal = min(abs(before), abs(after)) <= margin
    if (before > 0) == (after > 0):
        return 0, 0.0, is_marginal
    sign = 1 if after > 0 else -1
    b = subtract(get_point(grid.vertices, grid.triangles[t, 1]), start)
    c = subtract(get_point(grid.vertices, grid.triangles[t, 2]), start)
    inside = True
    for tail, head in ((a, b), (b, c), (c, a)):
        volume = sign * dot(along, cross(tail, head))
        inside &= volume > 0
        is_marginal |= abs(volume) <= margin * norm(cross(along, subtract(head, tail)))
    fraction = (before - dot(displacement, normal)) / (before - after)
    return sign * inside, min(max(fraction, 0.0), 1.0), is_marginal


@hot_inline
def _insert_crossing(rows: Floats, row_count: int, contour: float, sign: int) -> None:
    """Add a crossing in contour order; one bond can cross several sheets."""
    while row_count and rows[row_count - 1, CONTOUR] > contour:
        rows[row_count, CONTOUR], rows[row_count, SIGN] = (
            rows[row_count - 1, CONTOUR],
            rows[row_count - 1, SIGN],
        )
        row_count -= 1
    rows[row_count, CONTOUR], rows[row_count, SIGN] = contour, sign


@hot_inline
def _drop_folds(rows: Floats) -> int:
    """Cancel opposite crossings at one position, where a flat surface is folded on itself."""
    kept = 0
    for k in range(len(rows)):
        contour, sign = rows[k, CONTOUR], rows[k, SIGN]
        if (
            kept
            and sign != rows[kept - 1, SIGN]
            and contour - rows[kept - 1, CONTOUR] < _CONTOUR_TOLERANCE
        ):
            kept -= 1
        else:
            rows[kept, CONTOUR], rows[kept, SIGN] = contour, sign
            kept += 1
    return kept
