"""Data sets of labelled pairs."""

import signal
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import simkit
from helpers.ring_shapes import compute_naive_writhe_matrix, make_circle
from simkit import Frame, SimkitError
from simkit.errors import SimkitWarning
from simkit.frame import Box
from simkit.io.lammps_write import write_data
from simkit.ml.threading import labelling
from simkit.ml.threading.dataset import read_dataset, write_dataset
from simkit.ml.threading.labelling import make_pair_dataset
from simkit.ml.threading.labels import label_isolated_pairs, label_pairs
from simkit.ml.threading.scores import apply_running_sum_rule, compute_rates
from simkit.ml.threading.sites import compute_windings


def test_labels_and_landscapes_match_single_pairs(pairs, melts):
    threaded = pairs.columns["threaded"]
    for k in [*np.flatnonzero(threaded)[::10], *np.flatnonzero(~threaded)[::200]]:
        row, (a, b) = pairs.table.iloc[k], pairs.curves(k)
        frame = melts[row.step]
        first = frame.chain(row.ring_a)
        second = frame.chain(row.ring_b, (row.image_x, row.image_y, row.image_z))
        np.testing.assert_allclose(np.r_[a, b], np.r_[first, second] - first.mean(0), atol=1e-5)
        assert row.distance == pytest.approx(np.linalg.norm(second.mean(0) - first.mean(0)))
        matrix = compute_naive_writhe_matrix(first, second)
        expected = matrix.sum(axis=1), matrix.sum(axis=0)
        np.testing.assert_allclose(pairs.landscape(k), expected, atol=1e-5)
        depths = simkit.find_threadings(Frame([first, second])).set_index("active")["depth"]
        assert (row.a_threads_b, row.b_threads_a) == (1 in depths, 2 in depths)
        assert [row.depth_a, row.depth_b] == pytest.approx([depths.get(1, 0), depths.get(2, 0)])


def test_dataset_contains_every_threading(pairs, melts):
    result = pd.concat(simkit.find_threadings(frame) for frame in melts)
    assert len(result) == pairs.table[["a_threads_b", "b_threads_a"]].sum().sum() > 100
    assert (pairs.columns["ring_a"] == pairs.columns["ring_b"]).any()


def test_sides_agree_with_depth(pairs):
    on_one_side = pairs.sides[pairs.beads].reshape(len(pairs), 2, 100).sum(axis=2)
    error = np.minimum(on_one_side, 100 - on_one_side) - pairs.table[["depth_a", "depth_b"]]
    assert np.abs(error).max(axis=None) < 3
    assert not (on_one_side % 100)[~pairs.columns["threaded"]].any()


def test_winding_equals_solid_angle():
    heights = np.linspace(0.5, 2, 7)
    loop = np.r_[np.c_[0 * heights, 0 * heights, heights], [[9, 0, 2], [9, 0, 0.5]]]
    values = compute_windings(label_pairs(Frame([loop, make_circle(1000)]))).values
    np.testing.assert_allclose(abs(values[:7]), (1 - heights / np.hypot(1, heights)) / 2, atol=1e-5)


def test_distant_rings_pair_with_nearest_ring():
    rings = [make_circle(20, centre=(x, 0, 0)) for x in (2, 97, 40, 50)]
    table = label_pairs(Frame(rings, 100)).table
    assert table[["ring_a", "ring_b", "image_x"]].to_numpy().tolist() == [[1, 2, -1], [3, 4, 0]]
    assert table["distance"].tolist() == pytest.approx([5, 10])


@pytest.mark.parametrize("rings", [2, 40])
@pytest.mark.parametrize(
    "box", [None, Box([300, 400, 3000, 70, 80, 65]), Box(500, periodic=[True, False, True])]
)
def test_nearest_ring_matches_brute_force(rings, box):
    centres = np.random.default_rng(rings).uniform(-500, 500, (rings, 3))
    frame = Frame([make_circle(8, centre=centre) for centre in centres], box)
    images = np.array(list(product(range(-5, 6), repeat=3))) * (0 if box is None else box.periodic)
    gaps = centres[:, None, None] - centres[:, None] - frame.compute_shifts(images)
    distances = np.linalg.norm(gaps, axis=3).min(axis=2) + np.diag(np.full(rings, np.inf))
    expected = {(*sorted([k, row.argmin()]),): row.min() for k, row in enumerate(distances)}
    table = label_pairs(frame).table
    assert len(table) == len(expected)
    result = {(row.ring_a - 1, row.ring_b - 1): row.distance for row in table.itertuples()}
    assert result == pytest.approx(expected)


