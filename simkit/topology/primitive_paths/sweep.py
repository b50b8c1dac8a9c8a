"""One sweep over the nodes, which shortens each path without a crossing.

A node b with the neighbours a and c is replaced by the convex hull of the points at which other
segments pierce the triangle abc. The new path lies inside that triangle and encloses every such
point, so it is shorter and passes through nothing. If there is no such point, b is removed.
No move brings two segments within `CONTACT_DISTANCE`, so rounding never decides a crossing.
"""

from simkit.arrays import Floats, Ints
from simkit.jit import hot_inline, hot_kernel
from simkit.topology.geometry.vectors import (
    Vector,
    add,
    compute_squared_distance,
    cross,
    dot,
    get_point,
    norm,
    normalise,
    scale,
    set_point,
    subtract,
)
from simkit.topology.primitive_paths.network import (
    BEAD,
    CHAIN,
    NEXT,
    NO_NODE,
    PREVIOUS,
    PathNetwork,
    count_beads_along,
    insert_node,
    remove_node,
)
from simkit.topology.primitive_paths.obstacles import (
    FRACTION,
    RESULT_ROW,
    WEIGHT_B,
    WEIGHT_C,
    find_obstacles,
    get_triangle,
    has_clearance,
    locate_obstacle,
)
from simkit.topology.primitive_paths.segment_grid import (
    IMAGE,
    SEGMENT,
    SegmentGrid,
    add_segment,
    count_covered_cells,
    get_result_endpoints,
)

#: The distance, in bond lengths, at which a path passes an obstacle.
STANDOFF = 0.002
#: Consecutive nodes with one partner that are closer than this, in bond lengths, are one kink.
#: Each of the two chains keeps its stand-off, and stops within one more of its shortest path.
KINK_DIAMETER = 4 * STANDOFF
#: The columns of a collapsed ring after its position: the linear chain on which it collapsed or
#: `NO_NODE`, that chain's bead index, the sign of its passage through the ring, and its image.
HOLDER, HOLDER_BEAD, HOLDER_SIGN, HOLDER_IMAGE, COLLAPSED_COLUMN_COUNT = 3, 4, 5, 6, 9


@hot_kernel
def sweep_nodes(
    grid: SegmentGrid,
    network: PathNetwork,
    nodes: Ints,
    max_chord: float,
    self_entanglement: bool,
    workspace: tuple[Floats, Floats],
    collapsed: Floats,
) -> tuple[int, int, int]:
    """Shorten the path at each of `nodes` whose chord ac is at most `max_chord` long.

    A node is moved only if that gains more than `STANDOFF` in length. `workspace` has an array of
    obstacles and one of hull vertices. Returns the number of nodes visited (fewer than all if the
    grid is full), of moves, and of nodes deferred for their chord's length.
    """
    obstacles, hull = workspace
    links, move_count, deferred_count = network.links, 0, 0
    for index, node in enumerate(nodes):
        chain, before, after = links[node, CHAIN], links[node, PREVIOUS], links[node, NEXT]
        if min(chain, before, after) == NO_NODE:
            continue
        a, b, c = get_triangle(network, node)
        if compute_squared_distance(a, c) > max_chord * max_chord:
            deferred_count += 1
            continue
        count, nearby_count = find_obstacles(grid, network, node, self_entanglement, obstacles)
        max_new_entries = (count + 2) * count_covered_cells(grid.to_cells, a, b, c)
        if nearby_count < 0 or grid.entry_count[0] + max_new_entries > len(grid.entries):
            return index, move_count, deferred_count
        is_triangle = network.is_ring[chain] and network.node_counts[chain] == 3
        if is_triangle and _collapse_ring(grid, network, node, obstacles, count, collapsed):
            move_count += 1
        elif count == 0 and has_clearance(grid, network, nearby_count, node, a, c):
            remove_node(network, node)
            add_segment(grid, network, before)
            move_count += 1
        else:
            if count:
                size = _wrap_obstacles(network, node, obstacles, count, hull)
            else:
                size = _flatten_triangle(network, node, hull)
            gain = norm(subtract(b, a)) + norm(subtract(c, b)) - _measure_length(hull, size)
            is_accepted = size > 2 and gain > STANDOFF
            for k in range(1, size if is_accepted else 0):
                start, end = get_point(hull, k - 1), get_point(hull, k)
                is_accepted &= has_clearance(grid, network, nearby_count, node, start, end)
            if is_accepted:
                move_count += _replace_node(grid, network, node, hull, size)
    return len(nodes), move_count, deferred_count


