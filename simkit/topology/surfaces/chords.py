"""Triangulations of a closed polygon by its own chords, of least or nearly least area.

Every vertex k but the first and the last is the middle corner of exactly one triangle,
(low[k], k, high[k]) with low[k] < k < high[k]. Those two arrays are the triangulation.
"""

import math

import numpy as np

from simkit.arrays import Bools, Floats, Ints
from simkit.jit import inline, kernel
from simkit.topology.geometry.vectors import (
    compute_squared_distance,
    compute_triangle_area,
    get_point,
)

# The exact algorithm is cubic. Above this many vertices it is solved patch by patch instead.
MAX_EXACT_VERTEX_COUNT = 256
_PATCH_SIZE = 128
_PASS_COUNT = 2
_LANES = 16
_INFINITY_BITS = np.float32(np.inf).view(np.int32)
# On a smooth curve few ears are strictly the smallest; the slack limits the number of rounds.
_EAR_SLACK = 1.1


@kernel
def clip_ears(points: Floats) -> tuple[Ints, Ints, Ints]:
    """Triangulate by cutting off, round after round, the ears smaller than their neighbours.

    Returns `low`, `high`, and for each vertex how many were cut off after it.
    """
    n = len(points)
    low, high = np.arange(-1, n - 1), np.arange(1, n + 1)
    ear = np.full(n, np.inf)
    rank = np.full(n, n)
    remaining = n - 2
    while remaining:
        k = high[0]
        while k < n - 1:
            ear[k] = compute_triangle_area(
                get_point(points, low[k]), get_point(points, k), get_point(points, high[k])
            )
            k = high[k]
        k = high[0]
        while k < n - 1:
            before, after = low[k], high[k]
            if ear[k] <= _EAR_SLACK * min(ear[before], ear[after]):
                high[before], low[after] = after, before
                remaining -= 1
                rank[k] = remaining
                after = high[after]
            k = after
    return low, high, rank


@kernel
def find_least_area_chords(points: Floats) -> tuple[Ints, Ints]:
    """Find the least-area triangulation: exactly for a short polygon, coarse to fine otherwise.

    The ears are restored in the reverse order of their removal, which doubles the polygon at each
    level. Each level is partitioned into patches, which are solved exactly.
    """
    low, high, rank = clip_ears(points)
    triangles = len(points) - 2
    patch = len(points) if len(points) <= MAX_EXACT_VERTEX_COUNT else _PATCH_SIZE
    tables = np.empty((2, patch, patch + _LANES), np.float32)
    on_seam = np.zeros(len(points), np.bool_)
    level = 0
    while triangles >> level > patch - 2:
        level += 1
    while level >= 0:
        triangle_count = triangles >> level
        for _ in range(1 if triangle_count <= patch - 2 else _PASS_COUNT):
            corners, bounds = _group_into_patches(
                points, low, high, rank, triangle_count, patch, on_seam
            )
            for p in range(len(bounds) - 1):
                root = _solve_patch(points, corners[bounds[p] : bounds[p + 1]], low, high, tables)
                on_seam[root] = True
        level -= 1
    return low, high


@kernel
def _group_into_patches(
    points: Floats,
    low: Ints,
    high: Ints,
    rank: Ints,
    triangle_count: int,
    patch: int,
    on_seam: Bools,
) -> tuple[Ints, Ints]:
    """Group the first `triangle_count` triangles into polygons of at most `patch` corners.

    Triangles merge across the previous pass's seams first, so that those are reconsidered, and then
    across long chords. New seams thus fall on short chords, where the choice matters least.
    """
    n = len(points)
    middles, priority = np.empty(triangle_count, np.int64), np.empty(triangle_count)
    count = 0
    for k in range(n):
        if rank[k] < triangle_count:
            chord = compute_squared_distance(get_point(points, high[k]), get_point(points, low[k]))
            middles[count] = k
            priority[count] = 1 / (1 + chord) - on_seam[k]
            on_seam[k] = False
            count += 1
    parents, size = np.arange(n), np.ones(n, np.int64)
    by_priority = np.argsort(priority)
    for index in range(triangle_count):
        k = middles[by_priority[index]]
        if high[k] - low[k] < n - 1:
            parent = low[k] if low[k] > 0 and high[low[k]] == high[k] else high[k]
            root = _find_root(parents, parent)
            if size[root] + size[k] <= patch - 2:
                parents[k] = root
                size[root] += size[k]
    corners, bounds = np.empty(3 * triangle_count, np.int64), np.zeros(triangle_count + 1, np.int64)
    next_slot = np.empty(n, np.int64)
    count = 0
    for index in range(triangle_count):
        k = middles[index]
        if parents[k] == k:
            next_slot[k], bounds[count + 1] = bounds[count] + 1, bounds[count] + size[k] + 2
            corners[bounds[count]], corners[bounds[count + 1] - 1] = low[k], high[k]
            count += 1
    for index in range(triangle_count):
        root = _find_root(parents, middles[index])
        corners[next_slot[root]] = middles[index]
        next_slot[root] += 1
    return corners, bounds[: count + 1]