def test_duplicate_frames_are_dropped(melts, pairs):
    frames = [(f"melt{k}", 0, frame) for k, frame in enumerate(melts)]
    single = Frame(np.float32(melts[1].rings), melts[1].box)
    with pytest.warns(SimkitWarning, match="3 frame.* copy repeats melt0"):
        dataset = make_pair_dataset([*frames, ("copy", 0, melts[0]), ("dcd", 5, single), frames[2]])
    pd.testing.assert_frame_equal(dataset.table, pairs.table)


def test_linked_rings_are_threaded_and_linear_chains_are_skipped(blend):
    hopf = label_pairs(Frame([make_circle(30), make_circle(40, centre=(1, 0, 0), plane="xz")]))
    assert hopf.columns["threaded"].all() and np.isnan(hopf.columns["depth"]).all()
    assert np.isin(label_pairs(blend).columns["ring_b"], blend.ids).all()


def test_split_assigns_parts(pairs):
    assert (pairs.table.groupby("file")["part"].nunique() == 1).all()
    assert set(pairs.columns["part"]) == {"train", "validation", "test"}
    frames = [
        ("one", k, Frame([make_circle(8), make_circle(8, centre=(0, 0, 1))])) for k in range(100)
    ]
    in_time = make_pair_dataset(frames).columns["part"].tolist()
    assert in_time == ["train"] * 70 + ["validation"] * 9 + ["test"] * 21
    at_random = make_pair_dataset(frames, "paper").columns["part"].tolist()
    assert sorted(at_random) == sorted(in_time) and at_random != in_time
    assert set(make_pair_dataset(frames[:5], test=0).columns["part"]) == {"train", "validation"}
    assert set(make_pair_dataset(frames[:2]).columns["part"]) == {"test"}


def test_write_and_read_round_trip(pairs, tmp_path):
    write_dataset(tmp_path / "pairs.npz", pairs[::3])
    stored = read_dataset(tmp_path / "pairs.npz")
    pd.testing.assert_frame_equal(stored.table, pairs[::3].table)
    np.testing.assert_array_equal(stored.curves(5), pairs.curves(15))
    np.testing.assert_array_equal(stored.landscape(5), pairs.landscape(15))


def test_read_format_1_file():
    # The stored file is the fixture for compatibility, so it must never be regenerated.
    stored = read_dataset(Path(__file__).with_name("pairs_format_1.npz"))
    table = stored.table
    assert table.shape == (3, 17) and table["step"].tolist() == [0, 100, 200]
    assert table["file"].tolist() == ["threaded", "apart", "linked"]
    assert table["part"].tolist() == ["test", "validation", "train"]
    assert table["threaded"].tolist() == [True, False, True]
    np.testing.assert_allclose(table["depth_b"], [5 / 3, 0, np.nan], atol=1e-5)
    assert np.flatnonzero(stored.sides[stored[0].beads]).tolist() == [14, 15]
    np.testing.assert_allclose(stored.curves(0)[0], make_circle(12, 4), atol=1e-5)
    for k in range(3):
        matrix = compute_naive_writhe_matrix(*stored.curves(k))
        expected = np.r_[matrix.sum(axis=1), matrix.sum(axis=0)]
        np.testing.assert_allclose(np.hstack(stored.landscape(k)), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"pairs_format": 2}, "upgrade simkit"),
        ({"pairs_format": None}, "not a data set of pairs"),
        ({"landscapes": np.zeros(3, np.float32)}, "damaged"),
        ({"table.threaded": None}, "damaged"),
        (
            {"texts.file": np.array([print], dtype=object)},
            "not a .npz file of numbers and plain text",
        ),
    ],
)
def test_read_rejects_invalid_file(pairs, tmp_path, changes, cause):
    write_dataset(path := tmp_path / "pairs.npz", pairs)
    arrays = dict(np.load(path)) | changes
    np.savez(path, **{name: array for name, array in arrays.items() if array is not None})
    with pytest.raises(SimkitError, match=cause):
        read_dataset(path)


