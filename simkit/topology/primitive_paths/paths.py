"""The primitive paths of a frame, and the tables that describe them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from simkit.arrays import Floats, Ints
from simkit.errors import SimkitError
from simkit.frame.frame import Frame, check_chains_coexist
from simkit.frame.neighbor_search import IMAGE_COLUMNS, make_image_columns
from simkit.parallel import resolve_thread_count
from simkit.topology.primitive_paths.network import BEAD, NO_NODE
from simkit.topology.primitive_paths.shorten import PathShortener, ShortenedPaths
from simkit.topology.primitive_paths.sweep import (
    HOLDER,
    HOLDER_BEAD,
    HOLDER_IMAGE,
    HOLDER_SIGN,
    KINK_DIAMETER,
    STANDOFF,
)


@dataclass(frozen=True, eq=False, repr=False)
class PrimitivePaths:
    """The primitive paths of one frame. Lengths are in the frame's unit, and chains are ids.

    Attributes:
        chains: One row per chain, rings first: `chain`, `kind` ("ring" or "linear"), `beads`,
            `end_to_end` (NaN for a ring), `path_length` and `kinks`.
        kinks: One row per kink: `chain`, `bead` (a fractional index from 0), `x`, `y`, `z`,
            `partner`, and the partner's `image_x`, `image_y` and `image_z`.
        nodes: One row per vertex of a path, in order: `chain`, `bead`, `x`, `y` and `z`.
        holders: One row per ring and linear chain that holds it: `ring`, `chain`, and that chain's
            `image_x`, `image_y` and `image_z`.
        paths: Each chain's path, shape (nodes, 3), in the order of `chains`. A ring's path is
            closed implicitly, and is a single point if the ring has vanished.
    """

    chains: pd.DataFrame
    kinks: pd.DataFrame
    nodes: pd.DataFrame
    holders: pd.DataFrame
    paths: list[Floats]

    def get_path(self, chain: int) -> Floats:
        """Get the path of one chain.

        Args:
            chain: The chain's id.

        Returns:
            Its entry of `paths`, shape (nodes, 3).

        Raises:
            SimkitError: If there is no chain with this id.
        """
        indices = np.flatnonzero(self.chains["chain"] == chain)
        if not len(indices):
            raise SimkitError(f"the frame has no chain {chain}")
        return self.paths[indices[0]]

    def list_partners(self, chain: int) -> list[list[int]]:
        """List the chains at the kinks of one chain.

        Args:
            chain: The chain's id.

        Returns:
            A row for each distinct partner: its id, and then the three indices of its image.
        """
        kinks = self.kinks.loc[self.kinks["chain"] == chain, ["partner", *IMAGE_COLUMNS]]
        return kinks.drop_duplicates().to_numpy().tolist()

    def __repr__(self) -> str:
        return f"<PrimitivePaths: {len(self.chains)} chains, {len(self.kinks)} kinks>"


def find_primitive_paths(
    frame: Frame, self_entanglement: bool = False, threads: int | None = None
) -> PrimitivePaths:
    """Shorten all chains together, without letting one pass through another.

    The ends of linear chains are fixed, and rings are free. Each periodic image of a chain is
    another chain.

    Args:
        frame: The chains and their box.
        self_entanglement: Whether a chain also cannot pass through itself.
        threads: Accepted as in the other analyses. One frame always uses one thread, because each
            move depends on the earlier ones; `analyse` runs several frames at once.

    Returns:
        The paths, with tables of the chains, the kinks and the holders of rings.

    Raises:
        SimkitError: If two chains come within 10⁻⁶ bond lengths, so that it is undefined which
            side of one the other is on, or a ring has fewer than three distinct points.
    """
    check_chains_coexist(frame)
    resolve_thread_count(threads)
    lengths = frame.bond_lengths
    bond_length = float(lengths[lengths > 0].mean()) if lengths.any() else 1.0
    shortened = PathShortener(frame, bond_length, self_entanglement).shorten_paths()
    nodes, node_counts, partners = _restore_collapsed_rings(frame, shortened, bond_length)
    ids, is_ring = frame.chain_ids, np.arange(len(node_counts)) < frame.ring_count
    chain = np.repeat(np.arange(len(ids)), node_counts)
    lasts = node_counts.cumsum() - 1
    firsts = lasts + 1 - node_counts

    # The ends of linear chains are restored exactly, without the perturbation of the network.
    points = nodes[:, :3] * bond_length
    points[firsts[~is_ring]] = frame.positions[frame.offsets[:-1][~is_ring]]
    points[lasts[~is_ring]] = frame.positions[frame.offsets[1:][~is_ring] - 1]
    previous = np.arange(len(points)) - 1
    previous[firsts] = np.where(is_ring, lasts, firsts)
    steps = np.linalg.norm(points - points[previous], axis=1)

    is_contact = partners[:, 0] != NO_NODE
    is_continued = (steps < KINK_DIAMETER * bond_length) & (partners == partners[previous]).all(1)
    is_kink = is_contact & ~is_continued
    # A ring that has tightened round one partner is a single kink.
    is_kink[firsts] |= is_contact[firsts] & (np.bincount(chain, is_kink, len(ids)) == 0)

    end_to_end = np.linalg.norm(points[lasts] - points[firsts], axis=1)
    chains = {
        "chain": ids,
        "kind": np.where(is_ring, "ring", "linear"),
        "beads": np.diff(frame.offsets),
        "end_to_end": np.where(is_ring, np.nan, end_to_end),
        "path_length": np.bincount(chain, steps, len(ids)).astype(np.float64),
        "kinks": np.bincount(chain[is_kink], minlength=len(ids)),
    }
    vertices = {"chain": ids[chain], "bead": nodes[:, BEAD]} | dict(
        zip("xyz", points.T, strict=True)
    )
    kinks = {name: column[is_kink] for name, column in vertices.items()}
    kinks |= {"partner": ids[partners[is_kink, 0]], **make_image_columns(partners[is_kink, 1:])}
    holders = _tabulate_holders(frame, np.c_[chain, partners], shortened.piercings)
    paths = [points[first : last + 1] for first, last in zip(firsts, lasts, strict=True)]
    return PrimitivePaths(
        pd.DataFrame(chains), pd.DataFrame(kinks), pd.DataFrame(vertices), holders, paths
    )


def _restore_collapsed_rings(
    frame: Frame, shortened: ShortenedPaths, bond_length: float
) -> tuple[Floats, Ints, Ints]:
    """Add a point for each vanished ring, and a small triangle for each ring on a linear chain.

    Returns the nodes, the node counts and the partners of all chains.
    """
    nodes, counts, partners = shortened.nodes, shortened.node_counts.copy(), shortened.partners
    starts = counts.cumsum() - counts
    rings = np.flatnonzero(counts == 0)
    new_nodes, new_partners = [np.empty((0, 4))], [np.empty((0, 4), np.int64)]
    for ring, record in zip(rings, shortened.collapsed[rings], strict=True):
        holder, image = int(record[HOLDER]), record[HOLDER_IMAGE:].astype(np.int64)
        if holder == NO_NODE:
            corners = record[None, :3]
        else:
            path = nodes[starts[holder] : starts[holder] + counts[holder]]
            corners = _encircle_path(path, record[HOLDER_BEAD], record[HOLDER_SIGN])
            corners += frame.compute_shifts(image) / bond_length
        counts[ring] = len(corners)
        beads = np.arange(len(corners)) * (frame.offsets[ring + 1] - frame.offsets[ring]) / 3
        new_nodes.append(np.c_[corners, beads])
        new_partners.append(np.tile([holder, *image], (len(corners), 1)))
    rows = starts[rings].repeat(counts[rings])
    return (
        np.insert(nodes, rows, np.concatenate(new_nodes), axis=0),
        counts,
        np.insert(partners, rows, np.concatenate(new_partners), axis=0),
    )


def _encircle_path(path: Floats, bead: float, sign: float) -> Floats:
    """Build a small triangle round the nodes `path` near `bead`, pierced by it with this `sign`."""
    segment = np.clip(np.searchsorted(path[:, BEAD], bead) - 1, 0, len(path) - 2)
    start, span = path[segment], path[segment + 1] - path[segment]
    # The triangle keeps away from the segment's ends, where other chains are in contact.
    fraction = np.clip((bead - start[BEAD]) / max(span[BEAD], 1e-9), 0.05, 0.95)
    tangent = sign * span[:3] / np.linalg.norm(span[:3])
    normal = np.cross(tangent, np.eye(3)[np.abs(tangent).argmin()])
    normal *= STANDOFF / 2 / np.linalg.norm(normal)
    angles = 2 * np.pi / 3 * np.arange(3)[:, None]
    centre = start[:3] + fraction * span[:3]
    return centre + np.cos(angles) * normal + np.sin(angles) * np.cross(tangent, normal)


def _tabulate_holders(frame: Frame, contacts: Ints, piercings: Ints) -> pd.DataFrame:
    """List the linear chains that touch a ring's path, or pass through it a net number of times.

    The rows of `contacts` are a chain, its partner and the image; those of `piercings` add a sign.
    """
    is_held = (contacts[:, 0] < frame.ring_count) & (contacts[:, 1] >= frame.ring_count)
    pairs, labels = np.unique(piercings[:, :5], axis=0, return_inverse=True)
    is_through = np.bincount(labels, piercings[:, 5]) != 0
    rows = np.unique(np.concatenate([contacts[is_held], pairs[is_through]]), axis=0)
    rows[:, :2] = frame.chain_ids[rows[:, :2]]
    return pd.DataFrame(rows, columns=["ring", "chain", *IMAGE_COLUMNS])
