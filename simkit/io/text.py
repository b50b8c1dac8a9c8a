"""Reading bytes from plain or compressed files, and parsing columns of numbers."""

import gzip
import re
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from io import BufferedIOBase
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from isal import igzip
from numpy.typing import NDArray

from simkit.errors import SimkitError

type Text = bytes | memoryview

# The module whose `open` reads each compression suffix.
_DECOMPRESSORS = {
    ".gz": "isal.igzip",
    ".bz2": "bz2",
    ".xz": "lzma",
    ".zst": "compression.zstd",
    ".zstd": "compression.zstd",
}
_ARROW_TYPES = {int: pa.int64(), float: pa.float64(), str: pa.string()}
_TYPE_NAMES = {int: "an integer", float: "a number"}
_NUMPY_TYPES: dict[type | None, type] = {int: np.int64, float: np.float64, str: object}
_BLOCK_BYTES, _MIN_ARROW_BYTES = 1 << 23, 1 << 14
_IRREGULAR_SPACING = re.compile(rb"\t|  ")
_SPACE_DELIMITED = pyarrow.csv.ParseOptions(delimiter=" ", quote_char=False)


def is_compressed(path: Path) -> bool:
    """Test whether the suffix of `path` names a compression format."""
    return path.suffix.lower() in _DECOMPRESSORS


def get_format_suffix(path: Path) -> str:
    """Return the lower-case suffix of `path` that precedes any compression suffix."""
    return (path.with_suffix("") if is_compressed(path) else path).suffix.lower()


def open_bytes(path: Path) -> BufferedIOBase:
    """Open `path` for binary reading, decompressing it according to its suffix."""
    return import_module(_DECOMPRESSORS.get(path.suffix.lower(), "io")).open(path, "rb")


def read_bytes(path: Path) -> bytes:
    """Read and decompress the whole file."""
    with open_bytes(path) as file:
        return file.read()


def read_available(file: BufferedIOBase, size: int) -> tuple[bytes, bool]:
    """Read up to `size` bytes; also return whether a compressed stream was truncated after them."""
    pieces, start, remaining = [], file.tell(), size
    try:
        while remaining > 0 and (piece := file.read1(remaining)):
            pieces.append(piece)
            remaining -= len(piece)
    except EOFError:
        if isinstance(file, igzip.IGzipFile):  # igzip discards all of a failed read; gzip does not.
            with gzip.open(file.name) as reopened:
                reopened.seek(start)
                return read_available(reopened, size)[0], True
        return b"".join(pieces), True
    return b"".join(pieces), False


def parse_columns(text: Text, width: int, types: Mapping[int, type]) -> dict[int, NDArray[Any]]:
    """Parse lines of `width` whitespace-separated fields.

    Args:
        text: The lines. Blank lines and `#` comments are skipped.
        width: The number of fields in every line.
        types: The type (int, float or str) of each column to parse, by index.

    Returns:
        The parsed columns by index.

    Raises:
        SimkitError: If a line has another width, or a field is not of its column's type.
    """
    # Arrow is several times faster, but has a fixed cost and needs single spaces between fields.
    if len(text) >= _MIN_ARROW_BYTES and not _IRREGULAR_SPACING.search(text[:200]):
        # Older LAMMPS ends each line with a space, which parses as one more, empty field.
        has_trailing_space = bytes(text[-3:]).endswith((b" \n", b" \r\n"))
        with suppress(pa.ArrowInvalid):
            return _parse_csv(text, width + has_trailing_space, types)
    lines = str(text, "latin-1").split("\n")
    dtype = np.dtype([(f"f{k}", _NUMPY_TYPES.get(types.get(k), "S1")) for k in range(width)])
    try:
        has_rows = any(line.partition("#")[0].strip() for line in lines)
        table = np.loadtxt(lines, dtype, ndmin=1) if has_rows else np.empty(0, dtype)
    except ValueError as error:
        rows = filter(None, (line.partition("#")[0].split() for line in lines))
        messages = (_describe_invalid_line(fields, width, types) for fields in rows)
        raise SimkitError(next(filter(None, messages), str(error).splitlines()[0])) from None
    return {column: table[f"f{column}"].copy() for column in types}


def parse_numbers(text: bytes, count: int, name: str) -> list[float]:
    """Parse exactly `count` whitespace-separated numbers. `name` identifies them in the error."""
    try:
        if len(numbers := list(map(float, text.split()))) == count:
            return numbers
    except ValueError:
        pass
    excerpt = " ".join(text.decode(errors="replace").split())[:200]
    raise SimkitError(f"{name} must be {count} numbers, not {excerpt!r}")


def _parse_csv(text: Text, width: int, types: Mapping[int, type]) -> dict[int, NDArray[Any]]:
    names = list(map(str, range(width)))
    schema = {str(column): _ARROW_TYPES[kind] for column, kind in types.items()}
    table = pyarrow.csv.read_csv(
        pa.BufferReader(text),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=_BLOCK_BYTES, column_names=names),
        _SPACE_DELIMITED,
        pyarrow.csv.ConvertOptions(
            column_types=schema, include_columns=list(schema), null_values=[]
        ),
    )
    return {column: table[str(column)].to_numpy() for column in types}


def _describe_invalid_line(fields: list[str], width: int, types: Mapping[int, type]) -> str | None:
    line = " ".join(fields)[:100]
    if len(fields) != width:
        return f"the line {line!r} has {len(fields)} fields, not {width}"
    for column, kind in types.items():
        try:
            kind(fields[column])
        except ValueError:
            return f"field {column + 1} of the line {line!r} is not {_TYPE_NAMES[kind]}"
    return None
