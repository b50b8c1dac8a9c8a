"""`simkit threading`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from simkit.cli.analysis import AnalysisOptions, add_analysis_options
from simkit.errors import SimkitError
from simkit.ml.threading import THRESHOLD

if TYPE_CHECKING:
    import pandas as pd


def register_commands(app: typer.Typer) -> None:
    app.command("threading")(add_analysis_options(report_threadings))


def report_threadings(
    analysis: AnalysisOptions,
    method: Annotated[
        str, typer.Option(metavar="NAME", help="surface (exact), or cnn (a trained network).")
    ] = "surface",
    areas: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Also write each ring's minimal area.")
    ] = None,
    piercings: Annotated[
        Path | None,
        typer.Option(metavar="OUT", help="Also write each piercing's position and sign."),
    ] = None,
    weights: Annotated[
        str | None, typer.Option(metavar="FILE", help="cnn: a model from simkit train.")
    ] = None,
    threshold: Annotated[
        float, typer.Option(metavar="P", help="cnn: the minimum probability to list.")
    ] = THRESHOLD,
    paper_filter: Annotated[
        bool, typer.Option("--paper-filter", help="cnn: skip pairs over 2.5 Rg apart.")
    ] = False,
    device: Annotated[Literal["cpu", "cuda"], typer.Option(help="cnn: where to compute.")] = "cpu",
) -> None:
    """Find which chains pass through which rings' minimal surfaces."""
    from simkit.observers.threading import ThreadingObserver

    if method == "cnn" and (areas or piercings):
        raise SimkitError("--areas and --piercings need --method surface: cnn builds no surface")
    observer = ThreadingObserver(method, weights, threshold, paper_filter, device)
    format_summary = _format_network_summary if method == "cnn" else _format_surface_summary
    analysis.run_observer(observer, format_summary, {"areas": areas, "piercings": piercings})


def _format_surface_summary(tables: Mapping[str, "pd.DataFrame"]) -> str:
    table, ring_count = tables["threading"], len(tables["areas"])
    summary = f"{ring_count} rings, {len(table)} threadings"
    if table["depth"].notna().any():
        summary += (
            f" ({len(table) / ring_count:.2f} a ring), median depth {table['depth'].median():.1f}"
        )
    if linked_count := int(table["depth"].isna().sum()):
        summary += f"; {linked_count} are between linked rings and have no depth"
    return summary


def _format_network_summary(tables: Mapping[str, "pd.DataFrame"]) -> str:
    table = tables["threading"]
    uncertain_count = (table["probability"] < 0.9).sum()
    summary = (
        f"{len(table)} threadings by the network, {uncertain_count} with a probability under 0.9"
    )
    if table["depth"].notna().any():
        summary += f"; median depth about {table['depth'].median():.1f}"
    return summary
