"""Building frames from the atoms of a user's simulation."""

from dataclasses import replace

import numpy as np

from simkit.arrays import Floats
from simkit.errors import SimkitError
from simkit.frame import Box, Chains, Frame
from simkit.io.chain_builder import ChainBuilder
from simkit.io.plausibility import BondLengthValidator
from simkit.io.snapshot import Snapshot


class FrameBuilder:
    """Finds the chains once, as the analysis commands do, and builds a frame from each state.

    Args:
        topology: All atoms, in the order of their ids.
        select: An MDAnalysis selection of the atoms to observe, or None for all.
        beads: If given, the selected atoms are consecutive rings of this size, whatever the bonds.
    """

    def __init__(self, topology: Snapshot, select: str | None, beads: int | None) -> None:
        selected = None
        if select is not None:
            from simkit.io.universe import select_atoms

            selected = select_atoms(topology, select)
        self._chains: Chains | ChainBuilder
        if beads is not None:
            rows = np.arange(len(topology.positions)) if selected is None else selected.nonzero()[0]
            if beads < 3 or len(rows) % beads:
                raise SimkitError(f"{len(rows)} particles do not form rings of `beads={beads}`")
            self._chains = replace(Chains.from_lengths([beads] * (len(rows) // beads)), order=rows)
        elif topology.bonds is None or not len(topology.bonds):
            raise SimkitError(
                "the simulation has no bonds: pass `beads=N` for rings of N consecutive particles"
            )
        else:
            self._chains = ChainBuilder(topology, topology, selected=selected)
        self._bond_validator = BondLengthValidator()

    def build_frame(self, positions: Floats, box: Box | None) -> Frame:
        """Build the frame of the unwrapped `positions` of all atoms, in the order of their ids."""
        if isinstance(self._chains, ChainBuilder):
            return self._chains.build_frame(Snapshot(positions, box, is_continuous=True))
        frame = self._chains.build_frame(positions, box, is_continuous=True)
        self._bond_validator.check(frame)
        return frame
