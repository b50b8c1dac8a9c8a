"""The commands `simkit knots` and `simkit links`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from simkit.cli.analysis import AnalysisOptions, add_analysis_options
from simkit.errors import SimkitError

if TYPE_CHECKING:
    import pandas as pd

_MAX_LISTED_NAMES = 8


def register_commands(app: typer.Typer) -> None:
    app.command("knots")(add_analysis_options(tabulate_knots))
    app.command("links")(add_analysis_options(tabulate_links))


def tabulate_knots(
    analysis: AnalysisOptions,
    core: Annotated[
        bool, typer.Option("--core", help="Also find the shortest arc that contains each knot.")
    ] = False,
    open_chains: Annotated[
        bool,
        typer.Option("--open", help="Include linear chains, by minimally interfering closure."),
    ] = False,
    probabilities: Annotated[
        Path | None,
        typer.Option(
            metavar="OUT", help="With --open, write each knot's probability over closures."
        ),
    ] = None,
    closures: Annotated[
        int | None,
        typer.Option(metavar="K", min=1, help="Random closures of each chain. [default: 100]"),
    ] = None,
) -> None:
    """Identify each ring's knot, with its chirality and exact invariants."""
    from simkit.observers.knots import KnotObserver

    if closures and not probabilities:
        raise SimkitError("--closures needs --probabilities OUT, the file for their results")
    observer = KnotObserver(core, open_chains, (closures or 100) if probabilities else 0)
    analysis.run_observer(observer, _format_knot_summary, {"closures": probabilities})


def tabulate_links(analysis: AnalysisOptions) -> None:
    """Identify each pair's link, even where the linking number is zero."""
    from simkit.observers.knots import LinkObserver

    analysis.run_observer(LinkObserver(), _format_link_summary)


def _format_knot_summary(tables: Mapping[str, "pd.DataFrame"]) -> str:
    table = tables["knots"]
    return _format_census(
        "chains" if "closed" in table else "rings", table["knot"], table["proved"]
    )


def _format_link_summary(tables: Mapping[str, "pd.DataFrame"]) -> str:
    table = tables["links"]
    return _format_census("pairs that do not come apart", table["link"], table["proved"])


def _format_census(subject: str, names: "pd.Series[str]", proved: "pd.Series[bool]") -> str:
    counts = names.value_counts()
    lines = [f"{subject}: {len(names)}" + ("" if proved.all() else f" ({sum(~proved)} unproved)")]
    lines += [f"{count:7}  {name}" for name, count in counts.head(_MAX_LISTED_NAMES).items()]
    if others := counts.iloc[_MAX_LISTED_NAMES:].sum():
        lines.append(f"{others:7}  others")
    return "\n".join(lines)
