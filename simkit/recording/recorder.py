"""Applying guards and observers to frames and committing the rows, for runs and plug-ins."""

import math
import platform
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import metadata
from typing import Any

from simkit.arrays import Floats
from simkit.errors import SimkitError
from simkit.frame import Frame
from simkit.io.lammps_write import write_data
from simkit.observers import Observed
from simkit.observers.box import TILTED_BOX_TABLE, is_box_tilted, make_box_row
from simkit.recording.guards import GuardError, Guards
from simkit.recording.schedule import ObserverSchedule
from simkit.storage.layout import LAST_GOOD_FILE
from simkit.storage.run_directory import INITIAL_STATUS, RunFolder
from simkit.storage.run_writer import RunWriter
from simkit.systems.model import select_equilibrium_keys

# The commit interval starts at one second, so that a new run can be watched, and grows to a tenth
# of the elapsed time, so that a long run does not create too many files. It is also long enough
# that the topology check before each commit takes only a small fraction of the time.
_MIN_COMMIT_INTERVAL_SECONDS = 1.0
_COMMIT_INTERVAL_FRACTION = 0.1
_MAX_CHECK_TIME_FRACTION = 0.005
_MAX_PENDING_BYTES = 64 * 2**20
_STATUS_INTERVAL_SECONDS = 1.0


def get_versions() -> dict[str, str]:
    """Return the versions of Python and of the packages that affect results."""
    packages = ("simkit-rings", "numpy", "numba")
    return {"python": platform.python_version()} | {p: metadata.version(p) for p in packages}


