"""The error floor of threading labels: Surface Evolver and ThreadNet against our surfaces.

Two exact methods disagree on shallow threadings, so no classifier can be expected to agree better
with our surfaces than Evolver does. The reference data has two Evolver runs for each melt, from a
fan and from the least-area triangulation, with periodic images merged. The unit here is therefore
an unordered pair of distinct rings with overlapping bounding boxes in any image.

    python benchmarks/check_threading_floor.py [WEIGHTS...]
"""

import sys
from pathlib import Path

import pandas as pd
from sklearn.metrics import roc_curve
from timing import REFERENCE_DIRECTORY

import simkit
from simkit.ml.threading import THRESHOLD
from simkit.ml.threading.labels import label_pairs

MELTS = ("halverson_200x200", "melt_200x400", "melt_40x1600")
TARGET_FPR = 0.005


def merge_images(first: pd.Series, second: pd.Series, values: pd.Series) -> pd.Series:
    """Take the maximum of `values` for each unordered pair of distinct rings."""
    rings = pd.concat([first, second], axis=1)
    keys = [rings.min(axis=1), rings.max(axis=1)]
    return values[first != second].groupby(keys).max()


def compute_scores(labels: pd.Series, probabilities: pd.Series) -> dict[str, float]:
    probabilities = probabilities.reindex(labels.index, fill_value=0)
    predicted = probabilities >= THRESHOLD
    scores = {
        "tpr": predicted[labels].mean(),
        "fpr": predicted[~labels].mean(),
        "errors": (predicted != labels).sum(),
    }
    if probabilities.nunique() > 2:
        fpr, tpr, _ = roc_curve(labels, probabilities, drop_intermediate=False)
        scores[f"tpr at fpr {TARGET_FPR}"] = tpr[fpr <= TARGET_FPR].max()
    return scores


def main() -> None:
    models = {"ThreadNet": simkit.load_model()}
    models |= {Path(path).stem: simkit.load_model(path) for path in sys.argv[1:]}
    for melt in MELTS:
        pairs = label_pairs(simkit.load(REFERENCE_DIRECTORY / "melts" / f"{melt}.data.gz")[0])
        table = pairs.table
        labels = merge_images(table["ring_a"], table["ring_b"], table["threaded"])
        evolver, rows = pd.read_csv(REFERENCE_DIRECTORY / "melts" / f"{melt}.threadings.csv"), {}
        for start in ("fan", "least"):
            is_pierced = 1.0 * (evolver[f"piercings_{start}"] > 0)
            merged = merge_images(evolver["passive"], evolver["active"], is_pierced)
            rows[f"Evolver, {start}"] = compute_scores(labels, merged)
        for name, model in models.items():
            probabilities = pd.Series(model.predict_proba(pairs)[:, 1])
            merged = merge_images(table["ring_a"], table["ring_b"], probabilities)
            rows[name] = compute_scores(labels, merged)
        print(f"\n{melt}: {labels.sum():,} positives, {(~labels).sum():,} negatives")
        print(pd.DataFrame(rows).T.to_string(float_format="{:.4g}".format, na_rep="-"))


if __name__ == "__main__":
    main()
