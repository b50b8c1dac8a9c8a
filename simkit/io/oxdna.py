"""Reading oxDNA configurations and topologies. A bead is a nucleotide's centre of mass."""

import re
from io import BufferedIOBase
from pathlib import Path

import numpy as np

from simkit.errors import SimkitError
from simkit.frame import Box
from simkit.io.line_frames import LineFrameReader, read_lines, read_nonblank_line
from simkit.io.snapshot import Snapshot, check_atom_count, list_chain_bonds
from simkit.io.text import parse_columns, parse_numbers, read_bytes

_HEADER = re.compile(rb"\s*t\s*=\s*(\d{1,18})\S*\s+b\s*=(.*)\s+E\s*=", re.IGNORECASE)


class OxdnaFile(LineFrameReader):
    """A configuration or a trajectory: three header lines, and a line for each nucleotide."""

    _atom_count = 0

    def _read_frame_lines(self, file: BufferedIOBase) -> list[bytes]:
        if not (first := read_nonblank_line(file)):
            return []
        header = [first, *read_lines(file, 2)]
        if not self._atom_count:  # The header has no count, so the first frame sets it.
            start = file.tell()
            for line in file:
                if line.isspace() or line.lstrip()[:1] in b"tT":
                    break
                self._atom_count += 1
            check_atom_count(self._atom_count)
            file.seek(start)
        return header + read_lines(file, self._atom_count)

    def _parse_frame(self, lines: list[bytes], with_topology: bool) -> Snapshot:
        if not (header := _HEADER.match(b"".join(lines[:3]))):
            raise SimkitError(
                "a frame does not start with the lines t, b and E; do all frames have the "
                f"{self._atom_count} nucleotides of the first?"
            )
        width = max(len(lines[3].split()), 3)
        columns = parse_columns(b"".join(lines[3:]), width, dict.fromkeys(range(3), float))
        box = Box(parse_numbers(header[2], 3, "the box"))
        return Snapshot(np.column_stack(list(columns.values())), box, int(header[1]))


def read_oxdna_topology(path: Path) -> Snapshot:
    """Read the strands of a topology in the classic format or in the 5'→3' format."""
    header, _, body = read_bytes(path).removeprefix(b"\xef\xbb\xbf").strip().partition(b"\n")
    atom_count, strand_count = map(int, header.split()[:2])
    check_atom_count(atom_count)
    if b"5->3" in header:
        strands = [line.split() for line in body.lower().splitlines() if line.strip()]
        # A custom base type is a number in parentheses.
        lengths = np.array([len(re.sub(rb"\(.*?\)", b"n", words[0])) for words in strands], int)
        if len(lengths) != strand_count or not strand_count:
            raise SimkitError(f"the header claims {strand_count} strands, but lists {len(lengths)}")
        is_ring = [bool({b"circular=true", b"circular=1"} & set(words)) for words in strands]
        molecules = np.repeat(np.arange(1, strand_count + 1), lengths)
        bonds = list_chain_bonds(np.cumsum(lengths) - lengths, np.cumsum(lengths), is_ring)
    else:
        columns = parse_columns(body + b"\n", 4, {0: int, 2: int, 3: int})
        molecules, rows = columns[0], np.arange(len(columns[0]))
        bonds = np.column_stack([np.tile(rows, 2), np.concatenate([columns[2], columns[3]])])
        bonds = bonds[bonds[:, 1] >= 0]
    if len(molecules) != atom_count:
        raise SimkitError(f"the header claims {atom_count} nucleotides, but lists {len(molecules)}")
    if bonds.max(initial=0) >= atom_count:
        raise SimkitError(f"a neighbour has index {bonds.max()}, but the last is {atom_count - 1}")
    return Snapshot(np.empty((atom_count, 0)), molecules=molecules, bonds=bonds)
