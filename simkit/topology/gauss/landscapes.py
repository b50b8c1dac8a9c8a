"""Gauss sums for many chains of a frame at once."""

from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from simkit.arrays import Floats, Ints, compute_group_means
from simkit.errors import SimkitError
from simkit.frame import Frame
from simkit.frame.neighbor_search import find_overlapping_pairs, make_image_columns
from simkit.parallel import map_ranges
from simkit.topology.gauss.far_field import compute_far_field_sums
from simkit.topology.gauss.sums import (
    PAIRS_PER_TASK,
    Device,
    is_gpu_device,
    resolve_precision,
    sum_chain_pairs,
)

# Below this tolerance, the far field's rounding error matters, and it is hardly faster.
_MIN_TOLERANCE = 1e-4
# Single precision fails beside a bond that is a few hundred times longer than a chain's bonds.
_MAX_BOND_RATIO = 20


def compute_chain_writhes(frame: Frame, threads: int | None = None) -> tuple[Floats, Floats]:
    """Compute the writhe and the average crossing number of each chain, rings first."""
    self_pairs = np.arange(len(frame.chain_ids)).repeat(2).reshape(-1, 2)
    bounds = _compute_sum_offsets(frame, self_pairs)
    sums = np.zeros(bounds[-1])
    unsigned = _compute_direct_sums(
        frame, self_pairs, np.zeros((len(self_pairs), 3)), bounds, sums, threads
    )
    return np.add.reduceat(sums, bounds[:-1:2]), 2 * unsigned


def find_landscapes(
    frame: Frame,
    *,
    dtype: DTypeLike = np.float64,
    tolerance: float = 0.0,
    device: Device = "cpu",
    threads: int | None = None,
) -> pd.DataFrame:
    """Compute the writhe landscape of every pair of chains whose bounding boxes overlap.

    These pairs include all threaded pairs. Each periodic image is a separate partner.

    Args:
        frame: The chains and their box.
        dtype: float64, or float32, which is about twice as fast and accurate to about 10⁻⁶.
        device: "cpu", or "cuda" for an NVIDIA GPU.
        tolerance: The largest allowed error of a value. From 10⁻⁴, distant arcs are approximated,
            which is faster for chains of about a thousand beads or more.
        threads: The number of threads. The default is one per core.

    Returns:
        One row per pair, with the columns `ring_a`, `ring_b`, `image_x`, `image_y` and `image_z`
        of the second chain, and the arrays `w1` and `w2`, which have one value per bond.

    Raises:
        SimkitError: If an option is invalid, or `device` is unavailable.
    """
    a, b, images = find_overlapping_pairs(frame)
    landscapes = compute_pair_landscapes(
        frame, a, b, images, dtype=dtype, tolerance=tolerance, device=device, threads=threads
    )
    return pd.DataFrame(
        {
            "ring_a": frame.chain_ids[a],
            "ring_b": frame.chain_ids[b],
            **make_image_columns(images),
            "w1": pd.Series([w1 for w1, _ in landscapes], dtype=object),
            "w2": pd.Series([w2 for _, w2 in landscapes], dtype=object),
        }
    )


