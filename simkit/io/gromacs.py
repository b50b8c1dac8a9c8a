"""Reading GROMACS's text formats: GRO coordinates and TOP or ITP topologies.

MDAnalysis reads only the first frame of a GRO file, and no topology whose force field is absent.
"""

import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from io import BufferedIOBase
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simkit.errors import SimkitError
from simkit.frame import Box
from simkit.io.line_frames import LineFrameReader, parse_count, read_atom_lines, read_lines
from simkit.io.snapshot import AtomLabels, Snapshot, check_atom_count
from simkit.io.text import parse_numbers
from simkit.io.trajectory import issue_warning, translate_library_errors

_LABEL_WIDTH = 20
# Where the numbers of a box line go in the flattened matrix of edge vectors.
_BOX_ORDER = [0, 4, 8, 1, 2, 3, 5, 6, 7]
# The function types that GROMACS defines as restraints or springs, and not as chemical bonds.
_NON_CHEMICAL_TYPES = {"bonds": ("6", "9", "10"), "constraints": ("2",)}


class GroFile(LineFrameReader):
    """Frames of a title, a count, fixed-width atom lines and a box, in nanometres."""

    def _read_frame_lines(self, file: BufferedIOBase) -> list[bytes]:
        title, count_line = file.readline(), file.readline()
        if not (title + count_line).strip():
            return []
        if not count_line.endswith(b"\n"):
            raise EOFError
        return [title, *read_atom_lines(file, parse_count(count_line)), *read_lines(file, 1)]

    def _parse_frame(self, lines: list[bytes], with_topology: bool) -> Snapshot:
        # The distance between decimal points gives the field width, which is 8 by default.
        points = [match.start() for match in re.finditer(rb"\.", lines[1][_LABEL_WIDTH:])]
        width = points[1] - points[0] if len(points) > 2 else 8
        table = np.array(lines[1:-1], f"S{_LABEL_WIDTH + 3 * width}")
        characters = table.view(np.uint8).reshape(len(table), -1)

        def slice_field(start: int, size: int) -> NDArray[Any]:
            return np.ascontiguousarray(characters[:, start : start + size]).view(f"S{size}")[:, 0]

        # A shifted column would otherwise be read as other, valid numbers.
        is_aligned = (
            characters[:, _LABEL_WIDTH + (points or [0])[0] % width :: width] == ord(".")
        ).all(axis=1)
        is_aligned &= (characters[:, -1] >= ord("0")) & (characters[:, -1] <= ord("9"))
        if not is_aligned.all():
            line = lines[1 + is_aligned.argmin()].decode(errors="replace").rstrip()[:100]
            raise SimkitError(f"the line {line!r} does not have the fixed columns of a GRO file")
        with translate_library_errors("a fixed column of the GRO file is not a number"):
            axes = [slice_field(_LABEL_WIDTH + k * width, width).astype(float) for k in range(3)]
            labels = None
            if with_topology:
                names, residues = (np.strings.strip(slice_field(k, 5)).astype(str) for k in (10, 5))
                labels = AtomLabels(names, residues, slice_field(0, 5).astype(np.int64))
        numbers = parse_numbers(lines[-1], 9 if len(lines[-1].split()) > 3 else 3, "the box")
        vectors = np.zeros(9)
        vectors[_BOX_ORDER[: len(numbers)]] = numbers
        box = Box(vectors.reshape(3, 3)) if all(numbers[:3]) else None
        step = re.search(rb"\bstep=\s*(\d{1,18})", lines[0])
        return Snapshot(
            np.column_stack(axes),
            box,
            int(step[1]) if step else None,
            labels=labels,
            is_box_unknown=box is None,
        )


@dataclass
class _MoleculeType:
    """The type, residue number, residue name and name of each atom, and one-based bonds."""

    atoms: list[list[str]] = field(default_factory=list)
    bonds: list[tuple[int, int]] = field(default_factory=list)


