import numpy as np
import pandas as pd
import pytest

from helpers.knot_datasets import make_near_ideal_curves
from helpers.polygons import make_gaussian_polygons
from simkit.errors import SimkitError
from simkit.ml.knots.probe import compute_shortcut_index, estimate_mutual_information, probe

LABELS = np.repeat(["a", "b"], 100)


@pytest.fixture
def unrelated_curves():
    """Return curves that are independent of `LABELS`."""
    return make_gaussian_polygons(200, 30, seed=5)


def test_mutual_information_matches_exact_values():
    rng, labels = np.random.default_rng(0), np.arange(2000) % 2
    noise = rng.random(2000)
    values = pd.DataFrame(
        {"all": noise + labels, "half": noise + labels / 2, "none": noise, "one": 1}
    )
    scores = estimate_mutual_information(values, labels, shuffles=3)
    np.testing.assert_allclose(scores["information"], np.log(2) * np.r_[1, 0.5, 0, 0], atol=0.03)
    assert scores["flagged"].tolist() == [True, True, False, False]
    assert scores["shuffled_max"].max() < 0.04


def test_random_labels_pass(unrelated_curves):
    assert probe(unrelated_curves, LABELS, networks=False).verdict.startswith("PASSED")


def test_writhe_is_flagged_and_pose_is_not():
    ideal_curves, ideal_labels = make_near_ideal_curves()
    result = probe(ideal_curves, ideal_labels, threads=1)
    assert "writhe" in result.shortcuts and not result.leaks["flagged"].any()
    assert result.networks.set_index("input")["tau"]["writhe matrix"] == pytest.approx(1, abs=0.05)
    assert result.information["saliency"].sum() == pytest.approx(1)


def test_saliency_finds_informative_functional(unrelated_curves):
    label_by_curve = {
        curve.tobytes(): label == "b" for curve, label in zip(unrelated_curves, LABELS, strict=True)
    }
    result = probe(
        unrelated_curves,
        LABELS,
        own={"mine": lambda curve: label_by_curve[curve.tobytes()]},
        threads=1,
    )
    assert result.shortcuts == ["mine"]
    assert result.information.set_index("functional")["saliency"].idxmax() == "mine"


def test_curve_length_is_flagged(unrelated_curves):
    result = probe(
        [*unrelated_curves[:100], *make_gaussian_polygons(100, 36, seed=6)], LABELS, threads=1
    )
    assert "beads" in result.shortcuts


def test_shortcut_index_is_nan_at_chance():
    assert np.isnan(compute_shortcut_index(0.62, 0.52, [150, 150]))
    assert compute_shortcut_index(0.6, 0.8, [150, 150]) == pytest.approx(0.75)


def test_invalid_datasets_are_rejected(unrelated_curves):
    with_nan = unrelated_curves.copy()
    with_nan[7, 3] = np.nan
    for message, arguments in {
        "needs two classes": (unrelated_curves, ["a"] * 200),
        "curve 7 has a NaN": (with_nan, LABELS),
        "label of curve 0 is NaN": (unrelated_curves, np.r_[np.nan, np.arange(199) % 2]),
        "too few samples: the class b has 5": (unrelated_curves[:105], LABELS[:105]),
        "200 curves, but labels": (unrelated_curves, LABELS[1:]),
        "no curves": ([], []),
        "test part has no curve of the class b": (
            unrelated_curves,
            LABELS,
            ["test", "validation"] + ["train"] * 197 + ["validation"],
        ),
    }.items():
        with pytest.raises(SimkitError, match=message):
            probe(*arguments, shuffles=1)
