"""Fixtures and settings for every test."""

import shutil
import sys
from dataclasses import dataclass
from functools import cache
from os import environ, pathsep
from pathlib import Path

import hypothesis
import pytest

from helpers.dependencies import require_dependency
from simkit.cli import main
from simkit.engines.lammps_library import get_lammps_error, open_lammps

REFERENCE_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data"
_get_cached_lammps_error = cache(get_lammps_error)

# Property tests are seeded. They have no deadline, since a first example may compile a kernel.
hypothesis.settings.register_profile(
    "simkit",
    derandomize=True,
    deadline=None,
    max_examples=50,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("simkit")


def pytest_runtest_setup(item):
    if item.get_closest_marker("reference"):
        require_dependency(
            REFERENCE_DIRECTORY.is_dir(), "the reference data (../shared/data) is missing"
        )


@pytest.fixture(scope="session")
def reference():
    """Return the directory of the reference data, for tests marked `reference`."""
    return REFERENCE_DIRECTORY


@dataclass
class CommandResult:
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run a `simkit` command in this process. An unexpected exception fails the test."""

    def run_command(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        return CommandResult(exit_info.value.code or 0, *capsys.readouterr())

    return run_command


def _require_lammps():
    error = _get_cached_lammps_error()
    require_dependency(error is None, error)


def _find_program(name):
    path = shutil.which(name, path=f"{Path(sys.executable).parent}{pathsep}{environ['PATH']}")
    require_dependency(path, f"LAMMPS's {name} is not installed")
    return path


@pytest.fixture
def needs_lammps():
    _require_lammps()


@pytest.fixture(params=["lammps", "openmm"])
def engine(request):
    if request.param == "lammps":
        _require_lammps()
    return request.param


@pytest.fixture
def lmp_program(needs_lammps):
    return _find_program("lmp")


@pytest.fixture
def mpirun(needs_lammps, monkeypatch):
    """Return the command prefix that starts a program on two ranks."""
    monkeypatch.setenv("OMPI_ALLOW_RUN_AS_ROOT", "1")
    monkeypatch.setenv("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")
    monkeypatch.setenv("OMPI_MCA_mpi_yield_when_idle", "1")
    monkeypatch.setenv("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe")
    return [_find_program("mpirun"), "-n", "2"]


@pytest.fixture
def embeds_python(needs_lammps):
    """Return whether LAMMPS has the PYTHON package, which PyPI's build lacks."""
    with open_lammps() as lmp:
        return lmp.has_style("fix", "python/invoke")
