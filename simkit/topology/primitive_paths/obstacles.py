"""The segments that pierce the triangle of a node and its neighbours, or touch a segment."""

from typing import Any

import numpy as np

from simkit.arrays import Floats, Ints
from simkit.jit import hot_inline, hot_kernel, kernel
from simkit.topology.geometry.segments import are_segments_touching, is_segment_near_triangle
from simkit.topology.geometry.vectors import (
    Vector,
    add,
    compute_squared_distance,
    cross,
    dot,
    get_point,
    scale,
    set_point,
    subtract,
)
from simkit.topology.primitive_paths.network import (
    CHAIN,
    CONTACT_DISTANCE,
    NEXT,
    NO_NODE,
    PREVIOUS,
    PathNetwork,
)
from simkit.topology.primitive_paths.segment_grid import (
    IMAGE,
    SEGMENT,
    SegmentGrid,
    add_segment,
    count_covered_cells,
    find_segments_near,
    get_endpoints,
    get_result_endpoints,
    get_result_image,
    spans_period,
)

#: The columns of an obstacle: the piercing point's barycentric weights of the corners b and c, the
#: obstacle's row in `SegmentGrid.results`, and the point's fraction along the obstacle.
WEIGHT_B, WEIGHT_C, RESULT_ROW, FRACTION = range(4)


@hot_inline
def get_triangle(network: PathNetwork, node: int) -> tuple[Vector, Vector, Vector]:
    """Get the positions of the previous node, `node` and the next node."""
    before = get_point(network.nodes, network.links[node, PREVIOUS])
    position, after = get_endpoints(network, node)
    return before, position, after


@hot_inline
def _is_adjacent(grid: SegmentGrid, network: PathNetwork, row: int, start: int, end: int) -> bool:
    """Test whether the segment in `grid.results[row]` has the node `start` or `end`."""
    segment = grid.results[row, SEGMENT]
    following = network.links[segment, NEXT]
    shares_node = (segment == start) | (segment == end) | (following == start) | (following == end)
    return shares_node and get_result_image(grid, row) == (0, 0, 0)


@hot_inline
def intersect_triangle(
    a: Vector, b: Vector, c: Vector, p: Vector, q: Vector
) -> tuple[float, float, float]:
    """Intersect pq with triangle abc. Returns the weights of b and c and the fraction, or −1."""
    u, v, start, direction = subtract(b, a), subtract(c, a), subtract(p, a), subtract(q, p)
    normal, moment = cross(u, v), cross(start, direction)
    inverse = 1 / dot(direction, normal)
    weight_b, weight_c = -dot(moment, v) * inverse, dot(moment, u) * inverse
    fraction = -dot(start, normal) * inverse
    is_inside = (weight_b >= 0) & (weight_c >= 0) & (weight_b + weight_c <= 1)
    return weight_b, weight_c, fraction if is_inside & (0 <= fraction <= 1) else -1.0


@hot_kernel
def find_obstacles(
    grid: SegmentGrid, network: PathNetwork, node: int, self_entanglement: bool, obstacles: Floats
) -> tuple[int, int]:
    """List the segments that pierce the triangle of `node`.

    Returns their count, and the result of `find_segments_near` for that triangle.
    """
    a, b, c = get_triangle(network, node)
    before, after = network.links[node, PREVIOUS], network.links[node, NEXT]
    ignored_chain = NO_NODE if self_entanglement else network.links[node, CHAIN]
    candidate_count, count = find_segments_near(grid, network, a, b, c, ignored_chain), 0
    for row in range(candidate_count):
        p, q = get_result_endpoints(grid, network, row)
        weight_b, weight_c, fraction = intersect_triangle(a, b, c, p, q)
        if fraction >= 0 and not _is_adjacent(grid, network, row, before, after):
            obstacles[count, WEIGHT_B], obstacles[count, WEIGHT_C] = weight_b, weight_c
            obstacles[count, RESULT_ROW], obstacles[count, FRACTION] = row, fraction
            count += 1
    return count, candidate_count


@hot_inline
def has_clearance(
    grid: SegmentGrid, network: PathNetwork, count: int, node: int, start: Vector, end: Vector
) -> bool:
    """Test that a segment in the triangle of `node` touches none of `count` query results."""
    before, after = network.links[node, PREVIOUS], network.links[node, NEXT]
    for row in range(count):
        p, q = get_result_endpoints(grid, network, row)
        is_touching = are_segments_touching(start, end, p, q, CONTACT_DISTANCE)
        if is_touching and not _is_adjacent(grid, network, row, before, after):
            return False
    return True


