"""The LAMMPS engine. The force field is in lammps_inputs/fragments, shared with the decks."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from simkit.engines import lammps_library as library
from simkit.engines.base import Engine
from simkit.engines.lammps_stress import StressReader
from simkit.errors import SimkitError
from simkit.frame import Frame
from simkit.io.lammps_write import write_data
from simkit.observers import Observed
from simkit.systems.stage import BAROSTAT_MODULUS, BAROSTAT_TIME, TETHER, Stage, State

_MAX_SEED = 900_000_000
# While the box changes, the neighbour list settings are recomputed at this interval in steps.
_NEIGHBOR_UPDATE_INTERVAL = 1000
# LAMMPS counts the steps of a run in 32 bits.
_MAX_RUN_STEPS = 2**31 - 1


class LammpsEngine(Engine):
    """Runs a stage through the LAMMPS library, on all ranks of the process's communicator."""

    def __init__(self) -> None:
        if error := library.get_lammps_error():
            raise SimkitError(error)
        self.lmp: Any = library.open_lammps(private=True)
        self._stress_reader: StressReader | None = None
        self._thread_pools = ThreadpoolController()
        ranks = self.lmp.extract_setting("world_size")
        self.description = f"LAMMPS {self.lmp.version()}" + (f" on {ranks} ranks" * (ranks > 1))

    def start(self, state: State, stage: Stage, seed: int) -> None:
        # `clear` would keep the variables, and LAMMPS ignores a second definition of one.
        self.close()
        variables = {**_get_variables(stage), "seed": 1 + seed % _MAX_SEED}
        arguments = [
            arg for name, value in variables.items() for arg in ("-var", name, repr(value))
        ]
        self.lmp = library.open_lammps(arguments, private=True)
        if stage.attraction and not self.lmp.has_style("pair", "hybrid/molecular"):
            raise SimkitError("the collapse stage needs LAMMPS 29Aug2024 or later")
        if stage.stress and not self.lmp.has_style("fix", "ave/correlate/long"):
            raise SimkitError("observe.stress needs a LAMMPS with the package EXTRA-FIX")
        self._stage, self._chains, self._completed_steps = stage, state.frame, 0
        with _convert_lammps_errors():
            self._include_fragment("settings")
            self._load_state(state)
            for fragment in _select_fragments(stage):
                self._include_fragment(fragment)
            if stage.stress and stage.production_step is not None:
                self._stress_reader = StressReader(self.lmp, stage.stress, stage.production_step)
                self._include_fragment("stress")
            self._run_steps(0, set_up=True)

    def advance(self, steps: int) -> None:
        end = self._completed_steps + steps
        with _convert_lammps_errors():
            while self._completed_steps < end:
                chunk_steps, update_neighbors = end - self._completed_steps, False
                if self._stage.changes_box:
                    chunk_steps = min(
                        chunk_steps,
                        _NEIGHBOR_UPDATE_INTERVAL
                        - self._completed_steps % _NEIGHBOR_UPDATE_INTERVAL,
                    )
                    update_neighbors = (
                        self._completed_steps > 0
                        and self._completed_steps % _NEIGHBOR_UPDATE_INTERVAL == 0
                    )
                if update_neighbors:
                    self._include_fragment("neighbours")
                self._run_steps(min(chunk_steps, _MAX_RUN_STEPS), set_up=update_neighbors)

    def get_state(self) -> State:
        box, chains = library.read_box(self.lmp), self._chains
        positions = library.read_positions(self.lmp, box)
        frame = Frame.from_arrays(
            positions, chains.offsets, chains.chain_ids, chains.ring_count, box, is_continuous=True
        )
        return State(frame, library.gather_atoms(self.lmp, "v"))

    def get_thermo(self) -> dict[str, float]:
        return library.read_thermo(self.lmp)

    def read_stress(self) -> Observed:
        return self._stress_reader.read_tables() if self._stress_reader else {}

    def close(self) -> None:
        self.lmp.close()
        if self._stress_reader:
            self._stress_reader.close()
            self._stress_reader = None

    def _include_fragment(self, fragment: str) -> None:
        # `file` takes a path literally; `include` would parse it, and resolve it against the cwd.
        self.lmp.file(str(resources.files("lammps_inputs") / "fragments" / f"{fragment}.lmp"))

    def _load_state(self, state: State) -> None:
        frame = state.frame
        # The bias selects its rings by molecule id, so renumber the chains from 1.
        numbers = np.arange(1, len(frame.chain_ids) + 1)
        numbered = Frame.from_arrays(
            frame.positions, frame.offsets, numbers, frame.ring_count, frame.box
        )
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "start.data")
            write_data(path, numbered)  # Only rank 0 reads it, but every rank looks for it.
            # Nothing inside triple quotes is substituted or split.
            self.lmp.command(f'read_data """{path}"""')
        velocities = np.ascontiguousarray(state.velocities).ravel()
        self.lmp.scatter_atoms("v", 1, 3, np.ctypeslib.as_ctypes(velocities))

    def _run_steps(self, steps: int, set_up: bool) -> None:
        # Setup (`pre yes`) redraws the Langevin noise, which cools the run. Without `start` and
        # `stop`, `fix deform` would restart in each chunk.
        step_range = f"start 0 stop {self._stage.steps}" if self._stage.changes_box else ""
        # None of our styles is threaded, but idle OpenMP threads would busy-wait on every core.
        with self._thread_pools.limit(limits=1, user_api="openmp"):
            self.lmp.command(f"run {steps} {step_range} pre {'yes' if set_up else 'no'} post no")
        self._completed_steps += steps


def _select_fragments(stage: Stage) -> list[str]:
    pairs = stage.bias.pairs if stage.bias else 0
    is_required = {
        "model": True,
        "neighbours": True,
        "attraction": stage.attraction,
        "langevin": True,
        "bias": pairs == 1,
        "bias_many": pairs > 1,
        "confinement": stage.wall is not None,
        "compression": stage.strain_rate != 0,
        "isobaric": stage.isobaric,
    }
    return [fragment for fragment, required in is_required.items() if required]


def _get_variables(stage: Stage) -> dict[str, float]:
    """Return the fragments' variables. All are numbers, so no user text reaches LAMMPS."""
    variables = stage.model.model_dump() | {
        "strain_rate": stage.strain_rate,
        "barostat_time": BAROSTAT_TIME,
        "barostat_modulus": BAROSTAT_MODULUS,
    }
    if pair := stage.bias:
        variables |= pair.model_dump(include={"bias_k", "separation", "beads"})
        variables |= {"pitch": pair.box, "tether": TETHER * stage.model.temperature}
    if stage.wall:
        start, end = stage.wall
        variables |= {"wall_start": start, "confinement": end, "wall_steps": max(stage.steps, 1)}
    return variables


@contextmanager
def _convert_lammps_errors() -> Iterator[None]:
    """Convert the multi-line, plain `Exception` that LAMMPS raises to a one-line SimkitError."""
    try:
        yield
    except Exception as error:
        if type(error).__name__ not in ("Exception", "MPIAbortException"):
            raise
        message = str(error).strip("'\"").replace("\\n", "\n").splitlines()[0]
        raise SimkitError(f"LAMMPS stopped: {message}") from None
