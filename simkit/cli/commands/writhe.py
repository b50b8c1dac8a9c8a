"""`simkit writhe`, `simkit linking` and `simkit landscape`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from simkit.cli.analysis import AnalysisOptions, add_analysis_options
from simkit.storage.outputs import OutputKind, check_output

if TYPE_CHECKING:
    import pandas as pd


def register_commands(app: typer.Typer) -> None:
    app.command("writhe")(add_analysis_options(report_writhes))
    app.command("linking")(add_analysis_options(report_linking_numbers))
    app.command("landscape")(add_analysis_options(report_landscapes))


def report_writhes(analysis: AnalysisOptions) -> None:
    """Compute each chain's writhe and average crossing number."""
    from simkit.observers.writhe import WritheObserver

    analysis.run_observer(WritheObserver(), _format_writhe_summary)


def report_linking_numbers(analysis: AnalysisOptions) -> None:
    """List the pairs of rings whose linking number is not zero."""
    from simkit.observers.writhe import LinkingObserver

    analysis.run_observer(LinkingObserver(), _format_linking_summary)


def report_landscapes(
    analysis: AnalysisOptions,
    tolerance: Annotated[
        float, typer.Option(help="The maximum error of a value; 0 is exact.")
    ] = 0.0,
    device: Annotated[Literal["cpu", "cuda"], typer.Option(help="Where to compute.")] = "cpu",
) -> None:
    """Compute the writhe landscape of each pair of nearby chains. OUT must be .parquet."""
    from simkit.observers.writhe import LandscapeObserver

    if analysis.output:
        check_output(analysis.output, OutputKind("table", (".parquet",)))
    analysis.run_observer(
        LandscapeObserver(tolerance, device), lambda tables: f"{len(tables['landscape'])} pairs"
    )


def _format_writhe_summary(tables: Mapping[str, "pd.DataFrame"]) -> str:
    table = tables["writhe"]
    return (
        f"{len(table)} chains, mean writhe {table['writhe'].mean():.4f}, "
        f"mean average crossing number {table['acn'].mean():.4f}"
    )


def _format_linking_summary(tables: Mapping[str, "pd.DataFrame"]) -> str:
    return f"pairs with a non-zero linking number: {len(tables['linking'])}"
