"""Reading bonds, atom names and degrees of freedom from a user's OpenMM objects."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from simkit.arrays import Ints
from simkit.frame import Box
from simkit.io.snapshot import AtomLabels, Snapshot
from simkit.recording.plugin import PluginOptions


def read_topology(simulation: Any, state: Any, options: PluginOptions) -> Snapshot:
    """Read the particles of `simulation`, with the bonds of its topology or else of its system."""
    system, topology = simulation.system, simulation.topology
    pairs: Iterable[Sequence[int]]
    if options.beads is not None:
        pairs = ()
    elif topology.getNumBonds():
        pairs = ((first.index, second.index) for first, second in topology.bonds())
    else:
        constraints = map(system.getConstraintParameters, range(system.getNumConstraints()))
        pairs = chain((row[:2] for row in constraints), iterate_force_bonds(system.getForces()))
    positions = state.getPositions(asNumpy=True)._value
    is_periodic = system.usesPeriodicBoundaryConditions()
    box = Box(state.getPeriodicBoxVectors(asNumpy=True)._value) if is_periodic else None
    labels = _read_labels(topology) if topology.getNumAtoms() == len(positions) else None
    return Snapshot(positions, box, bonds=collect_bonds(pairs), labels=labels)


def _read_labels(topology: Any) -> AtomLabels:
    atoms = sorted(topology.atoms(), key=lambda atom: atom.index)
    residues = [atom.residue for atom in atoms]
    return AtomLabels(
        np.array([str(atom.name) for atom in atoms]),
        np.array([str(residue.name) for residue in residues]),
        np.array([int(r.id) if str(r.id).isdecimal() else r.index + 1 for r in residues]),
        np.array([str(residue.chain.id) for residue in residues]),
    )


def iterate_force_bonds(forces: Iterable[Any]) -> Iterator[Sequence[int]]:
    """Yield the particle indices of each bond of the harmonic and custom bond `forces`."""
    import openmm as mm

    for force in forces:
        if isinstance(force, mm.HarmonicBondForce | mm.CustomBondForce):
            yield from (force.getBondParameters(k)[:2] for k in range(force.getNumBonds()))


def collect_bonds(pairs: Iterable[Sequence[int]]) -> Ints:
    """Collect index pairs into an array of shape (B, 2)."""
    # Building a list of the pairs would spend more time in garbage collection than this takes.
    return np.fromiter(chain.from_iterable(pairs), np.int64).reshape(-1, 2)


def count_degrees_of_freedom(system: Any) -> int:
    """Count three per particle with mass, less the constraints and any removed drift."""
    import openmm as mm

    has_mass = [system.getParticleMass(k)._value > 0 for k in range(system.getNumParticles())]
    constraints = map(system.getConstraintParameters, range(system.getNumConstraints()))
    constraint_count = sum(has_mass[first] or has_mass[second] for first, second, _ in constraints)
    removes_drift = any(isinstance(force, mm.CMMotionRemover) for force in system.getForces())
    return 3 * sum(has_mass) - constraint_count - 3 * removes_drift
