import numpy as np
import pytest

from simkit.geoknot.offlattice import move_off_lattice
from simkit.lattice.knots import sample_lattice_knot
from simkit.topology.knots import identify_knot


@pytest.mark.parametrize(("name", "beads"), [("3_1", 8), ("5_2", 15), ("8_19", 41)])
def test_reduction_preserves_knot(name, beads):
    polygon, rng = sample_lattice_knot(name, "+", 120), np.random.default_rng(0)
    curves = [c for _ in range(30) if (c := move_off_lattice(polygon, beads, rng)) is not None]
    assert len(curves) > 10
    assert {(len(c), identify_knot(c)) for c in curves} == {(beads, identify_knot(polygon))}
