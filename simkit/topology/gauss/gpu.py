"""The Gauss sums on a CUDA device, with the same segment-pair formula as on the CPU."""

import warnings

import numpy as np
from numba import cuda

from simkit.arrays import Floats, Ints
from simkit.errors import SimkitError
from simkit.extras import format_install_hint
from simkit.frame.frame import PackedChains
from simkit.topology.gauss.solid_angle import compute_direction, integrate_segment_pair
from simkit.topology.gauss.sums import get_rounding_bound
from simkit.topology.geometry.vectors import Vector, add

_THREADS_PER_BLOCK = 128

# A small frame cannot fill a GPU, and a user can do nothing about that.
warnings.filterwarnings("ignore", "(?s).*Grid size .* under-utilization")


def compute_gpu_sums(
    frame: PackedChains, pairs: Ints, shifts: Floats, bounds: Ints, sums: Floats, matrix: Floats
) -> None:
    """Fill `sums` as `sum_chain_pairs` does, and a non-empty `matrix` with one pair's ω."""
    if not cuda.is_available():
        raise SimkitError(
            "`device=cuda` needs an NVIDIA GPU and its driver; if both are present, "
            f"{format_install_hint('gpu')}"
        )
    if not len(pairs):
        return
    # Coordinates are relative to each chain's first bead, to keep single precision accurate.
    positions, offsets, _ = frame
    origins = positions[offsets[:-1]]
    beads = positions - np.repeat(origins, np.diff(offsets), axis=0)
    unit = float(np.abs(beads).max()) or 1.0
    gaps = origins[pairs[:, 1]] + shifts - origins[pairs[:, 0]]
    # With its first bead repeated, bond k of any chain runs from vertex k to vertex k + 1.
    vertices = np.insert((beads / unit).astype(sums.dtype), offsets[1:], 0, axis=0)

    device_sums = cuda.device_array_like(sums)
    device_matrix = cuda.device_array((max(len(matrix), 1), max(matrix.shape[1], 1)), sums.dtype)
    _sum_bond_rows[-(-len(sums) // _THREADS_PER_BLOCK), _THREADS_PER_BLOCK](
        cuda.to_device(vertices.ravel()),
        cuda.to_device((offsets[pairs] + pairs).ravel()),
        cuda.to_device((np.hstack([-gaps, gaps]) / unit).astype(sums.dtype).ravel()),
        cuda.to_device(bounds),
        sums.dtype.type(get_rounding_bound(sums)),
        bool(matrix.size),
        device_sums,
        device_matrix,
    )
    device_sums.copy_to_host(sums)
    if matrix.size:
        device_matrix.copy_to_host(matrix)


@cuda.jit(device=True)
def _get_vector(flat: Floats, index: int) -> Vector:
    first = np.uintp(3 * index)
    return flat[first], flat[first + np.uintp(1)], flat[first + np.uintp(2)]


@cuda.jit(device=True)
def _find_side(bounds: Ints, row: int) -> int:
    """Find, by bisection, the last side whose sums start at or before `row`."""
    low, high = 0, len(bounds) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if bounds[middle] <= row else (low, middle)
    return low


@cuda.jit(fastmath=True)
def _sum_bond_rows(
    vertices: Floats,
    first_vertices: Ints,
    gaps: Floats,
    bounds: Ints,
    rounding: float,
    keep_matrix: bool,
    sums: Floats,
    matrix: Floats,
) -> None:
    """Sum one bond's ω over the partner chain in each thread. Pair p has the sides 2p and 2p + 1.

    Each ω is computed twice, but no two threads add to one sum, so the result is deterministic.
    """
    row = cuda.grid(1)
    if row >= len(sums):
        return
    side = _find_side(bounds, row)
    bond, partner = row - bounds[side], side ^ 1
    start = add(_get_vector(vertices, first_vertices[side] + bond), _get_vector(gaps, side))
    end = add(_get_vector(vertices, first_vertices[side] + bond + 1), _get_vector(gaps, side))
    first, stores_matrix = first_vertices[partner], keep_matrix and side == 1
    corner = _get_vector(vertices, first)
    previous, total = (
        (compute_direction(corner, start), compute_direction(corner, end)),
        rounding - rounding,
    )
    for k in range(bounds[partner + 1] - bounds[partner]):
        corner = _get_vector(vertices, first + k + 1)
        current = compute_direction(corner, start), compute_direction(corner, end)
        omega = integrate_segment_pair(previous[0], previous[1], current[0], current[1], rounding)
        total, previous = total + omega, current
        if stores_matrix:
            matrix[k, bond] = omega
    sums[row] = total
