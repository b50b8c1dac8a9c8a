import numpy as np
import pytest

import simkit
from helpers.trajectory_files import (
    assert_same_chains,
    make_circle,
    make_wavy_ring,
)
from simkit import SimkitError

pytestmark = pytest.mark.filterwarnings("ignore:::MDAnalysis", "error::simkit.SimkitWarning")

A, B = make_wavy_ring(1).round(6), make_wavy_ring(2, centre=(9, 2, 3)).round(6)


@pytest.mark.parametrize(
    ("array", "beads", "expected"),
    [
        (A, None, [[A]]),
        (np.r_[A, B], 30, [[A, B]]),
        ([A, B], None, [[A, B]]),
        ([A, B], 30, [[A, B]]),
        ([np.r_[A, B], np.r_[B, A]], 30, [[A, B], [B, A]]),
        ([[A, B], [B, A], [A, A]], None, [[A, B], [B, A], [A, A]]),
    ],
)
def test_shape_determines_frames(tmp_path, array, beads, expected):
    np.save(tmp_path / "a.npy", array)
    np.savez(tmp_path / "a.npz", positions=array, velocities=np.ones((30, 3)))
    for name in ("a.npy", "a.npz"):
        actual = [frame.rings for frame in simkit.load(tmp_path / name, beads=beads)]
        np.testing.assert_array_equal(actual, expected)


def test_reads_separate_arrays_and_box(tmp_path):
    np.savez(tmp_path / "a.npz", A % 20, B[:29] % 20, box=np.diag([20, 20, 20]))
    (frame,) = simkit.load(tmp_path / "a.npz")
    assert_same_chains(frame.rings, [A, B[:29]], frame.box)


@pytest.mark.parametrize("count", [2, 3])
def test_reads_box_of_each_frame(tmp_path, count):
    lengths = np.array([[20, 21, 22], [22, 20, 21], [21, 22, 20]])[:count]
    np.savez(tmp_path / "a.npz", positions=A % lengths[:, None, None], box=lengths)
    for frame, expected in zip(simkit.load(tmp_path / "a.npz"), lengths, strict=True):
        np.testing.assert_array_equal(frame.box.vectors, np.diag(expected))
        assert_same_chains(frame.rings, [A], frame.box)


@pytest.mark.parametrize("command", ["threading", "linking", "links", "dynamics", "export"])
def test_commands_on_pairs_require_first_axis(tmp_path, cli, command):
    np.save(path := tmp_path / "a.npy", [A + k / 7 for k in range(3)])
    output = ["-o", tmp_path / "out"] * (command in ("dynamics", "export"))
    assert "--first-axis rings or --first-axis frames" in cli(command, path, *output).err
    assert cli(command, path, *output, "--first-axis", "frames").code == 0


def test_first_axis_is_needed_only_for_pairs_of_many_curves_without_box(tmp_path):
    curves = [A + k * np.array([0, 0, 5]) for k in range(3)]
    np.save(path := tmp_path / "a.npy", curves)
    assert simkit.analyse(path, simkit.WritheObserver())["writhe"]["ring"].tolist() == [1, 2, 3]
    assert [frame.ring_count for frame in simkit.load(path, first_axis="frames")] == [1, 1, 1]
    assert simkit.analyse(path, simkit.LinkingObserver(), first_axis="rings")["linking"].empty
    np.save(tmp_path / "pair.npy", curves[:2])
    np.savez(tmp_path / "box.npz", positions=curves, box=40)
    for name in ("pair.npy", "box.npz"):
        assert simkit.find_links(simkit.load(tmp_path / name)[0]).empty


def test_rejects_open_curves_of_which_some_touch(tmp_path):
    arcs = [make_circle(60 + gap, (60 + gap) / 6.3)[:60] for gap in (0, 2, 30)]
    np.save(path := tmp_path / "a.npy", arcs)
    with pytest.raises(SimkitError, match="`linear=True`"):
        simkit.load(path)
    with pytest.raises(SimkitError, match="`linear=True`"):
        simkit.load(path, first_axis="frames")
    np.testing.assert_array_equal(simkit.load(path, linear=True)[0].linear, arcs)


def test_bead_count_closes_near_misses_among_rings(tmp_path):
    np.save(path := tmp_path / "a.npy", [[make_circle(30)]] * 19 + [[make_circle(32)[:30]]])
    with pytest.raises(SimkitError, match="`beads=` if all are"):
        simkit.load(path)
    assert [frame.ring_count for frame in simkit.load(path, beads=30)] == [1] * 20
