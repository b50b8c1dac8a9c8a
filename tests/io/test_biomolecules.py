import gzip

import gemmi
import numpy as np
import pytest

import simkit
from helpers.knot_shapes import make_torus_knot
from helpers.trajectory_files import (
    assert_same_chains,
    format_gro,
    make_rod,
    write_text_file,
)
from simkit import SimkitError, SimkitWarning

pytestmark = pytest.mark.filterwarnings("ignore:::MDAnalysis", "error::simkit.SimkitWarning")


def resample_curve(curve, step):
    """Place points along `curve` at equal arc lengths of about `step`, including both ends."""
    arc = np.cumsum([0, *np.linalg.norm(np.diff(curve, axis=0), axis=1)])
    samples = np.linspace(0, arc[-1], round(arc[-1] / step) + 1)
    return np.column_stack([np.interp(samples, arc, values) for values in curve.T])


TREFOIL = 7 * make_torus_knot(2, 3, 600)
RING = resample_curve(np.vstack([TREFOIL, TREFOIL[:1]]), 3.8)[:-1]
# The ring opened at an outer lobe, with both ends extended outwards.
KNOT = np.vstack(
    [
        RING[2] + np.arange(4, 0, -1)[:, None] * [3.8, 0, 0],
        RING[2:-1],
        RING[-2] + np.arange(1, 5)[:, None] * [3.8, 0, 0],
    ]
)
PROTEIN = {"N": -0.33, "CA": 0.0, "C": 0.33, "CB": 0.01}
NUCLEIC = {"P": -0.45, "C4'": 0.0, "O3'": 0.3}


def list_residues(points, chain="A", start=1, names=PROTEIN, residue="ALA", closed=False):
    """List the rows (record, name, location, residue, chain, number, position, occupancy)."""
    ends = (
        [points[-1], points[0]]
        if closed
        else [2 * points[0] - points[1], 2 * points[-1] - points[-2]]
    )
    padded, rows = np.vstack([ends[0], points, ends[1]]), []
    for k, point in enumerate(points, 1):
        for name, shift in names.items():
            position = point + abs(shift) * (padded[k + int(np.sign(shift))] - point)
            rows.append(["ATOM", name, "", residue, chain, start + k - 1, position, 1.0])
    return rows


def format_pdb(rows):
    template = "{:<6}{serial:5d} {:<4}{:1}{:>3} {:1}{:4d}    {:8.3f}{:8.3f}{:8.3f}{:6.2f}  0.00"
    lines = (
        row
        if row == "TER"
        else template.format(*row[:6], *row[6], row[7], serial=k) + 11 * " " + "C"
        for k, row in enumerate(rows, 1)
    )
    return "".join(f"{line}\n" for line in lines)


def load_pdb(tmp_path, rows, **options):
    return simkit.load(write_text_file(tmp_path / "a.pdb", format_pdb(rows)), **options)[0]


@pytest.fixture(params=["pdb", "cif", "cif.gz"])
def deposited_path(request, tmp_path):
    """Write two models with a gap, alternate locations, MSE, a ligand, calcium and water."""
    rows = [row for row in list_residues(KNOT, start=101) if row[5] != 102]
    for row in [row for row in rows if row[5] == 110]:
        rows.insert(
            len(rows) - sum(other[5] > 110 for other in rows),
            [*row[:2], "B", "SER", *row[4:7], 0.7],
        )
        row[2], row[6], row[7] = "A", row[6] + 0.5, 0.3
    for row in rows:
        if row[5] == 120:
            row[0], row[3] = "HETATM", "MSE"
    rows += ["TER", *list_residues(make_rod(6) * 4.2 + 60, "B"), "TER"]
    ligand = list_residues(KNOT[:2] + 9, start=400, residue="SAM")[:4]
    rows += [["HETATM", *row[1:]] for row in ligand]
    rows += [
        ["HETATM", name, "", residue, "A", 500 + k, [k, 0, 30], 1.0]
        for k, (name, residue) in enumerate([("CA", "CA"), ("O", "HOH")])
    ]
    text = "CRYST1   20.000   20.000   20.000  90.00  90.00  90.00 P 21 21 21    4\n"
    text += "".join(f"MODEL     {k:4d}\n{format_pdb(rows)}ENDMDL\n" for k in (1, 2))
    text += "CONECT   12  100\nCONECT  100   12\nEND\n"
    if request.param != "pdb":
        structure = gemmi.read_pdb_string(text)
        structure.setup_entities()
        text = structure.make_mmcif_document().as_string()
    content = gzip.compress(text.encode()) if request.param.endswith("gz") else text
    return write_text_file(tmp_path / f"a.{request.param}", content)


def test_traces_deposited_structure_without_options(deposited_path):
    with pytest.warns(SimkitWarning, match=r"1 gaps .* A101 to 103"):
        frames = simkit.load(deposited_path)
    assert len(frames) == 2
    frame = frames[1]
    assert (frame.ring_count, frame.chain_names, frame.box) == (0, ("A", "B"), None)
    assert_same_chains(
        frame.linear, [np.delete(KNOT, 1, 0), make_rod(6) * 4.2 + 60], tolerance=1e-3
    )
    table = simkit.analyse(frame, simkit.KnotObserver(core=True, open=True))["knots"]
    assert table[["knot", "chain_name"]].to_numpy().tolist() == [["3_1", "A"], ["0_1", "B"]]
    for end in ("core_start", "core_end"):
        assert table[f"{end}_residue"][0] == table[end][0] + 102
    assert table["core_start_residue"].isna().tolist() == [False, True]
    assert simkit.load(deposited_path, select="chainID B")[0].chain_ids.tolist() == [2]


