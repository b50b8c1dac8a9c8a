"""Parsing rows of points from text that may also have titles, headers, counts and comments."""

import csv
import re
from dataclasses import dataclass, field

import numpy as np

from simkit.arrays import Floats
from simkit.errors import SimkitError

_NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)
# Spreadsheets write #N/A and #DIV/0! in place of a number; those do not start a comment.
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])(.*)")
_DEFAULT_HEADERS = ([["0", "1", "2"]], [["", "0", "1", "2"]])


@dataclass
class PointTable:
    """The rows of a file that are points, and the separators between them.

    Attributes:
        header: The normalised column names, if any.
        rows: The cells of each point.
        line_numbers: The line of each row, from 1.
        blanks: The indices of the rows that follow a blank line or a comment.
        separators: The indices of the rows that follow topoly's separator, a lone X.
        counts: The value of each count line, by the index of the row that follows it.
    """

    header: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    line_numbers: list[int] = field(default_factory=list)
    blanks: set[int] = field(default_factory=set)
    separators: set[int] = field(default_factory=set)
    counts: dict[int, int] = field(default_factory=dict)


def _split_comment(line: str) -> tuple[str, str]:
    comment = _COMMENT.search(line) if "#" in line else None
    return (line[: comment.start()], comment[1]) if comment else (line, "")


