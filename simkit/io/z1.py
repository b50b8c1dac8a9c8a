"""Reading the format of the Z1 and Z1+ codes, which holds linear chains.

A frame has the chain count, the three box lengths, the chain lengths (`100*200` repeats one), and
a line for each bead. It may end with `-2`, the xy tilt and the step, or with the tilt alone.
"""

import re
from io import BufferedIOBase

import numpy as np

from simkit.arrays import Ints
from simkit.errors import SimkitError
from simkit.frame import Box
from simkit.io.line_frames import (
    LineFrameReader,
    parse_count,
    read_atom_lines,
    read_lines,
    read_nonblank_line,
)
from simkit.io.snapshot import Snapshot, check_atom_count, list_chain_bonds
from simkit.io.text import parse_columns, parse_numbers

_CHAIN_LENGTH = re.compile(rb"(?:(\d{1,9})\*)?(\d{1,9})")


def has_z1_header(head: bytes) -> bool:
    """Test whether the first three lines are a chain count, a box, and that many chain lengths."""
    lines = [line.split() for line in head.split(b"\n", 3)[:3]]
    if (
        list(map(len, lines[:2])) != [1, 3]
        or len(lines) < 3
        or not re.fullmatch(rb"\d{1,9}", lines[0][0])
    ):
        return False
    matches = [_CHAIN_LENGTH.fullmatch(word) for word in lines[2]]
    # Three plain integers could be a point of a curve that follows a count line.
    is_point = len(matches) == 3 and b"*" not in b"".join(lines[2])
    counts = [int(match[1] or 1) for match in matches if match]
    return len(counts) == len(matches) and sum(counts) == int(lines[0][0]) and not is_point


class Z1File(LineFrameReader):
    """A configuration or a trajectory in the Z1 format."""

    def _read_frame_lines(self, file: BufferedIOBase) -> list[bytes]:
        """Return the chain lengths, the trailer and the box as one line each, then the beads."""
        if not (count_line := read_nonblank_line(file)):
            return []
        chain_count, (box_line,) = parse_count(count_line, "the chain count"), read_lines(file, 1)
        lengths_line, listed_count = b"", 0
        while listed_count < chain_count:  # Fortran wraps long lines.
            (line,) = read_lines(file, 1)
            lengths_line += line
            listed_count += len(_parse_lengths(line))
        if listed_count != chain_count:
            raise SimkitError(
                f"the header claims {chain_count} chains, but lists {listed_count} lengths"
            )
        check_atom_count(atom_count := int(_parse_lengths(lengths_line).sum()))
        beads = read_atom_lines(file, atom_count)
        return [lengths_line, _read_trailer(file), box_line, *beads]

    def _parse_frame(self, lines: list[bytes], with_topology: bool) -> Snapshot:
        lengths, trailer = _parse_lengths(lines[0]), lines[1]
        values = parse_numbers(trailer, len(trailer.split()), "the tilt and the step")
        vectors = np.diag(parse_numbers(lines[2], 3, "the box"))
        vectors[1, 0] = values[0] if values else 0.0
        columns = parse_columns(b"".join(lines[3:]), 3, dict.fromkeys(range(3), float))
        if len(columns[0]) != lengths.sum():
            raise SimkitError(f"a frame lists {len(columns[0])} beads, but claims {lengths.sum()}")
        stops = np.cumsum(lengths)
        return Snapshot(
            np.column_stack(list(columns.values())),
            Box(vectors, -vectors.sum(axis=0) / 2),
            int(values[1]) if values[1:] and abs(values[1]) < 1e18 else None,
            molecules=np.repeat(np.arange(1, len(lengths) + 1), lengths),
            bonds=list_chain_bonds(stops - lengths, stops),
            may_have_solvent=False,
        )


def _parse_lengths(text: bytes) -> Ints:
    matches = [match for word in text.split() if (match := _CHAIN_LENGTH.fullmatch(word))]
    if len(matches) != len(text.split()):
        excerpt = text.decode(errors="replace").strip()[:80]
        raise SimkitError(f"expected the chain lengths, but found {excerpt!r}")
    counts = [int(match[1] or 1) for match in matches]
    check_atom_count(sum(counts), minimum=0)
    return np.repeat(np.array([int(match[2]) for match in matches], np.int64), counts)


def _read_trailer(file: BufferedIOBase) -> bytes:
    """Read the values after the beads, or leave `file` unmoved if the next frame starts there."""
    start, first = file.tell(), read_nonblank_line(file)
    if first.strip() in (b"-1", b"-2", b"-3"):
        return b" ".join(read_lines(file, -int(first)))
    if len(first.split()) == 1 and not first.strip().isdigit():
        return first
    file.seek(start)
    return b""
