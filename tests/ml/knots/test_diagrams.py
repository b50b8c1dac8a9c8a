from itertools import combinations

import numpy as np
from scipy.special import eval_legendre

from helpers.knot_datasets import make_random_knots
from helpers.polygons import make_gaussian_polygons
from simkit.geoknot.offlattice import randomize_pose
from simkit.ml.knots import diagrams
from simkit.topology.gauss.writhe import writhe_matrix


def compute_naive_contractions(curve):
    """Sum chord by chord, with Legendre's polynomials in place of spherical harmonics."""
    n, following = len(curve), np.roll(curve, -1, axis=0)
    i, k = np.array(list(combinations(range(n), 2))).T
    omega, chords = writhe_matrix(curve)[i, k], (curve + following)[k] - (curve + following)[i]
    chords /= np.linalg.norm(chords, axis=1, keepdims=True)
    lengths = np.linalg.norm(following - curve, axis=1)
    contour = (lengths.cumsum() - lengths / 2) / lengths.sum()

    def compare_indices(a, b):
        return np.heaviside(b[None] - a[:, None], 0.5)

    later = compare_indices(i, i) * compare_indices(i, k).T * compare_indices(k, k)
    sums = contour[i] + contour[k]
    mean_sign = 1 - 2 * (sums[None] - sums[:, None])
    actual = {"single": 2 * omega.sum()}
    for d in range(diagrams.DEGREE + 1):
        kernel = np.outer(omega, omega) * eval_legendre(d, chords @ chords.T)
        crossing = later + (-1) ** d * later.T
        actual[f"crossed_{d}"] = (later * kernel * mean_sign ** (d % 2)).sum()
        actual[f"uncrossed_{d}"] = (kernel * (0.5 - later)).sum()
        actual[f"crossed_twice_{d}"] = omega @ (crossing @ kernel * crossing).sum(axis=1)
        actual[f"chain_{d}"] = (crossing * kernel).sum(axis=1) @ (crossing @ omega)
    return [actual[name] for name in diagrams.CONTRACTION_NAMES]


def test_contractions_match_naive_sums(monkeypatch):
    monkeypatch.setattr(diagrams, "CROSSINGS_PER_SEGMENT", 100)
    monkeypatch.setattr(diagrams, "MAX_MATRIX_ENTRY", 100)
    curve = make_gaussian_polygons(1, 16, seed=4)[0]
    np.testing.assert_allclose(
        diagrams.compute_contractions([curve])[0], compute_naive_contractions(curve), atol=2e-5
    )


def test_contractions_are_pose_invariant_with_mirror_parity():
    random_curves, _ = make_random_knots()
    curve = random_curves[-1]
    moved = 1e3 * randomize_pose(curve, np.random.default_rng(0)) + 1e5
    plain, *others, mirrored = diagrams.compute_contractions([curve, moved, curve[::-1], -curve])
    np.testing.assert_allclose(others, [plain, plain], atol=2e-3)
    signs = np.where(np.isin(diagrams.CONTRACTION_NAMES, diagrams.EVEN_NAMES), 1, -1)
    np.testing.assert_allclose(mirrored * signs, plain, atol=1e-4)
