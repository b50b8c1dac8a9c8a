"""Closing a plug-in's run directory however the process exits.

There are three routes: Python's exit handlers, a terminating signal, and C's `exit`, which LAMMPS's
`quit` command calls without finalizing Python. After SIGKILL, readers report "interrupted".
"""

import atexit
import ctypes
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

#: Receives the final state ("finished", "stopped" or "failed") and its cause.
type ExitHandler = Callable[[str, str | None], None]

#: The signals with which terminals and batch systems end a job.
TERMINATING_SIGNALS = (
    signal.SIGTERM,
    signal.SIGHUP,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGXCPU,
    signal.SIGINT,
)

# Each handler, with the process that registered it and the last uncaught exception at that time.
_handlers: dict[ExitHandler, tuple[int, BaseException | None]] = {}
_deferral_depth = 0
_deferred_signal: int | None = None
_is_c_hook_enabled = _is_in_c_exit = False
# The tool ids of `sys.monitoring` that are not reserved for debuggers, coverage or profilers.
_MONITORING_TOOL_IDS, _MONITORING_TOOL_NAME = (3, 4), "simkit"
_system_exit: SystemExit | None = None


def register_exit_handler(handler: ExitHandler) -> None:
    """Call `handler` when Python exits."""
    _handlers[handler] = os.getpid(), get_exit_error()
    _watch_system_exit()
    # Handlers run in reverse order of registration, so this precedes those of loaded libraries.
    atexit.unregister(_handle_python_exit)
    atexit.register(_handle_python_exit)


def unregister_exit_handler(handler: ExitHandler) -> None:
    """Remove `handler`, and with the last handler the signal handlers and the C hook."""
    _handlers.pop(handler, None)
    if not _handlers:
        replace_signal_handlers(_handle_signal, signal.SIG_DFL)
        _cancel_c_hook()


def install_signal_handlers() -> None:
    """Call the handlers on each terminating signal that the script does not handle itself."""
    replace_signal_handlers(signal.SIG_DFL, _handle_signal)


def replace_signal_handlers(old_handler: Any, new_handler: Any) -> None:
    """Set `new_handler` for the terminating signals that have `old_handler`, in the main thread."""
    if threading.current_thread() is threading.main_thread():
        for number in TERMINATING_SIGNALS:
            if signal.getsignal(number) == old_handler:
                signal.signal(number, new_handler)


def terminate_by_signal(number: int) -> None:
    """End the process as the default action of the signal `number` does."""
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


@contextmanager
def defer_termination() -> Iterator[None]:
    """Delay the handling of a terminating signal until the end of the block."""
    global _deferral_depth
    _deferral_depth += 1
    try:
        yield
    finally:
        _deferral_depth -= 1
        if _deferred_signal and not _deferral_depth:
            _handle_signal(_deferred_signal, None)


def install_c_exit_hook() -> None:
    """Call the handlers if C code calls `exit`.

    C++ libraries register the destructors of their static objects on first use, and those run in
    reverse order. Call this again after using such a library, so that the hook runs before them.
    """
    global _is_c_hook_enabled
    _cancel_c_hook()
    if _handlers:
        _libc["__cxa_atexit"](_handle_c_exit, None, ctypes.byref(_C_HOOK_HANDLE))
        _is_c_hook_enabled = True


def is_in_c_exit() -> bool:
    """Return whether the handlers are running because C code called `exit`."""
    return _is_in_c_exit


def _cancel_c_hook() -> None:
    """Remove the hook, which would crash if it ran after Python's finalization."""
    global _is_c_hook_enabled
    if _is_c_hook_enabled:
        _is_c_hook_enabled = False
        _libc["__cxa_finalize"](ctypes.byref(_C_HOOK_HANDLE))  # Runs it, disabled, and removes it.


def _call_handlers(get_outcome: Callable[[BaseException | None], tuple[str, str | None]]) -> None:
    for handler, (process_id, earlier_error) in list(_handlers.items()):
        if process_id == os.getpid():  # A forked child does not own the directory.
            handler(*get_outcome(earlier_error))


def _handle_python_exit() -> None:
    try:
        _call_handlers(describe_exit)
    finally:
        _cancel_c_hook()


def _watch_system_exit() -> None:
    """Note a `SystemExit` that ends the script, because Python hides it from exit handlers."""
    monitoring = sys.monitoring
    tool_ids = {monitoring.get_tool(tool_id): tool_id for tool_id in _MONITORING_TOOL_IDS}
    if None in tool_ids and _MONITORING_TOOL_NAME not in tool_ids:
        monitoring.use_tool_id(tool_ids[None], _MONITORING_TOOL_NAME)
        monitoring.register_callback(tool_ids[None], monitoring.events.PY_UNWIND, _note_system_exit)
        monitoring.set_events(tool_ids[None], monitoring.events.PY_UNWIND)


def _note_system_exit(_code: object, _offset: int, error: BaseException) -> None:
    global _system_exit
    is_outermost = isinstance(error, SystemExit) and sys._getframe(1).f_back is None
    if is_outermost and threading.current_thread() is threading.main_thread():
        _system_exit = SystemExit(*error.args)  # A copy, which keeps no stack frame alive.


def get_exit_error() -> BaseException | None:
    """Return the last exception that no code caught, including a `SystemExit`."""
    return _system_exit or getattr(sys, "last_exc", None)


def describe_exit(earlier_error: BaseException | None) -> tuple[str, str | None]:
    """Return the state and the cause that an uncaught exception after `earlier_error` implies."""
    error = get_exit_error()
    # An interactive session survives its uncaught exceptions.
    return describe_exception(None if error is earlier_error or hasattr(sys, "ps1") else error)


def describe_exception(error: BaseException | None) -> tuple[str, str | None]:
    """Return the state and the cause of a simulation that ended with `error`, or without one."""
    if error is None or (isinstance(error, SystemExit) and error.code in (None, 0)):
        return "finished", None
    if isinstance(error, KeyboardInterrupt):
        return "stopped", "received SIGINT"
    return "failed", f"{type(error).__name__}: {error}"


def _handle_signal(number: int, _stack_frame: Any) -> None:
    global _deferred_signal, _deferral_depth
    if _deferral_depth:
        _deferred_signal = number
        return
    _deferral_depth += 1  # A second signal must not interrupt the handlers.
    try:
        _call_handlers(lambda _: ("stopped", f"received {signal.Signals(number).name}"))
    finally:
        if threading.current_thread() is threading.main_thread():
            terminate_by_signal(number)
        _deferral_depth, _deferred_signal = _deferral_depth - 1, None
        os.kill(os.getpid(), number)  # Only the main thread can restore the default action.


@ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int)
def _handle_c_exit(_argument: int | None, status: int) -> None:
    global _is_c_hook_enabled, _is_in_c_exit
    if _is_c_hook_enabled:
        _is_c_hook_enabled, _is_in_c_exit = False, True
        # Only glibc passes the exit status.
        is_failure = status != 0 and hasattr(_libc, "gnu_get_libc_version")
        outcome = ("failed", f"exited with status {status}") if is_failure else ("finished", None)
        _call_handlers(lambda _: outcome)


_libc = ctypes.CDLL(None)
_C_HOOK_HANDLE = ctypes.c_char()
