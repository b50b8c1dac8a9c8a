"""Deciding whether a simulation continues the one in a run directory, and from which step.

Restart files carry no identifier, so the decision uses coordinates. A fingerprint is the positions
of a fixed sample of beads. A restarted state lies as close to the fingerprints just before and
after its step as they lie to each other, and the state of an unrelated simulation does not.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import pairwise
from typing import Any, NamedTuple, Self
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from simkit.frame import Frame

_SAMPLED_BEAD_COUNT = 64
# Fingerprints are about this fraction of the segment's length apart, so their number grows
# logarithmically. Past the maximum count, every second one of the older half is dropped.
_MIN_SPACING_FRACTION = 0.03
_MAX_FINGERPRINT_COUNT = 400
# The largest mean squared displacement between this many neighbours on each side sets the scale.
_NEIGHBOR_COUNT = 3
# The accepted multiples of that scale: between fingerprints, when fewer than `_NEIGHBOR_COUNT`
# displacements make the scale uncertain, and at the exact step of a fingerprint.
_TOLERANCE, _SPARSE_TOLERANCE, _SAME_STEP_TOLERANCE = 2.0, 4.0, 0.01
# The mean squared difference of equal states, allowing for single precision.
_ROUNDING_ERROR = 1e-8


class Relation(Enum):
    """How a simulation's state relates to the recorded simulation."""

    #: It is the state in which the first job attached.
    INITIAL_STATE = auto()
    #: It is a state from before the last commit.
    EARLIER_STATE = auto()
    #: It is the last committed state or a later one.
    LATER_STATE = auto()
    #: It has the same chains and may follow the last commit, but not at its step number.
    NEW_SEGMENT = auto()
    UNRELATED = auto()


class Fingerprint(NamedTuple):
    """Sampled bead positions, shape (64, 3), and a checksum of the chain lengths and ids."""

    segment: int
    step: int
    chain_checksum: int
    positions: NDArray[np.float32]

    @classmethod
    def from_frame(cls, frame: Frame, segment: int) -> Self:
        """Sample the beads of `frame`."""
        rows = np.arange(_SAMPLED_BEAD_COUNT) * len(frame.positions) // _SAMPLED_BEAD_COUNT
        checksum = crc32(frame.offsets.tobytes() + frame.chain_ids.tobytes(), frame.ring_count)
        return cls(segment, frame.step or 0, checksum, frame.positions[rows].astype(np.float32))

    def compute_distance(self, other: "Fingerprint") -> float:
        """Compute the mean squared displacement from `other`; infinite if the chains differ."""
        if self.chain_checksum != other.chain_checksum:
            return np.inf
        return 3 * float(np.mean((self.positions - other.positions) ** 2))


