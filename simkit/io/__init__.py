"""File input and output.

- `load`: open any supported file as a lazy `Trajectory` of frames.
- `write_data`: write a frame as a LAMMPS data file.

`detection` chooses a reader. Readers of atoms yield `snapshot.Snapshot`s, from which
`chain_builder` makes frames: by `biomolecules`, `molecular_graph` or `unbonded_chains`. Readers of
bare curves use `curves`. All checks of chains against coordinates are in `plausibility`.
"""

from simkit.io.lammps_write import write_data
from simkit.io.loading import load
from simkit.io.trajectory import Trajectory

__all__ = ["Trajectory", "load", "write_data"]
