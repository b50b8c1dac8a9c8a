"""The correlation in time of entanglement partners."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from simkit.frame import Frame
from simkit.frame.neighbor_search import IMAGE_COLUMNS
from simkit.observers.base import Observed, Observer
from simkit.observers.dynamics.boundaries import Boundaries
from simkit.observers.dynamics.correlation import PairCorrelation, PairIndex
from simkit.observers.dynamics.history import CentreObserver, History
from simkit.observers.dynamics.lags import Curve, Lags, LagSums, choose_lags, select_sums
from simkit.observers.dynamics.summary import estimate_relaxation_time
from simkit.observers.dynamics.tabulation import NamedRows, make_summary_row, tabulate_curve


@dataclass(frozen=True)
class PartnerObserver(Observer):
    """An observer of what the correlation of partners needs: `kinks`, `shape` and `box`."""

    def observe(self, frame: Frame, threads: int | None = None) -> Observed:
        """Compute the tables of one frame; see `Observer.observe`."""
        from simkit.topology.primitive_paths import find_primitive_paths

        kinks = find_primitive_paths(frame).kinks[["chain", "partner", *IMAGE_COLUMNS]]
        return {"kinks": kinks, **CentreObserver().observe(frame)}


def tabulate_partners(histories: Sequence[History]) -> Iterator[NamedRows]:
    """Yield `entanglement_correlation`, and its relaxation time in `summary`.

    The correlation is the probability that a chain which has a kink on an image of another at one
    time has a kink on that image a lag later. Combinations of species with no kink are left out.
    """
    lags = choose_lags(max((history.frames["time"] for history in histories), key=len))
    sums, labels = (
        [_correlate_partners(each, lags) for each in histories],
        histories[0].chains.labels,
    )
    for index in range(len(labels) ** 2):
        curve = Curve(lags, select_sums(sums, index))
        if len(curve.lags):
            species = f"{labels[index // len(labels)]} with {labels[index % len(labels)]}"
            yield "entanglement_correlation", tabulate_curve(curve, "correlation", species)
            result = estimate_relaxation_time(curve)
            yield make_summary_row(species, "entanglement_relaxation_time", result)


def _correlate_partners(history: History, lags: Lags) -> LagSums:
    chains, times = history.chains, history.frames["time"].to_numpy()
    boundaries, pairs = Boundaries(history), PairIndex(5)
    correlation = PairCorrelation(times, lags, len(chains.labels) ** 2, len(chains.ids))
    for start, stop, rows, frame in history.iterate_chunks("kinks", history.frames):
        chain, partner = (chains.find_indices(rows[role]) for role in ("chain", "partner"))
        images = rows[IMAGE_COLUMNS].to_numpy(np.int64)
        images = boundaries.convert_images(times[start:stop], frame, chain, partner, images)
        ids = pairs.assign_ids([chain, partner, *images.T])
        # Several kinks on one partner count once.
        kept = np.unique(frame * len(pairs.rows) + ids, return_index=True)[1]
        classes = chains.classify_pairs(chain[kept], partner[kept])
        correlation.add_frames(stop - start, frame[kept], ids[kept], classes, chain[kept])
    return correlation.get_sums()
