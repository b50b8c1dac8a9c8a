"""Loading the LAMMPS library from any installation, and reading from an open instance."""

import ctypes
import importlib
import os
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib import metadata
from typing import Any

import numpy as np

from simkit.arrays import Floats
from simkit.errors import SimkitError
from simkit.frame import Box
from simkit.io.snapshot import Snapshot
from simkit.parallel import resolve_thread_count

THERMO_KEYWORDS = {
    "temperature": "temp",
    "pressure": "press",
    "density": "density",
    "potential_energy": "pe",
    "pair_energy": "evdwl",
    "bond_energy": "ebond",
    "bending_energy": "eangle",
}
_OPEN_LOCK = threading.Lock()


def open_lammps(arguments: Sequence[str] = (), private: bool = False) -> Any:
    """Create a `lammps` object with no screen output and no log file.

    Args:
        arguments: Further command-line arguments of LAMMPS, such as `["-var", "seed", "1"]`.
        private: Whether to hide LAMMPS's symbols from libraries that are loaded later. LAMMPS's
            own plug-ins need them, but they may include a BLAS, which torch would bind to and
            crash in.

    Returns:
        The `lammps.lammps` instance.

    Raises:
        SimkitError: If LAMMPS is not installed or its library cannot be loaded.
    """
    # Without this variable, LAMMPS limits the whole process, including torch, to one OpenMP thread.
    was_unset = "OMP_NUM_THREADS" not in os.environ
    os.environ.setdefault("OMP_NUM_THREADS", str(resolve_thread_count(None)))
    try:
        _load_wheel_mpi()
        if not private:
            preload_h5py()
        from lammps import core

        command_line = ["-screen", "none", "-log", "none", "-nocite", *arguments]
        with _OPEN_LOCK:
            core.RTLD_GLOBAL = ctypes.RTLD_LOCAL if private else ctypes.RTLD_GLOBAL
            try:
                return core.lammps(cmdargs=command_line)
            finally:
                core.RTLD_GLOBAL = ctypes.RTLD_GLOBAL
    except (ImportError, OSError) as error:
        raise SimkitError(
            f"LAMMPS is not available ({error}): install conda-forge's lammps or simkit's "
            "extra `lammps`, or use the engine openmm"
        ) from None
    finally:
        if was_unset:
            del os.environ["OMP_NUM_THREADS"]


def preload_h5py() -> None:
    """Import h5py, which MDAnalysis imports, bound to its own HDF5 instead of LAMMPS's."""
    flags = sys.getdlopenflags()
    sys.setdlopenflags(flags | getattr(os, "RTLD_DEEPBIND", 0))
    try:
        with suppress(ImportError):
            importlib.import_module("h5py")
    finally:
        sys.setdlopenflags(flags)


def get_lammps_error() -> str | None:
    """Return the reason why LAMMPS cannot run simkit's model here, or None if it can."""
    try:
        with open_lammps(private=True) as lmp:
            if not lmp.has_style("bond", "fene"):
                return "this LAMMPS was built without the MOLECULE package"
    except SimkitError as error:
        return str(error)
    return None


@cache
def _load_wheel_mpi() -> None:
    """Preload the library of PyPI's mpich, which PyPI's LAMMPS links to but cannot locate."""
    with suppress(metadata.PackageNotFoundError):
        for file in metadata.files("mpich") or ():
            if file.name in ("libmpi.so.12", "libmpi.12.dylib"):
                ctypes.CDLL(str(file.locate()), ctypes.RTLD_GLOBAL)


def gather_atoms(lmp: Any, name: str, width: int = 3, integer: bool = False) -> np.ndarray:
    """Gather a per-atom property in the order of the atom ids. Every rank must call this."""
    return _sort_by_id(lmp, _gather_unsorted(lmp, name, width, integer))


def _gather_unsorted(lmp: Any, name: str, width: int, integer: bool) -> np.ndarray:
    # Plain `gather_atoms` needs ids with no gaps.
    values = np.ctypeslib.as_array(lmp.gather_atoms_concat(name, 0 if integer else 1, width))
    return values.reshape(-1, width) if width > 1 else values


def _sort_by_id(lmp: Any, values: np.ndarray) -> np.ndarray:
    return values.take(np.argsort(_gather_unsorted(lmp, "id", 1, True)), axis=0)


def read_box(lmp: Any) -> Box:
    """Read the current simulation box."""
    low, high, xy, yz, xz, periodic, _ = lmp.extract_box()
    x, y, z = np.subtract(high, low)
    return Box([[x, 0, 0], [xy, y, 0], [xz, yz, z]], low, periodic)


def read_positions(lmp: Any, box: Box) -> Floats:
    """Gather the unwrapped positions, shape (N, 3). Every rank must call this."""
    shifts = box.compute_shifts(_gather_unsorted(lmp, "image", 3, True))
    return _sort_by_id(lmp, _gather_unsorted(lmp, "x", 3, False) + shifts)


def read_topology(lmp: Any, include_bonds: bool) -> Snapshot:
    """Gather all atoms with their ids, types, molecules and bonds. Every rank must call this."""
    box, ids = read_box(lmp), gather_atoms(lmp, "id", 1, integer=True)
    molecules = bonds = None
    if lmp.extract_setting("molecule_flag") > 0:
        molecules = gather_atoms(lmp, "molecule", 1, integer=True)
    if include_bonds and lmp.extract_global("nbonds"):
        bonds = np.searchsorted(ids, _gather_bond_ids(lmp))
    types = gather_atoms(lmp, "type", 1, integer=True).astype(str)
    positions = read_positions(lmp, box)
    return Snapshot(positions, box, ids=ids, molecules=molecules, types=types, bonds=bonds)


def compute_bond_checksum(lmp: Any) -> int:
    """Hash the atom ids of the bonds, in any order. Every rank must call this."""
    if not lmp.extract_global("nbonds"):
        return 0
    products = _gather_bond_ids(lmp).astype(np.uint64).prod(axis=1)
    return int(products @ products)


def _gather_bond_ids(lmp: Any) -> np.ndarray:
    # `lammps.numpy` assigns to `ndarray.shape`, which NumPy deprecates.
    return np.ctypeslib.as_array(lmp.gather_bonds()[1]).reshape(-1, 3)[:, 1:]


def has_template_bonds(lmp: Any) -> bool:
    """Return whether the bonds are in molecule templates, on which `gather_bonds` crashes."""
    if (style := lmp.extract_global("atom_style")) != "hybrid" or not lmp.extract_global("nbonds"):
        return style == "template"
    # LAMMPS does not expose the sub-styles of a hybrid style, but this compute rejects templates.
    try:
        lmp.command("compute simkit_probe all property/local batom1")
    except Exception:
        return True
    lmp.command("uncompute simkit_probe")
    return False


def read_thermo(lmp: Any) -> dict[str, float]:
    """Read the thermodynamic output, which the `thermo_style` must include."""
    return {name: float(lmp.get_thermo(keyword)) for name, keyword in THERMO_KEYWORDS.items()}
