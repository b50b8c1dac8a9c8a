"""Melts of unknotted, unlinked rings, grown and equilibrated on a lattice."""

import logging
import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np

from simkit.arrays import Floats, Ints
from simkit.errors import SimkitError, SimkitWarning
from simkit.frame import Box, Frame
from simkit.lattice.grid import create_stream
from simkit.lattice.melt_moves import (
    SQUARE_BONDS,
    LatticeMeltState,
    MeltWeights,
    move_chain_ends,
    toggle_squares,
    trace_chains,
)
from simkit.seeds import create_generator
from simkit.topology.geometry.shape import compute_gyration_radii

# In σ: at the density 0.85, 65% of the sites are occupied.
SPACING = 0.9145
# The corner energy, in kT, that reproduces the size of bead-spring rings at each K_bend.
_CORNER_ENERGY = {0.0: 0.78, 1.5: 1.45, 3.0: 2.3}
_MAX_DENSITY = 1.0
_MAX_SITE_COUNT = 200_000_000
_SITES_PER_MINUTE = 6e9
_BLOCK_COUNT = 200
_GROWTH_BLOCKS = 60
_NARROWING_BLOCKS = 6


class MeltCheckpoint(Protocol):
    """A store for `lattice_melt`'s state, so that a call with the same arguments resumes."""

    def load_state(self) -> Mapping[str, Any] | None:
        """Return the arrays that were saved last, or None."""

    def save_state(self, state: Mapping[str, Any]) -> None:
        """Save the arrays of `state` now, or skip this save."""

    def check_stop(self) -> None:
        """Raise an exception if the Monte Carlo must stop."""


def lattice_melt(
    rings: int,
    beads: int,
    *,
    linear: int = 0,
    linear_beads: int | None = None,
    density: float = 0.85,
    stiffness: float = 1.5,
    seed: int = 0,
    sweeps: int | None = None,
    watch: Callable[[float, float], None] | None = None,
    checkpoint: MeltCheckpoint | None = None,
) -> Frame:
    """Generate a melt of unknotted, unlinked rings in a periodic cube by lattice Monte Carlo.

    The beads lie near lattice sites about 0.91σ apart, and need only a short run of the bead-spring
    model to relax.

    Args:
        rings: The number of rings.
        beads: The number of beads per ring.
        linear: The number of linear chains.
        linear_beads: The number of beads per linear chain. Default: `beads`.
        density: The number density in beads per σ³, at most 1.
        stiffness: K_bend of the bead-spring model, in kT. Sizes are calibrated from 0 to 3.
        seed: The random seed, at least 0.
        sweeps: The number of sweeps, each of which tries every unit square once. The default
            equilibrates the longest chain.
        watch: A progress callback, called with the completed fraction and the mean Rg² in σ².
        checkpoint: Stores the state as the run advances. A resumed run gives exactly the melt of
            an uninterrupted one.

    Returns:
        A frame with unwrapped chains, in σ.

    Raises:
        SimkitError: If a parameter is out of range, the box is too small or needs more than 2·10⁸
            sites, or the chains jam before they reach their length.
    """
    linear_beads = beads if linear_beads is None else linear_beads
    _validate_parameters(rings, beads, linear, linear_beads, density, stiffness, sweeps)
    edge = ((rings * beads + linear * linear_beads) / density) ** (1 / 3)
    target_lengths = np.repeat([beads + beads % 2, linear_beads], [rings, linear])
    energy = float(np.interp(stiffness, list(_CORNER_ENERGY), list(_CORNER_ENERGY.values())))
    rng = create_generator(seed)
    melt = GrowingMelt(
        _choose_lattice_shape(edge, int(target_lengths.sum())), target_lengths, rings, energy, rng
    )
    spacing = edge / melt.shape

    sweeps = sweeps or estimate_sweep_count(int(target_lengths.max()))
    if (minutes := sweeps * melt.state.bonds.size / _SITES_PER_MINUTE) > 2:
        logging.getLogger("simkit").info("the lattice run will take about %.0f minutes", minutes)
    sizes: list[float] = []
    if checkpoint and (saved := checkpoint.load_state()):
        melt.import_state(saved)
        sizes = saved["sizes"].tolist()
    for block in range(1, _BLOCK_COUNT + 1):
        if block > len(sizes):
            melt.run_sweeps(
                sweeps / _BLOCK_COUNT,
                growth_fraction=min(block / _GROWTH_BLOCKS, 1),
                variance_scale=min((_BLOCK_COUNT + 1 - block) / _NARROWING_BLOCKS, 1) ** 2,
                check_stop=checkpoint.check_stop if checkpoint else lambda: None,
            )
            radii = compute_gyration_radii(melt.build_frame(spacing))[: rings or linear]
            sizes.append(float(np.mean(radii**2)))
            if checkpoint:
                checkpoint.save_state(melt.export_state() | {"sizes": sizes})
        if watch:
            watch(block / _BLOCK_COUNT, sizes[block - 1])
    melt.converge_lengths()

    chains = melt.build_frame().chains
    if beads % 2:
        chains[:rings] = [_cut_corner(ring, rng) for ring in chains[:rings]]
    # Noise moves every bond angle off 0° and 90°, and is far too small to make strands cross.
    positions = np.concatenate(chains) + 0.5
    positions = (positions + rng.uniform(-0.01, 0.01, positions.shape)) * spacing
    offsets = np.cumsum([0, *map(len, chains)])
    return Frame.from_arrays(positions, offsets, np.arange(1, len(chains) + 1), rings, Box(edge))


