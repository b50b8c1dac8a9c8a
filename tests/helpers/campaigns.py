"""Configurations and utilities shared by the tests of campaigns and reports."""

import sys
import time
from pathlib import Path

import tomli_w

ROOT = Path(__file__).parents[2]
SPECIAL_CHARACTERS = 'it\'s "a" $HOME `x` #1 & <b>'
SIMKIT = [sys.executable, "-m", "simkit"]
TINY = {
    "system": {"kind": "pair", "beads": 10, "separation": 1},
    "stages": {"equilibration": 0, "production": 200},
    "observe": {"shape": 100},
    "guards": {"topology": False},
}
SMALL = {
    "seed": 1,
    "system": {"kind": "pair", "beads": 30, "bias_k": 1},
    "model": {"bending": 3, "friction": 0.1, "timestep": 0.01},
    "stages": {"equilibration": 10_000, "production": 60_000},
    "observe": {"threading": 5000, "shape": 2500},
    "sweep": {"replicas": 2, "system.separation": [0, 1.5]},
}


def write_config(path, tables):
    path.write_text(tomli_w.dumps(tables))
    return path


def add_observer(directory, source, tables=TINY, every=100):
    """Save `source`, and return `tables` with its function `f` as the observer `custom`."""
    (directory / "custom.py").write_text(source)
    request = {"every": every, "function": f"{directory / 'custom.py'}:f"}
    return tables | {"observe": tables["observe"] | {"custom": request}}


def wait_until(condition, timeout_seconds=240):
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout_seconds} s"
        time.sleep(0.05)
    return result
