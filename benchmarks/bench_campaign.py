"""Campaigns, through the command line. Wall times need a quiet machine with two cores.

python benchmarks/bench_campaign.py [workers] [status]

workers: 40 runs with one worker and with two, start-up included; about a minute.
status: `simkit campaign status` on 640 finished runs.
"""

import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from simkit.runs.campaign import CampaignFolder

CONFIG = """
seed = 1
system = {kind = "pair", beads = 100}
stages = {equilibration = 10_000, production = 40_000}
observe = {threading = 10_000, shape = 10_000}
sweep = {replicas = 1, system.separation = {from = 0, to = 25, count = 40}}
"""
ZERO_STEP_OPTIONS = ("--set=stages.equilibration=0", "--set=stages.production=0")


def time_command(*arguments: object) -> tuple[float, float, str]:
    """Run a campaign command; return its wall time, total CPU time and last output line."""
    command = [sys.executable, "-m", "simkit", "campaign", *map(str, arguments)]
    start, before = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    cpu_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return time.perf_counter() - start, cpu_seconds, output.splitlines()[-1]


def benchmark_workers(config: Path, scratch_directory: Path) -> None:
    print("estimate:", time_command("run", config, "-o", scratch_directory / "1", "--dry-run")[2])
    wall_times = []
    for count in (1, 2):
        wall_seconds, cpu_seconds, _ = time_command(
            "run", config, "-o", scratch_directory / str(count), "--workers", count
        )
        print(
            f"{count} worker(s): {wall_seconds:.1f} s, {cpu_seconds:.1f} s of CPU "
            f"({cpu_seconds / 3600:.2g} hours)"
        )
        wall_times.append(wall_seconds)
    print(f"two workers are {wall_times[0] / wall_times[1]:.2f} times as fast as one")


def benchmark_status(config: Path, scratch_directory: Path) -> None:
    """Time the status of 640 run directories, which are copies of one real run."""
    from simkit.runs.campaign.launch import record_plan
    from simkit.runs.campaign.plan import plan_campaign

    (scratch_directory / "640").mkdir()
    campaign = record_plan(plan_campaign(config, {"sweep.replicas": 16}), scratch_directory / "640")
    template = CampaignFolder(scratch_directory / "warm")
    for run in campaign.runs:
        shutil.copytree(
            template.get_run_directory(template.runs[0]), campaign.get_run_directory(run)
        )
    wall_seconds, cpu_seconds, output = min(time_command("status", campaign.path) for _ in range(3))
    print(
        f"status of{output.removeprefix(f'{campaign.path}:')}: "
        f"{wall_seconds:.2f} s, {cpu_seconds:.2f} s of CPU"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary)
        (file := directory / "campaign.toml").write_text(CONFIG)
        # This compiles the kernels, if they are not in the cache yet.
        time_command(
            "run",
            file,
            "-o",
            directory / "warm",
            *ZERO_STEP_OPTIONS,
            "--set=sweep.system.separation=[0, 1]",
        )
        benchmarks = {"workers": benchmark_workers, "status": benchmark_status}
        for name in sys.argv[1:] or benchmarks:
            benchmarks[name](file, directory)
