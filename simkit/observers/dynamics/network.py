"""The directed network of threadings, from active chain to passive ring, frame by frame."""

import numpy as np

from simkit.arrays import Bools, Ints
from simkit.jit import kernel

_AXIS_COLUMNS = [f"percolates_{axis}" for axis in "xyz"]


def find_network_clusters(
    chain_ids: Ints, frame_count: int, frame: Ints, passive: Ints, active: Ints, images: Ints
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Find the clusters of each frame's network.

    A `cluster` is connected by threadings in either direction. In a `strong_cluster`, each chain
    can be reached from every other along the edges. Both are named by their lowest id. A cluster
    percolates along an edge of the box if it joins a chain to that chain's own image there;
    `percolates_directed` says the same of the strong cluster, along any edge.

    Args:
        chain_ids: The id of each chain.
        frame_count: The number of frames.
        frame: For each threading, the index of its frame.
        passive: For each threading, the index of its ring.
        active: For each threading, the index of its threading chain.
        images: For each threading, the image of the active chain, shape (threadings, 3).

    Returns:
        Columns with a row for each frame and chain, and columns with a row for each frame.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    node_ids = np.tile(chain_ids, frame_count)
    node_count = len(node_ids)
    passive, active = (frame * len(chain_ids) + chains for chains in (passive, active))
    images = np.array(images, np.int64, order="C")
    weak, wraps = _join_nodes(passive, active, images, node_count)

    graph = coo_array((np.ones(len(active)), (active, passive)), (node_count, node_count))
    component = connected_components(graph, connection="strong")[1]
    inside = component[passive] == component[active]
    # Directed cycles span all cycles of a strong cluster, so one of them winds if any does.
    strong, strong_wraps = _join_nodes(passive[inside], active[inside], images[inside], node_count)
    flags = dict(zip(_AXIS_COLUMNS, wraps[weak].T, strict=True))
    flags["percolates_directed"] = strong_wraps.any(axis=1)[strong]

    def name_clusters(roots: Ints) -> Ints:
        lowest = node_ids.copy()
        np.minimum.at(lowest, roots, node_ids)
        return lowest[roots]

    sizes, strong_sizes = (
        np.bincount(roots, minlength=node_count).reshape(frame_count, -1)
        for roots in (weak, strong)
    )
    frame_flags = {name: each.reshape(frame_count, -1).any(axis=1) for name, each in flags.items()}
    by_chain = {"cluster": name_clusters(weak), "strong_cluster": name_clusters(strong), **flags}
    return by_chain, {
        "clusters": np.count_nonzero(sizes, axis=1),
        "largest_cluster": sizes.max(axis=1),
        "largest_strong": strong_sizes.max(axis=1),
        "percolates": np.any([frame_flags[name] for name in _AXIS_COLUMNS], axis=0),
        **frame_flags,
    }


@kernel
def _join_nodes(passive: Ints, active: Ints, images: Ints, node_count: int) -> tuple[Ints, Bools]:
    """Find each node's root, and the edges of the box along which each root's cluster winds.

    This is union-find in which a node also stores which of its images is joined to its parent.
    A cycle with a non-zero sum of images winds round the box (Newman and Ziff's test).
    """
    parent, size = np.arange(node_count), np.ones(node_count, np.int64)
    image, wraps = np.zeros((node_count, 3), np.int64), np.zeros((node_count, 3), np.bool_)
    offset = np.empty(3, np.int64)
    for link in range(len(passive)):
        for axis in range(3):
            offset[axis] = images[link, axis]
        a = _find_root(passive[link], parent, image, offset, 1)
        b = _find_root(active[link], parent, image, offset, -1)
        # Now image `offset` of root b is joined to root a.
        sign = 1
        if size[a] < size[b]:
            a, b, sign = b, a, -1
        for axis in range(3):
            wraps[a, axis] |= offset[axis] != 0 if a == b else wraps[b, axis]
            image[b, axis] = 0 if a == b else sign * offset[axis]
        if a != b:
            parent[b] = a
            size[a] += size[b]
    roots = np.empty(node_count, np.int64)
    for node in range(node_count):
        roots[node] = _find_root(node, parent, image, offset, 0)
    return roots, wraps


@kernel
def _find_root(node: int, parent: Ints, image: Ints, total: Ints, sign: int) -> int:
    """Find the node's root, and add `sign` times the images along that path to `total`."""
    while parent[node] != node:
        for axis in range(3):
            total[axis] += sign * image[node, axis]
        node = parent[node]
    return node
