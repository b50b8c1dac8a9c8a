"""Monte Carlo kernels for many chains on a periodic cubic lattice, with one bead per site at most.

The weight of a state is exp(−ε corners) ∏ z^n exp(−(n − target)² / 2 variance), over chains of n
beads. Fluctuating lengths make the method fast: a branch can retract and another can grow anywhere
else on the ring, without the two rare events having to coincide.

Each site stores one bit per direction in which it has a bond. A BFACF move toggles the four bonds
of one unit square, and its validity depends only on the sites of that square.
"""

import math
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from simkit.arrays import Floats, Ints
from simkit.jit import hot_inline, kernel
from simkit.lattice.grid import STEPS, draw_bits, draw_integer, draw_uniform

# [plane, corner]: the two bonds that a square's corners (0, 0), (1, 0), (0, 1), (1, 1) have in it.
SQUARE_BONDS = np.array(
    [
        [(1 << 2 * first + i) | (1 << 2 * second + j) for j, i in product((0, 1), repeat=2)]
        for first, second in combinations(range(3), 2)
    ],
    np.uint8,
)
_IS_CORNER = np.array([int(bonds in SQUARE_BONDS) for bonds in range(64)])
# A square's state is the sum of its sites' codes. In these units, a code counts the effects of
# toggling: corners gained (plus one per site), beads removed, beads that only turn, and beads that
# block the move.
_REMOVED_UNIT, _TURNED_UNIT, _BLOCKING_UNIT = 9, 45, 225
# Knuth's multiplier. Within one row, a congruential generator suffices and costs one
# multiplication.
_LCG_MULTIPLIER = np.uint64(6364136223846793005)


class LatticeMeltState(NamedTuple):
    shape: Ints
    bonds: Ints  # per site: bit d is set if a bond leaves in direction d
    chain_indices: Ints  # per site: the chain that occupies it, or occupied it last
    lengths: Ints  # per chain
    chain_ends: Ints  # per linear chain: the sites of its two ends


class MeltWeights(NamedTuple):
    target_lengths: Floats
    variances: Floats  # per chain, like `target_lengths`
    corner_energy: float
    fugacity: float


def _encode_site(bonds: int, square: int) -> int:
    shared = (bonds & square).bit_count()
    if bonds and not shared:
        return _BLOCKING_UNIT
    return (
        1
        + _IS_CORNER[bonds ^ square]
        - _IS_CORNER[bonds]
        + (0, _TURNED_UNIT, _REMOVED_UNIT)[shared]
    )


_SITE_CODES = np.array(
    [[[_encode_site(b, int(square)) for b in range(64)] for square in row] for row in SQUARE_BONDS],
    np.uint8,
)


