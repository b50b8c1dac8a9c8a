"""The `simkit` command: it parses arguments, and prints each error as one line."""

import atexit
import gc
import logging
import pkgutil
import re
import sys
import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Annotated, Any

import typer

import simkit
from simkit.cli import commands
from simkit.errors import SimkitError, convert_keywords_to_flags

_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def build_app() -> typer.Typer:
    """Build the application from the modules of `simkit.cli.commands`."""
    app = typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback(epilog="To begin: simkit init && simkit run quickstart.toml")(
        _define_global_options
    )
    for module in pkgutil.iter_modules(commands.__path__):
        import_module(f"{commands.__name__}.{module.name}").register_commands(app)
    for command in app.registered_commands:
        # By default the list of commands truncates this sentence at the margin.
        command.short_help = str(command.callback.__doc__).partition(". ")[0].rstrip(".") + "."
    return app


def main(arguments: list[str] | None = None) -> None:
    """Run the command in `arguments` (default: `sys.argv`), and exit with its status."""
    if arguments is None:
        arguments = sys.argv[1:]
        # simkit owns this process. Garbage collection of the libraries' objects, on import and
        # again at exit, would take a quarter of a short command's time.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    arguments = arguments or ["--help"]
    root = typer.main.get_command(build_app())
    print_message = partial(_print_message, _list_flags(root, arguments))
    log = logging.getLogger("simkit")
    log.setLevel(logging.INFO)
    log.handlers = [_NoteHandler(print_message)]
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print_message("warning", message)
        try:
            sys.exit(root(arguments, prog_name="simkit", standalone_mode=False))
        except typer.TyperException as error:
            print_message("error", f"{error.format_message()} See --help.")
            sys.exit(2)
        except (SimkitError, OSError, MemoryError) as error:
            print_message("error", str(error) or "out of memory")
            sys.exit(1)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(simkit.__version__)
        raise typer.Exit


def _define_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Simulate ring polymers and see their topology."""


def _list_flags(command: Any, arguments: list[str]) -> set[str]:
    """List the flags of the subcommand of `command` that `arguments` invoke."""
    for argument in arguments:
        command = getattr(command, "commands", {}).get(argument, command)
    return {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}


def _print_message(flags: set[str], kind: str, message: object) -> None:
    """Print `message` as one line, and rewrite each `keyword=` that has a flag in `flags`."""
    line = " ".join(str(message).splitlines())
    unavailable = []
    for quoted in dict.fromkeys(re.findall(r"`[^`]*`", line)):
        if (converted := convert_keywords_to_flags(quoted)).partition(" ")[0] in flags:
            line = line.replace(quoted, converted)
        elif converted != quoted:
            unavailable.append(quoted)
    if unavailable:
        line += f" (this command has no flag for {', '.join(unavailable)})"
    print(f"{kind}: {line}", file=sys.stderr)


class _NoteHandler(logging.Handler):
    """Prints each distinct note once, since every frame or file may log the same one."""

    def __init__(self, print_message: Callable[[str, str], None]) -> None:
        super().__init__()
        self._print_message = print_message
        self._printed: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (note := record.getMessage()) not in self._printed:
            self._printed.add(note)
            self._print_message("note", note)