def compute_pair_landscapes(
    frame: Frame,
    a: Ints,
    b: Ints,
    images: Ints,
    *,
    dtype: DTypeLike = np.float64,
    tolerance: float = 0.0,
    device: Device = "cpu",
    threads: int | None = None,
) -> list[tuple[Floats, Floats]]:
    """Compute the landscape of chain `a[k]` with image `images[k]` of chain `b[k]`, by index.

    A positive `tolerance` lets the CPU approximate distant arcs, which is faster for long chains.
    No value's error then exceeds `tolerance`; see `far_field`.
    """
    pairs = np.stack([a, b], axis=1).astype(np.int64)
    if pairs.size and not 0 <= pairs.min() <= pairs.max() < len(frame.chain_ids):
        raise SimkitError(
            f"chain indices must be from 0 to {len(frame.chain_ids) - 1}, "
            f"but range from {pairs.min()} to {pairs.max()}"
        )
    if ((pairs[:, 0] == pairs[:, 1]) & ~np.any(images, axis=1)).any():
        raise SimkitError("a landscape needs two chains, or a chain and one of its images")
    if not 0 <= tolerance < np.inf:
        raise SimkitError(f"`tolerance=` must be 0 or more, not {tolerance}")
    shifts = frame.compute_shifts(images)
    bounds = _compute_sum_offsets(frame, pairs)
    output_dtype = resolve_precision(dtype)
    # The far field, too, works in single precision.
    needs_double = (tolerance > 0 or output_dtype == np.float32) and _has_uneven_bonds(frame)
    sums = np.zeros(bounds[-1], np.float64 if needs_double else output_dtype)
    if is_gpu_device(device):
        from simkit.topology.gauss.gpu import compute_gpu_sums

        compute_gpu_sums(frame.arrays, pairs, shifts, bounds, sums, np.empty((0, 0)))
    elif tolerance >= _MIN_TOLERANCE and not needs_double:
        sources, targets, target_shifts, starts = _split_pairs_by_source(pairs, shifts, bounds)

        def fill_range(start: int, stop: int) -> None:
            chunk = slice(start, stop)
            tasks = sources[chunk], targets[chunk], target_shifts[chunk], starts[chunk]
            compute_far_field_sums(*frame.arrays, tasks, float(tolerance), sums)

        map_ranges(fill_range, 2 * len(pairs), threads, _choose_grain_size(frame, pairs))
    else:
        _compute_direct_sums(frame, pairs, shifts, bounds, sums, threads)
    sums = sums.astype(output_dtype, copy=False)
    parts = [sums[start:stop] for start, stop in pairwise(bounds.tolist())]
    return list(zip(parts[::2], parts[1::2], strict=True))


def _has_uneven_bonds(frame: Frame) -> bool:
    """Test whether a bond is so long that single precision would see false contacts with it."""
    lengths = frame.bond_lengths
    means = compute_group_means(lengths, frame.bond_counts)
    return bool(lengths.max(initial=0) > _MAX_BOND_RATIO * means.min(initial=np.inf))


def _compute_sum_offsets(frame: Frame, pairs: Ints) -> Ints:
    """Compute the start offset of each chain's sums in each pair, followed by the total length."""
    return np.append(0, frame.bond_counts[pairs].cumsum())


def _compute_direct_sums(
    frame: Frame, pairs: Ints, shifts: Floats, bounds: Ints, sums: Floats, threads: int | None
) -> Floats:
    """Fill `sums`, and return each pair's Σ|ω|."""
    unsigned = np.empty(len(pairs))

    def fill_range(start: int, stop: int) -> None:
        chunk = slice(start, stop)
        layout = bounds[2 * start :]
        sum_chain_pairs(*frame.arrays, pairs[chunk], shifts[chunk], layout, sums, unsigned[chunk])

    map_ranges(fill_range, len(pairs), threads, _choose_grain_size(frame, pairs))
    return unsigned


def _split_pairs_by_source(
    pairs: Ints, shifts: Floats, bounds: Ints
) -> tuple[Ints, Ints, Floats, Ints]:
    """Split each pair into two tasks, sorted by source: sources, targets, shifts and offsets."""
    sources, targets = pairs[:, ::-1].ravel(), pairs.ravel()
    order = np.argsort(sources, kind="stable")
    target_shifts = np.stack([-shifts, shifts], axis=1).reshape(-1, 3)
    return sources[order], targets[order], target_shifts[order], bounds[order]


def _choose_grain_size(frame: Frame, pairs: Ints) -> int:
    """Choose the number of pairs per task, for about `PAIRS_PER_TASK` segment pairs."""
    return 1 + PAIRS_PER_TASK * len(pairs) // (1 + int(frame.bond_counts[pairs].prod(axis=1).sum()))
