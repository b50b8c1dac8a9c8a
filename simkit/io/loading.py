"""`load`: from a path to frames, for every format."""

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from os import PathLike
from pathlib import Path

import numpy as np

from simkit.errors import SimkitError
from simkit.frame import Box, Frame
from simkit.io.chain_builder import CONFIRMING_FRAMES, ChainBuilder
from simkit.io.detection import NUMPY_SUFFIXES, open_reader
from simkit.io.lammps_dump import PerProcessorDump, group_per_processor_files
from simkit.io.numpy_files import read_numpy_file
from simkit.io.options import FirstAxis, ReadOptions
from simkit.io.plausibility import are_bonds_rescaled
from simkit.io.snapshot import Snapshot, SnapshotReader
from simkit.io.trajectory import Trajectory, add_error_context, issue_warning, log_note


def load(
    path: str | Path,
    top: str | Path | None = None,
    beads: int | None = None,
    select: str | None = None,
    *,
    linear: bool = False,
    atom_style: str | None = None,
    columns: str | None = None,
    first_axis: FirstAxis | None = None,
) -> Trajectory:
    """Open a file, a run directory or a series of files as a lazy sequence of frames.

    Args:
        path: A file or a run directory. A `*` in the file name matches one file for each step, or
            the per-processor files of a LAMMPS dump.
        top: A file with the bonds of the atoms in `path`, such as a LAMMPS data file.
        beads: The number of consecutive points in each chain. It overrides molecule ids, residues
            and bonds that give other lengths.
        select: An MDAnalysis selection of the atoms to use, such as "type 1".
        linear: Whether no chain is a ring, however close together its ends are.
        atom_style: The atom style of a LAMMPS data file, such as "hybrid bond charge".
        columns: The names of renamed columns of a LAMMPS dump, such as "id=ID x=c_pos[1]".
        first_axis: Whether the first axis of an (n, beads, 3) array counts the "rings" of one
            frame or the "frames" of one ring.

    Returns:
        The frames, which are read when they are indexed or iterated. Lengths are in the file's
        own unit.

    Raises:
        SimkitError: If a file is missing, damaged or of an unsupported format, or if it does not
            determine the chains. The message then names the option that does.
    """
    if not isinstance(path, str | PathLike):
        raise SimkitError(f"load takes one path, which may hold a *, not a {type(path).__name__}")
    options = ReadOptions(beads, select, linear, atom_style, columns, first_axis)
    files = expand_pattern(path)
    topology = None if top is None else _load_topology(Path(top).expanduser(), options)
    if len(files) == 1:
        return _load_file(files[0], topology, options)
    groups = None if files[0].is_dir() else group_per_processor_files(files, columns)
    if groups is None:
        return _concatenate_trajectories(
            [partial(_load_file, file, topology, options) for file in files]
        )
    return _concatenate_trajectories(
        [partial(_load_ranks, group, topology, options) for group in groups]
    )


def expand_pattern(path: str | Path) -> list[Path]:
    """List the file itself, or the files that a `*` in its name matches, in numerical order."""
    path = Path(path).expanduser()
    if path.exists():
        return [path]
    matches = path.parent.glob(re.sub(r"\*+", "*", path.name)) if "*" in path.name else ()
    files = [file for file in matches if not file.name.startswith(".")]
    if not files:
        raise SimkitError(f"{path}: no such file" + ("; write * for %" if "%" in path.name else ""))
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(24), file.name))


def _concatenate_trajectories(openers: Sequence[Callable[[], Trajectory]]) -> Trajectory:
    """Join trajectories lazily, keeping one of them open at a time."""
    open_part = lru_cache(maxsize=1)(lambda k: openers[k]())
    starts = [0]

    def count_frames(limit: int) -> int:
        while starts[-1] < limit and len(starts) <= len(openers):
            starts.append(starts[-1] + len(open_part(len(starts) - 1)))
        return min(starts[-1], limit)

    def read_frame(index: int) -> Frame:
        part = bisect_right(starts, index) - 1
        return open_part(part)[index - starts[part]]

    return Trajectory(read_frame, count_frames)


def _load_file(path: Path, topology: Snapshot | None, options: ReadOptions) -> Trajectory:
    if not path.is_dir():
        with add_error_context(path):
            if (reader := open_reader(path, options)) is not None:
                return _AtomTrajectory(str(path), reader, topology, options).as_trajectory()
    if topology is not None or options.select is not None:
        raise SimkitError(f"{path} holds whole curves, so `top=` and `select=` do not apply to it")
    if path.is_dir():
        from simkit.storage.run_directory import RunFolder

        frames = RunFolder(path).frames
        if options.linear and len(frames) and frames[0].ring_count:
            raise SimkitError(f"{path}: `linear=True` contradicts the run, which has rings")
        return Trajectory.from_frames(frames)
    with add_error_context(path):
        if path.suffix.lower() in NUMPY_SUFFIXES:
            return read_numpy_file(path, options)
        from simkit.io.curve_text import read_curve_text

        return Trajectory.from_frames(read_curve_text(path, options))


