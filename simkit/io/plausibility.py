"""Every check of chains against their coordinates.

Unless stated otherwise, chain `k` is `points[offsets[k]:offsets[k + 1]]`, and distances follow the
minimum-image convention in `box`.
"""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simkit.arrays import Bools, Floats, Ints, compute_group_means
from simkit.errors import SimkitWarning
from simkit.frame import Box, Frame, as_curve
from simkit.frame.unwrap import has_wrapped_bonds, warn_if_overdense
from simkit.jit import kernel
from simkit.topology.geometry.vectors import compute_squared_distance, get_point

#: Shorter pieces close by chance too often for their closure to be evidence of a ring.
MIN_RING_SIZE = 8
#: The ends of a bare curve are joined within this multiple of its longest edge, as in a polygon.
CURVE_CLOSING_FACTOR = 2.0
# No force field stretches the median bond by this factor, so it shows another length unit.
_RESCALING_FACTOR = 3.0
# A step over this multiple of the 90th percentile is not a bond. A Gaussian chain has 1 in 10⁸.
_OUTLIER_FACTOR = 2.5
# ⟨|r(i+2) − r(i)|²⟩ / ⟨b²⟩ is 2 for a random walk, more for a stiff chain, and 1 once shuffled.
_SHUFFLED_RATIO = 1.25
# Spatially sorted beads can reach the ratio of a random walk, but their steps are uneven: the
# standard deviation is 0.04 of the mean for FENE bonds, and 0.42 for a Gaussian chain.
_SORTED_RATIO, _MAX_BOND_VARIATION = 2.2, 0.6
# The smallest samples from which those ratios are computed, and are conclusive on their own.
_MIN_BOND_COUNT, _MIN_CHAIN_SIZE, _CONCLUSIVE_BOND_COUNT = 50, 10, 500
# Bonds are uniform if this fraction of them is within this tolerance of their median.
_UNIFORM_FRACTION, _UNIFORM_TOLERANCE = 0.75, 0.15
# Among uniform bonds, a step over this multiple of the median is a gap.
_GAP_FACTOR = 1.3
# Among fewer uneven bonds, an outlier may be an edge of a stick polygon, and is not a gap.
_MIN_UNEVEN_BOND_COUNT = 20
# In a file without atom ids, a step over this multiple of the median shows a wrong order.
_DISORDER_FACTOR = 1.5
# End distances in this range, in units of the longest bond, are neither a bond nor clearly open.
NEAR_MISS_RANGE = 1.1, 4.5
# Distances that skip atoms are bonds if this fraction is within this tolerance of their median.
# A quarter of those of an ideal chain are, so a small sample needs the larger fraction.
_SKIP_FRACTION, _SMALL_SAMPLE_SKIP_FRACTION, _SKIP_TOLERANCE = 0.6, 0.9, 0.1
_MIN_SKIP_COUNT = 10
# Soft bonds to side beads vary more than that, but are under this fraction of the median step.
_SHORT_SKIP_FACTOR = 0.8
_MAX_ATOMS_PER_MONOMER = 8
_SAMPLE_BEAD_COUNT, _SAMPLE_SIZE_COUNT = 2000, 8
# A frame's bonds are checked again once the longest has grown by this factor.
_RECHECK_FACTOR = 1.3


def compute_distances(a: Floats, b: Floats, box: Box | None = None) -> Floats:
    """Compute the distances between corresponding points of two arrays of shape (..., 3)."""
    steps = b - a if box is None else box.apply_minimum_image(b - a)
    return np.sqrt(np.einsum("...j,...j->...", steps, steps))


def compute_bond_lengths(points: Floats, offsets: Ints, box: Box | None = None) -> Floats:
    """Compute the distance from each bead to the next in its chain; 0 for a chain's last bead."""
    lengths = np.append(compute_distances(points[:-1], points[1:], box), 0.0)
    lengths[offsets[1:] - 1] = 0.0
    return lengths


def compute_end_distances(points: Floats, offsets: Ints, box: Box | None = None) -> Floats:
    """Compute the distance between the first and the last bead of each chain."""
    return compute_distances(points[offsets[:-1]], points[offsets[1:] - 1], box)


def find_longest_bond(lengths: Floats) -> float:
    """Return the longest of the nonzero `lengths`, ignoring the gaps in a chain."""
    longest, lengths = float(lengths.max()), lengths[lengths > 0]
    if not len(lengths) or longest <= _GAP_FACTOR * lengths.mean():
        return longest
    if are_uniform(lengths):
        return float(lengths[lengths <= _GAP_FACTOR * np.median(lengths)].max())
    if len(lengths) < _MIN_UNEVEN_BOND_COUNT:
        return longest
    return float(lengths[lengths <= _OUTLIER_FACTOR * np.quantile(lengths, 0.9)].max())


