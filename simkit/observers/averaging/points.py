"""The inputs of an averaged analysis: one history, or the replicas of each point of a campaign."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Unpack

from simkit.errors import SimkitError
from simkit.io.options import FormatOptions
from simkit.observers.analysis import FrameSelection
from simkit.storage.campaign_directory import CampaignFolder, PlannedRun, is_campaign


@dataclass(frozen=True)
class Replica:
    """One independent history. `labels` are the columns that identify it within a campaign."""

    selection: FrameSelection
    labels: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class SweepPoint:
    """The replicas that are averaged together. `parameters` is empty outside a campaign."""

    parameters: dict[str, Any]
    replicas: list[Replica]


def list_sweep_points(
    files: str | Path | Sequence[str | Path],
    top: str | Path | None = None,
    beads: int | None = None,
    select: str | None = None,
    frames: slice | None = None,
    as_replicas: bool = False,
    **format_options: Unpack[FormatOptions],
) -> list[SweepPoint]:
    """Group the inputs into the points that are averaged separately.

    Args:
        files: One campaign directory, or files and run directories.
        top: A file with the bonds, as in `simkit.load`.
        beads: The number of consecutive points in each ring, as in `simkit.load`.
        select: An MDAnalysis selection, as in `simkit.load`.
        frames: The frames to use of each file. None selects all.
        as_replicas: Whether each file is an independent replica. Otherwise the files are pieces
            of one history.
        **format_options: `linear`, `atom_style`, `columns` and `first_axis`, as in `simkit.load`.

    Returns:
        For a campaign, each point of the sweep with its finished runs. Otherwise one point.

    Raises:
        SimkitError: If a campaign is given with other files, or has no finished run.
    """
    paths = list(dict.fromkeys([files] if isinstance(files, str | Path) else files))

    def create_replica(replica_paths: list[Any], labels: dict[str, Any]) -> Replica:
        selection = FrameSelection(replica_paths, top, beads, select, frames, format_options)
        return Replica(selection, labels)

    if not any(map(is_campaign, paths)):
        if as_replicas:
            replicas = [create_replica([path], {"replica": k}) for k, path in enumerate(paths)]
            return [SweepPoint({}, replicas)]
        return [SweepPoint({}, [create_replica(paths, {})])]
    if len(paths) > 1:
        raise SimkitError(f"a campaign is analysed alone, but {len(paths)} inputs were given")
    campaign = CampaignFolder(paths[0])
    return [
        SweepPoint(
            runs[0].parameters,
            [create_replica([campaign.get_run_directory(run)], run.labels) for run in runs],
        )
        for runs in group_by_point(campaign.list_finished_runs())
    ]


def group_by_point(runs: Iterable[PlannedRun]) -> list[list[PlannedRun]]:
    """Group the runs that differ only in their replica number."""
    points = defaultdict(list)
    for run in runs:
        points[repr(run.parameters)].append(run)
    return list(points.values())
