"""Opening the history of a run from its recorded tables, or of any input from its frames."""

import logging
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from simkit.errors import SimkitWarning
from simkit.observers.analysis import FrameSelection, analyse
from simkit.observers.base import Tables
from simkit.observers.box import TILTED_BOX_TABLE, is_box_tilted
from simkit.observers.dynamics.frame_table import TableSource, load_if_small, read_frame_labels
from simkit.observers.dynamics.history import CentreObserver, History, HistoryObserver
from simkit.observers.dynamics.partners import PartnerObserver
from simkit.observers.dynamics.settings import DynamicsSettings
from simkit.observers.dynamics.stress import has_stress
from simkit.observers.dynamics.time_axis import choose_segment
from simkit.observers.resumable_analysis import analyse_cached
from simkit.observers.shape import ShapeObserver
from simkit.storage.run_directory import RunFolder

# The tables of a history, by their names in a run. `areas` is first because a live run keeps
# growing, and the other tables must cover its frames.
_RECORDED_NAMES = {
    "areas": "areas",
    "threading": "threading",
    "shape": "shape",
    TILTED_BOX_TABLE: "box",
}
_log = logging.getLogger("simkit")


def has_history(run: RunFolder) -> bool:
    """Return whether the run recorded threadings by minimal surfaces."""
    return {"areas", "threading"} <= set(run.tables)


def recorded_history(path: str | Path) -> Tables:
    """Read what a run observed while it ran, which may be far more often than it saved a frame.

    The tables are held in memory. `analyse_dynamics` reads a long run in chunks instead.

    Args:
        path: A run directory with the tables `threading` and `areas`.

    Returns:
        The input of `threading_dynamics`: `threading`, `areas` and `frames`; `shape`, from the
        saved frames if the run did not record it; and `box` for a tilted box.

    Raises:
        SimkitError: If `path` is not a run directory, or lacks one of the two tables.
    """
    run = RunFolder(path)
    tables = {name: run.table(name) for name in ("areas", "threading")}
    tables["frames"] = _list_recorded_frames(run, tables["areas"])
    if "shape" in run.tables:
        tables["shape"] = run.table("shape")
    elif len(run.frames):
        tables["shape"] = shape = analyse(path, ShapeObserver())["shape"].drop(columns="file")
        if "segment" in tables["areas"]:
            shape.insert(0, "segment", run.frame_segments[shape["frame"]])
    if TILTED_BOX_TABLE in run.tables:
        tables["box"] = run.table(TILTED_BOX_TABLE)
    elif _lacks_tilts(run):
        _warn_of_missing_tilts(run)
    return tables


def open_history(
    selection: FrameSelection,
    settings: DynamicsSettings,
    cache: Path,
    threads: int | None = None,
    saved_frames: bool = False,
    threading: bool = True,
) -> History:
    """Open a run's recorded observations if it has them, or else analyse the selected frames.

    Args:
        selection: The input. Its `frames` thins whichever observations are used.
        settings: The clock, the discarded time, the segment and the species.
        cache: A path beside which the analysed frames are kept. It must outlive the history.
        threads: The number of threads. None uses every available core.
        saved_frames: Whether to analyse a run's saved frames even if it recorded threadings.
        threading: Whether to seek threadings. If not, only the centres in the frames are followed.
    """
    if run := selection.open_run():
        if (
            threading
            and has_history(run)
            and not saved_frames
            and not (_lacks_tilts(run) and len(run.frames) > 1)
        ):
            _log.info("using the threadings that the run recorded")
            return _open_recorded_history(run, selection.frames, settings, cache, threads)
        if not len(run.frames) and (name := _choose_frameless_table(run)):
            return _open_frameless_history(run, name, selection.frames, settings)
        if len(segments := np.unique(run.frame_segments)) > 1 or settings.segment is not None:
            segment = choose_segment(segments.tolist(), settings.segment)
            selection = replace(selection, frames=_select_segment(run, segment, selection.frames))
            settings = replace(settings, segment=None)
    if threading:
        return History(analyse_cached(selection, HistoryObserver(), cache, threads), settings)
    tables = analyse_cached(selection, CentreObserver(), cache, threads)
    return History(tables, settings, example=next(selection.read()).frame)


