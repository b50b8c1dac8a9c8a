"""The contraction network: its accuracy within and across data sets, and the kernel it learns."""

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score

from analysis.knots.study import SEEDS, Study, format_percent, print_table
from simkit.ml import model_class
from simkit.ml.knots.diagrams import DEGREE, EVEN_NAMES

MD, MD_EIGHT = "T1+T10", "T1-eight+T10-eight"


def score_transfers(study: Study, trained_on: list[str], tested_on: list[str]) -> dict[str, dict]:
    return {
        source: {
            name: format_percent(study.get_accuracy("contraction", source, name))
            for name in tested_on
        }
        for source in trained_on
    }


def score_without_pull(study: Study, trained_on: str, tested_on: list[str]) -> dict[str, str]:
    """Score the same network with the cross-entropy as its only loss."""
    data, scores = study.get_inputs("contraction", trained_on), []
    tests = {name: study.get_inputs("contraction", name) for name in tested_on}
    for seed in SEEDS:
        model = model_class("contraction")(pull=0, seed=seed, threads=study.threads)
        model.fit(*data.part("train"), validation=data.part("validation"))
        predictions = {name: model.predict(test.samples) for name, test in tests.items()}
        scores.append({n: balanced_accuracy_score(tests[n].labels, predictions[n]) for n in tests})
    return pd.DataFrame(scores).apply(format_percent).to_dict()


def compute_kernel(study: Study, trained_on: str) -> pd.Series:
    """Project the even weights on the line from unknots to trefoils, relative to the first."""
    model = study.get_model("contraction", trained_on, SEEDS[0])
    centres = model.network_.centres.numpy(force=True)[:, : model.width]
    weights = model.weights().loc[EVEN_NAMES].iloc[:, : model.width] @ (centres[1] - centres[0])
    return (weights / weights.iloc[0]).round(2)


def main() -> None:
    study = Study.from_command_line(__doc__)
    sources = ["geoknot", MD, "T1", "T10"]
    rows = score_transfers(
        study, sources, study.filter_available("geoknot", "published-all", "T1", "T10")
    )
    rows[f"{MD}, no pull"] = score_without_pull(
        study, MD, study.filter_available("geoknot", "published-all")
    )
    if study.published:
        rows |= score_transfers(study, ["published"], ["geoknot", "published"])
    print_table(
        "Accuracy in %, trained on the row (the paper: 67 on GEOKNOT, and 70 from MD)", rows
    )

    degrees = np.arange(DEGREE + 1)
    rows = {source: compute_kernel(study, source) for source in sources}
    rows["Polyak and Viro"] = pd.Series(
        (-1) ** degrees * (2 * degrees + 1), EVEN_NAMES[: DEGREE + 1]
    )
    print_table("The learnt kernel", rows)

    tests = ["geoknot-eight", "T1-eight", "T10-eight"]
    sources = ["geoknot-eight", MD_EIGHT, f"geoknot-eight+{MD_EIGHT}"]
    print_table("Accuracy in % on eight types", score_transfers(study, sources, tests))
    predictions = study.get_predictions("contraction", MD_EIGHT, "geoknot-eight")
    confusion = pd.crosstab(predictions["knot"], predictions["prediction"], normalize="index")
    print(f"\nFrom MD to GEOKNOT\n{confusion.round(2)}")


if __name__ == "__main__":
    main()
