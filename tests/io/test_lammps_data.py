import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import simkit
from helpers.trajectory_files import (
    assert_same_chains,
    format_data_file,
    format_dump,
    format_rows,
    make_wavy_ring,
    run_lammps,
    write_text_file,
)
from simkit import SimkitError

pytestmark = pytest.mark.filterwarnings("ignore:::MDAnalysis", "error::simkit.SimkitWarning")

RINGS = [make_wavy_ring(1, 30, (19, 41, -1)), make_wavy_ring(2, 40, (5, 5, 5))]


@pytest.mark.parametrize("style", ["bond", "angle", "molecular", "full"])
@pytest.mark.parametrize("named", [True, False])
def test_reads_common_atom_styles(tmp_path, style, named):
    text = format_data_file(RINGS, style=style).replace(f" # {style}", f" # {style}" * named)
    (frame,) = simkit.load(write_text_file(tmp_path / "system", text))
    assert_same_chains(frame.rings, RINGS)


def format_with_columns(text, format_row, comment):
    """Rewrite each row of the Atoms section, given its fields in the style `bond`."""
    head, rest = text.split("Atoms # bond\n\n")
    rows, tail = rest.split("\n\n", 1)
    rows = [format_row(*row.split()) for row in rows.splitlines()]
    return f"{head}Atoms{comment}\n\n{format_rows(rows)}\n{tail}"


def test_reads_hybrid_style_and_fix_sections_from_lammps(tmp_path, lmp_program):
    def format_row(atom, molecule, kind, x, y, z, *flags):
        return [atom, kind, x, y, z, 1, 1, 2 + 5 * int(molecule), 0, *flags]

    text = format_with_columns(format_data_file(RINGS), format_row, "")
    write_text_file(tmp_path / "in.data", text)
    script = """atom_style hybrid sphere bond charge
        read_data in.data
        fix extra all property/atom d_value
        fix 7 all property/atom i_flag
        write_data out.data nocoeff
        """
    run_lammps(lmp_program, script, tmp_path)
    for name, style in [
        ("out", None),
        ("out", "hybrid sphere bond charge"),
        ("in", "hybrid sphere bond charge"),
    ]:
        (frame,) = simkit.load(tmp_path / f"{name}.data", atom_style=style)
        assert (sorted(frame.ids), frame.is_continuous) == ([7, 12], True)
        assert_same_chains([frame.chain(7), frame.chain(12)], RINGS)
    with pytest.raises(SimkitError, match=r"names no atom style.*atom_style="):
        simkit.load(tmp_path / "in.data")


def test_reads_molecule_ids_of_fix_property_atom_from_lammps(tmp_path, lmp_program):
    script = """atom_style atomic
        region box block -50 50 -50 50 -50 50
        create_box 1 box
        mass 1 1
        fix tags all property/atom mol
        """
    script += "".join(f"create_atoms 1 single {x} {y} {z}\n" for x, y, z in np.vstack(RINGS))
    script += "set atom 1*30 mol 4\nset atom 31*70 mol 9\nwrite_data out.data\n"
    run_lammps(lmp_program, script, tmp_path)
    (frame,) = simkit.load(tmp_path / "out.data")
    assert frame.ids.tolist() == [4, 9]
    assert_same_chains(frame.rings, RINGS)


@pytest.mark.parametrize("title", ["extra # q", "my_fix", "7 # i_flag"])
def test_skips_section_of_any_name_after_bonds(tmp_path, title):
    text = format_data_file(RINGS) + f"\n{title}\n\n" + format_rows([k, 1] for k in range(1, 71))
    assert_same_chains(simkit.load(write_text_file(tmp_path / "a.data", text))[0].rings, RINGS)


def test_atom_style_option_overrides_comment_and_reaches_topology(tmp_path, cli):
    def format_row(atom, molecule, kind, x, y, z, *flags):
        return [atom, kind, x, y, z, molecule, 0]

    text = format_with_columns(format_data_file(RINGS), format_row, " # full")
    path = write_text_file(tmp_path / "a.data", text)
    dump = write_text_file(tmp_path / "a.dump", format_dump(RINGS, "id x y z"))
    assert "--atom-style" in cli("writhe", path).err
    assert cli("writhe", dump, "--top", path, "--atom-style", "hybrid bond charge").code == 0
    (frame,) = simkit.load(path, atom_style="id type x y z resid q")
    assert_same_chains(frame.rings, RINGS, frame.box)
    for style, cause in [("bond", "7 columns, not 6 or 9"), ("tube", "unknown")]:
        with pytest.raises(SimkitError, match=cause):
            simkit.load(path, atom_style=style)


@given(
    st.permutations(range(1, 71)),
    st.integers(1, 10**6),
    st.sampled_from([str, str.upper, str.lower]),
)
def test_round_trip_for_any_atom_ids_and_letter_case(tmp_path_factory, order, stride, change_case):
    text = change_case(format_data_file(RINGS, ids=stride * np.array(order)))
    (frame,) = simkit.load(write_text_file(tmp_path_factory.getbasetemp() / "any.data", text))
    actual = [simkit.writhe(frame.chain(k)) for k in (1, 2)]
    assert actual == pytest.approx(list(map(simkit.writhe, RINGS)), abs=1e-5)
