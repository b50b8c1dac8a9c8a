"""One snapshot of a system and its geometry.

- `Frame`: whole rings and linear chains in an optional periodic box.
- `Box`: an orthogonal or triclinic periodic cell.
- `Chains`: the mapping from atoms to chains, which turns atom positions into frames.
- `as_curve`: validation of one (N, 3) curve.

`unwrap` removes periodic jumps along bonds, and `neighbor_search` finds overlapping chains.
"""

from simkit.frame.box import Box
from simkit.frame.chains import Chains
from simkit.frame.curve import as_curve
from simkit.frame.frame import Frame

__all__ = ["Box", "Chains", "Frame", "as_curve"]
