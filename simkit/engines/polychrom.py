"""The reporter protocol of polychrom, which sends named events instead of OpenMM states.

Its events carry no step count, so the step of a frame is the number of completed blocks.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from simkit.arrays import Floats, Ints
from simkit.engines.openmm_introspection import collect_bonds, iterate_force_bonds
from simkit.frame import Box, Frame
from simkit.io.snapshot import Snapshot
from simkit.recording.frame_builder import FrameBuilder
from simkit.recording.plugin import PluginOptions, PluginRecorder

# polychrom rounds reported coordinates to a grid, by default of 0.04 nm.
_MAX_ROUNDING_ERROR = 0.1


class PolychromAdapter:
    """Records the events of one polychrom simulation, or of several that share a reporter."""

    def __init__(self, options: PluginOptions, recorder: PluginRecorder) -> None:
        self._options, self._recorder = options, recorder
        self._builder: FrameBuilder | None = None
        self._box: Box | None = None
        self._bonds: Ints | None = None
        self._start_positions: Floats | None = None
        self._last_positions: Floats | None = None
        self._temperature_kelvin: Any = None
        # Each new simulation counts its blocks and its time from zero again.
        self._step = self._step_offset = 0
        self._time = self._time_offset = 0.0

    def handle_event(self, name: str, values: Mapping[str, Any]) -> None:
        """Process the event `name`. Unknown events are ignored."""
        if name == "initArgs":
            lengths = values.get("PBCbox", False)
            self._box = Box(np.diag(np.asarray(lengths, float))) if np.any(lengths) else None
            self._temperature_kelvin = values.get("temperature")
            self._step_offset, self._time_offset = self._step, self._time
        elif name == "starting_conformation":
            self._start_positions = np.array(values["pos"], float)
        elif name == "forcekit_polymer_chains":
            self._bonds = _list_backbone_bonds(values["chains"])
        elif name == "applied_forces" and self._bonds is None:
            import openmm as mm

            forces = map(mm.XmlSerializer.deserialize, values.values())
            self._bonds = collect_bonds(iterate_force_bonds(forces))
        elif name == "data":
            self._record_block(values)

    def _record_block(self, values: Mapping[str, Any]) -> None:
        positions = np.array(values["pos"], float)
        start_positions, self._start_positions = self._start_positions, None
        self._step = self._step_offset + int(values["block"]) + 1
        self._time = self._time_offset + float(values["time"])
        if self._builder is None:
            self._begin_recording(positions if start_positions is None else start_positions)
        elif start_positions is not None and not self._is_last_conformation(start_positions):
            self._recorder.start_segment()
        self._last_positions = positions
        if due := self._options.schedule.get_due_observers(self._step):
            thermo = self._compute_thermo(values) if "thermo" in due else {}
            self._recorder.record_step(
                self._step, lambda: self._build_frame(positions), self._time, thermo
            )
        else:
            self._recorder.update_progress(self._step)
            self._recorder.flush_if_due()

    def _begin_recording(self, positions: Floats) -> None:
        topology = Snapshot(positions, self._box, bonds=self._bonds)
        self._builder = FrameBuilder(topology, self._options.select, self._options.beads)
        frame = self._build_frame(positions)
        frame.step = 0
        self._recorder.begin(frame)

    def _build_frame(self, positions: Floats) -> Frame:
        assert self._builder
        return self._builder.build_frame(positions, self._box)

    def _is_last_conformation(self, positions: Floats) -> bool:
        assert self._last_positions is not None
        return np.allclose(positions, self._last_positions, rtol=0, atol=_MAX_ROUNDING_ERROR)

    def _compute_thermo(self, values: Mapping[str, Any]) -> dict[str, float]:
        """Convert polychrom's energies, which are in kT per particle, to kJ/mol."""
        from simkit.engines.openmm_system import KELVIN_PER_EPSILON

        thermal_energy = float(self._temperature_kelvin) / KELVIN_PER_EPSILON
        return {
            "temperature": thermal_energy * float(values["kineticEnergy"]) / 1.5,
            "potential_energy": thermal_energy * float(values["potentialEnergy"]),
        } | ({"density": len(values["pos"]) / self._box.volume} if self._box else {})


def _list_backbone_bonds(chains: Ints) -> Ints:
    """List the bonds of polychrom's chains, given as rows of start, end and whether closed."""
    bonds = []
    for start, end, is_ring in np.asarray(chains).tolist():
        beads = np.arange(start, end)
        bonds.append(np.column_stack([beads, np.roll(beads, -1)])[: None if is_ring else -1])
    return np.concatenate(bonds)
