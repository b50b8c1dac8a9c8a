"""The search for pairs of chains whose bounding boxes overlap, over all periodic images."""

import logging
import math

import numpy as np

from simkit.arrays import Bools, Floats, Ints
from simkit.errors import SimkitError
from simkit.frame.frame import Frame, check_chains_coexist
from simkit.jit import hot_inline, kernel

IMAGE_COLUMNS = ["image_x", "image_y", "image_z"]
MAX_PAIR_COUNT = 50_000_000
# Bounding boxes grow by this fraction, so that rounding cannot separate two that touch.
_RELATIVE_MARGIN = 1e-6
_INITIAL_PAIRS_PER_CHAIN = 64
_MAX_CELLS_PER_CHAIN = 32
_MAX_CELLS_PER_AXIS = 2**20
# Columns of `_list_covered_cells` after the three cell indices: the chain, and the cell's bin.
_CHAIN, _BIN = 3, 4


def find_overlapping_pairs(frame: Frame) -> tuple[Ints, Ints, Ints]:
    """Find the pairs of chains, and the periodic images, whose bounding boxes overlap.

    Each overlap appears once, including those of a chain with its own images. Anything inside the
    convex hull of a chain, such as its minimal surface, can intersect only these partners.

    Args:
        frame: The chains and their box.

    Returns:
        The chain indices `a` and `b`, with `a ≤ b` and sorted, each of shape (pairs,), and the
        image of `b`, shape (pairs, 3).

    Raises:
        SimkitError: If there are more than `MAX_PAIR_COUNT` pairs, or the chains may be successive
            frames of one chain.
    """
    check_chains_coexist(frame)
    if not len(frame.chain_ids):
        return np.empty(0, np.int64), np.empty(0, np.int64), np.empty((0, 3), np.int64)
    if frame.box is None:
        if len(frame.chain_ids) > 2:
            message = "a frame has %d chains and no box, so no periodic image is a partner"
            logging.getLogger("simkit").info(message, len(frame.chain_ids))
        low, high = _compute_bounds(frame.positions, frame.offsets, np.zeros(3, bool))
    else:
        points = frame.box.make_fractional(frame.positions)
        low, high = _compute_bounds(points, frame.offsets, frame.box.periodic)
    # Chains are binned on a grid that tiles the period; time is then linear in their number.
    grid, entry_count = _choose_grid(low, high)
    if entry_count > MAX_PAIR_COUNT:
        raise _create_pair_limit_error()
    covered = _list_covered_cells(low, high, grid, int(entry_count))
    binned = covered[covered[:, _BIN].argsort(kind="stable")], grid, low, high

    pairs = np.empty((_INITIAL_PAIRS_PER_CHAIN * len(low), 5), np.int64)
    count = _collect_overlaps(*binned, pairs)
    if count > MAX_PAIR_COUNT:
        raise _create_pair_limit_error()
    if count > len(pairs):
        pairs = np.empty((count, 5), np.int64)
        _collect_overlaps(*binned, pairs)
    pairs = pairs[:count]
    pairs = pairs[(pairs[:, 0] * len(low) + pairs[:, 1]).argsort(kind="stable")]
    return pairs[:, 0], pairs[:, 1], pairs[:, 2:]


def make_image_columns(images: Ints) -> dict[str, Ints]:
    """Convert images of shape (rows, 3) to the table columns `IMAGE_COLUMNS`."""
    return dict(zip(IMAGE_COLUMNS, images.T, strict=True))


def _create_pair_limit_error() -> SimkitError:
    return SimkitError(
        f"more than {MAX_PAIR_COUNT:,} pairs of chains overlap, which exceeds the limit; "
        "is the box in the units of the coordinates?"
    )


@kernel
def _compute_bounds(points: Floats, offsets: Ints, periodic: Bools) -> tuple[Floats, Floats]:
    """Compute bounding boxes in periods. A non-periodic axis gets twice the system's extent."""
    chain_count = len(offsets) - 1
    low, high = np.empty((chain_count, 3)), np.empty((chain_count, 3))
    for chain in range(chain_count):
        margin = 0.0
        for axis in range(3):
            minimum, maximum = _find_min_max(points[offsets[chain] : offsets[chain + 1]], axis)
            low[chain, axis], high[chain, axis] = minimum, maximum
            margin = max(margin, _RELATIVE_MARGIN * (maximum - minimum))
        for axis in range(3):
            low[chain, axis] -= margin
            high[chain, axis] += margin
    for axis in range(3):
        origin, end = _find_min_max(low, axis)[0], _find_min_max(high, axis)[1]
        period = 2 * (end - origin) if end > origin else 1.0
        for chain in range(0 if periodic[axis] else chain_count):
            low[chain, axis] = (low[chain, axis] - origin) / period
            high[chain, axis] = (high[chain, axis] - origin) / period
    return low, high


