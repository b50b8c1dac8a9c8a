"""Campaigns on this machine, with real processes and real kills."""

import signal
import subprocess

import psutil

from helpers.campaigns import (
    SIMKIT,
    SPECIAL_CHARACTERS,
    TINY,
    add_observer,
    wait_until,
    write_config,
)
from simkit.runs import RunFolder
from simkit.runs.campaign import CampaignFolder, run_campaign

FAILING_OBSERVER = """
import os
def f(frame):
    beads = len(frame.rings[0])
    if beads == 11 and not os.path.exists(__file__ + ".fixed"):
        raise KeyError("[bold]eleven\\x1b[2J")
    if beads == 12 and not os.path.exists(__file__ + ".fixed"):
        os.kill(os.getpid(), 9)
    print("no newline", end="")
    return {"beads": beads}
"""


def start_campaign_process(config, directory, workers):
    command = [*SIMKIT, "campaign", "run", config, "-o", directory, f"--workers={workers}"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def get_finished_file_times(directory):
    """Map each finished run's name to the modification times of its files."""
    if not (directory / "campaign.json").exists():
        return {}
    campaign = CampaignFolder(directory)
    return {
        run.name: {
            file: file.stat().st_mtime_ns
            for file in campaign.get_run_directory(run).rglob("[!.]*.*")
        }
        for run in campaign.runs
        if campaign.read_recorded_status(run)["state"] == "finished"
    }


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_resume_after_three_kills_with_two_concurrent_commands(tmp_path):
    sweep = {"replicas": 10, "system.separation": [1, 2, 3, 4]}
    tables = add_observer(tmp_path, "import time\nf = lambda frame: time.sleep(0.04) or {'a': 1}")
    config, directory = (
        write_config(tmp_path / "c.toml", tables | {"sweep": sweep}),
        tmp_path / SPECIAL_CHARACTERS,
    )
    earlier_files = {}
    for _ in range(3):
        with start_campaign_process(config, directory, 2) as process:
            wait_until(
                lambda earlier_files=earlier_files: (
                    len(get_finished_file_times(directory)) > len(earlier_files) + 1
                )
            )
            workers = psutil.Process(process.pid).children(recursive=True)
            process.kill()
        assert len(workers) >= 2
        wait_until(lambda workers=workers: not any(map(is_alive, workers)), 20)
        assert earlier_files.items() < get_finished_file_times(directory).items()
        earlier_files = get_finished_file_times(directory)
    assert len(earlier_files) < 40

    attempts = {log: log.read_text().count("running") for log in directory.glob("attempts/*.log")}
    for process in [start_campaign_process(config, directory, 1) for _ in range(2)]:
        assert "40 runs: 40 finished" in process.communicate(timeout=240)[0]
        assert process.returncode == 0
    assert earlier_files.items() < get_finished_file_times(directory).items()
    campaign = CampaignFolder(directory)
    for run in campaign.runs:
        new_attempts = campaign.get_log_path(run).read_text().count("running") - attempts.get(
            campaign.get_log_path(run), 0
        )
        assert new_attempts == (run.name not in earlier_files)
    steps = campaign.table("shape").groupby("run")["step"].agg(tuple)
    assert steps.tolist() == [(0, 0, 100, 100, 200, 200)] * 40


def test_failures_are_isolated_and_retried(cli, tmp_path):
    tables = add_observer(tmp_path, FAILING_OBSERVER) | {
        "sweep": {"system.beads": [10, 11, 12, 13]}
    }
    config, directory = write_config(tmp_path / "c.toml", tables), tmp_path / "out"
    outcome = cli("campaign", "run", config, "-o", directory, "--workers", 1)
    assert outcome.code == 1
    assert "2 of the runs did not finish" in outcome.err
    status = cli("campaign", "status", directory).out
    assert "4 runs: 2 finished, 2 failed" in status
    assert any("beads = 11" in line and "[bold]eleven" in line for line in status.splitlines())
    assert any("beads = 12" in line and "signal 9" in line for line in status.splitlines())
    assert "\x1b" not in cli("campaign", "status", directory, "--runs").out

    earlier_files = get_finished_file_times(directory)
    (tmp_path / "custom.py.fixed").touch()
    outcome = cli(
        "campaign", "run", config, "-o", directory, "--workers=1", "--set=sweep.replicas=2"
    )
    assert (outcome.code, outcome.out) == (0, f"{directory}: 8 runs: 8 finished\n")
    assert "6 of the 8 runs are still to do" in outcome.err
    assert "warning: resuming from the last good frame" in outcome.err
    assert earlier_files.items() < get_finished_file_times(directory).items()


def test_sigint_checkpoints_and_watch_shows_progress(cli, tmp_path):
    endless_tables = TINY | {"stages": {"production": 10**12}, "sweep": {"replicas": 2}}
    config = write_config(tmp_path / "c.toml", endless_tables | {"observe": {"threading": 5000}})
    with start_campaign_process(config, directory := tmp_path / "out", 1) as process:
        try:
            wait_until(lambda: any(directory.glob("runs/*/tables/threading/part*")))
            campaign = CampaignFolder(directory)
            wait_until(lambda: campaign.status()["speed"].notna().any())
            views = [
                cli("watch", path).out
                for path in (directory, campaign.get_run_directory(campaign.runs[0]))
            ]
        finally:
            process.send_signal(signal.SIGINT)
        assert "the same command resumes" in process.communicate(timeout=60)[0]
    assert "1 waiting, 1 running" in views[0]
    assert " left" in views[0]
    assert all(word in views[1] for word in ("steps/s", "time left", "checks passed"))
    assert campaign.status()["state"].tolist() == ["stopped", "waiting"]
    stopped = RunFolder(campaign.get_run_directory(campaign.runs[0]))
    assert stopped.last_frame.step == stopped.status["step"] > 0


def test_status_reports_build_failure(tmp_path):
    knots = {"system": {"kind": "knot", "beads": 20}, "sweep": {"system.knot": ["3_1", "0_1"]}}
    status = run_campaign(
        TINY | knots | {"engine": "openmm"}, tmp_path, {"jobs.workers": 1}
    ).status()
    assert status["state"].tolist() == ["failed", "finished"]
    assert "3_1" in status["cause"][0]
