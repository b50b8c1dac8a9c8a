"""Writing chains, minimal surfaces and piercing points for OVITO and ParaView."""

import re
from collections.abc import Callable, Container, Mapping, Sequence
from pathlib import Path
from typing import IO

import numpy as np

from simkit.arrays import Floats, Ints
from simkit.errors import SimkitError
from simkit.frame import Frame
from simkit.frame.neighbor_search import IMAGE_COLUMNS
from simkit.io.lammps_write import write_data, write_rows
from simkit.parallel import map_in_threads
from simkit.storage.outputs import LAMMPS_DATA, OutputKind, check_output, write_output
from simkit.topology.surfaces import minimal_surface
from simkit.topology.surfaces.threading import analyse_threading

_VTK = OutputKind.from_header("VTK file from simkit", rb"\A# vtk DataFile.*\nsimkit\n", ".vtk")
_XYZ = OutputKind.from_header("file of piercings", rb"\A\d+\nProperties=pos:R:3:passive", ".xyz")
_FILE_KINDS = {
    "rings.data": LAMMPS_DATA,
    "rings.vtk": _VTK,
    "surfaces.vtk": _VTK,
    "piercings.xyz": _XYZ,
    "piercings.vtk": _VTK,
}
_KINKS = OutputKind.from_header("file of kinks", rb"\A\d+\nProperties=pos:R:3:chain", ".xyz")
#: The files of `simkit.io.path_export`.
PATH_FILE_KINDS = {
    "chains.data": LAMMPS_DATA,
    "chains.vtk": _VTK,
    "paths.vtk": _VTK,
    "kinks.xyz": _KINKS,
}
_PIERCING_LABELS = ("passive", "active", "sign")
_VTK_VERTEX, _VTK_LINE, _VTK_TRIANGLE = 1, 3, 5


def get_export_paths(directory: Path, number: int) -> list[Path]:
    """Return the paths of one frame, such as `rings.0.data`. Both viewers animate such a series."""
    return [directory / name.replace(".", f".{number}.") for name in _FILE_KINDS]


def list_exported_files(directory: Path) -> list[tuple[int, Path, OutputKind]]:
    """List the number, path and kind of each file in `directory` that is named like an export."""
    kinds = _FILE_KINDS | PATH_FILE_KINDS
    matches = (re.fullmatch(r"(\w+)\.([0-9]+)(\.\w+)", path.name) for path in directory.iterdir())
    return sorted(
        (int(match[2]), directory / match[0], kinds[match[1] + match[3]])
        for match in matches
        if match and match[1] + match[3] in kinds
    )


def check_series_replaced(
    directory: Path, list_numbers: Callable[[], Container[int]]
) -> list[Path]:
    """Check that a new series replaces all of an earlier one, so that the two are never mixed.

    Args:
        directory: The output directory.
        list_numbers: Returns the numbers of the new series. It is called only if files exist.

    Returns:
        The files of the earlier series.

    Raises:
        SimkitError: If a file would remain, is an input, or was not written by an export.
    """
    files = list_exported_files(directory)
    numbers = list_numbers() if files else ()
    for number, path, kind in files:
        check_output(path, kind)
        if number not in numbers:
            raise SimkitError(
                f"cannot export into {directory}: {path.name} is from an earlier export, and would "
                "join the new series; remove the earlier files, or choose another directory"
            )
    return [path for _, path, _ in files]


