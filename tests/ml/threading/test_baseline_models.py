"""Training and scoring the threading classifiers."""

import json
import signal

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score

from helpers.ring_shapes import compute_naive_writhe_matrix, make_circle
from simkit import SimkitError
from simkit.ml import load_model, model_class
from simkit.ml.threading.baseline_models import CNN1D
from simkit.ml.threading.dataset import as_labelled_dataset, write_dataset
from simkit.ml.threading.matrices import compute_writhe_matrices


@pytest.mark.parametrize(
    ("name", "min_auc"),
    [
        ("cnn1d", 0.85),
        ("cnn2d", 0.8),
        ("rnn-landscape", 0.8),
        ("rnn-xyz", 0.6),
        ("threadnet", 0.98),
    ],
)
def test_model_learns_and_accepts_other_lengths(pairs, tmp_path, name, min_auc):
    data = as_labelled_dataset(pairs)
    model = model_class(name)(epochs=3, batch_size=16, threads=1).fit(*data.part("train"))
    samples, labels = data.part("test")
    probabilities = model.predict_proba(samples)
    assert roc_auc_score(labels, probabilities[:, 1]) > min_auc
    model.save(tmp_path / "model.safetensors")
    loaded = load_model(tmp_path / "model.safetensors", threads=1)
    curves = [
        samples.curves(0),
        (make_circle(3), make_circle(251, centre=(0, 0, 3))),
        samples.curves(1),
    ]
    np.testing.assert_allclose(loaded.predict_proba(curves)[::2], probabilities[:2], atol=1e-3)


def test_cross_validation_indexes_pairs(pairs):
    model = model_class("threadnet")(epochs=2, threads=1)
    assert cross_val_score(model, pairs, pairs.columns["threaded"], cv=2).min() > 0.93


def test_invalid_samples_are_rejected(pairs):
    labels = pairs.columns["threaded"]
    with pytest.raises(SimkitError, match="learns from the piercings"):
        model_class("threadnet")().fit(pairs, ~labels)
    with pytest.raises(SimkitError, match="true or false"):
        model_class("cnn1d")().fit(pairs, labels + 1)
    with pytest.raises(SimkitError, match="two rings"):
        load_model().predict(np.zeros((4, 10, 3)))
    with pytest.raises(SimkitError, match="NaN"):
        load_model().predict(np.full((4, 2, 10, 3), np.nan))


def test_train_and_evaluate_commands(cli, pairs, tmp_path):
    data, weights, scores = (tmp_path / name for name in ("d.npz", "m.safetensors", "s.csv"))
    write_dataset(data, pairs)
    trained = cli("train", data, "-o", weights, "--model", "cnn1d", "--epochs", 1, "--threads", 1)
    assert f"cnn1d: {(pairs.columns['part'] == 'train').sum():,} samples" in trained.out
    assert cli("evaluate", data, data, "--weights", weights, "-o", scores).code == 0
    samples, labels = as_labelled_dataset(pairs).part("test")
    row = pd.read_csv(scores).set_index("model").loc["cnn1d"]
    assert row["positives"] == 2 * labels.sum()
    assert row["tpr"] == pytest.approx(load_model(weights).predict(samples)[labels].mean())
    assert f"threadnet on {len(pairs):,} samples" in cli("evaluate", data, "--part", "all").out
    for arguments, cause in [
        (("train", data, "-o", tmp_path / "m.pt"), "must end in .safetensors"),
        (("train", data, "-o", weights, "--model", "svm"), "unknown model"),
        (("train", scores, "-o", weights), "not a .npz file of numbers"),
        (("evaluate", data, "--part", "half"), "unknown part"),
        (("threading", data, "--method", "cnn", "--weights", weights), "only threadnet predicts"),
    ]:
        failed = cli(*arguments)
        assert failed.code == 1 and cause in failed.err


def test_batch_matrices_match_naive_matrices(pairs):
    expected = [compute_naive_writhe_matrix(*pairs.curves(k)) for k in range(3)]
    np.testing.assert_allclose(compute_writhe_matrices(pairs[:3], 2), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["cnn1d", "cnn2d"])
def test_weights_without_blocks_load_as_plain_network(pairs, tmp_path, name):
    """Release 0.1.0 had only the plain networks, and stored no `blocks`."""
    model = model_class(name)(blocks=0, epochs=1, threads=1)
    model.fit(pairs[:100], pairs.columns["threaded"][:100]).save(tmp_path / "m.safetensors")
    description = json.loads((tmp_path / "m.json").read_text())
    del description["settings"]["blocks"]
    (tmp_path / "m.json").write_text(json.dumps(description))
    loaded = load_model(tmp_path / "m.safetensors", threads=1)
    np.testing.assert_array_equal(loaded.predict_proba(pairs[:9]), model.predict_proba(pairs[:9]))


def test_train_command_resumes_after_sigterm(cli, pairs, tmp_path, monkeypatch):
    write_dataset(data := tmp_path / "data.npz", pairs[::4])
    arguments = "train", data, "--model", "cnn1d", "--epochs", 2, "--threads", 1, "-o"
    make_inputs, steps = CNN1D._make_inputs, []

    def terminate_at_third_step(model, batch):
        steps.extend([None] * model.network_.training)
        if len(steps) == 3 and model.network_.training:
            signal.raise_signal(signal.SIGTERM)
        return make_inputs(model, batch)

    monkeypatch.setattr(CNN1D, "_make_inputs", terminate_at_third_step)
    assert "the same command resumes" in cli(*arguments, tmp_path / "a.safetensors").err
    assert "after 3 of its batches" in cli(*arguments, tmp_path / "a.safetensors").err
    assert cli(*arguments, tmp_path / "b.safetensors").code == 0
    assert (tmp_path / "a.json").read_text() == (tmp_path / "b.json").read_text()
    assert not list(tmp_path.glob(".*"))
