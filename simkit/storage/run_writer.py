"""Writing a run directory so that a kill loses and duplicates nothing that was committed.

Replacing the checkpoint is the only operation that commits frames and rows. Readers ignore the
files of an incomplete commit, and the next writer deletes them.
"""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from isal.isal_zlib import crc32
from numpy.typing import NDArray

from simkit.arrays import Floats
from simkit.columns import Columns, concatenate_tables, count_bytes
from simkit.errors import SimkitError
from simkit.files import TEMPORARY_FILE_PATTERN, write_atomically
from simkit.frame import Frame
from simkit.storage.checkpoint import RunCheckpoint
from simkit.storage.committed_table import CommittedTable
from simkit.storage.layout import (
    CHECKPOINT_FILE,
    LOCK_FILE,
    RECORD_FILE,
    STATUS_FILE,
    SUPERSEDED_DIRECTORY,
    TRAJECTORY_DIRECTORY,
)
from simkit.storage.locks import PathLock
from simkit.storage.manifest import (
    UNKNOWN,
    Manifest,
    Parts,
    create_parts,
    format_part_name,
    get_table_directory,
    list_part_directories,
)
from simkit.storage.outputs import check_not_in_record
from simkit.storage.run_directory import CLEAN_STATES, FORMAT_VERSION, RunFolder, open_writers
from simkit.storage.tables import write_part
from simkit.storage.trajectory import StoredFrames, write_frames

# Longer than a reader holds the lock while testing it.
_LOCK_TIMEOUT_SECONDS = 1.0
# The memory that a held table occupies apart from its values.
_TABLE_OVERHEAD_BYTES = 8000


def read_run_record(path: Path) -> dict[str, Any] | None:
    """Read run.json of the run in `path`, or return None if a new run may be put there.

    Raises:
        SimkitError: If `path` is a file, holds other files, or is inside another run's record.
    """
    if (path / RECORD_FILE).exists():
        return RunFolder(path).record
    if path.exists() and not path.is_dir():
        raise SimkitError(f"cannot put a run in {path}: it is a file")
    if path.exists() and any(not entry.name.startswith(".") for entry in path.iterdir()):
        raise SimkitError(f"cannot put a run in {path}: it holds other files")
    check_not_in_record(path)
    return None


class _HeldRows(NamedTuple):
    table: str
    step: int
    frame_index: int | None
    columns: Columns


