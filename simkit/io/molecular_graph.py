"""Chains from bonds: the backbone of each molecule, without its side groups.

Cycles of up to `_MAX_SMALL_CYCLE_SIZE` atoms, such as phenyl groups, sugars and the triangles of
patchy models, are part of a monomer. A molecule with one further cycle is a ring, and its long
branches are tails. A molecule with none is a linear chain along its longest path.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from simkit.arrays import Ints
from simkit.errors import SimkitError
from simkit.frame import Chains
from simkit.frame.chains import normalise_bonds
from simkit.io.trajectory import issue_warning, log_note

#: Beside longer chains, molecules of up to this many beads are solvent.
MAX_SOLVENT_SIZE = 3
_MAX_SMALL_CYCLE_SIZE = 8
# A branch of this many bonds is a tail or an arm rather than a side group. The longer limit is for
# molecules with more than `_MAX_TAIL_COUNT` branches, such as atomistic ones.
_MIN_TAIL_LENGTH, _MIN_TAIL_LENGTH_AMONG_SIDE_GROUPS, _MAX_TAIL_COUNT = 3, 10, 4
# A branched molecule with no large cycle and a shorter backbone is solvent.
_MIN_BACKBONE_SIZE = 8
_MAX_CYCLE_SEARCH_COUNT = 32
_SELECT_ADVICE = "pick its backbone with `select=`"


@dataclass(frozen=True, eq=False)
class _Backbone:
    """The atom indices of a molecule's main chain and tails. A tail starts at a ring atom."""

    path: Ints
    is_ring: bool
    tails: list[Ints] = field(default_factory=list)
    has_arms: bool = False


def find_bonded_chains(
    bonds: Ints, atom_ids: Ints, molecules: Ints | None, may_have_solvent: bool = True
) -> Chains:
    """Trace the backbone of every molecule, omitting solvent.

    Args:
        bonds: Pairs of indices into `atom_ids`, shape (bonds, 2).
        atom_ids: The ids to use in error messages, shape (atoms,).
        molecules: The molecule id of each atom, if known.
        may_have_solvent: Whether to omit the shortest molecules if there are longer ones.

    Returns:
        The rings, the linear chains, and then the tails, whose ids follow the largest other id.

    Raises:
        SimkitError: If a molecule has several large cycles or a branched tail, or if all
            molecules are stars or solvent.
    """
    tails: list[Ints] = []
    if np.bincount(bonds.ravel()).max(initial=0) > 2:
        bonds, tails = _remove_branches(normalise_bonds(bonds, atom_ids), atom_ids)
    chains = Chains.from_bonds(bonds, len(atom_ids), molecules, atom_ids)
    sizes = np.diff(chains.offsets)
    if not len(sizes):
        raise SimkitError("the bonds form only small branched molecules, and no chain")
    if may_have_solvent and sizes.min() <= MAX_SOLVENT_SIZE < sizes.max():
        solvent = chains.order[np.repeat(sizes <= MAX_SOLVENT_SIZE, sizes)]
        chains = Chains.from_bonds(bonds[~np.isin(bonds[:, 0], solvent)], len(atom_ids), molecules)
    return _append_tails(chains, tails, len(atom_ids)) if tails else chains


def label_components(bonds: Ints, atom_count: int) -> Ints:
    """Number the connected components of the bond graph from 0, for each atom."""
    from scipy.sparse.csgraph import connected_components

    return connected_components(_build_graph(bonds, atom_count), directed=False)[1]


def _append_tails(chains: Chains, tails: list[Ints], atom_count: int) -> Chains:
    bead_indices = np.empty(atom_count, np.int64)
    bead_indices[chains.order] = np.arange(len(chains.order))
    ring_beads, numbers = bead_indices[[tail[0] for tail in tails]], np.arange(len(tails))
    tail_ids = chains.ids.max() + 1 + numbers
    ring_id = chains.ids[np.searchsorted(chains.offsets, ring_beads[0], side="right") - 1]
    log_note(
        f"the tail of ring {ring_id} is the linear chain {tail_ids[0]}"
        + (f", and further tails have ids up to {tail_ids[-1]}" if tails[1:] else "")
    )
    return replace(
        chains,
        order=np.concatenate([chains.order, *tails]),
        offsets=np.append(chains.offsets, len(chains.order) + np.cumsum(list(map(len, tails)))),
        ids=np.append(chains.ids, tail_ids),
        junctions=np.column_stack([len(chains.ids) + numbers, ring_beads]),
    )


