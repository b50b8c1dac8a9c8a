"""Reading LAMMPS text dumps of any size."""

import os
import re
import threading
import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from io import BufferedIOBase
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from simkit.errors import SimkitError
from simkit.frame import Box
from simkit.io.snapshot import Snapshot, SnapshotReader, check_atom_count
from simkit.io.text import is_compressed, open_bytes, parse_columns, parse_numbers, read_available
from simkit.io.trajectory import add_error_context, issue_warning, warn_truncated, warn_unterminated

_HEADER = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*(?:ITEM: UNITS\s+\S+\s+)?(?:ITEM: TIME\s+(?P<time>\S+)\s+)?"
    rb"ITEM: TIMESTEP\s+(?P<step>\d{1,18})\b.*\s+ITEM: NUMBER OF ATOMS\s+(?P<atoms>-?\d{1,30})\s+"
    rb"ITEM: BOX BOUNDS(?P<box>.*\n.*\n.*\n.*)\s+ITEM: ATOMS(?P<columns>.*)\n"
)
_MAX_HEADER_BYTES = 8192
_MAX_LINE_BYTES = 4096
_CHUNK_BYTES = 1 << 20
# Frames of one dump differ in length by far less than this fraction.
_LENGTH_TOLERANCE = 0.005
# Best first: the suffix of the coordinate names, and whether image flags accompany them.
_COORDINATES = (("", True), ("u", False), ("s", True), ("su", False), ("", False), ("s", False))
_COLUMN_NAMES = (
    "id",
    "mol",
    "type",
    "ix",
    "iy",
    "iz",
    *(a + s for s in ("", "u", "s", "su") for a in "xyz"),
)
# Common results of `dump_modify colname`, in lower case and without punctuation.
_COLUMN_ALIASES = {
    **dict.fromkeys(("atomid", "tag", "particleid"), "id"),
    **dict.fromkeys(("molid", "molecule", "moleculeid"), "mol"),
    "atomtype": "type",
    **{prefix + axis: axis for prefix in ("pos", "position", "coord") for axis in "xyz"},
}


@dataclass(frozen=True, slots=True)
class _ByteRange:
    offset: int
    size: int


