"""The viscosity from G(t) beside that of a slow shear run, and the cost of recording the stress.

python benchmarks/check_viscosity.py [cost] [equilibrium] [shear]
"""

import contextlib
import sys
import tempfile
import time

import numpy as np
from threadpoolctl import threadpool_limits
from timing import REFERENCE_DIRECTORY

import simkit
from simkit.engines.lammps import LammpsEngine
from simkit.observers.averaging import estimate_mean
from simkit.systems.model import Model
from simkit.systems.stage import Stage, State
from simkit.systems.stress import StressSampling

SHEAR_RATE = 0.01
SHEAR_DECK = f"""
change_box all triclinic
neighbor 0.4 bin
compute streaming all temp/deform
fix_modify thermostat temp streaming
compute shear_pressure all pressure streaming
fix shear all deform 1 xy erate {SHEAR_RATE} remap v
fix mean all ave/time 2 1000 2000 c_shear_pressure[4] file shear.txt
run 420000 post no
"""
# 50 flexible rings of 8 beads, at the density of a melt.
MELT = {
    "seed": 1,
    "system": {"kind": "solution", "rings": 50, "beads": 8, "density": 0.85},
    "model": {"timestep": 0.01},
    "stages": {"equilibration": 10_000},
}


def measure_equilibrium_viscosity() -> None:
    """Integrate G(t) of a run of 15,000τ at rest."""
    config = MELT | {
        "stages": {"equilibration": 10_000, "production": 1_500_000},
        "observe": {"stress": 1000},
    }
    run = simkit.run(config, "run", threads=1)
    tables = simkit.analyse_dynamics(run.path, threading=False, bead_motion=False)
    row = tables["summary"].set_index("quantity").loc["viscosity"]
    print(f"from G(t): {row['value']:.2f} ± {row['error']:.2f} ({row['note']})", flush=True)


def measure_shear_viscosity() -> None:
    """Average the shear stress over 4,000τ of steady shear, after 200τ of start-up."""
    engine = LammpsEngine()
    state = State.from_temperature(simkit.simulate(MELT), 1, 1)
    engine.start(state, Stage(Model(timestep=0.01), 0), 1)
    with threadpool_limits(1):  # Idle OpenMP threads would busy-wait.
        engine.lmp.commands_string(SHEAR_DECK)
    viscosity = estimate_mean([-np.loadtxt("shear.txt")[10:, 1] / SHEAR_RATE])
    print(f"under shear at a rate of {SHEAR_RATE}: {viscosity.value:.2f} ± {viscosity.error:.2f}")


def measure_cost() -> None:
    """Advance engines with and without the stress in turns, so that all see the same load."""
    frame = simkit.load(REFERENCE_DIRECTORY / "melts" / "halverson_200x200.data.gz")[0]
    state, model = State.from_temperature(frame, 1, 1), Model(bending=1.5, timestep=0.01)
    engines, seconds = {}, {}
    for interval in (0, 1, 2, 5):
        sampling = StressSampling(100, interval) if interval else None
        engines[interval], seconds[interval] = LammpsEngine(), 0.0
        engines[interval].start(state, Stage(model, 0, stress=sampling, production_step=0), 1)
    for _ in range(6):
        for interval, engine in engines.items():
            start = time.process_time()
            engine.advance(100)
            engine.read_stress()
            seconds[interval] += time.process_time() - start
    for interval in (1, 2, 5):
        print(f"200 x 200, sample_every = {interval}: {seconds[interval] / seconds[0] - 1:+.1%}")


if __name__ == "__main__":
    names = sys.argv[1:] or ["cost", "equilibrium", "shear"]
    if "cost" in names:
        measure_cost()
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        if "equilibrium" in names:
            measure_equilibrium_viscosity()
        if "shear" in names:
            measure_shear_viscosity()
