"""Tests that the structure plots draw the values in their tables."""

import numpy as np
import pandas as pd
import pytest

from simkit import SimkitError
from simkit.report import structure_plots


def test_each_sweep_point_has_one_kratky_curve():
    table = pd.DataFrame({"system.beads": [10, 10, 10, 20, 20, 20], "species": "ring"})
    table = table.assign(q=[0, 1, 2] * 2, form_factor=[10, 4, 2, 20, 6, 3], error=0.1)
    (axes,) = structure_plots.plot_form_factor(table, kratky=True).axes
    assert [line.get_xydata().tolist() for line in axes.lines] == [
        [[1, 4], [2, 8]],
        [[1, 6], [2, 12]],
    ]
    assert [text.get_text() for text in axes.get_legend().texts] == ["10", "20"]
    with pytest.raises(SimkitError, match="no column 'separation'"):
        structure_plots.plot_contacts(table)


def test_scaling_plot_joins_points_with_dependent_keys():
    table = pd.DataFrame({"system.beads": [20, 10], "system.rings": [5, 10], "species": "ring"})
    table = table.assign(rg2=[4.0, 2.0], rg2_error=np.nan)
    (axes,) = structure_plots.plot_scaling(table, "system.beads").axes
    assert axes.containers[0][0].get_xydata().tolist() == [[10, 2], [20, 4]]
    assert (axes.get_xscale(), axes.get_yscale()) == ("log", "log")
