"""Reading the rows of chosen frames from a table that may be larger than memory."""

import numpy as np
import pandas as pd
import pyarrow as pa

from simkit.arrays import Ints, concatenate_ranges
from simkit.columns import concatenate_tables
from simkit.errors import SimkitError
from simkit.storage.tables import PartReader

type TableSource = pd.DataFrame | PartReader

LABEL_COLUMNS = ["file", "segment", "frame", "step"]
# A stored table of up to this size is read once and held in memory.
_MAX_RESIDENT_BYTES = 4_000_000
_FRAME_INDEX_BITS = 40


class FrameKeys:
    """A map from the label columns of a row to one integer that identifies its frame.

    Rows from files are identified by `file` and `frame`, and the rows of a run by `step`. With a
    `segment`, rows of the other segments are ignored.
    """

    def __init__(self, frames: pd.DataFrame, segment: int | None) -> None:
        self._files = pd.Index(frames["file"].unique()) if "file" in frames else None
        has_steps = "step" in frames and frames["step"].notna().all()
        self._column = "step" if has_steps and self._files is None else "frame"
        if self._column not in frames or frames[self._column].hasnans:
            raise SimkitError("every row of the tables needs its step, or its frame")
        self._segment = segment

    def select_segment(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Keep the rows of the analysed segment."""
        if self._segment is None or "segment" not in rows:
            return rows
        is_selected = rows["segment"].to_numpy() == self._segment
        return rows if is_selected.all() else rows[is_selected]

    def compute_keys(self, rows: pd.DataFrame) -> Ints:
        """Compute the key of each row's frame."""
        keys = rows[self._column].to_numpy(np.int64)
        if self._files is None:
            return keys
        codes, files = pd.factorize(rows["file"])
        return keys + (self._files.get_indexer(files).astype(np.int64) << _FRAME_INDEX_BITS)[codes]


class FrameTable:
    """One table, indexed by frame. At most one stored part is in memory at a time.

    Attributes:
        keys: The key of each frame that has rows.
    """

    def __init__(self, source: TableSource, frame_keys: FrameKeys) -> None:
        self._source, self._frame_keys = source, frame_keys
        self._loaded: tuple[int, pd.DataFrame, Ints] | None = None
        if isinstance(source, pd.DataFrame):
            self._part_numbers, parts = [0], iter([self._load_part(0)])
        else:
            self._part_numbers = source.list_part_numbers()
            parts = map(self._sort_rows, source.iterate_parts(LABEL_COLUMNS))
        pieces = [keys[np.diff(keys, prepend=keys[:1] - 1) > 0] for _, keys in parts]
        self.keys = np.concatenate(pieces)
        self._part_of_key = np.repeat(self._part_numbers, list(map(len, pieces)))
        self._index = pd.Index(self.keys)

    def read_rows(self, keys: Ints) -> tuple[pd.DataFrame, Ints]:
        """Read the rows of the frames `keys`, in that order, and each row's index in `keys`."""
        positions = self._index.get_indexer_for(keys)
        numbers = pd.unique(self._part_of_key[positions[positions >= 0]]).tolist()
        pieces, indices = [], []
        for number in numbers or [self._loaded[0] if self._loaded else self._part_numbers[0]]:
            rows, row_keys = self._load_part(number)
            starts = np.searchsorted(row_keys, keys)
            lengths = np.searchsorted(row_keys, keys, side="right") - starts
            if lengths.sum() == len(rows) and (np.diff(keys) > 0).all():
                pieces.append(rows)
            else:
                pieces.append(rows.take(concatenate_ranges(starts, lengths)))
            del rows, row_keys  # The next part must not be in memory together with this one.
            indices.append(np.repeat(np.arange(len(keys)), lengths))
        if len(pieces) == 1:
            return pieces[0], indices[0]
        rows, index = pd.concat(pieces, ignore_index=True), np.concatenate(indices)
        return _sort_by(rows, index)

    def release_part(self) -> None:
        """Free the stored part that is in memory."""
        if not isinstance(self._source, pd.DataFrame):
            self._loaded = None
            # Otherwise Arrow's pool keeps the memory of several parts.
            pa.default_memory_pool().release_unused()

    def _load_part(self, number: int) -> tuple[pd.DataFrame, Ints]:
        if self._loaded is None or self._loaded[0] != number:
            self.release_part()
            source = self._source
            rows = (
                source if isinstance(source, pd.DataFrame) else _convert(source.read_part(number))
            )
            self._loaded = number, *self._sort_rows(rows)
        return self._loaded[1:]

    def _sort_rows(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, Ints]:
        rows = self._frame_keys.select_segment(rows)
        return _sort_by(rows, self._frame_keys.compute_keys(rows))


def load_if_small(source: TableSource) -> TableSource:
    """Read a small stored table into memory, so that its files are opened only once."""
    if isinstance(source, pd.DataFrame):
        return source
    parts, byte_count = [], 0
    for number in source.list_part_numbers():
        parts.append(source.read_part(number))
        if (byte_count := byte_count + parts[-1].nbytes) > _MAX_RESIDENT_BYTES:
            return source
    filled = [part for part in parts if len(part)] or parts[:1]
    return _convert(pa.concat_tables(filled, promote_options="permissive"))


def read_frame_labels(source: TableSource) -> pd.DataFrame:
    """List the distinct values of the label columns, and `time` if present, in their order."""
    columns = [*LABEL_COLUMNS, "time"]
    parts = [source] if isinstance(source, pd.DataFrame) else source.iterate_parts(columns)
    labels = concatenate_tables([part.filter(columns).drop_duplicates() for part in parts])
    # A stored table supplies the column on request, even if its run has only one segment.
    return (
        labels.drop(columns="segment")
        if "segment" in labels and not labels["segment"].any()
        else labels
    )


def _convert(table: pa.Table) -> pd.DataFrame:
    return table.to_pandas(use_threads=False, split_blocks=True)


def _sort_by(rows: pd.DataFrame, keys: Ints) -> tuple[pd.DataFrame, Ints]:
    if (keys[1:] >= keys[:-1]).all():
        return rows, keys
    order = np.argsort(keys, kind="stable")
    return rows.take(order), keys[order]
