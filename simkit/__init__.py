"""Simulate ring polymers and see their topology.

Every public name is an attribute of this package. `__init__.pyi` lists them, and each one is
imported on first use, so that `import simkit` does not load numba or pandas.
"""

from importlib import import_module
from typing import Any

import lazy_loader

_get_export, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("simkit-rings")
    return _get_export(name)
