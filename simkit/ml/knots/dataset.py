"""Readers of labelled curves. `labelling` makes such data sets from frames."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from simkit.arrays import Ints
from simkit.errors import SimkitError
from simkit.geoknot.knot_set import CURVE_SET_FORMAT
from simkit.io import load
from simkit.io.trajectory import add_error_context
from simkit.ml.knots.curves import Curves, as_curves
from simkit.ml.knots.labelling import identify_frame_knots
from simkit.ml.knots.splits import (
    BLOCK_COUNT,
    TEST_FRACTION,
    VALIDATION_FRACTION,
    assign_blocks,
    split_by_blocks,
)
from simkit.ml.splits import PARTS, LabelledDataset, Parts, split_by_groups
from simkit.ml.threading.dataset import PAIR_SET_FORMAT
from simkit.storage.versioned_npz import NamedArrays, read_npz

_LABEL_ARRAYS = ("knot", "label", "labels")
_log = logging.getLogger("simkit")


class _SourceCurves(NamedTuple):
    """The curves of one source, with their parts and walker indices if it defines those."""

    curves: Curves
    labels: NDArray[np.str_]
    parts: Parts | None = None
    walkers: Ints | None = None


def read_labelled(
    sources: Sequence[str | Path], beads: int | None = None, threads: int | None = None
) -> LabelledDataset:
    """Read labelled curves from several sources, without changing their poses.

    Args:
        sources: Each is a .npz file with `positions` and `knot` (or `label`), and optionally `part`
            or `walker`; `LABEL=FILE`, for the rings of any file that `simkit.load` reads; or such a
            file alone, whose rings are labelled by their knots.
        beads: The number of consecutive points in a ring, for files without bonds.
        threads: The number of threads that identify knots; by default one per core.

    Returns:
        The curves, shape (curves, beads, 3) or an object array if their lengths differ, and each
        one's label and part. Without `part` or `walker`, each class is split into blocks.

    Raises:
        SimkitError: If a source cannot be read, or its arrays are inconsistent.
    """
    return read_labelled_groups(sources, beads, threads)[0]


def read_labelled_groups(
    sources: Sequence[str | Path], beads: int | None = None, threads: int | None = None
) -> tuple[LabelledDataset, Ints]:
    """Read as `read_labelled` does, and also return each curve's cross-validation group.

    The group is the curve's walker if its source has enough walkers, and otherwise its block.
    """
    entries = [_read_source(str(source), beads, threads) for source in sources]
    curves = as_curves(curve for entry in entries for curve in entry.curves)
    labels = np.concatenate([entry.labels for entry in entries])
    parts, groups = np.full(len(labels), "", "U10"), np.full(len(labels), -1)
    stop = 0
    for entry in entries:
        start, stop = stop, stop + len(entry.labels)
        if entry.parts is not None:
            parts[start:stop] = entry.parts
        if entry.walkers is not None:
            groups[start:stop] = entry.walkers
    parts[parts == ""] = split_by_blocks(labels[parts == ""])
    groups[groups < 0] = assign_blocks(labels[groups < 0])
    return LabelledDataset(curves, labels, parts), groups


def _read_source(source: str, beads: int | None, threads: int | None) -> _SourceCurves:
    label, _, path = source.partition("=")
    if label and path and not Path(source).exists():
        rings = [ring for frame in load(path, beads=beads) for ring in frame.rings]
        with add_error_context(path):
            return _SourceCurves(as_curves(rings), np.full(len(rings), label))
    if source.endswith(".npz") and Path(source).is_file():
        arrays = _read_arrays(source)
        if label_key := next((name for name in _LABEL_ARRAYS if name in arrays), None):
            with add_error_context(source):
                return _parse_arrays(arrays, label_key)
    _log.info("%s has no labels, so its rings are labelled by their knots", source)
    frames = ((source, index, frame) for index, frame in enumerate(load(source, beads=beads)))
    curves, table = identify_frame_knots(frames, threads)
    return _SourceCurves(curves, table["knot"].to_numpy(str))


def _read_arrays(path: str) -> NamedArrays:
    """Read one of simkit's curve sets, or a user's own .npz file, which has no version."""
    arrays = read_npz(path)
    if PAIR_SET_FORMAT.version_key in arrays:
        raise SimkitError(f"{path} holds pairs of rings; `simkit dataset --knots` is needed")
    if CURVE_SET_FORMAT.version_key in arrays:
        return CURVE_SET_FORMAT.check_arrays(path, arrays)
    return arrays


def _parse_arrays(arrays: dict[str, NDArray[Any]], label_key: str) -> _SourceCurves:
    if "positions" not in arrays or arrays["positions"].ndim != 3:
        raise SimkitError("the file needs an array `positions` of shape (curves, beads, 3)")
    curves = as_curves(arrays["positions"])
    for name in {label_key, "part", "walker"} & set(arrays):
        if (shape := arrays[name].shape) != (len(curves),):
            raise SimkitError(f"there are {len(curves)} curves, but `{name}` has shape {shape}")
    walker_ids, walker_indices = np.unique(arrays.get("walker", []), return_inverse=True)
    walkers = walker_indices if len(walker_ids) >= BLOCK_COUNT else None
    parts = None
    if "part" in arrays:
        parts = arrays["part"].astype(str)
        if unknown := set(parts.tolist()) - set(PARTS):
            raise SimkitError(f"unknown part {min(unknown)!r}; the parts are {', '.join(PARTS)}")
    elif walkers is not None:
        parts = split_by_groups(walkers, TEST_FRACTION, VALIDATION_FRACTION, 42)
    return _SourceCurves(curves, as_labels(arrays[label_key]), parts, walkers)


def as_labels(labels: ArrayLike) -> NDArray[np.str_]:
    """Convert `labels` to text. The float 1.0, as `np.loadtxt` reads a 1, becomes "1"."""
    labels = np.asarray(labels)
    if (is_missing := pd.isna(labels)).any():
        raise SimkitError(f"the label of curve {is_missing.argmax()} is NaN or missing")
    texts = labels.astype(str)
    if labels.dtype.kind == "f":
        return np.array([text.removesuffix(".0") for text in texts], str)
    return texts
