"""The statistics over time of one sweep point, from what its replicas have recorded so far."""

import numpy as np
import pandas as pd

from simkit.observers.averaging.output import ResultTables
from simkit.observers.averaging.species import label_species
from simkit.observers.dynamics.history import History
from simkit.observers.dynamics.settings import DynamicsSettings
from simkit.observers.dynamics.statistics import analyse_histories
from simkit.observers.dynamics.summary import summarise_series
from simkit.observers.dynamics.tabulation import make_summary_row
from simkit.runs.campaign.results.records import PointRecords


def summarise_records(records: PointRecords, settings: DynamicsSettings) -> ResultTables:
    """Compute the tables of `simkit dynamics` that the records allow, and add the mean writhe.

    An unfinished replica counts by its number of frames, and its events are censored where it ends.
    """
    histories = _build_histories(records, settings)
    tables = analyse_histories(histories, settings) if histories else ResultTables({})
    example, timestep = records.last_frames[0], records.runs[0].config["model"]["timestep"]
    added: list[tuple[str, pd.DataFrame]] = []
    for name, column in (("shape", "rg"), ("writhe", "writhe")):
        if name in records.tables and len(rows := records.tables[name]):
            means = rows[rows["ring"].isin(example.ids)].groupby("step")[column].mean()
            times = means.index.to_numpy(np.float64) * timestep
            added.append(("series", pd.DataFrame({"time": times, f"mean_{column}": means.array})))
    if len(rows := records.tables.get("writhe", pd.DataFrame())):
        labels = pd.Series(
            label_species(example, settings.split, settings.species), example.chain_ids
        )
        for species, group in rows.groupby(rows["ring"].map(labels), sort=False):
            means = group.groupby(["replica", "step"])["writhe"].mean()
            result = summarise_series([values for _, values in means.groupby("replica")])
            name, row = make_summary_row(str(species), "mean_writhe", result)
            added.append((name, pd.DataFrame(row)))
    if "series" in tables:
        # The added rows have the size at every step at which it was observed.
        tables["series"] = tables["series"].drop(columns="mean_rg", errors="ignore")
    for name, table in added:
        tables[name] = pd.concat([tables.get(name), table], ignore_index=True)
    return tables


def _build_histories(records: PointRecords, settings: DynamicsSettings) -> list[History]:
    """Build the history of each replica that has observed threadings, or else shapes."""
    has_threadings = len(records.tables.get("examined", ())) and records.last_frames[0].ring_count
    names = ("examined", "threading", "areas", "shape") if has_threadings else ("shape",)
    available = {name: records.tables[name] for name in names if name in records.tables}
    indices = {name: table.groupby("replica").indices for name, table in available.items()}
    histories = []
    for run, example in zip(records.runs, records.last_frames, strict=True):
        tables = {
            name: table.take(np.asarray(indices[name].get(run.replica, []), np.int64))
            for name, table in available.items()
        }
        observed = tables.pop("examined", tables.get("shape", pd.DataFrame({"step": []})))
        steps = observed["step"].unique()
        timestep = run.config["model"]["timestep"]
        if len(steps) and steps[-1] * timestep - steps[0] * timestep >= settings.discard:
            tables["frames"] = pd.DataFrame({"step": steps, "time": steps * timestep})
            histories.append(History(tables, settings, example=example))
    return histories
