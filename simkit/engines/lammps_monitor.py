"""Observing a user's LAMMPS run from the callback of a fix, on every rank."""

import ctypes
import math
import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from simkit.arrays import Floats
from simkit.columns import row_count
from simkit.engines import lammps_library as library
from simkit.engines.lammps_hooks import FIX_ID, define_callback_fix
from simkit.engines.lammps_thermo import ThermoReader, get_global_address
from simkit.errors import SimkitError, SimkitWarning
from simkit.frame import Frame
from simkit.observers import Observed
from simkit.recording import exit_hooks
from simkit.recording.frame_builder import FrameBuilder
from simkit.recording.plugin import PluginOptions, PluginRecorder

THREADING_VARIABLE = "simkit_threadings"
# Callbacks also run between scheduled steps, about this many steps apart, to handle signals,
# commit rows and detect jumps of the step counter.
_POLL_INTERVAL = 100
_MINIMIZATION = 2  # The value of `lammps_is_running` during `minimize`.


class LammpsMonitor:
    """Reads the state of `lmp` at each scheduled step, and passes it to the recorder of rank 0.

    Attributes:
        callback_interval: The number of steps between two callbacks.
        last_callback_step: The step of the last callback, or of the installation.
        is_external: Whether the callbacks come from `fix external`.
    """

    def __init__(self, lmp: Any, options: PluginOptions, recorder: PluginRecorder | None) -> None:
        self._lmp, self._options, self._recorder = lmp, options, recorder
        if options.select is not None:
            library.preload_h5py()
        has_several_ranks = lmp.extract_setting("world_size") > 1
        self._has_threading_variable = "threading" in options.schedule.observers
        self._communicator = None
        if has_several_ranks and (options.on_rows or self._has_threading_variable):
            self._communicator = _find_communicator(lmp)
            if self._communicator is None and options.on_rows:
                raise SimkitError("`on_rows=` under MPI needs mpi4py, built for LAMMPS's MPI")
            self._has_threading_variable &= self._communicator is not None
        self.callback_interval = _choose_callback_interval(options.schedule.get_common_divisor())
        self._thermo_reader: ThermoReader | None = None
        self._builder: FrameBuilder | None = None
        self._last_activity: object = None

    def install(self, callback: Callable[[Any], None], is_same_simulation: bool) -> None:
        """Take the guards' reference from the current state, and define the fix."""
        lmp = self._lmp
        if self._options.beads is None and library.has_template_bonds(lmp):
            raise SimkitError(
                "LAMMPS does not expose the bonds of atom_style template: pass `beads=N` for "
                "rings of N consecutive atoms, or use atom_style bond"
            )
        self._step_counter = ctypes.c_int64.from_address(get_global_address(lmp, "ntimestep"))
        self.last_callback_step, self._last_time = self._step_counter.value, -math.inf
        # The first step at which a callback has work: a poll, or the one before an observation.
        self._next_event_step = 0
        self._is_same_simulation, self._has_begun = is_same_simulation, False
        self._atom_count = self._bond_count = self._bond_checksum = -1
        self._run_start_step: float | None = None
        # The positions at the last callback, if that was the setup of a run.
        self._setup_positions: Floats | None = None
        if self._has_threading_variable:
            lmp.command(f"variable {THREADING_VARIABLE} internal 0")
        # A deck may create its bonds later. The first callback then takes the reference.
        if lmp.extract_global("nbonds") or (self._options.beads and lmp.get_natoms()):
            self._update_chains(is_new_run=True)
        if "thermo" in self._options.schedule.observers:
            self._thermo_reader = ThermoReader(lmp, self.callback_interval)
        self.is_external = define_callback_fix(lmp, self.callback_interval, callback)
        exit_hooks.install_c_exit_hook()

    def uninstall(self) -> None:
        """Remove the fixes."""
        if self._lmp.has_id("fix", FIX_ID):
            self._lmp.command(f"unfix {FIX_ID}")
        if self._thermo_reader:
            self._thermo_reader.close()

    def observe_step(self) -> bool:
        """Handle one callback, and return whether `on_rows` requested a stop."""
        lmp, schedule, interval = self._lmp, self._options.schedule, self.callback_interval
        step, last_step = self._step_counter.value, self.last_callback_step
        self.last_callback_step = step
        # An irregular schedule may need a callback on every step, so this path must be short.
        if step == last_step + interval and step < self._next_event_step:
            return False
        next_step = min(schedule.find_next_step(step) - interval, step + _POLL_INTERVAL)
        self._next_event_step, due = next_step, schedule.get_due_observers(step)
        if self._thermo_reader and "thermo" in schedule.get_due_observers(step + interval):
            self._thermo_reader.request_energies(step + interval)
        if lmp.lib.lammps_is_running(lmp.lmp) == _MINIMIZATION:
            self._last_time = math.inf  # The next step of dynamics starts a segment.
            return False
        time = lmp.get_thermo("time")
        is_jump = self._is_discontinuous(step, last_step, time)
        self._last_time = time
        run_start_step = step - lmp.get_thermo("elapsed")
        self._update_chains(is_new_run=is_jump or run_start_step != self._run_start_step)
        self._run_start_step = run_start_step
        if self._recorder and is_jump:
            self._recorder.start_segment()
        if due:
            return self._record_step(step, time, due)
        if self._recorder:
            self._recorder.update_progress(step)
            self._recorder.flush_if_due()
        return False

    def _is_discontinuous(self, step: int, last_step: int, time: float) -> bool:
        """Return whether `reset_timestep` or `minimize` came after the callback of `last_step`."""
        lmp, interval = self._lmp, self.callback_interval
        earlier_positions, self._setup_positions = self._setup_positions, None
        if self.is_external and lmp.get_thermo("elapsed") == 0:
            self._setup_positions = library.read_positions(lmp, library.read_box(lmp))
        if time < self._last_time:
            return True
        if step != last_step or (positions := self._setup_positions) is None:
            return step != (last_step // interval + 1) * interval
        # The setup of a run repeats the last step of the run before it, unless that run was
        # shorter than the callback interval and the step counter was then reset.
        return earlier_positions is not None and not (
            earlier_positions.shape == positions.shape and np.allclose(earlier_positions, positions)
        )

    def _update_chains(self, is_new_run: bool) -> None:
        """Find the chains again if a count has changed, or, between runs, the bonds' atom ids."""
        lmp, options, recorder = self._lmp, self._options, self._recorder
        counts = lmp.get_natoms(), lmp.extract_global("nbonds")
        has_same_counts = counts == (self._atom_count, self._bond_count)
        if has_same_counts and not is_new_run:
            return
        checksum = library.compute_bond_checksum(lmp) if options.beads is None else 0
        is_renumbered = counts[1] == self._bond_count and checksum != self._bond_checksum
        if has_same_counts and not is_renumbered:
            return
        (self._atom_count, self._bond_count), self._bond_checksum = counts, checksum
        topology = library.read_topology(lmp, options.beads is None)
        tables: Observed = {}
        has_begun, self._has_begun = self._has_begun, True
        if recorder:
            self._builder = FrameBuilder(topology, options.select, options.beads)
            frame = self._builder.build_frame(topology.positions, topology.box)
            frame.step, frame.time = self._step_counter.value, lmp.get_thermo("time")
            if has_begun:
                recorder.replace_chains(frame, is_renumbered)
            else:
                recorder.begin(frame, self._is_same_simulation)
                tables = self._observe_threading(frame)
        if not has_begun:
            self._publish_results(tables, False)

    def _observe_threading(self, frame: Frame) -> Observed:
        """Compute the variable's initial value, so that `fix halt` never tests a placeholder."""
        if not self._has_threading_variable:
            return {}
        return self._options.schedule.observers["threading"].observe(frame, self._options.threads)

    def _record_step(self, step: int, time: float, due: list[str]) -> bool:
        box = library.read_box(self._lmp)
        positions = library.read_positions(self._lmp, box)
        thermo = (
            self._thermo_reader.read_thermo(step) if self._thermo_reader and "thermo" in due else {}
        )
        if not (self._recorder and (builder := self._builder)):
            return self._publish_results({}, False)
        if math.isnan(thermo.get("pressure", 0.0)):
            warnings.warn(
                f"LAMMPS did not tally the energies of step {step}, which are recorded as NaN: "
                "use `pre yes` in the first run after reset_timestep",
                SimkitWarning,
                stacklevel=1,
            )
        tables = self._recorder.record_step(
            step, lambda: builder.build_frame(positions, box), time, thermo
        )
        # A commit or another observer may have used a C++ library for the first time.
        if (activity := (self._recorder.committed_step, due)) != self._last_activity:
            self._last_activity = activity
            exit_hooks.install_c_exit_hook()
        return self._publish_results(tables, self._recorder.stop_requested)

    def _publish_results(self, tables: Observed, should_stop: bool) -> bool:
        """Set the threading variable on every rank, and return the `should_stop` of rank 0."""
        count = row_count(tables["threading"]) if "threading" in tables else None
        if self._communicator is not None:
            count, should_stop = self._communicator.bcast((count, should_stop))
        if self._has_threading_variable and count is not None:
            self._lmp.set_internal_variable(THREADING_VARIABLE, count)
        return should_stop


def _choose_callback_interval(common_divisor: int) -> int:
    """Choose the smallest divisor of `common_divisor` that is at least `_POLL_INTERVAL`."""
    candidates = range(_POLL_INTERVAL, min(common_divisor, 100 * _POLL_INTERVAL))
    return next((size for size in candidates if common_divisor % size == 0), common_divisor)


def _find_communicator(lmp: Any) -> Any | None:
    """Return the communicator of `lmp`, or None without an mpi4py for the same MPI library."""
    try:
        import mpi4py

        if "mpi4py.MPI" not in sys.modules:
            mpi4py.rc.initialize = False
        from mpi4py import MPI
    except (ImportError, RuntimeError):
        return None
    return lmp.get_mpi_comm() if MPI.Is_initialized() else None
