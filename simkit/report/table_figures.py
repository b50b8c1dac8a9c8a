"""Drawing and saving the averaged tables of the commands that write a directory of them."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from simkit.report.plots import CurveTables, draw_error_band, iterate_curves
from simkit.report.style import LJ, Units, get_or_create_axes, save_figure
from simkit.storage.campaign_directory import format_parameters, is_campaign
from simkit.storage.layout import CONFIG_FILE

_UNDOTTED_KEYS = ("seed", "engine", "platform", "species")


def choose_units(files: Sequence[str], clock: str = "time") -> Units:
    """Return Lennard-Jones units for simkit's own runs and campaigns, and else file units."""
    is_simkit_output = [is_campaign(file) or Path(file, CONFIG_FILE).is_file() for file in files]
    units = (
        LJ if files and all(is_simkit_output) else Units("file units", "file units", "file units")
    )
    times = {"time": units.time, "step": "steps", "frame": "frames"}
    return replace(units, time=times.get(clock, clock))


def save_figures(figures: Mapping[str, Callable[[], Any] | None], directory: Path) -> None:
    """Draw and save each figure as NAME.pdf. For None, log a note if an earlier file remains."""
    for name, draw_figure in figures.items():
        path = directory / f"{name}.pdf"
        if draw_figure:
            save_figure(draw_figure(), path)
        elif path.exists():
            logging.getLogger("simkit").info("%s is left from an earlier analysis", path)


def draw_curves(
    table: CurveTables,
    x: str,
    y: str,
    axes: Axes | None,
    scales: tuple[str, str],
    x_power: int = 0,
    **line_options: Any,
) -> Axes:
    """Draw y · x^`x_power` against x for each curve of `table`, in a band of one standard error.

    Points that a logarithmic axis cannot show are left out.
    """
    axes, has_points = get_or_create_axes(axes), False
    for rows, style in iterate_curves(split_curves(table), [x, y]):
        for column, scale in zip((x, y), scales, strict=True):
            rows = rows[rows[column] > 0] if scale == "log" else rows
        has_points |= len(rows) > 0
        factor = rows[x] ** x_power
        values, errors = factor * rows[y], factor * rows.get(f"{y}_error", rows.get("error", 0.0))
        axes.plot(rows[x], values, lw=1.2, **style | line_options)
        # On a logarithmic axis, a band that reached 0 would set the axis limits.
        errors = errors.clip(upper=0.9 * values) if scales[1] == "log" else errors
        draw_error_band(axes, rows[x], values, errors, style)
    if has_points:
        set_scales(axes, *scales)
    return axes


def set_scales(axes: Axes, x_scale: str, y_scale: str) -> None:
    """Set the scales. A logarithmic axis of under two decades gets plain labels at 1, 2 and 5."""
    axes.set(xscale=x_scale, yscale=y_scale)
    for axis, (low, high) in ((axes.xaxis, axes.get_xlim()), (axes.yaxis, axes.get_ylim())):
        if axis.get_scale() == "log" and 3 * low < high < 100 * low:
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter(NullFormatter())


def split_curves(
    table: CurveTables, ignored: Collection[str] = (), last_key: str = "species"
) -> CurveTables:
    """Split tables by the swept keys, `species` and `last_key`, where these vary.

    A swept key is named as in a run's configuration: "system.beads" or "engine".
    """
    curves = {}
    for prefix, rows in ({"": table} if isinstance(table, pd.DataFrame) else table).items():
        names = [name for name in rows if "." in str(name) or name in _UNDOTTED_KEYS]
        names += [last_key] * (last_key in rows and last_key not in names)
        keys = [key for key in names if key not in ignored and rows[key].nunique(dropna=False) > 1]
        for values, group in rows.groupby(keys, sort=False, dropna=False) if keys else [((), rows)]:
            label = format_parameters(dict(zip(map(str, keys), values, strict=True)))
            curves[", ".join(filter(None, (prefix, label)))] = group
    return curves
