"""The force field as an OpenMM system: σ = 1 nm, ε = 1 kJ/mol, m = 1 amu, and so τ = 1 ps."""

from itertools import pairwise

import numpy as np
import openmm as mm

from simkit.arrays import Floats, Ints
from simkit.frame import Box, Frame
from simkit.systems.builders import PairSystem
from simkit.systems.model import ATTRACTION_CUTOFF, WCA_CUTOFF, Model
from simkit.systems.stage import TETHER, Stage, State

KELVIN_PER_EPSILON = 1 / 0.00831446261815324
PAIR_GROUP, BOND_GROUP, BENDING_GROUP, FIELD_GROUP = range(4)


def build_system(state: State, stage: Stage, exact_energy: bool = False) -> mm.System:
    """Build the system. Unless `exact_energy`, the WCA energy is unshifted, which is faster."""
    frame, model = state.frame, stage.model
    bead_count = len(frame.positions)
    bonds = frame.bonds
    system = mm.System()
    for _ in range(bead_count):
        system.addParticle(1.0)
    system.setDefaultPeriodicBoxVectors(*reduce_box_vectors(state.box))

    if exact_energy or stage.attraction:
        pair = _create_custom_pair_force(
            frame, bonds, model.attraction if stage.attraction else None
        )
    else:
        pair = _create_native_pair_force(bead_count, bonds)
    # In a periodic system a GPU wraps the beads, and the wall would act on wrapped positions.
    is_periodic = not (stage.isolated or stage.wall)
    pair.setNonbondedMethod(pair.CutoffPeriodic if is_periodic else pair.CutoffNonPeriodic)
    forces = [(pair, PAIR_GROUP), (_create_fene_force(bonds, model), BOND_GROUP)]
    if model.bending:
        forces.append((_create_bending_force(frame, model), BENDING_GROUP))
    if stage.bias:
        forces.append((_create_bias_force(frame, stage.bias, model), FIELD_GROUP))
    if stage.wall:
        forces.append((_create_wall_force(bead_count, stage.wall[0]), FIELD_GROUP))
    # There is no CMMotionRemover: it would freeze the diffusion of a lone ring or pair.
    for force, group in forces:
        force.setForceGroup(group)
        system.addForce(force)
    return system


def reduce_box_vectors(box: Box) -> Floats:
    """Return the equivalent box vectors with minimal tilt, the only form that OpenMM accepts."""
    vectors = box.vectors.copy()
    for row, other_row in ((2, 1), (2, 0), (1, 0)):
        vectors[row] -= vectors[other_row] * round(
            vectors[row, other_row] / vectors[other_row, other_row]
        )
    return vectors


def _format_wca_energy(distance: str) -> str:
    return f"(2/min({distance}, {WCA_CUTOFF!r})^6 - 1)^2"


def _create_native_pair_force(bead_count: int, bonds: Ints) -> mm.NonbondedForce:
    force = mm.NonbondedForce()
    force.setCutoffDistance(WCA_CUTOFF)
    force.setUseDispersionCorrection(False)
    for _ in range(bead_count):
        force.addParticle(0.0, 1.0, 1.0)
    for first, second in bonds.tolist():
        force.addException(first, second, 0.0, 1.0, 0.0)
    return force


def _create_custom_pair_force(
    frame: Frame, bonds: Ints, attraction: float | None
) -> mm.CustomNonbondedForce:
    energy = _format_wca_energy("r")
    if attraction is not None:
        shift = ATTRACTION_CUTOFF**-12 - ATTRACTION_CUTOFF**-6
        within = f"4*{attraction!r}*(r^-12 - r^-6 - ({shift!r}))"
        energy = f"select(chain1 - chain2, {energy}, {within})"
    force = mm.CustomNonbondedForce(energy)
    force.setCutoffDistance(WCA_CUTOFF if attraction is None else ATTRACTION_CUTOFF)
    force.addPerParticleParameter("chain")
    for chain in np.repeat(np.arange(len(frame.chain_ids)), np.diff(frame.offsets)).tolist():
        force.addParticle([chain])
    for first, second in bonds.tolist():
        force.addExclusion(first, second)
    return force


def _create_fene_force(bonds: Ints, model: Model) -> mm.CustomBondForce:
    depth, limit = model.fene_k * model.fene_r0**2 / 2, model.fene_r0
    force = mm.CustomBondForce(
        f"{model.bond_scale!r}*({_format_wca_energy('r')} - {depth!r}*log(1 - (r/{limit!r})^2))"
    )
    for first, second in bonds.tolist():
        force.addBond(first, second)
    return force


def _create_bending_force(frame: Frame, model: Model) -> mm.CustomAngleForce:
    force = mm.CustomAngleForce(f"{model.bending!r}*(1 + cos(theta))")
    for triple in frame.angles.tolist():
        force.addAngle(*triple)
    return force


def _create_bias_force(frame: Frame, pair: PairSystem, model: Model) -> mm.CustomCentroidBondForce:
    energy = f"{pair.bias_k / 2!r}*(distance(g1, g2) - {pair.separation!r})^2"
    if pair.pairs > 1:
        off_site = " + ".join(f"(({axis}1 + {axis}2)/2 - site_{axis})^2" for axis in "xyz")
        energy += f" + {TETHER * model.temperature / 2!r}*({off_site})"
    force = mm.CustomCentroidBondForce(2, energy)
    for axis in "xyz":
        force.addPerBondParameter(f"site_{axis}")
    for start, stop in pairwise(frame.offsets.tolist()):
        force.addGroup(list(range(start, stop)))
    centres = frame.positions.reshape(pair.pairs, -1, 3).mean(axis=1)
    for index, site in enumerate((pair.box * np.rint(centres / pair.box)).tolist()):
        force.addBond([2 * index, 2 * index + 1], site)
    return force


def _create_wall_force(bead_count: int, radius: float) -> mm.CustomExternalForce:
    # The tiny term keeps the force finite on a bead at the exact centre.
    force = mm.CustomExternalForce(
        f"{_format_wca_energy('gap')}; gap = wall - sqrt(x^2 + y^2 + z^2 + 1e-20)"
    )
    force.addGlobalParameter("wall", radius)
    for bead in range(bead_count):
        force.addParticle(bead)
    return force
