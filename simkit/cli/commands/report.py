"""The command `simkit report`."""

from pathlib import Path
from typing import Annotated

import typer

from simkit.cli.analysis import (
    HistoryOptions,
    InputOptions,
    SpeciesOptions,
    add_analysis_options,
    parse_frame_slice,
)


def register_commands(app: typer.Typer) -> None:
    app.command("report")(add_analysis_options(write_report_page))


def write_report_page(
    inputs: InputOptions,
    history: HistoryOptions,
    grouping: SpeciesOptions,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="OUT.html", help="[default: FILE's name with .html]"
        ),
    ] = None,
    view: Annotated[
        int | None,
        typer.Option(
            metavar="FRAME", help="The 3-D view's frame. [default: the last with threadings]"
        ),
    ] = None,
) -> None:
    """Write one HTML page for a run, a campaign, a trajectory or the output of `dynamics`."""
    from simkit.report.writing import write_report

    output = output or Path(f"{inputs.files[0].resolve().stem}.html")
    write_report(
        inputs.files,
        output,
        top=inputs.top,
        beads=inputs.beads,
        select=inputs.select,
        **inputs.format_options,
        frames=parse_frame_slice(inputs.frames),
        split=grouping.split,
        species=grouping.parse_species(),
        view=view,
        threads=inputs.threads,
        **history.get_keywords(),
    )
    print(f"wrote {output} ({output.stat().st_size / 1e6:.1f} MB)")