@dataclass
class FingerprintHistory:
    """The fingerprints of a run in order. `initial` is that of the state at first attachment."""

    initial: Fingerprint | None = None
    entries: list[Fingerprint] = field(default_factory=list)
    _next_due_step: float = 0

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        """Restore the history that `to_arrays` returned."""
        labels, positions = arrays["fingerprint_labels"].tolist(), arrays["fingerprint_positions"]
        initial, *entries = (
            Fingerprint._make([*a, b]) for a, b in zip(labels, positions, strict=True)
        )
        return cls(initial, entries)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Return the history, which must not be empty, as named arrays for the checkpoint."""
        fingerprints = [self.initial or self.entries[0], *self.entries]
        return {
            "fingerprint_labels": np.array([fingerprint[:3] for fingerprint in fingerprints]),
            "fingerprint_positions": np.stack([f.positions for f in fingerprints]),
        }

    def add_frame_if_due(self, frame: Frame, segment: int) -> None:
        """Append the fingerprint of `frame`, unless it follows the last one too closely."""
        is_first = not self.entries or self.entries[-1].segment != segment
        if is_first or (frame.step or 0) >= self._next_due_step:
            self.add_frame(frame, segment)

    def add_frame(self, frame: Frame, segment: int) -> None:
        """Append the fingerprint of `frame`, replacing the last one if that is redundant."""
        entries, step = self.entries, frame.step or 0
        self.truncate(segment, step - 1)
        first_step = next((entry.step for entry in entries if entry.segment == segment), step)
        min_spacing = _MIN_SPACING_FRACTION * (step - first_step)
        has_predecessor = len(entries) > 1 and entries[-2].segment == segment
        # Half the spacing keeps the entries of `add_frame_if_due`, and drops those of commits.
        if has_predecessor and entries[-1].step - entries[-2].step < min_spacing / 2:
            entries.pop()
        self._next_due_step = step + min_spacing
        entries.append(Fingerprint.from_frame(frame, segment))
        if len(entries) > _MAX_FINGERPRINT_COUNT:
            del entries[1 : len(entries) // 2 : 2]

    def truncate(self, segment: int, step: int) -> None:
        """Remove the fingerprints that are later than `step` of `segment`."""
        while self.entries and self.entries[-1][:2] > (segment, step):
            self.entries.pop()

    def locate_frame(self, frame: Frame) -> tuple[Relation, int]:
        """Return the relation of `frame` to the history, and the segment that it belongs to."""
        last = self.entries[-1]
        current = Fingerprint.from_frame(frame, last.segment)
        initial, distance = self.initial, current.compute_distance(last)
        is_initial = initial and current.compute_distance(initial) <= _ROUNDING_ERROR
        if initial and is_initial and initial.step == current.step:
            return Relation.INITIAL_STATE, 0
        best_distance, segment = min(self._find_earlier_matches(current), default=(np.inf, 0))
        # The last committed state itself, at another step, follows a reset of the step counter.
        if np.isfinite(best_distance) and best_distance <= distance and distance > _ROUNDING_ERROR:
            return Relation.EARLIER_STATE, segment
        tolerance = self._compute_tolerance(len(self.entries) - 1)
        if current.step >= last.step and np.isfinite(distance):
            # Allow for ballistic motion during the steps that were not recorded.
            spacing = max(1, abs(last.step - self.entries[max(-2, -len(self.entries))].step))
            growth = (1 + (current.step - last.step) / spacing) ** 2
            if len(self.entries) == 1 or distance <= _SPARSE_TOLERANCE * growth * tolerance:
                return Relation.LATER_STATE, last.segment
            return Relation.NEW_SEGMENT, last.segment + 1
        if distance <= tolerance:
            return Relation.NEW_SEGMENT, last.segment + 1
        return Relation.UNRELATED, last.segment

    def _find_earlier_matches(self, current: Fingerprint) -> Iterator[tuple[float, int]]:
        """Yield the distance and segment of each close fingerprint adjacent to `current.step`."""
        entries, step = self.entries, current.step
        for index, entry in enumerate(entries):
            if (entry.segment, step) >= entries[-1][:2] or (entry.segment, step) < entries[0][:2]:
                continue
            # The entry is adjacent if no other entry of its segment lies between it and `step`.
            other_index = index + (1 if step > entry.step else -1)
            other = entries[other_index] if 0 <= other_index < len(entries) else entry
            is_between = min(entry.step, step) <= other.step <= max(entry.step, step)
            if other is not entry and other.segment == entry.segment and is_between:
                continue
            tolerance = self._compute_tolerance(index)
            if step == entry.step:
                tolerance = _SAME_STEP_TOLERANCE * tolerance + _ROUNDING_ERROR
            if (distance := current.compute_distance(entry)) <= tolerance:
                yield distance, entry.segment

    def _compute_tolerance(self, index: int) -> float:
        """Compute the largest distance from the entry `index` at which a state is related."""
        neighbors = self.entries[max(0, index - _NEIGHBOR_COUNT) : index + _NEIGHBOR_COUNT + 1]
        distances = [a.compute_distance(b) for a, b in pairwise(neighbors)]
        distances = [distance for distance in distances if np.isfinite(distance)]
        factor = _TOLERANCE if len(distances) >= _NEIGHBOR_COUNT else _SPARSE_TOLERANCE
        return factor * max(distances, default=0.0) + _ROUNDING_ERROR
