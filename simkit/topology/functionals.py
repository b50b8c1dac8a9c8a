"""Measures of a curve's geometry, none of which is a knot invariant.

They are the shortcut probes of Mihajlovic and Michieletto, "Shortcut learning in geometric knot
classification" (table 1 and appendix B). As there, distances are in the curve's own units, so the
thresholds mean bond lengths only if bonds are about 1 long.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.spatial.distance import pdist, squareform

from simkit.arrays import Bools, Floats
from simkit.errors import SimkitError
from simkit.frame.curve import as_curve, compute_edge_lengths, compute_edge_vectors
from simkit.parallel import map_in_threads
from simkit.topology.gauss.writhe import compute_writhe_and_acn

if TYPE_CHECKING:
    import pandas as pd

type Functional = Callable[[Floats], float]

# Long-range entanglement counts pairs this many beads apart or more, and no farther than this.
ENTANGLEMENT_SEPARATION, ENTANGLEMENT_REACH = 10, 5.0
MAX_BEADS = 10_000
_FOUR_CONNECTIVITY = ndimage.generate_binary_structure(2, 1)


class CurveGeometry:
    """One closed curve, with a cache of the arrays that its functionals share."""

    def __init__(self, curve: Floats) -> None:
        self.curve = curve

    @cached_property
    def distances(self) -> Floats:
        """The distances between beads i < j, in condensed form."""
        if len(self.curve) > MAX_BEADS:
            raise SimkitError(
                f"pair distances are limited to {MAX_BEADS} beads; a curve has {len(self.curve)}"
            )
        return pdist(self.curve)

    @cached_property
    def matrix(self) -> Floats:
        return squareform(self.distances)

    @cached_property
    def gauss_sums(self) -> tuple[float, float]:
        return compute_writhe_and_acn(self.curve, threads=1)

    def compute_curvature(self) -> float:
        """Sum the angles between consecutive bonds."""
        bonds, lengths = compute_edge_vectors(self.curve), compute_edge_lengths(self.curve)
        tangents = bonds[lengths > 0] / lengths[lengths > 0, None]
        chords = compute_edge_lengths(tangents)
        return 2 * float(np.arcsin(np.minimum(chords / 2, 1)).sum())

    def count_peaks(self, height: float) -> float:
        """Count the connected regions of the distance matrix that exceed `height`."""
        if self.distances.max() <= height:
            return 0
        return ndimage.label(self.matrix > height, _FOUR_CONNECTIVITY)[1]

    def count_contacts(self) -> float:
        """Count the bead pairs that are close in space and distant along the ring."""
        near = self.distances <= ENTANGLEMENT_REACH
        return int(np.count_nonzero(near & _mask_distant_pairs(len(self.curve))))


FUNCTIONALS: dict[str, Callable[[CurveGeometry], float | np.floating]] = {
    "distance_sum": lambda geometry: 2 * geometry.distances.sum(),  # Σ₊
    "writhe": lambda geometry: geometry.gauss_sums[0],  # Ω₊
    "curvature": CurveGeometry.compute_curvature,  # κ₊
    "max_distance": lambda geometry: geometry.distances.max(),  # M
    **{
        f"peaks_{height}": partial(CurveGeometry.count_peaks, height=height)
        for height in (5, 10, 20)
    },  # Πₙ
    "acn": lambda geometry: geometry.gauss_sums[1],
    "entanglement": CurveGeometry.count_contacts,
    "rg": lambda geometry: geometry.curve.var(axis=0).sum() ** 0.5,
}


def functionals(
    curves: Iterable[ArrayLike],
    names: Iterable[str] | None = None,
    *,
    own: Mapping[str, Functional] | None = None,
    threads: int | None = None,
) -> "pd.DataFrame":
    """Evaluate geometric functionals on closed curves.

    Args:
        curves: Vertex positions, each of shape (N, 3). Distance thresholds assume bonds of about 1.
        names: The built-in functionals to evaluate, from `FUNCTIONALS`. The default is all.
        own: Additional functionals by column name. Each maps an (N, 3) array to one number.
        threads: The number of threads. The default is one per core.

    Returns:
        One row per curve and one column per functional.

    Raises:
        SimkitError: If a name is unknown, a curve is invalid or has over 10,000 beads, or a custom
            functional does not return one finite number.
    """
    import pandas as pd

    own = own or {}
    columns = list(dict.fromkeys([*(FUNCTIONALS if names is None else names), *own]))
    if unknown := [name for name in columns if name not in FUNCTIONALS and name not in own]:
        raise SimkitError(f"{unknown[0]!r} is none of the functionals {', '.join(FUNCTIONALS)}")
    validated = [as_curve(curve, name=f"curve {index}") for index, curve in enumerate(curves)]
    rows = map_in_threads(lambda curve: measure_curve(curve, columns, own), validated, threads)
    return pd.DataFrame(np.reshape(rows, (len(rows), len(columns))), columns=columns)


def measure_curve(curve: Floats, names: Iterable[str], custom: Mapping[str, Functional]) -> Floats:
    """Evaluate the functionals in `names` on one validated curve."""
    geometry = CurveGeometry(curve)
    values = [
        evaluate_custom_functional(name, custom[name], curve)
        if name in custom
        else FUNCTIONALS[name](geometry)
        for name in names
    ]
    return np.array(values, dtype=np.float64)


def evaluate_custom_functional(name: str, function: Functional, curve: Floats) -> float:
    """Call `function` on a copy of `curve`, and check that it returns one finite number."""
    value = np.asarray(function(curve.copy()))
    if value.shape or value.dtype.kind not in "biuf" or not np.isfinite(value):
        raise SimkitError(f"the function for {name!r} must return one finite number, not {value}")
    return float(value)


@lru_cache(maxsize=4)
def _mask_distant_pairs(bead_count: int) -> Bools:
    separation = pdist(np.arange(bead_count)[:, None])
    return np.minimum(separation, bead_count - separation) >= ENTANGLEMENT_SEPARATION
