"""The classes of a data set: knots given by name or by a start polygon."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from simkit.arrays import Floats, Ints
from simkit.errors import SimkitError
from simkit.frame import as_curve
from simkit.lattice.knots import build_braided_knot, snap_to_lattice
from simkit.topology.knots import Knot, identify_knot, is_same_knot

BOTH_CHIRALITIES = "both"
# Six sticks can form only 3_1, and seven only 3_1 and 4_1. Every other knot needs at least eight.
_STICK_NUMBERS, _MIN_OTHER_STICK_NUMBER = {"0_1": 4, "3_1": 6, "4_1": 7}, 8


@dataclass(frozen=True)
class Enantiomer:
    """One chirality of a class: its labels, a lattice polygon, and that polygon's knot."""

    name: str
    chirality: str
    polygon: Ints
    knot: Knot

    def matches_curve(self, curve: Floats) -> bool:
        return is_same_knot(identify_knot(curve), self.knot)


def get_enantiomers(source: str | ArrayLike, chirality: str) -> list[Enantiomer]:
    """Return the one or two enantiomers of a knot name or a start polygon.

    A polygon keeps its chirality unless `chirality` is "both".
    """
    if isinstance(source, str):
        polygon = build_braided_knot(source, "+" if chirality == BOTH_CHIRALITIES else chirality)
    else:
        polygon = snap_to_lattice(as_curve(source, name="the start polygon"))
    knot = identify_knot(polygon)
    name = source if isinstance(source, str) else knot.name
    enantiomers = [Enantiomer(name, knot.chirality, polygon, knot)]
    if chirality == BOTH_CHIRALITIES and (mirror := identify_knot(-polygon)) != knot:
        enantiomers.append(Enantiomer(name, mirror.chirality, -polygon, mirror))
    return enantiomers


def check_stick_number(enantiomer: Enantiomer, beads: int) -> None:
    """Raise `SimkitError` if `beads` is below a lower bound on the knot's stick number."""
    min_beads = _STICK_NUMBERS.get(enantiomer.knot.name, _MIN_OTHER_STICK_NUMBER)
    if beads < min_beads:
        raise SimkitError(
            f"`beads={beads}` is too few for {enantiomer.name}, which needs at least {min_beads}"
        )
