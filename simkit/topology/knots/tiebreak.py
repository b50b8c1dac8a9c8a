"""Stronger, slower invariants, for knots that the fast invariants cannot distinguish."""

from collections.abc import Callable, Hashable

import numpy as np

from simkit.arrays import Ints
from simkit.topology.knots.darts import OVER, POSITIVE
from simkit.topology.knots.diagram import Diagram, LimitReached

# The search for covers of degree d grows as d! to the power of the group's generators.
_MAX_GENERATORS = {5: 5, 6: 4}


def compute_homfly(knot: Diagram) -> Hashable:
    return str(knot.homfly())


def compute_linking_form(knot: Diagram) -> Hashable:
    """Test, for small primes p, whether the double branched cover's linking form takes squares.

    The form is the inverse of the Goeritz matrix. Mirroring negates it, and −1 is not a square
    modulo p = 4k + 3, so this detects the chirality of 9_42 and 10_71, which the polynomials do
    not.
    """
    goeritz = _build_goeritz_matrix(knot)
    determinant = round(np.linalg.det(goeritz))
    self_linking = np.rint(np.diag(np.linalg.inv(goeritz)) * determinant).astype(int).tolist()
    return tuple(
        frozenset(pow(value * determinant // p, p // 2, p) for value in self_linking) - {0}
        for p in (7, 11, 19, 23, 31, 43, 47)
        if determinant % p == 0 and determinant % p**2
    )


def _build_goeritz_matrix(knot: Diagram) -> Ints:
    """Build the Goeritz matrix. Edge k ends at passage k; for even k its right face is white."""
    from scipy.sparse.csgraph import connected_components

    (code,) = knot.curves
    edges = len(code)
    over = {entry >> 2: index for index, entry in enumerate(code) if entry & OVER}
    under = [index for index, entry in enumerate(code) if not entry & OVER]
    same_face = np.zeros((edges, edges), dtype=bool)
    for below in under:
        above = over[code[below] >> 2]
        beside, opposite = above, (above + 1) % edges
        if (below % 2 == 0) == bool(code[below] & POSITIVE):
            beside, opposite = opposite, beside
        same_face[below, beside] = same_face[(below + 1) % edges, opposite] = True
    count, face = connected_components(same_face, directed=False)
    weights = np.zeros((count, count), dtype=np.int64)
    for below in under:
        weights[face[below], face[(below + 1) % edges]] += (-1) ** below
    weights = weights + weights.T
    return (np.diag(weights.sum(axis=0)) - weights)[1:, 1:]


def _create_cover_invariant(degree: int) -> Callable[[Diagram], Hashable]:
    def compute_cover_homology(knot: Diagram) -> Hashable:
        """Compute the first homology of each cover of the complement, which separates mutants."""
        group = knot.to_regina().group()
        if group.countGenerators() > _MAX_GENERATORS[degree]:
            raise LimitReached(
                f"the search for {degree}-fold covers has a limit of {_MAX_GENERATORS[degree]} "
                f"generators, and the knot group has {group.countGenerators()}"
            )
        return tuple(sorted(str(cover.abelianisation()) for cover in group.enumerateCovers(degree)))

    return compute_cover_homology


def compute_cabled_jones(knot: Diagram) -> Hashable:
    return str(knot.jones(cable=2))


# In order of increasing cost. Mirroring does not change the covers.
COVERS = (_create_cover_invariant(5), _create_cover_invariant(6))
CHIRALITY_TESTS = (compute_linking_form, compute_cabled_jones)
