"""The second Vassiliev invariant as an integral over a curve's geometry.

In Chern-Simons theory v₂ = X + Y + 1/24 (Guadagnini, Martellini and Mintchev; Bar-Natan). X joins
four points of the curve by two crossed chords, and Y joins three to one point of space. The knot
paper keeps X alone. `identify_knot` gives the exact integer far faster than either.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy.special import spence

from simkit.arrays import Floats, concatenate_ranges
from simkit.errors import SimkitError
from simkit.frame.curve import as_curve, compute_edge_lengths, compute_edge_vectors
from simkit.jit import fast_kernel
from simkit.topology.gauss.writhe import writhe_matrix
from simkit.topology.geometry.vectors import add, cross, dot, get_point, norm, scale, subtract
from simkit.topology.knots.polygon import find_first_contact

MAX_SEGMENTS = 6000
MAX_EVALUATIONS = 10**10
_CONTACT_DISTANCE = 1e-10
_MAX_REFINEMENTS = 8
_REPLICA_COUNT = 8
_BLOCK_SIZE = 128


class V2Integral(NamedTuple):
    """The result of `v2_integral`.

    Attributes:
        value: The estimate of v₂, which is `chords` + `tripod` + 1/24.
        chords: The four-point term X.
        tripod: The three-point term Y.
        error: The Monte Carlo standard error of `tripod`.
    """

    value: float
    chords: float
    tripod: float
    error: float


def v2_from_writhe(curve: ArrayLike) -> float:
    """Estimate v₂ from the writhe matrix alone, as the knot paper does. This is not an invariant.

    Args:
        curve: Vertex positions, shape (N, 3), in any length unit.

    Returns:
        Σ ω(i, k) ω(j, l) over segments i < j < k < l, computed in O(N²) time.

    Raises:
        SimkitError: If `curve` is invalid or has over 6,000 points.
    """
    return sum_crossed_chords(
        writhe_matrix(_validate_length(as_curve(curve)), threads=1), tie_weight=0.0
    )


def v2_integral(curve: ArrayLike, tolerance: float = 0.05, seed: int = 0) -> V2Integral:
    """Integrate both terms of v₂ over a closed curve.

    Args:
        curve: Vertex positions, shape (N, 3), in any length unit.
        tolerance: The target standard error. The result tends to the exact v₂ as it falls.
        seed: The seed of the Monte Carlo integration of the three-point term.

    Returns:
        The estimate, its two terms and its standard error.

    Raises:
        SimkitError: If the curve is invalid or touches itself, or if `tolerance` is not positive or
            cannot be reached within the size limits.
    """
    if not 0 < tolerance < math.inf:
        raise SimkitError(f"`tolerance=` must be positive, not {tolerance}")
    points = normalise_curve(_validate_length(as_curve(curve)))
    check_embedded(points)
    chords = sum_crossed_chords(refine_curve(points, math.sqrt(tolerance))[1], tie_weight=0.5)
    tripod, error = _integrate_tripod(points, tolerance, np.random.default_rng(seed))
    tripod += _compute_corner_correction(points)
    return V2Integral(chords + tripod + 1 / 24, chords, tripod, error)


def sum_crossed_chords(matrix: Floats, tie_weight: float) -> float:
    """Sum ω(i, k) ω(j, l) over i ≤ j ≤ k ≤ l, weighting each equality by `tie_weight`."""
    upper = np.triu(matrix)
    before = upper.cumsum(axis=0) - (1 - tie_weight) * upper  # at (j, k): the sum over i
    after = upper.sum(axis=1, keepdims=True) - upper.cumsum(axis=1) + tie_weight * upper  # over l
    terms = before * after
    return float(np.triu(terms, 1).sum() + tie_weight * terms.trace())


def normalise_curve(curve: Floats) -> Floats:
    """Centre `curve`, drop its repeated points, and scale its mean bond length to 1."""
    lengths = compute_edge_lengths(curve)
    kept = lengths > 1e-9 * lengths.mean()
    if kept.sum() < 3:
        raise SimkitError(f"the curve has {kept.sum()} distinct points, but needs at least 3")
    return (curve[kept] - curve[kept].mean(axis=0)) / lengths[kept].mean()


def check_embedded(points: Floats) -> None:
    """Raise `SimkitError` if a normalised curve touches itself, and so has no knot type."""
    first_segment, second_segment = find_first_contact(
        points, np.roll(np.arange(len(points)), -1), _CONTACT_DISTANCE
    )
    if first_segment >= 0:
        raise SimkitError(
            f"the curve passes through itself: segments {first_segment} and {second_segment} touch"
        )


def refine_curve(
    curve: Floats, crossings: float, largest: float = math.inf, dtype: DTypeLike = np.float64
) -> tuple[Floats, Floats]:
    """Subdivide the segments of `curve`, and return the new polygon and its writhe matrix.

    No segment's Σ|ω| is much over `crossings`, since a matrix does not record the order in which
    two chords end on one segment. No |ω| is much over `largest`, since a chord with a large
    solid angle has no single direction.
    """
    matrix = writhe_matrix(_validate_length(curve), dtype=dtype, threads=1)
    for _ in range(_MAX_REFINEMENTS):
        sizes = np.abs(matrix)
        # A near contact stays sharp when cut, so a segment splits in at most three per pass.
        load = np.maximum(sizes.sum(axis=1) / crossings, np.minimum(sizes.max(axis=1) / largest, 3))
        if load.max() < 2:
            break
        pieces = np.maximum(np.ceil(load - 0.25), 1).astype(np.int64)
        _check_segment_count(pieces.sum())
        steps, along = compute_edge_vectors(curve) / pieces[:, None], concatenate_ranges(0, pieces)
        curve = curve.repeat(pieces, axis=0) + along[:, None] * steps.repeat(pieces, axis=0)
        matrix = writhe_matrix(curve, dtype=dtype, threads=1)
    return curve, matrix


def _validate_length(curve: Floats) -> Floats:
    _check_segment_count(len(curve))
    return curve


def _check_segment_count(count: int) -> None:
    if count > MAX_SEGMENTS:
        raise SimkitError(
            f"sums over chords are limited to {MAX_SEGMENTS:,} segments, but this curve needs "
            f"{count:,}: it is too long or too tangled for this accuracy"
        )


def _compute_corner_correction(curve: Floats) -> float:
    """Compute what Y gains when the corners are rounded, since the theorem needs a smooth curve.

    A corner that turns by θ adds (Li₂(sin² θ/2) − θ²/2) / 16π². This form was derived from, and is
    tested on, flat convex polygons, whose total Y must be −1/24.
    """
    tangents = compute_edge_vectors(curve) / compute_edge_lengths(curve)[:, None]
    cosines = (tangents * np.roll(tangents, 1, axis=0)).sum(axis=1).clip(-1, 1)
    return float((spence((1 + cosines) / 2) - np.arccos(cosines) ** 2 / 2).sum() / (4 * np.pi) ** 2)


def _integrate_tripod(
    curve: Floats, tolerance: float, rng: np.random.Generator
) -> tuple[float, float]:
    """Integrate Y over the straight segments, with a standard error from shifted point sets."""
    shifts, sums = rng.random((_REPLICA_COUNT, len(curve), 3)), np.zeros(_REPLICA_COUNT)
    turn_count, next_turn_count = 0, max(8, 800 // len(curve))
    while _REPLICA_COUNT * next_turn_count * len(curve) ** 2 <= MAX_EVALUATIONS:
        sums += [_sum_tripod_samples(curve, shift, turn_count, next_turn_count) for shift in shifts]
        turn_count, next_turn_count = next_turn_count, next_turn_count * 3 // 2
        error = sums.std(ddof=1) / math.sqrt(_REPLICA_COUNT) / turn_count
        if error <= tolerance:
            return float(sums.mean() / turn_count), float(error)
    raise SimkitError(
        f"the three-point integral needs over {MAX_EVALUATIONS:.0e} evaluations: raise `tolerance=`"
    )


# Steps of 1/g, 1/g² and 1/g³, where g⁴ = g + 1, fill the unit cube evenly.
_SEQUENCE_STEPS = tuple(1.2207440846057595**-power for power in (1, 2, 3))


@fast_kernel
def _sample_point(curve: Floats, segment: int, shift: Floats, turn: int) -> tuple[float, ...]:
    """Sample a point with uniform τ, φ and √((σ − 1)/(σ + 1)) in a segment's spheroidal frame."""
    start, end = get_point(curve, segment), get_point(curve, (segment + 1) % len(curve))
    half = scale(subtract(end, start), 0.5)
    side = cross(half, (1.0, 0.0, 0.0) if abs(half[0]) < abs(half[1]) else (0.0, 1.0, 0.0))
    side = scale(side, 1 / norm(side))
    u = (shift[segment, 0] + turn * _SEQUENCE_STEPS[1]) % 1
    tau = 2 * ((shift[segment, 1] + turn * _SEQUENCE_STEPS[2]) % 1) - 1
    phi = 2 * math.pi * ((shift[segment, 2] + turn * _SEQUENCE_STEPS[0]) % 1)
    sigma = (1 + u * u) / (1 - u * u)
    outward = add(scale(side, norm(half) * math.cos(phi)), scale(cross(half, side), math.sin(phi)))
    radius = math.sqrt((sigma * sigma - 1) * (1 - tau * tau))
    return add(add(start, scale(half, 1 + sigma * tau)), scale(outward, radius))


