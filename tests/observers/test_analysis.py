import os
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import simkit
from helpers.trajectory_files import format_dump, make_wavy_ring, write_text_file
from simkit import SimkitError
from simkit.observers import Observer, analysis, resumable_analysis
from simkit.observers.analysis import FrameSelection, analyse
from simkit.observers.writhe import WritheObserver
from simkit.storage.tables import TableParts


def make_rings(k):
    return [make_wavy_ring(k), make_wavy_ring(k + 100, centre=(3, 3, 9))]


def format_frames(frames):
    return "".join(format_dump(make_rings(k), step=10 * k) for k in frames)


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(analysis, "_BATCH_BEADS", 100)
    return write_text_file(tmp_path / "t.dump", format_frames(range(21)))


class StepLog(list):
    """The steps observed so far; the observer raises KeyboardInterrupt at `interrupt_step`."""

    interrupt_step = None

    def __repr__(self):
        return "StepLog"


@dataclass(frozen=True)
class LoggingObserver(Observer):
    log: StepLog
    option: int = 0

    def observe(self, frame, threads=None):
        if frame.step == self.log.interrupt_step:
            raise KeyboardInterrupt
        self.log.append(frame.step)
        return WritheObserver().observe(frame, threads)


def interrupt_analysis(path, output):
    log = StepLog()
    log.interrupt_step = 120
    with pytest.raises(KeyboardInterrupt):
        resumable_analysis.analyse_to_files(
            FrameSelection([path]), LoggingObserver(log), output, threads=1
        )
    assert not output.exists()


def test_rows_labelled_and_independent_of_thread_count(path):
    serial, parallel = (
        analyse([path, path], WritheObserver(), threads=k)["writhe"] for k in (1, 2)
    )
    pd.testing.assert_frame_equal(serial, parallel)
    assert serial.columns[:4].tolist() == ["file", "frame", "step", "ring"]
    assert serial["step"].tolist() == np.repeat(range(0, 210, 10), 2).tolist() * 2
    expected = [simkit.writhe(ring) for k in range(21) for ring in make_rings(k)] * 2
    assert serial["writhe"].tolist() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("text", "expected"), [("2:9:3", [2, 5, 8]), ("-2:", [19, 20]), ("-1", [20]), (":2", [0, 1])]
)
def test_frames_option(cli, path, text, expected):
    assert cli("writhe", path, f"--frames={text}", "-o", path.parent / "w.parquet").code == 0
    assert pd.read_parquet(path.parent / "w.parquet")["frame"].unique().tolist() == expected
    assert sorted(file.name for file in path.parent.iterdir()) == ["t.dump", "w.parquet"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--frames", "a:b"], "A:B:STEP"),
        (["--frames", "::0"], "A:B:STEP"),
        (["--frames", "50:"], "no frame"),
        (["--threads", "0"], "at least 1"),
        (["-o", "out.xlsx"], ".csv or .parquet"),
        (["-o", "nowhere/out.csv"], "does not exist"),
        (["-o", "a.csv", "--areas", "./a.csv"], "two outputs"),
        (["ring.csv", "-o", "./ring.csv"], "is an input"),
        (["ring.csv", "--areas", "link.csv"], "is an input"),
    ],
)
def test_invalid_options_leave_files_unchanged(cli, path, monkeypatch, options, cause):
    monkeypatch.chdir(path.parent)
    np.savetxt("ring.csv", make_wavy_ring(0))
    os.link("ring.csv", "link.csv")
    before = {file: file.read_bytes() for file in path.parent.iterdir()}
    outcome = cli("threading", path, *options)
    assert (outcome.code, outcome.err.count("\n")) == (1, 1)
    assert cause in outcome.err
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == before


def test_resume_after_interrupt(path):
    output, log = path.parent / "w.csv", StepLog()
    interrupt_analysis(path, output)
    result = resumable_analysis.analyse_to_files(
        FrameSelection([path]), LoggingObserver(log), output, threads=1
    )
    assert (result.frame_count, log) == (21, list(range(120, 210, 10)))
    expected = analyse(path, WritheObserver())["writhe"]
    pd.testing.assert_frame_equal(pd.read_csv(output), expected, check_dtype=False)


def test_resume_discards_uncommitted_parts(path):
    output = path.parent / "w.csv"
    interrupt_analysis(path, output)
    (directory,) = path.parent.glob(".w.csv.partial/*/writhe")
    for _ in range(2):
        TableParts(directory).append(TableParts(directory).read_part(0).to_pandas())
    resumable_analysis.analyse_to_files(FrameSelection([path]), LoggingObserver(StepLog()), output)
    assert len(pd.read_csv(output)) == 42


@pytest.mark.parametrize("change", ["input", "observer", "frames"])
def test_checkpoint_invalidated_by_change(path, change):
    output, log = path.parent / "w.csv", StepLog()
    interrupt_analysis(path, output)
    if change == "input":
        write_text_file(path, format_frames(range(21)).replace("0.1", "0.2", 1))
    selection = FrameSelection([path], frames=slice(30) if change == "frames" else None)
    resumable_analysis.analyse_to_files(
        selection, LoggingObserver(log, int(change == "observer")), output
    )
    assert len(log) == 21


@pytest.mark.parametrize(
    "convert", [simkit.load, lambda path: list(simkit.load(path)), lambda p: iter(simkit.load(p))]
)
@pytest.mark.parametrize("frames", [None, slice(2, 9, 3), slice(-2, None)])
def test_analyse_accepts_loaded_frames(path, convert, frames):
    expected = analyse(path, WritheObserver(), frames=frames)["writhe"].assign(file="<frames>")
    actual = analyse(convert(path), WritheObserver(), frames=frames)["writhe"]
    pd.testing.assert_frame_equal(actual, expected)


def test_analyse_accepts_one_frame_and_plain_functions():
    def count_beads(frame):
        return [len(ring) for ring in frame.rings]

    frame = simkit.Frame(make_rings(0))
    assert analyse(frame, count_beads)["count_beads"]["value"].tolist() == [30, 30]
    assert analyse([frame] * 3, lambda f: {"n": f.ring_count})["result"]["n"].tolist() == [2] * 3


@pytest.mark.parametrize(
    ("source", "observer", "options", "cause"),
    [
        ([], WritheObserver(), {}, "no frame"),
        (3, WritheObserver(), {}, "not a int"),
        (make_rings(0), WritheObserver(), {}, "item 0 .* not a Frame"),
        (None, WritheObserver, {}, r"write WritheObserver\(\)"),
        (None, "writhe", {}, "an Observer or a function"),
        (None, WritheObserver(), {"beads": 30}, "`beads=30` applies to paths"),
        (None, WritheObserver(), {"frames": 3}, "must be a slice"),
    ],
)
def test_analyse_rejects_invalid_arguments(source, observer, options, cause):
    with pytest.raises(SimkitError, match=cause):
        analyse(simkit.Frame(make_rings(0)) if source is None else source, observer, **options)


def test_file_label_escapes_spreadsheet_formula(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    path.rename("=1+1")
    assert set(analyse("=1+1", WritheObserver())["writhe"]["file"]) == {"./=1+1"}
