"""The guard that every output passes before it is written.

An output never replaces an input, a file of another kind, or the stored record of a run or a
campaign, and only one writer at a time can have it.

- A command wraps its work in `guard_outputs` or `guard_output_directory`, so that a bad path is
  rejected before the work starts and no second writer can start meanwhile.
- A function that writes one file uses `write_output`, which applies the same checks, including
  the inputs of any enclosing guard, and then writes atomically.
"""

import gzip
import json
import os
import re
import threading
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from simkit.errors import SimkitError
from simkit.files import remove_temporary_files, write_atomically
from simkit.storage.layout import find_owning_directory

type PathLike = str | Path
type FileIdentity = tuple[int, int]

_HEADER_BYTES = 16384
_LAMMPS_DATA_HEADER = re.compile(rb"\n\s*\d+\s+atoms\b(?s:.*)\b(atom types|xlo|Atoms)\b")
_DIRECTORY_LOCK_NAME = "output"
_protected_inputs: ContextVar[frozenset[FileIdentity]] = ContextVar("inputs", default=frozenset())
# The thread that holds each lock file of this process.
_lock_owners: dict[Path, int] = {}


@dataclass(frozen=True)
class OutputKind:
    """One kind of output file.

    Attributes:
        name: The kind, as error messages call it after "a".
        suffixes: The permitted lower-case suffixes. If empty, any name is permitted.
        matches: Tells whether an existing, non-empty file is of this kind and so may be replaced.
            If None, the suffix alone decides.
    """

    name: str
    suffixes: tuple[str, ...] = ()
    matches: Callable[[Path], bool] | None = None

    @classmethod
    def from_json_keys(cls, name: str, *keys: str) -> Self:
        """Create the kind of JSON file whose top-level object has all of `keys`."""
        return cls(name, (".json",), lambda path: set(keys) <= json.loads(path.read_bytes()).keys())

    @classmethod
    def from_npz_keys(cls, name: str, *keys: str) -> Self:
        """Create the kind of NPZ file that has an array for each of `keys`."""

        def has_arrays(path: Path) -> bool:
            with zipfile.ZipFile(path) as archive:
                return {f"{key}.npy" for key in keys} <= set(archive.namelist())

        return cls(name, (".npz",), has_arrays)

    @classmethod
    def from_header(cls, name: str, pattern: bytes | re.Pattern[bytes], *suffixes: str) -> Self:
        """Create the kind of file, gzipped if `.gz`, whose first 16 KiB contain `pattern`."""

        def has_header(path: Path) -> bool:
            with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
                return re.search(pattern, file.read(_HEADER_BYTES)) is not None

        return cls(name, suffixes, has_header)


TABLE = OutputKind("table", (".csv", ".parquet"))
HTML_PAGE = OutputKind("page", (".html", ".htm"))
LAMMPS_DATA = OutputKind.from_header("LAMMPS data file", _LAMMPS_DATA_HEADER)


@contextmanager
def guard_outputs(
    *outputs: tuple[PathLike | None, OutputKind], inputs: Iterable[PathLike | None] = ()
) -> Iterator[None]:
    """Check the output paths, and lock them until the block ends.

    Args:
        outputs: Pairs of a path and its kind. A pair whose path is None is skipped.
        inputs: The files that the work reads, or patterns with `*` in the file name. Within the
            block, `write_output` refuses to replace them too. None is skipped.

    Raises:
        SimkitError: If a path fails `check_output`, is given twice, or has another writer.
    """
    with ExitStack() as stack:
        identities = _protected_inputs.get() | _identify_inputs(inputs)
        stack.callback(_protected_inputs.reset, _protected_inputs.set(identities))
        paths: dict[Path, Path] = {}
        for name, kind in outputs:
            if name is not None:
                check_output(path := Path(name), kind)
                if paths.setdefault(path.resolve(), path) is not path:
                    raise SimkitError(f"cannot write two outputs to {path}")
        for path in paths.values():
            stack.enter_context(_lock_output(path, path))
        yield


