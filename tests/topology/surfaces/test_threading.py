from itertools import product

import numpy as np
import pandas as pd
import pytest

import simkit
from helpers.ring_shapes import (
    find_naive_piercings,
    make_circle,
    make_lattice_path,
    make_random_ring,
    make_rotation,
)
from simkit.lattice.melt import lattice_melt

IMAGE = ["image_x", "image_y", "image_z"]
SQUARE = make_lattice_path((-4, -4, 0), (4, -4, 0), (4, 4, 0), (-4, 4, 0))
TRICLINIC = np.array([[7.0, 0, 0], [2, 7, 0], [-1, 3, 8]])


def make_thin_loop(top, bottom=-10):
    """Build a thin loop from the height `bottom` to the height `top`."""
    return make_lattice_path((0, 0, bottom), (0, 0, top), (2, 0, top), (2, 0, bottom))


def find_square_threadings(*chains, rotation=None, **options):
    rotation = np.eye(3) if rotation is None else rotation
    frame = simkit.Frame([ring @ rotation for ring in (SQUARE, *chains)], **options)
    return simkit.find_threadings(frame).query("passive == 1")


@pytest.fixture(scope="module")
def phantom_rings():
    """Build linked and knotted rings of unequal length, some wider than their box."""
    rng = np.random.default_rng(0)
    rings = [make_random_ring(rng, n) + rng.uniform(-9, 9, 3) for n in (25, 40, 60, 75, 90, 140)]
    return simkit.Frame(rings, TRICLINIC)


@pytest.fixture(scope="module", params=["lattice", "jittered"])
def melt(request):
    frame = lattice_melt(12, 300, seed=1, sweeps=3000)
    if request.param == "jittered":
        noise = np.random.default_rng(0).uniform(-0.1, 0.1, frame.positions.shape)
        return simkit.Frame(np.split(frame.positions + noise, 12), frame.box)
    return frame


def test_piercings_match_naive_search(phantom_rings):
    actual = simkit.analyse_threading(phantom_rings).piercings
    groups = dict(list(actual.groupby(["passive", "active", *IMAGE])))
    piercing_count = 0
    for passive, active, image in product(
        phantom_rings.ids, phantom_rings.ids, product(range(-4, 5), repeat=3)
    ):
        ring, chain = phantom_rings.chain(passive), phantom_rings.chain(active, image)
        apart = (ring.min(0) > chain.max(0)).any() or (chain.min(0) > ring.max(0)).any()
        if apart or (passive == active and not any(image)):
            continue
        contour, sign = find_naive_piercings(simkit.minimal_surface(ring), chain)
        pair_rows = groups.get((passive, active, *image), actual[:0])
        np.testing.assert_allclose(pair_rows.contour, contour, atol=1e-8)
        np.testing.assert_array_equal(pair_rows.sign, sign)
        piercing_count += len(contour)
    assert piercing_count == len(actual) > 30


def test_signed_piercings_and_links_equal_the_gauss_integral(phantom_rings):
    table = simkit.find_threadings(phantom_rings)
    for row in table.itertuples():
        active = phantom_rings.chain(row.active, (row.image_x, row.image_y, row.image_z))
        assert row.linking_number == simkit.linking_number(phantom_rings.chain(row.passive), active)
    assert (table.depth.isna() == (table.linking_number != 0)).all()
    links = simkit.find_links(phantom_rings)
    assert 2 * len(links) == (table.linking_number != 0).sum() > 0
    merged = links.merge(table, left_on=["ring_a", "ring_b", *IMAGE], right_on=[*table.columns[:5]])
    assert merged.linking_number_x.tolist() == links.linking_number.tolist()
    assert merged.linking_number_y.tolist() == links.linking_number.tolist()


def find_deep_threadings(frame, ids=None):
    ids = frame.ids if ids is None else ids
    table = simkit.find_threadings(simkit.Frame(frame.rings, frame.box, ids=ids))
    return table[table.depth >= 3].sort_values(["passive", "active", "depth"])


