import gsd.hoomd
import numpy as np
import pytest

import simkit
from helpers.trajectory_files import (
    assert_same_chains,
    make_wavy_ring,
)
from simkit import Box

pytestmark = pytest.mark.filterwarnings("ignore:::MDAnalysis", "error::simkit.SimkitWarning")

RINGS = [make_wavy_ring(1, 30, (19, 10, 1)), make_wavy_ring(2, 30, (5, 5, 5))]
BONDS = [(start + k, start + (k + 1) % 30) for start in (0, 30) for k in range(30)]


def test_reads_tilts_and_image_flags(tmp_path):
    vectors = np.array([[20, 0, 0], [4, 20, 0], [-2, 6, 20]])
    box = Box(vectors, -vectors.sum(axis=0) / 2)
    with gsd.hoomd.open(tmp_path / "t.gsd", "w") as file:
        for k in range(2):
            frame = gsd.hoomd.Frame()
            frame.configuration.step, frame.configuration.box = 5 * k, [20, 20, 20, 0.2, -0.1, 0.3]
            frame.particles.N, frame.bonds.N, frame.bonds.group = 60, 60, BONDS
            frame.particles.position, frame.particles.image = box.wrap(np.vstack(RINGS) + 30 * k)
            file.append(frame)
    last = simkit.load(tmp_path / "t.gsd", select="type A")[-1]
    assert last.step == 5
    np.testing.assert_allclose(last.box.vectors, vectors, atol=1e-5)
    assert_same_chains(last.rings, [ring + 30 for ring in RINGS])


@pytest.mark.parametrize("has_later_images", [True, False])
def test_image_flags_of_first_frame_only_are_stale(tmp_path, has_later_images):
    box = Box(20, -10)
    with gsd.hoomd.open(tmp_path / "t.gsd", "w") as file:
        for k in range(3):
            frame = gsd.hoomd.Frame()
            frame.configuration.box = [20, 20, 20, 0, 0, 0]
            frame.particles.N, frame.bonds.N, frame.bonds.group = 60, 60, BONDS
            frame.particles.position, images = box.wrap(np.vstack(RINGS) + 15 * k)
            frame.particles.image = images if has_later_images or k == 0 else None
            file.append(frame)
    frames = list(simkit.load(tmp_path / "t.gsd"))
    assert [frame.is_continuous for frame in frames] == [has_later_images] * 3
    assert (np.abs(frames[2].rings[0][0]) <= 10).all() != has_later_images


def test_follows_bonds_that_change_between_frames(tmp_path):
    with gsd.hoomd.open(tmp_path / "t.gsd", "w") as file:
        for bonds in (BONDS, BONDS[:-1]):
            frame = gsd.hoomd.Frame()
            frame.particles.N, frame.particles.position = 60, np.vstack(RINGS)
            frame.bonds.N, frame.bonds.group = len(bonds), bonds
            file.append(frame)
    assert [frame.ring_count for frame in simkit.load(tmp_path / "t.gsd")] == [2, 1]
