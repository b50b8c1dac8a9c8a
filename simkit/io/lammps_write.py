"""Writing a frame as a LAMMPS data file."""

import gzip
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from simkit.arrays import Floats
from simkit.errors import SimkitError
from simkit.frame import Box, Frame
from simkit.storage.outputs import LAMMPS_DATA, write_output


def write_data(
    path: str | Path, frame: Frame, wrap: bool = True, model: Mapping[str, float] | None = None
) -> None:
    """Write a frame as a LAMMPS data file for `atom_style angle` or `molecular`.

    Coordinates keep every digit, and molecule ids are the chain ids. A frame with no box gets one
    that is large enough for no chain to touch a periodic image.

    Args:
        path: The output file. It is compressed if its suffix is `.gz`.
        frame: The chains to write.
        wrap: Whether to wrap the atoms into the box and write image flags.
        model: Keys of a run's `[model]` table. The title line records them, and a run that starts
            from the file adopts them.

    Raises:
        SimkitError: If the frame has no chains, or `path` cannot be written or is an existing
            file of another kind.
    """
    if not len(frame.positions):
        raise SimkitError(f"cannot write {path}: the frame has no chains")
    box = frame.box or _build_enclosing_box(frame.positions)
    positions, images = box.wrap(frame.positions)
    if not wrap:
        positions, images = frame.positions, np.zeros_like(images)
    bonds, angles = frame.bonds, frame.angles
    molecules = np.repeat(frame.chain_ids, np.diff(frame.offsets))

    title = "LAMMPS data file from simkit"
    if frame.step is not None:
        title += f", timestep = {frame.step}"
    if model:
        title += ", model: " + " ".join(f"{key}={float(value)}" for key, value in model.items())
    header = [
        title,
        f"\n{len(positions)} atoms\n1 atom types\n{len(bonds)} bonds\n1 bond types",
        f"{len(angles)} angles\n1 angle types\n",
        *_format_box_lines(box),
        "\nMasses\n\n1 1\n",
    ]
    open_file: Any = gzip.open if Path(path).suffix == ".gz" else open
    with write_output(path, LAMMPS_DATA) as temporary_path, open_file(temporary_path, "wb") as file:
        file.write("\n".join(header).encode())
        _write_section(
            file, "Atoms # angle", molecules, np.ones_like(molecules), *positions.T, *images.T
        )
        _write_section(file, "Bonds", np.ones(len(bonds), int), *(bonds + 1).T)
        _write_section(file, "Angles", np.ones(len(angles), int), *(angles + 1).T)


def write_rows(file: IO[bytes], *columns: NDArray[Any]) -> None:
    """Write space-separated rows, each number in its shortest form that round-trips exactly."""
    table = pa.table({str(k): column for k, column in enumerate(columns)})
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=" ")
    if table.num_rows:
        pyarrow.csv.write_csv(table, file, options)


def _write_section(file: IO[bytes], name: str, *columns: NDArray[Any]) -> None:
    if len(columns[0]):
        file.write(f"\n{name}\n\n".encode())
        write_rows(file, np.arange(1, len(columns[0]) + 1), *columns)


def _build_enclosing_box(positions: Floats) -> Box:
    span = max(float(np.ptp(positions, axis=0).max()), 1.0)
    return Box(3 * span, origin=positions.min(axis=0) - span)


def _format_box_lines(box: Box) -> list[str]:
    vectors, origin = box.vectors.tolist(), box.origin.tolist()
    if np.triu(box.vectors, 1).any() or (np.diag(box.vectors) <= 0).any():
        names = ("avec", "bvec", "cvec", "abc origin")
        rows = zip([*vectors, origin], names, strict=True)
        return [f"{x} {y} {z} {name}" for (x, y, z), name in rows]
    lines = [f"{origin[k]} {origin[k] + vectors[k][k]} {a}lo {a}hi" for k, a in enumerate("xyz")]
    if np.tril(box.vectors, -1).any():
        lines.append(f"{vectors[1][0]} {vectors[2][0]} {vectors[2][1]} xy xz yz")
    return lines
