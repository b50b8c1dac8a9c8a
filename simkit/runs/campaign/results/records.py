"""The tables that the replicas of one sweep point recorded, in the columns that summaries need."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from simkit.frame import Frame
from simkit.frame.neighbor_search import IMAGE_COLUMNS
from simkit.observers.base import Tables
from simkit.storage.campaign_directory import CampaignFolder, PlannedRun, list_observed_steps
from simkit.storage.run_directory import RunFolder

_COLUMNS = {
    "threading": ["passive", "active", *IMAGE_COLUMNS, "depth", "q"],
    "areas": ["ring", "area"],
    "shape": ["ring", "rg", "x", "y", "z"],
    "writhe": ["ring", "writhe"],
    "knots": ["ring", "knot", "chirality"],
}


@dataclass(frozen=True)
class PointRecords:
    """The records of one sweep point.

    Each table has the columns `replica` and `step`, and ends at each replica's last frame. If there
    is a `threading` table, the table `examined` has a row for each step that was searched.
    """

    runs: list[PlannedRun]
    last_frames: list[Frame]
    tables: Tables

    @property
    def completed_replicas(self) -> list[int]:
        """The indices of the replicas that have reached their last step."""
        last_steps = zip(self.runs, self.last_frames, strict=True)
        return [run.replica for run, frame in last_steps if (frame.step or 0) >= run.steps]

    def drop_shallow_threadings(self, min_depth: float) -> "PointRecords":
        """Return the records without the threadings of a depth under `min_depth`."""
        if (rows := self.tables.get("threading")) is None:
            return self
        return replace(self, tables=self.tables | {"threading": rows[~(rows["depth"] < min_depth)]})


def read_records(
    campaign: CampaignFolder,
    runs: list[PlannedRun],
    names: Iterable[str] = tuple(_COLUMNS),
) -> PointRecords:
    """Read the tables in `names` that the runs have."""
    directories = {run.replica: RunFolder(campaign.get_run_directory(run)) for run in runs}
    # A live run keeps appending, so all its tables are truncated at its current checkpoint.
    last_frames = [directory.last_frame for directory in directories.values()]
    last_steps = pd.Series([frame.step for frame in last_frames], list(directories))
    table_names = {replica: directory.tables for replica, directory in directories.items()}
    tables = {}
    for name in names:
        # A custom observer may also be named areas.
        if {"areas": "threading"}.get(name, name) not in runs[0].config["observe"]:
            continue
        replica_parts = [
            (replica, table_parts.read_part(part_number, ["step", *_COLUMNS[name]]))
            for replica, directory in directories.items()
            if name in table_names[replica]
            for table_parts in [directory.get_table_parts(name)]
            for part_number in table_parts.list_part_numbers()
        ]
        if (
            replica_parts := [(replica, part) for replica, part in replica_parts if len(part)]
            or replica_parts[:1]
        ):
            replicas, parts = zip(*replica_parts, strict=True)
            rows = pa.concat_tables(parts, promote_options="permissive")
            table = rows.to_pandas(ignore_metadata=True, use_threads=False)
            table["replica"] = np.repeat(replicas, [len(part) for part in parts])
            tables[name] = table[table["step"] <= table["replica"].map(last_steps)]
    if "threading" in tables:
        steps = [
            list_observed_steps(runs[0].config, "threading", last_step) for last_step in last_steps
        ]
        tables["examined"] = pd.DataFrame(
            {
                "replica": last_steps.index.repeat([len(replica_steps) for replica_steps in steps]),
                "step": np.concatenate(
                    [np.array(replica_steps, np.int64) for replica_steps in steps]
                ),
            }
        )
    return PointRecords(runs, last_frames, tables)
