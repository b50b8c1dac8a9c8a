"""CSV and Parquet files, and tables stored in parts."""

import csv
import resource
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from simkit.errors import SimkitError
from simkit.storage.tables import TableParts, write_table

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r1", " =1", "-cmd|x", "-1\n=1"]
PLAIN_TEXTS = ["a=b", "3_1", "+", "-", "+#-#achiral", "+#-|+#?", "-12", "-1.5e-3", ""]


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_concatenate_parts_with_different_types(tmp_path, suffix):
    parts = TableParts(tmp_path / "parts")
    for values in ([], [3], [10**32 + 1]):
        parts.append(pd.DataFrame({"determinant": pd.Series(values, dtype=object)}))
    parts.write(path := tmp_path / f"all{suffix}")
    table = pd.read_csv(path, dtype=str) if suffix == ".csv" else pd.read_parquet(path)
    assert list(map(int, table["determinant"])) == [3, 10**32 + 1]


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_concatenate_parts_with_different_columns(tmp_path, order):
    # A user's function that returns an empty list gives the lone column `value`.
    pieces = [{"value": []}, {"ring": [1]}, {"ring": [2], "gap": [0.5], "kind": ["a"]}]
    parts = TableParts(tmp_path / "parts")
    for k in order:
        parts.append(pd.DataFrame(pieces[k]))
    parts.write(tmp_path / "all.csv")
    for table in (parts.read(), pd.read_csv(tmp_path / "all.csv")):
        assert table.sort_values("ring").to_csv(index=False) == "ring,gap,kind\n1,,\n2,0.5,a\n"


@pytest.mark.parametrize("values", [[3, 2**63 + 1], [3, "5", 10**32], ["5", 3]])
def test_write_integers_beyond_64_bits(tmp_path, values):
    write_table(tmp_path / "a.parquet", pd.DataFrame({"n": pd.Series(values, dtype=object)}))
    assert list(map(int, pd.read_parquet(tmp_path / "a.parquet")["n"])) == list(map(int, values))


def test_csv_omits_empty_parts(tmp_path):
    parts, table = TableParts(tmp_path / "parts"), pd.DataFrame({"file": ["a", "b"], "n": [1, 2]})
    for part in (table[:0], table[:1], table[:0], table[1:]):
        parts.append(part)
    parts.write(tmp_path / "streamed.csv")
    write_table(tmp_path / "whole.csv", parts.read())
    for name in ("streamed.csv", "whole.csv"):
        assert (tmp_path / name).read_bytes() == b'file,n\n"a",1\n"b",2\n'


def test_csv_rejects_array_columns(tmp_path):
    with pytest.raises(SimkitError, match="parquet"):
        write_table(tmp_path / "a.csv", pd.DataFrame({"w": [np.ones(3)]}))
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("dtype", ["string", "category", object])
def test_csv_keeps_formulas_as_text(tmp_path, dtype):
    table = pd.DataFrame(
        {"=name": pd.Series([*FORMULAS, *PLAIN_TEXTS, None], dtype=dtype), "n": -1}
    )
    parts = TableParts(tmp_path / "parts")
    parts.append(table[:4])
    parts.append(table[4:])
    parts.write(tmp_path / "streamed.csv")
    write_table(tmp_path / "whole.csv", table)
    expected = [*(f"'{text}" for text in FORMULAS), *PLAIN_TEXTS, ""]
    for name in ("streamed.csv", "whole.csv"):
        with (tmp_path / name).open(newline="") as file:
            assert list(csv.reader(file)) == [["'=name", "n"], *([text, "-1"] for text in expected)]
    write_table(tmp_path / "a.parquet", table)
    assert pd.read_parquet(tmp_path / "a.parquet")["=name"][: len(FORMULAS)].tolist() == FORMULAS


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_failed_write_names_path_and_keeps_old_file(tmp_path, name):
    (tmp_path / name).write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match=f"cannot write {tmp_path / name}: .*too large"):
            write_table(tmp_path / name, pd.DataFrame({"x": np.linspace(0, 1, 10_000)}))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "old")]