@inline
def _find_root(parents: Ints, k: int) -> int:
    while parents[k] != k:
        parents[k] = parents[parents[k]]
        k = parents[k]
    return k


@kernel
def _solve_patch(points: Floats, corners: Ints, low: Ints, high: Ints, tables: Floats) -> int:
    """Triangulate the polygon on `corners` with least area, and return its root triangle.

    cost(i, j) = min over i < k < j of cost(i, k) + cost(k, j) + area(i, k, j).
    """
    n = len(corners)
    squared, min_cost = tables[0], tables[1]
    for i in range(n):
        for j in range(n + _LANES):
            squared[i, j], min_cost[i, j] = 0.0, np.inf
        for j in range(i):
            chord = compute_squared_distance(
                get_point(points, corners[i]), get_point(points, corners[j])
            )
            squared[i, j] = squared[j, i] = chord
        if i:
            min_cost[i, i - 1] = min_cost[i - 1, i] = 0.0
    for span in range(2, n):
        for first in range(n - span):
            start, end = np.uintp(first), np.uintp(first + span)
            # Positive floats order as their bits do, and an integer minimum vectorises. The loop
            # overruns to a whole vector, into entries that are still infinite.
            best = _INFINITY_BITS
            for step in range((span - 2 + _LANES) // _LANES * _LANES):
                cost = _compute_split_cost(
                    squared, min_cost, start, np.uintp(first + 1 + step), end
                )
                best = min(best, _to_bits(cost))
            min_cost[start, end] = min_cost[end, start] = _from_bits(best)
    queue = np.empty((n, 2), np.int64)
    queue[0, 0], queue[0, 1] = 0, n - 1
    queued = 1
    for head in range(n - 2):
        i, j = queue[head, 0], queue[head, 1]
        middle, best_cost = i + 1, np.inf
        for k in range(i + 1, j):
            cost = _compute_split_cost(squared, min_cost, i, k, j)
            if cost < best_cost:
                middle, best_cost = k, cost
        low[corners[middle]], high[corners[middle]] = corners[i], corners[j]
        queue[head, 0] = middle
        for i_next, j_next in ((i, middle), (middle, j)):
            queue[queued, 0], queue[queued, 1] = i_next, j_next
            queued += j_next - i_next > 1
    return corners[queue[0, 0]]


@inline
def _to_bits(value: float) -> np.int32:
    return np.float32(value).view(np.int32)


@inline
def _from_bits(bits: np.int32) -> np.float32:
    return np.int32(bits).view(np.float32)


@inline
def _compute_split_cost(
    squared: Floats, min_cost: Floats, i: int | np.uintp, k: int | np.uintp, j: int | np.uintp
) -> float:
    """Add the costs of the two sides and four times the triangle's area, by Heron's formula."""
    a, b, c = squared[i, k], squared[j, k], squared[i, j]
    excess = a + b - c
    return min_cost[i, k] + min_cost[j, k] + math.sqrt(abs(np.float32(4) * a * b - excess * excess))


@kernel
def list_chord_triangles(low: Ints, high: Ints) -> Ints:
    """List the triangles as rows of three vertices, oriented like the polygon."""
    triangles = np.empty((len(low) - 2, 3), np.int64)
    for k in range(1, len(low) - 1):
        triangles[k - 1, 0], triangles[k - 1, 1], triangles[k - 1, 2] = low[k], k, high[k]
    return triangles
