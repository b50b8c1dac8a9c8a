"""ThreadNet's input: the beads that may lie beyond their partner's surface, and their features.

The running sum of a chain's landscape is the solid angle that the partner ring subtends, over 4π.
Here it is the bead's *winding*: near 0 far from the ring, about ½ on its surface, and near 1 once
through. Beads with |winding| > `MIN_SITE_WINDING` are *sites*. A site's features are invariant
under rotation, reflection, scaling, and a change of a chain's start vertex or direction.
"""

from typing import NamedTuple

import numpy as np

from simkit.arrays import Bools, Floats, Ints
from simkit.jit import fast_kernel, kernel
from simkit.ml.threading.pairs import Pairs
from simkit.ml.threading.shell_features import (
    SHELL_FEATURE_COUNT,
    compute_shell_features,
    get_column,
    set_column,
)
from simkit.parallel import map_in_threads, resolve_thread_count
from simkit.topology.gauss.solid_angle import compute_direction, integrate_segment_pair
from simkit.topology.geometry.vectors import (
    Vector,
    add,
    get_point,
    norm,
    scale,
    set_point,
    subtract,
)

MIN_SITE_WINDING = 0.3
#: The dilation, in beads, of each of the network's convolutions.
DILATIONS = (1, 2, 4)
FEATURE_COUNT = 1 + 2 * len(DILATIONS) + SHELL_FEATURE_COUNT
# The minimum number of sites for a thread: about a millisecond of work.
_SITES_PER_TASK = 1000
# Any generic unit vector is suitable.
_RAY = tuple((np.array([np.pi, np.e, 5.0]) / np.linalg.norm([np.pi, np.e, 5.0])).tolist())


class Windings(NamedTuple):
    """Chain `2p` is the first of pair `p` and `2p + 1` the second; `bounds` delimit their beads."""

    values: Floats
    bounds: Ints
    #: The Gauss integral of each pair.
    linking: Floats


class Sites(NamedTuple):
    """The sites of a batch of pairs, with the arrays that the network reads."""

    windings: Windings
    #: Each site's index in `windings.values`, and its chain.
    beads: Ints
    chains: Ints
    features: Floats
    #: By dilation, the sites ahead and behind; an index equal to the site count means none.
    neighbours: Ints
    #: Linked rings have no sites: each must thread the other.
    linked: Bools
    closed: Bools


def compute_windings(pairs: Pairs) -> Windings:
    """Compute the winding of every bead about its partner, and each pair's Gauss integral."""
    bounds = np.r_[0, np.cumsum(pairs.lengths)]
    values, linking = np.zeros(bounds[-1], np.float32), np.empty(len(pairs))
    _accumulate_windings(
        *_get_geometry(pairs), pairs.closed, pairs.landscapes, pairs.starts, bounds, values, linking
    )
    return Windings(values, bounds, linking)


