"""The result of identifying one knot."""

import math
from dataclasses import dataclass, field
from itertools import chain, product
from typing import Any, Self

import numpy as np

from simkit.topology.knots.alexander import compute_alexander_polynomial
from simkit.topology.knots.diagram import Diagram, LimitReached
from simkit.topology.knots.naming import Factor
from simkit.topology.knots.table import ACHIRAL, UNKNOT_NAME, UNKNOWN

MAX_ALEXANDER_CROSSINGS = 1000
# Candidate counts multiply across factors. Above this total, tied factors are reported as unknown.
_MAX_CANDIDATES = 64


@dataclass(frozen=True)
class Knot:
    """A knot's name and exact invariants. Equality compares the first five attributes.

    Attributes:
        name: The KnotInfo name, such as "3_1"; "#" joins factors, "|" joins tied candidates, and
            "?" is a factor outside the table.
        chirality: "+", "-", "achiral" or "?" for each factor, joined in the same way.
        determinant: |Δ(−1)|.
        v2: The Vassiliev invariant of order 2, which is 1 for a trefoil.
        v3: The Vassiliev invariant of order 3, which is 1 for the right-handed trefoil.
        proved: True if the name is certain. False if it is only consistent with all computed
            invariants, or contains a tie or an unknown factor.
        limit_reached: The limit that stopped the identification, or "".
        factors: The simplified factors.
    """

    name: str
    chirality: str
    determinant: int
    v2: int
    v3: int
    proved: bool = field(compare=False)
    limit_reached: str = field(compare=False, repr=False)
    factors: tuple[Factor, ...] = field(compare=False, repr=False)

    @classmethod
    def from_factors(cls, factors: tuple[Factor, ...]) -> Self:
        """Create the connected sum of identified factors.

        Args:
            factors: The factors; none for the unknot.

        Returns:
            The knot.
        """
        name, chirality = _format_name_and_chirality(factors)
        return cls(
            name,
            chirality,
            math.prod(factor.determinant for factor in factors),
            sum(factor.v2 for factor in factors),
            sum(factor.v3 for factor in factors),
            all(factor.certain for factor in factors) and not {"|", UNKNOWN} & set(name),
            next((factor.limit_reached for factor in factors if factor.limit_reached), ""),
            factors,
        )

    @property
    def candidates(self) -> list[str]:
        """Return the names that are consistent with the invariants: one, unless there is a tie."""
        return self.name.split("|")

    @property
    def diagram(self) -> Diagram:
        """Return the simplified diagram, oriented like the curve."""
        return Diagram.from_connected_sum(factor.diagram for factor in self.factors)

    @property
    def crossings(self) -> int:
        """Return the simplified diagram's crossing count, which bounds the crossing number."""
        return sum(factor.diagram.crossings for factor in self.factors)

    def alexander(self) -> tuple[int, ...]:
        """Compute the Alexander polynomial.

        Returns:
            The coefficients of Δ(t), which are palindromic and sum to 1.

        Raises:
            LimitReached: If a factor has over 1,000 crossings.
        """
        coefficients = np.ones(1, dtype=object)
        for factor in self.factors:
            if factor.diagram.crossings > MAX_ALEXANDER_CROSSINGS:
                raise LimitReached(
                    f"the Alexander polynomial has a limit of {MAX_ALEXANDER_CROSSINGS} crossings "
                    f"in one factor, and the diagram has {factor.diagram.crossings}"
                )
            coefficients = np.convolve(
                coefficients, np.array(compute_alexander_polynomial(factor.diagram.code), object)
            )
        return tuple(coefficients.tolist())

    def homfly(self) -> Any:
        """Compute the HOMFLY polynomial, with the skein relation α P₊ − P₋ / α = z P₀.

        Returns:
            A `regina.Laurent2` in (α, z).

        Raises:
            LimitReached: If a factor has over 150 crossings or a treewidth above 7.
        """
        return math.prod(
            (factor.diagram.homfly() for factor in self.factors),
            start=Diagram.from_codes([]).homfly(),
        )

    def jones(self) -> Any:
        """Compute the Jones polynomial.

        Returns:
            A `regina.Laurent` in √t.

        Raises:
            LimitReached: If a factor has over 150 crossings or a treewidth above 10.
        """
        return math.prod(
            (factor.diagram.jones() for factor in self.factors),
            start=Diagram.from_codes([]).jones(),
        )

    def pd_code(self) -> list[list[int]]:
        """Export the simplified diagram for `snappy.Link` and `regina.Link.fromPD`.

        Returns:
            Four edge numbers per crossing. The unknot's list is empty.
        """
        return self.diagram.pd_code()

    def gauss_code(self) -> list[int]:
        """Export the simplified diagram as a classical Gauss code, which omits chirality.

        `regina.Link.fromGauss` may therefore return the mirror image; use `pd_code` instead.

        Returns:
            The crossings in order of visit, numbered from 1 and negative for an underpass.
        """
        return self.diagram.gauss_code()[0]


def _format_name_and_chirality(factors: tuple[Factor, ...]) -> tuple[str, str]:
    """Format the name and the chirality, with factors joined by # and candidates by |."""
    named = [factor.candidates for factor in factors if factor.candidates]
    if math.prod(map(len, named)) > _MAX_CANDIDATES:
        named = [candidates for candidates in named if len(candidates) == 1]
    unknown = [UNKNOWN] * (len(factors) - len(named))
    chiralities: dict[str, list[str]] = {}
    for primes in sorted(sorted(chain(*choice)) for choice in product(*named)):
        name = "#".join([prime.name for prime in primes] + unknown) or UNKNOT_NAME
        signs = [prime.chirality for prime in primes] + unknown or [ACHIRAL]
        chiralities[name] = [
            a if a == b else UNKNOWN
            for a, b in zip(signs, chiralities.get(name, signs), strict=True)
        ]
    return "|".join(chiralities), "|".join(map("#".join, chiralities.values()))


def is_same_knot(one: Knot, other: Knot) -> bool:
    """Test whether two identifications are consistent, allowing for ties.

    Args:
        one: The first result.
        other: The second result.

    Returns:
        True if the invariants are equal and a candidate has the same name and chirality in both.
    """
    candidate_sets = [
        set(zip(knot.candidates, knot.chirality.split("|"), strict=True)) for knot in (one, other)
    ]
    has_equal_invariants = (one.determinant, one.v2, one.v3) == (
        other.determinant,
        other.v2,
        other.v3,
    )
    return has_equal_invariants and bool(candidate_sets[0] & candidate_sets[1])
