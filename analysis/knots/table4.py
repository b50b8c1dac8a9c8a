"""The knot paper's table 4: three published architectures, retrained on our MD."""

import pandas as pd

from analysis.knots.simulations import KNOTS
from analysis.knots.study import (
    TITLES,
    Study,
    compute_balanced_accuracy,
    format_percent,
    print_table,
)

SUFFIXES = {"sleiman": "all5", "braghetto": "all5", "zhang": "all8"}
PAPER_RESULTS = {
    "T1": (100.0, 100.0, 97.7),
    "T10": (96.7, 100.0, 97.2),
    "published": (52.3, 31.6, 14.4),
}


def get_training_set(model: str) -> str:
    return f"T1-{SUFFIXES[model]}+T10-{SUFFIXES[model]}"


def score_architecture(study: Study, model: str) -> dict[str, str]:
    """Score `model` on unknots and trefoils, and for MD also on all the types that it predicts."""
    trained_on, scores = get_training_set(model), {}
    known_knots = KNOTS[: int(SUFFIXES[model].removeprefix("all"))]

    def add_score(title: str, predictions: pd.DataFrame, knots: tuple[str, ...]) -> None:
        rows = predictions[predictions["knot"].isin(knots)]
        scores[title] = format_percent(compute_balanced_accuracy(rows))

    for name in study.filter_available():
        is_md = name.startswith("T")
        tested_on = f"{name}-{SUFFIXES[model]}" if is_md else name
        predictions = study.get_predictions(model, trained_on, tested_on)
        add_score(TITLES[name], predictions, KNOTS[:2])
        if name in PAPER_RESULTS:
            scores[f"{name}: the paper"] = str(PAPER_RESULTS[name][list(SUFFIXES).index(model)])
        if is_md:
            add_score(f"{name}: all types", predictions, known_knots)
            # A higher score on training curves would mean that the model lacks data.
            training = study.get_predictions(model, trained_on, f"{name}-eight", "train")
            add_score(f"{name}: all types, training", training, known_knots)
    predictions = study.get_predictions(model, trained_on, "geoknot-eight")
    add_score("our GEOKNOT: all types", predictions, known_knots)
    return scores


def main() -> None:
    study = Study.from_command_line(__doc__)
    columns = {model: score_architecture(study, model) for model in SUFFIXES}
    print_table(
        "Accuracy in % on unknots and trefoils, of models that predict five or eight types",
        pd.DataFrame(columns).T.to_dict(),
    )


if __name__ == "__main__":
    main()
