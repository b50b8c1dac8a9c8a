"""The report page of one time series: a run, a trajectory or the output of `simkit dynamics`."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import tomli_w

from simkit.columns import concatenate_tables
from simkit.errors import SimkitError
from simkit.frame import Frame
from simkit.io.trajectory import Trajectory
from simkit.observers.analysis import FrameSelection, SourceFrame, format_slice, observe_batches
from simkit.observers.averaging.output import ResultTables, read_settings
from simkit.observers.base import Tables
from simkit.observers.dynamics.description import RELAXATION_TIME, format_result, select_point
from simkit.observers.dynamics.history import History, HistoryObserver
from simkit.observers.dynamics.sources import has_history, open_history
from simkit.observers.dynamics.statistics import analyse_histories
from simkit.report import sections
from simkit.report.entanglement_figure import build_entanglement_section
from simkit.report.live import format_guard_summary
from simkit.report.page import Page, Section
from simkit.report.scene import Scene, build_scene
from simkit.report.sections import ReportOptions
from simkit.report.style import LJ, Units
from simkit.storage.campaign_directory import format_parameters
from simkit.storage.run_directory import RECORD_FILE, RunFolder

_SAVED_TABLES = (
    *("summary", "series", "species_series", "correlation", "survival", "persistence"),
    *("distributions", "g3", "entanglement_correlation"),
)
_FACT_NAMES = {
    RELAXATION_TIME: "threading relaxation time",
    "threadings_per_ring": "threadings per ring",
    "deep_threadings_per_ring": "deep threadings per ring",
    "mean_depth": "mean depth in bonds",
}
_REQUIRED_SERIES_COLUMNS = {"time", "clock", "frame", "rings"}
_RECORDED_COLUMNS = {
    "thermo": {"temperature": "temperature", "potential_energy": "potential_energy"},
    "writhe": {"writhe": "mean_writhe"},
    "shape": {"rg": "mean_rg"},
}
_CHUNK_ROWS = 500_000
_FILE_UNITS = Units("file units", "file units", "file units")
# A LAMMPS script may report temperatures in kelvin, and energies that are not per bead.
_SCRIPT_UNIT_LABELS = {
    name: f"{name.replace('_', ' ')} (script's units)" for name in _RECORDED_COLUMNS["thermo"]
}
_PLUGIN_UNITS = {
    "openmm": Units("nm", "ps", "kJ/mol", {"temperature": "$k_B T$ (kJ/mol)"}),
    "lammps": Units("script's units", "script's units", labels=_SCRIPT_UNIT_LABELS),
}


def is_dynamics_directory(path: Path) -> bool:
    return path.is_dir() and not (path / RECORD_FILE).exists() and any(path.glob("series.*"))


def build_history_page(selection: FrameSelection, options: ReportOptions) -> Page:
    """Build the page from a run's recorded tables or, if there are none, by analysing frames."""
    path = Path(selection.files[0])
    run = _open_run(path) if len(selection.files) == 1 else None
    with tempfile.TemporaryDirectory(prefix="simkit-") as cache:
        if run and not len(run.frames) and not has_history(run):
            history = History(_observe_last_frame(run, options.threads), options.dynamics)
        else:
            history = open_history(
                selection, options.dynamics, Path(cache, "frames"), options.threads
            )
        tables = analyse_histories([history], options.dynamics)
    tables.settings["frames"] = selection.frames and format_slice(selection.frames)
    page, series = _build_statistics_page(path, tables, run), tables["series"]
    if len(selection.files) > 1:
        frames = census_frames = _concatenate_files(series, selection)
        series = series.assign(frame=range(len(series)))
    else:
        frames = selection.load_file(path)
        census_frames = frames[selection.frames or slice(None)]
        if selection.frames and "file" not in series:  # The slice is of recorded observations.
            saved = series["frame"].dropna().tolist() or [-1]
            census_frames = Trajectory(lambda k: frames[saved[k]], lambda n: min(n, len(saved)))
    if run and not len(frames):
        frames = census_frames = [run.last_frame]
    page.scenes = [_build_frame_scene(frames, _find_last_threaded_row(series), options)]
    if run and "knots" in run.tables and not selection.frames:
        census = sections.build_census_section(
            run.table("knots"), "every frame that the run examined"
        )
    else:
        census = sections.build_frame_census_section(census_frames, options.threads)
    page.sections += [sections.build_network_section(page.scenes), census]
    page.sections.append(build_entanglement_section(census_frames[-1]))
    if run:
        text = "Every default is filled in."
        page.sections.append(Section("Configuration", text, listing=tomli_w.dumps(run.config)))
    return page


