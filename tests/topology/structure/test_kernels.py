"""Tests of the structure kernels against direct sums."""

from itertools import product

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from simkit import Box, Frame, SimkitError
from simkit.topology.structure import structure_factor
from simkit.topology.structure.contacts import count_contacts
from simkit.topology.structure.contour import sum_bond_cosines, sum_square_distances
from simkit.topology.structure.debye import sum_debye_terms
from simkit.topology.structure.groups import ChainGroup
from simkit.topology.structure.gyration import compute_gyration_columns
from simkit.topology.structure.structure_factor import compute_structure_factor

GROUP_SHAPES = [(1, 3, True), (1, 2, False), (5, 37, True), (70, 50, True), (40, 33, False)]


def make_group(count, length, closed):
    chains = np.random.default_rng(length).normal(0, 0.6, (count, length, 3)).cumsum(axis=1) + 1e4
    return chains, ChainGroup(chains.reshape(-1, 3), np.arange(count) * length, length, closed)


def sum_by_separation(matrices, closed):
    """Sum each batch's matrix elements (i, i + s) over i."""
    size = matrices.shape[1]
    if closed:
        sums = [np.roll(matrices, -s, axis=2).trace(0, 1, 2) for s in range(size // 2 + 1)]
    else:
        sums = [matrices.trace(s, 1, 2) for s in range(size)]
    return sum_batches(np.transpose(sums))


def sum_batches(values):
    return np.array([values[batch::16].sum(axis=0) for batch in range(min(len(values), 16))])


@pytest.mark.parametrize("shape", GROUP_SHAPES)
def test_chain_sums_equal_direct_sums(shape):
    chains, group = make_group(*shape)
    distances = np.array([cdist(chain, chain) for chain in chains])
    expected = sum_by_separation(distances**2, group.closed)
    np.testing.assert_allclose(sum_square_distances(group), expected, rtol=2e-6, atol=1e-9)
    for cutoff in (0.01, 1.5, 1e3):
        expected = sum_by_separation(distances < cutoff, group.closed)
        np.testing.assert_array_equal(count_contacts(group, cutoff), expected)

    bonds = (np.roll(chains, -1, axis=1) - chains)[:, : None if group.closed else -1]
    lengths = np.linalg.norm(bonds, axis=2, keepdims=True)
    cosines = (bonds / lengths) @ (bonds / lengths).transpose(0, 2, 1)
    sums, length_sums = sum_bond_cosines(group)
    np.testing.assert_allclose(sums, sum_by_separation(cosines, group.closed), atol=1e-4)
    np.testing.assert_allclose(length_sums, sum_batches(lengths.sum(axis=(1, 2))), rtol=1e-6)

    q = np.array([0, 1e-6, 0.03, 0.7, 4, 12])
    expected = sum_batches(np.sinc(distances[..., None] * q / np.pi).sum(axis=(1, 2)))
    np.testing.assert_allclose(sum_debye_terms(group, q), expected, rtol=3e-4)


def test_chunks_and_threads_do_not_change_sums():
    chains, group = make_group(1100, 300, True)
    sums = sum_square_distances(group, threads=1)
    assert np.array_equal(sums, sum_square_distances(group, threads=3))
    expected = sum_batches(np.square(np.roll(chains, 7, axis=1) - chains).sum(axis=(1, 2)))
    np.testing.assert_allclose(sums[:, 7], expected, rtol=1e-6)


def test_debye_histogram_does_not_overflow():
    positions = np.repeat([[0.0, 0, 0], [1, 0, 0]], 8_000, axis=0)
    sums = sum_debye_terms(ChainGroup(positions, np.zeros(1, int), 16_000, False), np.array([2.0]))
    assert sums[0, 0] == pytest.approx(2 * 8_000**2 * (1 + np.sin(2) / 2), rel=1e-4)


def test_debye_limits_raise_error():
    group = make_group(1, 50, True)[1]
    with pytest.raises(SimkitError, match="lower `q_max=`"):
        sum_debye_terms(group, np.array([1e6]))
    with pytest.raises(SimkitError, match="limited to 100,000 beads"):
        sum_debye_terms(group._replace(length=100_001), np.array([1.0]))


def average_shells_directly(positions, wavevectors, q_max, shell_count):
    q = np.linalg.norm(wavevectors, axis=1)
    is_used = (q > 0) & (q < q_max)
    power = np.abs(np.exp(1j * wavevectors[is_used] @ positions.T).sum(axis=1)) ** 2
    shells = (q[is_used] / q_max * shell_count).astype(int)
    count, q_sum, total = (np.bincount(shells, w, shell_count) for w in (None, q[is_used], power))
    with np.errstate(invalid="ignore"):
        return q_sum / count, total / count / len(positions), count // 2


@pytest.mark.parametrize(
    ("cell", "periodic"),
    [
        ([7, 8, 9], True),
        ([[7, 0, 0], [3, 6, 0], [-2, 1.5, 8]], True),
        ([[7, 0, 0], [3, 6, 0], [-2, 1.5, 8]], [True, True, False]),
    ],
)
def test_structure_factor_equals_direct_sum_over_reciprocal_lattice(cell, periodic):
    box = Box(cell, periodic=periodic)
    positions = np.random.default_rng(0).normal(0, 9, (300, 3))
    edges = box.vectors[box.periodic]
    reciprocal = 2 * np.pi * np.linalg.inv(edges @ edges.T) @ edges
    indices = np.array(list(product(range(-9, 10), repeat=len(edges))))
    q, expected, counts = average_shells_directly(positions, indices @ reciprocal, 5.0, 20)
    result = compute_structure_factor(positions, box, 5.0, 20)
    np.testing.assert_array_equal(result.wavevector_count, counts)
    np.testing.assert_allclose(result.q, q)
    np.testing.assert_allclose(result.value, expected, rtol=2e-3)


def test_sampled_wavevectors_agree_with_full_grid(monkeypatch):
    chains = np.random.default_rng(1).normal(0, 0.6, (10, 60, 3)).cumsum(axis=1)
    positions = (chains + np.random.default_rng(2).uniform(0, 25, (10, 1, 3))).reshape(-1, 3)
    full = compute_structure_factor(positions, Box(25), 4.0, 20)
    monkeypatch.setattr(structure_factor, "_MAX_GRID_POINT_COUNT", 0)
    sampled = compute_structure_factor(positions, Box(25), 4.0, 20)
    assert sampled.wavevector_count[-1] < full.wavevector_count[-1] / 2
    assert sampled.value[1] == pytest.approx(full.value[1], rel=1e-3)  # Both have every vector.
    assert np.abs((sampled.value - full.value) / sampled.error)[1:].max() < 4


def test_structure_factor_without_box_is_isotropic_sum(monkeypatch):
    positions = np.random.default_rng(3).normal(0, 0.6, (200, 3)).cumsum(axis=0)
    small = compute_structure_factor(positions, None, 3.0, 10)
    terms = np.sinc(cdist(positions, positions)[..., None] * small.q / np.pi)
    np.testing.assert_allclose(small.value, terms.sum(axis=(0, 1)) / 200, rtol=1e-3)
    monkeypatch.setattr(structure_factor, "_MAX_DEBYE_BEAD_COUNT", 0)
    large = compute_structure_factor(positions, None, 3.0, 10)
    np.testing.assert_allclose(large.value[3:], small.value[3:], rtol=0.1)


def test_gyration_columns_match_eigenvalues_and_limiting_shapes():
    chain = make_group(1, 40, False)[0][0]
    angles = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    circle, rod = np.c_[np.cos(angles), np.sin(angles), 0 * angles], np.outer(angles, [1, 2, 3])
    columns = compute_gyration_columns(Frame([circle], linear=[rod, chain]))
    eigenvalues = np.linalg.eigvalsh(np.cov(chain.T, bias=True))
    assert [columns[f"eigenvalue_{k}"][2] for k in (1, 2, 3)] == pytest.approx(eigenvalues)
    assert columns["rg2"][[0, 2]] == pytest.approx([1, eigenvalues.sum()])
    assert columns["asphericity"][:2] == pytest.approx([0.25, 1])
    assert columns["prolateness"][:2] == pytest.approx([-1, 1])
