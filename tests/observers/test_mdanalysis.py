import gsd.hoomd
import MDAnalysis
import numpy as np
import pandas as pd
import pytest

import simkit
from helpers.trajectory_files import format_data_file, make_scripted_pair, write_text_file
from simkit import Box, SimkitError
from simkit.observers.analysis import analyse
from simkit.observers.mdanalysis import DaskCluster, Knots, Linking, Threading, Writhe
from simkit.observers.threading import ThreadingObserver

pytestmark = pytest.mark.filterwarnings("ignore:::MDAnalysis")

ANGLE = np.linspace(0, 2 * np.pi, 60, endpoint=False)
RADIUS = 2 + np.cos(3 * ANGLE)
TREFOIL = np.c_[RADIUS * np.cos(2 * ANGLE), RADIUS * np.sin(2 * ANGLE), np.sin(3 * ANGLE) + 11]


def make_rings(k):
    disc, threader = make_scripted_pair(k % 3 > 0, shift=k)
    return [disc, threader + np.array([4.0 * (k == 4), 0, 0]), TREFOIL + k]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("universe")
    top = write_text_file(directory / "top.data", format_data_file(make_rings(0), solvent=2))
    universe = MDAnalysis.Universe(top, atom_style="id resid type x y z")
    with MDAnalysis.Writer(str(directory / "t.dcd"), 122) as writer:
        for k in range(6):
            universe.atoms.positions = np.concatenate([*make_rings(k), np.ones((2, 3))]) % 20
            writer.write(universe.atoms)
    return top, directory / "t.dcd"


@pytest.fixture
def universe(files):
    return MDAnalysis.Universe(*files, atom_style="id resid type x y z")


def assert_same_results(actual, expected):
    assert list(actual.results) == list(expected.results)
    for name, table in expected.results.items():
        pd.testing.assert_frame_equal(actual.results[name], table)
    np.testing.assert_array_equal(actual.frames, expected.frames)


def test_results_match_analyse(universe, files):
    results = Threading(universe).run().results
    expected = analyse(files[1], ThreadingObserver(), top=files[0])
    for name in ("threading", "areas", "piercings"):
        pd.testing.assert_frame_equal(results[name], expected[name].drop(columns="file"))
    assert results.threading["frame"].unique().tolist() == [1, 2, 4, 5]


def test_applies_atom_groups_and_frame_slices(universe):
    assert Linking(universe).run().results.linking["frame"].tolist() == [4]
    knots = Knots(universe.select_atoms("resid 2 3")).run(start=1, step=3).results.knots
    assert knots[["frame", "ring", "knot"]].to_numpy().tolist() == [
        [frame, ring, knot] for frame in (1, 4) for ring, knot in ((2, "0_1"), (3, "3_1"))
    ]


@pytest.mark.parametrize("analysis_class", [Threading, Writhe, Linking, Knots])
def test_multiprocessing_equals_serial(universe, analysis_class):
    serial = analysis_class(universe).run()
    assert_same_results(
        analysis_class(universe).run(backend="multiprocessing", n_workers=2), serial
    )


def test_dask_equals_serial(universe):
    distributed = pytest.importorskip("distributed")
    serial = Threading(universe).run()
    assert_same_results(Threading(universe).run(backend="dask", n_workers=2), serial)
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        assert_same_results(Threading(universe).run(backend=DaskCluster(client), n_parts=6), serial)
        task_counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert len(task_counts) == 2
    assert min(task_counts.values()) > 0


def test_uses_bonds_edited_in_universe(universe):
    universe.delete_bonds([(0, 1)])
    assert Writhe(universe).run(stop=1).results.writhe.closed.tolist() == [True, True, False]
    universe.add_bonds([(1, 0)])
    assert Writhe(universe).run(stop=1).results.writhe.closed.all()


def test_passes_options_to_observer(universe):
    with pytest.raises(SimkitError, match="unknown threading method 'soap'"):
        Threading(universe, method="soap")


def test_uses_edited_positions_of_single_frame(files):
    universe = MDAnalysis.Universe(files[0], atom_style="id resid type x y z")
    universe.atoms.positions *= [1, 1, -1]
    expected = [-simkit.writhe(ring) for ring in make_rings(0)]
    np.testing.assert_allclose(Writhe(universe).run().results.writhe.writhe, expected, atol=1e-4)


def test_rejects_path_and_updating_selection(universe):
    with pytest.raises(SimkitError, match="needs a Universe"):
        Writhe("rings.data")
    with pytest.raises(SimkitError, match="AtomGroup is updating"):
        Writhe(universe.select_atoms("prop x < 10", updating=True))


@pytest.mark.parametrize("in_memory", [False, True])
def test_tilted_gsd_box_gives_writhe_of_whole_ring(tmp_path, in_memory):
    vectors = np.array([[8, 0, 0], [4, 8, 0], [-2.4, 3.2, 8]])
    with gsd.hoomd.open(tmp_path / "t.gsd", "w") as file:
        frame = gsd.hoomd.Frame()
        frame.configuration.box = [8, 8, 8, 0.5, -0.3, 0.4]
        frame.particles.N, frame.particles.position = (
            60,
            Box(vectors, -vectors.sum(0) / 2).wrap(TREFOIL + 2)[0],
        )
        frame.bonds.N, frame.bonds.group = 60, [(k, (k + 1) % 60) for k in range(60)]
        file.append(frame)
    results = Writhe(MDAnalysis.Universe(tmp_path / "t.gsd", in_memory=in_memory)).run().results
    assert results.writhe.writhe.item() == pytest.approx(simkit.writhe(TREFOIL), abs=1e-4)
