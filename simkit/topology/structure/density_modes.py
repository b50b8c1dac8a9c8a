"""The power |ρ(n)|² of the density modes ρ(n) = Σⱼ exp(2πi n·fⱼ), for fractional positions fⱼ.

`transform_density` gives every mode at once by a type-1 non-uniform FFT, with the "exponential of
semicircle" kernel of Barnett, Magland and af Klinteberg (SIAM J. Sci. Comput. 41, C479, 2019).
`sum_mode_power` evaluates selected modes directly, for boxes whose grid would be mostly empty.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from scipy import fft

from simkit.arrays import Floats, Ints
from simkit.jit import fast_kernel, inline
from simkit.parallel import map_ranges, resolve_thread_count

# With this kernel width and oversampling, a mode's error is under 10⁻³ of a typical amplitude.
_WIDTH, _OVERSAMPLING = 6, 1.25
_SHAPE_PARAMETER = 0.97 * math.pi * _WIDTH * (1 - 0.5 / _OVERSAMPLING)
_TABLE_SIZE = 512
_float32: Any = np.float32


def choose_grid_shape(max_indices: Ints) -> tuple[int, ...]:
    """Choose the FFT grid for the modes with |n| ≤ `max_indices` along each axis."""
    sizes = np.maximum(np.ceil(_OVERSAMPLING * (2 * max_indices + 1)), 2 * _WIDTH)
    return tuple(fft.next_fast_len(int(size), real=True) for size in sizes)


def transform_density(
    fractions: Floats, max_indices: Ints, threads: int | None = None
) -> tuple[np.ndarray, tuple[Floats, ...]]:
    """Compute the modes with |n| ≤ `max_indices` and n₂ ≥ 0, each multiplied by the kernel's.

    Returns:
        A complex array that the integers (n₀, n₁, n₂) index, negative ones from the end. Also, for
        each axis, the factors by |n| whose product converts its squared modulus to |ρ(n)|².
    """
    shape, workers = choose_grid_shape(max_indices), resolve_thread_count(threads)
    grid = np.zeros(shape, np.float32)
    _spread_points(fractions, _tabulate_kernel(), grid)
    # Each pass transforms only the lines that contribute to a requested mode.
    modes = fft.rfft(grid, workers=workers)[:, :, : max_indices[2] + 1]
    del grid
    modes = fft.fft(modes, axis=1, overwrite_x=True, workers=workers)
    for rows in (slice(max_indices[1] + 1), slice(shape[1] - max_indices[1], None)):
        if modes[:, rows].size:
            modes[:, rows] = fft.fft(modes[:, rows], axis=0, overwrite_x=True, workers=workers)
    factors = (_compute_deconvolution(int(n), m) for n, m in zip(max_indices, shape, strict=True))
    return modes, tuple(factors)


def sum_mode_power(fractions: Floats, indices: Ints, threads: int | None = None) -> Floats:
    """Compute |ρ(n)|² for each row n of `indices` by a direct sum over the points."""
    components, rows = np.ascontiguousarray(fractions.T), indices.astype(np.float64, order="C")
    return np.concatenate(
        map_ranges(
            lambda start, stop: _sum_plane_waves(components, rows[start:stop]),
            len(rows),
            threads,
            grain=1 + 1_000_000 // len(fractions),
        )
    )


def _evaluate_kernel(offsets: Floats) -> Floats:
    """Evaluate the spreading kernel at `offsets` from its centre, in grid spacings."""
    return np.exp(_SHAPE_PARAMETER * (np.sqrt((1 - (2 * offsets / _WIDTH) ** 2).clip(0)) - 1))


@cache
def _tabulate_kernel() -> Floats:
    """Tabulate the weights of the grid points around a point, by its offset within a cell."""
    offsets = np.linspace(0, 1, _TABLE_SIZE + 1)[:, None]
    return _evaluate_kernel(np.arange(_WIDTH) + 1 - _WIDTH / 2 - offsets).astype(np.float32)


def _compute_deconvolution(max_index: int, size: int) -> Floats:
    """Compute the inverse square of the kernel's Fourier transform, by the midpoint rule."""
    offsets = (np.arange(100) + 0.5) * _WIDTH / 200
    waves = np.cos(2 * np.pi / size * np.arange(max_index + 1)[:, None] * offsets)
    return ((waves * _evaluate_kernel(offsets)).mean(axis=1) * _WIDTH) ** -2


