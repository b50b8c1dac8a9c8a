"""Knot identification and cores on one thread, beside pythonknot 0.2.0 and topoly 1.2.1.

    python benchmarks/bench_knots.py

simkit's caches of named diagrams are emptied before every repeat.
"""

import os
from collections.abc import Callable
from functools import partial

os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
from peers import (
    identify_knots_with_pythonknot,
    identify_knots_with_topoly,
    locate_cores_with_pythonknot,
    measure_peer_time,
)
from timing import REFERENCE_DIRECTORY, measure_min_time

from simkit import identify_knot, identify_knots
from simkit.arrays import Floats
from simkit.topology.knots import identify, knot_core, knot_fingerprint, naming

Job = Callable[[Floats], object]


def time_simkit(job: Job, curves: Floats, repeats: int) -> float:
    def run_uncached() -> None:
        identify.identify_gauss_code.cache_clear()
        naming.identify_factor.cache_clear()
        job(curves)

    return measure_min_time(run_uncached, repeats) / len(curves)


def compare_with_peers(
    label: str, job: Job, curves: Floats, peers: list[tuple[Job, int]] | None = None
) -> None:
    """Time `job` and each peer. `peers` pairs a peer with the number of curves to give it."""
    repeats = 9 if curves.shape[1] <= 100 else 1
    simkit_time = time_simkit(job, curves, repeats)
    print(f"{label:42}{1e3 * simkit_time:9.3f} ms", flush=True)
    for peer, count in peers or []:
        name = peer.__name__.split("_")[0]
        subset = curves[:count]
        peer_seconds = measure_peer_time(
            partial(peer, subset), 1 + (repeats if peer is identify_knots_with_pythonknot else 1)
        )
        if isinstance(peer_seconds, str):
            print(f"    {name:38}{peer_seconds}")
        else:
            peer_seconds /= len(subset)
            ratio = peer_seconds / time_simkit(job, subset, repeats)
            print(f"    {name:38}{1e3 * peer_seconds:9.3f} ms, {ratio:.1f} times simkit's time")


def make_confined_walks(count: int, steps: int, radius: float) -> Floats:
    """Generate walks of unit steps that stay inside a sphere."""
    rng, walks = np.random.default_rng(0), np.zeros((count, steps, 3))
    for walk in walks:
        for index in range(1, steps):
            trials = rng.normal(size=(50, 3))
            trials = walk[index - 1] + trials / np.linalg.norm(trials, axis=1, keepdims=True)
            walk[index] = trials[np.argmax(np.linalg.norm(trials, axis=1) < radius)]
    return walks


def main() -> None:
    with np.load(REFERENCE_DIRECTORY / "knots/random_polygons.npz") as file:
        short, long, longest = (file[f"n{n}"].astype(np.float64) for n in (100, 1000, 10000))

    def identify_batch(curves: Floats) -> object:
        return identify_knots(curves, threads=1)

    def apply_per_curve(function: Job) -> Job:
        return lambda curves: [function(curve) for curve in curves]

    compare_with_peers(
        "identify_knots, N = 100",
        identify_batch,
        short,
        [(identify_knots_with_pythonknot, 300), (identify_knots_with_topoly, 20)],
    )
    compare_with_peers(
        "identify_knots, N = 1,000",
        identify_batch,
        long,
        [(identify_knots_with_pythonknot, 50), (identify_knots_with_topoly, 1)],
    )
    compare_with_peers(
        "identify_knots, N = 10,000", identify_batch, longest, [(identify_knots_with_pythonknot, 1)]
    )
    compare_with_peers("identify_knot, N = 100", apply_per_curve(identify_knot), short)
    compare_with_peers("knot_fingerprint, N = 100", apply_per_curve(knot_fingerprint), short)
    for curves, count in ((short, 100), (long, 20)):
        knotted = curves[[knot.name != "0_1" for knot in identify_knots(curves)]][:count]
        label = f"knot_core, knotted rings of N = {curves.shape[1]:,}"
        compare_with_peers(
            label, apply_per_curve(knot_core), knotted, [(locate_cores_with_pythonknot, count)]
        )
    for radius in (6, 3):
        compare_with_peers(
            f"1,000 steps in a sphere of radius {radius}",
            identify_batch,
            make_confined_walks(3, 1000, radius),
        )


if __name__ == "__main__":
    main()
