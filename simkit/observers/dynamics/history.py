"""The tables of many frames as one history: one clock, one set of chains, read in chunks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from simkit.arrays import Floats, Ints
from simkit.columns import Columns
from simkit.errors import SimkitError
from simkit.frame import Frame
from simkit.observers.averaging.output import TableCollector
from simkit.observers.averaging.species import label_chains, label_kinds, label_pair
from simkit.observers.base import Observed, Observer
from simkit.observers.box import make_box_row
from simkit.observers.dynamics.frame_table import (
    FrameKeys,
    FrameTable,
    TableSource,
    load_if_small,
    read_frame_labels,
)
from simkit.observers.dynamics.settings import DynamicsSettings
from simkit.observers.dynamics.time_axis import assign_times, choose_segment, drop_repeated_frames
from simkit.observers.shape import ShapeObserver
from simkit.observers.threading import ThreadingObserver

# A chunk has about this many chains, summed over its frames.
_CHUNK_CHAINS = 50_000
_CHANGED_CHAINS = "the frames do not all hold the same chains, so they are not one history"


@dataclass(frozen=True)
class HistoryObserver(Observer):
    """An observer of all that `threading_dynamics` needs.

    Its tables are `threading`, `areas`, `shape` and `box`.
    """

    def observe(self, frame: Frame, threads: int | None = None) -> Observed:
        """Compute the tables of one frame; see `Observer.observe`."""
        tables = dict(ThreadingObserver().observe(frame, threads))
        del tables["piercings"]
        return {**tables, **CentreObserver().observe(frame)}


@dataclass(frozen=True)
class CentreObserver(Observer):
    """An observer of what is needed to follow the chains' centres: `shape` and `box`."""

    def observe(self, frame: Frame, threads: int | None = None) -> Observed:
        """Compute the tables of one frame; see `Observer.observe`."""
        return {**ShapeObserver().observe(frame), "box": make_box_row(frame)}


class ChainSet:
    """The chains of a history, rings first, with their species.

    Attributes:
        ids: The id of each chain. A chain's index is its position here.
        ring_count: The number of rings.
        bead_counts: The number of beads of each chain, or None if unknown.
        labels: The label of each species, those of rings first.
        species: For each chain, the index of its label.
        ring_species_count: The number of labels that belong to rings.
        pair_labels: The label of each combination of a passive and an active species.
    """

    def __init__(
        self, ids: Ints, ring_count: int, bead_counts: Ints | None, settings: DynamicsSettings
    ) -> None:
        self.ids, self.ring_count, self.bead_counts = ids, ring_count, bead_counts
        self.kinds = label_kinds(np.arange(len(ids)) < ring_count)
        labels = label_chains(ids, self.kinds, bead_counts, settings.split, settings.species)
        self.species, unique_labels = pd.factorize(labels)
        self.labels: list[str] = unique_labels.tolist()
        self.ring_species_count = len(set(self.species[:ring_count]))
        self.pair_labels = [
            label_pair(passive, active)
            for passive in self.labels[: self.ring_species_count]
            for active in self.labels
        ]
        self._index = pd.Index(ids)

    def find_indices(self, ids: pd.Series) -> Ints:
        """Convert chain ids to chain indices."""
        indices = self._index.get_indexer(pd.Index(ids)).astype(np.int64, copy=False)
        if indices.min(initial=0) < 0:
            raise SimkitError(f"{_CHANGED_CHAINS}: chain {ids.iloc[indices.argmin()]} is new")
        return indices

    def classify_pairs(self, passive: Ints, active: Ints) -> Ints:
        """Compute the index in `pair_labels` of each pair of chain indices."""
        return self.species[passive] * len(self.labels) + self.species[active]


class Chunk(NamedTuple):
    """The rows of the frames `start` to `stop`. `frame` is each row's frame, less `start`."""

    start: int
    stop: int
    rows: pd.DataFrame
    frame: Ints


