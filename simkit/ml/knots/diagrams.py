"""Contractions of the writhe matrix over chord diagrams, each in O(N²) by prefix sums.

A chord c joins two segments. It has a weight ω(c) and a direction u(c). The channels of degree l
are A(c) = ω(c) Yₗ(u(c)), with spherical harmonics such that Yₗ(u) · Yₗ(u') = Pₗ(u · u'). S(c) is
the sum of A over the chords that cross c, each pointing out of the arc that c cuts off.

No contraction is a knot invariant. None depends on the curve's position, size, orientation, first
vertex or direction.
"""

import math
from collections.abc import Iterable

import numpy as np

from simkit.arrays import Floats
from simkit.frame.curve import compute_edge_lengths, compute_edge_vectors
from simkit.jit import fast_kernel, hot_inline
from simkit.parallel import map_in_threads
from simkit.topology.gauss.sums import LANES, get_vertex
from simkit.topology.geometry.vectors import subtract
from simkit.topology.v2 import normalise_curve, refine_curve

DEGREE = 5
CROSSINGS_PER_SEGMENT, MAX_MATRIX_ENTRY = 0.3, 0.025
_DEGREES, _EVEN_DEGREES = range(DEGREE + 1), range(0, DEGREE + 1, 2)
#: A reflection preserves the contractions of two chords, and negates those of one or three.
EVEN_NAMES = [*(f"crossed_{d}" for d in _DEGREES), *(f"uncrossed_{d}" for d in _EVEN_DEGREES)]
ODD_NAMES = [
    "single",
    *(f"crossed_twice_{d}" for d in _DEGREES),
    *(f"chain_{d}" for d in _EVEN_DEGREES[1:]),
]
CONTRACTION_NAMES = [*EVEN_NAMES, *ODD_NAMES]
_ONE = np.float32(1)


def compute_contractions(curves: Iterable[Floats], threads: int | None = None) -> Floats:
    """Compute a row for each of `curves`, with a column for each of `CONTRACTION_NAMES`.

    single: Σ ω, the writhe. crossed_l and uncrossed_l: Σ A(c) · A(d) over such pairs of chords;
    for odd l, whose sign follows the first vertex, the mean over all starts. crossed_twice_l:
    Σ ω(c) |S(c)|². chain_l: Σ A(c) · S(c) S₀(c).
    """
    return np.reshape(
        map_in_threads(_contract_curve, curves, threads), (-1, len(CONTRACTION_NAMES))
    )


def _contract_curve(curve: Floats) -> Floats:
    points, omega = refine_curve(
        normalise_curve(curve), CROSSINGS_PER_SEGMENT, MAX_MATRIX_ENTRY, np.float32
    )
    bonds, lengths = compute_edge_vectors(points), compute_edge_lengths(points)
    # Midpoints, then contour fractions, padded so that loops can take whole vectors.
    coordinates = np.zeros((4, len(points) + LANES), np.float32)
    coordinates[:3, :-LANES] = (points + bonds / 2).T
    coordinates[3, :-LANES] = (lengths.cumsum() - lengths / 2) / lengths.sum()
    crossed, all_pairs, twice, chain = _contract_channels(
        omega, coordinates[:3], coordinates[3], DEGREE
    ).T
    return np.r_[crossed, (all_pairs - crossed)[::2], omega.sum(), twice, chain[2::2]]


@fast_kernel
def _contract_channels(omega: Floats, midpoints: Floats, contour: Floats, degree: int) -> Floats:
    """Compute for each degree the sums over crossed pairs and all pairs, Σ ω S² and Σ A S S₀.

    Chords (i, k) are visited by their gap k − i. Running sums then carry from one gap to the next,
    so that the loops along i vectorise and no matrix but ω is stored.
    """
    n, channel_count = len(omega), (degree + 1) ** 2
    tables, buffers = (
        np.zeros((5, channel_count, n + LANES), np.float32),
        np.zeros((5, n + LANES), np.float32),
    )
    channels, starting, ending, columns, rows = (
        tables[0],
        tables[1],
        tables[2],
        tables[3],
        tables[4],
    )
    inside, scalar, sums = buffers[3], buffers[4], np.zeros((degree + 1, 4))
    for gap in range(1, n):
        size = _fill_channels(channels, buffers, omega, midpoints, gap, degree)
        for c in range(channel_count):
            _add_values(starting[c], channels[c], size)
            _add_values(ending[c, gap:], channels[c], size)
    for c in range(channel_count):
        sums[int(math.sqrt(c)), 1] += (
            _accumulate_values(starting[c]) * _accumulate_values(ending[c]) / 2
        )
    for gap in range(1, n):
        size = _fill_channels(channels, buffers, omega, midpoints, gap, degree)
        for c in range(channel_count):
            _sum_enclosed_chords(inside, channels[c], columns[c, gap:], rows[c], size)
            if c == 0:
                for i in range(size):
                    scalar[i] = _sum_crossing_chords(starting[0], ending[0], inside, i, gap, _ONE)[
                        1
                    ]
            level = int(math.sqrt(c))
            sign = np.float32(-1 if level % 2 else 1)
            crossed = twice = chain = np.float32(0)
            for i in range(size):
                later, crossing = _sum_crossing_chords(starting[c], ending[c], inside, i, gap, sign)
                # For odd l, starts on two of a pair's four arcs negate it; this takes the mean.
                mean = (_ONE - sign) * (contour[i] + contour[np.uintp(i + gap)]) * crossing
                crossed += channels[c, i] * (later + mean)
                twice += channels[0, i] * crossing * crossing
                chain += channels[c, i] * crossing * scalar[i]
            sums[level, 0] += crossed
            sums[level, 2] += twice
            sums[level, 3] += chain
    return sums


