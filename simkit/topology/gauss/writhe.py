"""Writhe, average crossing number, linking number, and their resolution along the contour.

All are sums of ω(i, j), the Gauss integral over segments i and j divided by 4π, taken exactly.
Segment i runs from point i to point i + 1; a closed curve has N segments and an open one N − 1.
"""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from simkit.arrays import Floats
from simkit.errors import SimkitError
from simkit.frame import as_curve
from simkit.jit import kernel
from simkit.parallel import map_in_threads
from simkit.topology.gauss.sums import (
    PAIRS_PER_TASK,
    Device,
    choose_length_unit,
    is_gpu_device,
    pack_components,
    resolve_precision,
    sum_segment_pairs,
)

MAX_MATRIX_ENTRIES = 10**9
_MAX_TASK_COUNT = 64
_BAND_WIDTH = 16
_NO_SHIFT = (0.0, 0.0, 0.0)


def writhe(curve: ArrayLike, closed: bool = True, *, threads: int | None = None) -> float:
    """Compute the writhe of a polygonal curve. Right-handed crossings are positive.

    Args:
        curve: Vertex positions, shape (N, 3), in any length unit.
        closed: Whether the last vertex is bonded to the first.
        threads: The number of threads. The default is one per core.

    Returns:
        The sum of ω over ordered pairs of segments, which is dimensionless.

    Raises:
        SimkitError: If `curve` is not a finite (N, 3) array with enough points.
    """
    return compute_writhe_and_acn(curve, closed, threads=threads)[0]


def average_crossing_number(
    curve: ArrayLike, closed: bool = True, *, threads: int | None = None
) -> float:
    """Compute the number of crossings of a curve, averaged over all directions of projection.

    Args:
        curve: Vertex positions, shape (N, 3), in any length unit.
        closed: Whether the last vertex is bonded to the first.
        threads: The number of threads. The default is one per core.

    Returns:
        The sum of |ω| over ordered pairs of segments.

    Raises:
        SimkitError: If `curve` is not a finite (N, 3) array with enough points.
    """
    return compute_writhe_and_acn(curve, closed, threads=threads)[1]


def compute_writhe_and_acn(
    curve: ArrayLike, closed: bool = True, *, threads: int | None = None
) -> tuple[float, float]:
    """Compute the writhe and the average crossing number in one pass."""
    rows, _, unsigned, _ = _compute_sums_on_cpu(curve, None, closed, np.float64, threads)
    return 2 * float(rows.sum()), 2 * unsigned


def linking_number(
    a: ArrayLike, b: ArrayLike, closed: bool = True, *, threads: int | None = None
) -> float:
    """Compute the linking number of two curves.

    Args:
        a: Vertex positions of the first curve, shape (N, 3), in any length unit.
        b: Vertex positions of the second curve, shape (M, 3), in the same unit.
        closed: Whether the last vertex is bonded to the first.
        threads: The number of threads. The default is one per core.

    Returns:
        The sum of ω over all pairs of segments: an `int` for closed curves, otherwise a `float`.

    Raises:
        SimkitError: If a curve is invalid, or the closed curves touch.
    """
    total = float(writhe_landscape(a, b, closed, threads=threads)[0].sum())
    if not closed:
        return total
    if abs(total - round(total)) > 1e-3:
        raise SimkitError(
            f"the curves touch, so they have no linking number (Gauss integral {total:.3f})"
        )
    return round(total)


def writhe_landscape(
    a: ArrayLike,
    b: ArrayLike,
    closed: bool = True,
    *,
    dtype: DTypeLike = np.float64,
    device: Device = "cpu",
    threads: int | None = None,
) -> tuple[Floats, Floats]:
    """Compute the row sums and column sums of `writhe_matrix(a, b)` without storing the matrix.

    Args:
        a: Vertex positions of the first curve, shape (N, 3), in any length unit.
        b: Vertex positions of the second curve, shape (M, 3), in the same unit.
        closed: Whether the last vertex is bonded to the first.
        dtype: float64, or float32, which is about twice as fast and accurate to about 10⁻⁶.
        device: "cpu", or "cuda" for an NVIDIA GPU.
        threads: The number of threads. The default is one per core.

    Returns:
        The arrays w1 and w2, with one value per segment of `a` and of `b`.

    Raises:
        SimkitError: If a curve or option is invalid, or `device` is unavailable.
    """
    if b is None:
        raise SimkitError("the second curve is missing")
    if is_gpu_device(device):
        return _compute_sums_on_gpu(
            *_validate_curves(a, b, closed), closed, dtype, keep_matrix=False
        )[:2]
    return _compute_sums_on_cpu(a, b, closed, dtype, threads)[:2]


