"""Every statistic over time, in one call: of tables in memory, or of files, runs and campaigns."""

import math
import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from simkit.errors import SimkitError, SimkitWarning
from simkit.frame.neighbor_search import IMAGE_COLUMNS
from simkit.observers.analysis import format_slice
from simkit.observers.averaging.output import ResultTables, TableCollector, open_table_directory
from simkit.observers.averaging.points import SweepPoint, list_sweep_points
from simkit.observers.averaging.species import SpeciesIds, Split
from simkit.observers.dynamics.bead_sources import open_bead_history
from simkit.observers.dynamics.beads import BeadHistory, tabulate_bead_motion
from simkit.observers.dynamics.boundaries import Boundaries
from simkit.observers.dynamics.history import History, RowSink
from simkit.observers.dynamics.lags import choose_lags
from simkit.observers.dynamics.motion import MotionStatistics, choose_reference_frame
from simkit.observers.dynamics.partners import tabulate_partners
from simkit.observers.dynamics.settings import DEFAULT_MIN_DEPTH, Clock, DynamicsSettings
from simkit.observers.dynamics.sources import open_history, open_partner_history
from simkit.observers.dynamics.stress import has_stress, tabulate_stress
from simkit.observers.dynamics.tabulation import (
    NamedRows,
    tabulate_motion,
    tabulate_series,
    tabulate_threadings,
)
from simkit.observers.dynamics.threadings import ThreadingStatistics, choose_bins
from simkit.signals import RunStopped

#: The tables of what was observed in each frame, which the command copies to its output.
OBSERVED_TABLES = ("threading", "areas", "shape", "box", "frames")
#: The tables with a row for each event, or for each frame and chain.
LARGE_TABLES = ("events", "clusters")


class _AnalysisParts(NamedTuple):
    """The keywords of `analyse_dynamics` that choose what is read and computed."""

    saved_frames: bool
    threading: bool
    bead_motion: bool
    entanglements: bool


def threading_dynamics(
    tables: Mapping[str, pd.DataFrame] | Sequence[Mapping[str, pd.DataFrame]],
    *,
    bridge: int = 0,
    min_depth: float = DEFAULT_MIN_DEPTH,
    clock: Clock | None = None,
    dt: float | None = None,
    discard: float = 0.0,
    remove_drift: bool | None = None,
    split: Split = "kind",
    species: SpeciesIds | None = None,
    segment: int | None = None,
) -> ResultTables:
    """Compute the statistics of threading over time, by species and with standard errors.

    Args:
        tables: `threading` and `areas` of many frames, from `HistoryObserver` or
            `recorded_history`; or a list of these, one for each replica. Rg and g3 need `shape`.
            Without `box`, coordinates are taken to be unwrapped.
        bridge: The longest gap, in frames, that does not end an event.
        min_depth: The depth, in bonds, at which a threading is deep: an event starts there, and the
            correlation selects its origins there. Linked rings are always deep.
        clock: "time", "step" or "frame". None uses the first of these that every frame has.
        dt: The time per step, or per frame if there are no steps.
        discard: The initial time to leave out, in the units of the clock times `dt`.
        remove_drift: Whether displacements are in the frame of the centre of mass of all chains.
            None means true, unless there is only one chain or a chain is pinned.
        split: "kind" averages rings and linear chains separately, "length" each length too, and
            "species" each entry of `species` too.
        species: The chain ids of each named species.
        segment: The segment of a run whose step counter was reset. None uses the last.

    Returns:
        The tables `summary`, `correlation`, `series`, `species_series`, `events`, `survival`,
        `persistence`, `distributions`, `clusters` and `g3`, with the settings in `.settings`. Times
        are in the clock's units, depths in bonds, and lengths in the units of the input.

    Raises:
        SimkitError: If an option is invalid, a table is missing, the frames are not one history, or
            wrapped frames are too far apart to follow the chains.
    """
    settings = DynamicsSettings(
        bridge, min_depth, clock, dt, discard, remove_drift, split, species, segment
    )
    replicas = [tables] if isinstance(tables, Mapping) else list(tables)
    if not replicas or any("areas" not in each or "threading" not in each for each in replicas):
        raise SimkitError("threading over time needs the tables threading and areas")
    histories = [
        History({name: each[name] for name in OBSERVED_TABLES if name in each}, settings)
        for each in replicas
    ]
    result = analyse_histories(histories, settings, excluded=OBSERVED_TABLES)
    if (events := result.get("events")) is not None:
        order = ["replica"] * (len(replicas) > 1) + ["birth", "passive", "active", *IMAGE_COLUMNS]
        result["events"] = events.sort_values(order, ignore_index=True)
    return result


