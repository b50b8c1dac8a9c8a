"""The shipped model on reference melts, which are not in its training data."""

import pytest

import simkit
from helpers.agreement import measure_agreement, read_tables
from simkit.ml import load_model
from simkit.ml.threading.labels import label_pairs
from simkit.ml.threading.scores import apply_running_sum_rule, compute_rates

pytestmark = pytest.mark.reference


def label_reference_melt(reference, name):
    return label_pairs(simkit.load(reference / "melts" / f"{name}.data.gz")[0])


def test_rates_on_halverson_melt(reference):
    pairs = label_reference_melt(reference, "halverson_200x200")
    scores = compute_rates(pairs.table, load_model().predict(pairs))
    assert scores["tpr"] >= 0.96 and scores["fpr"] <= 0.005 and scores["recall_3"] >= 0.99


def test_errors_on_longer_rings_are_half_of_the_rules(reference):
    pairs = label_reference_melt(reference, "melt_200x400")
    predicted, labels = load_model().predict(pairs), pairs.columns["threaded"]
    scores = compute_rates(pairs.table, predicted)
    assert scores["tpr"] >= 0.96 and scores["recall_3"] >= 0.99
    assert (predicted != labels).sum() < (apply_running_sum_rule(pairs) != labels).sum() / 2


def test_predictions_agree_with_surface_evolver(reference):
    stem = reference / "melts" / "halverson_200x200"
    result = simkit.find_threadings(simkit.load(f"{stem}.data.gz")[0], "cnn")
    assert min(measure_agreement(result, read_tables(stem)[0], depth=3)) >= 0.98
