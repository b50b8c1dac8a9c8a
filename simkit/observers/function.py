"""A user-defined function as an observer."""

import copy
import pkgutil
import runpy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from simkit.errors import SimkitError
from simkit.frame import Frame
from simkit.observers.base import Observed, Observer


@dataclass(frozen=True)
class FunctionObserver(Observer):
    """An observer that calls a function on a copy of each frame.

    Args:
        name: The name of the table.
        function: A function of a `Frame`. It returns a number or a list of numbers (which become
            the column `value`), a dict of such columns, a list of dicts, or a DataFrame. The
            columns must be the same for every frame.
    """

    name: str
    function: Callable[[Frame], Any]

    def observe(self, frame: Frame, threads: int | None = None) -> Observed:
        """Compute the table `name`; see `Observer.observe`."""
        try:
            # The copy keeps the function from modifying the frame that is saved and observed.
            return {self.name: _convert_result(self.function(copy.deepcopy(frame)))}
        except Exception as error:
            raise SimkitError(
                f"the observer {self.name!r} failed at step {frame.step}: "
                f"{type(error).__name__}: {error}"
            ) from error


def as_observer(observer: Observer | Callable[[Frame], Any]) -> Observer:
    """Wrap a plain function in a `FunctionObserver` of the same name; pass an observer through."""
    if isinstance(observer, Observer):
        return observer
    if isinstance(observer, type) and issubclass(observer, Observer):
        raise SimkitError(f"the observer must be an instance: write {observer.__name__}()")
    if not callable(observer):
        raise SimkitError(f"the observer must be an Observer or a function, not {observer!r}")
    name = getattr(observer, "__name__", "")
    # `analyse` reserves the table name "frames".
    return FunctionObserver(
        name if name.isidentifier() and name != "frames" else "result", observer
    )


def load_function(source: Any) -> Callable[..., Any]:
    """Import "file.py:name" or "package.module:name"; return a callable `source` unchanged."""
    function = source
    if isinstance(source, str):
        file, _, name = source.rpartition(":")
        try:
            is_file = file.endswith(".py")
            function = runpy.run_path(file).get(name) if is_file else pkgutil.resolve_name(source)
        except Exception as error:
            raise SimkitError(f"cannot load {source}: {type(error).__name__}: {error}") from error
    if not callable(function):
        raise SimkitError(f"{source!r} is not a function")
    return function


def _convert_result(result: Any) -> pd.DataFrame:
    if result is None:
        raise ValueError("the function returned None")
    if isinstance(result, pd.DataFrame):
        table = result.reset_index(drop=True)
    elif isinstance(result, list) and result and isinstance(result[0], Mapping):
        table = pd.DataFrame(result)
    else:
        columns = dict(result) if isinstance(result, Mapping) else {"value": result}
        is_scalar = all(np.ndim(values) == 0 for values in columns.values())
        table = pd.DataFrame(columns, index=[0] if is_scalar else None)
    return table.rename(columns=str)
