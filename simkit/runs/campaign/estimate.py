"""The cost of a campaign, estimated from its configuration to within a factor of about 2."""

import math
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from simkit.engines.factory import choose_engine
from simkit.runs.campaign.launch import check_directory
from simkit.runs.campaign.plan import CampaignLike, plan_campaign
from simkit.storage.campaign_directory import (
    CampaignFolder,
    PlannedRun,
    list_known_run_names,
    list_observed_steps,
)

# Bead-steps per CPU second, for isolated rings and for dense systems.
_BEAD_STEPS_PER_SECOND = {"lammps": (9e6, 5e6), "openmm": (1.4e6, 2e6)}
# For one call of an observer or the guards: seconds, seconds per bead, and bytes per bead.
_OBSERVER_COSTS = {
    "threading": (6e-3, 1.5e-5, 2.0),
    "landscape": (2e-3, 2e-5, 150.0),
    "writhe": (1e-3, 1e-6, 0.3),
    "linking": (2e-3, 4e-6, 0.0),
    "knots": (3e-3, 3e-6, 0.2),
    "entanglements": (8e-3, 3e-6, 2.0),
    "shape": (1e-3, 0.0, 0.6),
    "thermo": (2e-3, 2e-7, 0.4),
    "trajectory": (3e-3, 7e-6, 36.0),
}
_GUARD_COST = _OBSERVER_COSTS["trajectory"][:2]
# The fixed overhead of a run, and the size of its start.data and checkpoint.
_RUN_SECONDS, _RUN_BYTES, _STATE_BYTES_PER_BEAD = 0.1, 5e3, 170.0
# Each checkpoint adds a file to each table and to the trajectory.
_FILES_PER_CHECKPOINT, _EMPTY_FILE_BYTES = {"threading": 3}, 5e3


def estimate_campaign(
    config: CampaignLike, directory: str | Path, overrides: Mapping[str, Any] | None = None
) -> pd.DataFrame:
    """Estimate the CPU time and disk space that each run of a campaign still needs.

    Nothing is written. Lattice Monte Carlo and custom observers are not counted.

    Args:
        config: The path of a campaign's TOML file, or the same tables as a dict.
        directory: The campaign directory, which need not exist. Completed steps cost nothing.
        overrides: Values that replace those of `config`, by dotted key, such as "sweep.replicas".

    Returns:
        One row per run, with the columns `run`, each swept key, `replica`, `state`, `cpu_hours`
        and `bytes`.

    Raises:
        SimkitError: If the configuration is invalid, or `directory` contains unrelated files.
    """
    plan = plan_campaign(config, overrides, list_known_run_names(Path(directory)))
    check_directory(Path(directory))
    campaign, get_engine, rows = CampaignFolder(directory, plan.runs), cache(choose_engine), []
    for run in plan.runs:
        status = campaign.get_run_status(run)
        remaining_fraction = (
            0 if status["state"] == "finished" else 1 - status["step"] / max(run.steps, 1)
        )
        # A login node cannot detect the GPU that the jobs will be allocated.
        requested_engine = "openmm" if plan.jobs.gpu else run.config["engine"]
        seconds, byte_count = _estimate_run_cost(
            run, get_engine(requested_engine, run.config.get("platform"))
        )
        costs = {
            "cpu_hours": remaining_fraction * seconds / 3600,
            "bytes": round(remaining_fraction * byte_count),
        }
        rows.append(run.labels | {"state": status["state"], **costs})
    return pd.DataFrame(rows)


def _estimate_run_cost(run: PlannedRun, engine: str) -> tuple[float, float]:
    """Estimate the CPU seconds and the bytes on disk of one complete run."""
    system, guards = run.config["system"], run.config["guards"]
    is_isolated = system["kind"] in ("pair", "knot")
    seconds = _RUN_SECONDS + run.beads * run.steps / _BEAD_STEPS_PER_SECOND[engine][not is_isolated]
    byte_count = _RUN_BYTES + _STATE_BYTES_PER_BEAD * run.beads
    if guards["topology"]:
        seconds += run.steps / guards["every"] * (_GUARD_COST[0] + _GUARD_COST[1] * run.beads)
    observed = (name for name, request in run.config["observe"].items() if request)
    call_counts = {
        name: len(list_observed_steps(run.config, name, run.steps))
        for name in observed
        if name in _OBSERVER_COSTS
    }
    for name, count in call_counts.items():
        fixed_seconds, seconds_per_bead, bytes_per_bead = _OBSERVER_COSTS[name]
        seconds += count * (fixed_seconds + seconds_per_bead * run.beads)
        byte_count += count * bytes_per_bead * run.beads
    # Checkpoints start a second apart, and their interval grows with the run time.
    checkpoint_count = (
        2 + 10 * math.log1p(seconds / 10) + seconds / run.config["checkpoint_seconds"]
    )
    for name, count in call_counts.items():
        byte_count += (
            min(count, checkpoint_count) * _FILES_PER_CHECKPOINT.get(name, 1) * _EMPTY_FILE_BYTES
        )
    return seconds, byte_count
