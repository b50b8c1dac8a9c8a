"""The option sets that the analysis commands share."""

import dataclasses
import functools
import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from simkit.errors import SimkitError

if TYPE_CHECKING:
    import pandas as pd

    from simkit.io.options import FormatOptions
    from simkit.observers import Observer
    from simkit.observers.analysis import FrameSelection

Threads = Annotated[
    int | None, typer.Option(metavar="K", help="Threads to use. [default: every core]")
]
OutputDirectory = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="DIR", help="A directory for the tables.")
]


@dataclass(frozen=True)
class HistoryOptions:
    """The options of statistics over time. The fields are keywords of `threading_dynamics`."""

    min_depth: Annotated[
        float | None,
        typer.Option(metavar="BONDS", min=0, help="A threading is deep from here on. [default: 3]"),
    ] = None
    bridge: Annotated[
        int, typer.Option(metavar="FRAMES", min=0, help="A gap this long does not end an event.")
    ] = 0
    clock: Annotated[
        Literal["time", "step", "frame"] | None,
        typer.Option(help="What counts as time. [default: the first that the files give]"),
    ] = None
    dt: Annotated[
        float | None, typer.Option(metavar="TIME", help="The time per step (or per frame).")
    ] = None
    discard: Annotated[
        float, typer.Option(metavar="TIME", min=0, help="Leave out this much time at the start.")
    ] = 0.0
    remove_drift: Annotated[
        bool | None,
        typer.Option(
            "--remove-drift/--no-remove-drift",
            help="Measure displacements in the centre-of-mass frame, or in the laboratory frame. "
            "[default: the first, except for a lone chain or with pinned chains]",
        ),
    ] = None
    segment: Annotated[
        int | None,
        typer.Option(metavar="K", help="Of a run whose step was reset. [default: the last]"),
    ] = None

    def get_keywords(self) -> dict[str, Any]:
        """Return the options that have a value, so that the others keep the library's defaults."""
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass(frozen=True)
class SpeciesOptions:
    """The options that group chains for averaging."""

    split: Annotated[
        Literal["kind", "length", "species"],
        typer.Option(help="Average chains by kind (ring or linear), by length too, or by species."),
    ] = "kind"
    species: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=IDS", help="Name a species by chain ids: long=1-20,31. Repeatable."
        ),
    ] = None

    def parse_species(self) -> dict[str, list[int]] | None:
        """Convert the texts NAME=IDS to the chain ids of each species."""
        species: dict[str, list[int]] = {}
        for text in self.species or ():
            if not re.fullmatch(r"\w+=\d{1,7}(-\d{1,7})?(,\d{1,7}(-\d{1,7})?)*", text):
                raise SimkitError(f"--species takes NAME=IDS, such as long=1-20,31, not {text!r}")
            name, ranges = text.split("=")
            for bounds in (sorted(map(int, part.split("-"))) for part in ranges.split(",")):
                species.setdefault(name, []).extend(range(bounds[0], bounds[-1] + 1))
        return species or None


@dataclass(frozen=True)
class AveragingOptions(SpeciesOptions):
    """The options of the commands that write a directory of averaged tables."""

    output: OutputDirectory = None
    replicas: Annotated[
        bool, typer.Option("--replicas", help="Each FILE is an independent replica.")
    ] = False
    parquet: Annotated[bool, typer.Option("--parquet", help="Write Parquet, not CSV.")] = False


