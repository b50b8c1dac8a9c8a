"""Chains of proteins and nucleic acids, traced through one backbone atom of each residue."""

from dataclasses import dataclass

import numpy as np

from simkit.arrays import Bools, Floats, Ints
from simkit.errors import SimkitError
from simkit.frame import Chains
from simkit.io.molecular_graph import MAX_SOLVENT_SIZE, label_components
from simkit.io.plausibility import compute_distances
from simkit.io.snapshot import AtomLabels, Snapshot, number_runs
from simkit.io.trajectory import issue_warning

_AMINO_ACIDS = (
    "ALA ARG ASN ASP CYS GLN GLU GLY HIS ILE LEU LYS MET PHE PRO SER THR TRP TYR VAL MSE SEC PYL "
    "UNK ASH GLH LYN CYX CYM HID HIE HIP HSD HSE HSP"
)
_NUCLEOTIDES = [
    *(
        f"{sugar}{base}{end}"
        for sugar in ("", "D", "R")
        for base in "ACGTUIN"
        for end in ("", *"35")
    ),
    *("ADE", "CYT", "GUA", "THY", "URA"),
]
# Atom names by role, best first. BB and BB1 are the backbone beads of the Martini model.
_PROTEIN_TRACE, _NUCLEIC_TRACE = ("CA", "BB"), ("C4'", "C4*", "P", "C3'", "C3*", "BB1")
_HEADS, _TAILS = ("N", "P"), ("C", "O3'", "O3*")
_TERMINAL_ATOMS = ("OXT", "OT2", "OC2", "H3T", "HO3'")
_GROMOS_TERMINAL_ATOMS = ("O2",)  # Only in a protein: nucleic bases have this name too.
_MAIN_CHAIN = ("N", "CA", "C", "P", "O5'", "C5'", "C4'", "C3'", "O3'")
# Distances in units of the median step between trace atoms, which is 3.8 Å in a protein and 6 Å in
# a nucleic acid: a covalent bond, a step that closes a ring, and the longest step between residues.
_MAX_COVALENT_PROTEIN, _MAX_COVALENT_NUCLEIC, _MAX_CLOSING_STEP, _MAX_STEP = 0.5, 0.35, 1.1, 1.4
# Bonds describe the backbone if they join this fraction of consecutive residues.
_COMPLETE_FRACTION = 0.9
_MAX_GAP_FRACTION, _MAX_LIGAND_SIZE = 0.25, 200
# PDB and GRO files restart the numbering after these residues.
_WRAPPING_NUMBERS = (9999, 99999)


@dataclass(frozen=True, eq=False)
class _Residues:
    """The polymer residues in file order. Atoms are given as rows, with -1 for an absent atom."""

    indices: Ints
    traces: Ints
    heads: Ints
    tails: Ints
    is_protein: Bools
    is_standard: Bools
    is_terminal: Bools
    has_terminator: Bools


def find_polymer_chains(atoms: Snapshot, selected: Bools | None, linear: bool) -> Chains | None:
    """Trace the protein and nucleic acid chains among `atoms`.

    Args:
        atoms: All atoms, with coordinates and labels.
        selected: The atoms that the chains may use, or None for all.
        linear: Whether to keep chains open whose ends merely are close together.

    Returns:
        Chains with residue numbers and names, or None if the selected atoms are no biomolecule.

    Raises:
        SimkitError: If the residues are too far apart to form chains, or rings are ambiguous.
    """
    labels = atoms.labels
    assert labels is not None
    if not np.isin(labels.names, _PROTEIN_TRACE + _NUCLEIC_TRACE).any():
        return None
    residue_indices = labels.compute_residue_indices()
    residues = _find_residues(labels, residue_indices)
    if residues is None or (
        selected is not None and not np.isin(residue_indices[selected], residues.indices).any()
    ):
        return None
    tracer = _ChainTracer(atoms, residues, residue_indices)
    if tracer.has_other_bond_order():
        return None
    members = tracer.split_chains()
    is_ring = tracer.find_rings(members, linear)
    paths = [residues.traces[chain] for chain in members]
    if selected is not None:
        paths, is_ring = _apply_selection(labels, residue_indices, paths, is_ring, selected)
    else:
        _warn_of_other_polymers(atoms, residues.traces)
    sizes = np.array(list(map(len, paths)), np.int64)
    kept = np.flatnonzero(
        sizes > (MAX_SOLVENT_SIZE if sizes.max(initial=0) > MAX_SOLVENT_SIZE else 1)
    )
    if not len(kept):
        return None
    tracer.report_gaps([members[k] for k in kept])
    kept = kept[np.argsort(~is_ring[kept], kind="stable")]
    order = np.concatenate([paths[k] for k in kept])
    offsets = np.cumsum([0, *sizes[kept]])
    ids = kept + 1 if selected is not None else np.argsort(np.argsort(kept)) + 1
    names = None if labels.chain_names is None else labels.chain_names[order[offsets[:-1]]]
    return Chains(
        order,
        offsets,
        ids,
        int(is_ring[kept].sum()),
        residue_numbers=labels.residue_numbers[order].astype(np.int64),
        names=None if names is None or (names == "").all() else tuple(names.tolist()),
    )


