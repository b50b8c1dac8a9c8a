import json

import numpy as np
import pandas as pd
import pytest

from simkit import SimkitError
from simkit.observers.averaging import open_table_directory, output


def write_tables(directory, names, command="test", **options):
    with open_table_directory(directory, command, **options) as collector:
        collector.settings["answer"] = 42
        for point in range(3):
            for name in names:
                collector.add_rows(name, {"value": np.arange(4)}, {"point": point})
    return collector.get_tables()


def test_spilled_rows_are_written_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr(output, "_MAX_BUFFERED_BYTES", 100)
    tables = write_tables(tmp_path / "out", ["summary", "large"])
    assert list(tables) == ["summary"]
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out" / "large.csv"), tables["summary"])
    assert tables["summary"]["point"].tolist() == np.repeat(range(3), 4).tolist()
    assert json.loads((tmp_path / "out" / "settings.json").read_text())["answer"] == 42


def test_stale_tables_are_deleted_and_other_files_kept(tmp_path):
    (tmp_path / "mine.csv").write_text("a\n")
    write_tables(tmp_path, ["summary", "old"])
    write_tables(tmp_path, ["summary"], parquet=True)
    assert {path.name for path in tmp_path.iterdir()} == {
        "mine.csv",
        "settings.json",
        "summary.parquet",
    }


def test_directory_of_another_command_is_rejected(tmp_path):
    write_tables(tmp_path, ["summary"])
    with pytest.raises(SimkitError, match="tables of `simkit test`"):
        write_tables(tmp_path, ["summary"], command="other")
