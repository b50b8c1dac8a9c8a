"""Plot functions for the tables of `simkit structure`.

Each draws one curve per species and sweep point, with a band or bars of one standard error.
"""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from simkit.errors import SimkitError
from simkit.observers.averaging import ResultTables
from simkit.observers.structure.scaling import SCALING_QUANTITIES
from simkit.report.plots import CurveTables, iterate_curves, label_axes
from simkit.report.style import LJ, Units, get_or_create_axes
from simkit.report.table_figures import (
    choose_units,
    draw_curves,
    save_figures,
    set_scales,
    split_curves,
)

__all__ = [
    "plot_bond_correlation",
    "plot_contacts",
    "plot_form_factor",
    "plot_gyration",
    "plot_internal_distances",
    "plot_scaling",
    "plot_structure_factor",
]

_SEPARATION_LABEL = "contour separation $s$ (bonds)"
_SCALING_LABELS = {
    "rg2": r"$\langle R_g^2 \rangle$ ({length}²)",
    "threadings_per_ring": "threadings per ring",
    "rg2_exponent": r"local exponent of $\langle R_g^2 \rangle$",
    "threadings_per_ring_exponent": "local exponent of the threadings",
}


def plot_internal_distances(
    table: CurveTables, axes: Axes | None = None, units: Units = LJ
) -> Figure:
    """Plot the mean square internal distance R²(s) on logarithmic axes.

    Args:
        table: The table `internal_distances`, or a dict of such tables by curve label.
        axes: The axes to draw on. Default: those of a new figure.
        units: The units in the axis labels.

    Returns:
        The matplotlib figure.

    Raises:
        SimkitError: If a column is missing.
    """
    axes = draw_curves(table, "separation", "mean_square_distance", axes, ("log", "log"))
    return label_axes(axes, _SEPARATION_LABEL, f"$R^2(s)$ ({units.length}²)")


def plot_contacts(table: CurveTables, axes: Axes | None = None, units: Units = LJ) -> Figure:
    """Plot the contact probability P(s) on logarithmic axes.

    Args:
        table: The table `contacts`, or a dict of such tables by curve label.
        axes: The axes to draw on. Default: those of a new figure.
        units: Unused, since both axes are dimensionless.

    Returns:
        The matplotlib figure.

    Raises:
        SimkitError: If a column is missing.
    """
    axes = draw_curves(table, "separation", "probability", axes, ("log", "log"))
    return label_axes(axes, _SEPARATION_LABEL, "contact probability $P(s)$")


def plot_bond_correlation(
    table: CurveTables, axes: Axes | None = None, units: Units = LJ
) -> Figure:
    """Plot the mean cosine between bonds against their separation, on a logarithmic x axis.

    Args:
        table: The table `bond_correlation`, or a dict of such tables by curve label.
        axes: The axes to draw on. Default: those of a new figure.
        units: Unused, since both axes are dimensionless.

    Returns:
        The matplotlib figure.

    Raises:
        SimkitError: If a column is missing.
    """
    axes = draw_curves(table, "separation", "correlation", axes, ("log", "linear"))
    axes.axhline(0, color="grey", lw=0.6, zorder=0)
    return label_axes(axes, _SEPARATION_LABEL, r"bond correlation $\langle \cos \theta(s) \rangle$")


def plot_form_factor(
    table: CurveTables, axes: Axes | None = None, units: Units = LJ, kratky: bool = False
) -> Figure:
    """Plot the single-chain form factor F(q) on logarithmic axes.

    Args:
        table: The table `form_factor`, or a dict of such tables by curve label.
        axes: The axes to draw on. Default: those of a new figure.
        units: The units in the axis labels.
        kratky: Whether to plot q² F(q), which has a plateau for a Gaussian chain.

    Returns:
        The matplotlib figure.

    Raises:
        SimkitError: If a column is missing.
    """
    axes = draw_curves(table, "q", "form_factor", axes, ("log", "log"), x_power=2 * kratky)
    label = f"$q^2 F(q)$ (1/{units.length}²)" if kratky else "form factor $F(q)$"
    return label_axes(axes, f"$q$ (1/{units.length})", label)


def plot_structure_factor(
    table: CurveTables, axes: Axes | None = None, units: Units = LJ
) -> Figure:
    """Plot the structure factor S(q) on a logarithmic y axis.

    Args:
        table: The table `structure_factor`, or a dict of such tables by curve label.
        axes: The axes to draw on. Default: those of a new figure.
        units: The units in the axis labels.

    Returns:
        The matplotlib figure.

    Raises:
        SimkitError: If a column is missing.
    """
    axes = draw_curves(table, "q", "structure_factor", axes, ("linear", "log"))
    return label_axes(axes, f"$q$ (1/{units.length})", "structure factor $S(q)$")