def _find_atoms(labels: AtomLabels, residue_indices: Ints, names: tuple[str, ...]) -> Ints:
    """Return each residue's row with the first of `names` and the highest occupancy, or -1."""
    result = np.full(residue_indices[-1] + 1, -1)
    for name in reversed(names):
        rows = np.flatnonzero(labels.names == name)[::-1]
        if labels.occupancies is not None:
            rows = rows[np.argsort(labels.occupancies[rows], kind="stable")]
        result[residue_indices[rows]] = rows  # The last assignment to a residue prevails.
    return result


def _find_residues(labels: AtomLabels, residue_indices: Ints) -> _Residues | None:
    """Identify standard residues by name, and modified ones by their main-chain atoms."""
    protein, nucleic, heads, tails, terminals = (
        _find_atoms(labels, residue_indices, names)
        for names in (_PROTEIN_TRACE, _NUCLEIC_TRACE, _HEADS, _TAILS, _TERMINAL_ATOMS)
    )
    is_amino_acid = (protein >= 0) & np.isin(labels.residue_names[protein], _AMINO_ACIDS.split())
    is_nucleotide = (nucleic >= 0) & np.isin(labels.residue_names[nucleic], _NUCLEOTIDES)
    is_standard, is_linkable = is_amino_acid | is_nucleotide, (heads >= 0) & (tails >= 0)
    is_protein = is_amino_acid | ((protein >= 0) & is_linkable & ~is_nucleotide)
    indices = np.flatnonzero(is_standard | is_protein | ((nucleic >= 0) & is_linkable))
    if not len(indices) or is_standard[indices].mean() < 0.25:
        return None
    traces = np.where(is_protein, protein, nucleic)
    is_trace_name = (labels.names == labels.names[traces[residue_indices]]) & (
        traces[residue_indices] >= 0
    )
    if labels.alternate_locations is not None:
        is_trace_name &= labels.alternate_locations == ""
    if np.mean(np.bincount(residue_indices, is_trace_name)[indices] > 1) > 0.5:
        return None  # Beads of a generic model that all have one name.
    if labels.is_hetero is not None:
        is_standard &= ~labels.is_hetero[traces]
    terminator_counts = np.zeros(len(residue_indices) + 1, np.int64)
    if labels.is_last is not None:
        terminator_counts[1:] = np.cumsum(labels.is_last)
    return _Residues(
        indices,
        traces[indices],
        heads[indices],
        tails[indices],
        is_protein[indices],
        is_standard[indices],
        (
            (terminals >= 0)
            | (is_protein & (_find_atoms(labels, residue_indices, _GROMOS_TERMINAL_ATOMS) >= 0))
        )[indices],
        np.diff(terminator_counts[[*traces[indices], -1]]) > 0,
    )