def _remove_branches(bonds: Ints, atom_ids: Ints) -> tuple[Ints, list[Ints]]:
    """Replace the bonds of branched molecules by those of their backbones; also list the tails."""
    atom_count = len(atom_ids)
    components = label_components(bonds, atom_count)
    sizes, bond_components = np.bincount(components), components[bonds[:, 0]]
    bond_counts = np.bincount(bond_components, minlength=len(sizes))
    is_branched = np.bincount(components, np.bincount(bonds.ravel(), minlength=atom_count) > 2) > 0
    has_ring = (~is_branched & (bond_counts == sizes) & (sizes > MAX_SOLVENT_SIZE)).any()

    atom_order = np.argsort(components, kind="stable")
    atom_starts, bond_starts = np.cumsum([0, *sizes]), np.cumsum([0, *bond_counts])
    local_indices = np.empty(atom_count, np.int64)
    local_indices[atom_order] = np.arange(atom_count) - np.repeat(atom_starts[:-1], sizes)
    local_bonds = local_indices[bonds[np.argsort(bond_components, kind="stable")]]

    kept_bonds, star_ids = [bonds[~is_branched[bond_components]]], []
    tails: list[Ints] = []
    backbones: dict[bytes, _Backbone] = {}  # Identical molecules are traced once.
    for k in np.flatnonzero(is_branched & (sizes >= _MIN_BACKBONE_SIZE)).tolist():
        atoms = atom_order[atom_starts[k] : atom_starts[k + 1]]
        edges = local_bonds[bond_starts[k] : bond_starts[k + 1]]
        if (key := edges.tobytes()) not in backbones:
            backbones[key] = _trace_backbone(edges, len(atoms), atom_ids[atoms[0]])
        backbone = backbones[key]
        if len(backbone.path) < _MIN_BACKBONE_SIZE:
            continue
        if backbone.has_arms:
            star_ids.append(atom_ids[atoms[0]])
            continue
        path = atoms[backbone.path]
        kept_bonds.append(np.column_stack([path, np.roll(path, 1)])[not backbone.is_ring :])
        tails += [atoms[tail] for tail in backbone.tails]
        has_ring |= backbone.is_ring
    if star_ids and not has_ring:
        raise SimkitError(
            f"the molecule of atom {star_ids[0]} is branched into long arms; {_SELECT_ADVICE}"
        )
    if star_ids:
        issue_warning(f"left out {len(star_ids)} branched molecules with long arms")
    return np.concatenate(kept_bonds), tails


def _trace_backbone(edges: Ints, atom_count: int, atom_id: int) -> _Backbone:
    """Find the backbone of one connected molecule. `atom_id` identifies it in errors."""
    graph = _build_graph(edges, atom_count)
    cycle = _find_large_cycle(graph, edges, atom_id)
    if cycle is None:
        start = int(_search_from(graph, [0])[0].argmax())
        depths, predecessors = _search_from(graph, [start])
        path = _follow_predecessors(predecessors, int(depths.argmax()))
        depths = _search_from(graph, path)[0]
        has_arms = depths.max() >= _get_min_tail_length(depths)
        trim = 0 if has_arms else _measure_end_group(depths, len(path))
        return _Backbone(path[trim : len(path) - trim], False, has_arms=bool(has_arms))

    depths, predecessors = _search_from(graph, cycle)
    min_length, is_outside = _get_min_tail_length(depths), depths[edges] > 0
    branches = label_components(edges[is_outside.all(axis=1)], atom_count)
    anchors = edges[is_outside & ~is_outside[:, ::-1]]
    if np.bincount(branches[anchors]).max(initial=0) > 2 * _MAX_SMALL_CYCLE_SIZE:
        raise _create_cycles_error(atom_id)  # A second strand runs beside the cycle.
    deep_atoms = np.flatnonzero(depths >= min_length)
    deep_atoms = deep_atoms[np.argsort(-depths[deep_atoms], kind="stable")]
    ends = np.sort(deep_atoms[np.unique(branches[deep_atoms], return_index=True)[1]])
    tails = [_follow_predecessors(predecessors, end) for end in ends.tolist()]
    depths = _search_from(graph, np.concatenate([cycle, *tails]))[0]
    if depths.max() >= _get_min_tail_length(depths):
        raise SimkitError(f"the molecule of atom {atom_id} has a branched tail; {_SELECT_ADVICE}")
    for k, tail in enumerate(tails):
        trim = _measure_end_group(depths[branches == branches[tail[-1]]], len(tail))
        tails[k] = tail[: len(tail) - trim]
    return _Backbone(cycle, True, tails)


def _get_min_tail_length(depths: Ints) -> int:
    """Return the length from which a branch is a tail, given each atom's distance to a backbone."""
    has_side_groups = np.count_nonzero(depths == 1) > _MAX_TAIL_COUNT
    return _MIN_TAIL_LENGTH_AMONG_SIDE_GROUPS if has_side_groups else _MIN_TAIL_LENGTH


def _measure_end_group(depths: Ints, path_size: int) -> int:
    """Count the atoms at an end of a longest path that belong to the last monomer's side group.

    That is the depth of the side groups if they are frequent, and otherwise zero.
    """
    is_frequent = 4 * np.count_nonzero(depths == 1) >= path_size
    return int(depths.max()) if is_frequent and 4 * depths.max() <= path_size else 0


