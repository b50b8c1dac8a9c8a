"""The OpenMM engine."""

import math
from functools import cache
from typing import Any

import numpy as np
import openmm as mm

from simkit.arrays import Floats
from simkit.engines import openmm_system as terms
from simkit.engines.base import Engine
from simkit.errors import SimkitError
from simkit.extras import format_install_hint
from simkit.frame import Box, Frame
from simkit.parallel import resolve_thread_count
from simkit.systems.stage import BAROSTAT_MODULUS, BAROSTAT_TIME, Stage, State

_GPU_PLATFORMS = ("CUDA", "HIP", "OpenCL")
# OpenCL also has drivers for CPUs, on which it is slower than either engine's own code.
_GPU_DRIVERS = ("NVIDIA", "AMD", "Apple", "Graphics")
# With fewer beads per thread, the CPU platform's threads cost more than they save.
_BEADS_PER_THREAD = 5000
# The box and the wall are updated at this interval in steps.
_RESCALE_INTERVAL = 20
# The change of ln L over which the virial is taken as a finite difference.
_PROBE_STRAIN = 2e-4


def _list_platform_names() -> list[str]:
    return [mm.Platform.getPlatform(k).getName() for k in range(mm.Platform.getNumPlatforms())]


def _create_test_context(name: str) -> mm.Context:
    system = mm.System()
    system.addParticle(1.0)
    return mm.Context(system, mm.VerletIntegrator(1.0), mm.Platform.getPlatformByName(name))


def get_platform_error(name: str) -> str | None:
    """Return the reason why the platform `name` is unusable, or None if it works."""
    if name not in _list_platform_names():
        advice = f"; with an NVIDIA GPU and its driver, {format_install_hint('gpu')}"
        return f"it has {', '.join(_list_platform_names())}" + advice * (name == "CUDA")
    try:
        _create_test_context(name)
    except mm.OpenMMException as error:
        return str(error)
    return None


@cache
def find_gpu_platform() -> str | None:
    """Return the name of the fastest GPU platform with a working device, or None."""
    name = next((name for name in _GPU_PLATFORMS if not get_platform_error(name)), None)
    if name == "OpenCL":
        context = _create_test_context(name)
        driver = context.getPlatform().getPropertyValue(context, "OpenCLPlatformName")
        return name if any(word in driver for word in _GPU_DRIVERS) else None
    return name


