"""The colours, units and axes that every figure shares."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from simkit.storage.outputs import OutputKind, write_output

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The colour-blind-safe palette of Okabe and Ito, without its low-contrast yellow.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
PASSIVE_COLOUR, ACTIVE_COLOUR = PALETTE[:2]
SURFACE_COLOUR = "#9CCBEA"
# Perceptually uniform, so it is readable in greyscale and with any colour vision.
_COLORMAP = "viridis"
FIGURE = OutputKind("figure", (".png", ".pdf", ".svg"))

_LABELS = {
    "time": "time ({time})",
    "lag": "lag ({time})",
    "lifetime": "lifetime ({time})",
    "threadings_per_ring": "threadings per ring",
    "deep_threadings_per_ring": "deep threadings per ring",
    "correlation": "threading correlation $C$",
    "threading_relaxation_time": "threading relaxation time ({time})",
    "threaded_share": "fraction of rings threaded",
    "mean_depth": "mean depth (bonds)",
    "mean_area": "mean minimal area ({length}²)",
    "mean_rg": "mean $R_g$ ({length})",
    "mean_writhe": "mean writhe",
    "largest_cluster": "largest cluster (chains)",
    "temperature": "temperature ({energy}/$k_B$)",
    "potential_energy": "potential energy per bead ({energy})",
    "depth": "depth (bonds)",
    "q": "$Q$, depth over the rest of the chain",
    "area": "minimal area ({length}²)",
    "threads": "rings that a chain threads deeply",
    "threaded_by": "chains that thread a ring deeply",
    "survival": "survival of new events",
    "persistence": "persistence of present events",
    "g3": "$g_3$ ({length}²)",
    "distance": "distance between centres ({length})",
    "potential": "effective potential ($k_B T$)",
    "threading": "probability of threading",
    "system.separation": "separation $r_0$ ({length})",
    "system.density": "density ({length}⁻³)",
    "system.knot": "knot type",
    "system.beads": "beads per ring",
    "system.confinement": "radius of confinement ({length})",
    "model.bending": "bending stiffness ({energy})",
    "model.temperature": "temperature ({energy}/$k_B$)",
}


@dataclass(frozen=True)
class Units:
    """The unit names in axis labels. The defaults are the Lennard-Jones units of simkit's runs.

    Args:
        length: The name of the length unit.
        time: The name of the time unit.
        energy: The name of the energy unit.
        labels: Axis labels by column name, which override the default labels.
    """

    length: str = "σ"
    time: str = "τ"
    energy: str = "ε"
    labels: Mapping[str, str] = field(default_factory=dict)

    def format_label(self, column: str) -> str:
        """Format the axis label of a table column.

        Args:
            column: The column name.

        Returns:
            The label with its unit, or the escaped column name if the column is unknown.
        """
        default = (
            _LABELS[column].format(**vars(self)) if column in _LABELS else escape_mathtext(column)
        )
        return self.labels.get(column, default)


LJ = Units()


def escape_mathtext(text: object) -> str:
    """Escape dollar signs, so that matplotlib does not parse `text` as mathtext."""
    return str(text).replace("$", r"\$")


def select_even_indices(count: int, max_count: int) -> list[int]:
    """Select up to `max_count` evenly spaced indices below `count`, including the last."""
    return sorted(np.linspace(count - 1, 0, min(count, max_count)).round().astype(int).tolist())


def choose_colours(count: int) -> Sequence[Any]:
    """Choose `count` colours: from the palette if it has enough, and otherwise from a colormap."""
    from matplotlib import colormaps

    if count <= len(PALETTE):
        return PALETTE[:count]
    return list(colormaps[_COLORMAP](np.linspace(0, 0.9, count)))


def get_or_create_axes(axes: "Axes | None", size: tuple[float, float] = (4.6, 3.4)) -> "Axes":
    """Return `axes`, or the axes of a new figure, without using pyplot's global state."""
    from matplotlib.figure import Figure

    axes = axes or Figure(figsize=size, layout="constrained").add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    if axes.get_xscale() == "linear":
        axes.locator_params(axis="x", nbins=6)  # More six-digit tick labels would overlap.
    return axes


def save_figure(figure: Any, path: Path) -> None:
    with write_output(path, FIGURE) as temporary_path:
        figure.savefig(temporary_path, dpi=130)
