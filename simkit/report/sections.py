"""The report sections that a run, a trajectory and a campaign have in common."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from simkit.frame import Frame
from simkit.observers.base import Tables
from simkit.observers.dynamics.description import describe_settings, format_result
from simkit.observers.dynamics.settings import DynamicsSettings
from simkit.observers.knots import KnotObserver
from simkit.report import plots
from simkit.report.page import Section
from simkit.report.scene import Scene
from simkit.report.style import Units, escape_mathtext, select_even_indices

#: The tables of each curve, keyed by its label. A single curve has the label "".
TablesByLabel = Mapping[str, Tables]

_SERIES_COLUMNS = {
    "species_series": (
        "threadings_per_ring",
        "deep_threadings_per_ring",
        "threaded_share",
        "mean_depth",
    ),
    "series": (
        "largest_cluster",
        "mean_area",
        "mean_rg",
        "mean_writhe",
        "temperature",
        "potential_energy",
    ),
}
_DISTRIBUTION_QUANTITIES = ("depth", "q", "area", "threads", "threaded_by")
# Limits for a knot census that the report computes itself; they keep it to a few seconds.
_MAX_CENSUS_BEADS = 500_000
_MAX_CENSUS_FRAMES = 200


@dataclass(frozen=True)
class ReportOptions:
    """The options of `write_report` that do not select input frames.

    `view_depth` is the minimum depth in the 3-D view, the network and the unbiased pair.
    """

    dynamics: DynamicsSettings = field(default_factory=DynamicsSettings)
    view_depth: float = 0.0
    view: int | None = None
    threads: int | None = None


def format_settings(settings: Mapping[str, Any]) -> str:
    """Format the settings of an analysis as the last sentence of a caption."""
    if not settings.get("points"):
        return "The settings of this analysis were not stored."
    return f"Settings: {describe_settings(settings)}."


def build_summary_section(summary: pd.DataFrame | None, settings_text: str) -> Section:
    """Build the table of all means and relaxation times."""
    if summary is None:
        return Section("Summary")
    rows = summary[summary["status"] != "no_samples"]
    table = rows.drop(columns=["value", "error", "status", "note"]).assign(
        value=[format_result(row) for row in rows.to_dict("records")],
        note=rows["note"].where(rows["value"].notna(), ""),
    )
    return Section("Summary", f"Each value has one standard error. {settings_text}", table=table)


def build_statistics_sections(
    curves: TablesByLabel, units: Units, settings_text: str
) -> list[Section]:
    """Build the time series, distribution and relaxation sections, omitting plots without data."""

    def draw_figures(
        plot: Callable[..., Any],
        name: str,
        row_filter: Callable[[pd.DataFrame], Any],
        *quantity: str,
    ) -> list[Any]:
        """Plot the table `name` of every curve; with several curves, in a figure for each species.

        Curves without matching rows get an empty table, so that each keeps its colour in all plots.
        """
        selected = {label: tables[name] for label, tables in curves.items() if name in tables}
        species = _list_species(selected, row_filter) if len(curves) > 1 else set()
        figures = []
        for one in sorted(species) if len(species) > 1 else [None]:
            rows = {k: t if one is None else t[t["species"] == one] for k, t in selected.items()}
            if filled := {
                label: table for label, table in rows.items() if np.any(row_filter(table))
            }:
                tables = {label: filled.get(label, pd.DataFrame()) for label in curves}
                figures.append(plot(tables, *quantity, units=units))
                if one is not None:
                    axes = figures[-1].axes[0]
                    axes.set_ylabel(f"{axes.get_ylabel()}\n{escape_mathtext(one)}")
        return figures

    series_figures, distribution_figures, lag_figures = [], [], []
    for name, columns in _SERIES_COLUMNS.items():
        for column in columns:
            row_filter = partial(_has_multiple_points, column, "time")
            series_figures += draw_figures(plots.plot_series, name, row_filter, column)
    for quantity in _DISTRIBUTION_QUANTITIES:
        bin_filter = partial(_select_filled_bins, quantity)
        distribution_figures += draw_figures(
            plots.plot_distribution, "distributions", bin_filter, quantity
        )
    for name in ("correlation", "survival", "persistence", "g3"):
        if name == "survival":
            lag_figures += draw_figures(
                plots.plot_survival, name, lambda table: table["lifetime"] > 0
            )
        else:
            row_filter = partial(_has_multiple_points, name, "lag")
            lag_figures += draw_figures(plots.plot_lagged, name, row_filter, name)
    row_filter = partial(_has_multiple_points, "correlation", "lag")
    lag_figures += draw_figures(
        plots.plot_entanglement_correlation, "entanglement_correlation", row_filter
    )
    caption = (
        "The correlation is the probability that a deep threading is present, at any depth, one "
        "lag later; the relaxation time is where it reaches 1/e. Survival and persistence follow "
        "unbroken events, so they depend on the interval between frames. Bands are one standard "
        f"error. {settings_text}"
    )
    series_caption = f"Clusters are joined by deep threadings; sizes are of rings. {settings_text}"
    return [
        Section("Relaxation and motion", caption if lag_figures else "", lag_figures),
        Section("Time series", series_caption if series_figures else "", series_figures),
        Section(
            "Distributions", settings_text if distribution_figures else "", distribution_figures
        ),
    ]


def _list_species(
    tables: Mapping[str, pd.DataFrame], row_filter: Callable[[pd.DataFrame], Any]
) -> set[Any]:
    """List the species that have rows to plot in any of `tables`."""
    groups = (
        group
        for table in tables.values()
        if "species" in table
        for group in table.groupby("species")
    )
    return {species for species, rows in groups if np.any(row_filter(rows))}


def _has_multiple_points(quantity: str, clock: str, table: pd.DataFrame) -> bool:
    return quantity in table and table[clock][table[quantity].notna()].nunique() > 1


def _select_filled_bins(quantity: str, table: pd.DataFrame) -> pd.Series:
    """Select the non-empty bins of `quantity`, except the depth bin at 0 (a logarithmic axis)."""
    is_drawn = table["low"] > 0 if quantity == "depth" else True
    return (table["quantity"] == quantity) & (table["count"] > 0) & is_drawn


def build_network_section(scenes: Sequence[Scene]) -> Section:
    """Build the network section from the scene with the most threadings."""
    scene = max(scenes, key=lambda scene: len(scene.threadings), default=None)
    if scene is None or scene.threadings.empty:
        return Section("Threading network")
    text = f"An arrow goes from each active chain to the ring that it threads, in {scene.title}."
    return Section("Threading network", text, [plots.plot_network(scene.threadings)])


def build_census_section(knots: pd.DataFrame, source: str) -> Section:
    knots = knots[knots["closed"]] if "closed" in knots else knots
    if knots.empty:
        return Section("Knot census")
    return Section("Knot census", f"All rings of {source}.", [plots.plot_knots(knots)])


def build_frame_census_section(
    frames: Sequence[Frame], threads: int | None, source_suffix: str = ""
) -> Section:
    max_frames = int(np.clip(_MAX_CENSUS_BEADS // len(frames[0].positions), 1, _MAX_CENSUS_FRAMES))
    frame_count = len(indices := select_even_indices(len(frames), max_frames))
    knots = pd.concat([tabulate_ring_knots(frames[index], threads) for index in indices])
    description = (
        "every frame" if frame_count == len(frames) else f"{frame_count} evenly spread frames"
    )
    return build_census_section(knots, description + source_suffix)


def tabulate_ring_knots(frame: Frame, threads: int | None) -> pd.DataFrame:
    ring_offsets = frame.offsets[: frame.ring_count + 1]
    rings_only = Frame.from_arrays(
        frame.positions[: ring_offsets[-1]], ring_offsets, frame.ids, frame.ring_count
    )
    return KnotObserver().tables(rings_only, threads)["knots"]
