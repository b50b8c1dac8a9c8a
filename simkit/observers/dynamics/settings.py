"""The options of statistics over time."""

from dataclasses import dataclass
from math import inf
from typing import Literal

from simkit.errors import SimkitError
from simkit.observers.averaging.species import SpeciesIds, Split

Clock = Literal["time", "step", "frame"]
#: In bonds. Shallower threadings appear and vanish as the minimal surface moves.
DEFAULT_MIN_DEPTH = 3.0


@dataclass(frozen=True)
class DynamicsSettings:
    """The keywords of `threading_dynamics`, which documents them."""

    bridge: int = 0
    min_depth: float = DEFAULT_MIN_DEPTH
    clock: Clock | None = None
    dt: float | None = None
    discard: float = 0.0
    remove_drift: bool | None = None
    split: Split = "kind"
    species: SpeciesIds | None = None
    segment: int | None = None

    def __post_init__(self) -> None:
        for name in ("bridge", "min_depth", "discard"):
            if not 0 <= (value := getattr(self, name)) < inf:
                raise SimkitError(f"`{name}=` must be a finite number of at least 0, not {value}")
        if self.bridge != int(self.bridge):
            raise SimkitError(f"`bridge=` must be a whole number of frames, not {self.bridge}")
        if self.dt is not None and not 0 < self.dt < inf:
            raise SimkitError(f"`dt=` must be a positive number, not {self.dt}")
        if self.species is not None:
            species = {name: list(map(int, ids)) for name, ids in self.species.items()}
            object.__setattr__(self, "species", species)
