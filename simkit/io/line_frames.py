"""The base of the text formats in which each frame's header gives its number of lines."""

import os
import threading
import weakref
from abc import abstractmethod
from io import BufferedIOBase
from itertools import islice
from pathlib import Path

from simkit.errors import SimkitError
from simkit.io.snapshot import Snapshot, SnapshotReader, check_atom_count
from simkit.io.text import open_bytes
from simkit.io.trajectory import warn_truncated, warn_unterminated


class LineFrameReader(SnapshotReader):
    """Locates frames only as far as they are requested, and reads a file in order only once."""

    def __init__(self, path: Path) -> None:
        self._path, self._offsets, self._is_indexed = path, [0], False
        self._cached: tuple[int, list[bytes]] = -1, []
        self._process_id = -1

    @abstractmethod
    def _read_frame_lines(self, file: BufferedIOBase) -> list[bytes]:
        """Read the lines of the next frame: none at the end of the file; EOFError if truncated."""

    @abstractmethod
    def _parse_frame(self, lines: list[bytes], with_topology: bool) -> Snapshot:
        """Parse the lines of one frame."""

    def count_frames(self, limit: int) -> int:
        with self._open_for_process():
            while len(self._offsets) <= limit and not self._is_indexed:
                self._index_next_frame()
            return min(len(self._offsets) - 1, limit)

    def read_snapshot(self, index: int) -> Snapshot:
        return self._parse_frame(self._get_lines(index), with_topology=False)

    def read_topology(self, index: int) -> Snapshot:
        return self._parse_frame(self._get_lines(index), with_topology=True)

    def _open_for_process(self) -> threading.RLock:
        """Return the lock, after opening the file if this is a new or forked process."""
        if self._process_id != os.getpid():
            self._lock, self._file = threading.RLock(), open_bytes(self._path)
            self._process_id = os.getpid()
            weakref.finalize(self, self._file.close)
        return self._lock

    def _seek(self, offset: int) -> None:
        if self._file.tell() != offset:
            self._file.seek(offset)

    def _index_next_frame(self) -> None:
        index = len(self._offsets) - 1
        self._seek(self._offsets[index])
        try:
            lines = self._read_frame_lines(self._file)
            if lines and not lines[-1].endswith(b"\n"):
                if index:
                    raise EOFError
                warn_unterminated(self._path)
        except EOFError:
            warn_truncated(self._path, index)
            lines = []
        if lines:
            self._offsets.append(self._file.tell())
            self._cached = index, lines
        self._is_indexed = not lines

    def _get_lines(self, index: int) -> list[bytes]:
        self.count_frames(index + 1)
        with self._open_for_process():
            if self._cached[0] != index:
                self._seek(self._offsets[index])
                self._cached = index, self._read_frame_lines(self._file)
            return self._cached[1]


def read_lines(file: BufferedIOBase, count: int) -> list[bytes]:
    """Read exactly `count` lines, or raise EOFError."""
    if len(lines := list(islice(file, count))) < count:
        raise EOFError
    return lines


def read_nonblank_line(file: BufferedIOBase) -> bytes:
    """Read the next line that is not blank, without a byte-order mark; empty at the end."""
    return next((line for line in file if not line.isspace()), b"").removeprefix(b"\xef\xbb\xbf")


def parse_count(line: bytes, name: str = "the atom count") -> int:
    """Parse a header line that holds one positive count, which `name` identifies in the error."""
    if not line.strip().isdigit() or len(line) > 1000:
        raise SimkitError(
            f"expected {name}, but found {line.decode(errors='replace').strip()[:80]!r}"
        )
    check_atom_count(count := int(line))
    return count


def read_atom_lines(file: BufferedIOBase, atom_count: int) -> list[bytes]:
    """Read one line for each atom. A count that exceeds the file's size is an invalid header."""
    start = file.tell()
    try:
        return read_lines(file, atom_count)
    except EOFError:
        if start < 1 << 12 and atom_count > file.tell():
            raise SimkitError(
                f"the header claims {atom_count} atoms, but the file is cut short of that"
            ) from None
        raise
