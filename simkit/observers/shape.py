"""The size and shape of chains as an observer."""

from dataclasses import dataclass

import numpy as np

from simkit.frame import Frame
from simkit.observers.averaging.species import label_chain_kinds
from simkit.observers.base import Observed, Observer
from simkit.topology.geometry.shape import compute_chain_shapes


@dataclass(frozen=True)
class ShapeObserver(Observer):
    """An observer of each chain's size, shape and position.

    The table `shape` has one row for each chain: `ring` (the chain's id), `rg`, `asphericity`, the
    centre of mass `x, y, z`, `kind` ("ring" or "linear") and `beads`.
    Lengths are in the frame's units.
    """

    def observe(self, frame: Frame, threads: int | None = None) -> Observed:
        """Compute the table `shape`; see `Observer.observe`."""
        labels = {"kind": label_chain_kinds(frame), "beads": np.diff(frame.offsets)}
        return {"shape": {**compute_chain_shapes(frame), **labels}}
