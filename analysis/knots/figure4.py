"""The knot paper's figure 4: the saliency of each probe to networks trained on MD."""

import pandas as pd
from matplotlib.figure import Figure

from analysis.knots.study import SEEDS, TITLES, Study
from simkit.ml.knots.baseline_models import TABLE_1
from simkit.report.style import PALETTE
from simkit.topology.functionals import functionals


def main() -> None:
    study = Study.from_command_line(__doc__)
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    for name, axes in zip(("T1", "T10"), figure.subplots(1, 2, sharex=True), strict=True):
        values = functionals(
            study.get_dataset(name).part("test")[0], TABLE_1, threads=study.threads
        )
        by_seed = [
            study.get_model("knot-probes", name, seed).compute_saliency(values) for seed in SEEDS
        ]
        fractions = pd.DataFrame(by_seed, columns=TABLE_1).agg(["mean", "std"])
        print(f"\n{TITLES[name]}\n{fractions.round(2).to_string()}")
        axes.barh(TABLE_1, fractions.loc["mean"], xerr=fractions.loc["std"], color=PALETTE[0])
        axes.set(title=TITLES[name], xlabel="fraction of the saliency")
        axes.invert_yaxis()
    study.save_figure(figure, "figure4.png")


if __name__ == "__main__":
    main()
