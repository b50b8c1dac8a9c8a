"""The static structure of chains and melts.

- `StructureObserver`: one frame's internal distances, contacts, bond correlation, form factor,
  structure factor and gyration tensors.
- `average_structure`: the means of an observer's tables over frames, with errors and a summary.
- `analyse_structure`: the same for files, runs and campaigns, in constant memory.
- `scaling`: sizes and threadings against a campaign's swept key, with local exponents.
"""

from simkit.observers.structure.analysis import analyse_structure
from simkit.observers.structure.averages import average_structure
from simkit.observers.structure.observer import StructureObserver

__all__ = ["StructureObserver", "analyse_structure", "average_structure"]
