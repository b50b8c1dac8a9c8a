"""Reading the HDF5 formats with h5py: H5MD, and polychrom's blocks.

MDAnalysis's H5MD reader ignores image flags, particle ids and boundary conditions.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from simkit.arrays import Floats, Ints
from simkit.errors import SimkitError
from simkit.frame import Box
from simkit.io.snapshot import (
    Snapshot,
    SnapshotReader,
    check_atom_count,
    find_row_indices,
    list_chain_bonds,
)
from simkit.io.trajectory import log_note, translate_library_errors

_INVALID = "not a complete HDF5 file"


def open_hdf5(path: Path) -> SnapshotReader:
    """Choose the reader by the groups in the file."""
    with translate_library_errors(_INVALID):
        file = h5py.File(path, "r", locking=False)
        if "particles" in file:
            return H5mdFile(file)
        if len(file) and all(name.isdecimal() and "pos" in file[name] for name in file):
            return PolychromFile(file, path.parent)
        raise SimkitError(
            f"this HDF5 file holds {list(file)[:5]}; simkit reads only H5MD and polychrom's blocks"
        )


class H5mdFile(SnapshotReader):
    """The largest group of particles in an H5MD file."""

    def __init__(self, file: Any) -> None:
        groups = {name: group for name, group in file["particles"].items() if "position" in group}
        if not groups:
            raise SimkitError("no group of particles in the H5MD file has positions")
        name = max(groups, key=lambda name: _get_values(groups[name]["position"]).shape[-2])
        if len(groups) > 1:
            log_note(f"reading the particles {name!r}, the largest of {list(groups)}")
        self._file, self._group = file, groups[name]
        position = self._group["position"]
        check_atom_count(_get_values(position).shape[-2])
        self._frame_count = len(position["value"]) if isinstance(position, h5py.Group) else 1
        self._steps, self._times = (_read_clock(position, key) for key in ("step", "time"))
        # The steps of each time-dependent element, which may be sampled less often than positions.
        self._element_steps: dict[str, Any] = {}
        boundary = np.ravel(self._group["box"].attrs.get("boundary", "periodic")).astype("S")
        self._periodic = np.strings.startswith(boundary, b"periodic")

    def count_frames(self, limit: int) -> int:
        return min(self._frame_count, limit)

    def read_snapshot(self, index: int) -> Snapshot:
        with translate_library_errors(_INVALID):
            positions = _as_positions(self._read_element("position", index))
            edges, images, ids = (
                self._read_element(k, index) for k in ("box/edges", "image", "id")
            )
            box = (
                Box(edges, periodic=self._periodic)
                if edges is not None and self._periodic.any()
                else None
            )
            if box is None and self._periodic.any() and "box/edges" in self._group:
                raise SimkitError(f"the box is not stored at the step of frame {index}")
            if box is not None and images is not None:
                positions += box.compute_shifts(images * box.periodic)
            is_present = slice(None) if ids is None else ids >= 0  # A negative id is a fill value.
            return Snapshot(
                positions[is_present],
                box,
                None if self._steps is None else int(self._steps[index]),
                None if self._times is None else float(self._times[index]),
                ids=None if ids is None else ids[is_present].astype(np.int64),
                is_continuous=True if images is not None else None,
            )

    def read_topology(self, index: int) -> Snapshot:
        snapshot = self.read_snapshot(index)
        with translate_library_errors(_INVALID):
            types = self._read_element("species", index)
            is_complete = types is not None and len(types) == len(snapshot.positions)
            return replace(
                snapshot,
                types=types.astype(np.int64).astype(str) if is_complete else None,
                bonds=self._read_bonds(snapshot),
            )

    def _read_element(self, name: str, index: int) -> Any:
        """Read the value of an element at the step of frame `index`, or return None."""
        element = self._group.get(name)
        if not isinstance(element, h5py.Group):
            return None if element is None else element[()]
        if name not in self._element_steps:
            self._element_steps[name] = steps = _read_clock(element, "step")
            if steps is None or self._steps is None or np.array_equal(steps, self._steps):
                self._element_steps[name] = None
        if (steps := self._element_steps[name]) is None:
            return element["value"][index]
        matches = np.flatnonzero(steps == self._steps[index])
        return element["value"][matches[0]] if len(matches) else None

    def _read_bonds(self, snapshot: Snapshot) -> Ints | None:
        """Read the fixed lists of pairs under `connectivity`, which hold ids if there are ids."""
        lists = [
            element[()]
            for element in self._file.get("connectivity", {}).values()
            if isinstance(element, h5py.Dataset) and element.shape[1:] == (2,)
        ]
        if not lists:
            return None
        pairs = np.concatenate(lists).astype(np.int64)
        pairs = pairs[(pairs >= 0).all(axis=1)]
        ids = np.arange(len(snapshot.positions)) if snapshot.ids is None else snapshot.ids
        rows = find_row_indices(pairs.ravel(), ids)
        if rows.min(initial=0) < 0:
            raise SimkitError(f"a bond names particle {pairs.flat[rows.argmin()]}, which is absent")
        return rows.reshape(-1, 2)


class PolychromFile(SnapshotReader):
    """A file of blocks. The chains and the box come from polychrom's files beside it."""

    def __init__(self, file: Any, directory: Path) -> None:
        self._file, self._names = file, sorted(file, key=int)
        self._box, self._bonds = None, None
        if (path := directory / "initArgs_0.h5").exists():
            with h5py.File(path, "r", locking=False) as settings:
                if "PBCbox" in settings and np.any(lengths := settings["PBCbox"][()]):
                    self._box = Box(lengths)
        if (path := directory / "forcekit_polymer_chains_0.h5").exists():
            with h5py.File(path, "r", locking=False) as polymers:
                # `bonds` would include extra bonds, such as those of loop extruders.
                starts, stops, is_ring = polymers["chains"][()].T
            if starts.min() < 0 or stops.max() > len(file[self._names[0]]["pos"]):
                raise SimkitError(
                    f"{path.name} has chains up to monomer {stops.max()}, beyond the last"
                )
            self._bonds = list_chain_bonds(starts, stops, is_ring)

    def count_frames(self, limit: int) -> int:
        return min(len(self._names), limit)

    def read_snapshot(self, index: int) -> Snapshot:
        with translate_library_errors(_INVALID):
            block = self._file[self._names[index]]
            check_atom_count(len(block["pos"]))
            time = block.attrs.get("time")
            return Snapshot(
                _as_positions(block["pos"][()]),
                self._box,
                time=None if time is None else float(time),
                bonds=self._bonds,
            )


def _get_values(element: Any) -> Any:
    return element["value"] if isinstance(element, h5py.Group) else element


def _read_clock(element: Any, name: str) -> Any:
    """Read the steps or times of an element's frames. A scalar is a fixed increment."""
    if not isinstance(element, h5py.Group) or name not in element:
        return None
    values = element[name][()]
    if np.ndim(values) == 0:
        return element[name].attrs.get("offset", 0) + values * np.arange(len(element["value"]))
    return values


def _as_positions(values: Any) -> Floats:
    if np.ndim(values) != 2 or values.shape[1] != 3:
        raise SimkitError(f"the positions have shape {np.shape(values)}, not (particles, 3)")
    return values.astype(np.float64)
