"""The biased pair's T, bond length, Rg and centre distance r, on LAMMPS and on OpenMM.

    python benchmarks/check_engines_agree.py [TAU]

OpenMM runs four pairs in one context, and LAMMPS one pair for as long as all four.
"""

import sys
import tempfile

import numpy as np
from scipy import stats

from simkit.runs import run

STEPS_PER_TAU = 100
# The correlation time of r is about 20 τ, and that of Rg about 200 τ.
SAMPLE_TAU = 50
BLOCK_COUNT = 16


def collect_samples(engine: str, pairs: int, tau: int) -> dict[str, np.ndarray]:
    config = {
        "system": {"kind": "pair", "separation": 5, "pairs": pairs},
        "model": {"timestep": 1 / STEPS_PER_TAU},
        "stages": {"equilibration": 1000 * STEPS_PER_TAU, "production": tau * STEPS_PER_TAU},
        "observe": {"shape": SAMPLE_TAU * STEPS_PER_TAU, "thermo": 10 * STEPS_PER_TAU},
        "engine": engine,
        "seed": 1,
    }
    with tempfile.TemporaryDirectory() as scratch:
        directory = run(config, scratch, threads=1)
        shape, thermo = (
            directory.table("shape").sort_values(["ring", "step"]),
            directory.table("thermo"),
        )
    centres = shape[["x", "y", "z"]].to_numpy().reshape(pairs, 2, -1, 3)
    r = np.linalg.norm(centres[:, 0] - centres[:, 1], axis=2).ravel()
    return {
        "T": thermo["temperature"].to_numpy(),
        "bond": thermo["bond_length"].to_numpy(),
        "Rg": shape["rg"].to_numpy().reshape(pairs, 2, -1).mean(axis=1).ravel(),
        "r": r,
        "(r - r0)²": (r - 5) ** 2,
    }


def compute_mean_and_error(series: np.ndarray) -> tuple[float, float]:
    return series.mean(), stats.sem([block.mean() for block in np.array_split(series, BLOCK_COUNT)])


if __name__ == "__main__":
    tau = int(sys.argv[1]) if len(sys.argv) > 1 else 4000
    lammps, openmm = collect_samples("lammps", 1, 4 * tau), collect_samples("openmm", 4, tau)
    print(f"{'':10} {'LAMMPS':>18} {'OpenMM':>18}  difference")
    for name in lammps:
        (a, da), (b, db) = (
            compute_mean_and_error(lammps[name]),
            compute_mean_and_error(openmm[name]),
        )
        sigmas = (a - b) / np.hypot(da, db)
        print(f"{name:10} {a:9.4f} ± {da:.4f} {b:9.4f} ± {db:.4f}  {sigmas:+.1f} σ")
    test = stats.ks_2samp(lammps["r"], openmm["r"])
    print(f"distribution of r: Kolmogorov-Smirnov p = {test.pvalue:.2f}")
