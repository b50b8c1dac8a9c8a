"""Selecting and creating an engine."""

from simkit.engines.base import Engine
from simkit.engines.lammps_library import get_lammps_error
from simkit.errors import SimkitError


def choose_engine(name: str, platform: str | None) -> str:
    """Resolve the name "auto": OpenMM if there is a GPU, else LAMMPS, else OpenMM on the CPU."""
    from simkit.engines.openmm import find_gpu_platform

    if name != "auto":
        return name
    return "openmm" if platform or find_gpu_platform() or get_lammps_error() else "lammps"


def create_engine(name: str, platform: str | None = None, threads: int | None = None) -> Engine:
    """Create the engine `name`, "openmm" or "lammps". `platform` and `threads` apply to OpenMM."""
    if name == "openmm":
        from simkit.engines.openmm import OpenMMEngine

        return OpenMMEngine(platform, threads)
    if platform:
        raise SimkitError(f"the platform {platform} is OpenMM's, but the engine is LAMMPS")
    from simkit.engines.lammps import LammpsEngine

    return LammpsEngine()
