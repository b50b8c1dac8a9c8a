"""Recording a simulation that a user's script drives, for the LAMMPS and OpenMM plug-ins."""

import copy
import math
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from simkit.columns import as_table
from simkit.errors import SimkitError, SimkitWarning
from simkit.frame import Frame
from simkit.observers import Observed
from simkit.observers.function import load_function
from simkit.recording import exit_hooks
from simkit.recording.fingerprints import Fingerprint, FingerprintHistory, Relation
from simkit.recording.guards import GuardError, Guards
from simkit.recording.recorder import Recorder, get_versions
from simkit.recording.schedule import ObserverSchedule
from simkit.storage.run_directory import RunFolder
from simkit.storage.run_writer import RunWriter, read_run_record

if TYPE_CHECKING:
    import pandas as pd

#: Receives an observed frame and its new rows by table name. A true result stops the simulation.
type RowCallback = Callable[[Frame, dict[str, "pd.DataFrame"]], object]

_GUARD_INTERVAL = 1000
_CHECKPOINT_SECONDS = 60.0
# The user's script restarts its own simulation, so a plug-in stores no velocities.
_NO_VELOCITIES = np.empty((0, 3))
# At most this many stored frames are read for a directory that has no fingerprints.
_MAX_FINGERPRINTED_FRAMES = 200


