"""Primitive paths against the output of Z1+ for the same melt."""

import numpy as np
import pytest

import simkit
from helpers.z1_paths import read_z1_paths

pytestmark = pytest.mark.reference


@pytest.mark.parametrize(("self_entanglement", "suffix"), [(False, ""), (True, ".self")])
def test_melt_matches_z1plus(reference, self_entanglement, suffix):
    stem = reference / "entanglements" / "melt_100x200"
    frame = simkit.load(f"{stem}.dump.gz", linear=True)[0]
    chains = simkit.find_primitive_paths(frame, self_entanglement).chains
    lengths, kinks = read_z1_paths(f"{stem}{suffix}.paths.dat")
    assert chains["path_length"].mean() == pytest.approx(lengths.mean(), rel=0.015)
    assert chains["kinks"].mean() == pytest.approx(kinks.mean(), rel=0.05)
    assert np.corrcoef(chains["path_length"], lengths)[0, 1] >= 0.95


def test_estimators_reproduce_those_of_z1plus(reference):
    stem = reference / "entanglements" / "melt_100x200"
    chains = simkit.find_primitive_paths(simkit.load(f"{stem}.dump.gz", linear=True)[0]).chains
    chains["path_length"], chains["kinks"] = read_z1_paths(f"{stem}.paths.dat")
    values = simkit.summarise_entanglements(chains).set_index("quantity")["value"]
    assert values.filter(like="ne_").tolist() == pytest.approx([33.417, 40.161, 55.271, 67.1], 1e-4)


def test_all_rings_of_unlinked_melt_vanish(reference):
    frame = simkit.load(reference / "melts" / "halverson_200x200.data.gz")[0]
    assert not simkit.find_primitive_paths(frame, True).chains["path_length"].any()
