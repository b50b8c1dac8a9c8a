"""Debye's isotropic scattering sum, Σᵢⱼ sin(q rᵢⱼ) / (q rᵢⱼ), from a histogram of distances.

Each distance is shared between two adjacent grid points, which interpolates sin(qr) / qr linearly.
With q δ ≤ 0.04 for the grid spacing δ, the error of each term is below 10⁻⁴.
"""

import math

import numpy as np

from simkit.arrays import Floats, Ints
from simkit.errors import SimkitError
from simkit.jit import fast_kernel, kernel
from simkit.topology.structure.groups import ChainGroup

#: The time is quadratic in the beads of one chain: about five seconds at this length.
MAX_DEBYE_BEAD_COUNT = 100_000
_MAX_PHASE_STEP = 0.04
_MAX_BIN_COUNT = 4_000_000
# One 64-bit integer per bin holds the pair count in its high bits, and the sum of the distances'
# fractional parts, in units of 1/256 of a bin, in its low bits. A pair then costs one addition.
_FRACTION_BITS, _COUNT_SHIFT = 8, 36
_MAX_PENDING_PAIR_COUNT = 2**26


def sum_debye_terms(group: ChainGroup, q: Floats, threads: int | None = None) -> Floats:
    """Sum sin(q r) / (q r) over all ordered pairs within each chain; shape (batches, len(q)).

    Raises:
        SimkitError: If the chains are too long, or too large for the highest of `q`.
    """
    positions, _, length, _ = group
    if length > MAX_DEBYE_BEAD_COUNT:
        raise SimkitError(
            f"the Debye sum is limited to {MAX_DEBYE_BEAD_COUNT:,} beads, not {length:,}; "
            "select the other tables with `quantities=`"
        )
    extent = _bound_chain_diameter(positions, group.starts, length)
    # At least 100 bins resolve the chain, so that the Guinier regime is accurate too.
    spacing = _MAX_PHASE_STEP / max(float(q.max()), 100 * _MAX_PHASE_STEP / max(extent, 1e-300))
    if (bin_count := int(extent / spacing) + 3) > _MAX_BIN_COUNT:
        raise SimkitError(
            f"q = {q.max():g} is too high for a chain up to {extent:.3g} across: their product "
            f"is limited to {_MAX_BIN_COUNT * _MAX_PHASE_STEP:,.0f}; lower `q_max=`"
        )

    def sum_batch(starts: Ints) -> Floats:
        weights = _histogram_distances(positions, starts, length, spacing, bin_count)
        return len(starts) * length + 2 * _sum_sinc_series(weights, q * spacing)

    return group.map_batches(sum_batch, threads)


@kernel
def _bound_chain_diameter(positions: Floats, starts: Ints, length: int) -> float:
    """Return twice the largest distance of a bead from the first bead of its chain."""
    largest = 0.0
    for start in starts:
        for i in range(start, start + length):
            squared = 0.0
            for axis in range(3):
                squared += (positions[i, axis] - positions[start, axis]) ** 2
            largest = max(largest, squared)
    return 2 * math.sqrt(largest)


@fast_kernel
def _histogram_distances(
    positions: Floats, starts: Ints, length: int, spacing: float, bin_count: int
) -> Floats:
    """Return the weight at each multiple of `spacing` of the chains' pairs i < j."""
    packed, weights = np.zeros(bin_count, np.int64), np.zeros(bin_count + 1)
    beads, distances = np.empty((3, length), np.float32), np.empty(length, np.int32)
    scale, pending_count = 2**_FRACTION_BITS / spacing, 0
    for start in starts:
        for i in range(length):
            for axis in range(3):
                beads[axis, i] = (positions[start + i, axis] - positions[start, axis]) * scale
        for i in range(length):
            x, y, z = beads[0, i], beads[1, i], beads[2, i]
            for j in range(i):
                dx, dy, dz = beads[0, j] - x, beads[1, j] - y, beads[2, j] - z
                distances[j] = np.int32(np.sqrt(dx * dx + dy * dy + dz * dz) + np.float32(0.5))
            for j in range(i):
                fraction = distances[j] & (2**_FRACTION_BITS - 1)
                packed[np.uint64(distances[j] >> _FRACTION_BITS)] += 2**_COUNT_SHIFT + fraction
            pending_count += i
            if pending_count > _MAX_PENDING_PAIR_COUNT:
                _unpack_histogram(packed, weights)
                pending_count = 0
    _unpack_histogram(packed, weights)
    return weights


@fast_kernel
def _unpack_histogram(packed: Ints, weights: Floats) -> None:
    """Add the packed bins to the weights of their two end points, and reset them."""
    for k in range(len(packed)):
        upper_weight = (packed[k] & (2**_COUNT_SHIFT - 1)) / 2**_FRACTION_BITS
        weights[k] += (packed[k] >> _COUNT_SHIFT) - upper_weight
        weights[k + 1] += upper_weight
        packed[k] = 0


@kernel
def _sum_sinc_series(weights: Floats, angles: Floats) -> Floats:
    """Compute Σₖ weights[k] sin(kθ) / (kθ) for each angle θ, with no sine in the inner loop.

    This is Clenshaw's recurrence in Reinsch's form, which is stable for small θ.
    """
    factors = -4 * np.sin(angles / 2) ** 2
    values, differences = np.zeros(len(angles)), np.zeros(len(angles))
    last = len(weights) - 1
    while last > 0 and weights[last] == 0:
        last -= 1
    for k in range(last, 0, -1):
        coefficient = weights[k] / k
        for j in range(len(angles)):
            differences[j] += coefficient + factors[j] * values[j]
            values[j] += differences[j]
    return weights[0] + values * np.sinc(angles / np.pi)