class _ChainTracer:
    """Decides which consecutive residues are linked. Residues are numbered as in `_Residues`."""

    def __init__(self, atoms: Snapshot, residues: _Residues, residue_indices: Ints) -> None:
        assert atoms.labels is not None
        self._points, self._box, self._residues = atoms.positions, atoms.box, residues
        self._numbers = atoms.labels.residue_numbers[residues.traces]
        names = atoms.labels.chain_names
        self._names = np.full(len(self._numbers), "") if names is None else names[residues.traces]
        self._runs = number_runs(
            len(self._numbers), atoms.labels.compute_chain_indices()[residues.traces]
        )
        self._bonds = atoms.bonds if atoms.bonds is not None else np.empty((0, 2), np.int64)
        self._bond_keys = self._encode_pairs(*self._bonds.T)
        self._is_trace_only = np.bincount(residue_indices)[residues.indices] == 1

        first, second = np.arange(len(self._numbers) - 1), np.arange(1, len(self._numbers))
        steps = self._measure(residues.traces[first], residues.traces[second])
        self._units = np.ones(len(self._numbers))
        for is_kind in (residues.is_protein, ~residues.is_protein):
            if (is_pair := is_kind[first] & is_kind[second]).any():
                self._units[is_kind] = np.median(steps[is_pair]) or 1.0
        self._steps = steps / self._units[first]
        self._is_stated = self._are_stated(first, second)
        self._has_all_bonds = len(first) > 0 and self._is_stated.mean() >= _COMPLETE_FRACTION

        numbers = self._numbers
        restarts = (numbers[second] < numbers[first]) & (numbers[second] <= 1)
        restarts &= ~np.isin(numbers[first], _WRAPPING_NUMBERS)
        is_unbroken = (np.diff(self._runs) == 0) & (np.diff(residues.is_protein) == 0)
        self._may_continue = is_unbroken & ~restarts & ~residues.is_terminal[first]
        self._is_linked = self._is_stated & (self._steps <= 2 * _MAX_STEP)
        if not self._has_all_bonds:
            self._is_linked |= is_unbroken & self._are_covalent(first, second)
            is_near = (self._steps <= _MAX_STEP) & ~residues.has_terminator[first]
            self._is_linked |= self._may_continue & is_near

    def has_other_bond_order(self) -> bool:
        """Test whether bonds join the trace atoms, but not in the order of the residues."""
        count = int(np.isin(self._bonds, self._residues.traces).all(axis=1).sum())
        return not self._has_all_bonds and count >= _COMPLETE_FRACTION * len(self._numbers)

    def split_chains(self) -> list[Ints]:
        """Group the residues into chains, bridging missing residues and omitting ligands."""
        boundaries = np.flatnonzero(~self._is_linked) + 1
        chains: list[list[Ints]] = []
        breaks = []
        for fragment in np.split(np.arange(len(self._numbers)), boundaries):
            if len(fragment) <= MAX_SOLVENT_SIZE and not self._residues.is_standard[fragment].any():
                continue
            if chains and self._is_gap(chains[-1][-1][-1], fragment[0]):
                chains[-1].append(fragment)
                continue
            if chains and not self._is_stated_end(last := chains[-1][-1][-1], fragment[0]):
                breaks.append(self._numbers[last])
            chains.append([fragment])
        if breaks:
            issue_warning(
                f"the file does not name its chains, so a new one starts after {len(breaks)} "
                f"residues that are far from the next, the first being residue {breaks[0]}"
            )
        return [np.concatenate(fragments) for fragments in chains]

    def _is_stated_end(self, last: int, following: int) -> bool:
        """Test whether the file itself ends a chain between two residues."""
        between = slice(last, following)
        has_terminator = self._residues.has_terminator[between].any()
        return bool(self._has_all_bonds or has_terminator or not self._may_continue[between].all())

    def _is_gap(self, last: int, following: int) -> bool:
        """Test whether two unlinked residues belong to one chain."""
        if not self._may_continue[last:following].all():
            return False
        advance = self._numbers[following] - self._numbers[last]
        distance = self._measure(*self._residues.traces[[last, following], None])[0]
        is_named = self._names[last] != ""
        has_terminator = self._residues.has_terminator[last:following].any()
        if advance > 1 and distance <= _MAX_STEP * advance * self._units[last]:
            return is_named or not has_terminator
        return is_named and not has_terminator and not self._has_all_bonds

    def find_rings(self, chains: list[Ints], linear: bool) -> Bools:
        """Mark the chains whose last residue is bonded to their first."""
        first, last = (np.array([chain[k] for chain in chains], np.int64) for k in (0, -1))
        residues, sizes = self._residues, np.array(list(map(len, chains)), np.int64)
        steps = self._measure(residues.traces[last], residues.traces[first]) / self._units[last]
        is_ring = self._are_stated(last, first) & (steps <= _MAX_STEP)
        if not (linear or self._has_all_bonds):
            is_ring |= self._are_covalent(last, first) & ~residues.is_terminal[last]
            max_step = np.clip(self._steps[self._is_linked].max(initial=0), _MAX_CLOSING_STEP, 1.2)
            is_guess = ~is_ring & (steps <= max_step) & ~residues.is_terminal[last]
            is_guess &= (residues.is_protein | self._is_trace_only)[last] & (sizes > 4)
            # The termini of a folded chain can be this close. If the bond lengths are realistic
            # and both atoms of the closing bond are present, their distance has already decided.
            linked = np.flatnonzero(self._is_linked)
            if 2 * self._are_covalent(linked, linked + 1).sum() > len(linked):
                is_guess &= (residues.tails[last] < 0) | (residues.heads[first] < 0)
            is_ring |= is_guess
            if np.isin(sizes[is_guess], sizes[~is_ring]).any():
                raise SimkitError(
                    f"the ends of {is_guess.sum()} chains touch, and those of other chains of the "
                    "same length do not; pass `top=` with the bonds, or `linear=True`"
                )
        return is_ring & (sizes > 2)

    def report_gaps(self, chains: list[Ints]) -> None:
        """Warn of the gaps in `chains`, or raise if there are too many for missing residues."""
        gaps = [
            (chain[k], chain[k + 1])
            for chain in chains
            for k in np.flatnonzero((np.diff(chain) > 1) | ~self._is_linked[chain[:-1]])
        ]
        if len(gaps) > max(2, _MAX_GAP_FRACTION * sum(map(len, chains))):
            raise SimkitError(
                f"{len(gaps)} pairs of consecutive residues are too far apart to be bonded: are "
                "the atoms out of order, or wrapped into a box that the file does not give?"
            )
        if gaps:
            texts = [f"{self._names[a]}{self._numbers[a]} to {self._numbers[b]}" for a, b in gaps]
            issue_warning(
                f"{len(gaps)} gaps in the backbone are bridged by straight lines, which can change "
                f"a knot: residues {', '.join(texts[:5])}{' and more' * (len(gaps) > 5)}"
            )

    def _measure(self, rows_a: Ints, rows_b: Ints) -> Floats:
        return compute_distances(self._points[rows_a], self._points[rows_b], self._box)

    def _encode_pairs(self, rows_a: Ints, rows_b: Ints) -> Ints:
        return np.minimum(rows_a, rows_b) * len(self._points) + np.maximum(rows_a, rows_b)

    def _are_stated(self, first: Ints, second: Ints) -> Bools:
        """Mark the pairs of residues whose main chains the file's bonds join."""
        residues = self._residues
        by_trace = self._encode_pairs(residues.traces[first], residues.traces[second])
        by_ends = self._encode_pairs(residues.tails[first], residues.heads[second])
        return np.isin([by_trace, by_ends], self._bond_keys).any(axis=0)

    def _are_covalent(self, first: Ints, second: Ints) -> Bools:
        """Mark the pairs of residues with a peptide or phosphodiester bond, by its length."""
        tails, heads = self._residues.tails[first], self._residues.heads[second]
        is_protein = self._residues.is_protein[first]
        limits = np.where(is_protein, _MAX_COVALENT_PROTEIN, _MAX_COVALENT_NUCLEIC)
        is_short = self._measure(tails, heads) <= limits * self._units[first]
        return (tails >= 0) & (heads >= 0) & is_short


