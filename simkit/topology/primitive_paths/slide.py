"""Sliding of nodes along straight obstacles, which a sweep within one plane cannot do."""

from simkit.arrays import Floats, Ints
from simkit.jit import hot_inline, hot_kernel
from simkit.topology.geometry.vectors import Vector, add, cross, dot, norm, scale, subtract
from simkit.topology.primitive_paths.network import NEXT, NO_NODE, PREVIOUS, PathNetwork
from simkit.topology.primitive_paths.obstacles import (
    FRACTION,
    RESULT_ROW,
    find_nearest_obstacle,
    get_triangle,
    move_node,
)
from simkit.topology.primitive_paths.segment_grid import SegmentGrid, get_result_endpoints
from simkit.topology.primitive_paths.sweep import KINK_DIAMETER, STANDOFF


@hot_kernel
def slide_nodes(
    grid: SegmentGrid, network: PathNetwork, nodes: Ints, self_entanglement: bool, obstacles: Floats
) -> int:
    """Slide each node that rests on a straight obstacle to its best position; count the moves.

    A node at a kink of its obstacle stays, since there the two paths are hooked into each other.
    """
    move_count = 0
    for node in nodes:
        if min(network.links[node, PREVIOUS], network.links[node, NEXT]) == NO_NODE:
            continue
        nearest = find_nearest_obstacle(grid, network, node, self_entanglement, obstacles)
        if nearest < 0:
            continue
        a, b, c = get_triangle(network, node)
        p, q = get_result_endpoints(grid, network, int(obstacles[nearest, RESULT_ROW]))
        length = norm(subtract(q, p))
        axis, current = scale(subtract(q, p), 1 / length), obstacles[nearest, FRACTION] * length
        if min(current, length - current) < KINK_DIAMETER:
            continue
        best = min(max(_find_shortest_passage(a, c, p, axis), STANDOFF), length - STANDOFF)
        target = add(b, scale(axis, best - current))
        if measure_growth(a, b, c, target) < -STANDOFF:
            move_count += move_node(grid, network, node, target, self_entanglement)
    return move_count


@hot_inline
def measure_growth(a: Vector, b: Vector, c: Vector, target: Vector) -> float:
    """Compute the change in the length of the path abc when b moves to `target`."""
    before = norm(subtract(b, a)) + norm(subtract(b, c))
    return norm(subtract(target, a)) + norm(subtract(target, c)) - before


@hot_inline
def _find_shortest_passage(a: Vector, c: Vector, origin: Vector, axis: Vector) -> float:
    """Find the coordinate along a line at which the shortest path from a to c via it touches it.

    With a and c rotated about the line into one plane, on opposite sides, that path is straight.
    """
    from_a, from_c = subtract(a, origin), subtract(c, origin)
    distance_a, distance_c = norm(cross(from_a, axis)), norm(cross(from_c, axis))
    total = dot(from_a, axis) * distance_c + dot(from_c, axis) * distance_a
    return total / (distance_a + distance_c)
