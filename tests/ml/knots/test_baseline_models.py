import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

from helpers.knot_datasets import make_near_ideal_curves
from helpers.polygons import make_gaussian_polygons, make_round_torus_knot
from simkit.errors import SimkitError
from simkit.ml import load_model, model_class

SMALL_OPTIONS = {"width": 8, "epochs": 2}
MODEL_NAMES = [
    "contraction",
    "knot-xyz",
    "knot-writhe",
    "knot-probes",
    "sleiman",
    "braghetto",
    "zhang",
]


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_training_is_reproducible_and_weights_round_trip(name, tmp_path):
    ideal_curves, ideal_labels = make_near_ideal_curves()
    curves, labels = ideal_curves[::4], ideal_labels[::4]
    model = model_class(name)(**SMALL_OPTIONS, threads=1).fit(curves, labels)
    probabilities = model.predict_proba(curves)
    model.save(tmp_path / "m.safetensors")
    np.testing.assert_allclose(
        load_model(tmp_path / "m.json").predict_proba(curves), probabilities, atol=1e-5
    )
    np.testing.assert_array_equal(
        clone(model).fit(curves, labels).predict_proba(curves), probabilities
    )
    if name != "knot-probes":
        np.testing.assert_allclose(model.predict_proba(7 * curves + 50), probabilities, atol=1e-2)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_models_learn_easy_task_in_cross_validation(name):
    ideal_curves, ideal_labels = make_near_ideal_curves()
    model = model_class(name)(width=16, epochs=12, batch_size=8, learning_rate=5e-3, threads=1)
    curves = ideal_curves * np.where(ideal_labels[:, None, None] == "0_1", [5, 1, 1], [1, 1, 5])
    assert cross_val_score(model, curves, ideal_labels, cv=2).min() > 0.9


def test_wrong_length_and_nan_are_rejected():
    ideal_curves, ideal_labels = make_near_ideal_curves()
    model = model_class("knot-xyz")(**SMALL_OPTIONS).fit(ideal_curves, ideal_labels)
    with pytest.raises(SimkitError, match="here 30 beads, but one has 40"):
        model.predict([make_round_torus_knot(2, 3, 40)])
    assert model.fit(ideal_curves[:, ::2], ideal_labels).layout_ == {"beads": 15}
    for name in MODEL_NAMES:
        with pytest.raises(SimkitError, match="NaN"):
            model_class(name)(**SMALL_OPTIONS).fit(ideal_curves * np.nan, ideal_labels)


def test_augmentation_removes_orientation_shortcut():
    curves = make_gaussian_polygons(200, 12, seed=0)
    curves[:, 0, 0] += 10
    curves[100:] = curves[100:, :, ::-1]
    labels = np.repeat(["spike along x", "spike along z"], 100)
    options = {"width": 32, "epochs": 15, "patience": 15, "batch_size": 16, "threads": 1}
    plain, augmented = (
        cross_val_score(model_class("knot-xyz")(augment=flag, **options), curves, labels, cv=2)
        for flag in (False, True)
    )
    assert plain.mean() > 0.9 and augmented.mean() < 0.7
