"""Reading a campaign directory: its planned runs, their progress, and their tables together.

The manifest lists only what is planned. Progress is read from the run directories, so no kill can
make the two inconsistent.
"""

import json
import math
import subprocess
import time
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simkit.errors import SimkitError, SimkitWarning
from simkit.files import check_format_version
from simkit.step_schedule import StepSchedule
from simkit.storage.layout import (
    ATTEMPTS_DIRECTORY,
    CHECKPOINT_FILE,
    MANIFEST_FILE,
    RECORD_FILE,
    RUNS_DIRECTORY,
    SLURM_DIRECTORY,
)
from simkit.storage.locks import PathLock
from simkit.storage.run_directory import INITIAL_STATUS, RunFolder, drop_incomplete_labels

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1
# Slurm's controller serves a whole cluster, so a live view must not query it at every refresh.
_QUEUE_CACHE_SECONDS = 30


@dataclass(frozen=True)
class PlannedRun:
    """One run of a campaign.

    Attributes:
        name: The hash of its configuration and replica, which names its directory.
        parameters: The value of each swept key.
        replica: Its index among the runs with the same parameters, from 0.
        beads: The number of beads in its system.
        config: Its configuration, with every default and the seed.
    """

    name: str
    parameters: dict[str, Any]
    replica: int
    beads: int
    config: dict[str, Any]

    @property
    def steps(self) -> int:
        """The step count of all stages together."""
        return sum(self.config["stages"].values())

    @property
    def labels(self) -> dict[str, Any]:
        """The columns that distinguish this run's rows from those of other runs."""
        return {"run": self.name, **self.parameters, "replica": self.replica}

    def __repr__(self) -> str:
        return f"PlannedRun({self.name!r}, {self.parameters}, replica={self.replica})"


def is_campaign(path: str | Path) -> bool:
    """Return whether `path` is a campaign directory."""
    return Path(path, MANIFEST_FILE).is_file()


def list_observed_steps(config: dict[str, Any], observer: str, last_step: int) -> Sequence[int]:
    """List the steps up to `last_step` at which `observer` ran, even if it produced no row."""
    schedule = StepSchedule.from_request(observer, config["observe"][observer])
    # A plug-in has no stages.
    first = sum(steps for name, steps in config.get("stages", {}).items() if name != "production")
    return schedule.list_steps(first, last_step)


def format_parameters(parameters: dict[str, Any]) -> str:
    """Format `parameters` briefly, using the last component of each key if those are unique."""
    suffixes = [key.rpartition(".")[2] for key in parameters]
    names = suffixes if len(set(suffixes)) == len(suffixes) else list(parameters)
    return ", ".join(
        f"{name} = {value:g}" if isinstance(value, float) else f"{name} = {value}"
        for name, value in zip(names, parameters.values(), strict=True)
        if value is not None
    )


