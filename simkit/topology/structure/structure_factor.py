"""The structure factor S(q) = |Σⱼ exp(i q·rⱼ)|² / N, averaged in shells of |q|.

In a periodic box, q runs over the reciprocal lattice of the periodic edges, and ±q count once.
Without one, S is Debye's isotropic sum at the centre of each shell or, for many beads, the mean
over the reciprocal lattice of a cube twice the size of the system, which resolves all features.
"""

import math
from typing import NamedTuple

import numpy as np

from simkit.arrays import Floats, Ints
from simkit.frame import Box
from simkit.jit import inline, kernel
from simkit.topology.structure.debye import sum_debye_terms
from simkit.topology.structure.density_modes import (
    choose_grid_shape,
    sum_mode_power,
    transform_density,
)
from simkit.topology.structure.groups import ChainGroup

# The FFT needs 8 bytes per grid point. A melt has about 75 points per bead up to q = 10 / σ.
_MAX_GRID_POINT_COUNT = 150_000_000
_MAX_GRID_POINTS_PER_BEAD = 1_500
# Where the grid would be larger, each shell is sampled in this many directions.
_DIRECTION_COUNT = 96
_MAX_DEBYE_BEAD_COUNT = 10_000


class ShellAverages(NamedTuple):
    """For each shell: the mean |q|, the mean S, its standard error and the wave vector count.

    The first three are NaN where there are too few wave vectors.
    """

    q: Floats
    value: Floats
    error: Floats
    wavevector_count: Ints


def compute_structure_factor(
    positions: Floats, box: Box | None, q_max: float, shell_count: int, threads: int | None = None
) -> ShellAverages:
    """Average S(q) in `shell_count` shells of equal width from 0 to `q_max`, without q = 0."""
    width = q_max / shell_count
    centres = (np.arange(shell_count) + 0.5) * width
    is_isolated = box is None or not box.periodic.any()
    if is_isolated and len(positions) <= _MAX_DEBYE_BEAD_COUNT:
        group = ChainGroup(positions, np.zeros(1, np.int64), len(positions), False)
        values = sum_debye_terms(group, centres, threads)[0] / len(positions)
        return ShellAverages(centres, values, np.nan * values, np.ones(shell_count, np.int64))
    if box is None or is_isolated:
        box = Box(max(2 * float(np.ptp(positions, axis=0).max()), 2 * math.tau / q_max))
    # The rows are the reciprocal edges. They span the plane or line of the periodic edges.
    reciprocal = 2 * np.pi * np.linalg.pinv(box.vectors * box.periodic[:, None]).T.copy()
    if box.periodic.all():
        fractions = box.make_fractional(positions)
    else:
        fractions = np.ascontiguousarray(np.einsum("ij,kj->ik", positions, reciprocal / math.tau))
    max_indices = (q_max * box.lengths * box.periodic / (2 * np.pi)).astype(np.int64)
    moments = np.zeros((shell_count, 4))
    max_grid_size = min(_MAX_GRID_POINT_COUNT, _MAX_GRID_POINTS_PER_BEAD * len(positions) + 10**5)
    if math.prod(choose_grid_shape(np.minimum(max_indices, 10**6))) <= max_grid_size:
        modes, (a, b, c) = transform_density(fractions, max_indices, threads)
        _bin_grid_modes(modes, a, b, c, reciprocal, width, moments)
    else:
        indices = _sample_lattice_indices(centres, box)
        magnitudes = np.linalg.norm(np.einsum("ij,jk->ik", indices, reciprocal), axis=1)
        _bin_listed_modes(magnitudes, sum_mode_power(fractions, indices, threads), width, moments)
    count, q_sum, power_sum, square_sum = moments.T
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = power_sum / count
        variance = np.where(count > 1, (square_sum / count - mean**2).clip(0) / (count - 1), np.nan)
        value, error = mean / len(positions), np.sqrt(variance) / len(positions)
        return ShellAverages(q_sum / count, value, error, count.astype(np.int64))


def _sample_lattice_indices(radii: Floats, box: Box) -> Ints:
    """Find the distinct reciprocal lattice points nearest to evenly spread points at `radii`."""
    k = np.arange(_DIRECTION_COUNT) + 0.5
    height, azimuth = k / _DIRECTION_COUNT, math.pi * (3 - math.sqrt(5)) * k
    radius = np.sqrt(1 - height**2)
    directions = np.column_stack([radius * np.cos(azimuth), radius * np.sin(azimuth), height])
    edges = box.vectors * box.periodic[:, None]
    directions = directions @ np.linalg.pinv(edges) @ edges
    directions /= np.maximum(np.linalg.norm(directions, axis=1, keepdims=True), 1e-12)
    indices = np.rint(radii[:, None, None] * (directions @ edges.T) / math.tau).reshape(-1, 3)
    leading_sign = np.sign((np.sign(indices) * [1, 2, 4]).sum(axis=1, keepdims=True))
    return np.unique((leading_sign * indices).astype(np.int64), axis=0)


@inline
def _add_to_shell(q: float, power: float, width: float, moments: Floats) -> None:
    """Add one mode to its shell's count and sums of q, of the power and of its square."""
    shell = int(q / width)
    if q > 0 and shell < len(moments):
        moments[shell, 0] += 1
        moments[shell, 1] += q
        moments[shell, 2] += power
        moments[shell, 3] += power * power


@kernel
def _bin_listed_modes(magnitudes: Floats, power: Floats, width: float, moments: Floats) -> None:
    for mode in range(len(power)):
        _add_to_shell(magnitudes[mode], power[mode], width, moments)


@kernel
def _bin_grid_modes(
    modes: np.ndarray,
    factors_a: Floats,
    factors_b: Floats,
    factors_c: Floats,
    reciprocal: Floats,
    width: float,
    moments: Floats,
) -> None:
    """Add the modes of `transform_density` to their shells, one of each pair ±n."""
    squared_limit = (width * len(moments)) ** 2
    for a in range(1 - len(factors_a), len(factors_a)):
        for b in range(1 - len(factors_b), len(factors_b)):
            x = a * reciprocal[0, 0] + b * reciprocal[1, 0]
            y = a * reciprocal[0, 1] + b * reciprocal[1, 1]
            z = a * reciprocal[0, 2] + b * reciprocal[1, 2]
            factor = factors_a[abs(a)] * factors_b[abs(b)]
            for c in range(0 if b > 0 or (b == 0 and a > 0) else 1, len(factors_c)):
                squared = (x + c * reciprocal[2, 0]) ** 2 + (y + c * reciprocal[2, 1]) ** 2
                squared += (z + c * reciprocal[2, 2]) ** 2
                if squared < squared_limit:
                    mode = modes[a, b, c]
                    power = factor * factors_c[c] * (mode.real**2 + mode.imag**2)
                    _add_to_shell(math.sqrt(squared), power, width, moments)
