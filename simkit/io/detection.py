"""Choosing the reader for a file, by its first bytes and then by its suffix."""

import re
from pathlib import Path

from simkit.errors import SimkitError
from simkit.io.gromacs import GroFile, read_gromacs_topology
from simkit.io.lammps_data import read_data_file
from simkit.io.lammps_dump import DumpFile
from simkit.io.options import ReadOptions
from simkit.io.oxdna import OxdnaFile, read_oxdna_topology
from simkit.io.snapshot import SingleSnapshot, SnapshotReader
from simkit.io.text import get_format_suffix, is_compressed, open_bytes, read_available
from simkit.io.xyz import XyzFile
from simkit.io.z1 import Z1File, has_z1_header

NUMPY_SUFFIXES = (".npy", ".npz")
CURVE_SUFFIXES = ("", ".csv", ".tsv", ".txt", ".dat", ".vect", ".xyz")
_LAMMPS_SUFFIXES = (".data", ".lammpstrj", ".dump", ".lammpsdump")
_HEAD_BYTES = 16384
_DUMP = re.compile(rb"\s*ITEM:")
_DATA = re.compile(
    rb"\n[ \t]*\S+[ \t]+atoms\b.*\n(?s:.*)\b(atom types|xlo|atoms[ \t\r]*[#\n])", re.I
)
_OXDNA = re.compile(rb"\s*t\s*=\s*\d.*\s+b\s*=", re.IGNORECASE)
_OXDNA_TOPOLOGY = re.compile(rb"\s*\d{1,18}[ \t]+\d{1,18}([ \t]+5->3)?[ \t\r]*\n")
_GROMACS_TOPOLOGY = re.compile(rb"^[ \t]*(\[[ \t]*\w+[ \t]*\]|#include|;)", re.MULTILINE)
# A count, and then the keys of extended XYZ, or a comment that is no atom and a named atom.
_ATOM = rb"[ \t]*\w+([ \t]+[-+.\d]\S*){3}"
_EXTENDED_XYZ = re.compile(rb"\s*\d+[ \t\r]*\n.*\b(properties|lattice)[ \t]*=", re.IGNORECASE)
_XYZ = re.compile(rb"\s*\d+[ \t\r]*\n(?!%b[ \t\r]*\n).*\n%b" % (_ATOM, _ATOM))
_USE_TEXT_DUMP = "write a text dump with `dump custom`"
# Signatures of formats that are not read, and what to do instead.
_UNSUPPORTED = {
    rb"(?s).{8}DUMP(ATOM|CUSTOM)": f"a binary LAMMPS dump; {_USE_TEXT_DUMP}, or use binary2txt",
    rb"LammpS RestartT": "a LAMMPS restart file; convert it with lmp -restart2data",
    rb"(?s)\s*ITEM:.{0,200}ITEM: NUMBER OF ENTRIES": f"a LAMMPS `dump local`; {_USE_TEXT_DUMP}",
    rb"(?s)\s*ITEM:.{0,600}ITEM: GRID": f"a LAMMPS `dump grid`; {_USE_TEXT_DUMP}",
    rb"---\s+creator: LAMMPS": f"a LAMMPS `dump yaml`; {_USE_TEXT_DUMP}",
    rb"Number of particles =": f"an AtomEye CFG file; {_USE_TEXT_DUMP}",
    rb"LAMMPS \(\d": "a LAMMPS log, which holds no coordinates",
    rb"(?s).{0,1000}\n\s*\d+ atoms\b.*\nCoords\s": "a LAMMPS molecule template; use `write_data`",
    rb"# vtk DataFile": "a VTK file; export the chains as XYZ or as a LAMMPS data file",
    rb"\xff\xfe|\xfe\xff": "UTF-16 text; save it again as UTF-8",
    rb"PK\x03\x04": "a ZIP archive or a spreadsheet; unpack it, or save the points as CSV",
    rb"\x1f\x8b": "gzip data whose name does not end in .gz; rename it",
    rb"\x28\xb5\x2f\xfd": "zstd data whose name does not end in .zst; rename it",
    rb"\x93NUMPY": "a NumPy array whose name does not end in .npy; rename it",
    rb"PAR1": "a Parquet table; save the points as CSV or .npy",
    rb"\x80[\x02-\x05]": "a Python pickle; save the curves with numpy.save",
}


def open_reader(path: Path, options: ReadOptions) -> SnapshotReader | None:
    """Open a file of atoms, or return None for a file of bare curves.

    Raises:
        SimkitError: If the file is empty, or has a format that is not supported.
    """
    suffix, head = get_format_suffix(path), _read_head(path)
    if suffix in NUMPY_SUFFIXES:
        return None
    for signature, description in _UNSUPPORTED.items():
        if re.match(signature, head):
            raise SimkitError(f"simkit does not read this format: it is {description}")
    head = head.removeprefix(b"\xef\xbb\xbf")
    if reader := _open_text_format(path, suffix, head, options):
        return reader
    if head.startswith(b"\x89HDF") and suffix not in (".nc", ".ncdf"):
        from simkit.io.hdf5 import open_hdf5

        return open_hdf5(path)
    if suffix == ".gsd":
        from simkit.io.gsd_file import GsdFile

        return GsdFile(path)
    if suffix in (".cif", ".mmcif"):
        from simkit.io.mmcif import MmcifFile

        return MmcifFile(path)
    if suffix in _LAMMPS_SUFFIXES and b"atoms" in head.lower():
        raise SimkitError(
            "the header is neither that of a LAMMPS dump nor that of a data file: is it damaged "
            "or cut short?"
        )
    if suffix not in (*CURVE_SUFFIXES, *_LAMMPS_SUFFIXES):
        from simkit.io.universe import UniverseFile, is_known_format

        if is_known_format(path):
            return UniverseFile(path)
    if b"\0" in head:
        raise SimkitError(
            "simkit does not read this format: it is neither UTF-8 text nor a known binary format"
            + (f"; if it is a binary LAMMPS dump, {_USE_TEXT_DUMP}" if suffix == ".bin" else "")
        )
    return None


def _read_head(path: Path) -> bytes:
    with open_bytes(path) as file:
        head, is_truncated = read_available(file, _HEAD_BYTES)
    if not head.strip():
        raise SimkitError(
            "the file is cut short" if is_truncated and is_compressed(path) else "the file is empty"
        )
    return head


def _open_text_format(
    path: Path, suffix: str, head: bytes, options: ReadOptions
) -> SnapshotReader | None:
    if _DUMP.match(head):
        return DumpFile(path, options.columns)
    if suffix == ".gro":
        return GroFile(path)
    if suffix in (".top", ".itp") and _GROMACS_TOPOLOGY.search(head):
        return SingleSnapshot(read_gromacs_topology(path))
    if suffix == ".top" and _OXDNA_TOPOLOGY.match(head):
        return SingleSnapshot(read_oxdna_topology(path))
    if suffix in (".pdb", ".ent", ".cif", ".mmcif", ".psf"):  # Their remarks may hold any text.
        return None
    if _DATA.search(head):
        return SingleSnapshot(read_data_file(path, options.atom_style))
    if _OXDNA.match(head):
        return OxdnaFile(path)
    if suffix == ".extxyz" or _EXTENDED_XYZ.match(head) or (suffix == ".xyz" and _XYZ.match(head)):
        return XyzFile(path)
    if suffix == ".z1" or has_z1_header(head):
        return Z1File(path)
    return None
