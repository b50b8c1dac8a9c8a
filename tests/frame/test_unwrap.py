import numpy as np
import pytest

from helpers.ring_shapes import make_circle, make_random_ring
from simkit import Box, Frame, SimkitError

TRICLINIC = Box([[9, 0, 0], [3, 8, 0], [-2, 4, 10]], origin=[-1, 2, 3])


def test_unwraps_rings_wider_than_box():
    rings = [make_circle(200, 14.0), make_random_ring(np.random.default_rng(0), 77) + 40]
    frame = Frame([TRICLINIC.wrap(ring)[0] for ring in rings], TRICLINIC)
    for whole, ring in zip(frame.rings, rings, strict=True):
        np.testing.assert_allclose(whole - whole[0], ring - ring[0], atol=1e-10)


def test_unwraps_chains_in_box_of_few_bonds():
    steps = np.random.default_rng(0).normal(0, 0.87, (20, 100, 3))
    gaussian = list((steps - steps.mean(axis=1, keepdims=True)).cumsum(axis=1))
    for chains, length in ((gaussian, 8), ([make_circle(18, 3.0)] * 2, 3.9)):
        wrapped = [chain % length for chain in chains]
        frame = Frame(wrapped[1:], length, linear=wrapped[:1])
        for whole, chain in zip(frame.linear + frame.rings, chains, strict=True):
            np.testing.assert_allclose(whole - whole[0], chain - chain[0], atol=1e-10)


def test_keeps_long_edges_of_coarse_polygon():
    rectangle = np.array([[0, 0, 0], [7, 0, 0], [7, 2, 0], [0, 2, 0]], float)
    np.testing.assert_array_equal(Frame([rectangle], 10).rings[0], rectangle)


def test_rejects_ring_that_winds_round_box():
    with pytest.raises(SimkitError, match="ring 1 does not close"):
        Frame([np.c_[np.arange(10.0), np.zeros((10, 2))]], 10)
