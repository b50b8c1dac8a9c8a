"""The dart representation that kernels edit, and the Gauss code in which a diagram is stored.

Crossing `c` has four darts, the ends of the edges that meet there: `4c` enters below, `4c + 1`
enters above, and `4c + 2` and `4c + 3` leave below and above. `mate[dart]` is the other end of a
dart's edge, or −1 for a removed crossing. `sign[c]` is 1 for a right-handed crossing, else −1.

A Gauss code has one entry per passage through a crossing: `4c`, plus `OVER` if it passes above,
plus `POSITIVE` if the crossing is right-handed. Crossings are numbered in order of first visit.
"""

import numpy as np

from simkit.arrays import Ints
from simkit.jit import inline, kernel

OVER = 1
LEAVING = POSITIVE = 2


@inline
def join_darts(mate: Ints, one: int, other: int) -> None:
    mate[one], mate[other] = other, one


@inline
def get_next_dart(mate: Ints, sign: Ints, dart: int) -> int:
    """Follow a dart's edge and turn right. A dart's face is the one on its right."""
    arrival = mate[dart]
    return (arrival & ~3) | ((arrival - sign[arrival >> 2]) & 3)


@kernel
def trace_gauss_code(mate: Ints, sign: Ints) -> tuple[Ints, Ints]:
    """Return the concatenated Gauss codes of a diagram's curves, and the stop index of each."""
    code, stops = np.empty(len(mate) // 2, np.int64), np.empty(len(mate) // 2, np.int64)
    label, visited = np.full(len(sign), -1, np.int64), np.full(len(mate), 0, np.int64)
    length = curve_count = label_count = 0
    for start in range(len(mate)):
        if start & LEAVING or mate[start] < 0 or visited[start]:
            continue
        dart = start
        while not visited[dart]:
            visited[dart], crossing = 1, dart >> 2
            if label[crossing] < 0:
                label[crossing] = label_count
                label_count += 1
            code[length] = 4 * label[crossing] + (dart & OVER) + POSITIVE * (sign[crossing] > 0)
            length += 1
            dart = mate[dart | LEAVING]
        stops[curve_count] = length
        curve_count += 1
    return code[:length], stops[:curve_count]
