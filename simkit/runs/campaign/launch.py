"""Starting or resuming a campaign. All input is validated before anything is written."""

import json
import logging
import secrets
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from simkit.errors import SimkitError
from simkit.files import write_atomically
from simkit.progress import show_progress
from simkit.runs.campaign import slurm
from simkit.runs.campaign.plan import CampaignLike, CampaignPlan, plan_campaign
from simkit.runs.campaign.processes import build_launch_command, run_locally
from simkit.signals import RunStopped, stop_on_signals
from simkit.storage.campaign_directory import (
    ATTEMPTS_DIRECTORY,
    FORMAT_VERSION,
    MANIFEST_FILE,
    RUNS_DIRECTORY,
    CampaignFolder,
    is_campaign,
    list_known_run_names,
    read_manifest,
)
from simkit.storage.layout import LOCK_FILE
from simkit.storage.locks import PathLock
from simkit.storage.outputs import check_not_in_record

_logger = logging.getLogger("simkit")


def run_campaign(
    config: CampaignLike,
    folder: str | Path,
    overrides: Mapping[str, Any] | None = None,
    *,
    stop: threading.Event | None = None,
) -> CampaignFolder:
    """Execute the runs of a campaign that have not finished in its directory yet.

    A failed run raises no exception and does not stop the others: see `status()` of the result.
    On Slurm, the call returns as soon as all runs are queued.

    Args:
        config: The path of a campaign's TOML file, or the same tables as a dict.
        folder: The campaign directory. It is created if it does not exist.
        overrides: Values that replace those of `config`, by dotted key, such as "jobs.workers".
        stop: An event that, like SIGTERM or Ctrl-C, stops every run at a checkpoint.

    Returns:
        The campaign directory, opened for reading.

    Raises:
        SimkitError: If the configuration is invalid, the directory contains unrelated files, or
            the scheduler or MPI launcher is unavailable.
        RunStopped: If `stop` or a signal interrupted the campaign. The same call resumes it.
    """
    path, stop = Path(folder), stop or threading.Event()
    plan = plan_campaign(config, overrides, list_known_run_names(path))
    on_slurm = plan.jobs.scheduler == "slurm"
    if on_slurm:
        slurm.check_slurm(path)
    else:
        build_launch_command(plan.jobs)
    check_directory(path)
    path.mkdir(parents=True, exist_ok=True)
    lock = PathLock(path / LOCK_FILE)
    lock.acquire(timeout=-1)
    try:
        campaign = record_plan(plan, path)
        runs = [
            run
            for run in campaign.runs
            if campaign.read_recorded_status(run)["state"] != "finished"
        ]
        _logger.info("%d of the %d runs are still to do", len(runs), len(campaign.runs))
        if runs and on_slurm:
            slurm.submit_jobs(campaign, runs, plan.jobs)
    finally:
        lock.release()
    if runs and not on_slurm:
        with stop_on_signals(stop), show_progress("runs", len(runs)) as update_progress:
            run_locally(campaign, runs, plan.jobs, stop, update_progress)
        if stop.is_set():
            raise RunStopped("stopped; the same command resumes the campaign")
    return CampaignFolder(path, campaign.runs)


def check_directory(path: Path) -> None:
    """Raise `SimkitError` unless `path` is absent, an empty directory or a campaign directory."""
    if path.exists() and not path.is_dir():
        raise SimkitError(f"cannot put a campaign in {path}: it is a file")
    # The order matters: a concurrent command that starts the campaign writes the manifest first.
    if any(path.glob("[!.]*")) and not is_campaign(path):
        raise SimkitError(f"cannot put a campaign in {path}: it contains other files")
    check_not_in_record(path)


def record_plan(plan: CampaignPlan, path: Path) -> CampaignFolder:
    """Write `plan` as the manifest in `path`. Runs of earlier plans stay on disk for reuse."""
    seed = read_manifest(path)["seed"] if is_campaign(path) else secrets.randbits(63)
    runs = plan.assign_seeds(seed)
    with write_atomically(path / MANIFEST_FILE) as temporary_path:
        temporary_path.write_text(
            json.dumps({"format": FORMAT_VERSION, "seed": seed, "runs": [*map(vars, runs)]})
        )
    for name in (RUNS_DIRECTORY, ATTEMPTS_DIRECTORY):
        (path / name).mkdir(exist_ok=True)
    stored_names = {entry.name for entry in (path / RUNS_DIRECTORY).glob("*/")}
    if unused_runs := stored_names - {run.name for run in runs}:
        _logger.info(
            "%d earlier runs are not in this sweep: they are kept, but not used", len(unused_runs)
        )
    return CampaignFolder(path, runs)
