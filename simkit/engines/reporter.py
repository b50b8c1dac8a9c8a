"""The OpenMM plug-in: observers in a user's own `Simulation`, or in polychrom's."""

import math
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from simkit.engines import openmm_introspection as introspection
from simkit.engines.polychrom import PolychromAdapter
from simkit.errors import SimkitError
from simkit.frame import Box, Frame
from simkit.interrupts import defer_keyboard_interrupt
from simkit.recording.frame_builder import FrameBuilder
from simkit.recording.plugin import PluginOptions, PluginRecorder, RowCallback
from simkit.signals import RunStopped


class Reporter:
    """An OpenMM reporter: `simulation.reporters.append(Reporter("out", threading=1000))`.

    Chains follow the bonds of the topology, or else those of the system. Lengths are in nm, times
    in ps, and energies and kT in kJ/mol. In polychrom's `reporters`, intervals count blocks. As a
    context manager, the reporter closes itself.

    Args:
        directory: The run directory, which is created or continued.
        select: An MDAnalysis selection of the particles to observe, such as "index 0:399".
        beads: If given, the particles are consecutive rings of this size, whatever the bonds.
        guards: Whether to stop if a linking number or a knot type differs from its value at the
            start of the first `step` call.
        threads: The thread count of the analysis. None uses every available core.
        on_rows: A function that receives each observed `Frame` and a dict of the new rows as
            DataFrames. If it returns True, the frame is saved and `step` raises `RunStopped`.
        resume: Whether to continue `directory` even if the simulation's state is not recognized
            as a state of the recorded simulation.
        **observers: The interval of each observer in steps, as in `simkit.attach`.

    Raises:
        SimkitError: If an argument is invalid, or `directory` is in use or has other observers.
    """

    def __init__(
        self,
        directory: str | Path,
        *,
        select: str | None = None,
        beads: int | None = None,
        guards: bool = True,
        threads: int | None = None,
        on_rows: RowCallback | str | None = None,
        resume: bool = False,
        **observers: Any,
    ) -> None:
        keywords = observers | {"select": select, "beads": beads, "on_rows": on_rows}
        keywords |= {"guards": guards, "threads": threads, "resume": resume}
        self._options = PluginOptions.from_keywords(keywords)
        self._recorder = PluginRecorder(directory, "openmm", self._options)
        # A script with several simulations must not hold the rows of earlier ones until it exits.
        weakref.finalize(self, self._recorder.close_unreferenced).atexit = False
        self._polychrom = PolychromAdapter(self._options, self._recorder)
        self._context: Any = None
        # The step of the last call from the simulation, and the step of the next report.
        self._last_step = self._next_report_step = 0
        self._last_time = math.inf  # The time of the last report.

    def describeNextReport(self, simulation: Any) -> dict[str, Any]:
        """Describe the next report, as OpenMM requires before it advances the simulation.

        Args:
            simulation: The `openmm.app.Simulation`.

        Returns:
            The number of steps until the next report, and the data that it needs.

        Raises:
            SimkitError: If the chains cannot be found, or the directory holds another simulation.
        """
        step, schedule = simulation.currentStep, self._options.schedule
        is_continuous = self._last_step <= step < self._next_report_step
        if simulation.context is not self._context or not is_continuous:
            self._begin_recording(simulation)
        self._last_step, self._next_report_step = step, schedule.find_next_step(step)
        energy = ["energy"] * ("thermo" in schedule.get_due_observers(self._next_report_step))
        steps = self._next_report_step - step
        return {"steps": steps, "periodic": False, "include": ["positions", *energy]}

    def report(self, simulation: Any, state: Any) -> None:
        """Record one scheduled step, as OpenMM requests, or one event of polychrom.

        Args:
            simulation: The `openmm.app.Simulation`, or the name of polychrom's event.
            state: The `openmm.State` with the positions, or the values of polychrom's event.

        Raises:
            GuardError: If a coordinate is NaN, or a linking number or a knot type has changed.
            RunStopped: If `on_rows` returned True.
            SimkitError: If an observer fails.
        """
        self._recorder.stop_requested = False
        with _defer_interrupt():
            if isinstance(simulation, str):
                self._polychrom.handle_event(simulation, state)
            else:
                self._record_state(simulation, state)
        if self._recorder.stop_requested:
            raise RunStopped(f"`on_rows=` requested a stop; the frame is in {self._recorder.path}")

    def dump_data(self) -> None:
        """Write the buffered rows. polychrom scripts call this at the end of a simulation.

        Raises:
            GuardError: If the last observed frame fails a guard.
        """
        self._recorder.flush()

    def close(self) -> None:
        """Write the buffered rows and release the directory.

        Python does this on exit, and when it deletes the reporter.

        Raises:
            GuardError: If the last observed frame fails a guard.
        """
        self._recorder.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception_info: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Reporter to {self._recorder.path}>"

    def _begin_recording(self, simulation: Any) -> None:
        """Take the guards' reference at the first step, or follow a jump of the step counter."""
        state, options = simulation.context.getState(positions=True), self._options
        is_first_call, recorder = self._context is None, self._recorder
        if simulation.context is not self._context:
            topology = introspection.read_topology(simulation, state, options)
            try:
                self._builder = FrameBuilder(topology, options.select, options.beads)
            except SimkitError as error:
                recorder.close("failed", str(error))
                raise
            self._is_periodic = simulation.system.usesPeriodicBoundaryConditions()
            self._degrees_of_freedom: int | None = None
        elif simulation.currentStep < self._last_step and state.getTime()._value >= self._last_time:
            recorder.start_segment()  # Loading a checkpoint would have set the time back too.
            return
        frame = self._build_frame(state)
        frame.step, frame.time = simulation.currentStep, state.getTime()._value
        with _defer_interrupt():
            recorder.begin(frame, is_same_simulation=not is_first_call)
            recorder.update_progress(frame.step)
        self._context = simulation.context

    def _record_state(self, simulation: Any, state: Any) -> None:
        if simulation.context is not self._context:  # The script calls `report` directly.
            self._begin_recording(simulation)
        self._last_step = step = simulation.currentStep
        self._next_report_step = self._options.schedule.find_next_step(step)
        is_thermo_due = "thermo" in self._options.schedule.get_due_observers(step)
        thermo = self._compute_thermo(simulation, state) if is_thermo_due else {}
        self._last_time = time = state.getTime()._value
        self._recorder.record_step(step, lambda: self._build_frame(state), time, thermo)

    def _build_frame(self, state: Any) -> Frame:
        positions = state.getPositions(asNumpy=True)._value
        return self._builder.build_frame(positions, self._read_box(state))

    def _read_box(self, state: Any) -> Box | None:
        return Box(state.getPeriodicBoxVectors(asNumpy=True)._value) if self._is_periodic else None

    def _compute_thermo(self, simulation: Any, state: Any) -> dict[str, float]:
        from openmm import unit

        system, integrator = simulation.system, simulation.context.getIntegrator()
        if hasattr(
            integrator, "computeSystemTemperature"
        ):  # Drude integrators exclude their pairs.
            thermal_energy = integrator.computeSystemTemperature() * unit.MOLAR_GAS_CONSTANT_R
            temperature = thermal_energy.value_in_unit(unit.kilojoule_per_mole)
        else:
            self._degrees_of_freedom = (
                self._degrees_of_freedom or introspection.count_degrees_of_freedom(system)
            )
            temperature = 2 * state.getKineticEnergy()._value / self._degrees_of_freedom
        particle_count, box = system.getNumParticles(), self._read_box(state)
        return {
            "temperature": temperature,
            "potential_energy": state.getPotentialEnergy()._value / particle_count,
        } | ({"density": particle_count / box.volume} if box else {})


@contextmanager
def _defer_interrupt() -> Iterator[None]:
    """Raise a first Ctrl-C only after the block, because the script may catch it and continue."""
    interrupts: list[BaseException] = []
    with defer_keyboard_interrupt(interrupts.append):
        yield
    if interrupts:
        raise interrupts[0]
