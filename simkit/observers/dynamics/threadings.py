"""All statistics of threadings, from one pass over a history."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from simkit.arrays import Floats, Ints
from simkit.frame.neighbor_search import IMAGE_COLUMNS, make_image_columns
from simkit.observers.dynamics.boundaries import Boundaries
from simkit.observers.dynamics.correlation import PairCorrelation, PairIndex
from simkit.observers.dynamics.distributions import (
    Histogram,
    find_depth_bins,
    find_linear_bins,
    make_depth_edges,
)
from simkit.observers.dynamics.events import EventTracker
from simkit.observers.dynamics.history import Chunk, History, RowSink, select_labels
from simkit.observers.dynamics.lags import Lags, assign_blocks, choose_lags
from simkit.observers.dynamics.network import find_network_clusters
from simkit.observers.dynamics.settings import DynamicsSettings
from simkit.observers.dynamics.survival import LifetimeCounts


class SharedBins(NamedTuple):
    """The lags and the bin edges that the replicas of one point have in common.

    `area_ranges` has the lowest and the highest edge of each species of ring.
    """

    lags: Lags
    depth_edges: Floats
    area_ranges: Floats


def choose_bins(histories: Sequence[History]) -> SharedBins:
    """Choose the lags of the longest replica, and bins that hold the values of all."""
    chains = histories[0].chains
    max_depth = 0.0 if chains.bead_counts is None else chains.bead_counts.max() / 2
    low, high = np.full((2, chains.ring_species_count), [[np.inf], [-np.inf]])
    for history in histories:
        if chains.bead_counts is None:
            for chunk in history.iterate_chunks("threading", history.frames):
                max_depth = np.fmax(max_depth, chunk.rows["depth"].astype(float).max())
        for chunk in _iterate_areas(history):
            areas = history.arrange_by_chain(chunk, ["area"], history.chains.ring_count)[..., 0]
            species = history.chains.species[: history.chains.ring_count]
            np.minimum.at(low, species, areas.min(axis=0))
            np.maximum.at(high, species, areas.max(axis=0))
    # The areas of a rigid ring differ by rounding only, which is too little to divide into bins.
    margin = np.where(high - low > 1e-6 * high, 0.0, 0.5)
    longest = max((history.frames["time"] for history in histories), key=len)
    area_ranges = np.column_stack([low - margin, high + margin])
    return SharedBins(choose_lags(longest), make_depth_edges(max_depth), area_ranges)


def _iterate_areas(history: History) -> Iterator[Chunk]:
    if "areas" in history.tables:
        yield from history.iterate_chunks("areas", history.frames)


class ThreadingStatistics:
    """The sums of one history, from which every threading statistic is estimated.

    The tables with a row for each event, or for each frame and chain, go to `add_rows` chunk by
    chunk. A *class* is an index in `ChainSet.pair_labels`.

    Attributes:
        correlation: The sums of the threading correlation.
        persistence: The sums of the probability that one event spans a lag.
        lifetimes: The lifetimes of the events whose birth was seen.
        histograms: The histogram of each quantity.
        event_count: The number of events.
        by_class: Arrays of shape (frames, classes): the counts `threadings`, `deep_threadings`,
            `threaded` and `deep_threaded` (rings), `depths`, and `depth_sum`; and `area_sum`, of
            shape (frames, ring species).
        by_frame: The columns of `series` that describe the whole system.
    """

    def __init__(
        self,
        history: History,
        boundaries: Boundaries,
        bins: SharedBins,
        settings: DynamicsSettings,
        add_rows: RowSink,
    ) -> None:
        self._history, self._boundaries, self._bins = history, boundaries, bins
        self._min_depth, self._add_rows = settings.min_depth, add_rows
        self._chains = chains = history.chains
        self._times = times = history.frames["time"].to_numpy()
        self._pairs, self._tracker = PairIndex(5), EventTracker(len(times), settings.bridge)
        class_count = len(chains.pair_labels)
        self._correlation, self._persistence = (
            PairCorrelation(times, bins.lags, class_count, len(chains.ids)) for _ in range(2)
        )
        self.lifetimes, self.event_count = LifetimeCounts(bins.lags.resolution), 0
        self.histograms = {
            name: Histogram(class_count)
            for name in ("depth", "q", "area", "threads", "threaded_by")
        }
        self._class_pieces: dict[str, list[np.ndarray]] = defaultdict(list)
        self._frame_pieces: dict[str, list[np.ndarray]] = defaultdict(list)
        for chunk in history.iterate_chunks("threading", history.frames):
            self._add_threadings(chunk)
        for chunk in _iterate_areas(history):
            self._add_areas(chunk)
        self.by_class, self.by_frame = (
            {name: np.concatenate(arrays) for name, arrays in pieces.items()}
            for pieces in (self._class_pieces, self._frame_pieces)
        )
        self.correlation, self.persistence = (
            self._correlation.get_sums(),
            self._persistence.get_sums(),
        )
        # The retained origins are large, and a campaign holds the sums of many replicas.
        del self._correlation, self._persistence, self._pairs, self._tracker

    def _add_threadings(self, chunk: Chunk) -> None:
        rows, frame, chains = chunk.rows, chunk.frame, self._chains
        times, frame_count = self._times[chunk.start : chunk.stop], chunk.stop - chunk.start
        passive, active = (chains.find_indices(rows[role]) for role in ("passive", "active"))
        classes, depths = (
            chains.classify_pairs(passive, active),
            np.array(rows["depth"], np.float64),
        )
        # Linked rings have no depth and cannot unthread, so they always count as deep.
        is_deep = ~(depths < self._min_depth)
        images = np.array([rows[name].to_numpy(np.int64) for name in IMAGE_COLUMNS]).T
        constant_images = self._boundaries.convert_images(times, frame, passive, active, images)
        pairs = self._pairs.assign_ids([passive, active, *constant_images.T])
        self._correlation.add_frames(frame_count, frame, pairs, classes, passive, is_deep)
        self._add_events(chunk.stop, frame + chunk.start, pairs, depths, is_deep)
        self._add_depths(chunk, classes, depths)
        self._add_neighbours(chunk, passive, active, is_deep)
        links = (each[is_deep] for each in (frame, passive, active, images))
        by_chain, by_frame = find_network_clusters(chains.ids, frame_count, *links)
        for name, values in by_frame.items():
            self._frame_pieces[name].append(values)
        if self._add_rows.is_collected("clusters"):
            indices = np.tile(np.arange(len(chains.ids)), frame_count)
            labels = {"time": times.repeat(len(chains.ids)), "ring": chains.ids[indices]}
            kinds = select_labels(chains.kinds, indices)
            self._add_rows("clusters", {**labels, **by_chain, "kind": kinds})
        if self._add_rows.is_collected("threading"):
            self._add_rows(
                "threading", rows.assign(active_kind=select_labels(chains.kinds, active))
            )

    def _add_events(
        self, stop: int, frame: Ints, pairs: Ints, depths: Floats, is_deep: np.ndarray
    ) -> None:
        chains, pair_rows = self._chains, self._pairs.rows
        pair_classes = chains.classify_pairs(pair_rows[:, 0], pair_rows[:, 1])
        events, coverage = self._tracker.add_frames(stop, frame, pairs, depths, is_deep)
        self._persistence.add_frames(
            *coverage[:3], pair_classes[coverage.pair], pair_rows[:, 0][coverage.pair]
        )
        events = events[np.argsort(events["birth"], kind="stable")]
        columns, classes = (
            self._tracker.tabulate_events(events, self._times),
            pair_classes[events["pair"]],
        )
        is_born = ~columns["left_censored"]
        self.lifetimes.add_events(
            columns["lifetime"][is_born],
            classes[is_born],
            assign_blocks(events["birth"][is_born], len(self._times)),
            columns["right_censored"][is_born],
        )
        self.event_count += len(events)
        if not self._add_rows.is_collected("events"):
            return
        identity = pair_rows[events["pair"]]
        self._add_rows(
            "events",
            {
                "passive": chains.ids[identity[:, 0]],
                "active": chains.ids[identity[:, 1]],
                **make_image_columns(identity[:, 2:]),
                **columns,
                "active_kind": select_labels(chains.kinds, identity[:, 1]),
                "species": select_labels(chains.pair_labels, classes),
            },
        )

    def _add_depths(self, chunk: Chunk, classes: Ints, depths: Floats) -> None:
        has_depth = ~np.isnan(depths)
        frame, classes, depths = chunk.frame[has_depth], classes[has_depth], depths[has_depth]
        shape = (chunk.stop - chunk.start, len(self._chains.pair_labels))
        cells = frame * shape[1] + classes
        for name, weights in (("depths", None), ("depth_sum", depths)):
            sums = np.bincount(cells, weights, shape[0] * shape[1])
            self._class_pieces[name].append(sums.reshape(shape))
        blocks = self._assign_blocks(chunk)[frame]
        depth_bins = find_depth_bins(depths, self._bins.depth_edges)
        self.histograms["depth"].add_values(blocks, classes, depth_bins)
        if "q" in chunk.rows:
            q = chunk.rows["q"].to_numpy(np.float64)[has_depth]
            self.histograms["q"].add_values(blocks, classes, find_linear_bins(q, 0.0, 1.0))

    def _add_neighbours(
        self, chunk: Chunk, passive: Ints, active: Ints, is_deep: np.ndarray
    ) -> None:
        chains, blocks = self._chains, self._assign_blocks(chunk)[:, None, None]
        frame_count, species_count = len(blocks), len(chains.labels)

        def count_partners(chain: Ints, other: Ints, rows: np.ndarray | slice) -> Ints:
            """Count each chain's partners, as an array (frames, chains, partner's species)."""
            cells = (chunk.frame * len(chains.ids) + chain) * species_count + chains.species[other]
            shape = (frame_count, len(chains.ids), species_count)
            return np.bincount(cells[rows], minlength=int(np.prod(shape))).reshape(shape)

        for prefix, rows in (("", slice(None)), ("deep_", is_deep)):
            threaded_by = count_partners(passive, active, rows)[:, : chains.ring_count]
            for name, values in (("threadings", threaded_by), ("threaded", threaded_by > 0)):
                sums = self._sum_by_ring_species(values).reshape(frame_count, -1)
                self._class_pieces[prefix + name].append(sums)
            self._frame_pieces[f"{prefix}threaded_share"].append(
                threaded_by.any(axis=2).mean(axis=1)
            )
        ring_species, all_species = (
            chains.species[: chains.ring_count, None],
            np.arange(species_count),
        )
        classes = ring_species * species_count + all_species
        self.histograms["threaded_by"].add_values(blocks, classes, threaded_by)
        threads = count_partners(active, passive, is_deep)[..., : chains.ring_species_count]
        classes = all_species[: chains.ring_species_count] * species_count + chains.species[:, None]
        self.histograms["threads"].add_values(blocks, classes, threads)

    def _add_areas(self, chunk: Chunk) -> None:
        ring_count = self._chains.ring_count
        areas = self._history.arrange_by_chain(chunk, ["area"], ring_count)[..., 0]
        species = self._chains.species[:ring_count]
        bins = find_linear_bins(areas, *self._bins.area_ranges[species].T)
        self.histograms["area"].add_values(self._assign_blocks(chunk)[:, None], species, bins)
        self._class_pieces["area_sum"].append(self._sum_by_ring_species(areas))
        self._add_rows("areas", chunk.rows)

    def _sum_by_ring_species(self, values: np.ndarray) -> np.ndarray:
        species = self._chains.species[: self._chains.ring_count]
        sums = [values[:, species == k].sum(axis=1) for k in range(self._chains.ring_species_count)]
        return np.stack(sums, axis=1)

    def _assign_blocks(self, chunk: Chunk) -> Ints:
        return assign_blocks(np.arange(chunk.start, chunk.stop), len(self._times))