def test_rates_and_rule_match_definitions(pairs):
    table = pd.DataFrame({"depth": [0, 0, 0, 0, 1, 4, 20], "distance": [1, 1, 9, 9, 1, 1, 1]})
    table = table.assign(threaded=table["depth"] > 0, rg=1)
    scores = compute_rates(table, np.array([1, 0, 0, 0, 0, 0, 1], bool))
    assert list(scores.values()) == pytest.approx([3, 4, 1 / 3, 1 / 4, 1 / 2, 2 / 5, 1 / 2, 1])
    spans = [max(np.ptp(w.cumsum()) for w in pairs.landscape(k)) for k in range(300)]
    assert apply_running_sum_rule(pairs[:300]).tolist() == [span > 0.6 for span in spans]


def test_dataset_command_writes_file_and_rejects_bad_input(cli, melts, pairs, tmp_path):
    files = [tmp_path / f"{k}.data" for k in range(len(melts))]
    for file, frame in zip(files, melts, strict=True):
        write_data(file, frame)
    result = cli("dataset", *files, "-o", tmp_path / "pairs.npz")
    assert f"{len(pairs):,} pairs of rings, {pairs.columns['threaded'].sum():,} of" in result.out
    assert set(read_dataset(tmp_path / "pairs.npz").columns["file"]) == set(map(str, files))
    np.savez(ring := tmp_path / "ring.npz", positions=make_circle(10)[None])
    for arguments, cause in [
        ((ring, "-o", ring), "it is an input"),
        ((ring, "-o", tmp_path / "out.npz"), "no frame has a pair"),
        ((ring, "-o", tmp_path / "out.csv"), "must end in .npz"),
        ((*files, "-o", tmp_path / "out.npz", "--split", "half"), "unknown split"),
        ((*files, "-o", tmp_path / "out.npz", "--seed", -1), "--seed must be"),
    ]:
        failed = cli("dataset", *arguments)
        assert failed.code == 1 and cause in failed.err


def test_batch_labels_equal_labels_of_single_frames(pairs):
    positions = np.array([pairs.curves(k) for k in range(0, len(pairs), 12)], np.float32)
    batch = label_isolated_pairs(positions)
    expected = type(pairs).concatenate([label_pairs(Frame(pair)) for pair in positions])
    assert 10 < expected.columns["threaded"].sum() < len(expected) / 2
    pd.testing.assert_frame_equal(batch.table, expected.table, atol=1e-6)
    np.testing.assert_array_equal(batch.sides, expected.sides)
    np.testing.assert_allclose(batch.landscapes, expected.landscapes, atol=1e-6)
    positions[:, 1] += 99
    assert not label_isolated_pairs(positions[:3]).columns["threaded"].any()


def test_dataset_command_resumes_after_sigterm(cli, melts, tmp_path, monkeypatch):
    files, output, steps = [tmp_path / f"{k}.data" for k in range(3)], tmp_path / "out.npz", []
    for file, frame in zip(files, melts, strict=False):
        write_data(file, frame)

    def label_and_terminate(frame, threads):
        steps.append(frame.step)
        if len(steps) == 3:
            signal.raise_signal(signal.SIGTERM)
        return label_pairs(frame, threads)

    monkeypatch.setattr(labelling, "label_pairs", label_and_terminate)
    monkeypatch.setattr("simkit.ml.frame_blocks._BEADS_PER_FRAME_BLOCK", 1)
    stopped = cli("dataset", *files, "-o", output)
    assert stopped.code == 1 and "the same command resumes" in stopped.err and not output.exists()
    assert cli("dataset", *files, "-o", output).code == 0 and len(steps) == 4
    assert sorted(tmp_path.iterdir()) == [*files, output]
    expected = make_pair_dataset((str(file), 0, simkit.load(file)[0]) for file in files)
    pd.testing.assert_frame_equal(read_dataset(output).table, expected.table)
    np.testing.assert_array_equal(read_dataset(output).landscapes, expected.landscapes)
