"""Reading mmCIF files with gemmi. Each model is a frame; MDAnalysis reads only the first."""

from pathlib import Path
from typing import Any

import gemmi
import numpy as np

from simkit.errors import SimkitError
from simkit.frame import Box
from simkit.io.snapshot import AtomLabels, Snapshot, SnapshotReader, number_runs
from simkit.io.text import read_bytes
from simkit.io.trajectory import translate_library_errors


class MmcifFile(SnapshotReader):
    """The models of a structure, with the author's chain names and residue numbers."""

    def __init__(self, path: Path) -> None:
        text = read_bytes(path).removeprefix(b"\xef\xbb\xbf")
        with translate_library_errors("not a valid mmCIF file"):
            structure = gemmi.read_structure_string(text, False, gemmi.CoorFormat.Mmcif)
            self._atoms: Any = gemmi.FlatStructure(structure)
        self._atoms.strings_as_numbers = False
        models = np.asarray(self._atoms.model_num)
        if not len(models):
            raise SimkitError("the CIF file has no _atom_site table with Cartesian coordinates")
        self._offsets = np.cumsum([0, *np.bincount(number_runs(len(models), models))])
        space_group = "".join(structure.spacegroup_hm.upper().split())
        # The unit cell of an experimental structure is not a simulation box.
        is_experimental = "_exptl.method" in structure.info or space_group not in (
            "",
            "P1",
        )
        is_periodic = structure.cell.is_crystal() and not is_experimental
        self._box = Box(structure.cell.parameters) if is_periodic else None

    def count_frames(self, limit: int) -> int:
        return min(len(self._offsets) - 1, limit)

    def read_snapshot(self, index: int) -> Snapshot:
        atoms, rows = self._atoms, slice(*self._offsets[index : index + 2])

        def decode(values: Any) -> Any:
            values = np.ascontiguousarray(np.asarray(values)[rows])
            return np.strings.strip(
                (values if values.dtype.kind == "S" else values.view("S1")).astype(str)
            )

        labels = AtomLabels(
            decode(atoms.atom_names),
            decode(atoms.residue_names),
            np.array(atoms.resnums[rows], np.int64),
            decode(atoms.chain_ids),
            insertion_codes=decode(atoms.icodes),
            alternate_locations=decode(atoms.altlocs),
            occupancies=np.array(atoms.occ[rows]),
            is_hetero=decode(atoms.het_flags) == "H",
        )
        positions, elements = np.array(atoms.pos[rows], np.float64), decode(atoms.element_names)
        return Snapshot(positions, self._box, types=elements, labels=labels)
