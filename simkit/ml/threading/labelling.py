"""Making a data set of labelled pairs, in resumable blocks, and splitting it into parts."""

import logging
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from simkit.arrays import Ints
from simkit.errors import SimkitError, SimkitWarning
from simkit.files import format_path_label
from simkit.io.trajectory import add_error_context
from simkit.ml.frame_blocks import SourceFrames, group_frames, hash_contents, list_contents
from simkit.ml.splits import (
    PARTS,
    Parts,
    check_split,
    drop_duplicate_frames,
    split_by_groups,
    split_randomly,
)
from simkit.ml.threading.dataset import decode_pairs, encode_pairs
from simkit.ml.threading.labels import label_isolated_pairs, label_pairs
from simkit.ml.threading.pairs import Pairs
from simkit.parallel import map_in_threads
from simkit.progress import show_progress
from simkit.storage.pair_samples import PairSamples
from simkit.storage.workspace import Workspace

TEST_FRACTION = 0.21
_VALIDATION_FRACTION = 0.09
# Sampled pairs are labelled and stored in blocks of about this many beads.
_BEADS_PER_SAMPLE_BLOCK = 200_000
_log = logging.getLogger("simkit")


def make_pair_dataset(
    frames: SourceFrames = (),
    split: str = "replica",
    seed: int = 42,
    test: float = TEST_FRACTION,
    threads: int | None = None,
    *,
    sample_files: Sequence[str | Path] = (),
    sample_rows: slice | None = None,
    workspace: Workspace | None = None,
) -> Pairs:
    """Label pairs of rings by their minimal surfaces, and assign each pair to a part.

    Args:
        frames: Tuples of a file's label, an index in that file and a frame.
        split: "replica" assigns whole files of `frames` or, with fewer than three files, ranges of
            time; it assigns whole pool groups of `sample_files`. "paper" assigns single pairs.
        seed: The seed of the split.
        test: The fraction for testing. Another 0.09 is for validation, and the rest for training.
        threads: The number of threads; by default one per core.
        sample_files: Files that `simkit pairs` wrote.
        sample_rows: The pairs to take from each of `sample_files`; by default all.
        workspace: A store for the labelled blocks, from which an interrupted call resumes.

    Returns:
        The pairs with their labels and the columns `file`, `frame`, `step` and `part`. If all
        come from `sample_files`, they also have `separation`, `pool_group`, `pool_ring_a` and
        `pool_ring_b`.

    Raises:
        SimkitError: If an argument is invalid, a file is damaged, or there is no pair of rings.
    """
    check_split(split, seed)
    if not 0 <= test <= 0.9:
        raise SimkitError(f"`test=` must be from 0 to 0.9, not {test}")
    workspace = workspace or Workspace()
    blocks = [
        _label_cached(workspace, list_contents(block), partial(_label_frames, block, threads))
        for block in group_frames(drop_duplicate_frames(frames))
    ]
    parts = []
    if split == "replica" and any(map(len, blocks)):
        files, indices = (np.concatenate([b.columns[k] for b in blocks]) for k in ("file", "frame"))
        parts.append(_split_by_replica(files, indices, seed, test))
    sample_blocks, group_ids = [], []
    for path in sample_files:
        samples = PairSamples.read_file(path)
        label = format_path_label(path)
        sample_blocks += _label_samples(label, samples, sample_rows, workspace, threads)
        group_ids.append(samples.group_ids)
    if not any(map(len, blocks + sample_blocks)):
        raise SimkitError("no frame has a pair of rings")
    pairs = Pairs.concatenate(blocks + sample_blocks)
    if split == "paper":
        parts.append(split_randomly(len(pairs), test, _VALIDATION_FRACTION, seed))
        if sample_blocks:
            message = "`split=paper` puts the same pool rings into training and test pairs"
            warnings.warn(message, SimkitWarning, stacklevel=2)
    elif sample_blocks:
        groups = np.concatenate([block.columns["pool_group"] for block in sample_blocks])
        parts.append(_split_by_pool_group(groups, group_ids, seed, test))
    return replace(pairs, columns=pairs.columns | {"part": np.concatenate(parts).astype(object)})


def _label_cached(
    workspace: Workspace, contents: Iterable[Any], label_block: Callable[[], Pairs]
) -> Pairs:
    """Label a block, or load it. It is stored under the hash of its `contents`."""
    if workspace.directory is None:
        return label_block()
    name = hash_contents(contents)
    return decode_pairs(workspace.load_or_compute(name, lambda: encode_pairs(label_block())))


def _label_frames(frames: SourceFrames, threads: int | None) -> Pairs:
    labelled = []
    for file, index, frame in frames:
        with add_error_context(f"{file}, frame {index}"):
            pairs = label_pairs(frame, threads)
        labelled.append(_add_source_columns(pairs, file, np.full(len(pairs), index), frame.step))
    return Pairs.concatenate(labelled)


def _label_samples(
    file: str, samples: PairSamples, rows: slice | None, workspace: Workspace, threads: int | None
) -> list[Pairs]:
    indices = np.arange(len(samples))[rows or slice(None)]
    block_size = max(1, _BEADS_PER_SAMPLE_BLOCK // (2 * samples.positions.shape[2]))

    def label_block(start: int) -> Pairs:
        block = samples[block_indices := indices[start : start + block_size]]
        label = partial(label_isolated_pairs, block.positions, 1)
        pairs = _label_cached(workspace, [block.positions.shape, block.positions], label)
        update_progress(start + len(block))
        pairs.columns.update(
            separation=block.separation,
            pool_group=block.group_ids[block.pool_group],
            pool_ring_a=block.pool_rings[:, 0],
            pool_ring_b=block.pool_rings[:, 1],
        )
        return _add_source_columns(pairs, file, block_indices, None)

    with add_error_context(file), show_progress("pairs", len(indices)) as update_progress:
        return map_in_threads(label_block, range(0, len(indices), block_size), threads)


def _add_source_columns(pairs: Pairs, file: str, indices: Ints, step: int | None) -> Pairs:
    source = {
        "file": np.array([file] * len(pairs), dtype=object),
        "frame": indices,
        "step": np.full(len(pairs), -1 if step is None else step),
    }
    return replace(pairs, columns=source | pairs.columns)


def _split_by_replica(files: NDArray[Any], frames: Ints, seed: int, test: float) -> Parts:
    replicas, names = pd.factorize(files)
    if len(names) >= len(PARTS):
        return split_by_groups(replicas, test, _VALIDATION_FRACTION, seed)
    if len(np.unique(frames)) >= len(PARTS):
        _log.info("with under three files, early frames are for training and late ones for testing")
        return split_by_groups(frames, test, _VALIDATION_FRACTION, None)
    _log.info("with under three files and frames, all pairs are for testing; see `split=paper`")
    return np.full(len(files), "test")


def _split_by_pool_group(groups: Ints, pools: list[Ints], seed: int, test: float) -> Parts:
    """Split each pool's groups separately, so that a ring has the same part in every data set."""
    parts = np.empty(len(groups), "U10")
    for group_ids in map(np.sort, pools):
        rows = np.isin(groups, group_ids)
        group_parts = split_by_groups(group_ids, test, _VALIDATION_FRACTION, seed)
        parts[rows] = group_parts[np.searchsorted(group_ids, groups[rows])]
    return parts
