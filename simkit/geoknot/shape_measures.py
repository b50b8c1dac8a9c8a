"""Pose-free measures beyond the knot paper's functionals, for whole arrays of closed curves.

The sampler balances its classes on these measures, and the probe tests them. Each function takes
curves of shape (curves, beads, 3).
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simkit.arrays import Floats, as_float64_array
from simkit.frame.curve import compute_edge_lengths
from simkit.jit import inline, kernel
from simkit.topology.geometry.vectors import (
    Vector,
    cross,
    dot,
    get_point,
    norm,
    scale,
    set_point,
    subtract,
)

ROUSE_MODE_COUNT = 24
SHAPE_MEASURE_NAMES = (
    *("gyration_1", "gyration_2", "gyration_3"),
    *("bond_spread", "bond_min", "bond_max"),
    *("torsion", "signed_torsion"),
)
# The local geometry describes the polygons through every bead, every second bead, and so on.
_STRIDES = (1, 2, 4)
# The number of filters, the beads that each spans, and its mean number of non-zero weights.
_FILTER_COUNT, _FILTER_LENGTH, _INPUTS_PER_FILTER = 96, 3, 4
# `measure_curves` passes about this many beads at a time, to bound the memory of temporaries.
_BEADS_PER_BATCH = 10_000


def measure_curves(function: Callable[[Floats], Floats], curves: NDArray[Any]) -> Floats:
    """Apply `function`, which maps an array of equally long curves to rows, to any `curves`."""
    batch_size = max(1, _BEADS_PER_BATCH // curves.shape[1]) if curves.ndim == 3 else 1
    starts = range(0, len(curves), batch_size)
    return np.vstack([function(np.stack(list(curves[k : k + batch_size]))) for k in starts])


def compute_rouse_spectra(curves: Floats) -> Floats:
    """Compute the log amplitudes of the Rouse modes 1 to 24, relative to that of all modes.

    The result has shape (curves, 24). A curve with fewer modes repeats them.
    """
    power = (np.abs(np.fft.rfft(curves, axis=1)[:, 1:]) ** 2).sum(axis=2)
    fractions = power / power.sum(axis=1, keepdims=True)
    return np.log(fractions.take(range(ROUSE_MODE_COUNT), axis=1, mode="wrap") + 1e-9) / 2


def compute_shape_measures(curves: Floats) -> Floats:
    """Compute a column for each of `SHAPE_MEASURE_NAMES`.

    They are the eigenvalues of the gyration tensor in descending order; the standard deviation,
    minimum and maximum of the bond lengths; and the sums of |φ| and sin φ over the dihedrals φ.
    """
    centred = curves - curves.mean(axis=1, keepdims=True)
    moments = np.linalg.eigvalsh(centred.swapaxes(1, 2) @ centred)[:, ::-1] / curves.shape[1]
    lengths = compute_edge_lengths(curves)
    cosines, sines = np.moveaxis(compute_local_geometry(curves)[:, :, 2:4], 2, 0)
    bonds = lengths.std(axis=1), lengths.min(axis=1), lengths.max(axis=1)
    torsion = np.abs(np.arctan2(sines, cosines)).sum(axis=1)
    return np.column_stack([moments, *bonds, torsion, sines.sum(axis=1)])


def compute_local_geometry(curves: Floats) -> Floats:
    """Compute the internal coordinates at each bead, shape (curves, beads, 12).

    For chords that span 1, 2 and 4 bonds, they are the chord's length in mean bonds, the cosine of
    its angle with the next chord, and the cosine and sine of the dihedral of three chords.
    """
    geometry = np.empty((*curves.shape[:2], 4 * len(_STRIDES)))
    _fill_local_geometry(as_float64_array(curves), geometry)
    return geometry


class LocalFilters:
    """A convolutional layer with fixed random weights, over the local geometry of curves.

    It assumes no particular measure. The inputs are standardised on a sample of `curves`.
    """

    def __init__(self, curves: NDArray[Any], rng: np.random.Generator) -> None:
        sample = curves[:: max(1, len(curves) // 100)]
        beads = np.concatenate([compute_local_geometry(curve[None])[0] for curve in sample])
        self._mean, self._deviation = beads.mean(axis=0), beads.std(axis=0) + 1e-6
        shape = _FILTER_LENGTH * beads.shape[1], _FILTER_COUNT
        # Sparse filters give some outputs to each small combination of coordinates.
        is_connected = rng.random(shape) < _INPUTS_PER_FILTER / shape[0]
        self._weights = (rng.normal(0, 0.5, shape) * is_connected).astype(np.float32)
        self._thresholds = rng.normal(0, 0.7, _FILTER_COUNT).astype(np.float32)

    def pool_responses(self, curves: Floats) -> Floats:
        """Average the internal coordinates and the filters' ReLU responses along each curve."""
        geometry = ((compute_local_geometry(curves) - self._mean) / self._deviation).astype("f4")
        windows = np.dstack([np.roll(geometry, lag, axis=1) for lag in range(_FILTER_LENGTH)])
        responses = np.maximum(windows @ self._weights, self._thresholds)
        means = np.hstack([geometry.mean(axis=1), responses.mean(axis=1)], dtype=np.float64)
        # A constant output differs between curves by rounding alone, which a model would amplify.
        return means.round(4)


@kernel
def _fill_local_geometry(curves: Floats, geometry: Floats) -> None:
    beads = curves.shape[1]
    tangents, normals = np.empty((beads, 3)), np.empty((beads, 3))
    for index in range(len(curves)):
        curve, channels, contour_length = curves[index], geometry[index], 0.0
        for level, stride in enumerate(_STRIDES):
            following = np.roll(np.arange(beads), -stride)
            for bead in range(beads):
                chord = subtract(get_point(curve, following[bead]), get_point(curve, bead))
                set_point(tangents, bead, _get_direction(chord))
                channels[bead, 4 * level] = norm(chord)
                contour_length += norm(chord) * (stride == 1)
            for bead in range(beads):
                tangent, after = get_point(tangents, bead), get_point(tangents, following[bead])
                set_point(normals, bead, _get_direction(cross(tangent, after)))
                channels[bead, 4 * level] *= beads / contour_length
                channels[bead, 4 * level + 1] = dot(tangent, after)
            for bead in range(beads):
                normal, after = get_point(normals, bead), get_point(normals, following[bead])
                axis = get_point(tangents, following[bead])
                channels[bead, 4 * level + 2] = dot(normal, after)
                channels[bead, 4 * level + 3] = dot(cross(normal, after), axis)


@inline
def _get_direction(vector: Vector) -> Vector:
    """Normalise `vector`. The direction of a zero vector is zero."""
    return scale(vector, 1 / max(norm(vector), 1e-30))
