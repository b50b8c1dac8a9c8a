"""Data sets of curves from frames, labelled by their exact knot invariants."""

import logging
import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from simkit.arrays import Floats, Ints, concatenate_ranges
from simkit.errors import SimkitError, SimkitWarning
from simkit.geoknot.knot_set import write_arrays
from simkit.geoknot.offlattice import randomize_pose
from simkit.io.trajectory import add_error_context
from simkit.ml.frame_blocks import SourceFrames, group_frames, hash_contents, list_contents
from simkit.ml.knots.curves import Curves, as_curves
from simkit.ml.knots.splits import TEST_FRACTION, VALIDATION_FRACTION, split_by_blocks
from simkit.ml.splits import PARTS, check_split, drop_duplicate_frames, split_randomly
from simkit.storage.versioned_npz import NamedArrays
from simkit.storage.workspace import Workspace
from simkit.topology.functionals import functionals
from simkit.topology.knots.identify import identify_rings

_RING_COLUMNS = ["source", "ring"]
_log = logging.getLogger("simkit")


@dataclass(frozen=True)
class KnotDataset:
    """Curves of one length, and a `table` of each one's `knot`, `chirality`, `part` and origin."""

    positions: Curves
    table: pd.DataFrame
    settings: dict[str, Any]

    def __repr__(self) -> str:
        return f"<KnotDataset: {len(self.table):,} curves of {self.table['knot'].nunique()} knots>"

    def save(self, path: str | Path) -> None:
        columns = {name: np.array(self.table[name].tolist()) for name in self.table.columns}
        write_arrays(path, self.settings, {"positions": self.positions, **columns})

    def summarize_parts(self) -> pd.DataFrame:
        """Count each knot's curves in each part, and estimate how many are independent."""
        parts = pd.crosstab(self.table["knot"], self.table["part"])
        parts = parts.reindex(columns=list(PARTS), fill_value=0).rename_axis(columns=None)
        measured = functionals(self.positions, ["rg", "writhe", "acn"], threads=1)
        independent = []
        for _, rows in self.table.groupby("knot"):
            lengths = rows.groupby(_RING_COLUMNS, sort=False).size().to_numpy()
            series = measured.loc[rows.index].to_numpy().T
            inefficiency = max(_estimate_inefficiency(values, lengths) for values in series)
            independent.append(round(len(rows) / inefficiency))
        return parts.assign(independent=independent).reset_index()


def _estimate_inefficiency(values: Floats, lengths: Ints) -> float:
    """Estimate the frames per independent sample as 1 + 2 Σ ρ(lag), while ρ stays positive.

    `values` is the concatenation of the rings' time series, which have the given `lengths`.
    """
    deviations, starts = values - values.mean(), np.cumsum(lengths) - lengths
    covariances = np.zeros(lengths.max() + 1)
    for length in np.unique(lengths):
        has_length = lengths == length
        rings = deviations[concatenate_ranges(starts[has_length], lengths[has_length])].reshape(
            -1, length
        )
        power = np.abs(np.fft.rfft(rings, 2 * length)) ** 2
        covariances[:length] += np.fft.irfft(power.sum(axis=0))[:length]
    positive = covariances[1 : np.argmax(covariances <= 0)]
    return 1 + 2 * positive.sum() / covariances[0] if len(positive) else 1.0


def make_knot_dataset(
    frames: SourceFrames,
    split: str = "replica",
    seed: int = 42,
    test: float = TEST_FRACTION,
    threads: int | None = None,
    keep_pose: bool = False,
    workspace: Workspace | None = None,
) -> KnotDataset:
    """Label every ring of `frames` by its knot, and split the curves into parts.

    Args:
        frames: Tuples of a file name, a frame index and the frame.
        split: "replica" assigns blocks of time, as `split_by_blocks` does; "paper" single curves.
        seed: The seed of the split and of the poses.
        test: The fraction for testing. Validation gets 5%, and training the rest.
        threads: The number of threads; by default one per core.
        keep_pose: If false, each curve is centred and gets a random rotation, first bead and
            direction.
        workspace: A store for the labels, from which an interrupted call resumes.

    Returns:
        The curves, shape (curves, beads, 3), with their labels and parts.

    Raises:
        SimkitError: If an option is invalid, there is no ring, or the rings differ in length.
    """
    check_split(split, seed)
    if not 0 < test < 1 - VALIDATION_FRACTION:
        raise SimkitError(f"`test=` must be between 0 and {1 - VALIDATION_FRACTION}, not {test}")
    curves, table = identify_frame_knots(drop_duplicate_frames(frames), threads, workspace)
    if curves.ndim != 3:
        sizes = sorted({len(curve) for curve in curves})
        raise SimkitError(f"a data set holds rings of one length, not {sizes[0]} to {sizes[-1]}")
    if not keep_pose:
        rng = np.random.default_rng(seed)
        curves = np.array([randomize_pose(curve, rng) for curve in curves])
    if split == "paper":
        table["part"] = split_randomly(len(table), test, VALIDATION_FRACTION, seed)
    else:
        table["part"] = split_by_blocks(table["knot"], seed, test)
    return KnotDataset(
        curves, table, {"split": split, "seed": seed, "test": test, "keep_pose": keep_pose}
    )


def identify_frame_knots(
    frames: SourceFrames, threads: int | None, workspace: Workspace | None = None
) -> tuple[Curves, pd.DataFrame]:
    """Identify every ring; return those whose knot has one name, sorted by ring and then frame."""
    curves, rows = [], []
    for block in group_frames(frames):
        labels = (workspace or Workspace()).load_or_compute(
            hash_contents(list_contents(block)), partial(_identify_block, block, threads)
        )
        curves += [ring for _, _, frame in block for ring in frame.rings]
        origins = [
            (file, ring, index) for file, index, frame in block for ring in frame.ids.tolist()
        ]
        rows += [
            (*origin, *label)
            for origin, label in zip(origins, labels["knots"].tolist(), strict=True)
        ]
    if not rows:
        raise SimkitError("no frame has a ring")
    table = pd.DataFrame(rows, columns=[*_RING_COLUMNS, "frame", "knot", "chirality"])
    if (changed_count := (table.groupby(_RING_COLUMNS)["knot"].nunique() > 1).sum()) > 0:
        message = f"{changed_count} ring(s) change their knot, so each frame has its own label"
        warnings.warn(message, SimkitWarning, stacklevel=2)
    if (is_unnamed := table["knot"].str.contains(r"[|?]")).any():
        _log.info("%d curve(s) are left out, since their knot has no single name", is_unnamed.sum())
    table = table[~is_unnamed].sort_values(_RING_COLUMNS, kind="stable")
    return as_curves(curves[index] for index in table.index), table.reset_index(drop=True)


def _identify_block(frames: SourceFrames, threads: int | None) -> NamedArrays:
    """Return the name and the chirality of each ring of `frames`, shape (rings, 2)."""
    labels = []
    for file, index, frame in frames:
        with add_error_context(f"{file}, frame {index}"):
            labels += [(knot.name, knot.chirality) for knot in identify_rings(frame, threads)]
    return {"knots": np.array(labels, np.str_)}
