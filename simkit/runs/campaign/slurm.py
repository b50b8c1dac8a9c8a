"""Runs as Slurm job arrays, through submitit. A job that nears its time limit is requeued."""

import logging
import re
import shlex
import shutil
import signal
import sys
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simkit.errors import SimkitError
from simkit.extras import require_extra
from simkit.files import write_atomically
from simkit.runs.campaign.precompile import find_required_kernels, precompile_kernels
from simkit.runs.campaign.processes import record_failure, run_locally
from simkit.runs.campaign.settings import JobSettings
from simkit.signals import stop_on_signals
from simkit.storage.campaign_directory import (
    SLURM_DIRECTORY,
    CampaignFolder,
    PlannedRun,
    read_slurm_queue,
)

# Slurm's default MaxArraySize is 1001.
_MAX_ARRAY_SIZE = 1000
_WARNING_SECONDS = 120
# Only a job that has made progress is requeued, so the limit can be arbitrarily high.
_MAX_REQUEUE_COUNT = 10**6
_logger = logging.getLogger("simkit")


@dataclass
class SlurmJob:
    """The job of one run. It is the batch script's only process, and starts any MPI ranks."""

    path: Path
    run: PlannedRun
    jobs: JobSettings

    def __call__(self) -> None:
        campaign = CampaignFolder(self.path, [self.run])
        stop, time_limit_near = threading.Event(), threading.Event()

        def stop_for_requeue(*_: Any) -> None:
            time_limit_near.set()
            stop.set()

        # submitit's handler requeues at once, so it must wait until the checkpoint is written.
        requeue_handler = signal.signal(signal.SIGUSR2, stop_for_requeue)
        initial_step = campaign.read_recorded_status(self.run)["step"]
        with stop_on_signals(stop):
            run_locally(campaign, [self.run], self.jobs, stop)
        status = campaign.read_recorded_status(self.run)
        if time_limit_near.is_set() and status["state"] not in ("finished", "failed"):
            if status["step"] > initial_step and callable(requeue_handler):
                requeue_handler(signal.SIGUSR2, None)
            record_failure(campaign, self.run, "no step was completed in time: raise jobs.minutes")
        if status["state"] != "finished":  # Report the failure in Slurm's accounting and mail.
            raise SimkitError(campaign.get_run_status(self.run)["cause"] or "the run was stopped")

    def checkpoint(self) -> Any:
        """Return the job for submitit to requeue. It resumes from the run directory."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


def check_slurm(path: Path) -> None:
    """Raise `SimkitError` if jobs for `path` cannot be submitted, before anything is written."""
    require_extra("cluster", "submitit")
    if not (shutil.which("sbatch") and shutil.which("srun")):
        raise SimkitError(
            'Slurm\'s sbatch and srun are not installed: set jobs.scheduler = "local"'
        )
    if special_character := re.search(r"[%\\\x00-\x1f]", str(path.absolute())):
        raise SimkitError(
            f"Slurm interprets {special_character[0]!r} in the path {str(path)!r}: "
            "choose another directory"
        )


def submit_jobs(campaign: CampaignFolder, runs: list[PlannedRun], jobs: JobSettings) -> None:
    """Submit the runs that are neither running nor queued, without waiting for them."""
    import submitit

    read_slurm_queue()  # Fail if Slurm does not answer: queued runs would be submitted twice.
    runs = [
        run for run in runs if campaign.get_run_status(run)["state"] not in ("queued", "running")
    ]
    if not runs:
        return
    precompile_kernels(find_required_kernels(runs))
    for run in runs:
        campaign.get_failure_path(run).unlink(missing_ok=True)
    path = campaign.path.absolute()
    python = f"exec {shlex.quote(sys.executable)} -P"
    executor = submitit.SlurmExecutor(path / SLURM_DIRECTORY, _MAX_REQUEUE_COUNT, python=python)
    executor.update_parameters(**_build_slurm_parameters(jobs))
    for start in range(0, len(runs), _MAX_ARRAY_SIZE):
        array = runs[start : start + _MAX_ARRAY_SIZE]
        try:
            submitted = executor.submit_array([SlurmJob(path, run, jobs) for run in array])
        except submitit.core.utils.FailedJobError as error:
            raise SimkitError(f"Slurm refused the jobs: {error}") from None
        for run, job in zip(array, submitted, strict=True):
            with write_atomically(campaign.get_job_id_path(run)) as temporary_path:
                temporary_path.write_text(job.job_id)
        _logger.info("submitted %d runs as Slurm job %s", len(array), job.job_id.partition("_")[0])


def _build_slurm_parameters(jobs: JobSettings) -> dict[str, Any]:
    warning_seconds = min(_WARNING_SECONDS, 10 * jobs.minutes)
    return {
        "job_name": "simkit",
        "time": jobs.minutes,
        "partition": jobs.partition,
        "account": jobs.account,
        "nodes": jobs.nodes,
        "ntasks_per_node": jobs.ranks // jobs.nodes,
        "cpus_per_task": jobs.threads,
        "gres": "gpu:1" if jobs.gpu else None,
        "mem": jobs.memory_gb and f"{round(1024 * jobs.memory_gb)}M",
        "array_parallelism": jobs.workers or _MAX_ARRAY_SIZE,
        "wckey": None,
        "setup": jobs.setup,
        "stderr_to_stdout": True,
        "use_srun": False,
        "additional_parameters": {
            "requeue": True,
            **jobs.sbatch,
            "signal": f"B:USR2@{warning_seconds}",
        },
    }
