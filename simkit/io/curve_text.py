"""Reading curves from text: tables of points, flat rows of coordinates, and Geomview's VECT."""

import re
from itertools import pairwise
from pathlib import Path

import numpy as np

from simkit.arrays import Floats, Ints
from simkit.errors import SimkitError
from simkit.frame import Frame
from simkit.io.curves import (
    build_frame,
    choose_closing_factor,
    infer_frame_from_curves,
    split_points,
)
from simkit.io.detection import CURVE_SUFFIXES
from simkit.io.numpy_files import build_array_trajectory
from simkit.io.options import ReadOptions
from simkit.io.plausibility import (
    CURVE_CLOSING_FACTOR,
    MIN_RING_SIZE,
    are_rings,
    compute_distances,
    find_closed_curves,
)
from simkit.io.point_table import (
    PointTable,
    find_columns,
    parse_integers,
    parse_point_table,
    read_numbers,
)
from simkit.io.text import get_format_suffix, read_bytes

_CURVE_COLUMNS = ("ring", "curve", "chain", "polymer", "mol", "molecule", "component")
_STEP_COLUMNS = ("step", "timestep")
_FRAME_COLUMNS = ("frame", *_STEP_COLUMNS, "time")
_ORDER_COLUMNS = ("bead", "index", "idx", "id", "i", "vertex", "point", "atom", "particle", "")
# Between closed blocks, a step over this multiple of the longest edge separates them.
_MAX_EDGE_FACTOR = 1.1


def read_curve_text(path: Path, options: ReadOptions) -> list[Frame]:
    """Read all curves of a text file as one frame, unless a column numbers the frames."""
    text = read_bytes(path).decode("utf-8-sig", errors="replace").replace("−", "-")
    if "\0" in text:
        raise SimkitError("the file has NUL bytes, so it is not UTF-8 text")
    if re.match(r"\s*+(#.*+\s++)*+VECT\b", text):
        return [_parse_vect(text, options.linear)]
    try:
        table = parse_point_table(text.splitlines())
        columns = None if _has_flat_rows(table, options.beads) else find_columns(table)
    except SimkitError as error:
        if (suffix := get_format_suffix(path)) in CURVE_SUFFIXES:
            raise
        raise SimkitError(
            f"simkit does not read the format {suffix}, and as a table of points, {error}"
        ) from None
    if columns is None:
        return _read_flat_rows(path, table, options)
    return _read_point_rows(path, table, *columns, options)


def _has_flat_rows(table: PointTable, beads: int | None) -> bool:
    """Test whether each row holds whole curves, as x y z x y z and so on."""
    width = len(table.rows[0])
    if {"x", "y", "z"} <= set(table.header) or width < 9 or width % 3:
        return False
    return len(table.rows) == 1 or (beads is not None and width % (3 * beads) == 0)


def _read_flat_rows(path: Path, table: PointTable, options: ReadOptions) -> list[Frame]:
    """Read rows of coordinates as an array of shape (rows, points, 3) is read."""
    values = read_numbers(table, list(range(len(table.rows[0]))))
    array = values.reshape(len(values), -1, 3)
    by_point, by_axis = (
        np.median(compute_distances(points[:-1], points[1:]))
        for points in (array[0], values[0].reshape(3, -1).T)
    )
    if by_axis < by_point and array.shape[1] >= MIN_RING_SIZE:
        raise SimkitError(
            f"line {table.line_numbers[0]} seems to list all x, then all y, then all z; "
            "write x y z for each point in turn"
        )
    return list(
        build_array_trajectory(path, [array if len(array) > 1 else array[0]], None, options)
    )


def _read_point_rows(
    path: Path,
    table: PointTable,
    axes: list[int],
    other_columns: dict[str, int],
    options: ReadOptions,
) -> list[Frame]:
    beads = options.beads
    points = read_numbers(table, axes)
    frame_column, curve_column = (
        _find_column(_FRAME_COLUMNS, other_columns),
        _find_column(_CURVE_COLUMNS, other_columns),
    )
    # A column t is a time if points share it, and otherwise the curve's parameter.
    if (
        frame_column is None
        and "t" in other_columns
        and len({r[other_columns["t"]] for r in table.rows[:3]}) == 1
    ):
        frame_column = other_columns["t"]
    if frame_column is None and curve_column is None:
        pieces = _split_curves(table, points, other_columns, beads)
        _check_other_columns(table, other_columns, points, list(range(len(pieces[0]))))
        return [infer_frame_from_curves(path, pieces, choose_closing_factor(pieces, options))]

    frames: list[tuple[list[Floats], list[int] | None, int | None]] = []
    step_column = _find_column(_STEP_COLUMNS, other_columns)
    for _, rows in _group_rows(table, frame_column, range(len(points))):
        curves = _group_rows(table, curve_column, rows)
        if not frames:
            _check_other_columns(table, other_columns, points, curves[0][1][:beads])
        for _, members in curves:
            _find_index_restarts(table, other_columns, points, members, allowed=bool(beads))
        pieces = [piece for _, members in curves for piece in split_points(points[members], beads)]
        labels = _parse_labels([name for name, _ in curves])
        ids = labels if len(set(labels)) == len(pieces) else None
        steps = _parse_labels([step for step, _ in _group_rows(table, step_column, rows)])
        frames.append((pieces, ids, steps[0] if steps else None))
    factor = choose_closing_factor([piece for frame in frames for piece in frame[0]], options)
    return [
        infer_frame_from_curves(path, pieces, factor, ids, step=step)
        for pieces, ids, step in frames
    ]


