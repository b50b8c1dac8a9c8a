import bz2
import gzip
import io
import lzma
import warnings

import gemmi
import gsd.hoomd
import h5py
import MDAnalysis
import numpy as np
import pandas as pd
import pytest
from compression import zstd

import simkit
from helpers.knot_shapes import make_torus_knot
from helpers.trajectory_files import (
    assert_same_chains,
    format_data_file,
    format_dump,
    format_gro,
    format_rows,
    list_bonds,
    make_circle,
    make_wavy_ring,
    write_text_file,
)
from simkit import Frame, SimkitError, SimkitWarning

pytestmark = pytest.mark.filterwarnings("ignore:::MDAnalysis", "error::simkit.SimkitWarning")

RINGS = [make_wavy_ring(1, 30, (19, 10, 10)), make_wavy_ring(2, 30, (5, 5, 5))]
DATA = format_data_file(RINGS)
DUMP = "".join(format_dump(RINGS, "id mol xu yu zu", step, seed=step) for step in range(3))
FIRST_X = str(RINGS[0][0, 0].round(7))


def serialize_arrays(write, *arrays):
    write(file := io.BytesIO(), *arrays)
    return file.getvalue()


NPY = serialize_arrays(np.save, RINGS)
INVALID_FILES = [
    ("a.data", None, "no such file"),
    ("a.data", "", "empty"),
    ("a.data", DATA[: len(DATA) // 2], "cut short"),
    ("a.data", DATA[:-40], "cut short"),
    ("a.data.gz", gzip.compress(DATA.encode())[:-200], "cut short"),
    ("a.data.gz", DATA, "gzip"),
    ("a.data.gz", gzip.compress(b"")[:10] + b"\xff" * 99, "deflate"),
    ("a.data", DATA.replace("60 atoms", f"{10**15} atoms"), f"claims {10**15} atoms"),
    ("a.data", DATA.replace("60 bonds", f"{10**15} bonds"), f"claims {10**15} bonds"),
    ("a.data", format_data_file(RINGS, extra_bonds=[(3, 40)]), "several large cycles"),
    ("a.data", format_data_file(RINGS, extra_bonds=[(3, 99)]), "atom 99"),
    ("a.data", DATA.replace("\n2 1 1 ", "\n1 1 1 "), "listed twice"),
    ("a.dump", DUMP.replace(FIRST_X, "nan"), "NaN"),
    ("a.dump", "-nan".join(DUMP.rsplit(FIRST_X, 1)), "frame 2: chain 1 has a NaN"),
    ("a.dump", DUMP[:500], "cut short"),
    ("a.dump", DUMP.replace("ATOMS\n60", f"ATOMS\n{10**15}"), f"claims {10**15} atoms"),
    ("a.dump", DUMP.replace("xu yu zu", "vx vy vz"), "no x y z"),
    ("a.xyz", f"{10**8}\nhuge\nC 0 0 0\n", f"claims {10**8} atoms"),
    ("a.gro", f"huge\n{10**8}\n", f"claims {10**8} atoms"),
    ("a.txt", format_rows(RINGS[0][:2]), "2 points"),
    ("a.npy", serialize_arrays(np.save, RINGS[0][:2]), "2 points"),
    ("a.npy", serialize_arrays(np.save, RINGS[0].T), "shape (3, 30)"),
    ("a.npy", serialize_arrays(np.save, RINGS[0] * np.nan), "NaN"),
    ("a.npy", serialize_arrays(np.save, np.array([{}, {}])), "NumPy"),
    ("a.npy", NPY[:-100], "cut short"),
    ("a.npy", NPY.replace(b"(2, 30, 3), }         ", b"(2000000000, 30, 3), }"), "claims"),
    ("a.npz", serialize_arrays(np.savez, np.ones(5)), "no array"),
    ("a.npz", serialize_arrays(np.savez, RINGS)[:-50], "not a whole"),
    ("a.dcd", bytes(range(256)), "cannot read"),
    ("a.gsd", bytes(range(256)), "not a whole GSD"),
    ("a.h5", b"\x89HDF\r\n\x1a\n" + bytes(99), "not a complete HDF5"),
    ("a.cif", "data_a\n_cell.length_a 3\n", "no _atom_site"),
    ("a.xlsx", serialize_arrays(np.savez, RINGS), "a ZIP archive or a spreadsheet"),
    ("a.dump", gzip.compress(DUMP.encode()), "gzip data whose name"),
    ("a.dump.zst", zstd.compress(DUMP.encode())[:20] + bytes(200), "a.dump.zst"),
    ("a.csv", format_rows(RINGS[0]).encode("utf-16"), "UTF-16"),
    ("a.json", '{"rings": []}', "does not read the format .json"),
    ("a.png", bytes(range(256)), "known binary format"),
]


@pytest.mark.parametrize(
    ("name", "content", "cause"), INVALID_FILES, ids=[f"{n} {c}" for n, _, c in INVALID_FILES]
)
def test_invalid_file_gives_one_error_line_and_no_output(cli, tmp_path, name, content, cause):
    inputs = [] if content is None else [write_text_file(tmp_path / name, content)]
    outcome = cli("writhe", tmp_path / name, "-o", tmp_path / "out.csv")
    (line,) = [line for line in outcome.err.splitlines() if "compiling" not in line]
    assert outcome.code == 1
    assert line.startswith(f"error: {tmp_path / name}")
    assert cause in line.replace(str(tmp_path), "")
    assert list(tmp_path.iterdir()) == inputs


def corrupt_content(content, rng):
    """Apply one corruption that a reader can detect; a changed digit would be a valid file."""
    rows, offset = content.splitlines(keepends=True), rng.integers(len(content))
    row = rng.integers(len(rows))
    match rng.integers(6):
        case 0:
            return content[:offset]
        case 1:
            return b"".join(rows[:row] + rows[row + 1 :])
        case 2:
            return b"".join(rows[: row + 1] + rows[row:])
        case 3:
            return (
                content[:offset]
                + rng.choice([b"?", b"\xff", b"I", b"\0\0q"])
                + content[offset + 1 :]
            )
        case 4:
            return b"".join([*rows[:row], b"\n", *rows[row:]])
    words = rows[row].split() or [b""]
    del words[rng.integers(len(words))]
    return b"".join([*rows[:row], b" ".join(words) + b"\n", *rows[row + 1 :]])


@pytest.mark.parametrize(
    ("name", "content", "frames"),
    [
        ("a.data", DATA.encode(), 1),
        ("a.dump", DUMP.encode(), 3),
        ("a.dump.gz", gzip.compress(DUMP.encode(), mtime=0), 3),
        ("a.npz", serialize_arrays(np.savez_compressed, RINGS), 1),
        ("a.txt", "".join(f"30\n{format_rows(ring)}" for ring in RINGS).encode(), 1),
        (
            "a.vect",
            f"VECT\n2 60 1\n-30 -30\n1 0\n{format_rows(np.vstack(RINGS))}1 0 0 1\n".encode(),
            1,
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_corrupted_file_gives_correct_rings_or_error(tmp_path, name, content, frames):
    rng, error_count = np.random.default_rng(5), 0
    for _ in range(250):
        path = write_text_file(tmp_path / name, corrupt_content(content, rng))
        with warnings.catch_warnings(record=True) as caught_warnings:
            warnings.simplefilter("always", SimkitWarning)
            try:
                actual = list(simkit.load(path))
            except SimkitError as error:
                assert "\n" not in str(error)
                error_count += 1
                continue
        assert len(actual) == frames or caught_warnings
        for frame in actual:
            assert_same_chains(frame.rings, RINGS)
    assert error_count > 50


TREFOIL = (3 * make_torus_knot(2, 3, 90) + 20).round(3)
LINK = [TREFOIL, (make_circle(90, 8.0, (31.2, 20.3, 20.1), "xz")).round(3)]
POINTS, BONDS = np.vstack(LINK), list_bonds(0, 90) + list_bonds(90, 180)
NUMBERS = np.repeat([1, 2], 90)
NAMED_ROWS = format_rows(["C", *point] for point in POINTS)
TOPOLOGIES = {
    "rings.top": "[ moleculetype ]\nRING 1\n[ atoms ]\n"
    + format_rows([k + 1, "C", 1, "MON", "C"] for k in range(90))
    + f"[ bonds ]\n{format_rows([a + 1, b + 1, 1] for a, b in BONDS[:90])}[ molecules ]\nRING 2\n",
    "oxdna.top": "180 2 5->3\n" + f"{'A' * 90} circular=true\n" * 2,
    "top.data": format_data_file(LINK, length=50.0),
}
# Each text format with the options that it needs.
TEXT_FORMATS = {
    "a.data": (TOPOLOGIES["top.data"], {}),
    "a.dump": (format_dump(LINK, cell=50 * np.eye(3), seed=0), {}),
    "a.xyz": (f"180\nrings\n{NAMED_ROWS}", {"top": "top.data"}),
    "a.extxyz": (
        '180\nLattice="50 0 0 0 50 0 0 0 50" pbc="T T T" '
        f"Properties=species:S:1:pos:R:3\n{NAMED_ROWS}",
        {"beads": 90},
    ),
    "a.gro": (
        format_gro(POINTS, ["C"] * 180, ["MON"] * 180, NUMBERS, "50 50 50"),
        {"top": "rings.top"},
    ),
    "oxdna.dat": (
        "t = 0\nb = 50 50 50\nE = 0 0 0\n" + format_rows([*p, *[0] * 12] for p in POINTS),
        {"top": "oxdna.top"},
    ),
    "a.csv": ("ring,x,y,z\n" + format_rows(zip(NUMBERS, *POINTS.T, strict=True), ","), {}),
    "count.txt": ("".join(f"90\n{format_rows(ring)}" for ring in LINK), {}),
    "topoly.xyz": (
        format_rows([k % 90 + 1, *ring[k % 90]] for ring in LINK for k in range(91)),
        {},
    ),
    "flat.txt": (format_rows([POINTS.ravel()]), {"beads": 90}),
    "a.vect": (f"VECT\n2 180 0\n-90 -90\n0 0\n{format_rows(POINTS)}", {}),
}


@pytest.fixture(scope="module")
def format_directory(tmp_path_factory):
    """Write `LINK` in every format; return the directory and the options for each file."""
    directory = tmp_path_factory.mktemp("formats")
    options = {name: each for name, (_, each) in TEXT_FORMATS.items()}
    for name, text in {**TOPOLOGIES, **{k: text for k, (text, _) in TEXT_FORMATS.items()}}.items():
        write_text_file(directory / name, text)
    for suffix, module in {"gz": gzip, "bz2": bz2, "xz": lzma, "zst": zstd}.items():
        write_text_file(
            directory / f"a.dump.{suffix}", module.compress(TEXT_FORMATS["a.dump"][0].encode())
        )
    universe = MDAnalysis.Universe.empty(
        180, 2, atom_resindex=NUMBERS - 1, residue_segindex=[0, 0], trajectory=True
    )
    universe.add_TopologyAttr("names", [f"C{k}" for k in range(180)])
    universe.add_TopologyAttr("resids", [1, 2])
    universe.add_bonds(BONDS)
    for suffix in ("pdb", "dcd", "xtc", "trr", "ncdf", "h5md"):
        scale = 10 if suffix in ("xtc", "trr") else 1  # The writer converts from Å to nm.
        universe.atoms.positions, universe.dimensions = scale * POINTS, [50 * scale] * 3 + [90] * 3
        with MDAnalysis.Writer(
            str(directory / f"a.{suffix}"), 180, convert_units=suffix != "h5md"
        ) as writer:
            writer.write(universe.atoms)
        options[f"a.{suffix}"] = {} if suffix == "pdb" else {"top": "top.data"}
    gemmi.read_structure(str(directory / "a.pdb")).make_mmcif_document().write_file(
        str(directory / "a.cif")
    )
    with gsd.hoomd.open(directory / "a.gsd", "w") as file:
        frame = gsd.hoomd.Frame()
        frame.particles.N, frame.particles.position = 180, POINTS
        frame.bonds.N, frame.bonds.group = 180, BONDS
        file.append(frame)
    with h5py.File(directory / "blocks_0-0.h5", "w") as file:
        file["0/pos"] = POINTS
    np.save(directory / "a.npy", LINK)
    np.savez(directory / "a.npz", positions=LINK, box=50)
    options |= {name: {"beads": 90} for name in ("a.cif", "blocks_0-0.h5")}
    options |= {
        name: {}
        for name in (
            "a.gsd",
            "a.npy",
            "a.npz",
            "a.dump.gz",
            "a.dump.bz2",
            "a.dump.xz",
            "a.dump.zst",
        )
    }
    for name, each in options.items():
        options[name] = {key: directory / v if key == "top" else v for key, v in each.items()}
    return directory, options


def test_every_format_gives_same_tables(format_directory):
    directory, options = format_directory
    for observer in (simkit.KnotObserver(), simkit.WritheObserver(), simkit.LinkingObserver()):
        (table_name, expected), _ = simkit.analyse(Frame(LINK), observer).items()
        assert len(expected)
        for name, each in options.items():
            actual = simkit.analyse(directory / name, observer, **each)[table_name]
            columns = expected.columns.drop(["file", "step"])
            pd.testing.assert_frame_equal(actual[columns], expected[columns], atol=1e-5, obj=name)


REFORMATS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "tabs": lambda text: text.replace(" ", "\t").replace(",", "\t"),
    "commas": lambda text: text.replace(" ", ","),
    "semicolons": lambda text: text.replace(",", ";").replace(" ", ";"),
    "double spaces": lambda text: text.replace(" ", "  "),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "upper case": str.upper,
    "lower case": str.lower,
    "title": lambda text: f"Run 7 of 12\n{text}",
    "blank first line": lambda text: f"\n{text}",
    "byte-order mark": lambda text: f"\ufeff{text}",
}


@pytest.mark.parametrize("change", REFORMATS)
def test_reformatted_text_gives_same_rings_or_error(format_directory, tmp_path, change):
    directory, options = format_directory
    for name in [*TEXT_FORMATS, "a.pdb", "a.cif"]:
        path = write_text_file(tmp_path / name, REFORMATS[change]((directory / name).read_text()))
        try:
            (frame,) = simkit.load(path, **options[name])
        except SimkitError:
            assert change not in ("crlf", "upper case", "byte-order mark"), name
            continue
        assert_same_chains(frame.rings, LINK)
        assert (frame.box is None) == (
            simkit.load(directory / name, **options[name])[0].box is None
        ), name
