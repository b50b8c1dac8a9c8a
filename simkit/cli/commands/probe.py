"""`simkit probe` and `simkit isotopy`."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from simkit.cli.analysis import Threads
from simkit.cli.commands.train import Device, list_dataset_files
from simkit.errors import SimkitError
from simkit.extras import require_extra

if TYPE_CHECKING:
    import pandas as pd

Sources = Annotated[
    list[str],
    typer.Argument(
        metavar="DATASET...",
        help="A labelled .npz file, LABEL=FILE, or any file of rings, labelled by their knots.",
    ),
]
Beads = Annotated[int | None, typer.Option(metavar="N", help="Rings are N consecutive points.")]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="OUT", help="A .csv or .parquet file.")
]


def register_commands(app: typer.Typer) -> None:
    app.command("probe")(probe_datasets)
    app.command("isotopy")(run_isotopy_test)


def probe_datasets(
    datasets: Sources,
    beads: Beads = None,
    functional: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE.py:NAME", help="Also probe your function of an (N, 3) array."),
    ] = None,
    shuffles: Annotated[
        int, typer.Option(metavar="N", help="Shuffles of the labels, as a baseline.")
    ] = 10,
    networks: Annotated[bool, typer.Option(help="Train the networks for τ and saliency.")] = True,
    plot: Annotated[
        Path | None,
        typer.Option(
            metavar="OUT.png", help="The distributions. [default: named as OUT, or probe.png]"
        ),
    ] = None,
    output: Output = None,
    values: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Also write each curve's functionals.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="S", help="For shuffles and networks.")] = 0,
    device: Device = "cpu",
    threads: Threads = None,
) -> None:
    """Find out whether labelled curves can be classified by a leak or a geometric shortcut."""
    require_extra("ml") if networks else require_extra("ml", "sklearn")
    from simkit.ml.knots.dataset import read_labelled_groups
    from simkit.ml.knots.probe import probe
    from simkit.observers.function import load_function
    from simkit.report.probe_figure import draw_probe
    from simkit.storage.tables import write_table

    plot = plot or Path(output or "probe").with_suffix(".png")
    with _guard_results(datasets, plot, output, values):
        custom = {text.rpartition(":")[2]: load_function(text) for text in functional or ()}
        if len(custom) < len(set(functional or ())):
            raise SimkitError(f"two of the functionals {functional} have the same name: rename one")
        data, groups = read_labelled_groups(datasets, beads, threads)
        result = probe(
            *data,
            groups=groups,
            own=custom,
            shuffles=shuffles,
            networks=networks,
            seed=seed,
            device=device,
            threads=threads,
        )
        class_counts = result.values.groupby(result.labels).size().items()
        print(", ".join(f"{count:,} curves of {label}" for label, count in class_counts))
        _print_table("Mutual information with the label, in nats", result.information)
        if result.networks is not None:
            _print_table("The 4 × 320 network on the test part", result.networks)
        _print_table("Cross-validated accuracy from pose-free geometry", result.geometry)
        _print_table("Cross-validated accuracy from the pose alone", result.leaks)
        print(f"held-out curves with a copy in the training part: {result.duplicates:,}")
        print(f"\n{result.verdict}")
        if output:
            write_table(output, result.information)
        if values:
            write_table(values, result.values.assign(label=result.labels, part=data.parts))
        draw_probe(result, plot)
        print(f"the distributions are drawn in {plot}")


def run_isotopy_test(
    datasets: Sources,
    weights: Annotated[Path, typer.Option(metavar="FILE", help="From simkit train.")],
    beads: Beads = None,
    part: Annotated[
        str, typer.Option(metavar="NAME", help="train, validation, test or all.")
    ] = "test",
    curves: Annotated[
        int, typer.Option(metavar="N", min=1, help="The maximum number of curves.")
    ] = 100,
    frames: Annotated[int, typer.Option(metavar="N", help="Shapes along each path.")] = 20,
    plot: Annotated[
        Path | None, typer.Option(metavar="OUT.png", help="Draw the predictions against writhe.")
    ] = None,
    output: Output = None,
    device: Device = "cpu",
    threads: Threads = None,
) -> None:
    """Relax curves without changing their knots, and count the predictions that flip."""
    import numpy as np

    from simkit.ml.knots.dataset import read_labelled
    from simkit.ml.knots.isotopy import flip_rates, isotopies
    from simkit.ml.knots.scores import warn_about_unknown_labels
    from simkit.ml.registry import MODELS, load_model
    from simkit.report.probe_figure import draw_isotopy
    from simkit.storage.tables import write_table

    with _guard_results(datasets, plot, output):
        model = load_model(weights, device=device, threads=threads)
        if MODELS[model.name].data != "knots":
            raise SimkitError(f"{weights} holds {model.name}, which does not classify knots")
        samples = read_labelled(datasets, beads, threads).part(part)[0]
        indices = np.linspace(0, len(samples) - 1, min(curves, len(samples))).astype(np.int64)
        predictions = isotopies(samples[indices], frames, threads).test(model)
        warn_about_unknown_labels(predictions["knot"], model.classes_.astype(str))
        print(f"{len(indices):,} curves relaxed; each kept its knot in all {frames} frames")
        _print_table(f"The predictions of {model.name}", flip_rates(predictions))
        if output:
            write_table(output, predictions)
        if plot:
            draw_isotopy(predictions, plot)


def _guard_results(
    datasets: list[str], plot: Path | None, *tables: Path | None
) -> AbstractContextManager[None]:
    from simkit.report.style import FIGURE
    from simkit.storage.outputs import TABLE, guard_outputs

    inputs = list_dataset_files(datasets)
    return guard_outputs(*((table, TABLE) for table in tables), (plot, FIGURE), inputs=inputs)


def _print_table(title: str, table: "pd.DataFrame") -> None:
    text = table.to_string(index=False, float_format="{:.3f}".format, na_rep="-")
    print(f"\n{title}:\n{text}")
