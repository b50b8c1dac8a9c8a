"""The options that tell the readers what a file does not state."""

from dataclasses import dataclass
from typing import Literal, TypedDict

import numpy as np

from simkit.arrays import Ints
from simkit.errors import SimkitError

FirstAxis = Literal["rings", "frames"]


class FormatOptions(TypedDict, total=False):
    """The keyword-only options of `simkit.load`, which the analysis functions pass on."""

    linear: bool
    atom_style: str | None
    columns: str | None
    first_axis: FirstAxis | None


def check_format_options(options: FormatOptions) -> None:
    """Raise TypeError for an unknown keyword, as a function without `**` would."""
    if unknown := sorted(options.keys() - FormatOptions.__optional_keys__):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")


@dataclass(frozen=True)
class ReadOptions:
    """The validated keywords of `simkit.load`, apart from the paths."""

    beads: int | None = None
    select: str | None = None
    linear: bool = False
    atom_style: str | None = None
    columns: str | None = None
    first_axis: FirstAxis | None = None

    def __post_init__(self) -> None:
        if self.beads is not None and not isinstance(self.beads, int | np.integer):
            raise SimkitError(f"`beads=` must be an integer, not {self.beads!r}")
        if self.beads is not None and self.beads < 3:
            raise SimkitError(f"`beads={self.beads}` is too few: a ring needs at least three")
        if self.first_axis not in (None, "rings", "frames"):
            raise SimkitError(f"`first_axis=` must be 'rings' or 'frames', not {self.first_axis!r}")
        for name in ("select", "atom_style", "columns"):
            if not isinstance(value := getattr(self, name), str | None):
                raise SimkitError(f"`{name}=` must be a string, not {value!r}")


def split_evenly(point_count: int, beads: int) -> Ints:
    """Return the offsets of chains of `beads` consecutive points."""
    if point_count % beads:
        raise SimkitError(f"{point_count} points do not divide into chains of `beads={beads}`")
    return np.arange(0, point_count + 1, beads)
