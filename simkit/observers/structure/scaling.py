"""Chain sizes and threadings against a campaign's swept key, with local exponents."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from simkit.arrays import Floats
from simkit.errors import SimkitError
from simkit.frame import Frame
from simkit.io import load
from simkit.observers.analysis import FrameSelection
from simkit.observers.averaging import estimate_mean
from simkit.observers.structure.observer import StructureObserver
from simkit.observers.structure.recorded import iterate_recorded_rows
from simkit.observers.structure.species_groups import group_chains
from simkit.observers.threading import ThreadingObserver
from simkit.storage.run_directory import RunFolder

SCALING_QUANTITIES = ("rg2", "threadings_per_ring")
#: The threadings of a run that did not record them are found in up to this many saved frames.
MAX_THREADING_FRAME_COUNT = 16


def tabulate_point(
    gyration: pd.DataFrame,
    runs: Sequence[FrameSelection],
    observer: StructureObserver,
    threads: int | None,
) -> pd.DataFrame:
    """Tabulate Rg² and the threadings per ring of each species at one point of a sweep."""
    table = gyration[["species", "beads", "rg2", "rg2_error"]].set_index("species")
    table["threadings_per_ring"] = table["threadings_per_ring_error"] = np.nan
    replicas = [_count_threadings(selection, observer, threads) for selection in runs]
    for label in replicas[0]:
        estimate = estimate_mean([series[label] for series in replicas])
        table.loc[label, "threadings_per_ring"] = float(estimate.value)
        table.loc[label, "threadings_per_ring_error"] = float(estimate.error)
    return table.reset_index()


def choose_scaling_key(points: Sequence[Mapping[str, Any]], against: str | None) -> str | None:
    """Return `against`, or else the numeric swept key with the most values, preferring lengths."""
    swept = pd.DataFrame(list(points)).select_dtypes("number")
    keys = [str(key) for key in swept if swept[key].nunique() > 1]
    if against is not None and against not in keys:
        raise SimkitError(f"`against={against}` is not one of the numeric swept keys {keys}")
    return against or max(keys, key=lambda k: (swept[k].nunique(), "beads" in k), default=None)


def add_local_exponents(table: pd.DataFrame, key: str | None, swept: list[str]) -> pd.DataFrame:
    """Add d ln y / d ln `key` and its error for each quantity y, along each curve of `table`.

    A curve is one species at fixed values of the `swept` keys that vary independently of `key`.
    """
    columns = [f"{name}_exponent{end}" for name in SCALING_QUANTITIES for end in ("", "_error")]
    table = table.assign(**dict.fromkeys(columns, np.nan))
    if key is None:
        return table
    # A label's length changes along a sweep of lengths, so a species is identified by the rest of
    # its label, and by its position among the labels that differ only in length.
    kind = table["species"].str.replace(r" N=\d+$", "", regex=True)
    position = table.groupby([kind, *swept], dropna=False).cumcount()
    independent = [k for k in swept if table.groupby(key)[k].nunique(dropna=False).max() > 1]
    for _, curve in table.groupby([kind, position, *independent], dropna=False):
        for name in SCALING_QUANTITIES:
            rows = curve[(curve[key] > 0) & (curve[name] > 0)].sort_values(key)
            if len(rows) > 1:
                exponents = compute_local_exponents(
                    *rows[[key, name, f"{name}_error"]].to_numpy().T
                )
                table.loc[rows.index, [f"{name}_exponent", f"{name}_exponent_error"]] = exponents
    return table


def compute_local_exponents(x: Floats, y: Floats, errors: Floats) -> Floats:
    """Compute d ln y / d ln x and its error, shape (points, 2), for increasing positive `x`.

    The derivative is a second-order central difference, and one-sided at the two ends.
    """
    weights = np.gradient(np.eye(len(x)), np.log(x), axis=0)
    terms = np.where(np.abs(weights) > 1e-12, weights * errors / y, 0.0)
    return np.column_stack([weights @ np.log(y), np.linalg.norm(terms, axis=1)])


def _count_threadings(
    selection: FrameSelection, observer: StructureObserver, threads: int | None
) -> dict[str, Floats]:
    """Count the threadings of any depth per passive ring, by species, in each frame of a run."""
    run = RunFolder(selection.files[0])
    frame = run.last_frame
    labels = group_chains(frame, observer.split, observer.species).labels[: frame.ring_count]
    species_by_id = pd.Series(labels, frame.ids)
    if {"threading", "areas"} <= set(run.tables):
        steps = np.concatenate(
            [
                part["step"].unique()
                for part in iterate_recorded_rows(run, "areas", selection.frames)
            ]
        )
        parts = run.get_table_parts("threading").iterate_parts(["step", "passive"])
    else:
        frames = _select_frames(run, selection)
        steps = np.arange(len(frames))
        parts = (
            ThreadingObserver().tables(frame, threads)["threading"].assign(step=index)
            for index, frame in enumerate(frames)
        )
    counts = {label: np.zeros(len(steps)) for label in dict.fromkeys(labels.tolist())}
    for part in parts if counts else ():
        for label, rows in part.groupby(part["passive"].map(species_by_id)):
            counts[str(label)] += (
                rows["step"].value_counts().reindex(steps, fill_value=0).to_numpy()
            )
    return {label: values / np.sum(labels == label) for label, values in counts.items()}


def _select_frames(run: RunFolder, selection: FrameSelection) -> Sequence[Frame]:
    if not len(run.frames):
        return [run.last_frame]
    frames = load(run.path)[selection.frames or slice(None)]
    return frames[:: -(-len(frames) // MAX_THREADING_FRAME_COUNT) or 1]
