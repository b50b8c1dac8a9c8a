"""The shared training code, on a toy problem of three classes."""

import hashlib
import json
import signal
import subprocess
import sys
import time
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator
from sklearn.utils.validation import check_is_fitted

from simkit import RunStopped, SimkitError
from simkit.ml import load_model, model_class, registry
from simkit.ml.estimator import NetworkClassifier
from simkit.parallel import map_in_threads


@dataclass(kw_only=True, repr=False, eq=False)
class ToyClassifier(NetworkClassifier):
    name = "toy"
    epochs: int = 15
    learning_rate: float = 0.03
    threads: int | None = 1
    width: int = 8

    def _infer_layout(self, samples):
        return {"features": samples.shape[1]}

    def _build_network(self):
        first = torch.nn.Linear(self.layout_["features"], self.width)
        last = torch.nn.Linear(self.width, len(self.classes_))
        return torch.nn.Sequential(first, torch.nn.ReLU(), last)


POINTS = np.random.default_rng(0).normal(size=(400, 3))
LABELS = np.array(["x", "y", "z"])[POINTS.argmax(axis=1)]


@pytest.fixture
def saved_model(tmp_path, monkeypatch):
    monkeypatch.setitem(registry.MODELS, "toy", registry.ModelEntry("toy:ToyClassifier", "pairs"))
    monkeypatch.setitem(sys.modules, "toy", sys.modules[__name__])
    model = ToyClassifier(epochs=2).fit(POINTS, LABELS)
    model.save(tmp_path / "toy.safetensors")
    return model, tmp_path / "toy.safetensors"


def edit_description(path, **changes):
    text = path.with_suffix(".json")
    text.write_text(json.dumps(json.loads(text.read_text()) | changes))


def test_grid_search_finds_best_learning_rate():
    search = GridSearchCV(ToyClassifier(), {"learning_rate": np.array([1e-6, 0.03])}, cv=2).fit(
        POINTS, LABELS
    )
    assert search.best_params_ == {"learning_rate": 0.03}
    assert search.best_score_ > 0.9
    with pytest.raises(NotFittedError):
        clone(search.best_estimator_).predict(POINTS)


def test_scikit_learn_estimator_checks_pass():
    check_estimator(ToyClassifier(epochs=8), on_skip=None)


def test_seed_determines_weights():
    state = torch.get_rng_state()
    first, again, other = (
        ToyClassifier(epochs=2, seed=seed).fit(POINTS, LABELS).predict_proba(POINTS)
        for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again) and not np.allclose(first, other)
    assert torch.equal(state, torch.get_rng_state())


def test_early_stopping_keeps_best_epoch():
    shuffled_labels = np.roll(LABELS, 1)
    model = ToyClassifier(epochs=50, patience=3).fit(
        POINTS, LABELS, validation=(POINTS, shuffled_labels)
    )
    losses = model.training_["losses"]
    assert len(losses) == model.training_["best_epoch"] + 3 < 50
    probabilities = model.predict_proba(POINTS)[
        np.arange(400), np.searchsorted(model.classes_, shuffled_labels)
    ]
    assert -np.log(probabilities).mean() == pytest.approx(min(losses), rel=1e-5)


@pytest.mark.parametrize(
    ("options", "labels", "cause"),
    [
        ({}, np.zeros(400), "every training sample has the label"),
        ({}, LABELS[:-1], "400 samples"),
        ({"epochs": 0}, LABELS, "`epochs=` must be positive"),
        ({"seed": -1}, LABELS, "seed"),
        ({"device": "abacus"}, LABELS, "device 'abacus'"),
        ({"learning_rate": 1e30}, LABELS, "diverged"),
    ],
)
def test_fit_rejects_invalid_input(options, labels, cause):
    with pytest.raises(SimkitError, match=cause):
        ToyClassifier(**options).fit(POINTS, labels)