def analyse_histories(
    histories: Sequence[History],
    settings: DynamicsSettings,
    excluded: Iterable[str] = (*OBSERVED_TABLES, *LARGE_TABLES),
) -> ResultTables:
    """Compute the tables of one set of replicas in memory, except those in `excluded`."""
    labels = [{"replica": index} if len(histories) > 1 else {} for index in range(len(histories))]
    collector = TableCollector(excluded=excluded)
    point = analyse_point(histories, settings, collector, {}, labels)
    collector.settings |= {**asdict(settings), "points": [point]}
    return collector.get_tables()


def analyse_dynamics(
    files: str | Path | Sequence[str | Path],
    output: str | Path | None = None,
    *,
    frames: slice | None = None,
    replicas: bool = False,
    saved_frames: bool = False,
    threading: bool = True,
    bead_motion: bool = True,
    entanglements: bool | None = None,
    parquet: bool = False,
    threads: int | None = None,
    **options: Any,
) -> ResultTables:
    """Compute the statistics of `threading_dynamics` for files, a run or a campaign.

    The input is read in chunks, so its size is not limited by memory.

    Args:
        files: The files or run directories of one history, or one campaign directory.
        output: A directory for all tables and settings.json. None writes nothing.
        frames: The frames to use of each file, or of a run's recorded observations.
        replicas: Whether each of `files` is an independent replica.
        saved_frames: Whether to analyse a run's saved frames even if it recorded threadings.
        threading: Whether to compute the threading statistics, which take nearly all the time.
        bead_motion: Whether to compute `msd` (g1, g2 and g3), `rouse_modes` and `rouse_correlation`
            from the saved frames.
        entanglements: Whether to compute `entanglement_correlation`, from the kinks that a run
            recorded, or else from the frames if a chain is linear. None means as `threading`.
        parquet: Whether to write Parquet instead of CSV.
        threads: The number of threads. None uses every available core.
        **options: The keywords of `threading_dynamics` and of `simkit.load`.

    Returns:
        The tables of `threading_dynamics` except `events` and `clusters`, which are only written,
        those of `bead_motion` and `entanglements`, and `stress_relaxation` if the runs recorded
        `stress`. For a campaign, every row starts with the swept keys.

    Raises:
        SimkitError: As `threading_dynamics`, or if an input cannot be read or `output` written.
    """
    names = options.keys() & DynamicsSettings.__dataclass_fields__
    settings = DynamicsSettings(**{name: options.pop(name) for name in names})
    points = list_sweep_points(files, frames=frames, as_replicas=replicas, **options)
    paths = [files] if isinstance(files, str | Path) else list(files)
    inputs, large = [*paths, options.get("top")], (*OBSERVED_TABLES, *LARGE_TABLES)
    has_entanglements = threading if entanglements is None else entanglements
    parts = _AnalysisParts(saved_frames, threading, bead_motion, has_entanglements)
    with ExitStack() as stack:
        collector = stack.enter_context(
            open_table_directory(output, "dynamics", inputs, parquet, None, large)
        )
        cache = Path(output or stack.enter_context(tempfile.TemporaryDirectory(prefix="simkit-")))
        collector.settings |= {
            "inputs": list(map(str, paths)),
            **options,
            "frames": frames and format_slice(frames),
            **parts._asdict(),
            **asdict(settings),
            "points": [
                _analyse_sweep_point(point, settings, collector, cache, threads, parts)
                for point in points
            ],
        }
    return collector.get_tables()


def _analyse_sweep_point(
    point: SweepPoint,
    settings: DynamicsSettings,
    collector: TableCollector,
    cache: Path,
    threads: int | None,
    parts: _AnalysisParts,
) -> dict[str, Any]:
    histories, bead_histories, partner_histories = [], [], []
    for replica in point.replicas:
        name = f"frames-{replica.labels.get('run', replica.labels.get('replica', 0))}"
        source = replica.selection, settings, cache / name, threads
        histories.append(open_history(*source, parts.saved_frames, parts.threading))
        if parts.bead_motion and (beads := open_bead_history(histories[-1], *source)):
            bead_histories.append(beads)
        if parts.entanglements and (partners := _try_partners(histories[-1], *source)):
            partner_histories.append(partners)
    labels = [replica.labels for replica in point.replicas]
    description = analyse_point(
        histories, settings, collector, point.parameters, labels, bead_histories
    )
    for name, rows in tabulate_partners(partner_histories) if partner_histories else ():
        collector.add_rows(name, rows, point.parameters)
    runs = [replica.selection.open_run() for replica in point.replicas]
    if stress_runs := [run for run in runs if run and has_stress(run)]:
        steps, frames = (
            histories[0].frames["step"],
            point.replicas[0].selection.frames or slice(None),
        )
        first_step = int(steps.iloc[0]) if settings.discard or frames.start else 0
        last_step = math.inf if frames.stop is None else int(steps.iloc[-1])
        for name, rows in tabulate_stress(stress_runs, first_step, last_step):
            collector.add_rows(name, rows, point.parameters)
    return description


