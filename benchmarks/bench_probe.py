"""The probe's functionals and mutual information for 2,000 curves, and each tool's time per curve.

The peer is the paper's recipe in plain NumPy and SciPy, with the midpoint rule for writhe, which is
faster than the exact form that simkit uses.
"""

import numpy as np
import pandas as pd
from scipy import ndimage
from sklearn.feature_selection import mutual_info_classif
from timing import measure_min_time

from simkit.arrays import Floats
from simkit.ml.knots.diagrams import compute_contractions
from simkit.ml.knots.probe import estimate_mutual_information
from simkit.topology.functionals import functionals
from simkit.topology.knot_energy import relaxation_path
from simkit.topology.v2 import v2_from_writhe, v2_integral

TOOLS = {
    "v2_from_writhe": v2_from_writhe,
    "v2_integral": v2_integral,
    "contractions": lambda curve: compute_contractions([curve], threads=1),
    "relaxation_path": relaxation_path,
}


def make_random_polygons(count: int, beads: int) -> Floats:
    steps = np.random.default_rng(0).normal(0, 0.63, (count, beads, 3))
    return (steps - steps.mean(axis=1, keepdims=True)).cumsum(axis=1)


def compute_peer_functionals(curve: Floats) -> list[float]:
    bonds = np.roll(curve, -1, axis=0) - curve
    distances = np.linalg.norm(curve[:, None] - curve, axis=2)
    gaps = (curve + bonds / 2)[:, None] - (curve + bonds / 2)
    cubes = np.linalg.norm(gaps, axis=2) ** 3 + np.eye(len(curve))
    omega = (np.cross(bonds[:, None], bonds) * gaps).sum(axis=2) / cubes / (4 * np.pi)
    tangents = bonds / np.linalg.norm(bonds, axis=1, keepdims=True)
    curvature = np.arccos((tangents * np.roll(tangents, 1, axis=0)).sum(axis=1)).sum()
    peaks = [ndimage.label(distances > height)[1] for height in (5, 10, 20)]
    contact_count = np.triu(np.tril(distances <= 5, len(curve) - 10), 10).sum()
    sums = [distances.sum(), omega.sum(), abs(omega).sum()]
    return [
        *sums,
        curvature,
        distances.max(),
        *peaks,
        contact_count,
        curve.var(axis=0).sum() ** 0.5,
    ]


def main() -> None:
    curves, labels = make_random_polygons(2000, 100), np.arange(2000) % 2
    values = functionals(curves)
    jobs = {
        "functionals": lambda: functionals(curves, threads=1),
        "mutual information, with 10 shuffles": lambda: estimate_mutual_information(values, labels),
        "peer: functionals": lambda: [compute_peer_functionals(curve) for curve in curves],
        "peer: mutual information, no shuffles": lambda: mutual_info_classif(values, labels),
    }
    print("CPU seconds for 2,000 curves of 100 beads")
    print(
        pd.Series({name: measure_min_time(job, 2) for name, job in jobs.items()})
        .round(2)
        .to_string()
    )

    def measure_milliseconds(name: str, beads: int, count: int) -> float:
        polygons = make_random_polygons(count, beads)
        return 1e3 * measure_min_time(lambda: list(map(TOOLS[name], polygons)), 1) / count

    print("\nCPU milliseconds for one random polygon")
    sizes = {100: 20, 400: 2}
    times = {
        n: {name: measure_milliseconds(name, n, count) for name in TOOLS}
        for n, count in sizes.items()
    }
    print(pd.DataFrame(times).round(2).to_string())


if __name__ == "__main__":
    main()
