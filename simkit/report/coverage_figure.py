"""A figure of the feature coverage of a GEOKNOT set, for each knot class."""

from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from simkit.geoknot import KnotSet
from simkit.report.style import PALETTE, choose_colours, escape_mathtext, save_figure
from simkit.topology.functionals import functionals

# The three features of the GEOKNOT paper, and the radius of gyration.
_DEFAULT_FEATURES = ("writhe", "acn", "entanglement", "rg")


def draw_coverage(curves: KnotSet, path: str | Path) -> None:
    """Save each class's feature histograms, and the bin counts of each pair of features."""
    from matplotlib.figure import Figure

    biased_features = curves.settings["bias"]
    table = functionals(curves.positions, _DEFAULT_FEATURES)
    edges = {}
    for feature, values in zip(biased_features, curves.features.T, strict=True):
        table[feature["name"]] = values
        edges[feature["name"]] = np.linspace(feature["low"], feature["high"], feature["bins"] + 1)

    pairs = list(combinations(range(len(biased_features)), 2))
    figure = Figure(figsize=(3 * table.shape[1], 6.5 if pairs else 3), layout="constrained")
    rows = figure.subfigures(2 if pairs else 1, squeeze=False)[:, 0]
    for axes, name in zip(rows[0].subplots(1, table.shape[1]), table, strict=True):
        bins = edges.get(name, np.histogram_bin_edges(table[name], 15))
        classes = table[name].groupby(curves.knot, sort=False)
        for (knot, values), colour in zip(classes, choose_colours(len(classes)), strict=True):
            axes.hist(values, bins, histtype="step", label=knot, color=colour)
        axes.set_xlabel(escape_mathtext(f"{name} (biased)" if name in edges else name))
    rows[0].axes[0].set_ylabel("curves")
    rows[0].legend(
        *rows[0].axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=8
    )
    for index, pair in enumerate(pairs):
        names = [biased_features[axis]["name"] for axis in pair]
        axes = rows[1].add_subplot(1, len(pairs), index + 1, xlabel=names[0], ylabel=names[1])
        _draw_bin_counts(axes, curves, pair, [edges[name] for name in names])
    save_figure(figure, Path(path))


def _draw_bin_counts(axes: Any, curves: KnotSet, pair: tuple[int, int], edges: list[Any]) -> None:
    other_axes = tuple(set(range(curves.coverage.ndim)) - set(pair))
    mesh = axes.pcolormesh(*edges, curves.coverage.sum(axis=other_axes).T, cmap="Blues", vmin=0)
    axes.figure.colorbar(mesh, label="curves of each knot")
    unreached = np.nonzero(curves.unreached.all(axis=other_axes))
    if len(unreached[0]):
        centres = [
            (axis_edges[cells] + axis_edges[cells + 1]) / 2
            for axis_edges, cells in zip(edges, unreached, strict=True)
        ]
        axes.scatter(*centres, marker="x", color=PALETTE[1])
        axes.set_title("× marks an unreached bin", fontsize="medium")
