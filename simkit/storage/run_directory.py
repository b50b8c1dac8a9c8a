"""Reading a run directory, which may be growing meanwhile."""

import json
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from simkit.errors import SimkitError, SimkitWarning
from simkit.files import check_format_version
from simkit.storage.layout import (
    CHECKPOINT_FILE,
    LOCK_FILE,
    RECORD_FILE,
    STATUS_FILE,
    TRAJECTORY_DIRECTORY,
)
from simkit.storage.layout import TABLES_DIRECTORY as TABLES_DIRECTORY
from simkit.storage.locks import PathLock
from simkit.storage.manifest import (
    UNKNOWN,
    Manifest,
    check_part_size,
    create_missing_part_error,
    create_parts,
    format_part_name,
    get_table_directory,
    list_part_directories,
    list_part_files,
)

if TYPE_CHECKING:
    import pandas as pd

    from simkit.arrays import Ints
    from simkit.frame import Frame
    from simkit.storage.committed_table import CommittedTable
    from simkit.storage.run_writer import RunWriter

FORMAT_VERSION = 2
INITIAL_STATUS: dict[str, Any] = {"state": "running", "step": 0} | dict.fromkeys(
    ("stage", "steps", "speed", "cause", "guards", "updated")
)
# The columns of built-in tables that rows of format 1 lack.
_LABELS_SINCE_FORMAT_2 = {
    "shape": ("kind", "beads"),
    "writhe": ("kind",),
    "threading": ("active_kind",),
    "piercings": ("active_kind",),
    "landscape": ("kind_a", "kind_b"),
}
#: The states in which the writer has committed every file that it wrote.
CLEAN_STATES = ("finished", "stopped")
#: This process's writers, by resolved path. A plug-in cannot tell that its engine's run has ended,
#: so a reader in the same process asks it to commit the rows that it holds.
open_writers: WeakValueDictionary[Path, "RunWriter"] = WeakValueDictionary()


def drop_incomplete_labels(name: str, table: "pd.DataFrame") -> "pd.DataFrame":
    """Drop the label columns that some rows lack, since a `groupby` would omit those rows."""
    labels = table.filter(_LABELS_SINCE_FORMAT_2.get(name, ()))
    return table.drop(columns=[column for column in labels if labels[column].hasnans])


