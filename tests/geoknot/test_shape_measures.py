import numpy as np
import pytest

from helpers.polygons import make_gaussian_polygons
from simkit.geoknot.shape_measures import (
    SHAPE_MEASURE_NAMES,
    compute_local_geometry,
    compute_rouse_spectra,
    compute_shape_measures,
)
from simkit.ml.knots.curves import randomize_poses


def compute_naive_dihedral(a, b, c, d):
    """Compute the IUPAC dihedral angle, which is positive in a right-handed helix."""
    first, axis, last = b - a, c - b, d - c
    return np.arctan2(
        np.linalg.norm(axis) * first @ np.cross(axis, last),
        np.cross(first, axis) @ np.cross(axis, last),
    )


def test_rouse_spectrum_of_two_known_modes():
    angles = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    curve = np.c_[3 * np.cos(angles), 4 * np.sin(5 * angles), 0 * angles]
    amplitudes = np.exp(compute_rouse_spectra(curve[None])[0])
    assert amplitudes == pytest.approx(0.6 * np.eye(24)[0] + 0.8 * np.eye(24)[4], abs=1e-4)


def test_shape_measures_match_naive_values():
    curve = make_gaussian_polygons(1, 17, seed=0)[0]
    lengths = [np.linalg.norm(curve[k] - curve[k - 1]) for k in range(17)]
    dihedrals = [compute_naive_dihedral(*np.roll(curve, -k, axis=0)[:4]) for k in range(17)]
    expected = [
        *np.linalg.svd(curve - curve.mean(axis=0), compute_uv=False) ** 2 / 17,
        *(np.std(lengths), min(lengths), max(lengths)),
        *(np.abs(dihedrals).sum(), np.sin(dihedrals).sum()),
    ]
    assert len(expected) == len(SHAPE_MEASURE_NAMES)
    assert compute_shape_measures(curve[None])[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    "measure",
    [
        compute_rouse_spectra,
        compute_shape_measures,
        lambda curves: np.sort(compute_local_geometry(curves), axis=1),
    ],
)
def test_measures_are_pose_invariant(measure):
    curves = make_gaussian_polygons(6, 20, seed=1)
    moved = randomize_poses(curves, np.random.default_rng(0)) + 7
    assert np.abs(moved - 7 - curves).max(axis=(1, 2)).min() > 0.5
    assert measure(moved) == pytest.approx(measure(curves))


def test_straight_and_zero_bonds_give_finite_values():
    curve = np.array([[0, 0, 0], [1, 0, 0], [1, 0, 0], [2, 0, 0], [2, 1, 0], [0, 1, 0.0]])
    for measure in (compute_rouse_spectra, compute_shape_measures, compute_local_geometry):
        assert np.isfinite(measure(curve[None])).all()