def read_gromacs_topology(path: Path) -> Snapshot:
    """Read the molecules of a TOP or ITP file.

    Included files that cannot be found are skipped, as a force field holds no bonds. Molecules
    that are then undefined, such as water and ions, are omitted if they come last.
    """
    missing_files: list[str] = []
    with translate_library_errors("not a valid GROMACS topology"):
        types, system, extra_bonds = _parse_directives(_preprocess(path, missing_files))
    defined_count = next(
        (k for k, (name, _) in enumerate(system) if name not in types), len(system)
    )
    if undefined := [name for name, _ in system[defined_count:]]:
        cause = f"the molecule type {undefined[0]} is not defined"
        if missing_files:
            cause += f", and {', '.join(missing_files[:3])} cannot be found (set GMXLIB)"
        if not missing_files or not defined_count or types.keys() & set(undefined):
            raise SimkitError(cause)
        issue_warning(f"{path}: left out the molecules {', '.join(undefined[:5])}: {cause}")
    system = system[:defined_count]
    check_atom_count(sum(count * len(types[name].atoms) for name, count in system))

    tables, bonds, sizes, start = [], [np.array(extra_bonds, np.int64).reshape(-1, 2) - 1], [], 0
    for name, count in system:
        size, pairs = len(types[name].atoms), np.array(types[name].bonds, np.int64).reshape(-1, 2)
        if ((pairs < 1) | (pairs > size)).any():
            raise SimkitError(f"a bond of {name} names an atom outside the range 1 to {size}")
        tables.append(np.tile(np.array(types[name].atoms, str).reshape(-1, 4), (count, 1)))
        bonds.append((pairs - 1 + start + size * np.arange(count)[:, None, None]).reshape(-1, 2))
        sizes += [size] * count
        start += size * count
    if ((bonds[0] < 0) | (bonds[0] >= start)).any():
        raise SimkitError(f"an intermolecular bond names an atom outside the range 1 to {start}")
    atom_types, numbers, residue_names, names = np.concatenate(tables).T
    return Snapshot(
        np.empty((start, 0)),
        molecules=np.repeat(np.arange(1, len(sizes) + 1), sizes),
        types=atom_types,
        bonds=np.concatenate(bonds),
        labels=AtomLabels(names, residue_names, numbers.astype(np.int64)),
        has_unlisted_atoms=bool(undefined),
    )


def _parse_directives(
    lines: Iterator[str],
) -> tuple[dict[str, _MoleculeType], list[tuple[str, int]], list[tuple[int, int]]]:
    """Return the molecule types, the names and counts of the system, and intermolecular bonds."""
    types: dict[str, _MoleculeType] = {}
    system: list[tuple[str, int]] = []
    directive, molecule, intermolecular = "", _MoleculeType(), _MoleculeType()
    for line in lines:
        words = line.split()
        if line.startswith("["):
            directive = line.strip("[] \t").lower()
            if directive == "intermolecular_interactions":
                molecule = intermolecular
        elif directive == "moleculetype":
            molecule = types[words[0].upper()] = _MoleculeType()
        elif directive == "atoms":
            number = int(words[2].rstrip("ABCDEFGHIJKLMNOPQRSTUVWXYZ"))
            molecule.atoms.append([words[1], str(number), words[3], words[4]])
        elif directive in _NON_CHEMICAL_TYPES:
            if [*words, "1"][2] not in _NON_CHEMICAL_TYPES[directive]:
                molecule.bonds.append((int(words[0]), int(words[1])))
        elif directive == "molecules" and int(words[1]) > 0:
            system.append((words[0].upper(), int(words[1])))
    return types, system or [(name, 1) for name in types], intermolecular.bonds


def _preprocess(path: Path, missing_files: list[str]) -> Iterator[str]:
    """Yield the lines of `path` after `#include` and `#ifdef`; list unresolved includes."""
    from MDAnalysis.topology.ITPParser import GmxTopIterator

    executable = shutil.which("gmx") or shutil.which("gmx_mpi")
    libraries = [Path(name) for name in os.environ.get("GMXLIB", "").split(os.pathsep) if name]
    libraries += [Path(name, "top") for name in [os.environ.get("GMXDATA")] if name]
    libraries += [Path(executable).parents[1] / "share/gromacs/top"] if executable else []

    class Preprocessor(GmxTopIterator):
        def find_path(self, name: str) -> str:
            including = Path(str(getattr(self.current_file, "name", self.current_file)))
            candidates = (directory / name for directory in (including.parent, *libraries))
            return str(next(filter(Path.is_file, candidates), ""))

        def iter_from_file(self, name: str) -> Iterator[str]:
            if self.find_path(name):
                yield from super().iter_from_file(name)
            else:
                missing_files.append(name)

    return iter(Preprocessor(str(path.resolve()), "", {}))
