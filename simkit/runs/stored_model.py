"""The force field that a starting file records, so that a run from it keeps its physics."""

import re
from pathlib import Path

import gsd.fl

from simkit.errors import SimkitError
from simkit.io.text import open_bytes, read_available
from simkit.storage.layout import RECORD_FILE, find_owning_directory
from simkit.storage.run_directory import RunFolder
from simkit.systems.model import select_equilibrium_keys

_HEADER_BYTES = 16384
# As `write_data` writes it.
_TITLE_MODEL = re.compile(r"simkit\b[^\r\n]*\bmodel:((?:[^\S\r\n]+\w+=\S+)+)")
_ANGLE_COUNT = re.compile(r"[\r\n][ \t]*0*[1-9]\d*[ \t]+angles\b")


def read_stored_model(path: Path) -> dict[str, float]:
    """Read the model settings that a run directory, one of its files or a data file records.

    Returns:
        The keys and their values; empty if `path` records no model.

    Raises:
        SimkitError: If the model in a data file's title line is malformed.
    """
    run_path = path if (path / RECORD_FILE).is_file() else find_owning_directory(path)
    if run_path and (run_path / RECORD_FILE).is_file():
        model = RunFolder(run_path).config.get("model", {})
    elif match := _TITLE_MODEL.search(_read_header(path)):
        try:
            model = {k: float(v) for k, v in (item.split("=") for item in match[1].split())}
        except ValueError:
            raise SimkitError(f"{path}: its title has an invalid model:{match[1]}") from None
    else:
        model = {}
    return select_equilibrium_keys(model)


def has_angles(path: Path) -> bool:
    """Return whether `path` is a LAMMPS data file or a GSD file that lists any angle."""
    if path.suffix.lower() == ".gsd" and path.is_file():
        with gsd.fl.open(str(path), "r") as file:
            return file.chunk_exists(0, "angles/N") and bool(file.read_chunk(0, "angles/N")[0])
    return _ANGLE_COUNT.search(_read_header(path)) is not None


def _read_header(path: Path) -> str:
    if not path.is_file():
        return ""
    with open_bytes(path) as file:
        return read_available(file, _HEADER_BYTES)[0].decode(errors="replace")
