"""The probe and the v₂ integrals on the curves published with the knot paper."""

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.tree import DecisionTreeClassifier

from simkit.ml.knots.baseline_models import TABLE_1
from simkit.ml.knots.dataset import read_labelled
from simkit.ml.knots.probe import probe
from simkit.topology.v2 import v2_from_writhe, v2_integral

pytestmark = pytest.mark.reference


@pytest.fixture(scope="module")
def published_curves(reference):
    files = sorted((reference / "knots" / "geoknot").glob("*_ood_*"))
    return read_labelled([f"{file.name[:3]}={file}" for file in files], beads=100)


def test_probe_reproduces_table_2_and_finds_leaks(published_curves):
    result = probe(*published_curves, shuffles=2, networks=False)
    information = result.information.set_index("functional")["information"][list(TABLE_1)]
    np.testing.assert_allclose(information, [0.02, 0.03, 0.05, 0.01, 0.02, 0.01, 0], atol=0.02)
    assert not set(result.shortcuts) & set(TABLE_1)
    assert "the label follows from the Rouse amplitudes" in result.verdict
    assert "the label follows from the position (100% accuracy)" in result.verdict


def test_v2_integrals_separate_classes(published_curves):
    curves, exact = published_curves.samples, published_curves.labels == "3_1"
    estimates = [[v2_from_writhe(curve)] for curve in curves]
    threshold = DecisionTreeClassifier(max_depth=1)
    assert cross_val_score(threshold, estimates, exact).mean() >= 0.98
    assert [round(v2_integral(curve).value) for curve in curves[::40]] == exact[::40].tolist()
