"""Result tables, collected in memory or written as DIR/TABLE.csv with DIR/settings.json."""

import json
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from simkit.columns import Columns, as_table, concatenate_tables, count_bytes
from simkit.errors import SimkitError
from simkit.storage.outputs import (
    TABLE,
    OutputKind,
    check_output,
    guard_output_directory,
    write_output,
)
from simkit.storage.tables import TableParts, write_table

SETTINGS_FILE = "settings.json"
_SETTINGS_KIND = OutputKind.from_json_keys("simkit settings file", "simkit", "command")
# A table's rows are moved from memory to a temporary part when they exceed this size.
_MAX_BUFFERED_BYTES = 8_000_000


class ResultTables(dict[str, pd.DataFrame]):
    """DataFrames by name.

    Attributes:
        settings: The options and the choices that produced the tables, as in settings.json.
    """

    def __init__(
        self, tables: Mapping[str, pd.DataFrame], settings: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(tables)
        self.settings = dict(settings or {})

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name} ({len(table):,})" for name, table in self.items())
        return f"<ResultTables with rows: {sizes}>"


class TableCollector:
    """A receiver of table rows, which holds them in memory.

    Args:
        names: The tables to keep. None keeps all.
        excluded: Tables that are not kept.

    Attributes:
        settings: The settings that accompany the tables. The analysis fills this dict.
    """

    def __init__(self, names: Iterable[str] | None = None, excluded: Iterable[str] = ()) -> None:
        self.settings: dict[str, Any] = {}
        self._names = None if names is None else frozenset(names)
        self._excluded = frozenset(excluded)
        self._pieces: dict[str, list[pd.DataFrame]] = defaultdict(list)

    def is_collected(self, name: str) -> bool:
        """Return whether the table `name` is kept, so that building it is worth the time."""
        return (self._names is None or name in self._names) and name not in self._excluded

    def add_rows(self, name: str, rows: Columns, labels: Mapping[str, Any] | None = None) -> None:
        """Append `rows` to the table `name`, preceded by a constant column for each label."""
        if self.is_collected(name):
            table = (
                rows.reset_index(drop=True) if isinstance(rows, pd.DataFrame) else as_table(rows)
            )
            for index, (column, value) in enumerate((labels or {}).items()):
                table.insert(index, column, str(value) if isinstance(value, list | dict) else value)
            self._add_piece(name, table)

    def get_tables(self) -> ResultTables:
        """Concatenate the rows that are in memory."""
        tables = {name: concatenate_tables(pieces) for name, pieces in self._pieces.items()}
        return ResultTables(tables, self.settings)

    def _add_piece(self, name: str, table: pd.DataFrame) -> None:
        self._pieces[name].append(table)


class _SpillingCollector(TableCollector):
    """A collector that moves the rows of tables that are not retained to temporary parts."""

    def __init__(self, directory: Path, is_retained: Callable[[str], bool]) -> None:
        super().__init__(None)
        self._directory, self._is_retained = directory, is_retained
        self._buffered_bytes: dict[str, int] = defaultdict(int)

    def write_tables(self, directory: Path, suffix: str) -> list[str]:
        """Write every table, and release those that are not retained. Return their file names."""
        paths = {name: directory / f"{name}{suffix}" for name in self._pieces}
        for path in paths.values():
            check_output(path, TABLE)
        for name, path in paths.items():
            if (self._directory / name).exists():
                self._spill_rows(name).write(path)
            else:
                write_table(path, concatenate_tables(self._pieces[name]))
            if not self._is_retained(name):
                del self._pieces[name]
        return [path.name for path in paths.values()]

    def _add_piece(self, name: str, table: pd.DataFrame) -> None:
        super()._add_piece(name, table)
        self._buffered_bytes[name] += count_bytes(table)
        if not self._is_retained(name) and self._buffered_bytes[name] > _MAX_BUFFERED_BYTES:
            self._spill_rows(name)

    def _spill_rows(self, name: str) -> TableParts:
        parts = TableParts(self._directory / name)
        if self._pieces[name]:
            parts.append(concatenate_tables(self._pieces[name]))
        self._pieces[name], self._buffered_bytes[name] = [], 0
        return parts


@contextmanager
def open_table_directory(
    directory: str | Path | None,
    command: str,
    inputs: Iterable[str | Path | None] = (),
    parquet: bool = False,
    retained: Iterable[str] | None = ("summary",),
    excluded: Iterable[str] = (),
) -> Iterator[TableCollector]:
    """Yield a collector whose tables and settings are written when the block succeeds.

    Memory does not grow with the rows of a table that is not retained. The tables that the
    previous settings.json lists are replaced or deleted, so that two analyses are never mixed.

    Args:
        directory: The output directory, created if necessary. None writes nothing.
        command: The name of the command, such as "dynamics", for settings.json.
        inputs: The files that the analysis reads, which are never overwritten.
        parquet: Whether to write Parquet instead of CSV.
        retained: The tables that `get_tables` returns after the block. None returns all.
        excluded: Tables that are written but not returned.

    Raises:
        SimkitError: If `directory` cannot be written, or holds the tables of another command.
    """
    in_memory = TableCollector(retained, excluded)
    if directory is None:
        yield in_memory
        return
    path = Path(directory)
    if path.suffix in TABLE.suffixes:
        raise SimkitError(f"there are many tables, so `output=` names a directory, not {path}")
    with guard_output_directory(path, inputs):
        check_output(path / SETTINGS_FILE, _SETTINGS_KIND)
        previous = read_settings(path)
        if previous.get("command", command) != command:
            raise SimkitError(
                f"{path} holds the tables of `simkit {previous['command']}`; "
                "choose another directory"
            )
        with tempfile.TemporaryDirectory(prefix=".tables-", dir=path) as temporary_directory:
            collector = _SpillingCollector(Path(temporary_directory), in_memory.is_collected)
            yield collector
            names = collector.write_tables(path, ".parquet" if parquet else ".csv")
        for name in set(previous.get("tables", ())) - set(names):
            check_output(stale_path := path / Path(name).name, TABLE)
            stale_path.unlink(missing_ok=True)
        header = {"simkit": version("simkit-rings"), "command": command}
        text = json.dumps({**header, **collector.settings, "tables": names}, indent=1, default=str)
        with write_output(path / SETTINGS_FILE, _SETTINGS_KIND) as temporary_path:
            temporary_path.write_text(text + "\n", encoding="utf-8")


def read_settings(directory: Path) -> dict[str, Any]:
    """Read the settings.json of a table directory; return an empty dict if there is none."""
    path = directory / SETTINGS_FILE
    try:
        return dict(json.loads(path.read_bytes() or b"{}"))
    except FileNotFoundError:
        return {}
    except (ValueError, TypeError) as error:
        raise SimkitError(f"{path} is damaged: {error}") from None
