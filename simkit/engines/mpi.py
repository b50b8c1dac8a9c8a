"""LAMMPS on several ranks. Rank 0 drives the run, and the other ranks replay its engine calls."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from simkit.engines.base import Engine
from simkit.errors import SimkitError
from simkit.observers import Observed
from simkit.systems.stage import Stage, State

_LAUNCHER_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "PMIX_RANK")
# The launcher's own count comes first, since `mpirun` may itself be a Slurm step of one task.
_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")


def get_communicator() -> Any | None:
    """Return the world communicator if an MPI launcher started several ranks, else None."""
    size = next(filter(None, map(os.environ.get, _SIZE_VARIABLES)), None)
    if size == "1" or not any(name in os.environ for name in _LAUNCHER_VARIABLES):
        return None
    try:
        from mpi4py import MPI
    except ImportError:
        raise SimkitError("running under MPI needs mpi4py, built for LAMMPS's MPI") from None
    return MPI.COMM_WORLD if MPI.COMM_WORLD.size > 1 else None


def is_follower() -> bool:
    """Return whether this process is an MPI rank other than 0."""
    return (comm := get_communicator()) is not None and comm.rank > 0


class RootRankEngine(Engine):
    """The engine of rank 0, which broadcasts each call to the other ranks."""

    def __init__(self, comm: Any) -> None:
        self._comm = comm
        self._engine: Engine = self._broadcast_call("open")
        self.description = self._engine.description

    def start(self, state: State, stage: Stage, seed: int) -> None:
        self._broadcast_call("start", state, stage, seed)

    def advance(self, steps: int) -> None:
        self._broadcast_call("advance", steps)

    def get_state(self) -> State:
        return self._broadcast_call("get_state")

    def get_thermo(self) -> dict[str, float]:
        return self._broadcast_call("get_thermo")

    def read_stress(self) -> Observed:
        return self._broadcast_call("read_stress")

    def close(self) -> None:
        self._broadcast_call("close")

    def _broadcast_call(self, method: str, *arguments: Any) -> Any:
        if self._comm is None:
            return None
        # If this call fails, the other ranks may never receive another broadcast.
        comm, self._comm = self._comm, None
        comm.bcast((method, arguments))
        result = _open_engine() if method == "open" else getattr(self._engine, method)(*arguments)
        self._comm = comm
        return result


def serve_engine_calls(comm: Any) -> None:
    """Replay the engine calls of rank 0 until it calls `stop_followers`."""
    engine = None
    while (call := comm.bcast(None)) is not None:
        method, arguments = call
        if method == "open":
            engine = _open_engine()
        else:
            getattr(engine, method)(*arguments)


def stop_followers(comm: Any) -> None:
    """Make `serve_engine_calls` return on the other ranks."""
    comm.bcast(None)


@contextmanager
def abort_on_error(comm: Any) -> Iterator[None]:
    """Abort the MPI job if the block raises, because the other ranks would deadlock."""
    try:
        yield
    except BaseException as error:
        print_error(error, comm.rank)
        comm.Abort(1)


def print_error(error: BaseException, rank: int) -> None:
    """Print the error that aborts the job, with a traceback if it is unexpected."""
    if not isinstance(error, SimkitError | OSError):
        traceback.print_exception(error)
    print(f"error on rank {rank}: {error}", file=sys.stderr, flush=True)


def _open_engine() -> Engine:
    from simkit.engines.lammps import LammpsEngine

    return LammpsEngine()
