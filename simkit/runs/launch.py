"""Starting or resuming a run. Invalid input is rejected before anything is written."""

import functools
import logging
import secrets
import tempfile
import threading
import warnings
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, nullcontext
from pathlib import Path
from typing import Any

import tomli_w

from simkit.engines import mpi
from simkit.engines.base import Engine
from simkit.engines.factory import choose_engine, create_engine
from simkit.errors import SimkitError, SimkitWarning
from simkit.frame import Frame
from simkit.io.lammps_write import write_data
from simkit.parallel import resolve_thread_count
from simkit.recording.guards import Guards
from simkit.recording.recorder import Recorder
from simkit.recording.schedule import ObserverSchedule
from simkit.runs.config import (
    Config,
    ConfigLike,
    describe_differences,
    get_config_identity,
    load_config,
)
from simkit.runs.data_file import DataSystem
from simkit.runs.driver import BUILD_SEED_LABEL, VELOCITY_SEED_LABEL, Driver
from simkit.seeds import derive_seed
from simkit.signals import RunStopped, stop_on_signals
from simkit.storage.layout import CONFIG_FILE, RECORD_FILE, START_FILE
from simkit.storage.run_directory import RunFolder
from simkit.storage.run_writer import RunWriter, read_run_record
from simkit.systems.builders import build_system
from simkit.systems.lattice_checkpoint import LatticeCheckpoint
from simkit.systems.stage import State

# Below this barrier, in kT, strands cross within the length of a typical run.
_MIN_SAFE_BARRIER = 20
_logger = logging.getLogger("simkit")


def run(
    config: ConfigLike,
    directory: str | Path,
    *,
    threads: int | None = None,
    stop: threading.Event | None = None,
    progress: Callable[[int, str], None] = lambda step, stage: None,
    extend: bool = False,
) -> RunFolder:
    """Run a configuration into `directory`, or resume the run that is there.

    Under `mpirun`, every rank makes this call.

    Args:
        config: The path of a TOML file, a dict of the same tables, or a `Config`.
        directory: The run directory, which is created if necessary.
        threads: The thread count for the engine and the observers; by default, every core.
        stop: Setting this event stops the run at a checkpoint, as SIGTERM and Ctrl-C do.
        progress: Called with the step and the name of the stage as the run advances.
        extend: Whether production may be longer than that of the run in `directory`.

    Returns:
        The finished run.

    Raises:
        SimkitError: If `config` is invalid, or `directory` is damaged, in use or of another run.
        GuardError: If a bond is overstretched or the topology changes.
        RunStopped: After a request to stop, even at the last step.
    """
    path, stop, comm = Path(directory), stop or threading.Event(), mpi.get_communicator()
    with mpi.abort_on_error(comm) if comm else nullcontext():
        if comm and comm.rank != 0:
            with stop_on_signals(stop):
                mpi.serve_engine_calls(comm)
            # Only rank 0 knows the path of a temporary directory.
            return comm.bcast(None)
        loaded = load_run_config(config, path)
        _run_on_root_rank(loaded, path, resolve_thread_count(threads), stop, progress, extend, comm)
        if comm:
            mpi.stop_followers(comm)
            comm.bcast(RunFolder(path))
        return RunFolder(path)


def load_run_config(
    source: ConfigLike, directory: Path, overrides: Mapping[str, Any] | None = None
) -> Config:
    """Load a configuration with the defaults of the run in `directory`, if one was started."""
    started = RunFolder(directory).config if (directory / RECORD_FILE).is_file() else None
    return load_config(source, overrides, started=started)


def simulate(config: ConfigLike, *, directory: str | Path | None = None, **options: Any) -> Frame:
    """Run a configuration without its observers, and return the last frame.

    Args:
        config: As for `run`.
        directory: A directory for checkpoints, from which the same call resumes. By default,
            nothing is kept.
        **options: The keyword arguments of `run`.

    Returns:
        The last frame, with unwrapped positions in σ.

    Raises:
        SimkitError: As for `run`.
    """
    unobserved = load_config(config).model_copy(update={"observe": {"trajectory": 0}})
    with nullcontext(directory) if directory else tempfile.TemporaryDirectory() as path:
        try:
            finished_run = run(unobserved, path, **options)
        except RunStopped:
            if directory:
                raise
            raise RunStopped("stopped, and without `directory=` nothing is kept") from None
        if (comm := mpi.get_communicator()) is None:
            return finished_run.last_frame
        return comm.bcast(finished_run.last_frame if comm.rank == 0 else None)


