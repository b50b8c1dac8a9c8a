"""Bead positions relative to their chain's centre, and the Rouse modes of rings and linear chains.

For N beads, a ring has the complex modes X(p) = (1/N) Σₙ r(n) exp(−2πi p n / N) for p up to N/2. A
linear chain has the real modes X(p) = (1/N) Σₙ r(n) cos(π p (n + ½) / N) for p up to N − 1.
"""

from itertools import product

import numpy as np
from scipy import fft

from simkit.arrays import Floats, Ints
from simkit.jit import fast_kernel

# Coordinates are transformed in tiles of about this many values, which stay in the cache.
_TILE_SIZE = 120_000


@fast_kernel
def write_internal_coordinates(
    positions: Floats, starts: Ints, lengths: Ints, coordinates: Floats, centres: Floats
) -> None:
    """Write the chains `positions[start : start + length]` about their centres, end to end.

    `coordinates` has the shape (3, beads), and `centres` the shape (chains, 3).
    """
    first = 0
    for chain in range(len(starts)):
        count = lengths[chain]
        beads = positions[starts[chain] : starts[chain] + count].ravel()
        x0 = y0 = z0 = 0.0
        for i in range(count):
            x0, y0, z0 = x0 + beads[3 * i], y0 + beads[3 * i + 1], z0 + beads[3 * i + 2]
        x0, y0, z0 = x0 / count, y0 / count, z0 / count
        centres[chain, 0], centres[chain, 1], centres[chain, 2] = x0, y0, z0
        x, y, z = coordinates[0, first:], coordinates[1, first:], coordinates[2, first:]
        for i in range(count):
            x[i], y[i], z[i] = beads[3 * i] - x0, beads[3 * i + 1] - y0, beads[3 * i + 2] - z0
        first += count


def extract_rouse_modes(
    coordinates: Floats, closed: bool, batches: Ints, batch_count: int, selected_modes: Ints
) -> tuple[Floats, Floats]:
    """Transform `coordinates`, shape (frames, axes, chains, beads), to Rouse modes.

    Returns:
        The sums of |X(p)|² over the chains of each of their `batches`, shape (frames, batches,
        modes from p = 0). Also the `selected_modes`, shape (frames, modes, values), where the
        values are ordered by chain, by axis and, for a ring, by real and imaginary part.
    """
    frame_count, axis_count, chain_count, length = coordinates.shape
    part_count, mode_count = (2, length // 2 + 1) if closed else (1, length)
    squares = np.zeros((frame_count, batch_count, mode_count * part_count))
    shape = frame_count, len(selected_modes), chain_count, axis_count, part_count
    selected = np.empty(shape, coordinates.dtype)
    chain_step = min(max(_TILE_SIZE // (axis_count * length), 1), chain_count)
    frame_step = max(_TILE_SIZE // (axis_count * length * chain_step), 1)
    for start, first in product(
        range(0, frame_count, frame_step), range(0, chain_count, chain_step)
    ):
        frames = slice(start, start + frame_step)
        tile = coordinates[frames, :, first : first + chain_step]
        modes = fft.rfft(tile).view(tile.dtype) if closed else fft.dct(tile)
        _collect_modes(modes, first, batches, selected_modes, squares[frames], selected[frames])
    scale = part_count / (2 * length)  # SciPy's cosine transform includes a factor of 2.
    squares = squares[..., ::2] + squares[..., 1::2] if closed else squares
    selected *= scale
    return scale**2 * squares, selected.reshape(frame_count, len(selected_modes), -1)


@fast_kernel
def _collect_modes(
    modes: Floats,
    first_chain: int,
    batches: Ints,
    selected_modes: Ints,
    squares: Floats,
    selected: Floats,
) -> None:
    """Add the squares of one tile's modes to `squares`, and copy some of them to `selected`."""
    part_count = selected.shape[4]
    for frame in range(len(modes)):
        for row in range(modes.shape[2]):
            chain = first_chain + row
            totals = squares[frame, batches[chain]]
            for axis in range(modes.shape[1]):
                values = modes[frame, axis, row]
                for k in range(len(totals)):
                    totals[k] += values[k] * values[k]
                for column in range(len(selected_modes)):
                    index = selected_modes[column] * part_count
                    selected[frame, column, chain, axis, 0] = values[index]
                    selected[frame, column, chain, axis, -1] = values[index + part_count - 1]
