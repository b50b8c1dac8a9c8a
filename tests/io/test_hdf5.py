import h5py
import numpy as np
import pytest

import simkit
from helpers.trajectory_files import (
    assert_same_chains,
    format_data_file,
    list_bonds,
    make_wavy_ring,
    run_lammps,
    write_text_file,
)
from simkit import SimkitError

pytestmark = pytest.mark.filterwarnings("ignore:::MDAnalysis", "error::simkit.SimkitWarning")

RINGS = [make_wavy_ring(1, 30, (19, 41, -1)), make_wavy_ring(2, 30, (5, 5, 5))]


def test_reads_h5md_from_lammps(tmp_path, lmp_program):
    with simkit.open_lammps() as lammps:
        if not lammps.has_style("dump", "h5md"):
            pytest.skip("this LAMMPS has no H5MD package")
    top = write_text_file(tmp_path / "top.data", format_data_file(RINGS))
    script = """atom_style bond
        read_data top.data
        bond_style zero
        bond_coeff 1
        comm_modify cutoff 3
        dump 1 all h5md 5 out.h5 position image species
        run 10
        """
    run_lammps(lmp_program, script, tmp_path)
    frames = simkit.load(tmp_path / "out.h5", top)
    assert [(frame.step, frame.is_continuous) for frame in frames] == [
        (k, True) for k in (0, 5, 10)
    ]
    assert_same_chains(frames[2].rings, RINGS)
    assert simkit.load(tmp_path / "out.h5", beads=30, select="type 1")[0].ring_count == 2


def test_reads_h5md_with_ids_bonds_and_fixed_box(tmp_path):
    orders = [np.random.default_rng(k).permutation(60) for k in range(2)]
    with h5py.File(tmp_path / "a.h5md", "w") as file:
        group = file.create_group("particles/polymer")
        group["position/value"] = [np.vstack(RINGS)[order] % [20, 21, 1e9] for order in orders]
        group["position/value"][..., 2] = [np.vstack(RINGS)[order, 2] for order in orders]
        group["id/value"], group["box/edges"] = np.add(orders, 100), [20.0, 21.0, 22.0]
        group["position/step"] = group["id/step"] = 50
        group["box"].attrs["boundary"] = ["periodic", "periodic", "none"]
        file["connectivity/bonds"] = np.add(list_bonds(0, 30) + list_bonds(30, 60), 100)
    frame = simkit.load(tmp_path / "a.h5md")[1]
    assert (frame.step, frame.box.periodic.tolist()) == (50, [True, True, False])
    assert_same_chains(frame.rings, RINGS, frame.box)


def test_reads_polychrom_blocks_with_chains_and_box(tmp_path):
    for start in (0, 9):
        with h5py.File(tmp_path / f"blocks_{start}-{start + 8}.h5", "w") as file:
            for block in range(start, start + 9):
                file[f"{block}/pos"] = np.vstack(RINGS) + block
                file[str(block)].attrs["time"] = block / 2
    frames = simkit.load(tmp_path / "blocks_*.h5", beads=30)
    assert [frame.time for frame in frames] == [k / 2 for k in range(18)]
    with h5py.File(tmp_path / "forcekit_polymer_chains_0.h5", "w") as file:
        file["chains"] = [[0, 30, 1], [30, 60, 0]]
    with h5py.File(tmp_path / "initArgs_0.h5", "w") as file:
        file["PBCbox"] = [20, 20, 25]
    frame = simkit.load(tmp_path / "blocks_*.h5")[10]
    assert (frame.ring_count, frame.box.lengths.tolist()) == (1, [20, 20, 25])
    assert_same_chains(frame.chains, [ring + 10 for ring in RINGS])
    with pytest.raises(SimkitError, match="reads only H5MD and polychrom"):
        simkit.load(tmp_path / "initArgs_0.h5")
