"""The file format of a data set of labelled pairs."""

from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd

from simkit.errors import SimkitError
from simkit.ml.splits import LabelledDataset
from simkit.ml.threading.pairs import Pairs
from simkit.storage.outputs import check_output
from simkit.storage.pair_samples import is_pair_samples_file
from simkit.storage.versioned_npz import NamedArrays, NpzFormat

PAIR_SET_FORMAT = NpzFormat("data set of pairs", "pairs_format", 1, "simkit dataset")
_ARRAY_NAMES = [field.name for field in fields(Pairs) if field.name != "columns"]


def write_dataset(path: str | Path, pairs: Pairs) -> None:
    """Write `pairs` to the .npz file `path`, as the arrays of `encode_pairs`."""
    check_output(path, PAIR_SET_FORMAT.output_kind)
    PAIR_SET_FORMAT.write_arrays(path, encode_pairs(pairs))


def read_dataset(path: str | Path) -> Pairs:
    """Read a data set of labelled pairs.

    Args:
        path: A .npz file that `simkit dataset` wrote.

    Returns:
        The pairs, with their labels and parts in `columns`.

    Raises:
        SimkitError: If the file is missing, damaged, of another kind or of a newer format.
    """
    if is_pair_samples_file(path):
        raise SimkitError(f"{path} holds pairs without labels: label them with `simkit dataset`")
    arrays = PAIR_SET_FORMAT.read_arrays(path)
    try:
        pairs = decode_pairs(arrays)
        _check_consistency(pairs)
    except (KeyError, ValueError, TypeError, IndexError) as error:
        raise SimkitError(f"{path} is damaged: {error!r}") from None
    return pairs


def encode_pairs(pairs: Pairs) -> NamedArrays:
    """Convert `pairs` to plain arrays: its own, and `table.NAME` for each column.

    A text column is stored as indices into `texts.NAME`.
    """
    arrays = {name: getattr(pairs, name) for name in _ARRAY_NAMES}
    for name, column in pairs.columns.items():
        arrays[f"table.{name}"] = column
        if column.dtype == object:
            arrays[f"table.{name}"], texts = pd.factorize(column)
            arrays[f"texts.{name}"] = texts.astype(str)
    return arrays


def decode_pairs(arrays: NamedArrays) -> Pairs:
    """Invert `encode_pairs`."""
    columns = {k.removeprefix("table."): v for k, v in arrays.items() if k.startswith("table.")}
    for name in columns:
        if (texts := arrays.get(f"texts.{name}")) is not None:
            columns[name] = texts.astype(object)[columns[name]]
    return Pairs(**{name: arrays[name] for name in _ARRAY_NAMES}, columns=columns)


def _check_consistency(pairs: Pairs) -> None:
    """Check the indices that kernels use without bounds checks."""
    ends, columns = pairs.starts + pairs.lengths.sum(axis=1), pairs.columns
    if not (
        pairs.separations.shape == (len(pairs), 3)
        and all(len(columns[name]) == len(pairs) for name in {*columns, "threaded", "part"})
        and pairs.positions.shape == (pairs.offsets[-1], 3)
        and len(pairs.closed) == len(pairs.offsets) - 1
        and np.diff(pairs.offsets).min() > 1
        and min(pairs.offsets[0], pairs.members.min(), pairs.starts.min()) >= 0
        and ends.max() <= len(pairs.landscapes) == len(pairs.sides)
    ):
        raise ValueError("the shapes and indices of its arrays are inconsistent")


def as_labelled_dataset(pairs: Pairs) -> LabelledDataset:
    """Wrap `pairs` with the column `threaded` as the labels."""
    return LabelledDataset(pairs, pairs.columns["threaded"], pairs.columns["part"])


def read_labelled_datasets(paths: Sequence[str | Path]) -> LabelledDataset:
    """Read several data sets as one; each pair keeps its part."""
    return as_labelled_dataset(Pairs.concatenate([read_dataset(path) for path in paths]))