def _check_other_columns(
    table: PointTable, other_columns: dict[str, int], points: Floats, rows: list[int]
) -> None:
    """Raise SimkitError if a column with an unknown name splits a curve's `rows` into rings."""
    for name, column in other_columns.items():
        groups = [members for _, members in _group_rows(table, column, rows)]
        is_even = len(groups) > 1 and len(set(map(len, groups))) == 1
        in_blocks = is_even and [row for members in groups for row in members] == rows
        if in_blocks and are_rings([points[members] for members in groups]):
            raise SimkitError(
                f"the column {name!r} splits a curve into {len(groups)} rings; rename it to frame "
                "or ring, or remove it"
            )


def _parse_vect(text: str, linear: bool) -> Frame:
    """Parse VECT, in which a negative vertex count marks a closed curve."""
    words = re.sub("#.*", "", text).split()[1:]
    try:
        curve_count, vertex_count = int(words[0]), int(words[1])
        sizes = [int(word) for word in words[3 : 3 + curve_count]]
        numbers = np.array(words[3 + 2 * curve_count :], dtype=np.float64)
        expected = 3 * vertex_count + 4 * int(words[2])
    except (ValueError, IndexError):
        raise SimkitError("the VECT file is cut short, or has text where numbers belong") from None
    if curve_count < 1 or sum(map(abs, sizes)) != vertex_count or len(numbers) != expected:
        raise SimkitError(
            f"the VECT header claims {curve_count} curves with {vertex_count} points, "
            "which the rest of the file does not match: is it cut short?"
        )
    pieces = np.split(numbers[: 3 * vertex_count].reshape(-1, 3), np.cumsum(np.abs(sizes))[:-1])
    closed = np.array(
        [n < 0 or (n > 3 and (p[0] == p[-1]).all()) for n, p in zip(sizes, pieces, strict=True)]
    )
    if linear and closed.any():
        raise SimkitError(f"`linear=True` contradicts the file, which closes {closed.sum()} curves")
    return build_frame(pieces, closed)


def _parse_labels(labels: list[str]) -> list[int]:
    """Parse `labels` as integers, or return an empty list if any is not an exact integer."""
    values = parse_integers(labels)
    return [] if values is None or abs(values).max() >= 2**53 else values.astype(int).tolist()


def _find_column(names: tuple[str, ...], columns: dict[str, int]) -> int | None:
    return next((columns[name] for name in names if name in columns), None)


def _group_rows(
    table: PointTable, column: int | None, rows: range | list[int]
) -> list[tuple[str, list[int]]]:
    """Group `rows` by their label in `column`, in the order of first appearance."""
    groups: dict[str, list[int]] = {}
    for row in rows:
        groups.setdefault("" if column is None else table.rows[row][column], []).append(row)
    return list(groups.items())


def _find_index_restarts(
    table: PointTable, other_columns: dict[str, int], points: Floats, rows: list[int], allowed: bool
) -> Ints:
    """Find the positions in `rows` at which an index column restarts; raise if it is shuffled.

    A row that repeats the first row of its curve, index included, closes that curve.
    """
    column = _find_column(_ORDER_COLUMNS, other_columns)
    index = None if column is None else parse_integers([table.rows[row][column] for row in rows])
    if index is None:
        return np.empty(0, int)
    decreases, start = [], 0
    for position in (np.flatnonzero(np.diff(index) <= 0) + 1).tolist():
        is_last = position + 1 == len(rows) or index[position + 1] <= index[position]
        is_repeat = index[position] == index[start] and np.array_equal(
            points[rows[position]], points[rows[start]]
        )
        if not (is_last and is_repeat and position > start + 1):
            decreases.append(start := position)
    restarts = np.array(decreases, int)
    if len(invalid := restarts[index[restarts] != index[0]] if allowed else restarts):
        raise SimkitError(
            f"the index column is out of order at line {table.line_numbers[rows[invalid[0]]]}"
        )
    return restarts


def _split_curves(
    table: PointTable, points: Floats, other_columns: dict[str, int], beads: int | None
) -> list[Floats]:
    """Split `points` at count lines, separators, index restarts or blank lines."""
    if table.counts:
        for start, stop in pairwise([*table.counts, len(points)]):
            if table.counts[start] != stop - start:
                raise SimkitError(
                    f"a count line claims {table.counts[start]} points, but {stop - start} follow"
                )
        starts = list(table.counts)[1:]
    elif table.separators:
        starts = sorted(table.separators - {len(points)})
    else:
        starts = _find_index_restarts(
            table, other_columns, points, list(range(len(points))), allowed=True
        ).tolist()
    if not starts and not beads:
        starts = _find_separating_blanks(table, points)
    return [piece for block in np.split(points, starts) for piece in split_points(block, beads)]


def _find_separating_blanks(table: PointTable, points: Floats) -> list[int]:
    """Find the rows after blank lines that separate curves, ignoring those inside a curve."""
    starts = sorted(row for row in table.blanks if 0 < row < len(points))
    if not starts or len(starts) > len(points) // 3:
        return []
    blocks, edges = np.split(points, starts), compute_distances(points[:-1], points[1:])
    relative_steps = edges[np.subtract(starts, 1)] / (
        np.delete(edges, np.subtract(starts, 1)).max() or 1
    )
    if find_closed_curves(blocks).all():
        repeat_ends = all((block[0] == block[-1]).all() for block in blocks)
        if (
            repeat_ends
            or (relative_steps > _MAX_EDGE_FACTOR).any()
            or not find_closed_curves([points])[0]
        ):
            return starts
    elif (relative_steps > CURVE_CLOSING_FACTOR).all():
        return starts
    elif (relative_steps <= CURVE_CLOSING_FACTOR).all():
        return []
    line_number = table.line_numbers[starts[relative_steps.argmin()]]
    raise SimkitError(
        f"it is unclear whether the blank line before line {line_number} starts a new curve; "
        "remove it, add a ring column, or pass `beads=`"
    )