def estimate_sweep_count(beads: int) -> int:
    """Estimate the sweeps for several autocorrelation times of the size of a ring of `beads`."""
    return round(1_000 + 12_000 * (beads / 200) ** 1.6)


class GrowingMelt:
    """Chains that start as unit squares and single bonds, and grow to `target_lengths`."""

    def __init__(
        self,
        shape: Ints,
        target_lengths: Ints,
        rings: int,
        corner_energy: float,
        rng: np.random.Generator,
    ) -> None:
        self.shape, self.target_lengths, self.rings, self.corner_energy = (
            shape,
            target_lengths,
            rings,
            corner_energy,
        )
        self.state = _create_initial_state(shape, rings, len(target_lengths) - rings, rng)
        self._stream = create_stream(rng)
        self._fugacity = 1.1 / (1 + 4 * math.exp(-corner_energy))

    def export_state(self) -> dict[str, Any]:
        """Return all that the moves change, including the random stream, without copying."""
        return self.state._asdict() | {"stream": self._stream, "fugacity": self._fugacity}

    def import_state(self, saved: Mapping[str, Any]) -> None:
        """Restore the result of `export_state`."""
        self.state = LatticeMeltState(*(saved[name] for name in LatticeMeltState._fields))
        self._stream, self._fugacity = saved["stream"], float(saved["fugacity"])

    def run_sweeps(
        self,
        sweeps: float,
        growth_fraction: float = 1.0,
        variance_scale: float = 1.0,
        check_stop: Callable[[], None] = lambda: None,
    ) -> None:
        """Run with each chain within about √(n / 4) beads of `growth_fraction` of its length."""
        target_lengths = np.maximum(
            growth_fraction * self.target_lengths, np.minimum(self.target_lengths, 4)
        )
        variances = np.maximum(variance_scale * target_lengths / 4, 2.0)
        batch_count = math.ceil(sweeps / 10)
        for _ in range(batch_count):
            check_stop()
            self._attempt_moves(sweeps / batch_count, target_lengths, variances)
            # Adjust the fugacity so that the mean force of the length restraints tends to zero.
            force = np.mean((target_lengths - self.state.lengths) / variances)
            self._fugacity = min(max(self._fugacity * math.exp(0.05 * math.tanh(force)), 0.1), 5.0)

    def converge_lengths(self) -> None:
        """Reject every move away from a target length, until all chains have their lengths."""
        for _ in range(20_000):
            if (self.state.lengths == self.target_lengths).all():
                return
            self._attempt_moves(
                5, self.target_lengths.astype(np.float64), np.full(len(self.target_lengths), 1e-9)
            )
        raise SimkitError(
            f"{np.sum(self.state.lengths != self.target_lengths)} chains jammed before reaching "
            "their length: lower `density=`"
        )

    def build_frame(self, spacing: Floats | float = 1.0) -> Frame:
        """Build a frame of unwrapped chains, with `spacing` between sites along each axis."""
        state = self.state
        occupied = np.flatnonzero(state.bonds)
        starts = np.empty(len(self.target_lengths), np.int64)
        starts[state.chain_indices[occupied]] = occupied
        starts[self.rings :] = state.chain_ends[:, 0]
        offsets, ids = np.r_[0, np.cumsum(state.lengths)], np.arange(len(starts))
        return Frame.from_arrays(trace_chains(state, starts) * spacing, offsets, ids, self.rings)

    def _attempt_moves(self, sweeps: float, target_lengths: Floats, variances: Floats) -> None:
        weights = MeltWeights(target_lengths, variances, self.corner_energy, self._fugacity)
        toggle_squares(self.state, weights, math.ceil(sweeps), self._stream)
        if len(self.state.chain_ends):
            attempts = math.ceil(sweeps * self.target_lengths[self.rings :].sum() / 3)
            move_chain_ends(self.state, weights, attempts, self._stream)


