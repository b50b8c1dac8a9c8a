"""Rejection sampling of two rings from a pool, at a distance under a harmonic bias.

An attempt draws two conformations, a uniform relative rotation, and a separation vector from
exp(−U_bias). It is accepted with the probability exp(−U_WCA) of the repulsion between the rings,
provided that they are unlinked. The accepted attempts follow the Boltzmann distribution of the
biased pair, and the acceptance rate at a distance r is exp(−V(r)), as in Widom's insertion method.
Energies are in kT, and lengths in σ.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.spatial.transform import Rotation

from simkit.arrays import Floats, Ints
from simkit.errors import SimkitError
from simkit.jit import fast_kernel, inline, kernel
from simkit.storage.pair_samples import ACCEPTED, ATTEMPTS, DISTANCE_SUM
from simkit.storage.versioned_npz import NamedArrays
from simkit.systems.model import WCA_CUTOFF
from simkit.topology.geometry.vectors import Vector, add, cross, norm, normalise, scale, set_point
from simkit.topology.knots.links import identify_validated_link

BIN_WIDTH = 0.5
_MAX_JACKKNIFE_BLOCKS = 20
_MIN_ACCEPTANCE = 1e-7
# One call of the kernel makes this many attempts divided by the ring length, at most.
_BEAD_ATTEMPTS_PER_CALL = 20_000_000
# Rings are padded to a multiple of this many beads, so that the energy loop has no remainder.
_LANES = 16
_PADDING_COORDINATE = 1e15
_float32: Any = np.float32
_SQUARED_CUTOFF, _ONE, _TWO = _float32(WCA_CUTOFF**2), _float32(1), _float32(2)


class PackedPool(NamedTuple):
    """A pool in the kernels' layout. Ring (2 × group + side) × `frame_count` + frame is a row."""

    #: Coordinates by component, shape (rings, 3, padded beads).
    components: Floats
    #: The maximum distance of a bead from each ring's centre.
    radii: Floats
    beads: int
    frame_count: int

    @classmethod
    def from_rings(cls, pool: Floats) -> Self:
        """Pack centred rings of shape (groups, 2, frames, beads, 3)."""
        frame_count, beads = pool.shape[2:4]
        rings = pool.reshape(-1, beads, 3)
        shape = len(rings), 3, beads + -beads % _LANES
        components = np.full(shape, _PADDING_COORDINATE, np.float32)
        components[:, :, :beads] = rings.transpose(0, 2, 1)
        radii = np.sqrt(np.einsum("rkx,rkx->rk", rings, rings).max(axis=1), dtype=np.float64)
        return cls(components, radii, beads, frame_count)


