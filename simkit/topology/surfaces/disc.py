"""The minimal surface of a ring: normalise its pose, triangulate, relax, and restore the pose."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from simkit.arrays import Floats, Ints
from simkit.errors import SimkitError
from simkit.frame import as_curve
from simkit.jit import kernel
from simkit.topology.geometry.vectors import add, compute_triangle_area, get_point, scale, set_point
from simkit.topology.surfaces.chords import find_least_area_chords
from simkit.topology.surfaces.pose import build_outline, compute_standard_pose
from simkit.topology.surfaces.relax import relax_disc

MAX_BEADS = 200_000


@dataclass(frozen=True, eq=False)
class Surface:
    """A triangulated disc.

    Attributes:
        vertices: Positions, shape (V, 3), in the ring's length unit. The boundary comes first, in
            the ring's order: its distinct points, and more along any side that was subdivided.
        triangles: Vertex indices, shape (T, 3), oriented like the ring, so that normals follow the
            right-hand rule.
        area: The total area, in the square of the ring's length unit.
    """

    vertices: Floats
    triangles: Ints
    area: float

    def __repr__(self) -> str:
        sizes = f"{len(self.vertices)} vertices, {len(self.triangles)} triangles"
        return f"<Surface: {sizes}, area {self.area:.6g}>"


def minimal_surface(ring: ArrayLike) -> Surface:
    """Compute the disc of least area whose boundary is a ring. The disc may intersect itself.

    Args:
        ring: Vertex positions, shape (N, 3), in any length unit.

    Returns:
        The triangulated disc and its area.

    Raises:
        SimkitError: If `ring` is invalid, has over 200,000 points, or all its points coincide.
    """
    ring = as_curve(ring, name="the ring")
    surface = Surface(*compute_least_area_disc(ring))
    if np.isnan(surface.area):
        raise describe_invalid_ring(ring)
    return surface


def describe_invalid_ring(ring: Floats) -> SimkitError:
    """Build the error that explains why `compute_least_area_disc` rejected `ring`."""
    if len(ring) > MAX_BEADS:
        return SimkitError(
            f"a ring has {len(ring):,} beads; the limit for surfaces is {MAX_BEADS:,}"
        )
    return SimkitError(f"all points of a ring are at {ring[0].tolist()}: it spans no surface")


@kernel
def compute_least_area_disc(ring: Floats) -> tuple[Floats, Ints, float]:
    """Compute the vertices, triangles and area of a ring's disc. The area is NaN if invalid."""
    boundary, bond = build_outline(ring)
    if len(ring) > MAX_BEADS or not bond > 0:
        return boundary, np.empty((0, 3), np.int64), np.nan
    posed, order, pose = compute_standard_pose(boundary, bond)
    low, high = find_least_area_chords(posed)
    points, corners = relax_disc(posed, low, high)
    return _restore_pose(points, corners, boundary, order, pose)


@kernel
def _restore_pose(
    points: Floats, corners: Ints, boundary: Floats, order: Ints, pose: Floats
) -> tuple[Floats, Ints, float]:
    n = len(boundary)
    vertices = np.empty_like(points)
    for k in range(n):
        set_point(vertices, k, get_point(boundary, k))
    for k in range(n, len(points)):
        offset = (0.0, 0.0, 0.0)
        for axis in range(3):
            offset = add(offset, scale(get_point(pose, axis), points[k, axis]))
        set_point(vertices, k, add(get_point(pose, 3), offset))
    is_forward = order[1] == (order[0] + 1) % n
    triangles = np.empty((len(corners) // 3, 3), np.int64)
    area = 0.0
    for t in range(len(triangles)):
        for side in range(3):
            corner = corners[3 * t + (side if is_forward else 2 - side)]
            triangles[t, side] = order[corner] if corner < n else corner
        i, j, k = triangles[t, 0], triangles[t, 1], triangles[t, 2]
        area += compute_triangle_area(
            get_point(vertices, i), get_point(vertices, j), get_point(vertices, k)
        )
    return vertices, triangles, area