@dataclass(frozen=True)
class RowSink:
    """A receiver of one replica's rows, which puts `labels` in front of them."""

    collector: TableCollector
    labels: Mapping[str, Any]

    def is_collected(self, name: str) -> bool:
        """Return whether the table `name` is kept."""
        return self.collector.is_collected(name)

    def __call__(self, name: str, rows: Columns) -> None:
        self.collector.add_rows(name, rows, self.labels)


def select_labels(labels: Sequence[str] | np.ndarray, indices: Ints) -> Any:
    """Build a column of `labels[indices]` without converting each row."""
    codes, categories = pd.factorize(np.asarray(labels))
    return pd.array(categories, dtype="string").take(codes[indices])


class History:
    """The frames of one trajectory in the order of time, with lazy access to their rows.

    Args:
        tables: `threading`, `areas`, and optionally `frames`, `shape` and `box`. With `example`
            and `frames`, any of the others may be missing.
        settings: The clock, the discarded time, the segment and the species.
        frames: The slice of the threading observations to use.
        example: Any frame of the system, to name its chains where `shape` does not.

    Attributes:
        frames: The frames in which threadings were sought: label columns, `time`, `clock`, `key`.
        shape_frames: The same for the frames that `shape` has.
        all_frames: The same for every frame, before any is discarded.
        chains: The chains, which are the same in every frame.
    """

    def __init__(
        self,
        tables: Mapping[str, TableSource],
        settings: DynamicsSettings,
        frames: slice | None = None,
        example: Frame | None = None,
    ) -> None:
        sources = {name: load_if_small(source) for name, source in tables.items()}
        labels = read_frame_labels(
            sources.pop("frames") if "frames" in sources else sources["areas"]
        )
        if labels.empty:
            raise SimkitError("there are no rings, so nothing can be threaded")
        segments = sorted(map(int, labels["segment"].unique())) if "segment" in labels else [0]
        self.segment = choose_segment(segments, settings.segment)
        frame_keys = FrameKeys(labels, self.segment)
        labels = frame_keys.select_segment(labels)
        labels = labels.assign(key=frame_keys.compute_keys(labels)).drop_duplicates("key")
        self.tables = {name: FrameTable(source, frame_keys) for name, source in sources.items()}
        for name in ("shape", "box"):
            if name in self.tables and not len(self.tables[name].keys):
                del self.tables[name]
        shape, observed_keys = self.tables.get("shape"), labels["key"]
        if shape and "file" not in labels and "step" in labels and settings.clock != "frame":
            labels = _add_shape_frames(labels, shape)
        timed = assign_times(labels.reset_index(drop=True), settings.clock, settings.dt)
        self.all_frames = drop_repeated_frames(timed, shape)
        self.frames, self.shape_frames = _select_frames(
            self.all_frames, observed_keys, shape, frames, settings.discard
        )
        self.chains = ChainSet(*self._list_chains(example), settings)

    def iterate_chunks(self, name: str, frames: pd.DataFrame) -> Iterator[Chunk]:
        """Yield the rows of the table `name` for consecutive ranges of `frames`."""
        keys, size = frames["key"].to_numpy(), max(_CHUNK_CHAINS // len(self.chains.ids), 1)
        for start in range(0, len(keys), size):
            stop = min(start + size, len(keys))
            yield Chunk(start, stop, *self.tables[name].read_rows(keys[start:stop]))
        self.tables[name].release_part()

    def arrange_by_chain(self, chunk: Chunk, columns: list[str], chain_count: int) -> Floats:
        """Arrange a table with a row per frame and chain as an array (frames, chains, columns)."""
        chains, indices = self.chains, self.chains.find_indices(chunk.rows["ring"])
        shape = (chunk.stop - chunk.start, chain_count)
        cells = chunk.frame * chain_count + indices
        is_complete = len(cells) == np.prod(shape) and indices.max() < chain_count
        if not is_complete or np.bincount(cells).max() > 1:
            raise SimkitError(f"{_CHANGED_CHAINS}: a chain is missing from a frame, or repeated")
        if "beads" in chunk.rows and chains.bead_counts is not None:
            beads = chunk.rows["beads"].to_numpy(np.float64)
            if (np.abs(beads - chains.bead_counts[indices]) > 0).any():
                raise SimkitError(f"{_CHANGED_CHAINS}: the length of a chain changes")
        values = np.empty((len(cells), len(columns)))
        for index, column in enumerate(columns):
            values[cells, index] = chunk.rows[column].to_numpy(np.float64)
        return values.reshape(*shape, -1)

    def _list_chains(self, example: Frame | None) -> tuple[Ints, int, Ints | None]:
        bead_counts: Ints | None
        if example is not None:
            ids, ring_ids, bead_counts = example.chain_ids, example.ids, np.diff(example.offsets)
        elif len(self.shape_frames):
            rows, _ = self.tables["shape"].read_rows(self.shape_frames["key"].to_numpy()[:1])
            ids = rows["ring"].to_numpy(np.int64)
            has_beads = "beads" in rows and rows["beads"].notna().all()
            bead_counts = rows["beads"].to_numpy(np.int64) if has_beads else None
            ring_ids = self._read_ring_ids()
        else:
            ring_ids, bead_counts = self._read_ring_ids(), None
            active = self.tables["threading"].read_rows(self.frames["key"].to_numpy())[0]["active"]
            ids = np.union1d(ring_ids, active.to_numpy(np.int64))
        if len(np.unique(ids)) < len(ids):
            raise SimkitError(f"{_CHANGED_CHAINS}: a frame lists a chain twice")
        is_ring = np.isin(ids, ring_ids)
        order = np.lexsort((ids, ~is_ring))
        return ids[order], int(is_ring.sum()), None if bead_counts is None else bead_counts[order]

    def _read_ring_ids(self) -> Ints:
        rows, _ = self.tables["areas"].read_rows(self.frames["key"].to_numpy()[:1])
        return rows["ring"].to_numpy(np.int64)


def _add_shape_frames(labels: pd.DataFrame, shape: FrameTable) -> pd.DataFrame:
    """Add the steps at which a run observed `shape` alone, if their times can be derived."""
    new_steps = np.setdiff1d(shape.keys, labels["key"])
    if not len(new_steps) or labels["step"].hasnans:
        return labels
    added = pd.DataFrame({"step": new_steps, "key": new_steps})
    labels = labels.astype({name: "Int64" for name in ("segment", "frame") if name in labels})
    if "time" in labels and labels["time"].notna().all():
        steps, times = (labels[name].to_numpy(np.float64) for name in ("step", "time"))
        if not steps.max() or not np.allclose(times, steps * times.max() / steps.max()):
            return labels
        added["time"] = new_steps * times.max() / steps.max()
    return pd.concat([labels, added]).sort_values("key")


def _select_frames(
    timed: pd.DataFrame,
    observed_keys: pd.Series,
    shape: FrameTable | None,
    frames: slice | None,
    discard: float,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Apply `discard` and the slice to the frames of threading, and then to those of `shape`."""
    start, end = timed["time"].iloc[0], timed["time"].iloc[-1]
    # The margin keeps the frame at exactly `discard`, whatever the rounding of its time.
    is_late = timed["time"] - start >= discard * (1 - 1e-9)
    observed = timed[timed["key"].isin(observed_keys)].iloc[frames or slice(None)].sort_index()
    if observed.empty:
        raise SimkitError("there is no frame to analyse in `frames=`")
    if (observed := observed[is_late[observed.index]]).empty:
        raise SimkitError(f"`discard={discard:g}` leaves no frame: the frames span {end - start:g}")
    shaped = timed[is_late & timed["key"].isin(shape.keys if shape else ())]
    if frames is not None:
        shaped = shaped[shaped["time"].between(*observed["time"].iloc[[0, -1]])]
        common = shaped[shaped.index.isin(observed.index)]
        shaped = common if abs(frames.step or 1) > 1 and len(common) > 1 else shaped
    return observed.reset_index(drop=True), shaped.reset_index(drop=True)
