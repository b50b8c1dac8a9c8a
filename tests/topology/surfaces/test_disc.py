from collections import Counter
from functools import cache

import numpy as np
import pytest

import simkit
from helpers.ring_shapes import make_circle, make_lattice_path, make_random_ring, make_rotation
from simkit.topology.surfaces.chords import find_least_area_chords, list_chord_triangles


def compute_total_area(points, triangles):
    a, b, c = points[triangles].transpose(1, 0, 2)
    return np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2


@pytest.mark.parametrize("radius", [1e-6, 1.0, 1e6])
def test_circle_has_exact_area(radius):
    surface = simkit.minimal_surface(make_circle(500, radius) @ make_rotation(0))
    assert surface.area == pytest.approx(np.pi * radius**2, rel=1e-4)


def test_enneper_surface_has_exact_area():
    r, u = 0.8, np.linspace(0, 2 * np.pi, 400, endpoint=False)
    x, y = r * np.cos(u) - r**3 / 3 * np.cos(3 * u), -r * np.sin(u) - r**3 / 3 * np.sin(3 * u)
    surface = simkit.minimal_surface(np.c_[x, y, r**2 * np.cos(2 * u)])
    assert surface.area == pytest.approx(np.pi * (r**2 + r**4 + r**6 / 3), rel=5e-4)


def test_skew_quadrilateral_is_relaxed():
    corners = np.array([[0, 0, 0], [1, 1, 0], [0, 1, 1], [1, 0, 1]], float)
    s, t = np.meshgrid(*[np.linspace(-1, 1, 2001)[1::2]] * 2)
    doubly_ruled = np.sqrt(1 + s**2 + t**2).mean()  # z = xy lies just above the least area.
    assert simkit.minimal_surface(corners).area == pytest.approx(doubly_ruled, rel=3e-3)


def test_planar_spiral_is_covered_once():
    turn = np.linspace(2 * np.pi, 14 * np.pi, 600)
    inner, outer = (np.c_[r * np.cos(turn), r * np.sin(turn), 0 * turn] for r in (turn, turn + 3))
    ring = np.r_[inner, outer[::-1]]
    enclosed = np.cross(ring, np.roll(ring, -1, axis=0))[:, 2].sum() / 2
    assert simkit.minimal_surface(ring).area == pytest.approx(abs(enclosed), rel=1e-4)


@pytest.mark.parametrize("n", [60, 257, 900])
def test_surface_is_disc_bounded_by_ring(n):
    ring = make_random_ring(np.random.default_rng(n), n)
    surface = simkit.minimal_surface(ring)
    np.testing.assert_array_equal(surface.vertices[:n], ring)
    edges = Counter((t[k], t[(k + 1) % 3]) for t in surface.triangles.tolist() for k in range(3))
    assert set(edges.values()) == {1}
    boundary = edges - Counter({(b, a): count for (a, b), count in edges.items()})
    assert boundary == Counter((k, (k + 1) % n) for k in range(n))
    assert len(surface.vertices) - (edges.total() + n) // 2 + len(surface.triangles) == 1
    assert surface.area == pytest.approx(compute_total_area(surface.vertices, surface.triangles))
    assert surface.area < compute_total_area(
        ring, list_chord_triangles(*find_least_area_chords(ring))
    )


def test_chords_match_naive_recursion():
    ring = make_random_ring(np.random.default_rng(3), 35)

    @cache
    def find_min_area(i, j):
        splits = (
            find_min_area(i, k) + find_min_area(k, j) + compute_total_area(ring, [[i, k, j]])
            for k in range(i + 1, j)
        )
        return min(splits, default=0.0)

    actual = compute_total_area(ring, list_chord_triangles(*find_least_area_chords(ring)))
    assert actual == pytest.approx(find_min_area(0, 34), rel=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_area_depends_only_on_shape(seed):
    ring = make_random_ring(np.random.default_rng(seed), 500)
    copy = np.roll(ring, 123, axis=0)[::-1] @ make_rotation(seed) * [10, 10, -10] + 1e3
    expected = simkit.minimal_surface(ring).area
    assert simkit.minimal_surface(copy).area == pytest.approx(100 * expected, rel=1e-9)
    assert simkit.minimal_surface(ring.repeat(2, axis=0)).area == pytest.approx(expected)


def test_handles_degenerate_rings():
    square = make_lattice_path((0, 0, 0), (5, 0, 0), (5, 5, 0), (0, 5, 0))
    assert simkit.minimal_surface(square).area == pytest.approx(25)
    assert simkit.minimal_surface([(0, 0, 0), (1, 0, 0), (2, 0, 0)]).area == pytest.approx(0)
    with pytest.raises(simkit.SimkitError, match="spans no surface"):
        simkit.minimal_surface(np.ones((5, 3)))