@fast_kernel
def _sum_tripod_samples(curve: Floats, shift: Floats, first_turn: int, last_turn: int) -> float:
    """Sum one estimate of Y per turn, where a turn samples one point around each segment.

    Y = −∫ Σ Bᵢ · Bⱼ × Bₖ d³z over segments i < j < k, where Bᵢ(z) is the exact Biot-Savart field
    of segment i. Two parts of one segment have parallel fields, so they add nothing. Running sums
    make a point cost O(N), and the points' density has the fields' 1/r singularity.
    """
    n, total = len(curve), 0.0
    # A column for each point: its position, Σ Bᵢ, Σ Bᵢ × Bⱼ, the integrand, and the density.
    state = np.empty((11, _BLOCK_SIZE))
    for first in range(first_turn * n, last_turn * n, _BLOCK_SIZE):
        for p in range(_BLOCK_SIZE):
            position = _sample_point(curve, (first + p) % n, shift, (first + p) // n)
            for row in range(11):
                state[row, p] = position[row] if row < 3 else 0.0
        for segment in range(n):
            _add_segment(state.reshape(-1), curve, segment)
        for p in range(min(_BLOCK_SIZE, last_turn * n - first)):
            total += state[9, p] / state[10, p]
    return -total / (4 * math.pi) ** 3


@fast_kernel
def _add_segment(state: Floats, curve: Floats, segment: int) -> None:
    start, end = get_point(curve, segment), get_point(curve, (segment + 1) % len(curve))
    length = norm(subtract(end, start))
    for p in range(_BLOCK_SIZE):
        z = state[p], state[_BLOCK_SIZE + p], state[2 * _BLOCK_SIZE + p]
        singles = state[3 * _BLOCK_SIZE + p], state[4 * _BLOCK_SIZE + p], state[5 * _BLOCK_SIZE + p]
        pairs = state[6 * _BLOCK_SIZE + p], state[7 * _BLOCK_SIZE + p], state[8 * _BLOCK_SIZE + p]
        a, b = subtract(z, start), subtract(z, end)
        distance_sum, product = norm(a) + norm(b), norm(a) * norm(b)
        excess = max(distance_sum * distance_sum - length * length, 1e-14)  # L² (σ² − 1)
        common = 1 / (product * excess * (distance_sum + length))
        field = scale(cross(a, b), 2 * distance_sum * (distance_sum + length) * common)
        state[9 * _BLOCK_SIZE + p] += dot(pairs, field)
        state[10 * _BLOCK_SIZE + p] += length * math.sqrt(excess) * common / (2 * math.pi)
        pairs, singles = add(pairs, cross(singles, field)), add(singles, field)
        for axis in range(3):
            state[(3 + axis) * _BLOCK_SIZE + p] = singles[axis]
            state[(6 + axis) * _BLOCK_SIZE + p] = pairs[axis]
