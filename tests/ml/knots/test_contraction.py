import numpy as np

from helpers.knot_datasets import make_near_ideal_curves, make_random_knots
from simkit.ml import model_class
from simkit.ml.knots import diagrams
from simkit.ml.knots.isotopy import flip_rates, isotopies
from simkit.topology.knots import identify_knots


def test_contraction_network_generalizes_where_baseline_fails():
    ideal_curves, ideal_labels = make_near_ideal_curves()
    random_curves, random_labels = make_random_knots()
    # More varied curves determine the kernel better. Writhe still separates the classes.
    curves = ideal_curves.repeat(4, axis=0) + np.random.default_rng(0).normal(0, 0.2, (800, 30, 3))
    names = np.array([knot.name for knot in identify_knots(curves)])
    is_unchanged = names == ideal_labels.repeat(4)
    training = curves[is_unchanged], names[is_unchanged]
    contraction = model_class("contraction")(threads=1).fit(*training)
    baseline = model_class("knot-probes")(epochs=10, threads=1).fit(*training)
    assert contraction.score(random_curves, random_labels) >= 0.98
    assert baseline.score(*training) > 0.98 and baseline.score(random_curves, random_labels) < 0.8
    assert (
        flip_rates(isotopies(random_curves[::16], frames=8).test(contraction))["flipped"].max() == 0
    )
    assert list(contraction.weights().index) == diagrams.CONTRACTION_NAMES
