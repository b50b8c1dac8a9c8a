"""Tests of names, chiralities and errors, on curves whose knots are known by construction."""

import itertools

import numpy as np
import pytest

from helpers.knot_shapes import (
    make_braid_rings,
    make_confined_walk,
    make_random_polygon,
    make_torus_knot,
    rotate_randomly,
    subdivide_curve,
)
from simkit import SimkitError, identify_knot, identify_knots
from simkit.topology.gauss.writhe import writhe
from simkit.topology.knots import (
    NO_KNOT,
    UNKNOT,
    Knot,
    LimitReached,
    braid_word,
    identify,
    knot_fingerprint,
    list_knot_names,
    resolve_chirality,
    tiebreak,
)
from simkit.topology.knots.diagram import Diagram
from simkit.topology.knots.naming import identify_factor

MIRROR = np.array([1, 1, -1])


def make_lattice_knot(name, chirality="+"):
    (ring,) = make_braid_rings(braid_word(name, chirality))
    return ring


@pytest.mark.parametrize(
    ("p", "q", "name"), [(2, 3, "3_1"), (2, 5, "5_1"), (3, 4, "8_19"), (2, 11, "11a_367")]
)
def test_torus_knots_have_closed_form_invariants(p, q, name):
    curve = make_torus_knot(p, q)
    knot, v2 = identify_knot(curve), (p * p - 1) * (q * q - 1) // 24
    assert writhe(curve) > 0
    assert (knot.name, knot.chirality, knot.proved) == (name, "+", True)
    assert (knot.v2, knot.v3) == (v2, v2 * p * q // 6)


@pytest.mark.parametrize("chirality", "+-")
def test_lattice_primes_to_ten_crossings_are_identified_with_chirality(chirality):
    names = list_knot_names(10)
    knots = identify_knots(make_lattice_knot(name, chirality) for name in names)
    assert len(names) == 249
    assert [knot.name for knot in knots] == names
    assert [knot.chirality for knot in knots] == [resolve_chirality(n, chirality) for n in names]


def test_larger_primes_are_named():
    names = [*list_knot_names()[249::40], "11n_34", "11n_42"]
    assert [identify_knot(make_lattice_knot(name)).name for name in names] == names


@pytest.mark.parametrize(
    ("requested", "signs", "name", "chirality"),
    [
        ("0_1", "+", "0_1", "achiral"),
        ("3_1#3_1", "-#+", "3_1#3_1", "+#-"),
        ("3_1#3_1", "-", "3_1#3_1", "-#-"),
        ("10_132#4_1#3_1", "-#+#+", "3_1#4_1#10_132", "+#achiral#-"),
    ],
)
def test_sums_list_factors_in_table_order(requested, signs, name, chirality):
    knot = identify_knot(make_lattice_knot(requested, signs))
    assert (knot.name, knot.chirality, knot.proved) == (name, chirality, True)
    assert resolve_chirality(requested, signs) == chirality


def test_hidden_sum_is_not_identified_as_prime():
    square_knot = identify_knot(make_lattice_knot("3_1#3_1", "+#-")).diagram
    tangled = Diagram.from_connected_sum([square_knot, Diagram.from_codes([0, 1, 7, 6])])
    assert tangled.crossings == 8  # As many as 8_20, which has the same Alexander polynomial.
    assert Knot.from_factors((identify_factor(tangled),)).name == "3_1#3_1"


@pytest.mark.parametrize("twists", [1, 7])
def test_unknot_is_proved_only_by_empty_diagram(twists):
    twisted = Knot.from_factors(
        (identify_factor(Diagram.from_connected_sum([Diagram.from_codes([0, 1, 7, 6])] * twists)),)
    )
    assert (twisted.name, twisted.proved) == ("0_1", False)
    assert identify_knot(make_torus_knot(3, 1)).proved


def test_ties_are_listed_with_limit(monkeypatch):
    factors = identify_knot(make_lattice_knot("3_1#11n_34")).factors
    monkeypatch.setattr(tiebreak, "_MAX_GENERATORS", {5: 0, 6: 0})
    knot = Knot.from_factors(tuple(identify_factor.__wrapped__(f.diagram) for f in factors))
    assert knot.candidates == ["3_1#11n_34", "3_1#11n_42"]
    assert knot.chirality.count("|") == 1
    assert not knot.proved
    assert "covers has a limit" in knot.limit_reached


@pytest.mark.parametrize("word", [[1] * 13, [1, 2] * 7])
def test_factor_outside_table_is_unknown(word):
    knot = identify_knot(make_braid_rings([*word, *[max(word) + 1] * 3])[0])
    assert (knot.name, knot.chirality, knot.proved) == ("3_1#?", "+#?", False)


@pytest.mark.parametrize("points", [30, 200, 1500])
def test_result_is_invariant_under_transformations(points):
    rng = np.random.default_rng(points)
    for _ in range(8):
        curve = make_random_polygon(rng, points) if points > 30 else rng.normal(size=(points, 3))
        knot = identify_knot(curve)
        equivalent = [
            rotate_randomly(curve, rng),
            curve * 1e-150,
            curve * 1e40,
            curve + 1e7,
            np.roll(curve, rng.integers(points), axis=0),
            curve[::-1],
            subdivide_curve(curve, 3),
            np.repeat(curve, 2, axis=0),
            np.concatenate([curve, curve[:1]]),
        ]
        assert identify_knots(equivalent) == [knot] * len(equivalent)
        mirror = identify_knot(curve * MIRROR)
        assert (mirror.name, mirror.v2, mirror.v3) == (knot.name, knot.v2, -knot.v3)
        flipped = knot.chirality.translate(str.maketrans("+-", "-+"))
        assert sorted(mirror.chirality.split("#")) == sorted(flipped.split("#"))


def test_lattice_polygon_result_is_invariant_under_rigid_motion():
    rng, curve = np.random.default_rng(0), make_lattice_knot("9_42")
    forms = [
        rotate_randomly(curve, rng),
        rotate_randomly(curve, rng) + 1e6,
        curve + 10**13,
        0.1 * curve - 0.7,
    ]
    forms += [curve.astype(np.float32), curve.tolist(), np.asfortranarray(curve)]
    assert {(k.name, k.chirality) for k in identify_knots(forms)} == {("9_42", "+")}


def test_offset_beyond_float_precision_raises_error():
    with pytest.raises(SimkitError, match="passes through itself"):
        identify_knot(make_lattice_knot("3_1") + 10**15)


def test_tiny_knot_in_large_ring_is_identified():
    knot = 1e-10 * make_torus_knot(2, 3)[1:]
    assert identify_knot([*knot, (1, -1, 0.1), (1, 1, -0.1)]).name == "3_1"


@pytest.mark.parametrize("gap", [1e-3, 1e-10, -1e-10])
def test_sign_of_tiny_gap_determines_knot(gap):
    curve = make_torus_knot(2, 3)
    curve[:, 2] *= np.where(np.abs(np.arange(120) - 10) < 4, gap, 1.0)
    curve[:, 2] *= np.where(np.abs(np.arange(120) - 70) < 4, gap, 1.0)
    curve = rotate_randomly(curve, np.random.default_rng(0))
    assert identify_knot(curve).name == ("3_1" if gap > 0 else "0_1")


@pytest.mark.parametrize(
    ("curve", "segments"),
    [
        ([(0, 0, 0), (1, 1, 0), (1, 0, 0), (0, 1, 0)], "0 and 2"),
        (
            [(0, 0, 0), (0, 0, 0), (2, 0, 0), (2, 1, 5), (1, 1, 0), (1, -1, 0), (0, -1, 3)],
            "1 and 4",
        ),
        ([(0, 0, 0), (1, 0, 0), (2, 0, 0)], "1 and 2"),
        ([(1, 1, 1)] * 5, r"\d and \d"),
    ],
)
def test_self_intersection_error_names_segments(curve, segments):
    with pytest.raises(SimkitError, match=f"curve 1 passes through itself.* points {segments} "):
        identify_knots(
            [make_torus_knot(2, 3), rotate_randomly(np.array(curve), np.random.default_rng(1))]
        )
    assert knot_fingerprint(np.array(curve, dtype=float)) == NO_KNOT


def test_lattice_walk_is_rejected_only_if_it_revisits_site():
    rng, outcomes = np.random.default_rng(2), set()
    for _ in range(3000):
        half = np.eye(3)[rng.integers(3, size=rng.integers(2, 9))]
        walk = np.cumsum(rng.permutation(np.concatenate([half, -half])), axis=0)
        avoiding = len(np.unique(walk, axis=0)) == len(walk)
        for form in (walk, rotate_randomly(walk, rng)):
            assert knot_fingerprint(form) == (UNKNOT if avoiding else NO_KNOT)
        outcomes.add(avoiding)
    assert outcomes == {True, False}


def test_inserted_intersection_is_detected():
    rng = np.random.default_rng(3)
    for _ in range(200):
        curve = make_random_polygon(rng, 80)
        i = rng.integers(40)
        j = i + rng.choice([2, 3, 20])
        curve[j + 1] = curve[i] + curve[i + 1] - curve[j]  # The two midpoints now coincide.
        with pytest.raises(SimkitError, match=f"points {i} and {j} "):
            identify_knot(curve)


def test_fingerprints_distinguish_knots_and_chiralities():
    cases = list(itertools.product(["3_1", "5_1", "5_2", "8_19", "3_1#3_1", "11n_34"], "+-"))
    fingerprints = [knot_fingerprint(make_lattice_knot(*case).astype(float)) for case in cases]
    assert len(set(fingerprints)) == len(cases)
    assert fingerprints[0] == knot_fingerprint(make_torus_knot(2, 3))
    assert (fingerprints[0][0], *fingerprints[0][2:]) == (3, 1, 1)
    assert knot_fingerprint(np.where(np.eye(120, 3), np.nan, make_torus_knot(2, 3))) == NO_KNOT


def test_result_is_independent_of_thread_count():
    rng = np.random.default_rng(4)
    curves = [make_random_polygon(rng, points) for points in rng.integers(3, 600, 60)]
    assert identify_knots(curves, threads=3) == [identify_knot(curve) for curve in curves]
    assert identify_knots([]) == []


def test_array_of_curves_equals_list_of_curves():
    curves = np.random.default_rng(6).normal(size=(20, 20, 3))
    assert identify_knots(curves) == identify_knots(list(curves))
    assert identify_knots(curves[:, [*range(20), 0]]) == identify_knots(curves)
    curves[7, 3, 1] = np.nan
    with pytest.raises(SimkitError, match=r"curve 7 has a NaN.* at point 3"):
        identify_knots(curves)


def test_dense_tangle_has_exact_invariants_and_reports_limits(monkeypatch):
    rng = np.random.default_rng(5)
    curve = make_confined_walk(rng, 1000, 4.5)
    knot = identify_knot(curve)
    assert knot.determinant > 2**64
    assert knot.determinant == abs(sum(c * (-1) ** k for k, c in enumerate(knot.alexander())))
    assert identify_knot(rotate_randomly(curve, rng)) == knot
    assert "40 crossings" in knot.limit_reached
    with pytest.raises(LimitReached, match="HOMFLY polynomial has a limit"):
        knot.homfly()
    monkeypatch.setattr(identify, "MAX_FACTOR_CROSSINGS", 100)
    with pytest.raises(LimitReached, match="too tangled"):
        identify_knot(rotate_randomly(curve, rng))


@pytest.mark.parametrize(
    ("name", "chirality", "cause"),
    [("3_2", "+", "no knot '3_2'"), ("3_1", "R", "must be"), ("3_1", "achiral", "is chiral")],
)
def test_invalid_name_or_chirality_raises_error(name, chirality, cause):
    with pytest.raises(SimkitError, match=cause):
        braid_word(name, chirality)
