"""Applying an observer to the frames of files, run directories or in-memory sequences."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd

from simkit.errors import SimkitError
from simkit.files import format_path_label
from simkit.frame import Frame
from simkit.io import Trajectory, load
from simkit.io.options import FormatOptions, check_format_options
from simkit.io.text import is_compressed
from simkit.io.trajectory import add_error_context
from simkit.observers.base import Observer, Tables, concatenate_observations
from simkit.observers.function import as_observer
from simkit.parallel import resolve_thread_count
from simkit.progress import show_progress
from simkit.storage.campaign_directory import expand_campaign
from simkit.storage.layout import RECORD_FILE
from simkit.storage.run_directory import RunFolder

#: What `analyse` reads: one or more paths, a run, one frame, or any iterable of frames.
type FrameSource = str | Path | RunFolder | Frame | Iterable[str | Path] | Iterable[Frame]

#: The `file` column of frames that were passed as objects.
IN_MEMORY_LABEL = "<frames>"
# Small frames are sent to a thread in batches of about this many beads.
_BATCH_BEADS = 10_000
# Frames with at least this many beads are processed one at a time, by all threads together.
_MAX_CONCURRENT_FRAME_BEADS = 500_000


class SourceFrame(NamedTuple):
    """A frame with the label of its file and its index in that file."""

    file: str
    number: int
    frame: Frame


@dataclass(frozen=True)
class FrameSelection:
    """A slice of the frames of each file, with the options of `simkit.load`.

    A campaign directory in `files` is replaced by the directories of its finished runs.
    """

    files: Sequence[str | Path]
    top: str | Path | None = None
    beads: int | None = None
    select: str | None = None
    frames: slice | None = None
    format_options: FormatOptions = field(default_factory=FormatOptions)

    def __post_init__(self) -> None:
        check_format_options(self.format_options)
        # Without the unset options, selections of the same frames compare equal.
        options = {name: value for name, value in self.format_options.items() if value}
        object.__setattr__(self, "format_options", options)
        object.__setattr__(
            self, "files", [run for file in self.files for run in expand_campaign(file)]
        )

    def load_file(self, file: str | Path) -> Trajectory:
        """Open all frames of `file` with this selection's options."""
        return load(file, self.top, self.beads, self.select, **self.format_options)

    def open_run(self) -> RunFolder | None:
        """Open the run if the selection is one run directory with no option but `frames`."""
        path = self.files[0]
        is_whole = replace(self, frames=None) == FrameSelection([path])
        return RunFolder(path) if is_whole and (Path(path) / RECORD_FILE).is_file() else None

    def read(self, skip: int = 0) -> Iterator[SourceFrame]:
        """Yield the selected frames after the first `skip`, with a progress bar on a terminal."""
        frame_count, is_series, frame_slice = 0, len(self.files) > 1, self.frames or slice(None)
        with ExitStack() as stack:
            for file_index, file in enumerate(self.files):
                trajectory = self.load_file(file)
                if file_index == 0:
                    total = len(self.files) if is_series else None
                    # Counting the frames of a compressed file would decompress it twice.
                    if not is_series and not is_compressed(Path(file)):
                        total = len(trajectory.resolve_indices(frame_slice))
                    update_progress = stack.enter_context(
                        show_progress("files" if is_series else "frames", total)
                    )
                for position, index in enumerate(trajectory.iterate_indices(frame_slice)):
                    frame_count += 1
                    if frame_count > skip:
                        update_progress(file_index if is_series else position, f"frame {index}")
                        yield SourceFrame(format_path_label(file), index, trajectory[index])
        check_frame_count(frame_count, self.frames)


def check_frame_count(frame_count: int, frames: slice | None) -> None:
    """Raise `SimkitError` if the slice `frames` selected nothing."""
    if not frame_count:
        detail = f" in `frames={format_slice(frames)}`" if frames else ""
        raise SimkitError(f"there is no frame to analyse{detail}")


def format_slice(frames: slice) -> str:
    """Format a slice as A:B:STEP."""
    bounds = (frames.start, frames.stop, frames.step)
    return ":".join("" if bound is None else str(bound) for bound in bounds).removesuffix(":")


def analyse(
    files: FrameSource,
    observer: Observer | Callable[[Frame], Any],
    *,
    top: str | Path | None = None,
    beads: int | None = None,
    select: str | None = None,
    frames: slice | None = None,
    threads: int | None = None,
    **format_options: Unpack[FormatOptions],
) -> Tables:
    """Apply an observer to every frame and concatenate its tables.

    Args:
        files: A path or a list of paths (files, run directories or campaign directories), a
            `RunFolder`, a trajectory from `simkit.load`, one `Frame`, or any iterable of frames.
        observer: An `Observer`, or a function of a frame as `FunctionObserver` accepts. A
            function's table has the function's name; that of a lambda is named `result`.
        top: A file with the bonds, as in `simkit.load`. For paths only.
        beads: The number of consecutive points in each ring, as in `simkit.load`. For paths only.
        select: An MDAnalysis selection, as in `simkit.load`. For paths only.
        frames: The frames of each file to analyse. None selects all.
        threads: The number of threads. None uses every available core.
        **format_options: `linear`, `atom_style`, `columns` and `first_axis`, as in `simkit.load`.

    Returns:
        The observer's tables by name. Every row starts with `file` ("<frames>" for frames passed
        as objects), `frame` (the index from 0) and `step`. The additional table `frames` has one
        row for each frame, with its `time` if that is known.

    Raises:
        SimkitError: If the input cannot be read, no frame is selected, or the observer fails.
    """
    observer = as_observer(observer)
    source_frames = iterate_source_frames(files, top, beads, select, frames, **format_options)
    return concatenate_observations(list(observe_batches(source_frames, observer, threads)))


