"""Checks for labels that follow from the pose, from plain geometry or from duplicated curves."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import (
    StratifiedGroupKFold,
    StratifiedKFold,
    cross_val_predict,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from simkit.arrays import Floats, Ints
from simkit.frame.curve import compute_edge_vectors
from simkit.geoknot.shape_measures import (
    ROUSE_MODE_COUNT,
    LocalFilters,
    compute_rouse_spectra,
    compute_shape_measures,
    measure_curves,
)
from simkit.ml.knots.curves import Curves
from simkit.ml.splits import Parts

# A leak raises the accuracy above its control by this much, and by this many standard errors.
_MIN_ACCURACY_GAIN, _MIN_STANDARD_ERRORS = 0.05, 3.5
_MAX_CURVES_PER_CLASS = 2000
_FOLD_COUNT = 4
# Copies differ by less than this in their log Rouse amplitudes, and independent curves by 0.3.
_DUPLICATE_TOLERANCE = 0.02


def measure_pose_leaks(curves: Curves, labels: NDArray[Any], seed: int = 0) -> pd.DataFrame:
    """Measure how well the label follows from the position, orientation or first vertex alone.

    `accuracy` is balanced and cross-validated. `control` is the same after that part of the pose
    has been randomised, so that information in the shape itself does not count.
    """
    rng = np.random.default_rng(seed)
    indices, targets = _subsample_classes(labels, rng)
    curves = curves[indices]
    centroids = np.array([curve.mean(axis=0) for curve in curves])
    centred = [curve - centroid for curve, centroid in zip(curves, centroids, strict=True)]
    rotations = Rotation.random(len(curves), rng).as_matrix()
    rotated = [curve @ rotation for curve, rotation in zip(centred, rotations, strict=True)]
    rolled = [np.roll(curve, rng.integers(len(curve)), axis=0) for curve in centred]

    def build_tables(describe: Callable[[Floats], Floats], controls: list[Floats]) -> list[Floats]:
        return [np.array([describe(curve) for curve in group]) for group in (centred, controls)]

    trees = ExtraTreesClassifier(20, min_samples_leaf=2, class_weight="balanced", random_state=seed)
    position_tables = [
        _describe_positions(centroids, centred),
        _describe_positions(rng.permutation(centroids), rotated),
    ]
    checks = {
        "position": (trees, position_tables),
        "orientation": (_create_linear_model(), build_tables(_describe_orientation, rotated)),
        "start vertex": (_create_linear_model(), build_tables(_describe_start, rolled)),
    }
    folds = StratifiedKFold(_FOLD_COUNT, shuffle=True, random_state=seed)
    rows = []
    for check, (model, tables) in checks.items():
        accuracy, control = (
            cross_val_score(model, table, targets, cv=folds, scoring="balanced_accuracy").mean()
            for table in tables
        )
        rows.append((check, accuracy, control, _is_significant(accuracy, control, targets)))
    return pd.DataFrame(rows, columns=["check", "accuracy", "control", "flagged"])


def measure_geometry_leaks(
    curves: Curves, labels: NDArray[Any], groups: NDArray[Any], seed: int = 0
) -> pd.DataFrame:
    """Measure how well the label follows from each family of pose-free measures.

    `linear` and `boosting` are the balanced accuracies of logistic regression and of gradient
    boosting, cross-validated so that each of `groups` stays in one fold.
    """
    rng = np.random.default_rng(seed)
    indices, targets = _subsample_classes(labels, rng)
    curves, groups = curves[indices], groups[indices]
    tables = {
        "Rouse amplitudes": measure_curves(compute_rouse_spectra, curves),
        "shape measures": measure_curves(compute_shape_measures, curves),
        "local geometry": measure_curves(LocalFilters(curves, rng).pool_responses, curves),
    }
    splitter = StratifiedGroupKFold(_FOLD_COUNT, shuffle=True, random_state=seed)
    folds = list(splitter.split(targets, targets, groups))
    boosting = HistGradientBoostingClassifier(
        max_iter=40,
        max_depth=4,
        max_bins=32,
        learning_rate=0.15,
        class_weight="balanced",
        random_state=seed,
    )
    rows = []
    # The tables are too small to gain from threads, which spin if the cores are busy.
    with threadpool_limits(1):
        for check, table in tables.items():
            accuracies = [
                balanced_accuracy_score(targets, cross_val_predict(model, table, targets, cv=folds))
                for model in (_create_linear_model(), boosting)
            ]
            rows.append((check, *accuracies, _is_significant(max(accuracies), 0, targets)))
    return pd.DataFrame(rows, columns=["check", "linear", "boosting", "flagged"])


def count_duplicates(curves: Curves, parts: Parts) -> int:
    """Count the held-out curves that have a copy among the training curves.

    A copy may be translated, rotated, mirrored, scaled, renumbered or slightly noisy.
    """
    is_training = parts == "train"
    if is_training.all() or not is_training.any():
        return 0
    spectra = measure_curves(compute_rouse_spectra, curves)
    distances, _ = KDTree(spectra[is_training]).query(
        spectra[~is_training], distance_upper_bound=_DUPLICATE_TOLERANCE * np.sqrt(ROUSE_MODE_COUNT)
    )
    return int(np.isfinite(distances).sum())


def _subsample_classes(labels: NDArray[Any], rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Draw up to `_MAX_CURVES_PER_CLASS` of each class; return their indices and class numbers."""
    # Class numbers replace the labels, since scikit-learn's forests read "3_1" as 31.
    names, targets = np.unique(labels, return_inverse=True)
    members = [rng.permutation(np.flatnonzero(targets == target)) for target in range(len(names))]
    indices = np.concatenate([entry[:_MAX_CURVES_PER_CLASS] for entry in members])
    return indices, targets[indices]


