"""The displacements of the chains' centres, and their size, from one pass over a history."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simkit.arrays import Floats, Ints
from simkit.jit import fast_kernel
from simkit.observers.box import XYZ
from simkit.observers.dynamics.boundaries import Boundaries
from simkit.observers.dynamics.history import History, RowSink, select_labels
from simkit.observers.dynamics.lags import (
    BLOCK_COUNT,
    GROUP_COUNT,
    Curve,
    FramePairs,
    Lags,
    LagSchedule,
    LagSums,
)

# The number of rows times the longest lag, in frames, that uses every origin.
_WINDOW_ROWS = 200_000
# More rows than the first number are processed in tiles of at most the second.
_MAX_UNTILED_ROWS, _TILE_ROWS = 10_000, 2048
# A chain whose centre stays within this fraction of its radius of gyration is pinned.
_PINNED_FRACTION = 1e-4


class LagAccumulator:
    """An accumulator of ⟨(x(t + lag) − x(t))²⟩ or ⟨x(t + lag) x(t)⟩ for each class of rows.

    Frames are added in order, in chunks of any size.

    Args:
        times: The time of every frame that will be added.
        lags: The lags to evaluate.
        classes: For each row, such as a chain or a bead, the index of its class.
        chains: For each row, the index of its chain, by which errors are grouped.
        column_count: The number of values x of each row, which are averaged separately.
        is_product: Whether to average products instead of squared differences.
        window: The longest lag, in frames, that uses every origin. The default suits chains.
        dtype: The type in which the values are stored.
    """

    def __init__(
        self,
        times: Floats,
        lags: Lags,
        classes: Ints,
        chains: Ints,
        column_count: int,
        is_product: bool = False,
        window: int | None = None,
        dtype: type[np.floating] = np.float64,
    ) -> None:
        self._schedule = LagSchedule(times, lags, window or _WINDOW_ROWS // len(classes))
        cells = classes * GROUP_COUNT + chains % GROUP_COUNT
        self._order = np.argsort(cells, kind="stable")
        starts = np.unique(cells[self._order], return_index=True)[1]
        starts = np.union1d(starts, np.arange(0, len(cells), _TILE_ROWS))
        self._cells = cells[self._order][starts]
        self._starts, self._is_product = np.append(starts, len(cells)), is_product
        shape = (BLOCK_COUNT + GROUP_COUNT, len(lags.values), classes.max() + 1)
        self._sums, self._counts = np.zeros((*shape, column_count)), np.zeros((*shape, 1))
        self._store = np.empty((0, column_count, len(cells)), dtype)
        self._is_sorted = bool((np.diff(cells) >= 0).all())
        # The frame in each slot of `_store`, and the slot of each frame that is still stored.
        self._slot_frames, self._frame_slots = np.empty(0, np.int64), np.zeros(len(times), np.int64)
        self.frame_count = 0

    def add_frames(self, values: Floats) -> None:
        """Add the next frames; `values` has the shape (frames, rows, columns)."""
        start, stop = self.frame_count, self.frame_count + len(values)
        is_free = (self._slot_frames < 0) | ~self._schedule.is_needed(self._slot_frames, start)
        slots = np.flatnonzero(is_free)[: len(values)]
        if (missing := len(values) - len(slots)) > 0:
            size = len(self._store)
            added = max(missing, min(size // 4, len(self._frame_slots) - start))
            # Resizing in place avoids a second copy of a store of many beads.
            self._store.resize((size + added, *self._store.shape[1:]), refcheck=False)
            self._slot_frames = np.append(self._slot_frames, np.full(added, -1))
            slots = np.append(slots, size + np.arange(missing))
        values = values if self._is_sorted else values[:, self._order]
        self._store[slots] = values.transpose(0, 2, 1)
        self._slot_frames[slots], self._frame_slots[start:stop] = np.arange(start, stop), slots
        pairs = self._schedule.list_pairs(start, stop)
        pairs = pairs._replace(
            origin=self._frame_slots[pairs.origin], target=self._frame_slots[pairs.target]
        )
        # Tiles are taken one at a time, so that each origin's rows stay in the cache.
        step = 1 if len(self._order) > _MAX_UNTILED_ROWS else len(self._cells)
        for first in range(0, len(self._cells), step):
            _add_pairs(
                pairs,
                self._store,
                self._starts[first : first + step + 1],
                self._cells[first : first + step],
                self._is_product,
                self._sums,
                self._counts,
            )
        self.frame_count = stop

    def get_sums(self) -> LagSums:
        """Return the sums, shape (units, lags, classes, columns), and their counts."""
        return LagSums(self._sums, self._counts, float(self._schedule.times[-1]))


@fast_kernel
def _add_pairs(
    pairs: FramePairs,
    store: Floats,
    starts: Ints,
    cells: Ints,
    is_product: bool,
    sums: Floats,
    counts: Floats,
) -> None:
    """Add each pair of stored frames. The rows of `cells[k]` are `starts[k]` to `starts[k + 1]`."""
    for k in range(len(pairs.origin)):
        origin, target, lag, block = pairs.origin[k], pairs.target[k], pairs.lag[k], pairs.block[k]
        for index in range(len(cells)):
            class_index, group = (
                cells[index] // GROUP_COUNT,
                BLOCK_COUNT + cells[index] % GROUP_COUNT,
            )
            first, stop = np.uint64(starts[index]), np.uint64(starts[index + 1])
            for column in range(store.shape[1]):
                total = store.dtype.type(0)
                for row in range(first, stop):
                    before, after = store[origin, column, row], store[target, column, row]
                    total += before * after if is_product else (after - before) ** 2
                sums[block, lag, class_index, column] += total
                sums[group, lag, class_index, column] += total
            counts[block, lag, class_index, 0] += stop - first
            counts[group, lag, class_index, 0] += stop - first


class MotionStatistics:
    """The sums of one history, from which g3 and the mean size are estimated.

    Attributes:
        displacements: The squared displacements of each species, along x, y and z in the laboratory
            frame and then along x, y and z in the frame of the centre of mass.
        rg: The mean radius of gyration, shape (frames, species).
        rg2: The mean of its square, of the same shape.
        has_pinned_chains: Whether some chains stay in place while others move.
    """

    def __init__(
        self, history: History, boundaries: Boundaries, lags: Lags, add_rows: RowSink
    ) -> None:
        chains, times = history.chains, history.shape_frames["time"].to_numpy()
        chain_count = len(chains.ids)
        accumulator = LagAccumulator(times, lags, chains.species, np.arange(chain_count), 6)
        masses = np.ones(chain_count) if chains.bead_counts is None else chains.bead_counts
        is_member = chains.species[:, None] == np.arange(len(chains.labels))
        is_static, first, sizes = np.ones(chain_count, bool), None, []
        for chunk in history.iterate_chunks("shape", history.shape_frames):
            values = history.arrange_by_chain(chunk, [*XYZ, "rg"], chain_count)
            centres = boundaries.unwrap_centres(times[chunk.start : chunk.stop], values[..., :3])
            system_centre = np.einsum("tcx,c->tx", centres, masses / masses.sum())[:, None]
            accumulator.add_frames(np.concatenate([centres, centres - system_centre], axis=2))
            first = centres[0] if first is None else first
            excursions = np.abs(centres - first).max(axis=(0, 2))
            is_static &= excursions <= _PINNED_FRACTION * values[0, :, 3]
            radii = values[..., 3]
            sizes.append(np.einsum("ptc,cs->pts", [radii, radii**2], is_member / is_member.sum(0)))
            if add_rows.is_collected("shape"):
                kinds = select_labels(chains.kinds, chains.find_indices(chunk.rows["ring"]))
                add_rows("shape", chunk.rows.assign(kind=kinds))
        self.displacements = accumulator.get_sums()
        self.rg, self.rg2 = np.concatenate(sizes, axis=1)
        self.has_pinned_chains = bool(is_static.any() and not is_static.all())


class ReferenceFrame(NamedTuple):
    """How displacements are measured.

    Attributes:
        is_centre_of_mass: Whether the motion of the system's centre of mass is removed.
        components: The Cartesian components that are summed, such as "xyz", or "yz" under shear.
        description: Both in words, with the reason.
    """

    is_centre_of_mass: bool
    components: str
    description: str


def choose_reference_frame(
    remove_drift: bool | None, chain_count: int, has_pinned_chains: bool, flow_axes: str
) -> ReferenceFrame:
    """Choose the centre-of-mass frame unless `remove_drift` is false or that would be wrong."""
    reason = ""
    if remove_drift is None:
        reason = (
            "there is one chain" if chain_count == 1 else "a chain is pinned" * has_pinned_chains
        )
        remove_drift = not reason
    description = "the centre-of-mass frame" if remove_drift else "the laboratory frame"
    description += f" ({reason})" if reason else ""
    components = "".join(axis for axis in XYZ if axis not in flow_axes)
    if flow_axes:
        description += (
            f", along {' and '.join(components)} only (the box is sheared along {flow_axes})"
        )
    return ReferenceFrame(remove_drift, components, description)


def estimate_g3(
    replicas: Sequence[MotionStatistics], lags: Lags, species: int, reference: ReferenceFrame
) -> Curve:
    """Estimate g3 of one species. The columns are g3 and its parts along x, y and z."""
    is_used = np.array([axis in reference.components for axis in XYZ])
    columns = slice(3, 6) if reference.is_centre_of_mass else slice(3)
    selected = []
    for sums, counts, span in (replica.displacements for replica in replicas):
        parts = sums[:, :, species, columns]
        total = parts[..., is_used].sum(axis=2, keepdims=True)
        with_total = np.concatenate([total, np.where(is_used, parts, np.nan)], axis=2)
        selected.append(LagSums(with_total, counts[:, :, species], span))
    return Curve(lags, selected)
