"""Pooled replicas, compared with the same statistics computed run by run."""

import shutil

import numpy as np
import pandas as pd
import pytest

from simkit.errors import SimkitError
from simkit.observers.averaging.points import group_by_point
from simkit.observers.dynamics import recorded_history, threading_dynamics
from simkit.observers.dynamics.settings import DynamicsSettings
from simkit.runs.campaign import CampaignFolder
from simkit.runs.campaign.results.records import read_records
from simkit.runs.campaign.results.summary import summarise_records
from simkit.runs.campaign.results.umbrella import collect_pair_samples
from simkit.storage.checkpoint import RunCheckpoint


@pytest.fixture
def truncated_campaign(finished_campaign, tmp_path):
    """Move run 1's checkpoint to its fifth threading step, so that later rows are uncommitted."""
    campaign = CampaignFolder(shutil.copytree(finished_campaign.path, tmp_path / "copy"))
    path = campaign.get_run_directory(campaign.runs[1]) / "checkpoint.npz"
    checkpoint = RunCheckpoint.load(path)
    checkpoint.frame.step = 30_000
    checkpoint.save(path)
    return campaign


def test_unfinished_replica_is_weighted_by_frame_count(truncated_campaign):
    records = read_records(truncated_campaign, group_by_point(truncated_campaign.runs)[0])
    shape = truncated_campaign.table("shape").query("`system.separation` == 0")
    shape = shape[(shape["replica"] == 0) | (shape["step"] <= 30_000)]
    a, b = shape.groupby("replica")["rg"].mean()
    summary = summarise_records(records, DynamicsSettings())["summary"].set_index("quantity")
    assert summary.loc["mean_rg", "value"] == pytest.approx((25 * a + 9 * b) / 34)
    assert summary.loc["mean_rg", "error"] == pytest.approx(2 * 25 * 9 / 34**2 * abs(a - b))
    assert len(collect_pair_samples(records)) == 25


def test_report_command_and_function_give_equal_tables(cli, finished_campaign, tmp_path):
    options = {"bridge": 1, "min_depth": 1}
    flags = "--bridge", 1, "--min-depth", 1, "--no-bead-motion"
    outcome = cli("dynamics", finished_campaign.path, "-o", tmp_path, *flags)
    assert outcome.code == 0, outcome.err
    assert "separation = 0: 2 replicas of " in outcome.out
    runs = group_by_point(finished_campaign.runs)[0]
    histories = [recorded_history(finished_campaign.get_run_directory(run)) for run in runs]
    expected = threading_dynamics(histories, **options)
    assert len(expected["events"])
    reported = summarise_records(read_records(finished_campaign, runs), DynamicsSettings(**options))
    for name in ("correlation", "survival", "distributions", "g3", "summary"):
        numbers = expected[name].select_dtypes("number").astype(float)
        written = pd.read_csv(tmp_path / f"{name}.csv").query("`system.separation` == 0")
        for table in (written, reported[name][: len(numbers)]):
            np.testing.assert_allclose(table[list(numbers)].astype(float), numbers, atol=1e-12)
    series = pd.read_csv(tmp_path / "series.csv")
    assert set(series["run"]) == {run.name for run in finished_campaign.runs}
    assert cli("report", tmp_path, "-o", tmp_path / "page.html").code == 0
    assert "standard errors are from replicas" in (tmp_path / "page.html").read_text()


def test_error_names_damaged_table_part(truncated_campaign):
    part = next(
        truncated_campaign.get_run_directory(truncated_campaign.runs[0]).glob("tables/shape/*")
    )
    part.write_bytes(part.read_bytes()[:100])
    with pytest.raises(SimkitError, match=f"{part.name} is damaged"):
        read_records(truncated_campaign, truncated_campaign.runs[:1])