@hot_inline
def _get_neighbour_site(shape: Ints, site: int, direction: int) -> int:
    x = (site // (shape[1] * shape[2]) + STEPS[direction, 0]) % shape[0]
    y = (site // shape[2] + STEPS[direction, 1]) % shape[1]
    z = (site + STEPS[direction, 2]) % shape[2]
    return int((x * shape[1] + y) * shape[2] + z)


@hot_inline
def _find_lowest_direction(bonds: int) -> int:
    direction = 0
    while not bonds >> direction & 1:
        direction += 1
    return direction


@hot_inline
def _accept_length_change(
    weights: MeltWeights, chain: int, length: int, change: int, stream: Ints
) -> bool:
    """Apply the Metropolis test to changing a chain of `length` beads by `change` beads."""
    cost = change * (length - weights.target_lengths[chain] + change / 2) / weights.variances[chain]
    return cost <= 0 or draw_uniform(stream) < math.exp(-cost)


@kernel
def _compute_thresholds(weights: MeltWeights) -> Ints:
    """Compute the probability of toggling a square in each state, in units of 2⁻³².

    Only squares in which exactly two beads turn are valid: toggling others would reconnect chains.
    """
    thresholds = np.zeros(4 * _BLOCKING_UNIT + 1, np.uint64)
    for removed_count in range(3):
        for corners in range(-4, 5):
            weight_ratio = weights.fugacity ** (2 - 2 * removed_count) * math.exp(
                -weights.corner_energy * corners
            )
            thresholds[2 * _TURNED_UNIT + removed_count * _REMOVED_UNIT + corners + 4] = (
                min(weight_ratio, 1.0) * 2**32
            )
    return thresholds


@kernel
def toggle_squares(melt: LatticeMeltState, weights: MeltWeights, sweeps: int, stream: Ints) -> None:
    """Attempt the BFACF move of every unit square in order, `sweeps` times."""
    (nx, ny, nz), bonds, chain_indices, lengths, _ = melt
    thresholds = _compute_thresholds(weights)
    for plane_pass in range(3 * sweeps):
        plane = plane_pass % 3
        codes, square = _SITE_CODES[plane], SQUARE_BONDS[plane]
        for x in range(nx):
            for y in range(ny):
                next_x, next_y = (x + 1) % nx, (y + 1) % ny
                # The rows along z in which the square's corners a, b, c and d lie.
                row = np.uint32((x * ny + y) * nz)
                beside = np.uint32((x * ny + next_y if plane == 2 else next_x * ny + y) * nz)
                above = row if plane else np.uint32((x * ny + next_y) * nz)
                across = beside if plane else np.uint32((next_x * ny + next_y) * nz)
                rise = int(plane > 0)
                random_bits = draw_bits(stream)
                for z in range(nz):
                    upper = np.uint32(z + rise if z + rise < nz else 0)
                    a, b = row + np.uint32(z), beside + np.uint32(z)
                    c, d = above + upper, across + upper
                    state = codes[0, bonds[a]] + codes[1, bonds[b]]
                    state += codes[2, bonds[c]] + codes[3, bonds[d]]
                    random_bits = random_bits * _LCG_MULTIPLIER + np.uint64(1)
                    if random_bits >> np.uint64(32) >= thresholds[state]:
                        continue
                    chain = chain_indices[a if bonds[a] else d]
                    change = 2 - 2 * int((np.int64(state) - 2 * _TURNED_UNIT) // _REMOVED_UNIT)
                    if _accept_length_change(weights, chain, lengths[chain], change, stream):
                        lengths[chain] += change
                        chain_indices[a] = chain_indices[b] = chain_indices[c] = chain_indices[
                            d
                        ] = chain
                        bonds[a] ^= square[0]
                        bonds[b] ^= square[1]
                        bonds[c] ^= square[2]
                        bonds[d] ^= square[3]


@kernel
def move_chain_ends(
    melt: LatticeMeltState, weights: MeltWeights, attempts: int, stream: Ints
) -> None:
    """Attempt to add or remove a bead at an end of a linear chain, which makes it reptate."""
    shape, bonds, chain_indices, lengths, chain_ends = melt
    corner_weight = math.exp(-weights.corner_energy)
    for _ in range(attempts):
        linear, end = divmod(draw_integer(stream, 2 * len(chain_ends)), 2)
        chain, end_site = len(lengths) - len(chain_ends) + linear, chain_ends[linear, end]
        grows = draw_integer(stream, 2) == 1
        direction = draw_integer(stream, 6) if grows else _find_lowest_direction(bonds[end_site])
        site = _get_neighbour_site(shape, end_site, direction)
        if bonds[site] if grows else lengths[chain] == 2:
            continue
        joint = bonds[end_site] | 1 << direction if grows else bonds[site]
        weight_ratio = 6 * weights.fugacity * (corner_weight if _IS_CORNER[joint] else 1.0)
        change = 1 if grows else -1
        if draw_uniform(stream) < (
            weight_ratio if grows else 1 / weight_ratio
        ) and _accept_length_change(weights, chain, lengths[chain], change, stream):
            bonds[end_site] ^= 1 << direction
            bonds[site] ^= 1 << (direction ^ 1)
            chain_indices[site], chain_ends[linear, end] = chain, site
            lengths[chain] += change


@kernel
def trace_chains(melt: LatticeMeltState, starts: Ints) -> Floats:
    """Return the unwrapped bead positions of all chains, traced from the sites `starts`."""
    (nx, ny, nz), beads, bead = melt.shape, np.empty((melt.lengths.sum(), 3)), 0
    for chain, start in enumerate(starts):
        x, y, z, backward_bond = start // (ny * nz), start // nz % ny, start % nz, 0
        for _ in range(melt.lengths[chain]):
            beads[bead, 0], beads[bead, 1], beads[bead, 2] = x, y, z
            bead += 1
            forward_bond = melt.bonds[(x % nx * ny + y % ny) * nz + z % nz] ^ backward_bond
            if forward_bond:
                direction = _find_lowest_direction(forward_bond)
                x, y, z = x + STEPS[direction, 0], y + STEPS[direction, 1], z + STEPS[direction, 2]
                backward_bond = 1 << (direction ^ 1)
    return beads
