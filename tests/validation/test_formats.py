"""Files written by LAMMPS, OpenMM and other programs."""

import warnings

import numpy as np
import pandas as pd
import pytest

import simkit
from simkit import SimkitError, SimkitWarning

pytestmark = pytest.mark.reference


def test_frame_counts_and_writhes_match_reference(reference):
    directory = reference / "formats"
    for row in pd.read_csv(directory / "expected.csv", keep_default_na=False).itertuples():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            frames = list(
                simkit.load(directory / row.file, directory / row.top if row.top else None)
            )
        messages = [str(w.message) for w in caught if w.category is SimkitWarning]
        assert len(frames) == row.frames, row.file
        assert ["cut short" in text for text in messages] == [True] * ("trunc" in row.file), (
            row.file
        )
        expected = [row.last_writhe_ring_1, row.last_writhe_ring_2]
        assert list(map(simkit.writhe, frames[-1].rings)) == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize("system", ["ortho", "centred", "tri"])
def test_formats_of_one_system_agree_on_box_and_positions(reference, system):
    directory = reference / "formats"
    data = simkit.load(directory / f"{system}.data")[0]
    for path in [*directory.glob(f"{system}_x*"), directory / f"{system}.dcd"]:
        frame = simkit.load(path, top=directory / f"{system}.data")[-1]
        assert frame.step == 200, path
        np.testing.assert_allclose(frame.box.vectors, data.box.vectors, atol=1e-4)
        offsets = frame.positions - data.positions
        if not path.stem.endswith(("u", "i")):
            offsets = data.box.apply_minimum_image(offsets)
        assert np.abs(offsets).max() < 1e-3, path


@pytest.mark.parametrize("top", [None, "ortho.data"])
def test_rejects_unsorted_atoms_without_ids(reference, top):
    directory = reference / "formats"
    with pytest.raises(SimkitError, match="no id column"):
        simkit.load(directory / "ortho_noid.lammpstrj", top=top and directory / top)


def test_reads_data_file_without_box_or_molecule_ids(reference):
    (frame,) = simkit.load(reference / "formats" / "no_box_mol_zero.txt.gz")
    assert frame.box is None
    assert frame.ids.tolist() == [1, 2, 3, 4, 5, 6]
    assert [len(ring) for ring in frame.rings] == [300] * 6
    assert simkit.find_links(frame).empty


@pytest.mark.parametrize("beads", [None, 200])
def test_linear_chains_are_not_closed(reference, beads):
    with pytest.warns(SimkitWarning, match="100 of 100 chains .* linear"):
        (frame,) = simkit.load(reference / "formats" / "linear_chains.dump.gz", beads=beads)
    assert (len(frame.rings), len(frame.linear)) == (0, 100)


@pytest.mark.filterwarnings("error")
def test_coarse_polygons_are_rings(reference):
    for path in (reference / "knots" / "sticks").glob("*_*.txt"):
        (frame,) = simkit.load(path)
        np.testing.assert_array_equal(frame.rings, [np.loadtxt(path)])
    for name, link in {"unlink": 0, "hopf": 1, "solomon": -2, "whitehead": 0}.items():
        (frame,) = simkit.load(reference / "links" / f"{name}.vect")
        assert simkit.linking_number(*frame.rings) == pytest.approx(link, abs=1e-6)
    (frame,) = simkit.load(reference / "knots" / "tight_trefoil.vect")
    assert simkit.writhe(frame.rings[0]) == pytest.approx(-3.4149, abs=1e-4)


def test_reads_published_curve_collections(reference):
    (frame,) = simkit.load(reference / "knots" / "kymoknot_rings_10.dat")
    assert [len(ring) for ring in frame.rings] == [250] * 10
    path = reference / "knots" / "geoknot" / "3_1_ood_1.csv.gz"
    (frame,) = simkit.load(path, beads=100)
    np.testing.assert_array_equal(frame.positions, np.loadtxt(path, delimiter=","))
    assert not frame.linear
    pairs = simkit.load(reference / "pairs" / "pairs.npz")
    assert (len(pairs), len(pairs[-1].rings)) == (360, 2)


def test_geoknot_files_require_bead_count(reference):
    files = sorted(reference.glob("knots/geoknot/*.csv.gz"))
    assert files
    for path in files:
        with pytest.raises(SimkitError, match="rings of 100; pass `beads=100`"):
            simkit.load(path)


def test_error_names_swapped_topology(reference):
    with pytest.raises(SimkitError, match="swapped"):
        simkit.load(reference / "formats/ortho.data", top=reference / "formats/ortho.dcd")


def test_z1_file_matches_dump_of_same_melt(reference):
    (z1,) = simkit.load(reference / "entanglements/melt_100x200.Z1.gz")
    (dump,) = simkit.load(reference / "entanglements/melt_100x200.dump.gz", linear=True)
    assert (z1.ring_count, len(z1.linear)) == (0, 100)
    np.testing.assert_allclose(z1.bond_vectors, dump.bond_vectors, atol=2e-3)
