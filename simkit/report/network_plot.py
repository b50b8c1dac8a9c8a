"""The threadings of one frame as a directed graph."""

from typing import Any, cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from scipy.sparse import coo_array
from scipy.sparse.csgraph import reverse_cuthill_mckee, shortest_path
from scipy.spatial.distance import cdist

from simkit.arrays import Floats, Ints
from simkit.errors import SimkitError
from simkit.report.style import ACTIVE_COLOUR, choose_colours, get_or_create_axes

_MAX_LABELLED_NODES = 60
# Relaxation is quadratic in the node count. Larger graphs keep the initial circular layout.
_MAX_RELAXED_NODES = 1000
_RELAXATION_STEPS = 100


def plot_network(threading: pd.DataFrame, axes: Axes | None = None) -> Figure:
    """Draw an arrow from each active chain to its passive ring, coloured by the maximum depth.

    Chains without threadings, and rings that thread only their own image, have no arrow.

    Args:
        threading: The rows of the table `threading` for one frame.
        axes: The axes to draw on. Default: those of a new figure.

    Returns:
        The matplotlib figure.

    Raises:
        SimkitError: If `threading` is empty or has rows of several frames.
    """
    if threading.empty or any(threading.filter(["file", "frame", "step"]).nunique() > 1):
        raise SimkitError("`threading` must have at least one row, and rows of only one frame")
    arrows = threading.groupby(["active", "passive"], as_index=False)[["depth"]].max()
    arrows = arrows.sort_values("depth")  # Deep threadings are drawn last, on top.
    ids, endpoints = np.unique(
        arrows[["active", "passive"]].to_numpy().ravel(), return_inverse=True
    )
    active, passive = endpoints.reshape(-1, 2).T
    positions, is_small = (
        _compute_layout(active, passive, len(ids)),
        len(ids) <= _MAX_LABELLED_NODES,
    )

    width, height = np.abs(positions).max(axis=0) + 0.08
    axes = get_or_create_axes(axes, (7.5, max(2.5, 6 * height / width)))
    vectors = positions[passive] - positions[active]
    unit = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
    radius = 0.05 if is_small else 0.012
    # Offset each arrow to its right, so that both arrows of a mutual threading are visible.
    starts = positions[active] + radius * (unit + 0.3 * unit[:, ::-1] * [1, -1])
    depth = arrows["depth"].to_numpy(np.float64)
    scale = LogNorm(1, np.nanmax(depth, initial=10), clip=True)
    quiver = axes.quiver(
        *starts.T,
        *(vectors - 2 * radius * unit).T,
        depth,
        cmap=ListedColormap(choose_colours(256)[::-1]),
        norm=scale,
        angles="xy",
        scale_units="xy",
        scale=1,
        width=0.004 if is_small else 0.0014,
        headwidth=4.5,
        rasterized=not is_small,
    )
    if (linked := np.isnan(depth)).any():
        lines = np.stack([positions[active[linked]], positions[passive[linked]]])
        axes.plot(*lines.transpose(2, 0, 1), "--", color=ACTIVE_COLOUR)[0].set_label("linked")
        axes.legend(frameon=False)
    axes.plot(*positions.T, "o", ms=16 if is_small else 3.5, mfc="white", mec="black", mew=0.7)
    for name, (x, y) in zip(ids, positions, strict=True) if is_small else ():
        axes.text(x, y, str(name), ha="center", va="center_baseline", fontsize=8, zorder=4)
    ticks: dict[str, Any] = {"ticks": LogLocator(subs=(1, 3)), "format": "%g", "extend": "min"}
    colorbar = axes.figure.colorbar(quiver, ax=axes, label="depth (bonds)", shrink=0.7, **ticks)
    colorbar.minorticks_off()
    axes.set(aspect="equal", xlim=(-width, width), ylim=(-height, height))
    axes.set_axis_off()
    return cast(Figure, axes.figure)


def _compute_layout(active: Ints, passive: Ints, node_count: int) -> Floats:
    """Compute node positions in [−1, 1]² that approximate graph distances (stress majorisation)."""
    graph = coo_array((np.ones(len(active)), (active, passive)), (node_count, node_count)).tocsr()
    angles = 2 * np.pi * np.argsort(reverse_cuthill_mckee(graph)) / node_count
    positions = np.exp(1j * angles)
    if 2 < node_count <= _MAX_RELAXED_NODES:
        graph_distances = shortest_path(graph, directed=False, unweighted=True)
        graph_distances = np.minimum(
            graph_distances, graph_distances[np.isfinite(graph_distances)].max() + 1
        )
        weights = np.divide(
            1, graph_distances**2, out=np.zeros_like(graph_distances), where=graph_distances > 0
        )
        weighted_distances, weight_sums = weights * graph_distances, weights.sum(axis=1)
        xy = positions.view(np.float64).reshape(-1, 2)
        for _ in range(_RELAXATION_STEPS):
            # Every other node proposes the point at the graph distance from itself.
            ratios = weighted_distances / np.maximum(cdist(xy, xy), 1e-9)
            targets = (weights - ratios) @ xy + ratios.sum(axis=1, keepdims=True) * xy
            xy = (xy + targets / weight_sums[:, None]) / 2
        positions = xy @ [1, 1j]
    positions -= positions.mean()
    # Rotate the principal axis to the horizontal.
    positions *= np.exp(-0.5j * np.angle((positions**2).sum()))
    xy = np.c_[positions.real, positions.imag]
    xy -= (xy.max(axis=0) + xy.min(axis=0)) / 2
    return xy / max(np.abs(xy).max(), 1e-9)