@fast_kernel
def _spread_points(fractions: Floats, table: Floats, grid: Floats) -> None:
    """Add the kernel beside each point to the periodic `grid`; the offset shifts only phases."""
    weights, cells = np.empty((3, _WIDTH), np.float32), np.empty((3, _WIDTH), np.uint64)
    for point in _sort_by_column(fractions, grid.shape[0] // 4, grid.shape[1] // 4):
        for axis in range(3):
            size, fraction = grid.shape[axis], fractions[point, axis]
            position = (fraction - np.floor(fraction)) * size
            cell = int(position)
            scaled = (position - cell) * _TABLE_SIZE
            row = int(scaled)
            blend = _float32(scaled - row)
            for k in range(_WIDTH):
                weights[axis, k] = table[row, k] + blend * (table[row + 1, k] - table[row, k])
                cells[axis, k] = cell + k - (size if cell + k >= size else 0)
        # Tuples stay in registers, whereas arrays would be read again after every store.
        w, c = weights[2], cells[2]
        z_weights, z_cells = (
            (w[0], w[1], w[2], w[3], w[4], w[5]),
            (c[0], c[1], c[2], c[3], c[4], c[5]),
        )
        for i in range(_WIDTH):
            for j in range(_WIDTH):
                x, y, weight = cells[0, i], cells[1, j], weights[0, i] * weights[1, j]
                for k in range(_WIDTH):
                    grid[x, y, z_cells[k]] += weight * z_weights[k]


@inline
def _sort_by_column(fractions: Floats, x_count: int, y_count: int) -> Ints:
    """Order the points by their column along z, so that the grid is traversed in the cache."""
    columns, stops = np.empty(len(fractions), np.int64), np.zeros(x_count * y_count + 1, np.int64)
    for point in range(len(fractions)):
        x, y = fractions[point, 0], fractions[point, 1]
        column = int((x - np.floor(x)) * x_count) * y_count + int((y - np.floor(y)) * y_count)
        columns[point] = min(column, x_count * y_count)
        stops[columns[point]] += 1
    stops, order = np.cumsum(stops), np.empty(len(fractions), np.int64)
    for point in range(len(columns)):
        stops[columns[point]] -= 1
        order[stops[columns[point]]] = point
    return order


@inline
def _compute_unit_phasor(turns: float) -> tuple[float, float]:
    """Compute (cos, sin) of 2π `turns` to 10⁻⁵, by Taylor series of half the angle."""
    x = _float32(math.pi) * _float32(turns - np.rint(turns))
    s = x * x
    sine = _float32(1 / 120) + s * (_float32(-1 / 5040) + s * _float32(1 / 370_900))
    sine = x * (_float32(1) + s * (_float32(-1 / 6) + s * sine))
    cosine = _float32(-1 / 720) + s * (_float32(1 / 40_320) + s * _float32(-1 / 3_697_000))
    cosine = _float32(1) + s * (_float32(-1 / 2) + s * (_float32(1 / 24) + s * cosine))
    return cosine * cosine - sine * sine, _float32(2) * sine * cosine


@fast_kernel
def _sum_plane_waves(components: Floats, indices: Floats) -> Floats:
    power, (x, y, z) = np.empty(len(indices)), (components[0], components[1], components[2])
    for mode in range(len(indices)):
        a, b, c = indices[mode, 0], indices[mode, 1], indices[mode, 2]
        real = imaginary = 0.0
        for j in range(len(x)):
            cosine, sine = _compute_unit_phasor(a * x[j] + b * y[j] + c * z[j])
            real += cosine
            imaginary += sine
        power[mode] = real**2 + imaginary**2
    return power