class RunWriter:
    """The only writer of a run directory, which it creates and locks.

    Attributes:
        checkpoint: The latest commit, or None. `recover` loads that of an earlier writer.
        segment: The index of the segment that new rows and frames belong to.
        pending_bytes: The approximate size of the rows and frames that are held in memory.
        flush: If set, a `RunFolder` in this process calls it before reading.
    """

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.path.mkdir(parents=True, exist_ok=True)
        self._lock = PathLock(self.path / LOCK_FILE)
        if not self._lock.acquire(_LOCK_TIMEOUT_SECONDS):
            raise SimkitError(f"{path} is in use by another simulation")
        open_writers[path.resolve()] = self
        self.flush: Callable[[], None] | None = None
        self.checkpoint: RunCheckpoint | None = None
        self.segment = 0
        self.pending_bytes = 0
        self._manifest = Manifest()
        self._frames: list[Frame] = []
        self._rows: list[_HeldRows] = []
        self._new_parts: dict[str, Parts] = {}
        self._earlier_status: dict[str, Any] | None = None

    @property
    def frame_count(self) -> int:
        """The number of saved frames, committed or held."""
        return self._manifest.frame_count + len(self._frames)

    def recover(self) -> None:
        """Load the last commit, verify its parts, and delete the files of an incomplete commit.

        Raises:
            SimkitError: If the checkpoint or a part is missing or damaged, or a file is stray.
                Nothing is deleted then.
        """
        if not (self.path / RECORD_FILE).exists():
            return
        directory = RunFolder(self.path)
        if directory.is_checkpoint_lost():
            raise SimkitError(f"{self.path} cannot be resumed: its {CHECKPOINT_FILE} is missing")
        if (self.path / CHECKPOINT_FILE).exists():
            self._set_checkpoint(RunCheckpoint.load(self.path / CHECKPOINT_FILE))
        uncommitted = directory.verify_manifest(self._manifest)
        for name in self._manifest.parts:
            self._read_last_parts(name)
        self._move_superseded_files()
        for path in (*uncommitted, *self._list_temporary_files()):
            path.unlink()
        self._earlier_status = directory.read_status_file()

    def write_record(self, record: Mapping[str, Any]) -> None:
        """Write run.json, with the current format version."""
        self.write_text(RECORD_FILE, json.dumps({**record, "format": FORMAT_VERSION}, indent=1))

    def write_status(self, status: Mapping[str, Any]) -> None:
        """Write status.json, with the current time."""
        self.write_text(STATUS_FILE, json.dumps({**status, "updated": time.time()}, indent=1))
        self._earlier_status = None

    def write_text(self, name: str, text: str) -> None:
        """Write the file `name` of the run directory atomically."""
        self.write_file(name, lambda path: path.write_text(text, encoding="utf-8"))

    def write_file(self, name: str, write: Callable[[Path], object]) -> Path:
        """Create the file `name` by calling `write` with a temporary path, and return its path."""
        self._check_lock()
        with write_atomically(self.path / name) as temporary_path:
            write(temporary_path)
        return self.path / name

    def add_step(self, frame: Frame, tables: Mapping[str, Columns], save_frame: bool) -> None:
        """Buffer the rows of one step, and with `save_frame` its frame, until the next commit."""
        labels = frame.step or 0, self.frame_count if save_frame else None
        self._rows += [_HeldRows(name, *labels, columns) for name, columns in tables.items()]
        self.pending_bytes += sum(count_bytes(t) + _TABLE_OVERHEAD_BYTES for t in tables.values())
        if save_frame:
            self._frames.append(frame)
            self.pending_bytes += frame.positions.nbytes

    def add_table_part(self, name: str, rows: pd.DataFrame | pa.Table, last_step: int) -> None:
        """Write the next commit's part of the table `name`; `rows` has `frame` and `step`."""
        self._add_table_part(get_table_directory(name), rows, last_step)

    def commit(
        self, frame: Frame, velocities: Floats, extras: Mapping[str, NDArray[Any]] | None = None
    ) -> None:
        """Commit the held frames and the held rows up to `frame.step`, with a new checkpoint.

        Args:
            frame: The checkpoint's frame.
            velocities: The checkpoint's velocities, shape (N, 3) or (0, 3).
            extras: Named arrays to store in the checkpoint.
        """
        last_step = frame.step or 0
        tables = defaultdict(list)
        for rows in self._rows:
            if rows.step <= last_step:
                tables[rows.table].append(rows)
        for name, held in tables.items():
            _, steps, frame_indices, pieces = zip(*held, strict=True)
            labels = pd.DataFrame({"frame": frame_indices, "step": steps}, dtype="Int64")
            self.add_table_part(name, concatenate_tables(pieces, labels), max(steps))
        if self._frames:
            self._add_trajectory_part(self._frames)
        self._save_checkpoint(frame, velocities, self._manifest.parts, (), extras or {})
        self._frames, self.pending_bytes = [], 0
        self._rows = [rows for rows in self._rows if rows.step > last_step]

    def start_segment(self) -> None:
        """Start the next segment, whose steps may repeat earlier ones, and drop what is held."""
        self._drop_held_steps()
        self.segment += 1

    def rewind(self, frame: Frame, segment: int) -> Path | None:
        """Continue from `frame` in `segment`, and remove all later rows and frames, atomically.

        The rows and the frame at `frame.step` stay, and whatever is held is dropped. `frame`
        becomes the checkpoint, without velocities. Each part that has later rows or frames moves,
        whole, to a new directory under superseded/, and its earlier ones are written again.

        Returns:
            That directory, or None if nothing was later.
        """
        self._drop_held_steps()
        self.segment = segment
        kept, superseded = {}, []
        for name, parts in self._manifest.parts.items():
            kept[name] = parts[: self._cut_parts(name, parts, frame.step or 0)]
            numbers = parts["number"][len(kept[name]) :].tolist()
            superseded += [format_part_name(name, number) for number in numbers]
        self._save_checkpoint(frame, np.empty((0, 3)), kept, tuple(superseded), {})
        return self._move_superseded_files()

    def close(self) -> None:
        """Release the directory, without committing."""
        self.flush = None
        self._lock.release()

    def _set_checkpoint(self, checkpoint: RunCheckpoint) -> None:
        self.checkpoint, self._manifest = checkpoint, checkpoint.manifest
        self.segment, self._new_parts = checkpoint.manifest.segment, {}

    def _save_checkpoint(
        self,
        frame: Frame,
        velocities: Floats,
        kept_parts: Mapping[str, Parts],
        superseded: tuple[str, ...],
        extras: Mapping[str, NDArray[Any]],
    ) -> None:
        parts = dict(kept_parts)
        for name, part in self._new_parts.items():
            parts[name] = np.concatenate([parts[name], part]) if name in parts else part
        manifest = Manifest(parts, self._manifest.next_number + 1, self.segment, superseded)
        checkpoint = RunCheckpoint(frame, velocities, manifest, extras)
        self._check_lock()
        checkpoint.save(self.path / CHECKPOINT_FILE)
        self._set_checkpoint(checkpoint)

    def _check_lock(self) -> None:
        if self._lock.is_lost():
            raise SimkitError(f"another simulation took over {self.path} while this one was idle")

    def _prepare_part(self, directory: str) -> Path:
        """Return the path of the next commit's part in `directory`."""
        self._check_lock()
        # In a clean state, the file of an interrupted commit would be reported as stray.
        if self._earlier_status and self._earlier_status["state"] in CLEAN_STATES:
            self.write_status(self._earlier_status | {"state": "running"})
        return self.path / format_part_name(directory, self._manifest.next_number)

    def _add_table_part(self, directory: str, rows: pd.DataFrame | pa.Table, step: int) -> None:
        write_part(path := self._prepare_part(directory), rows)
        self._register_part(directory, path, last_step=step, checksum=crc32(path.read_bytes()))

    def _add_trajectory_part(self, frames: Sequence[Frame]) -> None:
        write_frames(path := self._prepare_part(TRAJECTORY_DIRECTORY), frames)
        step = frames[-1].step or 0
        self._register_part(TRAJECTORY_DIRECTORY, path, last_step=step, frame_count=len(frames))

    def _register_part(self, directory: str, path: Path, **fields: int) -> None:
        self._new_parts[directory] = create_parts(
            [self._manifest.next_number], self.segment, byte_count=path.stat().st_size, **fields
        )

    def _drop_held_steps(self) -> None:
        self._frames, self._rows, self.pending_bytes = [], [], 0

    def _cut_parts(self, directory: str, parts: Parts, step: int) -> int:
        """Count the leading `parts` that end by `step` of the current segment.

        If a part spans `step`, its rows or frames up to `step` are written as a new part.
        """
        for index in reversed(range(len(parts))):
            number, segment, last_step, *_ = parts[index].item()
            if segment > self.segment:
                continue
            if segment < self.segment or UNKNOWN < last_step <= step:
                return index + 1
            part = parts[index : index + 1]
            items: Any
            if directory == TRAJECTORY_DIRECTORY:
                items = list(StoredFrames(self.path, part))
                earlier = [frame for frame in items if frame.step <= step]
            else:
                items = CommittedTable(self.path / directory, part).read_part(number)
                earlier = items.filter(items["step"].to_numpy() <= step)
            if len(earlier) == len(items) > 0 and last_step == UNKNOWN:
                return index + 1
            if len(earlier) or (index == 0 and directory != TRAJECTORY_DIRECTORY):
                if directory == TRAJECTORY_DIRECTORY:
                    self._add_trajectory_part(earlier)
                else:  # Even with no rows, this keeps the table and its columns.
                    self._add_table_part(directory, earlier, step)
                return index
        return 0

    def _move_superseded_files(self) -> Path | None:
        target = self.path / SUPERSEDED_DIRECTORY / f"{self._manifest.next_number - 1:06d}"
        for name in self._manifest.superseded:
            if (self.path / name).exists():
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                (self.path / name).replace(target / name)
        return target if self._manifest.superseded else None

    def _read_last_parts(self, directory: str) -> None:
        """Read the last part to detect damage, or all parts if their sizes were not recorded."""
        parts = self._manifest.get_parts(directory)
        for index in range(len(parts))[0 if self._manifest.is_inferred else -1 :]:
            part = parts[index : index + 1]
            if directory == TRAJECTORY_DIRECTORY:
                StoredFrames(self.path, part)[-1]
            else:
                CommittedTable(self.path / directory, part).count_rows()

    def _list_temporary_files(self) -> list[Path]:
        directories = [self.path / name for name in (".", *list_part_directories(self.path))]
        return [path for each in directories for path in each.glob(TEMPORARY_FILE_PATTERN)]
