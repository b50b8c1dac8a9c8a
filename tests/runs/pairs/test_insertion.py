"""The rejection sampler, on pools whose ensemble is known."""

import numpy as np
import pytest
from scipy import stats
from scipy.integrate import cumulative_trapezoid
from scipy.spatial.transform import Rotation

import simkit
from helpers.ring_shapes import make_circle
from simkit import SimkitError
from simkit.runs.pairs import insertion
from simkit.runs.pairs.insertion import PackedPool, draw_distance, insert_pairs
from simkit.storage.pair_samples import ACCEPTED, ATTEMPTS
from simkit.systems.model import WCA_CUTOFF

RING = make_circle(17, 3.5)


def make_pool(ring=RING):
    return PackedPool.from_rings(np.tile(np.float32(ring), (3, 2, 2, 1, 1)))


def compute_energies(a, b):
    distances = np.minimum(np.linalg.norm(a[:, :, None] - b[:, None], axis=3), WCA_CUTOFF)
    return (4 * (distances**-12 - distances**-6) + 1).sum(axis=(1, 2))


@pytest.mark.parametrize(("separation", "bias_k"), [(0, 2.5), (1, 0.1), (25, 2.5)])
def test_distances_follow_biased_density(separation, bias_k):
    rng, grid = np.random.default_rng(0), np.linspace(0, 40, 20_001)
    distances = [draw_distance(float(separation), bias_k, rng) for _ in range(5000)]
    density = grid**2 * np.exp(-bias_k / 2 * (grid - separation) ** 2)
    cdf = cumulative_trapezoid(density, initial=0)
    assert stats.kstest(distances, lambda r: np.interp(r, grid, cdf / cdf[-1])).pvalue > 0.01


def test_acceptance_and_energy_match_naive_boltzmann_average():
    rng, distance, count = np.random.default_rng(0), 2.75, 4000
    a, b = (RING @ Rotation.random(count, rng=rng).as_matrix() for _ in range(2))
    b += [distance, 0, 0]
    energies = compute_energies(a, b)
    weights = np.exp(-energies)
    for k in np.flatnonzero(weights > 1e-6):
        weights[k] *= simkit.linking_number(a[k], b[k]) == 0
    assert weights.sum() < 0.95 * np.exp(-energies).sum(), "some trial pairs must be linked"

    result = insert_pairs(make_pool(), distance, 1e9, count, rng)
    totals = result["histograms"].sum(axis=1)
    assert totals[ACCEPTED, 5] == count
    assert count / totals[ATTEMPTS].sum() == pytest.approx(weights.mean(), abs=0.02)
    a, b = result["positions"].astype(float).swapaxes(0, 1)
    expected_energy = np.average(energies, weights=weights)
    assert compute_energies(a, b).mean() == pytest.approx(expected_energy, abs=0.015)
    assert not any(simkit.linking_number(*pair) for pair in zip(a[:300], b, strict=False))
    axes = (b.mean(axis=1) - a.mean(axis=1)) / distance
    np.testing.assert_allclose(np.linalg.norm(axes, axis=1), 1, atol=1e-3)
    np.testing.assert_allclose(axes.T @ axes / count, np.eye(3) / 3, atol=0.02)


def test_whitehead_link_is_rejected():
    angles = np.linspace(0, 2 * np.pi, 80, endpoint=False) + 0.01
    figure_eight = np.c_[2 * np.sin(angles), 0.6 * np.sin(2 * angles), 0.2 * np.cos(angles)]
    loop = np.c_[np.cos(angles), np.sin(angles), 0.8 * np.sin(2 * angles)]
    assert simkit.identify_link(figure_eight, loop).name == "L5a1"
    assert simkit.linking_number(figure_eight, loop) == 0
    assert not insertion._are_unlinked(np.array([figure_eight, loop]))
    assert insertion._are_unlinked(np.array([figure_eight, 3 * loop]))


def test_impossible_insertion_raises(monkeypatch):
    monkeypatch.setattr(insertion, "_MIN_ACCEPTANCE", 1e-4)
    with pytest.raises(SimkitError, match=r"only 0 of .* attempts were accepted"):
        insert_pairs(make_pool(make_circle(17, 0.5)), 0.0, 1e6, 1, np.random.default_rng(0))
