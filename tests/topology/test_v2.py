from itertools import combinations

import numpy as np
import pytest

from helpers.polygons import make_gaussian_polygons, make_round_torus_knot
from simkit.errors import SimkitError
from simkit.lattice.knots import sample_lattice_knot
from simkit.topology.gauss.writhe import writhe_matrix
from simkit.topology.knots import identify_knots
from simkit.topology.v2 import v2_from_writhe, v2_integral


def test_v2_from_writhe_matches_naive_sum():
    curve = make_gaussian_polygons(1, 14, seed=0)[0]
    w = writhe_matrix(curve)
    naive = sum(w[i, k] * w[j, m] for i, j, k, m in combinations(range(14), 4))
    assert v2_from_writhe(curve) == pytest.approx(naive, abs=1e-12)


@pytest.mark.parametrize("angles", [[0, 2, 4], [0, 0.3, 0.6], [0, 1, 2.5, 3, 5], np.arange(25) / 4])
def test_convex_polygon_tripod_equals_circle_value(angles):
    result = v2_integral(np.c_[np.cos(angles), np.sin(angles), np.zeros(len(angles))], 1e-4)
    assert result.chords == 0
    assert result.tripod == pytest.approx(-1 / 24, abs=4e-4)


def test_integral_converges_to_invariant():
    curves = make_gaussian_polygons(12, 40, seed=3)
    exact = np.array([knot.v2 for knot in identify_knots(curves)])
    assert exact.any()
    for tolerance in (0.05, 0.01, 0.003):
        errors = [v2_integral(curve, tolerance).value for curve in curves] - exact
        assert np.sqrt((errors**2).mean()) < 1.5 * tolerance


@pytest.mark.parametrize(("p", "q"), [(2, 3), (2, -5), (3, 4)])
def test_integral_matches_torus_knot_formula(p, q):
    exact = (p * p - 1) * (q * q - 1) / 24
    assert v2_integral(make_round_torus_knot(p, q, 70), 0.01).value == pytest.approx(
        exact, abs=0.04
    )


def test_integral_ignores_scale_and_repeated_points():
    curve = 1e-9 * sample_lattice_knot("4_1", "right", 60, 0).repeat([2] + [1] * 59, axis=0)
    assert v2_integral(curve, 0.01).value == pytest.approx(-1, abs=0.04)


def test_rejects_invalid_input():
    with pytest.raises(SimkitError, match="tolerance"):
        v2_integral(make_round_torus_knot(2, 3, 30), 0)
    with pytest.raises(SimkitError, match="distinct"):
        v2_integral(np.ones((9, 3)))
    with pytest.raises(SimkitError, match="passes through itself"):
        v2_integral([[0, 0, 0], [1, 1, 0], [1, 0, 0], [0, 1, 0]])
    for function in (v2_integral, v2_from_writhe):
        with pytest.raises(SimkitError, match="limited to"):
            function(make_round_torus_knot(2, 3, 7000))
