"""From the atoms of a file to frames of chains.

A chain comes from stated connectivity or from the format's own chemistry, and is checked against
the coordinates. Anything else is an error that names the option that settles it. The sources are,
in order of precedence:

1. the option `beads`;
2. the residues of a protein or nucleic acid (`biomolecules`);
3. bonds (`molecular_graph`);
4. molecule ids, or one ring of all atoms (`unbonded_chains`).
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from simkit.arrays import Bools, Floats, Ints
from simkit.errors import SimkitError
from simkit.frame import Box, Chains, Frame
from simkit.io import plausibility
from simkit.io.biomolecules import find_polymer_chains
from simkit.io.molecular_graph import find_bonded_chains, label_components
from simkit.io.options import ReadOptions
from simkit.io.snapshot import Snapshot, find_row_indices
from simkit.io.trajectory import issue_warning, log_note
from simkit.io.unbonded_chains import (
    CLOSING_FACTOR,
    MISSING_ID_MESSAGE,
    TOP_ADVICE,
    find_unbonded_chains,
    number_labelled_molecules,
)

#: The frames in which the ends of a ring must also touch, in a blend without bonds.
CONFIRMING_FRAMES = (1, 2, 4, 8, 16)


class ChainBuilder:
    """Finds the chains once, and then builds a frame from each snapshot.

    Args:
        first: A snapshot with coordinates, against which the chains are checked.
        topology: The description of the atoms, which may be `first` itself.
        options: `beads`, `select` and `linear` are used.
        selected: A mask of the rows of `topology` to use, in place of `options.select`.
        later: Further snapshots. They are read only to separate rings from linear chains.

    Raises:
        SimkitError: If the atoms do not determine the chains, or contradict the coordinates.
    """

    def __init__(
        self,
        first: Snapshot,
        topology: Snapshot,
        options: ReadOptions | None = None,
        selected: Bools | None = None,
        later: Iterable[Snapshot] = (),
    ) -> None:
        options = options or ReadOptions()
        if options.select is not None:
            from simkit.io.universe import select_atoms

            selected = select_atoms(topology, options.select)
        self._atom_count, self._allows_more_atoms = (
            len(topology.positions),
            topology.has_unlisted_atoms,
        )
        ids = np.arange(1, self._atom_count + 1) if topology.ids is None else topology.ids
        rows = np.argsort(ids, kind="stable")
        self._sorted_ids = ids[rows]
        if first is not topology and first.ids is not None:
            rows = rows[_find_present_atoms(first.ids, ids, topology, selected)[rows]]
        self._validator, self._later = plausibility.BondLengthValidator(), later
        # Set if rings were inferred from coordinates, and so must stay closed in every frame.
        self._max_gap: float | None = None

        # `_chains.order` holds indices into `_ids`, the ids of the atoms in use.
        self._ids = ids[rows]
        chains = self._find_chains(first, topology, rows, options, selected)
        self._chains, self._later = chains, ()
        self._mapped: tuple[int | bytes, Chains] = -1, chains
        if options.linear and chains.ring_count:
            raise SimkitError(
                f"`linear=True` contradicts the bonds, which close {chains.ring_count} rings"
            )
        if chains.residue_numbers is not None:
            self._validator.accept_frame(
                self.map_chains(first).build_frame(first.positions, first.box)
            )

    def build_frame(self, snapshot: Snapshot) -> Frame:
        """Build the frame of `snapshot`, and check it against the chains."""
        chains = self.map_chains(snapshot)
        if snapshot.is_unordered:
            _check_order(snapshot, chains)
        frame = chains.build_frame(
            snapshot.positions,
            snapshot.box,
            snapshot.step,
            snapshot.time,
            is_continuous=snapshot.is_continuous,
        )
        if self._max_gap is not None:
            self._check_rings_stay_closed(frame, self._max_gap)
        self._validator.check(frame)
        return frame

    def map_chains(self, snapshot: Snapshot) -> Chains:
        """Return the chains as indices of the rows of `snapshot`. The last result is cached."""
        key = len(snapshot.positions) if snapshot.ids is None else snapshot.ids.tobytes()
        cached_key, chains = self._mapped
        if key != cached_key:
            chains = replace(self._chains, order=self._find_rows(self._chains.order, snapshot))
            self._mapped = key, chains
        return chains

    def _find_rows(self, indices: Ints, snapshot: Snapshot) -> Ints:
        """Return the row in `snapshot` of each atom `self._ids[indices]`."""
        ids, count = self._ids[indices], len(snapshot.positions)
        if (
            snapshot.ids is None
            and count != self._atom_count
            and not (self._allows_more_atoms and count > self._atom_count)
        ):
            raise SimkitError(f"there are {count} atoms, but {self._atom_count} in the topology")
        rows = find_row_indices(ids, self._sorted_ids if snapshot.ids is None else snapshot.ids)
        if rows.min() < 0:
            raise SimkitError(f"atom {ids[rows.argmin()]} is missing")
        return rows

    def _read_later(self, indices: Ints) -> Iterator[tuple[Floats, Box | None]]:
        for snapshot in self._later:
            with suppress(SimkitError):  # A frame with other atoms gets a builder of its own.
                yield snapshot.positions[self._find_rows(indices, snapshot)], snapshot.box

    def _gather_atoms(self, first: Snapshot, topology: Snapshot, rows: Ints) -> Snapshot:
        """Combine the `rows` of `topology` with their positions in `first`."""
        bonds = None
        if topology.bonds is not None:
            indices = np.full(self._atom_count, -1)
            indices[rows] = np.arange(len(rows))
            bonds = indices[topology.bonds]
            if len(rows) < self._atom_count:
                bonds = bonds[(bonds >= 0).all(axis=1)]
        is_own = first is topology and first.ids is None
        source_rows = rows if is_own else self._find_rows(np.arange(len(rows)), first)
        return replace(
            first,
            positions=np.take(first.positions, source_rows, axis=0).astype(np.float64, copy=False),
            ids=self._ids,
            molecules=None if topology.molecules is None else topology.molecules[rows],
            types=None if topology.types is None else topology.types[rows],
            labels=None if topology.labels is None else topology.labels.take_rows(rows),
            bonds=bonds,
            has_partial_bonds=topology.has_partial_bonds,
            may_have_solvent=topology.may_have_solvent,
        )

    def _find_chains(
        self,
        first: Snapshot,
        topology: Snapshot,
        rows: Ints,
        options: ReadOptions,
        selected: Bools | None,
    ) -> Chains:
        """Try each source of chains in order of precedence. This may narrow `self._ids`."""
        if topology.labels is not None:
            atoms = self._gather_atoms(first, topology, rows)
            mask = None if selected is None else selected[rows]
            chains = find_polymer_chains(atoms, mask, options.linear)
            if chains is not None and _matches_bead_count(chains, options.beads):
                return chains
        if selected is not None:
            rows, self._ids = rows[selected[rows]], self._ids[selected[rows]]
            if not len(rows):
                raise SimkitError("the file has none of the selected atoms of the topology")
        atoms = self._gather_atoms(first, topology, rows)
        chains = _trace_bonds(atoms, options.beads)
        if chains is not None:
            if selected is not None and (cut_count := _count_cuts(topology, selected)):
                issue_warning(
                    f"the selection cuts {cut_count} bonds, so rings may have become linear chains"
                )
            if first is not topology:
                _check_bonds_fit(atoms, chains)
        else:
            if not atoms.has_bonds and (atoms.molecules is None or not atoms.molecules.any()):
                atoms = _group_by_omitted_bonds(atoms, topology, rows)
            chains = find_unbonded_chains(atoms, options, self._read_later)
            if chains.ring_count:
                ring_offsets = chains.offsets[: chains.ring_count + 1]
                gaps = plausibility.compute_end_distances(
                    atoms.positions[chains.order], ring_offsets, atoms.box
                )
                self._max_gap = CLOSING_FACTOR * float(gaps.max())
        tail_count = 0 if chains.junctions is None else len(chains.junctions)
        if omitted_count := len(rows) - len(chains.order) + tail_count:
            log_note(f"left out {omitted_count} atoms of side groups, solvent or other molecules")
        return chains

    def _check_rings_stay_closed(self, frame: Frame, max_gap: float) -> None:
        ring_offsets = frame.offsets[: frame.ring_count + 1]
        gaps = plausibility.compute_end_distances(frame.positions, ring_offsets)
        if gaps.max() <= max_gap:
            return
        # Bonds that were all equal in a prepared first frame spread out later.
        longest = plausibility.compute_bond_lengths(frame.positions, frame.offsets).max()
        if gaps.max() > CLOSING_FACTOR * longest:
            raise SimkitError(
                f"chain {frame.ids[gaps.argmax()]} seemed a ring in the first frames, but here "
                f"its ends are {gaps.max():.3g} apart; {TOP_ADVICE}"
            )
        self._max_gap = float(gaps.max())


def _matches_bead_count(chains: Chains, beads: int | None) -> bool:
    return beads is None or bool((np.diff(chains.offsets) == beads).all())


def _trace_bonds(atoms: Snapshot, beads: int | None) -> Chains | None:
    """Return the chains that the bonds state, or None if there are none or `beads` overrides."""
    if atoms.bonds is None or not atoms.has_bonds:
        return None
    assert atoms.ids is not None
    if atoms.has_partial_bonds:
        sizes = np.bincount(label_components(atoms.bonds, len(atoms.ids)))
        if sizes.max() < min(plausibility.MIN_RING_SIZE, len(atoms.ids)):
            return None
    molecules = number_labelled_molecules(atoms) if atoms.molecules is None else atoms.molecules
    try:
        chains = find_bonded_chains(atoms.bonds, atoms.ids, molecules, atoms.may_have_solvent)
    except SimkitError:
        if beads is None:
            raise
    else:
        if _matches_bead_count(chains, beads):
            return chains
    issue_warning(f"the bonds do not form chains of `beads={beads}`, so they are not used")
    return None


def _group_by_omitted_bonds(atoms: Snapshot, topology: Snapshot, rows: Ints) -> Snapshot:
    """Derive molecule ids from the bonds that a selection of one atom per monomer has lost."""
    if topology.bonds is None or not topology.has_bonds or topology.has_partial_bonds:
        return atoms
    components = label_components(topology.bonds, len(topology.positions))
    return replace(atoms, molecules=components[rows] + 1)


def _check_order(snapshot: Snapshot, chains: Chains) -> None:
    points = np.asarray(snapshot.positions, np.float64)[chains.order]
    is_finite = np.isfinite(points).all()  # `Chains.build_frame` reports a non-finite coordinate.
    if is_finite and not plausibility.is_in_chain_order(points, chains.offsets, snapshot.box):
        raise SimkitError(MISSING_ID_MESSAGE)


def _check_bonds_fit(atoms: Snapshot, chains: Chains) -> None:
    """Raise SimkitError if the bonds of a separate topology contradict the coordinates."""
    if atoms.is_unordered:
        return _check_order(atoms, chains)
    arguments = atoms.positions[chains.order], chains.offsets, atoms.box
    if not np.isfinite(arguments[0]).all():
        return None
    if plausibility.is_shuffled(*arguments):
        raise SimkitError("bonded atoms are far apart: the topology in `top=` does not fit")
    if atoms.box is None and plausibility.has_implausible_bonds(*arguments):
        raise SimkitError("bonded atoms are far apart, and there is no box to unwrap them by")
    return None


def _find_present_atoms(
    present_ids: Ints, topology_ids: Ints, topology: Snapshot, selected: Bools | None
) -> Bools:
    """Mark the atoms of the topology that are in a dump, which may hold only one group."""
    is_unknown = find_row_indices(present_ids, topology_ids) < 0
    if is_unknown.any() and not topology.has_unlisted_atoms:
        raise SimkitError(
            f"atom {present_ids[is_unknown.argmax()]} is not in the topology in `top=`"
        )
    is_present = find_row_indices(topology_ids, present_ids) >= 0
    if not is_present.all():
        is_absent = ~is_present if selected is None else ~is_present & selected
        cut_count = _count_cuts(topology, ~is_absent)
        if cut_count and (selected is None or not topology.has_partial_bonds):
            raise SimkitError(
                f"{cut_count} bonds of the chains lead to atoms that this file lacks, such as atom "
                f"{topology_ids[is_absent.argmax()]}; if it is one of several per-processor files, "
                "name them all with a * in quotes; otherwise pick its atoms with `select=`"
            )
    return is_present


def _count_cuts(topology: Snapshot, is_kept: Bools) -> int:
    """Count the bonds to omitted atoms whose loss leaves a new chain end.

    The loss of a side group leaves no new end, unless the side group is on a chain's end.
    """
    if topology.bonds is None:
        return 0
    bonds, is_inside = topology.bonds, is_kept[topology.bonds]
    degrees = np.bincount(bonds.ravel(), minlength=len(is_kept))
    kept_degrees = np.bincount(bonds[is_inside.all(axis=1)].ravel(), minlength=len(is_kept))
    is_cut = is_inside & ~is_inside[:, ::-1]
    is_terminal_loss = degrees[bonds[:, ::-1][is_cut]] == 1
    return int(np.count_nonzero((kept_degrees[bonds[is_cut]] == 1) & ~is_terminal_loss))
