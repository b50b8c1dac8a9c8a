"""Wall times of whole commands on two rings of 100, with the kernels compiled and without."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from timing import measure_min_time
from walks import generate_random_frames


def main() -> None:
    np.save("small.npy", generate_random_frames([100] * 2, [], 0.5, 0, 1)[0].rings)
    simkit = str(Path(sys.executable).with_name("simkit"))
    jobs = {"import simkit": [sys.executable, "-c", "import simkit"]}
    jobs["simkit --help"] = [simkit, "--help"]
    for name in ("threading", "writhe", "linking", "knots"):
        jobs[f"simkit {name}"] = [simkit, name, "small.npy"]
    run = partial(subprocess.run, check=True, capture_output=True)
    for label, arguments in jobs.items():
        print(f"{label}: {measure_min_time(partial(run, arguments), 3, time.perf_counter):.2f} s")
    start = time.perf_counter()
    run(jobs["simkit threading"], env=os.environ | {"NUMBA_CACHE_DIR": "empty-cache"})
    print(f"the first simkit threading, which compiles: {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        main()
