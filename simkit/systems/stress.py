"""How a run samples its pressure tensor, and the definitions that both correlators share.

A multiple-tau correlator (Ramírez, Sukumaran, Vorselaars and Likhtman, J. Chem. Phys. 133, 154103,
2010) halves the resolution from level to level. Level 0 correlates the samples at lags 0 to 15, and
level l ≥ 1 correlates means of 2ˡ samples at lags 8 to 15 in units of 2ˡ.
"""

from dataclasses import dataclass

import numpy as np

from simkit.arrays import Floats, Ints

#: The columns of the table `stress`, in LAMMPS's order.
TENSOR_COLUMNS = ("pxx", "pyy", "pzz", "pxy", "pxz", "pyz")
#: The first and the last lag, exclusive, of each level above 0, in that level's units.
FIRST_LEVEL_LAG, LEVEL_LENGTH = 8, 16
#: The weights of the autocorrelations of xy, xz, yz and the three normal differences in G kT / V.
COMPONENT_WEIGHTS = np.repeat([1 / 5, 1 / 30], 3)


@dataclass(frozen=True)
class StressSampling:
    """The intervals in steps between two rows of the table `stress`, and between two samples."""

    every: int
    sample_every: int

    def list_engine_lags(self) -> tuple[Ints, Ints]:
        """List the lags, in samples, that the engine correlates, and the level of each.

        They end at `FIRST_LEVEL_LAG` rows, from where the rows of `stress` are correlated instead.
        """
        limit = FIRST_LEVEL_LAG * self.every // self.sample_every
        levels = np.repeat(np.arange(limit.bit_length()), FIRST_LEVEL_LAG)
        lags = np.resize(np.arange(FIRST_LEVEL_LAG, LEVEL_LENGTH), len(levels)) << levels
        first_lags = np.arange(FIRST_LEVEL_LAG)
        return (
            np.append(first_lags, lags[lags < limit]),
            np.append(0 * first_lags, levels[lags < limit]),
        )


def compute_shear_components(tensors: Floats) -> Floats:
    """Convert rows of `TENSOR_COLUMNS` to the six components that `COMPONENT_WEIGHTS` weighs."""
    normal = tensors[:, :3]
    return np.hstack([tensors[:, 3:], normal - np.roll(normal, -1, axis=1)])
