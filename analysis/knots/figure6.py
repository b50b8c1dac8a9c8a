"""The knot paper's figure 6: v₂ from the writhe matrix, and below it the full integral."""

import pandas as pd
from matplotlib.figure import Figure
from sklearn.model_selection import cross_val_score
from sklearn.tree import DecisionTreeClassifier

from analysis.knots.study import TITLES, Study, print_table
from simkit.parallel import map_in_threads
from simkit.report.probe_figure import draw_distributions
from simkit.topology.knots import identify_knots
from simkit.topology.v2 import v2_from_writhe, v2_integral

#: The paper gives no threshold. This one is halfway between its means.
MIDPOINT = 0.325
PLOTTED_SETS = ("T1", "T10", "geoknot", "published-all")
OTHER_SETS = ("published-iid", "T1-eight", "T10-eight", "geoknot-eight")


def get_v2_values(study: Study, name: str) -> pd.DataFrame:
    def compute_values() -> pd.DataFrame:
        curves, knots, _ = study.get_dataset(name)
        columns = {
            "knot": knots,
            "exact": [knot.v2 for knot in identify_knots(curves, study.threads)],
            "matrix": map_in_threads(v2_from_writhe, curves, study.threads),
            "integral": map_in_threads(
                lambda curve: v2_integral(curve).value, curves, study.threads
            ),
        }
        return pd.DataFrame(columns)

    return study.get_table(f"v2-{name}", compute_values)


def summarize_errors(rows: pd.DataFrame) -> dict[str, object]:
    pair = rows[rows["knot"].isin(["0_1", "3_1"])]
    knotted = pair["knot"] == "3_1"
    fitted = cross_val_score(DecisionTreeClassifier(max_depth=1), pair[["matrix"]], knotted)
    errors = rows["integral"] - rows["exact"]
    return {
        "curves": len(rows),
        **{
            f"matrix, {knot}": f"{column.mean():.2f} ± {column.std():.2f}"
            for knot, column in pair.groupby("knot")["matrix"]
        },
        "correct at the midpoint, %": round(
            100 * ((pair["matrix"] > MIDPOINT) == knotted).mean(), 2
        ),
        "by a cross-validated threshold, %": round(100 * fitted.mean(), 2)
        if not knotted.all()
        else None,
        "integral rounds correctly, %": f"{100 * (errors.abs() < 0.5).mean():.2f}",
        "rms error": f"{(errors**2).mean() ** 0.5:.3f}",
        "worst": f"{errors.abs().max():.2f}",
    }


def main() -> None:
    study = Study.from_command_line(__doc__)
    tables = {
        name: get_v2_values(study, name)
        for name in study.filter_available(*PLOTTED_SETS, *OTHER_SETS)
    }
    rows = {name: summarize_errors(table) for name, table in tables.items()}
    print_table("v₂ (the paper, on its GEOKNOT: −0.07 ± 0.21 and 0.72 ± 0.25, 98.3%)", rows)
    names = study.filter_available(*PLOTTED_SETS)
    figure = Figure(figsize=(3.3 * len(names), 5.5), layout="constrained")
    for name, column in zip(names, figure.subplots(2, len(names), sharex=True).T, strict=True):
        column[0].set_title(TITLES[name.removesuffix("-all")])
        for axes, kind in zip(column, ("matrix", "integral"), strict=True):
            draw_distributions(axes, tables[name][kind], tables[name]["knot"])
        column[0].axvline(MIDPOINT, color="black", linestyle=":", linewidth=1)
        column[1].set_xlabel("v₂")
    figure.axes[0].set_ylabel("from the writhe matrix")
    figure.axes[len(names)].set_ylabel("the full integral")
    figure.axes[0].legend(frameon=False)
    study.save_figure(figure, "figure6.png")


if __name__ == "__main__":
    main()
