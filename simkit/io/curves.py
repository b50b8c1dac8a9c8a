"""Frames from bare curves, which have no bonds to state where they end or whether they close."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from simkit.arrays import Bools, Floats
from simkit.errors import SimkitError
from simkit.frame import Box, Frame
from simkit.io import plausibility
from simkit.io.options import ReadOptions, split_evenly
from simkit.io.trajectory import issue_warning

_RING_MAJORITY = 0.9


def split_points(points: Floats, beads: int | None) -> list[Floats]:
    """Split points into curves of `beads`. Without `beads`, check that they are one curve."""
    if beads:
        curves = np.split(points, split_evenly(len(points), beads)[1:-1])
        if len(curves) > 1 and (size := plausibility.infer_ring_size(curves[0])):
            issue_warning(f"the points run as if they were rings of {size}, not of `beads={beads}`")
        return curves
    if len(points) < 2 * plausibility.MIN_RING_SIZE:
        return [points]
    one_curve_advice = f"`beads={len(points)}` if they are one curve"
    if size := plausibility.infer_ring_size(points):
        raise SimkitError(
            f"the points run as if they were {len(points) // size} rings of {size}; "
            f"pass `beads={size}`, or {one_curve_advice}"
        )
    jumps, returns = plausibility.find_curve_starts(points)
    if len(jumps) and plausibility.are_rings(np.split(points, jumps)):
        raise SimkitError(
            f"the points jump as if they were {len(jumps) + 1} rings, the first of {jumps[0]}; put "
            f"blank lines between them, or pass {one_curve_advice}"
        )
    if len(returns):
        issue_warning(
            f"a curve is back at its first point after {returns[0]} of its {len(points)} points; "
            "if it is several curves, put blank lines between them or add a ring column"
        )
    return [points]


def choose_closing_factor(
    curves: Sequence[Floats], options: ReadOptions, box: Box | None = None
) -> float:
    """Choose the end distance, in longest edges, up to which curves like these are rings.

    Args:
        curves: A sample of a file's curves, which may come from several frames.
        options: `linear` closes no curve. `beads` states rings, and so also closes the near misses
            among curves that nearly all close, as short Gaussian rings need.
        box: The periodic box of the curves.

    Raises:
        SimkitError: If rings cannot be told from open curves whose ends touch by chance.
    """
    if options.linear:
        return -1.0
    gaps, sizes = plausibility.measure_curve_gaps(curves, box), np.array(list(map(len, curves)))
    is_ring = gaps <= plausibility.CURVE_CLOSING_FACTOR
    is_near_miss = plausibility.find_near_misses(gaps, sizes) & ~is_ring
    if options.beads and is_ring.mean() >= _RING_MAJORITY and (is_ring | is_near_miss).all():
        return plausibility.NEAR_MISS_RANGE[1]
    if is_near_miss.any() and np.isin(sizes[is_ring & (gaps > 0)], sizes[is_near_miss]).any():
        raise SimkitError(
            f"the ends of {is_ring.sum()} of {len(curves)} curves touch, and those of others "
            "nearly do, so rings cannot be told from open curves; pass `linear=True` if none is a "
            "ring or `beads=` if all are, or repeat the first point of each ring at its end"
        )
    return plausibility.CURVE_CLOSING_FACTOR


def infer_frame_from_curves(
    path: Path,
    curves: Sequence[Floats],
    closing_factor: float,
    ids: ArrayLike | None = None,
    box: Box | None = None,
    step: int | None = None,
) -> Frame:
    """Build a frame in which the curves with ends within `closing_factor` edges are rings."""
    if (min_size := min(map(len, curves))) < 3:
        raise SimkitError(f"a curve has {min_size} points, but needs at least three")
    is_ring = plausibility.measure_curve_gaps(curves, box) <= closing_factor
    frame = build_frame(curves, is_ring, ids, box, step)
    if closing_factor > 0 and not is_ring.all():
        issue_warning(
            f"{path}: {(~is_ring).sum()} of {len(curves)} curves have their ends far apart and are "
            "treated as linear, not as rings; to close one, repeat its first point at its end"
        )
    if plausibility.has_implausible_bonds(frame.positions, frame.offsets, None):
        issue_warning(
            f"{path}: the steps between points are too uneven for a chain of beads; the results "
            "are wrong if points are wrapped into a box, out of order, or of several curves"
        )
    return frame


def build_frame(
    curves: Sequence[Floats],
    is_ring: Bools,
    ids: ArrayLike | None = None,
    box: Box | None = None,
    step: int | None = None,
) -> Frame:
    """Build a frame of rings and linear chains. By default, ids count all `curves` from 1."""
    ids = np.arange(1, len(curves) + 1) if ids is None else np.asarray(ids)
    rings, linear = (list(compress(curves, mask)) for mask in (is_ring, ~is_ring))
    return Frame(rings, box, ids=ids[is_ring], step=step, linear=linear, linear_ids=ids[~is_ring])
