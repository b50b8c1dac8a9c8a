import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import simkit
from helpers.ring_shapes import make_rotation
from helpers.trajectory_files import (
    assert_same_chains,
    format_data_file,
    format_dump,
    format_rows,
    make_circle,
    make_wavy_ring,
    write_text_file,
)
from simkit import SimkitError, SimkitWarning

pytestmark = pytest.mark.filterwarnings("ignore:::MDAnalysis", "error::simkit.SimkitWarning")

RINGS = [make_wavy_ring(1, 30, (19, 41, -1)), make_wavy_ring(2, 40, (5, 5, 5))]


def test_rejects_molecules_with_shuffled_beads(tmp_path):
    shuffled = [np.random.default_rng(0).permutation(ring) for ring in RINGS]
    with pytest.raises(SimkitError, match="implausible bonds"):
        simkit.load(write_text_file(tmp_path / "dump", format_dump(shuffled)))


def test_accepts_rings_with_different_bond_lengths(tmp_path):
    rings = [make_circle(12, 8.0), make_circle(200, 2.0), make_circle(60, 9.0) * [1, 0.1, 1]]
    (frame,) = simkit.load(
        write_text_file(tmp_path / "dump", format_dump(rings, "id mol xu yu zu"))
    )
    assert_same_chains(frame.rings, rings)


def test_dump_without_ids_is_checked_in_every_frame(tmp_path):
    text = format_dump(RINGS, "mol xu yu zu") + format_dump(RINGS, "mol xu yu zu", 1, seed=0)
    frames = simkit.load(write_text_file(tmp_path / "dump", text))
    assert_same_chains(frames[0].rings, RINGS)
    with pytest.raises(SimkitError, match="no id column"):
        frames[1]


def test_molecule_zero_is_solvent_unless_it_is_chain(tmp_path):
    solvent = np.random.default_rng(0).uniform(0, 20, (12, 3))
    for chains in (RINGS, [solvent, *RINGS]):
        text = format_dump(chains, molecules=list(range(len(chains))))
        (frame,) = simkit.load(write_text_file(tmp_path / "dump", text))
        assert frame.chain_ids.tolist() == [1, 2]
        assert_same_chains(frame.rings, RINGS, frame.box)


def make_walks(rng, count, size):
    """Make freely rotating chains with unit bonds and no sharp turns."""
    steps = np.empty((count, size, 3))
    direction = rng.normal(size=(count, 3))
    for k in range(size):
        direction = direction + rng.normal(0, 0.6, (count, 3))
        steps[:, k] = direction = direction / np.linalg.norm(direction, axis=1, keepdims=True)
    return list(steps.cumsum(axis=1))


def decorate_ring(layout, patch_count):
    """Return a ring, all atoms with `patch_count` twisting side beads per bead, and their types."""
    ring, angles = make_circle(60, 9.5), 0.4 * np.arange(60)[:, None, None]
    angles = angles + 2 * np.pi * np.arange(patch_count)[:, None] / patch_count
    patches = ring[:, None] * (1 + 0.06 * np.cos(angles)) + np.sin(angles) * [0, 0, 0.57]
    atoms, types = (
        np.concatenate([ring[:, None], patches], 1),
        np.tile([1] + [2] * patch_count, (60, 1)),
    )
    if layout == "after":
        return ring, atoms.transpose(1, 0, 2).reshape(-1, 3), types.T.ravel()
    return ring, atoms.reshape(-1, 3), types.ravel()


@pytest.mark.parametrize("has_types", [True, False])
@pytest.mark.parametrize(
    ("layout", "patch_count"),
    [
        ("mixed", 1),
        ("mixed", 3),
        ("after", 1),
        ("after", 2),
        ("bodies", 2),
        ("bodies", 4),
        ("bodies", 9),
    ],
)
def test_rejects_side_beads_and_rigid_bodies(tmp_path, layout, patch_count, has_types):
    ring, atoms, types = decorate_ring(layout, patch_count)
    molecules = np.cumsum(types == 1) if layout == "bodies" else np.ones_like(types)
    rows = format_rows(
        [k, *row] for k, row in enumerate(zip(molecules, types, *atoms.T, strict=True), 1)
    )
    header = format_dump([atoms]).partition("ITEM: ATOMS")[0].replace("20.0", "90.0")
    columns = "id mol type xu yu zu" if has_types else "id mol other xu yu zu"
    path = write_text_file(tmp_path / "dump", f"{header}ITEM: ATOMS {columns}\n{rows}")
    with pytest.raises(SimkitError, match="`select=`"):
        simkit.load(path)
    if has_types:
        assert_same_chains(simkit.load(path, select="type 1")[0].rings, [ring])


