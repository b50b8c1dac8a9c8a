import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from simkit import SimkitError
from simkit.io.text import parse_columns

pytestmark = pytest.mark.filterwarnings("ignore:::MDAnalysis", "error::simkit.SimkitWarning")

NUMBERS = arrays(float, st.tuples(st.integers(1, 8), st.just(3)), elements=st.floats(-1e30, 1e30))
WHITESPACE = st.text(" \t", min_size=1, max_size=3)


@given(
    NUMBERS,
    WHITESPACE,
    st.sampled_from(["\n", "\r\n", " \n", " # a\n", "\n\n"]),
    st.booleans(),
    st.sampled_from([1, 300]),
)
def test_parse_columns_round_trips_numbers(values, separator, line_end, has_sign, repeat_count):
    values = np.tile(values, (repeat_count, 1))  # Long and short texts use different parsers.
    cells = [
        [f"{value:+.17e}" if has_sign else repr(value) for value in row] for row in values.tolist()
    ]
    text = "".join(separator.join([str(k), *row]) + line_end for k, row in enumerate(cells))
    columns = parse_columns(text.encode(), 4, {0: int, 1: float, 2: float, 3: float})
    np.testing.assert_array_equal(
        np.column_stack(list(columns.values())), np.c_[: len(values), values]
    )


@given(st.text("0123456789 .-e\n\tx#", max_size=40))
def test_parse_columns_matches_split_or_raises(text):
    rows = [words for line in text.split("\n") if (words := line.partition("#")[0].split())]
    try:
        columns = parse_columns(text.encode() + b"\n", 2, {0: float, 1: float})
    except SimkitError:
        with pytest.raises(ValueError):
            np.array(rows, float).reshape(len(rows), 2)
    else:
        actual = np.column_stack([columns[0], columns[1]])
        np.testing.assert_array_equal(actual, np.array(rows, float).reshape(len(rows), 2))