def _create_linear_model() -> Any:
    classifier = LogisticRegression(alpha=10, class_weight="balanced", max_iter=1000)
    return make_pipeline(StandardScaler(), classifier)


def _is_significant(accuracy: float, control: float, targets: Ints) -> bool:
    """Test whether `accuracy` exceeds both `control` and chance by more than noise."""
    counts = np.bincount(targets)
    standard_error = np.sqrt((0.5 / counts).sum()) / len(counts)
    gain = accuracy - max(control, 1 / len(counts))
    return bool(gain > max(_MIN_ACCURACY_GAIN, _MIN_STANDARD_ERRORS * standard_error))


def _describe_positions(centroids: Floats, centred: list[Floats]) -> Floats:
    """Tabulate the centroids and first vertices in units of the curves' size, or 0 if centred."""
    first_vertices = centroids + np.array([curve[0] for curve in centred])
    size = np.mean([curve.std() for curve in centred])
    positions = np.round(np.c_[centroids, first_vertices] / size, 3)
    return positions * positions[:, :3].any()


def _describe_orientation(curve: Floats) -> Floats:
    """Compute moments and directions whose means over rotations are the same for every shape."""
    bonds = compute_edge_vectors(curve)
    area = np.cross(curve, bonds).sum(axis=0)
    radii = curve[np.arange(8) * len(curve) // 8]
    directions = _normalize_rows(np.vstack([area, radii]))
    tangents = _normalize_rows(bonds)
    inertia = (curve.T @ curve / (curve**2).sum())[np.triu_indices(3)]
    return np.concatenate([directions.ravel(), inertia, (tangents**4).mean(axis=0)])


def _describe_start(curve: Floats) -> Floats:
    """Compute Fourier modes that locate large radii, bonds and bends relative to the first bead."""
    bonds = compute_edge_vectors(curve)
    tangents, sizes = _normalize_rows(bonds), np.linalg.norm([curve, bonds], axis=2)
    bends = (tangents * np.roll(tangents, 1, axis=0)).sum(axis=1)
    profiles = np.vstack([sizes / sizes.mean(axis=1, keepdims=True), bends])
    profiles -= profiles.mean(axis=1, keepdims=True)
    profiles /= profiles.std(axis=1, keepdims=True) + 1e-6
    modes = np.fft.fft(profiles).take(range(1, 7), axis=1, mode="wrap") / len(curve)
    return np.concatenate([modes.real, modes.imag, profiles[:, [0, -1]]], axis=None)


def _normalize_rows(vectors: Floats) -> Floats:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-300)
