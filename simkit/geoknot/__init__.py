"""GEOKNOT: curves of chosen knot types whose geometry is matched between the types.

- `geoknot` samples a set of curves.
- `Feature` defines the bins of one geometric feature that the sampler fills evenly.
- `KnotSet` holds the result, and reads and writes its files.
"""

from simkit.geoknot.features import Feature
from simkit.geoknot.knot_set import KnotSet
from simkit.geoknot.sampler import geoknot

__all__ = ["Feature", "KnotSet", "geoknot"]
