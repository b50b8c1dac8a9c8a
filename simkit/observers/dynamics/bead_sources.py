"""Opening the frames of a history again, for the statistics that need every bead."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import pandas as pd

from simkit.files import format_path_label
from simkit.frame import Frame
from simkit.observers.analysis import FrameSelection
from simkit.observers.dynamics.beads import BeadHistory
from simkit.observers.dynamics.boundaries import Boundaries
from simkit.observers.dynamics.history import History
from simkit.observers.dynamics.settings import DynamicsSettings
from simkit.observers.dynamics.sources import match_clock, open_history
from simkit.progress import show_progress
from simkit.storage.run_directory import RunFolder


def open_bead_history(
    history: History,
    selection: FrameSelection,
    settings: DynamicsSettings,
    cache: Path,
    threads: int | None = None,
) -> BeadHistory | None:
    """Open the saved frames of the time that `history` covers; return None if there are none.

    The other arguments are those with which `open_history` opened `history`. A run's saved frames
    need not be at the steps of its recorded observations.
    """
    rows = history.shape_frames
    if "file" not in history.frames:
        observed_steps, run = history.frames["step"], RunFolder(selection.files[0])
        rows = rows[:0]
        if history.segment in run.frame_segments:
            matched = match_clock(history, run, settings)
            saved_settings = replace(matched, discard=0.0, segment=history.segment)
            all_frames = replace(selection, frames=None)
            cache = cache.with_name(f"saved-{cache.name}")
            history = open_history(all_frames, saved_settings, cache, threads, threading=False)
            rows = _select_steps(history.shape_frames, observed_steps, selection.frames, settings)
    if rows.empty:
        logging.getLogger("simkit").info("no frames were saved, so there are no g1, g2 or modes")
        return None
    frames = _read_frames(rows, selection)
    return BeadHistory(rows["time"].to_numpy(), frames, history.chains, Boundaries(history))


def _select_steps(
    saved: pd.DataFrame, observed_steps: pd.Series, frames: slice | None, settings: DynamicsSettings
) -> pd.DataFrame:
    """Restrict the saved frames as `discard` and `frames` restricted the observed steps."""
    if frames or settings.discard:
        saved = saved[saved["step"] >= observed_steps.min()]
    if not frames:
        return saved
    common = saved[saved["step"].isin(observed_steps)]
    is_thinned = abs(frames.step or 1) > 1 and len(common) > 1
    return common if is_thinned else saved[saved["step"] <= observed_steps.max()]


def _read_frames(rows: pd.DataFrame, selection: FrameSelection) -> Iterator[Frame]:
    paths = {format_path_label(file): file for file in selection.files}
    load_cached = lru_cache(maxsize=2)(lambda label: selection.load_file(paths[label]))
    with show_progress("frames for g1", len(rows)) as update_progress:
        for position, (label, index) in enumerate(zip(rows["file"], rows["frame"], strict=True)):
            update_progress(position)
            yield load_cached(label)[int(index)]