@hot_inline
def locate_obstacle(a: Vector, b: Vector, c: Vector, obstacles: Floats, index: int) -> Vector:
    """Compute the point at which an obstacle pierces triangle abc."""
    towards_b = scale(subtract(b, a), obstacles[index, WEIGHT_B])
    return add(add(a, towards_b), scale(subtract(c, a), obstacles[index, WEIGHT_C]))


@hot_kernel
def find_touching_chains(
    grid: SegmentGrid, network: PathNetwork, nodes: Ints, self_entanglement: bool
) -> tuple[int, int]:
    """Find two chains that come within `CONTACT_DISTANCE`, or return `NO_NODE` twice."""
    links = network.links
    for node in nodes:
        if links[node, NEXT] == NO_NODE:
            continue
        a, b = get_endpoints(network, node)
        ignored_chain = NO_NODE if self_entanglement else links[node, CHAIN]
        for row in range(find_segments_near(grid, network, a, b, b, ignored_chain)):
            p, q = get_result_endpoints(grid, network, row)
            if _is_adjacent(grid, network, row, node, links[node, NEXT]):
                continue
            if are_segments_touching(a, b, p, q, CONTACT_DISTANCE):
                return links[node, CHAIN], links[grid.results[row, SEGMENT], CHAIN]
    return NO_NODE, NO_NODE


@hot_kernel
def find_nearest_obstacle(
    grid: SegmentGrid, network: PathNetwork, node: int, self_entanglement: bool, obstacles: Floats
) -> int:
    """Fill `obstacles` for an inner node, and return the index of the nearest one, or −1."""
    a, b, c = get_triangle(network, node)
    nearest, min_distance = -1, np.inf
    for k in range(find_obstacles(grid, network, node, self_entanglement, obstacles)[0]):
        distance = compute_squared_distance(b, locate_obstacle(a, b, c, obstacles, k))
        if distance < min_distance:
            nearest, min_distance = k, distance
    return nearest


@kernel
def find_partners(
    grid: SegmentGrid, network: PathNetwork, nodes: Ints, self_entanglement: bool, obstacles: Floats
) -> Ints:
    """Find the chain and image of the obstacle nearest to each node, shape (nodes, 4).

    The chain is `NO_NODE` for a chain's end, and for a node whose triangle nothing pierces.
    """
    partners = np.zeros((len(nodes), 4), np.int64)
    for index, node in enumerate(nodes):
        partners[index, 0] = NO_NODE
        if min(network.links[node, PREVIOUS], network.links[node, NEXT]) == NO_NODE:
            continue
        nearest = find_nearest_obstacle(grid, network, node, self_entanglement, obstacles)
        if nearest >= 0:
            row = int(obstacles[nearest, RESULT_ROW])
            partners[index, 0] = network.links[grid.results[row, SEGMENT], CHAIN]
            for axis in range(3):
                partners[index, 1 + axis] = grid.results[row, IMAGE + axis]
    return partners


@hot_kernel
def is_move_clear(
    grid: SegmentGrid,
    network: PathNetwork,
    node: int,
    target: Vector,
    ignored: tuple[Any, ...],
) -> bool:
    """Test whether the two segments of `node` meet nothing while it moves to `target`.

    The central image of the chain `ignored[0]` and all images of `ignored[1]` are no obstacles.
    """
    before, position, after = get_triangle(network, node)
    # The node's own images move too, so the swept region must not reach them.
    if spans_period(grid, before, position, after, target):
        return False
    for neighbour in (network.links[node, PREVIOUS], network.links[node, NEXT]):
        pivot = get_point(network.nodes, neighbour)
        count = find_segments_near(grid, network, pivot, position, target, ignored[0])
        if count < 0:
            return False
        for row in range(count):
            is_ignored = network.links[grid.results[row, SEGMENT], CHAIN] == ignored[1]
            if is_ignored or _is_adjacent(grid, network, row, neighbour, node):
                continue
            p, q = get_result_endpoints(grid, network, row)
            if is_segment_near_triangle(p, q, pivot, position, target, CONTACT_DISTANCE):
                return False
    return True


@hot_kernel
def move_node(
    grid: SegmentGrid, network: PathNetwork, node: int, target: Vector, self_entanglement: bool
) -> bool:
    """Move an inner node to `target`, unless it would cross anything or overfill the grid."""
    a, _, c = get_triangle(network, node)
    entry_count = grid.entry_count[0] + 2 * count_covered_cells(grid.to_cells, a, target, c)
    ignored = (
        NO_NODE if self_entanglement else np.int64(network.links[node, CHAIN]),
        np.int64(NO_NODE),
    )
    if entry_count > len(grid.entries) or not is_move_clear(grid, network, node, target, ignored):
        return False
    set_point(network.nodes, node, target)
    add_segment(grid, network, network.links[node, PREVIOUS])
    add_segment(grid, network, node)
    return True