def export_frame(
    directory: str | Path,
    frame: Frame,
    number: int = 0,
    ring: int | None = None,
    threads: int | None = None,
) -> list[Path]:
    """Write a frame's whole chains, minimal surfaces and piercing points.

    Args:
        directory: An existing directory.
        frame: The frame to write.
        number: The number in the file names.
        ring: The id of one ring. Only its surface is then written, and only the chains that thread
            it, each at the periodic image that does.
        threads: The number of threads. None uses every available core.

    Returns:
        The paths of the files.

    Raises:
        SimkitError: If the frame has no ring with the id `ring`, or a file cannot be written.
    """
    if ring is not None and ring not in frame.ids:
        raise SimkitError(f"there is no ring {ring}")
    piercings = analyse_threading(frame, threads).piercings
    spanned_ids = frame.ids if ring is None else np.array([ring])
    surfaces = map_in_threads(lambda ring: minimal_surface(frame.chain(ring)), spanned_ids, threads)
    if ring is not None:
        piercings = piercings[piercings["passive"] == ring]
        threaders = piercings[["active", *IMAGE_COLUMNS]].drop_duplicates().to_numpy().tolist()
        frame = extract_chains(frame, [[ring, 0, 0, 0], *threaders])
    paths = get_export_paths(Path(directory), number)
    data_path, lines_path, mesh_path, xyz_path, points_path = paths

    write_data(data_path, frame, wrap=False)
    write_vtk_lines(lines_path, frame, "ring")

    starts = np.cumsum([0, *(len(surface.vertices) for surface in surfaces)])
    triangles = [s.triangles + start for s, start in zip(surfaces, starts[:-1], strict=True)]
    _write_vtk(
        mesh_path,
        np.concatenate([np.empty((0, 3)), *(surface.vertices for surface in surfaces)]),
        np.concatenate([np.empty((0, 3), int), *triangles]),
        {"ring": np.repeat(spanned_ids, list(map(len, triangles)))},
    )

    points = piercings[["x", "y", "z"]].to_numpy()
    labels = {name: piercings[name].to_numpy() for name in _PIERCING_LABELS}
    _write_vtk(points_path, points, np.arange(len(points))[:, None], labels)
    write_labelled_points(xyz_path, _XYZ, points, labels)
    return paths


def write_vtk_lines(path: Path, frame: Frame, label: str) -> None:
    """Write the bonds of `frame` as VTK lines, with each chain's id in the cell array `label`."""
    bonds = frame.bonds
    bead_chain_ids = np.repeat(frame.chain_ids, np.diff(frame.offsets))
    _write_vtk(path, frame.positions, bonds, {label: bead_chain_ids[bonds[:, 0]]})


def write_labelled_points(
    path: Path, kind: OutputKind, points: Floats, labels: Mapping[str, Ints]
) -> None:
    """Write `points` as extended XYZ, with an integer column for each entry of `labels`."""
    with write_output(path, kind) as temporary_path, temporary_path.open("wb") as file:
        columns = "".join(f":{name}:I:1" for name in labels)
        file.write(f"{len(points)}\nProperties=pos:R:3{columns}\n".encode())
        write_rows(file, *points.T, *labels.values())


def extract_chains(frame: Frame, rows: list[list[int]]) -> Frame:
    """Build a frame from rows of a chain id and an image. A chain at two images appears twice."""
    rows = sorted(rows, key=lambda row: row[0] not in frame.ids)
    ids = np.array([row[0] for row in rows])
    curves = [frame.chain(chain, image) for chain, *image in rows]
    offsets, ring_count = np.cumsum([0, *map(len, curves)]), int(np.isin(ids, frame.ids).sum())
    return Frame.from_arrays(
        np.concatenate(curves), offsets, ids, ring_count, frame.box, frame.step
    )


def _write_vtk(path: Path, points: Floats, cells: Ints, labels: Mapping[str, Ints]) -> None:
    """Write a legacy VTK grid of vertices, lines or triangles, with integer `labels` on cells."""
    count, corner_count = cells.shape
    kind = (_VTK_VERTEX, _VTK_LINE, _VTK_TRIANGLE)[corner_count - 1]
    with write_output(path, _VTK) as temporary_path, temporary_path.open("wb") as file:
        file.write(b"# vtk DataFile Version 3.0\nsimkit\nASCII\nDATASET UNSTRUCTURED_GRID\n")
        _write_block(file, f"POINTS {len(points)} double", list(points.T))
        _write_block(
            file,
            f"CELLS {count} {count * (corner_count + 1)}",
            [np.full(count, corner_count), *cells.T],
        )
        _write_block(file, f"CELL_TYPES {count}", [np.full(count, kind)])
        # VTK's reader takes only the first SCALARS unless told otherwise.
        (first, values), *others = labels.items()
        _write_block(
            file, f"CELL_DATA {count}\nSCALARS {first} int 1\nLOOKUP_TABLE default", [values]
        )
        for name, values in others:
            _write_block(file, f"FIELD labels 1\n{name} 1 {count} int", [values])


def _write_block(file: IO[bytes], heading: str, columns: Sequence[Floats | Ints]) -> None:
    file.write(f"{heading}\n".encode())
    write_rows(file, *columns)
