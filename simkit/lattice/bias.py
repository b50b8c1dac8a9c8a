"""The bias energy of a walk as a function of its polygon's features, and the Wang-Landau update."""

import math
from typing import NamedTuple

import numpy as np

from simkit.arrays import Floats, Ints
from simkit.jit import hot_inline

# The features that a walk can track, in the order of `Values`.
WRITHE, ACN, ENTANGLEMENT, RG, CUSTOM = range(5)
AXES = 3
# The built-in features, then one custom feature per axis.
type Values = tuple[float, float, float, float, float, float, float]
type GridPosition = tuple[float, float, float]


class Bias(NamedTuple):
    """A grid of bins over up to three features. Along an axis, bin k spans positions k to k + 1.

    The energy is ln g, interpolated between the bin centres, plus a harmonic restraint per axis
    that acts outside `free_range`. If g is the density of states, all bins are visited equally.
    """

    features: Ints  # per axis in use: its index among the values
    origin: Floats  # per axis: the feature value at position 0
    width: Floats  # per axis: the bin width
    log_density: Floats  # per bin: ln g
    visits: Ints  # per bin
    free_range: Floats  # per axis: the lowest and highest position without a restraint force
    spring: Floats  # per axis: in kT per bin²
    increment: float  # ln f, which each visit adds to ln g
    contact_distance: float  # the entanglement feature's maximum distance, in edges
    separation: int  # the entanglement feature's minimum contour separation, in edges


def create_empty_bias() -> Bias:
    ones, grid = np.ones(AXES), np.zeros((1,) * AXES)
    visits = grid.astype(np.int64)
    return Bias(
        np.zeros(0, np.int64), ones, ones, grid, visits, np.zeros((AXES, 2)), ones, 0.0, 0.0, 1
    )


@hot_inline
def _compute_grid_coordinate(bias: Bias, values: Values, axis: int) -> float:
    if axis >= len(bias.features):
        return 0.0
    return (values[bias.features[axis]] - bias.origin[axis]) / bias.width[axis]


@hot_inline
def locate_in_grid(bias: Bias, values: Values) -> GridPosition:
    return (
        _compute_grid_coordinate(bias, values, 0),
        _compute_grid_coordinate(bias, values, 1),
        _compute_grid_coordinate(bias, values, 2),
    )


@hot_inline
def _find_adjacent_bins(position: float, bin_count: int) -> tuple[int, int, float]:
    """Find the two bins around `position`, and its fractional offset between their centres."""
    centred = min(max(position, 0.0), bin_count) - 0.5
    lower = max(min(int(centred), bin_count - 2), 0)
    return lower, min(lower + 1, bin_count - 1), centred - lower


@hot_inline
def _interpolate(first: float, second: float, fraction: float) -> float:
    return first + fraction * (second - first)


@hot_inline
def compute_bias_energy(bias: Bias, position: GridPosition) -> float:
    grid = bias.log_density
    i, next_i, u = _find_adjacent_bins(position[0], grid.shape[0])
    j, next_j, v = _find_adjacent_bins(position[1], grid.shape[1])
    k, next_k, w = _find_adjacent_bins(position[2], grid.shape[2])
    total = 0.0
    for layer, fraction in ((k, 1 - w), (next_k, w)):
        near = _interpolate(grid[i, j, layer], grid[next_i, j, layer], u)
        far = _interpolate(grid[i, next_j, layer], grid[next_i, next_j, layer], u)
        total += fraction * _interpolate(near, far, v)
    for axis in range(AXES):
        excess = max(
            bias.free_range[axis, 0] - position[axis],
            position[axis] - bias.free_range[axis, 1],
            0.0,
        )
        total += bias.spring[axis] * excess**2 / 2
    return total


@hot_inline
def record_visit(bias: Bias, position: GridPosition) -> None:
    """Count a visit to the bin at `position` and raise its ln g (Wang and Landau 2001)."""
    i, j, k = math.floor(position[0]), math.floor(position[1]), math.floor(position[2])
    rows, columns, layers = bias.visits.shape
    if 0 <= i < rows and 0 <= j < columns and 0 <= k < layers:
        bias.visits[i, j, k] += 1
        bias.log_density[i, j, k] += bias.increment
