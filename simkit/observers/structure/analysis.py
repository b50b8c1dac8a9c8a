"""The averaged structure of files, runs and campaigns."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from simkit.io.options import FormatOptions
from simkit.observers.analysis import (
    FrameSelection,
    FrameSource,
    SourceFrame,
    format_slice,
    iterate_source_frames,
    observe_batches,
    resolve_frame_source,
)
from simkit.observers.averaging import (
    ResultTables,
    Split,
    SweepPoint,
    TableCollector,
    list_sweep_points,
    open_table_directory,
)
from simkit.observers.structure import scaling
from simkit.observers.structure.averages import StructureAccumulator, tabulate_averages
from simkit.observers.structure.observer import QUANTITIES, Quantity, StructureObserver
from simkit.observers.structure.recorded import iterate_recorded_rows
from simkit.storage.campaign_directory import CampaignFolder, is_campaign
from simkit.storage.run_directory import RunFolder

_TABLE_NAMES = (*QUANTITIES, "summary", "scaling")


def analyse_structure(
    files: FrameSource | CampaignFolder,
    output: str | Path | None = None,
    *,
    quantities: Sequence[Quantity] = QUANTITIES,
    cutoff: float | None = None,
    q_max: float | None = None,
    q: Sequence[float] | None = None,
    shells: int = 200,
    split: Split = "kind",
    species: dict[str, list[int]] | None = None,
    replicas: bool = False,
    against: str | None = None,
    top: str | Path | None = None,
    beads: int | None = None,
    select: str | None = None,
    frames: slice | None = None,
    parquet: bool = False,
    threads: int | None = None,
    **format_options: Unpack[FormatOptions],
) -> ResultTables:
    """Compute the static structure, averaged over frames and replicas, in constant memory.

    A run's recorded structure tables are used unless an option of the observer is given. Other
    tables are computed from its saved frames, or from its last frame if it saved none.

    Args:
        files: Files, run directories, one campaign directory, or frames, as `analyse` takes them.
        output: A directory for TABLE.csv and settings.json. None writes nothing.
        quantities: The tables to compute; see `StructureObserver`.
        cutoff: The contact distance. None is 1.5, or 1.5 bond lengths if the mean bond length of
            the first frame is outside 0.7 to 1.4.
        q_max: The largest wave number. None is 10, or 10 per bond length in the same case.
        q: The wave numbers of the form factor. None gives 0, and 16 per decade up to `q_max`.
        shells: The number of shells of the structure factor.
        split: How chains are grouped: "kind", "length" or "species"; see `StructureObserver`.
        species: The chain ids of each named species.
        replicas: Whether each file is an independent replica, and not a piece of one history.
        against: A campaign's swept key for the local exponents. None is the one with most values.
        top: A file with the bonds, as in `simkit.load`.
        beads: The number of consecutive points in each ring, as in `simkit.load`.
        select: An MDAnalysis selection, as in `simkit.load`.
        frames: The frames of each file, or the recorded observations of a run. None selects all.
        parquet: Whether to write Parquet instead of CSV.
        threads: The number of threads. None uses every available core.
        **format_options: `linear`, `atom_style`, `columns` and `first_axis`, as in `simkit.load`.

    Returns:
        One table per quantity, with the columns `species` and `error`, in the input's length unit.
        `gyration` has a row for each species, and `summary` one for each species and scalar. For a
        campaign, every table starts with the swept keys, and `scaling` has Rg² and the threadings
        per ring with their local exponents.

    Raises:
        SimkitError: If an input or option is invalid, or the chains differ between frames.
    """
    names: Any = (quantities,) if isinstance(quantities, str) else tuple(quantities)
    wavenumbers = None if q is None else tuple(q)
    observer = StructureObserver(names, cutoff, q_max, wavenumbers, shells, split, species)
    paths = _list_paths(files)
    source: Any = files
    if paths is None:
        source = resolve_frame_source(source, top, beads, select, frames, **format_options)
        paths = list(source.files) if isinstance(source, FrameSelection) else None
    points = (
        list_sweep_points(paths, top, beads, select, frames, replicas, **format_options)
        if paths
        else []
    )
    has_sweep = any(map(is_campaign, paths or ()))
    key = scaling.choose_scaling_key([point.parameters for point in points], against)
    analysis = _StructureAnalysis(observer, threads)
    with open_table_directory(
        output, "structure", [*(paths or ()), top], parquet, _TABLE_NAMES
    ) as collector:
        if paths:
            analysis.add_points(points, has_sweep, key, collector)
        else:
            accumulator = StructureAccumulator()
            selected = iterate_source_frames(source, frames=frames)
            analysis.add_frames(accumulator, selected, names)
            for name, table in tabulate_averages([accumulator]).items():
                collector.add_rows(name, table)
        collector.settings |= {
            "files": list(map(str, paths or ())),
            "top": top,
            "beads": beads,
            "select": select,
            **format_options,
            "frames": frames and format_slice(frames),
            "replicas": replicas,
            "against": key,
            **asdict(analysis.observer),
            "recorded_tables": sorted(analysis.recorded_names),
            "frame_count": analysis.frame_count,
        }
        # A recorded table has the options of the run's observer, which may not be the defaults.
        if "contacts" in analysis.recorded_names:
            cutoffs = collector.get_tables()["contacts"]["cutoff"]
            is_single = np.allclose(cutoffs, cutoffs.iloc[0])
            collector.settings["cutoff"] = float(f"{cutoffs.iloc[0]:.12g}") if is_single else None
        if analysis.recorded_names & {"form_factor", "structure_factor"}:
            collector.settings |= {"q_max": None, "shells": None}
    return collector.get_tables()


def _list_paths(files: Any) -> list[Any] | None:
    """Return the paths in `files` with any campaign unexpanded, or None if it is not paths."""
    items = files if isinstance(files, list | tuple) else [files]
    paths = [item.path if isinstance(item, CampaignFolder | RunFolder) else item for item in items]
    return paths if paths and all(isinstance(path, str | PathLike) for path in paths) else None


class _StructureAnalysis:
    """The state that all replicas share: the observer, with its lengths set by the first frame."""

    def __init__(self, observer: StructureObserver, threads: int | None) -> None:
        self.observer, self._threads = observer, threads
        self.recorded_names: set[str] = set()
        self.frame_count = 0
        self._has_default_options = observer == StructureObserver(observer.quantities)

    def add_points(
        self, points: list[SweepPoint], has_sweep: bool, key: str | None, collector: TableCollector
    ) -> None:
        """Add each point's tables to `collector` and, for a campaign, the table `scaling`."""
        sizes = TableCollector()
        for point in points:
            selections = [replica.selection for replica in point.replicas]
            tables = tabulate_averages(list(map(self._accumulate_replica, selections)))
            for name, table in tables.items():
                collector.add_rows(name, table, point.parameters)
            if has_sweep and "gyration" in tables:
                rows = scaling.tabulate_point(
                    tables["gyration"], selections, self.observer, self._threads
                )
                sizes.add_rows("scaling", rows, point.parameters)
        for name, table in sizes.get_tables().items():
            swept = list(points[0].parameters)
            collector.add_rows(name, scaling.add_local_exponents(table, key, swept))

    def add_frames(
        self,
        accumulator: StructureAccumulator,
        frames: Iterator[SourceFrame],
        names: tuple[Quantity, ...],
    ) -> None:
        """Observe the quantities `names` in `frames`, and add them to `accumulator`."""
        first = next(frames)
        self.observer = self.observer.resolve_lengths(first.frame)
        observer = replace(self.observer, quantities=names)
        for tables in observe_batches(chain([first], frames), observer, self._threads):
            accumulator.add_tables(tables)

    def _accumulate_replica(self, selection: FrameSelection) -> StructureAccumulator:
        accumulator, run = StructureAccumulator(), selection.open_run()
        names = self.observer.quantities
        recorded = set(names) & set(run.tables) if run and self._has_default_options else set()
        self.recorded_names |= recorded
        for name in filter(recorded.__contains__, names):
            assert run
            for rows in iterate_recorded_rows(run, name, selection.frames):
                accumulator.add_tables({name: rows})
        if remaining := tuple(name for name in names if name not in recorded):
            frames = selection.read()
            if run and not len(run.frames):
                logging.getLogger("simkit").info(
                    "a run saved no frames, so only its last frame gives %s", ", ".join(remaining)
                )
                frames = iter([SourceFrame(str(run.path), 0, run.last_frame)])
            self.add_frames(accumulator, frames, remaining)
        self.frame_count += accumulator.frame_count
        return accumulator
