import numpy as np
import pytest

from helpers.polygons import make_round_torus_knot
from simkit.errors import SimkitError
from simkit.ml.knots import isotopy
from simkit.topology.gauss.writhe import writhe


class WritheThresholdClassifier:
    classes_ = ("0_1", "3_1")

    def predict_proba(self, curves):
        knotted = np.array([abs(writhe(curve)) > 1.7 for curve in curves])
        return np.c_[~knotted, knotted] * 1.0


def test_writhe_classifier_flips():
    curves = [
        make_round_torus_knot(1, 0, 40),
        make_round_torus_knot(1, 6, 60),
        make_round_torus_knot(2, 3, 50),
    ]
    rates = isotopy.flip_rates(
        isotopy.isotopies(curves).test(WritheThresholdClassifier())
    ).set_index("knot")
    assert rates["flipped"].to_dict() == {"0_1": 0.5, "3_1": 0, "all": 1 / 3}
    assert rates.loc["all", "right_at_end"] == 1


def test_knot_change_along_path_is_rejected(monkeypatch):
    monkeypatch.setattr(
        isotopy, "relaxation_path", lambda c, _: np.array([c, make_round_torus_knot(1, 0, 30)])
    )
    with pytest.raises(SimkitError, match="curve 0: its relaxation turned 3_1 into 0_1"):
        isotopy.isotopies([make_round_torus_knot(2, 3, 30)], frames=2)
