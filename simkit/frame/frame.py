"""One snapshot of a system."""

import warnings
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from simkit.arrays import Floats, Ints
from simkit.errors import SimkitError, SimkitWarning
from simkit.frame.box import Box, BoxLike, as_box
from simkit.frame.curve import as_curve
from simkit.frame.unwrap import (
    compute_bond_vectors,
    has_wrapped_bonds,
    unwrap_chains,
    warn_if_overdense,
)

#: `positions`, `offsets` and `ring_count`, as kernels take a frame.
type PackedChains = tuple[Floats, Ints, int]


class Frame:
    """Whole rings, and any linear chains, in an optional periodic box.

    Chain `k` is `positions[offsets[k]:offsets[k + 1]]`, has the id `chain_ids[k]`, and is a ring
    if `k < ring_count`. Lengths are in the unit of the input.

    Args:
        rings: Closed curves, each of shape (N, 3). Curves wrapped into `box` are made whole.
        box: A `Box`, anything that `Box` accepts, or None for no periodic images.
        ids: One integer id for each ring. The default counts from 1.
        step: The simulation step.
        time: The simulation time.
        linear: Open curves, each of shape (N, 3).
        linear_ids: One integer id for each linear chain. The default continues after the rings.
        is_continuous: The value of the attribute of that name.

    Attributes:
        positions: The beads of all chains, shape (beads, 3).
        offsets: The row of `positions` at which each chain starts, shape (chains + 1,).
        chain_ids: The id of each chain, shape (chains,).
        ring_count: The number of chains that are rings. They come first.
        box: The periodic box, or None.
        step: The simulation step, or None.
        time: The simulation time, or None.
        thermo: An engine's scalars by name; empty for most files.
        is_continuous: True if the source guarantees that no chain jumps by a period between
            frames: unwrapped columns, valid image flags, an engine's unwrapped positions, or a
            run directory. False if the source has wrapped coordinates only. None if it does not
            say, as with DCD, XTC and XYZ files.
        parent_ids: For each chain, the id of the ring whose tail it is, or else its own id,
            shape (chains,). None if the frame has no tadpole.
        residue_numbers: The residue number of each bead of a biomolecule, shape (beads,), or None.
        chain_names: The name of each chain of a biomolecule, such as "A", or None.
        has_ambiguous_axis: True if the chains come from an (n, beads, 3) array that may instead
            hold n frames of one chain. Analyses of pairs of chains refuse such a frame.

    Raises:
        SimkitError: If a curve is not a finite (N, 3) array, two chains have the same id, or a
            ring winds round the box.
    """

    positions: Floats
    offsets: Ints
    chain_ids: Ints
    ring_count: int
    box: Box | None
    step: int | None
    time: float | None
    thermo: dict[str, float]
    is_continuous: bool | None = None
    parent_ids: Ints | None = None
    residue_numbers: Ints | None = None
    chain_names: tuple[str, ...] | None = None
    has_ambiguous_axis: bool = False

    def __init__(
        self,
        rings: Iterable[ArrayLike],
        box: BoxLike = None,
        *,
        ids: ArrayLike | None = None,
        step: int | None = None,
        time: float | None = None,
        linear: Iterable[ArrayLike] = (),
        linear_ids: ArrayLike | None = None,
        is_continuous: bool | None = None,
    ) -> None:
        if not isinstance(rings, Iterable):
            raise SimkitError(f"a frame takes a list of (N, 3) curves, not {rings!r}")
        if isinstance(rings, np.ndarray) and rings.ndim != 3 and rings.dtype != object:
            raise SimkitError(
                f"rings has shape {rings.shape}, but a frame takes a list of (N, 3) curves"
            )
        rings, linear = list(rings), list(linear)
        ring_ids = _resolve_ids(ids, len(rings), after=0)
        open_ids = _resolve_ids(linear_ids, len(linear), after=int(ring_ids.max(initial=0)))
        chain_ids = np.concatenate([ring_ids, open_ids])
        if len(np.unique(chain_ids)) < len(chain_ids):
            repeated = np.flatnonzero(np.diff(ordered := np.sort(chain_ids)) == 0)[0]
            raise SimkitError(f"two chains of the frame have the same id, {ordered[repeated]}")
        curves = [as_curve(c, True, f"ring {i}") for c, i in zip(rings, ring_ids, strict=True)]
        curves += [as_curve(c, False, f"chain {i}") for c, i in zip(linear, open_ids, strict=True)]
        offsets = np.cumsum([0, *map(len, curves)])
        positions = np.concatenate([np.empty((0, 3)), *curves])
        box = as_box(box)
        if box is not None and curves:
            positions = unwrap_chains(positions, offsets, ring_ids, box, bonded=False)
        self._set_attributes(positions, offsets, chain_ids, len(rings), box, step, time, {})
        self.is_continuous = is_continuous
        if not curves or warn_if_overdense(lengths := self.bond_lengths, box):
            return
        if has_wrapped_bonds(lengths, self.bond_counts):
            warnings.warn(
                f"some steps between points are up to {lengths.max():.3g} long, as if across a "
                "periodic box; if the points are wrapped, the results are wrong without that box",
                SimkitWarning,
                stacklevel=2,
            )

    @classmethod
    def from_arrays(
        cls,
        positions: Floats,
        offsets: Ints,
        chain_ids: Ints,
        ring_count: int,
        box: Box | None = None,
        step: int | None = None,
        time: float | None = None,
        thermo: Mapping[str, float] | None = None,
        *,
        is_continuous: bool | None = None,
    ) -> Self:
        """Create a frame from packed chains that are already valid and whole; nothing is checked.

        Args:
            positions: The beads of all chains, rings first, shape (beads, 3).
            offsets: The row at which each chain starts, shape (chains + 1,).
            chain_ids: The id of each chain, shape (chains,).
            ring_count: The number of chains that are rings.
            box: The periodic box, if any.
            step: The simulation step.
            time: The simulation time.
            thermo: An engine's scalars by name.
            is_continuous: Whether no chain jumps by a period between frames.

        Returns:
            The frame. It shares contiguous float64 and int64 arrays with the caller.
        """
        frame = cls.__new__(cls)
        frame._set_attributes(
            positions, offsets, chain_ids, ring_count, box, step, time, thermo or {}
        )
        frame.is_continuous = is_continuous
        return frame

    def _set_attributes(
        self,
        positions: Floats,
        offsets: Ints,
        chain_ids: Ints,
        ring_count: int,
        box: Box | None,
        step: int | None,
        time: float | None,
        thermo: Mapping[str, float],
    ) -> None:
        self.positions = np.ascontiguousarray(positions, dtype=np.float64)
        self.offsets = np.ascontiguousarray(offsets, dtype=np.int64)
        self.chain_ids = np.ascontiguousarray(chain_ids, dtype=np.int64)
        self.ring_count, self.box = int(ring_count), box
        self.step, self.time, self.thermo = step, time, dict(thermo)

    @property
    def arrays(self) -> PackedChains:
        """`positions`, `offsets` and `ring_count`: the form in which kernels take a frame."""
        return self.positions, self.offsets, self.ring_count

    @cached_property
    def chains(self) -> list[Floats]:
        """The rings and then the linear chains, each a view of shape (N, 3)."""
        return [self.positions[start:stop] for start, stop in pairwise(self.offsets.tolist())]

    @property
    def rings(self) -> list[Floats]:
        """The rings, each a view of shape (N, 3)."""
        return self.chains[: self.ring_count]

    @property
    def linear(self) -> list[Floats]:
        """The linear chains, each a view of shape (N, 3)."""
        return self.chains[self.ring_count :]

    @property
    def ids(self) -> Ints:
        """The ids of the rings, shape (ring_count,)."""
        return self.chain_ids[: self.ring_count]

    @property
    def linear_ids(self) -> Ints:
        """The ids of the linear chains, shape (chains − ring_count,)."""
        return self.chain_ids[self.ring_count :]

    @property
    def bond_counts(self) -> Ints:
        """The number of bonds of each chain: N for a ring of N beads, N − 1 for a linear chain."""
        return np.diff(self.offsets) - (np.arange(len(self.chain_ids)) >= self.ring_count)

    @property
    def bond_vectors(self) -> Floats:
        """The vector from each bead to the next, shape (beads, 3); zero at a linear chain's end."""
        return compute_bond_vectors(self.positions, self.offsets, self.ring_count)

    @property
    def bond_lengths(self) -> Floats:
        """The length of each row of `bonds`, shape (bonds,)."""
        steps = self.bond_vectors
        lengths = np.sqrt(np.einsum("ij,ij->i", steps, steps))
        return np.delete(lengths, self.offsets[self.ring_count + 1 :] - 1)

    @property
    def bonds(self) -> Ints:
        """The two row indices into `positions` of each bond, chain by chain, shape (bonds, 2)."""
        following = np.arange(1, len(self.positions) + 1)
        following[self.offsets[1:] - 1] = self.offsets[:-1]
        pairs = np.column_stack([np.arange(len(following)), following])
        return np.delete(pairs, self.offsets[self.ring_count + 1 :] - 1, axis=0)

    @property
    def angles(self) -> Ints:
        """The three row indices of each pair of consecutive bonds, shape (angles, 3)."""
        bonds, following = self.bonds, np.full(len(self.positions), -1)
        following[bonds[:, 0]] = bonds[:, 1]
        triples = np.column_stack([bonds, following[bonds[:, 1]]])
        return triples[triples[:, 2] >= 0]

    def chain(self, chain_id: int, image: ArrayLike = (0, 0, 0)) -> Floats:
        """Return one chain, moved to a periodic image.

        Args:
            chain_id: The id of a ring or of a linear chain.
            image: The image indices, as in the columns `image_x`, `image_y` and `image_z`.

        Returns:
            A copy of the chain's positions, shape (N, 3).

        Raises:
            SimkitError: If the frame has no chain with this id.
        """
        indices = np.flatnonzero(self.chain_ids == chain_id)
        if not len(indices):
            raise SimkitError(f"the frame has no chain {chain_id}")
        return self.chains[indices[0]] + self.compute_shifts(image)

    def compute_shifts(self, images: ArrayLike) -> Floats:
        """Compute the displacements to periodic images.

        Args:
            images: Image indices, shape (..., 3).

        Returns:
            Cartesian vectors, shape (..., 3); zero if the frame has no box.
        """
        return np.zeros(np.shape(images)) if self.box is None else self.box.compute_shifts(images)

    def __repr__(self) -> str:
        return (
            f"<Frame: {self.ring_count} rings, {len(self.linear_ids)} linear chains, "
            f"{len(self.positions)} beads, step {self.step}>"
        )


def check_frame(frame: object) -> None:
    """Raise SimkitError unless `frame` is a `Frame`."""
    if not isinstance(frame, Frame):
        raise SimkitError(
            f"this needs a Frame, not a {type(frame).__name__}: "
            "use simkit.Frame(rings) or simkit.load(path)[index]"
        )


def check_chains_coexist(frame: Frame) -> None:
    """Raise SimkitError if the frame's chains may be successive frames of one chain."""
    check_frame(frame)
    if frame.has_ambiguous_axis:
        count = len(frame.chain_ids)
        raise SimkitError(
            f"the first axis of the array may count {count} rings of one frame or {count} frames "
            "of one ring; pass `first_axis=rings` or `first_axis=frames`"
        )


def _resolve_ids(ids: ArrayLike | None, count: int, after: int) -> Ints:
    """Validate `count` integer ids, or generate them from `after + 1`."""
    if ids is None:
        return np.arange(after + 1, after + count + 1)
    array = np.asarray(ids)
    if array.shape != (count,) or (count and array.dtype.kind not in "iu"):
        raise SimkitError(f"ids must be {count} integers, one for each chain; got {ids!r}")
    return array.astype(np.int64)