@given(st.integers(12, 120), st.integers(1, 5), st.booleans(), st.integers(0, 999))
def test_accepts_ideal_rings_of_any_size(tmp_path_factory, size, count, is_equilateral, seed):
    steps = np.random.default_rng(seed).normal(size=(count + 3, size, 3))
    for _ in range(30):
        steps /= np.linalg.norm(steps, axis=2, keepdims=True) if is_equilateral else 1
        steps -= steps.mean(axis=1, keepdims=True)
    text = format_dump(list(steps.cumsum(axis=1)), cell=100 * np.eye(3))
    (frame,) = simkit.load(write_text_file(tmp_path_factory.getbasetemp() / "ideal.dump", text))
    assert frame.ring_count == count + 3


def test_blend_is_resolved_by_later_frames_or_rejected(tmp_path):
    rng, cell = np.random.default_rng(0), 200 * np.eye(3)
    rings = [make_wavy_ring(k, 60) for k in range(20)]
    first = format_dump([*rings, *[make_circle(60, 9.5)] * 8, *make_walks(rng, 12, 60)], cell=cell)
    path = write_text_file(tmp_path / "dump", first)
    with pytest.raises(SimkitError, match=r"28 of 40 chains touch.*`top=`.*`linear=True`"):
        simkit.load(path)
    later = [format_dump([*rings, *make_walks(rng, 20, 60)], step=k, cell=cell) for k in (1, 2)]
    with pytest.warns(SimkitWarning, match=r"20 of 40 chains .* linear"):
        frames = simkit.load(write_text_file(path, first + "".join(later)))
    assert [frame.ids.tolist() for frame in frames] == [list(range(1, 21))] * 3


def test_rejects_blend_whose_frames_keep_ends_close(tmp_path):
    arcs = [make_circle(60 + gap, (60 + gap) / 6.3)[:60] for gap in (0, 0, 0, 2, 30)]
    text = 3 * format_dump(arcs, cell=200 * np.eye(3))
    with pytest.raises(SimkitError, match="cannot be told from linear chains"):
        simkit.load(write_text_file(tmp_path / "dump", text))


@pytest.mark.parametrize("with_top", [True, False])
@pytest.mark.parametrize("size", [5, 6, 8, 12, 20, 47, 90])
def test_order_without_ids_is_checked_at_any_size(tmp_path, size, with_top):
    ring = make_circle(size, size / 6.3, (20, 20, 20)) @ make_rotation(size)
    cell, rng = 100 * np.eye(3), np.random.default_rng(size)
    top = (
        write_text_file(tmp_path / "top.data", format_data_file([ring], length=100.0))
        if with_top
        else None
    )
    path = write_text_file(tmp_path / "dump", format_dump([ring], "xu yu zu", cell=cell))
    assert_same_chains(simkit.load(path, top)[0].rings, [ring])
    orders = [
        np.lexsort((ring // 1.4).T),
        ring[:, 0].argsort(),
        *(rng.permutation(size) for _ in range(9)),
    ]
    for order in orders:
        if set(np.diff(order, append=order[0]) % size) not in ({1}, {size - 1}):
            write_text_file(path, format_dump([ring[order]], "xu yu zu", cell=cell))
            with pytest.raises(SimkitError, match="no id column"):
                simkit.load(path, top)[0]


def test_linear_does_not_join_short_molecules(tmp_path):
    chains = [make_wavy_ring(1)[:5], make_wavy_ring(2)[5:10]]
    path = write_text_file(tmp_path / "dump", format_dump(chains, "id mol xu yu zu"))
    with pytest.raises(SimkitError, match=r"at most 5 atoms .* `beads=`"):
        simkit.load(path, linear=True)
    assert_same_chains(simkit.load(path, beads=5, linear=True)[0].linear, chains)


def test_reads_linear_chain_of_two_beads(tmp_path):
    path = write_text_file(tmp_path / "dump", format_dump([np.eye(3)[:2]]))
    assert_same_chains(simkit.load(path, linear=True)[0].linear, [np.eye(3)[:2]])


def test_rejects_side_beads_with_soft_bonds_after_backbone(tmp_path):
    backbone, rng = make_circle(40, 6.4), np.random.default_rng(0)
    side_beads = backbone + rng.normal([0, 0, 0.5], 0.1, backbone.shape)
    path = write_text_file(tmp_path / "dump", format_dump([np.vstack([backbone, side_beads])]))
    with pytest.raises(SimkitError, match="side beads"):
        simkit.load(path)
