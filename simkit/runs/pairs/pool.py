"""A pool of equilibrium conformations of one isolated, unknotted ring.

The pool consists of independent groups. A group is the trajectories of two rings, simulated as a
`PairSystem` whose separation is too large for any contact. The bias exerts the same force on
every bead of a ring, so it does not affect the conformations.
"""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from simkit.arrays import Floats, Ints
from simkit.engines.base import Engine
from simkit.engines.factory import create_engine
from simkit.errors import SimkitError
from simkit.frame import Frame
from simkit.seeds import derive_seed
from simkit.storage.versioned_npz import NamedArrays
from simkit.storage.workspace import Workspace
from simkit.systems.builders import PairSystem
from simkit.systems.model import Model
from simkit.systems.stage import Stage, State
from simkit.topology.knots.factorise import UNKNOT, knot_fingerprint

MIN_GROUP_COUNT = 10
_MAX_GROUP_COUNT = 1000
# Longer trajectories would save little, because the equilibration is already a small fraction.
_FRAMES_PER_TRAJECTORY = 50
# In units of the slowest mode's 1/ω: the time between frames, and before the first.
_FRAME_INTERVAL, _EQUILIBRATION_TIME = 3.0, 15.0
# One call to the engine runs about this many bead-steps, so that signals are handled promptly.
_BEAD_STEPS_PER_CALL = 2_000_000
_MIN_STEPS_PER_CALL = 500
# A GPU simulates up to this many beads at once. A CPU is as fast on a single group.
_GPU_BEAD_COUNT = 200_000


@dataclass(frozen=True)
class PoolPlan:
    """The size and the dynamics of a pool. Each group has 2 × `frame_count` rings."""

    beads: int
    stiffness: float
    group_count: int
    frame_count: int
    seed: int

    @classmethod
    def from_size(cls, beads: int, stiffness: float, ring_count: int, seed: int) -> Self:
        """Plan a pool of at least `ring_count` rings."""
        group_count = ring_count // (2 * _FRAMES_PER_TRAJECTORY)
        group_count = min(max(group_count, MIN_GROUP_COUNT), _MAX_GROUP_COUNT)
        return cls(beads, stiffness, group_count, math.ceil(ring_count / 2 / group_count), seed)

    @property
    def ring_count(self) -> int:
        return 2 * self.group_count * self.frame_count

    @property
    def group_ids(self) -> Ints:
        """A seed for each group. Pools that differ in any field are independent of each other."""
        labels = self.beads, *float(self.stiffness).as_integer_ratio(), self.ring_count
        return np.array([derive_seed(self.seed, *labels, k) for k in range(self.group_count)])

    @property
    def frequency(self) -> float:
        """An estimate of the slowest mode's angular frequency ω, in 1/τ.

        That mode has the mass N and a mean square amplitude of about Rg²/10 along each axis.
        """
        coil_size = 0.13 * self.beads**1.18 + self.beads * self.stiffness / 6
        squared_radius = min(coil_size, (self.beads / (2 * math.pi)) ** 2)
        return math.sqrt(10 / (self.beads * squared_radius))

    def create_model(self) -> Model:
        """Create the force field, with the friction that damps the slowest mode critically.

        The friction does not change the equilibrium ensemble, and this value decorrelates fastest.
        """
        timestep = min(0.01, 0.05 / math.sqrt(max(self.stiffness, 1)))
        friction = min(1.0, 1.8 * self.frequency)
        return Model(bending=self.stiffness, timestep=timestep, friction=friction)


def build_pool(
    plan: PoolPlan,
    engine_name: str,
    uses_gpu: bool,
    workspace: Workspace,
    threads: int | None,
    report_progress: Callable[[float], None],
) -> Floats:
    """Simulate the pool, in blocks of groups that `workspace` stores.

    Returns:
        Centred coordinates in σ, shape (groups, 2, frames, beads, 3), in single precision.
    """
    block_size = max(1, _GPU_BEAD_COUNT // (2 * plan.beads)) if uses_gpu else 1
    group_ids, blocks = plan.group_ids, []
    with closing(create_engine(engine_name, None, threads)) as engine:
        for start in range(0, plan.group_count, block_size):
            simulate = partial(_simulate_groups, plan, engine, group_ids[start:][:block_size])
            blocks.append(workspace.load_or_compute(f"pool-{start}", simulate)["rings"])
            report_progress(min(start + block_size, plan.group_count) / plan.group_count)
    return np.concatenate(blocks)


def compute_pool_correlation(pool: Floats) -> float:
    """Compute the correlation of Rg² between consecutive frames; NaN if there is only one."""
    if pool.shape[2] < 2:
        return math.nan
    sizes = np.einsum("...kx,...kx->...", pool, pool, dtype=np.float64)
    return float(np.corrcoef(sizes[..., 1:].ravel(), sizes[..., :-1].ravel())[0, 1])


def _simulate_groups(plan: PoolPlan, engine: Engine, group_ids: Ints) -> NamedArrays:
    model, seed = plan.create_model(), int(group_ids[0])
    # No bead is further than a quarter of the contour length from its ring's centre.
    system = PairSystem(beads=plan.beads, separation=plan.beads / 2 + 10, pairs=len(group_ids))
    interval = model.count_steps(_FRAME_INTERVAL / plan.frequency)
    equilibration = model.count_steps(_EQUILIBRATION_TIME / plan.frequency)
    step_counts = [equilibration, *[interval] * (plan.frame_count - 1)]
    state = State.from_temperature(system.build(model, seed), model.temperature, seed)
    stage = Stage.from_name("production", sum(step_counts), system, model, state)
    engine.start(state, stage, derive_seed(seed, 1))
    steps_per_call = max(_MIN_STEPS_PER_CALL, _BEAD_STEPS_PER_CALL // system.total_beads)
    rings = np.empty((len(group_ids), 2, plan.frame_count, plan.beads, 3), np.float32)
    for index, step_count in enumerate(step_counts):
        for done in range(0, step_count, steps_per_call):
            engine.advance(min(steps_per_call, step_count - done))
        frame = engine.get_state().frame
        _check_rings(frame, model)
        positions = frame.positions.reshape(-1, 2, plan.beads, 3)
        rings[:, :, index] = positions - positions.mean(axis=2, keepdims=True)
    return {"rings": rings}


def _check_rings(frame: Frame, model: Model) -> None:
    if not (longest := frame.bond_lengths.max()) < model.longest_bond:
        raise SimkitError(
            f"a bond of a pool ring has the length {longest:.3g}σ, over the limit of "
            f"{model.longest_bond:.3g}σ: the dynamics is unstable at `stiffness={model.bending:g}`"
        )
    if any(knot_fingerprint(ring) != UNKNOT for ring in frame.rings):
        raise SimkitError("a pool ring became knotted during the dynamics: use another `seed=`")
