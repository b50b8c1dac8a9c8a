"""The interface between the run driver and a molecular dynamics engine."""

from abc import ABC, abstractmethod

from simkit.observers import Observed
from simkit.systems.stage import Stage, State


class Engine(ABC):
    """Integrates one stage at a time. Reading the state never changes the trajectory."""

    #: The engine's name, version and platform, for log messages and run.json.
    description: str

    @abstractmethod
    def start(self, state: State, stage: Stage, seed: int) -> None:
        """Discard any earlier simulation and prepare to run `stage` from `state`."""

    @abstractmethod
    def advance(self, steps: int) -> None:
        """Integrate `steps` steps. The trajectory does not depend on how steps split into calls."""

    @abstractmethod
    def get_state(self) -> State:
        """Return the current positions and velocities, unvalidated and without a step or time."""

    @abstractmethod
    def get_thermo(self) -> dict[str, float]:
        """Return the temperature, pressure, density and energies per bead."""

    def read_stress(self) -> Observed:
        """Return the tables `stress` and `stress_correlation` of the interval that ends now."""
        raise NotImplementedError(f"{self.description} cannot sample the stress")

    @abstractmethod
    def close(self) -> None:
        """Release the engine's resources."""
