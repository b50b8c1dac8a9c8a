"""Pairs of chains with their writhe landscapes: the samples of every threading model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from simkit.arrays import Bools, Floats, Ints, concatenate_ranges
from simkit.errors import SimkitError
from simkit.frame import Frame
from simkit.frame.neighbor_search import make_image_columns
from simkit.topology.gauss.landscapes import compute_pair_landscapes
from simkit.topology.gauss.sums import Device
from simkit.topology.geometry.shape import compute_centres, compute_gyration_radii

#: The paper keeps the pairs whose centres are closer than this many radii of gyration.
PAPER_CUTOFF = 2.5
#: The normals of the planes that are tried between two chains. They separate half of a melt's
#: overlapping pairs, and more would add few.
TRIAL_NORMALS = np.random.default_rng(0).normal(size=(32, 3))


@dataclass(frozen=True, eq=False, repr=False)
class Pairs:
    """Pairs of chains, with their writhe landscapes and a table of properties.

    A chain is stored once, relative to its centre, however many pairs contain it.

    Pair `p` is the chains `members[p]`, the second moved by `separations[p]`. From `starts[p]` on,
    `landscapes` has a value for each bead of the first chain and then of the second: that of the
    bond which leaves the bead. `sides` has the same order, and flips wherever the chain pierces
    its partner's surface. Indexing selects pairs, and shares the large arrays.
    """

    positions: Floats
    offsets: Ints
    closed: Bools
    landscapes: Floats
    sides: Bools
    members: Ints
    separations: Floats
    starts: Ints
    #: An entry for each pair: ring_a, ring_b, image_x/y/z, distance, rg, and any labels.
    columns: dict[str, NDArray[Any]]

    @classmethod
    def from_frame(
        cls,
        frame: Frame,
        a: Ints,
        b: Ints,
        images: Ints,
        threads: int | None = None,
        device: Device = "cpu",
        tolerance: float = 0.0,
    ) -> Self:
        """Pair chain index `a[k]` with image `images[k]` of chain index `b[k]`, for each k.

        `device` and `tolerance` are passed to `compute_pair_landscapes`.
        """
        used, members = np.unique(np.stack([a, b], axis=1), return_inverse=True)
        lengths, closed = frame.offsets[used + 1] - frame.offsets[used], used < frame.ring_count
        offsets = np.r_[0, np.cumsum(lengths)]
        positions = frame.positions[concatenate_ranges(frame.offsets[used], lengths)]
        # A large frame is processed in many batches; each measures only its own chains.
        part = Frame.from_arrays(positions, offsets, frame.chain_ids[used], closed.sum(), frame.box)
        centres, radii = compute_centres(part), compute_gyration_radii(part)
        separations = centres[members[:, 1]] + frame.compute_shifts(images) - centres[members[:, 0]]

        sizes = lengths[members].ravel()
        bounds = np.r_[0, np.cumsum(sizes)]
        has_bond = np.ones(bounds[-1], bool)
        has_bond[bounds[1:] - 1] = closed[members].ravel()
        selection = part, members[:, 0], members[:, 1], images
        pair_landscapes = compute_pair_landscapes(
            *selection, dtype=np.float32, tolerance=tolerance, device=device, threads=threads
        )
        landscapes = np.zeros(bounds[-1], np.float32)
        landscapes[has_bond] = np.concatenate(
            [landscapes[:0], *(w for both in pair_landscapes for w in both)]
        )
        columns = {
            "ring_a": frame.chain_ids[a],
            "ring_b": frame.chain_ids[b],
            **make_image_columns(images),
            "distance": np.linalg.norm(separations, axis=1),
            "rg": radii[members].mean(axis=1),
        }
        centred = (positions - np.repeat(centres, lengths, axis=0)).astype(np.float32)
        sides, starts = np.zeros(len(landscapes), bool), bounds[:-1:2].copy()
        chains = centred, offsets, closed
        return cls(*chains, landscapes, sides, members, separations, starts, columns)

    @classmethod
    def from_curves(cls, pairs: Iterable[Sequence[ArrayLike]], threads: int | None = None) -> Self:
        """Compute the landscapes of pairs of rings.

        Args:
            pairs: Pairs of (N, 3) rings, such as an array of shape (pairs, 2, N, 3).
            threads: The number of threads; by default one per core.

        Returns:
            The pairs, without labels.

        Raises:
            SimkitError: If a sample is not two finite (N, 3) curves.
        """
        pairs = list(pairs)
        if not all(hasattr(pair, "__len__") and len(pair) == 2 for pair in pairs):
            raise SimkitError("each sample must be two rings, as in an array (pairs, 2, N, 3)")
        frame, first = Frame([ring for pair in pairs for ring in pair]), 2 * np.arange(len(pairs))
        return cls.from_frame(frame, first, first + 1, np.zeros((len(pairs), 3), np.int64), threads)

    @classmethod
    def concatenate(cls, sets: Sequence[Self]) -> Self:
        """Join `sets` in order, keeping the columns that all of them have."""
        if len(sets) == 1:
            return sets[0]

        def join_arrays(name: str, target: str | None = None, drop_last: bool = False) -> Any:
            """Concatenate the arrays `name`, offsetting them if they index the array `target`."""
            parts = [getattr(pairs, name)[: -1 if drop_last else None] for pairs in sets]
            if target:
                bases = np.cumsum([0, *(len(getattr(pairs, target)) for pairs in sets)])
                parts = [part + shift for part, shift in zip(parts, bases[:-1], strict=True)]
            return np.concatenate(parts)

        positions = join_arrays("positions")
        shared = [name for name in sets[0].columns if all(name in pairs.columns for pairs in sets)]
        return cls(
            positions,
            np.r_[join_arrays("offsets", "positions", drop_last=True), len(positions)],
            join_arrays("closed"),
            join_arrays("landscapes"),
            join_arrays("sides"),
            join_arrays("members", "closed"),
            join_arrays("separations"),
            join_arrays("starts", "landscapes"),
            {name: np.concatenate([pairs.columns[name] for pairs in sets]) for name in shared},
        )

    def __len__(self) -> int:
        return len(self.members)

    @property
    def shape(self) -> tuple[int]:
        """The number of pairs. scikit-learn needs this to select pairs by an index array."""
        return (len(self),)

    def __getitem__(self, index: Any) -> Self:
        rows: Any = [index] if isinstance(index, int | np.integer) else index
        if isinstance(rows, tuple):  # scikit-learn writes pairs[rows, ...].
            rows = rows[0]
        return replace(
            self,
            members=self.members[rows],
            separations=self.separations[rows],
            starts=self.starts[rows],
            columns={name: column[rows] for name, column in self.columns.items()},
        )

    def __repr__(self) -> str:
        return f"<Pairs: {len(self):,}, with columns {', '.join(self.columns)}>"

    @property
    def table(self) -> pd.DataFrame:
        """`columns` as a DataFrame, with a row for each pair."""
        return pd.DataFrame(self.columns)

    @property
    def lengths(self) -> Ints:
        """The bead counts of each pair's chains, shape (pairs, 2)."""
        return self.offsets[self.members + 1] - self.offsets[self.members]

    @property
    def beads(self) -> Ints:
        """The indices into `landscapes` and `sides` of the beads of all pairs, in order."""
        return concatenate_ranges(self.starts, self.lengths.sum(axis=1))

    def curves(self, pair: int) -> tuple[Floats, Floats]:
        """Return the coordinates of one pair, with the first chain's centre at the origin.

        Args:
            pair: The index of the pair.

        Returns:
            Two arrays of shape (N, 3), in the length unit of the source.

        Raises:
            IndexError: If `pair` is out of range.
        """
        a, b = (self.positions[self.offsets[k] : self.offsets[k + 1]] for k in self.members[pair])
        return a.astype(np.float64), b + self.separations[pair]

    def landscape(self, pair: int) -> tuple[Floats, Floats]:
        """Return the writhe landscape of one pair.

        Args:
            pair: The index of the pair.

        Returns:
            w₁ and w₂, each of shape (N,): the row and column sums of the writhe matrix.

        Raises:
            IndexError: If `pair` is out of range.
        """
        middle, end = self.starts[pair] + np.cumsum(self[pair].lengths)
        return self.landscapes[self.starts[pair] : middle], self.landscapes[middle:end]