def writhe_matrix(
    a: ArrayLike,
    b: ArrayLike | None = None,
    closed: bool = True,
    *,
    dtype: DTypeLike = np.float64,
    device: Device = "cpu",
    threads: int | None = None,
) -> Floats:
    """Compute ω for each segment of `a` with each segment of `b`.

    Args:
        a: Vertex positions of the first curve, shape (N, 3), in any length unit.
        b: Vertex positions of the second curve, shape (M, 3), in the same unit.
            The default is `a`.
        closed: Whether the last vertex is bonded to the first.
        dtype: float64, or float32, which is about twice as fast and accurate to about 10⁻⁶.
        device: "cpu", or "cuda" for an NVIDIA GPU.
        threads: The number of threads. The default is one per core.

    Returns:
        A matrix of shape (N, M) for closed curves, or (N − 1, M − 1) for open ones.

    Raises:
        SimkitError: If a curve or option is invalid, `device` is unavailable, or the matrix would
            have over 10⁹ entries.
    """
    if is_gpu_device(device):
        matrix = _compute_sums_on_gpu(
            *_validate_curves(a, b, closed), closed, dtype, keep_matrix=True
        )[2]
        matrix = np.triu(matrix, 2) if b is None else matrix
    else:
        matrix = _compute_sums_on_cpu(a, b, closed, dtype, threads, keep_matrix=True)[3]
    if b is not None:
        return matrix
    if closed:
        matrix[0, -1] = 0.0  # These two are adjacent as well.
    _mirror_upper_triangle(matrix)
    return matrix


@kernel
def _mirror_upper_triangle(matrix: Floats) -> None:
    """Copy the upper triangle into the lower, in bands that stay in the processor's cache."""
    for band in range(0, len(matrix), _BAND_WIDTH):
        for row in range(band, len(matrix)):
            for column in range(band, min(band + _BAND_WIDTH, row)):
                matrix[row, column] = matrix[column, row]


def _compute_sums_on_cpu(
    a: ArrayLike,
    b: ArrayLike | None,
    closed: bool,
    dtype: DTypeLike,
    threads: int | None,
    keep_matrix: bool = False,
) -> tuple[Floats, Floats, float, Floats]:
    """Compute the row sums, column sums, Σ|ω| and matrix; for one curve, of the upper triangle."""
    is_self_pair, closed, dtype = b is None, bool(closed), resolve_precision(dtype)
    first, second = _validate_curves(a, b, closed)
    height, width = len(first) - (not closed), len(second) - (not closed)
    matrix = _allocate_matrix(height, width, dtype, keep_matrix)
    # The task count depends only on the size, so that rounding is independent of `threads`.
    task_count = max(1, min(height * width // PAIRS_PER_TASK, _MAX_TASK_COUNT, height))
    rows, columns = np.empty(height, dtype), np.zeros((task_count, width), dtype)
    placement = closed, _NO_SHIFT, tuple(first[0].tolist()), choose_length_unit(first), rows
    components_a = pack_components(first, *placement)
    components_b = components_a if is_self_pair else pack_components(second, *placement)

    def fill_rows(task: int) -> float:
        start, stop = height * task // task_count, height * (task + 1) // task_count
        return sum_segment_pairs(
            components_a, components_b, start, rows[start:stop], columns[task], matrix, is_self_pair
        )

    unsigned = sum(map_in_threads(fill_rows, range(task_count), threads))
    return rows, columns.sum(axis=0), unsigned, matrix


def _compute_sums_on_gpu(
    first: Floats, second: Floats, closed: bool, dtype: DTypeLike, keep_matrix: bool
) -> tuple[Floats, Floats, Floats]:
    """Compute the row sums, the column sums and the matrix."""
    from simkit.topology.gauss.gpu import compute_gpu_sums

    bond_counts = np.array([len(first), len(second)]) - (not closed)
    sums = np.zeros(bond_counts.sum(), resolve_precision(dtype))
    matrix = _allocate_matrix(bond_counts[0], bond_counts[1], dtype, keep_matrix)
    offsets = np.cumsum([0, len(first), len(second)])
    pair = np.array([[0, 1]]), np.zeros((1, 3)), np.cumsum([0, *bond_counts])
    compute_gpu_sums((np.concatenate([first, second]), offsets, 2 * closed), *pair, sums, matrix)
    return sums[: bond_counts[0]], sums[bond_counts[0] :], matrix


def _validate_curves(a: ArrayLike, b: ArrayLike | None, closed: bool) -> tuple[Floats, Floats]:
    if b is None:
        return (as_curve(a, closed),) * 2
    return as_curve(a, closed, "the first curve"), as_curve(b, closed, "the second curve")


def _allocate_matrix(height: int, width: int, dtype: DTypeLike, keep_matrix: bool) -> Floats:
    if keep_matrix and height * width > MAX_MATRIX_ENTRIES:
        raise SimkitError(
            f"a {height} x {width} writhe matrix exceeds the limit of {MAX_MATRIX_ENTRIES:.0e} "
            "entries; writhe_landscape gives its row and column sums"
        )
    return np.zeros((height, width) if keep_matrix else (0, 0), dtype)
