"""Reading thermodynamic quantities during a user's LAMMPS run, under any `thermo_style`.

LAMMPS tallies energies and the virial only on steps that were requested in advance, and aborts the
run if they are read on any other step. `reset_timestep` cancels all requests.
"""

import ctypes
import math
from typing import Any

from simkit.errors import SimkitError

_REQUEST_FIX = "simkit_thermo"
_ENERGY_TERMS = {"pair_energy": "pair", "bond_energy": "bond", "bending_energy": "angle"}
_GLOBAL_STYLE = _SCALAR_TYPE = 0


class ThermoReader:
    """Defines the computes of the `thermo` observer in `lmp`, and reads them in callbacks.

    Args:
        lmp: The `lammps` object.
        callback_interval: The interval in steps at which `request_energies` is called.
    """

    def __init__(self, lmp: Any, callback_interval: int) -> None:
        self._lmp = lmp
        self._tally: Any = (
            lmp if hasattr(lmp, "addstep_compute_all") else _LegacyTallyInterface(lmp)
        )
        for term in _ENERGY_TERMS.values():
            if not lmp.has_id("compute", f"simkit_{term}"):
                lmp.command(f"compute simkit_{term} all pe {term}")
        # This fix prints nothing. At the setup of each run, it requests the first callback's step.
        next_step = f"(floor(step/{callback_interval})+1)*{callback_interval}"
        lmp.command(f"variable simkit_next_step equal {next_step}")
        lmp.command(f'fix {_REQUEST_FIX} all print v_simkit_next_step "" screen no')

    def request_energies(self, step: int) -> None:
        """Make LAMMPS tally the energies and the virial on `step`."""
        self._tally.addstep_compute_all(step)

    def read_thermo(self, step: int) -> dict[str, float]:
        """Read the quantities of `step`. The pressure and energies are NaN if not tallied."""
        lmp = self._lmp
        self._tally.clearstep_compute()
        # A keyword follows `thermo_modify`, but is available only if the output has its column.
        columns = lmp.last_thermo() or {}
        temperature = (
            lmp.get_thermo("temp") if "Temp" in columns else self._extract_scalar("thermo_temp")
        )
        thermo = {"temperature": temperature, "pressure": math.nan}
        thermo |= {"density": lmp.get_thermo("density"), "potential_energy": math.nan}
        thermo |= dict.fromkeys(_ENERGY_TERMS, math.nan)
        if any(
            self._tally.extract_global(flag) != step for flag in ("eflag_global", "vflag_global")
        ):
            return thermo
        pressure = (
            lmp.get_thermo("press") if "Press" in columns else self._extract_scalar("thermo_press")
        )
        energy = self._extract_scalar("thermo_pe")
        divisor = lmp.get_natoms() if self._is_normalized(energy, columns) else 1
        thermo |= {"pressure": pressure, "potential_energy": energy / divisor}
        return thermo | {
            name: self._extract_scalar(f"simkit_{term}") / divisor
            for name, term in _ENERGY_TERMS.items()
        }

    def close(self) -> None:
        """Remove the fix."""
        if self._lmp.has_id("fix", _REQUEST_FIX):
            self._lmp.command(f"unfix {_REQUEST_FIX}")

    def _extract_scalar(self, compute_id: str) -> float:
        return self._lmp.extract_compute(compute_id, _GLOBAL_STYLE, _SCALAR_TYPE)

    def _is_normalized(self, total_energy: float, columns: dict[str, float]) -> bool:
        """Return whether the thermodynamic output divides energies by the atom count."""
        if (setting := self._lmp.extract_setting("thermo_norm")) >= 0:
            return bool(setting)
        if total_energy and not columns.keys().isdisjoint(("PotEng", "TotEng", "E_pair", "E_mol")):
            return not math.isclose(self._lmp.get_thermo("pe"), total_energy)
        return self._lmp.extract_global("units") == "lj"


class _UpdateFields(ctypes.Structure):
    """The members of the C++ class `Update` from `ntimestep` on, as of LAMMPS 29Aug2024."""

    _fields_ = (
        ("ntimestep", ctypes.c_int64),
        ("nsteps_and_whichflag", ctypes.c_int * 2),
        ("atime", ctypes.c_double),
        ("atimestep", ctypes.c_int64),
        ("step_bounds", ctypes.c_int64 * 4),
        ("flags", ctypes.c_int * 6),
        ("eflag_global", ctypes.c_int64),
        ("eflag_atom", ctypes.c_int64),
        ("vflag_global", ctypes.c_int64),
    )


class _LegacyTallyInterface:
    """The three library functions that LAMMPS 29Aug2024 lacks, through its C++ symbols.

    Later releases provide the functions, so the object layouts used here can no longer change.
    They are verified against the public interface before use.
    """

    _MODIFY_INDEX = 10  # The index of `modify` among the pointers that begin the class `LAMMPS`.
    _VTABLES = ("_ZTVN9LAMMPS_NS6ModifyE", "_ZTVN9LAMMPS_NS12ModifyKokkosE")

    def __init__(self, lmp: Any) -> None:
        library, pointer_size = lmp.lib, ctypes.sizeof(ctypes.c_void_p)
        step_address = get_global_address(lmp, "ntimestep")
        self._update = _UpdateFields.from_address(step_address)
        modify_address = lmp.lmp.value + self._MODIFY_INDEX * pointer_size
        self._modify = ctypes.c_void_p(ctypes.c_void_p.from_address(modify_address).value)
        # An object points two entries past the start of its class's virtual table.
        vtables = {
            ctypes.addressof(ctypes.c_char.in_dll(library, name)) + 2 * pointer_size
            for name in self._VTABLES
            if hasattr(library, name)
        }
        if (
            get_global_address(lmp, "atimestep") != step_address + _UpdateFields.atimestep.offset
            or ctypes.c_void_p.from_address(self._modify.value or 0).value not in vtables
        ):
            raise SimkitError(
                f"`thermo=` is not supported by this build of LAMMPS {lmp.version()}: "
                "use LAMMPS 22Jul2025 or later, or omit it"
            )
        self._add_step = library["_ZN9LAMMPS_NS6Modify19addstep_compute_allEl"]
        self._clear_step = library["_ZN9LAMMPS_NS6Modify17clearstep_computeEv"]

    def addstep_compute_all(self, step: int) -> None:
        self._add_step(self._modify, ctypes.c_int64(step))

    def clearstep_compute(self) -> None:
        self._clear_step(self._modify)

    def extract_global(self, name: str) -> int:
        return getattr(self._update, name)


def get_global_address(lmp: Any, name: str) -> int:
    """Return the address of a global property of `lmp`, which is valid until `clear`."""
    extract = lmp.lib["lammps_extract_global"]  # Indexing creates a separate prototype.
    extract.restype = ctypes.c_void_p
    return extract(lmp.lmp, name.encode())
