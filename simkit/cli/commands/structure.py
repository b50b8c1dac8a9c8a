"""The command `simkit structure`."""

import math
from typing import TYPE_CHECKING, Annotated, Any

import typer

from simkit.cli.analysis import (
    AveragingOptions,
    InputOptions,
    add_analysis_options,
    parse_frame_slice,
)

if TYPE_CHECKING:
    from simkit.observers.averaging import ResultTables


def register_commands(app: typer.Typer) -> None:
    app.command("structure")(add_analysis_options(tabulate_structure))


def tabulate_structure(
    inputs: InputOptions,
    averaging: AveragingOptions,
    quantities: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="Only these tables: contacts,gyration. [default: all]"),
    ] = None,
    cutoff: Annotated[
        float | None, typer.Option(metavar="R", help="The contact distance. [default: 1.5 σ]")
    ] = None,
    q_max: Annotated[
        float | None, typer.Option(metavar="Q", help="The largest wave number. [default: 10 / σ]")
    ] = None,
    q: Annotated[
        list[float] | None,
        typer.Option("--q", metavar="Q", help="A wave number of the form factor. Repeatable."),
    ] = None,
    shells: Annotated[
        int, typer.Option(metavar="K", help="Shells of the structure factor up to --q-max.")
    ] = 200,
    against: Annotated[
        str | None, typer.Option(metavar="KEY", help="A campaign's key for local exponents.")
    ] = None,
    figures: Annotated[
        bool, typer.Option("--figures/--no-figures", help="Draw each table as DIR/TABLE.pdf.")
    ] = True,
) -> None:
    """Average chain sizes, internal distances, contacts and scattering functions."""
    from simkit.observers.structure import analyse_structure

    selected: dict[str, Any] = {"quantities": quantities.split(",")} if quantities else {}
    tables = analyse_structure(
        inputs.files,
        averaging.output,
        **selected,
        cutoff=cutoff,
        q_max=q_max,
        q=q or None,
        shells=shells,
        split=averaging.split,
        species=averaging.parse_species(),
        replicas=averaging.replicas,
        against=against,
        top=inputs.top,
        beads=inputs.beads,
        select=inputs.select,
        frames=parse_frame_slice(inputs.frames),
        parquet=averaging.parquet,
        threads=inputs.threads,
        **inputs.format_options,
    )
    print(_format_summary(tables))
    if averaging.output:
        if figures:
            from simkit.report.structure_plots import save_structure_figures

            save_structure_figures(tables, averaging.output)
        print(f"wrote {', '.join(tables)} to {averaging.output}")


def _format_summary(tables: "ResultTables") -> str:
    settings = tables.settings
    lines = [f"frames: {settings['frame_count']:,}"]
    if "contacts" in tables:
        lines[0] += f"; contact cutoff {tables['contacts']['cutoff'].iloc[0]:g}"
    if settings["recorded_tables"]:
        lines[0] += f"; recorded during the run: {', '.join(settings['recorded_tables'])}"
    summary = tables["summary"]
    if "scaling" in tables:
        table = tables["scaling"].drop(columns="beads").dropna(axis=1, how="all")
        names = [name for name in map(str, table) if not name.endswith("_error")]
        for name in names:
            if f"{name}_error" in table:
                table[name] = list(map(_format_estimate, table[name], table[f"{name}_error"]))
        lines.append(table[names].to_string(index=False))
        if drift_count := (summary["status"] == "not_stationary").sum():
            lines.append(f"means that are not stationary: {drift_count}; see the table summary")
        return "\n".join(lines)
    labels = list(summary.columns[: summary.columns.get_loc("quantity")])
    for key, rows in summary.groupby(labels, sort=False, dropna=False):
        lines.append(f"{', '.join(map(str, key))}:")
        for row in rows.to_dict("records"):
            value = _format_estimate(row["value"], row["error"])
            lines.append(f"  {row['quantity']:20} {value}  {row['note']}".rstrip())
    return "\n".join(lines)


def _format_estimate(value: float, error: float) -> str:
    from simkit.observers.dynamics.description import format_estimate

    return "-" if math.isnan(value) else format_estimate(value, error)
