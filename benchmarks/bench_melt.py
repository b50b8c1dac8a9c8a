"""Lattice melts: CPU time, agreement with the reference melt, drift and calibration.

    python benchmarks/bench_melt.py                  # 200 x 200, beside the reference melt
    python benchmarks/bench_melt.py --rings 64 --beads 1600 --relax 0    # is Rg² still drifting?
    python benchmarks/bench_melt.py --calibrate 0.85:0 0.85:3 0.5:1.5    # density:stiffness

The reference melt is Halverson et al.'s, from ESPResSo++'s benchmarks. The calibration compares the
lattice's Rg² for rings of 50 with that of dynamics several times longer than they take to relax.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import REFERENCE_DIRECTORY

import simkit
from simkit import runs
from simkit.frame import Frame
from simkit.io.lammps_write import write_data
from simkit.runs.melt import RELAX_TIME, equilibrated_melt
from simkit.topology.surfaces.threading import analyse_threading


def compute_squared_radii(frame: Frame) -> np.ndarray:
    return np.var(frame.rings, axis=1).sum(axis=1)


def print_statistics(label: str, frame: Frame) -> None:
    result, rg2 = analyse_threading(frame, threads=1), compute_squared_radii(frame)
    print(
        f"{label}: Rg² {rg2.mean():.1f} ± {rg2.std() / len(rg2) ** 0.5:.1f}, "
        f"threadings per ring {len(result.threadings) / frame.ring_count:.2f}, "
        f"area per bead {result.areas['area'].sum() / len(frame.positions):.3f}"
    )


def compare_with_dynamics(density: float, stiffness: float) -> None:
    melt = equilibrated_melt(
        40, 50, density=density, stiffness=stiffness, sweeps=20_000, relax_time=0
    )
    with tempfile.TemporaryDirectory() as temporary_directory:
        write_data(start := Path(temporary_directory, "start.data"), melt.frame)
        config = {
            "system": {"kind": "data", "file": str(start)},
            "model": {"bending": stiffness, "timestep": 0.01},
            "stages": {"equilibration": 20_000, "production": 80_000},
            "observe": {"trajectory": 1000},
            "guards": {"every": 20_000},
            "seed": 0,
        }
        frames = runs.run(config, Path(temporary_directory, "run"), threads=1).frames
        rings = np.mean([compute_squared_radii(frame) for frame in frames], axis=0)
    lattice, dynamics = melt.sizes[100:].mean(), rings.mean()
    print(
        f"density {density}, stiffness {stiffness}: lattice {lattice:.2f}, dynamics {dynamics:.2f} "
        f"± {rings.std() / len(rings) ** 0.5:.2f}, difference {lattice / dynamics - 1:+.1%}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rings", type=int, default=200)
    parser.add_argument("--beads", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--relax", type=float, default=RELAX_TIME)
    parser.add_argument("--calibrate", nargs="+")
    parser.add_argument("--save")
    options = parser.parse_args()
    if options.calibrate:
        for state in options.calibrate:
            compare_with_dynamics(*map(float, state.split(":")))
        return

    equilibrated_melt(30, 10, sweeps=200, relax_time=0.1, threads=1)  # Compiles the kernels.
    start = time.process_time()
    melt = equilibrated_melt(
        options.rings, options.beads, seed=options.seed, relax_time=options.relax, threads=1
    )
    print(f"{options.rings} x {options.beads}: {time.process_time() - start:.0f} CPU s")
    print("Rg² by tenth of the lattice run:", melt.sizes.reshape(10, -1).mean(axis=1).round(1))
    print(f"drift between its last two quarters: {melt.drift:+.1%}")
    if options.save:
        write_data(options.save, melt.frame)
    print_statistics("simkit", melt.frame)
    for reference_file in REFERENCE_DIRECTORY.glob(f"melts/halverson_200x{options.beads}.data*"):
        print_statistics("reference melt", simkit.load(reference_file)[0])


if __name__ == "__main__":
    main()
