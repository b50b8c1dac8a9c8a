"""Atoms as a file lists them: the interface between the readers and the chain builder."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from simkit.arrays import Bools, Floats, Ints
from simkit.errors import SimkitError
from simkit.frame import Box

MAX_ATOM_COUNT = 500_000_000

type Strings = NDArray[np.str_]


@dataclass(frozen=True, eq=False)
class AtomLabels:
    """The chemical labels of atoms, as in PDB, mmCIF and GRO files. Each has shape (atoms,).

    Attributes:
        names: Atom names, such as "CA".
        residue_names: Residue names, such as "ALA".
        residue_numbers: Residue numbers, which may repeat in different chains.
        chain_names: Chain identifiers; None or "" where the file has none.
        insertion_codes: The letters that distinguish residues of one number.
        alternate_locations: The letters that distinguish the positions of one atom.
        occupancies: The occupancy of each position.
        is_hetero: Whether the atom is a HETATM record.
        is_last: Whether a TER record follows the atom.
    """

    names: Strings
    residue_names: Strings
    residue_numbers: Ints
    chain_names: Strings | None = None
    insertion_codes: Strings | None = None
    alternate_locations: Strings | None = None
    occupancies: Floats | None = None
    is_hetero: Bools | None = None
    is_last: Bools | None = None

    def take_rows(self, rows: Ints) -> "AtomLabels":
        """Return the labels of the atoms at `rows`."""
        return replace(self, **{k: v[rows] for k, v in vars(self).items() if v is not None})

    def compute_chain_indices(self) -> Ints:
        """Number the runs of atoms with one chain name, from 0."""
        return number_runs(len(self.names), self.chain_names)

    def compute_residue_indices(self) -> Ints:
        """Number the residues from 0. Alternate locations may give one residue two names."""
        names = self.residue_names
        runs = number_runs(len(names), self.residue_numbers, self.chain_names, self.insertion_codes)
        if self.alternate_locations is not None:
            names = np.where(np.bincount(runs, self.alternate_locations != "")[runs], "", names)
        return number_runs(len(names), runs, names)


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The atoms of one frame. Without `ids`, they are in the order of their ids.

    Attributes:
        positions: Shape (atoms, 3), or (atoms, 0) for a topology without coordinates.
        box: The periodic box, or None.
        step: The simulation step.
        time: The simulation time.
        ids: Atom ids, shape (atoms,).
        molecules: Molecule ids, shape (atoms,).
        types: Atom types, shape (atoms,).
        bonds: Pairs of row indices, shape (bonds, 2).
        labels: Atom and residue names.
        is_continuous: See `Frame.is_continuous`.
        is_unordered: Whether there are no `ids` and the format does not guarantee an order.
        is_box_unknown: Whether `box` is None because the file does not say, rather than because
            the system is not periodic.
        has_partial_bonds: Whether `bonds` may be only a few special bonds, as in a PDB file.
        may_have_solvent: Whether short molecules may be solvent, rather than stated chains.
        has_unlisted_atoms: Whether a trajectory may have further atoms after these.
        universe: The MDAnalysis Universe of these atoms, if any, for selections.
    """

    positions: Floats
    box: Box | None = None
    step: int | None = None
    time: float | None = None
    ids: Ints | None = None
    molecules: Ints | None = None
    types: NDArray[Any] | None = None
    bonds: Ints | None = None
    labels: AtomLabels | None = None
    is_continuous: bool | None = None
    is_unordered: bool = False
    is_box_unknown: bool = False
    has_partial_bonds: bool = False
    may_have_solvent: bool = True
    has_unlisted_atoms: bool = False
    universe: Any = None

    @property
    def has_bonds(self) -> bool:
        """Whether there is at least one bond."""
        return self.bonds is not None and len(self.bonds) > 0


class SnapshotReader(ABC):
    """A file with one or more frames of atoms."""

    @abstractmethod
    def count_frames(self, limit: int) -> int:
        """Count the complete frames, stopping at `limit`."""

    @abstractmethod
    def read_snapshot(self, index: int) -> Snapshot:
        """Read one frame. Molecules, types and labels may be omitted for speed."""

    def read_topology(self, index: int) -> Snapshot:
        """Read one frame with everything that the file states about its atoms."""
        return self.read_snapshot(index)


class SingleSnapshot(SnapshotReader):
    """The reader of a format that holds exactly one frame."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def count_frames(self, limit: int) -> int:
        return min(1, limit)

    def read_snapshot(self, index: int) -> Snapshot:
        return self._snapshot


def number_runs(length: int, *columns: NDArray[Any] | None) -> Ints:
    """Number the runs of consecutive rows that are equal in all `columns`, from 0."""
    is_start = np.zeros(length, bool)
    for column in columns:
        if column is not None:
            is_start[1:] |= column[1:] != column[:-1]
    return np.cumsum(is_start)


def list_chain_bonds(starts: ArrayLike, stops: ArrayLike, is_ring: ArrayLike = False) -> Ints:
    """List the bonds, shape (bonds, 2), of chains on the atom ranges `starts[k]:stops[k]`."""
    starts, stops = np.asarray(starts, np.int64), np.asarray(stops, np.int64)
    first = np.concatenate([np.arange(a, b - 1) for a, b in zip(starts, stops, strict=True)])
    closing = np.column_stack([stops - 1, starts])[np.asarray(is_ring, bool) & (stops - starts > 2)]
    return np.concatenate([np.column_stack([first, first + 1]), closing])


def find_row_indices(query_ids: Ints, ids: Ints) -> Ints:
    """Return the index in `ids` of each of `query_ids`, or -1 where it is absent."""
    keys, max_key = ids, int(ids.max())
    if max_key > 16 * len(ids) or ids.min() < 0:  # Too sparse for a lookup table: use ranks.
        ranks = np.unique(np.concatenate([ids, query_ids]), return_inverse=True)[1]
        keys, query_ids, max_key = ranks[: len(ids)], ranks[len(ids) :], len(ranks)
    table, rows = np.full(max_key + 3, -1), np.arange(len(ids))
    table[keys + 1] = rows
    if np.count_nonzero(table >= 0) < len(ids):
        raise SimkitError(f"atom {ids[np.argmax(table[keys + 1] != rows)]} is listed twice")
    return table.take(query_ids + 1, mode="clip")


def check_atom_count(atom_count: int, minimum: int = 1) -> None:
    """Raise SimkitError if a header's `atom_count` is outside the supported range."""
    if not minimum <= atom_count <= MAX_ATOM_COUNT:
        raise SimkitError(
            f"the header claims {atom_count} atoms, but a frame has 1 to {MAX_ATOM_COUNT:,}"
        )
