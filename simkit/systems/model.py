"""The force field and the thermostat, as data that every engine reads."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

WCA_CUTOFF = 2 ** (1 / 6)
ATTRACTION_CUTOFF = 2.5
BOND_LENGTH = 0.97
MAX_DENSITY = 1.2
_EQUILIBRIUM_KEYS = ("bending", "temperature", "fene_k", "fene_r0", "bond_scale")
# The standard bonds keep strands from crossing up to about this temperature.
_MAX_SAFE_TEMPERATURE = 2.5


def _reject_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false")
    return value


Count = Annotated[int, BeforeValidator(_reject_boolean), Field(ge=0, le=10**15)]
Interval = Annotated[Count, Field(ge=1)]
Amount = Annotated[float, BeforeValidator(_reject_boolean), Field(ge=0)]
Positive = Annotated[Amount, Field(gt=0)]


class Settings(BaseModel):
    """A table of a configuration, which rejects unknown keys and NaN."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Model(Settings):
    """Kremer-Grest beads and springs under a Langevin thermostat, in Lennard-Jones units.

    Unbonded beads repel by WCA. A bond has the energy `bond_scale` (WCA + FENE), where FENE is
    −½ `fene_k` `fene_r0`² ln(1 − r²/`fene_r0`²). Bending costs `bending` (1 − cos θ).
    """

    temperature: Positive = 1.0
    friction: Positive = 1.0
    timestep: Positive = 0.005
    bending: Amount = 0.0
    fene_k: Positive = 30.0
    fene_r0: Annotated[Positive, Field(ge=1.2, le=1.9)] = 1.5
    bond_scale: Positive = 1.0
    attraction: Positive = 1.0
    pressure: Positive = 5.0

    @model_validator(mode="after")
    def _derive_defaults(self) -> Self:
        if "bond_scale" not in self.model_fields_set:
            self.bond_scale = choose_bond_scale(self.temperature)
        # The fastest motion is a bond's vibration or, at a high temperature, a collision.
        stiffness = max(self.temperature, self.bond_scale * self.fene_k / 30)
        if "timestep" not in self.model_fields_set:
            self.timestep = min(self.timestep, float(f"{0.008 / math.sqrt(stiffness):.2g}"))
        return self

    @property
    def longest_bond(self) -> float:
        """The bond-length limit: just below 0.949 `fene_r0`, where LAMMPS clamps the force."""
        return 0.94 * self.fene_r0

    @property
    def crossing_barrier(self) -> float:
        """The minimum energy, in kT, of two perpendicular bonds that cross at their midpoints."""
        length = np.linspace(0.7, self.longest_bond, 200)
        fene = -0.5 * self.fene_k * self.fene_r0**2 * np.log1p(-((length / self.fene_r0) ** 2))
        bond = self.bond_scale * (fene + _compute_wca_energy(length))
        crossing = 2 * (bond - bond.min()) + 4 * _compute_wca_energy(length / math.sqrt(2))
        return float(crossing.min() / self.temperature)

    def count_steps(self, time: float) -> int:
        """Convert `time`, in τ, to the nearest number of steps."""
        return round(time / self.timestep)

    def get_equilibrium_settings(self) -> dict[str, float]:
        """Return the settings that simkit's data files record."""
        return select_equilibrium_keys(dict(self))


def select_equilibrium_keys(table: Mapping[str, float]) -> dict[str, float]:
    """Select the keys of a `[model]` table that determine the ensemble at a fixed volume."""
    return {key: table[key] for key in _EQUILIBRIUM_KEYS if key in table}


def choose_bond_scale(temperature: float) -> float:
    """Choose the default `bond_scale`, which keeps strands from crossing at `temperature`."""
    return temperature if temperature > _MAX_SAFE_TEMPERATURE else 1.0


def _compute_wca_energy(distance: np.ndarray) -> np.ndarray:
    return (2 * np.minimum(distance, WCA_CUTOFF) ** -6 - 1) ** 2
