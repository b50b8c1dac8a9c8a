"""A hidden directory beside an output, from which an interrupted job resumes."""

import hashlib
import logging
import shutil
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import simkit
from simkit.errors import SimkitError
from simkit.signals import RunStopped
from simkit.storage.versioned_npz import NamedArrays, NpzFormat

_PART_FORMAT = NpzFormat("partial result", "partial_result_format", 1, "simkit")
# A job that fails on bad input keeps its partial results if it has run for longer than this.
_KEEP_ON_ERROR_SECONDS = 60.0
_log = logging.getLogger("simkit")


class _Terminated(BaseException):
    """Raised by the SIGTERM handler. No `except Exception` in the job intercepts it."""


@dataclass(frozen=True)
class Workspace:
    """The partial results of one job. If `directory` is None, nothing is stored."""

    directory: Path | None = None

    def get_path(self, name: str) -> Path | None:
        """Return the path of the partial result `name`, or None if nothing is stored."""
        return None if self.directory is None else self.directory / name

    def load_or_compute(self, name: str, compute: Callable[[], NamedArrays]) -> NamedArrays:
        """Return the arrays stored as `name`; if they are missing or damaged, compute them."""
        if (path := self.get_path(f"{name}.npz")) is None:
            return compute()
        with suppress(SimkitError):
            return _PART_FORMAT.read_arrays(path)
        path.unlink(missing_ok=True)
        arrays = compute()
        _PART_FORMAT.write_arrays(path, arrays)
        return arrays


@contextmanager
def open_workspace(output: Path | None, job: object, keep: bool = False) -> Iterator[Workspace]:
    """Yield the workspace of `job`, and delete it when the block succeeds.

    The caller holds the lock on `output`, through `guard_outputs`.

    Args:
        output: The file that the job writes. If None, the workspace stores nothing.
        job: The job's settings. Partial results of settings with another `repr` are deleted.
        keep: Whether the workspace stays after success, as a cache for the same job.

    Raises:
        RunStopped: If the process receives SIGTERM within the block.
    """
    if output is None:
        yield Workspace()
        return
    digest = hashlib.sha256(repr((simkit.__version__, job)).encode()).hexdigest()
    parent = output.with_name(f".{output.name}.partial")
    directory, started = parent / f"job-{digest[:16]}", time.monotonic()
    is_resumed = any(directory.glob("[!.]*"))
    if is_resumed:
        _log.info("resuming from the %s results in %s", "cached" if keep else "partial", parent)
    elif parent.exists():
        if any(parent.glob("*/[!.]*")):
            _log.info("the inputs or options differ from those of the earlier job, so it restarts")
        shutil.rmtree(parent)
    directory.mkdir(parents=True, exist_ok=True)
    try:
        with _raise_on_sigterm():
            yield Workspace(directory)
    except _Terminated:
        raise RunStopped("stopped on request; the same command resumes the work") from None
    except SimkitError as error:
        is_short = not is_resumed and time.monotonic() - started < _KEEP_ON_ERROR_SECONDS
        if is_short and not isinstance(error, RunStopped):
            shutil.rmtree(parent)
        raise
    if not keep:
        shutil.rmtree(parent)


@contextmanager
def _raise_on_sigterm() -> Iterator[None]:
    def raise_terminated(*_: object) -> None:
        raise _Terminated

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous_handler = signal.signal(signal.SIGTERM, raise_terminated)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler or signal.SIG_DFL)
