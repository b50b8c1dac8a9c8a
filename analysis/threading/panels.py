"""The panels that the figures share."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from analysis.threading.study import ThreadingStudy

# Okabe and Ito's colours, which colour-blind readers can tell apart.
STYLES = {
    "cnn1d": {"label": "CNN1D", "color": "#0072B2", "marker": "o"},
    "cnn1d-plain": {"label": "CNN1D, plain", "color": "#000000", "marker": "."},
    "cnn2d": {"label": "CNN2D", "color": "#56B4E9", "marker": "s"},
    "rnn-landscape": {"label": "RNN, landscape", "color": "#009E73", "marker": "^"},
    "rnn-xyz": {"label": "RNN, coordinates", "color": "#CC79A7", "marker": "v"},
    "threadnet": {"label": "ThreadNet", "color": "#D55E00", "marker": "D"},
    "threadnet-pairs": {"label": "ThreadNet, pairs alone", "color": "#E69F00", "marker": "d"},
    "rule": {"label": "running-sum rule", "color": "#666666", "marker": "x", "linestyle": ":"},
}
_DEPTHS = [0, 0.5, 1, 2, 3, 5, 10, 20, 50, np.inf]


def draw_seeds(axes: Any, model: str, x: Any, by_seed: pd.DataFrame, **style: Any) -> None:
    """Draw the mean and standard deviation of each row of `by_seed`."""
    options = STYLES[model] | {"markersize": 4, "capsize": 2, "linewidth": 1.2} | style
    axes.errorbar(x, by_seed.mean(axis=1), by_seed.std(axis=1).fillna(0), **options)


def draw_binned(
    axes: Any, model: str, rows: pd.DataFrame, x: str, edges: Any, y: pd.Series, **style: Any
) -> None:
    """Draw the mean of `y` in bins of the column `x`, at each bin's median."""
    bins = pd.cut(rows[x], edges, labels=False, include_lowest=True)
    by_seed = y.groupby([bins, rows["seed"]]).mean().unstack()
    draw_seeds(axes, model, rows[x].groupby(bins).median(), by_seed, **style)


def draw_recall(axes: Any, model: str, rows: pd.DataFrame, **style: Any) -> None:
    threaded = rows[rows["threaded"]]
    draw_binned(axes, model, threaded, "depth", _DEPTHS, threaded["predicted"], **style)
    axes.set(xscale="log", xlabel="depth (bonds)", ylabel="recall", ylim=(0, 1.03))


def draw_confusion(
    axes: Any, title: str, scores: pd.DataFrame, paper: tuple[float, float] | None = None
) -> None:
    """Draw the rates by true class. `paper` is the paper's TPR and FPR."""

    def make_matrix(tpr: float, fpr: float) -> np.ndarray:
        return np.array([[1 - fpr, fpr], [1 - tpr, tpr]])

    rates, spreads = make_matrix(*scores[["tpr", "fpr"]].mean()), scores[["fpr", "tpr"]].std()
    axes.imshow(rates, cmap="Blues", vmin=0, vmax=1)
    for (row, column), rate in np.ndenumerate(rates):
        text = f"{rate:.3f}" + (f"\n± {spreads.iloc[row]:.3f}" if len(scores) > 1 else "")
        if paper and np.isfinite(paper_rate := make_matrix(*paper)[row, column]):
            text += f"\npaper {paper_rate:.2f}"
        colour = "white" if rate > 0.6 else "black"
        axes.text(column, row, text, ha="center", va="center", color=colour, fontsize="small")
    axes.set_xticks([0, 1], ["no", "yes"])
    axes.set_yticks([0, 1], ["no", "yes"])
    axes.set(title=title, xlabel="predicted as threaded", ylabel="threaded")


def save_figure(study: ThreadingStudy, figure: Figure, name: str) -> None:
    figure.savefig(study.directory / name, dpi=110)
    print(f"\nwrote {study.directory / name}")
