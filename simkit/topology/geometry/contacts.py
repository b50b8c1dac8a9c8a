"""The check that two chains do not touch, which would leave their relative topology undefined."""

import numpy as np

from simkit.arrays import Floats, Ints
from simkit.errors import SimkitError
from simkit.frame.frame import Frame, PackedChains
from simkit.jit import kernel
from simkit.topology.geometry.segment_boxes import build_segment_boxes, find_nearby_segments
from simkit.topology.geometry.segments import are_segments_touching
from simkit.topology.geometry.vectors import add, compute_bounding_box, get_point, norm, subtract

# Chains touch if they come within this fraction of the ring's mean bond.
_CONTACT_TOLERANCE = 1e-9


def check_no_contacts(frame: Frame, rings: Ints, chains: Ints, images: Ints) -> None:
    """Raise SimkitError if a ring touches its partner.

    Args:
        frame: The chains and their box.
        rings: The index of a ring for each pair, shape (pairs,). Sorted pairs are fastest.
        chains: The index of its partner, shape (pairs,).
        images: The periodic image of the partner, shape (pairs, 3).
    """
    if not len(rings):
        return
    indices = np.ascontiguousarray([rings, chains])
    pair, ring_bead, chain_bead = _find_contact(frame.arrays, indices, frame.compute_shifts(images))
    if pair >= 0:
        a, b = frame.chain_ids[indices[:, pair]]
        raise SimkitError(
            f"chains {a} and {b} touch, so whether one passes through the other is undefined: see "
            f"the bonds that start at their points {ring_bead} and {chain_bead} (counted from 0)"
        )


@kernel
def _find_contact(frame: PackedChains, pairs: Ints, shifts: Floats) -> tuple[int, int, int]:
    """Return the first pair that touches and the two bonds that do, or −1 three times."""
    positions, offsets, ring_count = frame
    pair = 0
    while pair < len(shifts):
        index = pairs[0, pair]
        ring = positions[offsets[index] : offsets[index + 1]]
        successors, candidates = np.empty(len(ring), np.int64), np.empty(len(ring), np.int64)
        tolerance = 0.0
        for k in range(len(ring)):
            successors[k] = k + 1 if k + 1 < len(ring) else 0
            bond = subtract(get_point(ring, successors[k]), get_point(ring, k))
            tolerance += _CONTACT_TOLERANCE * norm(bond) / len(ring)
        boxes = build_segment_boxes(ring, successors)
        while pair < len(shifts) and pairs[0, pair] == index:
            partner, shift = pairs[1, pair], get_point(shifts, pair)
            chain = positions[offsets[partner] : offsets[partner + 1]]
            for i in range(len(chain) - (partner >= ring_count)):
                a = add(get_point(chain, i), shift)
                b = add(get_point(chain, i + 1 if i + 1 < len(chain) else 0), shift)
                low, high = compute_bounding_box(a, b, b, tolerance)
                for k in range(find_nearby_segments(boxes, low, high, (0, 0), candidates)):
                    j = candidates[k]
                    p, q = get_point(ring, j), get_point(ring, successors[j])
                    if are_segments_touching(a, b, p, q, tolerance):
                        return pair, j, i
            pair += 1
    return -1, -1, -1
