"""The compiled pipeline from points to the diagrams of a knot's factors and to its fingerprint."""

import numpy as np

from simkit.arrays import Floats, Ints
from simkit.jit import kernel
from simkit.topology.knots.alexander import PRIME, evaluate_alexander
from simkit.topology.knots.darts import trace_gauss_code
from simkit.topology.knots.polygon import (
    MIN_STICK_COUNT,
    drop_repeated_points,
    find_first_contact,
    normalise_polygon,
    reduce_polygon,
)
from simkit.topology.knots.projection import PROJECTED, project_polygon
from simkit.topology.knots.simplify import simplify_diagram
from simkit.topology.knots.vassiliev import compute_vassiliev_invariants

type Fingerprint = tuple[int, int, int, int]

UNKNOT: Fingerprint = (1, 1, 0, 0)
NO_KNOT: Fingerprint = (0, 0, 0, 0)
TOUCHING = -1

# Any number of high multiplicative order modulo PRIME is suitable.
_EVALUATION_POINT = 16807
_INVERSE_EVALUATION_POINT = pow(_EVALUATION_POINT, -1, PRIME)


@kernel
def compute_factor_codes(
    curve: Floats, first_ring_length: int, max_stalled_sweeps: int
) -> tuple[int, Ints, Ints]:
    """Return an outcome and, if it is PROJECTED, `trace_gauss_code` of the simplified factors.

    Points from index `first_ring_length` on form a second ring. If the outcome is TOUCHING, both
    arrays contain the start indices of the two intersecting segments.
    """
    scaled, tolerance = normalise_polygon(curve)
    points, successors, _ = drop_repeated_points(scaled, first_ring_length)
    points, successors = reduce_polygon(points, successors, tolerance)
    # Reduction preserves contacts, so the full curve is searched only to report their indices.
    if find_first_contact(points, successors, tolerance)[0] >= 0:
        full_points, full_successors, source_indices = drop_repeated_points(
            scaled, first_ring_length
        )
        one, other = find_first_contact(full_points, full_successors, tolerance)
        if one >= 0:
            ends = np.empty(2, np.int64)
            ends[0], ends[1] = source_indices[one], source_indices[other]
            return TOUCHING, ends, ends
    if len(points) < MIN_STICK_COUNT:
        return PROJECTED, successors[:0], successors[:0]
    outcome, mate, sign = project_polygon(points, successors)
    mate, sign = simplify_diagram(mate, sign, max_stalled_sweeps)
    code, stops = trace_gauss_code(mate, sign)
    return outcome, code, stops


@kernel
def knot_fingerprint(curve: Floats) -> Fingerprint:
    """Compute four exact invariants of a closed polygon, to check that its knot is unchanged.

    This function can be called from other numba kernels, and raises no error for invalid values.

    Args:
        curve: Vertex positions, a NumPy array of shape (N, 3) with floats or integers.

    Returns:
        The determinant, Δ(t) Δ(1/t) at a fixed t, v2 and v3. The first two are taken modulo 2³¹ −
        1, which leaves a determinant below 10⁹ unchanged. The unknot gives `UNKNOT`. A polygon that
        intersects itself, is not finite or cannot be projected gives `NO_KNOT`.
    """
    if len(curve) < 3 or curve.shape[1] != 3:
        return NO_KNOT
    points = np.empty((len(curve), 3))
    for index in range(len(curve)):
        for axis in range(3):
            points[index, axis] = curve[index, axis]
            if not abs(points[index, axis]) < np.inf:
                return NO_KNOT
    # Given a literal, numba would compile `compute_factor_codes` a second time.
    max_stalled_sweeps = int(np.int64(1))
    outcome, code, _ = compute_factor_codes(points, len(points), max_stalled_sweeps)
    if outcome != PROJECTED:
        return NO_KNOT
    return compute_code_fingerprint(code) if len(code) else UNKNOT


@kernel
def compute_code_fingerprint(code: Ints) -> Fingerprint:
    points = np.empty(3, np.int64)
    points[0], points[1], points[2] = PRIME - 1, _EVALUATION_POINT, _INVERSE_EVALUATION_POINT
    values = evaluate_alexander(code, points, np.full(3, PRIME, np.int64))
    v2, v3 = compute_vassiliev_invariants(code)
    return min(values[0], PRIME - values[0]), values[1] * values[2] % PRIME, v2, v3
