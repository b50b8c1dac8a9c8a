"""Reading a campaign: its status, its tables, and its runs as the input of other commands."""

import json
import re
import shutil

import pandas as pd
import pytest

from helpers.campaigns import SMALL, write_config
from simkit.errors import SimkitError, SimkitWarning
from simkit.ml.threading.dataset import read_dataset
from simkit.runs import RunFolder, run
from simkit.runs.campaign import CampaignFolder, estimate_campaign, run_campaign


@pytest.fixture
def campaign_copy(finished_campaign, tmp_path):
    return CampaignFolder(shutil.copytree(finished_campaign.path, tmp_path / "copy"))


def test_table_joins_runs_with_parameter_columns(finished_campaign):
    table = finished_campaign.table("shape")
    assert list(table)[:5] == ["run", "system.separation", "replica", "frame", "step"]
    for planned in finished_campaign.runs:
        run_directory = RunFolder(finished_campaign.get_run_directory(planned))
        rows = table[table["run"] == planned.name].reset_index(drop=True)
        pd.testing.assert_frame_equal(rows.iloc[:, 3:], run_directory.table("shape"))
        assert set(rows["system.separation"]) == {run_directory.config["system"]["separation"]}
    assert table.groupby("run")["rg"].last().nunique() == 4
    with pytest.raises(SimkitError, match=r"no table 'knots'; it has .*'shape'"):
        finished_campaign.table("knots")


def test_stored_config_reproduces_run(finished_campaign, tmp_path):
    directory = RunFolder(finished_campaign.get_run_directory(finished_campaign.runs[0]))
    repeated = run(directory.path / "config.toml", tmp_path / "again", threads=1)
    pd.testing.assert_frame_equal(repeated.table("shape"), directory.table("shape"))


def test_commands_accept_campaign_directory(cli, finished_campaign, tmp_path):
    assert (
        cli("dataset", finished_campaign.path, "-o", tmp_path / "d.npz", "--frames", "::2").code
        == 0
    )
    pairs = read_dataset(tmp_path / "d.npz").table
    assert pairs["file"].nunique() == 4
    assert (
        pairs["threaded"].sum()
        == len(finished_campaign.table("threading").groupby(["run", "step"]))
        > 0
    )
    assert cli("writhe", finished_campaign.path, "--frames=-1", "-o", tmp_path / "w.csv").code == 0
    assert len(pd.read_csv(tmp_path / "w.csv")) == 8
    assert (
        cli("campaign", "table", finished_campaign.path, "shape", "-o", tmp_path / "s.csv").code
        == 0
    )
    assert len(pd.read_csv(tmp_path / "s.csv")) == 4 * 25 * 2


def test_table_skips_unfinished_runs_with_warning(cli, campaign_copy):
    status = campaign_copy.get_run_directory(campaign_copy.runs[0]) / "status.json"
    status.write_text(json.dumps(json.loads(status.read_text()) | {"state": "running"}))
    shutil.rmtree(campaign_copy.get_run_directory(campaign_copy.runs[1]))
    (campaign_copy.get_run_directory(campaign_copy.runs[2]) / "status.json").write_text("{")
    assert campaign_copy.status()["state"].tolist() == [
        "interrupted",
        "waiting",
        "failed",
        "finished",
    ]
    assert "status.json is damaged" in cli("campaign", "status", campaign_copy.path).out
    with pytest.warns(SimkitWarning, match="3 of the 4 runs are unfinished"):
        assert campaign_copy.table("shape")["run"].nunique() == 1
    assert campaign_copy.table("shape", unfinished=True)["run"].nunique() == 3


def test_narrower_sweep_excludes_earlier_runs(campaign_copy):
    narrow_campaign = run_campaign(SMALL, campaign_copy.path, {"sweep.replicas": 1})
    assert set(CampaignFolder(campaign_copy.path).table("shape")["replica"]) == {0}
    assert len(narrow_campaign.runs) == 2
    assert set(campaign_copy.status()["state"]) == {"finished"}


def test_estimate_counts_only_unfinished_runs(finished_campaign):
    estimate = estimate_campaign(SMALL, finished_campaign.path, {"sweep.replicas": 3})
    assert (estimate["cpu_hours"] > 0).tolist() == [False, False, True] * 2
    files = finished_campaign.get_run_directory(finished_campaign.runs[0]).rglob("*.*")
    assert 1 / 3 < estimate["bytes"].max() / sum(file.stat().st_size for file in files) < 3


def test_rejects_non_campaign_directories(cli, campaign_copy, tmp_path):
    config = write_config(tmp_path / "c.toml", SMALL)
    assert "contains other files" in cli("campaign", "run", config, "-o", tmp_path).err
    assert "it is a file" in cli("campaign", "run", config, "-o", config).err
    assert "not a campaign directory" in cli("campaign", "status", tmp_path).err
    (campaign_copy.path / "campaign.json").write_text('{"format": 99}')
    assert "upgrade simkit" in cli("campaign", "status", campaign_copy.path).err
    assert "upgrade simkit" in cli("campaign", "run", config, "-o", campaign_copy.path).err


def test_report_means_match_tables(cli, finished_campaign, tmp_path):
    assert cli("report", finished_campaign.path, "-o", tmp_path / "r.html").code == 0
    page = (tmp_path / "r.html").read_text()
    assert "effective potential (k_B T) against distance" in page
    counts = finished_campaign.table("threading").groupby("system.separation").size()
    assert len(counts)
    for separation, count in counts.items():
        cells = rf"<td>{separation:g}</td><td>2</td><td>[^<]*</td><td>(\d+)\.(\d+)"
        whole, decimals = re.search(cells, page).groups()
        assert f"{whole}.{decimals}" == f"{count / (2 * 13 * 2):.{len(decimals)}f}"