class CampaignFolder:
    """The runs of a campaign. Their states and tables are read from the disk at every call.

    Args:
        path: The campaign directory.
        runs: The runs to consider; by default, those of the latest sweep.

    Attributes:
        runs: The list of those runs, each a `PlannedRun`.

    Raises:
        SimkitError: If `path` is not a campaign directory, is damaged, or has a newer format.
    """

    def __init__(self, path: str | Path, runs: Iterable[PlannedRun] | None = None) -> None:
        self.path = Path(path)
        if runs is None:
            runs = (PlannedRun(**run) for run in read_manifest(self.path)["runs"])
        self.runs = list(runs)
        self._queue: tuple[float, set[str] | None] = -math.inf, None

    def get_run_directory(self, run: PlannedRun) -> Path:
        """Return the path of a run's directory.

        Args:
            run: One of `runs`.

        Returns:
            The path, which exists once the run has started.
        """
        return self.path / RUNS_DIRECTORY / run.name

    def get_log_path(self, run: PlannedRun) -> Path:
        """Return the path of a run's log.

        Args:
            run: One of `runs`.

        Returns:
            The path of the text file with the output of all its attempts.
        """
        return self.path / ATTEMPTS_DIRECTORY / f"{run.name}.log"

    def get_failure_path(self, run: PlannedRun) -> Path:
        """Return the path of a run's failure record, which is written even after a crash.

        Args:
            run: One of `runs`.

        Returns:
            The path of the text file with the cause. It exists if the last attempt failed.
        """
        return self.get_log_path(run).with_suffix(".failed")

    def get_job_id_path(self, run: PlannedRun) -> Path:
        """Return the path of a run's Slurm record.

        Args:
            run: One of `runs`.

        Returns:
            The path of the text file with the id of its latest job, if it had one.
        """
        return self.get_log_path(run).with_suffix(".job")

    def create_run_lock(self, run: PlannedRun) -> PathLock:
        """Create the lock that a process must acquire before it works on a run.

        Args:
            run: One of `runs`.

        Returns:
            The lock, not yet acquired.
        """
        return PathLock(self.get_log_path(run).with_suffix(".lock"))

    def read_recorded_status(self, run: PlannedRun) -> dict[str, Any]:
        """Read a run's status from its directory.

        Args:
            run: One of `runs`.

        Returns:
            The keys of `RunFolder.status`. The state is `waiting` if it has no directory yet.
        """
        status = INITIAL_STATUS | {"state": "waiting"}
        if (self.get_run_directory(run) / RECORD_FILE).exists():
            try:
                status = RunFolder(self.get_run_directory(run)).status
            except SimkitError as error:
                status |= {"state": "failed", "cause": str(error)}
        return status | {"steps": run.steps}

    def get_run_status(self, run: PlannedRun) -> dict[str, Any]:
        """Read a run's status, including what only the campaign and Slurm know.

        Args:
            run: One of `runs`.

        Returns:
            The keys of `RunFolder.status`. The state may also be `waiting` or `queued`.
        """
        status = self.read_recorded_status(run)
        if status["state"] in ("finished", "running"):
            return status
        if self._is_run_locked(run):
            return status | {"state": "running", "stage": "starting", "speed": None, "cause": None}
        job_id = _read_optional_text(self.get_job_id_path(run))
        queue = self._get_slurm_queue() if job_id else None
        if queue and job_id in queue:
            return status | {"state": "queued", "cause": None}
        if cause := _read_optional_text(self.get_failure_path(run)):
            return status | {"state": "failed", "cause": cause}
        if queue is not None and not status["cause"]:
            log_path = self.path / SLURM_DIRECTORY / f"{job_id}_0_log.out"
            cause = f"its Slurm job ended early: see {log_path}"
            return status | {"state": "interrupted", "cause": cause}
        return status

    def status(self) -> "pd.DataFrame":
        """Read the progress of every run.

        Returns:
            One row per run, with the columns `run`, each swept key, `replica`, `state`, `stage`,
            `step`, `steps`, `speed` (steps/s) and `cause`.
        """
        import pandas as pd

        rows = [run.labels | self.get_run_status(run) for run in self.runs]
        columns = [*self.runs[0].labels, "state", "stage", "step", "steps", "speed", "cause"]
        return pd.DataFrame(rows, columns=columns)

    def list_finished_runs(self) -> list[PlannedRun]:
        """List the finished runs, and warn if others are unfinished.

        Returns:
            The finished runs, in the order of `runs`.

        Raises:
            SimkitError: If no run has finished.
        """
        runs = [run for run in self.runs if self.read_recorded_status(run)["state"] == "finished"]
        if not runs:
            raise SimkitError(f"no run of the campaign {self.path} has finished yet")
        if count := len(self.runs) - len(runs):
            warning = f"{count} of the {len(self.runs)} runs are unfinished, and are left out"
            warnings.warn(f"{self.path}: {warning}", SimkitWarning, stacklevel=3)
        return runs

    def list_started_runs(self) -> list[PlannedRun]:
        """List the runs that have started.

        Returns:
            The runs that have a checkpoint, in the order of `runs`.
        """
        return [
            run for run in self.runs if (self.get_run_directory(run) / CHECKPOINT_FILE).exists()
        ]

    def table(self, name: str, unfinished: bool = False) -> "pd.DataFrame":
        """Read one table of all finished runs.

        Args:
            name: The name of the table, as in `RunFolder.tables`.
            unfinished: Whether to include the rows so far of unfinished runs.

        Returns:
            The runs' rows, after the columns `run`, each swept key and `replica`.

        Raises:
            SimkitError: If no run has finished, no run has this table, or a part is damaged.
        """
        import pandas as pd

        from simkit.columns import concatenate_tables

        runs = self.list_started_runs() if unfinished else self.list_finished_runs()
        directories = [(run, RunFolder(self.get_run_directory(run))) for run in runs]
        tables = [
            (run, directory.table(name))
            for run, directory in directories
            if name in directory.tables
        ]
        if not tables:
            names = sorted({name for _, directory in directories for name in directory.tables})
            raise SimkitError(f"{self.path} has no table {name!r}; it has {names or 'none yet'}")
        labels = pd.DataFrame([run.labels for run, _ in tables]).astype({"run": "category"})
        renamed = {name: f"{name}_observed" for name in labels}
        pieces = [table.rename(columns=renamed) for _, table in tables]
        return drop_incomplete_labels(name, concatenate_tables(pieces, labels))

    def _is_run_locked(self, run: PlannedRun) -> bool:
        try:
            return self.create_run_lock(run).is_locked()
        except OSError:  # The lock of another user or of a read-only disk cannot be tested.
            return False

    def _get_slurm_queue(self) -> set[str] | None:
        """Return the cached ids of Slurm's jobs, or None if this machine cannot query Slurm."""
        if time.monotonic() - self._queue[0] >= _QUEUE_CACHE_SECONDS:
            try:
                self._queue = time.monotonic(), read_slurm_queue()
            except SimkitError:
                self._queue = time.monotonic(), None
        return self._queue[1]

    def __repr__(self) -> str:
        return f"CampaignFolder({str(self.path)!r})"


