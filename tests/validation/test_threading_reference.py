"""Threadings and areas against Surface Evolver's; writhe and linking against ridgerunner's."""

import numpy as np
import pandas as pd
import pytest

import simkit
from helpers.agreement import measure_agreement, read_tables

pytestmark = pytest.mark.reference
MIN_AGREEMENT = {0: 0.94, 3: 0.99, 10: 0.995}


@pytest.mark.parametrize("name", ["halverson_200x200", "melt_200x400", "melt_40x1600"])
def test_melt_threadings_match_evolver(reference, name):
    frame = simkit.load(reference / "melts" / f"{name}.data.gz")[0]
    result = simkit.analyse_threading(frame)
    threadings, areas = read_tables(reference / "melts" / name)
    for depth, minimum in MIN_AGREEMENT.items():
        assert min(measure_agreement(result.threadings, threadings, depth)) >= minimum
    assert result.areas.area.mean() <= 1.01 * areas.area_least.mean()
    for row in result.threadings.itertuples():
        active = frame.chain(row.active, (row.image_x, row.image_y, row.image_z))
        assert row.linking_number == simkit.linking_number(frame.chain(row.passive), active)
    assert simkit.find_links(frame).empty


def test_pair_threadings_match_evolver(reference):
    pairs = np.load(reference / "pairs" / "pairs.npz")["positions"]
    tables = [simkit.find_threadings(simkit.Frame(p)).assign(pair=k) for k, p in enumerate(pairs)]
    actual, expected = pd.concat(tables), pd.read_csv(reference / "pairs" / "pairs.threadings.csv")
    for depth, minimum in MIN_AGREEMENT.items():
        assert (
            min(measure_agreement(actual, expected, depth, ("pair", "passive", "active")))
            >= minimum
        )
    assert actual.linking_number.tolist() == [simkit.linking_number(*pairs[k]) for k in actual.pair]


def test_tight_trefoil_matches_ridgerunner(reference):
    (ring,) = simkit.load(reference / "knots" / "tight_trefoil.vect")[0].rings
    assert simkit.writhe(ring) == pytest.approx(-3.4149, abs=1e-4)
    assert simkit.average_crossing_number(ring) == pytest.approx(4.2795, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "expected"), [("unlink", 0), ("hopf", 1), ("solomon", -2), ("whitehead", 0)]
)
def test_linking_numbers_match_ridgerunner(reference, name, expected):
    frame = simkit.load(reference / "links" / f"{name}.vect")[0]
    assert simkit.linking_number(*frame.rings) == expected
    assert simkit.find_links(frame).linking_number.sum() == expected
