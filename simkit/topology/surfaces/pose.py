"""A canonical pose for a ring, so that its surface depends only on its shape.

The area has many local minima, and which one a descent reaches can depend on the last bit. Each
ring is therefore renumbered, rotated and scaled by its own geometry, and then rounded. A copy that
is translated, mirrored, scaled, renumbered or reversed gives the minimiser identical input.
"""

import numpy as np

from simkit.arrays import Floats, Ints
from simkit.jit import inline, kernel
from simkit.topology.geometry.vectors import (
    Vector,
    add,
    cross,
    dot,
    get_point,
    norm,
    scale,
    set_point,
    subtract,
)

# Rounding steps per bond. The ring itself is not rounded in the finished surface.
_STEPS_PER_BOND = 4096.0
# A polygon of few sides is resolved as if it had this many bonds.
_MIN_BOND_COUNT = 48
# Not a ratio of lattice lengths, so that no lattice bond is exactly at the subdivision threshold.
_MAX_BOND_RATIO = 1.9137


@kernel
def build_outline(ring: Floats) -> tuple[Floats, float]:
    """Drop repeated points and subdivide long sides. Returns the points and the bond length."""
    lengths = np.empty(len(ring))
    perimeter, bond_count = 0.0, 0
    for k in range(len(ring)):
        lengths[k] = norm(subtract(get_point(ring, (k + 1) % len(ring)), get_point(ring, k)))
        perimeter += lengths[k]
        bond_count += lengths[k] > 0
    bond = perimeter / max(bond_count, _MIN_BOND_COUNT)
    points = np.empty((2 * len(ring) + _MIN_BOND_COUNT, 3))
    count = 0
    for k in range(len(ring)):
        side = subtract(get_point(ring, (k + 1) % len(ring)), get_point(ring, k))
        pieces = int(lengths[k] / (_MAX_BOND_RATIO * bond)) + 1 if lengths[k] > 0 else 0
        for piece in range(pieces):
            set_point(points, count, add(get_point(ring, k), scale(side, piece / pieces)))
            count += 1
    return points[:count], bond


@kernel
def compute_standard_pose(points: Floats, bond: float) -> tuple[Floats, Ints, Floats]:
    """Compute the posed points, their indices in `points`, and the pose.

    The pose's rows are three axes and the centre: `posed @ pose[:3] + pose[3]` inverts it.
    """
    n = len(points)
    offset = (0.0, 0.0, 0.0)
    for k in range(n):
        offset = add(offset, subtract(get_point(points, k), get_point(points, 0)))
    centre = add(get_point(points, 0), scale(offset, 1 / n))
    radii = np.empty(n)
    for k in range(n):
        radii[k] = _round_length(norm(subtract(get_point(points, k), centre)) / bond)
    order = _find_greatest_rotation(radii)
    posed = np.empty((n, 3))
    for k in range(n):
        set_point(posed, k, scale(subtract(get_point(points, order[k]), centre), 1 / bond))
    first = scale(get_point(posed, 0), 1 / norm(get_point(posed, 0)))
    third = _find_plane_normal(first, posed)
    second = cross(third, first)
    highest = 0.0
    for k in range(n):
        height = _round_length(dot(get_point(posed, k), third))
        highest = height if abs(height) > abs(highest) else highest
    axes = first, second, scale(third, -1.0 if highest < 0 else 1.0)
    pose = np.empty((4, 3))
    set_point(pose, 3, centre)
    for axis in range(3):
        set_point(pose, axis, scale(axes[axis], bond))
    for k in range(n):
        radial = get_point(posed, k)
        for axis in range(3):
            posed[k, axis] = _round_length(dot(radial, axes[axis]))
    return posed, order, pose


@inline
def _round_length(length: float) -> float:
    return np.rint(length * _STEPS_PER_BOND) / _STEPS_PER_BOND + 0.0


@inline
def _find_greatest_rotation(values: Floats) -> Ints:
    """Find the cyclic order of `values`, in either direction, that is lexicographically last."""
    n = len(values)
    orders = np.empty((2, n), np.int64)
    for direction in range(2):
        stride = n - 1 if direction else 1
        # Compare two starts; the smaller one eliminates every start in their common prefix.
        start, candidate, match_length = 0, 1, 0
        while candidate < n and match_length < n:
            difference = (
                values[(start + match_length) * stride % n]
                - values[(candidate + match_length) * stride % n]
            )
            if difference > 0:
                candidate += match_length + 1
            elif difference < 0:
                start, candidate = candidate, max(candidate, start + match_length) + 1
            match_length = match_length + 1 if difference == 0 else 0
        for k in range(n):
            orders[direction, k] = (start + k) * stride % n
    k = 0
    while k < n - 1 and values[orders[0, k]] == values[orders[1, k]]:
        k += 1
    return orders[0 if values[orders[0, k]] >= values[orders[1, k]] else 1]


@inline
def _find_plane_normal(axis: Vector, points: Floats) -> Vector:
    """Find the unit normal of the plane through `axis` and the point farthest from it."""
    normal = cross(axis, (1.0, 0.0, 0.0) if abs(axis[0]) < 0.5 else (0.0, 1.0, 0.0))
    farthest = 0.0
    for k in range(len(points)):
        moment = cross(axis, get_point(points, k))
        if _round_length(norm(moment)) > farthest:
            normal, farthest = moment, _round_length(norm(moment))
    return scale(normal, 1 / norm(normal))