class DumpFile(SnapshotReader):
    """The frames of a text dump, which are located only as far as they are requested.

    Args:
        path: The dump.
        columns: The file's names for standard columns, such as "id=ID x=c_pos[1]".
    """

    def __init__(self, path: Path, columns: str | None = None) -> None:
        self._path, self._columns = path, columns or ""
        self._reset()

    def _reset(self) -> None:
        self._process_id = os.getpid()
        self._ranges: list[_ByteRange] = []
        self._scan = _FrameScanner(self._path).iterate_frames()
        self._recent_texts: deque[bytes | None] = deque()  # Of the last ranges, if it was read.
        self._parsed: dict[int, Snapshot] = {}
        self._scan_error: Exception | None = None
        self._file: BufferedIOBase | None = None
        self._lock = threading.RLock()

    def count_frames(self, limit: int) -> int:
        if self._process_id != os.getpid():  # Forked processes share one file position.
            self._reset()
        with self._lock:
            while len(self._ranges) < limit:
                if self._scan_error:
                    raise self._scan_error
                try:
                    byte_range, text = next(self._scan)
                except StopIteration:
                    break
                except Exception as error:  # An exhausted generator would signal the file's end.
                    self._scan_error = error
                    raise
                if not self._ranges:
                    self._recent_texts = deque(maxlen=1 + 2 * _CHUNK_BYTES // byte_range.size)
                self._ranges.append(byte_range)
                self._recent_texts.append(text)
            return min(len(self._ranges), limit)

    def read_snapshot(self, index: int) -> Snapshot:
        self.count_frames(index + 1)
        with self._lock:
            if index not in self._parsed:
                self._parsed = dict(enumerate(self._parse_from(index), index))
            return self._parsed[index]

    def read_topology(self, index: int) -> Snapshot:
        self.count_frames(index + 1)
        return _parse_frames([self._read_text(index)], self._columns, with_topology=True)[0]

    def _parse_from(self, index: int) -> list[Snapshot]:
        """Parse frame `index`, and many of the next at once if short frames are read in order."""
        batch_size = min(_CHUNK_BYTES // self._ranges[index].size, 4 * len(self._parsed))
        if batch_size > 1 and index - 1 in self._parsed:
            with suppress(SimkitError):  # An error in a later frame is reported when that is read.
                batch = range(index, self.count_frames(index + batch_size))
                return _parse_frames([self._read_text(k) for k in batch], self._columns)
        return _parse_frames([self._read_text(index)], self._columns)

    def _read_text(self, index: int) -> bytes:
        with self._lock:
            age = len(self._ranges) - index
            if age <= len(self._recent_texts) and (text := self._recent_texts[-age]):
                return text
            if self._file is None:
                self._file = open_bytes(self._path)
                weakref.finalize(self, self._file.close)
            self._file.seek(self._ranges[index].offset)
            return read_available(self._file, self._ranges[index].size)[0]


class PerProcessorDump(SnapshotReader):
    """The files of a dump named with `%`, in which each MPI rank writes its own atoms."""

    def __init__(self, paths: Sequence[Path], columns: str | None) -> None:
        self._files = {path: DumpFile(path, columns) for path in paths}
        self._has_warned = False

    def count_frames(self, limit: int) -> int:
        counts = [file.count_frames(limit) for file in self._files.values()]
        if min(counts) < max(counts) and not self._has_warned:
            self._has_warned = True
            warn_truncated(list(self._files)[np.argmin(counts)], min(counts))
        return min(counts)

    def read_snapshot(self, index: int) -> Snapshot:
        return self._concatenate([file.read_snapshot(index) for file in self._files.values()])

    def read_topology(self, index: int) -> Snapshot:
        return self._concatenate([file.read_topology(index) for file in self._files.values()])

    def _concatenate(self, parts: list[Snapshot]) -> Snapshot:
        if len(steps := {part.step for part in parts}) > 1:
            raise SimkitError(f"the per-processor files are at different steps: {steps}")
        parts = [part for part in parts if len(part.positions)] or parts
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in ("positions", "ids", "molecules", "types")
            if all(getattr(part, name) is not None for part in parts)
        }
        return replace(parts[0], **arrays)


def group_per_processor_files(
    paths: Sequence[Path], columns: str | None
) -> list[list[Path]] | None:
    """Group dumps that start at one step and hold different atoms; None if there are no such."""
    groups: dict[int, list[Path]] = {}
    for path in paths:
        with add_error_context(path), open_bytes(path) as file:
            header = _HEADER.match(read_available(file, _MAX_HEADER_BYTES)[0])
        if header is None:
            return None
        groups.setdefault(int(header["step"]), []).append(path)
    if len(groups) == len(paths):
        return None
    seen: set[int] = set()
    for path in max(groups.values(), key=len):
        with add_error_context(path):
            ids = DumpFile(path, columns).read_topology(0).ids
        if ids is None or not seen.isdisjoint(ids.tolist()):
            return None  # The files are replicas or restarts.
        seen.update(ids.tolist())
    return [groups[step] for step in sorted(groups)]


class _FrameScanner:
    """Locates frames. In an uncompressed file with long frames, it reads about 2% of the bytes."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._buffer = bytearray()  # The bytes from `_offset` on that have been read.
        self._offset = 0
        self._is_truncated = False

    def iterate_frames(self) -> Iterator[tuple[_ByteRange, bytes | None]]:
        """Yield the byte range of each complete frame, and its text if that had to be read."""
        frame_count = previous_size = previous_atom_count = 0
        with open_bytes(self._path) as self._file:
            while self._fill_buffer(_MAX_HEADER_BYTES) and not self._buffer.isspace():
                header = _HEADER.match(bytes(self._buffer[:_MAX_HEADER_BYTES]))
                if header is None:
                    self._check_truncated_header(frame_count)
                    return warn_truncated(self._path, frame_count)
                check_atom_count(atom_count := int(header["atoms"]), minimum=0)
                start, text = self._offset, None
                if atom_count != previous_atom_count or not self._skip_frame(
                    header.end(), previous_size
                ):
                    text = self._read_frame_text(header.end(), atom_count)
                    missing_count = atom_count - _count_lines(text, header.end())
                    is_only_frame = start == 0 and not self._buffer.startswith(b"ITEM:")
                    if (
                        missing_count == 1
                        and is_only_frame
                        and self._buffer.strip()
                        and not self._is_truncated
                    ):
                        warn_unterminated(self._path)
                        text += self._buffer
                        self._offset += len(self._buffer)
                        self._buffer.clear()
                    elif missing_count > 0:
                        if not self._buffer.startswith(b"ITEM:"):
                            return warn_truncated(self._path, frame_count)
                        step = int(header["step"])
                        issue_warning(
                            f"{self._path}: left out the frame at step {step}, which is cut short"
                        )
                        continue
                frame_count, previous_size, previous_atom_count = (
                    frame_count + 1,
                    self._offset - start,
                    atom_count,
                )
                yield _ByteRange(start, previous_size), text
            if self._is_truncated:
                warn_truncated(self._path, frame_count)

    def _fill_buffer(self, size: int) -> int:
        """Extend the buffer to `size` bytes if the file has them, and return its length."""
        if len(self._buffer) < size and not self._is_truncated:
            chunk, self._is_truncated = read_available(self._file, size - len(self._buffer))
            self._buffer += chunk
        return len(self._buffer)

    def _read_frame_text(self, body_offset: int, atom_count: int) -> bytes:
        """Read up to the next frame's header, or to the last line break."""
        search_start = body_offset
        while (end := self._find_next_header(search_start)) < 0:
            end, search_start = len(self._buffer), max(body_offset, len(self._buffer) - 5)
            if end > body_offset + (atom_count + 4) * _MAX_LINE_BYTES:
                raise SimkitError(
                    f"a frame is far too long for the {atom_count} atoms that it claims"
                )
            if (
                self._fill_buffer(end + min(_CHUNK_BYTES, max(8 * atom_count, _MAX_HEADER_BYTES)))
                == end
            ):
                end = self._buffer.rfind(b"\n") + 1
                break
        text = bytes(memoryview(self._buffer)[:end])
        del self._buffer[:end]
        self._offset += end
        return text

    def _find_next_header(self, start: int) -> int:
        # A search for one byte is many times faster, and I is rare among the atoms.
        first = self._buffer.find(b"I", start)
        return first if first < 0 else self._buffer.find(b"ITEM:", first)

    def _skip_frame(self, body_offset: int, expected_size: int) -> bool:
        """Seek to the next header if it is at the offset that `expected_size` predicts."""
        margin = int(expected_size * _LENGTH_TOLERANCE)
        if margin < _MAX_LINE_BYTES // 4 or is_compressed(self._path):
            return False
        # A truncated frame and the complete one after it could together have the expected size.
        self._fill_buffer(2 * margin)
        if self._find_next_header(body_offset) >= 0:
            return False
        saved_position = self._file.tell()
        window_start = self._file.seek(self._offset + expected_size - margin)
        window = self._file.read(2 * margin)
        index = window.find(b"ITEM:")
        # An item nearer to the start of the window could be from the middle of a header.
        if index < 512 or window[index - 1 : index] != b"\n":
            self._file.seek(saved_position)
            return False
        self._buffer, self._offset = bytearray(window[index:]), window_start + index
        return True

    def _check_truncated_header(self, frame_count: int) -> None:
        """Raise SimkitError unless the unmatched text is a truncated header that ends the file."""
        if (
            self._fill_buffer(_MAX_HEADER_BYTES + 1) > _MAX_HEADER_BYTES
            or self._buffer.count(b"\n") > 12
        ):
            raise SimkitError(
                f"frame {frame_count} does not start with the items TIMESTEP, NUMBER OF ATOMS, "
                "BOX BOUNDS and ATOMS"
            )


def _count_lines(text: bytes, start: int) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8, offset=start) == ord("\n")))


