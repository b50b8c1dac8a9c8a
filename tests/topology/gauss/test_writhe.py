import numpy as np
import pytest

import simkit
from helpers.ring_shapes import (
    compute_naive_writhe_matrix,
    make_circle,
    make_lattice_path,
    make_random_ring,
    make_rotation,
)
from simkit.topology.gauss.landscapes import compute_chain_writhes, compute_pair_landscapes
from simkit.topology.gauss.writhe import compute_writhe_and_acn


@pytest.mark.parametrize("closed", [True, False])
@pytest.mark.parametrize("n", [3, 4, 17, 130])
def test_matrices_match_naive_formula(n, closed):
    rng = np.random.default_rng(n)
    a, b = make_random_ring(rng, n), make_random_ring(rng, n + 7) + 0.3
    for other in (None, b):
        expected = compute_naive_writhe_matrix(a, other, closed)
        np.testing.assert_allclose(simkit.writhe_matrix(a, other, closed), expected, atol=1e-11)
    w1, w2 = simkit.writhe_landscape(a, b, closed)
    np.testing.assert_allclose(w1, expected.sum(axis=1), atol=1e-10)
    np.testing.assert_allclose(w2, expected.sum(axis=0), atol=1e-10)


def test_writhe_is_accurate_far_from_origin():
    ring = make_random_ring(np.random.default_rng(0), 2000) + np.array([1e6, -3e7, 5e5])
    omega = compute_naive_writhe_matrix(ring)
    assert compute_writhe_and_acn(ring) == pytest.approx(
        (omega.sum(), np.abs(omega).sum()), abs=1e-6
    )
    assert compute_writhe_and_acn(ring, threads=1) == compute_writhe_and_acn(ring, threads=2)


@pytest.mark.parametrize("scale", [1e-20, 1.0, 1e20])
def test_float32_is_accurate_at_any_scale_and_offset(scale):
    rng = np.random.default_rng(1)
    a, b = make_random_ring(rng, 300) + 1e5, make_random_ring(rng, 200) + 1e5 + 0.5
    single = simkit.writhe_landscape(a * scale, b * scale, dtype=np.float32)
    assert single[0].dtype == np.float32
    np.testing.assert_allclose(single[0], simkit.writhe_landscape(a, b)[0], atol=1e-3)


def test_right_handed_helix_has_positive_writhe():
    turn = np.linspace(0, 8 * np.pi, 200)
    helix = np.c_[np.cos(turn), np.sin(turn), turn / 10]
    assert simkit.writhe(helix, closed=False) > 2
    assert simkit.writhe(helix * [1, 1, -1], closed=False) < -2


def test_hopf_link_follows_the_right_hand_rule():
    ring, linked_ring = make_circle(40), make_circle(30, centre=(1, 0, 0), plane="zx")
    assert simkit.linking_number(ring, linked_ring) == 1
    assert simkit.linking_number(ring, linked_ring[::-1]) == -1
    assert simkit.linking_number(ring, linked_ring + 5) == 0


@pytest.mark.parametrize("rotation", [np.eye(3), make_rotation(1)])
def test_self_crossing_planar_curve_has_zero_writhe(rotation):
    angle = np.linspace(0, 2 * np.pi, 50, endpoint=False) + 0.01
    eight = np.c_[np.sin(angle), np.sin(2 * angle), 0 * angle]
    assert compute_writhe_and_acn(eight @ rotation) == pytest.approx((0, 0), abs=1e-9)


@pytest.mark.parametrize(("dtype", "side"), [("float32", 100), ("float64", 1e5)])
def test_long_side_gives_no_false_contact(dtype, side):
    square = side * np.array([(-0.5, 0, 0), (0.5, 0, 0), (0.5, 1, 0), (-0.5, 1, 0)])
    curves = square @ make_rotation(0), make_circle(50, plane="yz") @ make_rotation(0)
    for pair in (curves, curves[::-1]):
        assert simkit.writhe_landscape(*pair, dtype=dtype)[0].sum() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(("dtype", "gap"), [("float32", 1e-3), ("float64", 1e-9)])
def test_close_crossing_gives_no_false_contact(dtype, gap):
    over, under = [(-0.5, 0, gap), (0.5, 0, gap)], [(0, -0.5, 0), (0, 0.5, 0)]
    assert simkit.writhe_matrix(over, under, False, dtype=dtype) == pytest.approx(0.5, abs=2e-3)


def test_lattice_writhe_is_multiple_of_quarter():
    corners = [(0, 0, 0), (3, 0, 0), (3, 2, 0), (1, 2, 0), (1, 2, 1), (1, -2, 1), (0, -2, 1)]
    polygon = make_lattice_path(*corners, (0, -2, 0))
    writhe = simkit.writhe(polygon)
    assert abs(writhe) > 0.2
    assert 4 * writhe == pytest.approx(round(4 * writhe), abs=1e-10)
    for equivalent in (
        polygon.repeat(2, axis=0),
        np.r_[polygon, polygon[:1]],
        [*corners, (0, -2, 0)],
    ):
        assert simkit.writhe(equivalent) == pytest.approx(writhe, abs=1e-10)


def test_frame_sums_match_curve_sums():
    rng = np.random.default_rng(2)
    rings, line = [make_random_ring(rng, n) for n in (20, 45)], make_random_ring(rng, 30)[:21]
    frame = simkit.Frame(rings, 30.0, linear=[line])
    expected = [*map(compute_writhe_and_acn, rings), compute_writhe_and_acn(line, closed=False)]
    np.testing.assert_allclose(np.transpose(compute_chain_writhes(frame)), expected, atol=1e-12)
    ((_, w2),) = compute_pair_landscapes(frame, np.array([1]), np.array([1]), np.array([[0, 1, 0]]))
    image = frame.chain(2, (0, 1, 0))
    np.testing.assert_allclose(w2, simkit.writhe_landscape(rings[1], image)[1], atol=1e-12)


@pytest.mark.parametrize(
    ("curve", "cause"),
    [
        ([[0, 0, 0], [1, 0, 0], [0, np.nan, 0]], "NaN.*point 2"),
        ([[0, 0, 0], [1, 0, 0]], "2 points"),
        ([[0, 0, 0], [1, 0, 0], [0, 0, 0]], "2 points"),
        (np.zeros((5, 2)), r"shape \(5, 2\)"),
        ([[0, 0, 0], [1, 0]], "not an"),
        ("ring", "not an"),
    ],
)
def test_rejects_invalid_curves(curve, cause):
    with pytest.raises(simkit.SimkitError, match=cause):
        simkit.writhe(curve)


def test_touching_rings_have_no_linking_number():
    square = [(0, 0, 0), (2, 0, 0), (2, 2, 0), (0, 2, 0)]
    touching_ring = [(1, 0, -1), (1, 0, 1), (1, -3, 1), (1, -3, -1)]
    with pytest.raises(simkit.SimkitError, match="touch"):
        simkit.linking_number(square, touching_ring)


def test_rejects_oversized_matrix():
    with pytest.raises(simkit.SimkitError, match="limit"):
        simkit.writhe_matrix(make_circle(40_000))
