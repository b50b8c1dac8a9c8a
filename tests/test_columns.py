import numpy as np
import pandas as pd
import pytest

from simkit import SimkitError
from simkit.columns import as_table, concatenate_tables, count_bytes, validate_table


def make_table(rng):
    rows = rng.integers(4)
    return {"size": rng.random(rows), "name": rng.choice(["0_1", "10_132"], rows)}


@pytest.mark.parametrize("form", [dict, as_table, lambda p: {k: pd.array(v) for k, v in p.items()}])
def test_concatenation_matches_pandas(form):
    rng = np.random.default_rng(0)
    tables = [make_table(rng) for _ in range(30)]
    expected = pd.concat([pd.DataFrame({"k": k, **p}) for k, p in enumerate(tables)])
    result = concatenate_tables(
        [validate_table(form(p)) if k % 3 else p for k, p in enumerate(tables)],
        {"k": np.arange(30)},
    )
    assert result.to_dict("list") == expected.to_dict("list")
    assert result.index.equals(pd.RangeIndex(len(result)))


@pytest.mark.parametrize(
    "table", [{"a": np.zeros(1), "b": np.zeros(2)}, {"a": np.zeros((2, 2))}, {"a": 1.0}, [1, 2]]
)
def test_invalid_table_is_refused(table):
    with pytest.raises(SimkitError, match="a dict of columns"):
        validate_table(table)


def test_validation_copies_reused_buffer():
    buffer, tables = np.zeros(1), []
    for buffer[0] in range(3):
        tables.append(validate_table({"x": buffer}))
    assert concatenate_tables(tables).x.tolist() == [0, 1, 2]


def test_a_missing_value_does_not_become_text():
    table = concatenate_tables([{"knot": np.array([np.nan])}, {"knot": np.array(["3_1"])}])
    assert table.knot.isna().tolist() == [True, False]


def test_a_column_named_as_a_label_is_refused():
    with pytest.raises(SimkitError, match="'frame', which simkit adds"):
        concatenate_tables([{"frame": np.zeros(1)}], {"frame": [0]})


def test_arrays_in_cells_count_towards_memory():
    table = pd.DataFrame({"ring": [1, 2], "w": [np.zeros(n, np.float32) for n in (1000, 500)]})
    assert count_bytes(table) == 4 * 8 + 1500 * 4
