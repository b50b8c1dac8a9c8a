"""`simkit entanglements`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from simkit.cli.analysis import AnalysisOptions, add_analysis_options


def register_commands(app: typer.Typer) -> None:
    app.command("entanglements")(add_analysis_options(report_entanglements))


def report_entanglements(
    analysis: AnalysisOptions,
    self_entanglement: Annotated[
        bool, typer.Option("--self-entanglement", help="A chain cannot cross itself either.")
    ] = False,
    kinks: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Also write each kink and its partner.")
    ] = None,
    paths: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Also write the vertices of each path.")
    ] = None,
    holders: Annotated[
        Path | None,
        typer.Option(metavar="OUT", help="Also write the chains that hold or thread each ring."),
    ] = None,
    summary: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Also write the means and estimators.")
    ] = None,
    split: Annotated[
        Literal["kind", "length"],
        typer.Option(help="Average chains by kind (ring or linear), or by length too."),
    ] = "kind",
    replicas: Annotated[
        bool, typer.Option("--replicas", help="Each FILE is an independent replica.")
    ] = False,
) -> None:
    """Find primitive paths, kinks and entanglement lengths."""
    from simkit.observers.averaging.points import list_sweep_points
    from simkit.observers.entanglement_summary import describe_entanglements, summarise_points
    from simkit.observers.entanglements import EntanglementObserver
    from simkit.observers.resumable_analysis import analyse_to_files
    from simkit.storage.outputs import TABLE, guard_outputs
    from simkit.storage.tables import write_table

    observer = EntanglementObserver(self_entanglement, paths is not None)
    requested = {"kinks": kinks, "paths": paths, "holders": holders}
    outputs = {name: path for name, path in requested.items() if path}
    points = list_sweep_points(analysis.files, as_replicas=replicas)
    with guard_outputs((summary, TABLE), inputs=[*analysis.files, analysis.top]):
        tables = analyse_to_files(
            analysis.selection,
            observer,
            analysis.output,
            outputs,
            analysis.threads,
            complete_names=("entanglements", "holders"),
        ).recent_tables
        estimates = summarise_points(tables["entanglements"], points, split=split)
        if summary:
            write_table(summary, estimates)
    print(describe_entanglements(estimates, tables["holders"]))
