"""Sweeps over all paths until none can be shortened."""

import warnings
from typing import NamedTuple

import numpy as np

from simkit.arrays import Floats, Ints
from simkit.errors import SimkitError, SimkitWarning
from simkit.frame.frame import Frame
from simkit.topology.primitive_paths.hooks import solve_hook
from simkit.topology.primitive_paths.network import (
    CHAIN,
    NEXT,
    NO_NODE,
    build_network,
    list_nodes,
    remove_node,
)
from simkit.topology.primitive_paths.obstacles import (
    find_partners,
    find_touching_chains,
    is_move_clear,
)
from simkit.topology.primitive_paths.rings import displace_nodes, list_fan_piercings
from simkit.topology.primitive_paths.segment_grid import SegmentGrid, build_segment_grid
from simkit.topology.primitive_paths.slide import slide_nodes
from simkit.topology.primitive_paths.sweep import COLLAPSED_COLUMN_COUNT, KINK_DIAMETER, sweep_nodes

# Short chords are taken first in all chains, so that no chain gains from its index in the frame.
_FIRST_CHORD, _CHORD_GROWTH = 2.0, 1.25
_MAX_SWEEP_COUNT = 10_000
# After the first rounds of sliding, a few contacts would creep on by a stand-off per round.
_MAX_SLIDE_ROUNDS = 2
# Rings that block each other are loosened until this many rounds in a row have freed none.
_MAX_STALLED_ROUNDS = 20
_DISPLACEMENTS_PER_ROUND = 12


class ShortenedPaths(NamedTuple):
    """The result of the sweeps, in mean bond lengths.

    Attributes:
        nodes: The position and bead index of each node, chain by chain, shape (nodes, 4).
        node_counts: The number of nodes of each chain; 0 for a collapsed ring.
        partners: Each node's obstacle, as a chain index or `NO_NODE`, and an image; (nodes, 4).
        collapsed: For each collapsed ring, the columns that `sweep` describes.
        piercings: The rows of `list_fan_piercings` for the other rings.
    """

    nodes: Floats
    node_counts: Ints
    partners: Ints
    collapsed: Floats
    piercings: Ints


