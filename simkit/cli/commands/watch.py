"""The command `simkit watch`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer


def register_commands(app: typer.Typer) -> None:
    app.command("watch")(watch_progress)


def watch_progress(
    directory: Annotated[
        Path, typer.Argument(metavar="DIR", help="A run or a campaign directory.")
    ],
    interval: Annotated[
        float, typer.Option(metavar="SECONDS", min=0.1, max=3600, help="The refresh interval.")
    ] = 2.0,
    once: Annotated[
        bool, typer.Option("--once", help="Print one view, as with no terminal.")
    ] = False,
) -> None:
    """Follow a run or a campaign live: progress, speed, threadings and guards."""
    from simkit.report import live

    with suppress(KeyboardInterrupt):
        live.watch_directory(directory, interval, once)
