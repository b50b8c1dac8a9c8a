"""Receiving control from LAMMPS: during a run, around a script's commands, and on its removal."""

import ctypes
import functools
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

FIX_ID = "simkit"
# `commands_string` applies these to its whole text, which therefore must not be split.
_CONTROL_FLOW_COMMANDS = frozenset(("jump", "label", "quit"))
_MAX_STACK_DEPTH = 128
# The C++ symbol of `Input::clear`, which executes the command `clear`.
_CLEAR_SYMBOL = b"_ZN9LAMMPS_NS5Input5clearEv"
# ctypes callbacks must outlive the objects that call them.
_capsule_destructors: list[Any] = []


def define_callback_fix(lmp: Any, interval: int, callback: Callable[[Any], None]) -> bool:
    """Define a fix that calls `callback` every `interval` steps.

    `fix python/invoke` calls at the end of a step and passes a capsule. Without the PYTHON package,
    `fix external` calls in mid-step, at the setup of a run and in minimization, and passes None.

    Returns:
        Whether the fix is `fix external`.
    """
    if lmp.has_style("fix", "python/invoke"):
        name = f"_simkit_observe_{id(callback)}"  # The fix looks up its function in __main__.
        setattr(sys.modules["__main__"], name, callback)
        lmp.command(f"fix {FIX_ID} all python/invoke {interval} end_of_step {name}")
        return False

    def add_zero_forces(_caller: Any, _step: int, atom_count: int, *arrays: Any) -> None:
        if atom_count:
            ctypes.memset(arrays[-1][0], 0, 3 * atom_count * ctypes.sizeof(ctypes.c_double))
        callback(None)

    lmp.command(f"fix {FIX_ID} all external pf/callback {interval} {interval}")
    # `set_fix_external_callback` would wrap three arrays per call, in a way NumPy deprecates.
    lmp.callback[FIX_ID] = function = lmp.FIX_EXTERNAL_CALLBACK_FUNC(add_zero_forces)
    lmp.lib.lammps_set_fix_external_callback(lmp.lmp, FIX_ID.encode(), function, None)
    return True


def intercept_commands(
    lmp: Any, execute: Callable[[Iterable[tuple[str, Callable[[], None]]]], None]
) -> None:
    """Route the command methods of `lmp` through `execute`, replacing any earlier interception.

    `execute` receives the name of each command of a call, with a function that runs that command.
    A call of `lmp.file` is one command named "include", and so is a text with control flow.
    """
    lammps_class = type(lmp)

    def execute_text(commands: str | bytes) -> None:
        text = commands.decode() if isinstance(commands, bytes) else commands
        named_commands = [(_get_command_name(line), line) for line in split_commands(text)]
        if any(name in _CONTROL_FLOW_COMMANDS for name, _ in named_commands):
            named_commands = [("include", text)]
        execute(
            (name, functools.partial(lammps_class.commands_string, lmp, line))
            for name, line in named_commands
        )

    def execute_command(cmd: str) -> None:
        execute([(_get_command_name(cmd or ""), lambda: lammps_class.command(lmp, cmd))])

    lmp.command = execute_command
    lmp.commands_string = lambda multicmd: execute_text(multicmd)
    lmp.commands_list = lambda cmdlist: execute_text("\n".join(cmdlist))
    lmp.file = lambda path: execute([("include", lambda: lammps_class.file(lmp, path))])


def call_before_close(lmp: Any, callback: Callable[[], None]) -> None:
    """Call `callback` before `lmp.close()`, replacing any earlier callback."""

    def close_instance() -> None:
        try:
            callback()
        finally:
            type(lmp).close(lmp)

    lmp.close = close_instance


def split_commands(text: str) -> Iterator[str]:
    """Split LAMMPS input into commands, which `&` and triple quotes continue over several lines."""
    command = ""
    for line in text.split("\n"):
        command += line + "\n"
        if command.count('"""') % 2 == 0 and not line.rstrip().endswith("&"):
            yield command
            command = ""
    if command:
        yield command


def _get_command_name(command: str) -> str:
    return next(iter(command.split(None, 1)), "")


def call_on_instance_destruction(function_name: str, callback: Callable[[], None]) -> None:
    """Call `callback` when LAMMPS releases the deck's Python function `function_name`.

    LAMMPS does so on `clear` and at the end of the deck, but not after an error or on `quit`.
    """
    if function := vars(sys.modules["__main__"]).pop(function_name, None):
        weakref.finalize(function, callback).atexit = False


def call_on_fix_destruction(capsule: Any, callback: Callable[[], None]) -> None:
    """Call `callback` when the `fix python/invoke` that owns `capsule` is deleted."""
    destructor = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _capsule: callback())
    _capsule_destructors.append(destructor)
    ctypes.pythonapi.PyCapsule_SetDestructor(ctypes.py_object(capsule), destructor)


def is_executing_clear() -> bool:
    """Return whether the command `clear` is on the C stack. LAMMPS has no other way to tell."""
    libc = ctypes.CDLL(None)
    if not hasattr(libc, "backtrace"):
        return False
    addresses = (ctypes.c_void_p * _MAX_STACK_DEPTH)()
    depth = libc.backtrace(addresses, _MAX_STACK_DEPTH)
    libc.backtrace_symbols.restype = ctypes.POINTER(ctypes.c_char_p)
    symbols = libc.backtrace_symbols(addresses, depth)
    is_on_stack = any(_CLEAR_SYMBOL in symbol for symbol in symbols[:depth])
    libc.free(symbols)
    return is_on_stack
