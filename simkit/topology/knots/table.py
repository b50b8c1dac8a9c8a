"""The prime knots to 12 crossings and the two-ring links to 7, from KnotInfo and LinkInfo.

`scripts/build_knot_table.py` writes the file. It stores the "+" form of each knot.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from simkit.arrays import Ints
from simkit.errors import SimkitError
from simkit.topology.knots.diagram import Diagram

TABLE_FILE = Path(__file__).with_name("table.npz")
MAX_KNOT_CROSSINGS, MAX_LINK_CROSSINGS = 12, 7
UNKNOT_NAME, UNKNOWN, ACHIRAL = "0_1", "?", "achiral"
_SIGNS = {"right": "+", "left": "-"}
# Δ evaluated at this power of two has each coefficient in separate bits, and is multiplicative.
_RADIX = 2**20


class PrimeKnot(NamedTuple):
    """One chirality of one prime knot. The sort order is the table's, with "+" before "-"."""

    row: int
    chirality: str
    name: str
    crossings: int
    alternating: bool
    alexander: int
    v2: int
    v3: int

    @property
    def diagram(self) -> Diagram:
        diagram = Diagram.from_codes(_load_table()["code"][self.row, : 2 * self.crossings].tolist())
        return diagram.mirror() if self.chirality == "-" else diagram


def pack_polynomial(alexander: Sequence[int]) -> int:
    """Encode an Alexander polynomial as one positive integer, ignoring trailing zeros."""
    value = 0
    for coefficient in reversed(alexander):
        value = value * _RADIX + coefficient
    return abs(value)


@cache
def _load_table() -> dict[str, Ints]:
    with np.load(TABLE_FILE) as file:
        return dict(file)


@cache
def load_prime_knots(crossings: int) -> list[PrimeKnot]:
    """Load both chiralities of every prime knot with this crossing number."""
    table = _load_table()
    rows = np.flatnonzero(table["crossings"] == crossings)
    columns = ("name", "achiral", "alternating", "alexander", "v2", "v3")
    return [
        PrimeKnot(
            row,
            factor_chirality,
            name,
            crossings,
            alternating,
            pack_polynomial(alexander),
            v2,
            sign * v3,
        )
        for row, name, achiral, alternating, alexander, v2, v3 in zip(
            rows.tolist(), *(table[column][rows].tolist() for column in columns), strict=True
        )
        for factor_chirality, sign in ([(ACHIRAL, 1)] if achiral else [("+", 1), ("-", -1)])
    ]


@cache
def load_prime_links() -> dict[str, Diagram]:
    """Load LinkInfo's diagram of each prime link of two rings."""
    table = _load_table()
    return {
        name: Diagram.from_codes(*(code[code >= 0].tolist() for code in codes))
        for name, codes in zip(table["link_name"].tolist(), table["link_code"], strict=True)
    }


def list_knot_names(max_crossings: int = MAX_KNOT_CROSSINGS) -> list[str]:
    """List the names of the tabulated prime knots.

    Args:
        max_crossings: The largest crossing number to include. The table ends at 12.

    Returns:
        The names, in KnotInfo's order.
    """
    table = _load_table()
    return table["name"][table["crossings"] <= max_crossings].tolist()


def parse_chirality(chirality: str) -> str:
    """Convert `chirality` to the notation of `identify_knot`: "left#right" becomes "-#+"."""
    return "#".join(_SIGNS.get(word, word) for word in chirality.split("#"))


def resolve_chirality(name: str, chirality: str = "+") -> str:
    """Return the chirality that `identify_knot` reports for `braid_word(name, chirality)`.

    Args:
        name: A prime knot or a sum, such as "3_1#4_1".
        chirality: The requested chirality, as in `braid_word`.

    Returns:
        "+", "-" or "achiral" for each factor in the table's order, joined by "#".

    Raises:
        SimkitError: If `name` is not in the table, or `chirality` is invalid for it.
    """
    return (
        "#".join(factor_chirality for _, factor_chirality in _parse_factors(name, chirality))
        or ACHIRAL
    )


def braid_word(name: str, chirality: str = "+") -> list[int]:
    """Return a braid whose closure is the given knot.

    Args:
        name: A prime knot or a sum, such as "3_1#4_1".
        chirality: "+" or "-" for all factors, or one sign per factor, as in "+#-". Achiral factors
            ignore it.

    Returns:
        The generators: k is a right-handed crossing of strands k and k + 1, and −k a left-handed
        one. The unknot's list is empty.

    Raises:
        SimkitError: If `name` is not in the table, or `chirality` is invalid for it.
    """
    word: list[int] = []
    for row, factor_chirality in _parse_factors(name, chirality):
        shift, sign = max(map(abs, word), default=0), -1 if factor_chirality == "-" else 1
        word += [sign * (k + shift if k > 0 else k - shift) for k in _get_braid(row)]
    return word


def _get_braid(row: int) -> list[int]:
    return [k for k in _load_table()["braid"][row].tolist() if k]


def _parse_factors(name: str, chirality: str) -> list[tuple[int, str]]:
    """Return the table row and chirality of each prime factor, in the table's order."""
    table, names, chiralities = (
        _load_table(),
        name.split("#"),
        parse_chirality(chirality).split("#"),
    )
    if len(chiralities) not in (1, len(names)) or not {"+", "-", ACHIRAL}.issuperset(chiralities):
        raise SimkitError(
            f"the chirality of {name} must be +, - or {ACHIRAL}, or one of these for each factor "
            f"joined by #, not {chirality!r}"
        )
    factors = []
    for factor, factor_chirality in zip(
        names, chiralities * (len(names) // len(chiralities)), strict=True
    ):
        if factor == UNKNOT_NAME:
            continue
        rows = np.flatnonzero(table["name"] == factor)
        if not len(rows):
            raise SimkitError(
                f"there is no knot {factor!r} in the table, whose names go to "
                f"{MAX_KNOT_CROSSINGS} crossings and look like 0_1, 3_1, 10_132, 11n_34 or 3_1#4_1"
            )
        achiral = table["achiral"][rows[0]]
        if factor_chirality == ACHIRAL and not achiral:
            raise SimkitError(f"{factor} is chiral, so its chirality must be + or -")
        factors.append((int(rows[0]), ACHIRAL if achiral else factor_chirality))
    return sorted(factors)
