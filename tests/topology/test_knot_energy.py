import numpy as np
import pytest

from helpers.knot_datasets import make_random_knots
from helpers.polygons import make_gaussian_polygons, make_round_torus_knot
from simkit.errors import SimkitError
from simkit.topology.gauss.writhe import average_crossing_number
from simkit.topology.knot_energy import (
    compute_repulsion_energy,
    compute_safe_step_fraction,
    relaxation_path,
)
from simkit.topology.knots import identify_knots


def evaluate_energy(curve):
    inverse_gaps = np.empty((len(curve), len(curve) - 3))
    return *compute_repulsion_energy(curve, inverse_gaps), inverse_gaps


def test_gradient_matches_finite_differences():
    curve = make_gaussian_polygons(1, 12, seed=0)[0]
    displacements = 1e-6 * np.eye(36).reshape(36, 12, 3)
    slopes = [
        (evaluate_energy(curve + d)[0] - evaluate_energy(curve - d)[0]) / 2e-6
        for d in displacements
    ]
    np.testing.assert_allclose(evaluate_energy(curve)[1].ravel(), slopes, rtol=1e-4, atol=1e-3)


def test_safe_step_keeps_segments_apart():
    for curve, move in zip(
        make_gaussian_polygons(20, 15, seed=1), make_gaussian_polygons(20, 15, seed=2), strict=True
    ):
        inverse_gaps = evaluate_energy(curve)[2]
        fraction = compute_safe_step_fraction(move, inverse_gaps)
        assert 0 < fraction < 1
        for part in (0.5, 1):
            assert (
                evaluate_energy(curve + part * fraction * move)[2] <= inverse_gaps / 0.299**2
            ).all()


def test_relaxation_reaches_ideal_crossing_number():
    random_curves, random_labels = make_random_knots()
    for curve, name in zip(random_curves[::16], random_labels[::16], strict=True):
        path = relaxation_path(curve, frames=30)
        np.testing.assert_allclose(path[0], curve, atol=1e-9)
        assert {knot.name for knot in identify_knots(path)} == {name}
        assert average_crossing_number(path[-1]) == pytest.approx(4.2 * (name == "3_1"), abs=0.4)


def test_invalid_curves_are_rejected():
    with pytest.raises(SimkitError, match="passes through itself"):
        relaxation_path([[0, 0, 0], [1, 1, 0], [1, 0, 0], [0, 1, 0]])
    with pytest.raises(SimkitError, match="4 to 2000 beads"):
        relaxation_path(make_round_torus_knot(2, 3, 2001))