def _try_partners(history: History, *source: Any) -> History | None:
    """Open the kinks. If primitive paths are undefined, warn instead of losing the other tables."""
    try:
        return open_partner_history(history, *source) if len(history.frames) > 1 else None
    except RunStopped:
        raise
    except SimkitError as error:
        warnings.warn(f"there is no entanglement_correlation: {error}", SimkitWarning, stacklevel=2)
        return None


def analyse_point(
    histories: Sequence[History],
    settings: DynamicsSettings,
    collector: TableCollector,
    parameters: Mapping[str, Any],
    replica_labels: Sequence[Mapping[str, Any]],
    bead_histories: Sequence[BeadHistory] = (),
) -> dict[str, Any]:
    """Add the tables of one point of a sweep to `collector`.

    Args:
        histories: The replicas of the point.
        settings: The options of the statistics.
        collector: The receiver of the tables.
        parameters: The columns that precede each averaged row.
        replica_labels: For each replica, the columns that precede its own rows.
        bead_histories: The frames of the replicas, for the statistics that need every bead.

    Returns:
        What was found and chosen for this point, as settings.json lists it.
    """
    chains, first_frames = histories[0].chains, histories[0].frames
    _check_replicas(histories)
    has_threadings = chains.ring_count > 0 and all("threading" in h.tables for h in histories)
    has_shapes = all(len(history.shape_frames) for history in histories)
    if "threading" in histories[0].tables and not has_threadings and not has_shapes:
        raise SimkitError("there are no rings, so nothing can be threaded")
    bins = choose_bins(histories) if has_threadings else None
    shape_times = max((history.shape_frames["time"] for history in histories), key=len)
    lags = choose_lags(shape_times) if has_shapes else None

    def add_tables(tables: Iterable[NamedRows], labels: Mapping[str, Any]) -> None:
        for name, rows in tables:
            collector.add_rows(name, rows, labels)

    threadings, motions, flow_axes, is_wrapped = [], [], "", False
    for history, labels in zip(histories, replica_labels, strict=True):
        boundaries, add_rows = Boundaries(history), RowSink(collector, labels)
        flow_axes = "".join(sorted({*flow_axes, *boundaries.flow_axes}))
        is_wrapped |= boundaries.is_unwrapped_by_continuity
        if bins:
            threadings.append(ThreadingStatistics(history, boundaries, bins, settings, add_rows))
        if lags:
            motions.append(MotionStatistics(history, boundaries, lags, add_rows))
        statistics = threadings[-1] if bins else None, motions[-1] if lags else None
        add_tables(tabulate_series(history, *statistics), labels)
        if collector.is_collected("frames"):
            add_rows("frames", history.frames.drop(columns=["key", "clock"]))
        if "box" in history.tables and collector.is_collected("box"):
            add_rows("box", history.tables["box"].read_rows(history.frames["key"].to_numpy())[0])

    times = max((history.frames["time"] for history in histories), key=len)
    description = {
        "parameters": dict(parameters),
        "replicas": len(histories),
        "errors": "replicas" if len(histories) > 1 else "blocks",
        "frame_count": len(times),
        "ring_count": chains.ring_count,
        "linear_count": len(chains.ids) - chains.ring_count,
        "clock": first_frames["clock"].iloc[0],
        "first_time": float(times.iloc[0]),
        "last_time": float(times.iloc[-1]),
        "frame_interval": float(times.diff().min()) if len(times) > 1 else None,
        "unwrapped_by_continuity": is_wrapped,
    }
    if bins:
        add_tables(tabulate_threadings(threadings, chains, bins, settings.min_depth), parameters)
        description["event_count"] = sum(each.event_count for each in threadings)
    if lags:
        is_pinned = any(motion.has_pinned_chains for motion in motions)
        reference = choose_reference_frame(
            settings.remove_drift, len(chains.ids), is_pinned, flow_axes
        )
        add_tables(tabulate_motion(motions, chains, lags, reference), parameters)
        if bead_histories:
            add_tables(tabulate_bead_motion(bead_histories, reference), parameters)
        description["displacements"] = reference.description
    return description


def _check_replicas(histories: Sequence[History]) -> None:
    def describe_system(history: History) -> str:
        chains = history.chains
        counts = zip(pd.Series(chains.species).value_counts(sort=False), chains.labels, strict=True)
        beads = "" if chains.bead_counts is None else f" with {chains.bead_counts.sum()} beads"
        listed = ", ".join(f"{count} {label}" for count, label in counts)
        return f"{listed}{beads}, by {history.frames['clock'].iloc[0]}"

    if len(descriptions := list(dict.fromkeys(map(describe_system, histories)))) > 1:
        raise SimkitError(
            f"replicas must have the same chains and clock, but one has {descriptions[0]} and "
            f"another {descriptions[1]}"
        )
