"""Plot functions for simkit's tables, used by the report and in notebooks.

Each function draws on `axes` or on a new figure, and returns the figure. An argument of type
`CurveTables` is one table, or a dict that maps curve labels to tables.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from simkit.errors import SimkitError
from simkit.report.network_plot import plot_network
from simkit.report.style import (
    LJ,
    PALETTE,
    Units,
    choose_colours,
    escape_mathtext,
    get_or_create_axes,
    select_even_indices,
)

__all__ = [
    "plot_distribution",
    "plot_entanglement_correlation",
    "plot_knots",
    "plot_lagged",
    "plot_network",
    "plot_potential",
    "plot_series",
    "plot_survival",
    "plot_sweep",
]

type CurveTables = pd.DataFrame | Mapping[str, pd.DataFrame]
_MIN_POINT_COUNT, _MAX_POINT_COUNT = 50, 1000
_MAX_MARKER_COUNT = 30
_MAX_LABEL_COUNT = 8
_MAX_KNOT_TYPE_COUNT = 12
_ASSIGNMENT_PATTERN = re.compile(r"([\w.]+) = ")
_LEGEND_OPTIONS: dict[str, Any] = {
    **dict.fromkeys(("fontsize", "title_fontsize"), "small"),
    **{"frameon": False, "handlelength": 1.2, "columnspacing": 1, "borderaxespad": 0},
}


def plot_series(
    series: CurveTables, quantity: str, axes: Axes | None = None, units: Units = LJ
) -> Figure:
    """Plot a column against `time`, averaging replicas and, in a long series, adjacent points.

    Args:
        series: A table with the column `time`, or a dict of such tables by curve label.
        quantity: The column to plot.
        axes: The axes to draw on. Default: those of a new figure.
        units: The units in the axis labels.

    Returns:
        The matplotlib figure.

    Raises:
        SimkitError: If a column is missing.
    """
    axes = get_or_create_axes(axes)
    curves = list(iterate_curves(series, ["time", quantity]))
    # Average more strongly when there are many curves, or their noise would overlap.
    point_count = max(_MAX_POINT_COUNT // max(len(curves), 1), _MIN_POINT_COUNT)
    for table, style in curves:
        means = table.groupby("time", as_index=False)[[quantity]].mean().dropna()
        means = means.groupby(np.arange(len(means)) * point_count // max(len(means), 1)).mean()
        marker = "o" if len(means) <= _MAX_MARKER_COUNT else ""
        axes.plot(means["time"], means[quantity], marker=marker, ms=3, lw=1.2, **style)
    return label_axes(axes, units.format_label("time"), units.format_label(quantity))


def plot_distribution(
    distributions: CurveTables, quantity: str, axes: Axes | None = None, units: Units = LJ
) -> Figure:
    """Plot one histogram of the table `distributions`.

    Args:
        distributions: The table, or a dict of such tables by curve label.
        quantity: "depth", "q", "area", "threads" or "threaded_by".
        axes: The axes to draw on. Default: those of a new figure.
        units: The units in the axis labels.

    Returns:
        The matplotlib figure.

    Raises:
        SimkitError: If a column is missing, or the table has no rows for `quantity`.
    """
    axes, is_count = get_or_create_axes(axes), quantity in ("threads", "threaded_by")
    selected = {
        label: _select_distribution(table, quantity)
        for label, table in _label_tables(distributions).items()
    }
    for bins, style in iterate_curves(selected, ["low", "high", "density"]):
        low, high, density = bins["low"], bins["high"], bins["density"]
        if quantity == "depth":
            filled = density.where((low > 0) & (density > 0))
            axes.loglog(np.sqrt(low * high), filled, marker="o", ms=3, lw=1, **style)
        elif style["label"]:  # The bars of several curves would overlap.
            axes.plot(
                (low + high) / 2, density, marker="o" if is_count else "", ms=3, lw=1, **style
            )
        elif is_count:
            axes.bar((low + high) / 2, density, 0.8, **style)
        else:
            axes.stairs(density, np.append(low, high.iloc[-1]), fill=True, **style)
        if "error" in bins:
            is_drawn = (density > 0) & ((low > 0) | (quantity != "depth"))
            centres = np.sqrt(low * high) if quantity == "depth" else (low + high) / 2
            x, y, error = (each[is_drawn] for each in (centres, density, bins["error"]))
            colour = style["color"] if style["label"] or quantity == "depth" else "black"
            axes.errorbar(x, y, error, fmt="none", ecolor=colour, lw=0.7)
    if is_count:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    unit_suffix = {"depth": " (per bond)", "area": f" (per {units.length}²)"}.get(quantity, "")
    y_label = "fraction of chains" if is_count else f"probability density{unit_suffix}"
    return label_axes(axes, units.format_label(quantity), y_label)


def _select_distribution(table: pd.DataFrame, quantity: str) -> pd.DataFrame:
    if table.empty:
        return table
    names = table["quantity"].unique().tolist() if "quantity" in table else []
    if quantity not in names:
        raise SimkitError(f"the table has no distribution of {quantity!r}: {names}")
    return table[table["quantity"] == quantity]


def plot_survival(survival: CurveTables, axes: Axes | None = None, units: Units = LJ) -> Figure:
    """Plot the Kaplan-Meier survival curve with a band of one standard error.

    Args:
        survival: The table `survival`, or a dict of such tables by curve label.
        axes: The axes to draw on. Default: those of a new figure.
        units: The units in the axis labels.

    Returns:
        The matplotlib figure.

    Raises:
        SimkitError: If a column is missing.
    """
    axes = get_or_create_axes(axes)
    for table, style in iterate_curves(survival, ["lifetime", "survival", "error"]):
        time = np.append(0, table["lifetime"])
        fraction, error = np.append(1, table["survival"]), np.append(0, table["error"])
        axes.step(time, fraction, where="post", lw=1.3, **style)
        draw_error_band(axes, time, fraction, error, style, step="post")
    axes.set(xlim=(0, None), ylim=(0, 1.03))
    return label_axes(axes, units.format_label("lifetime"), units.format_label("survival"))


def plot_lagged(
    table: CurveTables, quantity: str, axes: Axes | None = None, units: Units = LJ
) -> Figure:
    """Plot a function of the time lag, with a band of one standard `error` if the table has it.

    Args:
        table: A table with the column `lag`, or a dict of such tables by curve label.
        quantity: The column to plot: "correlation", "persistence", or "g3" (on logarithmic axes).
        axes: The axes to draw on. Default: those of a new figure.
        units: The units in the axis labels.

    Returns:
        The matplotlib figure.

    Raises:
        SimkitError: If a column is missing.
    """
    axes = get_or_create_axes(axes)
    for rows, style in iterate_curves(table, ["lag", quantity]):
        rows = rows[(rows["lag"] > 0) & (rows[quantity] > 0)] if quantity == "g3" else rows
        axes.plot(rows["lag"], rows[quantity], marker="o", ms=2.5, lw=1.2, **style)
        if (error := rows.get(f"{quantity}_error", rows.get("error"))) is not None:
            draw_error_band(axes, rows["lag"], rows[quantity], error, style)
    if quantity == "correlation":
        axes.axhline(1 / np.e, color="grey", lw=0.6, ls=":", zorder=0)
    if quantity == "g3":
        axes.set(xscale="log", yscale="log")
        axes.tick_params(which="minor", labelsize="x-small")
    else:
        axes.set(xlim=(0, None), ylim=(0, 1.03))
    return label_axes(axes, units.format_label("lag"), units.format_label(quantity))


def plot_entanglement_correlation(
    table: CurveTables, axes: Axes | None = None, units: Units = LJ
) -> Figure:
    """Plot the correlation of entanglement partners against the lag.

    Args:
        table: The table `entanglement_correlation`, or a dict of such tables by curve label.
        axes: The axes to draw on. Default: those of a new figure.
        units: The units in the axis labels.

    Returns:
        The matplotlib figure.

    Raises:
        SimkitError: If a column is missing.
    """
    labels = {"correlation": "correlation of entanglement partners", **units.labels}
    return plot_lagged(table, "correlation", axes, replace(units, labels=labels))


def plot_knots(knots: pd.DataFrame, axes: Axes | None = None) -> Figure:
    """Plot the fraction of rows of each knot type and chirality as horizontal bars.

    Args:
        knots: The table `knots`, with the columns `knot` and `chirality`.
        axes: The axes to draw on. Default: those of a new figure.

    Returns:
        The matplotlib figure.
    """
    chiralities = knots["chirality"].fillna("")
    names = knots["knot"] + (" (" + chiralities + ")").where(chiralities.str.contains("[-+]"), "")
    counts = names.value_counts()
    if len(counts) > _MAX_KNOT_TYPE_COUNT:
        other_counts = counts.iloc[_MAX_KNOT_TYPE_COUNT - 1 :]
        counts = counts.iloc[: _MAX_KNOT_TYPE_COUNT - 1]
        counts[f"{len(other_counts)} other types"] = other_counts.sum()
    axes = get_or_create_axes(axes, (4.6, max(1.6, 0.8 + 0.25 * len(counts))))
    bars = axes.barh(range(len(counts)), counts / counts.sum(), 0.7, color=PALETTE[0])
    axes.bar_label(bars, [f"{count:,}" for count in counts], padding=3, fontsize="small")
    axes.set_yticks(range(len(counts)), map(escape_mathtext, counts.index))
    axes.set(ylim=(max(len(counts), 2) - 0.4, -0.6))
    axes.margins(x=0.15)
    return label_axes(axes, "fraction of rings (counts beside the bars)", "knot type")


def plot_sweep(
    means: CurveTables, parameter: str, quantity: str, axes: Axes | None = None, units: Units = LJ
) -> Figure:
    """Plot a quantity against a swept key.

    Args:
        means: A table with one row per sweep point, or a dict of such tables by curve label.
        parameter: The column of the swept key.
        quantity: The column to plot. The column `quantity` + "_error", if any, gives error bars.
        axes: The axes to draw on. Default: those of a new figure.
        units: The units in the axis labels.

    Returns:
        The matplotlib figure.

    Raises:
        SimkitError: If a column is missing.
    """
    axes = get_or_create_axes(axes)
    for table, style in iterate_curves(means, [parameter, quantity]):
        is_number = table[parameter].dtype.kind in "iuf"
        table = table.sort_values(parameter) if is_number else table
        values = table[parameter] if is_number else table[parameter].map(escape_mathtext)
        errors, line = table.get(f"{quantity}_error"), "o-" if is_number else "o"
        axes.errorbar(values, table[quantity], errors, fmt=line, ms=4, lw=1.2, capsize=2, **style)
    return label_axes(axes, units.format_label(parameter), units.format_label(quantity))


def plot_potential(
    unbiased: CurveTables, quantity: str = "potential", axes: Axes | None = None, units: Units = LJ
) -> Figure:
    """Plot a result of `pair_potential` against the distance, with a band of one standard error.

    Args:
        unbiased: The table of `pair_potential`, or a dict of such tables by curve label.
        quantity: "potential" (in kT) or "threading" (a probability).
        axes: The axes to draw on. Default: those of a new figure.
        units: The units in the axis labels.

    Returns:
        The matplotlib figure.

    Raises:
        SimkitError: If a column is missing.
    """
    axes = get_or_create_axes(axes)
    for table, style in iterate_curves(unbiased, ["distance", quantity, f"{quantity}_error"]):
        axes.plot(table["distance"], table[quantity], marker="o", ms=2.5, lw=1.2, **style)
        draw_error_band(axes, table["distance"], table[quantity], table[f"{quantity}_error"], style)
    axes.axhline(0, color="grey", lw=0.6, zorder=0)
    if quantity == "threading":
        axes.set_ylim(0, min(axes.get_ylim()[1], 1.03))
    return label_axes(axes, units.format_label("distance"), units.format_label(quantity))


def iterate_curves(
    curves: CurveTables, columns: list[str]
) -> Iterator[tuple[pd.DataFrame, dict[str, Any]]]:
    """Yield each non-empty table with its colour and label, after checking that it has `columns`.

    A table with several values of `species` gives a curve for each. At most `_MAX_LABEL_COUNT`
    evenly spaced curves get a legend entry.
    """
    tables = {}
    for label, table in _label_tables(curves).items():
        if "species" in table and table["species"].nunique() > 1:
            for species, rows in table.groupby("species", sort=False):
                tables[f"{label}, {species}" if label else str(species)] = rows
        else:
            tables[label] = table
    colours = dict(zip(tables, choose_colours(len(tables)), strict=True))
    non_empty = [label for label, table in tables.items() if len(table)]
    labelled = select_even_indices(len(non_empty), _MAX_LABEL_COUNT)
    for index, label in enumerate(non_empty):
        if missing := [name for name in columns if name not in tables[label]]:
            raise SimkitError(f"the table has no column {missing[0]!r}: {[*tables[label]]}")
        # Matplotlib omits labels that start with an underscore from the legend.
        legend_label = escape_mathtext(label) if index in labelled else "_"
        yield tables[label], {"color": colours[label], "label": legend_label}


def _label_tables(curves: CurveTables) -> Mapping[str, pd.DataFrame]:
    return {"": curves} if isinstance(curves, pd.DataFrame) else curves


def draw_error_band(
    axes: Axes, x: Any, y: Any, error: Any, style: dict[str, Any], **options: Any
) -> None:
    axes.fill_between(x, y - error, y + error, color=style["color"], alpha=0.2, lw=0, **options)


def label_axes(axes: Axes, x_label: str, y_label: str) -> Figure:
    """Set the axis labels, add a legend if a curve is labelled, and return the figure."""
    axes.set(xlabel=x_label, ylabel=y_label)
    handles, labels = axes.get_legend_handles_labels()
    if labels:
        # Labels such as "a = 1, b = 2" become "1, 2" under the title "a, b".
        titles = {", ".join(_ASSIGNMENT_PATTERN.findall(label)) for label in labels}
        title = titles.pop() if len(titles) == 1 else ""
        labels = [_ASSIGNMENT_PATTERN.sub("", label) for label in labels] if title else labels
        axes.legend(
            handles,
            labels,
            title=title or None,
            loc="lower center",
            bbox_to_anchor=(0.5, 1),
            ncols=int(np.clip(50 // (max(map(len, labels)) + 5), 1, 5)),
            **_LEGEND_OPTIONS,
        )
    return cast(Figure, axes.figure)
