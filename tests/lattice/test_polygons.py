"""Tests of the lattice walker, its bias and the construction of lattice knots."""

import signal
from collections import Counter
from functools import cache
from itertools import product

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import pdist

from simkit.errors import SimkitError
from simkit.lattice import bias
from simkit.lattice.grid import STEPS
from simkit.lattice.knots import (
    build_braid_closure,
    decorrelate_walker,
    sample_lattice_knot,
    shrink_polygon,
    snap_to_lattice,
)
from simkit.lattice.walk import Walker, WalkSchedule
from simkit.seeds import create_generator
from simkit.topology.functionals import measure_curve
from simkit.topology.gauss.writhe import writhe
from simkit.topology.knots import braid_word, identify_knot, list_knot_names, resolve_chirality


def is_polygon(vertices):
    steps = np.abs(vertices - np.roll(vertices, 1, axis=0)).sum(axis=1)
    return (steps == 1).all() and len(np.unique(vertices, axis=0)) == len(vertices)


def get_edge_set(vertices):
    """Return the set of edge midpoints, up to translation."""
    vertices = np.asarray(vertices) - np.min(vertices, axis=0)
    return frozenset(map(tuple, (vertices + np.roll(vertices, 1, axis=0)).tolist()))


@cache
def enumerate_polygons(edges):
    polygons, walks = {}, [[(0, 0, 0), tuple(step)] for step in STEPS[::2].tolist()]
    while walks:
        walk = walks.pop()
        if len(walk) == edges:
            polygons[get_edge_set(walk)] = walk
            continue
        for step in STEPS.tolist():
            site = tuple(a + b for a, b in zip(walk[-1], step, strict=True))
            if site > (0, 0, 0) and site not in walk and sum(map(abs, site)) <= edges - len(walk):
                walks.append([*walk, site])
    return polygons


def create_tracking_bias(*features, **changes):
    return bias.create_empty_bias()._replace(
        features=np.array(features), spring=np.zeros(3), **changes
    )


def test_enumeration_gives_known_counts():
    assert [len(enumerate_polygons(edges)) for edges in (4, 6, 8, 10)] == [3, 22, 207, 2412]


def test_unbiased_walk_samples_polygons_uniformly():
    walker, counts = Walker(sample_lattice_knot("0_1", "+", 8), create_generator(1)), Counter()
    for _ in range(6000):
        decorrelate_walker(walker, 1)
        counts[get_edge_set(walker.vertices)] += 1
    assert counts.keys() == enumerate_polygons(8).keys()
    assert stats.chisquare(list(counts.values())).pvalue > 1e-3


def test_bfacf_length_distribution_matches_enumeration():
    walker, fugacity, lengths = (
        Walker(build_braid_closure([]), create_generator(2)),
        0.25,
        Counter(),
    )
    for _ in range(8000):
        walker.run(WalkSchedule(1, 600, 0, 4, 10, fugacity, flip_fraction=0.5))
        lengths[walker.edges] += 1
    weights = np.array([n * len(enumerate_polygons(n)) * fugacity**n for n in (4, 6, 8, 10)])
    observed = [lengths[n] for n in (4, 6, 8, 10)]
    assert stats.chisquare(observed, 8000 * weights / weights.sum()).pvalue > 1e-3


def test_wang_landau_matches_enumerated_density_of_states():
    sizes = np.array(
        [np.var(walk, axis=0).sum() ** 0.5 for walk in enumerate_polygons(10).values()]
    )
    low, width = sizes.min() - 1e-3, (np.ptp(sizes) + 2e-3) / 4
    grid = create_tracking_bias(
        bias.RG,
        origin=np.array([low]),
        width=np.array([width]),
        log_density=np.zeros((4, 1, 1)),
        visits=np.zeros((4, 1, 1), np.int64),
    )
    walker = Walker(sample_lattice_knot("0_1", "+", 10), create_generator(3))
    for increment in 0.01 / 2.0 ** np.arange(10):
        walker.run(WalkSchedule(4000, 5, 2, 10, 10), grid._replace(increment=increment))
    positions = (sizes - low) / width
    energies = np.array(
        [bias.compute_bias_energy(grid, (position, 0.0, 0.0)) for position in positions]
    )
    weights = np.bincount(positions.astype(int), np.exp(energies.min() - energies))
    assert np.ptp(np.log(np.bincount(positions.astype(int)))) > 2
    assert weights / weights.mean() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(("name", "edges"), [("0_1", 12), ("0_1", 26), ("3_1", 40), ("5_2", 150)])
def test_incremental_features_equal_recomputed_features(name, edges):
    walker = Walker(sample_lattice_knot(name, "-", edges), create_generator(4))
    features = create_tracking_bias(
        bias.WRITHE, bias.ENTANGLEMENT, bias.RG, contact_distance=5.0, separation=10
    )
    for _ in range(20):
        values = walker.run(WalkSchedule(10, 300, 5, edges, edges + 14, 0.25), features)
        assert is_polygon(walker.vertices)
        recomputed = measure_curve(walker.vertices * 1.0, ["writhe", "entanglement", "rg"], {})
        assert values == pytest.approx(recomputed, abs=1e-7)
        writhe_only = walker.run(
            WalkSchedule(2, 300, 5, edges, edges + 14, 0.25), create_tracking_bias(bias.WRITHE)
        )
        assert writhe_only == pytest.approx(writhe(walker.vertices), abs=1e-7)


