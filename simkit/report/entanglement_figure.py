"""A chain drawn with its primitive path and partners, and the report's section on entanglements."""

from typing import TYPE_CHECKING

import numpy as np

from simkit.arrays import Floats
from simkit.errors import SimkitError
from simkit.frame import Frame
from simkit.observers.entanglements import summarise_entanglements
from simkit.report.page import Section
from simkit.report.style import PASSIVE_COLOUR, choose_colours
from simkit.topology.primitive_paths import PrimitivePaths, find_primitive_paths

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_LEGEND_ENTRIES = 12


def draw_primitive_path(frame: Frame, paths: PrimitivePaths, chain: int) -> "Figure":
    """Draw a chain in 3-D with its primitive path, its kinks and its partners' paths.

    Args:
        frame: The frame that contains the chain.
        paths: The result of `find_primitive_paths` for `frame`.
        chain: The id of the chain.

    Returns:
        The matplotlib figure.

    Raises:
        SimkitError: If the frame has no such chain.
    """
    from matplotlib.figure import Figure

    def close_ring(points: Floats, chain_id: int) -> Floats:
        return np.vstack([points, points[:1]]) if chain_id in frame.ids else points

    figure = Figure(figsize=(7, 6), layout="constrained")
    axes = figure.add_subplot(projection="3d")
    beads = close_ring(frame.chain(chain), chain)
    axes.plot(*beads.T, color=PASSIVE_COLOUR, alpha=0.35, linewidth=1, label=f"chain {chain}")
    path = close_ring(paths.get_path(chain), chain)
    axes.plot(*path.T, color=PASSIVE_COLOUR, linewidth=2.5, label="its primitive path")
    kinks = paths.kinks.loc[paths.kinks["chain"] == chain, ["x", "y", "z"]].to_numpy()
    axes.plot(*kinks.T, "o", color="black", markersize=4, label="kinks")
    partners = paths.list_partners(chain)
    for (partner, *image), colour in zip(partners, choose_colours(len(partners)), strict=False):
        points = close_ring(paths.get_path(partner), partner) + frame.compute_shifts(image)
        axes.plot(*points.T, color=colour, linewidth=1, label=f"path of {partner}")
    handles, labels = axes.get_legend_handles_labels()
    figure.legend(handles[:_MAX_LEGEND_ENTRIES], labels[:_MAX_LEGEND_ENTRIES], loc="upper right")
    axes.set(xlabel="x", ylabel="y", zlabel="z", aspect="equal")
    return figure


def build_entanglement_section(frame: Frame) -> Section:
    """Build the section on the primitive paths of `frame`. It is empty without linear chains."""
    title = "Entanglements"
    if not len(frame.linear_ids):
        return Section(title)
    try:
        paths = find_primitive_paths(frame)
    except SimkitError as error:
        return Section(title, f"The last frame has no primitive paths: {error}.")
    chain = int(frame.chain_ids[paths.chains["kinks"].argmax()])
    text = (
        "These are the primitive paths of the last frame, with errors from the scatter of its "
        f"chains. The figure shows chain {chain}, which has the most kinks, and its partners."
    )
    figure = draw_primitive_path(frame, paths, chain)
    return Section(title, text, [figure], summarise_entanglements(paths.chains))
