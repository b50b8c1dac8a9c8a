"""The knot paper's test and validation fractions, and a split by blocks of consecutive curves."""

import numpy as np
from numpy.typing import ArrayLike

from simkit.arrays import Ints
from simkit.ml.splits import PARTS, Parts, split_by_groups

TEST_FRACTION, VALIDATION_FRACTION = 0.15, 0.05
BLOCK_COUNT = 20


def assign_blocks(labels: ArrayLike) -> Ints:
    """Cut each class, in its order, into `BLOCK_COUNT` blocks; return each curve's block index."""
    labels = np.asarray(labels)
    blocks = np.zeros(len(labels), np.int64)
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        blocks[members] = np.arange(len(members)) * BLOCK_COUNT // len(members)
    return blocks


def split_by_blocks(labels: ArrayLike, seed: int = 42, test: float = TEST_FRACTION) -> Parts:
    """Assign each class's blocks to the parts: by default 16 train, 1 validation and 3 test.

    Consecutive frames of a trajectory, which may be correlated, thus stay in one part.
    """
    labels = np.asarray(labels)
    blocks, parts = assign_blocks(labels), np.full(len(labels), "train", "U10")
    for label in np.unique(labels):
        if len(members := np.flatnonzero(labels == label)) >= len(PARTS):
            parts[members] = split_by_groups(blocks[members], test, VALIDATION_FRACTION, seed)
    return parts
