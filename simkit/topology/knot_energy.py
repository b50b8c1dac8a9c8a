"""Relaxing a closed curve by self-repulsion, along a path on which no strands cross."""

import numpy as np
from numpy.typing import ArrayLike

from simkit.arrays import Floats
from simkit.errors import SimkitError
from simkit.frame.curve import as_curve, compute_edge_lengths
from simkit.jit import fast_kernel, inline
from simkit.topology.gauss.sums import get_vertex
from simkit.topology.geometry.segments import find_closest_approach
from simkit.topology.geometry.vectors import (
    Vector,
    add,
    compute_squared_distance,
    dot,
    get_point,
    norm,
    set_point,
    subtract,
)
from simkit.topology.v2 import check_embedded, normalise_curve

MAX_BEADS = 2000
_STIFFNESS = 20.0
_MOMENTUM = 0.9
# In one step, two segments may close this fraction of the distance between them.
_MAX_APPROACH_FRACTION = 0.7
# The relaxation ends when the energy falls by less than this fraction within the window of steps.
_CONVERGENCE_TOLERANCE, _CONVERGENCE_WINDOW = 1e-4, 50


def relaxation_path(curve: ArrayLike, frames: int = 20, steps: int = 3000) -> Floats:
    """Relax a closed curve by self-repulsion, without changing its knot type.

    The energy is Σ 1/d² over segments that share no vertex, where d is their least distance
    (Simon's energy, for equal bonds), plus springs that equalise the bonds. Every frame keeps the
    curve's centre and contour length. Repeated points are dropped.

    Args:
        curve: Vertex positions, shape (N, 3), in any length unit.
        frames: The number of shapes to return, the initial one included.
        steps: The maximum number of gradient descent steps.

    Returns:
        Shapes at equal distances along the descent path, shape (frames, N, 3).

    Raises:
        SimkitError: If the curve touches itself or does not have 4 to 2,000 distinct points, or if
            `frames` is under 2 or `steps` under 1.
    """
    original = as_curve(curve)
    start = normalise_curve(original)
    if frames < 2 or steps < 1:
        raise SimkitError(
            f"`frames=` must be at least 2 and `steps=` at least 1, not {frames} and {steps}"
        )
    if not 4 <= len(start) <= MAX_BEADS:
        raise SimkitError(f"the relaxation takes 4 to {MAX_BEADS} beads, not {len(start)}")
    check_embedded(start)
    shapes = np.array(_minimise_energy(start, steps))
    shapes *= (compute_edge_lengths(original).sum() / compute_edge_lengths(shapes).sum(axis=1))[
        :, None, None
    ]
    shapes += original.mean(axis=0) - shapes.mean(axis=1, keepdims=True)
    arc_lengths = np.linalg.norm(np.diff(shapes, axis=0, prepend=shapes[:1]), axis=(1, 2)).cumsum()
    return shapes[np.searchsorted(arc_lengths, np.linspace(0, arc_lengths[-1], frames))]


