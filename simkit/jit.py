"""The numba options of every kernel, and a disk cache that expires with a kernel's imports.

Kernels are serial and release the GIL; `simkit.parallel` spreads them over threads. numba's own
`parallel=True` is not used, because a process that forks after it aborts.
"""

import hashlib
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Everything that lets sums vectorise, but not the flags that assume away NaN and infinity.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}
_PACKAGE = Path(__file__).parent
_IMPORT = re.compile(r"^from simkit([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile with IEEE arithmetic, as sign tests need."""
    return _compile(function, fastmath=False)


def fast_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile with reordered arithmetic, for sums. Any callers between it and Python are `inline`.

    Without inlining it would exist twice, reordered in two ways: the process that compiles it
    would run one copy, and those that load it from the cache the other.
    """
    return _compile(function, fastmath=_FAST_MATH, forceinline=True)


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a small helper with IEEE arithmetic, and always inline it into its caller."""
    return _compile(function, fastmath=False, forceinline=True)


def hot_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile as `kernel` does, without reference counts. `function` must not allocate arrays.

    Reference counting is atomic, and can dominate a loop that passes arrays to helpers.
    """
    return _compile(function, fastmath=False, _nrt=False)


def hot_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile as `inline` does, without reference counts; see `hot_kernel`."""
    return _compile(function, fastmath=False, forceinline=True, _nrt=False)


def _compile[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    # Every flag is explicit, since a callee inherits an unset flag from its first caller.
    flags = {"forceinline": False, "_nrt": True, "no_cfunc_wrapper": True, **options}
    dispatcher = numba.njit(nogil=True, error_model="numpy", **flags)(function)
    try:
        dispatcher._cache = _Cache(function)
    except RuntimeError:
        _log_once("compiling kernels anew, as no cache directory is writable; set NUMBA_CACHE_DIR")
    return cast(Function, dispatcher)


class _Cache(FunctionCache):
    """numba's cache, which also expires when a module that the kernel's file imports changes."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _compute_source_stamp(Path(function.__code__.co_filename))

    def load_overload(self, signature: Any, context: Any) -> Any:
        compiled = super().load_overload(signature, context)
        if compiled is None:
            _log_once("compiling kernels; this happens on first use only")
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        from filelock import FileLock

        # Without the lock, two processes can assign one file to two signatures. A failed write
        # only causes a later recompilation.
        with suppress(OSError), FileLock(Path(self.cache_path, "kernels.lock"), timeout=10):
            super().save_overload(signature, compiled)


@cache
def _log_once(message: str) -> None:
    logging.getLogger("simkit").info(message)


@cache
def _compute_source_stamp(source: Path) -> str:
    visited, pending = set(), [source]
    while pending:
        if (path := pending.pop()) not in visited:
            visited.add(path)
            pending += _list_imported_files(path)
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(visited))).hexdigest()


@cache
def _list_imported_files(source: Path) -> list[Path]:
    modules = []
    for module, names in _IMPORT.findall(source.read_text(encoding="utf-8")):
        base = _PACKAGE.joinpath(*module.split("."))
        modules += [base, *(base / name for name in re.findall(r"\w+", names))]
    files = [file for base in modules for file in (base.with_suffix(".py"), base / "__init__.py")]
    return [file for file in files if file.is_file() and file != _PACKAGE / "__init__.py"]
