"""Small melts, and their labelled pairs."""

import numpy as np
import pytest

from simkit import Frame
from simkit.lattice.melt import lattice_melt
from simkit.ml.threading.labelling import make_pair_dataset


def make_smoothed_melt(rings, beads, seed, **options):
    """Make a lattice melt, and smooth and perturb it without changing its topology."""
    frame = lattice_melt(rings, beads, seed=seed, sweeps=1500, **options)
    rng = np.random.default_rng(seed)
    rings = [0.7 * r + 0.15 * (np.roll(r, 1, axis=0) + np.roll(r, -1, axis=0)) for r in frame.rings]
    rings, linear = ([c + rng.normal(0, 0.05, c.shape) for c in cs] for cs in (rings, frame.linear))
    return Frame(rings, frame.box, linear=linear, step=seed)


@pytest.fixture(scope="session")
def melts():
    """Melts so small that rings overlap several images of each other and of themselves."""
    return [make_smoothed_melt(16, 100, seed) for seed in range(6)]


@pytest.fixture(scope="session")
def blend():
    return make_smoothed_melt(30, 100, 0, linear=30, linear_beads=50)


@pytest.fixture(scope="session")
def pairs(melts):
    return make_pair_dataset(((f"melt{k}", 0, frame) for k, frame in enumerate(melts)), threads=1)
