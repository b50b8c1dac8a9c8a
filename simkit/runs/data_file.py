"""A system that starts from the user's own file."""

import hashlib
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import PrivateAttr, model_validator

from simkit.errors import SimkitError
from simkit.frame import Box, Frame
from simkit.frame.frame import check_chains_coexist
from simkit.runs.stored_model import has_angles, read_stored_model
from simkit.storage.trajectory import pack_box
from simkit.systems import shapes
from simkit.systems.builders import (
    MIN_BOX,
    SETTLING_TIME,
    Density,
    System,
    estimate_compression_time,
    estimate_relaxation_time,
)
from simkit.systems.model import MAX_DENSITY, Model

# Closer beads repel so strongly that the first steps would break a bond.
_MIN_BEAD_DISTANCE = 0.75
# Stands for `file` in the messages about a system that starts from a `Frame`.
_NO_FILE = "the given frame"


class DataSystem(System):
    """The chains and the box of the last frame in `file`, compressed to `density` if it is given.

    The file's types, masses, velocities and coefficients are not used.
    """

    kind: Literal["data"] = "data"
    file: str
    sha256: str | None = None
    density: Density | None = None
    _frame: Frame | None = PrivateAttr(None)

    @classmethod
    def from_frame(cls, frame: Frame) -> Self:
        """Create a system without a file, whose reader would drop short chains as solvent."""
        system = cls.model_construct(file=_NO_FILE)
        system._frame = frame
        return system

    @model_validator(mode="after")
    def _hash_contents(self) -> Self:
        frame = self.frame
        box = () if frame.box is None else pack_box(frame.box)
        contents = np.concatenate([*frame.arrays, frame.chain_ids, box], axis=None, dtype="<f8")
        digest = hashlib.sha256(contents.tobytes()).hexdigest()
        if self.sha256 not in (None, digest):
            raise ValueError(f"the chains and the box in {self.file} do not have the given sha256")
        self.sha256 = digest
        return self

    @property
    def frame(self) -> Frame:
        """The last frame in `file`, which is read once."""
        if self._frame is None:
            from simkit.io import load

            self._frame = load(Path(self.file))[-1]
        return self._frame

    @property
    def total_beads(self) -> int:
        return len(self.frame.positions)

    @property
    def has_file(self) -> bool:
        """False for a system that `from_frame` created."""
        return self.file != _NO_FILE

    def read_stored_model(self) -> dict[str, float]:
        """Read the `[model]` keys that `file` records; empty if it records none."""
        return read_stored_model(Path(self.file).expanduser()) if self.has_file else {}

    def has_angles(self) -> bool:
        """Return whether `file` lists angles, and so probably comes from stiff chains."""
        return self.has_file and has_angles(Path(self.file).expanduser())

    def build(self, model: Model, seed: int) -> Frame:
        frame = self.frame
        check_chains_coexist(frame)
        if frame.parent_ids is not None:
            raise SimkitError(
                f"cannot start from {self.file}: it has rings with tails, and a run simulates "
                "only rings and linear chains"
            )
        box = frame.box
        if box is None or not box.periodic.any():
            max_length = float(np.diff(frame.offsets).max())
            edge = 2 * float(np.ptp(frame.positions, axis=0).max()) + max_length + MIN_BOX
            box = Box(edge, origin=frame.positions.mean(axis=0) - edge / 2)
        if error := self._find_box_error(box) or _find_overlap(frame, box):
            raise SimkitError(f"cannot start from {self.file}: {error}")
        return Frame.from_arrays(
            frame.positions, frame.offsets, frame.chain_ids, frame.ring_count, box
        )

    def get_preparation_stages(self) -> dict[str, float]:
        if self.density is None:
            return {"settling": SETTLING_TIME, "equilibration": 0.0}
        lengths, ring_count = np.diff(self.frame.offsets), self.frame.ring_count
        return {
            "settling": SETTLING_TIME,
            "compression": estimate_compression_time(int(lengths.max())),
            "equilibration": estimate_relaxation_time(
                int(lengths[:ring_count].max(initial=0)), int(lengths[ring_count:].max(initial=0))
            ),
        }

    def _find_box_error(self, box: Box) -> str | None:
        if not box.periodic.all():
            return "its box is periodic along some edges only"
        if np.triu(box.vectors, 1).any():
            return "its box is not in LAMMPS's orientation, with a along x and b in the xy plane"
        if self.density is not None and np.tril(box.vectors, -1).any():
            return "a triclinic box cannot be compressed"
        if box.vectors.diagonal().min() < MIN_BOX:
            return f"its box is under {MIN_BOX} σ wide"
        if (density := self.total_beads / box.volume) > MAX_DENSITY:
            return f"its density, {density:.3g}, is impossible (are its lengths in σ?)"
        return None


def _find_overlap(frame: Frame, box: Box) -> str | None:
    """Describe the closest pair of beads, across periodic faces too, if they overlap."""
    from scipy.spatial import KDTree

    positions, _ = box.wrap(frame.positions)
    shifts = box.compute_shifts(shapes.make_grid((3, 3, 3)) - 1)
    tree, margin = KDTree(positions), 2 * _MIN_BEAD_DISTANCE / box.vectors.diagonal()
    distance = float(tree.query(positions, k=2)[0][:, 1].min())
    fractions = box.make_fractional(positions - box.origin)
    near_faces = positions[(np.abs(fractions - 0.5) > 0.5 - margin).any(axis=1)]
    for shift in shifts[shifts.any(axis=1)]:
        distances = tree.query(near_faces + shift, distance_upper_bound=_MIN_BEAD_DISTANCE)[0]
        distance = min(distance, float(distances.min(initial=np.inf)))
    if distance < _MIN_BEAD_DISTANCE:
        return f"two beads are {distance:.3g} apart, but beads are 1 wide (are its lengths in σ?)"
    return None
