"""Removal of periodic jumps along the bonds of chains."""

import warnings

import numpy as np

from simkit.arrays import Bools, Floats, Ints, compute_group_means
from simkit.errors import SimkitError, SimkitWarning
from simkit.frame.box import Box, compute_component
from simkit.jit import kernel

# Without bonds, a step counts as wrapped if its minimum image is within this factor of the others.
_WRAPPED_STEP_FACTOR = 3.0
# Steps over a quarter of the box need this smaller factor, and a curve with this many beads.
_LONG_STEP_FACTOR, _MIN_BEAD_COUNT = 1.5, 12
# A polygon may have a few long edges. A wrapped system has at least this many jumps, each longer
# than this many median bonds.
_MIN_JUMP_COUNT, _JUMP_FACTOR = 6, 4.0
# Beads per cubed bond length: about 1 in a melt, 3 in DPD, and 1,000 times more if Å and nm mix.
_MAX_REDUCED_DENSITY = 20.0


def compute_bond_vectors(positions: Floats, offsets: Ints, ring_count: int) -> Floats:
    """Compute the vector from each bead to the next; it is zero at the end of a linear chain."""
    starts, lasts = offsets[:-1], offsets[1:] - 1
    steps = np.empty_like(positions)
    np.subtract(positions[1:], positions[:-1], out=steps[:-1])
    steps[lasts] = positions[starts] - positions[lasts]
    steps[lasts[ring_count:]] = 0.0
    return steps


def unwrap_chains(
    positions: Floats, offsets: Ints, ring_ids: Ints, box: Box, bonded: bool = True
) -> Floats:
    """Move beads by whole periods so that no bond crosses the box; first beads do not move.

    The first `len(ring_ids)` chains are closed. With `bonded`, every step is a bond and so under
    half the box. Without, a curve may be a coarse polygon whose long edges must be kept.
    """
    ring_count, wrapped = len(ring_ids), np.ones(len(offsets) - 1, bool)
    if not bonded:
        steps = compute_bond_vectors(positions, offsets, ring_count)
        wrapped = _detect_wrapped_curves(steps, box.get_images(steps), offsets, ring_count, box)
    whole, winding_ring = _unwrap_positions(
        positions, offsets, ring_count, wrapped, box.vectors, box.periodic_inverse
    )
    if winding_ring >= 0:
        raise SimkitError(
            f"ring {ring_ids[winding_ring]} does not close: its bonds wind round the "
            "periodic box (is it a linear chain, or is the box wrong?)"
        )
    return whole


@kernel
def _unwrap_positions(
    positions: Floats,
    offsets: Ints,
    ring_count: int,
    wrapped: Bools,
    edges: Floats,
    inverse: Floats,
) -> tuple[Floats, int]:
    """Return the whole chains, and the index of the first ring that winds round the box or −1."""
    whole = np.empty_like(positions)
    for chain in range(len(wrapped)):
        first, stop = offsets[chain], offsets[chain + 1]
        i = j = k = 0.0
        for bead in range(first, stop):
            following = bead + 1 if bead + 1 < stop else first
            x = positions[following, 0] - positions[bead, 0]
            y = positions[following, 1] - positions[bead, 1]
            z = positions[following, 2] - positions[bead, 2]
            for axis in range(3):
                whole[bead, axis] = positions[bead, axis] - compute_component(i, j, k, edges, axis)
            if wrapped[chain]:
                i += np.rint(compute_component(x, y, z, inverse, 0))
                j += np.rint(compute_component(x, y, z, inverse, 1))
                k += np.rint(compute_component(x, y, z, inverse, 2))
        if chain < ring_count and (i or j or k):
            return whole, chain
    return whole, -1


def has_wrapped_bonds(lengths: Floats, counts: Ints) -> bool:
    """Test whether a minority of bonds have one large length, as jumps across an unknown box do.

    `counts` is the number of `lengths` in each chain. A chain whose bonds are all long is a coarse
    polygon, and does not count.
    """
    chain_means = np.repeat(compute_group_means(lengths, counts), counts)
    is_long = (lengths > _JUMP_FACTOR * np.median(lengths)) & (lengths > 2 * chain_means)
    jumps = lengths[is_long & ~np.roll(is_long, 1)]  # Consecutive long bonds count once.
    if not _MIN_JUMP_COUNT <= len(jumps) <= len(lengths) / 4:
        return False
    return bool(np.mean(np.abs(jumps / np.median(jumps) - 1) < 0.2) > 0.5)


def warn_if_overdense(lengths: Floats, box: Box | None) -> bool:
    """Warn and return True if bonds of these `lengths` would fill `box` many times over."""
    if box is None or not box.periodic.all():
        return False
    density = len(lengths) * np.median(lengths) ** 3 / box.volume
    if density > _MAX_REDUCED_DENSITY:
        warnings.warn(
            f"there are {density:.0f} beads to a cubed bond length, where a melt has about one: "
            "are the box and the coordinates in the same unit?",
            SimkitWarning,
            stacklevel=3,
        )
    return bool(density > _MAX_REDUCED_DENSITY)


def _detect_wrapped_curves(
    steps: Floats, jumps: Ints, offsets: Ints, ring_count: int, box: Box
) -> Bools:
    """Decide for each curve whether its steps over half the box are wrapped bonds or long edges."""
    starts, is_jump = offsets[:-1], jumps.any(axis=1)
    lengths = np.linalg.norm(steps - box.compute_shifts(jumps), axis=1)
    max_unwrapped = np.maximum.reduceat(np.where(is_jump, 0.0, lengths), starts)
    max_wrapped = np.maximum.reduceat(np.where(is_jump, lengths, 0.0), starts)
    is_short = max_wrapped <= np.minimum(
        _WRAPPED_STEP_FACTOR * max_unwrapped, box.lengths.min() / 4
    )
    is_similar = (max_wrapped <= _LONG_STEP_FACTOR * max_unwrapped) & (
        np.diff(offsets) >= _MIN_BEAD_COUNT
    )
    is_similar[:ring_count] &= ~np.add.reduceat(jumps, starts)[:ring_count].any(axis=1)
    return is_short | is_similar