class Recorder:
    """Records frames. A row is committed only after a frame at least as late passes all guards.

    Args:
        writer: The open run directory.
        schedule: The observers and the steps at which they run.
        guards: The checks to apply to each frame.
        checkpoint_seconds: The maximum wall time between two commits.
    """

    def __init__(
        self,
        writer: RunWriter,
        schedule: ObserverSchedule,
        guards: Guards,
        checkpoint_seconds: float,
    ) -> None:
        self.writer, self.schedule, self.guards = writer, schedule, guards
        self.status: dict[str, Any] = {**INITIAL_STATUS, "guards": guards.summary}
        #: Returns the arrays to store in the checkpoint of a frame.
        self.get_checkpoint_extras: Callable[[Frame], Mapping[str, Any]] = lambda frame: {}
        self._checkpoint_seconds = checkpoint_seconds
        self._start_time = self._last_commit_time = time.monotonic()
        self._check_seconds = 0.0
        # The wall time and the step of the last status update.
        self._last_status: tuple[float, int] | None = None
        # The last frame that passed all guards, and its velocities.
        self._last_good: tuple[Frame, Floats] | None = None
        self._has_uncommitted_frame = False
        # For each table, the observer that writes it and the column names.
        self._table_schemas: dict[str, tuple[str, list[str]]] = {}

    def is_commit_due(self) -> bool:
        """Return whether the commit interval has elapsed or too many rows are buffered."""
        now = time.monotonic()
        interval = max(
            _MIN_COMMIT_INTERVAL_SECONDS,
            _COMMIT_INTERVAL_FRACTION * (now - self._start_time),
            self._check_seconds / _MAX_CHECK_TIME_FRACTION,
        )
        is_overdue = now - self._last_commit_time >= min(interval, self._checkpoint_seconds)
        return is_overdue or self.writer.pending_bytes > _MAX_PENDING_BYTES

    def record_frame(
        self,
        frame: Frame,
        velocities: Floats,
        due: list[str],
        commit: bool = False,
        is_trigger: Callable[[Frame, Observed], bool] = lambda frame, tables: False,
        engine_tables: Observed | None = None,
    ) -> Observed:
        """Check `frame`, run the observers named in `due`, and return their tables.

        The buffered rows are committed if `commit` is true or a commit is overdue. If
        `is_trigger(frame, tables)` is true, the frame is saved and committed, scheduled or not.
        `engine_tables` are rows that the engine computed, which are stored with the observers'.
        """
        commit = commit or self.is_commit_due()
        save_frame = "trajectory" in due
        is_guard_step = (frame.step or 0) % self.guards.every == 0
        check_topology = commit or save_frame or is_guard_step or not self._last_good
        self.guards.check_beads(frame)
        if check_topology:
            start_time = time.monotonic()
            self.guards.check_topology(frame)
            # Keep the minimum, because the first check may include compilation.
            elapsed = time.monotonic() - start_time
            self._check_seconds = min(elapsed, self._check_seconds or math.inf)
        tables = {**self._run_observers(frame, due), **(engine_tables or {})}
        if is_trigger(frame, tables):
            if not check_topology:
                self.guards.check_topology(frame)
            check_topology = commit = save_frame = True
        self.writer.add_step(frame, tables, save_frame)
        if check_topology:
            checkpoint = self.writer.checkpoint
            self._last_good = frame, velocities
            self._has_uncommitted_frame = bool(due) or not (
                checkpoint and checkpoint.frame is frame
            )
        if commit:
            self.commit()
        return tables

    def commit(self) -> None:
        """Commit all rows and frames up to the last frame that passed all guards."""
        if self._last_good and self._has_uncommitted_frame:
            frame, velocities = self._last_good
            self.writer.commit(frame, velocities, self.get_checkpoint_extras(frame))
            self._has_uncommitted_frame = False
        self._last_commit_time = time.monotonic()

    def update_status(self, step: int, **changes: Any) -> None:
        """Update the status file: immediately if there are `changes`, else once a second."""
        now = time.monotonic()
        last_time, last_step = self._last_status = self._last_status or (now, step)
        self.status |= {"step": step, **changes}
        is_due = now - last_time >= _STATUS_INTERVAL_SECONDS
        if step > last_step and (is_due or (changes and not self.status["speed"])):
            self.status["speed"] = (step - last_step) / (now - last_time)
        if is_due or changes:
            self._last_status = now, step
            self.writer.write_status(self.status)

    @contextmanager
    def checkpoint_on_error(self) -> Iterator[None]:
        """Commit the checked rows and write the cause to the status file if the block raises."""
        try:
            yield
        except Exception as error:
            # After a failed write, leave the directory as of the last commit.
            if self._last_good and not isinstance(error, OSError):
                with suppress(OSError, SimkitError):
                    self._save_last_good(self._last_good[0], error)
            rings = error.rings if isinstance(error, GuardError) else []
            with suppress(OSError):
                self.update_status(
                    self.status["step"], state="failed", cause=str(error), rings=rings
                )
            raise

    def _save_last_good(self, frame: Frame, error: Exception) -> None:
        model = select_equilibrium_keys(RunFolder(self.writer.path).config.get("model", {}))
        path = self.writer.write_file(LAST_GOOD_FILE, lambda p: write_data(p, frame, model=model))
        if isinstance(error, SimkitError):
            error.args = (f"{error}; the last good frame, step {frame.step}, is in {path}",)
        self.commit()

    def _run_observers(self, frame: Frame, due: list[str]) -> Observed:
        tables: dict[str, Any] = {}
        for observer_name, observer in self.schedule.observers.items():
            if observer_name in due:
                for name, table in observer.observe_validated(frame, self.guards.threads).items():
                    self._check_columns(observer_name, name, list(table))
                    tables[name] = table
        # Statistics over time need the tilt to follow chains through the flips of a sheared box.
        if is_box_tilted(frame) and set(due) - {"thermo"}:
            tables[TILTED_BOX_TABLE] = make_box_row(frame)
        return tables

    def _check_columns(self, observer_name: str, table_name: str, columns: list[Any]) -> None:
        owner, expected = self._table_schemas.setdefault(table_name, (observer_name, columns))
        if owner != observer_name:
            raise SimkitError(
                f"the observers {owner} and {observer_name} both write the table {table_name}"
            )
        if set(columns) != set(expected):
            raise SimkitError(f"{observer_name} changed its columns from {expected} to {columns}")
