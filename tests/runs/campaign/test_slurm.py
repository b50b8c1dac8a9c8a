"""Campaigns on a real one-node Slurm."""

import os
import shutil
import subprocess

import pytest

from helpers.campaigns import (
    ROOT,
    SPECIAL_CHARACTERS,
    TINY,
    add_observer,
    wait_until,
    write_config,
)
from helpers.dependencies import require_dependency
from simkit.engines.openmm import find_gpu_platform
from simkit.runs import RunFolder
from simkit.runs.campaign import CampaignFolder, run_campaign
from simkit.storage.campaign_directory import read_slurm_queue

SLURM_JOBS = {"scheduler": "slurm", "minutes": 10, "memory_gb": 0.5}
# The first attempt sleeps until the time limit.
SLOW_OBSERVER = """
import os, time
def f(frame):
    time.sleep(0 if "SLURM_RESTART_COUNT" in os.environ else 2)
    return {"attempt": int(os.environ.get("SLURM_RESTART_COUNT", 0))}
"""
RANK_COUNT_OBSERVER = """
from mpi4py import MPI
f = lambda frame: {"ranks": MPI.COMM_WORLD.size}
"""


@pytest.fixture(scope="module")
def slurm_cluster():
    programs = ("slurmctld", "slurmd", "sbatch", "munged")
    is_installed = all(
        shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") for name in programs
    )
    if os.geteuid() != 0:
        pytest.skip("a private Slurm needs root")
    require_dependency(is_installed, "needs Debian's Slurm and munge: see .ci/run")
    # Slurm ends when this pipe closes, even if the tests are killed.
    command = [ROOT / "scripts" / "with_slurm.sh", "sh", "-c", "echo $SLURM_CONF; cat"]
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with (
        subprocess.Popen(command, text=True, **pipes) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        if not (configuration := server.stdout.readline().strip()):
            assert server.wait() == 77, "Slurm did not start"
            pytest.skip("this host's name is not a loopback address")
        patch.setenv("SLURM_CONF", configuration)
        yield


@pytest.fixture(scope="module")
def time_limited_campaign(slurm_cluster, tmp_path_factory):
    """Submit a job that hits its time limit. The other tests run while it sleeps."""
    directory = tmp_path_factory.mktemp("limit")
    tables = add_observer(directory, SLOW_OBSERVER, TINY | {"stages": {"production": 6000}})
    return run_campaign(tables | {"jobs": SLURM_JOBS | {"minutes": 1}}, directory / "out")


def wait_for_jobs(campaign):
    jobs = {campaign.get_job_id_path(run).read_text() for run in campaign.runs}
    wait_until(lambda: not jobs & read_slurm_queue(), 400)
    return CampaignFolder(campaign.path)


def test_array_is_submitted_once_with_quoted_options(
    time_limited_campaign, cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    comment = f"{SPECIAL_CHARACTERS}; touch made $(touch made)"
    jobs = {
        "memory_gb": 0.5,
        "minutes": 5,
        "workers": 1,
        "sbatch": {"comment": comment, "hold": True},
    }
    config = write_config(tmp_path / "c.toml", TINY | {"sweep": {"replicas": 2}, "jobs": jobs})
    command = (
        "campaign",
        "run",
        config,
        "-o",
        tmp_path / SPECIAL_CHARACTERS,
        "--scheduler",
        "slurm",
    )
    first, second = cli(*command), cli(*command)
    assert "submitted 2 runs" in first.err
    assert "submitted" not in second.err
    assert "2 queued" in first.out
    assert "2 queued" in second.out

    campaign = CampaignFolder(tmp_path / SPECIAL_CHARACTERS)
    released_job, cancelled_job = (
        campaign.get_job_id_path(run).read_text() for run in campaign.runs
    )
    assert comment in subprocess.check_output(["squeue", "-j", released_job, "-o", "%k"], text=True)
    subprocess.run(["scancel", cancelled_job], check=True)
    subprocess.run(["scontrol", "release", released_job], check=True)
    status = wait_for_jobs(campaign).status()
    assert status["state"].tolist() == ["finished", "interrupted"]
    assert "Slurm job ended early" in status["cause"][1]
    assert (campaign.path / "slurm" / f"{released_job}_0_log.out").exists()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["c.toml", SPECIAL_CHARACTERS]


def test_job_runs_on_requested_ranks(time_limited_campaign, mpirun, tmp_path):
    tables = add_observer(tmp_path, RANK_COUNT_OBSERVER) | {"jobs": SLURM_JOBS | {"ranks": 2}}
    assert (
        wait_for_jobs(run_campaign(tables, tmp_path / "out")).table("custom")["ranks"].tolist()
        == [2] * 3
    )


def test_gpu_job_fails_without_gpu(time_limited_campaign, tmp_path):
    if find_gpu_platform():
        pytest.skip("this machine has a GPU")
    jobs = SLURM_JOBS | {"gpu": True, "setup": [f"echo $SLURM_JOB_GPUS > '{tmp_path}/gpus'"]}
    status = wait_for_jobs(run_campaign(TINY | {"jobs": jobs}, tmp_path / "out")).status()
    assert (tmp_path / "gpus").read_text() == "0\n"
    assert "OpenMM finds no GPU" in status["cause"][0]


def test_submission_errors_are_one_line(slurm_cluster, cli, tmp_path):
    config = write_config(tmp_path / "c.toml", TINY | {"jobs": SLURM_JOBS | {"partition": "none"}})
    outcome = cli("campaign", "run", config, "-o", tmp_path / "out")
    assert outcome.code == 1
    assert "invalid partition" in outcome.err.splitlines()[-1]
    assert (
        "interprets '%' in the path" in cli("campaign", "run", config, "-o", tmp_path / "5%j").err
    )


def test_job_resumes_after_time_limit(time_limited_campaign):
    rows = wait_for_jobs(time_limited_campaign).table("custom")
    assert rows["step"].diff()[1:].tolist() == [100] * 60
    assert sorted(set(rows["attempt"])) == [0, 1]
    # The second attempt resumed at the step at which the first stopped.
    segments = RunFolder(
        time_limited_campaign.get_run_directory(time_limited_campaign.runs[0])
    ).record["segments"]
    assert segments[-1]["step"] == rows.loc[rows["attempt"] == 0, "step"].max()
