"""Knots and links against published curves, and answers from Knoodle, Regina and KymoKnot."""

import numpy as np
import pandas as pd
import pytest

import simkit
from simkit.topology.knots import knot_core

pytestmark = pytest.mark.reference


def test_stick_knots(reference):
    expected = pd.read_csv(reference / "knots/sticks.csv")
    knots = simkit.identify_knots(np.loadtxt(reference / "knots/sticks" / f) for f in expected.file)
    assert len(knots) == 212
    assert [(k.name, k.determinant, k.v2) for k in knots] == list(
        zip(expected.knot, expected.determinant, expected.v2, strict=True)
    )
    assert all(knot.proved for knot in knots)


def test_published_geoknot_curves(reference):
    directory = reference / "knots/geoknot"
    chiralities, curves = pd.read_csv(directory / "chirality.csv"), 0
    for file in directory.glob("*.csv.gz"):
        knots = simkit.identify_knots(np.loadtxt(file, delimiter=",").reshape(-1, 100, 3))
        assert {knot.name for knot in knots} == {file.name[:3]}
        listed = chiralities[chiralities.file == file.name]
        assert [knots[index].chirality for index in listed["index"]] == listed.chirality.tolist()
        curves += len(knots)
    assert curves > len(chiralities) > 0


@pytest.mark.parametrize("name", ["n100", "n1000", "n10000"])
def test_random_polygons(reference, name):
    expected = pd.read_csv(reference / "knots/random_polygons.csv", dtype=str).query("set == @name")
    knots = simkit.identify_knots(np.load(reference / "knots/random_polygons.npz")[name])
    assert [str(knot.determinant) for knot in knots] == expected.determinant.tolist()
    assert [str(knot.v2) for knot in knots] == expected.v2.tolist()


def test_kymoknot_types_and_cores(reference):
    rings = simkit.load(reference / "knots/kymoknot_rings_10.dat")[0].rings
    lines = (reference / "knots/kymoknot_rings_10.expected.txt").read_text().splitlines()
    rows = [line.split() for line in lines if not line.startswith("#")]
    assert len(rows) == 10

    def get_bead_indices(first, last, count):
        return {(first + k) % count for k in range((last - first) % count + 1)}

    for ring, (_, name, _, _, first, last, _) in zip(rings, rows, strict=True):
        assert simkit.identify_knot(ring).name == name.replace("UN", "0_1")
        if name != "UN":
            expected_beads = get_bead_indices(int(first), int(last), len(ring))
            assert len(get_bead_indices(*knot_core(ring), len(ring)) & expected_beads) > 0.4 * len(
                expected_beads
            )


@pytest.mark.parametrize(
    ("file", "name", "linking_number"),
    [
        ("unlink", "unlinked", 0),
        ("hopf", "L2a1", 1),
        ("solomon", "L4a1", -2),
        ("whitehead", "L5a1", 0),
        ("borromean", "unlinked", 0),  # Any two of the three rings come apart.
    ],
)
def test_tight_links(reference, file, name, linking_number):
    link = simkit.identify_link(*simkit.load(reference / f"links/{file}.vect")[0].rings[:2])
    assert (link.name, link.linking_number, link.proved) == (name, linking_number, True)