@contextmanager
def guard_output_directory(
    directory: PathLike | None, inputs: Iterable[PathLike | None] = ()
) -> Iterator[None]:
    """Create a directory for outputs if necessary, and lock it until the block ends.

    A directory that this call created is removed again if nothing was written into it.

    Args:
        directory: The directory, whose parent must exist. If None, only `inputs` are protected.
        inputs: As for `guard_outputs`.

    Raises:
        SimkitError: If `directory` is a file, has no parent, belongs to a run's stored record, or
            has another writer.
    """
    with ExitStack() as stack:
        stack.enter_context(guard_outputs(inputs=inputs))
        if directory is not None:
            path = Path(directory)
            check_not_in_record(path)
            is_new = not path.exists()
            if not (path.parent if is_new else path).is_dir():
                raise SimkitError(
                    f"cannot write into {path}: it is not a directory, nor inside one"
                )
            if is_new:
                path.mkdir(exist_ok=True)
                stack.callback(_remove_if_empty, path)
            stack.enter_context(_lock_output(path / _DIRECTORY_LOCK_NAME, path))
        yield


@contextmanager
def write_output(path: PathLike, kind: OutputKind) -> Iterator[Path]:
    """Guard `path`, and yield a temporary path that replaces it if the block succeeds.

    Raises:
        SimkitError: If `path` fails `check_output`, or another process is writing it.
        OSError: If the write fails. The message names `path`.
    """
    path = Path(path)
    check_output(path, kind)
    # A worker thread may write an output that the main thread has locked.
    with _lock_output(path, path, any_thread=True), write_atomically(path) as temporary_path:
        yield temporary_path


def check_output(path: PathLike, kind: OutputKind) -> None:
    """Check that a file of this `kind` may be written to `path`, without locking it.

    Raises:
        SimkitError: If `path` is an input of an enclosing guard, has the wrong suffix, belongs to
            a run's stored record, cannot be written, or is an existing file of another kind.
    """
    path = Path(path)
    if problem := _find_path_problem(path, kind):
        raise SimkitError(f"cannot write {path}: {problem}")
    check_not_in_record(path)
    if path.exists() and path.stat().st_size and not is_of_kind(path, kind):
        raise SimkitError(
            f"cannot write {path}: it exists already and is not a {kind.name}; "
            "move it, or choose another name"
        )


def _find_path_problem(path: Path, kind: OutputKind) -> str | None:
    if path.exists() and _identify_file(path) in _protected_inputs.get():
        return "it is an input"
    if kind.suffixes and path.suffix.lower() not in kind.suffixes:
        return f"its name must end in {' or '.join(kind.suffixes)}"
    if path.is_dir():
        return "it is a directory"
    if not path.parent.is_dir():
        return f"the directory {path.parent} does not exist"
    if not os.access(path.parent, os.W_OK):
        return f"the directory {path.parent} is read-only"
    if path.exists() and not path.is_file():
        return "it is not a regular file"
    if path.exists() and not os.access(path, os.W_OK):
        return "it is read-only"
    return None


def check_not_in_record(path: Path) -> None:
    """Raise `SimkitError` if `path` belongs to the stored record of a run or a campaign."""
    if directory := find_owning_directory(path):
        raise SimkitError(f"cannot write {path}: it is part of the stored record of {directory}")


def is_of_kind(path: Path, kind: OutputKind) -> bool:
    """Return whether the file `path` has the contents of `kind`."""
    try:
        return kind.matches is None or kind.matches(path)
    except (ValueError, AttributeError, EOFError, OSError, zipfile.BadZipFile, zlib.error):
        return False


def _identify_file(path: Path) -> FileIdentity:
    """Return the device and inode, which are the same for every link to a file."""
    status = path.stat()
    return status.st_dev, status.st_ino


def _identify_inputs(inputs: Iterable[PathLike | None]) -> set[FileIdentity]:
    files: list[Path] = []
    for path in (Path(name).expanduser() for name in inputs if name is not None):
        is_pattern = "*" in path.name and not path.exists()
        files += path.parent.glob(re.sub(r"\*+", "*", path.name)) if is_pattern else [path]
    return {_identify_file(file) for file in files if file.is_file()}


@contextmanager
def _lock_output(path: Path, label: Path, any_thread: bool = False) -> Iterator[None]:
    """Hold a hidden lock file beside `path`, unless this thread holds it already."""
    from simkit.storage.locks import PathLock

    lock = PathLock(path.parent.resolve() / f".{path.name}.lock")
    owner = _lock_owners.get(lock.path)
    if owner is not None and (any_thread or owner == threading.get_ident()):
        yield
        return
    was_abandoned = lock.path.exists()
    if not lock.acquire():
        raise SimkitError(f"cannot write {label}: another command is writing it")
    _lock_owners[lock.path] = threading.get_ident()
    try:
        if was_abandoned:
            remove_temporary_files(path)
        yield
    finally:
        del _lock_owners[lock.path]
        lock.release(remove_file=True)


def _remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()
