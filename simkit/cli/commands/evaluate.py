"""`simkit evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from simkit.cli.analysis import Threads
from simkit.cli.commands.train import DataSets, Device, list_dataset_files
from simkit.ml.registry import get_data_kind, load_model


def register_commands(app: typer.Typer) -> None:
    app.command("evaluate")(evaluate_model)


def evaluate_model(
    datasets: DataSets,
    weights: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="From simkit train. [default: the shipped model]"),
    ] = None,
    part: Annotated[
        str, typer.Option(metavar="NAME", help="train, validation, test or all.")
    ] = "test",
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="OUT", help="A .csv or .parquet file.")
    ] = None,
    device: Device = "cpu",
    threads: Threads = None,
) -> None:
    """Score a trained classifier on data sets."""
    from simkit.storage.outputs import TABLE, guard_outputs
    from simkit.storage.tables import write_table

    with guard_outputs((output, TABLE), inputs=list_dataset_files(datasets)):
        model = load_model(weights, device=device, threads=threads)
        kind = get_data_kind(model.name)
        samples, labels = kind.read_dataset(datasets).part(part)
        scores = kind.score_model(model, samples, labels)
        if output:
            write_table(output, scores)
    print(f"{model.name} on {len(samples):,} samples ({part}):")
    print(scores.to_string(index=False, float_format="{:.4f}".format, na_rep="-"))
