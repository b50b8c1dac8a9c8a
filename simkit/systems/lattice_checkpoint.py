"""The file from which the lattice Monte Carlo of a melt resumes."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from simkit.signals import RunStopped
from simkit.storage.versioned_npz import NamedArrays, NpzFormat

FILE_NAME = "lattice.npz"
MIN_SAVE_INTERVAL_SECONDS = 1.0
_MAX_SAVE_TIME_FRACTION = 0.01
_FORMAT = NpzFormat("lattice checkpoint", "lattice_checkpoint_format", 1, "simkit melt")


@dataclass
class LatticeCheckpoint:
    """Stores the state of `lattice_melt` in `directory`, which belongs to one set of arguments.

    Attributes:
        directory: Where the file is.
        stop: If set, the Monte Carlo raises `RunStopped` within ten sweeps.
        prepare_directory: Called before each save; it must ensure that `directory` exists.
    """

    directory: Path
    stop: threading.Event = field(default_factory=threading.Event)
    prepare_directory: Callable[[], object] = lambda: None
    _save_time: float = field(default_factory=time.monotonic, init=False)
    _save_seconds: float = field(default=0.0, init=False)

    def load_state(self) -> NamedArrays | None:
        """Read the stored state, or return None if there is none."""
        if not (path := self.directory / FILE_NAME).exists():
            return None
        logging.getLogger("simkit").info("resuming the lattice run from %s", path)
        return _FORMAT.read_arrays(path)

    def save_state(self, state: Mapping[str, Any]) -> None:
        """Store `state`, unless the previous save is too recent."""
        interval = max(MIN_SAVE_INTERVAL_SECONDS, self._save_seconds / _MAX_SAVE_TIME_FRACTION)
        if time.monotonic() - self._save_time >= interval:
            self.prepare_directory()
            start = time.monotonic()
            _FORMAT.write_arrays(self.directory / FILE_NAME, state)
            self._save_time = time.monotonic()
            self._save_seconds = self._save_time - start

    def check_stop(self) -> None:
        """Raise `RunStopped` if `stop` is set."""
        if self.stop.is_set():
            raise RunStopped("stopped in the lattice run; the same command resumes it")

    def remove_file(self) -> None:
        """Delete the stored state."""
        (self.directory / FILE_NAME).unlink(missing_ok=True)
