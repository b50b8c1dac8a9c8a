"""Sets of closed curves as one indexable array: validation, normalisation and random poses."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.transform import Rotation

from simkit.arrays import Floats
from simkit.errors import SimkitError
from simkit.frame.curve import as_curve, compute_edge_lengths, compute_edge_vectors

#: Shape (curves, beads, 3) or, if the lengths differ, an object array of (beads, 3) arrays.
type Curves = NDArray[Any]


def as_curves(curves: Iterable[ArrayLike]) -> Curves:
    """Validate each of `curves`, and stack them into one array."""
    validated = [as_curve(curve, name=f"curve {index}") for index, curve in enumerate(curves)]
    if not validated:
        raise SimkitError("there are no curves")
    for index, curve in enumerate(validated):
        if (curve == curve[0]).all():
            raise SimkitError(f"all the points of curve {index} coincide")
    if len({len(curve) for curve in validated}) == 1:
        return np.array(validated)
    return np.fromiter(validated, object, len(validated))


def is_table(samples: Any) -> bool:
    """Test whether `samples` is a two-dimensional table of features rather than curves."""
    return getattr(samples, "ndim", 0) == 2


def as_feature_table(samples: ArrayLike, column_count: int | None = None) -> Floats:
    """Convert `samples` to a finite float64 table, with `column_count` columns if that is given."""
    table = np.asarray(samples, np.float64)
    if column_count not in (None, table.shape[1]):
        raise SimkitError(f"the model takes curves or {column_count} columns, not {table.shape[1]}")
    if not np.isfinite(table).all():
        raise SimkitError(f"row {np.isfinite(table).all(axis=1).argmin()} holds NaN or infinity")
    return table


def resample_curves(curves: Curves, beads: int) -> Floats:
    """Interpolate each curve at `beads` evenly spaced indices. This can change its knot."""

    def resample_curve(curve: Floats) -> Floats:
        indices = np.arange(beads) * len(curve) / beads
        lower, fractions = indices.astype(np.int64), indices[:, None] % 1
        return (1 - fractions) * curve[lower] + fractions * curve[(lower + 1) % len(curve)]

    return np.array([resample_curve(curve) for curve in curves])


def randomize_poses(curves: Floats, rng: np.random.Generator) -> Floats:
    """Give each of `curves` a random rotation about the origin, first bead and direction."""
    curve_count, beads, _ = curves.shape
    directions = rng.choice([-1, 1], (curve_count, 1))
    indices = (rng.integers(beads, size=(curve_count, 1)) + directions * np.arange(beads)) % beads
    rows = indices + beads * np.arange(curve_count)[:, None]
    return curves.reshape(-1, 3).take(rows, axis=0) @ Rotation.random(curve_count, rng).as_matrix()


def standardize_curves(curves: Floats) -> Floats:
    """Move each curve's centroid to the origin, and scale its radius of gyration to 1."""
    beads = curves.shape[1]
    # A matrix product is several times faster than `mean` along the middle axis.
    centred = curves - np.full((1, beads), 1 / beads) @ curves
    return centred / np.sqrt(np.einsum("cbx,cbx->c", centred, centred) / beads)[:, None, None]


def compute_unit_bonds(curves: Floats) -> Floats:
    """Compute the bond vectors, in units of each curve's mean bond length."""
    return compute_edge_vectors(curves) / compute_edge_lengths(curves).mean(axis=1)[:, None, None]
