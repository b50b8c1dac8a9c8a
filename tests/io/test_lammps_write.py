import numpy as np
import pytest

import simkit
from helpers.trajectory_files import (
    assert_same_chains,
    make_rod,
    make_wavy_ring,
    run_lammps,
)
from simkit import Box, Frame
from simkit.io.lammps_write import write_data

pytestmark = pytest.mark.filterwarnings("ignore:::MDAnalysis", "error::simkit.SimkitWarning")

RINGS = [make_wavy_ring(1, 30, (19, 41, -1)), make_wavy_ring(2, 40, (5, 5, 5))]
TILTED = [[20, 0, 0], [-4, 21, 0], [3, 5, 22]]


@pytest.mark.parametrize("cell", [None, 20, TILTED, [[20, 1, 2], [-3, 20, 1], [2, 4, 20]]])
def test_round_trip_keeps_every_digit(tmp_path, cell):
    frame = Frame(RINGS, cell and Box(cell, -2.5), ids=[7, 3], step=12, linear=[make_rod()])
    write_data(tmp_path / "out.data.gz", frame)
    (again,) = simkit.load(tmp_path / "out.data.gz")
    assert (again.chain_ids.tolist(), again.ring_count, again.step) == ([7, 3, 8], 2, 12)
    np.testing.assert_allclose(again.positions, frame.positions, rtol=0, atol=1e-13)


def test_round_trip_through_lammps(tmp_path, lmp_program):
    write_data(tmp_path / "in.data", Frame(RINGS, Box(TILTED, -2.5), linear=[make_rod()]))
    script = """atom_style angle
        read_data in.data
        write_dump all custom out.dump id xs ys zs ix iy iz modify format float %20.15g
        """
    run_lammps(lmp_program, script, tmp_path)
    assert "88 angles" in (tmp_path / "log.lammps").read_text()
    (frame,) = simkit.load(tmp_path / "out.dump", top=tmp_path / "in.data")
    assert_same_chains(frame.chains, [*RINGS, make_rod()], tolerance=1e-11)
