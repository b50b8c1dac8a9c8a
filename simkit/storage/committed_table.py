"""One table of a run directory, with each part verified against the manifest."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from isal.isal_zlib import crc32

from simkit.errors import SimkitError
from simkit.storage.manifest import UNKNOWN, Parts, check_part_size
from simkit.storage.tables import PartReader

SEGMENT_COLUMN = "segment"


class CommittedTable(PartReader):
    """The committed `parts` of the table in `directory`. Later commits do not change it.

    The rows get a `segment` column if `has_segments` is true, or if `columns` names it.
    """

    def __init__(self, directory: Path, parts: Parts, has_segments: bool = False) -> None:
        super().__init__(directory)
        self._parts = dict(zip(parts["number"].tolist(), parts, strict=True))
        self._has_segments = has_segments

    def list_part_numbers(self) -> list[int]:
        """List the numbers of the committed parts, in the order of their rows."""
        return list(self._parts)

    def read_part(self, number: int, columns: list[str] | None = None) -> pa.Table:
        """Read one part: all its columns, or those among `columns` that it has.

        Raises:
            SimkitError: If the part is missing, or differs from what the run wrote.
        """
        table = super().read_part(number, columns)
        if self._has_segments if columns is None else SEGMENT_COLUMN in columns:
            if SEGMENT_COLUMN in table.column_names:
                table = table.rename_columns({SEGMENT_COLUMN: f"{SEGMENT_COLUMN}_observed"})
            segments = np.full(len(table), self._parts[number]["segment"])
            table = table.add_column(0, SEGMENT_COLUMN, pa.array(segments))
        return table

    def _describe_part(self, number: int) -> tuple[int, pa.Schema]:
        part = self.read_part(number)
        return len(part), part.schema

    def _read_bytes(self, number: int) -> bytes:
        path, part = self._get_path(number), self._parts[number]
        check_part_size(path, part)
        contents = path.read_bytes()
        if part["checksum"] not in (UNKNOWN, crc32(contents)):
            raise SimkitError(f"{path} is damaged, or is not the file that the run wrote")
        return contents

    def __repr__(self) -> str:
        return f"<{len(self._parts)} parts of {str(self.directory)!r}>"