@dataclass(frozen=True)
class PluginOptions:
    """The validated arguments of a plug-in, which `simkit.attach` describes."""

    schedule: ObserverSchedule
    select: str | None = None
    beads: int | None = None
    guards: bool = True
    threads: int | None = None
    on_rows: RowCallback | None = None
    resume: bool = False

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Separate the options in `keywords` from the observer requests, and validate both."""
        requests = dict(keywords)
        types = {"select": str, "beads": int, "guards": bool, "threads": int, "resume": bool}
        options = {n: value for n in types if (value := requests.pop(n, None)) is not None}
        for name, value in options.items():
            if not isinstance(value, str if types[name] is str else (int, np.integer, np.bool_)):
                raise SimkitError(
                    f"`{name}=` must be of type {types[name].__name__}, not {value!r}"
                )
        if (on_rows := requests.pop("on_rows", None)) is not None:
            options["on_rows"] = load_function(on_rows)
        schedule = ObserverSchedule(requests)
        if schedule.stress:
            raise SimkitError(
                "`stress=` is recorded by simkit run only, because LAMMPS's correlator would make "
                "reset_timestep fail; in a deck, define fix ave/correlate/long yourself"
            )
        if not schedule.steps:
            raise SimkitError(
                "nothing to observe: name an observer and its interval, as in `threading=1000`"
            )
        return cls(schedule, **options)


class PluginRecorder:
    """The run directory of a plug-in, which a restarted job may continue.

    Call `begin` with the state at attachment, and then `record_step` at each scheduled step.

    Attributes:
        stop_requested: Whether `on_rows` requested a stop at the last recorded step.
        python_exit_cause: If set, a normal exit of Python is a failure with this cause.
        unobserved_cause: If set, why runs went unobserved; the final state is then "failed".
    """

    def __init__(self, directory: str | Path, engine: str, options: PluginOptions) -> None:
        path, config = Path(directory), {"observe": options.schedule.plain}
        record = read_run_record(path)
        if record and record["config"] != config:
            raise SimkitError(
                f"{path} holds a different run, with the configuration {record['config']}: "
                "choose another directory"
            )
        self._earlier_state = RunFolder(path).status["state"] if record else None
        self._record = record or {"config": config, "engine": engine, "segments": []}
        self._engine, self._options = engine, options
        self._writer = writer = RunWriter(path)
        try:
            writer.recover()
            if not record:
                writer.write_record(self._record)
            self._has_rows = bool(writer.frame_count or RunFolder(path).tables)
            self._history = self._load_history()
        except BaseException:
            writer.close()
            raise
        min_interval = min(
            steps.period or _GUARD_INTERVAL for steps in options.schedule.steps.values()
        )
        guard_interval = min_interval * math.ceil(_GUARD_INTERVAL / min_interval)
        self._guards = Guards(guard_interval, topology=options.guards, threads=options.threads)
        self._recorder = Recorder(writer, options.schedule, self._guards, _CHECKPOINT_SECONDS)
        self._recorder.get_checkpoint_extras = self._serialize_history
        self._latest_frame: Frame | None = None
        self._last_recorded_step: int | None = None
        self._is_segment_pending = self._is_closed = self._has_write_failed = False
        self._is_handling_errors = self._has_signal_handlers = self.stop_requested = False
        self.python_exit_cause: str | None = None
        self.unobserved_cause: str | None = None
        self._process_id, self._earlier_exception = os.getpid(), sys.exception()
        writer.flush = self.flush
        self._earlier_exit_error = exit_hooks.get_exit_error()
        exit_hooks.register_exit_handler(self._close_at_exit)

    @property
    def path(self) -> Path:
        """The absolute path of the run directory."""
        return self._writer.path

    @property
    def committed_step(self) -> int | None:
        """The step of the last commit, or None."""
        return self._writer.checkpoint.frame.step if self._writer.checkpoint else None

    def begin(self, frame: Frame, is_same_simulation: bool = False) -> None:
        """Continue the directory from the state `frame`, and set the guards' reference.

        Args:
            frame: The state at attachment, or after the script replaced the state.
            is_same_simulation: Whether this simulation object wrote the directory's last rows.
                A state that is not in the history then starts a segment instead of being refused.

        Raises:
            SimkitError: If `frame` is not a state of the simulation in the directory.
        """
        self.flush()
        if self._is_closed:
            return
        try:
            relation, segment = self._locate_frame(frame, is_same_simulation)
        except SimkitError:
            self.close()
            raise
        if self._latest_frame is None:
            self._record["segments"].append(
                {"engine": self._engine, "step": frame.step, "versions": get_versions()}
            )
        self._latest_frame, self._last_recorded_step = frame, frame.step
        self._is_segment_pending = False
        with self._handle_errors():
            self._recorder.update_status(
                frame.step or 0, state="running", stage="production", cause=None
            )
            if relation in (Relation.INITIAL_STATE, Relation.EARLIER_STATE):
                self._rewind_to(frame, segment, relation is Relation.INITIAL_STATE)
            else:
                self._continue_after_checkpoint(frame, relation)
            self._writer.write_record(self._record)

    def start_segment(self) -> None:
        """Put the next recorded step in a new segment, because the step counter has jumped."""
        self._is_segment_pending, self._last_recorded_step = True, None

    def replace_chains(self, frame: Frame, is_renumbered: bool) -> None:
        """Observe the chains of `frame` from now on, after atoms or bonds were added or removed.

        If `is_renumbered`, the atom ids have changed, and with them perhaps the order of the chains
        and their directions. That resets the guards' reference and starts a segment.

        Raises:
            GuardError: If the chains changed after the first recorded step, with guards enabled.
        """
        if (
            not is_renumbered
            and self._latest_frame
            and _have_same_chains(frame, self._latest_frame)
        ):
            return
        with self._handle_errors():
            if self._has_rows and self._options.guards and not is_renumbered:
                raise GuardError(
                    f"at step {frame.step}, the chains have changed because atoms or bonds were "
                    "added or removed: pass `guards=False` if that is intended",
                    frame.step,
                )
            self.flush()
            self._set_reference(frame)
            self.start_segment()

    def record_step(
        self, step: int, build_frame: Callable[[], Frame], time: float, thermo: dict[str, float]
    ) -> Observed:
        """Check the frame of `step`, run the scheduled observers, and return their tables."""
        recorder, self.stop_requested = self._recorder, False
        if self._is_closed and not self._has_write_failed:
            raise SimkitError(f"{self.path} is closed: {recorder.status['state']}")
        # The last step of one run may be reported again as the first step of the next.
        if self._is_closed or step == self._last_recorded_step:
            return {}
        tables: Observed = {}
        with self._handle_errors():
            self.update_progress(step)
            try:
                frame = build_frame()
            except SimkitError as error:
                raise GuardError(f"at step {step}, {error}", step) from None
            frame.step, frame.time, frame.thermo = step, time, thermo
            if starts_segment := self._is_segment_pending:
                self._start_pending_segment(frame)
            due = recorder.schedule.get_due_observers(step)
            tables = recorder.record_frame(
                frame, _NO_VELOCITIES, due, starts_segment, self._call_on_rows
            )
            self._history.add_frame_if_due(frame, self._writer.segment)
            self._latest_frame, self._last_recorded_step, self._has_rows = frame, step, True
            if self.stop_requested:
                self.set_state("stopped", f"`on_rows=` requested a stop at step {step}")
        return tables

    def update_progress(self, step: int) -> None:
        """Note that the simulation is running at `step`, between or at scheduled steps."""
        if not self._is_closed:
            if not self._has_signal_handlers:
                self._has_signal_handlers = True
                exit_hooks.install_signal_handlers()
            was_running = self._recorder.status["state"] == "running"
            changes = {} if was_running else {"state": "running", "cause": None}
            with self._handle_errors():
                self._recorder.update_status(step, **changes)

    def flush_if_due(self) -> None:
        """Commit the buffered rows if the commit interval has elapsed."""
        if self._recorder.is_commit_due():
            self.flush()

    def flush(self) -> None:
        """Check the last recorded frame and commit all buffered rows."""
        checkpoint, frame = self._writer.checkpoint, self._latest_frame
        if frame and not self._is_closed and frame is not (checkpoint and checkpoint.frame):
            with self._handle_errors():
                self._recorder.record_frame(frame, _NO_VELOCITIES, [], commit=True)

    def set_state(self, state: str, cause: str | None) -> None:
        """Commit the buffered rows and write `state`, which holds until the next step."""
        with suppress(GuardError):  # A failed guard writes its own state and cause.
            self.flush()
        if not self._is_closed:
            with self._handle_errors():
                self._recorder.update_status(
                    self._recorder.status["step"], state=state, cause=cause
                )

    def close(self, state: str | None = None, cause: str | None = None) -> None:
        """Commit the buffered rows and release the directory.

        `state` and `cause` are written unless an earlier stop or failure already ended the run.
        By default they describe the exception that is being handled, as in a `finally` block.
        """
        if state is None:
            error = None if sys.exception() is self._earlier_exception else sys.exception()
            state, cause = exit_hooks.describe_exception(error)
        try:
            # A directory that was only opened keeps the status of its earlier job.
            is_owned = self._latest_frame or not self._earlier_state
            if is_owned and not self._is_closed and self.path.exists():
                self.flush()
                if self._recorder.status["state"] == "running":
                    is_incomplete = state == "finished" and self.unobserved_cause
                    self.set_state(
                        "failed" if is_incomplete else state, cause or self.unobserved_cause
                    )
        finally:
            self._release_writer()

    def _release_writer(self) -> None:
        self._is_closed = True
        exit_hooks.unregister_exit_handler(self._close_at_exit)
        self._writer.close()

    def close_unreferenced(self) -> None:
        """Close the directory after the script has dropped the plug-in, and warn of any error."""
        if not self._is_closed and os.getpid() == self._process_id:
            self._close_at_exit(*exit_hooks.describe_exit(self._earlier_exit_error))

    def _close_at_exit(self, state: str, cause: str | None) -> None:
        self._guards.threads = 1  # Python starts no thread pool during shutdown.
        try:
            if state == "finished" and self.python_exit_cause and not exit_hooks.is_in_c_exit():
                state, cause = "failed", self.python_exit_cause
            self.close(state, cause)
        except SimkitError as error:
            warnings.warn(str(error), SimkitWarning, stacklevel=1)

    @contextmanager
    def _handle_errors(self) -> Iterator[None]:
        """Close the directory if the block raises. A failed write does not stop the simulation."""
        if self._is_closed or self._is_handling_errors:
            yield
            return
        self._is_handling_errors = True
        try:
            with exit_hooks.defer_termination(), self._recorder.checkpoint_on_error():
                yield
        except Exception as error:
            self._release_writer()
            if not isinstance(error, OSError):
                raise
            self._has_write_failed = True
            warnings.warn(
                f"cannot write to {self.path} ({error}): the simulation continues unobserved",
                SimkitWarning,
                stacklevel=1,
            )
        finally:
            self._is_handling_errors = False

    def _call_on_rows(self, frame: Frame, tables: Observed) -> bool:
        if self._options.on_rows is None or not tables:
            return False
        rows = {name: as_table(table).copy() for name, table in tables.items()}
        try:
            self.stop_requested = bool(self._options.on_rows(copy.deepcopy(frame), rows))
        except Exception as error:
            raise SimkitError(
                f"`on_rows=` failed at step {frame.step}: {type(error).__name__}: {error}"
            ) from error
        return self.stop_requested

    def _start_pending_segment(self, frame: Frame) -> None:
        self.flush()
        # If `frame` fails, the checkpoint must stay in the segment that it belongs to.
        self._guards.check_beads(frame)
        self._guards.check_topology(frame)
        if self._has_rows:
            self._writer.start_segment()
        else:
            self._history.entries.clear()
        self._is_segment_pending = False

    def _locate_frame(self, frame: Frame, is_same_simulation: bool) -> tuple[Relation, int]:
        """Return how `frame` continues the directory, or raise SimkitError if it must not."""
        if not (checkpoint := self._writer.checkpoint):
            return Relation.INITIAL_STATE, 0
        relation, segment = self._history.locate_frame(frame)
        last_frame, step = checkpoint.frame, frame.step or 0
        if not self._has_rows:
            is_later = relation is Relation.LATER_STATE and step > (last_frame.step or 0)
            return (relation, segment) if is_later else (Relation.INITIAL_STATE, 0)
        if is_same_simulation:
            next_step = self._options.schedule.find_next_step(last_frame.step or 0)
            if relation is Relation.LATER_STATE and step >= next_step:  # The counter jumped ahead.
                return Relation.NEW_SEGMENT, segment + 1
            return (Relation.UNRELATED if relation is Relation.INITIAL_STATE else relation), segment
        if self._options.resume and _have_same_chains(frame, last_frame):
            return (Relation.EARLIER_STATE if relation is Relation.UNRELATED else relation), segment
        if relation is Relation.INITIAL_STATE and self._earlier_state == "finished":
            reason = "of a finished simulation that started from the same state"
        elif relation is Relation.UNRELATED or (
            relation is Relation.EARLIER_STATE and not self._has_same_topology(frame, last_frame)
        ):
            reason = f"of another simulation, which the state at step {step} does not continue"
        else:
            return relation, segment
        raise SimkitError(
            f"{self.path} already holds steps up to {last_frame.step} {reason}: choose another "
            "directory, or pass `resume=True` to continue it from this state"
        )

    def _has_same_topology(self, *frames: Frame) -> bool:
        guards = Guards(1, topology=self._options.guards, threads=self._options.threads)
        try:
            for frame in frames:
                guards.check_topology(frame)
        except GuardError:
            return False
        return True

    def _continue_after_checkpoint(self, frame: Frame, relation: Relation) -> None:
        """Keep all rows, and continue the last segment or start the next."""
        assert self._writer.checkpoint
        self._latest_frame = last_frame = self._writer.checkpoint.frame
        self._trim_gaps(self._writer.segment, last_frame.step or 0)
        # The reference carries over, to detect strands that crossed between the two jobs.
        self._guards.clear_reference()
        self._recorder.record_frame(last_frame, _NO_VELOCITIES, [])
        if relation is Relation.UNRELATED:
            self._set_reference(frame)
        if relation is Relation.LATER_STATE:
            self._report_gap(last_frame.step or 0, frame.step or 0)
        else:
            self.start_segment()

    def _rewind_to(self, frame: Frame, segment: int, is_initial: bool) -> None:
        """Supersede the rows after `frame`, or all rows if `is_initial`, and commit `frame`."""
        cut_frame = copy.copy(frame)
        cut_frame.step = cut_step = -1 if is_initial else frame.step or 0
        if is_initial:
            self._history = FingerprintHistory(Fingerprint.from_frame(frame, 0))
            self._last_recorded_step, self._has_rows = None, False
        self._trim_gaps(segment, cut_step)
        if self._writer.checkpoint and (superseded := self._writer.rewind(cut_frame, segment)):
            warnings.warn(
                f"continuing {self.path} from step {frame.step}: the later rows and frames have "
                f"moved to {superseded}",
                SimkitWarning,
                stacklevel=1,
            )
        self._guards.clear_reference()
        self._recorder.record_frame(frame, _NO_VELOCITIES, [], commit=True)

    def _set_reference(self, frame: Frame) -> None:
        self._guards.clear_reference()
        self._guards.check_topology(frame)

    def _report_gap(self, last_step: int, restart_step: int) -> None:
        """Report the scheduled steps after `last_step`, up to and including `restart_step`."""
        schedule = self._options.schedule
        if schedule.find_next_step(last_step) > restart_step:
            return
        gap = {"segment": self._writer.segment, "first_step": last_step + 1}
        self._record.setdefault("gaps", []).append(gap | {"last_step": restart_step})
        warnings.warn(
            f"{self.path} ends at step {last_step} and the simulation continues from step "
            f"{restart_step}: the observations from step {schedule.find_next_step(last_step)} "
            f"to step {restart_step} are missing",
            SimkitWarning,
            stacklevel=1,
        )

    def _trim_gaps(self, segment: int, step: int) -> None:
        """Remove from the record the missing steps that are later than `step` of `segment`."""
        if gaps := self._record.get("gaps"):
            gaps[:] = [g for g in gaps if (g["segment"], g["first_step"]) <= (segment, step)]
            if gaps and gaps[-1]["segment"] == segment:
                gaps[-1]["last_step"] = min(gaps[-1]["last_step"], step)

    def _serialize_history(self, frame: Frame) -> dict[str, Any]:
        self._history.add_frame(frame, self._writer.segment)
        return self._history.to_arrays()

    def _load_history(self) -> FingerprintHistory:
        if not (checkpoint := self._writer.checkpoint):
            return FingerprintHistory()
        if "fingerprint_labels" in checkpoint.extras:
            return FingerprintHistory.from_arrays(checkpoint.extras)
        history, directory = FingerprintHistory(), RunFolder(self.path)
        frames, segments = directory.frames, directory.frame_segments
        stride = len(frames) // _MAX_FINGERPRINTED_FRAMES + 1
        for index in range(0, len(frames), stride):
            history.add_frame(frames[index], int(segments[index]))
        history.add_frame(checkpoint.frame, self._writer.segment)
        return history


def _have_same_chains(first: Frame, second: Frame) -> bool:
    checksums = (Fingerprint.from_frame(frame, 0).chain_checksum for frame in (first, second))
    return len(set(checksums)) == 1
