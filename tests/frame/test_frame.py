import numpy as np
import pytest

import simkit
from helpers.ring_shapes import make_circle
from simkit import Frame, SimkitError


def test_drops_repeated_float32_end_point():
    angle = np.linspace(0, 2 * np.pi, 100, dtype=np.float32)
    ring = 10 * np.c_[np.cos(angle), np.sin(angle), 0 * angle]
    assert (ring[0] != ring[-1]).any()
    assert len(Frame([ring]).rings[0]) == 99
    assert simkit.identify_knots(ring[None])[0].name == "0_1"


@pytest.mark.parametrize("name", ["find_threadings", "find_links", "find_landscapes"])
def test_frame_functions_reject_list_of_curves(name):
    with pytest.raises(SimkitError, match="needs a Frame, not a list"):
        getattr(simkit, name)([make_circle(20, 3.0)])


@pytest.mark.parametrize("name", ["Frame", "identify_knots"])
def test_curve_functions_reject_frame(name):
    with pytest.raises(SimkitError, match=r"list of .*curves"):
        getattr(simkit, name)(Frame([make_circle(20, 3.0)]))