def _parse_frames(texts: list[bytes], renames: str, with_topology: bool = False) -> list[Snapshot]:
    """Parse frames with equal columns in one call; molecules and types only `with_topology`."""
    headers = [header for text in texts if (header := _HEADER.match(text))]
    if len(headers) < len(texts) or len({header["columns"] for header in headers}) > 1:
        raise SimkitError("the file changed while it was being read")
    names = _standardise_names(headers[0]["columns"], renames)
    suffix, has_flags = _choose_coordinates(names)
    axes = [axis + suffix for axis in "xyz"]
    flags = ["ix", "iy", "iz"] if has_flags else []
    types = {"id": int, **dict.fromkeys(axes, float), **dict.fromkeys(flags, int)}
    if with_topology:
        types |= {"mol": int, "type": str}
    indexed_types = {names.index(name): kind for name, kind in types.items() if name in names}
    bodies = [memoryview(header.string)[header.end() :] for header in headers]
    text = b"".join(bodies) if bodies[1:] else bodies[0]
    parsed = parse_columns(text or b"\n", len(names), indexed_types)
    columns = {names[index]: values for index, values in parsed.items()}

    coordinates = np.column_stack([columns[name] for name in axes])
    images = np.stack([columns[name] for name in flags], 1, dtype=float) if flags else None
    ends = list(accumulate(int(header["atoms"]) for header in headers))
    if len(coordinates) != ends[-1]:
        raise SimkitError(f"it lists {len(coordinates)} atoms, but claims {ends[-1]}")
    snapshots = []
    for header, rows in zip(headers, map(slice, [0, *ends], ends), strict=True):
        box, positions = _parse_box(header["box"]), coordinates[rows]
        if "s" in suffix:
            positions = box.origin + box.compute_shifts(positions)
        if images is not None:
            positions += box.compute_shifts(images[rows])
        labels = {name: columns[name][rows] for name in ("id", "mol", "type") if name in columns}
        snapshots.append(
            Snapshot(
                positions,
                box if True in box.periodic.tolist() else None,
                int(header["step"]),
                parse_numbers(header["time"], 1, "the time")[0] if header["time"] else None,
                ids=labels.get("id"),
                molecules=labels.get("mol"),
                types=labels.get("type"),
                is_continuous=has_flags or "u" in suffix,
                is_unordered="id" not in columns,
            )
        )
    return snapshots


