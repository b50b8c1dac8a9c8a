"""The decks run under plain `lmp`, from another directory."""

import numpy as np
import pytest

import simkit
from helpers.plugins import open_user_lammps
from helpers.simulation import ROOT, wait_for_process

COMPRESSION_VARIABLES = {"rings": 6, "beads": 20, "density": 0.5, "compression": 1500}
DECKS = {
    "pair": {"beads": 30, "separation": 8},
    "solution": COMPRESSION_VARIABLES,
    "melt": COMPRESSION_VARIABLES | {"collapse": 500, "isobaric": 1500},
    "knot": {"confinement": 5, "compression": 3000},
    "data": {"data": "my start.data", "density": 0.05, "compression": 1500},
}


@pytest.mark.parametrize("name", DECKS)
def test_deck_runs_with_variable_overrides(cli, request, lmp_program, tmp_path, name):
    cli("init", "decks", "-o", tmp_path / "my decks")
    (tmp_path / "my start.data").write_bytes((ROOT / "examples" / "catenane.data").read_bytes())
    steps = {"equilibration": 500, "production": 200, "every": 100}
    variables = DECKS[name] | steps | {"decks": "my decks", "output": "my out"}
    arguments = [word for item in variables.items() for word in ("-var", *item)]
    launcher = request.getfixturevalue("mpirun") if name == "melt" else []
    code, output = wait_for_process(
        *launcher, lmp_program, "-in", f"my decks/{name}.lmp", *arguments, cwd=tmp_path
    )
    assert code == 0, output[-2000:]

    frames = simkit.load(tmp_path / "my out.lammpstrj", top=tmp_path / "my out.data")
    last, final = frames[-1], simkit.load(tmp_path / "my out.data")[0]
    assert len(frames) == 3
    np.testing.assert_allclose(
        last.box.apply_minimum_image(last.positions - final.positions), 0, atol=1e-9
    )
    assert len(simkit.find_links(last)) == (name == "data")
    assert {k.name for k in simkit.identify_knots(last.rings)} == {
        "3_1" if name == "knot" else "0_1"
    }
    if "density" in variables:
        assert len(last.positions) / last.box.volume == pytest.approx(variables["density"])
    if name == "pair":
        first, second = (ring.mean(axis=0) for ring in last.rings)
        assert np.linalg.norm(first - second) == pytest.approx(8, abs=2)
    if name == "knot":
        assert np.linalg.norm(last.positions, axis=1).max() < 4.3


def test_knot_deck_rejects_wall_larger_than_box(lmp_program, tmp_path):
    decks = ROOT / "lammps_inputs"
    arguments = "-var", "decks", decks, "-var", "confinement", 70, "-var", "production", 0
    code, output = wait_for_process(
        lmp_program, "-in", decks / "knot.lmp", *arguments, cwd=tmp_path
    )
    assert code != 0
    assert "the box must be wider than the wall" in output


def test_data_deck_reads_file_with_coefficients(lmp_program, tmp_path):
    with open_user_lammps("external") as lmp:
        lmp.command(f"write_data {tmp_path}/start.data")
    assert "Pair Coeffs" in (tmp_path / "start.data").read_text()
    decks = ROOT / "lammps_inputs"
    arguments = "-var", "decks", decks, "-var", "production", 10, "-var", "bending", 0
    code, output = wait_for_process(
        lmp_program, "-in", decks / "data.lmp", *arguments, cwd=tmp_path
    )
    assert code == 0, output