def build_dynamics_page(selection: FrameSelection, options: ReportOptions) -> Page:
    """Build the page from the tables that `simkit dynamics` saved in `selection.files[0]`.

    Frames are read from `selection.files[1]` if given, and otherwise from the file named in the
    tables.
    """
    directory, *frame_files = map(Path, selection.files)
    if (
        len(frame_files) > 1
        or selection.frames
        or replace(options, view=None, threads=None) != ReportOptions()
    ):
        raise SimkitError(
            f"{directory} holds analysed tables: pass analysis options to `simkit dynamics` instead"
        )
    tables = _read_saved_tables(directory)
    if "replica" in tables["series"]:
        return _build_replica_page(directory, tables)
    row = _find_last_threaded_row(tables["series"])
    frame_threadings = _read_frame_threadings(directory, row)
    # Paths in the tables are relative to the working directory of `simkit dynamics`.
    candidate_paths = [Path(row["file"]), directory.parent / row["file"]] if "file" in row else []
    file = next(iter(frame_files or filter(Path.exists, candidate_paths)), None)
    try:
        if file is None:
            raise SimkitError("pass the trajectory or run as the second argument")
        frames = selection.load_file(file)
        scene = _build_frame_scene(frames, row, replace(options, view=None))
        if not _have_equal_depths(scene.threadings, frame_threadings):
            raise SimkitError(f"the threadings in {file} are not those of the tables")
    except SimkitError as error:
        if frame_files:
            raise
        page = _build_statistics_page(directory, tables, None)
        page.scene_note = f"This view and the knot census need the frames: {error}."
        page.sections.append(
            sections.build_network_section([Scene("the last threaded frame", frame_threadings)])
        )
        return page
    page = _build_statistics_page(directory, tables, _open_run(file))
    page.scenes = [scene if options.view is None else _build_frame_scene(frames, row, options)]
    page.scene_note = "This view and the network show threadings of any depth."
    census = sections.build_frame_census_section(frames, options.threads, f" of {file.name}")
    page.sections += [sections.build_network_section(page.scenes), census]
    return page


def _open_run(path: Path) -> RunFolder | None:
    return RunFolder(path) if (path / RECORD_FILE).is_file() else None


def _observe_last_frame(run: RunFolder, threads: int | None) -> Tables:
    """Compute the history tables of a run that stored neither frames nor threadings."""
    frame = run.last_frame
    if "model" not in run.config:  # In a plug-in, time need not be proportional to the step.
        frame.time = None
    return next(observe_batches([SourceFrame(str(run.path), 0, frame)], HistoryObserver(), threads))


def _choose_units(run: RunFolder | None, clock: str) -> Units:
    if run is None:
        units = _FILE_UNITS
    else:
        units = LJ if "model" in run.config else _PLUGIN_UNITS[run.record["engine"]]
    time = {"time": units.time, "step": "steps", "frame": "frames"}.get(clock, clock)
    return replace(units, time=time)