def test_midpoint_acn_approximates_exact_acn():
    walker = Walker(sample_lattice_knot("3_1", "+", 200), create_generator(5))
    estimate = walker.run(WalkSchedule(20, 500, 5, 200, 210), create_tracking_bias(bias.ACN))
    recomputed = walker.run(WalkSchedule(0, 0, 0, 200, 210), create_tracking_bias(bias.ACN))
    assert estimate == pytest.approx(recomputed, rel=1e-4)
    assert estimate == pytest.approx(measure_curve(walker.vertices * 1.0, ["acn"], {}), rel=0.03)


def test_writhe_equals_mean_of_four_projections():
    vertices = sample_lattice_knot("3_1", "+", 80, seed=6)
    total = 0
    for tilt in product((-1e-3, 1e-3), (-1.7e-3, 1.7e-3)):
        starts = vertices[:, :2] - np.outer(vertices[:, 2], tilt)
        edges, rises = (np.roll(v, -1, axis=0) - v for v in (starts, vertices[:, 2]))
        for i, j in zip(*np.triu_indices(80, 2), strict=True):
            pair = np.column_stack([edges[i], -edges[j]])
            if abs(determinant := -np.linalg.det(pair)) > 1e-12:
                s, t = np.linalg.solve(pair, starts[j] - starts[i])
                if min(s, t) > 1e-9 and max(s, t) < 1 - 1e-9:
                    above = vertices[i, 2] + s * rises[i] - vertices[j, 2] - t * rises[j]
                    total += np.sign(determinant * above)
    lattice = Walker(vertices, create_generator(0)).run(
        WalkSchedule(0, 0, 0, 80, 80), create_tracking_bias(bias.WRITHE)
    )
    assert lattice[0] == total / 4 == pytest.approx(writhe(vertices))


@pytest.mark.parametrize(("name", "min_edges"), [("3_1", 24), ("4_1", 30), ("5_1", 34)])
@pytest.mark.parametrize("seed", range(3))
def test_shrinking_finds_minimal_polygon(name, min_edges, seed):
    polygon = shrink_polygon(
        build_braid_closure(braid_word(name)), min_edges, create_generator(seed)
    )
    assert is_polygon(polygon)
    assert (len(polygon), identify_knot(polygon).name) == (min_edges, name)


@pytest.mark.parametrize("name", [*list_knot_names(10)[::25], "3_1#4_1"])
@pytest.mark.parametrize("chirality", "+-")
def test_lattice_knot_has_requested_type_and_chirality(name, chirality):
    polygon = sample_lattice_knot(name, chirality, 100, seed=7)
    knot = identify_knot(polygon)
    assert len(polygon) == 100
    assert is_polygon(polygon)
    assert (knot.name, knot.chirality) == (name, resolve_chirality(name, chirality))


def test_knot_is_preserved_despite_shared_fingerprint():
    # 5_1 shares the Alexander polynomial, v2 and v3 of 10_132, and is far more likely.
    names = {
        identify_knot(sample_lattice_knot("10_132", "-", 100, seed)).name for seed in range(12)
    }
    assert names == {"10_132"}


def test_long_lattice_knot_is_swollen():
    assert 20 < pdist(sample_lattice_knot("3_1", "right", 1000)).max() < 200


@pytest.mark.parametrize(
    ("name", "edges", "cause"),
    [
        ("3_1", 22, "at least 24"),
        ("4_1", 28, "found has 30"),
        ("0_1", 9, "even"),
        ("3_9", 50, "no knot"),
    ],
)
def test_impossible_polygon_raises_error(name, edges, cause):
    with pytest.raises(SimkitError, match=cause):
        sample_lattice_knot(name, "+", edges)


def test_snap_to_lattice_preserves_knot():
    rng = np.random.default_rng(8)
    curves = [rng.normal(size=(14, 3)) * 1e-3 + 5 for _ in range(12)]
    assert len({identify_knot(curve).name for curve in curves}) > 1
    for curve in curves:
        assert is_polygon(polygon := snap_to_lattice(curve))
        assert identify_knot(polygon) == identify_knot(curve)
    lattice_polygon = sample_lattice_knot("4_1", "+", 60)
    assert get_edge_set(snap_to_lattice(lattice_polygon * 1.0)) == get_edge_set(lattice_polygon)


def test_interrupt_in_custom_feature_callback_is_raised():
    class InterruptingFeatures(dict):
        def get(self, axis):
            if self.pop("once", None):
                signal.raise_signal(signal.SIGINT)

    walker = Walker(
        sample_lattice_knot("0_1", "achiral", 20),
        create_generator(0),
        InterruptingFeatures(once=True),
    )
    custom_bias = bias.create_empty_bias()._replace(features=np.array([bias.CUSTOM]))
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            walker.run(WalkSchedule(1, 10, 0, 20, 24), custom_bias)
    finally:
        signal.signal(signal.SIGINT, previous_handler)
