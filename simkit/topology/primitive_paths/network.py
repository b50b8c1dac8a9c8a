"""The paths of all chains as linked lists of nodes, which kernels edit in place."""

from typing import NamedTuple

import numpy as np

from simkit.arrays import Bools, Floats, Ints
from simkit.errors import SimkitError
from simkit.frame.frame import Frame
from simkit.jit import hot_inline, hot_kernel

#: The neighbour of a chain's end, and the chain of an unused node.
NO_NODE = -1
#: The columns of `PathNetwork.links`.
PREVIOUS, NEXT, CHAIN = range(3)
#: The column of `PathNetwork.nodes` after the position: the fractional bead index.
BEAD = 3
#: Chains that come closer than this many bond lengths touch.
CONTACT_DISTANCE = 1e-6
# Each coordinate is perturbed by up to this much, so that lattice and planar chains are in general
# position. That is too little to carry a chain through another that it does not touch.
_JITTER = CONTACT_DISTANCE / 8
_SPARE_NODES_PER_CHAIN = 8


class PathNetwork(NamedTuple):
    """The nodes of all paths. Segment k runs from node k to its next node.

    Attributes:
        nodes: Each node's position, in mean bond lengths, and bead index, shape (capacity, 4).
        links: Each node's previous node, next node and chain, shape (capacity, 3). Unused nodes
            form a list through the `NEXT` column.
        heads: The first node of each chain, or `NO_NODE`. The last entry heads the unused nodes.
        node_counts: The number of nodes of each chain.
        bead_counts: The number of beads of each chain.
        is_ring: Whether each chain is a ring.
    """

    nodes: Floats
    links: Ints
    heads: Ints
    node_counts: Ints
    bead_counts: Ints
    is_ring: Bools


def build_network(frame: Frame, bond_length: float) -> PathNetwork:
    """Build a network with one node per distinct bead, and spare nodes for paths that need more."""
    bead_counts = np.diff(frame.offsets)
    is_ring = np.arange(len(bead_counts)) < frame.ring_count
    is_distinct = frame.bond_vectors.any(axis=1)
    is_distinct[frame.offsets[1:][~is_ring] - 1] = True
    rows = np.flatnonzero(is_distinct)
    chain = np.repeat(np.arange(len(bead_counts)), bead_counts)[rows]
    node_counts = np.bincount(chain, minlength=len(bead_counts))
    if (is_degenerate := is_ring & (node_counts < 3)).any():
        ring_id = frame.chain_ids[is_degenerate.argmax()]
        raise SimkitError(f"ring {ring_id} has fewer than 3 distinct points")

    count = len(rows)
    capacity = count + count // 8 + _SPARE_NODES_PER_CHAIN * len(bead_counts)
    nodes, links = np.zeros((capacity, 4)), np.full((capacity, 3), NO_NODE, np.int32)
    nodes[:count, :3] = frame.positions[rows] / bond_length
    nodes[:count, :3] += np.random.default_rng(0).uniform(-_JITTER, _JITTER, (count, 3))
    nodes[:count, BEAD] = rows - frame.offsets[chain]
    links[:, PREVIOUS], links[:-1, NEXT] = np.arange(-1, capacity - 1), np.arange(1, capacity)
    links[:count, CHAIN] = chain
    heads = np.append(0, node_counts.cumsum())
    first, last = heads[:-1], heads[1:] - 1
    links[first, PREVIOUS] = np.where(is_ring, last, NO_NODE)
    links[last, NEXT] = np.where(is_ring, first, NO_NODE)
    return PathNetwork(nodes, links, heads, node_counts, bead_counts, is_ring)


@hot_inline
def remove_node(network: PathNetwork, node: int) -> None:
    """Unlink an inner node, and add it to the unused nodes."""
    links, heads = network.links, network.heads
    before, after, chain = links[node, PREVIOUS], links[node, NEXT], links[node, CHAIN]
    links[before, NEXT], links[after, PREVIOUS] = after, before
    network.node_counts[chain] -= 1
    if heads[chain] == node:
        heads[chain] = after if network.node_counts[chain] else NO_NODE
    links[node, CHAIN], links[node, NEXT] = NO_NODE, heads[-1]
    heads[-1] = node


@hot_inline
def insert_node(network: PathNetwork, before: int) -> int:
    """Link an unused node after `before`, and return it. The caller ensures that there is one."""
    links, node = network.links, network.heads[-1]
    network.heads[-1] = links[node, NEXT]
    after, chain = links[before, NEXT], links[before, CHAIN]
    links[node, PREVIOUS], links[node, NEXT], links[node, CHAIN] = before, after, chain
    links[before, NEXT] = links[after, PREVIOUS] = node
    network.node_counts[chain] += 1
    return node


@hot_kernel
def list_nodes(network: PathNetwork, order: Ints) -> None:
    """Write the nodes to `order`, chain by chain and along each path."""
    count = 0
    for chain in range(len(network.node_counts)):
        node = network.heads[chain]
        for _ in range(network.node_counts[chain]):
            order[count], node = node, network.links[node, NEXT]
            count += 1


@hot_inline
def count_beads_along(network: PathNetwork, segment: int, fraction: float) -> float:
    """Count the beads that a `fraction` of a segment represents."""
    span = network.nodes[network.links[segment, NEXT], BEAD] - network.nodes[segment, BEAD]
    # Only a ring's span wraps around. Rounding alone can make a span slightly negative.
    is_wrapped = span < -1e-6
    return fraction * (span + is_wrapped * network.bead_counts[network.links[segment, CHAIN]])
