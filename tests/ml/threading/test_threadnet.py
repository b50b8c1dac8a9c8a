"""The shipped model, and the method "cnn"."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch

import simkit
from helpers.ring_shapes import make_circle, make_lattice_path, make_rotation
from simkit import Frame, SimkitError
from simkit.frame.neighbor_search import find_overlapping_pairs
from simkit.io.lammps_write import write_data
from simkit.ml import load_model
from simkit.ml.devices import limit_torch_threads
from simkit.ml.registry import SHIPPED_WEIGHTS
from simkit.ml.threading import detect
from simkit.ml.threading.scores import compute_rates
from simkit.observers.threading import ThreadingObserver
from simkit.topology.gauss.landscapes import compute_pair_landscapes

KEYS = ["passive", "active", "image_x", "image_y", "image_z"]
Z_OFFSET = np.array([0, 0, 0.3])
TRANSFORMATIONS = {
    "start": lambda a, b: (np.roll(a, 17, axis=0), np.roll(b, 40, axis=0)),
    "first direction": lambda a, b: (a[::-1], b),
    "second direction": lambda a, b: (a, b[::-1]),
    "mirror": lambda a, b: (a * [1, 1, -1], b * [1, 1, -1]),
    "pose": lambda a, b: (a @ make_rotation(1) + 1e4, b @ make_rotation(1) + 1e4),
    "small unit": lambda a, b: (a * 1e-9, b * 1e-9),
    "large unit": lambda a, b: (a * 1e9, b * 1e9),
}


@pytest.fixture(scope="module")
def model():
    return load_model(threads=1)


@pytest.fixture(scope="module")
def uncertain_pairs(model, pairs):
    """The pairs with a probability nearest to 0.5, which is most sensitive to an asymmetry."""
    order = np.abs(model.predict_proba(pairs)[:, 1] - 0.5).argsort()
    return [pairs.curves(k) for k in order[:40]]


def merge_methods(frame):
    exact, estimate = (simkit.find_threadings(frame, method) for method in ("surface", "cnn"))
    assert list(estimate) == [*exact, "probability"]
    assert estimate.dtypes[:-1].equals(exact.dtypes)
    return exact.merge(estimate, "outer", on=KEYS, suffixes=("", "_cnn"))


@pytest.mark.parametrize("change", TRANSFORMATIONS)
def test_predictions_are_invariant(model, uncertain_pairs, change):
    changed = model.predict_details([TRANSFORMATIONS[change](*pair) for pair in uncertain_pairs])
    np.testing.assert_allclose(changed, model.predict_details(uncertain_pairs), atol=2e-3)


def test_swapping_rings_swaps_columns(model, uncertain_pairs):
    swapped = model.predict_details([(b, a) for a, b in uncertain_pairs]).iloc[:, [0, 2, 1, 4, 3]]
    np.testing.assert_allclose(swapped, model.predict_details(uncertain_pairs), atol=2e-3)


def test_predictions_agree_with_surfaces(model, pairs, melts):
    scores = compute_rates(pairs.table, model.predict(pairs))
    assert scores["tpr"] > 0.93 and scores["fpr"] < 0.01 and scores["recall_3"] > 0.98
    both = pd.concat(map(merge_methods, melts))
    matched = both.dropna()
    assert len(matched) > 0.85 * len(both)
    assert (matched["depth"] - matched["depth_cnn"]).abs().median() < 0.5
    assert (matched["piercings"] == matched["piercings_cnn"]).mean() > 0.8


def test_linear_chains_thread_but_are_not_threaded(blend):
    both = merge_methods(blend)
    assert both["passive"].isin(blend.ids).all()
    linear = both[both["active"].isin(blend.linear_ids)]
    matched = linear.dropna()
    assert len(matched) > 0.85 * len(linear) > 25
    assert (matched["depth"] - matched["depth_cnn"]).abs().median() < 0.5


@pytest.mark.parametrize("beads", [4, 12, 100, 2000])
def test_hairpin_threads_circle_of_any_resolution(beads):
    hairpin = make_lattice_path((-1, 0, -20), (-1, 0, 6), (1, 0, 6), (1, 0, -20)) + Z_OFFSET
    (row,) = simkit.find_threadings(Frame([make_circle(beads, 4), hairpin]), "cnn").itertuples()
    assert (row.passive, row.active, row.piercings) == (1, 2, 2)
    assert row.depth == pytest.approx(14.6, abs=1.5)
    assert simkit.find_threadings(Frame([make_circle(beads, 4), hairpin - [0, 0, 8]]), "cnn").empty


def test_linked_rings_have_probability_one():
    both = merge_methods(Frame([make_circle(30), make_circle(40, centre=(1, 0, 0), plane="xz")]))
    assert both["probability"].tolist() == [1, 1] and both["depth_cnn"].isna().all()
    assert both["linking_number"].equals(both["linking_number_cnn"])
    assert both["piercings"].equals(both["piercings_cnn"])


@pytest.mark.parametrize(
    "rings", [[], [make_circle(9)], [make_circle(9), make_circle(9, centre=(9, 0, 0))]]
)
def test_frames_without_contacts_give_empty_table(rings):
    assert merge_methods(Frame(rings)).empty


def test_list_of_rings_is_rejected():
    with pytest.raises(SimkitError, match="needs a Frame, not a list"):
        simkit.find_threadings([make_circle(9)], "cnn")


def test_threads_do_not_change_the_rows(melts, monkeypatch):
    monkeypatch.setattr(detect, "_BEADS_PER_BATCH", 5000)
    one, many = (simkit.find_threadings(melts[0], "cnn", threads) for threads in (1, 3))
    pd.testing.assert_frame_equal(one, many, check_exact=True)


def test_later_threads_keep_torchs_thread_count(melts, monkeypatch):
    predict = detect.predict_threading
    monkeypatch.setattr(
        detect, "predict_threading", lambda *arguments: time.sleep(0.2) or predict(*arguments)
    )
    monkeypatch.setattr(detect, "_BEADS_PER_BATCH", 5000)
    for _ in range(4):  # The bug is a race condition, so the test repeats.
        with limit_torch_threads(2), ThreadPoolExecutor(1) as executor:
            simkit.find_threadings(melts[0], "cnn", 64)
            assert executor.submit(torch.get_num_threads).result() == 2


def test_planes_separate_many_pairs_but_no_threaded_one(melts, blend):
    for frame in [*melts, blend]:
        a, b, images = detect.find_candidate_pairs(frame)
        a, b = frame.chain_ids[a], frame.chain_ids[b]
        kept = set(map(tuple, np.r_[np.c_[a, b, images], np.c_[b, a, -images]].tolist()))
        assert set(simkit.find_threadings(frame)[KEYS].itertuples(index=False)) <= kept
        assert len(a) < 0.7 * len(find_overlapping_pairs(frame)[0])


def test_far_field_preserves_rows(melts, monkeypatch):
    direct = simkit.find_threadings(melts[0], "cnn")
    monkeypatch.setattr(detect, "_FAR_FIELD_MIN_BEADS", 0)
    far = simkit.find_threadings(melts[0], "cnn")
    assert not far.equals(direct)
    pd.testing.assert_frame_equal(far, direct, atol=5e-3, rtol=0)


def test_only_the_papers_filter_loses_a_far_threading():
    hairpin = make_lattice_path((-1, 0, -100), (-1, 0, 6), (1, 0, 6), (1, 0, -100)) + Z_OFFSET
    frame = Frame([make_circle(25, 4), hairpin])
    assert len(simkit.find_threadings(frame, "cnn")) == 1
    assert simkit.find_threadings(frame, "cnn", paper_filter=True).empty


def test_threading_command_with_cnn_method(cli, melts, tmp_path):
    write_data(file := tmp_path / "melt.data", melts[0])
    result = cli("threading", file, "--method", "cnn", "--threshold", 0.1, "-o", tmp_path / "t.csv")
    expected = simkit.find_threadings(simkit.load(file)[0], "cnn", threshold=0.1)
    assert result.out.startswith(f"{len(expected)} threadings by the network")
    written = pd.read_csv(tmp_path / "t.csv", dtype={"active_kind": "string"})
    pd.testing.assert_frame_equal(written[list(expected)], expected)
    for options, cause in [
        (("--method", "guess"), "unknown threading method"),
        (("--paper-filter",), "need the method cnn"),
        (("--device", "cuda"), "need the method cnn"),
        (("--method", "cnn", "--areas", tmp_path / "a.csv"), "need --method surface"),
        (("--method", "cnn", "--threshold", 50), "from 0 to 1"),
        (("--method", "cnn", "--weights", tmp_path / "none.safetensors"), "no such file"),
    ]:
        failed = cli("threading", file, *options)
        assert failed.code == 1 and cause in failed.err


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_missing_gpu_gives_one_line_error(cli, tmp_path):
    np.save(file := tmp_path / "ring.npy", make_circle(9))
    failed = cli("threading", file, "--method", "cnn", "--device", "cuda")
    assert failed.code == 1 and failed.err.count("\n") == 1
    assert "cannot use the device 'cuda'" in failed.err
    with pytest.raises(SimkitError, match="'cpu' or 'cuda'"):
        ThreadingObserver("cnn", device="gpu")


def test_device_is_passed_to_landscapes_and_network(melts, monkeypatch, request):
    # Both functions record the device and then use the CPU.
    expected, devices = simkit.find_threadings(melts[0], "cnn"), {}

    def record_landscape_device(*arguments, device, **options):
        devices["landscapes"] = device
        return compute_pair_landscapes(*arguments, **options)

    def record_network_device(device):
        devices["network"] = device
        return torch.device("cpu")

    monkeypatch.setattr(
        "simkit.ml.threading.pairs.compute_pair_landscapes", record_landscape_device
    )
    monkeypatch.setattr(detect, "choose_device", record_network_device)
    request.addfinalizer(detect._load_cached_network.cache_clear)
    pd.testing.assert_frame_equal(simkit.find_threadings(melts[0], "cnn", device="cuda"), expected)
    assert devices == {"landscapes": "cuda", "network": "cuda"}


def test_missing_torch_error_names_extra(melts, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(SimkitError, match=r"`ml` extra"):
        simkit.find_threadings(melts[0], "cnn")


def test_surfaces_and_data_sets_load_no_torch():
    code = (
        "import sys, simkit.cli, simkit.observers.threading, simkit.ml.threading.labelling;"
        "simkit.cli.build_app(); assert not {'torch', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_shipped_weights_are_small():
    assert SHIPPED_WEIGHTS.stat().st_size < 2_000_000
