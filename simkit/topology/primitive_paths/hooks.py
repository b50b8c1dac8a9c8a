"""The exact solution for two linear chains that hook each other once and touch nothing else.

A sweep moves one path at a time, so a hook stays where the two chains first meet. For an isolated
hook the shortest paths are known: both pass through the point whose summed distance to the four
ends is least.
"""

import numpy as np

from simkit.arrays import Floats
from simkit.topology.gauss.writhe import linking_number
from simkit.topology.primitive_paths.sweep import STANDOFF

_MAX_ITERATION_COUNT = 1000
_TOLERANCE = 1e-9


def solve_hook(first: Floats, second: Floats) -> Floats | None:
    """Find the kink positions of two hooked paths, each of shape (nodes, 3), by Weiszfeld's method.

    Returns the two positions, or None if the optimum is not a hook of the same handedness.
    """
    ends = np.concatenate([first[[0, -1]], second[[0, -1]]])
    contact = ends.mean(axis=0)
    for _ in range(_MAX_ITERATION_COUNT):
        distances = np.linalg.norm(ends - contact, axis=1)
        if distances.min() < 10 * STANDOFF:
            return None
        tangents = (ends - contact) / distances[:, None]
        step = tangents.sum(axis=0) / (1 / distances).sum()
        contact += step
        if np.linalg.norm(step) < _TOLERANCE:
            break
    tension = tangents[0] + tangents[1]
    if np.linalg.norm(tension) < STANDOFF:
        return None
    kinks = contact + np.outer([-0.5, 0.5], STANDOFF * tension / np.linalg.norm(tension))
    moved = [ends[0], kinks[0], ends[1]], [ends[2], kinks[1], ends[3]]
    # The Gauss integral of open paths is continuous, except for a jump by 1 at a crossing.
    before, after = (linking_number(a, b, False, threads=1) for a, b in ((first, second), moved))
    return kinks if abs(after - before) < 0.5 else None
