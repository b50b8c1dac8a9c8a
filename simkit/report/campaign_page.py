"""The report page of a campaign, built from the tables that its runs recorded."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from simkit.errors import SimkitError
from simkit.observers.averaging.points import group_by_point
from simkit.observers.base import Tables
from simkit.observers.dynamics.description import RELAXATION_TIME, format_result
from simkit.parallel import map_in_threads
from simkit.progress import show_progress
from simkit.report import plots, sections
from simkit.report.page import Page, Section
from simkit.report.scene import MAX_SCENE_BYTES, Scene, build_scene
from simkit.report.sections import ReportOptions
from simkit.report.style import LJ, select_even_indices
from simkit.runs.campaign.results import umbrella
from simkit.runs.campaign.results.records import read_records
from simkit.runs.campaign.results.summary import summarise_records
from simkit.storage.campaign_directory import CampaignFolder, PlannedRun, format_parameters
from simkit.storage.run_directory import RunFolder

_MAX_SCENE_COUNT, _MAX_CURVE_COUNT = 12, 48
_SWEEP_QUANTITIES = (
    *(RELAXATION_TIME, "threadings_per_ring", "deep_threadings_per_ring", "mean_depth"),
    *("mean_area", "mean_rg", "mean_writhe"),
)


@dataclass(frozen=True)
class _PointSummary:
    """The reduced data of one sweep point, which is much smaller than its runs' tables."""

    run: PlannedRun
    counts: dict[str, int]
    summary: pd.DataFrame | None
    settings: dict[str, Any]
    curves: Tables | None
    knots: pd.DataFrame
    samples: pd.DataFrame | None


