"""Reading LAMMPS data files."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from simkit.arrays import Ints
from simkit.errors import SimkitError
from simkit.frame import Box
from simkit.io.atom_styles import count_rows, identify_hybrid_columns, parse_atoms_section
from simkit.io.snapshot import Snapshot, check_atom_count, find_row_indices
from simkit.io.text import parse_columns, read_bytes
from simkit.io.trajectory import warn_unterminated

# `fix property/atom` adds a section with the name of the fix, which may be any word.
_SECTION_TITLE = rb"[ \t]*(?:#([^\n]*))?[\t\r]*(?=\n|$)"
_SECTION = re.compile(rb"\n[ \t]*([A-Za-z_][\w ]*)" + _SECTION_TITLE)
_NUMBERED_SECTION = re.compile(rb"\n[ \t\r]*\n[ \t]*([\w]+)" + _SECTION_TITLE)
_HEADER_LINE = re.compile(r"^\s*((?:[-+.\d]\S*[ \t]+)+)([a-z][a-z \t]*)", re.MULTILINE)
_COUNTED_SECTIONS = ("atoms", "bonds", "angles", "dihedrals", "impropers")

type _Header = dict[str, list[float]]


class _DataSection(NamedTuple):
    comment: str
    body: bytes


def read_data_file(path: Path, atom_style: str | None) -> Snapshot:
    """Read the atoms, bonds and box of a data file. Positions are unwrapped by image flags."""
    text = read_bytes(path)
    sections: dict[str, _DataSection] = {}
    preamble = _split_sections(text, _SECTION, sections)
    title, _, header_text = preamble.decode(errors="replace").partition("\n")
    header = _parse_header(header_text.lower())
    _check_counts(header, sections)
    if list(sections)[-1] in ("atoms", "bonds") and not text[-1:].isspace():
        warn_unterminated(path)

    has_bonds, type_count = any(header.get("bonds", ())), header.get("atom types", [0])[0]
    comment, body = sections["atoms"]
    atoms = parse_atoms_section(body, comment, atom_style, int(min(type_count, 1e18)), has_bonds)
    bonds = _parse_bonds(sections["bonds"].body, atoms.ids) if has_bonds else None
    box, molecules, images = _build_box(header), atoms.molecules, atoms.images

    def are_images(flags: Ints) -> bool:
        if box is None or bonds is None:
            return box is not None
        unwrapped = atoms.positions + box.compute_shifts(flags)
        return not box.get_images(unwrapped[bonds[:, 0]] - unwrapped[bonds[:, 1]]).any()

    if atoms.extras:
        molecules, images = identify_hybrid_columns(atoms, bonds, are_images)
    if molecules is None:
        molecules = _parse_molecule_property(sections, atoms.ids)
    positions = atoms.positions
    if images is not None and box is not None:
        positions = positions + box.compute_shifts(images)
    step = re.search(r"timestep = (\d{1,18})\b", title)
    return Snapshot(
        positions,
        box,
        step=int(step[1]) if step else None,
        ids=atoms.ids,
        molecules=molecules,
        types=atoms.types,
        bonds=bonds,
        is_continuous=None if images is None else True,
    )


def _split_sections(
    text: bytes, title: re.Pattern[bytes], sections: dict[str, _DataSection]
) -> bytes:
    """Add the sections of `text` to `sections` by lower-case name; return the text before them."""
    preamble, *parts = title.split(text)
    for name, comment, body in zip(parts[0::3], parts[1::3], parts[2::3], strict=True):
        section = _DataSection((comment or b"").decode(errors="replace"), body.lstrip(b"\r\n"))
        sections.setdefault(name.decode().strip().lower(), section)
    return preamble


def _parse_header(text: str) -> _Header:
    header = {}
    for numbers, keyword in _HEADER_LINE.findall(text):
        try:
            header[" ".join(keyword.split())] = [float(number) for number in numbers.split()]
        except ValueError:
            raise SimkitError(f"cannot read the header line {numbers + keyword!r}") from None
    return header


def _check_counts(header: _Header, sections: dict[str, _DataSection]) -> None:
    """Check the row counts against the header, after splitting off any section named by digits."""
    check_atom_count(round(min(header.get("atoms", [0])[0], 1e30)))
    for name in _COUNTED_SECTIONS:
        expected, (comment, body) = header.get(name, [0])[0], sections.get(name, ("", b""))
        if (stripped := body.strip()).count(b"\n") + bool(stripped) == expected:
            continue
        if body:
            body = _split_sections(body, _NUMBERED_SECTION, sections) + b"\n"
            sections[name] = _DataSection(comment, body)
        if (row_count := count_rows(body)) != expected:
            raise SimkitError(
                f"the header claims {expected:.0f} {name}, but the file lists {row_count}"
                + (": is it cut short?" if row_count < expected else "")
            )


def _build_box(header: _Header) -> Box | None:
    def get_numbers(keyword: str, count: int) -> list[float]:
        if len(header.get(keyword, ())) != count:
            raise SimkitError(f"the box needs a line of {count} numbers and '{keyword}'")
        return header[keyword]

    if "avec" in header:
        return Box([get_numbers(f"{edge}vec", 3) for edge in "abc"], get_numbers("abc origin", 3))
    if not any(keyword.endswith("hi") for keyword in header):
        return None
    low, high = np.transpose([get_numbers(f"{axis}lo {axis}hi", 2) for axis in "xyz"])
    vectors = np.diag(high - low)
    if "xy xz yz" in header:
        vectors[np.tril_indices(3, -1)] = get_numbers("xy xz yz", 3)
    return Box(vectors, low)


def _parse_bonds(body: bytes, ids: Ints) -> Ints:
    """Parse the Bonds section into pairs of indices into `ids`."""
    columns = parse_columns(body, 4, {2: int, 3: int})
    bonded_ids = np.column_stack([columns[2], columns[3]]).ravel()
    rows = find_row_indices(bonded_ids, ids)
    if rows.min() < 0:
        raise SimkitError(f"a bond names atom {bonded_ids[rows.argmin()]}, which does not exist")
    return rows.reshape(-1, 2)


def _parse_molecule_property(sections: dict[str, _DataSection], ids: Ints) -> Ints | None:
    """Read the molecule ids that `fix property/atom mol` adds to a style that has none."""
    for name, (comment, body) in sections.items():
        properties = comment.split() or (["mol"] if name == "molecules" else [])
        if name != "atoms" and "mol" in properties:
            column = 1 + properties.index("mol")
            columns = parse_columns(
                body, len(body.split(b"\n", 1)[0].split()), {0: int, column: int}
            )
            rows = find_row_indices(ids, columns[0])
            return np.where(rows < 0, 0, columns[column][rows])
    return None
