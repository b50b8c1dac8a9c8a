import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from helpers.polygons import make_gaussian_polygons
from simkit.ml.knots.leaks import count_duplicates, measure_geometry_leaks, measure_pose_leaks
from simkit.ml.knots.splits import split_by_blocks

LABELS = np.repeat(["a", "b"], 100)


@pytest.fixture
def unrelated_curves():
    """Return curves that are independent of `LABELS`."""
    return make_gaussian_polygons(200, 30, seed=5)


def align_principal_axes(curve):
    return curve @ np.linalg.svd(curve)[2].T


def start_at_farthest_bead(curve):
    return np.roll(curve, -np.linalg.norm(curve, axis=1).argmax(), axis=0)


@pytest.mark.parametrize(
    ("check", "add_leak"),
    [
        ("position", lambda c: c + 9),
        ("orientation", align_principal_axes),
        ("start vertex", start_at_farthest_bead),
    ],
)
def test_only_planted_pose_leak_is_flagged(unrelated_curves, check, add_leak):
    unrelated_curves -= unrelated_curves.mean(axis=1, keepdims=True)
    unrelated_curves[100:] = [add_leak(curve) for curve in unrelated_curves[100:]]
    assert measure_pose_leaks(unrelated_curves, LABELS).query("flagged")["check"].tolist() == [
        check
    ]


def test_transformed_duplicates_are_counted(unrelated_curves):
    parts = split_by_blocks(LABELS)
    assert count_duplicates(unrelated_curves, parts) == 0
    copies = np.roll(unrelated_curves[parts == "train"][:3], 7, axis=1)[:, ::-1]
    copies = copies + np.random.default_rng(0).normal(0, 0.005, copies.shape)
    unrelated_curves[np.flatnonzero(parts == "test")[:3]] = (
        2 * copies @ Rotation.from_rotvec([1, 2, 3]).as_matrix()
    )
    assert count_duplicates(unrelated_curves, parts) == 3


def test_rouse_leak_is_flagged(unrelated_curves):
    modes = np.fft.rfft(unrelated_curves[100:], axis=1)
    modes[:, 1] /= 2
    modes[:, 2] *= 2
    unrelated_curves[100:] = np.fft.irfft(modes, axis=1)
    result = measure_geometry_leaks(unrelated_curves, LABELS, np.arange(200) % 20)
    assert result.set_index("check")["flagged"]["Rouse amplitudes"]


def test_local_model_finds_leak_that_named_measures_miss():
    # Both classes have the same bond lengths, but one has them in alternating order.
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(200, 120, 3))
    lengths = np.tile([0.9, 1.1], (200, 60))
    lengths[100:] = rng.permuted(lengths[100:], axis=1)
    bonds = directions * (lengths / np.linalg.norm(directions, axis=2))[..., None]
    curves = (bonds - bonds.mean(axis=1, keepdims=True)).cumsum(axis=1)
    result = measure_geometry_leaks(curves, LABELS, np.arange(200) % 20)
    assert result.query("flagged")["check"].tolist() == ["local geometry"]


def test_groups_keep_correlated_curves_in_one_fold(unrelated_curves):
    noise = np.random.default_rng(0).normal(0, 0.02, unrelated_curves.shape)
    curves = unrelated_curves[::2].repeat(2, axis=0) + noise
    assert measure_geometry_leaks(curves, LABELS, np.arange(200))["flagged"].any()
    assert not measure_geometry_leaks(curves, LABELS, np.arange(200) // 2)["flagged"].any()
