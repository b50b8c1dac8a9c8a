"""Plot functions for the displacements, Rouse modes and stress of `simkit dynamics`."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from simkit.errors import SimkitError
from simkit.observers.averaging import ResultTables
from simkit.report.plots import CurveTables, label_axes, plot_entanglement_correlation, plot_lagged
from simkit.report.style import LJ, Units
from simkit.report.table_figures import choose_units, draw_curves, save_figures, split_curves

__all__ = ["plot_msd", "plot_rouse_correlation", "plot_rouse_modes", "plot_stress_relaxation"]

_LINE_STYLES = {"g1": "-", "g2": ":", "g3": "--"}
_MODE_LABELS = {
    "amplitude": r"$\langle |X_p|^2 \rangle$ ({length}²)",
    "relaxation_time": r"relaxation time $\tau_p$ ({time})",
}


def plot_msd(table: CurveTables, axes: Axes | None = None, units: Units = LJ) -> Figure:
    """Plot g1 (solid), g2 (dotted) and g3 (dashed) against the lag, on logarithmic axes.

    Args:
        table: The table `msd`, or a dict of such tables by curve label.
        axes: The axes to draw on. Default: those of a new figure.
        units: The units in the axis labels.

    Returns:
        The matplotlib figure.

    Raises:
        SimkitError: If a column is missing.
    """
    for name, line_style in _LINE_STYLES.items():
        hidden: dict[str, Any] = {} if name == "g1" else {"label": "_"}
        axes = draw_curves(table, "lag", name, axes, ("log", "log"), ls=line_style, **hidden)
    assert axes
    label = f"$g_1$ (solid), $g_2$ (dotted), $g_3$ (dashed) ({units.length}²)"
    return label_axes(axes, units.format_label("lag"), label)


def plot_rouse_modes(
    table: CurveTables, quantity: str = "amplitude", axes: Axes | None = None, units: Units = LJ
) -> Figure:
    """Plot the Rouse modes' amplitudes or relaxation times against the mode number.

    Args:
        table: The table `rouse_modes`, or a dict of such tables by curve label.
        quantity: "amplitude" or "relaxation_time".
        axes: The axes to draw on. Default: those of a new figure.
        units: The units in the axis labels.

    Returns:
        The matplotlib figure.

    Raises:
        SimkitError: If `quantity` is unknown or a column is missing.
    """
    if quantity not in _MODE_LABELS:
        raise SimkitError(f"`quantity=` must be {' or '.join(_MODE_LABELS)}, not {quantity!r}")
    axes = draw_curves(table, "mode", quantity, axes, ("log", "log"), marker="o", ms=2.5)
    label = _MODE_LABELS[quantity].replace("{length}", units.length).replace("{time}", units.time)
    return label_axes(axes, "mode number $p$", label)


def plot_rouse_correlation(
    table: pd.DataFrame,
    modes: tuple[int, ...] = (1, 2),
    axes: Axes | None = None,
    units: Units = LJ,
) -> Figure:
    """Plot the normalised autocorrelation of some Rouse modes against the lag.

    Args:
        table: The table `rouse_correlation`.
        modes: The mode numbers to draw.
        axes: The axes to draw on. Default: those of a new figure.
        units: The units in the axis labels.

    Returns:
        The matplotlib figure.

    Raises:
        SimkitError: If a column is missing.
    """
    if "mode" not in table:
        raise SimkitError(f"the table has no column 'mode': {[*table]}")
    curves = split_curves(table[table["mode"].isin(modes)], last_key="mode")
    axes = draw_curves(curves, "lag", "correlation", axes, ("log", "linear"))
    axes.set_ylim(-0.2, 1.03)
    return label_axes(axes, units.format_label("lag"), "Rouse mode correlation")


def plot_stress_relaxation(
    table: CurveTables, axes: Axes | None = None, units: Units = LJ
) -> Figure:
    """Plot G(t) on logarithmic axes, which leave out its negative values.

    Args:
        table: The table `stress_relaxation`, or a dict of such tables by curve label.
        axes: The axes to draw on. Default: those of a new figure.
        units: The units in the axis labels.

    Returns:
        The matplotlib figure.

    Raises:
        SimkitError: If a column is missing.
    """
    axes = draw_curves(table, "lag", "modulus", axes, ("log", "log"))
    return label_axes(axes, units.format_label("lag"), f"$G(t)$ ({units.energy}/{units.length}³)")


def _plot_threading_correlation(table: pd.DataFrame, units: Units) -> Figure:
    return plot_lagged(split_curves(table), "correlation", units=units)


def _plot_partner_correlation(table: pd.DataFrame, units: Units) -> Figure:
    return plot_entanglement_correlation(split_curves(table), units=units)


# The table and the plot function of each figure that `simkit dynamics` writes.
_FIGURES: Mapping[str, tuple[str, Callable[..., Any]]] = {
    "correlation": ("correlation", _plot_threading_correlation),
    "entanglement_correlation": ("entanglement_correlation", _plot_partner_correlation),
    "msd": ("msd", plot_msd),
    "rouse_modes": ("rouse_modes", plot_rouse_modes),
    "rouse_times": ("rouse_modes", partial(plot_rouse_modes, quantity="relaxation_time")),
    "rouse_correlation": ("rouse_correlation", plot_rouse_correlation),
    "stress_relaxation": ("stress_relaxation", plot_stress_relaxation),
}


def save_dynamics_figures(tables: ResultTables, directory: Path) -> None:
    """Save the figures of the tables of `analyse_dynamics` as NAME.pdf in `directory`."""
    units = choose_units(tables.settings["inputs"], tables.settings["points"][0]["clock"])
    figures = {
        name: partial(plot, tables[table], units=units) if len(tables.get(table, ())) else None
        for name, (table, plot) in _FIGURES.items()
    }
    save_figures(figures, directory)
