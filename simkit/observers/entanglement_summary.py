"""The summary of the entanglements of files, runs and campaigns."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from simkit.files import format_path_label
from simkit.observers.averaging.output import TableCollector
from simkit.observers.averaging.points import SweepPoint
from simkit.observers.entanglements import summarise_entanglements

# Shallower threadings come and go as the minimal surface moves.
_MIN_DEPTH = 3


def summarise_points(
    table: pd.DataFrame, points: Sequence[SweepPoint], **options: Any
) -> pd.DataFrame:
    """Apply `summarise_entanglements` to the rows of each point, whose keys lead the result."""
    collector = TableCollector()
    for point in points:
        replica_by_file = {
            format_path_label(file): index
            for index, replica in enumerate(point.replicas)
            for file in replica.selection.files
        }
        rows = table.assign(replica=table["file"].astype(str).map(replica_by_file))
        summary = summarise_entanglements(rows.dropna(subset="replica"), **options)
        collector.add_rows("summary", summary, point.parameters)
    return collector.get_tables()["summary"]


def describe_entanglements(summary: pd.DataFrame, holders: pd.DataFrame) -> str:
    """Format the summary as a text table, followed by a comparison of holders and threadings."""
    if summary.empty:
        return "there are no chains"
    lines = [summary.to_string(index=False, float_format="{:.5g}".format, na_rep="-")]
    if not summary["quantity"].eq("tube_diameter").any():
        lines.append("There are no linear chains, so there is no entanglement length.")
    if len(holders):
        holds, pierces = holders["holds"], holders["piercings"] > 0
        deep_count = (~holds & (holders["depth"] >= _MIN_DEPTH)).sum()
        lines.append(
            f"Linear chains hold rings {holds.sum():,} times, and {(holds & pierces).sum():,} of "
            f"these also pierce the minimal surface. Another {(~holds).sum():,} threadings do not "
            f"hold, {deep_count:,} of them at least {_MIN_DEPTH} bonds deep."
        )
    return "\n".join(lines)
