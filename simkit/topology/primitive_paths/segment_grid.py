"""A hashed grid of path segments over all periodic images, to which moved segments are added.

A segment has an entry in each cell that its bounding box covers. Entries are never removed: a
query reads the segment's current position, so an outdated entry or a hash collision only yields
one more real segment to test.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from simkit.arrays import Bools, Floats, Ints
from simkit.errors import SimkitError
from simkit.frame.box import compute_component
from simkit.jit import hot_inline, hot_kernel
from simkit.topology.geometry.triangle_grid import Cell, are_boxes_overlapping
from simkit.topology.geometry.vectors import (
    Vector,
    add,
    compute_bounding_box,
    get_point,
    maximum,
    minimum,
    norm,
    subtract,
)
from simkit.topology.primitive_paths.network import (
    CHAIN,
    CONTACT_DISTANCE,
    NEXT,
    NO_NODE,
    PathNetwork,
)

MAX_ENTRY_COUNT = 200_000_000
#: The columns of an entry and of a query's result: the segment, and then its three image indices.
SEGMENT, IMAGE = 0, 1
_NEXT_ENTRY = 4
_CELL_WIDTH_PER_SEGMENT_LENGTH = 1.6
_MAX_MEAN_CELLS_PER_SEGMENT = 8
_MIN_ENTRY_COUNT = 1024
_HASH_X, _HASH_Y = 73_856_093, 19_349_663


class SegmentGrid(NamedTuple):
    """The grid.

    Attributes:
        to_cells: The matrix that converts a position to cell coordinates, shape (3, 3).
        periods: The box's edge vectors as rows, shape (3, 3).
        shape: The number of cells per period along each edge, or 0 if it is not periodic.
        buckets: The first entry of each hash bucket, or −1. The length is a power of two.
        entries: Each entry's segment, the image of its cell, and the next entry, shape (size, 5).
        entry_count: The number of entries in use, shape (1,).
        results: The segments and images that the last query found, shape (size, 4).
        result_rows: For each segment, the row of `results` in which it was last listed.
    """

    to_cells: Floats
    periods: Floats
    shape: Ints
    buckets: Ints
    entries: Ints
    entry_count: Ints
    results: Ints
    result_rows: Ints


def build_segment_grid(
    network: PathNetwork, nodes: Ints, periods: Floats, is_periodic: Bools, spare_count: int = 0
) -> SegmentGrid:
    """Index the segments that start at `nodes`, with space for `spare_count` more entries."""
    inverse = np.linalg.inv(periods)
    widths = 1 / np.linalg.norm(inverse, axis=0)
    cell_width = max(1.0, _CELL_WIDTH_PER_SEGMENT_LENGTH * _measure_mean_length(network, nodes))
    while True:
        divisions = np.where(is_periodic, np.maximum(widths // cell_width, 1), widths / cell_width)
        to_cells, shape = inverse * divisions, np.where(is_periodic, divisions, 0).astype(np.int64)
        count = _count_entries(network, nodes, to_cells)
        is_coarsest = shape.max() == 1 and count > 8 * _MAX_MEAN_CELLS_PER_SEGMENT * len(nodes)
        if count <= _MAX_MEAN_CELLS_PER_SEGMENT * len(nodes) or is_coarsest or cell_width > 1e9:
            break
        cell_width *= 1.5
    if count + spare_count > MAX_ENTRY_COUNT:
        raise SimkitError(
            f"the paths cover {count + spare_count:.3g} grid cells, over the limit of "
            f"{MAX_ENTRY_COUNT:,}; is the box in the units of the coordinates?"
        )
    size = 2 * int(count) + spare_count + _MIN_ENTRY_COUNT
    grid = SegmentGrid(
        to_cells,
        periods,
        shape,
        np.full(1 << int(count + 1).bit_length(), -1, np.int32),
        np.empty((size, 5), np.int32),
        np.zeros(1, np.int64),
        np.empty((size, 4), np.int32),
        np.zeros(len(network.nodes), np.int32),
    )
    _add_segments(grid, network, nodes)
    return grid


@hot_kernel
def _measure_mean_length(network: PathNetwork, nodes: Ints) -> float:
    total = 0.0
    for node in nodes:
        if network.links[node, NEXT] != NO_NODE:
            start, end = get_endpoints(network, node)
            total += norm(subtract(end, start))
    return total / max(len(nodes), 1)


@hot_kernel
def _count_entries(network: PathNetwork, nodes: Ints, to_cells: Floats) -> float:
    total = 0.0
    for node in nodes:
        if network.links[node, NEXT] != NO_NODE:
            start, end = get_endpoints(network, node)
            total += count_covered_cells(to_cells, start, end, end)
    return total


@hot_kernel
def _add_segments(grid: SegmentGrid, network: PathNetwork, nodes: Ints) -> None:
    for node in nodes:
        if network.links[node, NEXT] != NO_NODE:
            add_segment(grid, network, node)


@hot_inline
def get_endpoints(network: PathNetwork, segment: int) -> tuple[Vector, Vector]:
    return get_point(network.nodes, segment), get_point(network.nodes, network.links[segment, NEXT])


@hot_inline
def _transform(vector: Vector, matrix: Floats) -> Vector:
    x, y, z = vector
    return (
        compute_component(x, y, z, matrix, 0),
        compute_component(x, y, z, matrix, 1),
        compute_component(x, y, z, matrix, 2),
    )


@hot_inline
def _floor_vector(vector: Vector) -> Cell:
    return math.floor(vector[0]), math.floor(vector[1]), math.floor(vector[2])


@hot_inline
def _find_cell_range(to_cells: Floats, a: Vector, b: Vector, c: Vector) -> tuple[Cell, Cell]:
    """Find the first and last unwrapped cell of the padded bounding box of three points."""
    a, b, c = _transform(a, to_cells), _transform(b, to_cells), _transform(c, to_cells)
    low, high = compute_bounding_box(a, b, c, CONTACT_DISTANCE)
    return _floor_vector(low), _floor_vector(high)


@hot_inline
def count_covered_cells(to_cells: Floats, a: Vector, b: Vector, c: Vector) -> float:
    """Count the cells that the bounding box of three points covers."""
    first, last = _find_cell_range(to_cells, a, b, c)
    return (last[0] - first[0] + 1.0) * (last[1] - first[1] + 1.0) * (last[2] - first[2] + 1.0)


@hot_inline
def spans_period(grid: SegmentGrid, a: Vector, b: Vector, c: Vector, d: Vector) -> bool:
    """Test whether four points extend over a whole period along any periodic edge."""
    a, b = _transform(a, grid.to_cells), _transform(b, grid.to_cells)
    c, d = _transform(c, grid.to_cells), _transform(d, grid.to_cells)
    low, high = compute_bounding_box(a, b, c, 0.0)
    x, y, z = subtract(maximum(high, d), minimum(low, d))
    return 0 < grid.shape[0] <= x or 0 < grid.shape[1] <= y or 0 < grid.shape[2] <= z


@hot_inline
def _wrap_cell(index: int, count: int) -> tuple[int, int]:
    """Split an unwrapped cell index into the image and the index within the period."""
    image = math.floor((index + 0.5) / count) if count else 0
    return image, index - image * count


@hot_inline
def _hash_cell(grid: SegmentGrid, x: int, y: int, z: int) -> np.uintp:
    return np.uintp((x * _HASH_X + y * _HASH_Y + z) & (len(grid.buckets) - 1))


@hot_kernel
def add_segment(grid: SegmentGrid, network: PathNetwork, segment: int) -> None:
    """Add entries for a segment's current position. The caller ensures that they fit."""
    start, end = get_endpoints(network, segment)
    first, last = _find_cell_range(grid.to_cells, start, end, end)
    entries, entry = grid.entries, np.uintp(grid.entry_count[0])
    for i in range(first[0], last[0] + 1):
        image_x, x = _wrap_cell(i, grid.shape[0])
        for j in range(first[1], last[1] + 1):
            image_y, y = _wrap_cell(j, grid.shape[1])
            for k in range(first[2], last[2] + 1):
                image_z, z = _wrap_cell(k, grid.shape[2])
                bucket = _hash_cell(grid, x, y, z)
                entries[entry, SEGMENT], entries[entry, _NEXT_ENTRY] = segment, grid.buckets[bucket]
                entries[entry, IMAGE], entries[entry, IMAGE + 1] = image_x, image_y
                entries[entry, IMAGE + 2] = image_z
                grid.buckets[bucket] = entry
                entry += np.uintp(1)
    grid.entry_count[0] = entry