def _create_initial_state(
    shape: Ints, rings: int, linear: int, rng: np.random.Generator
) -> LatticeMeltState:
    """Put unit squares (rings) and single bonds (linear chains) in random 2 x 2 x 1 cells."""
    cell_shape = tuple(shape // [2, 2, 1])
    if math.prod(cell_shape) < rings + linear:
        raise SimkitError(
            f"the lattice has {math.prod(cell_shape)} starting cells for {rings + linear} chains: "
            "use longer chains or a lower `density=`"
        )
    chosen = np.unravel_index(
        rng.choice(math.prod(cell_shape), rings + linear, replace=False), cell_shape
    )
    square = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0]])
    corners = (np.column_stack(chosen) * [2, 2, 1])[:, None] + square
    sites = np.ravel_multi_index(tuple(corners.T), tuple(shape)).T
    chain_ends = sites[rings:, :2].copy()
    bonds, chain_indices = np.zeros(shape.prod(), np.uint8), np.zeros(shape.prod(), np.int32)
    bonds[sites[:rings]], bonds[chain_ends] = SQUARE_BONDS[0], [0b01, 0b10]
    chain_indices[sites] = np.arange(rings + linear)[:, None]
    return LatticeMeltState(
        shape, bonds, chain_indices, np.repeat([4, 2], [rings, linear]), chain_ends
    )


def _validate_parameters(
    rings: int,
    beads: int,
    linear: int,
    linear_beads: int,
    density: float,
    stiffness: float,
    sweeps: int | None,
) -> None:
    if min(rings, linear) < 0 or rings + linear == 0:
        raise SimkitError(f"a melt cannot have {rings} rings and {linear} linear chains")
    if rings and beads < 3:
        raise SimkitError(f"a ring needs at least 3 beads, not {beads}")
    if linear and linear_beads < 2:
        raise SimkitError(f"a linear chain needs at least 2 beads, not {linear_beads}")
    if not 0 < density <= _MAX_DENSITY:
        raise SimkitError(f"`density=` must be above 0 and at most {_MAX_DENSITY}, not {density}")
    if not 0 <= stiffness < math.inf:
        raise SimkitError(f"`stiffness=` must be finite and at least 0, not {stiffness}")
    if sweeps is not None and sweeps < 1:
        raise SimkitError(f"`sweeps=` must be at least 1, not {sweeps}")
    if stiffness > max(_CORNER_ENERGY):
        warnings.warn(
            f"lattice melts are calibrated up to a stiffness of {max(_CORNER_ENERGY)}; at "
            f"{stiffness} the topology is correct, but the chain sizes are not equilibrated",
            SimkitWarning,
            stacklevel=3,
        )


def _choose_lattice_shape(edge: float, beads: int) -> Ints:
    """Choose site counts per axis, differing by at most one, for a spacing nearest `SPACING`."""
    ideal_site_count = (edge / SPACING) ** 3
    if ideal_site_count > _MAX_SITE_COUNT:
        raise SimkitError(
            f"a box {edge:.0f}σ wide needs {ideal_site_count:.1e} lattice sites, over the limit of "
            f"{_MAX_SITE_COUNT:.0e}: use fewer beads or a higher density"
        )
    shapes = int(edge / SPACING) + np.tri(4, 3, -1, dtype=np.int64)
    shape = shapes[np.argmin(np.abs(shapes.prod(axis=1) - ideal_site_count))]
    if shape.min() < 4 or beads > 0.85 * shape.prod():
        raise SimkitError(
            f"a box {edge:.1f}σ wide is too small or too full: use more or longer chains"
        )
    return shape


def _cut_corner(ring: Floats, rng: np.random.Generator) -> Floats:
    """Remove one corner and move its neighbours towards the gap, to give a ring an odd length."""
    bends = np.roll(ring, 1, axis=0) + np.roll(ring, -1, axis=0) - 2 * ring
    ring = np.roll(ring, -rng.choice(np.flatnonzero(bends.any(axis=1))), axis=0)
    ring[[1, -1]] += 0.15 * (ring[0] - ring[[1, -1]])
    return ring[1:]
