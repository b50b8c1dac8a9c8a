"""Knot and link diagrams, and their conversion to Regina."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from simkit.arrays import Ints
from simkit.errors import SimkitError
from simkit.topology.knots.darts import OVER, POSITIVE

# The cost of HOMFLY and Jones grows faster than exponentially with a diagram's treewidth.
MAX_POLYNOMIAL_CROSSINGS = 150
MAX_HOMFLY_TREEWIDTH = 7
MAX_JONES_TREEWIDTH = 10


class LimitReached(SimkitError):
    """A computation was refused because its cost would exceed a documented limit."""


@dataclass(frozen=True)
class Diagram:
    """A knot or link diagram.

    Attributes:
        curves: One Gauss code per closed curve, with entries as in `darts`. The code of a curve
            without crossings is empty.
    """

    curves: tuple[tuple[int, ...], ...]

    @classmethod
    def from_codes(cls, *curves: Iterable[int]) -> Self:
        """Create a diagram from Gauss codes, renumbering crossings in order of first visit."""
        labels: dict[int, int] = {}
        return cls(
            tuple(
                tuple(
                    4 * labels.setdefault(entry >> 2, len(labels)) + (entry & 3) for entry in code
                )
                for code in curves
            )
        )

    @classmethod
    def from_connected_sum(cls, knots: Iterable[Self]) -> Self:
        """Create the diagram of the connected sum of `knots`."""
        code: list[int] = []
        for knot in knots:
            offset = 2 * len(code)
            code += [offset + entry for entry in knot.curves[0]]
        return cls((tuple(code),))

    @property
    def code(self) -> Ints:
        """Return a knot's Gauss code as the int64 array that kernels take."""
        return np.array(self.curves[0], dtype=np.int64)

    @property
    def crossings(self) -> int:
        return sum(map(len, self.curves)) // 2

    @property
    def alternating(self) -> bool:
        return all((code[k] ^ code[k - 1]) & OVER for code in self.curves for k in range(len(code)))

    @property
    def signs(self) -> list[int]:
        """Return the sign of each crossing; a right-handed crossing is positive."""
        signs = {entry >> 2: (entry & POSITIVE) - 1 for code in self.curves for entry in code}
        return [signs[crossing] for crossing in range(self.crossings)]

    def mirror(self) -> Self:
        """Return the mirror image, in which every crossing is switched."""
        return type(self)(
            tuple(tuple(entry ^ (OVER | POSITIVE) for entry in code) for code in self.curves)
        )

    def gauss_code(self) -> list[list[int]]:
        """List each curve's crossings in order, numbered from 1 and negative for an underpass."""
        return [
            [((entry >> 2) + 1) * (1 if entry & OVER else -1) for entry in code]
            for code in self.curves
        ]

    def pd_code(self) -> list[list[int]]:
        """Return the planar diagram code for SnapPy, Regina and KnotInfo, without free loops."""
        return self.to_regina().pdData()

    def to_regina(self) -> Any:
        """Convert the diagram to a `regina.Link`."""
        import regina

        return regina.Link.fromData(self.signs, [code or [0] for code in self.gauss_code()])

    def homfly(self) -> Any:
        """Compute the HOMFLY polynomial, with α P₊ − P₋ / α = z P₀, as a `regina.Laurent2`."""
        return _check_complexity(self.to_regina(), "HOMFLY", MAX_HOMFLY_TREEWIDTH).homflyAZ()

    def jones(self, cable: int = 1) -> Any:
        """Compute the Jones polynomial of `cable` parallel copies, as a `regina.Laurent` in √t."""
        link = self.to_regina()
        link = link if cable == 1 else link.parallel(cable)
        return _check_complexity(link, "Jones", MAX_JONES_TREEWIDTH).jones()


def _check_complexity(link: Any, polynomial: str, max_treewidth: int) -> Any:
    """Return `link`, or raise LimitReached if its crossing count or treewidth is too large."""
    if not link.size():  # Regina crashes on the tree decomposition of a diagram with no crossings.
        return link
    if link.size() > MAX_POLYNOMIAL_CROSSINGS:
        excess = f"{MAX_POLYNOMIAL_CROSSINGS} crossings, and the diagram has {link.size()}"
    elif (treewidth := link.niceTreeDecomposition().width()) > max_treewidth:
        excess = f"treewidth {max_treewidth}, and the diagram has {treewidth}"
    else:
        return link
    raise LimitReached(f"the {polynomial} polynomial has a limit of {excess}")
