"""The threading paper's figure 3: models trained on isolated pairs, tested on solutions."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from analysis.threading.panels import STYLES, draw_confusion, draw_recall, draw_seeds, save_figure
from analysis.threading.study import MODELS, ThreadingStudy, format_mean

PAPER = {"cnn2d": (0.73, np.nan), "cnn1d": (0.91, 0.0), "rnn-landscape": None, "threadnet": None}


def main() -> None:
    study = ThreadingStudy.from_command_line(__doc__)
    study.print_scores("solutions, all densities together", study.solutions)

    figure = Figure(figsize=(13, 7.5), layout="constrained")
    axes = figure.subplot_mosaic([list(PAPER), ["f1", "f1", "recall", "recall"]])
    for model, paper in PAPER.items():
        scores = study.compute_scores(model, study.solutions)
        draw_confusion(axes[model], STYLES[model]["label"], scores, paper)
    table = {
        "threaded": [study.compute_scores("rule", [s])["positives"][0] for s in study.solutions]
    }
    for model in MODELS:
        f1 = pd.DataFrame(
            [study.compute_scores(model, [system])["f1"] for system in study.solutions]
        )
        table[model] = [format_mean(seeds) for _, seeds in f1.iterrows()]
        draw_seeds(axes["f1"], model, study.scale.densities, f1)
        draw_recall(axes["recall"], model, study.read_predictions(model, study.solutions))
    print(f"\nF1 by density\n{pd.DataFrame(table, study.scale.densities).T.to_string()}")
    axes["f1"].set(xlabel="density (beads per σ³)", ylabel="F1", ylim=(0, 1.03))
    figure.legend(*axes["f1"].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    save_figure(study, figure, "figure3.png")


if __name__ == "__main__":
    main()
