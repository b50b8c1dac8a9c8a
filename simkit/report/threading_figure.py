"""A figure of one threading beside its writhe landscape."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from simkit.arrays import Floats
from simkit.frame import Frame
from simkit.frame.neighbor_search import IMAGE_COLUMNS
from simkit.report.style import ACTIVE_COLOUR, PASSIVE_COLOUR, SURFACE_COLOUR, save_figure
from simkit.storage.run_directory import RunFolder
from simkit.topology.gauss.writhe import writhe_matrix
from simkit.topology.surfaces import minimal_surface

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PAIR_COLUMNS = ["passive", "active", *IMAGE_COLUMNS]


def draw_example_threading(directory: RunFolder, path: Path) -> str:
    """Save a figure of the deepest threading with the fewest piercings, and return a message."""
    frames, threadings = (
        directory.frames,
        directory.table("threading").dropna(subset=["frame", "depth"]),
    )
    if threadings.empty:
        return "no saved frame has a threading to draw"
    # A loop that passes through the surface once is the clearest example.
    deepest = threadings.sort_values(["piercings", "depth"], ascending=[True, False]).head(1)
    piercings = directory.table("piercings").merge(deepest[["step", *_PAIR_COLUMNS, "depth"]])
    figure = threading_figure(frames[int(deepest["frame"].iloc[0])], piercings)
    save_figure(figure, path)
    return f"one of the {len(threadings):,} threadings in saved frames is drawn in {path}"


def threading_figure(frame: Frame, piercings: pd.DataFrame) -> "Figure":
    """Draw one threading in 3-D beside its writhe landscape.

    Args:
        frame: The frame that contains the threading.
        piercings: The rows of the table `piercings` for one passive ring, active chain and image,
            with an added column `depth` in bonds.

    Returns:
        The matplotlib figure.
    """
    from matplotlib.figure import Figure

    passive_id, active_id, *image = piercings[_PAIR_COLUMNS].iloc[0].tolist()
    passive, active = frame.chain(passive_id), frame.chain(active_id, image)
    is_ring = active_id in frame.ids
    names = f"ring {passive_id}", f"{'ring' if is_ring else 'chain'} {active_id}"
    matrix = writhe_matrix(passive, active)[:, : len(active) - (not is_ring)]

    figure = Figure(figsize=(11, 5.2), layout="constrained")
    step_text = "" if frame.step is None else f" at step {frame.step:,}"
    depth = piercings["depth"].iloc[0]
    figure.suptitle(
        f"{names[1].capitalize()} threads {names[0]}{step_text}, {depth:.1f} bonds deep"
    )
    grid = figure.add_gridspec(2, 2, width_ratios=(1.1, 1))
    scene = figure.add_subplot(grid[:, 0], projection="3d")
    _draw_scene(scene, passive, active, is_ring, piercings[["x", "y", "z"]].to_numpy(), names)

    upper, lower = figure.add_subplot(grid[0, 1]), figure.add_subplot(grid[1, 1])
    upper.set_title("Writhe landscape; dotted lines mark the piercings", fontsize="medium")
    _draw_landscape(upper, matrix.sum(axis=1), f"{names[0]} (passive)", "$w_1$", PASSIVE_COLOUR)
    _draw_landscape(lower, matrix.sum(axis=0), f"{names[1]} (active)", "$w_2$", ACTIVE_COLOUR)
    for contour in piercings["contour"]:
        lower.axvline(contour, color="black", linestyle=":", linewidth=1.2)
    return figure


def _draw_scene(
    axes: Any,
    passive: Floats,
    active: Floats,
    is_ring: bool,
    points: Floats,
    names: tuple[str, str],
) -> None:
    # Rotate the passive ring's best-fit plane to the xy plane, so that the piercing is visible.
    centre = passive.mean(axis=0)
    rotation = np.linalg.svd(passive - centre, full_matrices=False)[2].T
    rotation[:, 2] *= np.sign(np.linalg.det(rotation))
    passive, active, points = ((curve - centre) @ rotation for curve in (passive, active, points))
    surface = minimal_surface(passive)
    axes.computed_zorder = False
    axes.plot_trisurf(
        *surface.vertices.T, triangles=surface.triangles, color=SURFACE_COLOUR, alpha=0.55, zorder=2
    )
    axes.plot(*np.vstack([passive, passive[:1]]).T, color=PASSIVE_COLOUR, lw=3, label=names[0])
    path = np.vstack([active, active[: int(is_ring)]])
    axes.plot(*path.T, color=ACTIVE_COLOUR, lw=3, zorder=1, label=names[1])
    # Redraw the part of the active chain that is above the disc, with a higher z-order.
    nearest = np.linalg.norm(path[:, None, :2] - surface.vertices[:, :2], axis=2).argmin(axis=1)
    above = path[:, 2] > surface.vertices[nearest, 2]
    axes.plot(*np.where(above[:, None], path, np.nan).T, color=ACTIVE_COLOUR, lw=3, zorder=3)
    axes.scatter(*points.T, color="black", s=45, depthshade=False, zorder=4, label="piercings")
    axes.set_box_aspect(np.ptp(np.vstack([passive, active]), axis=0), zoom=1.15)
    for artist in (*axes.lines, *axes.collections):
        artist.set(clip_on=False, in_layout=False)
    axes.view_init(elev=35, azim=-70)
    axes.set_axis_off()
    axes.legend(loc="lower center", ncols=3, frameon=False)


def _draw_landscape(axes: Any, landscape: Floats, chain: str, symbol: str, colour: str) -> None:
    axes.stairs(landscape, np.arange(len(landscape) + 1), fill=True, color=colour)
    axes.axhline(0, color="grey", linewidth=0.6)
    axes.set(xlabel=f"contour of {chain}, in bonds", ylabel=f"{symbol} per bond")
    axes.margins(x=0)
    axes.spines[["top", "right"]].set_visible(False)
