import logging

import numpy as np
import pytest

import simkit
from helpers.trajectory_files import (
    assert_same_chains,
    format_data_file,
    format_dump,
    format_molecules,
    list_bonds,
    make_circle,
    make_rod,
    make_wavy_ring,
    write_text_file,
)
from simkit import SimkitError, SimkitWarning

pytestmark = pytest.mark.filterwarnings("ignore:::MDAnalysis", "error::simkit.SimkitWarning")

RINGS = [make_wavy_ring(1, 30, (19, 41, -1)), make_wavy_ring(2, 40, (5, 5, 5))]


def test_bonds_determine_bead_order(tmp_path):
    ids = np.random.default_rng(0).permutation(70) * 3 + 5
    (frame,) = simkit.load(
        write_text_file(tmp_path / "system.data", format_data_file(RINGS, ids=ids))
    )
    actual = {k: simkit.writhe(ring) for k, ring in zip(frame.ids, frame.rings, strict=True)}
    assert actual == pytest.approx(
        {1: simkit.writhe(RINGS[0]), 2: simkit.writhe(RINGS[1])}, abs=1e-5
    )


def test_beads_and_top_replace_molecule_ids(tmp_path):
    rings = [RINGS[0], RINGS[0] + 7]
    dump = write_text_file(tmp_path / "dump", format_dump(rings, "id xu yu zu", seed=0))
    top = write_text_file(tmp_path / "system.data", format_data_file(rings))
    assert_same_chains(simkit.load(dump, beads=30)[0].rings, rings)
    assert_same_chains(simkit.load(dump, top=top)[0].rings, rings)
    for beads, cause in [
        (None, "beads="),
        (7, "do not divide"),
        (20, "implausible"),
        (2, "three"),
    ]:
        with pytest.raises(SimkitError, match=cause):
            simkit.load(dump, beads=beads)


def test_reads_blend_and_omits_solvent(tmp_path, caplog):
    dimer, threader = make_rod(2), make_rod(15, (5, 5, 1))
    path = write_text_file(
        tmp_path / "blend.data", format_data_file(RINGS, [threader, dimer], solvent=5)
    )
    with caplog.at_level(logging.INFO, "simkit"):
        (frame,) = simkit.load(path)
    assert "left out 7 atoms" in caplog.text
    assert_same_chains(frame.chains, [*RINGS, threader])
    assert [2, 3] in simkit.find_threadings(frame)[["passive", "active"]].to_numpy().tolist()

    dump = write_text_file(tmp_path / "dump", format_dump([threader, *RINGS, dimer]))
    with pytest.warns(SimkitWarning, match=r"1 of 3 chains .* linear"):
        (frame,) = simkit.load(dump)
    assert (frame.ids.tolist(), frame.linear_ids.tolist()) == ([2, 3], [1])


def test_dump_of_polymers_matches_topology_with_solvent(tmp_path):
    top = write_text_file(tmp_path / "system.data", format_data_file(RINGS, solvent=9))
    dump = write_text_file(tmp_path / "dump", format_dump(RINGS, "id xu yu zu", seed=1))
    assert_same_chains(simkit.load(dump, top=top)[0].rings, RINGS)


def test_rejects_ring_that_opens_in_later_frame(tmp_path):
    frames = simkit.load(
        write_text_file(
            tmp_path / "dump", format_dump(RINGS) + format_dump([make_rod(30) / 3, RINGS[1]])
        )
    )
    with pytest.raises(SimkitError, match="chain 1 seemed a ring"):
        frames[1]


def test_selects_by_type(tmp_path):
    dump = write_text_file(tmp_path / "dump", format_dump(RINGS, "id mol type xu yu zu", seed=0))
    assert simkit.load(dump, select="type 1")[0].ids.tolist() == [2]
    for selection, cause in [("type 9", "matches no atom"), ("tpye 1", "cannot select")]:
        with pytest.raises(SimkitError, match=cause):
            simkit.load(dump, select=selection)


def test_bead_count_overrides_molecule_ids_and_bonds(tmp_path):
    rings = [RINGS[0], RINGS[0] + 7]
    pieces = np.split(np.vstack(rings), 4)
    dump = write_text_file(tmp_path / "dump", format_dump(pieces, "id mol xu yu zu"))
    assert_same_chains(simkit.load(dump, beads=30)[0].rings, rings)
    data = write_text_file(tmp_path / "a.data", format_data_file([], pieces))
    with pytest.warns(SimkitWarning, match="bonds do not form chains of `beads=30`"):
        assert_same_chains(simkit.load(data, beads=30)[0].rings, rings)


def test_linear_keeps_touching_ends_open_but_not_stated_rings(tmp_path, cli):
    dump = write_text_file(tmp_path / "dump", format_dump(RINGS, "id mol xu yu zu"))
    assert_same_chains(simkit.load(dump, linear=True)[0].linear, RINGS)
    table = simkit.analyse(dump, simkit.WritheObserver(), linear=True)["writhe"]
    assert table["closed"].tolist() == [False, False]
    data = write_text_file(tmp_path / "a.data", format_data_file(RINGS))
    assert "--linear contradicts the bonds" in cli("writhe", data, "--linear").err


def test_selection_of_unbonded_atoms_follows_molecules(tmp_path):
    rings = [make_circle(60, 5.0, (8, 8, z)) for z in (3, 9)]
    bonds, types = list_bonds(0, 60) + list_bonds(60, 120), [1, 2] * 60
    text = format_molecules(np.vstack(rings), bonds, np.zeros(120, int), types)
    (frame,) = simkit.load(write_text_file(tmp_path / "a.data", text), select="type 1")
    assert_same_chains(frame.rings, [ring[::2] for ring in rings])
