"""Array type aliases, and array helpers that every layer uses."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def concatenate_ranges(starts: Ints | int, lengths: Ints) -> Ints:
    """Concatenate `range(start, start + length)` for each of `starts` and `lengths`."""
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())


def compute_group_means(values: Floats, lengths: Ints) -> Floats:
    """Average `values` within consecutive groups whose sizes are `lengths`."""
    return np.add.reduceat(values, np.cumsum(lengths) - lengths) / lengths


def as_float64_array(values: ArrayLike) -> Floats:
    """Return `values` as a contiguous, writable float64 array, the type that kernels take."""
    array = np.asarray(values, np.float64, order="C")
    return array if array.flags.writeable else array.copy()
