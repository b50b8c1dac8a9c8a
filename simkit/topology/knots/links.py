"""Identification of the link of two rings."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from simkit.arrays import Floats
from simkit.errors import SimkitError
from simkit.frame.curve import as_curve
from simkit.topology.knots import tiebreak
from simkit.topology.knots.darts import OVER, POSITIVE
from simkit.topology.knots.diagram import Diagram, LimitReached
from simkit.topology.knots.factorise import TOUCHING, compute_factor_codes
from simkit.topology.knots.identify import (
    MAX_STALLED_SWEEPS,
    check_projection_outcome,
    identify_gauss_code,
)
from simkit.topology.knots.table import (
    ACHIRAL,
    MAX_LINK_CROSSINGS,
    UNKNOT_NAME,
    UNKNOWN,
    load_prime_links,
)


@dataclass(frozen=True)
class Link:
    """The link type of two rings. The name ignores orientations; the linking number does not.

    Attributes:
        name: The LinkInfo name, such as "L2a1"; "unlinked"; or "?" outside the table.
        chirality: "+" for the form that LinkInfo draws, "-", "achiral" or "?".
        linking_number: The Gauss linking number.
        linked: True or False where that is proved, and otherwise None.
        proved: Whether the name is certain.
        limit_reached: The limit that stopped the identification, or "".
    """

    name: str
    chirality: str
    linking_number: int
    linked: bool | None
    proved: bool
    limit_reached: str = ""


UNLINKED = Link("unlinked", ACHIRAL, 0, linked=False, proved=True)


def identify_link(a: ArrayLike, b: ArrayLike) -> Link:
    """Identify the link type of two closed curves.

    Args:
        a: The vertices of the first curve, shape (N, 3).
        b: The vertices of the second curve, shape (M, 3), in the same unit.

    Returns:
        The link: "L2a1" (Hopf), "L5a1" (Whitehead), "unlinked", and so on. Knots in linked rings
        are listed as factors, as in "L2a1#3_1".

    Raises:
        SimkitError: If a curve is not a finite array of that shape, or any two segments intersect.
        LimitReached: If the curves exceed the crossing limits of `identify_knot`.
    """
    names = ("the first curve", "the second curve")
    return identify_validated_link(as_curve(a, name=names[0]), as_curve(b, name=names[1]), names)


def identify_validated_link(a: Floats, b: Floats, names: tuple[str, str]) -> Link:
    outcome, code, stops = compute_factor_codes(np.concatenate([a, b]), len(a), MAX_STALLED_SWEEPS)
    if outcome == TOUCHING:
        one, other = (
            f"point {k} of {names[0]}" if k < len(a) else f"point {k - len(a)} of {names[1]}"
            for k in sorted(code.tolist())
        )
        raise SimkitError(
            f"there is no link type: the segments that start at {one} and {other} "
            "(counted from 0) touch"
        )
    check_projection_outcome(outcome, f"the link of {names[0]} and {names[1]}")
    curves = [code[start:stop].tolist() for start, stop in pairwise([0, *stops.tolist()])]
    rings = [curve for curve in curves if _select_self_crossings(curve) != curve]
    # If one ring is above the other at every crossing, the link is split.
    if len({entry & OVER for ring in rings[:1] for entry in _select_mutual_crossings(ring)}) < 2:
        return UNLINKED
    link = _identify_diagram(Diagram.from_codes(*rings))
    local_diagram = Diagram.from_codes(
        entry for curve in curves if curve not in rings for entry in curve
    )
    knot = identify_gauss_code(local_diagram.code.tobytes())
    if knot.name == UNKNOT_NAME and knot.proved:
        return link
    return Link(
        "|".join(f"{link.name}#{name}" for name in knot.candidates),
        "|".join(f"{link.chirality}#{chirality}" for chirality in knot.chirality.split("|")),
        link.linking_number,
        link.linked,
        link.proved and knot.proved,
        link.limit_reached or knot.limit_reached,
    )


def _select_self_crossings(curve: Sequence[int]) -> list[int]:
    entries = set(curve)
    return [entry for entry in curve if entry ^ OVER in entries]


def _select_mutual_crossings(curve: Sequence[int]) -> list[int]:
    entries = set(curve)
    return [entry for entry in curve if entry ^ OVER not in entries]


@lru_cache(maxsize=1024)
def _identify_diagram(diagram: Diagram) -> Link:
    """Identify a diagram of two curves with mutual crossings, from `simplify_diagram`."""
    linking_number = (
        sum((e & POSITIVE) - 1 for e in _select_mutual_crossings(diagram.curves[0])) // 2
    )
    tabulated = diagram.crossings <= MAX_LINK_CROSSINGS
    # A connected alternating diagram cannot be split (Menasco), and has the fewest crossings.
    linked = linking_number != 0 or diagram.alternating
    if diagram.alternating and not tabulated:
        return Link(UNKNOWN, UNKNOWN, linking_number, linked=True, proved=False)
    try:
        homfly = diagram.homfly()
        name, chirality = _index_links_by_homfly().get(str(homfly), (UNKNOWN, UNKNOWN))
        compute_covers = tiebreak.COVERS[0]
        if (
            name != UNKNOWN
            and not tabulated
            and compute_covers(diagram) != compute_covers(load_prime_links()[name])
        ):
            name = chirality = UNKNOWN
        split_diagram = Diagram.from_codes(*map(_select_self_crossings, diagram.curves))
        linked = linked or homfly != split_diagram.homfly()
    except LimitReached as limit:
        return Link(UNKNOWN, UNKNOWN, linking_number, linked or None, False, str(limit))
    return Link(name, chirality, linking_number, linked or None, tabulated and name != UNKNOWN)


@cache
def _index_links_by_homfly() -> dict[str, tuple[str, str]]:
    """Map HOMFLY polynomials, which are unique to a name, to names and chiralities.

    Both relative orientations of each link are included.
    """
    index: dict[str, tuple[str, str]] = {}
    for name, link in load_prime_links().items():
        first, second = link.curves
        mutual_crossings = {entry >> 2 for entry in _select_mutual_crossings(first)}
        reoriented = (
            [e ^ POSITIVE * (e >> 2 in mutual_crossings) for e in c] for c in (first, second[::-1])
        )
        for diagram in (link, Diagram.from_codes(*reoriented)):
            for chirality, form in (("+", diagram), ("-", diagram.mirror())):
                key = str(form.homfly())
                index[key] = (
                    name,
                    chirality if index.get(key, (name, chirality))[1] == chirality else ACHIRAL,
                )
    return index