class RunFolder:
    """The frames, tables and status that a run or a plug-in has stored.

    Every access reads the disk again, so the directory may be growing meanwhile. If the checkpoint
    is missing or damaged, the frames and tables are read unverified, with a `SimkitWarning`.

    Args:
        path: The run directory.

    Raises:
        SimkitError: If `path` is not a run directory, or has a newer format.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        if not (self.path / RECORD_FILE).is_file():
            raise SimkitError(f"{self.path} is not a run directory: it has no {RECORD_FILE}")
        check_format_version(self.path, "run-directory", self.record.get("format"), FORMAT_VERSION)

    @property
    def record(self) -> dict[str, Any]:
        """The contents of run.json: `format`, `config`, `engine` and `segments`.

        `segments` has the seed and the library versions of each start of an engine.
        """
        return self._read_json(RECORD_FILE)

    @property
    def config(self) -> dict[str, Any]:
        """The configuration, with every default filled in."""
        return self.record["config"]

    @property
    def status(self) -> dict[str, Any]:
        """`state`, `stage`, `step`, `steps`, `speed` (steps/s), `cause`, `guards` and `updated`.

        The state is running, finished, stopped (on request), failed or interrupted (killed).
        """
        status = self.read_status_file()
        if status["state"] == "running" and not self._is_locked():
            status = self.read_status_file()  # The run may have ended since the first read.
            if status["state"] == "running":
                status["state"] = "interrupted"
        return status

    @property
    def frames(self) -> Sequence["Frame"]:
        """The saved frames, with unwrapped positions. Each is read when it is indexed."""
        from simkit.storage.trajectory import StoredFrames

        manifest = self._read_manifest()
        # A missing part raises when one of its frames is read, so the others remain readable.
        self._find_uncommitted_files(manifest, TRAJECTORY_DIRECTORY)
        return StoredFrames(self.path, manifest.get_parts(TRAJECTORY_DIRECTORY))

    @property
    def frame_segments(self) -> "Ints":
        """The segment of each saved frame. A plug-in starts a new one when the step is reset."""
        parts = self._read_manifest().get_parts(TRAJECTORY_DIRECTORY)
        return parts["segment"].repeat(parts["frame_count"])

    @property
    def last_frame(self) -> "Frame":
        """The frame of the latest checkpoint, whether or not it is in the trajectory."""
        from simkit.storage.checkpoint import RunCheckpoint

        self._flush_writer()
        if not (self.path / CHECKPOINT_FILE).exists():
            is_lost = self.is_checkpoint_lost()
            raise SimkitError(
                f"{self.path} has lost its {CHECKPOINT_FILE}"
                if is_lost
                else f"{self.path} has no checkpoint yet"
            )
        return RunCheckpoint.load(self.path / CHECKPOINT_FILE).frame

    @property
    def tables(self) -> list[str]:
        """The names of the tables so far, sorted."""
        return self._read_manifest().table_names

    def table(self, name: str, last_parts: int = 0) -> "pd.DataFrame":
        """Read one table.

        Args:
            name: One of `tables`.
            last_parts: If above 0, read only the rows of that many of the latest commits.

        Returns:
            The observer's columns after `frame` (the index in `frames`, or missing if the frame
            was not saved) and `step`. A run with several segments has `segment` first.

        Raises:
            SimkitError: If there is no such table, or a part of it is missing, stray or damaged.
        """
        table = drop_incomplete_labels(name, self.get_table_parts(name, last_parts).read())
        # As in `simkit.analyse`, `frame` is a plain integer column unless it has missing values.
        return table if table["frame"].hasnans else table.astype({"frame": "int64"})

    def get_table_parts(self, name: str, last_parts: int = 0) -> "CommittedTable":
        """Open one table to read it part by part, in bounded memory.

        Args:
            name: One of `tables`.
            last_parts: If above 0, include only that many of the latest parts.

        Returns:
            The parts that are committed now. Its `iterate_parts(columns)` yields a DataFrame for
            each part. The rows of one step are never split between parts.

        Raises:
            SimkitError: If there is no such table, or a part of it is missing or stray.
        """
        from simkit.storage.committed_table import CommittedTable

        manifest, directory = self._read_manifest(), get_table_directory(name)
        if name not in (names := manifest.table_names):
            raise SimkitError(f"{self.path} has no table {name!r}; it has {names or 'none yet'}")
        self._find_uncommitted_files(manifest, directory, require_parts=True)
        parts = manifest.get_parts(directory)[-last_parts:]
        return CommittedTable(self.path / directory, parts, manifest.segment > 0)

    def verify_parts(self) -> None:
        """Check that the files of the trajectory and the tables are those that the run recorded.

        This compares names and sizes. Checksums are compared whenever a part is read.

        Raises:
            SimkitError: If a part is missing, stray or of the wrong size. The message names it.
        """
        self.verify_manifest(self._read_manifest())

    def verify_manifest(self, manifest: Manifest) -> list[Path]:
        """Apply `verify_parts` to a manifest that has already been read.

        Args:
            manifest: The manifest of this run's latest checkpoint.

        Returns:
            The files of commits that were not completed.

        Raises:
            SimkitError: As for `verify_parts`.
        """
        uncommitted = []
        for directory in dict.fromkeys([*manifest.parts, *list_part_directories(self.path)]):
            for part in manifest.get_parts(directory):
                check_part_size(self.path / format_part_name(directory, part["number"]), part)
            uncommitted += self._find_uncommitted_files(manifest, directory)
        return uncommitted

    def read_status_file(self) -> dict[str, Any]:
        """Read status.json without testing whether its writer is alive.

        Returns:
            The keys of `status`. A killed run still has the state running.
        """
        exists = (self.path / STATUS_FILE).exists()
        return self._read_json(STATUS_FILE) if exists else dict(INITIAL_STATUS)

    def is_checkpoint_lost(self) -> bool:
        """Test for a deleted checkpoint.

        Returns:
            Whether checkpoint.npz is missing although the run has made a commit.
        """
        status = self.read_status_file()
        numbers = [
            number
            for directory in list_part_directories(self.path)
            for number in list_part_files(self.path, directory).values()
        ]
        # Files with the number 0 may belong to a first commit that is not complete.
        has_committed = any(number > 0 for number in numbers) or (
            status["state"] in CLEAN_STATES
            and bool(numbers or (status.get("steps") and status["step"]))
        )
        return has_committed and not (self.path / CHECKPOINT_FILE).exists()

    def _find_uncommitted_files(
        self, manifest: Manifest, directory: str, require_parts: bool = False
    ) -> list[Path]:
        """Compare the files in `directory` with `manifest`, which was read before this call.

        Returns:
            The files of commits that were not complete when `manifest` was read.

        Raises:
            SimkitError: If any other file is not in `manifest`, or, with `require_parts`, if a
                part in `manifest` has no file.
        """
        files = list_part_files(self.path, directory)
        for number in manifest.get_parts(directory)["number"].tolist():
            name = format_part_name(directory, number)
            if files.pop(name, None) is None and require_parts:
                raise create_missing_part_error(self.path / name)
        files = {name: number for name, number in files.items() if name not in manifest.superseded}
        if files:
            is_writing = self.read_status_file()["state"] not in CLEAN_STATES
            # A live writer may have made more commits since `manifest` was read.
            next_number = self._read_manifest(flush=False).next_number
            expected = range(manifest.next_number, next_number + is_writing)
            for name, number in files.items():
                if number == UNKNOWN or not (manifest.is_inferred or number in expected):
                    raise SimkitError(
                        f"{self.path / name} is a stray file, which {CHECKPOINT_FILE} does not "
                        "record: move it away, or if this directory is a copy of a run in "
                        "progress, copy it again"
                    )
        return [self.path / name for name in files]

    def _read_manifest(self, flush: bool = True) -> Manifest:
        from simkit.storage.checkpoint import read_manifest

        if flush:
            self._flush_writer()
        try:
            return read_manifest(self.path / CHECKPOINT_FILE)
        except FileNotFoundError:
            if not self.is_checkpoint_lost():
                return Manifest()
            cause = f"{self.path} has no {CHECKPOINT_FILE}"
        except SimkitError as error:
            cause = str(error)
        warnings.warn(
            f"{cause}; reading the frames and rows that are on disk, which may be incomplete, "
            "and the run cannot be resumed",
            SimkitWarning,
            stacklevel=1,
        )
        return self._infer_manifest()

    def _infer_manifest(self) -> Manifest:
        from simkit.storage.trajectory import count_frames

        parts = {}
        for directory in list_part_directories(self.path):
            files = {k: n for k, n in list_part_files(self.path, directory).items() if n != UNKNOWN}
            parts[directory] = create_parts(list(files.values()))
            if directory == TRAJECTORY_DIRECTORY:
                parts[directory]["frame_count"] = [count_frames(self.path / name) for name in files]
        return Manifest(parts, is_inferred=True)

    def _flush_writer(self) -> None:
        if (writer := open_writers.get(self.path.resolve())) and writer.flush:
            writer.flush()

    def _is_locked(self) -> bool:
        try:
            return PathLock(self.path / LOCK_FILE).is_locked()
        except OSError:  # The lock of another user or of a read-only disk cannot be tested.
            return True

    def _read_json(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads((self.path / name).read_bytes()))
        except (ValueError, TypeError) as error:
            raise SimkitError(f"{self.path / name} is damaged: {error}") from None

    def __repr__(self) -> str:
        return f"RunFolder({str(self.path)!r})"
