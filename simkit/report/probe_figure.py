"""Figures for the shortcut probe and the isotopy test."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from simkit.report.style import PALETTE, choose_colours, escape_mathtext, save_figure

if TYPE_CHECKING:
    from simkit.ml.knots.probe import ProbeResult

_COLUMN_COUNT, _BIN_COUNT = 4, 40


def draw_probe(result: "ProbeResult", path: str | Path) -> None:
    """Save each functional's distribution per class, and its mutual information with the label."""
    from matplotlib.figure import Figure

    scores = result.information
    row_count = math.ceil((len(scores) + 2) / _COLUMN_COUNT)
    figure = Figure(figsize=(3.2 * _COLUMN_COUNT, 2.6 * row_count + 0.6), layout="constrained")
    figure.suptitle(escape_mathtext(result.verdict), wrap=True)
    for index, row in enumerate(scores.itertuples(), 1):
        axes = figure.add_subplot(
            row_count, _COLUMN_COUNT, index, xlabel=escape_mathtext(row.functional)
        )
        draw_distributions(axes, result.values[row.functional], result.labels)
        title = f"{row.information:.2f} nats" + (", flagged" if row.flagged else "")
        axes.set_title(title, fontsize="medium", fontweight="bold" if row.flagged else "normal")
    figure.axes[0].legend(frameon=False)
    names = scores["functional"].map(escape_mathtext)
    score_columns = [column for column in ("information", "saliency") if column in scores]
    for index, column in enumerate(score_columns, len(scores) + 1):
        axes = figure.add_subplot(row_count, _COLUMN_COUNT, index, xlabel=column)
        axes.barh(names, scores[column], color=np.where(scores["flagged"], "#444444", "#BBBBBB"))
        axes.invert_yaxis()
        if column == "information":
            axes.plot(scores["shuffled_max"], names, "|", color=PALETTE[1], markersize=9)
            axes.set_xlabel("information in nats; | shuffled")
    save_figure(figure, Path(path))


def draw_distributions(axes: Any, values: ArrayLike, labels: ArrayLike) -> None:
    """Draw one histogram of `values` per class in `labels`, with common bin edges."""
    column = pd.Series(np.asarray(values))
    edges = np.histogram_bin_edges(column, _BIN_COUNT)
    if (column % 1 == 0).all():
        width = max(1, round(np.ptp(edges) / _BIN_COUNT))
        edges = np.arange(column.min() - 0.5, column.max() + width, width)
    axes.set_prop_cycle(color=choose_colours(len(np.unique(np.asarray(labels)))))
    for label, members in column.groupby(np.asarray(labels)):
        axes.hist(
            members,
            edges,
            density=True,
            histtype="step",
            linewidth=1.5,
            label=escape_mathtext(label),
        )
    axes.set_yticks([])
    axes.spines[["top", "right", "left"]].set_visible(False)


def draw_isotopy(predictions: pd.DataFrame, path: str | Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4.5), layout="constrained")
    draw_paths(figure.add_subplot(), predictions)
    save_figure(figure, Path(path))


def draw_paths(axes: Any, predictions: pd.DataFrame) -> None:
    """Plot the probability of the model's first class against writhe, along each curve's path."""
    column = next(name for name in predictions.columns if name.startswith("p_"))
    knots = predictions.groupby("knot")
    for (knot, rows), colour in zip(knots, choose_colours(len(knots)), strict=True):
        for _, path in rows.groupby("curve"):
            axes.plot(path["writhe"], path[column], color=colour, alpha=0.35, linewidth=0.9)
        starts = rows[rows["frame"] == 0]
        axes.scatter(starts["writhe"], starts[column], 12, color=colour, label=f"start of a {knot}")
    axes.set(
        xlabel="writhe", ylabel=escape_mathtext(f"probability of {column[2:]}"), ylim=(-0.04, 1.04)
    )
    axes.legend(frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=4)
