"""An equilibrated melt: lattice Monte Carlo for the large scales, then dynamics for the small."""

import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from simkit.arrays import Floats
from simkit.engines import mpi
from simkit.engines.factory import choose_engine, create_engine
from simkit.errors import SimkitError, SimkitWarning
from simkit.frame import Frame
from simkit.io.lammps_write import write_data
from simkit.lattice.melt import lattice_melt
from simkit.parallel import resolve_thread_count
from simkit.runs.config import load_config
from simkit.runs.launch import relax
from simkit.storage.outputs import LAMMPS_DATA, guard_outputs
from simkit.storage.workspace import open_workspace
from simkit.systems.builders import MIN_BOX
from simkit.systems.lattice_checkpoint import LatticeCheckpoint
from simkit.systems.model import Model

RELAX_TIME = 40.0
_TIMESTEP = 0.01
# In a box narrower than this many Rg, a chain meets its own images more than other chains.
_MIN_BOX_IN_RG = 2.5
_OTHER_FORMAT_SUFFIXES = (
    *(".npy", ".npz", ".gsd", ".xyz", ".pdb", ".lammpstrj"),
    *(".csv", ".parquet", ".toml", ".json"),
)


@dataclass(frozen=True)
class MeltResult:
    """The result of `equilibrated_melt`.

    Attributes:
        frame: The melt, with lengths in σ.
        sizes: The mean Rg² in σ² at 200 evenly spaced times of the lattice run. It is that of the
            rings, or of the linear chains if there are no rings.
    """

    frame: Frame
    sizes: Floats

    @property
    def drift(self) -> float:
        """The relative change of Rg² from the third quarter of the lattice run to the last."""
        _, _, third, last = (quarter.mean() for quarter in np.array_split(self.sizes, 4))
        return float(last / third - 1)

    def __repr__(self) -> str:
        return f"MeltResult({self.frame!r}, drift={self.drift:+.1%})"


def equilibrated_melt(
    rings: int,
    beads: int,
    *,
    stiffness: float = 1.5,
    seed: int = 0,
    relax_time: float = RELAX_TIME,
    engine: str = "auto",
    threads: int | None = None,
    output: str | Path | None = None,
    progress: Callable[[int, str], None] = lambda percent, stage: None,
    **lattice: Any,
) -> MeltResult:
    """Build a melt of unknotted, unlinked rings with `lattice_melt`, and relax it by dynamics.

    Args:
        rings: The number of rings.
        beads: The number of beads in each ring.
        stiffness: K_bend, in kT.
        seed: The seed of the Monte Carlo and the dynamics.
        relax_time: The duration of the guarded dynamics, in τ. With 0, there is none.
        engine: "auto", "lammps" or "openmm", for the dynamics.
        threads: The thread count for the dynamics; by default, every core.
        output: A LAMMPS data file to write, which also records the model. With it, the same call
            resumes after an interruption, from checkpoints in a hidden directory beside it.
        progress: Called with the percentage done and a description of the current stage.
        **lattice: `linear`, `linear_beads`, `density` and `sweeps`, as for `lattice_melt`.

    Returns:
        The melt, and the history of its Rg².

    Raises:
        SimkitError: If an argument is invalid, or `output` cannot be written.
        RunStopped: After SIGTERM, if `output` is given.
    """
    if not 0 <= relax_time < np.inf:
        raise SimkitError(f"the relaxation time must be 0 or more, not {relax_time}")
    path = None if output is None or mpi.is_follower() else Path(output)
    if path and path.suffix.lower() in _OTHER_FORMAT_SUFFIXES:
        raise SimkitError(f"a melt is written as a LAMMPS data file: call it {path.stem}.data")
    dynamics: dict[str, Any] = {
        "model": {"bending": stiffness, "timestep": _TIMESTEP},
        "seed": seed,
        "engine": engine,
    }
    if relax_time:
        _check_dynamics(dynamics, threads)
    lattice |= {"rings": rings, "beads": beads, "stiffness": stiffness, "seed": seed}

    def report_dynamics(step: int, stage: str) -> None:
        progress(min(round(100 * step * _TIMESTEP / relax_time), 100), "dynamics")

    with ExitStack() as stack:
        if comm := mpi.get_communicator():
            stack.enter_context(mpi.abort_on_error(comm))
        stack.enter_context(guard_outputs((path, LAMMPS_DATA)))
        directory = stack.enter_context(open_workspace(path, sorted(lattice.items()))).directory
        result = None if mpi.is_follower() else _run_lattice(lattice, directory, progress)
        result = comm.bcast(result) if comm else result
        assert result is not None
        _check_box(result, needs_dynamics=relax_time > 0)
        if relax_time:
            frame = relax(
                result.frame,
                relax_time,
                **dynamics,
                directory=directory and directory / f"dynamics-{relax_time:g}-{engine}",
                threads=threads,
                progress=report_dynamics,
            )
            result = MeltResult(frame, result.sizes)
        if path:
            physics = Model(bending=stiffness).get_equilibrium_settings()
            write_data(path, result.frame, model=physics)
    return result


def _check_dynamics(settings: dict[str, Any], threads: int | None) -> None:
    """Raise now, and not after the long lattice run, if the dynamics cannot start."""
    config = load_config({"system": {"kind": "melt", "rings": 100, "beads": 100}, **settings})
    create_engine(choose_engine(config.engine, None), None, resolve_thread_count(threads)).close()


def _run_lattice(
    arguments: dict[str, Any], directory: Path | None, progress: Callable[[int, str], None]
) -> MeltResult:
    sizes: list[float] = []

    def record_size(fraction: float, size: float) -> None:
        sizes.append(size)
        progress(round(100 * fraction), f"lattice, Rg² {size:.1f}")

    checkpoint = LatticeCheckpoint(directory) if directory else None
    frame = lattice_melt(**arguments, watch=record_size, checkpoint=checkpoint)
    return MeltResult(frame, np.array(sizes))


def _check_box(result: MeltResult, needs_dynamics: bool) -> None:
    assert result.frame.box
    edge = result.frame.box.lengths.min()
    if needs_dynamics and edge < MIN_BOX:
        raise SimkitError(
            f"the box is {edge:.1f}σ wide, and dynamics needs {MIN_BOX}σ: use more or longer "
            "chains, or a relaxation time of 0"
        )
    if (width := edge / np.sqrt(result.sizes[-1])) < _MIN_BOX_IN_RG:
        warnings.warn(
            f"the box is only {width:.1f} Rg wide, which alters the chains' sizes: use more chains",
            SimkitWarning,
            stacklevel=3,
        )
