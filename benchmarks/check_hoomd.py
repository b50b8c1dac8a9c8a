"""Check that HOOMD-blue opens a run's GSD files and recovers the unwrapped positions.

python benchmarks/check_hoomd.py PYTHON

PYTHON is an interpreter that has HOOMD-blue, such as that of conda-forge's `hoomd`.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import simkit
from simkit.storage.trajectory import count_frames
from simkit.systems.shapes import make_circle

HOOMD_SCRIPT = """
import sys, hoomd, numpy as np
unwrapped = []
for name, index in zip(sys.argv[2::2], sys.argv[3::2]):
    simulation = hoomd.Simulation(hoomd.device.CPU())
    simulation.create_state_from_gsd(name, int(index))
    snapshot, edges = simulation.state.get_snapshot(), simulation.state.box.to_matrix().T
    assert snapshot.bonds.N == snapshot.particles.N
    unwrapped.append(snapshot.particles.position + snapshot.particles.image @ edges)
np.save(sys.argv[1], unwrapped)
"""


def check_system(name: str, system: dict, hoomd_python: str, directory: Path) -> None:
    stages = {"equilibration": 0, "production": 1000}
    config = {"system": system, "stages": stages, "observe": {"trajectory": 100}, "seed": 1}
    run = simkit.run(config, directory / name)
    arguments = [
        str(argument)
        for path in sorted(run.path.glob("trajectory/*.gsd"))
        for index in range(count_frames(path))
        for argument in (path, index)
    ]
    result_path = directory / f"{name}.npy"
    subprocess.run([hoomd_python, "-c", HOOMD_SCRIPT, result_path, *arguments], check=True)
    error = np.abs(np.load(result_path) - [frame.positions for frame in run.frames]).max()
    print(f"{name}: HOOMD-blue read {len(run.frames)} frames; largest difference {error:.1e}")
    assert error < 1e-12


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary)
        box = simkit.Box([[9, 0, 0], [2.5, 9, 0], [-1.5, 2, 9]])
        start = simkit.Frame([make_circle(20) + np.array([31, -17, 5.5])], box)
        simkit.write_data(directory / "start.data", start, model={"bending": 0})
        systems = {
            "melt": {"kind": "melt", "rings": 24, "beads": 30},
            "triclinic": {"kind": "data", "file": str(directory / "start.data")},
        }
        for name, system in systems.items():
            check_system(name, system, sys.argv[1], directory)
