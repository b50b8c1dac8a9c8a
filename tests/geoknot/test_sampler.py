import dataclasses
import gzip
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import simkit
from simkit.errors import SimkitError, SimkitWarning
from simkit.geoknot import Feature, KnotSet, geoknot
from simkit.topology.functionals import functionals
from simkit.topology.knots import identify_knot, identify_knots

SMALL_OPTIONS = {"beads": 30, "samples": 40, "seed": 5, "bias": ["writhe=-3:3:4", "acn=12:18:2"]}


@pytest.fixture(scope="module")
def small_set():
    return geoknot(**SMALL_OPTIONS, threads=1)


def assert_sets_equal(first, second):
    np.testing.assert_equal(dataclasses.asdict(first), dataclasses.asdict(second))


def assert_labels_correct(curves):
    actual = [(knot.name, knot.chirality) for knot in identify_knots(curves.positions)]
    assert actual == list(zip(curves.knot, curves.chirality, strict=True))


def test_labels_match_identified_knots(small_set):
    assert small_set.positions.shape == (80, 30, 3)
    assert small_set.knot.tolist() == ["0_1"] * 40 + ["3_1"] * 40
    assert set(small_set.chirality) == {"achiral", "+", "-"}
    assert_labels_correct(small_set)


def test_classes_fill_bins_equally(small_set):
    values = functionals(small_set.positions, ["writhe", "acn"]).to_numpy()
    assert values == pytest.approx(small_set.features)
    for name in ("0_1", "3_1"):
        counts, _ = np.histogramdd(values[small_set.knot == name], (4, 2), [(-3, 3), (12, 18)])
        assert (counts == 5).all()
    assert (small_set.coverage == 5).all()


def test_position_scale_and_orientation_are_normalized(small_set):
    bonds = np.roll(small_set.positions, -1, axis=1) - small_set.positions
    lengths = np.linalg.norm(bonds, axis=2)
    assert small_set.positions.mean(axis=1) == pytest.approx(0, abs=1e-12)
    assert lengths.mean(axis=1) == pytest.approx(1)
    assert stats.kstest(bonds[:, 0, 2] / lengths[:, 0], "uniform", (-1, 2)).pvalue > 1e-3
    assert len(np.unique(small_set.features.round(9), axis=0)) == 80


def test_result_is_independent_of_threads_and_resume(small_set, tmp_path):
    checkpoint, completed_counts = tmp_path / "unfinished", []

    def raise_interrupt(completed, note):
        if completed > 10:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        geoknot(**SMALL_OPTIONS, threads=2, checkpoint=checkpoint, progress=raise_interrupt)
    with pytest.raises(SimkitError, match="seed was 5, not 6"):
        geoknot(**SMALL_OPTIONS | {"seed": 6}, checkpoint=checkpoint)
    resumed = geoknot(
        **SMALL_OPTIONS,
        threads=3,
        checkpoint=checkpoint,
        progress=lambda count, note: completed_counts.append(count),
    )
    assert completed_counts[1] > 0
    assert_sets_equal(resumed, small_set)


def test_unbiased_hexagons_match_enumeration():
    # 6 of the 22 hexagons are flat rectangles, the only ones with a diagonal of √5.
    curves = geoknot("0_1", 6, 800, bias=())
    flat = functionals(curves.positions, ["max_distance"])["max_distance"] > 2.0
    assert flat.mean() == pytest.approx(6 / 22, abs=0.05)


def test_composite_knot_and_start_polygon_with_one_chirality():
    angles = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    radii = 2 + np.cos(5 * angles)
    torus = np.column_stack(
        [radii * np.cos(2 * angles), radii * np.sin(2 * angles), np.sin(5 * angles)]
    )
    curves = geoknot(["3_1#4_1", torus], 41, 4, chirality="-", bias=["rg", "entanglement"])
    assert curves.knot.tolist() == ["3_1#4_1"] * 4 + ["5_1"] * 4
    assert set(curves.chirality) == {"-#achiral", identify_knot(torus).chirality}
    assert_labels_correct(curves)


def test_chirality_accepts_word():
    curves = geoknot("3_1", 30, 2, chirality="left", bias=())
    assert (curves.chirality.tolist(), curves.settings["chirality"]) == (["-", "-"], "-")


def test_custom_feature_has_flat_histogram():
    def compute_size(curve):
        return curve.var(axis=0).sum()

    curves = geoknot("0_1", 12, 9, bias=Feature("size", 1.0, 2.5, 3, compute_size), edges=20)
    assert np.histogram(list(map(compute_size, curves.positions)), 3, (1, 2.5))[0].tolist() == [
        3,
        3,
        3,
    ]

    calls = iter(range(200))
    with pytest.raises(StopIteration):
        geoknot("0_1", 12, 9, bias=Feature("count", 0, 1, 1, lambda curve: next(calls)))


def test_unreachable_bins_are_reported():
    with pytest.warns(SimkitWarning, match="2 of 3 bins, such as writhe 20 to 40"):
        curves = geoknot("3_1", 20, 6, bias="writhe=0:60:3", budget=100)
    assert (curves.coverage.tolist(), curves.unreached.tolist()) == ([6, 0, 0], [False, True, True])
    with pytest.raises(SimkitError, match="no bin could be reached"):
        geoknot("3_1", 20, 6, bias="acn=0:2:2", budget=100)


def test_set_round_trips_and_newer_format_is_rejected(small_set, tmp_path):
    small_set.save(path := tmp_path / "set.npz")
    assert_sets_equal(KnotSet.load(path), small_set)
    with np.load(path) as file:
        arrays = dict(file)
    np.savez(path, **arrays | {"format_version": 2})
    with pytest.raises(SimkitError, match="upgrade"):
        KnotSet.load(path)
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(SimkitError, match="damaged"):
        KnotSet.load(path)


def test_stored_format_1_set_loads():
    """Load a file from the first release. Never regenerate the file."""
    path = Path(__file__).with_name("format_1.npz")
    curves = KnotSet.load(path)
    assert curves.knot.tolist() == ["0_1", "0_1", "3_1", "3_1"]
    assert (curves.coverage.tolist(), curves.settings["beads"]) == ([1, 1], 16)
    assert curves.features[:, 0] == pytest.approx(list(map(simkit.writhe, curves.positions)))
    assert_labels_correct(curves)
    rings = [ring for frame in simkit.load(path) for ring in frame.rings]
    assert np.array_equal(rings, curves.positions)


def test_stored_format_1_checkpoint_resumes(tmp_path):
    """Resume a checkpoint from the first release. Never regenerate the file."""
    stored = gzip.decompress(Path(__file__).with_name("format_1.npz.unfinished.gz").read_bytes())
    (checkpoint := tmp_path / "set.npz.unfinished").write_bytes(stored)
    with np.load(checkpoint) as file:
        candidates = file["candidates"]
    # The default range of the writhe differs from the stored one, which takes precedence.
    options = {"beads": 12, "samples": 70, "seed": 1, "edges": 40, "checkpoint": checkpoint}
    curves = geoknot(**options, bias=Feature("writhe", bins=2))
    assert curves.settings["bias"] == [{"name": "writhe", "low": -2, "high": 2, "bins": 2}]
    resumed = curves.positions.reshape(2, 70, 1, 12, 3).swapaxes(0, 1)[: len(candidates)]
    assert len(candidates) and (resumed == candidates).all(axis=(3, 4)).any(axis=2).all()
    assert_labels_correct(curves)
