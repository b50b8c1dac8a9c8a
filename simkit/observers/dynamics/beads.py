"""The motion of beads: g1, g2, g3 and Rouse modes, in one pass over the saved frames.

The beads' offsets from their chain's centre sum to zero, so for each chain g1 = g2 + g3 exactly.
The offsets are small and need no unwrapping in time, so they are stored in single precision.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np
import pandas as pd

from simkit.arrays import Floats, Ints, concatenate_ranges
from simkit.errors import SimkitError
from simkit.frame import Frame
from simkit.observers.averaging.species import MAX_SPECIES_COUNT
from simkit.observers.box import XYZ
from simkit.observers.dynamics.boundaries import Boundaries
from simkit.observers.dynamics.history import ChainSet
from simkit.observers.dynamics.lags import GROUP_COUNT, Curve, Lags, LagSums, choose_lags
from simkit.observers.dynamics.motion import LagAccumulator, ReferenceFrame
from simkit.observers.dynamics.rouse import RouseSums, tabulate_rouse_modes
from simkit.observers.dynamics.tabulation import NamedRows
from simkit.topology.structure.rouse import write_internal_coordinates

# The number of beads times the longest lag, in frames, that uses every origin.
_WINDOW_BEADS = 1_000_000
# A chunk has about this many beads, summed over its frames.
_CHUNK_BEADS = 700_000
_MIN_CHUNK_FRAMES, _MAX_CHUNK_FRAMES = 8, 1000


class BeadHistory(NamedTuple):
    """One replica's frames in the order of `times`, which are read only while they are iterated."""

    times: Floats
    frames: Iterable[Frame]
    chains: ChainSet
    boundaries: Boundaries | None


class DisplacementSums:
    """The sums of one replica from which g1, g2 and g3 are estimated.

    Args:
        times: The time of every frame that will be added.
        lags: The lags to evaluate.
        species: The species index of each chain.
        chain_indices: The index of each chain in the system, by which errors are grouped.
        lengths: The number of beads of each chain.
        axis_count: The number of Cartesian components.
    """

    def __init__(
        self,
        times: Floats,
        lags: Lags,
        species: Ints,
        chain_indices: Ints,
        lengths: Ints,
        axis_count: int,
    ) -> None:
        window, self._weights = 1 + _WINDOW_BEADS // int(lengths.sum()), np.sqrt(lengths)[:, None]
        bead_rows = np.repeat(species, lengths), np.repeat(chain_indices, lengths)
        self._beads = LagAccumulator(times, lags, *bead_rows, axis_count, False, window, np.float32)
        self._centres = LagAccumulator(
            times, lags, species, chain_indices, 2 * axis_count, False, window
        )

    def add_frames(self, coordinates: Floats, centres: Floats) -> None:
        """Add offsets, shape (frames, axes, beads), and centres, shape (frames, chains, axes)."""
        self._beads.add_frames(coordinates.transpose(0, 2, 1))
        self._centres.add_frames(np.concatenate([centres, centres * self._weights], axis=2))

    def get_sums(self, species: int) -> LagSums:
        """Return one species' sums and counts, with the columns g1, g2 and g3."""
        (bead_sums, bead_counts, span), (centre_sums, chain_counts, _) = (
            accumulator.get_sums() for accumulator in (self._beads, self._centres)
        )
        g2 = bead_sums[:, :, species].sum(axis=2)
        g3, weighted_g3 = (part.sum(axis=2) for part in np.split(centre_sums[:, :, species], 2, 2))
        counts = [bead_counts[:, :, species]] * 2 + [chain_counts[:, :, species]]
        return LagSums(np.dstack([g2 + weighted_g3, g2, g3]), np.dstack(counts), span)


def tabulate_bead_motion(
    replicas: Sequence[BeadHistory], reference: ReferenceFrame
) -> Iterator[NamedRows]:
    """Read the frames of each replica, and yield `msd` and the tables of the Rouse modes."""
    lags = choose_lags(max((replica.times for replica in replicas), key=len))
    sums = [_accumulate_replica(replica, lags, reference) for replica in replicas]
    frame = "centre_of_mass" if reference.is_centre_of_mass else "laboratory"
    for index, species in enumerate(replicas[0].chains.labels):
        curve = Curve(lags, [displacements.get_sums(index) for displacements, _ in sums])
        table = pd.DataFrame({"lag": curve.lags})
        for column, name in enumerate(("g1", "g2", "g3")):
            table[name], table[f"{name}_error"] = curve.value[:, column], curve.error[:, column]
        labels = {"species": species, "reference_frame": frame, "components": reference.components}
        yield "msd", table.assign(samples=curve.samples[:, 2], **labels)
    for label in sums[0][1]:
        modes = [rouse[label] for _, rouse in sums if label in rouse]
        yield from tabulate_rouse_modes(modes, lags, label, reference.components)


