"""The knot paper's figure 3: the distributions of writhe, ACN and long-range entanglement."""

from matplotlib.figure import Figure

from analysis.knots.study import TITLES, Study
from simkit.report.probe_figure import draw_distributions
from simkit.topology.functionals import functionals

AXIS_LABELS = {"writhe": "writhe", "acn": "ACN", "entanglement": "long-range entanglement"}


def main() -> None:
    study = Study.from_command_line(__doc__)
    names = study.filter_available()
    figure = Figure(figsize=(3.3 * len(names), 7.5), layout="constrained")
    for name, column in zip(names, figure.subplots(len(AXIS_LABELS), len(names)).T, strict=True):
        data = study.get_dataset(name)
        values = functionals(data.samples, AXIS_LABELS, threads=study.threads)
        print(f"\n{TITLES[name]}\n{values.groupby(data.labels).agg(['mean', 'std']).round(1)}")
        column[0].set_title(TITLES[name])
        for axes, (functional, label) in zip(column, AXIS_LABELS.items(), strict=True):
            draw_distributions(axes, values[functional], data.labels)
            axes.set_xlabel(label)
    figure.axes[0].legend(frameon=False)
    study.save_figure(figure, "figure3.png")


if __name__ == "__main__":
    main()