def _find_large_cycle(graph: Any, edges: Ints, atom_id: int) -> Ints | None:
    """Return the shortest cycle that is not a sum of small cycles, or None if there is none.

    The edges outside a spanning tree are a basis of the cycle space over GF(2). Gaussian
    elimination of the small cycles leaves one free edge for each independent large cycle.
    """
    atom_count = graph.shape[0]
    if len(edges) < atom_count:
        return None
    predecessors = _search_from(graph, [0])[1]
    is_chord = (predecessors[edges] != edges[:, ::-1]).all(axis=1)
    chord_indices = {(a, b): k for k, (a, b) in enumerate(edges[is_chord].tolist())}
    pivots: dict[int, set[int]] = {}
    for cycle in _list_small_cycles(edges, atom_count):
        pairs = zip(cycle, [*cycle[1:], cycle[0]], strict=True)
        keys = ((min(pair), max(pair)) for pair in pairs)
        row = {chord_indices[key] for key in keys if key in chord_indices}
        while row and (pivot := max(row)) in pivots:
            row = row ^ pivots[pivot]
        if row:
            pivots[max(row)] = row
    odd_chords = set(range(len(chord_indices))) - pivots.keys()
    if len(odd_chords) > 1:
        raise _create_cycles_error(atom_id)
    if not odd_chords:
        return None
    # Back substitution marks edges such that exactly the large cycles have an odd number of them.
    for pivot in sorted(pivots):
        if len(pivots[pivot] & odd_chords) % 2:
            odd_chords.add(pivot)
    odd_edges = np.flatnonzero(is_chord)[sorted(odd_chords)]
    large_cycle = _find_shortest_odd_cycle(edges, odd_edges, atom_count)
    return large_cycle if len(large_cycle) > _MAX_SMALL_CYCLE_SIZE else None


def _find_shortest_odd_cycle(edges: Ints, odd_edges: Ints, atom_count: int) -> Ints:
    """Search two copies of the graph, joined at `odd_edges`, from an atom to its own copy."""
    lower = edges.copy()
    lower[odd_edges, 1] += atom_count
    cover = _build_graph(
        np.vstack([lower, (lower + atom_count) % (2 * atom_count)]), 2 * atom_count
    )
    cycles = (
        _follow_predecessors(_search_from(cover, [start])[1], start + atom_count)[1:] % atom_count
        for start in edges[odd_edges[:_MAX_CYCLE_SEARCH_COUNT], 0].tolist()
    )
    return min(cycles, key=len)


def _list_small_cycles(edges: Ints, atom_count: int) -> list[list[int]]:
    """List the shortest cycle through each edge at a junction of the 2-core, if it is small."""
    neighbours: list[list[int]] = [[] for _ in range(atom_count)]
    for a, b in edges.tolist():
        neighbours[a].append(b)
        neighbours[b].append(a)
    leaves = [atom for atom, adjacent in enumerate(neighbours) if len(adjacent) == 1]
    while leaves:
        parent = neighbours[leaf := leaves.pop()].pop()
        neighbours[parent].remove(leaf)
        if len(neighbours[parent]) == 1:
            leaves.append(parent)
    cycles = (
        _find_small_cycle(neighbours, start, end)
        for start, adjacent in enumerate(neighbours)
        if len(adjacent) > 2
        for end in adjacent
        if end > start or len(neighbours[end]) == 2
    )
    return [cycle for cycle in cycles if cycle]


def _find_small_cycle(neighbours: list[list[int]], start: int, end: int) -> list[int]:
    """Return the shortest small cycle through the edge from `start` to `end`, or an empty list."""
    paths = {atom: [start, atom] for atom in neighbours[start] if atom != end}
    visited = {start, *paths}
    for _ in range(_MAX_SMALL_CYCLE_SIZE - 2):
        paths = {
            atom: [*path, atom]
            for last, path in paths.items()
            for atom in neighbours[last]
            if atom not in visited
        }
        if end in paths:
            return paths[end]
        visited.update(paths)
    return []


def _create_cycles_error(atom_id: int) -> SimkitError:
    return SimkitError(
        f"the molecule of atom {atom_id} has several large cycles, so it is not one ring; "
        + _SELECT_ADVICE
    )


def _build_graph(edges: Ints, atom_count: int) -> Any:
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(edges)), edges.T), (atom_count, atom_count))


def _search_from(graph: Any, sources: Any) -> tuple[Ints, Ints]:
    """Return each atom's distance in bonds to the nearest of `sources`, and its predecessor."""
    from scipy.sparse.csgraph import dijkstra

    distances, predecessors, _ = dijkstra(
        graph, directed=False, indices=sources, return_predecessors=True, min_only=True
    )
    return np.where(np.isfinite(distances), distances, -1).astype(np.int64), predecessors


def _follow_predecessors(predecessors: Ints, end: int) -> Ints:
    """Return the path from the source of a search to `end`."""
    path, previous = [end], predecessors.tolist()
    while previous[path[-1]] >= 0:
        path.append(previous[path[-1]])
    return np.array(path[::-1])
