"""Tables on disk: whole CSV or Parquet files, and Parquet parts that survive a kill."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from simkit.errors import SimkitError
from simkit.files import write_atomically
from simkit.storage.outputs import TABLE, write_output

# Text that a spreadsheet would evaluate, other than a number or a chirality such as "+#-".
_FORMULA = re.compile(
    r"(?![-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\Z|([-+#|?]|achiral)+\Z)([\t\r]|\s*[-=+@])"
)


def write_table(path: str | Path, table: pd.DataFrame) -> None:
    """Write `table` atomically to a .csv or .parquet file, through the output guard.

    In CSV, text that a spreadsheet would evaluate as a formula gets a leading apostrophe.
    """
    columns = _convert_to_arrow(table)
    with write_output(path, TABLE) as temporary_path:
        _write_chunks(temporary_path, columns.schema, [columns])


def write_part(path: Path, table: pd.DataFrame | pa.Table) -> None:
    """Write one of simkit's own Parquet parts atomically, creating its directory if necessary."""
    columns = _convert_to_arrow(table) if isinstance(table, pd.DataFrame) else table
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as temporary_path:
        _write_chunks(temporary_path, columns.schema, [columns])


class PartReader:
    """Reads one table from a directory of numbered Parquet files."""

    def __init__(self, directory: str | Path) -> None:
        self.directory = Path(directory)

    def list_part_numbers(self) -> list[int]:
        """List the numbers of the parts, in the order of their rows."""
        return sorted(int(path.stem[5:]) for path in self.directory.glob("part-*.parquet"))

    def count_rows(self) -> int:
        """Count the rows of all parts."""
        return sum(self._describe_part(number)[0] for number in self.list_part_numbers())

    def read_part(self, number: int, columns: list[str] | None = None) -> pa.Table:
        """Read one part: all its columns, or those among `columns` that it has.

        Raises:
            SimkitError: If the part is damaged.
        """
        try:
            # A campaign has a hundred thousand small parts, which parse far faster from memory.
            file = pq.ParquetFile(pa.BufferReader(self._read_bytes(number)), pre_buffer=False)
            return file.read(columns, use_threads=False)
        except pa.ArrowInvalid as error:
            raise SimkitError(f"{self._get_path(number)} is damaged: {error}") from None

    def iterate_parts(self, columns: list[str] | None = None) -> Iterator[pd.DataFrame]:
        """Yield the rows part by part, so that only one part is in memory at a time."""
        for number in self.list_part_numbers():
            yield self.read_part(number, columns).to_pandas(use_threads=False)

    def read(self) -> pd.DataFrame:
        """Read all rows. With no part, the result has no columns."""
        parts = [self.read_part(number) for number in self.list_part_numbers()]
        schema = _unify_schemas([part.schema for part in list(filter(len, parts)) or parts[:1]])
        table = pa.concat_tables([schema.empty_table(), *_cast_parts(parts, schema)]).to_pandas()
        parts.clear()
        # Otherwise Arrow's pool keeps as much memory again as the table occupies.
        pa.default_memory_pool().release_unused()
        return table

    def write(self, path: str | Path) -> None:
        """Join the parts into one file as `write_table` does, with one part in memory at a time."""
        descriptions = {number: self._describe_part(number) for number in self.list_part_numbers()}
        numbers = [n for n, (row_count, _) in descriptions.items() if row_count]
        schema = _unify_schemas([descriptions[n][1] for n in numbers or list(descriptions)[:1]])
        with write_output(path, TABLE) as temporary_path:
            _write_chunks(temporary_path, schema, _cast_parts(map(self.read_part, numbers), schema))

    def _describe_part(self, number: int) -> tuple[int, pa.Schema]:
        """Read the row count and the schema of a part."""
        with pq.ParquetFile(self._get_path(number)) as file:
            return file.metadata.num_rows, file.schema_arrow

    def _read_bytes(self, number: int) -> bytes:
        return self._get_path(number).read_bytes()

    def _get_path(self, number: int) -> Path:
        return self.directory / f"part-{number:012d}.parquet"


