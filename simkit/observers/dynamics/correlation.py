"""The probability that a relation between two chains, present at one time, is present later."""

import numpy as np
import pandas as pd

from simkit.arrays import Bools, Floats, Ints
from simkit.jit import kernel
from simkit.observers.dynamics.lags import (
    BLOCK_COUNT,
    GROUP_COUNT,
    FramePairs,
    Lags,
    LagSchedule,
    LagSums,
)

# The number of chains times the longest lag, in frames, that uses every origin.
_WINDOW_CHAINS = 200_000
# The kernel counts samples in the upper half of an integer and matches in the lower half.
_SAMPLE_SHIFT = 32


class PairIndex:
    """Consecutive ids for rows of integers, such as (passive, active, image), as they appear.

    Attributes:
        rows: The row of each id, shape (ids, width).
    """

    def __init__(self, width: int) -> None:
        self.rows = np.empty((0, width), np.int64)
        self._ids: dict[bytes, int] = {}

    def assign_ids(self, columns: list[Ints]) -> Ints:
        """Look up or create the id of each row of `columns`."""
        if not len(columns[0]):
            return np.empty(0, np.int64)
        lows = np.array([column.min() for column in columns])
        shifted = [column - low for column, low in zip(columns, lows, strict=True)]
        sizes = [int(column.max()) + 1 for column in shifted]
        codes, unique_keys = pd.factorize(np.ravel_multi_index(shifted, sizes))
        rows = np.column_stack(np.unravel_index(unique_keys, sizes)) + lows
        ids = np.array([self._ids.setdefault(row.tobytes(), len(self._ids)) for row in rows])
        self.rows = np.vstack([self.rows, rows[ids >= len(self.rows)]])
        return ids[codes]


class PairCorrelation:
    """An accumulator of C(lag) = P(item present at t + lag | item selected at t).

    An item is any relation with an integer id: a threading, an event or an entanglement. Frames are
    added in order, in chunks of any size.

    Args:
        times: The time of every frame that will be added.
        lags: The lags to evaluate.
        class_count: The number of classes, such as pairs of species, with a curve each.
        chain_count: The number of chains, which sets how many origins fit in memory.
    """

    def __init__(self, times: Floats, lags: Lags, class_count: int, chain_count: int) -> None:
        self._schedule = LagSchedule(times, lags, _WINDOW_CHAINS // chain_count)
        self._totals = np.zeros((2, BLOCK_COUNT + GROUP_COUNT, len(lags.values), class_count))
        self.frame_count = 0
        # The retained origins: their frame indices and row counts, and their rows' ids and cells.
        self._origins = self._row_counts = np.empty(0, np.int64)
        self._ids = self._cells = np.empty(0, np.int32)

    def add_frames(
        self,
        frame_count: int,
        frame: Ints,
        ids: Ints,
        classes: Ints,
        chains: Ints,
        is_selected: Bools | slice = slice(None),
    ) -> None:
        """Add the next `frame_count` frames.

        Args:
            frame_count: The number of frames, including those with no row.
            frame: For each row, its frame, counted from the first of these. It must not decrease.
            ids: For each row, the id of its item. Ids are non-negative and nearly consecutive.
            classes: For each row, the index of its class.
            chains: For each row, the index of one of its chains, by which errors are grouped.
            is_selected: The rows that count as origins. All rows count at the later time.
        """
        start, stop = self.frame_count, self.frame_count + frame_count
        cells = (classes * GROUP_COUNT + chains % GROUP_COUNT)[is_selected]
        is_kept = self._schedule.is_needed(self._origins, start)
        is_row_kept = is_kept.repeat(self._row_counts)
        new_counts = np.bincount(frame[is_selected], minlength=frame_count)
        self._origins = np.concatenate([self._origins[is_kept], np.arange(start, stop)])
        self._row_counts = np.concatenate([self._row_counts[is_kept], new_counts])
        self._ids = np.concatenate([self._ids[is_row_kept], ids[is_selected]], dtype=np.int32)
        self._cells = np.concatenate([self._cells[is_row_kept], cells], dtype=np.int32)
        pairs = self._schedule.list_pairs(start, stop)
        _count_matches(
            pairs._replace(
                origin=np.searchsorted(self._origins, pairs.origin), target=pairs.target - start
            ),
            (np.append(0, self._row_counts.cumsum()), self._ids, self._cells),
            (np.searchsorted(frame, np.arange(frame_count + 1)), np.array(ids, np.int64)),
            np.zeros(max(ids.max(initial=0), self._ids.max(initial=0)) + 1, np.uint8),
            self._totals,
        )
        self.frame_count = stop

    def get_sums(self) -> LagSums:
        """Return the matches and the samples, shape (units, lags, classes)."""
        return LagSums(self._totals[0], self._totals[1], float(self._schedule.times[-1]))


@kernel
def _count_matches(
    pairs: FramePairs,
    origins: tuple[Ints, Ints, Ints],
    targets: tuple[Ints, Ints],
    is_present: Ints,
    totals: Floats,
) -> None:
    """Count, for each pair of frames, the origin's rows and those whose id is in the target."""
    origin_starts, origin_ids, origin_cells = origins
    target_starts, target_ids = targets
    counts = np.zeros(totals.shape[3] * GROUP_COUNT, np.int64)
    marked = target_ids[:0]
    for k in range(len(pairs.origin)):
        origin, target, lag = pairs.origin[k], pairs.target[k], pairs.lag[k]
        if k == 0 or target != pairs.target[k - 1]:
            for item in marked:
                is_present[item] = 0
            marked = target_ids[target_starts[target] : target_starts[target + 1]]
            for item in marked:
                is_present[item] = 1
        if origin_starts[origin] == origin_starts[origin + 1]:
            continue
        # Unsigned indices spare numba its test for negative ones.
        for row in range(np.uint64(origin_starts[origin]), np.uint64(origin_starts[origin + 1])):
            match = np.int64(is_present[np.uint32(origin_ids[row])])
            counts[np.uint32(origin_cells[row])] += (1 << _SAMPLE_SHIFT) + match
        for cell in range(len(counts)):
            if counts[cell]:
                samples, matches = divmod(counts[cell], 1 << _SAMPLE_SHIFT)
                for unit in (pairs.block[k], BLOCK_COUNT + cell % GROUP_COUNT):
                    totals[0, unit, lag, cell // GROUP_COUNT] += matches
                    totals[1, unit, lag, cell // GROUP_COUNT] += samples
                counts[cell] = 0