def find_sites(pairs: Pairs, threads: int | None = 1) -> Sites:
    """Find the sites of `pairs`, and compute their features."""
    values, bounds, linking = windings = compute_windings(pairs)
    closed = pairs.closed[pairs.members]
    linked = closed.all(axis=1) & (np.rint(linking) != 0)
    beads = np.flatnonzero(np.abs(values) > MIN_SITE_WINDING)
    chains = np.searchsorted(bounds, beads, side="right") - 1
    beads, chains = beads[~linked[chains // 2]], chains[~linked[chains // 2]]
    first, length, is_ring = bounds[chains], np.diff(bounds)[chains], closed.ravel()[chains]

    def offset_beads(step: int) -> Ints:
        """Index the beads `step` further on: cyclic in a ring, clipped in a linear chain."""
        index = beads - first + step
        return first + np.where(is_ring, index % length, np.clip(index, 0, length - 1))

    neighbours = np.array([[offset_beads(step), offset_beads(-step)] for step in DILATIONS])
    site_indices = np.full(len(values), len(beads))
    site_indices[beads] = np.arange(len(beads))
    signs = np.sign(values[beads])
    nearby = values[neighbours] * signs
    profile = np.vstack([values[beads] * signs, nearby.max(axis=1), nearby.min(axis=1)])
    shell_features = np.empty((len(beads), SHELL_FEATURE_COUNT), np.float32)
    arrays = chains, beads - first, signs, shell_features
    task_count = min(resolve_thread_count(threads), 1 + len(beads) // _SITES_PER_TASK)
    tasks = zip(*(np.array_split(array, task_count) for array in arrays), strict=True)
    geometry = _get_geometry(pairs)
    map_in_threads(lambda task: _compute_site_features(*geometry, *task), tasks, threads)
    features = np.hstack([np.clip(profile.T, -1, 1.5), shell_features])
    return Sites(windings, beads, chains, features, site_indices[neighbours], linked, closed)


def _get_geometry(pairs: Pairs) -> tuple[Floats, Ints, Ints, Floats]:
    return pairs.positions, pairs.offsets, pairs.members, pairs.separations


@fast_kernel
def _get_relative_position(
    positions: Floats, index: int, separations: Floats, chain: int
) -> Vector:
    """Return bead `index` of `chain`, relative to the centre of its partner."""
    shift = scale(get_point(separations, chain // 2), 1.0 if chain % 2 else -1.0)
    return add(get_point(positions, index), shift)


@kernel
def _accumulate_windings(
    positions: Floats,
    offsets: Ints,
    members: Ints,
    separations: Floats,
    closed: Bools,
    landscapes: Floats,
    starts: Ints,
    bounds: Ints,
    values: Floats,
    linking: Floats,
) -> None:
    """Accumulate each landscape from the solid angle at its first bead, minus the rounded mean."""
    for chain in range(2 * len(members)):
        pair, side = divmod(chain, 2)
        active, passive = members[pair, side], members[pair, 1 - side]
        beads = bounds[chain + 1] - bounds[chain]
        if closed[passive]:
            origin = _get_relative_position(positions, offsets[active], separations, chain)
            first = _compute_solid_angle(positions[offsets[passive] : offsets[passive + 1]], origin)
            winding, total = first, 0.0
            for k in range(bounds[chain], bounds[chain + 1]):
                values[k] = winding
                total += winding
                winding += landscapes[starts[pair] + k - bounds[2 * pair]]
            linking[pair] = winding - first
            for k in range(bounds[chain], bounds[chain + 1]):
                values[k] -= np.rint(total / beads)


@fast_kernel
def _compute_solid_angle(ring: Floats, origin: Vector) -> float:
    """Compute the solid angle over 4π, as the Gauss integral with a ray that ends at `origin`."""
    unit = 1 / (
        norm(subtract(get_point(ring, 0), origin)) + norm(subtract(get_point(ring, 1), origin))
    )
    directions = np.empty((3, len(ring) + 1))
    for k in range(len(ring) + 1):
        gap = scale(subtract(get_point(ring, k if k < len(ring) else 0), origin), unit)
        set_column(directions, 0, k, compute_direction((0.0, 0.0, 0.0), gap))
    total = 0.0
    for k in range(len(ring)):
        total += integrate_segment_pair(
            _RAY, _RAY, get_column(directions, 0, k), get_column(directions, 0, k + 1), 1e-14
        )
    return total


@kernel
def _compute_site_features(
    positions: Floats,
    offsets: Ints,
    members: Ints,
    separations: Floats,
    chains: Ints,
    bead_indices: Ints,
    signs: Floats,
    shell_features: Floats,
) -> None:
    origins = np.empty((len(chains), 3))
    start = 0
    for site, chain in enumerate(chains):
        active, passive = members[chain // 2, chain % 2], members[chain // 2, 1 - chain % 2]
        set_point(
            origins,
            site,
            _get_relative_position(
                positions, offsets[active] + bead_indices[site], separations, chain
            ),
        )
        if site + 1 == len(chains) or chains[site + 1] != chain:
            ring, end = positions[offsets[passive] : offsets[passive + 1]], site + 1
            compute_shell_features(
                ring, origins[start:end], signs[start:end], shell_features[start:end]
            )
            start = end
