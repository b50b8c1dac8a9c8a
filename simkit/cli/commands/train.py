"""`simkit train`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from simkit.cli.analysis import Threads
from simkit.ml.registry import MODELS, get_data_kind, model_class

DataSets = Annotated[list[Path], typer.Argument(metavar="DATASET...", help="Labelled data sets.")]
Device = Annotated[str, typer.Option(metavar="NAME", help="cpu, cuda, cuda:1, mps or auto.")]


def register_commands(app: typer.Typer) -> None:
    app.command("train")(train_model)


def train_model(
    datasets: DataSets,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT", help="A .safetensors file.")
    ],
    model: Annotated[str, typer.Option(metavar="NAME", help=", ".join(MODELS))] = "threadnet",
    epochs: Annotated[
        int | None, typer.Option(metavar="N", help="The maximum number of epochs.")
    ] = None,
    patience: Annotated[
        int | None, typer.Option(metavar="N", help="Stop after N epochs with no lower loss.")
    ] = None,
    batch_size: Annotated[int | None, typer.Option(metavar="N", help="Samples per step.")] = None,
    learning_rate: Annotated[float | None, typer.Option(metavar="X", help="Adam's rate.")] = None,
    seed: Annotated[int, typer.Option(metavar="S", help="For the weights and batches.")] = 0,
    device: Device = "cpu",
    threads: Threads = None,
) -> None:
    """Train a classifier on the train part of data sets. The same command resumes."""
    estimator = model_class(model)
    from simkit.ml.weights import guard_weights_files
    from simkit.storage.workspace import open_workspace

    options = {
        "epochs": epochs,
        "patience": patience,
        "batch_size": batch_size,
        "learning_rate": learning_rate,
    }
    classifier = estimator(seed=seed, device=device, threads=threads)
    classifier.set_params(**{name: value for name, value in options.items() if value is not None})
    with (
        guard_weights_files(output, list_dataset_files(datasets)),
        open_workspace(output, "train") as workspace,
    ):
        data = get_data_kind(model).read_dataset(datasets)
        checkpoint = workspace.get_path("checkpoint.safetensors")
        classifier.fit(*data.part("train"), data.part("validation"), checkpoint=checkpoint)
        classifier.save(output, data=[path.name for path in datasets])
    training = classifier.training_
    print(
        f"{model}: {training['samples']:,} samples; epoch {training['best_epoch']} of "
        f"{len(training['losses'])} was best, with validation loss {min(training['losses']):.4f}"
    )
    print(f"wrote {output} and {output.with_suffix('.json').name}")


def list_dataset_files(datasets: Sequence[str | Path]) -> list[str]:
    """List the paths that `datasets` may refer to; an entry is FILE or LABEL=FILE."""
    return [name for text in map(str, datasets) for name in (text, text.partition("=")[2]) if name]