def insert_pairs(
    pool: PackedPool, separation: float, bias_k: float, count: int, rng: np.random.Generator
) -> NamedArrays:
    """Draw `count` independent pairs under the bias ½ `bias_k` (r − `separation`)².

    Returns:
        `positions`, `pool_rings` and `histograms`, as in `PairSamples`. The last bin of the
        histograms holds every distance at which no two rings of the pool can touch.

    Raises:
        SimkitError: If the acceptance rate is too low for sampling.
    """
    block_count = min(len(pool.radii) // (2 * pool.frame_count), _MAX_JACKKNIFE_BLOCKS)
    bin_count = math.ceil((2 * pool.radii.max() + WCA_CUTOFF) / BIN_WIDTH) + 1
    histograms = np.zeros((3, block_count, bin_count))
    positions = np.empty((count, 2, pool.beads, 3), np.float32)
    ring_indices, cells = np.empty((2, count, 2), np.int64)
    accepted_count = 0
    while accepted_count < count:
        outputs = positions[accepted_count:], ring_indices[accepted_count:], cells[accepted_count:]
        stop = accepted_count + _propose_pairs(pool, separation, bias_k, rng, histograms, outputs)
        for row in range(accepted_count, stop):
            if _are_unlinked(positions[row]):
                histograms[ACCEPTED, *cells[row]] += 1
                positions[accepted_count] = positions[row]
                ring_indices[accepted_count] = ring_indices[row]
                accepted_count += 1
        if (attempts := histograms[ATTEMPTS].sum()) * _MIN_ACCEPTANCE > accepted_count + 1:
            raise SimkitError(
                f"only {accepted_count} of {attempts:,.0f} attempts were accepted at "
                f"`separation={separation:g}`: increase it, or lower `bias_k=` from {bias_k:g}"
            )
    return {
        "positions": _randomize_poses(positions, rng),
        "pool_rings": ring_indices,
        "histograms": histograms,
    }


def _are_unlinked(pair: Floats) -> bool:
    """Return whether the rings are proved separable; a zero linking number is not sufficient."""
    link = identify_validated_link(
        pair[0].astype(float), pair[1].astype(float), ("ring 1", "ring 2")
    )
    return link.linked is False


def _randomize_poses(positions: Floats, rng: np.random.Generator) -> Floats:
    """Centre and rotate each pair, and give each ring a random first bead and direction."""
    count, _, beads, _ = positions.shape
    starts, directions = rng.integers(beads, size=(count, 2, 1)), rng.choice([-1, 1], (count, 2, 1))
    order = (starts + directions * np.arange(beads)) % beads
    rows = (order + beads * np.arange(2 * count).reshape(count, 2, 1)).reshape(count, -1)
    points = positions.reshape(-1, 3).take(rows, axis=0).astype(np.float64)
    points -= np.einsum("pkx->px", points)[:, None] / (2 * beads)
    rotations = Rotation.random(count, rng=rng).as_matrix()
    return (points @ rotations).astype(np.float32).reshape(positions.shape)


@kernel
def _propose_pairs(
    pool: PackedPool,
    separation: float,
    bias_k: float,
    rng: np.random.Generator,
    histograms: Floats,
    outputs: tuple[Floats, Ints, Ints],
) -> int:
    """Store the attempts that pass the energy test until `outputs` is full; return their number.

    `outputs` are the pairs' positions, their ring indices and their cells in `histograms`.
    """
    positions, ring_indices, cells = outputs
    frame_count, count = pool.frame_count, 0
    for _ in range(_BEAD_ATTEMPTS_PER_CALL // pool.beads):
        # The two rings come from the two independent trajectories of one group.
        group, frame = divmod(int(rng.random() * (len(pool.radii) // 2)), frame_count)
        a = 2 * group * frame_count + frame
        b = (2 * group + 1) * frame_count + int(rng.random() * frame_count)
        distance = draw_distance(separation, bias_k, rng)
        shift = scale(normalise(_draw_normal_vector(rng)), distance)
        quaternion = _draw_quaternion(rng)
        block = group % histograms.shape[1]
        bin_index = int(min(distance / BIN_WIDTH, histograms.shape[2] - 1))
        histograms[ATTEMPTS, block, bin_index] += 1
        histograms[DISTANCE_SUM, block, bin_index] += distance
        # An exponential variate exceeds the energy U with the probability exp(−U).
        remaining_energy = rng.standard_exponential()
        for bead in range(pool.beads):
            point = add(_rotate_vector(quaternion, _get_bead(pool, b, bead)), shift)
            set_point(positions[count, 1], bead, point)
            if norm(point) < pool.radii[a] + WCA_CUTOFF:
                remaining_energy -= _sum_repulsion(pool.components, a, point)
                if remaining_energy < 0:
                    break
        if remaining_energy >= 0:
            for bead in range(pool.beads):
                set_point(positions[count, 0], bead, _get_bead(pool, a, bead))
            ring_indices[count, 0], ring_indices[count, 1] = a, b
            cells[count, 0], cells[count, 1] = block, bin_index
            count += 1
            if count == len(positions):
                break
    return count


@kernel
def draw_distance(separation: float, bias_k: float, rng: np.random.Generator) -> float:
    """Draw r from the density r² exp(−½ `bias_k` (r − `separation`)²), exactly.

    ln r² is concave, so its tangent at the mode bounds the density by a Gaussian about the mode.
    """
    mode = (separation + math.sqrt(separation**2 + 8 / bias_k)) / 2
    while True:
        ratio = 1 + rng.standard_normal() / (math.sqrt(bias_k) * mode)
        if ratio > 0 and rng.random() < ratio**2 * math.exp(2 - 2 * ratio):
            return ratio * mode


@fast_kernel
def _sum_repulsion(components: Floats, ring: int, point: Vector) -> float:
    """Sum the WCA energy (2/r⁶ − 1)² between `point` and the beads of `ring`."""
    x, y, z = _float32(point[0]), _float32(point[1]), _float32(point[2])
    energy = _float32(0)
    for bead in range(components.shape[2]):
        dx = components[ring, 0, bead] - x
        dy = components[ring, 1, bead] - y
        dz = components[ring, 2, bead] - z
        inverse_square = _ONE / min(dx * dx + dy * dy + dz * dz, _SQUARED_CUTOFF)
        root = _TWO * inverse_square * inverse_square * inverse_square - _ONE
        energy += root * root
    return energy


@inline
def _get_bead(pool: PackedPool, ring: int, bead: int) -> Vector:
    components = pool.components
    return components[ring, 0, bead], components[ring, 1, bead], components[ring, 2, bead]


@inline
def _draw_normal_vector(rng: np.random.Generator) -> Vector:
    return rng.standard_normal(), rng.standard_normal(), rng.standard_normal()


@inline
def _draw_quaternion(rng: np.random.Generator) -> tuple[float, Vector]:
    """Draw the scalar and vector parts of a unit quaternion, which is a uniform rotation."""
    scalar, vector = rng.standard_normal(), _draw_normal_vector(rng)
    length = math.hypot(scalar, norm(vector))
    return scalar / length, scale(vector, 1 / length)


@inline
def _rotate_vector(quaternion: tuple[float, Vector], vector: Vector) -> Vector:
    scalar, axis = quaternion
    twice_cross = scale(cross(axis, vector), 2.0)
    return add(add(vector, scale(twice_cross, scalar)), cross(axis, twice_cross))
