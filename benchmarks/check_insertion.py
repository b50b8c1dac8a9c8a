"""Compare `simkit pairs` with the dynamics of the biased pair, at four values of r₀.

Each side's error comes from its independent units: the replicas of the dynamics, and the pool
groups of the insertion. The check fails if any difference exceeds four standard errors.

    python benchmarks/check_insertion.py [--replicas 32] [--frames 30] [--samples 5000]
"""

import argparse
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

import simkit
from simkit.ml.threading.labels import label_isolated_pairs
from simkit.parallel import map_in_threads

BEADS, BIAS_K, SEPARATIONS = 100, 2.5, (1.0, 3.0, 5.0, 7.0)
DEPTH_EDGES = (0, 1, 3, 10, 25, 50)
MAX_Z_SCORE = 4.0
_STEPS_PER_FRAME, _EQUILIBRATION_STEPS = 2_500, 25_000


def label_positions(positions: np.ndarray, units: np.ndarray, separation: float) -> pd.DataFrame:
    blocks = np.array_split(positions, 1 + len(positions) // 500)
    tables = map_in_threads(lambda block: label_isolated_pairs(block, 1).table, blocks)
    return pd.concat(tables, ignore_index=True).assign(unit=units, separation=separation)


def run_dynamics(separation: float, replica_count: int, frame_count: int) -> pd.DataFrame:
    """Simulate independent pairs in one box, and return their labels in the order of replicas."""
    config = {
        "system": {"kind": "pair", "separation": separation, "pairs": replica_count},
        "model": {"timestep": 0.01, "friction": 0.1},
        "stages": {
            "equilibration": _EQUILIBRATION_STEPS,
            "production": _STEPS_PER_FRAME * (frame_count - 1),
        },
        "observe": {"trajectory": _STEPS_PER_FRAME},
        "guards": {"every": 10 * _STEPS_PER_FRAME},
        "seed": round(separation),
    }
    with tempfile.TemporaryDirectory() as directory:
        frames = simkit.load(simkit.run(config, Path(directory, "run")).path)
        positions = np.array([frame.positions.reshape(-1, 2, BEADS, 3) for frame in frames])
    units = np.arange(replica_count).repeat(len(positions))
    return label_positions(positions.swapaxes(0, 1).reshape(-1, 2, BEADS, 3), units, separation)


def estimate_observables(table: pd.DataFrame) -> pd.DataFrame:
    """Estimate the `value` and the standard `error` of each observable's mean."""
    values = table[["threaded", "depth", "rg", "distance"]].astype(float)
    for low, high in pairwise(DEPTH_EDGES):
        values[f"P({low} < depth ≤ {high})"] = table["depth"].between(low, high, "right") * 1.0
    residuals = (values - values.mean()).groupby(table["unit"]).sum()
    error = np.sqrt(residuals.var() * len(residuals)) / len(values)
    return pd.DataFrame({"value": values.mean(), "error": error})


def compare_estimates(dynamics: pd.DataFrame, insertion: pd.DataFrame) -> pd.DataFrame:
    table = pd.concat([dynamics, insertion], axis=1)
    table.columns = ["dynamics", "dynamics_error", "insertion", "insertion_error"]
    error = np.hypot(table["dynamics_error"], table["insertion_error"])
    return table.assign(z=(table["insertion"] - table["dynamics"]) / error)


def compare_potentials(dynamics: pd.DataFrame, samples: simkit.PairSamples) -> pd.DataFrame:
    """Compare MBAR's potential with the acceptance rate's, both from MBAR's reference bin."""
    mbar = simkit.unbias(dynamics.assign(bias_k=BIAS_K)).set_index("distance")
    mbar = mbar.query("samples >= 100")[["potential", "potential_error"]]
    direct = samples.compute_potential()
    interpolated = pd.DataFrame(
        {name: np.interp(mbar.index, direct["distance"], direct[name]) for name in mbar}, mbar.index
    )
    reference = interpolated.loc[mbar["potential"].abs().idxmin()].copy()
    interpolated["potential"] -= reference["potential"]
    interpolated["potential_error"] = np.hypot(interpolated["potential_error"], reference.iloc[1])
    return compare_estimates(mbar, interpolated).drop(reference.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicas", type=int, default=32)
    parser.add_argument("--frames", type=int, default=30)
    parser.add_argument("--samples", type=int, default=5000)
    options = parser.parse_args()
    samples = simkit.sample_pairs(BEADS, SEPARATIONS, options.samples, bias_k=BIAS_K)
    print(
        f"{samples}, from {samples.settings['pool_size']:,} rings by {samples.settings['engine']}"
    )
    comparisons, runs = {}, []
    for separation in SEPARATIONS:
        runs.append(run_dynamics(separation, options.replicas, options.frames))
        window = samples[np.flatnonzero(samples.separation == separation)]
        inserted = label_positions(window.positions, window.pool_group, separation)
        estimates = estimate_observables(runs[-1]), estimate_observables(inserted)
        comparisons[f"r₀ = {separation:g}"] = compare_estimates(*estimates)
    comparisons["potential at r"] = compare_potentials(pd.concat(runs), samples)
    table = pd.concat(comparisons)
    print(table.to_string(float_format="{:.4f}".format))
    rms, maximum = np.sqrt((table["z"] ** 2).mean()), table["z"].abs().max(skipna=False)
    print(f"{len(table)} comparisons: root mean square z {rms:.2f}, maximum |z| {maximum:.2f}")
    sys.exit(0 if maximum < MAX_Z_SCORE else "insertion and dynamics disagree")


if __name__ == "__main__":
    main()
