"""Small labelled sets of unknots and trefoils."""

from functools import cache

import numpy as np

from helpers.polygons import make_gaussian_polygons, make_round_torus_knot
from simkit.geoknot.offlattice import randomize_pose
from simkit.topology.knots import identify_knots


@cache
def make_near_ideal_curves():
    """Make noisy circles and right-handed trefoils, which writhe alone separates, as in MD."""
    rng = np.random.default_rng(0)
    shapes = [make_round_torus_knot(1, 0, 30)] * 100 + [make_round_torus_knot(2, 3, 30)] * 100
    curves = [randomize_pose(shape + rng.normal(0, 0.2, shape.shape), rng) for shape in shapes]
    return np.array(curves), np.repeat(["0_1", "3_1"], 100)


@cache
def make_random_knots():
    """Make Gaussian polygons: 80 unknots, and 80 trefoils of either chirality."""
    curves = make_gaussian_polygons(1500, 50, seed=1)
    names = np.array([knot.name for knot in identify_knots(curves)])
    indices = np.concatenate([np.flatnonzero(names == name)[:80] for name in ("0_1", "3_1")])
    return curves[indices], names[indices]
