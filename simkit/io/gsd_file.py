"""Reading HOOMD's GSD files. MDAnalysis drops their image flags and reads tilts as cosines."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import gsd.hoomd
import numpy as np
from numpy.typing import ArrayLike

from simkit.arrays import Ints
from simkit.errors import SimkitError
from simkit.frame import Box
from simkit.io.snapshot import Snapshot, SnapshotReader, check_atom_count
from simkit.io.trajectory import translate_library_errors

_INVALID = "not a whole GSD file"


class GsdFile(SnapshotReader):
    """The frames of a GSD file with HOOMD's schema."""

    def __init__(self, path: Path) -> None:
        with translate_library_errors(_INVALID):
            self._frames = gsd.hoomd.open(path)
            file = self._frames.file
            # By default HOOMD stores image flags in frame 0 only, and gsd repeats those stale flags
            # in every frame. Flags are valid if a later frame has them too.
            indices = range(1, file.nframes) or range(file.nframes)
            self._has_images = any(file.chunk_exists(k, "particles/image") for k in indices)
            self._is_continuous = self._has_images or file.application == "simkit"

    @cached_property
    def _first_bonds(self) -> tuple[int, Ints]:
        """The atom count and the bonds of frame 0."""
        first = self._frames[0]
        return first.particles.N, first.bonds.group

    def count_frames(self, limit: int) -> int:
        return min(len(self._frames), limit)

    def read_snapshot(self, index: int) -> Snapshot:
        with translate_library_errors(_INVALID):
            file = self._frames.file
            if file.chunk_exists(index, "particles/N"):
                check_atom_count(int(file.read_chunk(index, "particles/N")[0]))
            frame = self._frames[index]
            particles, bonds = frame.particles, frame.bonds.group
            # A script that sets only the positions of later frames writes them with zero bonds.
            if index and not len(bonds) and self._first_bonds[0] == particles.N:
                bonds = self._first_bonds[1]
        if len(particles.position) != particles.N:
            raise SimkitError(f"it lists {len(particles.position)} atoms, but claims {particles.N}")
        if bonds.max(initial=0) >= particles.N:
            raise SimkitError(
                f"a bond has atom index {bonds.max()}, outside the range 0 to {particles.N - 1}"
            )
        box, positions = convert_hoomd_box(frame.configuration.box), particles.position
        if box and self._has_images:
            positions = positions + box.compute_shifts(particles.image)
        step = int(frame.configuration.step)
        return Snapshot(positions, box, step, bonds=bonds, is_continuous=self._is_continuous)

    def read_topology(self, index: int) -> Snapshot:
        snapshot = self.read_snapshot(index)
        with translate_library_errors(_INVALID):
            particles = self._frames[index].particles
            types = np.array(particles.types)[particles.typeid]
        return replace(snapshot, types=types, bonds=np.asarray(snapshot.bonds, np.int64))


def convert_hoomd_box(parameters: ArrayLike) -> Box | None:
    """Convert three lengths and the tilt factors xy, xz and yz to a box centred on the origin."""
    x, y, z, xy, xz, yz = np.asarray(parameters, np.float64)
    if (x, y, z) == (1, 1, 1):  # The default of gsd for a file that was given no box.
        return None
    vectors = np.array([[x, 0, 0], [xy * y, y, 0], [xz * z, yz * z, z]])
    return Box(vectors, -vectors.sum(axis=0) / 2)
