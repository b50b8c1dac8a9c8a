"""The adapter to MDAnalysis: its file formats, its selections, and users' Universes."""

import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import MDAnalysis
import numpy as np
from MDAnalysis.coordinates.core import get_reader_for
from MDAnalysis.coordinates.DCD import DCDReader
from MDAnalysis.coordinates.GSD import GSDReader
from MDAnalysis.topology.core import get_parser_for

from simkit.arrays import Bools
from simkit.errors import SimkitError
from simkit.frame import Box
from simkit.io.gsd_file import convert_hoomd_box
from simkit.io.snapshot import AtomLabels, Snapshot, SnapshotReader, check_atom_count
from simkit.io.text import get_format_suffix, open_bytes
from simkit.io.trajectory import translate_library_errors, warn_truncated

_PDB_SUFFIXES = (".pdb", ".ent")
# The minimum size of an atom in each format whose header claims an atom count.
_MIN_BYTES_PER_ATOM = {".dcd": 12, ".xtc": 0.1, ".trr": 12, ".psf": 0.01}
# An EXPDTA record, or a unit cell with symmetry, marks an experimental structure.
_EXPERIMENTAL_RECORD = re.compile(rb"EXPDTA|CRYST1.{49}(?!P ?1(\s+\d+)?\s*$)[A-Z]")
_DISPLACED_RECORD = re.compile(rb"([^\w#].{0,11})?(ATOM  |HETATM)[ \d]{5} ", re.IGNORECASE)


def is_known_format(path: Path) -> bool:
    """Test whether MDAnalysis has a reader or a topology parser for the suffix of `path`."""
    for find_class in (get_reader_for, get_parser_for):
        with suppress(ValueError, TypeError):
            return bool(find_class(str(path)))
    return False


class UniverseFile(SnapshotReader):
    """Any file that MDAnalysis reads, in the file's own units."""

    def __init__(self, path: Path, topology_format: str | None = None) -> None:
        self._path, self._suffix, self._lock = path, get_format_suffix(path), threading.Lock()
        self._error_cause = f"MDAnalysis cannot read it as {self._suffix[1:].upper()}"
        with _ignore_mdanalysis_warnings(), translate_library_errors(self._error_cause):
            _check_claimed_size(path)
            self._universe = MDAnalysis.Universe(
                str(path), topology_format=topology_format, convert_units=False, to_guess=()
            )
            self._reader = getattr(self._universe, "trajectory", None)
            self._frame_count = 1 if self._reader is None else self._count_complete_frames()

    def count_frames(self, limit: int) -> int:
        return min(self._frame_count, limit)

    def read_snapshot(self, index: int) -> Snapshot:
        if self._reader is None:  # A topology without coordinates, such as PSF.
            return Snapshot(np.empty((len(self._universe.atoms), 0)))
        with self._lock, translate_library_errors(self._error_cause):
            if self._suffix in _PDB_SUFFIXES:
                with _ignore_mdanalysis_warnings():
                    self._reader[index]
            else:
                self._reader[index]
            return read_current_snapshot(self._reader)

    def read_topology(self, index: int) -> Snapshot:
        return add_universe_topology(self._universe, self.read_snapshot(index))

    def _count_complete_frames(self) -> int:
        """Detect a truncated last frame, which MDAnalysis may drop, reject or misread."""
        reader: Any = self._reader
        frame_count, file_size = len(reader), self._path.stat().st_size
        if self._suffix == ".dcd":
            file = reader._file
            size = file._header_size + file._firstframesize + (frame_count - 1) * file._framesize
            is_truncated = file_size > size
        else:
            try:
                if frame_count > 1 or self._suffix not in _PDB_SUFFIXES:
                    reader[frame_count - 1]
                is_xdr = self._suffix in (".xtc", ".trr")
                is_truncated = is_xdr and reader._xdr._bytes_tell() < file_size
            except (OSError, EOFError, ValueError, StopIteration):
                frame_count, is_truncated = frame_count - 1, True
        if is_truncated:
            warn_truncated(self._path, frame_count)
        return frame_count


