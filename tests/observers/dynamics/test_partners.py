import numpy as np
import pytest

import simkit
from helpers.histories import get_result
from helpers.trajectory_files import format_dump, write_text_file

PATTERN = "####..............##"


def make_hooks(is_hooked, shift):
    """Make two V-shaped chains in perpendicular planes, whose tips overlap or do not."""
    arm = np.linspace(-4, 4, 11)
    depth = (1 if is_hooked else -1) - np.abs(arm)
    return [np.c_[arm, 0 * arm + 0.1, depth] + shift, np.c_[0 * arm + 0.2, arm, -depth] + shift]


def test_correlation_of_scripted_hooks_across_the_boundary(tmp_path):
    texts = [
        format_dump(make_hooks(mark == "#", np.array([3.0, 0, 2]) * k), step=k)
        for k, mark in enumerate(PATTERN)
    ]
    path = write_text_file(tmp_path / "hooks.dump", "".join(texts))
    tables = simkit.analyse_dynamics(path, linear=True, bead_motion=False)
    curve, is_hooked = tables["entanglement_correlation"], np.array(list(PATTERN)) == "#"
    expected = [is_hooked[lag:][is_hooked[: 20 - lag]].mean() for lag in range(20)]
    assert curve["correlation"].tolist() == pytest.approx(expected)
    assert (curve["samples"][0], curve["species"][0]) == (2 * is_hooked.sum(), "linear with linear")
    crossing = np.interp(1, -np.log(expected[2:4]), [2, 3])
    assert get_result(tables, "entanglement_relaxation_time").value == pytest.approx(crossing)
