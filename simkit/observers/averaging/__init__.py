"""What every averaged table needs: errors, a drift test, species, sweep points and an output.

- `estimates`: means with standard errors, from replicas or from correlated blocks of one series.
- `drift`: the test of a series for stationarity.
- `species`: the label by which chains are grouped.
- `points`: one input, or each point of a campaign with its replicas.
- `output`: result tables in memory, or as DIR/TABLE.csv with settings.json.
"""

from simkit.observers.averaging.drift import Drift, detect_drift
from simkit.observers.averaging.estimates import (
    BlockAccumulator,
    Estimate,
    estimate_mean,
    estimate_ratio,
)
from simkit.observers.averaging.output import ResultTables, TableCollector, open_table_directory
from simkit.observers.averaging.points import Replica, SweepPoint, list_sweep_points
from simkit.observers.averaging.species import Split, label_species

__all__ = [
    "BlockAccumulator",
    "Drift",
    "Estimate",
    "Replica",
    "ResultTables",
    "Split",
    "SweepPoint",
    "TableCollector",
    "detect_drift",
    "estimate_mean",
    "estimate_ratio",
    "label_species",
    "list_sweep_points",
    "open_table_directory",
]