def plot_gyration(table: CurveTables, axes: Axes | None = None, units: Units = LJ) -> Figure:
    """Plot the three mean eigenvalues of the gyration tensor.

    Args:
        table: The averaged table `gyration`, or a dict of such tables by curve label.
        axes: The axes to draw on. Default: those of a new figure.
        units: The units in the axis labels.

    Returns:
        The matplotlib figure.

    Raises:
        SimkitError: If a column is missing.
    """
    axes, columns = get_or_create_axes(axes), [f"eigenvalue_{k}" for k in (1, 2, 3)]
    errors = [f"{column}_error" for column in columns]
    for rows, style in iterate_curves(split_curves(table), columns + errors):
        values, bars = (rows[names].to_numpy(np.float64)[0] for names in (columns, errors))
        axes.errorbar(range(3), values, bars, fmt="o-", ms=4, lw=1.2, capsize=2, **style)
    axes.set_xticks(range(3), [rf"$\lambda_{k}$" for k in (1, 2, 3)])
    axes.set_ylim(bottom=0)
    return label_axes(axes, "eigenvalue of the gyration tensor", f"mean ({units.length}²)")


def plot_scaling(
    table: pd.DataFrame,
    parameter: str,
    quantity: str = "rg2",
    axes: Axes | None = None,
    units: Units = LJ,
) -> Figure:
    """Plot a column of the table `scaling` against a swept key, logarithmically where possible.

    Args:
        table: The table `scaling`.
        parameter: The swept key, such as "system.beads".
        quantity: "rg2" or "threadings_per_ring", with or without the suffix "_exponent".
        axes: The axes to draw on. Default: those of a new figure.
        units: The units in the axis labels.

    Returns:
        The matplotlib figure.

    Raises:
        SimkitError: If `quantity` is unknown or a column is missing.
    """
    if quantity not in _SCALING_LABELS or parameter not in table:
        raise SimkitError(
            f"cannot plot {quantity!r} against {parameter!r}: the quantities are "
            f"{[*_SCALING_LABELS]}, and the columns are {[*table]}"
        )
    axes, table = get_or_create_axes(axes), table.dropna(subset=quantity)
    # A column that is a function of the parameter, such as a ring count, does not separate curves.
    varies = table.groupby(parameter).nunique(dropna=False).max() > 1
    curves = split_curves(table, ignored={parameter, *varies.index[~varies]})
    for rows, style in iterate_curves(curves, [quantity, f"{quantity}_error"]):
        x, y, errors = rows.sort_values(parameter)[
            [parameter, quantity, f"{quantity}_error"]
        ].T.values
        axes.errorbar(x, y, errors, fmt="o-", ms=4, lw=1.2, capsize=2, **style)
    if len(table) and (table[parameter] > 0).all():
        is_logarithmic = quantity in SCALING_QUANTITIES and (table[quantity] > 0).all()
        set_scales(axes, "log", "log" if is_logarithmic else "linear")
    y_label = _SCALING_LABELS[quantity].replace("{length}", units.length)
    return label_axes(axes, units.format_label(parameter), y_label)


_TABLE_PLOTS: Mapping[str, Callable[..., Any]] = {
    "internal_distances": plot_internal_distances,
    "contacts": plot_contacts,
    "bond_correlation": plot_bond_correlation,
    "form_factor": plot_form_factor,
    "structure_factor": plot_structure_factor,
    "gyration": plot_gyration,
}


def save_structure_figures(tables: ResultTables, directory: Path) -> None:
    """Save a figure of each table of `analyse_structure` as TABLE.pdf in `directory`."""
    units, key = choose_units(tables.settings["files"]), tables.settings["against"]
    plots: dict[str, Any] = {
        **_TABLE_PLOTS,
        "scaling": partial(_draw_scaling_panels, parameter=key),
    }
    drawn = {name for name in tables if name != "scaling" or key}
    figures = {
        name: partial(plot, tables[name], units=units) if name in drawn else None
        for name, plot in plots.items()
    }
    save_figures(figures, directory)


def _draw_scaling_panels(table: pd.DataFrame, parameter: str, units: Units) -> Figure:
    figure = Figure(figsize=(9.2, 6.8), layout="constrained")
    for axes, quantity in zip(figure.subplots(2, 2).flat, _SCALING_LABELS, strict=True):
        plot_scaling(table, parameter, quantity, axes, units)
    return figure