def relax(
    frame: Frame,
    time: float = 100.0,
    *,
    model: Mapping[str, float] | None = None,
    seed: int | None = None,
    engine: str = "auto",
    **options: Any,
) -> Frame:
    """Run guarded dynamics from `frame`, and return the last frame.

    Args:
        frame: The chains, with lengths in σ. Without a box, they get one that hides their images.
        time: The duration in τ, after 2τ of settling.
        model: The keys of a `[model]` table. The default is flexible chains, with `bending` 0.
        seed: The seed of the velocities and the thermostat; by default, a random one.
        engine: "auto", "lammps" or "openmm".
        **options: The keyword arguments of `simulate`.

    Returns:
        The last frame, with the same chains and ids.

    Raises:
        SimkitError: If beads overlap or the box is unsuitable, and as for `run`.
    """
    system = DataSystem.from_frame(frame)
    config = load_config({"system": system, "model": model or {}, "seed": seed, "engine": engine})
    config.stages.equilibration = config.model.count_steps(time)
    return simulate(config, **options)


def _run_on_root_rank(
    config: Config,
    path: Path,
    threads: int,
    stop: threading.Event,
    progress: Callable[[int, str], None],
    extend: bool,
    comm: Any,
) -> None:
    earlier_record = read_run_record(path)
    record = _prepare_record(config, earlier_record, path, extend, comm)
    earlier_status = RunFolder(path).status if earlier_record else {"state": "new"}
    if earlier_status["state"] == "finished" and earlier_status["step"] == config.steps:
        RunFolder(path).verify_parts()
        _logger.info("%s is already finished", path)
        return
    with ExitStack() as stack:
        engine: Engine = (
            mpi.RootRankEngine(comm)
            if comm
            else create_engine(record["engine"], config.platform, threads)
        )
        stack.callback(engine.close)
        stack.enter_context(stop_on_signals(stop))
        # Even with the bond guard off, a FENE bond longer than R₀ has no defined force.
        max_bond = config.model.longest_bond if config.guards.bonds else config.model.fene_r0
        guards = Guards(config.guards.every, max_bond, config.guards.topology, threads)

        @functools.cache
        def open_recorder() -> Recorder:
            writer = stack.enter_context(closing(RunWriter(path)))
            if read_run_record(path) != earlier_record:
                raise SimkitError(f"{path} is in use by another simulation")
            writer.recover()
            _report_settings(engine, config, earlier_status, record)
            writer.write_record(record)
            schedule = ObserverSchedule(config.observe)
            recorder = Recorder(writer, schedule, guards, config.checkpoint_seconds)
            stack.enter_context(recorder.checkpoint_on_error())
            writer.write_text(CONFIG_FILE, tomli_w.dumps(record["config"]))
            return recorder

        def report_lattice_status(state: str = "running") -> None:
            open_recorder().update_status(0, state=state, stage="lattice", steps=config.steps)

        # A new directory is created only once the system is built or the lattice state is saved.
        lattice = LatticeCheckpoint(path, stop, report_lattice_status)
        seed = record["config"]["seed"]
        if earlier_record and (checkpoint := open_recorder().writer.checkpoint):
            _logger.info(f"resuming at step {checkpoint.frame.step:,} of {config.steps:,}")
            state = State(checkpoint.frame, checkpoint.velocities)
        else:
            try:
                state = _build_state(config, seed, guards, lattice)
            except RunStopped:
                report_lattice_status("stopped")
                stack.close()  # A requested stop must not be recorded as a failure.
                raise
            physics = config.model.get_equilibrium_settings()
            open_recorder().writer.write_file(
                START_FILE, lambda path: write_data(path, state.frame, model=physics)
            )
        recorder = open_recorder()
        driver = Driver(config, engine, recorder, record, stop, progress)
        is_finished = driver.run_stages(state)
        lattice.remove_file()
        recorder.update_status(driver.step, state="finished" if is_finished else "stopped")
    # Raise even at the last step; otherwise a loop over short runs could not be stopped.
    if stop.is_set() or not is_finished:
        raise RunStopped(f"stopped at step {driver.step:,}; the same command resumes the run")