def _build_statistics_page(path: Path, tables: ResultTables, run: RunFolder | None) -> Page:
    series, summary = tables["series"], tables.get("summary", pd.DataFrame(columns=["quantity"]))
    units = _choose_units(run, series["clock"].iloc[0])
    facts = {"rings": f"{series['rings'].iloc[0]:,}", "frames analysed": f"{len(series):,}"}
    for quantity, name in _FACT_NAMES.items():
        rows = summary[summary["quantity"] == quantity].to_dict("records")
        for row in (row for row in rows if row["status"] != "no_samples"):
            unit = (
                f" {units.time}" if quantity == RELAXATION_TIME and pd.notna(row["value"]) else ""
            )
            is_flagged = row["status"] != "ok" and pd.notna(row["value"])
            caveat = f" ({row['status'].replace('_', ' ')})" if is_flagged else ""
            label = f"{name}, {row['species']}" if len(rows) > 1 else name
            facts[label] = format_result(row) + unit + caveat
    if run:
        status, series = run.status, _append_recorded_means(series, run)
        facts |= {
            "state": f"{status['state']} at step {status['step']:,}",
            "cause": status["cause"],
            "engine": run.record["engine"],
            "guards": format_guard_summary(status["guards"]),
        }
    text = sections.format_settings(tables.settings)
    statistics = sections.build_statistics_sections({"": tables | {"series": series}}, units, text)
    summary_section = sections.build_summary_section(tables.get("summary"), text)
    return Page(path.resolve().name, units, facts, sections=[summary_section, *statistics])


def _build_replica_page(directory: Path, tables: ResultTables) -> Page:
    """Build the page of tables that average replicas, with a curve for each point of a sweep."""
    points, text = tables.settings["points"], sections.format_settings(tables.settings)
    clock = tables["series"]["clock"].iloc[0]
    units = LJ if "run" in tables["series"] and clock == "time" else _choose_units(None, clock)
    curves = {
        format_parameters(point["parameters"]): {
            name: select_point(table, point["parameters"]) for name, table in tables.items()
        }
        for point in points
    }
    facts = {"points": f"{len(points):,}", "runs": f"{sum(p['replicas'] for p in points):,}"}
    page = Page(directory.resolve().name, units, facts)
    page.scene_note = (
        "The tables average several runs. Report on one run, or on the campaign, to view frames."
    )
    page.sections = [
        sections.build_summary_section(tables.get("summary"), text),
        *sections.build_statistics_sections(curves, units, text),
    ]
    return page


def _append_recorded_means(series: pd.DataFrame, run: RunFolder) -> pd.DataFrame:
    """Append to `series` the means that other observers recorded, each at its own steps."""
    clock = series[["step", "time"]].to_numpy(np.float64)
    steps, times = (clock if len(clock) > 1 else np.vstack([[0, 0], clock])).T
    rings, parts = run.last_frame.ids, []
    if "segment" in series:
        segment = series["segment"].iloc[0]
    else:
        saved = series["frame"].dropna()
        segment = run.frame_segments[int(saved.iloc[0])] if len(saved) and len(run.frames) else None
    for name in _RECORDED_COLUMNS.keys() & run.tables:
        columns = _RECORDED_COLUMNS[name]
        for rows in run.get_table_parts(name).iterate_parts(["segment", "step", "ring", *columns]):
            rows = rows if segment is None else rows[rows["segment"] == segment]
            rows = rows[rows["ring"].isin(rings)] if "ring" in rows else rows
            means = rows.filter(list(columns)).groupby(rows["step"]).mean()
            time = np.interp(means.index.to_numpy(np.float64), steps, times, np.nan, np.nan)
            parts.append(means.rename(columns=columns).assign(time=time))
    return pd.concat([series, *parts], ignore_index=True)


def _find_saved_files(directory: Path) -> dict[str, Path]:
    """Find the tables of the latest analysis. Without settings.json, use the newer file format."""
    if names := read_settings(directory).get("tables"):
        return {Path(name).stem: directory / Path(name).name for name in names}
    candidates = [file for kind in ("csv", "parquet") for file in directory.glob(f"series.{kind}")]
    latest = max(candidates, key=lambda file: file.stat().st_mtime, default=directory)
    return {file.stem: file for file in directory.glob(f"*{latest.suffix}")}