def _accumulate_replica(
    replica: BeadHistory, lags: Lags, reference: ReferenceFrame
) -> tuple[DisplacementSums, dict[str, RouseSums]]:
    times, frames, chains, boundaries = replica
    assert chains.bead_counts is not None
    # In this order, the accumulators need not sort the beads again.
    order = np.lexsort((np.arange(len(chains.ids)) % GROUP_COUNT, chains.species))
    ids, species, lengths = chains.ids[order], chains.species[order], chains.bead_counts[order]
    axes = [XYZ.index(axis) for axis in reference.components]
    displacements = DisplacementSums(times, lags, species, order, lengths, len(axes))
    rouse, bead_indices = {}, {}
    for label, members in _group_by_length(chains.labels, species, lengths).items():
        length, closed = int(lengths[members[0]]), bool(order[members[0]] < chains.ring_count)
        rouse[label] = RouseSums(times, lags, order[members], length, closed, len(axes))
        bead_indices[label] = concatenate_ranges(
            (lengths.cumsum() - lengths)[members], lengths[members]
        )

    start, chunk_size = (
        0,
        int(np.clip(_CHUNK_BEADS // lengths.sum(), _MIN_CHUNK_FRAMES, _MAX_CHUNK_FRAMES)),
    )
    for chunk in batched(frames, chunk_size):
        coordinates = np.empty((len(chunk), 3, lengths.sum()), np.float32)
        centres: Floats = np.empty((len(chunk), len(ids), 3))
        for index, frame in enumerate(chunk):
            starts = _find_chain_starts(frame, ids, lengths)
            write_internal_coordinates(
                frame.positions, starts, lengths, coordinates[index], centres[index]
            )
        if boundaries:
            chunk_times, by_id = times[start : start + len(chunk)], centres[:, order.argsort()]
            centres = boundaries.unwrap_centres(chunk_times, by_id)[:, order]
        if reference.is_centre_of_mass:
            centres -= np.einsum("tcx,c->tx", centres, lengths / lengths.sum())[:, None]
        coordinates = coordinates if len(axes) == 3 else coordinates.take(axes, axis=1)
        displacements.add_frames(coordinates, centres[..., axes])
        for label, indices in bead_indices.items():
            beads = coordinates if len(indices) == lengths.sum() else coordinates.take(indices, 2)
            rouse[label].add_frames(beads)
        start += len(chunk)
    return displacements, rouse


def _group_by_length(labels: list[str], species: Ints, lengths: Ints) -> dict[str, Ints]:
    """Find the chains of each species and length. A label names the length if there are several."""
    groups: dict[str, Ints] = {}
    for index, label in enumerate(labels):
        distinct = np.unique(lengths[species == index])
        for length in distinct:
            name = f"{label} N={length}" if len(distinct) > 1 else label
            groups[name] = np.flatnonzero((species == index) & (lengths == length))
    if len(groups) <= MAX_SPECIES_COUNT:
        return groups
    logging.getLogger("simkit").info(
        "Rouse modes are left out: the chains have %d lengths and kinds, and the limit is %d",
        len(groups),
        MAX_SPECIES_COUNT,
    )
    return {}


def _find_chain_starts(frame: Frame, ids: Ints, lengths: Ints) -> Ints:
    """Find the first row of each of the chains `ids` in `frame.positions`."""
    by_id = frame.chain_ids.argsort()
    indices = by_id.take(np.searchsorted(frame.chain_ids, ids, sorter=by_id), mode="clip")
    starts = frame.offsets[indices]
    if (frame.chain_ids[indices] != ids).any() or (
        frame.offsets[indices + 1] - starts != lengths
    ).any():
        raise SimkitError(f"the chains at step {frame.step} differ from those of the first frame")
    return starts