@hot_kernel
def _collapse_ring(
    grid: SegmentGrid,
    network: PathNetwork,
    node: int,
    obstacles: Floats,
    count: int,
    collapsed: Floats,
) -> bool:
    """Remove a triangular ring that is empty, or pierced only once, by a linear chain.

    Such a ring can shrink to a point and slide along that chain, so it is no obstacle. Left in the
    network it would stay where it is, and pin the chain there.
    """
    if count > 1:
        return False
    ring, holder = network.links[node, CHAIN], NO_NODE
    a, b, c = get_triangle(network, node)
    if count:
        row = int(obstacles[0, RESULT_ROW])
        segment = grid.results[row, SEGMENT]
        holder = network.links[segment, CHAIN]
        if network.is_ring[holder]:
            return False
        p, q = get_result_endpoints(grid, network, row)
        advance = count_beads_along(network, segment, obstacles[0, FRACTION])
        collapsed[ring, HOLDER_BEAD] = network.nodes[segment, BEAD] + advance
        is_upward = dot(subtract(q, p), cross(subtract(b, a), subtract(c, a))) > 0
        collapsed[ring, HOLDER_SIGN] = 1 if is_upward else -1
        for axis in range(3):
            collapsed[ring, HOLDER_IMAGE + axis] = grid.results[row, IMAGE + axis]
    set_point(collapsed, ring, scale(add(add(a, b), c), 1 / 3))
    collapsed[ring, HOLDER] = holder
    for _ in range(3):
        remove_node(network, network.heads[ring])
    return True


@hot_kernel
def _wrap_obstacles(
    network: PathNetwork, node: int, obstacles: Floats, count: int, hull: Floats
) -> int:
    """Write to `hull` the shortest path from a to c around the obstacles, and return its size.

    The hull is found by gift wrapping, in affine coordinates with a at (0, 0), c at (2, 0) and b at
    (1, 1). The rows of `hull` are nodes, with bead indices relative to that of a.
    """
    a, b, c = get_triangle(network, node)
    beads_to_b = count_beads_along(network, network.links[node, PREVIOUS], 1.0)
    beads_to_c = beads_to_b + count_beads_along(network, node, 1.0)
    set_point(hull, 0, a)
    size, x, y = 1, 0.0, 0.0
    while True:
        best, best_x, best_y = -1, 2.0, 0.0
        for k in range(count):
            weight_b, weight_c = obstacles[k, WEIGHT_B], obstacles[k, WEIGHT_C]
            next_x = weight_b + 2 * weight_c
            if next_x > x and (weight_b - y) * (best_x - x) > (best_y - y) * (next_x - x):
                best, best_x, best_y = k, next_x, weight_b
        if best < 0:
            break
        set_point(hull, size, locate_obstacle(a, b, c, obstacles, best))
        hull[size, BEAD] = best_y * beads_to_b + obstacles[best, WEIGHT_C] * beads_to_c
        size, x, y = size + 1, best_x, best_y
    set_point(hull, size, c)
    previous = a
    for k in range(1, size):
        corner = get_point(hull, k)
        set_point(hull, k, _offset_corner(a, b, c, previous, corner, get_point(hull, k + 1)))
        previous = corner
    return size + 1


@hot_inline
def _offset_corner(
    a: Vector, b: Vector, c: Vector, previous: Vector, corner: Vector, following: Vector
) -> Vector:
    """Move a hull vertex outwards along its bisector by `STANDOFF`, but not out of triangle abc."""
    normal = normalise(cross(subtract(b, a), subtract(c, b)))
    incoming = normalise(subtract(corner, previous))
    outgoing = normalise(subtract(following, corner))
    # The two terms are parallel. The first vanishes at a flat corner, the second at a hairpin.
    bisector = add(subtract(incoming, outgoing), cross(add(incoming, outgoing), normal))
    step = scale(normalise(bisector), STANDOFF)
    for start, end in ((a, b), (b, c)):
        outward = cross(subtract(end, start), normal)
        available, required = max(dot(subtract(start, corner), outward), 0.0), dot(step, outward)
        if required > available:
            step = scale(step, available / required)
    return add(corner, step)


@hot_inline
def _measure_length(points: Floats, size: int) -> float:
    length = 0.0
    for k in range(1, size):
        length += norm(subtract(get_point(points, k), get_point(points, k - 1)))
    return length


@hot_kernel
def _flatten_triangle(network: PathNetwork, node: int, hull: Floats) -> int:
    """Write to `hull` a path that passes the chord ac at `STANDOFF`, and return its size."""
    a, b, c = get_triangle(network, node)
    middle = scale(add(a, c), 0.5)
    fraction = min(1.0, STANDOFF / norm(subtract(b, middle)))
    set_point(hull, 0, a)
    set_point(hull, 1, add(middle, scale(subtract(b, middle), fraction)))
    set_point(hull, 2, c)
    beads_to_b = count_beads_along(network, network.links[node, PREVIOUS], 1.0)
    hull[1, BEAD] = (beads_to_b + count_beads_along(network, node, 1.0)) / 2
    return 3


@hot_kernel
def _replace_node(
    grid: SegmentGrid, network: PathNetwork, node: int, hull: Floats, size: int
) -> bool:
    """Replace `node` by the inner vertices of `hull`, unless too few unused nodes are left."""
    links, unused = network.links, network.heads[-1]
    for _ in range(size - 3):
        if unused == NO_NODE:
            return False
        unused = links[unused, NEXT]
    before = links[node, PREVIOUS]
    first_bead, bead_count = network.nodes[before, BEAD], network.bead_counts[links[node, CHAIN]]
    for k in range(1, size - 1):
        if k > 1:
            node = insert_node(network, node)
        set_point(network.nodes, node, get_point(hull, k))
        network.nodes[node, BEAD] = (first_bead + hull[k, BEAD]) % bead_count
    for _ in range(size - 1):
        add_segment(grid, network, before)
        before = links[before, NEXT]
    return True
