"""The result tables of one point of a sweep, from the sums of its replicas."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from simkit.columns import Columns
from simkit.observers.averaging.species import ALL_SPECIES
from simkit.observers.box import XYZ
from simkit.observers.dynamics.diffusion import estimate_diffusion_coefficient
from simkit.observers.dynamics.distributions import BIN_COUNT, tabulate_histogram
from simkit.observers.dynamics.history import ChainSet, History
from simkit.observers.dynamics.lags import Curve, Lags, select_sums
from simkit.observers.dynamics.motion import MotionStatistics, ReferenceFrame, estimate_g3
from simkit.observers.dynamics.summary import Result, estimate_relaxation_time, summarise_series
from simkit.observers.dynamics.survival import estimate_survival
from simkit.observers.dynamics.threadings import SharedBins, ThreadingStatistics

#: A table's name and some of its rows.
type NamedRows = tuple[str, Columns]

# The summary's quantities per ring, and the counts in `ThreadingStatistics.by_class` behind them.
_PER_RING = {
    "threadings_per_ring": "threadings",
    "deep_threadings_per_ring": "deep_threadings",
    "threaded_share": "threaded",
    "deep_threaded_share": "deep_threaded",
}


def make_summary_row(species: str, quantity: str, result: Result) -> NamedRows:
    """Make one row of the table `summary`."""
    row = {"species": species, "quantity": quantity, **result._asdict()}
    return "summary", {name: np.array([value]) for name, value in row.items()}


def tabulate_curve(curve: Curve, name: str, species: str, **constants: Any) -> Columns:
    """Convert a curve of one value per lag to the columns `lag`, `name`, `error` and `samples`."""
    columns = {"lag": curve.lags, name: curve.value, "error": curve.error, "samples": curve.samples}
    return _add_constants(columns, species=species, **constants)


def tabulate_threadings(
    replicas: Sequence[ThreadingStatistics], chains: ChainSet, bins: SharedBins, min_depth: float
) -> Iterator[NamedRows]:
    """Yield `correlation`, `persistence`, `survival`, `distributions` and `summary`."""
    ring_counts = _count_passive_rings(chains)
    for index, species in enumerate(chains.pair_labels):
        correlation = Curve(bins.lags, select_sums([each.correlation for each in replicas], index))
        persistence = Curve(bins.lags, select_sums([each.persistence for each in replicas], index))
        for name, curve in (("correlation", correlation), ("persistence", persistence)):
            yield name, tabulate_curve(curve, name, species, min_depth=min_depth)
        survival = estimate_survival([each.lifetimes for each in replicas], index)
        yield "survival", _add_constants(survival, species=species, min_depth=min_depth)

        counts = {
            name: [r.by_class[name][:, index] for r in replicas] for name in _PER_RING.values()
        }
        results = {
            quantity: summarise_series([each / ring_counts[index] for each in counts[name]])
            for quantity, name in _PER_RING.items()
        }
        depths = (
            [r.by_class[name][:, index] for r in replicas] for name in ("depth_sum", "depths")
        )
        results["mean_depth"] = summarise_series(*depths)
        relaxation = estimate_relaxation_time(correlation)
        if relaxation.status == "no_samples":
            relaxation = relaxation._replace(note=f"no threading is {min_depth:g} bonds deep")
        elif (
            relaxation.status in ("ok", "too_short")
            and results["deep_threadings_per_ring"].status == "not_stationary"
        ):
            note = "not stationary: the number of deep threadings drifts"
            relaxation = relaxation._replace(status="not_stationary", note=note)
        for quantity, result in {"threading_relaxation_time": relaxation, **results}.items():
            yield make_summary_row(species, quantity, result)
        edges = {"depth": bins.depth_edges, "q": np.linspace(0, 1, BIN_COUNT + 1)}
        for quantity in ("depth", "q", "threads", "threaded_by"):
            yield _tabulate_distribution(replicas, quantity, index, species, edges.get(quantity))

    if "area_sum" in replicas[0].by_class:
        for index, species in enumerate(chains.labels[: chains.ring_species_count]):
            area_edges = np.linspace(
                bins.area_ranges[index, 0], bins.area_ranges[index, 1], BIN_COUNT + 1
            )
            yield _tabulate_distribution(replicas, "area", index, species, area_edges)
            ring_count = np.count_nonzero(chains.species == index)
            areas = [each.by_class["area_sum"][:, index] / ring_count for each in replicas]
            yield make_summary_row(species, "mean_area", summarise_series(areas))
    for quantity in ("largest_cluster", "percolates"):
        series = [each.by_frame[quantity] for each in replicas]
        yield make_summary_row(ALL_SPECIES, quantity, summarise_series(series))


def tabulate_motion(
    replicas: Sequence[MotionStatistics], chains: ChainSet, lags: Lags, reference: ReferenceFrame
) -> Iterator[NamedRows]:
    """Yield `g3`, and the diffusion coefficient and the sizes in `summary`."""
    for index, species in enumerate(chains.labels):
        curve = estimate_g3(replicas, lags, index, reference)
        columns = {"lag": curve.lags, "g3": curve.value[:, 0], "error": curve.error[:, 0]}
        columns = _add_constants({**columns, "samples": curve.samples[:, 0]}, species=species)
        for column, axis in enumerate(XYZ, 1):
            columns[f"g3_{axis}"] = curve.value[:, column]
            columns[f"g3_{axis}_error"] = curve.error[:, column]
        frame = "centre_of_mass" if reference.is_centre_of_mass else "laboratory"
        yield "g3", _add_constants(columns, reference_frame=frame, components=reference.components)
        rg2 = float(np.mean([each.rg2[:, index].mean() for each in replicas]))
        diffusion = estimate_diffusion_coefficient(curve, len(reference.components), rg2)
        yield make_summary_row(species, "diffusion_coefficient", diffusion)
        for quantity, series in (
            ("mean_rg", [each.rg[:, index] for each in replicas]),
            ("mean_rg2", [each.rg2[:, index] for each in replicas]),
        ):
            yield make_summary_row(species, quantity, summarise_series(series))


def tabulate_series(
    history: History, threadings: ThreadingStatistics | None, motion: MotionStatistics | None
) -> Iterator[NamedRows]:
    """Yield one replica's `series`, for the whole system, and `species_series`."""
    chains, times = history.chains, history.frames["time"].to_numpy()
    columns: dict[str, Any] = {"rings": chains.ring_count}
    weights = np.bincount(chains.species)[: chains.ring_species_count] / max(chains.ring_count, 1)
    if threadings:
        counts, ring_counts = threadings.by_class, _count_passive_rings(chains)
        totals = {name: values.sum(axis=1) for name, values in counts.items()}
        depths = np.where(totals["depths"], totals["depths"], np.nan)
        columns |= {name: totals[name] for name in ("threadings", "deep_threadings")}
        columns |= {"mean_depth": totals["depth_sum"] / depths, **threadings.by_frame}
        if "area_sum" in totals:
            columns["mean_area"] = totals["area_sum"] / chains.ring_count
        for index, species in enumerate(chains.pair_labels):
            sums = {name: values[:, index] for name, values in counts.items() if name != "area_sum"}
            rows = {
                "time": times,
                "species": np.full(len(times), species),
                **{name: sums[name] for name in ("threadings", "deep_threadings")},
                **{
                    quantity: sums[name] / ring_counts[index]
                    for quantity, name in _PER_RING.items()
                },
                "mean_depth": sums["depth_sum"] / np.where(sums["depths"], sums["depths"], np.nan),
            }
            yield "species_series", rows
    if motion and chains.ring_count:
        rows_with_shape = pd.Index(history.shape_frames["time"]).get_indexer(pd.Index(times))
        for name, values in (("mean_rg", motion.rg), ("mean_rg2", motion.rg2)):
            ring_means = (values[:, : len(weights)] * weights).sum(axis=1)
            columns[name] = np.append(ring_means, np.nan)[rows_with_shape]
    frames = history.frames.drop(columns="key").reset_index(drop=True)
    yield "series", pd.concat([frames, pd.DataFrame(columns, index=frames.index)], axis=1)


def _tabulate_distribution(
    replicas: Sequence[ThreadingStatistics],
    quantity: str,
    index: int,
    species: str,
    edges: np.ndarray | None,
) -> NamedRows:
    columns = tabulate_histogram([each.histograms[quantity] for each in replicas], index, edges)
    quantities = np.full(len(columns["low"]), quantity)
    return "distributions", _add_constants({"quantity": quantities, **columns}, species=species)


def _count_passive_rings(chains: ChainSet) -> np.ndarray:
    """Count the rings of the passive species of each of `chains.pair_labels`."""
    return np.bincount(chains.species)[: chains.ring_species_count].repeat(len(chains.labels))


def _add_constants(columns: dict[str, np.ndarray], **constants: Any) -> dict[str, np.ndarray]:
    row_count = len(next(iter(columns.values())))
    return columns | {name: np.full(row_count, value) for name, value in constants.items()}
