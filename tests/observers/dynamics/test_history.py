import json

import numpy as np
import pandas as pd
import pytest

from helpers.histories import format_frames, make_pattern_tables, observe_dump
from helpers.trajectory_files import format_dump, make_rod, make_scripted_pair, write_text_file
from simkit import Frame, HistoryObserver, SimkitError, analyse, threading_dynamics
from simkit.observers import resumable_analysis
from simkit.observers.dynamics import frame_table, history

pytestmark = pytest.mark.filterwarnings("error::simkit.SimkitWarning")


def list_events(events):
    return events.query("passive == 1")[["birth", "lifetime"]].to_numpy().tolist()


@pytest.mark.parametrize("is_streamed", [False, True])
def test_command_orders_files_and_drops_a_repeated_frame(cli, tmp_path, monkeypatch, is_streamed):
    if is_streamed:
        monkeypatch.setattr(frame_table, "_MAX_RESIDENT_BYTES", 0)
        monkeypatch.setattr(history, "_CHUNK_CHAINS", 6)
        monkeypatch.setattr("simkit.observers.analysis._BATCH_BEADS", 180)
        monkeypatch.setattr(resumable_analysis, "_MAX_BUFFERED_BYTES", 0)
    texts, output = format_frames(".####....###"), tmp_path / "out"
    files = [
        write_text_file(tmp_path / "a", "".join(texts[4:])),
        write_text_file(tmp_path / "b", "".join(texts[:5])),
    ]
    outcome = cli("dynamics", *files, "-o", output, "--dt", 0.5)
    assert "12 frames of 2 rings" in outcome.out
    assert "deep means at least 3 bonds" in outcome.out
    events = pd.read_csv(output / "events.csv")
    assert list_events(events) == [[50, 200], [450, 100]]
    assert events["right_censored"].tolist() == [False, True]
    assert (
        pd.read_csv(output / "areas.csv")["step"].tolist()
        == np.repeat(range(0, 1200, 100), 2).tolist()
    )
    assert cli("dynamics", *files, "-o", output, "--discard", 1e9).code == 1
    again = cli("dynamics", *files, "-o", output, "--bridge", 4, "--discard", 100)
    assert "13 frames that were finished earlier" in again.err
    assert "1 events" in again.out
    settings = json.loads((output / "settings.json").read_text())
    assert (settings["bridge"], settings["discard"], settings["min_depth"]) == (4, 100, 3)


def test_files_as_replicas(cli, tmp_path):
    files = [
        write_text_file(tmp_path / f"{k}.dump", "".join(format_frames(pattern)))
        for k, pattern in enumerate(["#...", "###."])
    ]
    outcome = cli("dynamics", *files, "--replicas", "--species", "flat=1", "-o", tmp_path / "out")
    assert "2 replicas of 4 frames" in outcome.out
    summary = pd.read_csv(tmp_path / "out" / "summary.csv", index_col=["species", "quantity"])
    row = summary.loc["ring through flat ring", "threadings_per_ring"]
    assert (row["value"], row["error"]) == pytest.approx((0.5, 0.25))


def test_frames_that_are_not_one_history_are_rejected(tmp_path):
    texts = format_frames("#.#")
    tables = observe_dump(tmp_path, [*texts, *texts])
    with pytest.raises(SimkitError, match="step goes back at frame 3"):
        threading_dynamics(tables)
    assert len(threading_dynamics(tables, clock="frame")["series"]) == 6
    other = format_dump([1.1 * ring for ring in make_scripted_pair(True)], step=200)
    with pytest.raises(SimkitError, match="two different frames"):
        threading_dynamics(observe_dump(tmp_path, [*texts, other]))


@pytest.mark.parametrize("change", ["length", "count"])
def test_changing_chains_are_rejected(change):
    rings = make_scripted_pair(True)
    later = [ring[::2] for ring in rings] if change == "length" else rings[:1]
    with pytest.raises(SimkitError, match="not one history"):
        threading_dynamics(analyse([Frame(rings), Frame(later)], HistoryObserver()))


@pytest.mark.parametrize("pattern", [".", "#", "..."])
def test_minimal_histories(cli, tmp_path, pattern):
    np.save(tmp_path / "t.npy", [make_scripted_pair(mark == "#")[1:] for mark in pattern])
    assert "0 events" in cli("dynamics", tmp_path / "t.npy", "-o", tmp_path / "out").out
    events = threading_dynamics(observe_dump(tmp_path, format_frames(pattern)))["events"]
    assert len(events) == ("#" in pattern)


def test_linear_chains_alone_have_only_motion():
    frames = [Frame([], linear=[make_rod(5, (k, 0, 0))]) for k in range(3)]
    tables = threading_dynamics(analyse(frames, HistoryObserver()))
    assert set(tables) == {"series", "g3", "summary"}
    assert tables["g3"]["g3"].tolist() == pytest.approx([0, 1, 4])


def test_shape_at_other_steps_than_threading(tmp_path):
    tables = observe_dump(tmp_path, format_frames(".##...", "id mol xu yu zu"))
    recorded = {name: tables[name].drop(columns="file") for name in ("threading", "areas", "shape")}
    recorded["areas"] = recorded["areas"].loc[lambda rows: rows["step"] % 200 == 0]
    recorded["shape"] = recorded["shape"].loc[lambda rows: rows["step"] > 0]
    result = threading_dynamics(recorded)
    assert list_events(result["events"]) == [[200, 200]]
    assert result["series"]["mean_rg"].isna().tolist() == [True, False, False]
    assert result["g3"]["lag"].tolist() == [0, 100, 200, 300, 400]


@pytest.mark.parametrize(
    "options",
    [
        {"bridge": -1},
        {"bridge": 0.5},
        {"min_depth": np.nan},
        {"dt": 0},
        {"discard": 9},
        {"segment": 1},
    ],
)
def test_invalid_option_is_named(options):
    with pytest.raises(SimkitError, match=f"`{next(iter(options))}="):
        threading_dynamics(make_pattern_tables("#.", ".."), **options)
