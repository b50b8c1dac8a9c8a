"""Splitting samples into the parts "train", "validation" and "test"."""

import hashlib
import math
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from simkit.errors import SimkitError, SimkitWarning
from simkit.frame import Frame

PARTS = ("train", "validation", "test")
SPLITS = ("replica", "paper")
Parts = NDArray[np.str_]


class LabelledDataset(NamedTuple):
    """Samples with a label and a part for each.

    Attributes:
        samples: Any object that an index array can select from.
        labels: The class of each sample, shape (samples,).
        parts: "train", "validation" or "test" for each sample, shape (samples,).
    """

    samples: Any
    labels: NDArray[Any]
    parts: Parts

    def part(self, name: str) -> tuple[Any, NDArray[Any]]:
        """Select one part of the data set.

        Args:
            name: "train", "validation", "test" or "all".

        Returns:
            The samples and the labels of that part.

        Raises:
            SimkitError: If the name is unknown or the part is empty.
        """
        if name not in (*PARTS, "all"):
            raise SimkitError(f"unknown part {name!r}; use {', '.join(PARTS)} or all")
        indices = np.flatnonzero((self.parts == name) | (name == "all"))
        if not len(indices):
            raise SimkitError(f"the data set has no samples in its {name} part")
        return self.samples[indices], self.labels[indices]

    def __repr__(self) -> str:
        return f"<LabelledDataset: {len(self.labels):,} samples>"


def check_split(split: str, seed: int) -> None:
    """Refuse an unknown `split` name or an invalid `seed`."""
    if split not in SPLITS:
        raise SimkitError(f"unknown split {split!r}; use {' or '.join(SPLITS)}")
    check_seed(seed)


def check_seed(seed: int) -> None:
    """Refuse a `seed` outside the 32 bits that scikit-learn accepts."""
    if not 0 <= seed < 2**32:
        raise SimkitError(f"`seed=` must be from 0 to 2^32 − 1, not {seed}")


def drop_duplicate_frames(
    frames: Iterable[tuple[str, int, Frame]],
) -> Iterator[tuple[str, int, Frame]]:
    """Yield each (file, index, frame) whose coordinates occur in no earlier file.

    A duplicate could be assigned to another part than its original. Coordinates are compared in
    single precision, because some formats store no more.
    """
    first_seen: dict[bytes, tuple[str, int]] = {}
    copies: Counter[tuple[str, str]] = Counter()
    for file, index, frame in frames:
        digest = hashlib.sha256(frame.positions.astype(np.float32).tobytes()).digest()
        original = first_seen.get(digest)
        if original and (original[0] != file or original[1] == index):
            copies[file, original[0]] += 1
        else:
            first_seen.setdefault(digest, (file, index))
            yield file, index, frame
    if copies:
        (file, source), _ = copies.most_common(1)[0]
        message = (
            f"{copies.total():,} frame(s) are left out as copies, which could be both trained and "
            f"tested on: {file} repeats {source}"
        )
        warnings.warn(message, SimkitWarning, stacklevel=3)


def split_randomly(count: int, test: float, validation: float, seed: int) -> Parts:
    """Assign single samples to parts, as two calls of scikit-learn's `train_test_split` do.

    The first call holds out the fractions `test` and `validation` together, and the second takes
    the validation samples from those.
    """

    def select_held_out(samples: NDArray[Any], fraction: float) -> NDArray[Any]:
        order = np.random.RandomState(seed).permutation(len(samples))
        return samples[order[: math.ceil(round(fraction, 12) * len(samples))]]

    parts = np.full(count, "train", dtype="U10")
    held_out = select_held_out(np.arange(count), test + validation)
    parts[held_out] = "test"
    parts[select_held_out(held_out, validation / (test + validation))] = "validation"
    return parts


def split_by_groups(groups: ArrayLike, test: float, validation: float, seed: int | None) -> Parts:
    """Assign whole groups to parts: at random, or in sorted order if `seed` is None.

    Each part with a nonzero fraction receives at least one group.
    """
    _, group, sizes = np.unique(np.asarray(groups), return_inverse=True, return_counts=True)
    if len(sizes) < len(PARTS):
        raise SimkitError(f"a split needs at least three groups, but there are {len(sizes)}")
    order = np.arange(len(sizes))
    if seed is not None:
        np.random.default_rng(seed).shuffle(order)
    cumulative_fractions = np.cumsum(sizes[order]) / len(group)

    def find_boundary(fraction: float, min_index: int, max_index: int) -> int:
        return int(
            np.clip(np.abs(cumulative_fractions - fraction).argmin() + 1, min_index, max_index)
        )

    last = len(order) - (test > 0)
    first = find_boundary(1 - test - validation, 1, last - 1)
    second = find_boundary(1 - test, first + 1, last)
    parts = np.empty(len(order), dtype="U10")
    parts[order] = np.repeat(PARTS, [first, second - first, len(order) - second])
    return parts[group]
