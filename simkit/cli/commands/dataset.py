"""`simkit dataset`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from simkit.cli.analysis import InputOptions, add_analysis_options
from simkit.errors import SimkitError

if TYPE_CHECKING:
    from simkit.observers.analysis import FrameSelection


def register_commands(app: typer.Typer) -> None:
    app.command("dataset")(add_analysis_options(make_dataset))


def make_dataset(
    inputs: InputOptions,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="OUT", help="A .npz file.")],
    split: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="replica: each file, pool group or (with --knots) block of time is in one part. "
            "paper: single samples at random.",
        ),
    ] = "replica",
    seed: Annotated[int, typer.Option(metavar="S", help="For the split.")] = 42,
    test: Annotated[
        float | None,
        typer.Option(metavar="X", help="The test fraction. [default: 0.21; 0.15 with --knots]"),
    ] = None,
    knots: Annotated[bool, typer.Option("--knots", help="Label single rings by knot.")] = False,
    keep_pose: Annotated[
        bool, typer.Option("--keep-pose", help="With --knots: do not centre, rotate or renumber.")
    ] = False,
) -> None:
    """Label pairs of rings by their minimal surfaces, or rings by their knots, for classifiers."""
    if keep_pose and not knots:
        raise SimkitError("--keep-pose applies only with --knots")
    options: dict[str, Any] = {"split": split, "seed": seed, "threads": inputs.threads}
    if test is not None:
        options["test"] = test
    if knots:
        _write_knot_dataset(inputs.selection, output, options | {"keep_pose": keep_pose})
    else:
        _write_pair_dataset(inputs.selection, output, options)


def _write_knot_dataset(selection: "FrameSelection", output: Path, options: dict[str, Any]) -> None:
    from simkit.geoknot.knot_set import CURVE_SET_FORMAT
    from simkit.ml.knots.labelling import make_knot_dataset
    from simkit.storage.outputs import guard_outputs
    from simkit.storage.workspace import open_workspace

    inputs = [*selection.files, selection.top]
    with (
        guard_outputs((output, CURVE_SET_FORMAT.output_kind), inputs=inputs),
        open_workspace(output, "knot dataset") as workspace,
    ):
        data = make_knot_dataset(selection.read(), workspace=workspace, **options)
        data.save(output)
    print(f"{len(data.table):,} curves, each labelled by its exact invariants")
    print(data.summarize_parts().to_string(index=False))


def _write_pair_dataset(selection: "FrameSelection", output: Path, options: dict[str, Any]) -> None:
    from simkit.ml.threading.dataset import PAIR_SET_FORMAT, write_dataset
    from simkit.ml.threading.labelling import make_pair_dataset
    from simkit.storage.outputs import guard_outputs
    from simkit.storage.pair_samples import is_pair_samples_file
    from simkit.storage.workspace import open_workspace

    sample_files = [file for file in selection.files if is_pair_samples_file(file)]
    other_files = [file for file in selection.files if file not in sample_files]
    inputs = [*selection.files, selection.top]
    with (
        guard_outputs((output, PAIR_SET_FORMAT.output_kind), inputs=inputs),
        open_workspace(output, "dataset") as workspace,
    ):
        pairs = make_pair_dataset(
            replace(selection, files=other_files).read() if other_files else (),
            sample_files=sample_files,
            sample_rows=selection.frames,
            workspace=workspace,
            **options,
        )
        write_dataset(output, pairs)
    table = pairs.table
    print(f"{len(pairs):,} pairs of rings, {table['threaded'].sum():,} of them threaded")
    column, unit = ("pool_group", "pool group") if "pool_group" in table else ("file", "file")
    for part, rows in table.groupby("part", observed=True):
        threaded, count = rows["threaded"].sum(), rows[column].nunique()
        print(f"  {part}: {len(rows):,} pairs, {threaded:,} threaded, from {count:,} {unit}(s)")
