"""Identification of the knots of closed curves."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, pairwise

import numpy as np
from numpy.typing import ArrayLike

from simkit.arrays import Floats, Ints
from simkit.errors import SimkitError
from simkit.frame.curve import FLOAT32_POINT_TOLERANCE, as_curve
from simkit.frame.frame import Frame
from simkit.jit import kernel
from simkit.parallel import map_ranges
from simkit.topology.knots.diagram import Diagram, LimitReached
from simkit.topology.knots.factorise import TOUCHING, compute_factor_codes
from simkit.topology.knots.knot import Knot
from simkit.topology.knots.naming import identify_factor
from simkit.topology.knots.projection import DEGENERATE, MAX_CROSSINGS, PROJECTED

# The time for the determinant grows nearly as the cube of a factor's crossings.
MAX_FACTOR_CROSSINGS = 10_000
# The number of sweeps without a reduction after which diagram simplification stops.
MAX_STALLED_SWEEPS = 50
_POINTS_PER_THREAD = 2000


def identify_knot(curve: ArrayLike) -> Knot:
    """Identify the knot type of a closed curve.

    Args:
        curve: Vertex positions, shape (N, 3), in any length unit. The last vertex is bonded to the
            first, and may repeat it.

    Returns:
        The knot's name, chirality and exact invariants.

    Raises:
        SimkitError: If `curve` is not a finite (N, 3) array, or intersects itself.
        LimitReached: If the projection has over 300,000 crossings, or a simplified factor has over
            10,000.
    """
    return identify_validated_curve(as_curve(curve), "the curve")


def identify_knots(curves: Iterable[ArrayLike], threads: int | None = None) -> list[Knot]:
    """Identify the knot type of each of several closed curves, in parallel.

    Args:
        curves: Curves of shape (N, 3), where N may vary, or one array of shape (M, N, 3).
        threads: The number of threads. Default: all available cores.

    Returns:
        One `Knot` per curve, in the input order.

    Raises:
        SimkitError: If a curve is not a finite (N, 3) array, or intersects itself.
        LimitReached: If a curve exceeds the crossing limits of `identify_knot`.
    """
    positions, offsets = _pack_curves(curves)
    return _identify_packed(positions, offsets, "curve", range(len(offsets) - 1), threads)


def identify_rings(frame: Frame, threads: int | None = None) -> list[Knot]:
    return _identify_packed(frame.positions, frame.offsets, "ring", frame.ids.tolist(), threads)


def _pack_curves(curves: Iterable[ArrayLike]) -> tuple[Floats, Ints]:
    if not isinstance(curves, Iterable):
        raise SimkitError(
            f"identify_knots takes a list of curves, such as frame.rings, not {curves!r}"
        )
    # Validate a 3-D array in one pass, unless a curve is invalid or may repeat its first point.
    if isinstance(curves, np.ndarray) and curves.shape[2:] == (3,) and curves.shape[1] >= 3:
        with suppress(SimkitError):
            positions = as_curve(curves.reshape(-1, 3), closed=False)
            first, second, last = (positions.reshape(curves.shape)[:, k] for k in (0, 1, -1))
            gaps, bonds = abs(last - first).max(axis=1), abs(second - first).max(axis=1)
            if (gaps > FLOAT32_POINT_TOLERANCE * bonds).all():
                return positions, curves.shape[1] * np.arange(len(curves) + 1)
    validated = [as_curve(curve, name=f"curve {index}") for index, curve in enumerate(curves)]
    return np.concatenate([np.empty((0, 3)), *validated]), np.cumsum([0, *map(len, validated)])


def identify_validated_curve(curve: Floats, name: str) -> Knot:
    outcome, code, _ = compute_factor_codes(curve, len(curve), MAX_STALLED_SWEEPS)
    if outcome == TOUCHING:
        one, other = sorted(code.tolist())
        raise SimkitError(
            f"{name} passes through itself, so it has no knot type: the segments that start at "
            f"points {one} and {other} (counted from 0) touch"
        )
    check_projection_outcome(outcome, name)
    return identify_gauss_code(code.tobytes())


def _identify_packed(
    positions: Floats, offsets: Ints, noun: str, ids: Sequence[int], threads: int | None
) -> list[Knot]:
    """Identify each `positions[offsets[k]:offsets[k + 1]]`, named `noun ids[k]` in errors."""

    def identify_range(start: int, stop: int) -> list[Knot]:
        codes, stops = _compute_batch_codes(
            positions, offsets[start : stop + 1], MAX_STALLED_SWEEPS
        )
        if (failed := start + len(stops) - 1) < stop:
            identify_validated_curve(
                positions[offsets[failed] : offsets[failed + 1]], f"{noun} {ids[failed]}"
            )
        code_bytes = codes.tobytes()
        return [
            identify_gauss_code(code_bytes[a:b])
            for a, b in pairwise((codes.itemsize * stops).tolist())
        ]

    grain = 1 + _POINTS_PER_THREAD * len(ids) // max(len(positions), 1)
    return list(chain(*map_ranges(identify_range, len(ids), threads, grain)))


def check_projection_outcome(outcome: int, name: str) -> None:
    if outcome == DEGENERATE:
        raise SimkitError(f"{name} has strands whose crossing order is within the rounding error")
    if outcome != PROJECTED:
        raise LimitReached(
            f"{name} is too tangled: the limit is {MAX_CROSSINGS:,} crossings in its projection"
        )


@lru_cache(maxsize=1024)
def identify_gauss_code(code_bytes: bytes) -> Knot:
    """Identify a knot from its factors' concatenated Gauss codes. Cached, as simple knots recur."""
    code = np.frombuffer(code_bytes, np.int64)
    # Crossings are numbered by first visit, so a factor ends once each has been visited twice.
    is_factor_end = 2 * np.maximum.accumulate(code >> 2) + 1 == np.arange(len(code))
    stops = [0, *(np.flatnonzero(is_factor_end) + 1).tolist()]
    diagrams = [Diagram.from_codes(code[start:stop].tolist()) for start, stop in pairwise(stops)]
    if (
        largest := max((diagram.crossings for diagram in diagrams), default=0)
    ) > MAX_FACTOR_CROSSINGS:
        raise LimitReached(
            f"a curve is too tangled: {largest:,} crossings remain in one factor, and the limit "
            f"for exact invariants is {MAX_FACTOR_CROSSINGS:,}"
        )
    return Knot.from_factors(tuple(map(identify_factor, diagrams)))


@kernel
def _compute_batch_codes(
    positions: Floats, offsets: Ints, max_stalled_sweeps: int
) -> tuple[Ints, Ints]:
    """Return the curves' concatenated codes and their offsets, up to the first curve that fails."""
    codes, stops = np.empty(0, np.int64), np.full(len(offsets), 0, np.int64)
    for k in range(len(offsets) - 1):
        curve = positions[offsets[k] : offsets[k + 1]]
        outcome, code, _ = compute_factor_codes(curve, len(curve), max_stalled_sweeps)
        if outcome != PROJECTED:
            return codes, stops[: k + 1]
        stops[k + 1] = stops[k] + len(code)
        if stops[k + 1] > len(codes):
            previous_codes, codes = codes, np.empty(2 * stops[k + 1], np.int64)
            for index in range(stops[k]):
                codes[index] = previous_codes[index]
        for index in range(len(code)):
            codes[stops[k] + index] = code[index]
    return codes[: stops[-1]], stops
