"""The columns of the Atoms section of a LAMMPS data file, by atom style."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simkit.arrays import Floats, Ints
from simkit.errors import SimkitError
from simkit.io.text import parse_columns

# The columns after the atom id.
_STYLES = {
    **dict.fromkeys(("bond", "angle", "molecular"), "mol type x y z"),
    **dict.fromkeys(("full", "amoeba"), "mol type q x y z"),
    **dict.fromkeys(("atomic", "oxdna", "hybrid"), "type x y z"),
    **dict.fromkeys(("line", "tri"), "mol type flag density x y z"),
    "charge": "type q x y z",
    "dipole": "type q x y z mux muy muz",
    "sphere": "type diameter density x y z",
    "ellipsoid": "type ellipsoidflag density x y z",
    "body": "type bodyflag mass x y z",
    "template": "mol template_index template_atom type x y z",
    "bpm/sphere": "mol type diameter density x y z",
}
_FLAGS = ["ix", "iy", "iz"]
_ROW = re.compile(rb"^[ \t]*[^\s#][^#\n]*", re.MULTILINE)
_ADVICE = 'pass the style of the input script, such as `atom_style="hybrid bond charge"`'


@dataclass(frozen=True, eq=False)
class AtomsSection:
    """The parsed columns. `extras` holds those of a hybrid style whose sub-styles are unknown."""

    ids: Ints
    types: NDArray[Any]
    positions: Floats
    molecules: Ints | None
    images: Ints | None
    extras: list[Floats]


def count_rows(body: bytes) -> int:
    """Count the lines of a section that are neither blank nor comments."""
    return len(_ROW.findall(body))


def parse_atoms_section(
    body: bytes, comment: str, atom_style: str | None, type_count: int, has_bonds: bool
) -> AtomsSection:
    """Parse the Atoms section by the given style, else by its comment, else by its columns.

    Args:
        body: The lines of the section.
        comment: The text after `Atoms #`.
        atom_style: The arguments of LAMMPS's `atom_style` command, or the names of the columns.
        type_count: The number of atom types in the header, or 0 if it has none.
        has_bonds: Whether the file has bonds, which only molecular styles allow.

    Raises:
        SimkitError: If the columns contradict the style, or fit none of the usual styles.
    """
    width = len(next(_ROW.finditer(body))[0].split())
    words = _split_style(comment if atom_style is None else atom_style)
    if atom_style is not None or (words[:1] and words[0] in _STYLES):
        if atom_style is None:  # A comment may continue with any text.
            words = (
                [word for word in words if word in _STYLES] if words[0] == "hybrid" else words[:1]
            )
        try:
            return _parse_style(body, width, words, type_count)
        except SimkitError as error:
            advice = f"; {_ADVICE}" if atom_style is None and "columns" in str(error) else ""
            raise SimkitError(f"in atom style {' '.join(words)}, {error}{advice}") from None
    errors = []
    for style in ("molecular", "full", *(() if has_bonds else ("atomic", "charge"))):
        if width - len(_STYLES[style].split()) in (1, 4):
            try:
                return _parse_style(body, width, [style], type_count)
            except SimkitError as error:
                errors.append(f" (as {style}, {error})")
    raise SimkitError(
        f"the Atoms section names no atom style, and its {width} columns fit no usual one"
        f"{''.join(errors[:1])}; {_ADVICE}"
    )


def _split_style(text: str) -> list[str]:
    """Split a style into lower-case words without accelerator suffixes, as in `full/kk`."""
    return [re.sub(r"/(kk|omp)\b.*", "", word) for word in re.findall(r"[\w/]+", text.lower())]


def _list_columns(words: list[str]) -> list[str]:
    if {"id", "type", "x", "y", "z"} <= set(words):
        return ["mol" if word in ("resid", "molecule") else word for word in words]
    if (
        not words
        or words[0] not in _STYLES
        or (words[0] == "hybrid" and not set(words) <= _STYLES.keys())
    ):
        raise SimkitError(
            f"a style is unknown; `atom_style=` takes {', '.join(_STYLES)}, "
            "or the names of the columns, such as 'id mol type x y z'"
        )
    # A hybrid style lists the fields of each sub-style in order, each field only once.
    styles = words if words[0] == "hybrid" else words[:1]
    return list(
        dict.fromkeys(["id", *(name for style in styles for name in _STYLES[style].split())])
    )


def _parse_style(body: bytes, width: int, words: list[str], type_count: int) -> AtomsSection:
    names = _list_columns(words)
    if words == ["hybrid"] and width > len(names):
        names += [f"extra{k}" for k in range(width - len(names))]
    if width not in (len(names), len(names) + 3):
        raise SimkitError(
            f"the Atoms section has {width} columns, not {len(names)} or {len(names) + 3}"
        )
    names = [*names, *_FLAGS][:width]
    extra_names = [name for name in names if name.startswith("extra")]
    types: dict[str, type] = {"type": str, **dict.fromkeys(["id", "mol", *_FLAGS], int)}
    types |= dict.fromkeys([*"xyz", *extra_names], float)
    parsed = parse_columns(
        body, width, {k: types[name] for k, name in enumerate(names) if name in types}
    )
    columns = {names[k]: values for k, values in parsed.items()}
    for label in set(columns["type"].tolist()):
        # A type is a number up to the header's count, or a label, which starts with no digit.
        is_number = label.isdecimal() and 0 < int(label) <= (type_count or int(label))
        if not is_number and re.match(r"[-.\d]", label):
            raise SimkitError(f"the columns give the atom type {label}, which does not exist")
    return AtomsSection(
        columns["id"],
        columns["type"],
        np.column_stack([columns[axis] for axis in "xyz"]),
        columns.get("mol"),
        np.column_stack([columns[name] for name in _FLAGS]) if _FLAGS[0] in columns else None,
        [columns[name] for name in extra_names],
    )


def identify_hybrid_columns(
    atoms: AtomsSection, bonds: Ints | None, are_images: Callable[[Ints], bool]
) -> tuple[Ints | None, Ints | None]:
    """Derive the molecule ids and image flags of a hybrid style from the bonds.

    `write_data` does not name the sub-styles. Image flags are the last three columns, if they are
    integers that `are_images` accepts. The molecule ids are the one other integer column that is
    constant along bonds and differs between atoms.
    """
    is_integer = [bool((values == values.round()).all()) for values in atoms.extras]
    images, count = None, len(atoms.extras)
    if count >= 3 + (bonds is not None) and all(is_integer[-3:]):
        candidate = np.column_stack(atoms.extras[-3:]).astype(np.int64)
        if are_images(candidate):
            images, count = candidate, count - 3
    candidates = [
        values.astype(np.int64)
        for values, is_valid in zip(atoms.extras[:count], is_integer, strict=False)
        if is_valid and 0 <= values.min() < values.max()
        if bonds is None or (values[bonds[:, 0]] == values[bonds[:, 1]]).all()
    ]
    if bonds is not None and candidates:  # A flag or a charge has fewer values than the ids.
        candidates = [max(candidates, key=lambda values: len(np.unique(values)))]
    return candidates[0] if len(candidates) == 1 else None, images
