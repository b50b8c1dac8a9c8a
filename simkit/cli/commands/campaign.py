"""`simkit campaign run|status|table|potential`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from simkit.cli.commands.run import parse_setting
from simkit.errors import SimkitError

if TYPE_CHECKING:
    import pandas as pd

    from simkit.storage.campaign_directory import CampaignFolder

DirectoryArgument = Annotated[Path, typer.Argument(metavar="DIR", help="A campaign directory.")]
OutputOption = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="OUT", help="A .csv or .parquet file.")
]


def register_commands(app: typer.Typer) -> None:
    group = typer.Typer(rich_markup_mode=None)
    group.command("run")(start_campaign)
    group.command("status")(show_status)
    group.command("table")(join_tables)
    group.command("potential")(compute_potential)
    app.add_typer(group, name="campaign", help="Sweep a simulation over keys and replicas.")


def start_campaign(
    config: Annotated[
        Path, typer.Argument(metavar="CONFIG.toml", help="See `simkit init campaign`.")
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="[default: CONFIG.campaign]"),
    ] = None,
    workers: Annotated[
        int | None, typer.Option(metavar="K", help="Concurrent runs. [default: one for each core]")
    ] = None,
    scheduler: Annotated[
        Literal["local", "slurm"] | None, typer.Option(help="Override the file's value.")
    ] = None,
    engine: Annotated[
        str | None, typer.Option(metavar="auto|lammps|openmm", help="Override the file's value.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Override a key, as sweep.replicas=8."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the runs and their cost, and write nothing.")
    ] = False,
) -> None:
    """Execute the campaign's runs. Repeating the command executes only the unfinished ones."""
    from simkit.runs.campaign import estimate_campaign, run_campaign

    options = {"jobs.workers": workers, "jobs.scheduler": scheduler, "engine": engine}
    overrides: dict[str, Any] = dict(map(parse_setting, settings or ()))
    overrides |= {key: value for key, value in options.items() if value is not None}
    output = output or Path(f"{config.stem}.campaign")
    if dry_run:
        _print_estimate(estimate_campaign(config, output, overrides))
        return
    states = _print_summary(run_campaign(config, output, overrides))
    if incomplete_count := sum(state not in ("finished", "queued", "running") for state in states):
        raise SimkitError(
            f"{incomplete_count} of the runs did not finish; the same command tries them again"
        )


def show_status(
    directory: DirectoryArgument,
    runs: Annotated[bool, typer.Option("--runs", help="List every run.")] = False,
    output: OutputOption = None,
) -> None:
    """Count the runs in each state, and show why any have failed."""
    from simkit.storage.campaign_directory import CampaignFolder

    campaign = CampaignFolder(directory)
    if output:
        from simkit.storage.outputs import TABLE, guard_outputs
        from simkit.storage.tables import write_table

        with guard_outputs((output, TABLE), inputs=[directory]):
            write_table(output, campaign.status())
    if runs:
        _print_table(campaign.status().drop(columns=["stage", "speed"]))
    _print_summary(campaign)


def join_tables(
    directory: DirectoryArgument,
    name: Annotated[str, typer.Argument(metavar="TABLE", help="Such as threading or shape.")],
    output: OutputOption = None,
    unfinished: Annotated[
        bool, typer.Option("--unfinished", help="Include the rows of unfinished runs.")
    ] = False,
) -> None:
    """Join one table of all runs, with the swept keys as columns."""
    from simkit.storage.campaign_directory import CampaignFolder
    from simkit.storage.outputs import TABLE, guard_outputs
    from simkit.storage.tables import write_table

    with guard_outputs((output, TABLE), inputs=[directory]):
        rows = CampaignFolder(directory).table(name, unfinished)
        if output:
            write_table(output, rows)
    print(f"{len(rows):,} rows of {rows['run'].nunique():,} runs: {', '.join(rows.columns)}")


def compute_potential(
    directory: DirectoryArgument,
    output: OutputOption = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .png, .pdf or .svg file.")
    ] = None,
    width: Annotated[float, typer.Option(metavar="LENGTH", help="The distance bin width.")] = 0.5,
    min_depth: Annotated[
        float, typer.Option(metavar="BONDS", min=0, help="Ignore shallower threadings.")
    ] = 0.0,
) -> None:
    """Unbias a sweep of pairs: the effective potential and the probability of threading."""
    from simkit.report.campaign_page import draw_potential
    from simkit.report.style import FIGURE, save_figure
    from simkit.runs.campaign import pair_potential
    from simkit.storage.outputs import TABLE, guard_outputs
    from simkit.storage.tables import write_table

    with guard_outputs((output, TABLE), (plot, FIGURE), inputs=[directory]):
        unbiased = pair_potential(directory, width, min_depth)
        if output:
            write_table(output, unbiased)
        if plot:
            save_figure(draw_potential(unbiased), plot)
    _print_table(unbiased)


def _print_summary(campaign: "CampaignFolder") -> list[str]:
    from simkit.report.live import format_campaign_summary

    states = [(run, campaign.get_run_status(run)) for run in campaign.runs]
    print(format_campaign_summary(campaign, states))
    return [status["state"] for _, status in states]


def _print_table(rows: "pd.DataFrame") -> None:
    from simkit.report.live import escape_terminal_text

    fill_values = {name: "" for name in rows if rows[name].dtype.kind == "O"}
    lines = rows.fillna(fill_values).to_string(index=False, float_format="{:.4g}".format, na_rep="")
    print(*map(escape_terminal_text, lines.split("\n")), sep="\n")


def _print_estimate(runs: "pd.DataFrame") -> None:
    from rich.filesize import decimal

    def format_hours(hours: float) -> str:
        return f"{float(f'{hours:.2g}'):,.10g}"

    costs = {"cpu_hours": runs["cpu_hours"].map(format_hours), "disk": runs["bytes"].map(decimal)}
    _print_table(runs.assign(**costs).drop(columns="bytes"))
    print(
        f"{(runs['state'] != 'finished').sum():,} of {len(runs):,} runs to do: about "
        f"{format_hours(runs['cpu_hours'].sum())} CPU hours "
        f"and {decimal(runs['bytes'].sum())} of disk"
    )
