"""Reading curves from .npy and .npz files."""

import math
import re
import zipfile
from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from simkit.errors import SimkitError
from simkit.frame import Box, Frame
from simkit.io.curves import choose_closing_factor, infer_frame_from_curves, split_points
from simkit.io.options import ReadOptions, split_evenly
from simkit.io.trajectory import (
    Trajectory,
    add_error_context,
    issue_warning,
    log_note,
    translate_library_errors,
)

_SHAPES = "(beads, 3), (rings, beads, 3) or (frames, rings, beads, 3)"
_BOX_NAME = re.compile(r"(.*_)?(box|(unit_?)?cell|dim(ension)?s|bounds)(_.*|size|length)?|l", re.I)
# The maximum compression ratio of deflate.
_MAX_COMPRESSION_RATIO = 1032
_SAMPLE_CURVE_COUNT = 200


def read_numpy_file(path: Path, options: ReadOptions) -> Trajectory:
    """Read curves, with the frames determined by the shapes of the arrays and by `options`."""
    with translate_library_errors("not a whole NumPy file of numbers"):
        arrays, cell = _read_npz(path) if path.suffix.lower() == ".npz" else _read_npy(path)
    return build_array_trajectory(path, arrays, cell, options)


def build_array_trajectory(
    path: Path, arrays: list[NDArray[Any]], cell: NDArray[Any] | None, options: ReadOptions
) -> Trajectory:
    """Build lazy frames from the `arrays` of curves, and the box or boxes `cell`, of `path`."""
    frames: list[Any] = []
    is_ambiguous: list[bool] = []
    if all(array.ndim == 2 for array in arrays):
        frames = [[curve for array in arrays for curve in split_points(array, options.beads)]]
        is_ambiguous = [False]
    else:
        for array in arrays:
            reshaped = _reshape_to_frames(array, options)
            may_be_frames = array.ndim == 3 and reshaped.shape[:2] == (1, len(array))
            is_stated = options.first_axis is not None or cell is not None
            frames += list(reshaped)
            is_ambiguous += [may_be_frames and len(array) > 2 and not is_stated] * len(reshaped)
    boxes = _build_boxes(cell, len(frames))

    # Closure is decided once, on the first curves. Curves in different boxes cannot be pooled.
    sample_frames = frames if cell is None else frames[:1]
    sample = list(islice(chain.from_iterable(sample_frames), _SAMPLE_CURVE_COUNT))
    closing_factor = choose_closing_factor(sample, options, boxes[0])

    def read_frame(index: int) -> Frame:
        with add_error_context(path if len(frames) == 1 else f"{path}, frame {index}"):
            frame = infer_frame_from_curves(path, frames[index], closing_factor, box=boxes[index])
        frame.has_ambiguous_axis = is_ambiguous[index]
        return frame

    return Trajectory(read_frame, lambda limit: min(len(frames), limit))


def _reshape_to_frames(array: NDArray[Any], options: ReadOptions) -> NDArray[Any]:
    """Reshape an array of curves to (frames, chains, beads, 3)."""
    beads, first_axis = options.beads or array.shape[-2], options.first_axis
    split_evenly(array.shape[-2], beads)
    if array.ndim == 4 and first_axis == "rings":
        raise SimkitError(
            f"`first_axis=rings` does not apply to the shape {array.shape}, which is read as "
            "(frames, rings, beads, 3)"
        )
    if array.ndim == 3 and first_axis is None:
        first_axis = "rings" if beads == array.shape[1] else "frames"
    frame_count = 1 if array.ndim == 2 or first_axis == "rings" else len(array)
    return array.reshape(frame_count, -1, beads, 3)


def _build_boxes(cell: NDArray[Any] | None, frame_count: int) -> Sequence[Box | None]:
    """Build a box for each frame. A (3, 3) `cell` that holds a zero is one box's edge vectors."""
    if cell is None:
        return [None] * frame_count
    is_edge_matrix = cell.shape == (3, 3) and not cell.all()
    if cell.ndim > 1 and len(cell) == frame_count and not is_edge_matrix:
        return [Box(row) for row in cell]
    return [Box(cell)] * frame_count


def _read_npy(path: Path) -> tuple[list[NDArray[Any]], None]:
    with path.open("rb") as file:
        _read_shape(file, path.stat().st_size)
    return [_validate_array(np.asarray(npy.open_memmap(path, "r")), "the array")], None


def _read_npz(path: Path) -> tuple[list[NDArray[Any]], NDArray[Any] | None]:
    with zipfile.ZipFile(path) as archive:
        shapes = {}
        for member in archive.infolist():
            with archive.open(member) as file:
                capacity = min(member.file_size, _MAX_COMPRESSION_RATIO * path.stat().st_size)
                shapes[member.filename.removesuffix(".npy")] = _read_shape(file, capacity)
    box_names = [name for name in shapes if _BOX_NAME.fullmatch(name)]
    for name in box_names:
        if name != "box":
            issue_warning(
                f"{path}: the array {name!r} is not used: it is named like a box, but not 'box'"
            )
    names = [
        name for name, shape in shapes.items() if name not in box_names and shape[1:][-1:] == (3,)
    ]
    if "positions" in shapes:
        names = ["positions"]
    if not names:
        raise SimkitError(f"no array has the shape {_SHAPES}; the file holds {shapes}")
    if len(names) > 1:
        log_note(f"{path}: reading the arrays {', '.join(names)}")
    with np.load(path) as arrays:
        cell = arrays["box"] if "box" in shapes else None
        return [_validate_array(arrays[name], f"the array {name!r}") for name in names], cell


def _read_shape(file: IO[bytes], capacity: int) -> tuple[int, ...]:
    """Return the shape in an array's header, after checking that it fits in `capacity` bytes."""
    is_first_version = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if not dtype.hasobject and math.prod(shape) * dtype.itemsize > capacity - file.tell():
        raise SimkitError(f"the header claims the shape {shape}, but the file is cut short of that")
    return shape


def _validate_array(array: NDArray[Any], name: str) -> NDArray[Any]:
    if not 2 <= array.ndim <= 4 or array.shape[-1] != 3 or not array.size:
        raise SimkitError(f"{name} has shape {array.shape}, but curves are {_SHAPES}")
    if array.dtype.kind not in "fiu":
        raise SimkitError(f"{name} holds {array.dtype}, not real numbers")
    return array
