"""The knots of open chains, which are defined only with respect to a closure."""

from collections import Counter

import numpy as np
from numpy.typing import ArrayLike

from simkit.arrays import Floats
from simkit.errors import SimkitError
from simkit.frame.curve import as_curve
from simkit.topology.knots.closure import close_minimally, close_outside
from simkit.topology.knots.identify import identify_validated_curve
from simkit.topology.knots.knot import Knot
from simkit.topology.knots.polygon import normalise_polygon


def identify_open_knot(chain: ArrayLike) -> Knot:
    """Identify the knot of an open chain under the minimally interfering closure.

    Args:
        chain: Bead positions, shape (N, 3), in any length unit.

    Returns:
        The knot of the closed chain.

    Raises:
        SimkitError: If `chain` is not a finite (N, 3) array, or intersects itself.
        LimitReached: If the chain exceeds the crossing limits of `identify_knot`.
    """
    return identify_validated_chain(as_curve(chain, closed=False, name="the chain"), "the chain")


def identify_validated_chain(chain: Floats, name: str) -> Knot:
    return identify_validated_curve(close_minimally(chain), name)


def closure_probabilities(
    chain: ArrayLike, closures: int = 100, seed: int = 0
) -> dict[Knot, float]:
    """Estimate the probability of each knot type of an open chain over random closures.

    In each closure, both ends are extended to infinity in one uniformly random direction.

    Args:
        chain: Bead positions, shape (N, 3), in any length unit.
        closures: The number of random closures.
        seed: The random seed.

    Returns:
        The fraction of closures that gave each knot, in decreasing order.

    Raises:
        SimkitError: If `closures` is below 1, or `chain` is not a finite (N, 3) array or intersects
            itself.
    """
    if closures < 1:
        raise SimkitError(f"`closures=` must be at least 1, not {closures}")
    points, _ = normalise_polygon(as_curve(chain, closed=False, name="the chain"))
    if np.allclose(points[0], points[-1], rtol=0, atol=1e-9):  # The chain is already closed.
        return {identify_validated_chain(points, "the chain"): 1.0}
    directions = np.random.default_rng(seed).normal(size=(closures, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    counts = Counter(
        identify_validated_curve(close_outside(points, (x, y, z), (x, y, z)), "the chain")
        for x, y, z in directions.tolist()
    )
    return {knot: count / closures for knot, count in counts.most_common()}