@dataclass(frozen=True)
class InputOptions:
    """The options that select the input frames."""

    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Files or run directories.")
    ]
    top: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A file with the trajectory's bonds.")
    ] = None
    beads: Annotated[
        int | None, typer.Option(metavar="N", help="Rings are N consecutive points.")
    ] = None
    select: Annotated[
        str | None, typer.Option(metavar="TEXT", help="An MDAnalysis selection: 'type 1 2'.")
    ] = None
    linear: Annotated[
        bool, typer.Option("--linear", help="No chain is a ring, even if its ends touch.")
    ] = False
    atom_style: Annotated[
        str | None,
        typer.Option(metavar="STYLE", help="A LAMMPS data file's style: 'hybrid bond charge'."),
    ] = None
    columns: Annotated[
        str | None,
        typer.Option(metavar="PAIRS", help="A LAMMPS dump's renamed columns: 'id=ID x=c_p[1]'."),
    ] = None
    first_axis: Annotated[
        Literal["rings", "frames"] | None,
        typer.Option(help="What the first axis of an (n, beads, 3) array counts."),
    ] = None
    frames: Annotated[
        str, typer.Option(metavar="A:B:STEP", help="Frames of each file, as a Python slice.")
    ] = ":"
    threads: Threads = None

    @property
    def format_options(self) -> "FormatOptions":
        """The keyword-only options of `simkit.load` that differ from their defaults."""
        names = "linear", "atom_style", "columns", "first_axis"
        options: Any = {name: value for name in names if (value := getattr(self, name))}
        return options

    @property
    def selection(self) -> "FrameSelection":
        """The selected files and frames, with campaigns expanded to their finished runs."""
        from simkit.observers.analysis import FrameSelection

        frames = parse_frame_slice(self.frames)
        return FrameSelection(
            self.files, self.top, self.beads, self.select, frames, self.format_options
        )


@dataclass(frozen=True)
class AnalysisOptions(InputOptions):
    """The options that select the input frames and the file for the main table."""

    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="OUT", help="A .csv or .parquet file.")
    ] = None

    def run_observer(
        self,
        observer: "Observer",
        format_summary: Callable[[Mapping[str, "pd.DataFrame"]], str],
        other_outputs: Mapping[str, Path | None] | None = None,
    ) -> None:
        """Observe the frames, write the tables, and print a summary.

        `format_summary` receives the concatenated rows of many frames, so its counts are totals.
        `other_outputs` maps the names of further tables to their files.
        """
        from simkit.observers.resumable_analysis import analyse_to_files

        other_paths = {name: path for name, path in (other_outputs or {}).items() if path}
        result = analyse_to_files(self.selection, observer, self.output, other_paths, self.threads)
        if result.frame_count > 1:
            summarised_count = len(result.recent_tables["frames"])
            scope = (
                "all" if summarised_count == result.frame_count else f"the last {summarised_count}"
            )
            print(f"{result.frame_count} frames; over {scope} of them:")
        print(format_summary(result.recent_tables))


def parse_frame_slice(text: str) -> slice | None:
    try:
        bounds = [int(part) if part.strip() else None for part in text.split(":")]
        frame_slice = slice(*bounds)
        frame_slice.indices(0)
    except (ValueError, TypeError):
        raise SimkitError(f"--frames takes A:B:STEP or one index, not {text!r}") from None
    if len(bounds) == 1 and bounds[0] is not None:
        return slice(bounds[0], bounds[0] + 1 or None)
    return None if frame_slice == slice(None) else frame_slice


def add_analysis_options(command: Callable[..., None]) -> Callable[..., None]:
    """Expand each parameter of `command` whose type is a dataclass into one option per field."""
    option_sets: dict[str, Any] = {}
    expanded: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if isinstance(option_set := parameter.annotation, type) and dataclasses.is_dataclass(
            option_set
        ):
            option_sets[name] = option_set
            expanded += inspect.signature(option_set).parameters.values()
        else:
            expanded.append(parameter)

    @functools.wraps(command)
    def call_command(**options: Any) -> None:
        grouped = {
            name: option_set(
                **{f.name: options.pop(f.name) for f in dataclasses.fields(option_set)}
            )
            for name, option_set in option_sets.items()
        }
        command(**grouped, **options)

    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in expanded]
    call_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call_command.__annotations__ = {p.name: p.annotation for p in parameters}
    return call_command
