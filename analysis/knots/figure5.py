"""The knot paper's figure 5: predictions against writhe as GEOKNOT curves relax."""

from functools import cache

import pandas as pd
from matplotlib.figure import Figure

from analysis.knots.figure2 import draw_curve
from analysis.knots.study import SEEDS, TITLES, Study, format_percent, print_table
from simkit.ml.knots.isotopy import Isotopies, flip_rates, isotopies
from simkit.report.probe_figure import draw_paths
from simkit.report.style import PALETTE

PLOTTED_MODELS = (("knot-xyz", "T1"), ("knot-writhe", "T10"), ("contraction", "T1+T10"))
OTHER_MODELS = (("knot-writhe", "T1"), ("knot-writhe", "geoknot"), ("contraction", "geoknot"))
_PLOTTED_PATH_COUNT = 6


def main() -> None:
    study = Study.from_command_line(__doc__)

    @cache
    def get_paths(name: str) -> Isotopies:
        return isotopies(study.get_dataset(name).part("test")[0], threads=study.threads)

    def get_predictions(model: str, trained_on: str, name: str, seed: int) -> pd.DataFrame:
        def predict_knots() -> pd.DataFrame:
            fitted = study.get_model(model, trained_on, seed)
            if model != "contraction":
                return get_paths(name).test(fitted)
            table = study.get_contractions(f"isotopy-{name}", lambda: get_paths(name).shapes)
            return get_paths(name).add_predictions(fitted.predict_proba(table), fitted.classes_)

        return study.get_table(f"isotopy-{model}-{trained_on}-{seed}-on-{name}", predict_knots)

    for name in study.filter_available("geoknot", "published"):
        rows = {}
        for model, trained_on in (*PLOTTED_MODELS, *OTHER_MODELS):
            rates = [
                flip_rates(get_predictions(model, trained_on, name, seed)).iloc[-1]
                for seed in SEEDS
            ]
            rows[f"{model} trained on {trained_on}"] = (
                pd.DataFrame(rates).iloc[:, 2:].apply(format_percent)
            )
        print_table(
            f"The isotopy test on {rates[0]['curves']} curves of {TITLES[name]}, in %", rows
        )

    # As in the paper, the unknots shown are those that an MD-trained network misclassifies most.
    starts = get_predictions(*PLOTTED_MODELS[1], "geoknot", 0).query("frame == 0")
    misclassified = starts.query("knot == '0_1'").nsmallest(_PLOTTED_PATH_COUNT, "p_0_1")["curve"]
    selected = [*misclassified, *starts.query("knot == '3_1'")["curve"].head(_PLOTTED_PATH_COUNT)]
    figure = Figure(figsize=(13, 6.5), layout="constrained")
    top, bottom = figure.subfigures(2, height_ratios=(1, 2))
    example = study.get_dataset("geoknot").part("test")[0][selected[0]]
    shapes = isotopies([example], frames=6)
    for axes, shape, writhe in zip(
        top.subplots(1, 6), shapes.shapes, shapes.table["writhe"], strict=True
    ):
        draw_curve(axes, shape, PALETTE[0])
        axes.set_title(f"writhe {writhe:.1f}", fontsize="medium")
    for axes, (model, trained_on) in zip(
        bottom.subplots(1, len(PLOTTED_MODELS)), PLOTTED_MODELS, strict=True
    ):
        predictions = get_predictions(model, trained_on, "geoknot", 0)
        draw_paths(axes, predictions[predictions["curve"].isin(selected)])
        axes.set_title(f"{model}, trained on MD ({trained_on})")
    study.save_figure(figure, "figure5.png")


if __name__ == "__main__":
    main()