def test_save_and_load_round_trip(saved_model):
    model, path = saved_model
    loaded = load_model(path, threads=1)
    assert loaded.get_params() == model.get_params()
    assert np.array_equal(loaded.predict_proba(POINTS), model.predict_proba(POINTS))
    assert np.array_equal(loaded.predict(POINTS), model.predict(POINTS))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format": 2}, "upgrade simkit"),
        ({"format": None}, "does not describe a simkit model"),
        ({"sha256": "0"}, "not the file that toy.json describes"),
        ({"model": "oracle"}, "unknown model 'oracle'"),
        ({"settings": {"width": 9}}, "does not fit the model toy"),
        ({"settings": {"depth": 9}}, "does not fit the model toy"),
        ({"layout": {}}, "does not fit the model toy"),
        ({"classes": 3}, "'classes' is missing or malformed"),
    ],
)
def test_load_rejects_mismatched_description(saved_model, changes, cause):
    edit_description(saved_model[1], **changes)
    with pytest.raises(SimkitError, match=cause):
        load_model(saved_model[1])


def test_load_rejects_damaged_files(saved_model):
    path = saved_model[1]
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(SimkitError, match="is damaged, or"):
        load_model(path)
    edit_description(path, sha256=hashlib.sha256(path.read_bytes()).hexdigest())
    with pytest.raises(SimkitError, match="is damaged:"):
        load_model(path)
    path.with_suffix(".json").write_text("{")
    with pytest.raises(SimkitError, match=r"toy\.json is damaged"):
        load_model(path)
    path.with_suffix(".json").unlink()
    with pytest.raises(SimkitError, match=r"toy\.json: no such file"):
        load_model(path)
    with pytest.raises(SimkitError, match=r"only \.safetensors"):
        load_model(path.with_suffix(".pt"))


def test_missing_torch_error_names_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    for load in (load_model, lambda: model_class("cnn1d")):
        with pytest.raises(SimkitError, match=r"needs torch.*`ml` extra"):
            load()


