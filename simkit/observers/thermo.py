"""Thermodynamics as an observer."""

from dataclasses import dataclass

import numpy as np

from simkit.frame import Frame
from simkit.observers.base import Observed, Observer


@dataclass(frozen=True)
class ThermoObserver(Observer):
    """An observer of the engine's thermodynamic quantities.

    The table `thermo` has one row for each frame: `time`, the mean `bond_length`, and every entry
    of `Frame.thermo`, all in the engine's units.
    """

    def observe(self, frame: Frame, threads: int | None = None) -> Observed:
        """Compute the table `thermo`; see `Observer.observe`."""
        row = {
            "time": np.nan if frame.time is None else frame.time,
            "bond_length": frame.bond_lengths.mean(),
            **frame.thermo,
        }
        return {"thermo": {name: np.array([value]) for name, value in row.items()}}
