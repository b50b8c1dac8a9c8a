"""Primitive paths against exact cases and invariants."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import simkit
from helpers.polygons import make_round_torus_knot
from helpers.ring_shapes import make_circle, make_lattice_path, make_random_ring, make_rotation
from helpers.walks import TRICLINIC, make_hook, make_polyline, make_walk_frame
from simkit.frame.neighbor_search import IMAGE_COLUMNS
from simkit.lattice.melt import lattice_melt

ROD = make_polyline((0, 0, -9), (1, 1, -3), (-1, 0.5, 3), (0, 0, 9))


def find_linear_paths(*chains, box=None, **options):
    return simkit.find_primitive_paths(simkit.Frame([], box, linear=chains), **options)


@pytest.mark.parametrize("bead_count", [2, 3, 500])
def test_free_chain_is_straight(bead_count):
    chain = np.random.default_rng(0).normal(size=(bead_count, 3)).cumsum(axis=0)
    result = find_linear_paths(chain)
    np.testing.assert_array_equal(result.paths[0], chain[[0, -1]])
    (row,) = result.chains.itertuples()
    assert (row.kind, row.beads, row.kinks) == ("linear", bead_count, 0)
    assert row.path_length == row.end_to_end == pytest.approx(np.linalg.norm(chain[-1] - chain[0]))


@pytest.mark.parametrize("overlap", [0.5, 4])
@pytest.mark.parametrize("rotation", [np.eye(3), make_rotation(1)])
def test_symmetric_hook_has_exact_length(overlap, rotation):
    result = find_linear_paths(*(chain @ rotation for chain in make_hook(overlap)))
    assert result.chains["path_length"].tolist() == pytest.approx([10, 10], abs=0.003)
    assert result.chains["kinks"].tolist() == [1, 1]
    assert result.kinks["partner"].tolist() == [2, 1]
    np.testing.assert_allclose(result.kinks[["x", "y", "z"]], 0, atol=0.003)


def test_asymmetric_hook_has_minimum_total_length():
    first = make_polyline((-2, 1, 6), (0, 0, -2), (5, 0, 3))
    second = make_polyline((1, -4, -3), (0, 0, 1), (0, 2, -7))
    ends = np.r_[first[[0, -1]], second[[0, -1]]]
    expected = minimize(lambda point: np.linalg.norm(ends - point, axis=1).sum(), np.zeros(3)).fun
    chains = find_linear_paths(first, second).chains
    assert chains["path_length"].sum() == pytest.approx(expected, abs=0.006)


def test_kink_names_partner_image_and_bead():
    first, second = make_hook(2)
    box = simkit.Box(3 * TRICLINIC)
    kinks = find_linear_paths(first, second - box.compute_shifts([2, 0, -1]), box=box).kinks
    assert kinks[IMAGE_COLUMNS].to_numpy().tolist() == [[2, 0, -1], [-2, 0, 1]]
    assert kinks["bead"].tolist() == pytest.approx([(len(first) - 1) / 2] * 2, abs=2)


def test_chain_is_hooked_by_its_own_image():
    first, second = make_hook(2)
    chain = make_polyline(*first, (20, 0, 3), *(second + np.array([40, 0, 0])))
    assert find_linear_paths(chain).kinks.empty
    kinks = find_linear_paths(chain, box=simkit.Box(40, periodic=[True, False, False])).kinks
    assert set(kinks["partner"]) == {1}
    assert set(kinks["image_x"]) == {-1, 1}


def test_knot_remains_only_with_self_entanglement():
    knot = 4 * make_round_torus_knot(2, 3, 120)[2:-2]
    chain = make_polyline((60, 30, 0), *knot, (60, -30, 0))
    assert find_linear_paths(chain).kinks.empty
    result = find_linear_paths(chain, self_entanglement=True)
    assert set(result.kinks["partner"]) == {1}


@pytest.mark.parametrize("direction", [1, -1])
def test_threaded_ring_stays_on_its_chain(direction):
    frame = simkit.Frame([make_circle(30, 4)[::direction] + np.array([20, 0, 0])], 20, linear=[ROD])
    result = simkit.find_primitive_paths(frame)
    assert result.holders.to_numpy().tolist() == [[1, 2, 1, 0, 0]]
    assert result.chains["path_length"].tolist() == pytest.approx([0, 18], abs=0.01)
    assert result.chains["kinks"].tolist() == [1, 0]
    ring, chain = result.paths
    closed_chain = np.r_[chain, [[0, 50, 0]]] + [20, 0, 0]
    assert simkit.linking_number(ring, closed_chain) == direction


def test_ring_is_held_by_every_chain_through_it():
    rods = [make_polyline((x, y, -9), (x, y, 9)) for x, y in ((3, 0), (-2, 2), (-2, -2), (0, 0))]
    hairpin = make_polyline((1, 4, -5), (1, 4, 3), (-1, 4, 3), (-1, 4, -5))
    result = simkit.find_primitive_paths(
        simkit.Frame([make_circle(40, 7)], linear=[*rods, hairpin])
    )
    assert result.holders["chain"].tolist() == [2, 3, 4, 5]
    assert result.chains["path_length"][0] == pytest.approx(4 + 2 * np.sqrt(29), rel=0.01)


@pytest.mark.parametrize("self_entanglement", [False, True])
def test_unlinked_rings_vanish(self_entanglement):
    frame = lattice_melt(12, 300, seed=1, sweeps=3000)
    assert len(simkit.find_threadings(frame)) > 10
    result = simkit.find_primitive_paths(frame, self_entanglement)
    assert not result.chains[["path_length", "kinks"]].to_numpy().any()
    assert [len(path) for path in result.paths] == [1] * 12


@pytest.mark.parametrize("self_entanglement", [False, True])
@pytest.mark.parametrize("seed", [0, 3, 14, 20])
def test_linking_numbers_are_kept_and_no_path_grows(seed, self_entanglement):
    rng = np.random.default_rng(seed)
    rings = [make_random_ring(rng, n) + rng.uniform(-9, 9, 3) for n in (25, 40, 60, 75, 90, 140)]
    frame = simkit.Frame(rings, TRICLINIC, linear=make_walk_frame(seed, 2, 30).linear)
    result = simkit.find_primitive_paths(frame, self_entanglement)
    contours = np.add.reduceat(np.linalg.norm(frame.bond_vectors, axis=1), frame.offsets[:-1])
    assert (result.chains["path_length"] <= contours).all()
    kept = [k for k in range(6) if len(result.paths[k]) > 1]
    offsets = np.cumsum([0, *(len(result.paths[k]) for k in kept)])
    positions = np.concatenate([result.paths[k] for k in kept])
    tight = simkit.Frame.from_arrays(positions, offsets, frame.ids[kept], len(kept), frame.box)
    before, after = (simkit.find_links(each) for each in (frame, tight))
    assert len(before) > 2
    assert sorted(after.to_numpy().tolist()) == sorted(before.to_numpy().tolist())


def test_knot_types_are_kept_with_self_entanglement():
    rng = np.random.default_rng(0)
    rings = [make_random_ring(rng, 250) + np.array([8 * k, 0, 0]) for k in range(16)]
    paths = simkit.find_primitive_paths(simkit.Frame(rings), self_entanglement=True).paths
    expected = [knot.name for knot in simkit.identify_knots(rings)]
    assert len(set(expected)) > 2
    assert [simkit.identify_knot(p).name if len(p) > 1 else "0_1" for p in paths] == expected


@pytest.mark.parametrize("change", ["rotate", "translate", "shrink", "grow", "renumber"])
def test_means_are_stable(change):
    frame = make_walk_frame(0, 150, 60, 2.5 * TRICLINIC)
    matrices = {"rotate": make_rotation(0), "shrink": 1e-9 * np.eye(3), "grow": 1e6 * np.eye(3)}
    matrix, offset = matrices.get(change, np.eye(3)), 1234.5 * (change == "translate")
    chains = [chain @ matrix + offset for chain in frame.linear]
    if change == "renumber":
        chains = [chain[::-1] for chain in chains[::-1]]
    before = simkit.find_primitive_paths(frame).chains
    after = find_linear_paths(*chains, box=frame.box.vectors @ matrix).chains
    unit = np.linalg.norm(matrix[0])
    assert before["kinks"].mean() > 3
    assert after["path_length"].mean() / unit == pytest.approx(before["path_length"].mean(), 0.015)
    assert after["kinks"].mean() == pytest.approx(before["kinks"].mean(), 0.05)


def test_result_is_independent_of_thread_count():
    frames = [make_walk_frame(seed, 100, 100, 25) for seed in range(4)]
    observer = simkit.EntanglementObserver(paths=True)
    serial, threaded = (simkit.analyse(frames, observer, threads=count) for count in (1, 2))
    for name, table in serial.items():
        pd.testing.assert_frame_equal(table, threaded[name], check_exact=True)


def test_chords_that_would_intersect_stay_straight():
    chains = [(-4, 0, 0), (0, 0, 3), (4, 0, 0)], [(0, -4, 0), (0, 4, 0)]
    result = find_linear_paths(*chains).chains
    assert result["path_length"].tolist() == pytest.approx([8, 8], abs=0.002)


def test_repeated_points_are_ignored():
    chains = [chain.repeat(2, axis=0) for chain in make_hook(2)]
    result = find_linear_paths(*chains, self_entanglement=True)
    assert result.chains["path_length"].tolist() == pytest.approx([10, 10], abs=0.003)


def test_rejects_touching_chains():
    square = make_lattice_path((-2, -2, 0), (2, -2, 0), (2, 2, 0), (-2, 2, 0))
    with pytest.raises(simkit.SimkitError, match="chains 1 and 2 touch"):
        simkit.find_primitive_paths(simkit.Frame([square], linear=[[(2, 0.5, -1), (2, 0.5, 1)]]))
    crossed = [(0, 0, 0), (2, 2, 0), (2, 0, 0), (0, 2, 0)]
    assert find_linear_paths(crossed).chains["path_length"][0] == 2
    with pytest.raises(simkit.SimkitError, match="chain 1 touches itself"):
        find_linear_paths(crossed, self_entanglement=True)


def test_paths_may_need_more_nodes_than_chains_have_beads():
    angles = np.linspace(0.8, np.pi - 0.8, 13)
    arc = 50 * np.c_[np.cos(angles), np.zeros(13), np.sin(angles)]
    rods = [point + np.outer([-1, 1], [0, 2, 0]) for point in arc]
    tent = np.array([[70, 0, 0], [0, 0, 90], [-70, 0, 0]])
    tents = [tent + np.array([0, y, 0]) for y in np.linspace(-1, 1, 150)]
    expected = np.linalg.norm(np.diff(np.r_[tent[:1], arc, tent[2:]], axis=0), axis=1).sum()
    lengths = find_linear_paths(*tents, *rods).chains["path_length"][:150]
    np.testing.assert_allclose(lengths, expected, rtol=0.01)