@fast_kernel
def _fill_channels(
    channels: Floats, buffers: Floats, omega: Floats, midpoints: Floats, gap: int, degree: int
) -> int:
    """Write A for the chords of one `gap`, degree l from row l² on; return their padded count.

    Yₗ has the parts Re and Im of Qₗₘ(u_z) (u_x + i u_y)ᵐ, where Q follows Legendre's recurrence in
    Schmidt's norm.
    """
    ux, uy, uz, chords = buffers[0], buffers[1], buffers[2], len(omega) - gap
    size = (chords + LANES - 1) // LANES * LANES
    for i in range(size):
        x, y, z = subtract(get_vertex(midpoints, np.uintp(i + gap)), get_vertex(midpoints, i))
        scale = _ONE / math.sqrt(x * x + y * y + z * z + np.float32(1e-20))
        ux[i], uy[i], uz[i] = x * scale, y * scale, z * scale
    for i in range(size):
        channels[0, i] = omega[i, i + gap] if i < chords else 0
    for m in range(degree + 1):
        real, imaginary = (
            channels[_get_channel_index(m, m, 0)],
            channels[_get_channel_index(m, m, 1)],
        )
        if m == 1:
            for i in range(size):
                real[i], imaginary[i] = channels[0, i] * ux[i], channels[0, i] * uy[i]
        elif m:
            a, b = (
                channels[_get_channel_index(m - 1, m - 1, 0)],
                channels[_get_channel_index(m - 1, m - 1, 1)],
            )
            factor = np.float32(math.sqrt(1 - 0.5 / m))
            for i in range(size):
                x, y = factor * a[i], factor * b[i]
                real[i], imaginary[i] = x * ux[i] - y * uy[i], x * uy[i] + y * ux[i]
        for level in range(m + 1, degree + 1):
            scale = np.float32(1 / math.sqrt(level**2 - m**2))
            gain = np.float32(2 * level - 1) * scale
            loss = np.float32(math.sqrt((level - 1) ** 2 - m**2)) * scale
            for part in range(2 if m else 1):
                new, old = (
                    channels[_get_channel_index(level, m, part)],
                    channels[_get_channel_index(level - 1, m, part)],
                )
                older = channels[_get_channel_index(max(level - 2, m), m, part)]
                for i in range(size):
                    new[i] = gain * uz[i] * old[i] - loss * older[i]
    return size


@hot_inline
def _get_channel_index(level: int, m: int, part: int) -> int:
    return level**2 + 2 * m - part


@hot_inline
def _add_values(totals: Floats, values: Floats, size: int) -> None:
    for i in range(size):
        totals[i] += values[i]


@hot_inline
def _accumulate_values(values: Floats) -> float:
    """Replace each value by the sum up to it, in which it weighs ½ itself; return the total."""
    total = 0.0
    for i in range(len(values)):
        values[i], total = total + values[i] / 2, total + values[i]
    return total


@fast_kernel
def _sum_enclosed_chords(
    inside: Floats, channel: Floats, columns: Floats, rows: Floats, size: int
) -> None:
    """Sum over the chords (a, b) with i ≤ a and b ≤ k, where an equality weighs ½.

    `columns` and `rows` carry the sums over a > i at b = k, and over b < k, from smaller gaps.
    """
    half = np.float32(0.5)
    for i in range(size):
        column = columns[i] + half * channel[i]
        inside[i] = rows[i] + half * column
        columns[i] += channel[i]
        rows[i] += column


@fast_kernel
def _sum_crossing_chords(
    starting: Floats, ending: Floats, inside: Floats, i: int, gap: int, sign: np.float32
) -> tuple[np.float32, np.float32]:
    """Return the sum over the later chords that cross the chord (i, i + gap), and S."""
    k = np.uintp(i + gap)
    later = starting[k] - starting[i] - inside[i]
    return later, later + sign * (ending[k] - ending[i] - inside[i])