def expand_campaign(path: str | Path) -> list[str | Path]:
    """List the directories of a campaign's finished runs; for any other path, only `path`."""
    if not is_campaign(path):
        return [path]
    campaign = CampaignFolder(path)
    return [campaign.get_run_directory(run) for run in campaign.list_finished_runs()]


def read_manifest(path: Path) -> dict[str, Any]:
    """Read campaign.json of the campaign directory `path`, and check its format version."""
    if not is_campaign(path):
        raise SimkitError(f"{path} is not a campaign directory: it has no {MANIFEST_FILE}")
    try:
        manifest = json.loads((path / MANIFEST_FILE).read_bytes())
        version = manifest["format"]
    except (ValueError, TypeError, KeyError) as error:
        raise SimkitError(f"{path / MANIFEST_FILE} is damaged: {error}") from None
    check_format_version(path, "campaign", version, FORMAT_VERSION)
    return manifest


def list_known_run_names(path: Path) -> set[str]:
    """List the runs that the campaign in `path` plans or has started; none if it is no campaign."""
    if not is_campaign(path):
        return set()
    planned = {run["name"] for run in read_manifest(path)["runs"]}
    return planned | {entry.name for entry in path.glob(f"{RUNS_DIRECTORY}/*/")}


def read_slurm_queue() -> set[str]:
    """Query the ids of the jobs that Slurm has pending or running."""
    command = ["squeue", "--noheader", "--array", "--all", "--format=%i"]
    try:
        result = subprocess.run(command, capture_output=True, text=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SimkitError(f"cannot ask Slurm for its jobs: {error}") from None
    if result.returncode:
        raise SimkitError(f"cannot ask Slurm for its jobs: {result.stderr.strip()}")
    return set(result.stdout.split())


def _read_optional_text(path: Path) -> str | None:
    try:
        return path.read_text("utf-8")
    except FileNotFoundError:
        return None
