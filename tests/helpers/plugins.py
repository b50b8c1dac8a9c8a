"""LAMMPS and OpenMM simulations as a user would write them, for the plug-in tests."""

import numpy as np
import openmm as mm
from openmm import app

import simkit
from helpers.simulation import ROOT
from simkit.engines.lammps_library import open_lammps
from simkit.engines.openmm_system import build_system
from simkit.systems.model import Model
from simkit.systems.stage import Stage, State

CATENANE = ROOT / "examples" / "catenane.data"
READ_CATENANE = f'''
atom_style angle
special_bonds fene
read_data """{CATENANE}"""
displace_atoms all move 19 0 0 units box
velocity all create 1 5
'''
DYNAMICS = """
pair_style lj/cut 1.122462
pair_coeff * * 1 1
bond_style fene
bond_coeff * 30 1.5 1 1
comm_modify cutoff 1.9
fix 1 all nve
fix 2 all langevin 1 1 1 5
"""
DECK = READ_CATENANE + DYNAMICS
SEPARATE_RINGS = "group one molecule 1\ndisplace_atoms one move 0 15 0 units box\n"


def open_user_lammps(callback_fix, commands=DECK):
    """Open LAMMPS. The fix "external" imitates a build without the PYTHON package."""
    lmp = open_lammps()
    if callback_fix == "external":
        lmp.has_style = lambda category, name: False
    lmp.commands_string(commands)
    return lmp


def format_include(observe):
    """Return the two lines that attach simkit in a deck."""
    path = ROOT / "lammps_inputs" / "observe.lmp"
    return f'variable simkit_observe index "{observe}"\ninclude """{path}"""\n'


def create_simulation(seed=1):
    """Create an OpenMM simulation of two linked rings of 24 beads."""
    state = State.from_temperature(simkit.load(CATENANE)[0], 1.0, 0)
    integrator = mm.LangevinMiddleIntegrator(120.272, 1, 0.005)
    integrator.setRandomNumberSeed(seed)
    system = build_system(state, Stage(Model(), 0), exact_energy=True)
    platform = mm.Platform.getPlatformByName("Reference")
    simulation = app.Simulation(app.Topology(), system, integrator, platform)
    simulation.context.setPositions(state.frame.positions + np.array([19, 0, 0]))
    return simulation


def list_steps(path, table="shape"):
    """List the recorded steps of each segment, with any duplicates."""
    rows = simkit.RunFolder(path).table(table)
    if "ring" in rows:
        rows = rows[rows["ring"] == rows["ring"].iloc[0]]
    segments = rows["segment"] if "segment" in rows else np.zeros(len(rows))
    return [steps.tolist() for _, steps in rows["step"].groupby(segments)]
