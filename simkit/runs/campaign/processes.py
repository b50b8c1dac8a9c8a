"""Execution of runs on this machine, in worker processes that are spawned and never forked."""

import json
import logging
import os
import shutil
import signal
import subprocess
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from simkit.errors import SimkitError, SimkitWarning
from simkit.files import write_atomically
from simkit.parallel import resolve_thread_count
from simkit.runs.campaign.precompile import find_required_kernels
from simkit.runs.campaign.settings import JobSettings
from simkit.runs.campaign.worker import REPLY_PREFIX, STOP_REQUEST, serve_requests
from simkit.storage.campaign_directory import CampaignFolder, PlannedRun

_POLL_SECONDS = 0.2
_EXIT_TIMEOUT_SECONDS = 10
_GPU_VARIABLE = "CUDA_VISIBLE_DEVICES"
# By default, every Open MPI job on a machine binds itself to the same first cores.
_NO_CORE_BINDING = dict.fromkeys(
    ("OMPI_MCA_hwloc_base_binding_policy", "PRTE_MCA_hwloc_default_binding_policy"), "none"
)


class WorkerDiedError(Exception):
    """The worker process exited without sending a reply."""


class Worker:
    """The parent's handle on one worker process, which is restarted if it has died."""

    def __init__(self, jobs: JobSettings, slot: int) -> None:
        script = f"from {serve_requests.__module__} import serve_requests; serve_requests()"
        self._command = [*build_launch_command(jobs), sys.executable, "-u", "-P", "-c", script]
        thread_variables = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
        self._environment = (
            _NO_CORE_BINDING | os.environ | dict.fromkeys(thread_variables, str(jobs.threads))
        )
        self._environment["PYTHONPATH"] = os.pathsep.join(sys.path)
        if gpus := _list_visible_gpus():
            self._environment[_GPU_VARIABLE] = gpus[slot % len(gpus)]
        self._process = self._start_process()

    def request_reply(
        self, request: dict[str, Any], on_output: Callable[[str], object]
    ) -> dict[str, Any]:
        """Send `request` and return the reply. Other output lines are passed to `on_output`."""
        if self._process.poll() is not None:
            self.close()
            self._process = self._start_process()
        self.send_request(request)
        last_error = ""
        for line in self._process.stdout or ():
            if line.startswith(REPLY_PREFIX):
                return json.loads(line.removeprefix(REPLY_PREFIX))
            on_output(line)
            if "error" in line.lower() and not last_error.startswith("error on rank"):
                last_error = line.strip()
        exit_code = self._process.wait()
        outcome = (
            f"got signal {-exit_code} ({signal.strsignal(-exit_code)})"
            if exit_code < 0
            else f"exited with {exit_code}"
        )
        raise WorkerDiedError(f"its process {outcome}: {last_error}".removesuffix(": "))

    def send_request(self, request: dict[str, Any]) -> None:
        with suppress(BrokenPipeError, ValueError):  # `request_reply` detects a dead process.
            print(json.dumps(request) + "\n", end="", file=self._process.stdin, flush=True)

    def close_input(self) -> None:
        """Close the worker's standard input, which makes it exit immediately."""
        with suppress(BrokenPipeError):
            if self._process.stdin:
                self._process.stdin.close()

    def close(self) -> None:
        self.close_input()
        with self._process as process:
            try:
                process.wait(_EXIT_TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                process.terminate()

    def _start_process(self) -> subprocess.Popen[str]:
        # A new session does not receive Ctrl-C, so every stop request comes from the parent.
        return subprocess.Popen(
            self._command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=self._environment,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )


def build_launch_command(jobs: JobSettings) -> list[str]:
    """Build the command prefix that starts `jobs.ranks` MPI ranks. It is empty for one rank."""
    if jobs.ranks == 1:
        return []
    # Prefer the Python environment's MPI, which its LAMMPS was built against.
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    program, *options = jobs.launcher
    if not (executable := shutil.which(program, path=search_path)):
        raise SimkitError(f"jobs.ranks needs the program {program}, which is not installed")
    return [executable, *options, "-n", str(jobs.ranks)]


def run_locally(
    campaign: CampaignFolder,
    runs: list[PlannedRun],
    jobs: JobSettings,
    stop: threading.Event,
    report_progress: Callable[[int], None] = lambda attempted: None,
) -> None:
    """Attempt each run once, or wait for the process that has locked it, until `stop` is set."""
    # Longest first, to balance the load; ties go by replica, so that complete sweeps finish early.
    pending = deque(sorted(runs, key=lambda run: (-run.beads * run.steps, run.replica)))
    capacity = (
        len(_list_visible_gpus())
        if jobs.gpu
        else resolve_thread_count(None) // (jobs.ranks * jobs.threads)
    )
    workers = [Worker(jobs, slot) for slot in range(min(jobs.workers or capacity or 1, len(runs)))]
    attempted: list[PlannedRun] = []
    warning_messages: dict[str, None] = {}

    def process_pending_runs(worker: Worker) -> None:
        with closing(worker):
            wait([compilation])
            while not stop.is_set():
                try:
                    run = pending.popleft()
                except IndexError:
                    return
                if (messages := _attempt_run(campaign, run, worker, jobs, stop)) is None:
                    pending.append(run)
                    stop.wait(_POLL_SECONDS)
                else:
                    attempted.append(run)
                    warning_messages.update(dict.fromkeys(messages))

    with ThreadPoolExecutor(len(workers) + 1) as pool:
        compilation = pool.submit(_precompile_in_worker, workers[0], runs)
        active = {pool.submit(process_pending_runs, worker) for worker in workers}
        try:
            while active:
                completed, active = wait(active, _POLL_SECONDS, FIRST_EXCEPTION)
                for future in completed:
                    future.result()
                for worker in workers if stop.is_set() else ():
                    worker.send_request(STOP_REQUEST)
                report_progress(len(attempted))
        except BaseException:
            stop.set()
            for worker in workers:
                worker.close_input()
            raise
    for message in warning_messages:
        warnings.warn(message, SimkitWarning, stacklevel=3)


def record_failure(campaign: CampaignFolder, run: PlannedRun, cause: str) -> None:
    with write_atomically(campaign.get_failure_path(run)) as temporary_path:
        temporary_path.write_text(cause, "utf-8", errors="replace")


def _precompile_in_worker(worker: Worker, runs: list[PlannedRun]) -> None:
    """Compile the kernels in one worker, while the other workers import their modules.

    Errors are ignored here: they recur in a run, where they are reported.
    """

    def forward_compilation_note(line: str) -> None:
        if (start := line.find("compiling")) >= 0:
            logging.getLogger("simkit").info(line[start:].strip())

    with suppress(WorkerDiedError):
        worker.request_reply({"precompile": find_required_kernels(runs)}, forward_compilation_note)


def _attempt_run(
    campaign: CampaignFolder,
    run: PlannedRun,
    worker: Worker,
    jobs: JobSettings,
    stop: threading.Event,
) -> list[str] | None:
    """Execute one run and return its warnings, or None if another process has locked it."""
    lock = campaign.create_run_lock(run)
    if not lock.acquire():
        return None
    with closing(lock):
        state = campaign.read_recorded_status(run)["state"]
        if state in ("finished", "running"):
            return [] if state == "finished" else None
        campaign.get_failure_path(run).unlink(missing_ok=True)
        if jobs.scheduler == "local":
            campaign.get_job_id_path(run).unlink(missing_ok=True)
        request = {
            "config": run.config,
            "directory": str(campaign.get_run_directory(run).absolute()),
        }
        with campaign.get_log_path(run).open("a", buffering=1, encoding="utf-8") as log:
            try:
                reply = worker.request_reply(
                    request | {"threads": jobs.threads, "gpu": jobs.gpu}, log.write
                )
            except WorkerDiedError as error:
                reply = {
                    "cause": None if stop.is_set() else f"{error}; see {log.name}",
                    "warnings": [],
                }
        if reply["cause"]:
            record_failure(campaign, run, reply["cause"])
        return reply["warnings"]


def _list_visible_gpus() -> list[str]:
    return [name for name in os.environ.get(_GPU_VARIABLE, "").split(",") if name]