def are_uniform(lengths: Floats) -> bool:
    """Test whether most `lengths` are nearly equal, as in a model with stiff bonds."""
    median = np.median(lengths)
    is_typical = np.abs(lengths - median) <= _UNIFORM_TOLERANCE * median
    return bool(is_typical.mean() >= _UNIFORM_FRACTION)


def find_overlong_bonds(lengths: Floats, offsets: Ints) -> Bools:
    """Mark the `lengths` that far exceed both most bonds and the mean bond of their own chain."""
    sizes = np.diff(offsets)
    is_long = lengths > _OUTLIER_FACTOR * np.repeat(compute_group_means(lengths, sizes), sizes)
    if is_long.any():
        is_long &= lengths > _OUTLIER_FACTOR * np.quantile(lengths[lengths > 0], 0.9)
    return is_long


def is_shuffled(points: Floats, offsets: Ints, box: Box | None) -> bool:
    """Test whether the beads are in random order, or in an engine's spatial order."""
    sizes = np.diff(offsets)
    remaining = np.repeat(offsets[1:], sizes) - np.arange(len(points)) - 1
    rows = np.flatnonzero((remaining >= 2) & np.repeat(sizes >= _MIN_CHAIN_SIZE, sizes))
    if len(rows) < _MIN_BOND_COUNT:
        return False
    first, second = (compute_distances(points[:-k], points[k:], box)[rows] for k in (1, 2))
    is_uneven = first.std() > _MAX_BOND_VARIATION * first.mean()
    min_ratio = _SORTED_RATIO if is_uneven else _SHUFFLED_RATIO
    return bool(np.mean(second**2) < min_ratio * np.mean(first**2))


def has_implausible_bonds(points: Floats, offsets: Ints, box: Box | None) -> bool:
    """Test whether the steps from bead to bead are unlike the bonds of any polymer model."""
    lengths = compute_bond_lengths(points, offsets, box)
    return bool(find_overlong_bonds(lengths, offsets).any()) or is_shuffled(points, offsets, box)


def is_in_chain_order(
    points: Floats, offsets: Ints, box: Box | None, allow_uneven: bool = True
) -> bool:
    """Test whether the coordinates confirm an order of the beads that nothing else guarantees.

    Uniform bonds confirm it at any size. Uneven bonds, as in a Gaussian chain, confirm it only with
    `allow_uneven`, and in a system that is large enough for `is_shuffled` to be conclusive.
    """
    if has_implausible_bonds(points, offsets, box):
        return False
    lengths = compute_bond_lengths(points, offsets, box)
    lengths = np.delete(lengths, offsets[1:] - 1)
    counts = np.diff(offsets) - 1
    relative = lengths / np.repeat(compute_group_means(lengths, counts).clip(1e-300), counts)
    if allow_uneven and len(relative) >= _CONCLUSIVE_BOND_COUNT and not are_uniform(relative):
        return True
    if relative.max() > _DISORDER_FACTOR * np.median(relative):
        return False
    if len(relative) >= _MIN_BOND_COUNT and counts.min() >= _MIN_CHAIN_SIZE:
        return True
    # In a small ring, a wrong order can have uniform steps too, but they skip nearer beads.
    shortest = int(counts.argmin())
    chain = points[offsets[shortest] : offsets[shortest + 1]]
    distances = compute_distances(chain[:, None], chain, box)
    nearest = np.partition(distances, 1, axis=1)[:, 1]
    return bool(np.median(np.diagonal(distances, 1)) <= _GAP_FACTOR * np.median(nearest))


def find_near_misses(gaps: Floats, sizes: Ints) -> Bools:
    """Mark chains whose ends are too far apart for a bond, but near enough to touch at times.

    `gaps` are end distances in units of the longest bond, and `sizes` are bead counts. A short,
    nearly straight chain is not a near miss.
    """
    return (gaps > NEAR_MISS_RANGE[0]) & (gaps <= np.minimum(NEAR_MISS_RANGE[1], sizes / 2))


