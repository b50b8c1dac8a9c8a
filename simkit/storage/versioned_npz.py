"""NPZ files that carry a format version. No array is pickled."""

import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simkit.errors import SimkitError
from simkit.files import check_format_version
from simkit.storage.outputs import OutputKind, write_output

type NamedArrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class NpzFormat:
    """One kind of versioned NPZ file.

    Attributes:
        name: The kind of file, as error messages call it.
        version_key: The name of the array that holds the format version.
        version: The version that is written, and the newest that is read.
        command: The command that writes such a file, for error messages.
    """

    name: str
    version_key: str
    version: int
    command: str

    @property
    def output_kind(self) -> OutputKind:
        """This kind of file for the output guard, which replaces no other NPZ file with it."""
        return OutputKind.from_npz_keys(self.name, self.version_key)

    def write_arrays(self, path: str | Path, arrays: Mapping[str, Any]) -> None:
        """Write `arrays` and the format version to `path`, whatever its suffix, atomically."""
        contents: dict[str, Any] = {self.version_key: self.version, **arrays}
        kind = replace(self.output_kind, suffixes=())
        with write_output(path, kind) as temporary_path, temporary_path.open("wb") as file:
            np.savez(file, **contents)

    def read_arrays(self, path: str | Path) -> NamedArrays:
        """Read every array of `path` except the format version.

        Raises:
            SimkitError: If the file is missing, damaged, of another kind or of a newer version.
        """
        if not Path(path).is_file():
            raise SimkitError(f"{path}: no such file; `{self.command}` writes a {self.name}")
        return self.check_arrays(path, read_npz(path))

    def check_arrays(self, path: str | Path, arrays: NamedArrays) -> NamedArrays:
        """Check the version among the `arrays` of `path`, and return the other arrays."""
        version = arrays.get(self.version_key)
        if version is None or version.size != 1:
            raise SimkitError(f"{path} is not a {self.name}; `{self.command}` writes one")
        check_format_version(path, self.name, version.item(), self.version)
        return {name: array for name, array in arrays.items() if name != self.version_key}


def read_npz(path: str | Path) -> NamedArrays:
    """Read every array of an NPZ file.

    Raises:
        SimkitError: If the file is truncated, is no NPZ file or contains a pickle.
    """
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
            return dict(stored)
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise SimkitError(
            f"{path} is damaged, or is not a .npz file of numbers and plain text"
        ) from None