def build_campaign_page(campaign: CampaignFolder, options: ReportOptions) -> Page:
    """Build the report page of a campaign. Raise SimkitError if no run has recorded data."""
    status = campaign.status()
    if not (groups := group_by_point(campaign.list_started_runs())):
        raise SimkitError(f"no run of the campaign {campaign.path} has recorded anything yet")
    has_knots = all("knots" in runs[0].config["observe"] for runs in groups)
    curve_indices, points = select_even_indices(len(groups), _MAX_CURVE_COUNT), {}
    with show_progress("points", len(groups)) as update_progress:

        def summarise_group(index: int) -> _PointSummary:
            points[index] = _summarise_point(
                campaign, groups[index], options, index in curve_indices, has_knots
            )
            update_progress(len(points))
            return points[index]

        summaries = map_in_threads(summarise_group, range(len(groups)), options.threads)

    page = Page(campaign.path.resolve().name, LJ)
    states = {state: f"{count:,}" for state, count in Counter(status["state"]).items()}
    swept = ", ".join(campaign.runs[0].parameters)
    page.facts = {"runs": f"{len(status):,}", **states, "swept": swept}
    if len(curve_indices) < len(groups):
        page.facts["points with a curve"] = f"{len(curve_indices)} of {len(groups):,}"
    scene_indices = select_even_indices(len(groups), _MAX_SCENE_COUNT)
    page.scenes = [
        _build_run_scene(campaign, groups[index][0], options, MAX_SCENE_BYTES // len(scene_indices))
        for index in scene_indices
    ]
    page.scene_note = (
        f"One frame of one replica at {len(scene_indices)} of the {len(groups)} points."
    )

    curves = {
        format_parameters(point.run.parameters): point.curves for point in summaries if point.curves
    }
    census_source = "every frame that the runs examined" if has_knots else "each run's latest frame"
    described = [each for point in summaries for each in point.settings.get("points", ())]
    settings = asdict(options.dynamics) | {"points": described}
    settings_text = sections.format_settings(settings) if described else ""
    page.sections = [
        _build_unfinished_section(status),
        _build_sweep_section(summaries, settings_text),
        _build_potential_section(campaign, summaries, options.view_depth),
        *sections.build_statistics_sections(curves, LJ, settings_text),
        sections.build_network_section(page.scenes),
        sections.build_census_section(
            pd.concat([point.knots for point in summaries]), census_source
        ),
    ]
    return page


def _summarise_point(
    campaign: CampaignFolder,
    runs: list[PlannedRun],
    options: ReportOptions,
    has_curves: bool,
    has_knots: bool,
) -> _PointSummary:
    records = read_records(campaign, runs)
    tables, finished = summarise_records(records, options.dynamics), records.completed_replicas
    counts = {"replicas": len(runs), "unfinished": len(runs) - len(finished)}
    if has_knots:
        knots = records.tables.get("knots", pd.DataFrame(columns=["ring"]))
        knots = knots[knots["ring"].isin(records.last_frames[0].ids)]
    else:
        knots = pd.concat([sections.tabulate_ring_knots(frame, 1) for frame in records.last_frames])
    return _PointSummary(
        runs[0],
        counts,
        tables.pop("summary", None),
        tables.settings,
        tables if has_curves else None,
        knots,
        umbrella.collect_pair_samples(records.drop_shallow_threadings(options.view_depth))
        if finished and umbrella.has_distances(runs[0])
        else None,
    )


def draw_potential(unbiased: pd.DataFrame) -> Figure:
    """Draw the table of `pair_potential`, with one curve per combination of the swept keys."""
    curves = _group_curves(unbiased, list(unbiased.columns[: list(unbiased).index("distance")]))
    available = [name for name in ("potential", "threading") if unbiased[name].notna().any()]
    figure = Figure(figsize=(4.6 * len(available), 3.4), layout="constrained")
    for index, name in enumerate(available, 1):
        plots.plot_potential(curves, name, figure.add_subplot(1, len(available), index))
    return figure


def _group_curves(table: pd.DataFrame, keys: list[str]) -> dict[str, pd.DataFrame]:
    """Split `table` into one labelled table per combination of the values of `keys`."""
    if not keys:
        return {"": table}
    groups = table.groupby(keys, dropna=False, sort=False)
    return {
        format_parameters(dict(zip(keys, values, strict=True))): rows for values, rows in groups
    }


def _build_run_scene(
    campaign: CampaignFolder, run: PlannedRun, options: ReportOptions, max_bytes: int
) -> Scene:
    """Build the scene of frame `options.view`, or of the last saved frame with a threading."""
    directory, index = RunFolder(campaign.get_run_directory(run)), options.view
    if index is None and "threading" in directory.tables:
        rows = directory.table("threading")
        index = max(rows.loc[~(rows["depth"] < options.view_depth), "frame"].dropna(), default=None)
    try:
        frame = directory.last_frame if index is None else directory.frames[index]
    except IndexError:
        raise SimkitError(
            f"`view={index}` is out of range: run {run.name} has {len(directory.frames):,} frames"
        ) from None
    title = f"{format_parameters(run.parameters | {'replica': run.replica})}, step {frame.step:,}"
    return build_scene(title, frame, options.view_depth, max_bytes, options.threads)


def _build_unfinished_section(status: pd.DataFrame) -> Section:
    rows = status[status["state"] != "finished"].drop(columns=["stage", "speed"])
    if rows.empty:
        return Section("Unfinished runs")
    text = "The data of these runs is included in every plot except those of the unbiased pair."
    return Section("Unfinished runs", text, table=rows.sort_values("cause"))


def _build_sweep_section(points: list[_PointSummary], settings_text: str) -> Section:
    """Tabulate each mean, and plot it against the swept key that has the most distinct values."""
    keys = list(points[0].run.parameters)
    table = pd.DataFrame([point.run.parameters | point.counts for point in points])
    summaries = [p.summary.assign(point=k) for k, p in enumerate(points) if p.summary is not None]
    varied = [key for key in keys if table[key].nunique(dropna=False) > 1]
    figures: list[Any] = []
    for quantity in _SWEEP_QUANTITIES if summaries else ():
        rows = pd.concat([each[each["quantity"] == quantity] for each in summaries])
        groups = rows.groupby("species", sort=False)
        for species, group in groups:
            if (group["status"] != "no_samples").any():
                name = f"{quantity}, {species}" if groups.ngroups > 1 else quantity
                table[name] = pd.Series(
                    map(_format_sweep_cell, group.to_dict("records")), group["point"]
                )
        if varied and rows["value"].notna().any():
            x_key = max(varied, key=lambda key: table[key].nunique())
            means = rows.join(table[varied], on="point")
            means = means.rename(columns={"value": quantity, "error": f"{quantity}_error"})
            curves = _group_curves(means, [key for key in varied if key != x_key])
            figures.append(plots.plot_sweep(curves, x_key, quantity))
    text = f"Means over all replicas' frames, in σ, τ and bonds. {settings_text}"
    table = table if table["unfinished"].any() else table.drop(columns="unfinished")
    return Section("The sweep", text, figures, table)


def _format_sweep_cell(row: dict[Any, Any]) -> str:
    status = row["status"].replace("_", " ")
    if pd.isna(row["value"]):
        return str(status)
    return format_result(row) + ("" if status == "ok" else f" ({status})")


def _build_potential_section(
    campaign: CampaignFolder, points: list[_PointSummary], min_depth: float
) -> Section:
    title = "The unbiased pair"
    if any(run.config["system"]["kind"] != "pair" for run in campaign.runs):
        return Section(title)
    try:
        umbrella.check_pairs(campaign.runs)
        if not (samples := [(p.run, p.samples) for p in points if p.samples is not None]):
            raise SimkitError("no run has finished yet")
        table = umbrella.unbias_points(samples)
    except SimkitError as error:
        return Section(title, f"Not available: {error}.")
    text = (
        "The bias is removed by MBAR. Bands are one standard error, from blocks of each window. "
        f"Threadings count from a depth of {min_depth:g} bonds."
    )
    return Section(title, text, [draw_potential(table)])