@lru_cache(maxsize=16)
def _standardise_names(header: bytes, renames: str) -> tuple[str, ...]:
    """Return the standard name of each column, applying `renames` such as "id=ID x=c_pos[1]"."""
    names = header.decode(errors="replace").split()
    keys = [re.sub(r"[-_.]", "", name.lower()) for name in names]
    for k, key in enumerate(keys):
        alias = _COLUMN_ALIASES.get(key)
        if key not in _COLUMN_NAMES:
            keys[k] = alias if alias and alias not in keys else names[k]
    for pair in renames.replace(",", " ").split():
        standard, _, name = pair.partition("=")
        if standard not in _COLUMN_NAMES or name not in names:
            raise SimkitError(
                f"`columns=` has {pair!r}, but takes STANDARD=NAME with STANDARD among "
                f"{' '.join(_COLUMN_NAMES)} and NAME among {' '.join(names)}"
            )
        keys = ["unused" if key == standard else key for key in keys]
        keys[names.index(name)] = standard
    return tuple(keys)


@lru_cache(maxsize=16)
def _choose_coordinates(names: tuple[str, ...]) -> tuple[str, bool]:
    """Return the suffix of the best coordinate columns, and whether to add image flags."""
    has_flags = {"ix", "iy", "iz"} <= set(names)
    for suffix, needs_flags in _COORDINATES:
        if all(axis + suffix in names for axis in "xyz") and (has_flags or not needs_flags):
            return suffix, needs_flags
    raise SimkitError(
        f"no x y z, xu yu zu, xs ys zs or xsu ysu zsu among the columns {' '.join(names)}; "
        'name renamed columns with `columns="x=NAME y=NAME z=NAME"`'
    )


@lru_cache(maxsize=16)
def _parse_box(item: bytes) -> Box:
    """Parse the text that follows `ITEM: BOX BOUNDS`."""
    title, _, lines = item.partition(b"\n")
    words = title.lower().split()
    periodic = [word == b"pp" for word in words if re.fullmatch(rb"[pfsm]{2}", word)] or True
    width = 4 if b"abc" in words else 3 if b"xy" in words else 2
    rows = np.reshape(parse_numbers(lines, 3 * width, "the box"), (3, width))
    if width == 4:
        return Box(rows[:, :3], rows[:, 3], periodic)
    # The bounds of a tilted box are those of the orthogonal box that encloses it.
    xy, xz, yz = rows[:, 2] if width == 3 else (0.0, 0.0, 0.0)
    low = rows[:, 0] - [min(0, xy, xz, xy + xz), min(0, yz), 0]
    x, y, z = rows[:, 1] - [max(0, xy, xz, xy + xz), max(0, yz), 0] - low
    return Box([[x, 0, 0], [xy, y, 0], [xz, yz, z]], low, periodic)
