"""`simkit run`."""

import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from simkit.cli.analysis import Threads
from simkit.errors import SimkitError
from simkit.progress import show_progress

if TYPE_CHECKING:
    from simkit.storage.run_directory import RunFolder


def register_commands(app: typer.Typer) -> None:
    app.command("run")(run_simulation)


def run_simulation(
    config: Annotated[
        Path,
        typer.Argument(metavar="CONFIG.toml", help="From `simkit init`; or a run directory."),
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="DIR", help="The run directory. [default: CONFIG.run]"
        ),
    ] = None,
    engine: Annotated[
        str | None, typer.Option(metavar="auto|lammps|openmm", help="Overrides the file's.")
    ] = None,
    platform: Annotated[
        str | None,
        typer.Option("--platform", "--device", metavar="NAME", help="OpenMM's: cuda, cpu, ..."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Override a key, as system.beads=200."),
    ] = None,
    extend: Annotated[
        bool, typer.Option("--extend", help="Continue the directory's run for a longer production.")
    ] = False,
    threads: Threads = None,
) -> None:
    """Run a simulation with its observers. The same command again resumes it."""
    from simkit.engines.mpi import is_follower
    from simkit.runs.launch import load_run_config, run
    from simkit.storage.layout import CONFIG_FILE

    if (recorded := config / CONFIG_FILE).is_file():
        config, output = recorded, output or config
    overrides = dict(map(parse_setting, settings or ()))
    overrides |= {
        key: value for key, value in (("engine", engine), ("platform", platform)) if value
    }
    output = output or Path(f"{config.stem}.run")
    loaded = load_run_config(config, output, overrides)
    with show_progress("steps", loaded.steps) as update:
        directory = run(loaded, output, threads=threads, progress=update, extend=extend)
    if not is_follower():
        _print_summary(directory)


def parse_setting(text: str) -> tuple[str, Any]:
    """Split KEY=VALUE, and parse VALUE as TOML, or else keep it as text."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise SimkitError(f"--set takes KEY=VALUE, not {text!r}")
    if key == "system.knot":  # TOML would read 3_1 as the number 31.
        return key, value.strip("\"'")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value


def _print_summary(directory: "RunFolder") -> None:
    step_count, frame_count = directory.status["step"], len(directory.frames)
    print(f"{directory.path}: {step_count:,} steps, {frame_count:,} frames saved")
    if directory.tables:
        print(f"tables in {directory.path / 'tables'}: {', '.join(directory.tables)}")
    if "threading" in directory.tables:
        from simkit.report.threading_figure import draw_example_threading

        print(draw_example_threading(directory, directory.path / "threading.png"))
