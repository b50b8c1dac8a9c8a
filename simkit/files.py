"""Atomic writes, format versions and path labels."""

import glob
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from simkit.errors import SimkitError

#: Matches the names of the temporary files that a killed `write_atomically` leaves.
TEMPORARY_FILE_PATTERN = ".[0-9]*.*"


class WriteError(OSError):
    """A write failed, for example on a full disk. `filename` is the path that was being written."""

    def __str__(self) -> str:
        return f"cannot write {self.filename}: {self.strerror}"


def check_format_version(path: str | Path, kind: str, version: object, newest: int) -> None:
    """Reject a file of this `kind` whose format `version` is later than `newest`."""
    if not isinstance(version, int) or version > newest:
        raise SimkitError(
            f"{path} has {kind} format {version}, but this simkit reads up to {newest}: "
            "upgrade simkit"
        )


def format_path_label(path: str | Path) -> str:
    """Format `path` so that no spreadsheet interprets it as a formula."""
    return re.sub(r"^(?=[-=+@\s])", "./", str(path))


@contextmanager
def write_atomically(path: str | Path) -> Iterator[Path]:
    """Yield an empty hidden file with the same suffixes, which replaces `path` on success.

    A reader sees the whole of the old file or the whole of the new one. This is for simkit's own
    records; a path that a user names goes through `simkit.storage.outputs.write_output`.

    Raises:
        WriteError: If the temporary file cannot be written or renamed.
    """
    path = Path(path)
    temporary_path = path.with_name(f".{secrets.randbelow(10**9):09d}.{path.name}")
    try:
        # Creating the file here applies the umask, whatever mode a library would choose.
        temporary_path.touch(exist_ok=False)
        yield temporary_path
        # Without fsync, a power loss may keep the new name but not the contents.
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        if error.filename is not None and str(error.filename) != str(temporary_path):
            raise
        raise WriteError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        temporary_path.unlink(missing_ok=True)


def remove_temporary_files(path: Path) -> None:
    """Delete the temporary files that killed writers of `path` have left."""
    for temporary_path in path.parent.glob(f".{'[0-9]' * 9}.{glob.escape(path.name)}"):
        temporary_path.unlink(missing_ok=True)
