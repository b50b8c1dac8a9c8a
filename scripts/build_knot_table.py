"""Build simkit's knot table from the diagrams and braids of KnotInfo and LinkInfo.

    python scripts/build_knot_table.py

The source is C. Livingston and A. H. Moore, KnotInfo: Table of Knot Invariants, and LinkInfo:
Table of Link Invariants, read through the package `database_knotinfo`. The invariants are computed
here by simkit's own kernels, and each is checked against KnotInfo's polynomials.
"""

import json
from contextlib import suppress
from typing import Any

import numpy as np
import regina
from database_knotinfo import link_list

from simkit.files import write_atomically
from simkit.topology.knots import tiebreak
from simkit.topology.knots.alexander import compute_alexander_polynomial
from simkit.topology.knots.darts import OVER, POSITIVE
from simkit.topology.knots.diagram import Diagram, LimitReached
from simkit.topology.knots.table import MAX_KNOT_CROSSINGS, MAX_LINK_CROSSINGS, TABLE_FILE
from simkit.topology.knots.vassiliev import compute_vassiliev_invariants


def parse_integer_lists(text: str) -> Any:
    return json.loads(text.replace("{", "[").replace("}", "]"))


def parse_pd_diagram(text: str) -> Diagram:
    link = regina.Link.fromPD(parse_integer_lists(text))
    curves = []
    for start in link.components():
        strands = [start]
        while (next_strand := strands[-1].next()) != start:
            strands.append(next_strand)
        curves.append(
            [
                4 * s.crossing().index() + OVER * s.strand() + POSITIVE * (s.crossing().sign() > 0)
                for s in strands
            ]
        )
    return Diagram.from_codes(*curves)


def build_braid_diagram(word: list[int]) -> Diagram:
    code, position = [], 1
    while len(code) < 2 * len(word):
        for crossing, generator in enumerate(word):
            if position in (abs(generator), abs(generator) + 1):
                rightwards, positive = position == abs(generator), generator > 0
                code.append(4 * crossing + OVER * (rightwards == positive) + POSITIVE * positive)
                position += 1 if rightwards else -1
    return Diagram.from_codes(code)


def check_invariants(row: dict[str, str], alexander: tuple[int, ...], v2: int, v3: int) -> None:
    listed = parse_integer_lists(row["alexander_polynomial_vector"])[2:]
    lowest, _, *jones = parse_integer_lists(row["jones_polynomial_vector"])
    # V(eˣ) = 1 − 3 v2 x² − 6 v3 x³ + …
    moments = [sum(c * power**k for power, c in enumerate(jones, lowest)) for k in (2, 3)]
    if list(alexander) != [sum(listed) * c for c in listed] or moments != [-6 * v2, -36 * v3]:
        raise ValueError(f"the invariants of {row['name']} differ from KnotInfo's")


def find_matching_braid(row: dict[str, str], diagram: Diagram, achiral: bool) -> list[int]:
    """Return KnotInfo's braid, mirrored if its chirality differs from that of `diagram`."""
    word = parse_integer_lists(row["braid_notation"])
    word = word[0] if isinstance(word[0], list) else word
    words = [word, [-generator for generator in word]]
    tests = [
        lambda d: (compute_alexander_polynomial(d.code), compute_vassiliev_invariants(d.code)),
        tiebreak.compute_homfly,
    ]
    for test in (*tests, *tiebreak.CHIRALITY_TESTS):
        with suppress(LimitReached):
            words = [word for word in words if test(build_braid_diagram(word)) == test(diagram)]
        if len(words) < 2 or achiral:
            break
    if not words:
        raise ValueError(f"the braid of {row['name']} does not close to its diagram")
    if len(words) > 1 and not achiral:
        print(f"the chirality of KnotInfo's braid for {row['name']} could not be verified")
    return words[0]


def build_knot_entry(row: dict[str, str]) -> dict[str, Any]:
    diagram = parse_pd_diagram(row["pd_notation"])
    alexander, (v2, v3) = (
        compute_alexander_polynomial(diagram.code),
        compute_vassiliev_invariants(diagram.code),
    )
    check_invariants(row, alexander, v2, v3)
    achiral = "amphicheiral" in row["symmetry_type"]
    braid = find_matching_braid(row, diagram, achiral)
    if (sum(diagram.signs), v3) < (0, 0):
        diagram, v3, braid = diagram.mirror(), -v3, [-generator for generator in braid]
    return {
        "name": row["name"],
        "crossings": diagram.crossings,
        "achiral": achiral,
        "alternating": row["alternating"] == "Y",
        "alexander": alexander,
        "v2": v2,
        "v3": v3,
        "code": diagram.curves[0],
        "braid": braid,
    }


def pad_rows(rows: list[Any], fill: int = 0) -> np.ndarray:
    width = max(map(len, rows))
    return np.array([[*row, *[fill] * (width - len(row))] for row in rows], dtype=np.int16)


def main() -> None:
    # The first row of each list holds the columns' titles.
    rows = [row for row in link_list()[1:] if 0 < int(row["crossing_number"]) <= MAX_KNOT_CROSSINGS]
    knots = [build_knot_entry(row) for row in rows]
    table = {
        column: (pad_rows if isinstance(first, list | tuple) else np.array)(
            [k[column] for k in knots]
        )
        for column, first in knots[0].items()
    }
    links = {
        row["name_unoriented"]: parse_pd_diagram(row["pd_notation_vector"])
        for row in link_list(proper_links=True)[1:]
        if row["orientation"] == "{0}" and int(row["crossing_number"]) <= MAX_LINK_CROSSINGS
    }
    codes = pad_rows([code for link in links.values() for code in link.curves], fill=-1)
    table |= {"link_name": np.array(list(links)), "link_code": codes.reshape(len(links), 2, -1)}
    with write_atomically(TABLE_FILE) as temporary_path:
        np.savez_compressed(temporary_path, **table)
    print(f"{len(knots)} knots and {len(links)} links in {TABLE_FILE.stat().st_size} bytes")


if __name__ == "__main__":
    main()