@pytest.mark.parametrize("closed", [True, False])
@pytest.mark.parametrize(
    ("names", "residue", "scale"),
    [
        (PROTEIN, "GLY", 1),
        ({"CA": 0}, "ALA", 1),
        (NUCLEIC, "DA", 1.6),
        (NUCLEIC, "U", 1.6),
        ({"P": 0}, "G", 1.6),
    ],
)
def test_traces_open_and_cyclic_backbones(tmp_path, names, residue, scale, closed):
    points = scale * (RING if closed else KNOT)
    frame = load_pdb(tmp_path, list_residues(points, names=names, residue=residue, closed=closed))
    assert frame.ring_count == closed
    assert_same_chains(frame.chains, [points], tolerance=1e-3)


@pytest.mark.parametrize("names", [PROTEIN, {"CA": 0}])
@pytest.mark.parametrize("is_renumbered", [True, False])
def test_gap_does_not_close_chain(tmp_path, names, is_renumbered):
    rows = list_residues(RING[:20], names=names)
    rows += list_residues(RING[28:-1], start=21 if is_renumbered else 29, names=names)
    with pytest.warns(SimkitWarning, match="1 gaps"):
        frame = load_pdb(tmp_path, rows)
    assert (frame.ring_count, len(frame.linear)) == (0, 1)


def test_unnamed_chains_end_at_terminator_restart_or_distance(tmp_path):
    first = list_residues(KNOT, "")
    for between, start in ((["TER"], len(KNOT) + 1), ([], 1)):
        frame = load_pdb(tmp_path, first + between + list_residues(KNOT + 40, "", start))
        assert_same_chains(frame.linear, [KNOT, KNOT + 40], tolerance=1e-3)
    with pytest.warns(SimkitWarning, match="does not name its chains"):
        assert (
            len(load_pdb(tmp_path, first + list_residues(KNOT + 40, "", len(KNOT) + 1)).linear) == 2
        )


def test_reads_wrapped_gro_with_solvent(tmp_path):
    rows = list_residues(KNOT) + [
        ["", name, "", "SOL", "", 900, np.ones(3)] for name in ("OW", "HW1", "HW2")
    ]
    _, names, _, residues, _, numbers, points = zip(*(row[:7] for row in rows), strict=True)
    text = format_gro(np.array(points) / 10 % 5, names, residues, numbers, "5 5 5")
    (frame,) = simkit.load(write_text_file(tmp_path / "a.gro", text))
    assert_same_chains(frame.linear, [KNOT / 10], frame.box, 1e-3)


def test_selection_chooses_residues_and_trace_atoms(tmp_path):
    rows = list_residues(RING, closed=True)
    positions = np.array([row[6] for row in rows]).reshape(-1, 4, 3)
    for selection, expected in [
        ("name CB", positions[:, 3]),
        ("name N CA C", positions[:, :3]),
        ("protein", RING),
    ]:
        assert_same_chains(
            load_pdb(tmp_path, rows, select=selection).rings,
            [expected.reshape(-1, 3)],
            tolerance=1e-3,
        )
    assert_same_chains(
        load_pdb(tmp_path, rows, select="resid 5:20").linear, [RING[4:20]], tolerance=1e-3
    )


def test_reads_structures_from_openmm(tmp_path):
    from openmm import app

    source = app.PDBFile(str(write_text_file(tmp_path / "in.pdb", format_pdb(list_residues(KNOT)))))
    for writer, name in ((app.PDBFile, "out.pdb"), (app.PDBxFile, "out.cif")):
        with (tmp_path / name).open("w") as file:
            writer.writeFile(source.topology, source.positions, file)
        assert_same_chains(simkit.load(tmp_path / name)[0].linear, [KNOT], tolerance=1e-3)


def test_rejects_small_molecule_without_bonds(tmp_path):
    rows = list_residues(RING[:3], residue="LIG", names={"C1": 0, "H1": 0.1, "O1": 0.4})
    with pytest.raises(SimkitError, match="`top=`"):
        load_pdb(tmp_path, rows)


@pytest.mark.parametrize("prefix", ["\ufeff", "\x1b[0m", " "])
def test_rejects_displaced_atom_record(tmp_path, prefix):
    text = prefix + format_pdb(list_residues(KNOT, names={"CA": 0}))
    with pytest.raises(SimkitError, match=r"column 1|cannot read it as PDB"):
        simkit.load(write_text_file(tmp_path / "a.pdb", text))


def test_close_termini_without_peptide_bond_do_not_close_chain(tmp_path):
    strand = np.outer(np.arange(15), [3.8, 0, 0])
    hairpin = np.vstack([strand, [56.4, 2.05, 0], strand[::-1] + np.array([0, 4.1, 0])])
    assert load_pdb(tmp_path, list_residues(hairpin)).ring_count == 0
    assert load_pdb(tmp_path, list_residues(hairpin, closed=True)).ring_count == 1
