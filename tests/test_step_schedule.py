"""Regular, logarithmic and explicit sets of steps."""

import numpy as np
import pytest

from simkit.errors import SimkitError
from simkit.step_schedule import NEVER, StepSchedule


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        (0, []),
        (500.0, [0, 500, 1000]),
        ({"every": 1000, "per_decade": 2}, [0, 1, 3, 10, 32, 100, 316, 1000, 1001, 1003]),
        ({"every": 1000, "per_decade": 2, "first_step": 10}, [0, 10, 30, 100, 320, 1000]),
        ([700, 5, 5, 2000], [5, 700]),
        (np.array([3, 4]), [3, 4]),
        ({"every": 500, "steps": [2, 499]}, [2, 499, 502, 999, 1002]),
    ],
)
def test_all_queries_agree_with_expected_steps(request_, expected):
    schedule = StepSchedule.from_request("shape", request_)
    assert [step for step in range(1005) if step in schedule] == expected
    assert list(schedule.list_steps(40, 1044)) == [40 + step for step in expected]
    assert [schedule.find_next_step(step) for step in [-1, *expected][:-1]] == expected
    assert all(step % schedule.common_divisor == 0 for step in expected)
    assert StepSchedule.from_request("shape", schedule.to_request()) == schedule


def test_list_has_no_step_after_its_last():
    assert StepSchedule.from_request("shape", [5]).find_next_step(5) == NEVER


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"per_decade": 3}, "needs an interval"),
        ({"every": 10, "per_decade": 0}, "per_decade must be 1 to 1000, not 0"),
        ({"every": 10, "per_decade": 2, "first_step": 10}, "first_step must be 1 to 9"),
        ({"every": 10, "first_step": 2}, "only with per_decade"),
        ({"every": 10, "steps": [10]}, "one is 10"),
        ({"steps": [1], "per_decade": 2}, "not both"),
        ({"steps": 5}, "must be a list"),
        ([], "at least one step"),
        ([1, 2.5], "has 2.5"),
        ([-1], "has -1"),
    ],
)
def test_invalid_request_names_its_value(request_, message):
    with pytest.raises(SimkitError, match=message):
        StepSchedule.from_request("shape", request_)
