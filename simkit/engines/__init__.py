"""LAMMPS and OpenMM behind one interface, and plug-ins for simulations that a user's script runs.

- `reporter.Reporter`: the plug-in for OpenMM and polychrom.
- `attachment.attach`: the plug-in for a `lammps` object; `attach_to_deck` serves input decks.
- `lammps_library.open_lammps`: creates a `lammps` object from any installation.
- `base.Engine`, `lammps`, `openmm`, `factory` and `mpi`: the engines of `simkit.run`.
"""
