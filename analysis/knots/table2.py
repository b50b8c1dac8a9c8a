"""The knot paper's table 2, the mutual information of each functional, and the probe's verdicts."""

import pandas as pd

from analysis.knots.study import SEEDS, TITLES, Study, print_table
from simkit.ml.knots.baseline_models import TABLE_1
from simkit.ml.knots.probe import estimate_mutual_information, probe

PAPER_RESULTS = {
    "T1": (0.65, 0.69, 0.02, 0.57, 0.083, 0.53, 0.45),
    "T10": (0.45, 0.47, 0.00, 0.28, 0.25, 0.02, 0.05),
    "published": (0.02, 0.03, 0.05, 0.01, 0.02, 0.01, 0.00),
}


def main() -> None:
    study, rows = Study.from_command_line(__doc__), {}
    for name in study.filter_available(*TITLES, "T1-raw", "T10-raw", "published-raw"):
        result = probe(*study.get_dataset(name), networks=False, threads=study.threads)
        print(f"{name}: {result.verdict}")
        if name in TITLES:
            seeds = [
                estimate_mutual_information(result.values, result.labels, 3, seed) for seed in SEEDS
            ]
            scores = pd.concat(seeds).groupby("functional", sort=False)
            rows[TITLES[name]] = scores["information"].mean().round(2)
            rows[f"{name}: spread over seeds"] = scores["information"].std().round(3)
            rows[f"{name}: shuffled, at most"] = scores["shuffled_max"].max().round(2)
        if name in PAPER_RESULTS:
            rows[f"{name}: the paper"] = pd.Series(PAPER_RESULTS[name], TABLE_1)
    order = result.values.columns
    print_table(
        "Mutual information in nats", {name: row.reindex(order) for name, row in rows.items()}
    )


if __name__ == "__main__":
    main()