def read_current_snapshot(reader: Any) -> Snapshot:
    """Copy the current frame of an MDAnalysis reader. Its time is omitted, as its unit is lost."""
    cell, step = reader.ts.dimensions, reader.ts.data.get("step")
    active = getattr(reader, "active_reader", reader)
    positions, suffix = reader.ts.positions.astype(np.float64), _get_source_suffix(active)
    if suffix in _PDB_SUFFIXES and _scan_pdb(Path(active.filename))[0]:
        return Snapshot(positions)  # A crystal's unit cell is not a simulation box.
    # MDAnalysis stores the arccosines of HOOMD's tilt factors as the angles.
    if isinstance(active, GSDReader):
        box = convert_hoomd_box(active._file[active._frame].configuration.box)
    elif suffix == ".gsd" and cell is not None:  # The trajectory was transferred to memory.
        box = convert_hoomd_box([*cell[:3], *np.cos(np.radians(cell[3:], dtype=float)).round(7)])
    else:
        box = Box(cell) if cell is not None and (cell[:3] > 0).all() else None
    if isinstance(active, DCDReader):  # MDAnalysis reports the frame index as a DCD's step.
        step = active._file.header["istart"] + active._frame * max(active._file.header["nsavc"], 1)
    return Snapshot(positions, box, None if step is None else int(step), is_box_unknown=box is None)


def add_universe_topology(universe: Any, snapshot: Snapshot) -> Snapshot:
    """Return `snapshot` with the molecules, labels and bonds of an MDAnalysis Universe."""
    atoms, suffix = universe.atoms, _get_source_suffix(universe)
    # `universe.bonds` would first sort the bonds in Python, which takes twenty times as long.
    attribute = getattr(universe._topology, "bonds", None)
    bonds = None if attribute is None else np.array(attribute.values, np.int64).reshape(-1, 2)
    labels = (
        _extract_labels(atoms) if hasattr(atoms, "names") and hasattr(atoms, "resnames") else None
    )
    if labels is not None and suffix in _PDB_SUFFIXES:
        labels = replace(
            labels, is_last=np.isin(atoms.indices, _scan_pdb(Path(universe.filename))[1])
        )
    molecules = atoms.molnums + 1 if hasattr(atoms, "molnums") else None
    if molecules is None and labels is None:
        if hasattr(atoms, "resids") and 1 < atoms.n_residues < len(atoms):
            molecules = atoms.resids  # MDAnalysis stores the molecule ids of LAMMPS as resids.
        elif atoms.n_segments > 1:
            molecules = atoms.segindices + 1
    return replace(
        snapshot,
        molecules=molecules,
        types=atoms.types if hasattr(atoms, "types") else None,
        bonds=bonds,
        labels=labels,
        has_partial_bonds=suffix in _PDB_SUFFIXES,
        universe=universe,
    )


def select_atoms(topology: Snapshot, selection: str) -> Bools:
    """Mark the atoms that an MDAnalysis `selection` matches.

    Raises:
        SimkitError: If the selection is invalid or matches no atom.
    """
    universe = topology.universe or _create_universe(topology)
    with translate_library_errors(f"cannot select {selection!r}"):
        indices = universe.select_atoms(selection).indices
    if not len(indices):
        raise SimkitError(f"the selection {selection!r} matches no atom")
    is_selected = np.zeros(len(universe.atoms), bool)
    is_selected[indices] = True
    return is_selected


def _extract_labels(atoms: Any) -> AtomLabels:
    def get_strings(name: str) -> Any:
        return getattr(atoms, name).astype(str) if hasattr(atoms, name) else None

    # Segments name the chains where there are no chain identifiers. X and SYSTEM are the
    # placeholders that MDAnalysis uses.
    chain_names, segment_names = get_strings("chainIDs"), get_strings("segids")
    if chain_names is None or set(np.unique(chain_names)) <= {"", "X"}:
        chain_names = segment_names if atoms.n_segments > 1 else None
    elif segment_names is not None and atoms.n_segments > len(np.unique(chain_names)):
        is_distinct = (segment_names != "") & (segment_names != chain_names)
        chain_names = np.where(is_distinct, segment_names, chain_names)
    record_types = get_strings("record_types")
    return AtomLabels(
        get_strings("names"),
        get_strings("resnames"),
        atoms.resids if hasattr(atoms, "resids") else atoms.resindices + 1,
        chain_names,
        insertion_codes=get_strings("icodes"),
        alternate_locations=get_strings("altLocs"),
        occupancies=getattr(atoms, "occupancies", None),
        is_hetero=None if record_types is None else record_types == "HETATM",
    )


