"""Threading labels from minimal surfaces, for the pairs of a frame or for isolated pairs."""

from dataclasses import replace
from itertools import product

import numpy as np
from scipy.spatial import KDTree

from simkit.arrays import Bools, Floats, Ints
from simkit.columns import Columns
from simkit.frame import Frame
from simkit.frame.neighbor_search import IMAGE_COLUMNS, find_overlapping_pairs
from simkit.ml.threading.pairs import TRIAL_NORMALS, Pairs
from simkit.topology.geometry.shape import compute_centres
from simkit.topology.surfaces.threading import compute_threading_columns

_KEY_COLUMNS = ("passive", "active", *IMAGE_COLUMNS)


def label_pairs(frame: Frame, threads: int | None = None) -> Pairs:
    """Label the pairs of rings whose bounding boxes overlap, and each other ring with its nearest.

    The table gains `threaded`, `a_threads_b`, `b_threads_a`, `depth_a` and `depth_b` (the depth of
    that ring's threading in bonds: 0 if there is none, NaN if the rings are linked) and their
    maximum, `depth`.
    """
    a, b, images = find_overlapping_pairs(frame)
    candidates = np.c_[a, b, images][b < frame.ring_count]
    rows = np.concatenate([candidates, _pair_remaining_rings(frame, candidates[:, :2])])
    pairs = Pairs.from_frame(frame, rows[:, 0], rows[:, 1], rows[:, 2:], threads)
    return _add_labels(pairs, np.arange(len(candidates)), frame, candidates, threads)


def label_isolated_pairs(positions: Floats, threads: int | None = None) -> Pairs:
    """Label pairs of shape (pairs, 2, N, 3) together, as `label_pairs` labels each as a frame."""
    positions = positions.astype(np.float64)
    frame, rows = _pack_isolated_pairs(positions)
    pairs = Pairs.from_frame(frame, rows[:, 0], rows[:, 1], rows[:, 2:], threads)
    pairs.columns.update(ring_a=np.full(len(pairs), 1), ring_b=np.full(len(pairs), 2))
    indices = np.flatnonzero(~_are_separated_by_plane(positions, pairs.separations))
    # In one frame, the pairs are spaced along x so that no two of them overlap.
    spaced = positions[indices]
    spaced[..., 0] += 2 * np.ptp(positions[..., 0]) * np.arange(len(indices))[:, None, None]
    return _add_labels(pairs, indices, *_pack_isolated_pairs(spaced), threads)


def _pack_isolated_pairs(positions: Floats) -> tuple[Frame, Ints]:
    """Return a frame of all the rings, and a row of a, b and a zero image for each pair."""
    ring_count, beads = 2 * len(positions), positions.shape[2]
    indices = np.arange(ring_count + 1)
    frame = Frame.from_arrays(positions.reshape(-1, 3), beads * indices, indices[1:], ring_count)
    return frame, np.pad(indices[:-1].reshape(-1, 2), ((0, 0), (0, 3)))


def _are_separated_by_plane(positions: Floats, separations: Floats) -> Bools:
    """Mark the pairs that cannot thread, since a surface lies in its ring's convex hull."""
    is_separated = np.zeros(len(positions), bool)
    for normal in (0, *TRIAL_NORMALS):
        # The best separating plane is usually tilted a little from the plane between the centres.
        rows = np.flatnonzero(~is_separated)
        normals = separations[rows] + 0.4 * normal * np.abs(separations[rows]).max(1, keepdims=True)
        heights = (positions[rows] @ normals[:, None, :, None])[..., 0]
        is_separated[rows] = heights[:, 0].max(axis=1) < heights[:, 1].min(axis=1)
    return is_separated


def _add_labels(
    pairs: Pairs, indices: Ints, frame: Frame, candidates: Ints, threads: int | None
) -> Pairs:
    """Label `pairs[indices]`, which are the `candidates` of `frame`; the others are unthreaded."""
    is_active, depth = np.zeros((len(pairs), 2), bool), np.zeros((len(pairs), 2))
    flips = np.zeros(len(pairs.sides), bool)
    if len(candidates):
        tables = compute_threading_columns(frame, threads)
        chain_indices: dict[tuple[int, ...], int] = {}
        keys = np.c_[indices, frame.chain_ids[candidates[:, :2]], candidates[:, 2:]]
        for pair, a, b, x, y, z in keys.tolist():
            chain_indices[b, a, -x, -y, -z], chain_indices[a, b, x, y, z] = 2 * pair, 2 * pair + 1
        chains, depths = _match_active_chains(chain_indices, tables["threading"], "depth")
        is_active.flat[chains], depth.flat[chains] = True, depths
        chains, contours = _match_active_chains(chain_indices, tables["piercings"], "contour")
        lengths = pairs.lengths.ravel()
        next_bead = (contours.astype(np.int64) + 1) % lengths[chains]
        np.logical_xor.at(flips, (np.cumsum(lengths) - lengths)[chains] + next_bead, True)
    labels = {
        "threaded": is_active.any(axis=1),
        "a_threads_b": is_active[:, 0],
        "b_threads_a": is_active[:, 1],
        "depth": depth.max(axis=1),
        "depth_a": depth[:, 0],
        "depth_b": depth[:, 1],
    }
    return replace(pairs, sides=np.logical_xor.accumulate(flips), columns=pairs.columns | labels)


def _match_active_chains(
    chain_indices: dict[tuple[int, ...], int], table: Columns, column: str
) -> tuple[Ints, Floats]:
    """Return the active chain's index and the value of `column`, for each row between two rings."""
    keys = zip(*(table[name].tolist() for name in _KEY_COLUMNS), strict=True)
    chains = np.array([chain_indices.get(key, -1) for key in keys], np.int64)
    return chains[chains >= 0], np.asarray(table[column])[chains >= 0]


def _pair_remaining_rings(frame: Frame, paired: Ints) -> Ints:
    """Return rows of a, b and image that join each ring outside `paired` to the nearest centre."""
    unpaired = np.flatnonzero(np.bincount(paired.ravel(), minlength=frame.ring_count) == 0)
    if frame.ring_count < 2 or not len(unpaired):
        return np.empty((0, 5), np.int64)
    centres = compute_centres(frame)[: frame.ring_count]
    cells: Ints = np.zeros(centres.shape, np.int64)
    offsets = np.zeros((1, 3), np.int64)
    if frame.box is not None:
        centres, cells = frame.box.wrap(centres)
        offsets = np.array(list(product(*([-1, 0, 1] if p else [0] for p in frame.box.periodic))))
    tree = KDTree(
        (centres[:, None] + frame.compute_shifts(offsets)).reshape(-1, 3), balanced_tree=False
    )
    # A ring's own images may all be nearer than any other ring.
    rings, copies = np.divmod(tree.query(centres[unpaired], len(offsets) + 1)[1], len(offsets))
    first = np.arange(len(unpaired)), (rings != unpaired[:, None]).argmax(axis=1)
    partners = rings[first]
    images = offsets[copies[first]] + cells[unpaired] - cells[partners]
    images *= np.sign(partners - unpaired)[:, None]
    rows = np.c_[np.minimum(unpaired, partners), np.maximum(unpaired, partners), images]
    return np.unique(rows, axis=0)
