"""The eigenvalues of each chain's gyration tensor, and the shape descriptors that they give."""

import math

import numpy as np

from simkit.arrays import Floats
from simkit.frame import Frame
from simkit.jit import kernel
from simkit.topology.geometry.shape import compute_gyration_tensors

GYRATION_COLUMNS = (
    *("rg2", "eigenvalue_1", "eigenvalue_2", "eigenvalue_3"),
    *("asphericity", "prolateness"),
)


def compute_gyration_columns(frame: Frame) -> dict[str, Floats]:
    """Compute `GYRATION_COLUMNS` for each chain, with λ₁ ≤ λ₂ ≤ λ₃ and Rg² = λ₁ + λ₂ + λ₃.

    With the traceless tensor D = S − Rg² I / 3, the asphericity is (3/2) tr D² / Rg⁴: 0 for a
    sphere, 1/4 for a circle and 1 for a rod. The prolateness is 4 det D / (2 tr D² / 3)^(3/2): −1
    for a circle and 1 for a rod.
    """
    tensors = compute_gyration_tensors(frame.positions, frame.offsets)[1]
    return dict(zip(GYRATION_COLUMNS, _describe_tensors(tensors), strict=True))


@kernel
def _describe_tensors(tensors: Floats) -> Floats:
    """Solve each characteristic cubic in trigonometric form; the prolateness is cos 3φ."""
    columns = np.zeros((len(GYRATION_COLUMNS), len(tensors)))
    for chain, s in enumerate(tensors):
        mean = (s[0, 0] + s[1, 1] + s[2, 2]) / 3
        a, b, c = s[0, 0] - mean, s[1, 1] - mean, s[2, 2] - mean
        d, e, f = s[1, 2], s[0, 2], s[0, 1]
        radius = math.sqrt(2 / 3 * (a * a + b * b + c * c + 2 * (d * d + e * e + f * f)))
        determinant = a * b * c + 2 * d * e * f - a * d * d - b * e * e - c * f * f
        prolateness = min(max(4 * determinant / radius**3, -1.0), 1.0) if radius > 0 else 0.0
        angle = math.acos(prolateness) / 3
        columns[0, chain] = 3 * mean
        for k in range(3):
            columns[1 + k, chain] = max(mean + radius * math.cos(angle + (k + 1) * math.tau / 3), 0)
        columns[4, chain] = (radius / (2 * mean)) ** 2 if mean > 0 else 0.0
        columns[5, chain] = prolateness
    return columns