def open_partner_history(
    history: History,
    selection: FrameSelection,
    settings: DynamicsSettings,
    cache: Path,
    threads: int | None = None,
) -> History | None:
    """Open the kinks that a run recorded, or else find them in the frames if a chain is linear.

    The other arguments are those with which `open_history` opened `history`. The result covers the
    same time, or is None if there are fewer than two frames of kinks.
    """
    run, is_of_frames, segment = selection.open_run(), "file" in history.frames, history.segment
    if run and is_of_frames:
        segment = int(run.frame_segments[history.frames["frame"][0]])
    tables: dict[str, TableSource]
    if run and {"entanglements", "kinks"} <= set(recorded := run.tables):
        tables = {"frames": _list_recorded_frames(run, run.get_table_parts("entanglements"))}
        names = {"kinks": "kinks", TILTED_BOX_TABLE: "box"}
        tables |= {names[name]: run.get_table_parts(name) for name in names if name in recorded}
        example, settings = run.last_frame, replace(settings, segment=segment)
    elif history.chains.ring_count == len(history.chains.ids):
        return None
    else:
        if run:
            saved = _select_segment(run, segment, selection.frames if is_of_frames else None)
            if not saved.stop:
                return None
            selection, settings = replace(selection, frames=saved), replace(settings, segment=None)
        cache = cache.with_name(f"kinks-{cache.name}")
        tables = dict(analyse_cached(selection, PartnerObserver(), cache, threads))
        example = next(selection.read()).frame
    settings = match_clock(history, run, settings) if run else settings
    partners = History(tables, replace(settings, discard=0.0), example=example)
    column = "step" if run else "time"
    is_inside = partners.frames[column].between(*history.frames[column].iloc[[0, -1]])
    partners.frames = partners.frames[is_inside]
    return partners if len(partners.frames) > 1 else None


def match_clock(history: History, run: RunFolder, settings: DynamicsSettings) -> DynamicsSettings:
    """Set the clock so that other frames of `run` get the same times as those of `history`."""
    clock = history.frames["clock"].iloc[0].split()[0]
    if clock == "time" and (timestep := run.config.get("model", {}).get("timestep")):
        return replace(settings, clock="step", dt=timestep * (settings.dt or 1))
    return replace(settings, clock=clock)


def _open_recorded_history(
    run: RunFolder,
    frames: slice | None,
    settings: DynamicsSettings,
    cache: Path,
    threads: int | None,
) -> History:
    recorded = run.tables
    tables: dict[str, TableSource] = {
        name: run.get_table_parts(recorded_name)
        for recorded_name, name in _RECORDED_NAMES.items()
        if recorded_name in recorded
    }
    tables["areas"] = load_if_small(tables["areas"])
    tables["frames"] = labels = _list_recorded_frames(run, tables["areas"])
    if "segment" in labels:
        segment = choose_segment(labels["segment"].unique().tolist(), settings.segment)
        settings = replace(settings, segment=segment)
    if "shape" not in tables and (saved := _select_segment(run, settings.segment or 0, None)).stop:
        selection = FrameSelection([run.path], frames=saved)
        tables["shape"] = analyse_cached(selection, ShapeObserver(), cache, threads)["shape"]
    if _lacks_tilts(run):
        _warn_of_missing_tilts(run)
    # The checkpoint is of the last segment, and an earlier one may have had other chains.
    example = None if "segment" in labels else run.last_frame
    return History(tables, settings, frames, example)


def _choose_frameless_table(run: RunFolder) -> str | None:
    """Choose the recorded table that supplies the times of a run without saved frames."""
    return "shape" if "shape" in run.tables else "stress" if has_stress(run) else None


def _open_frameless_history(
    run: RunFolder, name: str, frames: slice | None, settings: DynamicsSettings
) -> History:
    """Open the steps of the table `name`, with the centres if the run recorded `shape`."""
    labels = _list_recorded_frames(run, run.get_table_parts(name))
    names = {"shape": "shape", TILTED_BOX_TABLE: "box"}
    tables: dict[str, TableSource] = {"frames": labels}
    tables |= {names[name]: run.get_table_parts(name) for name in names if name in run.tables}
    return History(tables, settings, frames, run.last_frame)


def _list_recorded_frames(run: RunFolder, areas: TableSource) -> pd.DataFrame:
    frames = read_frame_labels(areas)
    if timestep := run.config.get("model", {}).get("timestep"):
        frames["time"] = frames["step"] * timestep
    return frames


def _select_segment(run: RunFolder, segment: int, frames: slice | None) -> slice:
    """Apply `frames` to the saved frames of one segment."""
    start, stop = np.searchsorted(run.frame_segments, [segment, segment + 1]).tolist()
    if not (indices := sorted(range(start, stop)[frames or slice(None)])):
        return slice(0)
    return slice(indices[0], indices[-1] + 1, abs(frames.step or 1) if frames else 1)


def _lacks_tilts(run: RunFolder) -> bool:
    """Return whether a plug-in ran in a tilted box without recording it, as version 1 did."""
    if "model" in run.config or TILTED_BOX_TABLE in run.tables:
        return False
    saved = run.frames
    return any(map(is_box_tilted, [run.last_frame, *saved[:: len(saved) // 3 + 1]]))


def _warn_of_missing_tilts(run: RunFolder) -> None:
    warnings.warn(
        f"{run.path} did not record the tilt of its box with its threadings, so a flip of the box "
        "under shear ends them",
        SimkitWarning,
        stacklevel=3,
    )