def _apply_selection(
    labels: AtomLabels, residue_indices: Ints, paths: list[Ints], is_ring: Bools, selected: Bools
) -> tuple[list[Ints], Bools]:
    """Restrict the chains to the selected residues, and trace them through selected atoms.

    A selection of main-chain atoms, or of one atom per residue, is used in full.
    """
    rows = np.flatnonzero(selected)
    names = tuple(np.unique(labels.names[rows]).tolist())
    if set(names) <= set(_MAIN_CHAIN):
        ordered_names = [name for name in _MAIN_CHAIN if name in names]
        table = np.column_stack([_find_atoms(labels, residue_indices, (n,)) for n in ordered_names])
    elif selected[np.concatenate(paths)].any():
        table = np.full((residue_indices[-1] + 1, 1), -1)
        table[residue_indices[np.concatenate(paths)], 0] = np.concatenate(paths)
    elif len(names) == 1:
        table = _find_atoms(labels, residue_indices, names)[:, None]
    else:
        raise SimkitError(
            f"`select=` has no backbone trace atom (CA, C4' or P) among the names {names[:8]}"
        )
    # Where the best alternate location is not selected, another that is selected replaces it.
    for column in table.T:
        residue_rows = column[residue_indices[rows]]
        is_substitute = (labels.names[rows] == labels.names[residue_rows]) & ~selected[residue_rows]
        substitutes = rows[is_substitute & (residue_rows >= 0)]
        column[residue_indices[substitutes]] = substitutes
    result, is_ring = [], is_ring.copy()
    for k, path in enumerate(paths):
        candidates = table[residue_indices[path]]
        is_used = (candidates >= 0) & selected[candidates]
        result.append(candidates[is_used])
        is_ring[k] &= np.isin(residue_indices[path], residue_indices[rows]).all() or (
            len(names) == 1 and is_used[[0, -1]].all() and is_used.mean() > _COMPLETE_FRACTION
        )
        if (np.diff(np.flatnonzero(is_used.any(axis=1))) > 1).any():
            issue_warning(f"the selection skips residues inside chain {k + 1}; they are bridged")
    return result, is_ring


def _warn_of_other_polymers(atoms: Snapshot, traces: Ints) -> None:
    """Warn if a bonded molecule that is too large for a ligand has no polymer residue."""
    if atoms.bonds is None or atoms.has_partial_bonds or not atoms.has_bonds:
        return
    components = label_components(atoms.bonds, len(atoms.positions))
    sizes = np.bincount(components)
    sizes[components[traces]] = 0
    if count := np.count_nonzero(sizes > _MAX_LIGAND_SIZE):
        issue_warning(
            f"left out {count} molecules of up to {sizes.max()} atoms that are neither protein "
            "nor nucleic acid; pick them with `select=`"
        )
