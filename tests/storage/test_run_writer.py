"""Commits, segments and rewinds, and what a reader makes of a damaged directory."""

import itertools
import os
import shutil
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import simkit
from helpers.ring_shapes import make_circle
from helpers.simulation import ROOT, SimulatedKill, kill_after_rename
from simkit.errors import SimkitError, SimkitWarning
from simkit.storage.run_directory import RunFolder
from simkit.storage.run_writer import RunWriter

NO_VELOCITIES = np.empty((0, 3))
MIDDLE_PART = "tables/size/part-000000000001.parquet"
MIDDLE_FRAMES = "trajectory/frames-000000000001.gsd"


def make_frame(step):
    return simkit.Frame([make_circle(8) + step], 10, step=step)


def open_writer(path):
    writer = RunWriter(path)
    try:
        writer.recover()
    except SimkitError:
        writer.close()
        raise
    writer.write_record({"config": {}, "engine": "none", "segments": []})
    return closing(writer)


def commit_steps(writer, steps, **options):
    """Commit `steps` together, with a row of `size` for each and no row of `empty`."""
    for step in steps:
        tables = {"size": {"value": np.array([step / 2])}, "empty": {"value": np.empty(0)}}
        writer.add_step(make_frame(step), tables, save_frame=True)
    writer.commit(make_frame(steps[-1]), NO_VELOCITIES, **options)


def assert_steps(path, expected):
    directory = RunFolder(path)
    table = directory.table("size")
    assert [frame.step for frame in directory.frames] == table["step"].tolist() == expected
    assert table["frame"].tolist() == list(range(len(expected)))
    assert table["value"].tolist() == [step / 2 for step in expected]


