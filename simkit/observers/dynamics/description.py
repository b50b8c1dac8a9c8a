"""The settings and the summary of an analysis in words, for the terminal and for the report."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from simkit.observers.averaging.output import ResultTables
from simkit.storage.campaign_directory import format_parameters

RELAXATION_TIME = "threading_relaxation_time"


def format_estimate(value: float, error: float) -> str:
    """Format `value` ± `error` to the second significant digit of the error."""
    if not error > 1e-6 * abs(value):
        return f"{value:.4g}"
    decimals = 1 - math.floor(math.log10(error))
    return " ± ".join(f"{round(x, decimals):,.{max(decimals, 0)}f}" for x in (value, error))


def format_result(row: Mapping[Any, Any]) -> str:
    """Format one row of `summary`: its value and error, or the reason why it has none."""
    return (
        str(row["note"]) if pd.isna(row["value"]) else format_estimate(row["value"], row["error"])
    )


def describe_settings(settings: Mapping[str, Any]) -> str:
    """Describe the options that all points of an analysis share."""
    parts = [f"deep means at least {settings['min_depth']:g} bonds"]
    if settings["bridge"]:
        parts.append(f"gaps of up to {settings['bridge']} frames are bridged")
    if settings["discard"]:
        parts.append(f"the first {settings['discard']:g} of the time is discarded")
    if settings.get("frames"):
        parts.append(f"frames {settings['frames']}")
    if settings["segment"] is not None:
        parts.append(f"segment {settings['segment']}")
    references = dict.fromkeys(point.get("displacements") for point in settings["points"])
    parts += [f"displacements are in {reference}" for reference in references if reference]
    sources = dict.fromkeys(point["errors"] for point in settings["points"])
    return "; ".join([*parts, f"standard errors are from {' or '.join(sources)}"])


def describe_frames(point: Mapping[str, Any]) -> str:
    """Describe the chains and the frames of one point."""
    replicas = f"{point['replicas']} replicas of " if point["replicas"] > 1 else ""
    linear = f" and {point['linear_count']} linear chains" if point["linear_count"] else ""
    interval = f", at least {point['frame_interval']:g} apart" if point["frame_interval"] else ""
    events = f"; {point['event_count']} events" if "event_count" in point else ""
    chains = f"{point['ring_count']} rings{linear}"
    times = f"{point['clock']}, from {point['first_time']:g} to {point['last_time']:g}{interval}"
    return f"{replicas}{point['frame_count']} frames of {chains}; clock: {times}{events}"


def select_point(table: pd.DataFrame, parameters: Mapping[Any, Any]) -> pd.DataFrame:
    """Select the rows of one point of a sweep."""
    for key, value in parameters.items():
        if value is None:
            table = table[table[key].isna()]
        else:
            is_text = isinstance(value, str | list | dict)
            column = table[key].astype(str).str.removeprefix("'") if is_text else table[key]
            table = table[column == (str(value) if is_text else value)]
    return table


def format_summary(tables: ResultTables) -> str:
    """Format the relaxation times and, for a single point, every other row of `summary`."""
    points, summary = tables.settings["points"], tables["summary"]
    lines = []
    for point in points:
        rows = select_point(summary, point["parameters"])
        heading = format_parameters(point["parameters"])
        lines.append(f"{heading}: " * bool(heading) + describe_frames(point))
        is_headline = rows["quantity"] == RELAXATION_TIME
        for row in rows[is_headline].to_dict("records"):
            note = f" ({row['note']})" if row["status"] != "ok" and pd.notna(row["value"]) else ""
            lines.append(f"threading relaxation time, {row['species']}: {format_result(row)}{note}")
        others = rows[~is_headline & (rows["status"] != "no_samples")]
        if len(points) > 1:
            others = others[others["status"] == "not_stationary"]
        for row in others.to_dict("records"):
            note = row["note"] if row["status"] != "ok" and pd.notna(row["value"]) else ""
            name = f"{row['quantity']}, {row['species']}:"
            lines.append(f"  {name:<48} {format_result(row):<18} {note}".rstrip())
    return "\n".join([*lines, f"settings: {describe_settings(tables.settings)}"])
