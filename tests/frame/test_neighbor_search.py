from itertools import product

import numpy as np
import pytest

from helpers.ring_shapes import make_circle, make_random_ring
from simkit import Box, Frame, SimkitError
from simkit.frame.neighbor_search import find_overlapping_pairs

TRICLINIC = Box([[9, 0, 0], [3, 8, 0], [-2, 4, 10]], origin=[-1, 2, 3])


@pytest.mark.parametrize("box", [None, Box(4), Box(30), TRICLINIC, Box(9, periodic=[1, 0, 1])])
def test_pairs_match_brute_force_over_all_images(box):
    rng = np.random.default_rng(2)
    rings = [make_random_ring(rng, n) + rng.uniform(0, 12, 3) for n in rng.integers(10, 150, 14)]
    scaled = rings if box is None else [box.make_fractional(ring) for ring in rings]
    ranges = [range(-7, 8) if box and box.periodic[axis] else [0] for axis in range(3)]
    images = np.array(list(product(*ranges)))
    expected = set()
    for (a, first), (b, second) in product(enumerate(scaled), repeat=2):
        overlaps = (first.min(0) <= second.max(0) + images) & (
            second.min(0) + images <= first.max(0)
        )
        expected |= {
            (a, b, *image) for image in images[overlaps.all(axis=1)] if a != b or image.any()
        }
    a, b, pair_images = find_overlapping_pairs(Frame(rings, box))
    symmetric_pairs = np.r_[np.c_[a, b, pair_images], np.c_[b, a, -pair_images]]
    assert sorted(map(tuple, symmetric_pairs)) == sorted(expected) != []


def test_rejects_box_in_wrong_unit():
    frame = Frame([make_circle(50, 10.0) @ np.array([[1, 0, 1], [0, 1, 0], [0, 0, 1]])])
    frame.box = Box(0.001)
    with pytest.raises(SimkitError, match="units"):
        find_overlapping_pairs(frame)
