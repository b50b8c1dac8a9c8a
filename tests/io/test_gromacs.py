import shutil
import subprocess

import numpy as np
import pytest

import simkit
from helpers.trajectory_files import (
    assert_same_chains,
    format_gro,
    format_rows,
    list_bonds,
    make_wavy_ring,
    write_text_file,
)
from simkit import SimkitError, SimkitWarning

pytestmark = pytest.mark.filterwarnings("ignore:::MDAnalysis", "error::simkit.SimkitWarning")

RINGS = [make_wavy_ring(k, 60, (10, 10, 4 + 5 * k)) for k in range(2)]
TOPOLOGY = (
    '; A title\n#include "absent.ff/forcefield.itp"\n#include "ring.itp"\n'
    '#include "absent.ff/spc.itp"\n[ system ]\nrings\n[ molecules ]\n'
)
MOLECULE = (
    "[ moleculetype ]\nRING 1\n[ atoms ]\n"
    + format_rows([k + 1, "C", k // 10 + 1, "MON", "C", k + 1, 0, 12] for k in range(60))
    + "[bonds]\n"
    + format_rows([a + 1, b + 1, 1, 1.0, 100, "; a bond"] for a, b in list_bonds(0, 60, False))
    + "5 30 6 1.0 100\n#ifdef CROSSLINK\n1 20 1\n#endif\n[ constraints ]\n60 1 1 1.0\n"
)


def format_rings(residue_size, shift=0.0, solvent_count=0, **options):
    points = np.vstack([*RINGS, np.ones((solvent_count, 3))]) + shift
    numbers = np.arange(len(points)) // residue_size + 1
    return format_gro(points, ["C"] * len(points), ["MON"] * len(points), numbers, **options)


def test_reads_every_frame_with_step_and_triclinic_box(tmp_path):
    box = "30 31 32 0 0 3 0 4 5"
    text = "".join(format_rings(60, k, box=box, title=f"t= {k}.0 step= {50 * k}") for k in range(3))
    frames = simkit.load(write_text_file(tmp_path / "a.gro", text))
    assert [frame.step for frame in frames] == [0, 50, 100]
    assert frames[2].box.vectors.tolist() == [[30, 0, 0], [3, 31, 0], [4, 5, 32]]
    assert_same_chains(frames[2].rings, [ring + 2 for ring in RINGS], tolerance=1e-3)


@pytest.mark.parametrize("residue_size", [1, 6, 20])
def test_residues_are_not_molecules(tmp_path, residue_size):
    path = write_text_file(tmp_path / "a.gro", format_rings(residue_size))
    with pytest.raises(SimkitError, match="`beads=`"):
        simkit.load(path)
    assert_same_chains(simkit.load(path, beads=60)[0].rings, RINGS, tolerance=1e-3)


def test_topology_needs_no_force_field(tmp_path):
    write_text_file(tmp_path / "ring.itp", MOLECULE)
    path = write_text_file(tmp_path / "a.gro", format_rings(10, solvent_count=6))
    top = write_text_file(tmp_path / "a.top", TOPOLOGY + "RING 2\nSOL 2\n")
    with pytest.warns(SimkitWarning, match="left out the molecules SOL"):
        assert_same_chains(simkit.load(path, top)[0].rings, RINGS, tolerance=1e-3)
    top = write_text_file(tmp_path / "b.top", TOPOLOGY + "SOL 2\nRING 2\n")
    with pytest.raises(SimkitError, match=r"SOL is not defined.*GMXLIB"):
        simkit.load(path, top)


@pytest.mark.skipif(not shutil.which("gmx"), reason="GROMACS is not installed")
def test_reads_coordinates_from_gromacs(tmp_path):
    write_text_file(tmp_path / "in.gro", format_rings(10) + format_rings(10, 1.0))
    write_text_file(tmp_path / "ring.itp", MOLECULE)
    top = write_text_file(tmp_path / "a.top", TOPOLOGY + "RING 2\n")
    for name in ("out.gro", "out.xtc", "out.trr"):
        command = ["gmx", "trjconv", "-f", "in.gro", "-s", "in.gro", "-o", name]
        subprocess.run(command, input=b"0\n", cwd=tmp_path, check=True, capture_output=True)
        frames = simkit.load(tmp_path / name, top)
        assert_same_chains(frames[1].rings, [ring + 1 for ring in RINGS], tolerance=2e-3)
