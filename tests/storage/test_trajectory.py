"""The GSD files of a run. benchmarks/check_hoomd.py opens them with HOOMD-blue itself."""

import gsd.hoomd
import numpy as np
import pytest

import simkit
from helpers.ring_shapes import make_circle
from simkit.storage.manifest import create_parts, format_part_name
from simkit.storage.trajectory import StoredFrames, write_frames

BOXES = {
    "orthogonal": simkit.Box([7.3, 8.1, 9.7], origin=[0.1, -3, 100]),
    "triclinic": simkit.Box([[7.3, 0, 0], [2.9, 8.1, 0], [-1.7, 3.3, 9.7]]),
    "slab": simkit.Box(7.3, periodic=[True, True, False]),
    "none": None,
}


def store_frames(directory, frames):
    path = directory / format_part_name("trajectory", 0)
    write_frames(path, frames)
    return path, StoredFrames(directory, create_parts([0], frame_count=len(frames)))


@pytest.mark.parametrize("box_name", BOXES)
@pytest.mark.parametrize("scales", [(30, 0, 1000), (0, 30, 0)])
def test_positions_are_wrapped_and_read_back_exactly(tmp_path, box_name, scales):
    random = np.random.default_rng(1)
    frames = [
        simkit.Frame(
            [make_circle(12) + random.normal(0, scale, 3) for _ in range(40)],
            BOXES[box_name],
            step=step,
        )
        for step, scale in enumerate(scales)
    ]
    path, stored = store_frames(tmp_path, frames)
    with gsd.hoomd.open(path) as snapshots:
        for frame, copy, snapshot in zip(frames, stored, snapshots, strict=True):
            assert np.array_equal(copy.positions, frame.positions)
            assert repr(copy.box) == repr(frame.box)
            x, y, z, xy, xz, yz = snapshot.configuration.box
            edges = np.array([[x, 0, 0], [xy * y, y, 0], [xz * z, yz * z, z]])
            particles = snapshot.particles
            assert np.abs(particles.position @ np.linalg.inv(edges)).max() <= 0.5 + 1e-12
            tolerance = 1e-11 if box_name == "triclinic" else 0
            unwrapped = particles.position + particles.image @ edges
            np.testing.assert_allclose(unwrapped, frame.positions, rtol=0, atol=tolerance)
            np.testing.assert_array_equal(snapshot.bonds.group, frame.bonds)


def test_bonds_are_stored_once_per_file(tmp_path):
    frames = [simkit.Frame([make_circle(1000)], 500, step=step) for step in range(20)]
    path, _ = store_frames(tmp_path, frames)
    assert path.stat().st_size < 1.1 * sum(frame.positions.nbytes for frame in frames)


def test_thermo_of_some_frames_does_not_leak_into_others(tmp_path):
    frames = [simkit.Frame([make_circle(8)], 20, step=step) for step in range(3)]
    frames[1].thermo = {"temperature": 1.5, "pressure": 2.0}
    path, stored = store_frames(tmp_path, frames)
    assert [list(frame.thermo.items()) for frame in stored] == [[], [*frames[1].thermo.items()], []]
    with gsd.hoomd.open(path) as snapshots:
        logged = [snapshot.log["thermo/temperature"][0] for snapshot in snapshots]
    np.testing.assert_array_equal(logged, [np.nan, 1.5, np.nan])
