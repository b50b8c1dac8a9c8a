"""ThreadNet on a melt of 200 rings of 400, stage by stage on one thread, beside the exact method.

The threading paper reports 14.5 minutes for its network on such a melt, and 200 for its surfaces.

    python benchmarks/bench_classifier.py [FILE]
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import REFERENCE_DIRECTORY, measure_min_time

import simkit
from simkit.io.lammps_write import write_data
from simkit.lattice.melt import lattice_melt
from simkit.ml.devices import limit_torch_threads
from simkit.ml.threading.detect import find_candidate_pairs, load_network
from simkit.ml.threading.network import predict_threading
from simkit.ml.threading.pairs import Pairs
from simkit.ml.threading.sites import find_sites

_PAIRS_PER_BATCH = 250


def measure_command_seconds(file: Path) -> float:
    """Measure the CPU time of the whole command, with its imports and its reading."""
    command = [sys.executable, "-m", "simkit", "threading", file, "--method=cnn", "--threads=1"]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def benchmark_melt(file: Path) -> None:
    frame, network = simkit.load(file)[0], load_network()
    candidates = find_candidate_pairs(frame)
    pairs = Pairs.from_frame(frame, *candidates)
    starts = range(0, len(pairs), _PAIRS_PER_BATCH)
    batches = [pairs[start : start + _PAIRS_PER_BATCH] for start in starts]
    sites = [find_sites(batch) for batch in batches]
    count = np.sum([len(batch.beads) for batch in sites])
    print(
        f"{frame.ring_count} rings of {len(frame.rings[0])}: {len(pairs):,} pairs, {count:,} sites"
    )
    jobs = {
        "cnn": lambda: simkit.find_threadings(frame, "cnn", 1),
        "  candidates": lambda: find_candidate_pairs(frame),
        "  landscapes": lambda: Pairs.from_frame(frame, *candidates, threads=1),
        "  sites": lambda: [find_sites(batch) for batch in batches],
        "  inference": lambda: [predict_threading(network, batch) for batch in sites],
        "cnn, paper's filter": lambda: simkit.find_threadings(frame, "cnn", 1, paper_filter=True),
        "surface (exact)": lambda: simkit.find_threadings(frame, threads=1),
    }
    with limit_torch_threads(1):
        for name, job in jobs.items():
            print(f"{name:24}{measure_min_time(job, repeats=2):7.3f} s")
    print(f"{'cnn, whole command':24}{measure_command_seconds(file):7.3f} s")
    wall = measure_min_time(lambda: simkit.find_threadings(frame, "cnn"), 1, time.perf_counter)
    print(f"{'cnn, all cores (wall)':24}{wall:7.3f} s")


def main() -> None:
    file = (
        Path(sys.argv[1])
        if sys.argv[1:]
        else REFERENCE_DIRECTORY / "melts" / "melt_200x400.data.gz"
    )
    with tempfile.TemporaryDirectory() as directory:
        if not sys.argv[1:] and not file.exists():
            write_data(file := Path(directory, "melt.data"), lattice_melt(200, 400))
        benchmark_melt(file)


if __name__ == "__main__":
    main()
