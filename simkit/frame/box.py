"""The periodic cell."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from simkit.arrays import Floats, Ints, as_float64_array
from simkit.errors import SimkitError
from simkit.jit import inline, kernel

# An angle further than this from 90° indicates radians, or box bounds passed as angles.
_MAX_TILT_DEGREES = 70


class Box:
    """An orthogonal or triclinic cell, periodic along any of its three edges.

    Args:
        cell: One length (a cube); three lengths; three lengths and three angles in degrees, as
            MDAnalysis gives them; or a (3, 3) matrix whose rows are the edge vectors. Lengths are
            in the unit of the coordinates.
        origin: The corner from which the edges start, a scalar or shape (3,).
        periodic: Whether each edge is periodic, a scalar or shape (3,).

    Attributes:
        vectors: The edge vectors as rows, shape (3, 3).
        origin: The corner of the cell, shape (3,).
        periodic: Whether each edge is periodic, shape (3,).

    Raises:
        SimkitError: If `cell` has another shape, is not finite or has no volume.
    """

    def __init__(
        self, cell: ArrayLike, origin: ArrayLike = 0.0, periodic: ArrayLike = True
    ) -> None:
        try:
            self.vectors = _build_edge_vectors(np.array(cell, dtype=np.float64, order="C"))
        except (TypeError, ValueError):
            raise SimkitError(
                "a box is 1 or 3 positive lengths, 3 lengths and 3 angles in degrees, or 3 edge "
                f"vectors; got {np.asarray(cell, dtype=object).tolist()}"
            ) from None
        try:
            self.origin = np.full(3, origin, np.float64)
            self.periodic = np.full(3, periodic, bool)
        except (TypeError, ValueError):
            raise SimkitError(
                f"a box's origin and periodic flags have 1 or 3 values; got {origin} and {periodic}"  # type: ignore[str-bytes-safe]
            ) from None
        if not (np.isfinite(self.vectors).all() and np.isfinite(self.origin).all()):
            raise SimkitError(
                f"the box has a NaN or infinite size or origin: edges {self.vectors.tolist()}, "
                f"origin {self.origin.tolist()}"
            )
        self._inverse = _invert_edge_matrix(self.vectors.tobytes())

    @property
    def periodic_inverse(self) -> Floats:
        """The inverse of `vectors`, with zero columns for non-periodic edges, shape (3, 3)."""
        return self._inverse * self.periodic

    @property
    def lengths(self) -> Floats:
        """The lengths of the three edges, shape (3,)."""
        return np.linalg.norm(self.vectors, axis=1)

    @property
    def volume(self) -> float:
        """The volume of the cell, in the cubed length unit."""
        return abs(float(np.linalg.det(self.vectors)))

    def make_fractional(self, displacements: ArrayLike) -> Floats:
        """Express displacements in units of the edge vectors.

        Args:
            displacements: Cartesian vectors, shape (..., 3). The origin is not subtracted.

        Returns:
            The coefficients of the three edge vectors, shape (..., 3).

        Raises:
            SimkitError: If the last axis does not have length 3.
        """
        return _transform_vectors(displacements, self._inverse)

    def compute_shifts(self, images: ArrayLike) -> Floats:
        """Compute the displacements to periodic images; the inverse of `make_fractional`.

        Args:
            images: Multiples of the three edge vectors, shape (..., 3).

        Returns:
            Cartesian vectors, shape (..., 3).

        Raises:
            SimkitError: If the last axis does not have length 3.
        """
        return _transform_vectors(images, self.vectors)

    def get_images(self, displacements: ArrayLike) -> Ints:
        """Round displacements to the nearest whole number of periods.

        Args:
            displacements: Cartesian vectors, shape (..., 3).

        Returns:
            Image indices, shape (..., 3); zero along non-periodic edges.

        Raises:
            SimkitError: If the last axis does not have length 3.
        """
        return np.rint(_transform_vectors(displacements, self.periodic_inverse)).astype(np.int64)

    def apply_minimum_image(self, displacements: ArrayLike) -> Floats:
        """Subtract the nearest whole number of periods from displacements.

        Args:
            displacements: Cartesian vectors, shape (..., 3).

        Returns:
            Equivalent vectors, shape (..., 3). Each is the shortest equivalent whenever that is
            under half the smallest width of the cell.

        Raises:
            SimkitError: If the last axis does not have length 3.
        """
        return np.asarray(displacements) - self.compute_shifts(self.get_images(displacements))

    def wrap(self, positions: ArrayLike) -> tuple[Floats, Ints]:
        """Move positions into the cell along its periodic edges.

        Args:
            positions: Cartesian positions, shape (..., 3).

        Returns:
            The wrapped positions and their image flags, both of shape (..., 3), such that
            `wrapped + box.compute_shifts(images)` equals `positions`.
        """
        offsets = np.asarray(positions) - self.origin
        images = np.floor(_transform_vectors(offsets, self.periodic_inverse))
        return np.asarray(positions) - self.compute_shifts(images), images.astype(np.int64)

    def __repr__(self) -> str:
        return (
            f"Box({self.vectors.tolist()}, origin={self.origin.tolist()}, "
            f"periodic={self.periodic.tolist()})"
        )


type BoxLike = Box | ArrayLike | None


def as_box(box: BoxLike) -> Box | None:
    """Convert a cell description to a `Box`. A `Box` or None is returned unchanged."""
    return box if box is None or isinstance(box, Box) else Box(box)


@lru_cache(maxsize=16)
def _invert_edge_matrix(matrix_bytes: bytes) -> Floats:
    """Invert the edge matrix. The result is cached, because most frames repeat the last box."""
    vectors = np.frombuffer(matrix_bytes).reshape(3, 3)
    if not abs(np.linalg.det(vectors)) > 1e-9 * np.linalg.norm(vectors, axis=1).prod():
        raise SimkitError(f"the box has no volume: its edges are {vectors.tolist()}")
    return np.linalg.inv(vectors)


def _transform_vectors(vectors: ArrayLike, matrix: Floats) -> Floats:
    """Compute `vectors @ matrix` without BLAS, whose threads busy-wait on every core afterwards."""
    array = as_float64_array(vectors)
    if array.shape[-1:] != (3,):
        raise SimkitError(f"a position or an image has three components, not shape {array.shape}")
    return _multiply_rows(array.reshape(-1, 3), matrix).reshape(array.shape)


@kernel
def _multiply_rows(rows: Floats, matrix: Floats) -> Floats:
    product = np.empty_like(rows)
    for k in range(len(rows)):
        x, y, z = rows[k, 0], rows[k, 1], rows[k, 2]
        for axis in range(3):
            product[k, axis] = compute_component(x, y, z, matrix, axis)
    return product


@inline
def compute_component(x: float, y: float, z: float, matrix: Floats, axis: int) -> float:
    """Compute component `axis` of `(x, y, z) @ matrix`."""
    return x * matrix[0, axis] + y * matrix[1, axis] + z * matrix[2, axis]


def _build_edge_vectors(cell: Floats) -> Floats:
    """Convert any accepted form of `cell` to a (3, 3) matrix, or raise ValueError."""
    if cell.shape == (3, 3):
        return cell
    if cell.shape not in ((), (1,), (3,), (6,)) or (cell <= 0).any():
        raise ValueError
    if cell.size < 6 or (cell[3:] == 90).all():
        return np.diag(np.full(3, cell.flat[:3]))
    are_bounds = (cell.reshape(3, 2) == cell[:2]).all() and cell[0] < cell[1]
    if are_bounds or np.abs(cell[3:] - 90).max() > _MAX_TILT_DEGREES:
        raise ValueError
    cos_alpha, cos_beta, cos_gamma = np.where(cell[3:] == 90, 0.0, np.cos(np.radians(cell[3:])))
    sin_gamma = np.sqrt(1 - cos_gamma**2)
    tilt = (cos_alpha - cos_beta * cos_gamma) / sin_gamma
    height = np.sqrt(max(1 - cos_beta**2 - tilt**2, 0.0))
    return cell[:3, None] * [[1, 0, 0], [cos_gamma, sin_gamma, 0], [cos_beta, tilt, height]]
