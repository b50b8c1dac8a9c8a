"""Tests that the plot functions draw the values in their tables."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from simkit.errors import SimkitError
from simkit.report import plots


def test_series_averages_replicas_on_given_axes():
    series = pd.DataFrame({"time": [0, 1, 0, 1], "mean_rg": [1.0, 2.0, 3.0, 6.0]})
    axes = Figure().add_subplot()
    assert plots.plot_series(series, "mean_rg", axes) is axes.figure
    assert axes.lines[0].get_xydata().tolist() == [[0, 2], [1, 4]]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("time (τ)", "mean $R_g$ (σ)")
    with pytest.raises(SimkitError, match="no column 'rg'"):
        plots.plot_series(series, "rg")


def test_species_get_separate_curves_with_error_bands():
    g3 = pd.DataFrame({"lag": [1, 2] * 2, "g3": [1.0, 2, 5, 9], "error": 0.1})
    (axes,) = plots.plot_lagged(g3.assign(species=np.repeat(["ring", "linear"], 2)), "g3").axes
    curves = {line.get_label(): line.get_ydata().tolist() for line in axes.lines}
    assert curves == {"ring": [1, 2], "linear": [5, 9]}
    assert len(axes.collections) == 2


def test_long_series_are_downsampled():
    series = pd.DataFrame({"time": range(500), "mean_rg": [0.0, 2.0] * 250})
    line = plots.plot_series(dict.fromkeys(map(str, range(40)), series), "mean_rg").axes[0].lines[0]
    assert line.get_xydata().tolist() == [[4.5 + 10 * k, 1] for k in range(50)]


def test_curve_colour_is_stable_and_label_is_escaped():
    series = pd.DataFrame({"time": [0, 1], "$x_$": [1.0, 2.0]})
    both, one = (
        plots.plot_series({"a": first, r"$\b_$": series}, "$x_$") for first in (series, series[:0])
    )
    assert both.axes[0].lines[1].get_color() == one.axes[0].lines[0].get_color()
    both.savefig(io.BytesIO(), format="svg")  # These labels are invalid as mathtext.


def test_census_separates_chiralities_and_counts_all_rings():
    names = ["3_1"] * 5 + [f"8_{k}" for k in range(1, 16)]
    knots = pd.DataFrame({"knot": names, "chirality": ["-"] * 3 + ["+"] * 17})
    (axes,) = plots.plot_knots(knots).axes
    labels = [label.get_text() for label in axes.get_yticklabels()]
    assert labels[:2] + labels[-1:] == ["3_1 (-)", "3_1 (+)", "6 other types"]
    assert [20 * bar.get_width() for bar in axes.patches] == pytest.approx([3, 2, *[1] * 9, 6])


def test_arrows_point_from_active_chain_to_passive_ring():
    threading = pd.DataFrame({"active": [7, 8, 9], "passive": [8, 9, 9], "depth": [2, 5, np.nan]})
    axes = plots.plot_network(threading).axes[0]
    positions = {text.get_text(): np.array(text.get_position()) for text in axes.texts}
    arrows = axes.collections[0]
    tail = np.array([arrows.X[0], arrows.Y[0]])
    head = tail + np.array([arrows.U[0], arrows.V[0]])
    assert np.linalg.norm(tail - positions["7"]) < 0.1
    assert np.linalg.norm(head - positions["8"]) < 0.1
    with pytest.raises(SimkitError, match="one frame"):
        plots.plot_network(threading.assign(step=[1, 1, 2]))
