"""Checks that stop a simulation that is numerically unstable or whose strands have crossed."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from simkit.arrays import Ints
from simkit.errors import SimkitError
from simkit.frame import Frame

if TYPE_CHECKING:
    from simkit.topology.knots import Knot

_MAX_LISTED_CHAINS = 5


class GuardError(SimkitError):
    """A guard stopped the simulation.

    Args:
        message: The failed check, with the step and the offending values.
        step: The step of the frame that failed the check.
        rings: The ids of the offending chains.

    Attributes:
        step: The step of the frame that failed the check, or None if unknown.
        rings: The ids of the offending chains, sorted and without duplicates.
    """

    def __init__(self, message: str, step: int | None = None, rings: Iterable[int] = ()) -> None:
        super().__init__(message)
        self.step, self.rings = step, sorted({int(ring) for ring in rings})


@dataclass
class Guards:
    """Checks of coordinates, bond lengths, linking numbers and knot types.

    The first frame passed to `check_topology` is the reference for all later frames.

    Attributes:
        every: The maximum number of steps between two topology checks.
        longest_bond: The maximum allowed bond length, or None for no limit.
        topology: Whether to compare linking numbers and knot types with the reference.
        threads: The thread count of the checks; None uses all cores.
        summary: Statistics of the checks so far, for the status file.
    """

    every: int
    longest_bond: float | None = None
    topology: bool = True
    threads: int | None = None
    summary: dict[str, float] = field(default_factory=lambda: {"checks": 0})
    _reference_links: Counter[tuple[int, int, int]] | None = None
    _reference_knots: list["Knot"] | None = None

    def check_beads(self, frame: Frame) -> None:
        """Raise GuardError for a NaN coordinate or an overstretched bond; engines do not."""
        if not np.isfinite(frame.positions).all():
            is_invalid = ~np.isfinite(frame.positions).all(axis=1)
            bead_chain_ids = np.repeat(frame.chain_ids, np.diff(frame.offsets))
            raise _create_error(frame, "a coordinate is NaN", bead_chain_ids[is_invalid])
        if self.longest_bond is None:
            return
        lengths = frame.bond_lengths
        max_length = float(lengths.max())
        if max_length > self.longest_bond:
            bond_chain_ids = np.repeat(frame.chain_ids, frame.bond_counts)
            cause = f"a bond is overstretched to {max_length:.3g} (limit {self.longest_bond:.3g})"
            raise _create_error(frame, cause, bond_chain_ids[lengths > self.longest_bond])
        self.summary["longest_bond"] = max(max_length, self.summary.get("longest_bond", 0.0))

    def check_topology(self, frame: Frame) -> None:
        """Raise GuardError if a linking number or a knot type differs from the reference."""
        if self.topology:
            self._check_links(frame)
            self._check_knots(frame)
        self.summary |= {"checks": self.summary["checks"] + 1, "last_step": frame.step or 0}

    def clear_reference(self) -> None:
        """Make the next frame passed to `check_topology` the reference."""
        self._reference_links = self._reference_knots = None

    def _check_links(self, frame: Frame) -> None:
        from simkit.topology.gauss.linking import compute_link_columns

        table = compute_link_columns(frame, self.threads)
        # Image indices are ignored: they change whenever a user's engine wraps a ring.
        columns = (table[name].tolist() for name in ("ring_a", "ring_b", "linking_number"))
        links = Counter(zip(*columns, strict=True))
        if self._reference_links is None:
            self._reference_links = links
        reference = self._reference_links
        if changed := sorted((links - reference) + (reference - links)):
            pair = changed[0][:2]
            old, new = (
                " and ".join(str(link[2]) for link in counts.elements() if link[:2] == pair) or "0"
                for counts in (reference, links)
            )
            cause = f"the linking number of rings {pair[0]} and {pair[1]} went from {old} to {new}"
            raise _create_error(frame, cause, np.array(changed)[:, :2].ravel())

    def _check_knots(self, frame: Frame) -> None:
        from simkit.topology.knots.identify import identify_rings

        knots = identify_rings(frame, self.threads)
        reference = self._reference_knots = self._reference_knots or knots
        candidates = (k for k, knot in enumerate(knots) if knot is not reference[k])
        changed = [k for k in candidates if _has_knot_changed(reference[k], knots[k])]
        if changed:
            ring_id, old, new = frame.ids[changed[0]], reference[changed[0]], knots[changed[0]]
            new_name = "its mirror image" if new.name == old.name else new.name
            cause = f"the knot type of ring {ring_id} went from {old.name} to {new_name}"
            raise _create_error(frame, cause, frame.ids[changed])


def _has_knot_changed(old: "Knot", new: "Knot") -> bool:
    from simkit.topology.knots import is_same_knot
    from simkit.topology.knots.table import UNKNOWN

    # Whether a knot can be named depends on its diagram, but its invariants do not.
    if any(UNKNOWN in knot.name + knot.chirality for knot in (old, new)):
        return (old.determinant, old.v2, old.v3) != (new.determinant, new.v2, new.v3)
    return not is_same_knot(old, new)


def _create_error(frame: Frame, cause: str, chain_ids: Ints) -> GuardError:
    ids = np.unique(chain_ids).tolist()
    listed = ", ".join(map(str, ids[:_MAX_LISTED_CHAINS]))
    remainder = f" and {len(ids) - _MAX_LISTED_CHAINS} more" * (len(ids) > _MAX_LISTED_CHAINS)
    return GuardError(
        f"at step {frame.step}, {cause}; affected chains: {listed}{remainder}", frame.step, ids
    )