def _load_ranks(paths: list[Path], topology: Snapshot | None, options: ReadOptions) -> Trajectory:
    label = f"{paths[0]} and {len(paths) - 1} more per-processor files"
    with add_error_context(label):
        reader = PerProcessorDump(paths, options.columns)
        return _AtomTrajectory(label, reader, topology, options).as_trajectory()


def _load_topology(path: Path, options: ReadOptions) -> Snapshot:
    with add_error_context(path):
        status = path.stat()
        return _read_topology(path.resolve(), options, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=1)
def _read_topology(path: Path, options: ReadOptions, *version: int) -> Snapshot:
    """Read a topology once for many trajectories. `version` changes when the file does."""
    reader = open_reader(path, options)
    if reader is None or not reader.count_frames(1):
        raise SimkitError("a topology (`top=`) lists atoms, as a LAMMPS data, GSD or PSF file does")
    return reader.read_topology(0)


class _AtomTrajectory:
    """Builds the frames of a reader of atoms, finding the chains again if the atoms change."""

    def __init__(
        self, label: str, reader: SnapshotReader, topology: Snapshot | None, options: ReadOptions
    ) -> None:
        self._label, self._reader, self._topology, self._options = label, reader, topology, options
        if not reader.count_frames(1):
            raise SimkitError("the file has no whole frame")
        first = reader.read_topology(0)
        if first.positions.shape[1] == 0:
            raise SimkitError("the file has no coordinates; pass it as `top=` with a trajectory")
        if topology and first.has_bonds and not first.has_partial_bonds and not topology.has_bonds:
            raise SimkitError("it has bonds and the file in `top=` has none: are the two swapped?")
        self._default_box = self._choose_default_box(first)
        self._first = self._apply_default_box(first)
        # The last snapshot whose chains were found, and its builder.
        self._initial = self._latest = self._first, self._create_builder(self._first, 0)

    def as_trajectory(self) -> Trajectory:
        return Trajectory(self._read_frame, self._count_frames)

    def _count_frames(self, limit: int) -> int:
        with add_error_context(self._label):
            return self._reader.count_frames(limit)

    def _read_frame(self, index: int) -> Frame:
        with add_error_context(f"{self._label}, frame {index}"):
            snapshot = self._read_snapshot(index) if index else self._first
            for reference, builder in (self._initial, self._latest):
                if self._has_same_atoms(snapshot, reference):
                    return builder.build_frame(snapshot)
            snapshot = self._apply_default_box(self._reader.read_topology(index))
            try:
                builder = self._create_builder(snapshot, index)
            except SimkitError as error:
                counts = len(self._first.positions), len(snapshot.positions)
                if counts[0] == counts[1]:
                    raise
                raise SimkitError(
                    f"the atom count changes from {counts[0]} to {counts[1]}: {error}"
                ) from None
            self._latest = snapshot, builder
            return builder.build_frame(snapshot)

    def _read_snapshot(self, index: int) -> Snapshot:
        return self._apply_default_box(self._reader.read_snapshot(index))

    def _has_same_atoms(self, snapshot: Snapshot, reference: Snapshot) -> bool:
        if len(snapshot.positions) != len(reference.positions):
            return False
        if self._topology is not None or snapshot.bonds is None or reference.bonds is None:
            return True
        return np.array_equal(snapshot.bonds, reference.bonds)

    def _create_builder(self, snapshot: Snapshot, index: int) -> ChainBuilder:
        if not len(snapshot.positions):
            raise SimkitError("the header claims 0 atoms")
        indices = (index + offset for offset in CONFIRMING_FRAMES)
        later = (self._read_snapshot(k) for k in indices if self._reader.count_frames(k + 1) > k)
        return ChainBuilder(snapshot, self._topology or snapshot, self._options, later=later)

    def _choose_default_box(self, first: Snapshot) -> Box | None:
        """Return the box of the topology, if the trajectory states none and has the same unit."""
        topology = self._topology
        if not first.is_box_unknown or topology is None or topology.box is None:
            return None
        if topology.bonds is not None and first.positions.shape == topology.positions.shape:
            positions = (
                first.positions if first.ids is None else first.positions[first.ids.argsort()]
            )
            if topology.ids is not None:
                positions = positions[np.argsort(np.argsort(topology.ids))]
            if are_bonds_rescaled(positions, topology.positions, topology.bonds):
                issue_warning(
                    f"{self._label} has no box, and that of `top=` is in other units, "
                    "so none is used"
                )
                return None
        log_note("the trajectory has no box; using the topology's")
        return topology.box

    def _apply_default_box(self, snapshot: Snapshot) -> Snapshot:
        is_needed = self._default_box is not None and snapshot.is_box_unknown
        return replace(snapshot, box=self._default_box) if is_needed else snapshot