def read_files(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


@pytest.fixture
def path(tmp_path):
    """A finished run of three commits, with the steps 1 to 9."""
    with open_writer(tmp_path / "a.run") as writer:
        for first in (1, 4, 7):
            commit_steps(writer, range(first, first + 3))
        writer.write_status({"state": "finished", "step": 9})
    return writer.path


def truncate_file(path):
    os.truncate(path, path.stat().st_size // 2)


def zero_second_half(path):
    contents = path.read_bytes()
    path.write_bytes(contents[: len(contents) // 2].ljust(len(contents), b"\0"))


@pytest.mark.parametrize("damage", [os.remove, truncate_file, zero_second_half])
@pytest.mark.parametrize("name", [MIDDLE_PART, MIDDLE_FRAMES])
def test_damaged_part_is_named(path, name, damage):
    damage(path / name)
    with pytest.raises(SimkitError, match=name):
        assert_steps(path, list(range(1, 10)))
    assert RunFolder(path).frames[-1].step == 9


@pytest.mark.parametrize("damage", [os.remove, truncate_file])
@pytest.mark.parametrize("name", [MIDDLE_PART, MIDDLE_FRAMES])
def test_incomplete_copy_does_not_resume(path, name, damage):
    damage(path / name)
    before = read_files(path)
    with pytest.raises(SimkitError, match=name):
        open_writer(path)
    assert read_files(path) == before


def test_missing_table_directory_is_named(path):
    shutil.rmtree(path / "tables/size")
    with pytest.raises(SimkitError, match=r"size/part-0+\.parquet is missing"):
        RunFolder(path).table("size")


@pytest.mark.parametrize(
    ("source", "name"),
    [
        (MIDDLE_PART, "part-000000000003.parquet"),
        (MIDDLE_PART, "part-000000000099.parquet"),
        (MIDDLE_PART, "part-000000000001 (copy).parquet"),
        (MIDDLE_FRAMES, "frames-000000000099.gsd"),
    ],
)
def test_stray_part_is_named_and_not_deleted(path, source, name):
    stray = shutil.copy(path / source, (path / source).with_name(name))
    for access in (lambda: assert_steps(path, []), lambda: open_writer(path)):
        with pytest.raises(SimkitError, match="stray") as error:
            access()
        assert name in str(error.value)
    stray.unlink()
    assert_steps(path, list(range(1, 10)))


@pytest.mark.parametrize("damage", [os.remove, truncate_file])
def test_frames_and_rows_are_read_without_checkpoint(path, damage):
    damage(path / "checkpoint.npz")
    with pytest.warns(SimkitWarning, match="checkpoint.npz"):
        assert_steps(path, list(range(1, 10)))
    with pytest.raises(SimkitError, match=r"checkpoint\.npz"):
        open_writer(path)


def test_segments_keep_repeated_steps(path):
    assert "segment" not in RunFolder(path).table("size")
    with open_writer(path) as writer:
        writer.start_segment()
        commit_steps(writer, [0, 9])
    with open_writer(path) as writer:
        assert writer.segment == 1
    assert_steps(path, [*range(1, 10), 0, 9])
    directory, expected = RunFolder(path), [0] * 9 + [1] * 2
    assert directory.table("size")["segment"].tolist() == expected
    assert directory.frame_segments.tolist() == expected


@pytest.mark.parametrize("step", [0, 3, 5, 9])
def test_rewind_keeps_later_rows_on_disk(path, step):
    with open_writer(path) as writer:
        writer.start_segment()
        commit_steps(writer, [2])
        superseded = writer.rewind(make_frame(step), 0)
        assert RunFolder(path).table("empty").columns.tolist() == ["frame", "step", "value"]
        commit_steps(writer, [step + 1, 20])
    expected = [*range(1, step + 2), 20]
    assert_steps(path, expected)
    assert pd.read_parquet(path / "tables/size")["step"].tolist() == expected
    kept_steps = pd.read_parquet(superseded / "tables/size")["step"].tolist()
    assert kept_steps[-(10 - step) :] == [*range(step + 1, 10), 2]


def test_rewind_past_last_step_moves_nothing(path):
    with open_writer(path) as writer:
        assert writer.rewind(make_frame(12), 0) is None
    assert_steps(path, list(range(1, 10)))


def test_rewind_is_atomic_under_kill_at_each_rename(path, tmp_path):
    for rename_index in itertools.count():
        copy = shutil.copytree(path, tmp_path / str(rename_index))
        try:
            with open_writer(copy) as writer, kill_after_rename(rename_index):
                writer.rewind(make_frame(5), 0)
            break
        except SimulatedKill:
            last_step = RunFolder(copy).last_frame.step
        assert_steps(copy, list(range(1, last_step + 1)))
        with open_writer(copy) as writer:
            writer.rewind(make_frame(5), 0)
        assert_steps(copy, [1, 2, 3, 4, 5])
        assert len(list(copy.glob("superseded/*/tables/size/*"))) == 2
    assert rename_index > 6


def test_checkpoint_keeps_extra_arrays(path):
    with open_writer(path) as writer:
        commit_steps(writer, [10], extras={"correlator": np.arange(3.0)})
    with open_writer(path) as writer:
        assert writer.checkpoint.extras["correlator"].tolist() == [0, 1, 2]


def test_table_is_read_part_by_part(path):
    parts = list(RunFolder(path).get_table_parts("size").iterate_parts(["step"]))
    assert [part.to_dict("list") for part in parts] == [
        {"step": [first, first + 1, first + 2]} for first in (1, 4, 7)
    ]


def test_version_1_directory_rewinds(tmp_path):
    path = shutil.copytree(ROOT / "tests/runs/format_1", tmp_path / "a.run")
    first_frame, table = RunFolder(path).frames[0], RunFolder(path).table("shape")
    with open_writer(path) as writer:
        writer.rewind(first_frame, 0)
    assert [frame.step for frame in RunFolder(path).frames] == [100]
    pd.testing.assert_frame_equal(RunFolder(path).table("shape"), table[:2])


def test_version_1_directory_names_missing_threading_part(tmp_path):
    path = shutil.copytree(ROOT / "tests/runs/format_1", tmp_path / "a.run")
    for name in ("threading", "areas", "piercings"):
        shutil.copytree(path / "tables/shape", path / "tables" / name)
    (path / "tables/threading/part-000000000001.parquet").unlink()
    with pytest.raises(SimkitError, match=r"threading/part-0+1\.parquet is missing"):
        RunFolder(path).table("threading")
