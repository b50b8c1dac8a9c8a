"""The CPU time of labelled biased pairs by insertion, beside the dynamics of the pair.

The pairs have 100 beads and the threading paper's 40 values of r₀. The default is a tenth of the
paper's 500,000 pairs with a tenth of their pool, so that the costs per pair are the same.

    python benchmarks/bench_pairs.py [--pairs 500000]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

import simkit
from simkit.ml.threading.dataset import write_dataset
from simkit.ml.threading.labelling import make_pair_dataset
from simkit.ml.threading.pairs import Pairs

PAPER_PAIR_COUNT, PAPER_POOL_SIZE = 500_000, 9_900
SEPARATIONS = np.linspace(0, 25, 40)
# At the friction 0.1, labels this many steps apart have a correlation of about 0.2.
_STEPS_PER_INDEPENDENT_PAIR = 5_000


def make_labelled_pairs(
    directory: Path, beads: int, pair_count: int, pool_size: int
) -> tuple[Pairs, dict[str, float]]:
    """Sample, label and write pairs; return them with the CPU clock at the end of each stage."""
    clock = {"start": time.process_time()}
    simkit.sample_pairs(
        beads,
        SEPARATIONS,
        pair_count // len(SEPARATIONS),
        pool_size=pool_size,
        output=directory / "samples.npz",
        progress=lambda _, stage: clock.update({stage: time.process_time()}),
    )
    clock["insertion"] = time.process_time()
    pairs = make_pair_dataset(sample_files=[directory / "samples.npz"])
    write_dataset(directory / "dataset.npz", pairs)
    return pairs, clock | {"labelling": time.process_time()}


def measure_dynamics_seconds(directory: Path, frame_count: int = 40) -> float:
    """Measure the CPU time of the dynamics between two nearly independent pairs."""
    config = {
        "system": {"kind": "pair", "separation": 4},
        "model": {"timestep": 0.01, "friction": 0.1},
        "stages": {"equilibration": 0, "production": frame_count * _STEPS_PER_INDEPENDENT_PAIR},
        "observe": {"trajectory": _STEPS_PER_INDEPENDENT_PAIR},
        "seed": 0,
    }
    start = time.process_time()
    simkit.run(config, directory / "run")
    return (time.process_time() - start) / frame_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=PAPER_PAIR_COUNT // 10)
    pair_count = parser.parse_args().pairs
    pool_size = max(20, PAPER_POOL_SIZE * pair_count // PAPER_PAIR_COUNT)
    with tempfile.TemporaryDirectory() as directory:
        make_labelled_pairs(Path(directory), 12, 400, 20)  # Compiles the kernels.
        pairs, clock = make_labelled_pairs(Path(directory), 100, pair_count, pool_size)
        dynamics = measure_dynamics_seconds(Path(directory))
    threaded = pairs.columns["threaded"].sum()
    print(f"{len(pairs):,} pairs, {threaded:,} threaded, from a pool of {pool_size:,} rings")
    seconds = dict(zip(list(clock)[1:], np.diff(list(clock.values())), strict=True))
    seconds |= {"total": sum(seconds.values()), "dynamics alone": dynamics * len(pairs)}
    print(f"{'':16}{'CPU s':>9}{'ms a pair':>11}{'minutes for 500,000':>21}")
    for stage, value in seconds.items():
        per_pair = value / len(pairs)
        minutes = per_pair * PAPER_PAIR_COUNT / 60
        print(f"{stage:16}{value:9.1f}{1000 * per_pair:11.3f}{minutes:21.1f}")


if __name__ == "__main__":
    main()
