"""LAMMPS input decks for each protocol, and the fragments shared with simkit's LAMMPS engine."""