@hot_inline
def _find_min_max(points: Floats, axis: int) -> tuple[float, float]:
    minimum = maximum = points[0, axis]
    for k in range(len(points)):
        minimum, maximum = min(minimum, points[k, axis]), max(maximum, points[k, axis])
    return minimum, maximum


@hot_inline
def _locate_cell(bounds: Floats, chain: int, axis: int, grid: Ints) -> int:
    return math.floor(bounds[chain, axis] * grid[axis])


@kernel
def _choose_grid(low: Floats, high: Floats) -> tuple[Ints, float]:
    """Choose cells about as wide as a chain; return the grid shape and the covered-cell count."""
    grid = np.empty(3, np.int64)
    for axis in range(3):
        width = 0.0
        for chain in range(len(low)):
            width += (high[chain, axis] - low[chain, axis]) / len(low)
        grid[axis] = max(1.0, 1 / max(width, 1 / _MAX_CELLS_PER_AXIS))
    while True:
        entry_count = 0.0
        for chain in range(len(low)):
            cells = 1.0
            for axis in range(3):
                first, last = low[chain, axis] * grid[axis], high[chain, axis] * grid[axis]
                cells *= np.floor(last) - np.floor(first) + 1
            entry_count += cells
        if entry_count <= _MAX_CELLS_PER_CHAIN * len(low) or max(grid[0], grid[1], grid[2]) == 1:
            return grid, entry_count
        for axis in range(3):
            grid[axis] = max(grid[axis] // 2, 1)


@kernel
def _list_covered_cells(low: Floats, high: Floats, grid: Ints, entry_count: int) -> Ints:
    """List a row for each chain and each unwrapped cell that its bounding box covers."""
    rows, count = np.empty((entry_count, 5), np.int64), 0
    for chain in range(len(low)):
        for x in range(_locate_cell(low, chain, 0, grid), _locate_cell(high, chain, 0, grid) + 1):
            for y in range(
                _locate_cell(low, chain, 1, grid), _locate_cell(high, chain, 1, grid) + 1
            ):
                for z in range(
                    _locate_cell(low, chain, 2, grid), _locate_cell(high, chain, 2, grid) + 1
                ):
                    rows[count, 0], rows[count, 1], rows[count, 2] = x, y, z
                    column = x % grid[0] * grid[1] + y % grid[1]
                    rows[count, _CHAIN], rows[count, _BIN] = chain, column * grid[2] + z % grid[2]
                    count += 1
    return rows


@kernel
def _collect_overlaps(cells: Ints, grid: Ints, low: Floats, high: Floats, pairs: Ints) -> int:
    """Count the overlaps within each bin, and store as many as `pairs` has rows."""
    count = 0
    image = np.empty(3, np.int64)
    for i in range(len(cells)):
        j = i + 1
        while j < len(cells) and cells[j, _BIN] == cells[i, _BIN] and count <= MAX_PAIR_COUNT:
            a, b = cells[i, _CHAIN], cells[j, _CHAIN]
            overlap = True
            for axis in range(3):
                shift = (cells[i, axis] - cells[j, axis]) // grid[axis]
                image[axis] = shift
                # Two boxes may share many cells; only the lowest reports them.
                lowest = cells[i, axis] == _locate_cell(low, a, axis, grid)
                lowest |= cells[j, axis] == _locate_cell(low, b, axis, grid)
                overlap &= lowest & (low[a, axis] <= high[b, axis] + shift)
                overlap &= low[b, axis] + shift <= high[a, axis]
            if overlap and count < len(pairs):
                pairs[count, 0], pairs[count, 1] = a, b
                for axis in range(3):
                    pairs[count, 2 + axis] = image[axis]
            count += overlap
            j += 1
    return count