def _create_universe(topology: Snapshot) -> Any:
    """Create a Universe for selections. Without labels, `resid` is the molecule id."""
    count, labels = len(topology.positions), topology.labels
    molecules = np.ones(count, int) if topology.molecules is None else topology.molecules
    attributes: dict[str, Any] = {"types": topology.types, "names": topology.types}
    attributes["ids"] = np.arange(1, count + 1) if topology.ids is None else topology.ids
    residue_keys, residue_attributes = molecules, {"resids": molecules, "molnums": molecules - 1}
    if labels is not None:
        residue_keys = labels.compute_residue_indices() + molecules
        attributes |= {
            "names": labels.names,
            "chainIDs": labels.chain_names,
            "altLocs": labels.alternate_locations,
        }
        residue_attributes |= {"resids": labels.residue_numbers, "resnames": labels.residue_names}
    _, first_rows, residue_indices = np.unique(residue_keys, return_index=True, return_inverse=True)
    attributes |= {name: values[first_rows] for name, values in residue_attributes.items()}
    segment_indices = np.zeros(len(first_rows), int)
    if labels is not None and labels.chain_names is not None:
        attributes["segids"], segment_indices = np.unique(
            labels.chain_names[first_rows], return_inverse=True
        )
    universe = MDAnalysis.Universe.empty(
        count,
        len(first_rows),
        segment_indices.max() + 1,
        atom_resindex=residue_indices,
        residue_segindex=segment_indices,
        trajectory=topology.positions.size > 0,
    )
    if topology.positions.size:
        universe.atoms.positions = topology.positions
    for name, values in attributes.items():
        if values is not None:
            is_text = name in ("types", "names") or values.dtype.kind == "U"
            universe.add_TopologyAttr(
                name, values.astype(str).astype(object) if is_text else values
            )
    return universe


def _get_source_suffix(source: Any) -> str:
    """Return the format suffix of the file behind a Universe or a reader, or "" if it has none."""
    name = getattr(source, "filename", None)
    return _get_name_suffix(name) if isinstance(name, str | Path) else ""


@lru_cache(maxsize=16)
def _get_name_suffix(name: str | Path) -> str:
    return get_format_suffix(Path(name)) if Path(name).name else ""


def _scan_pdb(path: Path) -> tuple[bool, list[int]]:
    """Return whether a PDB file is experimental, and the atoms of its first model before a TER."""
    try:
        status = path.stat()
    except OSError:  # The file of a user's Universe may have been removed.
        return False, []
    return _scan_pdb_version(path, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=4)
def _scan_pdb_version(path: Path, *version: int) -> tuple[bool, list[int]]:
    is_experimental, atom_count, last_rows = False, 0, []
    with open_bytes(path) as file:
        for line in file:
            if line.startswith((b"ATOM", b"HETATM")):
                atom_count += 1
            elif line.startswith(b"TER"):
                last_rows.append(atom_count - 1)
            elif line.startswith(b"END"):
                break
            elif _EXPERIMENTAL_RECORD.match(line):
                is_experimental = True
            elif _DISPLACED_RECORD.match(line):
                raise SimkitError(
                    f"the record {line[:30]!r} does not start in column 1 in upper case, so its "
                    "atom would be lost; remove any byte-order mark or indentation"
                )
    return is_experimental, last_rows


@contextmanager
def _ignore_mdanalysis_warnings() -> Iterator[None]:
    """Silence the warnings about masses, elements and times, which are not used here."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="MDAnalysis")
        yield


def _check_claimed_size(path: Path) -> None:
    """Check a header's atom count, for which MDAnalysis allocates before it reads any atom."""
    suffix = get_format_suffix(path)
    if suffix not in _MIN_BYTES_PER_ATOM:
        return
    if suffix == ".psf":
        with open_bytes(path) as file:
            claim = re.search(rb"(\d+) +!NATOM", file.read(1 << 16))
        atom_count = int(claim[1]) if claim else 1
    else:
        atom_count = get_reader_for(str(path)).parse_n_atoms(str(path))
    check_atom_count(atom_count)
    if atom_count * _MIN_BYTES_PER_ATOM[suffix] > path.stat().st_size:
        raise SimkitError(
            f"the header claims {atom_count} atoms, but the file is cut short of that"
        )
