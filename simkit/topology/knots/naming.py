"""Matching of one factor's diagram against the knot table."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from simkit.topology.knots import tiebreak
from simkit.topology.knots.alexander import compute_alexander_polynomial, compute_determinant
from simkit.topology.knots.diagram import Diagram, LimitReached
from simkit.topology.knots.table import (
    MAX_KNOT_CROSSINGS,
    PrimeKnot,
    load_prime_knots,
    pack_polynomial,
)
from simkit.topology.knots.vassiliev import compute_vassiliev_invariants

# A sum of primes in the table's order. The unknot is the empty sum.
type ConnectedSum = tuple[PrimeKnot, ...]

# A larger simplified diagram is far outside the table, unless its simplification failed.
MAX_NAMED_CROSSINGS = 40


@dataclass(frozen=True)
class Factor:
    """A diagram with no visible connected sum, although its knot may be composite.

    `candidates` are the tabulated knots that no invariant has excluded. `certain` is true if the
    knot must be one of them.
    """

    diagram: Diagram
    determinant: int
    v2: int
    v3: int
    candidates: tuple[ConnectedSum, ...]
    certain: bool
    limit_reached: str


@lru_cache(maxsize=1024)
def identify_factor(diagram: Diagram) -> Factor:
    """Compute the invariants and candidates of a diagram that `simplify_diagram` produced."""
    code, crossings = diagram.code, diagram.crossings
    v2, v3 = compute_vassiliev_invariants(code)
    tabulated = crossings <= MAX_KNOT_CROSSINGS
    candidates: list[ConnectedSum] = []
    limit_reached = ""
    if crossings > MAX_NAMED_CROSSINGS:
        if not diagram.alternating:
            limit_reached = (
                f"identification is limited to diagrams of up to {MAX_NAMED_CROSSINGS} crossings, "
                f"and one factor has {crossings}"
            )
    elif not diagram.alternating:
        alexander = pack_polynomial(compute_alexander_polynomial(code))
        divisors = [
            prime
            for n in range(crossings + 1)
            for prime in load_prime_knots(n)
            if not alexander % prime.alexander
        ]
        candidates = list(_enumerate_sums(divisors, alexander, v2, v3, crossings))
    elif tabulated:
        # Such a diagram is prime (Menasco) and minimal (Kauffman, Murasugi and Thistlethwaite).
        expected = (True, pack_polynomial(compute_alexander_polynomial(code)), v2, v3)
        candidates = [
            (prime,)
            for prime in load_prime_knots(crossings)
            if (prime.alternating, prime.alexander, prime.v2, prime.v3) == expected
        ]
    if candidates:
        candidates, limit_reached = _filter_candidates(diagram, candidates, confirm=not tabulated)
    # Only a diagram with no crossings proves an unknot.
    certain = tabulated and all(candidates)
    return Factor(
        diagram, compute_determinant(code), v2, v3, tuple(candidates), certain, limit_reached
    )


def _enumerate_sums(
    divisors: list[PrimeKnot], alexander: int, v2: int, v3: int, crossings: int
) -> Iterator[ConnectedSum]:
    """Yield every sum of `divisors` with the given invariants and at most `crossings` crossings."""
    if (alexander, v2, v3) == (1, 0, 0):
        yield ()
    for index, first in enumerate(divisors):
        if first.crossings <= crossings and not alexander % first.alexander:
            rest = alexander // first.alexander, v2 - first.v2, v3 - first.v3
            for others in _enumerate_sums(divisors[index:], *rest, crossings - first.crossings):
                yield first, *others


def _filter_candidates(
    diagram: Diagram, candidates: list[ConnectedSum], confirm: bool
) -> tuple[list[ConnectedSum], str]:
    """Filter candidates by the slow invariants. Also return any limit that affected the result.

    With `confirm`, a single candidate is tested too, since the knot may be outside the table.
    """
    limit_reached = ""
    for invariant in (tiebreak.compute_homfly, *tiebreak.COVERS, *tiebreak.CHIRALITY_TESTS):
        names = {tuple(prime.name for prime in candidate) for candidate in candidates}
        remaining_count = len(candidates if invariant not in tiebreak.COVERS else names)
        if remaining_count > 1 or (
            remaining_count and confirm and invariant not in tiebreak.CHIRALITY_TESTS
        ):
            try:
                value = invariant(diagram)
                candidates = [
                    candidate
                    for candidate in candidates
                    if _evaluate_invariant(invariant, candidate) == value
                ]
            except LimitReached as limit:
                limit_reached = str(limit)
    return candidates, limit_reached if len(candidates) > 1 or (candidates and confirm) else ""


@lru_cache(maxsize=1024)
def _evaluate_invariant(
    invariant: Callable[[Diagram], Hashable], candidate: ConnectedSum
) -> Hashable:
    return invariant(Diagram.from_connected_sum(prime.diagram for prime in candidate))