class TableParts(PartReader):
    """One growing table, stored as a directory of numbered Parquet files.

    Each part appears atomically, so the table can be read while it is written and after its writer
    was killed. `pandas.read_parquet(directory)` reads it too.
    """

    def append(self, table: pd.DataFrame, number: int | None = None) -> None:
        """Write `table` as the part `number`, by default the next one."""
        if number is None:
            number = max(self.list_part_numbers(), default=-1) + 1
        write_part(self._get_path(number), table)

    def discard_from(self, first: int) -> None:
        """Delete the parts whose number is `first` or above."""
        for number in reversed(self.list_part_numbers()):
            if number >= first:
                self._get_path(number).unlink()


def _cast_parts(parts: Iterable[pa.Table], schema: pa.Schema) -> Iterator[pa.Table]:
    """Yield the non-empty parts in `schema`, with nulls for the columns that they lack."""
    for part in filter(len, parts):
        if not part.schema.equals(schema):
            names, nulls = part.column_names, pa.nulls(len(part))
            columns = {name: part[name] if name in names else nulls for name in schema.names}
            part = pa.table(columns).cast(schema)
        yield part


def _convert_to_arrow(table: pd.DataFrame) -> pa.Table:
    try:
        return pa.Table.from_pandas(table, preserve_index=False, nthreads=1)
    except (OverflowError, pa.ArrowInvalid, pa.ArrowTypeError):
        # A column of knot determinants can exceed 64 bits; as text it keeps every digit.
        text_types = {name: "string" for name in table if table[name].dtype == object}
        return pa.Table.from_pandas(table.astype(text_types), preserve_index=False, nthreads=1)


def _unify_schemas(schemas: list[pa.Schema]) -> pa.Schema:
    """Find a schema with every column, in a type that holds all its values, or else as text."""
    column_types = defaultdict(set)
    for field in chain(*schemas):
        column_types[field.name].add(field.type)
    fields = []
    for name, types in column_types.items():
        candidates = [pa.schema([(name, column_type)]) for column_type in types]
        try:
            fields.append(pa.unify_schemas(candidates, promote_options="permissive").field(name))
        except pa.ArrowTypeError:
            fields.append(pa.field(name, pa.large_string()))
    unified = pa.schema(fields)
    return next((schema for schema in schemas if schema.equals(unified)), unified)


def _write_chunks(path: Path, schema: pa.Schema, chunks: Iterable[pa.Table]) -> None:
    with path.open("wb") as file:
        if path.suffix.lower() == ".csv":
            if nested := [field.name for field in schema if pa.types.is_nested(field.type)]:
                raise SimkitError(f"CSV cannot hold the arrays in {nested[0]!r}, so use .parquet")
            # pyarrow would quote every name in the header.
            header = pd.DataFrame(columns=list(map(_escape_formula, schema.names)))
            file.write(header.to_csv(index=False).encode())
            schema = _escape_formulas(schema.empty_table()).schema
            chunks = map(_escape_formulas, chunks)
            options = pyarrow.csv.WriteOptions(include_header=False)
            writer = pyarrow.csv.CSVWriter(file, schema, write_options=options)
        else:
            # Dictionary encoding of floats would take most of the time and find no repeated value.
            encoded = [field.name for field in schema if not pa.types.is_floating(field.type)]
            writer = pq.ParquetWriter(file, schema, use_dictionary=encoded)
        with writer:
            for chunk in chunks:
                # pyarrow writes spurious bytes into CSV for a table that has an empty batch.
                if chunk.num_rows:
                    writer.write_table(pa.Table.from_batches(filter(len, chunk.to_batches())))


def _escape_formula(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def _escape_formulas(table: pa.Table) -> pa.Table:
    """Apply `_escape_formula` to each distinct value of each text column."""
    for index, field in enumerate(table.schema):
        value_type = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        if pa.types.is_string(value_type) or pa.types.is_large_string(value_type):
            column = table[index].combine_chunks().dictionary_encode()
            values = [_escape_formula(text) for text in column.dictionary.to_pylist()]
            escaped = pa.array(values, pa.large_string()).take(column.indices)
            table = table.set_column(index, field.name, escaped)
    return table
