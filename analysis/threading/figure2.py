"""The threading paper's figure 2: held-out pairs."""

import numpy as np
from matplotlib.figure import Figure

from analysis.threading.panels import STYLES, draw_binned, draw_confusion, save_figure
from analysis.threading.study import HELD_OUT, MODELS, ThreadingStudy
from simkit.ml.threading.dataset import read_dataset
from simkit.ml.threading.pairs import Pairs
from simkit.ml.threading.sites import compute_windings

PAPER = {"cnn2d": (0.95, 0.01), "cnn1d": (0.98, 0.01), "rnn-landscape": None, "threadnet": None}


def draw_example(axes: list, pairs: Pairs) -> None:
    """Draw the active ring's landscape and running sum, for a depth of about 20 bonds."""
    index = int(np.abs(pairs.columns["depth_b"] - 20).argmin())
    pair = pairs[index]
    length = pair.lengths[0, 1]
    sides = pair.sides[pair.beads][-length:]
    curves = pair.landscape(0)[1], compute_windings(pair).values[-length:]
    for panel, curve, label in zip(axes, curves, ("landscape $w_2$", "running sum"), strict=True):
        panel.plot(curve, color=STYLES["cnn1d"]["color"])
        for bond in np.flatnonzero(sides != np.roll(sides, -1)):
            panel.axvline(bond + 0.5, color="black", linestyle=":")
        panel.set(xlabel="active bond (dotted: piercings)", ylabel=label)


def main() -> None:
    study = ThreadingStudy.from_command_line(__doc__)
    pairs = read_dataset(study.ensure_dataset(HELD_OUT))
    study.print_scores("held-out pairs", [HELD_OUT])

    figure = Figure(figsize=(13, 7.5), layout="constrained")
    axes = figure.subplot_mosaic([["w", "sum", "accuracy", "accuracy"], list(PAPER)])
    draw_example([axes["w"], axes["sum"]], pairs)
    for model in MODELS:
        rows = study.read_predictions(model, [HELD_OUT])
        correct = rows["predicted"] == rows["threaded"]
        draw_binned(axes["accuracy"], model, rows, "distance", np.arange(0, 30, 2), correct)
        accuracy = correct.groupby(rows["distance"] // 2).mean()
        print(f"{model}: min accuracy {accuracy.min():.3f} at {2 * accuracy.idxmin() + 1:.0f} σ")
    axes["accuracy"].set(xlabel="distance between centres (σ)", ylabel="accuracy")
    axes["accuracy"].legend(frameon=False)
    for model, paper in PAPER.items():
        draw_confusion(
            axes[model], STYLES[model]["label"], study.compute_scores(model, [HELD_OUT]), paper
        )
    save_figure(study, figure, "figure2.png")


if __name__ == "__main__":
    main()
