"""The LAMMPS plug-in: observers in a user's own Python script or input deck."""

import os
import signal
import time
import tomllib
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn, Self

from simkit.engines import lammps_hooks as hooks
from simkit.engines.lammps_monitor import LammpsMonitor
from simkit.engines.mpi import print_error
from simkit.errors import SimkitError, SimkitWarning
from simkit.interrupts import defer_keyboard_interrupt
from simkit.recording import exit_hooks
from simkit.recording.plugin import PluginOptions, PluginRecorder, RowCallback

# A compute that only `clear` removes, which distinguishes `clear` from `unfix`.
_MARKER_COMPUTE = "simkit"
# The commands that may run dynamics.
_RUN_COMMANDS = ("run", "include", "jump", "if")
# After a terminating signal, the other ranks keep running this long so that rank 0 can commit.
_FOLLOWER_TIMEOUT_SECONDS = 10.0
# The `lammps` objects that `attach_to_deck` created, by the address of their instance.
_deck_instances: dict[int, Any] = {}


def attach(
    lmp: Any,
    directory: str | Path,
    *,
    select: str | None = None,
    beads: int | None = None,
    guards: bool = True,
    threads: int | None = None,
    on_rows: RowCallback | str | None = None,
    resume: bool = False,
    **observers: Any,
) -> "Attachment":
    """Observe every later `run` of a `lammps` object: `attach(lmp, "out", threading=1000)`.

    Under MPI every rank makes this call, and rank 0 analyses and writes. With `threading=`, the
    LAMMPS variable `simkit_threadings` holds the latest number of threadings.

    Args:
        lmp: A `lammps.lammps` object whose box exists.
        directory: The run directory, which is created or continued.
        select: An MDAnalysis selection of the atoms to observe, such as "type 1" or "resid 1:10".
        beads: If given, the atoms are consecutive rings of this size, whatever the bonds.
        guards: Whether to stop if a linking number or a knot type differs from its current value.
        threads: The thread count of the analysis. None uses every available core.
        on_rows: A function, or its name as "file.py:function", that receives each observed
            `Frame` and a dict of the new rows as DataFrames. If it returns True, the frame is
            saved and the run ends.
        resume: Whether to continue `directory` even if the current state is not recognized as a
            state of the recorded simulation.
        **observers: The interval of each observer in steps, such as `threading=1000`. A dict adds
            options, as in `knots={"every": 1000, "core": True}`, and `name=(function, 1000)` runs
            a function of a `Frame`.

    Returns:
        The attachment, whose `close` method ends the observation.

    Raises:
        SimkitError: If an argument is invalid, simkit is already attached, or `directory` is in
            use or holds another simulation. Under MPI, the error is printed and ends the job.
    """
    keywords = observers | {"select": select, "beads": beads, "guards": guards, "threads": threads}
    return Attachment(lmp, directory, keywords | {"on_rows": on_rows, "resume": resume})


def attach_to_deck(pointer: Any) -> None:
    """Attach to the LAMMPS instance `pointer` that embeds Python. observe.lmp calls this."""
    from lammps import lammps

    lmp = lammps(ptr=pointer)
    lmp = _deck_instances.setdefault(lmp.lmp.value, lmp)
    text = lmp.extract_variable("simkit_observe")
    try:
        keywords = tomllib.loads(f"observe = {{{text}}}")["observe"]
    except tomllib.TOMLDecodeError:
        example = "threading = 1000, writhe = 100"
        _abort_job(lmp, SimkitError(f"simkit_observe is {text!r}, but should be like {example!r}"))
    # In a deck, Ctrl-C must end LAMMPS like any other signal instead of raising in a callback.
    exit_hooks.replace_signal_handlers(signal.default_int_handler, signal.SIG_DFL)
    Attachment(lmp, lmp.extract_variable("simkit_folder"), keywords, is_in_deck=True)


