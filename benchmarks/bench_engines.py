"""`simkit run` beside plain LAMMPS decks, and the cost of observing. CPU time on one thread.

    python benchmarks/bench_engines.py

A deck advances between the chunks of simkit's run, so that both see the same load on the machine.
simkit's time includes its guards, its checkpoints and its output, and both exclude setup.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

# The decks would otherwise be charged for idle OpenMP threads.
os.environ["OMP_NUM_THREADS"] = "1"

from timing import REFERENCE_DIRECTORY, measure_min_time

import simkit
from simkit.engines.lammps_library import open_lammps
from simkit.engines.openmm import find_gpu_platform
from simkit.io.lammps_write import write_data
from simkit.runs import run, simulate

DECK = '''
units lj
atom_style angle
special_bonds fene
read_data """{data}"""
pair_style lj/cut 1.122462
pair_modify shift yes
pair_coeff * * 1 1
bond_style fene
bond_coeff * 30 1.5 1 1
comm_modify cutoff 1.9
velocity all create 1 1
fix 1 all nve
fix 2 all langevin 1 1 1 1
{extra_commands}
run 0 post no
'''
BIAS = "group a molecule 1\ngroup b molecule 2\nfix 3 a spring couple b 2.5 0 0 0 5\n"
STIFF = "angle_style cosine\nangle_coeff * 1.5\ntimestep 0.01\n"
OBSERVERS = dict.fromkeys(("threading", "writhe", "knots"), 1000)
TUNINGS = [
    "neighbor 0.4 bin",
    "neighbor 0.3 bin\nneigh_modify binsize 1.43",
    "neighbor 0.4 bin\nneigh_modify binsize 1.53",
    "neighbor 0.5 bin\nneigh_modify binsize 1.63",
    "neighbor 0.4 bin\nneigh_modify binsize 1.53 delay 3\natom_modify sort 200 1.53",
]


def create_deck_runner(data: Path, extra_commands: str) -> Callable[[int], float]:
    """Return a function that runs a number of steps of the deck and returns their CPU time."""
    lmp = open_lammps()
    lmp.commands_string(DECK.format(data=data, extra_commands=extra_commands))

    def run_steps(steps: int) -> float:
        start = time.process_time()
        lmp.command(f"run {steps} pre no post no")
        return time.process_time() - start

    return run_steps


def compare_step_times(
    config: dict[str, Any], peer: Callable[[int], float], step_fraction: float = 1
) -> list[float]:
    """Return CPU seconds per step of simkit and of `peer`, which runs `step_fraction` as many."""
    samples: list[tuple[int, float]] = []
    peer_times, peer_steps = [], []

    def advance_peer(step: int, stage: str) -> None:
        if samples:
            peer_steps.append(round(step_fraction * (step - samples[-1][0])))
            peer_times.append(peer(peer_steps[-1]))
        samples.append((step, time.process_time()))

    with tempfile.TemporaryDirectory() as directory:
        run(config | {"engine": "lammps", "seed": 1}, directory, threads=1, progress=advance_peer)
        simkit_time = time.process_time() - samples[0][1] - sum(peer_times)
    return [simkit_time / (samples[-1][0] - samples[0][0]), sum(peer_times) / sum(peer_steps)]


def benchmark_pair(scratch: Path) -> None:
    system = {"kind": "pair", "separation": 5}
    coils = simulate({"system": system, "stages": {"equilibration": 100_000}})
    write_data(scratch / "pair.data", coils)
    config = {"system": system, "stages": {"equilibration": 0, "production": 400_000}}
    simkit_time, default = compare_step_times(
        config, create_deck_runner(scratch / "pair.data", BIAS), step_fraction=0.02
    )
    rate, default_rate = 200e-6 / simkit_time, 200e-6 / default
    print(f"pair: {rate:.1f} million bead-steps/s, a default deck {default_rate:.2f}")
    print(f"      {default / simkit_time:.1f} times faster (target: 15)")


def make_melt_config(data: Path, steps: int) -> dict[str, Any]:
    return {
        "system": {"kind": "data", "file": str(data)},
        "model": {"bending": 1.5, "timestep": 0.01},
        "stages": {"settling": 0, "production": steps},
    }


def benchmark_melt(scratch: Path) -> None:
    frame = simkit.load(REFERENCE_DIRECTORY / "melts" / "halverson_200x200.data.gz")[0]
    write_data(data := scratch / "melt.data", frame)
    peers = [create_deck_runner(data, STIFF + tuning) for tuning in TUNINGS]
    totals = [sum(times) for times in zip(*([p(40) for p in peers] for _ in range(6)), strict=True)]
    best = totals.index(min(totals))
    print(f"melt: the best of {len(peers)} decks has {TUNINGS[best]!r}")
    config = make_melt_config(data, 2000)
    simkit_time, tuned = compare_step_times(config | {"observe": {"trajectory": 0}}, peers[best])
    print(f"      {0.04 / simkit_time:.2f} million bead-steps/s, the deck {0.04 / tuned:.2f}")
    print(f"      time against the deck: {simkit_time / tuned - 1:+.1%} (target: +5%)")
    observed_time, repeated_deck_time = compare_step_times(
        config | {"observe": OBSERVERS}, peers[best]
    )
    cost = (observed_time / repeated_deck_time) / (simkit_time / tuned) - 1
    print(f"      threading, writhe and knots every 1,000 steps: {cost:+.1%} (target: +10%)")
    alone = measure_min_time(lambda: simkit.find_threadings(frame, threads=1), repeats=1)
    print(f"      threading alone takes {alone:.2f} s, and 1,000 steps {1000 * simkit_time:.2f} s")


def benchmark_gpu(scratch: Path, platform: str, steps: int = 50_000) -> None:
    """Measure wall time on a GPU, with all cores available to the observers."""

    def measure_step_time(config: dict[str, Any]) -> float:
        """Return the seconds per step, excluding the first chunk, in which kernels compile."""
        samples: list[tuple[int, float]] = []
        config |= {"platform": platform, "seed": 1}
        directory = tempfile.mkdtemp(dir=scratch)
        run(config, directory, progress=lambda step, _: samples.append((step, time.perf_counter())))
        return (time.perf_counter() - samples[0][1]) / (samples[-1][0] - samples[0][0])

    pairs = {"kind": "pair", "separation": 5, "pairs": 512}
    step = measure_step_time({"system": pairs, "stages": {"equilibration": 0, "production": steps}})
    print(f"{platform}: 512 pairs at {512 * 200e-6 / step:.1f} million bead-steps/s")
    config = make_melt_config(REFERENCE_DIRECTORY / "melts" / "halverson_200x200.data.gz", steps)
    plain, observed_time = (
        measure_step_time(config | {"observe": o}) for o in ({"trajectory": 0}, OBSERVERS)
    )
    print(
        f"      the melt at {0.04 / plain:.1f}; with the observers {observed_time / plain - 1:+.1%}"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        if not REFERENCE_DIRECTORY.is_dir():
            sys.exit("the melt needs the reference data")
        if gpu := find_gpu_platform():
            benchmark_gpu(Path(temporary), gpu)
        benchmark_pair(Path(temporary))
        benchmark_melt(Path(temporary))
