import numpy as np
import pytest

import simkit
from helpers.trajectory_files import (
    assert_same_chains,
    format_data_file,
    format_rows,
    make_wavy_ring,
    write_text_file,
)
from simkit import SimkitError

pytestmark = pytest.mark.filterwarnings("ignore:::MDAnalysis", "error::simkit.SimkitWarning")

RINGS = [make_wavy_ring(1, 30, (19, 10, 1)), make_wavy_ring(2, 30, (5, 5, 5))]


@pytest.mark.parametrize(
    "text", ["30\nring\n", "30\n\n", "30\n1000\n", "30\n20 20 20\n", "30\n", ""]
)
def test_reads_files_with_and_without_names(tmp_path, text):
    rows = [["C", *point] if text.count("\n") == 2 else point for point in RINGS[0]]
    assert_same_chains(
        simkit.load(write_text_file(tmp_path / "a.xyz", text + format_rows(rows)))[0].rings,
        RINGS[:1],
    )


def test_reads_box_of_each_extended_frame(tmp_path):
    text = "".join(
        f'60\nLattice="{side} 0 0 0 {side} 0 0 0 99" Origin="-1 0 0" pbc="T T F" '
        "Properties=species:S:1:pos:R:3:id:I:1\n"
        + format_rows(
            ["C", x % side, y % side, z, k] for k, (x, y, z) in enumerate(np.vstack(RINGS))
        )
        for side in (20, 21)
    )
    for side, frame in zip(
        (20, 21), simkit.load(write_text_file(tmp_path / "a.xyz", text), beads=30), strict=True
    ):
        assert frame.box.lengths.tolist() == [side, side, 99]
        assert (frame.box.origin[0], frame.box.periodic.tolist()) == (-1, [True, True, False])
        assert_same_chains(frame.rings, RINGS, frame.box)


def test_rejects_id_and_type_columns(tmp_path):
    text = "30\na ring\n" + format_rows([k, 1, *point] for k, point in enumerate(RINGS[0], 1))
    with pytest.raises(SimkitError, match="columns 2 to 4"):
        simkit.load(write_text_file(tmp_path / "a.xyz", text))


@pytest.mark.parametrize("pbc", [True, False, [True, False, True]])
def test_reads_extended_xyz_from_ase(tmp_path, pbc):
    import ase.io

    cell = [[20, 0, 0], [4, 20, 0], [0, 0, 20]]
    atoms = ase.Atoms("C60", np.vstack(RINGS), cell=cell, pbc=pbc)
    atoms.wrap()
    atoms.arrays["mol-id"] = np.repeat([4, 9], 30)
    ase.io.write(tmp_path / "a.extxyz", [atoms, atoms])
    top = write_text_file(tmp_path / "top.data", format_data_file(RINGS))
    for options, ids in (({}, [4, 9]), ({"top": top}, [1, 2])):
        frame = simkit.load(tmp_path / "a.extxyz", **options)[1]
        assert frame.ids.tolist() == ids
        assert frame.box is None if pbc is False else (frame.box.periodic == pbc).all()
        assert_same_chains(frame.rings, RINGS, frame.box)


def test_properties_give_column_order_and_ids(tmp_path):
    rows = [[k + 1, "C", 0.5, *point] for k, point in enumerate(RINGS[0])]
    text = "30\nproperties=id:I:1:species:S:1:q:R:1:pos:R:3 pbc=[F, F, F]\n"
    text += format_rows(rows[k] for k in np.random.default_rng(0).permutation(30))
    assert_same_chains(simkit.load(write_text_file(tmp_path / "a.xyz", text))[0].rings, RINGS[:1])


def test_accepts_zero_edge_that_is_not_periodic(tmp_path):
    header = '30\nLattice="20 0 0 0 20 0 0 0 0" pbc="T T F"\n'
    rows = [["C", x % 20, y, z] for x, y, z in RINGS[0]]
    (frame,) = simkit.load(write_text_file(tmp_path / "a.extxyz", header + format_rows(rows)))
    assert frame.box.periodic.tolist() == [True, True, False]
    assert_same_chains(frame.rings, RINGS[:1], frame.box)