def _iterate_saved_rows(file: Path) -> Iterator[pd.DataFrame]:
    """Read a saved table in chunks."""
    try:
        if file.suffix == ".csv":
            with pd.read_csv(file, dtype={"file": str}, chunksize=_CHUNK_ROWS) as chunks:
                yield from chunks
        else:
            with pq.ParquetFile(file) as parquet:
                yield parquet.schema_arrow.empty_table().to_pandas()
                yield from (batch.to_pandas() for batch in parquet.iter_batches(_CHUNK_ROWS))
    except ValueError as error:
        raise SimkitError(f"cannot read {file}: {error}") from None


def _read_saved_tables(directory: Path) -> ResultTables:
    tables = {
        name: concatenate_tables(list(_iterate_saved_rows(file)))
        for name, file in _find_saved_files(directory).items()
        if name in _SAVED_TABLES
    }
    series = tables.get("series", pd.DataFrame())
    if series.empty or _REQUIRED_SERIES_COLUMNS - set(series):
        raise SimkitError(f"{directory} lacks the series table of `simkit dynamics`")
    if not (settings := read_settings(directory)):
        # The first release stored neither settings nor species, and left stale tables in place.
        tables["species_series"] = series.assign(
            threadings_per_ring=series["threadings"] / series["rings"]
        )
        if "mean_rg" not in series:
            tables.pop("g3", None)
    return ResultTables(tables, settings)


def _read_frame_threadings(directory: Path, row: pd.Series) -> pd.DataFrame:
    """Read the saved threadings of the frame of one row of `series`."""
    if not row["rings"]:
        return pd.DataFrame(columns=["depth"])
    if (file := _find_saved_files(directory).get("threading")) is None:
        raise SimkitError(f"{directory} lacks the threading table of `simkit dynamics`")
    labels = row.filter(["file", "frame", "step"]).dropna().to_dict()
    return concatenate_tables([select_point(rows, labels) for rows in _iterate_saved_rows(file)])


def _find_last_threaded_row(series: pd.DataFrame) -> pd.Series:
    """Find the last row of `series`, preferring saved frames and then frames with a threading."""
    priority = 2 * series["frame"].notna() + (series.get("threadings", 0) > 0)
    return series[priority == priority.max()].iloc[-1]


def _concatenate_files(series: pd.DataFrame, selection: FrameSelection) -> Sequence[Frame]:
    """Return the frames that the rows of `series` refer to, as one lazy sequence."""
    load_cached = lru_cache(maxsize=1)(selection.load_file)
    files, frame_indices = series["file"].tolist(), series["frame"].tolist()
    return Trajectory(
        lambda index: load_cached(files[index])[frame_indices[index]],
        lambda limit: min(limit, len(files)),
    )


def _build_frame_scene(frames: Sequence[Frame], row: pd.Series, options: ReportOptions) -> Scene:
    index = -1 if pd.isna(row["frame"]) else int(row["frame"])
    index = index if options.view is None else options.view
    if not -len(frames) <= index < len(frames):
        raise SimkitError(f"`view={index}` is out of range: there are {len(frames):,} frames")
    frame = frames[index]
    title = f"frame {index % len(frames)}" + (
        "" if frame.step is None else f", step {frame.step:,}"
    )
    return build_scene(title, frame, options.view_depth, threads=options.threads)


def _have_equal_depths(computed: pd.DataFrame, saved: pd.DataFrame) -> bool:
    depths = [np.sort(table["depth"].to_numpy(np.float64)) for table in (computed, saved)]
    return len(computed) == len(saved) and np.allclose(
        depths[0], depths[1], atol=0.01, equal_nan=True
    )
