"""Invariant features that describe a ring as seen from a nearby point.

A bond `t`, at a distance `r` in the direction `u`, sweeps the arc c = u × t / r on the unit sphere.
The sum of c / r is the gradient of the solid angle, and its direction `n` approximates the normal
of the ring's surface. With the height μ = u·n and the turn c·n, each shell around the point sums

    c·n μᵏ and |c| μᵏ (k = 0 … 3),    (c·n) u,    c

which measure how much of the ring circles the point, on which side, and how far off centre. Radii
are in units of the distance d to the ring, where d⁻⁵ = Σ |t| / r⁶, since a minimal surface has no
scale of its own. The sign of the point's winding orients the ring, and cancels any mirror.
"""

import math
from typing import Any

import numpy as np

from simkit.arrays import Floats
from simkit.jit import fast_kernel, inline, kernel
from simkit.topology.geometry.vectors import (
    Vector,
    add,
    cross,
    dot,
    get_point,
    norm,
    scale,
    subtract,
)

_RADII = (1.8, 2.5, 3.5, 5.0, 7.0, 11.0)
_SHELLS, _POWERS = len(_RADII), 4
# The first rows of (c·n) u and of c among the terms that the shells sum.
_OFFSET = 2 * _POWERS
_ARC = _OFFSET + 3
_TERMS = _ARC + 3
_PER_SHELL = 2 * _POWERS + 5
#: The features of a point: the gradient's magnitude, and then those of each shell.
SHELL_FEATURE_COUNT = 1 + _SHELLS * _PER_SHELL
_LANES = 32
_float32: Any = np.float32
_ZERO, _ONE, _TINY = _float32(0), _float32(1), _float32(1e-11)


@inline
def get_column(rows: Floats, first: int, k: int) -> Vector:
    """Read vector `k` from three rows, the layout that vectorised loops need."""
    return rows[first, np.uintp(k)], rows[first + 1, np.uintp(k)], rows[first + 2, np.uintp(k)]


@inline
def set_column(rows: Floats, first: int, k: int, value: Vector) -> None:
    rows[first, np.uintp(k)], rows[first + 1, np.uintp(k)], rows[first + 2, np.uintp(k)] = value


@inline
def compute_shell_features(ring: Floats, origins: Floats, signs: Floats, features: Floats) -> None:
    """Fill a row of `features` for each of `origins`, whose windings have `signs`."""
    bonds, unit = _pack_bonds(ring)
    terms = np.empty((_TERMS, bonds.shape[1]), np.float32)
    squares, window = np.empty(bonds.shape[1], np.float32), np.empty(bonds.shape[1], np.float32)
    moments = np.empty((_SHELLS, _TERMS), np.float32)
    for site in range(len(origins)):
        x, y, z = scale(get_point(origins, site), 1 / unit)
        origin = _float32(x), _float32(y), _float32(z)
        distance, gradient = _compute_arcs(bonds, origin, signs[site], terms, squares)
        features[site, 0] = distance * norm(gradient)
        normal = scale(gradient, _float32(1 / (norm(gradient) + _TINY)))
        _compute_terms(terms, normal)
        for shell in range(_SHELLS):
            _sum_within_radius(_RADII[shell] * distance, terms, squares, window, moments[shell])
        _compute_invariants(moments, normal, features[site, 1:])


