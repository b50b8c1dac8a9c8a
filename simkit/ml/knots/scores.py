"""The accuracy of a knot classifier."""

import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import pandas as pd
from numpy.typing import NDArray

from simkit.errors import SimkitWarning
from simkit.ml.knots.curves import Curves

if TYPE_CHECKING:
    from simkit.ml.estimator import NetworkClassifier


def score_model(model: "NetworkClassifier", curves: Curves, labels: NDArray[Any]) -> pd.DataFrame:
    """Tabulate the accuracy and the fraction predicted as each class, per label and overall."""
    predictions = model.predict(curves).astype(str)
    class_names = model.classes_.astype(str)
    warn_about_unknown_labels(labels, class_names)
    outcomes = pd.DataFrame(
        {"accuracy": predictions == labels}
        | {f"as_{name}": predictions == name for name in class_names}
    )
    return average_by_knot(outcomes, labels)


def average_by_knot(outcomes: pd.DataFrame, knots: Any) -> pd.DataFrame:
    """Average the columns of `outcomes` over the curves of each of `knots`, and over "all"."""
    groups = [*outcomes.groupby(knots), ("all", outcomes)]
    return pd.DataFrame({"knot": knot, "curves": len(rows), **rows.mean()} for knot, rows in groups)


def warn_about_unknown_labels(labels: Iterable[str], class_names: Iterable[str]) -> None:
    """Warn of `labels` outside `class_names`: "trefoil" for 3_1 would look like a model error."""
    known = sorted(class_names)
    if unknown := sorted(set(labels).difference(known)):
        message = (
            f"the model predicts only {', '.join(known)}, "
            f"so every curve of {', '.join(unknown)} counts as wrong"
        )
        warnings.warn(message, SimkitWarning, stacklevel=2)
