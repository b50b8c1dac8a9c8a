"""The knot paper's figure 2: a trefoil of each data set, and the networks' confusion matrices."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from analysis.knots.simulations import KNOTS
from analysis.knots.study import TITLES, Study
from simkit.arrays import Floats
from simkit.report.style import PALETTE

MODELS = {"knot-xyz": "coordinates", "knot-writhe": "writhe matrix", "contraction": "contraction"}


def draw_curve(axes: Any, curve: Floats, colour: str = PALETTE[1]) -> None:
    """Draw `curve` along its thinnest axis, with a gap where a strand passes behind another."""
    centred = curve - curve.mean(axis=0)
    points = centred @ np.linalg.svd(centred, full_matrices=False)[2].T
    bonds = np.stack([points, np.roll(points, -1, axis=0)], axis=1)
    for depth, (start, end) in enumerate(bonds[bonds[:, :, 2].sum(axis=1).argsort()]):
        inner = np.array([0.85 * start + 0.15 * end, 0.15 * start + 0.85 * end])
        axes.plot(*inner.T[:2], color="white", lw=5, solid_capstyle="butt", zorder=depth)
        axes.plot(*np.array([start, end]).T[:2], color=colour, lw=1.8, zorder=depth)
    axes.set_aspect("equal", adjustable="datalim")
    axes.set_axis_off()


def draw_confusion(axes: Any, predictions: pd.DataFrame) -> None:
    names = list(KNOTS[:2])
    fractions = pd.crosstab(predictions["knot"], predictions["prediction"], normalize="index")
    fractions = fractions.reindex(columns=names, fill_value=0).to_numpy()
    axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1)
    for (row, column), fraction in np.ndenumerate(fractions):
        colour = "white" if fraction > 0.6 else "black"
        axes.text(column, row, f"{fraction:.3f}", ha="center", va="center", color=colour)
    axes.set(xticks=[0, 1], xticklabels=names, yticks=[0, 1], yticklabels=names, xlabel="predicted")


def main() -> None:
    study = Study.from_command_line(__doc__)
    names = study.filter_available()
    figure = Figure(figsize=(3 * len(names), 11), layout="constrained")
    grid = figure.subplots(1 + len(MODELS), len(names))
    for name, (top, *below) in zip(names, grid.T, strict=True):
        data = study.get_dataset(name)
        draw_curve(top, data.samples[data.labels == "3_1"][-1])
        top.set_title(TITLES[name])
        for axes, (model, title) in zip(below, MODELS.items(), strict=True):
            draw_confusion(axes, study.get_predictions(model, name, name))
            axes.set(ylabel="true", title=title)
    study.save_figure(figure, "figure2.png")


if __name__ == "__main__":
    main()