def _prepare_record(
    config: Config, earlier_record: dict[str, Any] | None, path: Path, extend: bool, comm: Any
) -> dict[str, Any]:
    """Create the contents of run.json, or check that `earlier_record` is of this `config`."""
    engine: str = config.engine
    if comm:
        if engine == "openmm" or config.platform:
            raise SimkitError("OpenMM does not run under MPI: use the engine lammps, or no mpirun")
        engine = "lammps"
    resolved = config.to_resolved_dict()
    if earlier_record is None:
        engine = choose_engine(engine, config.platform)
        resolved.setdefault("seed", secrets.randbits(63))
        return {"config": resolved | {"engine": engine}, "engine": engine, "segments": []}
    stored = earlier_record["config"]
    resolved.setdefault("seed", stored.get("seed"))
    resolved["engine"] = earlier_record["engine"] if engine == "auto" else engine
    # A plug-in's directory has no stages.
    stages, production = stored.get("stages", {}), config.stages.production
    is_longer = production > stages.get("production", production)
    if is_longer and extend:
        stored = stored | {"stages": stages | {"production": production}}
    differences = describe_differences(get_config_identity(stored), get_config_identity(resolved))
    if difference := next(differences, None):
        hint = ", or lengthen this one with `extend=True`" if is_longer and not extend else ""
        raise SimkitError(
            f"{path} holds a different run ({difference}): choose another directory{hint}"
        )
    return earlier_record | {"config": stored, "segments": list(earlier_record["segments"])}


def _build_state(config: Config, seed: int, guards: Guards, lattice: LatticeCheckpoint) -> State:
    frame = build_system(config.system, config.model, derive_seed(seed, BUILD_SEED_LABEL), lattice)
    frame.step = 0
    guards.check_beads(frame)
    guards.check_topology(frame)
    velocity_seed = derive_seed(seed, VELOCITY_SEED_LABEL)
    return State.from_temperature(frame, config.model.temperature, velocity_seed)


def _report_settings(
    engine: Engine, config: Config, earlier_status: dict[str, Any], record: dict[str, Any]
) -> None:
    """Log what runs, warn of risky settings, and add an earlier failure to `record`."""
    model = config.model
    _logger.info("running %s", engine.description)
    if model.bond_scale != 1:
        _logger.info("bonds are %g times stiffer than the standard ones", model.bond_scale)
    if (barrier := model.crossing_barrier) < _MIN_SAFE_BARRIER:
        _issue_warning(f"two strands need only {barrier:.0f} kT to cross: the topology may change")
    if isinstance(config.system, DataSystem) and earlier_status["state"] == "new":
        _report_model_change(config.system, config)
    if earlier_status["state"] == "failed":
        cause = earlier_status["cause"]
        record["failures"] = [*record.get("failures", []), cause]
        _issue_warning(f"resuming from the last good frame, after this failure: {cause}")


def _report_model_change(system: DataSystem, config: Config) -> None:
    if not (stored := system.read_stored_model()):
        if system.has_file and "bending" not in config.model.model_fields_set:
            _logger.info("%s records no model, so model.bending is 0", system.file)
        return
    current = {key: getattr(config.model, key) for key in stored}
    if not (changes := ", ".join(describe_differences(stored, current, "model"))):
        _logger.info("using the model of %s, with bending %g", system.file, config.model.bending)
    elif config.stages.equilibration:
        _logger.info("the model differs from that of %s: %s", system.file, changes)
    else:
        _issue_warning(
            f"the model differs from that of {system.file} ({changes}) and stages.equilibration "
            "is 0, so production starts out of equilibrium"
        )


def _issue_warning(message: str) -> None:
    warnings.warn(message, SimkitWarning, skip_file_prefixes=(str(Path(__file__).parent),))