def iterate_source_frames(
    source: FrameSource,
    top: str | Path | None = None,
    beads: int | None = None,
    select: str | None = None,
    frames: slice | None = None,
    **format_options: Unpack[FormatOptions],
) -> Iterator[SourceFrame]:
    """Yield the selected frames of anything that `analyse` accepts."""
    resolved = resolve_frame_source(source, top, beads, select, frames, **format_options)
    if isinstance(resolved, FrameSelection):
        return resolved.read()
    return _label_frames(resolved, frames)


def resolve_frame_source(
    source: FrameSource,
    top: str | Path | None = None,
    beads: int | None = None,
    select: str | None = None,
    frames: slice | None = None,
    **format_options: Unpack[FormatOptions],
) -> FrameSelection | Iterable[Frame]:
    """Convert paths to a `FrameSelection`, and anything else to an iterable of all its frames."""
    if not isinstance(frames, slice | None):
        raise SimkitError(f"`frames=` must be a slice, such as slice(0, 100, 10), not {frames!r}")
    items: Any = source.path if isinstance(source, RunFolder) else source
    if isinstance(items, str | PathLike | Frame):
        items = [items]
    if not isinstance(items, Iterable):
        raise SimkitError(f"expected paths or frames to analyse, not a {type(items).__name__}")
    if not isinstance(items, Trajectory):
        remaining = iter(items)
        head = list(islice(remaining, 1))
        if head and isinstance(head[0], str | PathLike):
            return FrameSelection([*head, *remaining], top, beads, select, frames, format_options)
        if not isinstance(items, Sequence):
            items = chain(head, remaining)
    check_format_options(format_options)
    for name, value in {"top": top, "beads": beads, "select": select, **format_options}.items():
        if value is not None and value is not False:
            raise SimkitError(f"`{name}={value}` applies to paths, not to loaded frames")
    return items


def _label_frames(source: Iterable[Frame], frames: slice | None) -> Iterator[SourceFrame]:
    frame_slice, frame_count = frames or slice(None), 0
    bounds = frame_slice.start, frame_slice.stop, frame_slice.step
    indexed: Iterable[tuple[int, Frame]]
    if isinstance(source, Sequence) or any(bound and bound < 0 for bound in bounds):
        trajectory = (
            source
            if isinstance(source, Trajectory)
            else Trajectory.from_frames(source if isinstance(source, Sequence) else list(source))
        )
        indexed = ((index, trajectory[index]) for index in trajectory.iterate_indices(frame_slice))
    else:
        indexed = islice(enumerate(source), *bounds)
    for index, frame in indexed:
        if not isinstance(frame, Frame):
            raise SimkitError(
                f"item {index} to analyse is a {type(frame).__name__}, not a Frame; "
                "create one with simkit.Frame(rings)"
            )
        frame_count += 1
        yield SourceFrame(IN_MEMORY_LABEL, index, frame)
    check_frame_count(frame_count, frames)


def observe_batches(
    frames: Iterable[SourceFrame], observer: Observer, threads: int | None = None
) -> Iterator[Tables]:
    """Yield the tables of consecutive batches of frames in order, holding few frames at a time."""
    worker_count = resolve_thread_count(threads)
    batches = _group_into_batches(frames)
    prefetched = list(islice(batches, 1))
    if (
        worker_count > 1
        and prefetched
        and len(prefetched[0][0].frame.positions) < _MAX_CONCURRENT_FRAME_BEADS
    ):
        prefetched += islice(batches, worker_count)
    is_concurrent = len(prefetched) > worker_count
    batches = chain(prefetched, batches)
    if not is_concurrent:
        yield from (_observe_batch(batch, observer, worker_count) for batch in batches)
        return
    pool = ThreadPoolExecutor(worker_count)
    futures: deque[Future[Tables]] = deque()
    try:
        for batch in batches:
            futures.append(pool.submit(_observe_batch, batch, observer, 1))
            while len(futures) > 2 * worker_count or (futures and futures[0].done()):
                yield futures.popleft().result()
        yield from (future.result() for future in futures)
    finally:
        pool.shutdown(cancel_futures=True)


def _group_into_batches(frames: Iterable[SourceFrame]) -> Iterator[list[SourceFrame]]:
    batch, bead_count = [], 0
    for source_frame in frames:
        batch.append(source_frame)
        bead_count += len(source_frame.frame.positions)
        if bead_count >= _BATCH_BEADS:
            yield batch
            batch, bead_count = [], 0
    if batch:
        yield batch


def _observe_batch(batch: list[SourceFrame], observer: Observer, threads: int) -> Tables:
    observations = []
    for file, index, frame in batch:
        with add_error_context(f"{file}, frame {index}"):
            observations.append(observer.observe_validated(frame, threads))
    labels = pd.DataFrame(
        {
            "file": [item.file for item in batch],
            "frame": [item.number for item in batch],
            "step": pd.array([item.frame.step for item in batch], dtype="Int64"),
        }
    )
    times = np.array([item.frame.time for item in batch], dtype=np.float64)
    return {**concatenate_observations(observations, labels), "frames": labels.assign(time=times)}