def describe_non_chain(
    points: Floats, offsets: Ints, types: NDArray[Any] | None, box: Box | None
) -> str | None:
    """Name the cause if groups of atoms are rigid bodies or have side beads; else return None.

    Only a sample of the groups of each of the most frequent sizes is examined.
    """
    sizes = np.diff(offsets)
    distinct, counts = np.unique(sizes, return_counts=True)
    for size in distinct[np.argsort(-counts, kind="stable")[:_SAMPLE_SIZE_COUNT]].tolist():
        starts = offsets[:-1][sizes == size][: _SAMPLE_BEAD_COUNT // size + 1]
        rows = starts[:, None] + np.arange(size)
        vectors = np.diff(points[rows], axis=1, prepend=points[starts, None])
        groups = np.cumsum(vectors if box is None else box.apply_minimum_image(vectors), axis=1)
        steps = compute_distances(groups[:, :-1], groups[:, 1:])
        if _are_rigid_bodies(groups, steps):
            return f"the groups of {size} atoms are compact and identical, like rigid bodies"
        max_length = _GAP_FACTOR * np.sort(steps, axis=None)[int(0.9 * steps.size)]
        skips = _list_skip_distances(groups, None if types is None else types[rows], max_length)
        short_length = _SHORT_SKIP_FACTOR * float(np.median(steps))
        if any(_are_bonds(distances, max_length, short_length) for distances in skips):
            return f"in the groups of {size} atoms, some atoms are side beads of a backbone"
    return None


def _are_rigid_bodies(groups: Floats, steps: Floats) -> bool:
    """Test whether whole `groups`, shape (groups, atoms, 3), are congruent and one step wide."""
    scale = np.sqrt(np.mean(steps**2))
    if len(groups) < 2 or np.ptp(steps, axis=0).max() > 0.01 * scale:
        return False
    radii = np.sqrt(groups.var(axis=1).sum(axis=1))
    return bool(np.ptp(radii) < 0.01 * scale and radii[0] < 1.5 * scale)


def _list_skip_distances(
    groups: Floats, types: NDArray[Any] | None, max_length: float
) -> Iterator[Floats]:
    """Yield sets of distances between non-consecutive atoms that would be bonds given side beads.

    Side beads may follow each backbone bead, follow the whole backbone, or be marked by type.
    """
    size = groups.shape[1]
    for lag in range(2, min(_MAX_ATOMS_PER_MONOMER, size // 3) + 1):
        distances = compute_distances(groups[:, :-lag], groups[:, lag:])
        counts = np.bincount(np.nonzero(distances <= max_length)[1] % lag)
        for phase in np.flatnonzero(counts >= _SKIP_FRACTION * (size // lag - 1) * len(groups)):
            yield distances[:, phase::lag]
    for lag in (size // parts for parts in (2, 3, 4) if size % parts == 0 and size > 2 * parts):
        yield compute_distances(groups[:, :lag], groups[:, lag : 2 * lag])
    if types is not None and (types != types[:, :1]).any():
        points, labels = groups.reshape(-1, 3), types.ravel().astype(str)
        for label in np.unique(labels)[:_SAMPLE_SIZE_COUNT]:
            rows = np.flatnonzero(labels == label)
            is_skip = (np.diff(rows) > 1) & (np.diff(rows // size) == 0)
            yield compute_distances(points[rows[:-1][is_skip]], points[rows[1:][is_skip]])


def _are_bonds(distances: Floats, max_length: float, short_length: float) -> bool:
    """Test whether most `distances` are at most `max_length`, and nearly equal or short."""
    is_small = distances.size < _MIN_BOND_COUNT
    min_count = (_SMALL_SAMPLE_SKIP_FRACTION if is_small else _SKIP_FRACTION) * distances.size
    if distances.size < _MIN_SKIP_COUNT or np.count_nonzero(distances <= max_length) < min_count:
        return False
    if np.mean(distances < short_length) >= _SMALL_SAMPLE_SKIP_FRACTION:
        return True
    median = np.median(distances)
    return bool(np.sum(np.abs(distances - median) <= _SKIP_TOLERANCE * median) >= min_count)


def is_continuous_across_groups(points: Floats, offsets: Ints, box: Box | None) -> bool:
    """Test whether most groups start one bond from the end of the last, as residues do."""
    if len(offsets) < 3:
        return False
    longest = find_longest_bond(compute_bond_lengths(points, offsets, box))
    joints = compute_distances(points[offsets[1:-1] - 1], points[offsets[1:-1]], box)
    return bool(np.mean(joints <= _GAP_FACTOR * longest) >= 0.5)


def are_bonds_rescaled(points: Floats, reference: Floats, bonds: Ints) -> bool:
    """Test whether `bonds` differ in scale between two sets of positions, as from nm to Å."""
    if not len(bonds):
        return False
    medians = [np.median(compute_distances(*each[bonds.T])) for each in (points, reference)]
    return bool(max(medians) > _RESCALING_FACTOR * min(medians) > 0)


def measure_curve_gaps(curves: Sequence[Floats], box: Box | None = None) -> Floats:
    """Compute the end distance of each bare curve in units of its longest edge other than a gap."""
    points, offsets = np.concatenate(curves, dtype=np.float64), np.cumsum([0, *map(len, curves)])
    sizes = np.diff(offsets)
    with np.errstate(all="ignore"):  # `Frame` reports a non-finite coordinate.
        lengths = compute_bond_lengths(points, offsets, box)
        longest = np.maximum.reduceat(lengths, offsets[:-1])
        distances = compute_end_distances(points, offsets, box)
        is_doubtful = distances > _GAP_FACTOR * compute_group_means(lengths, sizes)
        for k in np.flatnonzero(is_doubtful & (distances <= CURVE_CLOSING_FACTOR * longest)):
            longest[k] = find_longest_bond(lengths[offsets[k] : offsets[k + 1]])
        return np.where(sizes > 2, np.where(distances == 0, 0.0, distances / longest), np.inf)


def find_closed_curves(curves: Sequence[Floats]) -> Bools:
    """Mark the bare curves whose ends are near enough to be joined."""
    return measure_curve_gaps(curves) <= CURVE_CLOSING_FACTOR


def are_rings(pieces: Sequence[Floats]) -> bool:
    """Test whether every piece closes, and is too long to do so by chance."""
    return min(map(len, pieces)) >= MIN_RING_SIZE and bool(find_closed_curves(pieces).all())


def find_curve_starts(points: Floats) -> tuple[Ints, Ints]:
    """Find the indices of the points that follow a jump, and of those that repeat the first.

    Rings that all start at one point, as GEOKNOT's published ones do, follow without a jump.
    """
    offsets = np.array([0, len(points)])
    lengths = compute_bond_lengths(as_curve(points, closed=False), offsets)
    returns = np.flatnonzero((points == points[0]).all(axis=1) & (lengths > 0))
    jumps = np.flatnonzero(find_overlong_bonds(lengths, offsets)) + 1
    return jumps, returns[returns >= MIN_RING_SIZE]


def infer_ring_size(points: Floats) -> int:
    """Return the bead count if `points` are evidently several rings of one size, and else 0."""
    for starts in find_curve_starts(points):
        size = int(np.gcd.reduce([len(points), *starts]))
        if MIN_RING_SIZE <= size < len(points) and are_rings(np.split(points, len(points) // size)):
            return size
    return 0


class BondLengthValidator:
    """Warns once of a bond that is far longer than the others, or of far too small a box."""

    def __init__(self) -> None:
        self._max_accepted_length = 0.0

    def accept_frame(self, frame: Frame) -> None:
        """Treat the bonds of `frame` as valid, because its long bonds are known gaps."""
        self._max_accepted_length = _RECHECK_FACTOR * _measure_longest_bond(*frame.arrays)

    def check(self, frame: Frame) -> None:
        """Check the bonds of `frame`, unless an earlier frame with bonds as long has passed."""
        if (longest := _measure_longest_bond(*frame.arrays)) <= self._max_accepted_length:
            return
        if warn_if_overdense(bond_lengths := frame.bond_lengths, frame.box):
            self._max_accepted_length = np.inf
            return
        self._max_accepted_length = _RECHECK_FACTOR * longest
        if longest <= 2 * np.median(bond_lengths):  # Too short for either of the tests below.
            return
        lengths = np.linalg.norm(frame.bond_vectors, axis=1)
        is_invalid = find_overlong_bonds(lengths, frame.offsets)
        is_invalid |= has_wrapped_bonds(bond_lengths, frame.bond_counts)
        if is_invalid.any():
            self._max_accepted_length, bead = np.inf, np.argmax(lengths * is_invalid)
            chain = frame.chain_ids[np.searchsorted(frame.offsets, bead, side="right") - 1]
            cause = "is there a box to unwrap by" if frame.box is None else "is the box right"
            warnings.warn(
                f"chain {chain} has a bond {lengths[bead]:.3g} long, and most are about "
                f"{np.median(lengths):.3g}, so the results may be wrong: do the topology or the "
                f"count of beads fit these atoms, and {cause}?",
                SimkitWarning,
                stacklevel=3,
            )


@kernel
def _measure_longest_bond(positions: Floats, offsets: Ints, ring_count: int) -> float:
    longest = 0.0
    for chain in range(len(offsets) - 1):
        beads = positions[offsets[chain] : offsets[chain + 1]]
        for k in range(0 if chain < ring_count else 1, len(beads)):
            longest = max(
                longest, compute_squared_distance(get_point(beads, k), get_point(beads, k - 1))
            )
    return longest**0.5
