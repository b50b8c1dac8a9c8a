"""Primitive paths on one thread: against the output of Z1+, by size, and beside LAMMPS.

LAMMPS runs the usual primitive-path analysis by dynamics on the same melt: fixed ends, no
repulsion within a chain, and cooling. It stops when the mean path length has converged.
"""

import resource
import sys
import tempfile
import time
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from timing import REFERENCE_DIRECTORY, measure_min_time

import simkit

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers.z1_paths import read_z1_paths

MELT = REFERENCE_DIRECTORY / "entanglements" / "melt_100x200"
STEPS_PER_CHECK = 500
# LAMMPS stops when the mean path length changes by less than this fraction between two checks.
LENGTH_TOLERANCE = 5e-4
LAMMPS_SCRIPT = """
units lj
atom_style angle
read_data {data}
mass * 1
special_bonds fene
bond_style fene
bond_coeff * 30 1.5 0 0
pair_style lj/cut $(2^(1/6))
pair_coeff * * 1 1
neighbor 0.4 bin
neigh_modify delay 0 exclude molecule/intra all
comm_modify cutoff 2
group ends id {ends}
group inner subtract all ends
timestep 0.006
fix move inner nve
fix bath inner langevin 0.001 0.001 0.05 1
run 1000
fix bath inner langevin 0.001 0.001 2 1
"""


def compare_with_z1plus(frame: simkit.Frame) -> None:
    rng = np.random.default_rng(0)
    for self_entanglement, suffix in ((False, ""), (True, ".self")):
        lengths, kinks = read_z1_paths(f"{MELT}{suffix}.paths.dat")
        job = partial(simkit.find_primitive_paths, self_entanglement=self_entanglement)
        chains = job(frame).chains
        means = chains[["path_length", "kinks"]].mean().to_numpy()
        seconds = measure_min_time(partial(job, frame), 7)
        print(
            f"self-entanglement {self_entanglement}: {seconds:.3f} s; "
            f"Lpp {means[0]:.3f} (Z1+ {lengths.mean():.3f}), "
            f"Z {means[1]:.2f} ({kinks.mean():.2f}), "
            f"correlation {np.corrcoef(chains['path_length'], lengths)[0, 1]:.3f}"
        )
        orders = [rng.permutation(len(lengths)) for _ in range(20)]
        copies = [simkit.Frame([], frame.box, linear=np.array(frame.linear)[k]) for k in orders]
        ratios = [job(copy).chains[["path_length", "kinks"]].mean() for copy in copies]
        ratios = np.array(ratios) / [lengths.mean(), kinks.mean()]
        print(f"  20 renumberings, over Z1+: {ratios.mean(0).round(4)} ± {ratios.std(0).round(4)}")


def benchmark_scaling(frame: simkit.Frame) -> None:
    for copies in ((1, 1, 1), (2, 2, 1), (4, 2, 2), (5, 5, 2)):
        images = list(product(*map(range, copies)))
        chains = [chain + shift for shift in frame.compute_shifts(images) for chain in frame.linear]
        tiled = simkit.Frame([], frame.box.vectors * np.c_[list(copies)], linear=chains)
        seconds = measure_min_time(partial(simkit.find_primitive_paths, tiled), 1)
        bead_count = len(tiled.positions)
        print(f"{bead_count:,} beads: {seconds:.2f} s, {1e6 * seconds / bead_count:.2f} µs a bead")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"peak memory of this process: {peak:.0f} MiB")


def compare_with_lammps(frame: simkit.Frame) -> None:
    lammps, ends = simkit.open_lammps(), np.r_[frame.offsets[:-1] + 1, frame.offsets[1:]]
    with tempfile.TemporaryDirectory() as directory:
        simkit.write_data(data := Path(directory, "melt.data"), frame)
        start = time.process_time()
        lammps.commands_string(LAMMPS_SCRIPT.format(data=data, ends=" ".join(map(str, ends))))
    previous, length = np.inf, frame.bond_lengths.sum() / len(frame.linear)
    while abs(previous - length) > LENGTH_TOLERANCE * length:
        lammps.command(f"run {STEPS_PER_CHECK}")
        positions = np.reshape(lammps.gather_atoms("x", 1, 3), (-1, 3))
        bonds = frame.box.apply_minimum_image(np.diff(positions[frame.bonds], axis=1))
        previous, length = length, np.linalg.norm(bonds, axis=2).sum() / len(frame.linear)
    peer_seconds = time.process_time() - start
    seconds = measure_min_time(partial(simkit.find_primitive_paths, frame), 7)
    ratio = simkit.find_primitive_paths(frame).chains["path_length"].mean() / length
    print(
        f"LAMMPS: {peer_seconds:.1f} s for {lammps.extract_global('ntimestep'):,} steps, "
        f"{peer_seconds / seconds:.0f} times as long; Lpp {length:.2f}, ratio {ratio:.3f}"
    )


if __name__ == "__main__":
    melt = simkit.load(f"{MELT}.dump.gz", linear=True)[0]
    compare_with_z1plus(melt)
    benchmark_scaling(melt)
    compare_with_lammps(melt)
