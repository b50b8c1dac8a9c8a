"""The threadings of a whole frame, by ThreadNet."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from simkit.arrays import Ints
from simkit.errors import SimkitError
from simkit.frame import Frame
from simkit.frame.frame import check_frame
from simkit.frame.neighbor_search import find_overlapping_pairs, make_image_columns
from simkit.ml.devices import choose_device, limit_torch_threads
from simkit.ml.registry import SHIPPED_WEIGHTS
from simkit.ml.threading import THRESHOLD
from simkit.ml.threading.network import SiteNetwork, predict_threading
from simkit.ml.threading.pairs import PAPER_CUTOFF, TRIAL_NORMALS, Pairs
from simkit.ml.threading.sites import find_sites
from simkit.ml.weights import read_weights
from simkit.parallel import map_in_threads
from simkit.topology.gauss.sums import Device
from simkit.topology.geometry.contacts import check_no_contacts
from simkit.topology.geometry.shape import compute_centres, compute_gyration_radii

# The batches depend only on the frame, so that rounding is the same for any thread count.
_BEADS_PER_BATCH = 200_000
# From this chain length, the far-field approximation is faster than the direct sum.
_FAR_FIELD_MIN_BEADS, _FAR_FIELD_TOLERANCE = 800, 1e-2


def load_network(weights: str | Path | None = None, device: Device = "cpu") -> SiteNetwork:
    """Load ThreadNet's network, by default the shipped one. It is cached until the file changes."""
    path = Path(weights or SHIPPED_WEIGHTS).expanduser()
    return _load_cached_network(path, path.stat().st_mtime_ns if path.exists() else None, device)


@lru_cache(maxsize=4)
def _load_cached_network(path: Path, modified_ns: int | None, device: Device) -> SiteNetwork:
    weights = read_weights(path)
    if weights.model != "threadnet":
        raise SimkitError(
            f"{path} is a {weights.model} model, but only threadnet predicts which ring is active"
        )
    with weights.translate_mismatch_errors(), torch.random.fork_rng(devices=[]):
        network = SiteNetwork(weights.settings["width"])
        network.load_state_dict(weights.tensors)
    return network.to(choose_device(device)).eval()


def find_candidate_pairs(frame: Frame, paper_filter: bool = False) -> tuple[Ints, Ints, Ints]:
    """Find the overlapping pairs that contain a ring and that no trial plane separates.

    A minimal surface lies in its ring's convex hull, so no threading is lost. `paper_filter` keeps
    only the pairs within 2.5 Rg, which does lose indices.
    """
    a, b, images = find_overlapping_pairs(frame)
    kept, shifts = a < frame.ring_count, frame.compute_shifts(images)
    for normal in TRIAL_NORMALS if kept.any() else ():
        heights, shift = (np.einsum("kx,x->k", v, normal) for v in (frame.positions, shifts))
        low, high = (end.reduceat(heights, frame.offsets[:-1]) for end in (np.minimum, np.maximum))
        kept &= (low[a] <= high[b] + shift) & (low[b] + shift <= high[a])
    if paper_filter:
        centres, radii = compute_centres(frame), compute_gyration_radii(frame)
        distances = np.linalg.norm(centres[b] + shifts - centres[a], axis=1)
        kept &= distances < PAPER_CUTOFF * (radii[a] + radii[b]) / 2
    return a[kept], b[kept], images[kept]


def detect_threadings(
    frame: Frame,
    network: SiteNetwork,
    threshold: float = THRESHOLD,
    paper_filter: bool = False,
    threads: int | None = None,
    device: Device = "cpu",
) -> pd.DataFrame:
    """Estimate the table of `analyse_threading`: the rows with `probability` ≥ `threshold`.

    The landscapes are computed on `device`, and the network runs where it was loaded.
    """
    check_frame(frame)
    a, b, images = find_candidate_pairs(frame, paper_filter)
    check_no_contacts(frame, a, b, images)
    lengths = np.diff(frame.offsets)
    probability, depth = np.empty((2, len(a), 2))
    piercings, linking = np.empty((2, len(a), 2), np.int64)

    def predict_batch(indices: Ints) -> None:
        tolerance = _FAR_FIELD_TOLERANCE * (
            lengths[np.r_[a[indices], b[indices]]].mean() >= _FAR_FIELD_MIN_BEADS
        )
        sites = find_sites(
            Pairs.from_frame(frame, a[indices], b[indices], images[indices], 1, device, tolerance)
        )
        with limit_torch_threads(1):
            probability[indices], depth[indices], piercings[indices], linking[indices] = (
                predict_threading(network, sites)
            )

    batch = np.cumsum(lengths[a] + lengths[b]) // _BEADS_PER_BATCH
    batches = np.split(np.arange(len(a)), np.flatnonzero(np.diff(batch)) + 1)
    # The last thread count that any thread sets applies to all later threads, so it is restored.
    with limit_torch_threads(None):
        map_in_threads(predict_batch, filter(len, batches), threads)

    active, passive = np.c_[a, b].ravel(), np.c_[b, a].ravel()
    images = np.stack([-images, images], axis=1).reshape(-1, 3)
    order = np.lexsort((*images.T[::-1], active, passive))
    rows = order[(probability.flat[order] >= threshold) & (passive[order] < frame.ring_count)]
    bonds = lengths[active[rows]] - (active[rows] >= frame.ring_count)
    return pd.DataFrame(
        {
            "passive": frame.chain_ids[passive[rows]],
            "active": frame.chain_ids[active[rows]],
            **make_image_columns(images[rows]),
            "piercings": piercings.flat[rows],
            "depth": depth.flat[rows],
            "q": depth.flat[rows] / (bonds - depth.flat[rows]),
            "linking_number": linking.flat[rows],
            "probability": probability.flat[rows],
        }
    )