def _minimise_energy(curve: Floats, steps: int) -> list[Floats]:
    """Descend the gradient with momentum in the Sobolev metric, so that whole loops move."""
    n = len(curve)
    wavenumbers = 2 * np.sin(np.pi * np.arange(n // 2 + 1) / n)
    smoothing = (1 / (wavenumbers**2 + wavenumbers[1] ** 2))[:, None]
    inverse_squares, trial_inverse_squares = np.empty((2, n, n - 3))
    energy, gradient = compute_repulsion_energy(curve, inverse_squares)
    shapes, energies = [curve], [energy]
    move, rate = np.zeros((n, 3)), 1 / _STIFFNESS
    for _ in range(steps):
        descent = -np.fft.irfft(smoothing * np.fft.rfft(gradient, axis=0), n, axis=0)
        move = _MOMENTUM * move + rate * descent
        move *= compute_safe_step_fraction(move, inverse_squares)
        trial_energy, trial_gradient = compute_repulsion_energy(
            trial := shapes[-1] + move, trial_inverse_squares
        )
        if trial_energy >= energies[-1]:
            move, rate = 0 * move, rate / 2
            continue
        gradient, rate = trial_gradient, min(1.2 * rate, 1 / _STIFFNESS)
        inverse_squares, trial_inverse_squares = trial_inverse_squares, inverse_squares
        shapes.append(trial)
        energies.append(trial_energy)
        if (
            len(energies) > _CONVERGENCE_WINDOW
            and energies[-_CONVERGENCE_WINDOW] - trial_energy
            < _CONVERGENCE_TOLERANCE * trial_energy
        ):
            break
    return shapes


@fast_kernel
def compute_repulsion_energy(curve: Floats, inverse_squares: Floats) -> tuple[float, Floats]:
    """Compute the energy and gradient, and set `inverse_squares[i, k]` for segments i, i + 2 + k.

    Each pair is visited from both sides, since row sums vectorise and scattered sums do not.
    """
    n, ring = len(curve), _tile_components(curve)
    total, gradient = 0.0, np.zeros((n, 3))
    for i in range(n):
        a, b = _get_endpoints(ring, i)
        length = norm(subtract(b, a))
        total += _STIFFNESS / 2 * (length - 1) ** 2
        at_both_ends = at_end = (0.0, 0.0, 0.0)
        for k in range(n - 3):
            p, q = _get_endpoints(ring, i + 2 + k)
            along, gap = find_closest_approach(subtract(b, a), subtract(q, p), subtract(p, a))
            inverse = inverse_squares[i, k] = 1 / dot(gap, gap)
            total += inverse / 2
            at_both_ends = _add_scaled(at_both_ends, gap, 2 * inverse * inverse)
            at_end = _add_scaled(at_end, gap, 2 * inverse * inverse * along)
        at_end = _add_scaled(at_end, subtract(b, a), _STIFFNESS * (length - 1) / length)
        set_point(gradient, i, add(get_point(gradient, i), subtract(at_both_ends, at_end)))
        set_point(gradient, (i + 1) % n, add(get_point(gradient, (i + 1) % n), at_end))
    return total, gradient


@fast_kernel
def compute_safe_step_fraction(move: Floats, inverse_squares: Floats) -> float:
    """Compute the fraction of `move`, at most 1, within which no two segments can touch.

    The relative displacement of two segments' points is at most that of their endpoints.
    """
    n, ring = len(move), _tile_components(move)
    max_ratios = np.full(n // 2 - 1, _MAX_APPROACH_FRACTION**2)
    for i in range(n):
        a, b = _get_endpoints(ring, i)
        for k in range(len(max_ratios)):
            p, q = _get_endpoints(ring, i + 2 + k)
            from_a = max(compute_squared_distance(p, a), compute_squared_distance(q, a))
            from_b = max(compute_squared_distance(p, b), compute_squared_distance(q, b))
            max_ratios[k] = max(max_ratios[k], max(from_a, from_b) * inverse_squares[i, k])
    return _MAX_APPROACH_FRACTION / max_ratios.max() ** 0.5


@inline
def _tile_components(points: Floats) -> Floats:
    """Store `points` by component, twice in sequence, so that loops need no wraparound."""
    ring = np.empty((3, 2 * len(points)))
    for axis in range(3):
        for k in range(len(points)):
            ring[axis, k] = ring[axis, len(points) + k] = points[k, axis]
    return ring


@fast_kernel
def _get_endpoints(ring: Floats, segment: int) -> tuple[Vector, Vector]:
    return get_vertex(ring, np.uintp(segment)), get_vertex(ring, np.uintp(segment + 1))


@fast_kernel
def _add_scaled(total: Vector, term: Vector, factor: float) -> Vector:
    """Add `factor` times `term` to `total`. Unlike `add`, this allows a sum to be reordered."""
    return total[0] + factor * term[0], total[1] + factor * term[1], total[2] + factor * term[2]