class OpenMMEngine(Engine):
    """Runs a stage on an OpenMM platform: by default a GPU if there is one, else the CPU."""

    def __init__(self, platform: str | None = None, threads: int | None = None) -> None:
        canonical_names = {name.lower(): name for name in (*_GPU_PLATFORMS, "CPU", "Reference")}
        name = (
            canonical_names.get(platform.lower(), platform)
            if platform
            else find_gpu_platform() or "CPU"
        )
        if reason := get_platform_error(name):
            raise SimkitError(f"OpenMM cannot use the platform {name}: {reason}")
        self._platform, self._threads = name, resolve_thread_count(threads)
        self.description = f"OpenMM {mm.__version__} on its {name} platform"
        self.context: Any = None
        self._probe: Any = None

    def start(self, state: State, stage: Stage, seed: int) -> None:
        self.close()
        self._stage, self._chains, self._box, self._completed_steps = (
            stage,
            state.frame,
            state.box,
            0,
        )
        model = stage.model
        integrator = mm.LangevinMiddleIntegrator(
            model.temperature * terms.KELVIN_PER_EPSILON, model.friction, model.timestep
        )
        integrator.setRandomNumberSeed(1 + seed % (2**31 - 1))  # 0 means a random seed.
        self.context = self._create_context(terms.build_system(state, stage), integrator)
        self.context.setPositions(state.frame.positions)
        self.context.setVelocities(state.velocities)

    def advance(self, steps: int) -> None:
        stage, end = self._stage, self._completed_steps + steps
        has_moving_bounds = stage.changes_box or (
            stage.wall is not None and stage.wall[0] != stage.wall[1]
        )
        try:
            while self._completed_steps < end:
                chunk_steps = end - self._completed_steps
                if has_moving_bounds:
                    if self._completed_steps % _RESCALE_INTERVAL == 0:
                        self._move_bounds(
                            min(_RESCALE_INTERVAL, stage.steps - self._completed_steps)
                        )
                    chunk_steps = min(
                        chunk_steps, _RESCALE_INTERVAL - self._completed_steps % _RESCALE_INTERVAL
                    )
                self.context.getIntegrator().step(chunk_steps)
                self._completed_steps += chunk_steps
        except mm.OpenMMException as error:
            raise SimkitError(f"OpenMM stopped: {str(error).split('.  ')[0]}") from None

    def get_state(self) -> State:
        # Request unwrapped positions: OpenMM would wrap both biased rings as one molecule.
        snapshot, chains = self.context.getState(positions=True, velocities=True), self._chains
        positions = snapshot.getPositions(asNumpy=True)._value
        frame = Frame.from_arrays(
            positions,
            chains.offsets,
            chains.chain_ids,
            chains.ring_count,
            self._box,
            is_continuous=True,
        )
        return State(frame, snapshot.getVelocities(asNumpy=True)._value)

    def get_thermo(self) -> dict[str, float]:
        state = self.get_state()
        bead_count = len(state.velocities)
        pressure = self._compute_pressure(state)
        self._update_probe(state, 1.0)
        pair, bond, bending, field = (
            self._compute_energy({group}) / bead_count for group in range(4)
        )
        return {
            "temperature": float(np.mean(state.velocities**2)),
            "pressure": pressure,
            "density": bead_count / self._box.volume,
            "potential_energy": pair + bond + bending + field,
            "pair_energy": pair,
            "bond_energy": bond,
            "bending_energy": bending,
        }

    def close(self) -> None:
        self.context = self._probe = None

    def _create_context(self, system: mm.System, integrator: mm.Integrator) -> mm.Context:
        properties = {}
        if self._platform == "CPU":
            max_threads = max(1, system.getNumParticles() // _BEADS_PER_THREAD)
            properties["Threads"] = str(min(self._threads, max_threads))
        elif self._platform in ("CUDA", "HIP"):
            properties["Precision"] = "mixed"
        platform = mm.Platform.getPlatformByName(self._platform)
        return mm.Context(system, integrator, platform, properties)

    def _move_bounds(self, steps: int) -> None:
        """Move the wall or rescale the box by the change over the next `steps` steps."""
        stage = self._stage
        if stage.wall:
            radius = np.interp(self._completed_steps + steps, (0, stage.steps), stage.wall)
            self.context.setParameter("wall", radius)
            return
        state, rate = self.get_state(), stage.strain_rate
        if stage.isobaric:
            excess = self._compute_pressure(state) - stage.model.pressure
            rate = excess / (3 * BAROSTAT_MODULUS * BAROSTAT_TIME)
        positions, self._box = _scale_state(state, math.exp(rate * steps * stage.model.timestep))
        _set_configuration(self.context, positions, self._box)

    def _compute_pressure(self, state: State) -> float:
        """Compute P = (Σv² − dU / d ln L) / 3V. Bending does not change with scale."""
        energies = []
        for strain in (-_PROBE_STRAIN, _PROBE_STRAIN):
            self._update_probe(state, math.exp(strain))
            energies.append(self._compute_energy({terms.PAIR_GROUP, terms.BOND_GROUP}))
        virial = (energies[0] - energies[1]) / (2 * _PROBE_STRAIN)
        return float(np.sum(state.velocities**2) + virial) / (3 * state.box.volume)

    def _update_probe(self, state: State, scale: float) -> None:
        """Copy the scaled state to a second context, so that queries do not affect the run."""
        if self._probe is None:
            system = terms.build_system(state, self._stage, exact_energy=True)
            self._probe = self._create_context(system, mm.VerletIntegrator(1.0))
        if self._stage.wall:
            self._probe.setParameter("wall", self.context.getParameter("wall"))
        _set_configuration(self._probe, *_scale_state(state, scale))

    def _compute_energy(self, groups: set[int]) -> float:
        return self._probe.getState(energy=True, groups=groups).getPotentialEnergy()._value


def _scale_state(state: State, scale: float) -> tuple[Floats, Box]:
    box = state.box
    return scale * state.frame.positions, Box(scale * box.vectors, scale * box.origin)


def _set_configuration(context: mm.Context, positions: Floats, box: Box) -> None:
    context.setPeriodicBoxVectors(*terms.reduce_box_vectors(box))
    context.setPositions(positions)
