"""Correlations along the contour of chains, by the Wiener-Khinchin theorem in O(N log N).

A ring is periodic, so its transform has its own length. A linear chain is padded with zeros. Power
spectra are summed within each batch of chains, so only one inverse transform per batch is needed.
"""

import math

import numpy as np
from scipy import fft

from simkit.arrays import Floats, Ints
from simkit.jit import fast_kernel
from simkit.parallel import map_in_threads
from simkit.topology.structure.groups import MAX_BATCH_COUNT, ChainGroup

# Chains are transformed in chunks of about this many beads, which stay in the processor's cache.
_CHUNK_BEAD_COUNT = 100_000


def sum_square_distances(group: ChainGroup, threads: int | None = None) -> Floats:
    """Sum |r(i + s) − r(i)|² over i and over each batch's chains; shape (batches, separations).

    With A(s) = Σ r(i)·r(i + s), the sum is 2 A(0) − 2 A(s) for a ring. For a linear chain the first
    s and the last s values of |r|² are subtracted as well.
    """
    # Single precision gives a ring's result to 10⁻⁷, since rounding changes each spectral component
    # by a small fraction. For a linear chain it would be amplified by the subtraction of |r|².
    products, squares = _correlate_signals(group, False, group.closed, threads)
    sums = 2 * (products[:, :1] - products)
    if not group.closed:
        sums[:, 1:] -= np.cumsum(squares + squares[:, ::-1], axis=1)[:, :-1]
    return sums


def sum_bond_cosines(group: ChainGroup, threads: int | None = None) -> tuple[Floats, Floats]:
    """Sum the cosines between bonds i and i + s, shape (batches, separations), and bond lengths.

    The sums run over i and over each batch's chains. A bond of length zero has cosines of zero.
    """
    products, lengths = _correlate_signals(group, True, True, threads)
    products[:, 0] = np.rint(products[:, 0])  # This is a count of bonds, plus rounding error.
    return products, lengths.sum(axis=1)


def _correlate_signals(
    group: ChainGroup, use_bonds: bool, single_precision: bool, threads: int | None
) -> tuple[Floats, Floats]:
    """Sum each batch's autocorrelations of unit bond vectors or of positions.

    The second array sums, at each contour index, the bond length or a linear chain's |r|².
    """
    positions, starts, length, closed = group
    count = length - (use_bonds and not closed)
    size = count if closed else fft.next_fast_len(2 * count - 1, real=True)
    dtype = np.float32 if single_precision else np.float64
    # A chunk has a whole number of chains per batch, so its chain k is in batch k % batch_count.
    chunk_size = MAX_BATCH_COUNT * math.ceil(_CHUNK_BEAD_COUNT / MAX_BATCH_COUNT / size)

    def transform_chunk(first: int) -> tuple[Floats, Floats]:
        chunk = starts[first : first + chunk_size]
        signals = (np.empty if closed else np.zeros)((len(chunk), 3, size), dtype)
        magnitudes = np.zeros((group.batch_count, count if use_bonds or not closed else 0))
        if use_bonds:
            _write_unit_bonds(positions, chunk, length, signals, magnitudes)
        else:
            _write_offsets(positions, chunk, length, signals, magnitudes)
        spectra = fft.rfft(signals, overwrite_x=True)
        return _sum_power(spectra.view(dtype), group.batch_count), magnitudes

    # The chunks, and so the rounding of their sum, do not depend on `threads`.
    chunk_starts = range(0, len(starts), chunk_size)
    parts = map_in_threads(transform_chunk, chunk_starts, threads if len(chunk_starts) > 2 else 1)
    power, magnitudes = parts[0]
    for other_power, other_magnitudes in parts[1:]:
        power += other_power
        magnitudes += other_magnitudes
    return fft.irfft(power, size)[:, : len(group.count_pairs(use_bonds))], magnitudes


@fast_kernel
def _write_offsets(
    positions: Floats, starts: Ints, count: int, signals: Floats, squares: Floats
) -> None:
    """Write each bead's offset from its chain's middle bead, and add its square to `squares`."""
    for chain, start in enumerate(starts):
        beads = positions[start : start + count].ravel()
        x, y, z = signals[chain, 0], signals[chain, 1], signals[chain, 2]
        x0, y0, z0 = beads[count // 2 * 3], beads[count // 2 * 3 + 1], beads[count // 2 * 3 + 2]
        for i in range(count):
            x[i], y[i], z[i] = beads[3 * i] - x0, beads[3 * i + 1] - y0, beads[3 * i + 2] - z0
        totals = squares[chain % len(squares)]
        for i in range(len(totals)):
            totals[i] += x[i] * x[i] + y[i] * y[i] + z[i] * z[i]


@fast_kernel
def _write_unit_bonds(
    positions: Floats, starts: Ints, length: int, signals: Floats, lengths: Floats
) -> None:
    """Write each chain's unit bond vectors, and add the bond lengths to its batch's row."""
    count = lengths.shape[1]
    for chain, start in enumerate(starts):
        beads = positions[start : start + length].ravel()
        x, y, z = signals[chain, 0], signals[chain, 1], signals[chain, 2]
        for i in range(length - 1):
            x[i] = beads[3 * i + 3] - beads[3 * i]
            y[i] = beads[3 * i + 4] - beads[3 * i + 1]
            z[i] = beads[3 * i + 5] - beads[3 * i + 2]
        if count == length:
            x[-1], y[-1], z[-1] = beads[0] - beads[-3], beads[1] - beads[-2], beads[2] - beads[-1]
        totals = lengths[chain % len(lengths)]
        for i in range(count):
            bond_length = np.sqrt(x[i] * x[i] + y[i] * y[i] + z[i] * z[i])
            inverse = np.float32(1) / max(bond_length, np.float32(1e-30))
            x[i], y[i], z[i] = x[i] * inverse, y[i] * inverse, z[i] * inverse
            totals[i] += bond_length


@fast_kernel
def _sum_power(spectra: Floats, batch_count: int) -> Floats:
    """Sum |X|² + |Y|² + |Z|² over each batch, from interleaved real and imaginary parts."""
    squares = np.zeros((batch_count, spectra.shape[2]))
    for chain in range(len(spectra)):
        x, y, z = spectra[chain, 0], spectra[chain, 1], spectra[chain, 2]
        totals = squares[chain % batch_count]
        for k in range(len(totals)):
            totals[k] += x[k] * x[k] + y[k] * y[k] + z[k] * z[k]
    power = np.empty((batch_count, spectra.shape[2] // 2))
    for batch in range(batch_count):
        for k in range(power.shape[1]):
            power[batch, k] = squares[batch, 2 * k] + squares[batch, 2 * k + 1]
    return power
