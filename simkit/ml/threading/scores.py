"""Error rates of threading predictions against the labels from minimal surfaces."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from simkit.arrays import Bools, Floats
from simkit.ml.threading.pairs import PAPER_CUTOFF, Pairs
from simkit.ml.threading.sites import compute_windings

if TYPE_CHECKING:
    from simkit.ml.estimator import NetworkClassifier

RULE_THRESHOLD = 0.6
DEPTHS = (3, 10)


def apply_running_sum_rule(pairs: Pairs) -> Bools:
    """Predict threading where the range of either landscape's running sum exceeds 0.6."""
    values, bounds, _ = compute_windings(pairs)
    ranges = np.maximum.reduceat(values, bounds[:-1]) - np.minimum.reduceat(values, bounds[:-1])
    return ranges.reshape(-1, 2).max(axis=1) > RULE_THRESHOLD


def compute_fraction(values: Floats | Bools) -> float:
    """Return the mean of `values`, or NaN if it is empty."""
    return float(values.mean()) if len(values) else np.nan


def compute_rates(table: pd.DataFrame, predicted: Bools) -> dict[str, float]:
    """Score `predicted` against the labels in a data set's table.

    `fpr_near` counts only the negatives within the paper's cut-off, and `recall_3` the pairs that
    are threaded to a depth of 3 bonds or more.
    """
    labels, depth = table["threaded"].to_numpy(), table["depth"].to_numpy()
    near = (table["distance"] < PAPER_CUTOFF * table["rg"]).to_numpy()
    f1_denominator = labels.sum() + predicted.sum()
    return {
        "positives": int(labels.sum()),
        "negatives": int((~labels).sum()),
        "tpr": compute_fraction(predicted[labels]),
        "fpr": compute_fraction(predicted[~labels]),
        "fpr_near": compute_fraction(predicted[~labels & near]),
        "f1": 2 * (predicted & labels).sum() / f1_denominator if f1_denominator else np.nan,
        **{f"recall_{limit}": compute_fraction(predicted[depth >= limit]) for limit in DEPTHS},
    }


def score_model(model: "NetworkClassifier", pairs: Pairs, labels: Bools) -> pd.DataFrame:
    """Compute a row of `compute_rates` for `model`, and one for the running-sum rule."""
    table = pairs.table.assign(threaded=labels)
    predictions = {
        model.name: model.predict(pairs).astype(bool),
        "rule": apply_running_sum_rule(pairs),
    }
    return pd.DataFrame(
        [{"model": name, **compute_rates(table, values)} for name, values in predictions.items()]
    )
