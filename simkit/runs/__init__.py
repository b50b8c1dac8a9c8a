"""Simulations from a configuration, with stages, guards, checkpoints and resuming.

- `run` simulates into a directory, and `RunFolder` reads that directory.
- `simulate` and `relax` return only the last frame.
- `load_config` validates a TOML file or a dict, and returns a `Config`.
- `GuardError` and `RunStopped` are the ways in which a run ends early.
- `melt.equilibrated_melt` builds a melt, and the subpackage `campaign` sweeps many runs.
"""

from simkit.recording.guards import GuardError
from simkit.runs.config import Config, load_config
from simkit.runs.launch import relax, run, simulate
from simkit.signals import RunStopped
from simkit.storage.run_directory import RunFolder

__all__ = [
    "Config",
    "GuardError",
    "RunFolder",
    "RunStopped",
    "load_config",
    "relax",
    "run",
    "simulate",
]
