"""Analyses that checkpoint their rows to disk and resume after an interruption."""

import json
import logging
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from simkit.columns import count_bytes
from simkit.errors import SimkitError
from simkit.files import write_atomically
from simkit.io.loading import expand_pattern
from simkit.observers.analysis import FrameSelection, observe_batches
from simkit.observers.base import Observer, Tables, concatenate_observations
from simkit.storage.layout import TRAJECTORY_DIRECTORY
from simkit.storage.outputs import TABLE, guard_outputs
from simkit.storage.tables import TableParts
from simkit.storage.workspace import open_workspace

# The interval between saves is this fraction of the elapsed time, clipped to this range.
_SAVE_SECONDS = (1.0, 60.0)
_SAVE_TIME_FRACTION = 0.005
_MAX_BUFFERED_BYTES = 20_000_000
_log = logging.getLogger("simkit")


@dataclass(frozen=True)
class AnalysisResult:
    """The number of analysed frames, and the tables of the last ones that fit in memory."""

    frame_count: int
    recent_tables: Tables


class AnalysisCheckpoint:
    """The tables of the finished frames. Saving a part of `frames`, last, commits that part."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._names_path = self._directory / "tables.json"
        self.names: list[str] = []
        self._part_count = len(self.get_table("frames").list_part_numbers())
        if self._names_path.exists():
            self.names = json.loads(self._names_path.read_text())
        for name in self.names:
            self.get_table(name).discard_from(self._part_count)

    def get_table(self, name: str) -> TableParts:
        """Return the stored parts of the table `name`."""
        return TableParts(self._directory / name)

    def observe_remaining(
        self, selection: FrameSelection, observer: Observer, threads: int | None
    ) -> None:
        """Observe and save the frames that the checkpoint does not hold yet."""
        if finished_count := self.get_table("frames").count_rows():
            _log.info("continuing after the %d frames that were finished earlier", finished_count)
        pending: list[Tables] = []
        size, started = 0, time.monotonic()
        saved = started
        try:
            for tables in observe_batches(selection.read(finished_count), observer, threads):
                pending.append(tables)
                size, now = size + _count_table_bytes(tables), time.monotonic()
                interval = min(
                    max(_SAVE_TIME_FRACTION * (now - started), _SAVE_SECONDS[0]), _SAVE_SECONDS[1]
                )
                if now - saved > interval or size > _MAX_BUFFERED_BYTES:
                    batches, pending, size, saved = pending, [], 0, now
                    self._save_part(concatenate_observations(batches))
        finally:
            if pending:
                self._save_part(concatenate_observations(pending))

    def read_recent_tables(self) -> Tables:
        """Read the tables of the last frames, up to about `_MAX_BUFFERED_BYTES`."""
        parts, size = [], 0
        for number in reversed(range(self._part_count)):
            parts.append(
                {name: self.get_table(name).read_part(number).to_pandas() for name in self.names}
            )
            size += _count_table_bytes(parts[-1])
            if size > _MAX_BUFFERED_BYTES:
                break
        return concatenate_observations(parts[::-1])

    def _save_part(self, tables: Tables) -> None:
        if not self.names:
            self.names = list(tables)
            with write_atomically(self._names_path) as temporary_path:
                temporary_path.write_text(json.dumps(self.names))
        for name, table in tables.items():
            self.get_table(name).append(table, self._part_count)
        self._part_count += 1


def analyse_to_files(
    selection: FrameSelection,
    observer: Observer,
    output: Path | None,
    other_outputs: Mapping[str, Path] | None = None,
    threads: int | None = None,
    complete_names: Iterable[str] = (),
) -> AnalysisResult:
    """Write the main table to `output`, and other tables by name, in constant memory.

    The result holds the tables in `complete_names` for all frames, not only the last ones.
    """
    other_outputs = other_outputs or {}
    paths = [*filter(None, [output]), *other_outputs.values()]
    with (
        guard_outputs(*((path, TABLE) for path in paths), inputs=[*selection.files, selection.top]),
        _complete_checkpoint(selection, observer, next(iter(paths), None), threads) as checkpoint,
    ):
        for name, path in other_outputs.items():
            if name not in checkpoint.names:
                raise SimkitError(f"cannot write {path}: this analysis has no table of {name}")
            checkpoint.get_table(name).write(path)
        if output:
            checkpoint.get_table(checkpoint.names[0]).write(output)
        tables = checkpoint.read_recent_tables()
        tables |= {name: checkpoint.get_table(name).read() for name in complete_names}
        return AnalysisResult(checkpoint.get_table("frames").count_rows(), tables)


def analyse_cached(
    selection: FrameSelection, observer: Observer, cache: Path, threads: int | None = None
) -> dict[str, TableParts]:
    """Compute the observer's tables, or reuse them from the hidden directory beside `cache`."""
    with _complete_checkpoint(selection, observer, cache, threads, keep=True) as checkpoint:
        return {name: checkpoint.get_table(name) for name in checkpoint.names}


@contextmanager
def _complete_checkpoint(
    selection: FrameSelection,
    observer: Observer,
    output: Path | None,
    threads: int | None,
    keep: bool = False,
) -> Iterator[AnalysisCheckpoint]:
    """Yield the completed checkpoint, stored beside `output`; then delete it unless `keep`."""
    job, directory = (observer, selection, _describe_input_files(selection)), None
    try:
        with ExitStack() as stack:
            directory = stack.enter_context(open_workspace(output, job, keep)).directory or Path(
                stack.enter_context(tempfile.TemporaryDirectory(prefix="simkit-"))
            )
            checkpoint = AnalysisCheckpoint(directory)
            checkpoint.observe_remaining(selection, observer, threads)
            yield checkpoint
    except SimkitError:
        if directory and directory.exists():
            _log.info("the finished frames' rows are kept as Parquet under %s", directory)
        raise


def _count_table_bytes(tables: Tables) -> int:
    return sum(map(count_bytes, tables.values()))


def _describe_input_files(selection: FrameSelection) -> list[tuple[Path, int, int, int]]:
    """List the path, size and times of every file that is read. Of a run, those are its frames."""
    named = [*selection.files, *filter(None, [selection.top])]
    files = []
    for path in (path for name in named for path in expand_pattern(name)):
        files += sorted((path / TRAJECTORY_DIRECTORY).glob("*.gsd")) if path.is_dir() else [path]
    return [
        (path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        for path in files
        for status in [path.stat()]
    ]
