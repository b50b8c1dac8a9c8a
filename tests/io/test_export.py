import numpy as np
import pytest

import simkit
from helpers.trajectory_files import (
    assert_same_chains,
    format_dump,
    make_circle,
    make_scripted_pair,
    write_text_file,
)


def read_vtk(path):
    """Read the points, cells and first labels of a legacy VTK grid."""
    words = path.read_text().split()

    def read_after(keyword, skip, count):
        start = words.index(keyword) + skip
        return np.array(words[start : start + count], float)

    points, cells = (int(read_after(keyword, 1, 1)[0]) for keyword in ("POINTS", "CELLS"))
    corners = read_after("CELLS", 3, int(read_after("CELLS", 2, 1)[0])).reshape(cells, -1)[:, 1:]
    return (
        read_after("POINTS", 3, 3 * points).reshape(-1, 3),
        corners.astype(int),
        read_after("default", 1, cells),
    )


@pytest.fixture
def dump_path(tmp_path):
    disc, threader = make_scripted_pair(True)
    chains = [disc, threader + np.array([20, 0, 0]), make_circle(centre=(0, 10, 10))]
    return write_text_file(tmp_path / "t.dump", format_dump(chains, "id mol xu yu zu"))


def test_writes_surfaces_rings_and_piercings(cli, dump_path):
    directory = dump_path.parent / "view"
    assert cli("export", dump_path, "-o", directory).code == 0
    assert_same_chains(
        simkit.load(directory / "rings.0.data")[0].rings, simkit.load(dump_path)[0].rings
    )
    assert np.bincount(read_vtk(directory / "rings.0.vtk")[2].astype(int)).tolist() == [
        0,
        36,
        24,
        24,
    ]

    points, triangles, ring = read_vtk(directory / "surfaces.0.vtk")
    a, b, c = points[triangles[ring == 3].T]
    area = np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2
    assert area == pytest.approx(12 * 9 * np.sin(np.pi / 12))

    rows = np.loadtxt(directory / "piercings.0.xyz", skiprows=2)
    expected = [[0.2 + side * 5**0.5, 0.3, 0, 1, 2] for side in (-1, 1)]
    np.testing.assert_allclose(sorted(rows[:, :5].tolist()), expected, atol=0.05)
    np.testing.assert_array_equal(read_vtk(directory / "piercings.0.vtk")[0], rows[:, :3])


def test_ring_option_writes_threaders_at_their_images(cli, dump_path):
    directory = dump_path.parent / "view"
    assert "no ring 9" in cli("export", dump_path, "-o", directory, "--ring", 9).err
    assert not directory.exists()
    assert cli("export", dump_path, "-o", directory, "--ring", 1).code == 0
    assert_same_chains(simkit.load(directory / "rings.0.data")[0].rings, make_scripted_pair(True))
    assert "is an input" in cli("export", directory / "rings.0.data", "-o", directory).err


def test_never_mixes_two_series(cli, dump_path):
    directory = dump_path.parent / "view"
    longer = write_text_file(dump_path.parent / "long.dump", 2 * format_dump([make_circle()]))
    assert cli("export", dump_path, "-o", directory).code == 0
    assert cli("export", longer, "-o", directory).code == 0
    contents = {path: path.read_bytes() for path in directory.iterdir()}
    assert [frame.ring_count for frame in simkit.load(directory / "rings.*.data")] == [1, 1]
    assert "is from an earlier export" in cli("export", dump_path, "-o", directory).err
    assert "no ring 9" in cli("export", longer, "-o", directory, "--ring", 9).err
    assert {path: path.read_bytes() for path in directory.iterdir()} == contents
    (directory / "surfaces.1.vtk").write_text("# vtk DataFile Version 3.0\nanother program\n")
    assert "is not a VTK file from simkit" in cli("export", longer, "-o", directory).err
