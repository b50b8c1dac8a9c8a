"""Checks of `simkit dynamics` that take too long for the tests.

python benchmarks/check_dynamics.py [coverage] [thinning [RUN]]

coverage: how often the stated standard errors cover known values, over 200 synthetic histories.
thinning: the relaxation time of a melt when frames are dropped. The run goes to the directory RUN,
or is resumed there, and takes about four minutes.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import simkit

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers.histories import (
    compute_two_state_relaxation_time,
    get_result,
    make_tables,
    simulate_two_state,
)

HISTORY_COUNT = 200
OFF_RATE, ON_RATE, FLICKER = 0.04, 0.004, 0.1
MELT = {
    "seed": 5,
    "engine": "lammps",
    "system": {"kind": "melt", "rings": 24, "beads": 50},
    "model": {"bending": 1.5, "timestep": 0.01, "friction": 0.1},
    "stages": {"equilibration": 30_000, "production": 500_000},
    "observe": {"threading": 100, "shape": 100, "trajectory": 400},
}


def check_coverage() -> None:
    rng, rates = np.random.default_rng(0), (OFF_RATE, ON_RATE, FLICKER)
    expected = {
        "threading_relaxation_time": compute_two_state_relaxation_time(*rates),
        "threadings_per_ring": (1 - FLICKER) * ON_RATE / (ON_RATE + OFF_RATE),
    }
    histories = (
        make_tables(simulate_two_state(rng, 1000, 60, *rates)) for _ in range(HISTORY_COUNT)
    )
    results = [{"summary": simkit.threading_dynamics(tables)["summary"]} for tables in histories]
    for quantity, truth in expected.items():
        rows = [get_result(tables, quantity) for tables in results]
        coverage = np.mean([abs(row.value - truth) <= row.error for row in rows])
        mean = np.mean([row.value for row in rows])
        drifting = sum(row.status == "not_stationary" for row in rows)
        print(
            f"{quantity}: {mean:.4g} for {truth:.4g}; covered {coverage:.1%}; {drifting} drifting"
        )
        assert 0.60 <= coverage <= 0.76


def check_thinning(directory: Path) -> None:
    if (
        not (directory / "run.json").exists()
        or simkit.RunFolder(directory).status["state"] != "finished"
    ):
        simkit.run(MELT, directory, threads=1)
    times = []
    for stride in (1, 4, 16):
        tables = simkit.analyse_dynamics(
            directory, frames=slice(None, None, stride), bead_motion=False
        )
        result, survival = get_result(tables), tables["survival"]
        median = survival.loc[survival["survival"] <= 0.5, "lifetime"].iloc[0]
        print(
            f"1 frame in {stride}: {result.value:.0f} ± {result.error:.0f}; median life {median:g}"
        )
        times.append(result.value)
    assert abs(times[-1] / times[0] - 1) < 0.05


if __name__ == "__main__":
    names = sys.argv[1:] or ["coverage", "thinning"]
    if "coverage" in names:
        check_coverage()
    if "thinning" in names:
        with tempfile.TemporaryDirectory() as temporary:
            check_thinning(Path([*names, temporary][names.index("thinning") + 1]))
