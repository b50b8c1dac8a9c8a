"""A spatial index of a polygon's segments: bounding boxes, grouped along the chain.

`boxes[group, bound, member]` holds three lower and then three upper bounds. Groups of 32 segments
come first, followed by groups of 32 of those groups. One group takes a few vector instructions.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from simkit.arrays import Floats, Ints
from simkit.jit import inline, kernel
from simkit.topology.geometry.vectors import Vector, get_point, maximum, minimum

_GROUP_SIZE = 32


@inline
def _count_groups(count: int) -> int:
    return (count + _GROUP_SIZE - 1) // _GROUP_SIZE


@kernel
def build_segment_boxes(points: Floats, following: Ints) -> Floats:
    """Build the index of the segments from each point k to the point `following[k]`."""
    group_count = _count_groups(len(points))
    boxes = np.empty((group_count + _count_groups(group_count), 6, _GROUP_SIZE))
    for group in range(len(boxes)):
        for axis in range(3):
            for member in range(_GROUP_SIZE):
                boxes[group, axis, member], boxes[group, 3 + axis, member] = np.inf, -np.inf
    for segment in range(len(points)):
        set_box(boxes, points, segment, following[segment])
    return boxes


@inline
def set_box(boxes: Floats, points: Floats, segment: int, end: int) -> None:
    """Record that `segment` now runs to the point `end`."""
    group, member = segment // _GROUP_SIZE, segment % _GROUP_SIZE
    parent, slot = _count_groups(len(points)) + group // _GROUP_SIZE, group % _GROUP_SIZE
    low = minimum(get_point(points, segment), get_point(points, end))
    high = maximum(get_point(points, segment), get_point(points, end))
    for axis in range(3):
        boxes[group, axis, member], boxes[group, 3 + axis, member] = low[axis], high[axis]
        boxes[parent, axis, slot] = min(boxes[parent, axis, slot], low[axis])
        boxes[parent, 3 + axis, slot] = max(boxes[parent, 3 + axis, slot], high[axis])


@inline
def clear_box(boxes: Floats, segment: int) -> None:
    """Remove `segment` from the index."""
    boxes[segment // _GROUP_SIZE, 0, segment % _GROUP_SIZE] = np.inf


@inline
def _compute_overlap_mask(boxes: Floats, group: int, low: Vector, high: Vector) -> int:
    bits = 0
    for member in range(_GROUP_SIZE):
        overlaps = True
        for axis in range(3):
            overlaps &= boxes[group, axis, member] <= high[axis]
            overlaps &= boxes[group, 3 + axis, member] >= low[axis]
        bits |= overlaps << member
    return bits


@inline
def _mask_segments_before(segment: int, group: int) -> int:
    return (1 << min(max(segment - group * _GROUP_SIZE, 0), _GROUP_SIZE)) - 1


@inline
def find_nearby_segments(
    boxes: Floats, low: Vector, high: Vector, skip: tuple[int, int], results: Ints
) -> int:
    """Find the segments whose boxes overlap the box (`low`, `high`), except in `range(*skip)`.

    Writes their indices to `results`, which must have one entry per segment. Returns the count.
    """
    count, group_count = 0, _count_groups(len(results))
    for parent in range(len(boxes) - group_count):
        near_groups = _compute_overlap_mask(boxes, group_count + parent, low, high)
        while near_groups:
            group = parent * _GROUP_SIZE + trailing_zeros(near_groups)
            near_groups &= near_groups - 1
            members = _compute_overlap_mask(boxes, group, low, high)
            members &= _mask_segments_before(skip[0], group) | ~_mask_segments_before(
                skip[1], group
            )
            while members:
                results[count] = group * _GROUP_SIZE + trailing_zeros(members)
                members &= members - 1
                count += 1
    return count
