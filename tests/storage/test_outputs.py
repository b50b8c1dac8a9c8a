"""The output guard: what it refuses to replace, and its lock."""

import gzip
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from helpers.simulation import start_process
from simkit.errors import SimkitError
from simkit.storage.outputs import (
    LAMMPS_DATA,
    TABLE,
    OutputKind,
    guard_output_directory,
    guard_outputs,
    write_output,
)

DATA_HEADER = b"title\n\n12 atoms\n1 atom types\n"
MODEL_JSON = OutputKind.from_json_keys("model description", "format", "sha256")
KNOT_SET = OutputKind.from_npz_keys("knot set", "format_version")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_bytes(path, kind=TABLE, contents=b"new"):
    with write_output(path, kind) as temporary_path:
        temporary_path.write_bytes(contents)


@pytest.mark.parametrize("name", ["in.1.csv", "symbolic.csv", "hard.csv", "sub/../in.1.csv"])
@pytest.mark.parametrize("given", ["in.1.csv", "in.*.csv"])
def test_input_is_protected_under_any_name(name, given):
    Path("sub").mkdir()
    Path("in.1.csv").write_text("old")
    Path("symbolic.csv").symlink_to("in.1.csv")
    os.link("in.1.csv", "hard.csv")
    with (
        pytest.raises(SimkitError, match="is an input"),
        guard_outputs((name, TABLE), inputs=[given]),
    ):
        pass
    with guard_outputs(inputs=[given, None]), pytest.raises(SimkitError, match="is an input"):
        write_bytes(name)
    assert Path(name).read_text() == "old"
    write_bytes(name)
    assert Path(name).read_text() == "new"


@pytest.mark.parametrize(
    ("name", "kind", "other_kind", "same_kind"),
    [
        ("run.toml", LAMMPS_DATA, b"seed = 1\n", DATA_HEADER),
        ("a.data.gz", LAMMPS_DATA, b"not gzip", gzip.compress(DATA_HEADER)),
        ("m.json", MODEL_JSON, b'{"format": 1}', b'{"format": 1, "sha256": ""}'),
        ("m.json", MODEL_JSON, b"[1]", b""),
        ("m.json", MODEL_JSON, b"\xff", b""),
    ],
)
def test_only_file_of_same_kind_is_replaced(name, kind, other_kind, same_kind):
    Path(name).write_bytes(other_kind)
    with pytest.raises(SimkitError, match=f"is not a {kind.name}"):
        write_bytes(name, kind)
    assert Path(name).read_bytes() == other_kind
    Path(name).write_bytes(same_kind)
    write_bytes(name, kind)
    assert Path(name).read_bytes() == b"new"


def test_npz_of_another_kind_is_not_replaced():
    np.savez("curves.npz", positions=np.zeros(3))
    with pytest.raises(SimkitError, match="is not a knot set"):
        write_bytes("curves.npz", KNOT_SET)
    np.savez("curves.npz", format_version=1)
    write_bytes("curves.npz", KNOT_SET)
    assert Path("curves.npz").read_bytes() == b"new"


def test_run_record_is_protected_but_other_names_in_run_directory_are_not():
    Path("a.run/tables/shape").mkdir(parents=True)
    Path("a.run/run.json").write_text("{}")
    Path("link").symlink_to("a.run/tables")
    for name in ("a.run/start.data", "a.run/tables/shape/x.parquet", "link/x.csv"):
        with pytest.raises(SimkitError, match="stored record"):
            write_bytes(name, OutputKind("file"))
    with pytest.raises(SimkitError, match="stored record"), guard_output_directory("link/new"):
        pass
    with guard_output_directory("a.run"):
        write_bytes("a.run/writhe.csv")
    assert sorted(path.name for path in Path("a.run").iterdir()) == [
        "run.json",
        "tables",
        "writhe.csv",
    ]


def test_special_file_and_duplicate_path_are_refused():
    os.mkfifo("pipe.csv")
    with pytest.raises(SimkitError, match="not a regular file"):
        write_bytes("pipe.csv")
    outputs = ("a.csv", TABLE), (None, TABLE), ("./a.csv", TABLE)
    with pytest.raises(SimkitError, match="two outputs"), guard_outputs(*outputs):
        pass


def test_second_process_is_refused_until_first_is_killed():
    script = (
        "import time; from simkit.storage.outputs import *\n"
        "with write_output('a.csv', TABLE): print(flush=True); time.sleep(60)"
    )
    with start_process(sys.executable, "-c", script) as process:
        try:
            process.stdout.readline()
            with pytest.raises(SimkitError, match="another command is writing it"):
                write_bytes("a.csv")
        finally:
            process.kill()
    write_bytes("a.csv")
    assert list(Path().iterdir()) == [Path("a.csv")]


def test_worker_thread_can_write_but_not_guard_locked_output():
    def guard_again():
        with guard_outputs(("a.csv", TABLE)):
            pass

    with guard_outputs(("a.csv", TABLE)), ThreadPoolExecutor(1) as pool:
        guard_again()
        pool.submit(write_bytes, "a.csv").result()
        with pytest.raises(SimkitError, match="another command"):
            pool.submit(guard_again).result()


def test_new_directory_is_removed_if_nothing_was_written():
    with guard_output_directory("out"):
        assert Path("out").is_dir()
    assert not Path("out").exists()
