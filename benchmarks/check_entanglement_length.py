"""The entanglement length of a linear Kremer-Grest melt at K_bend = 1.5, beside the published 28.

The melt starts from ideal chains, which rigid moves pack to an even density. LAMMPS then turns on
the repulsion slowly, and runs dynamics with bond swaps. It takes about a quarter of an hour.
"""

import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

import simkit

CHAIN_COUNT, BEAD_COUNT, SEED = 40, 200, 1
# Frames are 50 τ apart. The first ones are discarded.
DISCARDED_FRAME_COUNT, FRAME_COUNT = 30, 60
BOND_LENGTH, DENSITY, BENDING = 0.964, 0.85, 1.5
# The mean cosine between consecutive bonds of the starting chains: a characteristic ratio of 2.8.
MEAN_COSINE = 0.474
SETUP_SCRIPT = """
units lj
atom_style angle
read_data {data} extra/bond/per/atom 2 extra/angle/per/atom 3
mass * 1
# Bonds swap only between beads with equal molecule ids, which keeps the chain lengths equal.
variable index atom (id-1)%{bead_count}
variable label atom 1+({bead_count}-1-abs(2*v_index-{bead_count}+1))/2
set group all mol v_label
special_bonds fene
bond_style fene
bond_coeff * 30 1.5 1 1
angle_style cosine
angle_coeff * {bending}
pair_style soft 1.0
pair_coeff * * 0
neighbor 0.4 bin
neigh_modify every 1 delay 0
comm_modify cutoff 2.6
velocity all create 1 {seed}
timestep 0.01
fix move all nve
fix bath all langevin 1 1 2 {seed} zero yes
variable strength equal 2*60^ramp(0,1)
fix push all adapt 10 pair soft a * * v_strength
run 5000
unfix push
pair_style lj/cut $(2^(1/6))
pair_modify shift yes
pair_coeff * * 1 1
unfix move
fix move all nve/limit 0.05
run 300
unfix move
fix move all nve
fix bath all langevin 1 1 10 {seed} zero yes
fix swap all bond/swap 20 1.0 1.3 {seed}
"""


def draw_ideal_chains(chain_count: int, bead_count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw freely rotating chains, shape (chains, beads, 3)."""
    bond = rng.normal(size=(chain_count, 3))
    bonds = [bond / np.linalg.norm(bond, axis=1, keepdims=True)]
    for _ in range(bead_count - 1):
        side = np.cross(bonds[-1], rng.normal(size=(chain_count, 3)))
        side /= np.linalg.norm(side, axis=1, keepdims=True)
        bonds.append(MEAN_COSINE * bonds[-1] + np.sqrt(1 - MEAN_COSINE**2) * side)
    return BOND_LENGTH * np.cumsum(np.stack(bonds, axis=1), axis=1)


def pack_chains(chains: np.ndarray, side: float, rng: np.random.Generator) -> None:
    """Translate and rotate the rigid chains in place, so that the density becomes even."""
    cells = round(side / 2.8)

    def count_beads(chain: np.ndarray) -> np.ndarray:
        index = (chain * cells / side % cells).astype(int) @ [1, cells, cells**2]
        return np.bincount(index, minlength=cells**3)

    chains += rng.uniform(0, side, (len(chains), 1, 3))
    total = count_beads(chains.reshape(-1, 3))
    for k in rng.integers(len(chains), size=600 * len(chains)):
        centre, amplitude = chains[k].mean(axis=0), 10 ** rng.uniform(-1.3, 0.3)
        rotation = Rotation.from_rotvec(rng.normal(0, amplitude, 3))
        trial = rotation.apply(chains[k] - centre) + centre + rng.normal(0, 4 * amplitude, 3)
        changed = total - count_beads(chains[k]) + count_beads(trial)
        if changed @ changed < total @ total:
            chains[k], total = trial, changed


def trace_chains(lammps: Any, side: float) -> np.ndarray:
    """Follow the present bonds from end to end, and return the unwrapped chains."""
    positions = np.array(lammps.gather_atoms("x", 1, 3)).reshape(-1, 3)
    neighbours = [[] for _ in positions]
    for _, a, b in lammps.numpy.gather_bonds() - 1:
        neighbours[a].append(b)
        neighbours[b].append(a)
    chains = []
    for start in (k for k, bonded in enumerate(neighbours) if len(bonded) == 1):
        chain = [start, neighbours[start][0]]
        while len(neighbours[chain[-1]]) == 2:
            chain.append(sum(neighbours[chain[-1]]) - chain[-2])
        if start < chain[-1]:
            chains.append(chain)
    return np.unwrap(positions[np.array(chains)], period=side, axis=1)


def sample_melt() -> Iterator[simkit.Frame]:
    """Prepare the melt, and then yield a frame every 50 τ."""
    rng, side = np.random.default_rng(SEED), (CHAIN_COUNT * BEAD_COUNT / DENSITY) ** (1 / 3)
    chains = draw_ideal_chains(CHAIN_COUNT, BEAD_COUNT, rng)
    pack_chains(chains, side, rng)
    lammps = simkit.open_lammps()
    with tempfile.TemporaryDirectory() as directory:
        data = Path(directory, "start.data")
        simkit.write_data(data, simkit.Frame([], side, linear=chains))
        values = {"data": data, "bead_count": BEAD_COUNT, "bending": BENDING, "seed": SEED}
        lammps.commands_string(SETUP_SCRIPT.format(**values))
    while True:
        lammps.command("run 5000")
        yield simkit.Frame([], side, linear=trace_chains(lammps, side))


def report_entanglement_length(frames: list[simkit.Frame]) -> None:
    chains = np.array([frame.linear for frame in frames])
    for separation in (10, 20, 50, 100, BEAD_COUNT - 1):
        squares = np.square(chains[:, :, separation:] - chains[:, :, :-separation]).sum(axis=-1)
        ratio = squares.mean() / separation / BOND_LENGTH**2
        print(f"R²(s) / (s b²) at s = {separation}: {ratio:.2f}")
    for self_entanglement in (False, True):
        table = simkit.analyse(frames, simkit.EntanglementObserver(self_entanglement))
        print(f"self-entanglement {self_entanglement}:")
        print(simkit.summarise_entanglements(table["entanglements"]).to_string(index=False))


if __name__ == "__main__":
    report_entanglement_length(list(islice(sample_melt(), DISCARDED_FRAME_COUNT, FRAME_COUNT)))
