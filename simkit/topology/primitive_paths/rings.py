"""Kernels for rings: loosening rings that block each other, and finding what passes through one."""

from simkit.arrays import Floats, Ints
from simkit.jit import hot_kernel
from simkit.topology.geometry.vectors import (
    add,
    cross,
    dot,
    get_point,
    norm,
    scale,
    subtract,
)
from simkit.topology.primitive_paths.network import CHAIN, NEXT, PathNetwork
from simkit.topology.primitive_paths.obstacles import (
    get_triangle,
    intersect_triangle,
    move_node,
)
from simkit.topology.primitive_paths.segment_grid import (
    IMAGE,
    SEGMENT,
    SegmentGrid,
    find_segments_near,
    get_endpoints,
    get_result_endpoints,
)
from simkit.topology.primitive_paths.slide import measure_growth


@hot_kernel
def displace_nodes(
    grid: SegmentGrid,
    network: PathNetwork,
    nodes: Ints,
    steps: Floats,
    spare_lengths: Floats,
    self_entanglement: bool,
) -> None:
    """Move each of `nodes` by its row of `steps`, in units of the length of its two segments.

    A move is skipped if it would cross anything, use more than its chain's entry in
    `spare_lengths`, or overfill the grid.
    """
    for index in range(len(nodes)):
        node = nodes[index]
        a, b, c = get_triangle(network, node)
        chain, length = network.links[node, CHAIN], norm(subtract(b, a)) + norm(subtract(b, c))
        target = add(b, scale(get_point(steps, index), length))
        growth = measure_growth(a, b, c, target)
        is_allowed = growth <= spare_lengths[chain]
        if is_allowed and move_node(grid, network, node, target, self_entanglement):
            spare_lengths[chain] -= growth


@hot_kernel
def list_fan_piercings(grid: SegmentGrid, network: PathNetwork, nodes: Ints, rows: Ints) -> int:
    """List where linear chains pierce the fan of triangles that spans each ring of `nodes`.

    A row has the ring, the chain, its image and the sign. Returns the count, which may exceed the
    length of `rows`; the excess is not stored. Returns −1 if the grid's results overflow.
    """
    count = 0
    for node in nodes:
        ring = network.links[node, CHAIN]
        if network.heads[ring] == node or network.heads[ring] == network.links[node, NEXT]:
            continue
        a, (b, c) = get_point(network.nodes, network.heads[ring]), get_endpoints(network, node)
        normal = cross(subtract(b, a), subtract(c, a))
        nearby_count = find_segments_near(grid, network, a, b, c, ring)
        if nearby_count < 0:
            return -1
        for row in range(nearby_count):
            chain = network.links[grid.results[row, SEGMENT], CHAIN]
            p, q = get_result_endpoints(grid, network, row)
            if network.is_ring[chain] or intersect_triangle(a, b, c, p, q)[2] < 0:
                continue
            if count < len(rows):
                rows[count, 0], rows[count, 1] = ring, chain
                for axis in range(3):
                    rows[count, 2 + axis] = grid.results[row, IMAGE + axis]
                rows[count, 5] = 1 if dot(subtract(q, p), normal) > 0 else -1
            count += 1
    return count
