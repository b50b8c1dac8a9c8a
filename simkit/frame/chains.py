"""The mapping from atoms to ordered chains."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from simkit.arrays import Floats, Ints
from simkit.errors import SimkitError
from simkit.frame.box import Box
from simkit.frame.curve import as_curve
from simkit.frame.frame import Frame
from simkit.frame.unwrap import unwrap_chains
from simkit.jit import kernel

# A tail starts this fraction of its first bond away from its ring. The bond can then pierce a
# surface, and the two chains do not touch.
_JUNCTION_GAP_FRACTION = 1e-3


@dataclass(frozen=True, eq=False, repr=False)
class Chains:
    """Ordered chains of atoms: chain `k` is `order[offsets[k]:offsets[k + 1]]`, rings first.

    Attributes:
        order: The atom index of each bead, shape (beads,).
        offsets: The index in `order` at which each chain starts, shape (chains + 1,).
        ids: The id of each chain, shape (chains,).
        ring_count: The number of chains that are rings.
        junctions: For each tail of a tadpole, its chain index and the index in `order` of the ring
            bead at which it starts, shape (tails, 2); None if there is no tail.
        residue_numbers: The residue number of each bead, shape (beads,), or None.
        names: The name of each chain in its file, such as a PDB chain identifier, or None.
    """

    order: Ints
    offsets: Ints
    ids: Ints
    ring_count: int
    junctions: Ints | None = None
    residue_numbers: Ints | None = None
    names: tuple[str, ...] | None = None

    @classmethod
    def from_lengths(cls, rings: Sequence[int], linear: Sequence[int] = ()) -> Self:
        """Create chains on consecutive atoms.

        Args:
            rings: The bead count of each ring.
            linear: The bead count of each linear chain. These follow the rings.

        Returns:
            The chains, with ids from 1.
        """
        offsets = np.cumsum([0, *rings, *linear])
        return cls(np.arange(offsets[-1]), offsets, np.arange(1, len(offsets)), len(rings))

    @classmethod
    def from_bonds(
        cls,
        bonds: ArrayLike,
        atom_count: int,
        molecules: Ints | None = None,
        atom_ids: Ints | None = None,
    ) -> Self:
        """Trace unbranched molecules along their bonds. Atoms with no bond are omitted.

        Args:
            bonds: Pairs of zero-based atom indices, shape (bonds, 2). Duplicates are ignored.
            atom_count: The number of atoms.
            molecules: The molecule id of each atom, shape (atom_count,).
            atom_ids: The atom ids to use in error messages, shape (atom_count,).

        Returns:
            The chains. A chain's id is its molecule id if each chain has its own, and otherwise
            its position from 1.

        Raises:
            SimkitError: If an index is out of range, or an atom is bonded to itself or to more
                than two others.
        """
        atom_ids = np.arange(atom_count) if atom_ids is None else atom_ids
        pairs = normalise_bonds(bonds, atom_ids)
        degrees = np.bincount(pairs.ravel(), minlength=atom_count)
        if degrees.max(initial=0) > 2:
            atom = np.argmax(degrees > 2)
            raise SimkitError(
                f"a molecule is branched: atom {atom_ids[atom]} has {degrees[atom]} bonds, "
                "but only rings and linear chains can be analysed"
            )
        order, offsets, ring_count = _trace_chains(pairs, atom_count)
        return cls(order, offsets, _assign_chain_ids(order, offsets, molecules), ring_count)

    def build_frame(
        self,
        positions: Floats,
        box: Box | None = None,
        step: int | None = None,
        time: float | None = None,
        thermo: Mapping[str, float] | None = None,
        *,
        is_continuous: bool | None = None,
    ) -> Frame:
        """Gather atom positions into a frame of whole chains.

        The first bead of each chain keeps its position, except that a tail follows its ring.

        Args:
            positions: Atom positions, wrapped or not, shape (atoms, 3).
            box: The periodic box, if any.
            step: The simulation step.
            time: The simulation time.
            thermo: An engine's scalars by name.
            is_continuous: Whether `positions` are unwrapped in time; see `Frame`.

        Returns:
            The frame.

        Raises:
            SimkitError: If a coordinate is not finite, or a ring winds round the box.
        """
        beads: Floats = np.take(np.asarray(positions, dtype=np.float64), self.order, axis=0)
        if not np.isfinite(beads).all():
            for chain_id, chain in zip(self.ids, np.split(beads, self.offsets[1:-1]), strict=True):
                as_curve(chain, closed=False, name=f"chain {chain_id}")
        if box is not None and len(beads):
            beads = unwrap_chains(beads, self.offsets, self.ids[: self.ring_count], box)
        frame = Frame.from_arrays(
            beads, self.offsets, self.ids, self.ring_count, box, step, time, thermo
        )
        frame.is_continuous = is_continuous
        frame.residue_numbers, frame.chain_names = self.residue_numbers, self.names
        if self.junctions is not None:
            _attach_tails(frame, self.junctions)
        return frame

    def __repr__(self) -> str:
        linear_count = len(self.ids) - self.ring_count
        return f"<Chains: {self.ring_count} rings, {linear_count} linear, {len(self.order)} beads>"


def normalise_bonds(bonds: ArrayLike, atom_ids: Ints) -> Ints:
    """Validate bonds between zero-based indices into `atom_ids`; sort them and drop duplicates."""
    atom_count, pairs = len(atom_ids), np.asarray(bonds, dtype=np.int64).reshape(-1, 2)
    if pairs.size and (pairs.min() < 0 or pairs.max() >= atom_count):
        index = pairs.min() if pairs.min() < 0 else pairs.max()
        raise SimkitError(
            f"bonds contains atom index {index}, outside the range 0 to {atom_count - 1}"
        )
    low, high = np.minimum(*pairs.T), np.maximum(*pairs.T)
    if (is_loop := low == high).any():
        raise SimkitError(f"atom {atom_ids[low[is_loop.argmax()]]} is bonded to itself")
    # np.unique would hash these keys, which takes ten times as long as sorting them.
    keys = np.sort(low * atom_count + high)
    return np.stack(np.divmod(keys[np.diff(keys, prepend=-1) > 0], atom_count), axis=1)


def _attach_tails(frame: Frame, junctions: Ints) -> None:
    """Move each tail to the periodic image of its ring, and set `frame.parent_ids`."""
    (tails, ring_beads), positions = junctions.T, frame.positions
    starts, shifts = frame.offsets[tails], np.zeros((len(frame.chain_ids), 3))
    shifts[tails] = positions[ring_beads] - positions[starts]
    positions += np.repeat(shifts, np.diff(frame.offsets), axis=0)
    positions[starts] += _JUNCTION_GAP_FRACTION * (positions[starts + 1] - positions[starts])
    rings = np.searchsorted(frame.offsets, ring_beads, side="right") - 1
    frame.parent_ids = frame.chain_ids.copy()
    frame.parent_ids[tails] = frame.chain_ids[rings]


def _assign_chain_ids(order: Ints, offsets: Ints, molecules: Ints | None) -> Ints:
    """Use the molecule ids if each chain has its own; otherwise rank chains by lowest atom."""
    starts = offsets[:-1]
    if not len(starts):
        return starts
    if molecules is not None:
        bead_molecules = molecules[order]
        ids = bead_molecules[starts]
        is_uniform = np.array_equal(bead_molecules, np.repeat(ids, np.diff(offsets)))
        if is_uniform and ids.min() > 0 and len(np.unique(ids)) == len(ids):
            return ids.astype(np.int64)
    return np.argsort(np.argsort(np.minimum.reduceat(order, starts))) + 1


@kernel
def _trace_chains(pairs: Ints, atom_count: int) -> tuple[Ints, Ints, int]:
    """Order the beads from each chain's lowest atom or end, towards its lower neighbour."""
    neighbours = np.full((atom_count, 2), -1, np.int64)
    for k in range(len(pairs)):
        for side in range(2):
            atom = pairs[k, side]
            neighbours[atom, 0 if neighbours[atom, 0] < 0 else 1] = pairs[k, 1 - side]
    order = np.empty(atom_count, np.int64)
    offsets = np.zeros(atom_count + 1, np.int64)
    visits = np.zeros(atom_count, np.int8)
    bead_count = chain_count = ring_count = 0
    # Sweep 0 only marks the linear chains, sweep 1 lists the rings, sweep 2 the linear chains.
    for sweep in range(3):
        for start in range(atom_count):
            is_end = neighbours[start, 1] < 0
            if neighbours[start, 0] < 0 or is_end == (sweep == 1) or visits[start] > sweep // 2:
                continue
            previous, atom = -1, start
            while atom >= 0 and visits[atom] <= sweep // 2:
                visits[atom] += 1
                order[bead_count] = atom
                bead_count += sweep > 0
                following = neighbours[atom, 1 if neighbours[atom, 0] == previous else 0]
                previous, atom = atom, following
            chain_count += sweep > 0
            offsets[chain_count] = bead_count
        if sweep == 1:
            ring_count = chain_count
    return order[:bead_count], offsets[: chain_count + 1], ring_count
