"""Linear chains for the tests of entanglements."""

from itertools import pairwise

import numpy as np

import simkit

TRICLINIC = np.array([[7.0, 0, 0], [2, 7, 0], [-1, 3, 8]])


def make_polyline(*corners):
    """Build an open chain through `corners`, with bonds of length at most 1."""
    corners = np.array(corners, float)
    sides = [
        np.linspace(a, b, int(np.ceil(np.linalg.norm(b - a))), endpoint=False)
        for a, b in pairwise(corners)
    ]
    return np.concatenate([*sides, corners[-1:]])


def make_hook(overlap):
    """Build two hooked chains whose shortest paths meet at the origin, each with the length 10."""
    return (
        make_polyline((-4, 0, 3), (0, 0, -overlap / 2), (4, 0, 3)),
        make_polyline((0, -4, -3), (0, 0, overlap / 2), (0, 4, -3)),
    )


def make_walk_frame(seed, chain_count, bead_count, box=None):
    """Build a frame of random walks with unit steps, which start uniformly in the box."""
    rng, box = np.random.default_rng(seed), None if box is None else simkit.Box(box)
    steps = rng.normal(size=(chain_count, bead_count, 3))
    walks = (steps / np.linalg.norm(steps, axis=2, keepdims=True)).cumsum(axis=1)
    if box is not None:
        walks += box.compute_shifts(rng.random((chain_count, 1, 3)))
    return simkit.Frame([], box, linear=walks)
