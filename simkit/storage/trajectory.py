"""A run's trajectory: GSD files that HOOMD-blue opens, with every digit of the coordinates.

HOOMD-blue requires positions inside a box that is centred on the origin, so the files hold wrapped
positions and image flags. In an orthogonal box, position + image × length is exactly the unwrapped
position. Where a triclinic box makes that sum inexact, the difference is stored too.

Each file is written whole and never changed. One growing file would be unsafe: if the disk fills
while GSD enlarges its index, the whole file becomes unreadable.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, overload

import gsd.fl
import numpy as np
from isal.isal_zlib import crc32
from numpy.typing import NDArray

from simkit.arrays import Floats
from simkit.errors import SimkitError
from simkit.files import write_atomically
from simkit.frame import Box, Frame
from simkit.storage.layout import TRAJECTORY_DIRECTORY
from simkit.storage.manifest import Parts, check_part_size, format_part_name

type Chunks = dict[str, NDArray[Any]]

_POSITION, _IMAGE = "particles/position", "particles/image"
# gsd.hoomd requires each chunk under log/ in frame 0, so optional chunks are outside it.
_ROUNDING_ERROR, _CHECKSUM, _PADDING_PREFIX = "simkit/rounding_error", "simkit/crc32", "simkit/nan/"
_BOX, _TIME, _THERMO_PREFIX = "log/simkit/box", "log/simkit/time", "log/thermo/"
_FLAG = np.ones(1, np.uint8)


class StoredFrames(Sequence[Frame]):
    """The frames in the trajectory `parts` of the run directory `path`, read on demand."""

    def __init__(self, path: Path, parts: Parts) -> None:
        self._path, self._parts = path, parts
        self._starts = np.cumsum([0, *parts["frame_count"].tolist()])

    def __len__(self) -> int:
        return int(self._starts[-1])

    @overload
    def __getitem__(self, index: int) -> Frame: ...
    @overload
    def __getitem__(self, index: slice) -> list[Frame]: ...
    def __getitem__(self, index: int | slice) -> Frame | list[Frame]:
        selected = range(len(self))[index]
        if isinstance(selected, range):
            return [self[k] for k in selected]
        part_index = int(self._starts.searchsorted(selected, "right")) - 1
        part = self._parts[part_index]
        path = self._path / format_part_name(TRAJECTORY_DIRECTORY, part["number"])
        check_part_size(path, part)
        with _open_gsd(path) as file:
            if file.nframes != part["frame_count"]:
                raise SimkitError(
                    f"{path} has {file.nframes} frames where the run recorded "
                    f"{part['frame_count']}: it is damaged, or the next file is missing"
                )
            return _read_frame(file, selected - int(self._starts[part_index]))

    def __repr__(self) -> str:
        return f"<{len(self)} frames of {str(self._path)!r}>"


def write_frames(path: Path, frames: Sequence[Frame]) -> None:
    """Write `frames`, which all have the same chains, as the GSD file `path`."""
    path.parent.mkdir(exist_ok=True)
    with write_atomically(path) as temporary_path:
        try:
            with gsd.fl.open(str(temporary_path), "w", "simkit", "hoomd", [2, 0]) as file:
                first_chunks = _encode_frame(frames[0], False) | _encode_chains(frames[0])
                # Readers take a chunk that a frame lacks from frame 0.
                later_chunks = (_encode_frame(f, _IMAGE in first_chunks) for f in frames[1:])
                thermo_names = dict.fromkeys(_THERMO_PREFIX + n for f in frames for n in f.thermo)
                for chunks in chain([first_chunks], later_chunks):
                    for name in [name for name in thermo_names if name not in chunks]:
                        chunks[name], chunks[_PADDING_PREFIX + name] = np.full(1, np.nan), _FLAG
                    for name, values in chunks.items():
                        file.write_chunk(name, values)
                    file.end_frame()
        except RuntimeError as error:  # GSD reports some failed writes without their errno.
            raise OSError(f"is the disk full? ({error})") from None


def count_frames(path: Path) -> int:
    """Count the frames in the GSD file `path`."""
    with _open_gsd(path) as file:
        return file.nframes


def pack_box(box: Box) -> Floats:
    """Stack the edge vectors, the origin and the periodicity flags into shape (5, 3)."""
    return np.vstack([box.vectors, box.origin, box.periodic])


def unpack_box(rows: Any) -> Box:
    """Create the box that `pack_box` turned into `rows`."""
    return Box(rows[:3], rows[3], rows[4])


@contextmanager
def _open_gsd(path: Path) -> Iterator[Any]:
    try:
        with gsd.fl.open(str(path), "r") as file:
            yield file
    except (OSError, RuntimeError, KeyError) as error:
        raise SimkitError(f"cannot read {path}: {error}") from None


def _encode_chains(frame: Frame) -> Chunks:
    bonds = frame.bonds
    return {
        "particles/N": np.array([len(frame.positions)], np.uint32),
        "bonds/N": np.array([len(bonds)], np.uint32),
        "bonds/types": np.frombuffer(b"FENE\0", np.int8).reshape(1, -1),
        "bonds/group": bonds.astype(np.uint32),
        "log/simkit/offsets": frame.offsets,
        "log/simkit/chain_ids": frame.chain_ids,
        "log/simkit/rings": np.array([frame.ring_count]),
    }


def _encode_frame(frame: Frame, require_images: bool) -> Chunks:
    positions, box = frame.positions, frame.box
    # Without a box, one is chosen so large that no chain meets an image.
    edges = np.tril(box.vectors) if box else np.eye(3) * 6 * (np.abs(positions).max(initial=0) + 1)
    (x, _, _), (xy, y, _), (xz, yz, z) = edges
    chunks = {
        "configuration/step": np.array([frame.step], np.uint64),
        "configuration/box": np.array([x, y, z, xy / y, xz / z, yz / z]),
        _POSITION: positions,
    }
    images = np.floor(_transform_rows(positions, np.tril(np.linalg.inv(edges))) + 0.5).astype(
        np.int32
    )
    if require_images or images.any():
        shifts = _transform_rows(images, edges)
        chunks |= {_POSITION: positions - shifts, _IMAGE: images}
        if (rounding_error := positions - (chunks[_POSITION] + shifts)).any():
            chunks[_ROUNDING_ERROR] = rounding_error
    chunks[_CHECKSUM] = np.array([_compute_checksum(chunks)], np.uint32)
    chunks |= {_THERMO_PREFIX + name: np.array([value]) for name, value in frame.thermo.items()}
    if frame.time is not None:
        chunks[_TIME] = np.array([frame.time], np.float64)
    if box:
        chunks[_BOX] = pack_box(box)
    return chunks


def _read_frame(file: Any, index: int) -> Frame:
    thermo_names = [
        name
        for name in file.find_matching_chunk_names(_THERMO_PREFIX)
        if not file.chunk_exists(index, _PADDING_PREFIX + name)
    ]
    names = (_IMAGE, _ROUNDING_ERROR, _CHECKSUM, _BOX, _TIME, *thermo_names)
    chunks = {n: file.read_chunk(index, n) for n in names if file.chunk_exists(index, n)}
    positions = chunks[_POSITION] = file.read_chunk(index, _POSITION)
    # Format version 1 has unwrapped positions, and no images or checksum.
    if _CHECKSUM in chunks and chunks[_CHECKSUM][0] != _compute_checksum(chunks):
        raise SimkitError(f"{file.name} is damaged: its frame {index} has the wrong checksum")
    box = unpack_box(chunks[_BOX]) if _BOX in chunks else None
    if box and _IMAGE in chunks:
        positions += _transform_rows(chunks[_IMAGE], np.tril(box.vectors))
    if _ROUNDING_ERROR in chunks:
        positions += chunks[_ROUNDING_ERROR]
    return Frame.from_arrays(
        positions,
        file.read_chunk(0, "log/simkit/offsets"),
        file.read_chunk(0, "log/simkit/chain_ids"),
        int(file.read_chunk(0, "log/simkit/rings")[0]),
        box,
        int(file.read_chunk(index, "configuration/step")[0]),
        float(chunks[_TIME][0]) if _TIME in chunks else None,
        {n.removeprefix(_THERMO_PREFIX): float(chunks[n][0]) for n in thermo_names if n in chunks},
        is_continuous=True,
    )


def _transform_rows(rows: NDArray[Any], matrix: Floats) -> Floats:
    """Compute `rows @ matrix` for a lower-triangular matrix.

    Separate products and sums round identically on every machine, which BLAS does not promise.
    """
    product = np.empty(rows.shape)
    for column in range(3):
        np.multiply(rows[:, column], matrix[column, column], out=product[:, column])
        for row in range(column + 1, 3):
            if matrix[row, column]:
                product[:, column] += rows[:, row] * matrix[row, column]
    return product


def _compute_checksum(chunks: Chunks) -> int:
    checksum = 0
    for name in (_POSITION, _IMAGE, _ROUNDING_ERROR):
        if name in chunks:
            checksum = crc32(chunks[name].data, checksum)
    return checksum
