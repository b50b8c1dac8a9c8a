"""Tests of the closures of open chains."""

import numpy as np
import pytest
from scipy.spatial import ConvexHull

from helpers.knot_shapes import (
    make_braid_rings,
    make_open_trefoil,
    rotate_randomly,
)
from simkit import SimkitError
from simkit.topology.knots import closure_probabilities, identify_open_knot
from simkit.topology.knots.closure import close_minimally


def test_closure_matches_qhull_convex_hull():
    rng, closure_kinds = np.random.default_rng(0), set()
    for points in rng.integers(5, 400, 60):
        chain = np.cumsum(rng.normal(size=(points, 3)), axis=0)
        chain[-1] = chain[-1] if points % 2 else chain[rng.integers(points // 2)] + 0.5
        planes = ConvexHull(chain).equations
        depths = -(chain[[0, -1]] @ planes[:, :3].T + planes[:, 3])
        outside = depths.min(axis=1).sum() < np.linalg.norm(chain[0] - chain[-1])
        ring = close_minimally(chain)
        assert len(ring) == points + (3 if outside else 1)
        if outside and depths[0].min() > 1e-6:
            exit_direction = (ring[-1] - ring[0]) / np.linalg.norm(ring[-1] - ring[0])
            assert exit_direction == pytest.approx(planes[depths[0].argmin(), :3], abs=1e-3)
        closure_kinds.add(outside)
    assert len(closure_kinds) == 2


def test_both_closures_identify_overhand_knot():
    chain = rotate_randomly(make_open_trefoil(), np.random.default_rng(1))
    knot, probabilities = identify_open_knot(chain), closure_probabilities(chain, 200)
    assert (knot.name, knot.chirality) == ("3_1", "+")
    assert next(iter(probabilities)) == knot
    assert probabilities[knot] > 0.9
    assert sum(probabilities.values()) == pytest.approx(1)


@pytest.mark.parametrize(
    "chain",
    [
        [(0, 0, 0), (1, 0, 0)],
        [(0, 0, k) for k in range(30)],
        [(k // 2, (k + 1) // 2, 0) for k in range(30)],
        [(1, 1, 0), (2, 1, 0), (2, 2, 0), (0, 2, 0), (0, 0, 0), (3, 0, 0), (3, 1, 0)],
        [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 0, 0)],
    ],
)
def test_straight_and_flat_chains_are_unknots(chain):
    assert identify_open_knot(chain).name == "0_1"
    assert [knot.name for knot in closure_probabilities(chain, 10)] == ["0_1"]


def test_cutting_one_bond_preserves_lattice_knot():
    (ring,) = make_braid_rings([1, -2, 1, -2])
    names = {identify_open_knot(np.roll(ring, cut, axis=0)).name for cut in range(len(ring))}
    assert names == {"4_1"}


def test_self_intersecting_chain_raises_error():
    with pytest.raises(SimkitError, match="points 0 and 2 "):
        identify_open_knot([(0, 0, 0), (1, 1, 0), (1, 0, 0), (0, 1, 0), (0, 2, 1)])
