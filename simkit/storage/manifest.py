"""The manifest of a run directory: the files that hold its committed frames and rows.

A *part* is one such file. Each commit adds at most one part to the trajectory and to each table,
all with the same number. The manifest is stored in the checkpoint, so that replacing the
checkpoint commits the parts.
"""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from simkit.errors import SimkitError
from simkit.storage.layout import TABLES_DIRECTORY, TRAJECTORY_DIRECTORY

#: Stands for a field of a part that was not recorded.
UNKNOWN = -1
# `frame_count` is for trajectory parts, and `checksum` (CRC-32) for table parts.
_PART_FIELDS = ("number", "segment", "last_step", "frame_count", "byte_count", "checksum")
PART_DTYPE = np.dtype([(name, "<i8") for name in _PART_FIELDS])
type Parts = NDArray[np.void]


@dataclass(frozen=True)
class Manifest:
    """The committed parts of a run.

    Attributes:
        parts: The parts in each directory, such as "trajectory" or "tables/shape", in time order.
        next_number: The number of the next commit's parts.
        segment: The index of the current segment. Steps increase within a segment.
        superseded: The files, relative to the run directory, that the last commit removed from
            `parts` and that may not have been moved yet.
        is_inferred: Whether `parts` comes from listing the directories, not from a record.
    """

    parts: Mapping[str, Parts] = field(default_factory=dict)
    next_number: int = 0
    segment: int = 0
    superseded: tuple[str, ...] = ()
    is_inferred: bool = False

    @property
    def table_names(self) -> list[str]:
        """The names of the tables that have a part, sorted."""
        prefix = get_table_directory("")
        directories = [name for name, parts in self.parts.items() if len(parts)]
        return sorted(name.removeprefix(prefix) for name in directories if name.startswith(prefix))

    @property
    def frame_count(self) -> int:
        """The number of frames in the trajectory."""
        return int(self.get_parts(TRAJECTORY_DIRECTORY)["frame_count"].sum())

    def get_parts(self, directory: str) -> Parts:
        """Return the parts in `directory`, which is relative to the run directory."""
        return self.parts.get(directory, np.empty(0, PART_DTYPE))


def create_parts(numbers: Sequence[int], segment: int = 0, **fields: ArrayLike) -> Parts:
    """Create an array of parts, with `UNKNOWN` for the fields that are not given."""
    parts = np.full(len(numbers), UNKNOWN, PART_DTYPE)
    for name, values in {"number": numbers, "segment": segment, **fields}.items():
        parts[name] = values
    return parts


def get_table_directory(name: str) -> str:
    """Return the directory of the table `name`, relative to the run directory."""
    return f"{TABLES_DIRECTORY}/{name}"


def format_part_name(directory: str, number: int) -> str:
    """Format the name of a part's file, relative to the run directory."""
    prefix, suffix = _get_name_affixes(directory)
    return f"{directory}/{prefix}{number:012d}{suffix}"


def list_part_directories(path: Path) -> list[str]:
    """List the directories of the run at `path` that may hold parts."""
    tables = sorted(entry.name for entry in path.glob(f"{TABLES_DIRECTORY}/[!.]*/"))
    return [TRAJECTORY_DIRECTORY, *map(get_table_directory, tables)]


def list_part_files(path: Path, directory: str) -> dict[str, int]:
    """Map each visible GSD or Parquet file in `directory` to its part number, or to `UNKNOWN`.

    The keys are relative to the run directory `path`, and sorted.
    """
    prefix, suffix = _get_name_affixes(directory)
    pattern = re.compile(rf"{prefix}(\d{{12}}){re.escape(suffix)}")
    try:
        names = sorted(os.listdir(path / directory))  # noqa: PTH208 (faster than iterdir)
    except FileNotFoundError:
        return {}
    return {
        f"{directory}/{name}": int(match[1]) if (match := pattern.fullmatch(name)) else UNKNOWN
        for name in names
        if name.endswith(suffix) and not name.startswith(".")
    }


def check_part_size(path: Path, part: Any) -> None:
    """Check that the file `path` of a committed `part` exists and has its recorded size."""
    try:
        byte_count = path.stat().st_size
    except FileNotFoundError:
        raise create_missing_part_error(path) from None
    if part["byte_count"] not in (UNKNOWN, byte_count):
        raise SimkitError(
            f"{path} is damaged or incompletely copied: it has {byte_count:,} bytes, "
            f"but the run wrote {part['byte_count']:,}"
        )


def create_missing_part_error(path: Path) -> SimkitError:
    """Create the error for a committed part whose file `path` does not exist."""
    return SimkitError(
        f"{path} is missing, although the run recorded it: restore it, or if this directory is a "
        "copy of a run in progress, copy it again"
    )


def _get_name_affixes(directory: str) -> tuple[str, str]:
    return ("frames-", ".gsd") if directory == TRAJECTORY_DIRECTORY else ("part-", ".parquet")
