"""Identification of knots and two-ring links, with exact invariants.

- `identify_knot`, `identify_knots`: the `Knot` of closed curves.
- `identify_open_knot`, `closure_probabilities`: the knots of open chains.
- `identify_link`: the `Link` of two rings.
- `knot_core`: the shortest arc that contains a knot.
- `knot_fingerprint`, `UNKNOT`, `NO_KNOT`: fast invariants, callable from numba code.
- `is_same_knot`: comparison of two results that may be ties.
- `braid_word`, `list_knot_names`, `resolve_chirality`: queries of the knot table.
- `LimitReached`: the error raised when a computation would be too expensive.
"""

from simkit.topology.knots.core import knot_core
from simkit.topology.knots.diagram import LimitReached
from simkit.topology.knots.factorise import NO_KNOT, UNKNOT, knot_fingerprint
from simkit.topology.knots.identify import identify_knot, identify_knots
from simkit.topology.knots.knot import Knot, is_same_knot
from simkit.topology.knots.links import Link, identify_link
from simkit.topology.knots.open_chains import closure_probabilities, identify_open_knot
from simkit.topology.knots.table import braid_word, list_knot_names, resolve_chirality

__all__ = [
    "NO_KNOT",
    "UNKNOT",
    "Knot",
    "LimitReached",
    "Link",
    "braid_word",
    "closure_probabilities",
    "identify_knot",
    "identify_knots",
    "identify_link",
    "identify_open_knot",
    "is_same_knot",
    "knot_core",
    "knot_fingerprint",
    "list_knot_names",
    "resolve_chirality",
]