def _split_fields(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return line.split()
    cells = next(csv.reader([line], delimiter=delimiter)) if '"' in line else line.split(delimiter)
    cells = list(map(str.strip, cells))
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _count_numbers(cells: list[str]) -> int:
    return sum(_NUMBER.fullmatch(cell) is not None for cell in cells)


def _detect_delimiter(lines: list[str]) -> str | None:
    for line in reversed(lines):
        for delimiter in (";", "\t", ",", "|", None):
            if _count_numbers(_split_fields(_split_comment(line)[0], delimiter)) >= 3:
                return delimiter
    raise SimkitError("no line holds the three coordinates of a point")


def parse_point_table(lines: list[str]) -> PointTable:
    """Classify each line as a point, a header, a count, a separator or a comment."""
    delimiter, table = _detect_delimiter(lines), PointTable()
    for number, line in enumerate(lines, 1):
        content, comment = _split_comment(line)
        cells, row_count = _split_fields(content, delimiter), len(table.rows)
        if not cells:
            table.blanks.add(row_count)
            if not row_count and _find_axis_columns(
                names := _parse_column_names(comment, delimiter)
            ):
                table.header = names
        elif (
            len(cells) == 1
            and re.fullmatch("[0-9]{1,30}", cells[0])
            and (table.counts or not row_count)
        ):
            table.counts[row_count] = int(cells[0])
        elif len(cells) == 1 and row_count and cells[0] in ("X", "x"):
            table.separators.add(row_count)
        elif not row_count and _is_heading(cells):
            names = _parse_column_names(content, delimiter)
            if _find_axis_columns(names) or not _find_axis_columns(table.header):
                table.header = names
        elif cells[-1][0].isalpha() and _parse_column_names(content, delimiter) == table.header:
            table.blanks.add(row_count)  # Concatenated files repeat their header.
        else:
            if row_count and len(cells) != len(table.rows[0]):
                raise SimkitError(
                    f"line {number} has {len(cells)} fields, but line {table.line_numbers[0]} has "
                    f"{len(table.rows[0])}: {line[:80]!r}"
                )
            table.rows.append(cells)
            table.line_numbers.append(number)
    if delimiter and not (table.header or table.counts) and table.rows[:1] in _DEFAULT_HEADERS:
        _drop_default_header(table)
    if not table.rows:
        raise SimkitError("no line holds the three coordinates of a point")
    return table


def _is_heading(cells: list[str]) -> bool:
    """Test whether `cells` are a title or a header, and not a damaged first point."""
    number_count = _count_numbers(cells)
    decimal_count = sum(bool(re.match(r"\W*\d+[.,]\d+(?![.,\d])", cell)) for cell in cells)
    return (
        number_count < len(cells)
        and decimal_count < 2
        and (number_count < 2 or 2 * number_count <= len(cells))
    )


def _drop_default_header(table: PointTable) -> None:
    """Remove pandas's default header 0, 1, 2. It writes a decimal point in every float."""
    is_integer = (cell.lstrip("-").isdecimal() for row in table.rows[1:] for cell in row)
    if table.rows[0][0] and any(is_integer):
        raise SimkitError(
            f"line {table.line_numbers[0]} could be a header or the point (0, 1, 2); "
            "start with x,y,z"
        )
    del table.rows[0], table.line_numbers[0]
    table.blanks = {row - 1 for row in table.blanks}
    table.separators = {row - 1 for row in table.separators}


def parse_integers(cells: list[str]) -> Floats | None:
    """Parse `cells` if all are integers in any notation, such as 1.0e+00; else return None."""
    try:
        values = np.array(cells, dtype=np.float64)
    except ValueError:
        return None
    return values if np.isfinite(values).all() and (values == values.round()).all() else None


def _parse_column_names(line: str, delimiter: str | None) -> list[str]:
    """Split a header into normalised names: `Pos X (nm)` becomes x, and `ring_id` ring."""
    cells = _split_fields(re.sub(r"\s*[(\[].*?[)\]]", "", line.lower()), delimiter)
    decorations = (
        r"^(pos|position|coord|r)[ _.]?(?=[xyz]$)|[ _.](id|pos|coord)$|(?<=^[xyz])(u|[ _/].*)$"
    )
    decorations += r"|(?:(?<=^mol)|(?<=^ring)|(?<=^chain))id$| identifier$"
    return [re.sub(decorations, "", cell.strip("\"'")) for cell in cells]


def _find_axis_columns(names: list[str]) -> list[int]:
    return [names.index(axis) for axis in "xyz"] if all(names.count(a) == 1 for a in "xyz") else []


def find_columns(table: PointTable) -> tuple[list[int], dict[str, int]]:
    """Return the column indices of x, y and z, and those of the other columns by name."""
    width, header = len(table.rows[0]), table.header
    if len(header) == width - 1:  # R and pandas leave the index without a name.
        header = ["", *header]
    if len(header) == width and (axes := _find_axis_columns(header)):
        return axes, {name: k for k, name in enumerate(header) if k not in axes}
    if _find_axis_columns(header):
        raise SimkitError(
            f"line {table.line_numbers[0]} has {width} fields, "
            f"but the header has {len(table.header)}"
        )
    if len(header) == width and ("x" in header or "y" in header):
        raise SimkitError(f"the header {header} does not name x, y and z once each")
    if width == 3:
        return [0, 1, 2], {}
    first = [row[0] for row in table.rows]
    if width == 4 and (numbers := parse_integers(first)) is not None and len(first) > 1:
        steps = np.diff(numbers)
        if np.mean(steps == 1) > 0.6:
            return [1, 2, 3], {"index": 0}
        if np.mean(steps == 0) > 0.6 and (steps >= 0).all():
            return [1, 2, 3], {"ring": 0}
    if width == 4 and not _count_numbers(first):
        return [1, 2, 3], {}
    raise SimkitError(
        f"line {table.line_numbers[0]} has {width} fields, and it is unclear which are the "
        "coordinates; add a header that names x, y and z"
    )


def read_numbers(table: PointTable, columns: list[int]) -> Floats:
    """Parse `columns` as finite numbers, with decimal points or commas; shape (rows, columns)."""
    cells = [row[column].replace(",", ".") for row in table.rows for column in columns]
    try:
        values = np.array(cells, dtype=np.float64)
    except ValueError:
        values = np.array(
            [cell if _NUMBER.fullmatch(cell) else "nan" for cell in cells], np.float64
        )
    if not np.isfinite(values).all():
        row, column = divmod(int(np.isfinite(values).argmin()), len(columns))
        raise SimkitError(
            f"line {table.line_numbers[row]} has {table.rows[row][columns[column]][:40]!r}, "
            "which is NaN, infinite or not a number"
        )
    return values.reshape(-1, len(columns))