@pytest.mark.parametrize("change", ["rotate", "grow", "shrink", "shift", "renumber", "reverse"])
def test_threadings_are_invariant(melt, change):
    rng, rings, cell, ids = np.random.default_rng(5), melt.rings, melt.box.vectors, melt.ids
    if change in ("rotate", "grow", "shrink"):
        matrix = {"rotate": make_rotation(2), "grow": 10 * np.eye(3), "shrink": np.eye(3) / 10}[
            change
        ]
        rings, cell = [ring @ matrix for ring in rings], cell @ matrix
    elif change == "shift":
        rings = [melt.box.wrap(ring + np.array([7.3, -40.1, 3.3]))[0] for ring in rings]
    elif change == "renumber":
        order = rng.permutation(len(rings))
        rings, ids = [np.roll(rings[k], rng.integers(300), axis=0) for k in order], ids[order]
    else:
        rings = [ring[::-1] for ring in rings]
    before, after = find_deep_threadings(melt), find_deep_threadings(simkit.Frame(rings, cell), ids)
    assert len(before) > 10
    columns = ["passive", "active", "piercings", "depth"]
    np.testing.assert_allclose(after[columns], before[columns], atol=1e-6)


def test_result_is_independent_of_thread_count(melt):
    serial, threaded = (simkit.analyse_threading(melt, threads) for threads in (1, 2))
    for name in ("threadings", "areas", "piercings"):
        pd.testing.assert_frame_equal(
            getattr(serial, name), getattr(threaded, name), check_exact=True
        )


@pytest.mark.parametrize("rotation", [None, make_rotation(3)])
def test_exact_lattice_crossings_count_once(rotation):
    (row,) = find_square_threadings(make_thin_loop(3), rotation=rotation).itertuples()
    assert (row.active, row.piercings, row.linking_number) == (2, 2, 0)
    assert (row.depth, row.q) == pytest.approx((8, 8 / 22))
    repeated = find_square_threadings(make_thin_loop(3).repeat(3, axis=0), rotation=rotation)
    assert repeated.depth.tolist() == pytest.approx([8])


def test_crossing_at_mesh_vertex_or_edge_counts_once():
    surface = simkit.minimal_surface(SQUARE)
    inner = surface.vertices[np.abs(surface.vertices).max(axis=1) < 3.9]
    midpoints = surface.vertices[surface.triangles[:, :2]].mean(axis=1)
    targets = np.r_[inner, midpoints[np.abs(midpoints).max(axis=1) < 3.9]]
    needles = [[target - (0, 0, 1), target + (0, 0, 2)] for target in targets]  # noqa: RUF005
    table = find_square_threadings(linear=needles)
    assert table.piercings.tolist() == [1] * len(needles)
    assert table.depth.tolist() == pytest.approx([1 / 3] * len(needles))


@pytest.mark.parametrize("rotation", [None, make_rotation(4)])
@pytest.mark.parametrize("side", [1, -1])
def test_touching_the_surface_is_not_threading(side, rotation):
    assert find_square_threadings(make_thin_loop(0) * [1, 1, side], rotation=rotation).empty
    assert find_square_threadings(SQUARE / 2, rotation=rotation).empty


def test_piercings_have_position_and_sign():
    piercings = simkit.analyse_threading(simkit.Frame([SQUARE, make_thin_loop(3)])).piercings
    actual = piercings[["sign", "contour", "x", "y", "z"]]
    np.testing.assert_allclose(actual, [[1, 10, 0, 0, 0], [-1, 18, 2, 0, 0]], atol=1e-9)


def test_linear_chain_depth_is_shorter_side():
    rod = np.c_[np.zeros((11, 2)), np.arange(11) - 2.5]
    table = find_square_threadings(linear=[rod, make_thin_loop(3)[:-2]])
    assert table.active.tolist() == [2, 3]
    assert table.depth.tolist() == pytest.approx([2.5, 8])


