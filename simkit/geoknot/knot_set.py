"""A labelled set of curves, and its files."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from simkit.arrays import Floats, Ints
from simkit.errors import SimkitError
from simkit.storage.outputs import TABLE, write_output
from simkit.storage.versioned_npz import NpzFormat

CURVE_SET_FORMAT = NpzFormat("curve set", "format_version", 1, "simkit geoknot")


@dataclass(frozen=True)
class KnotSet:
    """The curves that `geoknot` samples, ordered by class. Curve k of every class is in one bin.

    Attributes:
        positions: The curves, shape (curves, beads, 3), centred and in units of the mean bond.
        knot: Each curve's knot name, shape (curves,).
        chirality: Each curve's chirality, shape (curves,).
        walker: The index of the Markov chain within its class that produced each curve, shape
            (curves,). Split by this index to keep correlated curves in one part.
        features: The biased features, shape (curves, features), ordered as `settings["bias"]`.
        coverage: The number of curves per class in each bin, with one axis per feature.
        unreached: Whether each bin was abandoned, in the shape of `coverage`.
        settings: The arguments that determine the set, as JSON data.
    """

    positions: Floats
    knot: NDArray[np.str_]
    chirality: NDArray[np.str_]
    walker: Ints
    features: Floats
    coverage: Ints
    unreached: NDArray[np.bool_]
    settings: dict[str, Any]

    def __repr__(self) -> str:
        curve_count, beads, _ = self.positions.shape
        names = ", ".join(dict.fromkeys(self.knot.tolist()))
        return f"<KnotSet: {curve_count:,} curves of {beads} beads; {names}>"

    def save(self, path: str | Path) -> None:
        """Write the set atomically, with one array per attribute.

        Args:
            path: The .npz file to write.

        Raises:
            SimkitError: If `path` cannot be written, or is an existing file of another kind.
        """
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        write_arrays(path, arrays.pop("settings"), arrays)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a set that `save` or `simkit geoknot` wrote.

        Args:
            path: The .npz file to read.

        Returns:
            The set.

        Raises:
            SimkitError: If the file is missing, damaged, unfinished or of a newer format.
        """
        settings, arrays = read_arrays(path)
        names = [field.name for field in fields(cls) if field.name != "settings"]
        if missing := [name for name in names if name not in arrays]:
            raise SimkitError(f"{path} is not a finished GEOKNOT set: it has no {missing[0]!r}")
        return cls(**{name: arrays[name] for name in names}, settings=settings)

    def export_csv(self, directory: str | Path) -> list[Path]:
        """Write the layout of the published data: a file of x,y,z rows for each knot.

        Args:
            directory: The output directory, which is created if it is missing.

        Returns:
            The paths of the files, in the order of the classes.

        Raises:
            SimkitError: If `directory` is read-only.
        """
        Path(directory).mkdir(parents=True, exist_ok=True)
        paths = []
        for name in dict.fromkeys(self.knot.tolist()):
            paths.append(get_csv_path(directory, name))
            with write_output(paths[-1], TABLE) as temporary_path:
                rows = self.positions[self.knot == name].reshape(-1, 3)
                np.savetxt(temporary_path, rows, fmt="%.8f", delimiter=",")
        return paths


def get_csv_path(directory: str | Path, knot_name: str) -> Path:
    """Return the file in `directory` to which `KnotSet.export_csv` writes one class."""
    return Path(directory, re.sub(r"[|?]", "-", knot_name) + ".csv")


def write_arrays(path: str | Path, settings: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    """Write a curve set: `arrays`, and `settings` as JSON text."""
    CURVE_SET_FORMAT.write_arrays(path, {"settings": json.dumps(settings), **arrays})


def read_arrays(path: str | Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """Read the settings and the arrays that `write_arrays` wrote."""
    arrays = CURVE_SET_FORMAT.read_arrays(path)
    try:
        return json.loads(str(arrays.pop("settings"))), arrays
    except (KeyError, ValueError):
        raise SimkitError(f"{path} is damaged: its `settings` are missing or not JSON") from None
