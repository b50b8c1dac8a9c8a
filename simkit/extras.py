"""Checks for the optional libraries of the extras."""

import ctypes
import os
import sys
from importlib import import_module
from importlib.util import find_spec

from simkit.errors import SimkitError

_MODULES = {
    "ml": ("torch", "sklearn", "safetensors"),
    "cluster": ("submitit", "distributed"),
}


def require_extra(extra: str, *modules: str) -> None:
    """Raise an error that names `extra` if any of `modules` (default: all of it) is missing."""
    modules = modules or _MODULES[extra]
    if missing := [name for name in modules if find_spec(name) is None]:
        raise SimkitError(f"this needs {', '.join(missing)}: {format_install_hint(extra)}")
    if "torch" in modules:
        _import_torch_with_bundled_blas()


def format_install_hint(extra: str) -> str:
    """Format the instruction for installing `extra`."""
    return f"install simkit's `{extra}` extra, with pip install '.[{extra}]' in its checkout"


def _import_torch_with_bundled_blas() -> None:
    """Import torch so that it binds to its bundled BLAS.

    LAMMPS exports its OpenBLAS symbols to every library loaded after it, and torch crashes in them.
    """
    if sys.platform == "linux" and hasattr(ctypes.CDLL(None), "sgemm_"):
        flags = sys.getdlopenflags()
        sys.setdlopenflags(flags | os.RTLD_DEEPBIND)
        try:
            import_module("torch")
        finally:
            sys.setdlopenflags(flags)
