"""Small configurations, subprocesses, simulated kills, and assertions on a run directory."""

import itertools
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import tomli_w

import simkit
from simkit.runs import RunFolder

ROOT = Path(__file__).resolve().parents[2]
SIMKIT = [sys.executable, "-m", "simkit"]
SPECIAL_CHARACTERS = "a b 'c' \"d\" $e ${f} #g"


class SimulatedKill(BaseException):
    """Stands for SIGKILL: no `except Exception` catches it."""


@contextmanager
def kill_after_rename(rename_index):
    """Raise `SimulatedKill` right after the rename with this index within the block."""
    replace, indices = os.replace, itertools.count()

    def replace_then_kill(source, target):
        replace(source, target)
        if next(indices) == rename_index:
            raise SimulatedKill

    with mock.patch.object(os, "replace", replace_then_kill):
        yield


def make_pair_config(engine="auto", production=400, **tables):
    """Make the configuration of a short run of two small rings; `tables` replace its tables."""
    return {
        "seed": 1,
        "engine": engine,
        "system": {"kind": "pair", "beads": 20, "separation": 2.0},
        "stages": {"equilibration": 100, "production": production},
        "observe": {"shape": 100},
    } | tables


def write_config(config, path):
    """Write `config` as the TOML file `path`, and return `path`."""
    path.write_text(tomli_w.dumps(config), encoding="utf-8")
    return path


def start_process(*arguments, **options):
    """Start a program whose standard output and error go to one text pipe."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL}
    # os.environ lacks the variables that MPI_Init set in this process, which would break mpirun.
    return subprocess.Popen(
        list(map(str, arguments)), env=dict(os.environ), text=True, **pipes, **options
    )


def wait_for_process(*arguments, **options):
    """Run a program with a timeout, and return its exit code and its output."""
    process = start_process(*arguments, **options)
    try:
        output = process.communicate(timeout=90)[0]
    finally:
        process.terminate()
    return process.returncode, output


def assert_table_matches_frames(directory, name, observer):
    """Assert that the stored table `name` equals the result of `observer` on the stored frames."""
    expected = simkit.analyse(directory.path, observer)[name].drop(columns="file")
    pd.testing.assert_frame_equal(directory.table(name), expected, check_exact=True)


def assert_run_complete(path, steps):
    """Assert that the run has frames at exactly `steps`, and the matching rows of `shape`."""
    from simkit.observers.shape import ShapeObserver

    directory = RunFolder(path)
    np.testing.assert_array_equal([frame.step for frame in directory.frames], steps)
    assert_table_matches_frames(directory, "shape", ShapeObserver())
