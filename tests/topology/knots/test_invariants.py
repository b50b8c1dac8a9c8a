"""Tests of the kernels against Regina and against naive implementations."""

import numpy as np
import pytest
import regina
from scipy.optimize import lsq_linear, nnls

from helpers.knot_shapes import make_random_polygon, make_torus_knot
from simkit import identify_knot
from simkit.topology.geometry.segments import compute_segment_distance, is_segment_near_triangle
from simkit.topology.knots import tiebreak
from simkit.topology.knots.alexander import compute_alexander_polynomial, compute_determinant
from simkit.topology.knots.darts import trace_gauss_code
from simkit.topology.knots.diagram import Diagram
from simkit.topology.knots.polygon import drop_repeated_points, normalise_polygon
from simkit.topology.knots.projection import project_polygon
from simkit.topology.knots.table import load_prime_knots
from simkit.topology.knots.vassiliev import compute_vassiliev_invariants


def project_without_simplification(curve):
    """Project `curve` to a diagram, without vertex reduction or simplification."""
    points, successors, _ = drop_repeated_points(normalise_polygon(curve)[0], len(curve))
    _, mate, sign = project_polygon(points, successors)
    return Diagram.from_codes(trace_gauss_code(mate, sign)[0].tolist())


def test_invariants_agree_with_regina_before_and_after_simplification():
    rng, knotted = np.random.default_rng(0), 0
    for _ in range(70):
        curve = rng.normal(size=(18, 3))
        diagram, knot = project_without_simplification(curve), identify_knot(curve)
        link = diagram.to_regina()
        assert link.isClassical()
        alexander, jones = link.alexander(), link.jones()
        expected = [int(str(alexander[k])) for k in range(alexander.degree() + 1)]
        expected = tuple(sum(expected) * c for c in expected)
        assert compute_alexander_polynomial(diagram.code) == knot.alexander() == expected
        assert compute_determinant(diagram.code) == knot.determinant
        terms = [(e // 2, int(str(jones[e]))) for e in range(jones.minExp(), jones.maxExp() + 1)]
        v2, v3 = (-sum(c * e**k for e, c in terms) // d for k, d in ((2, 6), (3, 36)))
        assert compute_vassiliev_invariants(diagram.code) == (knot.v2, knot.v3) == (v2, v3)
        assert knot.jones() == jones
        knotted += knot.name != "0_1"
    assert knotted > 20


def test_simplification_preserves_invariants_of_large_diagram():
    curve = make_random_polygon(np.random.default_rng(1), 600)
    code, knot = project_without_simplification(curve).code, identify_knot(curve)
    assert len(code) > 20 * knot.crossings > 0
    assert (compute_determinant(code), *compute_vassiliev_invariants(code)) == (
        knot.determinant,
        knot.v2,
        knot.v3,
    )


def test_exported_codes_describe_knot():
    knot = identify_knot(make_torus_knot(2, 3))
    right_handed = regina.ExampleLink.trefoilRight()
    assert regina.Link.fromPD(knot.pd_code()).jones() == right_handed.jones()
    assert knot.homfly() == right_handed.homflyAZ()
    assert regina.Link.fromGauss(knot.gauss_code()).sig() == right_handed.sig()
    unknot = identify_knot(make_torus_knot(1, 1))
    assert (unknot.pd_code(), unknot.gauss_code(), unknot.alexander()) == ([], [], (1,))
    assert str(unknot.homfly()) == str(unknot.jones()) == "1"


def test_linking_form_is_invariant_and_detects_mirror():
    rng, nontrivial_count = np.random.default_rng(2), 0
    for _ in range(150):
        curve = rng.normal(size=(18, 3))
        if (knot := identify_knot(curve)).crossings:
            form = tiebreak.compute_linking_form(knot.diagram)
            assert tiebreak.compute_linking_form(project_without_simplification(curve)) == form
            assert not form or tiebreak.compute_linking_form(knot.diagram.mirror()) != form
            nontrivial_count += bool(form)
    assert nontrivial_count > 10


@pytest.mark.parametrize(
    "test", [tiebreak.compute_homfly, *tiebreak.COVERS, *tiebreak.CHIRALITY_TESTS]
)
def test_slow_invariants_accept_empty_diagram(test):
    assert test(Diagram.from_codes([])) == test(Diagram.from_codes([0, 1, 7, 6]))


def test_table_has_known_counts():
    counts = [
        len({prime.name for prime in load_prime_knots(crossings)}) for crossings in range(3, 13)
    ]
    assert counts == [1, 1, 2, 3, 7, 21, 49, 165, 552, 2176]


@pytest.mark.parametrize("degenerate", [False, True])
def test_segment_tests_agree_with_least_squares(degenerate):
    rng, outcomes = np.random.default_rng(3), set()
    for _ in range(1000):
        points = rng.integers(3, size=(5, 3)) * 1.0 if degenerate else rng.normal(size=(5, 3))
        p, q, a, b, _ = points
        fit = lsq_linear(np.stack([b - a, p - q], axis=1), p - a, (0, 1), method="bvls")
        distance = compute_segment_distance(*map(tuple, (a, b, p, q)))
        assert distance == pytest.approx(np.linalg.norm(fit.fun), abs=1e-9)
        # They intersect if a convex combination of p and q equals one of a, b and c.
        combinations = np.vstack([points.T * [1, 1, -1, -1, -1], [1, 1, 0, 0, 0], [0, 0, 1, 1, 1]])
        target = np.array([0, 0, 0, 1.0, 1.0])
        meets = np.linalg.norm(combinations @ nnls(combinations, target)[0] - target) < 1e-9
        assert is_segment_near_triangle(*map(tuple, points), 1e-9) == meets
        outcomes.add(meets)
    assert len(outcomes) == 2
