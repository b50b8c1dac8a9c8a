# The base of .venv where a conda tool is at hand: LAMMPS with MPI and its PYTHON package.
# Everything else comes from pyproject.toml through pip.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - lammps=*=cpu*
  - mpi4py
