"""The linked pairs of a frame."""

from functools import partial

import numpy as np
import pandas as pd

from simkit.arrays import Floats, Ints
from simkit.frame.frame import Frame, PackedChains
from simkit.frame.neighbor_search import find_overlapping_pairs, make_image_columns
from simkit.jit import kernel
from simkit.topology.surfaces.chords import clip_ears, list_chord_triangles
from simkit.topology.surfaces.piercings import (
    PARTNER,
    SIGN,
    CandidatePairs,
    find_piercings,
    pierce_disc,
)

# The minimum size of a thread's task: about a millisecond.
_BEADS_PER_TASK = 2000


def find_links(frame: Frame, threads: int | None = None) -> pd.DataFrame:
    """Find the pairs of rings whose linking number is not zero.

    The linking number is the signed count of one ring's crossings of any disc that spans the other.
    This is exact and, unlike the Gauss sum, takes time linear in the rings' length.

    Args:
        frame: The rings and their box. Each periodic image is a separate partner.
        threads: The number of threads. The default is one per core.

    Returns:
        One row per linked pair, with the columns `ring_a`, `ring_b`, `image_x`, `image_y` and
        `image_z` of the second ring, and `linking_number`.

    Raises:
        SimkitError: If two rings touch, or the frame has too many overlapping pairs of chains.
    """
    return pd.DataFrame(compute_link_columns(frame, threads))


def compute_link_columns(frame: Frame, threads: int | None = None) -> dict[str, Ints]:
    """Compute the table of `find_links` as arrays."""
    a, b, images = find_overlapping_pairs(frame)
    is_ring_pair = b < frame.ring_count
    partners = CandidatePairs.from_pairs(
        frame, a[is_ring_pair], b[is_ring_pair], images[is_ring_pair]
    )
    pierce_rings = partial(_pierce_chord_discs, frame.arrays, partners)
    piercings = find_piercings(frame, partners, pierce_rings, _BEADS_PER_TASK, threads)
    sums = np.bincount(piercings[:, PARTNER].astype(np.int64), piercings[:, SIGN]).astype(np.int64)
    linked = np.flatnonzero(sums)
    return {
        "ring_a": frame.chain_ids[partners.passive[linked]],
        "ring_b": frame.chain_ids[partners.active[linked]],
        **make_image_columns(partners.images[linked]),
        "linking_number": sums[linked],
    }


@kernel
def _pierce_chord_discs(
    frame: PackedChains, partners: CandidatePairs, start: int, stop: int, proximity: Ints
) -> Floats:
    positions, offsets, _ = frame
    piercings: Floats = np.empty((0, 3))
    count = len(piercings)
    for ring in range(start, stop):
        if partners.starts[ring] < partners.starts[ring + 1]:
            beads = positions[offsets[ring] : offsets[ring + 1]]
            low, high, _ = clip_ears(beads)
            disc = beads, list_chord_triangles(low, high)
            piercings, count = pierce_disc(frame, partners, ring, disc, piercings, count, proximity)
    return piercings[:count]
