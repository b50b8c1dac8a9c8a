"""The unbiased statistics of a ring pair, from a campaign of biased pairs."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from simkit.errors import SimkitError
from simkit.observers.averaging.points import group_by_point
from simkit.parallel import map_in_threads
from simkit.runs.campaign.results.mbar import WINDOW_KEYS, unbias
from simkit.runs.campaign.results.records import PointRecords, read_records
from simkit.storage.campaign_directory import CampaignFolder, PlannedRun, format_parameters

# Runs that differ only in these keys sample the same unbiased ensemble.
_SAMPLING_KEYS = (
    *("seed", "stages.", "observe.", "guards."),
    *(f"system.{key}" for key in (*WINDOW_KEYS, "pairs", "box")),
)


def pair_potential(
    folder: CampaignFolder | str | Path, width: float = 0.5, min_depth: float = 0.0
) -> pd.DataFrame:
    """Compute the effective potential and threading probability of a campaign of biased pairs.

    The finished runs are pooled and passed to `unbias`. They must observe `shape`. The threading
    state is known at the steps that also observe `threading`.

    Args:
        folder: The campaign directory, as a path or a `CampaignFolder`.
        width: The width of a distance bin, in σ.
        min_depth: The depth, in bonds, from which a threading in either direction counts.

    Returns:
        The table of `unbias`. Swept keys that change the system, such as `system.beads`, are
        leading columns, with a separate curve for each of their values.

    Raises:
        SimkitError: If no run has finished, the runs are not pairs that observe `shape`, or the
            windows do not overlap.
    """
    campaign = folder if isinstance(folder, CampaignFolder) else CampaignFolder(folder)
    check_pairs(finished := campaign.list_finished_runs())

    def read_samples(runs: list[PlannedRun]) -> tuple[PlannedRun, pd.DataFrame]:
        return runs[0], collect_pair_samples(
            read_records(campaign, runs, ("shape", "threading")).drop_shallow_threadings(min_depth)
        )

    return unbias_points(map_in_threads(read_samples, group_by_point(finished)), width)


def check_pairs(runs: list[PlannedRun]) -> None:
    """Raise `SimkitError` unless every run recorded the distance of a biased pair."""
    if not all(map(has_distances, runs)):
        raise SimkitError("the effective potential needs runs of kind pair that observe shape")


def has_distances(run: PlannedRun) -> bool:
    return run.config["system"]["kind"] == "pair" and "shape" in run.config["observe"]


def collect_pair_samples(records: PointRecords) -> pd.DataFrame:
    """Build the input of `unbias` from the completed replicas, each pair's samples in time order.

    Pair k consists of the rings 2k + 1 and 2k + 2, whose centres the run stores unwrapped.
    """
    tables = records.tables
    shape = tables["shape"][tables["shape"]["replica"].isin(records.completed_replicas)]
    shape = shape.sort_values(["replica", "ring", "step"])
    first, second = (shape[shape["ring"] % 2 == parity] for parity in (1, 0))
    displacements = first[["x", "y", "z"]].to_numpy() - second[["x", "y", "z"]].to_numpy()
    threaded = np.full(len(displacements), np.nan)
    if "threading" in tables:
        rows = tables["threading"]
        rows = rows.assign(ring=rows["passive"] - 1 + rows["passive"] % 2)
        is_known = first["step"].isin(tables["examined"]["step"])
        sample_keys, threaded_keys = (
            pd.MultiIndex.from_frame(table[["replica", "ring", "step"]]) for table in (first, rows)
        )
        threaded = np.where(is_known, sample_keys.isin(threaded_keys), np.nan)
    window = {key: records.runs[0].config["system"][key] for key in WINDOW_KEYS}
    return pd.DataFrame(
        {**window, "distance": np.linalg.norm(displacements, axis=1), "threaded": threaded}
    )


def unbias_points(
    points: Iterable[tuple[PlannedRun, pd.DataFrame]], width: float = 0.5
) -> pd.DataFrame:
    """Apply `unbias` to each group of points with the same system. A point is (run, samples)."""
    systems = defaultdict(list)
    for run, samples in points:
        system_parameters = tuple(
            item for item in run.parameters.items() if _affects_result(item[0])
        )
        systems[system_parameters, run.config["model"]["temperature"]].append(samples)
    tables = []
    for (system_parameters, temperature), windows in systems.items():
        labels = dict(system_parameters)
        try:
            table = unbias(pd.concat(windows), temperature, width)
        except SimkitError as error:
            raise SimkitError(
                f"{error} (at {format_parameters(labels)})" if labels else error
            ) from None
        tables.append(table.assign(**labels)[[*labels, *table]])
    return pd.concat(tables, ignore_index=True)


def _affects_result(key: str) -> bool:
    defines_threading = key.startswith("observe.threading.") and not key.endswith(".every")
    return defines_threading or not key.startswith(_SAMPLING_KEYS)