@hot_inline
def get_result_image(grid: SegmentGrid, row: int) -> Cell:
    results = grid.results
    return int(results[row, IMAGE]), int(results[row, IMAGE + 1]), int(results[row, IMAGE + 2])


@hot_inline
def _get_image_endpoints(
    grid: SegmentGrid, network: PathNetwork, segment: Any, image: Cell
) -> tuple[Vector, Vector]:
    shift = _transform((float(image[0]), float(image[1]), float(image[2])), grid.periods)
    start, end = get_endpoints(network, segment)
    return add(start, shift), add(end, shift)


@hot_inline
def get_result_endpoints(
    grid: SegmentGrid, network: PathNetwork, row: int
) -> tuple[Vector, Vector]:
    """Get the endpoints of the segment in `grid.results[row]`, moved to its image."""
    segment = grid.results[row, SEGMENT]
    return _get_image_endpoints(grid, network, segment, get_result_image(grid, row))


@hot_kernel
def find_segments_near(
    grid: SegmentGrid, network: PathNetwork, a: Vector, b: Vector, c: Vector, ignored_chain: int
) -> int:
    """List in `grid.results` the segments whose boxes overlap that of triangle abc.

    The central image of `ignored_chain` is skipped. A segment may be listed more than once.
    Returns the count, or −1 if `grid.results` is too short.
    """
    low, high = compute_bounding_box(a, b, c, CONTACT_DISTANCE)
    first, last = _find_cell_range(grid.to_cells, a, b, c)
    entries, results, links, count = grid.entries, grid.results, network.links, 0
    for i in range(first[0], last[0] + 1):
        image_x, x = _wrap_cell(i, grid.shape[0])
        for j in range(first[1], last[1] + 1):
            image_y, y = _wrap_cell(j, grid.shape[1])
            for k in range(first[2], last[2] + 1):
                image_z, z = _wrap_cell(k, grid.shape[2])
                following = grid.buckets[_hash_cell(grid, x, y, z)]
                while following >= 0:
                    entry = np.uintp(following)
                    segment, following = (
                        np.uintp(entries[entry, SEGMENT]),
                        entries[entry, _NEXT_ENTRY],
                    )
                    image = (
                        image_x - entries[entry, IMAGE],
                        image_y - entries[entry, IMAGE + 1],
                        image_z - entries[entry, IMAGE + 2],
                    )
                    chain = links[segment, CHAIN]
                    if chain == NO_NODE or (chain == ignored_chain and image == (0, 0, 0)):
                        continue
                    p, q = _get_image_endpoints(grid, network, segment, image)
                    if not are_boxes_overlapping(low, high, minimum(p, q), maximum(p, q)):
                        continue
                    row = grid.result_rows[segment]
                    is_listed = row < count and results[row, SEGMENT] == segment
                    if is_listed and get_result_image(grid, row) == image:
                        continue
                    if count == len(results):
                        return -1
                    results[count, SEGMENT], grid.result_rows[segment] = segment, count
                    results[count, IMAGE], results[count, IMAGE + 1] = image[0], image[1]
                    results[count, IMAGE + 2] = image[2]
                    count += 1
    return count
