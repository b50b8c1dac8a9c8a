import numpy as np
import pandas as pd
import pytest

import simkit
from helpers.trajectory_files import (
    make_wavy_ring,
)
from simkit import Box, Frame, SimkitError, SimkitWarning
from simkit.io.lammps_write import write_data

pytestmark = pytest.mark.filterwarnings("ignore:::MDAnalysis", "error::simkit.SimkitWarning")

RINGS = np.array([make_wavy_ring(k, centre=(3 * k, 0, 2)) for k in range(4)])
BEADS = RINGS.shape[1]


def write_xyz(path, *frames):
    blocks = (
        f"{len(points)}\n\n" + "".join(f"C {x} {y} {z}\n" for x, y, z in points)
        for points in (frame.reshape(-1, 3) for frame in frames)
    )
    path.write_text("".join(blocks))
    return path


@pytest.mark.parametrize(
    "chains", [RINGS.reshape(2, -1, 3), RINGS.reshape(8, -1, 3)], ids=["joined", "halved"]
)
def test_warns_of_topology_with_other_ring_sizes(tmp_path, chains):
    box, offsets = Box(60), np.arange(len(chains) + 1) * chains.shape[1]
    ids = np.arange(1, len(chains) + 1)
    write_data(
        tmp_path / "top.data", Frame.from_arrays(np.vstack(chains), offsets, ids, len(ids), box)
    )
    with pytest.warns(SimkitWarning, match=r"has a bond .* long, and most are about"):
        simkit.load(write_xyz(tmp_path / "t.xyz", RINGS), top=tmp_path / "top.data")[0]


def test_detects_missing_box_in_later_frame(tmp_path):
    moved = RINGS + np.array([0, 0, 20])
    moved[..., 0] %= 60
    frames = simkit.load(write_xyz(tmp_path / "t.xyz", RINGS, moved), beads=BEADS)
    frames[0]
    with pytest.raises((SimkitWarning, SimkitError), match=r"is there a box|ends are .* apart"):
        frames[1]


def test_warns_of_wrapped_rings_without_matching_box():
    for box in (None, 600):
        with pytest.warns(SimkitWarning, match="as if across a periodic box"):
            Frame(RINGS % 60, box)
    np.testing.assert_allclose(
        np.diff(Frame(RINGS % 60, 60).rings, axis=1), np.diff(RINGS, axis=1), atol=1e-9
    )


def test_warns_of_box_in_other_unit(tmp_path):
    bond = Frame(RINGS).bond_lengths.mean()
    side = bond * (RINGS[..., 0].size / 0.1) ** (1 / 3)
    Frame(RINGS, side)
    with pytest.warns(SimkitWarning, match="in the same unit"):
        Frame(RINGS, side / 10)
    many = np.vstack([RINGS + k / 7 for k in range(30)])
    frame = Frame(many)
    frame.box = Box(side * 30 ** (1 / 3) / 10)
    write_data(tmp_path / "melt.data", frame)
    with pytest.warns(SimkitWarning, match="in the same unit"):
        simkit.load(tmp_path / "melt.data")[0]


@pytest.mark.parametrize("box", [[10, 46] * 3, [60, 100] * 3, [30, 30, 30, *[np.pi / 2] * 3]])
def test_rejects_bounds_or_radians_as_box(box):
    with pytest.raises(SimkitError, match="angles in degrees"):
        Box(box)


@pytest.mark.parametrize("with_ring", [True, False])
def test_rejects_frame_column_with_unknown_name(tmp_path, with_ring):
    rows = [(k, 1, *point) for k in range(3) for point in RINGS[0] + k / 100]
    table = pd.DataFrame(rows, columns=["snapshot", "ring", *"xyz"])
    table.drop(columns=[] if with_ring else "ring").to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(SimkitError, match="'snapshot' splits a curve into 3 rings"):
        simkit.load(tmp_path / "t.csv")


def test_ignores_column_of_bead_types(tmp_path):
    table = pd.DataFrame(RINGS[0], columns=[*"xyz"]).assign(type=np.arange(BEADS) * 2 // BEADS)
    table.to_csv(tmp_path / "diblock.csv", index=False)
    assert len(simkit.load(tmp_path / "diblock.csv")[0].rings[0]) == BEADS


def test_warns_of_multiple_of_true_bead_count(tmp_path):
    np.savetxt(tmp_path / "rings.txt", np.vstack(RINGS - RINGS[:, :1]))
    with pytest.warns(SimkitWarning, match=f"rings of {BEADS}, not of `beads={2 * BEADS}"):
        simkit.load(tmp_path / "rings.txt", beads=2 * BEADS)


def test_reports_missing_or_misnamed_box(cli, tmp_path):
    np.savez(tmp_path / "melt.npz", rings=RINGS, cell=60 * np.eye(3))
    with pytest.warns(SimkitWarning, match="'cell' is not used"):
        assert len(simkit.load(tmp_path / "melt.npz")) == 1
    np.save(tmp_path / "melt.npy", [RINGS] * 3)
    assert cli("threading", tmp_path / "melt.npy").err.count("4 chains and no box") == 1


def test_warns_of_curve_named_like_box(tmp_path):
    np.savez(tmp_path / "link.npz", K=RINGS[0], L=RINGS[1], box=60)
    with pytest.warns(SimkitWarning, match="'L' is not used"):
        simkit.load(tmp_path / "link.npz")


def test_warns_of_selection_that_opens_rings(tmp_path):
    write_data(tmp_path / "rings.data", Frame(RINGS, 60))
    with pytest.warns(SimkitWarning, match="the selection cuts 2 bonds"):
        simkit.load(tmp_path / "rings.data", select="not index 0")
