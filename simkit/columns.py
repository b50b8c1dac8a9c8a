"""Tables as dicts of arrays, since a DataFrame can cost more than a small frame's analysis."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from simkit.errors import SimkitError

#: A DataFrame, or a dict of arrays of one length.
type Columns = Mapping[str, Any] | pd.DataFrame


def as_table(columns: Columns) -> pd.DataFrame:
    """Return `columns` as a DataFrame."""
    if isinstance(columns, pd.DataFrame):
        return columns
    return pd.DataFrame({name: _convert_text(values) for name, values in columns.items()})


def validate_table(columns: Columns) -> Columns:
    """Check `columns` and copy it, as a DataFrame or as 1-D arrays of equal length."""
    if isinstance(columns, pd.DataFrame):
        return columns.copy()
    arrays = list(columns.values()) if isinstance(columns, Mapping) else [None]
    if all(_is_array(a) and a.ndim == 1 and len(a) == len(arrays[0]) for a in arrays):
        return {name: values.copy() for name, values in columns.items()}
    try:
        return as_table(columns)
    except (ValueError, TypeError, AttributeError) as error:
        raise SimkitError(f"a table is a DataFrame or a dict of columns: {error}") from None


def row_count(columns: Columns) -> int:
    """Count the rows of `columns`."""
    if isinstance(columns, pd.DataFrame):
        return len(columns)
    return len(next(iter(columns.values()), ()))


def count_bytes(columns: Columns) -> int:
    """Estimate the memory of `columns` in bytes, including arrays stored in its cells."""
    rows, total = row_count(columns), 0
    for _, values in columns.items():
        is_nested = _is_array(next(iter(values), None))
        total += 8 * rows + (sum(getattr(cell, "nbytes", 0) for cell in values) if is_nested else 0)
    return total


def concatenate_tables(tables: Sequence[Columns], labels: Columns | None = None) -> pd.DataFrame:
    """Concatenate validated `tables`, prefixing the rows of table k with row k of `labels`."""
    counts = list(map(row_count, tables))
    # Empty tables are skipped, so that their dtypes do not promote those of the others.
    nonempty = [table for table, count in zip(tables, counts, strict=True) if count] or tables[:1]
    if (layout := _get_layout(nonempty[0])) and all(
        _get_layout(table) == layout for table in nonempty
    ):
        names = [name for name, _ in layout]
        table = as_table({name: np.concatenate([p[name] for p in nonempty]) for name in names})
    else:
        table = pd.concat(map(as_table, nonempty), ignore_index=True)
    if labels is None:
        return table
    if duplicates := set(labels) & set(table):
        raise SimkitError(f"a table cannot have the column {duplicates.pop()!r}, which simkit adds")
    label_columns = as_table(labels).take(np.repeat(np.arange(len(tables)), counts))
    return pd.concat([label_columns.reset_index(drop=True), table], axis=1)


def _is_array(values: Any) -> bool:
    return type(values) is np.ndarray


def _get_layout(columns: Columns) -> list[tuple[str, str]]:
    """Return the name and dtype kind of each array, or an empty list for a DataFrame."""
    if isinstance(columns, pd.DataFrame):
        return []
    return [(name, values.dtype.kind) for name, values in columns.items()]


def _convert_text(values: Any) -> Any:
    is_text = _is_array(values) and values.dtype.kind == "U"
    return pd.array(values, dtype="string") if is_text else values
