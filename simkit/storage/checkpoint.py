"""The checkpoint: a state from which any engine can continue, and the run's manifest."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from simkit.arrays import Floats
from simkit.errors import SimkitError
from simkit.files import write_atomically
from simkit.frame import Frame
from simkit.storage.layout import TRAJECTORY_DIRECTORY
from simkit.storage.manifest import (
    Manifest,
    create_parts,
    get_table_directory,
    list_part_directories,
    list_part_files,
)
from simkit.storage.trajectory import pack_box, unpack_box

_PARTS_PREFIX, _EXTRAS_PREFIX = "parts/", "extras/"
# One observer writes these tables, so they have parts with the same numbers.
_THREADING_DIRECTORIES = tuple(map(get_table_directory, ("threading", "areas", "piercings")))


@dataclass(frozen=True)
class RunCheckpoint:
    """The contents of checkpoint.npz.

    Attributes:
        frame: The unwrapped chains, the box, the step and the time.
        velocities: Shape (N, 3); empty for a plug-in, whose engine has its own restart files.
        manifest: The parts that are committed up to this frame.
        extras: Named arrays with any other state that must survive a resume.
    """

    frame: Frame
    velocities: Floats
    manifest: Manifest
    extras: Mapping[str, NDArray[Any]] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        """Replace the checkpoint file `path` atomically."""
        frame, manifest = self.frame, self.manifest
        box = frame.box and pack_box(frame.box).tolist()
        arrays: dict[str, Any] = {
            "positions": frame.positions,
            "velocities": self.velocities,
            "offsets": frame.offsets,
            "chain_ids": frame.chain_ids,
            "details": json.dumps([frame.ring_count, box, frame.step, frame.time]),
            "manifest": json.dumps([manifest.next_number, manifest.segment, manifest.superseded]),
            **{_PARTS_PREFIX + name: parts for name, parts in manifest.parts.items()},
            **{_EXTRAS_PREFIX + name: array for name, array in self.extras.items()},
        }
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read the checkpoint file `path`, of any format version."""
        with _open_checkpoint(path) as arrays:
            ring_count, box, step, time = json.loads(str(arrays["details"]))
            frame = Frame.from_arrays(
                arrays["positions"],
                arrays["offsets"],
                arrays["chain_ids"],
                ring_count,
                box and unpack_box(box),
                step,
                time,
                is_continuous=True,
            )
            manifest = _parse_manifest(arrays, path.parent)
            return cls(
                frame, arrays["velocities"], manifest, _select_arrays(arrays, _EXTRAS_PREFIX)
            )


def read_manifest(path: Path) -> Manifest:
    """Read the manifest from the checkpoint file `path`, without loading the coordinates."""
    with _open_checkpoint(path) as arrays:
        return _parse_manifest(arrays, path.parent)


@contextmanager
def _open_checkpoint(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            yield arrays
    except (BadZipFile, EOFError, KeyError, ValueError) as error:
        raise SimkitError(f"{path} is damaged: {error}") from None


def _select_arrays(arrays: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}


def _parse_manifest(arrays: Mapping[str, Any], run_path: Path) -> Manifest:
    if "manifest" not in arrays:
        return _infer_version_1_manifest(run_path, *arrays["counts"].tolist())
    next_number, segment, superseded = json.loads(str(arrays["manifest"]))
    return Manifest(_select_arrays(arrays, _PARTS_PREFIX), next_number, segment, tuple(superseded))


def _infer_version_1_manifest(run_path: Path, commit_count: int, frame_count: int) -> Manifest:
    """List the parts of a version 1 directory, whose checkpoint has only these two counts.

    Its table parts are numbered by commit, and its trajectory parts by their first frame.
    """
    numbers: dict[str, set[int]] = {}
    for directory in list_part_directories(run_path):
        limit = frame_count if directory == TRAJECTORY_DIRECTORY else commit_count
        listed = list_part_files(run_path, directory).values()
        numbers[directory] = {number for number in listed if 0 <= number < limit}
    # Some missing parts can be detected even without a record.
    if set(_THREADING_DIRECTORIES) <= numbers.keys():
        expected = set().union(*(numbers[name] for name in _THREADING_DIRECTORIES))
        numbers |= dict.fromkeys(_THREADING_DIRECTORIES, expected)
    bounds = sorted(numbers[TRAJECTORY_DIRECTORY] | {0, frame_count})
    parts = {directory: create_parts(sorted(listed)) for directory, listed in numbers.items()}
    parts[TRAJECTORY_DIRECTORY] = create_parts(bounds[:-1], frame_count=np.diff(bounds))
    # New parts must count as uncommitted until a version 2 checkpoint replaces this one.
    return Manifest(parts, max(commit_count, frame_count), is_inferred=True)
