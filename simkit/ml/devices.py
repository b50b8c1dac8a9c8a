"""The device and the CPU threads that torch uses."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch

from simkit.errors import SimkitError
from simkit.parallel import resolve_thread_count

_PAUSE_SOFT = 1
# A forked child would deadlock on the threads of GNU OpenMP, so they are stopped before a fork.
if sys.platform == "linux" and (
    _pause := getattr(ctypes.CDLL(torch._C.__file__), "omp_pause_resource_all", None)
):
    os.register_at_fork(before=partial(_pause, _PAUSE_SOFT))


def choose_device(name: str) -> torch.device:
    """Return the usable torch device `name`. "auto" is a CUDA GPU if there is one, else the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0][:120]
        raise SimkitError(f"cannot use the device {name!r}: {cause}") from None
    return torch.device(name)


@contextmanager
def limit_torch_threads(threads: int | None) -> Iterator[None]:
    """Set torch's thread count within the block; None keeps the current count."""
    previous_count = torch.get_num_threads()
    torch.set_num_threads(previous_count if threads is None else resolve_thread_count(threads))
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)
