"""Two-ring links."""

import numpy as np
import pytest
import regina

from helpers.knot_shapes import (
    make_braid_rings,
    make_random_polygon,
    make_torus_knot,
    rotate_randomly,
)
from simkit import SimkitError, identify_link, linking_number
from simkit.topology.knots.diagram import Diagram
from simkit.topology.knots.links import _identify_diagram, _index_links_by_homfly
from simkit.topology.knots.table import load_prime_knots, load_prime_links


@pytest.mark.parametrize(
    ("word", "name"),
    [
        ([1, -1], "unlinked"),
        ([1, 1, 1, 2, -2], "unlinked"),
        ([1, 1], "L2a1"),
        ([1] * 4, "L4a1"),
        ([1, -2, 1, -2, 1], "L5a1"),
        ([1] * 6, "L6a3"),
        ([1, 1, 2, 2, 2], "L2a1#3_1"),
        ([1] * 8, "?"),
    ],
)
def test_braid_closures_are_named_in_any_direction_and_order(word, name):
    a, b = make_braid_rings(word)
    link = identify_link(a, b)
    assert (link.name, link.linked, link.proved) == (name, name != "unlinked", name != "?")
    assert link.linking_number == round(linking_number(a, b))
    reversed_link = identify_link(b[::-1], a)
    assert (reversed_link.name, reversed_link.chirality) == (name, link.chirality)
    assert reversed_link.linking_number == -link.linking_number
    mirror = identify_link(a * [1, 1, -1], b * [1, 1, -1])
    assert mirror.chirality == link.chirality.translate(str.maketrans("+-", "-+"))


def test_tabulated_links_have_unique_polynomials():
    assert [_identify_diagram(link).name for link in load_prime_links().values()] == list(
        load_prime_links()
    )
    assert len(load_prime_links()) == 14
    knots = [
        Diagram.from_codes([]),
        *(prime.diagram for n in range(8) for prime in load_prime_knots(n)),
    ]
    other_polynomials = []
    for knot in knots:
        for other in knots:
            if knot.crossings + other.crossings <= 7:
                other_polynomials.append(regina.Link(2).homflyAZ() * knot.homfly() * other.homfly())
        for link in load_prime_links().values():
            if knot.crossings and knot.crossings + link.crossings <= 7:
                other_polynomials += [
                    form.homfly() * knot.homfly() for form in (link, link.mirror())
                ]
    assert not set(map(str, other_polynomials)) & set(_index_links_by_homfly())


def test_random_pairs_match_gauss_integral_under_rotation():
    rng, names = np.random.default_rng(0), set()
    for _ in range(150):
        a, b = (
            ring - ring.mean(axis=0) for ring in (make_random_polygon(rng, 40) for _ in range(2))
        )
        link = identify_link(a, b)
        assert link.linking_number == round(linking_number(a, b))
        assert identify_link(*rotate_randomly(np.stack([a, b]), rng)).name == link.name
        names.add(link.name)
    assert {"unlinked", "L2a1", "L4a1", "L5a1"} <= names


def test_touching_rings_raise_error():
    square = np.array([(0, 0, 0), (2, 0, 0), (2, 2, 0), (0, 2, 0)])
    with pytest.raises(SimkitError, match="point 1 of the first curve and point 0 of the second"):
        identify_link(square, [(2, 1, -1), (2, 1, 1), (5, 1, 0)])
    assert identify_link(square, make_torus_knot(2, 3) + 100).name == "unlinked"
