import MDAnalysis
import numpy as np
import pytest

import simkit
from helpers.trajectory_files import (
    assert_same_chains,
    format_data_file,
    make_wavy_ring,
    write_text_file,
)
from simkit import SimkitError, SimkitWarning

pytestmark = pytest.mark.filterwarnings("ignore:::MDAnalysis", "error::simkit.SimkitWarning")

RINGS = [make_wavy_ring(1, 30, (19, 10, 1)), make_wavy_ring(2, 30, (5, 5, 5))]
BONDS = [(start + k, start + (k + 1) % 30) for start in (0, 30) for k in range(30)]


def write_trajectory(path, frames=3):
    universe = MDAnalysis.Universe.empty(60, trajectory=True)
    universe.add_TopologyAttr("names", ["C"] * 60)
    universe.add_bonds(BONDS)
    # The writer turns ångströms into nanometres for GROMACS, and files are read in their own units.
    scale = 10 if path.suffix in (".xtc", ".trr") else 1
    universe.dimensions = [20 * scale] * 3 + [90] * 3
    with MDAnalysis.Writer(str(path), 60) as writer:
        for k in range(frames):
            universe.atoms.positions = (np.concatenate(RINGS) + k) % 20 * scale
            writer.write(universe.atoms)
    return path


@pytest.fixture
def top_path(tmp_path):
    return write_text_file(tmp_path / "top.data", format_data_file(RINGS))


@pytest.mark.parametrize("suffix", ["dcd", "xtc", "trr", "xyz", "ncdf"])
def test_reads_wrapped_trajectory_with_topology(tmp_path, top_path, suffix):
    frames = simkit.load(write_trajectory(tmp_path / f"t.{suffix}"), top=top_path)
    assert len(frames) == 3
    for k in (2, 0, 1):
        assert_same_chains(frames[k].rings, [r + k for r in RINGS], frames[k].box, 2e-3)


@pytest.mark.parametrize("suffix", ["dcd", "xtc", "trr", "xyz"])
def test_skips_truncated_last_frame(tmp_path, top_path, suffix):
    two_frame_size = len(write_trajectory(tmp_path / f"two.{suffix}", 2).read_bytes())
    content = write_trajectory(tmp_path / f"t.{suffix}").read_bytes().rstrip(b"\n")
    for size in (
        two_frame_size + 3,
        two_frame_size + 30,
        two_frame_size + 120,
        len(content) - 20,
        len(content) - 3,
    ):
        with pytest.warns(SimkitWarning, match="cut short"):
            frames = simkit.load(
                write_text_file(tmp_path / f"{size}.{suffix}", content[:size]), top=top_path
            )
            assert len(frames) == 2
        assert_same_chains(frames[1].rings, [r + 1 for r in RINGS], frames[1].box, 2e-3)


def test_reads_pdb_as_topology(tmp_path):
    frames = simkit.load(
        write_trajectory(tmp_path / "t.dcd"), top=write_trajectory(tmp_path / "top.pdb", 1)
    )
    assert_same_chains(frames[0].rings, RINGS, frames[0].box, 1e-4)


def test_applies_beads_and_selection_and_rejects_wrong_topology(tmp_path, top_path):
    path = write_trajectory(tmp_path / "t.dcd")
    assert len(simkit.load(path, beads=30)[0].rings) == 2
    assert simkit.load(path, top=top_path, select="resid 2")[1].ids.tolist() == [2]
    with pytest.raises(SimkitError, match="60 atoms, but 30 in the topology"):
        simkit.load(path, top=write_text_file(tmp_path / "one.data", format_data_file(RINGS[:1])))
    ids = np.random.default_rng(0).permutation(60) + 1
    with pytest.raises(SimkitError, match="does not fit"):
        simkit.load(
            path, top=write_text_file(tmp_path / "other.data", format_data_file(RINGS, ids=ids))
        )


def test_ignores_topology_box_in_other_units(tmp_path, top_path):
    universe = MDAnalysis.Universe.empty(60, trajectory=True)
    universe.atoms.positions = 10 * np.vstack(RINGS)
    universe.atoms.write(str(tmp_path / "t.dcd"))
    with pytest.warns(SimkitWarning, match="other units"):
        (frame,) = simkit.load(tmp_path / "t.dcd", top=top_path)
    assert frame.box is None
    assert_same_chains(frame.rings, [10 * ring for ring in RINGS], tolerance=1e-4)


def test_rejects_oversized_atom_count_in_dcd_header(tmp_path):
    content = write_trajectory(tmp_path / "t.dcd").read_bytes()
    claim, oversized = (np.array([4, atoms, 4], "<i4").tobytes() for atoms in (60, 400_000_000))
    with pytest.raises(SimkitError, match=r"400000000 atoms|cut short"):
        simkit.load(
            write_text_file(tmp_path / "oversized.dcd", content.replace(claim, oversized)),
            beads=100,
        )