class Attachment:
    """simkit's observers in a LAMMPS instance, as `attach` returns them. A context manager.

    Attributes:
        stopped: Whether `on_rows` has ended a run.
    """

    def __init__(
        self, lmp: Any, directory: str | Path, keywords: dict[str, Any], is_in_deck: bool = False
    ) -> None:
        self._lmp, self._path, self._is_in_deck = lmp, Path(directory).absolute(), is_in_deck
        self._rank = lmp.extract_setting("world_rank")
        # In a deck or under MPI, no script could catch an error on all ranks.
        self._aborts_on_error = is_in_deck or lmp.extract_setting("world_size") > 1
        self._recorder: PluginRecorder | None = None
        self._pending_error: BaseException | None = None
        # The terminating signal that a rank other than 0 received, and the time of its arrival.
        self._pending_signal: tuple[int, float] | None = None
        self._is_closed = self._is_cleared = self._has_forced_timeout = False
        self._is_fix_watched = self._is_executing = False
        self.stopped = False
        try:
            self._open_recorder(directory, keywords)
        except Exception as error:
            if self._recorder:
                self._recorder.close("failed", str(error))
            if self._aborts_on_error:
                _abort_job(lmp, error)
            raise

    def close(self) -> None:
        """Stop observing, write the buffered rows and release the directory.

        `lmp.close()` and Python's exit do this too.

        Raises:
            GuardError: If the last observed frame fails a guard.
        """
        was_closed, self._is_closed = self._is_closed, True
        if not was_closed and self._lmp.lmp:
            self._monitor.uninstall()
        self._release_recorder()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception_info: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Attachment to {self._path}>"

    def _open_recorder(self, directory: str | Path, keywords: dict[str, Any]) -> None:
        lmp, options = self._lmp, PluginOptions.from_keywords(keywords)
        if not lmp.extract_setting("box_exist"):
            raise SimkitError("attach simkit after read_data or read_restart")
        if lmp.has_id("fix", hooks.FIX_ID):
            raise SimkitError("simkit is already attached: name all observers in one call")
        if previous := getattr(lmp, "_simkit_attachment", None):
            previous._release_recorder()
        if self._rank == 0:
            self._recorder = PluginRecorder(directory, "lammps", options)
        self._monitor = LammpsMonitor(lmp, options, self._recorder)
        self._install_monitor(is_same_simulation=bool(previous and previous._path == self._path))
        lmp._simkit_attachment = self
        if not self._is_in_deck:
            hooks.intercept_commands(lmp, self._execute_commands)
            hooks.call_before_close(lmp, self._release_recorder)
            return
        hooks.call_on_instance_destruction("simkit_attach", self._handle_removal_from_deck)
        if self._recorder:
            # At the end of a deck, LAMMPS deletes its instance before it finalizes Python.
            self._recorder.python_exit_cause = "LAMMPS ended with an error: see its output"

    def _install_monitor(self, is_same_simulation: bool) -> None:
        self._monitor.install(self._handle_callback, is_same_simulation)
        if not self._lmp.has_id("compute", _MARKER_COMPUTE):
            self._lmp.command(f"compute {_MARKER_COMPUTE} all com")

    def _release_recorder(self) -> None:
        self._is_closed = True
        exit_hooks.replace_signal_handlers(self._note_signal, signal.SIG_DFL)
        if self._recorder:
            self._recorder.close()

    def _handle_callback(self, capsule: Any) -> None:
        try:
            if not self._is_fix_watched:
                self._watch_fix(capsule)
            if self._pending_signal:
                number, arrival_time = self._pending_signal
                if time.monotonic() - arrival_time > _FOLLOWER_TIMEOUT_SECONDS:
                    exit_hooks.terminate_by_signal(number)
            if self._monitor.observe_step():
                self.stopped = True
                self._end_run()
        except BaseException as error:  # LAMMPS would print the exception and continue.
            self._handle_error(error)

    def _watch_fix(self, capsule: Any) -> None:
        self._is_fix_watched = True
        if self._is_in_deck:
            hooks.call_on_fix_destruction(capsule, self._handle_removal_from_deck)
        if self._rank > 0:
            exit_hooks.replace_signal_handlers(signal.SIG_DFL, self._note_signal)

    def _note_signal(self, number: int, _stack_frame: Any) -> None:
        self._pending_signal = self._pending_signal or (number, time.monotonic())

    def _handle_error(self, error: BaseException) -> None:
        if self._aborts_on_error:
            self._record_error(error)
            _abort_job(self._lmp, error)
        self._pending_error = error
        self._end_run()

    def _record_error(self, error: BaseException) -> None:
        if self._recorder:
            self._recorder.set_state(*exit_hooks.describe_exception(error))

    def _end_run(self) -> None:
        self._has_forced_timeout = True
        self._lmp.force_timeout()

    def _handle_removal_from_deck(self) -> None:
        """Close the directory after `unfix`, `clear` or the deck's end, without using `lmp`."""
        if self._is_closed:
            return
        if hooks.is_executing_clear():
            self._warn_on_root_rank(
                f"the command clear ended the observation after step "
                f"{self._monitor.last_callback_step}: include observe.lmp again to continue it"
            )
        try:
            self._release_recorder()
        except SimkitError as error:
            print_error(error, self._rank)

    def _execute_commands(self, commands: Iterable[tuple[str, Callable[[], None]]]) -> None:
        """Run a script's commands, and raise any error of a callback when its command returns."""
        if self._is_executing or self._is_closed:
            for _, run_command in commands:
                run_command()
            return
        self._is_executing = True
        try:
            for name, run_command in commands:
                self._execute_command(name, run_command)
        finally:
            if self._has_forced_timeout:
                self._has_forced_timeout = False
                self._lmp.command("timer timeout off")
            self._is_executing = False

    def _execute_command(self, name: str, run_command: Callable[[], None]) -> None:
        may_run = name in _RUN_COMMANDS and not self._is_closed
        try:
            if may_run:
                self._prepare_run()
            with defer_keyboard_interrupt(self._handle_error), self._suspend_external_fix(name):
                run_command()
            if error := self._pending_error:
                self._pending_error = None
                raise error
        except BaseException as error:
            if may_run:  # The script may catch the error and exit normally.
                with suppress(SimkitError):
                    self._record_error(error)
            raise
        if (may_run or name in ("clear", "unfix")) and not self._is_closed:
            self._check_fix_exists(name)

    @contextmanager
    def _suspend_external_fix(self, command_name: str) -> Iterator[None]:
        """Remove `fix external` during `replicate`, which rejects fixes with per-atom data."""
        lmp, monitor = self._lmp, self._monitor
        if (
            command_name != "replicate"
            or not monitor.is_external
            or not lmp.has_id("fix", hooks.FIX_ID)
        ):
            yield
            return
        lmp.command(f"unfix {hooks.FIX_ID}")
        try:
            yield
        finally:
            hooks.define_callback_fix(lmp, monitor.callback_interval, self._handle_callback)

    def _prepare_run(self) -> None:
        """Attach again after `clear`, and warn if the integrator will make no callbacks."""
        lmp = self._lmp
        if self._is_cleared and lmp.extract_setting("box_exist"):
            self._is_cleared = False
            try:
                self._install_monitor(is_same_simulation=True)
            except Exception as error:
                self._warn_on_root_rank(
                    f"the observation cannot continue after the command clear: {error}"
                )
                if self._recorder:
                    self._recorder.close("failed", str(error))
                if self._aborts_on_error:
                    _abort_job(lmp, error)
                self._release_recorder()
        if not self._is_closed and self._monitor.is_external and lmp.extract_global("respa_levels"):
            self._report_respa()

    def _report_respa(self) -> None:
        cause = (
            "runs with run_style respa are not observed, because this LAMMPS lacks the PYTHON "
            "package and fix external has no callback in rRESPA"
        )
        self._warn_on_root_rank(cause)
        if self._recorder:
            self._recorder.unobserved_cause = cause

    def _check_fix_exists(self, command_name: str) -> None:
        """Handle the removal of the fix by `clear` or `unfix`."""
        lmp = self._lmp
        if not lmp.has_id("compute", _MARKER_COMPUTE):
            self._is_cleared = True
            if command_name != "clear":
                self._warn_on_root_rank(
                    "runs that follow the command clear in one input file, or in one text with "
                    "jump, label or quit, are not observed: pass clear to `lmp.command` instead"
                )
        elif not lmp.has_id("fix", hooks.FIX_ID):
            self.close()
        elif (
            command_name != "run"
            and self._monitor.is_external
            and lmp.extract_global("respa_levels")
        ):
            self._report_respa()

    def _warn_on_root_rank(self, message: str) -> None:
        if self._rank == 0:
            warnings.warn(message, SimkitWarning, stacklevel=1)


def _abort_job(lmp: Any, error: BaseException) -> NoReturn:
    print_error(error, lmp.extract_setting("world_rank"))
    lmp.flush_buffers()
    # MPI_Finalize would wait for the other ranks. Without it, the launcher ends them all.
    os._exit(1)
