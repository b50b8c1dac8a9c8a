"""Diagram simplification by pass moves, and the splitting of connected sums into factors.

A strand that passes only over (or only under) the rest of a diagram can be rerouted along any path
between its ends; a shortest path through the faces is used. The Reidemeister moves are special
cases. A random choice among equally short paths keeps the diagram changing when no single move
removes a crossing. The choices are seeded, so the result is reproducible.
"""

import numpy as np

from simkit.arrays import Ints
from simkit.jit import inline, kernel
from simkit.topology.knots.darts import LEAVING, OVER, get_next_dart, join_darts

# Indices into `state`: the random generator, and the depth at which the next search starts.
_RANDOM_STATE, _BASE_DEPTH = range(2)
_LARGE_CROSSING_COUNT = 2000


@kernel
def simplify_diagram(mate: Ints, sign: Ints, max_stalled_sweeps: int) -> tuple[Ints, Ints]:
    """Simplify until `max_stalled_sweeps` consecutive sweeps remove no crossing.

    The result is the disjoint union of the factors' diagrams. For any `max_stalled_sweeps`, it has
    no kink and no visible connected sum.
    """
    depth, queue = np.full(len(mate), 0, np.int64), np.empty(len(mate) + 1, np.int64)
    strand, state = np.empty(len(sign), np.int64), np.full(2, 1, np.int64)
    stalled_sweeps = 0
    while len(sign):
        reroute, moved = stalled_sweeps < max_stalled_sweeps, False
        for dart in range(len(mate)):
            if dart & LEAVING and mate[dart] >= 0 and (dart ^ mate[dart]) & OVER:
                moved |= _apply_pass_move(mate, sign, dart, reroute, strand, depth, queue, state)
        before = len(sign)
        mate, sign = _compact_diagram(mate, sign, queue)
        # A very large diagram loses a few crossings in each of very many sweeps, so ignore small
        # gains.
        negligible_gain = (before // _LARGE_CROSSING_COUNT) ** 2
        if before - len(sign) > negligible_gain or _split_connected_sums(mate, sign):
            stalled_sweeps = 0
        elif moved:
            stalled_sweeps += 1 + negligible_gain
        else:
            break
    return mate, sign


@inline
def _remove_crossing(mate: Ints, crossing: int) -> None:
    for entering in range(4 * crossing, 4 * crossing + 2):
        join_darts(mate, mate[entering], mate[entering | LEAVING])
    for dart in range(4 * crossing, 4 * crossing + 4):
        mate[dart] = -1


@inline
def _apply_pass_move(
    mate: Ints,
    sign: Ints,
    start: int,
    reroute: bool,
    strand: Ints,
    depth: Ints,
    queue: Ints,
    state: Ints,
) -> bool:
    """Reroute the strand that leaves at `start` and stays on the opposite level, if possible."""
    end, length = mate[start], 0
    level = end & OVER
    loop = -1
    while end & OVER == level and loop < 0:
        strand[length] = end >> 2
        length += 1
        if end >> 2 == start >> 2:
            loop = 0
        end = mate[end | LEAVING]
    for k in range(length):
        if loop < 0 and strand[k] == end >> 2:
            loop = k
    if loop < 0 and (length == 1 or not reroute):
        return False
    for k in range(max(loop, 0), length):
        _remove_crossing(mate, strand[k])
    # A strand that crosses its own end is a loop above or below all others, and is removed.
    if loop < 0:
        mate[start], mate[end] = start, end
        steps = _find_shortest_route(mate, sign, start, end, depth, queue, state)
        _insert_strand(mate, sign, start, end, level, strand, queue, steps)
    return True


@inline
def _find_shortest_route(
    mate: Ints, sign: Ints, start: int, end: int, depth: Ints, queue: Ints, state: Ints
) -> int:
    """Store in `queue` the darts whose edges a shortest route crosses, and return their count.

    A breadth-first search from the free end `end` assigns a depth to the darts of each face. Depths
    increase from one search to the next, so those below the base depth are stale and need no reset.
    """
    base_depth = state[_BASE_DEPTH]
    queue[0], head, tail = end, 0, 1
    level, level_stop = base_depth, 1
    while depth[start] < base_depth:
        if head == level_stop:
            level, level_stop = level + 1, tail
        dart = queue[head]
        head += 1
        while depth[dart] < base_depth:
            depth[dart] = level
            queue[tail] = mate[dart]
            tail += depth[mate[dart]] < base_depth
            dart = get_next_dart(mate, sign, dart)
    state[_BASE_DEPTH] = level + 1
    entry = start
    for step in range(level - base_depth):
        dart, choices = entry, 0
        while True:
            if depth[mate[dart]] == level - step - 1:
                choices += 1
                if choices == 1 or _draw_integer(state, choices) == 0:
                    queue[step] = dart
            dart = get_next_dart(mate, sign, dart)
            if dart == entry:
                break
        entry = mate[queue[step]]
    return level - base_depth


@inline
def _draw_integer(state: Ints, count: int) -> int:
    """Draw an integer below `count` from the Lehmer generator MINSTD."""
    state[_RANDOM_STATE] = state[_RANDOM_STATE] * 48271 % 2147483647
    return state[_RANDOM_STATE] * count >> 31


@inline
def _insert_strand(
    mate: Ints,
    sign: Ints,
    start: int,
    end: int,
    level: int,
    free_crossings: Ints,
    route: Ints,
    steps: int,
) -> None:
    """Join `start` to `end` across the route's edges, each from right to left."""
    for step in range(steps):
        dart, crossing = route[step], free_crossings[step]
        forward = dart & LEAVING != 0
        tail, head = (dart, mate[dart]) if forward else (mate[dart], dart)
        strand_dart = 4 * crossing + level
        sign[crossing] = -1 if forward == (level == OVER) else 1
        join_darts(mate, tail, strand_dart ^ OVER)
        join_darts(mate, strand_dart ^ OVER | LEAVING, head)
        join_darts(mate, start, strand_dart)
        start = strand_dart | LEAVING
    join_darts(mate, start, end)


@kernel
def _compact_diagram(mate: Ints, sign: Ints, renumbered: Ints) -> tuple[Ints, Ints]:
    count = 0
    for crossing in range(len(sign)):
        renumbered[crossing], sign[count] = count, sign[crossing]
        count += mate[4 * crossing] >= 0
    for dart in range(len(mate)):
        other = mate[dart]
        if other >= 0:
            mate[4 * renumbered[dart >> 2] + (dart & 3)] = 4 * renumbered[other >> 2] + (other & 3)
    return mate[: 4 * count], sign[:count]


@kernel
def _split_connected_sums(mate: Ints, sign: Ints) -> bool:
    """Cut and reclose each pair of edges that two faces share. Return whether there was one."""
    face = np.full(len(mate), -1, np.int64)  # A face is identified by its lowest dart.
    for first in range(len(mate)):
        dart = first
        while face[dart] < 0:
            face[dart] = first
            dart = get_next_dart(mate, sign, dart)
    border, changed = np.full(len(mate), -1, np.int64), np.full(len(mate), 0, np.int64)
    any_cut = False
    for first in range(len(mate)):
        dart = first
        while face[first] == first and not changed[first]:
            neighbour = face[mate[dart]]
            earlier = border[neighbour]
            if earlier >= 0 and face[earlier] == first and not changed[neighbour]:
                across = mate[dart]
                join_darts(mate, dart, mate[earlier])
                join_darts(mate, earlier, across)
                changed[first] = changed[neighbour] = any_cut = True
            border[neighbour] = dart
            dart = get_next_dart(mate, sign, dart)
            if dart == first:
                break
    return any_cut
