"""ThreadNet's calibration, and the accuracy of its direction and depth."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from analysis.threading.panels import STYLES, draw_binned, save_figure
from analysis.threading.study import HELD_OUT, THREADNET_MODELS, ThreadingStudy, format_mean
from simkit.ml.threading import THRESHOLD
from simkit.ml.threading.scores import compute_fraction

_PROBABILITIES = [0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1]


def split_directions(rows: pd.DataFrame) -> pd.DataFrame:
    """Return a row for directions direction of directions pair."""
    halves = [
        rows[["seed", label, depth, f"predicted.{label}", f"predicted.{depth}"]].set_axis(
            ["seed", "active", "depth", "probability", "estimate"], axis=1
        )
        for label, depth in (("a_threads_b", "depth_a"), ("b_threads_a", "depth_b"))
    ]
    return pd.concat(halves, ignore_index=True)


def score_details(rows: pd.DataFrame) -> dict[str, float]:
    directions = split_directions(rows)
    predicted = directions["probability"] >= THRESHOLD
    true_positives = directions[directions["active"] & predicted].dropna()
    error = (true_positives["estimate"] - true_positives["depth"]).abs()
    one_way = rows[rows["a_threads_b"] != rows["b_threads_a"]]
    is_a_likelier = one_way["predicted.a_threads_b"] > one_way["predicted.b_threads_a"]
    bins = pd.cut(directions["probability"], _PROBABILITIES, labels=False, include_lowest=True)
    excess = (directions["probability"] - directions["active"]).groupby(bins).sum()
    return {
        "recall": compute_fraction(predicted[directions["active"]]),
        "precision": compute_fraction(directions["active"][predicted]),
        "recall_3": compute_fraction(predicted[directions["depth"] >= 3]),
        "direction_accuracy": compute_fraction(is_a_likelier == one_way["a_threads_b"]),
        "median_depth_error": error.median(),
        "depth_within_2": compute_fraction(error <= 2),
        "calibration_error": excess.abs().sum() / len(directions),
        "expected_over_true": directions["probability"].sum() / directions["active"].sum(),
    }


def main() -> None:
    study = ThreadingStudy.from_command_line(__doc__)
    groups = {"pairs": [HELD_OUT], "solutions": study.solutions, "melts": study.melts}
    for model in THREADNET_MODELS:
        table = {}
        for name, systems in groups.items():
            seeds = [
                score_details(rows)
                for _, rows in study.read_predictions(model, systems).groupby("seed")
            ]
            table[name] = pd.DataFrame(seeds).apply(format_mean)
        print(f"\n{model}, by direction\n{pd.DataFrame(table).to_string()}")

    figure = Figure(figsize=(10, 4.6), layout="constrained")
    calibration, depth = figure.subplots(1, 2)
    calibration.plot([0, 1], [0, 1], color="grey", linewidth=0.8)
    for model in THREADNET_MODELS:
        directions = split_directions(study.read_predictions(model, study.melts))
        draw_binned(
            calibration, model, directions, "probability", _PROBABILITIES, directions["active"]
        )
    calibration.set(xlabel="predicted probability", ylabel="threaded fraction", title="Test melts")
    calibration.legend(frameon=False)
    directions = split_directions(study.read_predictions("threadnet", study.melts)).query(
        "seed == 0"
    )
    true_positives = directions[directions["active"] & (directions["probability"] >= THRESHOLD)]
    colour = STYLES["threadnet"]["color"]
    depth.loglog(
        true_positives["depth"],
        true_positives["estimate"],
        ".",
        color=colour,
        markersize=2,
        alpha=0.5,
    )
    depth.plot(*np.tile([0.1, true_positives["depth"].max()], (2, 1)), color="grey", linewidth=0.8)
    depth.set(xlabel="depth (bonds)", ylabel="estimate", xlim=(0.1, None), ylim=(0.1, None))
    save_figure(study, figure, "model_card.png")


if __name__ == "__main__":
    main()
