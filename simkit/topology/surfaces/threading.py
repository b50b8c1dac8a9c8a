"""Which chains pass through which rings' minimal surfaces, and how deeply."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from simkit.arrays import Floats, Ints, concatenate_ranges
from simkit.columns import Columns
from simkit.frame.frame import Frame, PackedChains
from simkit.frame.neighbor_search import find_overlapping_pairs, make_image_columns
from simkit.jit import kernel
from simkit.topology.surfaces.disc import compute_least_area_disc, describe_invalid_ring
from simkit.topology.surfaces.piercings import (
    CONTOUR,
    PARTNER,
    SIGN,
    CandidatePairs,
    find_piercings,
    pierce_disc,
)

# The minimum size of a thread's task: about a millisecond.
_BEADS_PER_TASK = 400


@dataclass(frozen=True, eq=False)
class Threadings:
    """The threading tables of one frame. A row's active chain is `frame.chain(active, image)`.

    Attributes:
        threadings: The columns `passive`, `active`, `image_x`, `image_y`, `image_z`, `piercings`,
            `depth` (in bonds), `q` and `linking_number`.
        areas: The columns `ring` and `area`, in the square of the frame's length unit.
        piercings: The columns `passive`, `active`, `image_x`, `image_y`, `image_z`, `sign`,
            `contour` (in bonds along the active chain), and the position `x`, `y`, `z`.
    """

    threadings: pd.DataFrame
    areas: pd.DataFrame
    piercings: pd.DataFrame

    def __repr__(self) -> str:
        return f"<Threadings: {len(self.threadings)} threadings of {len(self.areas)} rings>"


def analyse_threading(frame: Frame, threads: int | None = None) -> Threadings:
    """Span every ring with its minimal surface, and find every crossing of those surfaces.

    Args:
        frame: The chains and their box. Each periodic image is a separate partner.
        threads: The number of threads. The default is one per core.

    Returns:
        The tables of threadings, surface areas and piercings.

    Raises:
        SimkitError: If a ring has over 200,000 points, all its points coincide, or another chain
            touches it.
    """
    return Threadings(*map(pd.DataFrame, compute_threading_columns(frame, threads).values()))


def compute_threading_columns(frame: Frame, threads: int | None = None) -> dict[str, Columns]:
    """Compute the tables `threading`, `areas` and `piercings` of a frame, as arrays."""
    a, b, images = find_overlapping_pairs(frame)
    ordered_pairs = map(np.concatenate, ((a, b), (b, a), (images, -images)))
    partners, areas = CandidatePairs.from_pairs(frame, *ordered_pairs), np.zeros(frame.ring_count)
    pierce_rings = partial(_pierce_minimal_discs, frame.arrays, partners, areas)
    piercing_rows = find_piercings(frame, partners, pierce_rings, _BEADS_PER_TASK, threads)
    if (is_invalid := np.isnan(areas)).any():
        raise describe_invalid_ring(frame.chains[is_invalid.argmax()])
    threadings, piercings = _build_tables(frame, partners, piercing_rows)
    return {
        "threading": threadings,
        "areas": {"ring": frame.ids, "area": areas},
        "piercings": piercings,
    }


@kernel
def _pierce_minimal_discs(
    frame: PackedChains,
    partners: CandidatePairs,
    areas: Floats,
    start: int,
    stop: int,
    proximity: Ints,
) -> Floats:
    positions, offsets, _ = frame
    piercing_rows: Floats = np.empty((0, 3))
    count = len(piercing_rows)
    for ring in range(start, stop):
        vertices, triangles, areas[ring] = compute_least_area_disc(
            positions[offsets[ring] : offsets[ring + 1]]
        )
        if np.isnan(areas[ring]):
            break
        if partners.starts[ring] < partners.starts[ring + 1]:
            piercing_rows, count = pierce_disc(
                frame, partners, ring, (vertices, triangles), piercing_rows, count, proximity
            )
    return piercing_rows[:count]


def _build_tables(
    frame: Frame, partners: CandidatePairs, piercing_rows: Floats
) -> tuple[Columns, Columns]:
    partner, sign = (
        piercing_rows[:, PARTNER].astype(np.int64),
        piercing_rows[:, SIGN].astype(np.int64),
    )
    chain, contour = partners.active[partner], piercing_rows[:, CONTOUR]
    points, along, lengths = _locate_piercings(frame, chain, contour)
    points += partners.shifts[partner]

    pairs, firsts, counts = np.unique(partner, return_index=True, return_counts=True)
    signed, length = np.add.reduceat(sign, firsts), lengths[firsts]
    # Piercings cut the chain into arcs that lie on alternate sides; this sums every other arc.
    leaving = concatenate_ranges(0, counts) % 2
    one_side = np.add.reduceat(np.where(leaving, along, -along), firsts) + counts % 2 * length
    depth = np.minimum(one_side, length - one_side)
    is_ring = partners.active[pairs] < frame.ring_count
    depth[is_ring & (signed != 0)] = np.nan

    def label_pairs(rows: Ints) -> dict[str, Ints]:
        return {
            "passive": frame.chain_ids[partners.passive[rows]],
            "active": frame.chain_ids[partners.active[rows]],
            **make_image_columns(partners.images[rows]),
        }

    measures = {"piercings": counts, "depth": depth, "q": depth / (length - depth)}
    located = {"contour": contour, "x": points[:, 0], "y": points[:, 1], "z": points[:, 2]}
    return (
        {**label_pairs(pairs), **measures, "linking_number": signed},
        {**label_pairs(partner), "sign": sign, **located},
    )


def _locate_piercings(frame: Frame, chain: Ints, contour: Floats) -> tuple[Floats, Floats, Floats]:
    """Compute each piercing's position, its contour distance in bonds, and its chain's bond count.

    A repeated point does not count as a bond.
    """
    positions, starts, stops = frame.positions, frame.offsets[:-1], frame.offsets[1:]
    steps = frame.bond_vectors
    bonds_before = np.append(0.0, np.cumsum(steps.any(axis=1)))
    bead = np.minimum(starts[chain] + contour.astype(np.int64), stops[chain] - 1)
    fraction = contour - (bead - starts[chain])
    earlier = bonds_before[starts[chain]]
    return (
        positions[bead] + fraction[:, None] * steps[bead],
        bonds_before[bead] - earlier + fraction,
        bonds_before[stops[chain]] - earlier,
    )
