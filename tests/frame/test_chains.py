from dataclasses import replace

import numpy as np
import pytest

from helpers.ring_shapes import make_circle
from simkit import Box, Frame, SimkitError
from simkit.frame import Chains


def test_from_bonds_traces_shuffled_bonds():
    rng = np.random.default_rng(1)
    atoms = rng.permutation(30)
    bonds = rng.permuted(
        atoms[Frame([make_circle(5), make_circle(12)], linear=[make_circle(9)]).bonds], axis=1
    )
    molecules = np.empty(30, int)
    molecules[atoms] = np.repeat([7, 3, 8, 0], [5, 12, 9, 4])
    chains = Chains.from_bonds(rng.permutation(np.r_[bonds, bonds[:3]]), 30, molecules)
    sizes = dict(zip(chains.ids, np.diff(chains.offsets), strict=True))
    assert (chains.ring_count, chains.ids[2], sizes) == (2, 8, {7: 5, 3: 12, 8: 9})
    assert set(map(frozenset, chains.order[chains.build_frame(rng.random((30, 3))).bonds])) == set(
        map(frozenset, bonds)
    )
    assert sorted(Chains.from_bonds(bonds, 30, np.zeros(30, int)).ids) == [1, 2, 3]


@pytest.mark.parametrize(
    ("bonds", "message"),
    [
        ([(0, 1), (1, 2), (1, 3)], "branched: atom 1 has 3 bonds"),
        ([(0, 1), (1, 4)], "atom index 4, outside the range 0 to 3"),
        ([(0, 1), (2, 2)], "atom 2 is bonded to itself"),
    ],
)
def test_from_bonds_rejects_invalid_bonds(bonds, message):
    with pytest.raises(SimkitError, match=message):
        Chains.from_bonds(bonds, 4)


def test_build_frame_attaches_wrapped_tail_to_ring():
    ring, box = make_circle(20, 3.0), Box(8)
    tail = ring[10] + np.arange(1, 6)[:, None] * [0, 0, 1.0]
    chains = replace(
        Chains.from_lengths([20], [6]), order=np.r_[:20, 10, 20:25], junctions=np.array([[1, 10]])
    )
    frame = chains.build_frame(box.wrap(np.r_[ring, tail])[0], box, is_continuous=True)
    np.testing.assert_allclose(frame.linear[0][1:] - frame.rings[0][10], tail - ring[10], atol=1e-9)
    assert 0 < np.linalg.norm(frame.linear[0][0] - frame.rings[0][10]) < 0.01
    assert (frame.parent_ids.tolist(), frame.is_continuous) == ([1, 1], True)