def test_finds_threading_by_own_image():
    mouth = [(1, -4, 0), (4, -4, 0), (4, 4, 0), (-4, 4, 0), (-4, -4, 0), (-1, -4, 0)]
    tail = [(-1, -4, 6), (-1, 0, 6), (-1, 0, 15), (1, 0, 15), (1, 0, 6), (1, -4, 6)]
    frame = simkit.Frame([make_lattice_path(*mouth, *tail)], [40, 40, 11.5])
    (row,) = simkit.find_threadings(frame).itertuples()
    assert (row.passive, row.active, row.image_z, row.piercings) == (1, 1, -1, 2)
    assert row.depth == pytest.approx(9, abs=0.5)


@pytest.mark.parametrize("find", [simkit.find_threadings, simkit.find_links])
def test_touching_rings_are_an_error(find):
    touching_ring = make_lattice_path((0, 4, -1), (0, 4, 1), (0, 7, 1), (0, 7, -1))
    rng = np.random.default_rng(0)
    copies = [[ring, ring.copy()] for ring in (make_random_ring(rng, 30) for _ in range(20))]
    periodic_copy = simkit.Frame([SQUARE, SQUARE + np.array([0, 0, 20])], 20)
    for frame in [*map(simkit.Frame, [[SQUARE, touching_ring], *copies]), periodic_copy]:
        with pytest.raises(simkit.SimkitError, match="chains 1 and 2 touch"):
            find(frame)
    with pytest.warns(simkit.SimkitWarning, match="chains 1 and 2 come within"):
        find(simkit.Frame([SQUARE, touching_ring + np.array([0, 1e-8, 0])]))


def test_linear_chain_that_touches_ring_is_an_error():
    frame = simkit.Frame([SQUARE], linear=[make_lattice_path((0, 4, -3), (0, 4, 3))[:6]])
    with pytest.raises(simkit.SimkitError, match="chains 1 and 2 touch"):
        simkit.find_threadings(frame)


@pytest.mark.parametrize("threads", [1, 2])
def test_rejects_ring_with_zero_extent(threads):
    rings = [make_circle(300) + k for k in range(6)]
    rings.insert(3, np.ones((5, 3)))
    with pytest.raises(simkit.SimkitError, match="spans no surface"):
        simkit.find_threadings(simkit.Frame(rings), threads=threads)


@pytest.mark.parametrize("rings", [[], [make_circle(20)], [make_circle(20), make_circle(20) + 9]])
def test_empty_table_keeps_columns(rings):
    table, full = (
        simkit.find_threadings(simkit.Frame(rings)),
        find_square_threadings(make_thin_loop(3)),
    )
    assert table.empty
    assert table.dtypes.equals(full.dtypes)
    assert simkit.find_links(simkit.Frame(rings)).empty


def test_commands_write_the_tables(cli, tmp_path):
    hopf = [make_circle(30), make_circle(30, centre=(1, 0, 0), plane="zx")]
    np.save(tmp_path / "hopf.npy", hopf)
    out, areas = tmp_path / "out.csv", tmp_path / "areas.csv"
    assert cli("threading", tmp_path / "hopf.npy", "-o", out, "--areas", areas).code == 0
    assert pd.read_csv(out)[["passive", "active", "piercings"]].values.tolist() == [
        [1, 2, 1],
        [2, 1, 1],
    ]
    assert pd.read_csv(areas).area.tolist() == pytest.approx([15 * np.sin(np.pi / 15)] * 2, 1e-4)
    assert cli("linking", tmp_path / "hopf.npy", "-o", out).code == 0
    assert pd.read_csv(out)[["ring_a", "ring_b", "linking_number"]].values.tolist() == [[1, 2, 1]]
    assert cli("writhe", tmp_path / "hopf.npy", "-o", out).code == 0
    assert pd.read_csv(out).writhe.tolist() == pytest.approx([0, 0])