@kernel
def _pack_bonds(ring: Floats) -> tuple[Floats, float]:
    """Return zero-padded midpoints and bond vectors in units of the mean bond, and that unit."""
    unit = 0.0
    for k in range(len(ring)):
        unit += norm(subtract(get_point(ring, k), get_point(ring, k - 1))) / len(ring)
    bonds = np.zeros((6, (len(ring) + _LANES - 1) // _LANES * _LANES), np.float32)
    for k in range(len(ring)):
        set_column(bonds, 0, k, scale(add(get_point(ring, k), get_point(ring, k - 1)), 0.5 / unit))
        set_column(
            bonds, 3, k, scale(subtract(get_point(ring, k), get_point(ring, k - 1)), 1 / unit)
        )
    return bonds, unit


@fast_kernel
def _compute_arcs(
    bonds: Floats, origin: Vector, sign: float, terms: Floats, squares: Floats
) -> tuple[float, Vector]:
    """Store each bond's r², u and c; return the distance d and the gradient."""
    for k in range(len(squares)):
        gap = subtract(get_column(bonds, 0, k), origin)
        squares[k] = dot(gap, gap) + _TINY
    for axis in range(3):
        for k in range(len(squares)):
            terms[_OFFSET + axis, k] = (bonds[axis, k] - origin[axis]) / math.sqrt(squares[k])
    for axis in range(3):
        second, third = (axis + 1) % 3, (axis + 2) % 3
        u, v, out = terms[_OFFSET + second], terms[_OFFSET + third], terms[_ARC + axis]
        for k in range(len(squares)):
            swept = u[k] * bonds[3 + third, k] - v[k] * bonds[3 + second, k]
            out[k] = sign * swept / math.sqrt(squares[k])
    inverse_fifth_power = x = y = z = _ZERO
    for k in range(len(squares)):
        inverse, bond = _ONE / math.sqrt(squares[k]), get_column(bonds, 3, k)
        cube = inverse * inverse * inverse
        inverse_fifth_power += math.sqrt(dot(bond, bond)) * cube * cube
        x += terms[_ARC, k] * inverse
        y += terms[_ARC + 1, k] * inverse
        z += terms[_ARC + 2, k] * inverse
    return inverse_fifth_power**-0.2, (x, y, z)


@fast_kernel
def _compute_terms(terms: Floats, normal: Vector) -> None:
    """Compute all rows of `terms` from its rows of u and c."""
    count = terms.shape[1]
    heights = np.empty(count, np.float32)
    for k in range(count):
        heights[k] = dot(get_column(terms, _OFFSET, k), normal)
    for k in range(count):
        terms[0, k] = dot(get_column(terms, _ARC, k), normal)
    for k in range(count):
        terms[_POWERS, k] = norm(get_column(terms, _ARC, k))
    for row in range(1, _OFFSET + 3):
        if row >= _OFFSET:
            for k in range(count):
                terms[row, k] *= terms[0, k]
        elif row != _POWERS:
            for k in range(count):
                terms[row, k] = terms[row - 1, k] * heights[k]


@fast_kernel
def _sum_within_radius(
    radius: float, terms: Floats, squares: Floats, window: Floats, sums: Floats
) -> None:
    """Sum each row of terms, with a weight that falls smoothly to zero at the radius."""
    scale = _float32(1 / radius**2)
    for k in range(len(squares)):
        inside = max(_ONE - squares[k] * scale, _ZERO)
        window[k] = inside * inside
    for row in range(_TERMS):
        total = _ZERO
        for k in range(len(squares)):
            total += window[k] * terms[row, k]
        sums[row] = total


@kernel
def _compute_invariants(moments: Floats, normal: Vector, out: Floats) -> None:
    """Store each shell's scalars, and products of its and the previous shell's lateral vectors."""
    for shell in range(_SHELLS - 1, 0, -1):
        for row in range(_TERMS):
            moments[shell, row] -= moments[shell - 1, row]
    inner_offset = inner_arc = (_ZERO, _ZERO, _ZERO)
    for shell in range(_SHELLS):
        sums, first = moments[shell], shell * _PER_SHELL
        for row in range(_OFFSET):
            out[first + row] = sums[row]
        offset = cross(normal, (sums[_OFFSET], sums[_OFFSET + 1], sums[_OFFSET + 2]))
        arc = cross(normal, (sums[_ARC], sums[_ARC + 1], sums[_ARC + 2]))
        products = (
            dot(offset, offset),
            dot(arc, arc),
            dot(offset, arc),
            dot(offset, inner_offset),
            dot(arc, inner_arc),
        )
        for k, product in enumerate(products):
            # Approximately the signed square root, but smooth at zero.
            out[first + _OFFSET + k] = product / math.sqrt(abs(product) + 0.1)
        inner_offset, inner_arc = offset, arc
