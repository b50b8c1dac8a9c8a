"""Reading XYZ and extended XYZ files."""

import re
from io import BufferedIOBase

import numpy as np

from simkit.errors import SimkitError
from simkit.frame import Box
from simkit.io.line_frames import (
    LineFrameReader,
    parse_count,
    read_atom_lines,
    read_lines,
    read_nonblank_line,
)
from simkit.io.snapshot import Snapshot
from simkit.io.text import parse_columns, parse_numbers

_KEY_VALUE = re.compile(
    rb"""(\w+)[ \t]*[=:][ \t]*("[^"]*"|'[^']*'|\{[^}]*\}|\[\[.*?\]\]|\[[^]]*\]|\S+)"""
)
_DELIMITERS = bytes.maketrans(b"\"'{}[],", b"       ")
# The names that ASE, OVITO and LAMMPS give to the properties, best first.
_PROPERTY_NAMES = {
    "pos": ("pos", "positions", "position"),
    "id": ("id", "particle_identifier"),
    "mol": ("mol", "molecule", "mol-id", "mol_id", "molid", "molecule_identifier"),
    "type": ("species", "type", "element"),
}
_FLAGS = {b"t": True, b"true": True, b"1": True, b"f": False, b"false": False, b"0": False}


class XyzFile(LineFrameReader):
    """Frames of a count line, a comment line and one line for each atom."""

    def _read_frame_lines(self, file: BufferedIOBase) -> list[bytes]:
        if not (count_line := read_nonblank_line(file)):
            return []
        return [*read_lines(file, 1), *read_atom_lines(file, parse_count(count_line))]

    def _parse_frame(self, lines: list[bytes], with_topology: bool) -> Snapshot:
        values = {k: v.translate(_DELIMITERS) for k, v in _KEY_VALUE.findall(lines[0].lower())}
        fields = lines[1].partition(b"#")[0].split()
        columns = _locate_columns(values.get(b"properties"), fields)
        if not with_topology:
            columns = {name: k for name, k in columns.items() if name in ("pos", "id")}
        axes = range(columns["pos"], columns["pos"] + 3)
        types: dict[int, type] = {k: str if name == "type" else int for name, k in columns.items()}
        parsed = parse_columns(b"".join(lines[1:]), len(fields), types | dict.fromkeys(axes, float))
        if len(parsed[axes[0]]) != len(lines) - 1:
            raise SimkitError(
                f"a frame lists {len(parsed[axes[0]])} atoms, but claims {len(lines) - 1}"
            )
        step = values.get(b"timestep", values.get(b"step", b"")).strip()
        return Snapshot(
            np.column_stack([parsed[k] for k in axes]),
            _parse_box(values),
            int(step) if step.isdigit() and len(step) < 19 else None,
            ids=parsed.get(columns.get("id", -1)),
            molecules=parsed.get(columns.get("mol", -1)),
            types=parsed.get(columns.get("type", -1)),
            is_box_unknown=b"lattice" not in values and b"pbc" not in values,
        )


def _locate_columns(properties: bytes | None, fields: list[bytes]) -> dict[str, int]:
    """Return the first column of each known property, given the `fields` of the first atom."""
    if properties is None:
        # An id and a type would be read as a name and x.
        if len(fields) < 3 or (len(fields) > 4 and fields[1].isdigit() and not fields[4].isdigit()):
            raise SimkitError(
                "columns 2 to 4 do not seem to be x, y and z, as in XYZ they must be; export only "
                "the type and the position, or write extended XYZ or a LAMMPS dump"
            )
        return {"pos": 0} if len(fields) == 3 else {"type": 0, "pos": 1}
    text = properties.decode(errors="replace").strip()
    starts, width = {}, 0
    for name, count in re.findall(r"([^:]+):[sril]:(\d{1,6})", text):
        starts[name], width = width, width + int(count)
    columns = {
        key: starts[present[0]]
        for key, names in _PROPERTY_NAMES.items()
        if (present := [name for name in names if name in starts])
    }
    if width != len(fields) or columns.get("pos", width) + 3 > width:
        raise SimkitError(
            f"Properties={text[:200]} must include pos:R:3 and describe all {len(fields)} columns"
        )
    return columns


def _parse_box(values: dict[bytes, bytes]) -> Box | None:
    """Build the box from the keys Lattice, Origin and pbc; None if no edge is periodic."""
    flags = values.get(b"pbc", b"t").split()
    if len(flags) not in (1, 3) or not set(flags) <= _FLAGS.keys():
        raise SimkitError(
            f"pbc must be three of T and F, not {values[b'pbc'].decode(errors='replace')!r}"
        )
    periodic = [_FLAGS[flag] for flag in flags]
    if b"lattice" not in values or not any(periodic):
        return None
    edges = np.reshape(parse_numbers(values[b"lattice"], 9, "the Lattice"), (3, 3))
    is_absent = ~edges.any(axis=1) & ~np.array(periodic)
    if is_absent.any() and np.isfinite(edges).all():  # ASE writes zeros for an unused edge.
        normals = np.linalg.svd(edges)[2][-is_absent.sum() :]
        edges[is_absent] = normals * np.abs(edges).max()
        edges[is_absent.argmax()] *= np.sign(np.linalg.det(edges))
    return Box(edges, parse_numbers(values.get(b"origin", b"0 0 0"), 3, "the Origin"), periodic)
