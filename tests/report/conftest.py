"""Input fixtures for the report tests."""

import numpy as np
import pytest

from helpers.campaigns import SPECIAL_CHARACTERS
from simkit import Frame
from simkit.io.lammps_write import write_data
from simkit.runs import run
from simkit.systems import shapes


@pytest.fixture(scope="session")
def dipping_file(tmp_path_factory):
    """Write 40 frames in which ring 2 threads ring 1 twice, for the last time in frame 33."""
    angle = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    flat = 5 * np.c_[np.cos(angle), np.sin(angle), 0 * angle]
    upright = 3 * np.c_[np.cos(angle), 0 * angle, np.sin(angle)]
    heights = 3.1 + 2 * np.cos(np.linspace(0, 4 * np.pi, 40))
    path = tmp_path_factory.mktemp("frames") / "dipping.npy"
    np.save(path, [[flat, upright + np.array([0, 0.2, height])] for height in heights])
    return path


@pytest.fixture(scope="session")
def pair_run(tmp_path_factory):
    """Run two stiff rings, one of which threads the other in all 13 frames."""
    start, ring = tmp_path_factory.mktemp("start") / "start.data", shapes.make_circle(40)
    write_data(start, Frame([ring, ring[:, ::-1] + np.array([0, 0, 4.5])]))
    config = {
        "system": {"kind": "data", "file": str(start)},
        "model": {"bending": 20},
        "stages": {"settling": 200, "production": 600},
        "observe": {"threading": 50, "shape": 50, "thermo": 50, "writhe": 100, "knots": 300},
    }
    return run(config, tmp_path_factory.mktemp("run") / SPECIAL_CHARACTERS, threads=1)
