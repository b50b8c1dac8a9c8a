"""Tests of the report page and the live view for each kind of input."""

import json
import re
import shutil

import numpy as np
import pytest
from markupsafe import escape

import simkit
from helpers.campaigns import ROOT, SMALL, SPECIAL_CHARACTERS
from helpers.trajectory_files import make_circle, make_rod
from simkit.io.lammps_write import write_data
from simkit.observers.analysis import FrameSelection
from simkit.report.history_page import build_history_page
from simkit.report.live import LiveView
from simkit.report.scene import build_scene
from simkit.report.sections import ReportOptions
from simkit.runs import run
from simkit.runs.campaign import run_campaign
from simkit.storage.checkpoint import RunCheckpoint

ALL_SECTIONS = [
    "Summary",
    "Relaxation and motion",
    "Time series",
    "Distributions",
    "Threading network",
    "Knot census",
]


def run_report(cli, tmp_path, *arguments):
    outcome = cli("report", *arguments, "-o", tmp_path / "r.html")
    assert outcome.code == 0, outcome.err
    assert "warning" not in outcome.err
    return (tmp_path / "r.html").read_text().partition("<footer>")[0]


def get_section_titles(page):
    return re.findall("<h2>(.*)</h2>", page)[1:]


def get_fact(page, name):
    return re.search(f"<dt>{name}</dt><dd>(.*)</dd>", page)[1]


def test_run_report(cli, pair_run, tmp_path):
    page = run_report(cli, tmp_path, pair_run.path)
    assert get_section_titles(page) == [*ALL_SECTIONS, "Configuration"]
    assert get_fact(page, "threadings per ring") == f"{len(pair_run.table('threading')) / 26:.3g}"
    assert get_fact(page, "threading relaxation time").startswith("not reached")
    assert "deep means at least 3 bonds" in page
    assert f"<h1>{escape(SPECIAL_CHARACTERS)}</h1>" in page
    assert "<b>" not in page
    for alt_text in ("mean writhe against time (τ)", "temperature (ε/k_B) against time (τ)"):
        assert f'alt="{alt_text}"' in page


def test_frames_option_selects_recorded_observations(cli, pair_run, tmp_path):
    page = run_report(cli, tmp_path, pair_run.path, "--frames", "3::2")
    assert get_fact(page, "frames analysed") == "5"
    assert "frames 3::2" in page


def test_trajectory_and_dynamics_tables_give_same_page(cli, dipping_file, tmp_path):
    assert cli("dynamics", dipping_file, "-o", tmp_path / "tables").code == 0
    direct, saved = (
        run_report(cli, tmp_path, source) for source in (dipping_file, tmp_path / "tables")
    )
    assert get_section_titles(direct) == get_section_titles(saved) == ALL_SECTIONS
    assert re.findall("<dd>.*|alt=.*|<option>.*", direct) == re.findall(
        "<dd>.*|alt=.*|<option>.*", saved
    )
    assert "<option>frame 33</option>" in direct
    assert "against time (frames)" in direct
    assert "σ" not in direct


def test_blend_is_reported_by_species_with_stored_settings(cli, tmp_path):
    ring, rod = make_circle(36, 5.0), make_rod(20, (0.3, 0.2, -6))
    files = [tmp_path / f"{k}.data" for k in range(3)]
    for k, file in enumerate(files):
        write_data(file, simkit.Frame([ring * (1 + k / 50)], linear=[np.add(rod, [0, 0, k])]))
    assert cli("dynamics", *files, "--min-depth", 5, "-o", tmp_path / "tables").code == 0
    page = run_report(cli, tmp_path, tmp_path / "tables")
    assert get_fact(page, "threadings per ring, linear through ring") == "1"
    assert get_fact(page, "threadings per ring, ring through ring") == "0"
    assert get_fact(page, "deep threadings per ring, linear through ring").startswith("0.67 ± ")
    assert "deep means at least 5 bonds" in page


def test_mismatched_frames_are_omitted(cli, dipping_file, tmp_path):
    frames = shutil.copy(dipping_file, tmp_path / "frames.npy")
    assert cli("dynamics", frames, "-o", tmp_path / "tables", "--parquet").code == 0
    np.save(frames, np.load(frames)[::-1][3:])
    page = run_report(cli, tmp_path, tmp_path / "tables")
    assert "are not those of the tables" in page
    assert get_section_titles(page) == ALL_SECTIONS[:-1]
    assert "<option>frame 33" in run_report(cli, tmp_path, tmp_path / "tables", dipping_file)


def test_census_and_view_span_all_files(dipping_file, tmp_path):
    files = [tmp_path / f"{k}.npy" for k in range(3)]
    for file, frames in zip(
        files, np.load(dipping_file)[5:11].reshape(3, 2, 2, -1, 3), strict=True
    ):
        np.save(file, frames)
    page = build_history_page(FrameSelection(files), ReportOptions())
    assert page.scenes[0].title == "frame 5"
    census = next(section for section in page.sections if section.title == "Knot census")
    assert [text.get_text() for text in census.figures[0].axes[0].texts] == ["12"]


