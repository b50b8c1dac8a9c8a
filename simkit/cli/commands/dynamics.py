"""The command `simkit dynamics`."""

from dataclasses import asdict
from typing import Annotated, Any

import typer

from simkit.cli.analysis import (
    AveragingOptions,
    HistoryOptions,
    InputOptions,
    add_analysis_options,
    parse_frame_slice,
)


def register_commands(app: typer.Typer) -> None:
    app.command("dynamics")(add_analysis_options(report_dynamics))


def report_dynamics(
    inputs: InputOptions,
    averaging: AveragingOptions,
    history: HistoryOptions,
    saved_frames: Annotated[
        bool,
        typer.Option(
            "--saved-frames", help="Analyse a run's saved frames, not its recorded tables."
        ),
    ] = False,
    threading: Annotated[
        bool, typer.Option(help="Follow threadings, which takes nearly all the time.")
    ] = True,
    bead_motion: Annotated[
        bool, typer.Option(help="Compute g1, g2 and Rouse modes from the saved frames.")
    ] = True,
    entanglements: Annotated[
        bool | None,
        typer.Option(help="Correlate entanglement partners. [default: as --threading]"),
    ] = None,
    figures: Annotated[bool, typer.Option(help="Draw the main tables as DIR/NAME.pdf.")] = True,
) -> None:
    """Follow a system through time: threadings, displacements, diffusion and Rouse modes."""
    from simkit.observers.dynamics import analyse_dynamics
    from simkit.observers.dynamics.description import format_summary

    input_options: dict[str, Any] = asdict(inputs) | {"frames": parse_frame_slice(inputs.frames)}
    tables = analyse_dynamics(
        output=averaging.output,
        replicas=averaging.replicas,
        saved_frames=saved_frames,
        threading=threading,
        bead_motion=bead_motion,
        entanglements=entanglements,
        parquet=averaging.parquet,
        split=averaging.split,
        species=averaging.parse_species(),
        **input_options,
        **history.get_keywords(),
    )
    print(format_summary(tables))
    if averaging.output and figures:
        from simkit.report.motion_plots import save_dynamics_figures

        save_dynamics_figures(tables, averaging.output)
