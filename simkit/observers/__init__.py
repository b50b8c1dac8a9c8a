"""Observers convert one frame to table rows, whether the frame comes from an engine or a file.

- `base`: the `Observer` interface.
- `threading`, `writhe`, `knots`, `shape`, `thermo`: the built-in observers.
- `entanglements`: the observer of primitive paths; `entanglement_summary` averages its table.
- `function`: `FunctionObserver`, which wraps a plain function.
- `analysis`: `analyse`, which applies an observer to files or frames.
- `resumable_analysis`: the same with a checkpoint on disk, for the command line.
- `mdanalysis`: the observers as MDAnalysis classes.
- `averaging`: standard errors, the drift test, species and directories of result tables.
- `dynamics`: statistics over time, computed from the observers' tables.
"""

from typing import TYPE_CHECKING

import lazy_loader

from simkit.observers.base import Observed, Observer, Tables

if TYPE_CHECKING:
    from simkit.observers import mdanalysis as mdanalysis
else:
    # MDAnalysis is imported on first use of `simkit.observers.mdanalysis`.
    __getattr__ = lazy_loader.attach(__name__, submodules=["mdanalysis"])[0]

__all__ = ["Observed", "Observer", "Tables"]
