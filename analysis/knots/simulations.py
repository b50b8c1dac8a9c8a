"""The study's molecular dynamics: one simulation of many separate rings at each temperature."""

from typing import Any

import numpy as np

from analysis.knots.scales import KnotStudyScale
from simkit import Box, Frame
from simkit.arrays import Floats
from simkit.lattice.knots import sample_lattice_knot
from simkit.runs.data_file import DataSystem

KNOTS = ("0_1", "3_1", "4_1", "5_1", "5_2", "6_1", "6_2", "6_3")
BEADS = 100
#: The knot paper gives no stiffness; see docs/knot-paper.md.
BENDING = 10.0
# At this spacing, rings with a radius of at most 16 fill under 2% of the box and rarely touch.
_RING_SPACING = 100.0
_EQUILIBRATION_INTERVALS = 6


def sample_start_polygons() -> Floats:
    """Sample one lattice polygon of each of `KNOTS`, shape (8, beads, 3)."""
    return np.array([sample_lattice_knot(knot, "+", BEADS) for knot in KNOTS], np.float64)


def build_config(scale: KnotStudyScale, temperature: int, polygons: Floats) -> dict[str, Any]:
    """Build the configuration of a run that starts from copies of `polygons` on a cubic grid."""
    counts = np.repeat(scale.ring_counts, [2, len(KNOTS) - 2])
    rings = np.repeat(polygons - polygons.mean(axis=1, keepdims=True), counts, axis=0)
    side = int(np.ceil(np.cbrt(len(rings))))
    sites = _RING_SPACING * (np.array(list(np.ndindex(side, side, side))[: len(rings)]) + 0.5)
    start = Frame(list(rings + sites[:, None]), Box(_RING_SPACING * side))
    model = {
        "temperature": temperature,
        "bending": BENDING,
        "friction": scale.friction[temperature],
    }
    return {
        "seed": temperature,
        "system": DataSystem.from_frame(start),
        "model": model | ({"timestep": 0.01} if temperature == 1 else {}),
        "stages": {
            "equilibration": _EQUILIBRATION_INTERVALS * scale.interval,
            "production": (scale.frame_count - 1) * scale.interval,
        },
        "observe": {"trajectory": scale.interval},
        # Labelling identifies every saved ring, and warns if one has changed its knot.
        "guards": {"every": scale.interval, "topology": False},
    }