def test_stale_tables_are_omitted(cli, dipping_file, pair_run, tmp_path):
    ignore = shutil.ignore_patterns("shape", "trajectory")
    stripped_run = shutil.copytree(pair_run.path, tmp_path / "bare", ignore=ignore)
    checkpoint = RunCheckpoint.load(stripped_run / "checkpoint.npz")
    del checkpoint.manifest.parts["tables/shape"], checkpoint.manifest.parts["trajectory"]
    checkpoint.save(stripped_run / "checkpoint.npz")
    assert cli("dynamics", dipping_file, "-o", tmp_path / "tables").code == 0
    assert cli("dynamics", stripped_run, "-o", tmp_path / "tables").code == 0
    assert not (tmp_path / "tables" / "g3.csv").exists()
    assert "g_3" not in run_report(cli, tmp_path, tmp_path / "tables")


def test_frame_without_threadings(cli, dipping_file, tmp_path):
    page = run_report(cli, tmp_path, dipping_file, "--frames", 0)
    assert "No ring is threaded" in page
    assert get_section_titles(page) == ["Summary", "Distributions", "Knot census"]


def test_campaign_with_failed_run_and_special_characters(cli, tmp_path):
    special_name = "<i>$a_$^.data"
    shutil.copy(ROOT / "examples" / "catenane.data", tmp_path / special_name)
    cases = [{"model.timestep": 0.005}, {"model.timestep": 0.01}, {"model.timestep": 0.5}]
    config = {
        "system": {"kind": "data"},
        "stages": {"production": 300},
        "observe": {"threading": 100, "knots": 100},
        "sweep": {"system.file": [str(tmp_path / special_name)], "cases": cases},
    }
    campaign = run_campaign(config, tmp_path / "c", {"jobs.workers": 1})
    page = run_report(cli, tmp_path, campaign.path)
    assert (get_fact(page, "finished"), get_fact(page, "failed")) == ("2", "1")
    assert escape(campaign.status()["cause"][2]) in page
    assert escape(special_name) in page
    assert "every frame that the runs examined" in page
    assert "<i>" not in page


def test_scene_is_truncated_at_max_bytes():
    frame = simkit.load(ROOT / "examples" / "catenane.data")[0]
    assert [build_scene("", frame, max_bytes=size).packed_count for size in (100, 10**6)] == [1, 2]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["-o", "r.csv"], "must end in .html"),
        (["-o", "no/r.html"], "does not exist"),
        (["--view", 40], "40 frames"),
    ],
)
def test_invalid_option_gives_one_line_error(
    cli, dipping_file, tmp_path, monkeypatch, options, cause
):
    monkeypatch.chdir(tmp_path)
    outcome = cli("report", dipping_file, *options)
    assert outcome.code == 1
    assert cause in outcome.err.splitlines()[-1]
    assert not any(tmp_path.iterdir())


def test_live_view_shows_last_frame(cli, pair_run):
    view, rows = cli("watch", pair_run.path).out, pair_run.table("threading")
    last = rows[rows["step"] == 800]
    assert "800 of 800 (100%)" in view
    assert f"{len(last) / 2:.3g} per ring at step 800" in view
    assert f"{last['depth'].mean():.1f} bonds on average" in view
    assert "checks passed" in view
    assert "not a run directory" in cli("watch", pair_run.path.parent).err


def test_heartbeat_marks_run_with_hidden_lock_as_running(tmp_path):
    directory = run(
        {"system": SMALL["system"] | {"separation": 1}, "stages": {"equilibration": 10}}, tmp_path
    )
    view, states = LiveView(tmp_path), []
    for updated in (1, 1, 2, 2):
        status = directory.status | {"state": "running", "updated": updated}
        (tmp_path / "status.json").write_text(json.dumps(status))
        states.append(str(list(view.render_view().columns[1].cells)[1]).partition(":")[0])
    assert states == ["interrupted", "interrupted", "running", "running"]


def test_tables_without_settings_or_species(cli, dipping_file, tmp_path):
    # The first release wrote these five tables, with no errors but that of `survival`.
    (directory := tmp_path / "tables").mkdir()
    observed = simkit.analyse(dipping_file, simkit.HistoryObserver())
    tables = observed | simkit.threading_dynamics(observed, min_depth=0)
    for name in ("series", "survival", "distributions", "g3", "threading"):
        added = ["species", "deep_threadings", *["error"] * (name != "survival")]
        tables[name].drop(columns=added, errors="ignore").to_csv(
            directory / f"{name}.csv", index=False
        )
    page = run_report(cli, tmp_path, directory)
    assert get_section_titles(page) == ALL_SECTIONS[1:]
    assert "threadings per ring against time" in page
    assert "settings of this analysis were not stored" in page