def test_concurrent_fits_are_reproducible():
    class SlowClassifier(ToyClassifier):
        def _build_network(self):
            time.sleep(0.05)
            return super()._build_network()

    def fit_and_predict(seed):
        return SlowClassifier(epochs=1, seed=seed).fit(POINTS, LABELS).predict_proba(POINTS)

    np.testing.assert_array_equal(
        map_in_threads(fit_and_predict, [0, 1], 2), [fit_and_predict(0), fit_and_predict(1)]
    )


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")
def test_fit_in_forked_child_after_parent():
    script = (
        "import multiprocessing, numpy as np, simkit.ml\n"
        "curves = np.random.default_rng(0).normal(size=(40, 40, 3))\n"
        "def train_model():\n"
        "    simkit.ml.model_class('knot-xyz')(epochs=1, threads=2).fit(curves, [0, 1] * 20)\n"
        "train_model()\n"
        "with multiprocessing.get_context('fork').Pool(1) as pool:\n"
        "    pool.apply_async(train_model).get(30)\n"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_interrupted_fit_leaves_estimator_unfitted(monkeypatch, tmp_path):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    model = ToyClassifier(epochs=1).fit(POINTS, LABELS)
    monkeypatch.setattr(ToyClassifier, "_compute_mean_loss", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(POINTS, LABELS)
    with pytest.raises(NotFittedError):
        model.predict(POINTS)
    with pytest.raises(NotFittedError):
        model.save(tmp_path / "toy.safetensors")


@pytest.mark.parametrize(
    ("samples", "labels"),
    [
        (POINTS[:, :2], np.char.upper(LABELS)[:-1]),
        (POINTS, POINTS[:, 0]),
        (POINTS, np.where(LABELS == "x", np.nan, 1)),
        (POINTS, None),
    ],
)
def test_rejected_refit_keeps_previous_model(samples, labels):
    model = ToyClassifier(epochs=2).fit(POINTS, LABELS)
    expected = model.predict(POINTS)
    with pytest.raises(ValueError) as caught:
        model.fit(samples, labels)
    assert isinstance(caught.value, SimkitError)
    np.testing.assert_array_equal(model.predict(POINTS), expected)


@pytest.mark.parametrize("learning_rate", [1e4, 1e30])
def test_diverged_fit_leaves_estimator_unfitted(learning_rate):
    model = ToyClassifier(epochs=1).fit(POINTS, LABELS).set_params(learning_rate=learning_rate)
    with pytest.raises(SimkitError, match="diverged"):
        model.fit(POINTS, LABELS)
    with pytest.raises(NotFittedError):
        check_is_fitted(model)


def test_columns_must_match_those_of_fit(saved_model):
    table, path = pd.DataFrame(POINTS, columns=["a", "b", "c"]), saved_model[1]
    model = ToyClassifier(epochs=1).fit(table, LABELS)
    model.set_params(width=3).save(path)  # The file describes the network that was fitted.
    for fitted in (model, load_model(path)):
        assert fitted.feature_names_in_.tolist() == ["a", "b", "c"] and fitted.n_features_in_ == 3
        np.testing.assert_array_equal(fitted.predict(table), fitted.predict(POINTS))
        with pytest.raises(ValueError, match="same order"):
            fitted.predict(table[["b", "a", "c"]])
        with pytest.raises(ValueError, match="X has 2 features"):
            fitted.predict(POINTS[:, :2])
    with pytest.raises(ValueError, match="same order"):
        model.fit(table, LABELS, validation=(table[["c", "b", "a"]], LABELS))
    assert not hasattr(model.fit(POINTS, LABELS), "feature_names_in_")


class NoisyClassifier(ToyClassifier):
    """Uses both random generators in each step, and calls `on_step` before it."""

    on_step = None

    def _build_network(self):
        return torch.nn.Sequential(torch.nn.Dropout(0.1), super()._build_network())

    def _make_inputs(self, batch):
        if not self.network_.training:
            return [batch]
        self.on_step()
        return [batch + self.rng_.normal(0, 0.1, batch.shape)]


@pytest.mark.parametrize("stop_step", [1, 3, 5, 12])
@pytest.mark.parametrize("error_type", [RunStopped, MemoryError])
def test_resumed_fit_equals_uninterrupted_fit(tmp_path, monkeypatch, stop_step, error_type):
    """Interrupt 12 steps in 4 epochs with SIGTERM, or with a failure that saves nothing."""
    steps, checkpoint = [], tmp_path / "checkpoint"
    if error_type is MemoryError:
        monkeypatch.setattr("simkit.ml.estimator._CHECKPOINT_INTERVAL_SECONDS", -1)

    def count_step():
        steps.append(None)
        if len(steps) == stop_step:
            if error_type is MemoryError:
                raise MemoryError
            signal.raise_signal(signal.SIGTERM)

    model = NoisyClassifier(epochs=4, anneal=True)
    model.on_step = count_step
    with pytest.raises(error_type):
        model.fit(POINTS, LABELS, checkpoint=checkpoint)
    resumed = model.fit(POINTS, LABELS, checkpoint=checkpoint).predict_proba(POINTS)
    assert len(steps) == 12 + (error_type is MemoryError)
    np.testing.assert_array_equal(resumed, model.fit(POINTS, LABELS).predict_proba(POINTS))
    steps[:] = [None] * 100
    model.fit(POINTS + 1, LABELS, checkpoint=checkpoint)
    assert len(steps) == 112, "other data must not resume from this checkpoint"


def test_save_replaces_only_its_own_files(saved_model, tmp_path):
    model, path = saved_model
    model.save(path)
    for name, contents in [("a.json", '{"format": 1}'), ("b.safetensors", "another program's")]:
        (other := tmp_path / name).write_text(contents)
        with pytest.raises(SimkitError, match=f"{name}: it exists"):
            model.save(other.with_suffix(".safetensors"))
        assert other.read_text() == contents and len(list(tmp_path.glob(f"{other.stem}.*"))) == 1
