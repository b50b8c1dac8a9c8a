import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import simkit
from helpers.trajectory_files import (
    assert_same_chains,
    format_molecules,
    list_bonds,
    make_circle,
    write_text_file,
)
from simkit import SimkitError, SimkitWarning

pytestmark = pytest.mark.filterwarnings("ignore:::MDAnalysis", "error::simkit.SimkitWarning")

SIZE = 40
RING = make_circle(SIZE, SIZE / 6.3, (50, 50, 50))
# Side groups as bonds between the monomer's atom 0, the next monomer's atom -1, and new atoms.
SIDE_GROUPS = {
    "hydrogens": [(0, 1), (0, 2)],
    "phenyl": [(0, 1), *list_bonds(1, 7), (4, 7)],
    "naphthyl": [(0, 1), *list_bonds(1, 11), (2, 7)],
    "bridging patch": [(0, 1), (1, -1)],
    "rigid patches": [(0, 1), (0, 2), (0, 3), *list_bonds(1, 4)],
    "ring in the backbone": [(0, 1), (1, 2), (2, 3), (3, -1)],
}


def decorate_chain(points, group, closed):
    """Attach `group` to each bead; return all positions and bonds."""
    atoms, bonds = list(points), list_bonds(0, len(points), closed)
    for k in range(len(points) - (not closed and np.min(group) < 0)):
        indices = [k, *range(len(atoms), len(atoms) + np.max(group)), (k + 1) % len(points)]
        atoms += [points[k] + [0, 0, 0.3 * (j + 1)] for j in range(np.max(group))]
        bonds += [(indices[a], indices[b]) for a, b in group]
    return np.array(atoms), bonds


def load_molecules(tmp_path, *arguments, **options):
    return simkit.load(
        write_text_file(tmp_path / "a.data", format_molecules(*arguments)), **options
    )[0]


def assert_same_path(actual, expected):
    """Assert equal points, up to the direction and the first point of a ring."""
    steps = np.diff([np.linalg.norm(expected - point, axis=1).argmin() for point in actual])
    assert set(steps % len(expected)) in ({1}, {len(expected) - 1})
    np.testing.assert_allclose(np.sort(actual, axis=0), np.sort(expected, axis=0), atol=1e-6)


@given(st.sampled_from(list(SIDE_GROUPS)), st.integers(0, 999))
def test_backbone_of_ring_is_its_cycle_for_any_numbering(tmp_path_factory, name, seed):
    atoms, bonds = decorate_chain(RING, SIDE_GROUPS[name], closed=True)
    order = np.random.default_rng(seed).permutation(len(atoms))
    frame = load_molecules(tmp_path_factory.getbasetemp(), atoms[order], order.argsort()[bonds])
    assert (frame.ring_count, len(frame.linear)) == (1, 0)
    assert_same_path(frame.rings[0], RING)


@pytest.mark.parametrize("name", ["hydrogens", "phenyl", "naphthyl", "rigid patches"])
def test_backbone_of_linear_molecule_omits_end_groups(tmp_path, name):
    frame = load_molecules(tmp_path, *decorate_chain(RING, SIDE_GROUPS[name], closed=False))
    assert frame.ring_count == 0
    assert_same_path(frame.linear[0], RING)


def test_backbone_passes_through_para_phenylene(tmp_path):
    points = make_circle(80, 12.0, (50, 50, 50))
    atoms, bonds = list(points), list_bonds(0, 80)
    for k in range(0, 80, 4):
        bonds += [(k, len(atoms)), (len(atoms), len(atoms) + 1), (len(atoms) + 1, k + 3)]
        atoms += [points[k + j] + [0, 0, 0.5] for j in (1, 2)]
    (ring,) = load_molecules(tmp_path, np.array(atoms), bonds).rings
    assert_same_path(ring * [1, 1, 0], points * [1, 1, 0])


@pytest.mark.parametrize("height", [0.5, 6.5])
def test_tail_threads_with_every_bond_and_has_own_id(tmp_path, height):
    tail = RING[7] + np.arange(1, 16)[:, None] * [0, 0, 1]
    hoop = make_circle(12, 2.0, RING[7] + [0.1, 0.2, height])
    bonds = [*list_bonds(0, 40), (7, 40), *list_bonds(40, 55, False), *list_bonds(55, 67)]
    frame = load_molecules(tmp_path, np.vstack([RING, tail, hoop]), bonds, [5] * 55 + [2] * 12)
    assert (frame.chain_ids.tolist(), frame.parent_ids.tolist()) == ([5, 2, 6], [5, 2, 5])
    (row,) = simkit.find_threadings(frame).itertuples()
    assert (row.passive, row.active, row.active_parent, row.piercings) == (2, 6, 5, 1)
    assert row.depth == pytest.approx(height, abs=0.01)


def test_atomistic_tadpole_keeps_each_tail_without_side_groups(tmp_path):
    tails = [RING[k] + np.arange(1, 21)[:, None] * [0, 0, sign] for k, sign in ((3, 1), (20, -1))]
    points = np.vstack([RING, *tails])
    bonds = [
        *list_bonds(0, 40),
        (3, 40),
        *list_bonds(40, 60, False),
        (20, 60),
        *list_bonds(60, 80, False),
    ]
    bonds += [(k, 80 + k) for k in range(80)]
    frame = load_molecules(tmp_path, np.vstack([points, points + 0.3]), bonds)
    assert_same_chains([chain[1:] for chain in frame.linear], tails)
    assert frame.parent_ids.tolist() == [1, 1, 1]


@pytest.mark.parametrize("name", ["theta", "figure eight", "ladder"])
def test_rejects_several_large_cycles(tmp_path, name):
    points, bonds = np.vstack([RING, RING + np.array([0, 0, 1])]), list_bonds(0, 40)
    bonds += {
        "theta": [(0, 40), *list_bonds(40, 60, False), (59, 20)],
        "figure eight": [(0, 40), *list_bonds(40, 80)],
        "ladder": [*((k, k + 40) for k in range(40)), *list_bonds(40, 80)],
    }[name]
    with pytest.raises(SimkitError, match=r"several large cycles.*`select=`"):
        load_molecules(tmp_path, points, bonds)
    frame = load_molecules(tmp_path, points, bonds, None, [1] * 40 + [2] * 40, select="type 1")
    assert_same_chains(frame.rings, [RING])


def test_star_is_omitted_beside_rings_and_rejected_alone(tmp_path):
    star = np.vstack([[[9, 9, 9]], *(9 + np.arange(1, 11)[:, None] * axis for axis in np.eye(3))])
    bonds = [bond for k in (1, 11, 21) for bond in [(0, k), *list_bonds(k, k + 10, False)]]
    with pytest.raises(SimkitError, match=r"branched into long arms.*`select=`"):
        load_molecules(tmp_path, star, bonds)
    with pytest.warns(SimkitWarning, match="left out 1 branched"):
        frame = load_molecules(tmp_path, np.vstack([star, RING]), bonds + list_bonds(31, 71))
    assert_same_chains(frame.chains, [RING])
