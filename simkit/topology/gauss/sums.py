"""Sums of the Gauss integral ω over all pairs of segments: the kernels behind writhe."""

from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from simkit.arrays import Floats, Ints
from simkit.errors import SimkitError
from simkit.jit import fast_kernel, inline, kernel
from simkit.topology.gauss.solid_angle import compute_direction, integrate_segment_pair
from simkit.topology.geometry.vectors import Index, Vector, add, get_point, subtract

type Device = Literal["cpu", "cuda"]
# The minimum number of segment pairs in a thread's task: about a millisecond.
PAIRS_PER_TASK = 500_000
# Rows are padded to whole vectors: a scalar remainder would cost as much as a short row itself.
LANES = 16


def resolve_precision(dtype: DTypeLike) -> np.dtype:
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise SimkitError(f"`dtype=` must be float32 or float64, not {np.dtype(dtype)}")
    return np.dtype(dtype)


def is_gpu_device(device: Device) -> bool:
    if device not in ("cpu", "cuda"):
        raise SimkitError(f"`device=` must be 'cpu' or 'cuda', not {device!r}")
    return device == "cuda"


@kernel
def get_rounding_bound(array: Floats) -> float:
    """Get a bound on the rounding error of a product of unit vectors, in the dtype of `array`."""
    return array.dtype.type(64 * np.finfo(array.dtype).eps)  # type: ignore[return-value]


@kernel
def pack_components(
    curve: Floats, closed: bool, shift: Vector, origin: Vector, unit: float, prototype: Floats
) -> Floats:
    """Store the vertices by component, relative to `origin`, in the dtype of `prototype`.

    A closed curve repeats its first vertex. The last vertex is then repeated as padding, which
    adds segments of zero length and zero ω.
    """
    vertices = np.empty((3, len(curve) + 1 + LANES), prototype.dtype)
    last = 0 if closed else len(curve) - 1
    for k in range(vertices.shape[1]):
        moved = add(subtract(get_point(curve, k if k < len(curve) else last), origin), shift)
        for axis in range(3):
            vertices[axis, k] = moved[axis] / unit
    return vertices


@kernel
def choose_length_unit(curve: Floats) -> float:
    """Choose a power of two near the curve's extent, so that scaling by it is exact."""
    extent = 0.0
    for k in range(len(curve)):
        for axis in range(3):
            extent = max(extent, abs(curve[k, axis] - curve[0, axis]))
    return 2.0 ** np.ceil(np.log2(extent)) if extent > 0 else 1.0


@fast_kernel
def sum_segment_pairs(
    a: Floats,
    b: Floats,
    first_row: int,
    rows: Floats,
    columns: Floats,
    matrix: Floats,
    is_self_pair: bool,
) -> float:
    """Fill `rows` with the row sums of ω from `first_row` on, add to `columns`, and return Σ|ω|.

    `a` and `b` come from `pack_components`. With `is_self_pair` they are the same curve, and only
    pairs above the diagonal count. `matrix` receives ω itself, unless it is empty.
    """
    real = a.dtype.type
    rounding = get_rounding_bound(a)
    previous, current = np.empty_like(b), np.empty_like(b)
    omega = np.empty(b.shape[1], a.dtype)
    column_sums = np.zeros(b.shape[1], a.dtype)
    segment_count = len(columns)
    unsigned = 0.0
    compute_directions(get_vertex(a, first_row), b, 0, b.shape[1], current)
    for row in range(len(rows)):
        i = first_row + row
        start = min(i + 2, segment_count) if is_self_pair else 0
        count = (segment_count - start + LANES - 1) // LANES * LANES
        previous, current = current, previous
        compute_directions(get_vertex(a, i + 1), b, start, b.shape[1] - start, current)
        for k in range(count):
            j, following = np.uintp(start + k), np.uintp(start + k + 1)
            omega[j] = integrate_segment_pair(
                get_vertex(previous, j),
                get_vertex(previous, following),
                get_vertex(current, j),
                get_vertex(current, following),
                rounding,
            )
        signed_row = unsigned_row = real(0)
        for k in range(count):
            j = np.uintp(start + k)
            signed_row += omega[j]
            unsigned_row += abs(omega[j])
            column_sums[j] += omega[j]
        rows[row] = signed_row
        unsigned += float(unsigned_row)
        if matrix.size:
            for k in range(segment_count - start):
                matrix[i, np.uintp(start + k)] = omega[np.uintp(start + k)]
    for k in range(segment_count):
        columns[k] += column_sums[k]
    return unsigned


@inline
def get_vertex(components: Floats, index: Index) -> Vector:
    return components[0, index], components[1, index], components[2, index]


@fast_kernel
def compute_directions(
    source: Vector, targets: Floats, start: int, count: int, out: Floats
) -> None:
    """Store the unit vectors from `source` to `count` of the targets."""
    for k in range(count):
        j = np.uintp(start + k)
        out[0, j], out[1, j], out[2, j] = compute_direction(source, get_vertex(targets, j))


@kernel
def sum_chain_pairs(
    positions: Floats,
    offsets: Ints,
    ring_count: int,
    pairs: Ints,
    shifts: Floats,
    bounds: Ints,
    sums: Floats,
    unsigned: Floats,
) -> None:
    """Apply `sum_segment_pairs` to each pair of packed chains, with the second chain shifted.

    Pair `p` has its row sums from `sums[bounds[2p]]` and its column sums from `bounds[2p + 1]`.
    """
    no_matrix = np.empty((0, 0), sums.dtype)
    for p in range(len(pairs)):
        first, second = pairs[p, 0], pairs[p, 1]
        a = positions[offsets[first] : offsets[first + 1]]
        b = positions[offsets[second] : offsets[second + 1]]
        origin, unit, shift = get_point(a, 0), choose_length_unit(a), get_point(shifts, p)
        unsigned[p] = sum_segment_pairs(
            pack_components(a, first < ring_count, (0.0, 0.0, 0.0), origin, unit, sums),
            pack_components(b, second < ring_count, shift, origin, unit, sums),
            0,
            sums[bounds[2 * p] : bounds[2 * p + 1]],
            sums[bounds[2 * p + 1] : bounds[2 * p + 2]],
            no_matrix,
            first == second and shift == (0.0, 0.0, 0.0),
        )
