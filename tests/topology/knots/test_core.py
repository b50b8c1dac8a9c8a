"""Tests of knot localisation."""

import numpy as np
import pytest

from helpers.knot_shapes import (
    make_open_trefoil,
    make_random_polygon,
    make_torus_knot,
)
from simkit import identify_knot
from simkit.topology.knots import identify_open_knot, knot_core


@pytest.mark.parametrize("tail", [30, 400])
def test_core_excludes_tails(tail):
    first, last = knot_core(make_open_trefoil(tail), closed=False)
    assert 0 <= first - tail < 15 and 45 < last - tail < 60
    assert knot_core(make_torus_knot(1, 1)) is None


@pytest.mark.parametrize("points", [200, 700])
def test_core_contains_knot_for_any_numbering(points):
    rng, cores = np.random.default_rng(2), 0
    for _ in range(25):
        ring = make_random_polygon(rng, points)
        if (core := knot_core(ring)) is None:
            continue
        first, last = core
        arc = np.roll(ring, -first, axis=0)[: (last - first) % points + 1]
        assert identify_open_knot(arc) == identify_knot(ring)
        assert knot_core(np.roll(ring, 70, axis=0)) == ((first + 70) % points, (last + 70) % points)
        assert knot_core(ring[::-1]) == (points - 1 - last, points - 1 - first)
        cores += 1
    assert cores > 5