class PathShortener:
    """The paths of one frame while they are shortened."""

    _nodes: Ints
    _grid: SegmentGrid

    def __init__(self, frame: Frame, bond_length: float, self_entanglement: bool) -> None:
        self._chain_ids, self._self_entanglement = frame.chain_ids, bool(self_entanglement)
        self._network = build_network(frame, bond_length)
        box = frame.box
        self._periods = np.eye(3) if box is None else box.vectors / bond_length
        self._is_periodic = np.zeros(3, bool) if box is None else box.periodic
        self._collapsed = np.zeros((frame.ring_count, COLLAPSED_COLUMN_COUNT))

    def shorten_paths(self) -> ShortenedPaths:
        """Shorten all paths as far as possible. Raises `SimkitError` if two chains touch."""
        self._index_segments()
        self._check_contacts()
        contour_lengths = self._measure_lengths() if len(self._collapsed) else np.empty(0)
        self._sweep_until_converged(_FIRST_CHORD)
        if len(self._collapsed):
            self._release_rings(contour_lengths)
        self._centre_hooks()
        network, partners = self._network, self._find_partners()
        piercings = self._find_fan_piercings()
        nodes = network.nodes[self._nodes]
        return ShortenedPaths(nodes, network.node_counts, partners, self._collapsed, piercings)

    def _index_segments(self, spare_count: int = 0) -> None:
        """List the nodes in path order, and build a new grid of their segments."""
        self._nodes = np.empty(self._network.node_counts.sum(), np.int64)
        list_nodes(self._network, self._nodes)
        box = self._periods, self._is_periodic
        self._grid = build_segment_grid(self._network, self._nodes, *box, spare_count)

    def _get_node_chains(self) -> Ints:
        return self._network.links[self._nodes, CHAIN]

    def _check_contacts(self) -> None:
        pair = find_touching_chains(self._grid, self._network, self._nodes, self._self_entanglement)
        if pair[0] != NO_NODE:
            first, second = self._chain_ids[list(pair)]
            subject = (
                f"chain {first} touches itself or its image"
                if first == second
                else f"chains {first} and {second} touch"
            )
            raise SimkitError(f"{subject}, so the primitive paths are undefined")

    def _measure_lengths(self) -> Floats:
        positions, following = self._network.nodes[:, :3], self._network.links[self._nodes, NEXT]
        lengths = np.linalg.norm(positions[following] - positions[self._nodes], axis=1)
        lengths[following == NO_NODE] = 0
        return np.bincount(self._get_node_chains(), lengths, len(self._chain_ids))

    def _find_partners(self) -> Ints:
        obstacles = np.empty((len(self._grid.results), 4))
        arguments = self._nodes, self._self_entanglement, obstacles
        return find_partners(self._grid, self._network, *arguments)

    def _find_fan_piercings(self) -> Ints:
        nodes = self._nodes[self._network.is_ring[self._get_node_chains()]]
        rows = np.empty((0, 6), np.int64)
        while len(nodes):
            count = list_fan_piercings(self._grid, self._network, nodes, rows)
            if count == len(rows):
                break
            if count < 0:
                self._index_segments(spare_count=len(self._grid.entries))
            rows = np.empty((max(count, 0), 6), np.int64)
        return rows

    def _sweep_until_converged(self, max_chord: float = np.inf, chains: Ints | None = None) -> None:
        """Sweep over the nodes of `chains`, by default all, until none moves."""
        slide_count = 0
        for _ in range(_MAX_SWEEP_COUNT):
            nodes = self._nodes
            if chains is not None:
                nodes = nodes[np.isin(self._get_node_chains(), chains)]
            move_count, deferred_count = self._sweep_once(nodes, max_chord)
            if not move_count and not deferred_count and slide_count < _MAX_SLIDE_ROUNDS:
                slide_count += 1
                obstacles = np.empty((len(self._grid.results), 4))
                arguments = nodes, self._self_entanglement, obstacles
                move_count = slide_nodes(self._grid, self._network, *arguments)
            if move_count:
                self._index_segments()
            if deferred_count:
                max_chord *= _CHORD_GROWTH
            elif not move_count and not self._reserve_nodes():
                return
        message = f"the primitive paths were still shortening after {_MAX_SWEEP_COUNT:,} sweeps"
        warnings.warn(message, SimkitWarning, stacklevel=2)

    def _reserve_nodes(self) -> bool:
        """Add unused nodes if a move may have failed for lack of them; return whether it did.

        A path needs more nodes than its chain has beads if its bonds have several kinks each.
        """
        network = self._network
        capacity = len(network.nodes)
        if 2 * len(self._nodes) <= capacity:
            return False
        links = np.full_like(network.links, NO_NODE)
        links[:, NEXT] = np.append(capacity + np.arange(1, capacity), network.heads[-1])
        network.heads[-1] = capacity
        self._network = network._replace(
            nodes=np.concatenate([network.nodes, np.zeros_like(network.nodes)]),
            links=np.concatenate([network.links, links]),
        )
        self._index_segments()
        return True

    def _sweep_once(self, nodes: Ints, max_chord: float) -> tuple[int, int]:
        """Visit each of `nodes` once, and return the numbers of moves and of deferred nodes."""
        # Alternate nodes come first, so that one chord does not grow along a whole chain.
        pending = np.concatenate([nodes[1::2], nodes[::2]])
        counts = np.zeros(2, np.int64)
        while True:
            obstacles, hull = np.empty((2, len(self._grid.results) + 2, 4))
            visited_count, *new_counts = sweep_nodes(
                self._grid,
                self._network,
                pending,
                max_chord,
                self._self_entanglement,
                (obstacles, hull),
                self._collapsed,
            )
            counts += new_counts
            if not len(pending := pending[visited_count:]):
                return counts[0], counts[1]
            self._index_segments(spare_count=len(self._grid.entries))

    def _release_rings(self, contour_lengths: Floats) -> None:
        """Loosen and retighten the rings that only rings hold, so that unlinked ones vanish.

        A contact does not slide in a sweep, so unlinked rings can lock each other. Random moves
        that cross nothing, and keep each ring within its contour length, undo such locks.
        """
        network, rng = self._network, np.random.default_rng(0)
        chains, partners = self._get_node_chains(), self._find_partners()[:, 0]
        is_unheld = network.is_ring & (network.node_counts > 0)
        is_unheld[chains[~network.is_ring[partners]]] = False
        unheld = np.flatnonzero(is_unheld)
        blocking = partners[is_unheld[chains] & (partners != NO_NODE)]
        loosened, stalled_count = np.union1d(unheld, blocking), 0
        while len(unheld) and stalled_count < _MAX_STALLED_ROUNDS:
            nodes = self._nodes[np.isin(self._get_node_chains(), loosened)]
            nodes = rng.permutation(nodes.repeat(_DISPLACEMENTS_PER_ROUND))
            steps = rng.normal(size=(len(nodes), 3)) * rng.uniform(0, 0.3, (len(nodes), 1))
            spare_lengths = contour_lengths - self._measure_lengths()
            self._index_segments(spare_count=32 * len(nodes))
            arguments = nodes, steps, spare_lengths, self._self_entanglement
            displace_nodes(self._grid, self._network, *arguments)
            self._sweep_until_converged(chains=loosened)
            remaining = unheld[self._network.node_counts[unheld] > 0]
            stalled_count = stalled_count + 1 if len(remaining) == len(unheld) else 0
            unheld = remaining
        if len(loosened):
            self._sweep_until_converged()

    def _centre_hooks(self) -> None:
        """Move each isolated hook of two linear chains to its exact position; see `hooks`."""
        network, partners = self._network, self._find_partners()
        positions, stops = network.nodes[:, :3], network.node_counts.cumsum()
        hooks = {}
        for chain in np.flatnonzero(~network.is_ring & (network.node_counts > 2)).tolist():
            rows = slice(stops[chain] - network.node_counts[chain], stops[chain])
            nodes, contacts = self._nodes[rows], partners[rows][1:-1]
            is_compact = abs(positions[nodes[1]] - positions[nodes[-2]]).max() < KINK_DIAMETER
            if is_compact and (contacts == contacts[0]).all():
                hooks[chain, *contacts[0].tolist()] = nodes
        moved_chains = []
        for (chain, partner, *image), nodes in hooks.items():
            other = hooks.get((partner, chain, *(-index for index in image)))
            if other is not None and chain < partner:
                shift = np.array(image) @ self._periods
                kinks = solve_hook(positions[nodes], positions[other] + shift)
                if kinks is not None and self._move_hook(
                    (nodes, other), kinks - [0 * shift, shift]
                ):
                    moved_chains.append(chain)
        if moved_chains:
            self._sweep_until_converged()

    def _move_hook(self, paths: tuple[Ints, Ints], targets: Floats) -> bool:
        """Replace the inner nodes of two paths by `targets`, unless a third chain is in the way."""
        network = self._network
        chains = [int(network.links[nodes[0], CHAIN]) for nodes in paths]
        for nodes, target, ignored in zip(paths, targets, (chains, chains[::-1]), strict=True):
            for node in nodes[1:-1]:
                if not is_move_clear(self._grid, network, node, tuple(target), tuple(ignored)):
                    return False
        for nodes, target in zip(paths, targets, strict=True):
            network.nodes[nodes[1], :3] = target
            for node in nodes[2:-1]:
                remove_node(network, node)
        self._index_segments()
        return True
