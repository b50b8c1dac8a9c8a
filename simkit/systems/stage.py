"""What an engine is asked to do, and the state that passes from one stage to the next."""

import math
from dataclasses import dataclass

import numpy as np

from simkit.arrays import Floats
from simkit.frame import Box, Frame
from simkit.systems.builders import KnotSystem, PairSystem, System
from simkit.systems.model import WCA_CUTOFF, Model
from simkit.systems.stress import StressSampling

# Berendsen's barostat: d ln V / dt = (P − P₀) / (modulus × time).
BAROSTAT_MODULUS = 10.0
BAROSTAT_TIME = 10.0
# The spring that ties the centre of each of many pairs to its site, in kT/σ².
TETHER = 1.0
# Per step: this friction removes the heat of an unrelaxed start before it can stretch a bond.
_SETTLING_FRICTION = 0.1


@dataclass(frozen=True)
class State:
    """The unwrapped positions, box and velocities from which any engine can continue."""

    frame: Frame
    velocities: Floats

    @classmethod
    def from_temperature(cls, frame: Frame, temperature: float, seed: int) -> "State":
        """Draw Maxwell-Boltzmann velocities for the beads of `frame`, whose masses are 1."""
        rng = np.random.default_rng(seed)
        return cls(frame, rng.normal(0, math.sqrt(temperature), frame.positions.shape))

    @property
    def box(self) -> Box:
        """The periodic box of `frame`."""
        assert self.frame.box is not None, "every system is built in a box"
        return self.frame.box


@dataclass(frozen=True)
class Stage:
    """Every force and constraint that acts over the next `steps` steps."""

    model: Model
    steps: int
    isolated: bool = False
    bias: PairSystem | None = None
    attraction: bool = False
    isobaric: bool = False
    #: d ln L / dt of each edge of the box.
    strain_rate: float = 0.0
    #: The radius of the spherical wall at the first step and at the last.
    wall: tuple[float, float] | None = None
    #: How production samples the stress, and its steps so far; None in any earlier stage.
    stress: StressSampling | None = None
    production_step: int | None = None

    @classmethod
    def from_name(
        cls, name: str, steps: int, system: System, model: Model, state: State
    ) -> "Stage":
        """Describe the remaining `steps` of the stage `name`, which continue from `state`."""
        strain_rate, wall = 0.0, None
        if name == "settling":
            friction = max(model.friction, _SETTLING_FRICTION / model.timestep)
            model = model.model_copy(update={"friction": friction})
        if name == "compression" and system.volume is not None:
            strain_rate = math.log(system.volume / state.box.volume) / (3 * steps * model.timestep)
        if isinstance(system, KnotSystem) and system.confinement is not None and name != "settling":
            start = end = system.confinement
            if name == "compression":
                max_radius = float(np.linalg.norm(state.frame.positions, axis=1).max())
                start = max(end, max_radius + WCA_CUTOFF)
            wall = (start, end)
        return cls(
            model,
            steps,
            isolated=system.isolated,
            bias=system if isinstance(system, PairSystem) else None,
            attraction=name == "collapse",
            isobaric=name == "isobaric",
            strain_rate=strain_rate,
            wall=wall,
        )

    @property
    def changes_box(self) -> bool:
        """Whether the volume changes during the stage."""
        return self.isobaric or self.strain_rate != 0
