"""`simkit geoknot`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from simkit.cli.analysis import Threads
from simkit.errors import SimkitError
from simkit.progress import show_progress

if TYPE_CHECKING:
    from simkit.arrays import Floats
    from simkit.geoknot import Feature, KnotSet


def register_commands(app: typer.Typer) -> None:
    app.command("geoknot")(sample_knots)


def sample_knots(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT.npz", help="The curves and their labels.")
    ],
    knots: Annotated[
        list[str] | None,
        typer.Option(
            "--knot", metavar="NAME", help="A class, as 5_2 or 3_1#4_1. [default: 0_1 and 3_1]"
        ),
    ] = None,
    starts: Annotated[
        list[Path] | None,
        typer.Option("--start", metavar="FILE", help="A class with the knot of this one ring."),
    ] = None,
    beads: Annotated[int, typer.Option(metavar="N", help="Beads in each curve.")] = 100,
    samples: Annotated[int, typer.Option(metavar="N", help="Curves of each class.")] = 1000,
    seed: Annotated[int, typer.Option(metavar="S", help="The same seed gives the same set.")] = 0,
    chirality: Annotated[
        str, typer.Option(metavar="both|+|-", help="The chirality; also right or left.")
    ] = "both",
    bias: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME[=LOW:HIGH[:BINS]]",
            help="Spread evenly over writhe, acn, entanglement, rg or FILE.py:FUNCTION; up to "
            "three. [default: writhe and acn]",
        ),
    ] = None,
    unbiased: Annotated[bool, typer.Option("--unbiased", help="Bias no feature.")] = False,
    edges: Annotated[
        int | None,
        typer.Option(metavar="N", help="The lattice polygons' length. [default: 3 a bead]"),
    ] = None,
    budget: Annotated[
        int, typer.Option(metavar="SWEEPS", help="The limit for one curve to reach its bin.")
    ] = 1200,
    plot: Annotated[
        Path | None, typer.Option(metavar="OUT.png", help="Also draw the bins' coverage.")
    ] = None,
    csv: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write the published CSV layout.")
    ] = None,
    threads: Threads = None,
) -> None:
    """Sample knots matched in writhe, size and entanglement. The same command again resumes."""
    from simkit.geoknot import sampler
    from simkit.geoknot.knot_set import CURVE_SET_FORMAT, get_csv_path
    from simkit.report.style import FIGURE
    from simkit.storage.outputs import TABLE, check_output, guard_output_directory, guard_outputs
    from simkit.topology.knots import identify_knot

    if output.suffix != ".npz":
        raise SimkitError(f"the output must end in .npz, not {output.name}: --csv writes text")
    if unbiased and bias:
        raise SimkitError("--unbiased and --bias exclude each other")
    features = [_parse_feature(text) for text in bias or ()] or sampler.DEFAULT_BIAS
    checkpoint = output.with_name(f"{output.name}.unfinished")
    with (
        guard_output_directory(csv, inputs=starts or ()),
        guard_outputs((output, CURVE_SET_FORMAT.output_kind), (plot, FIGURE)),
    ):
        classes: list[Any] = [*(knots or ()), *map(_read_start_ring, starts or ())]
        classes = classes or list(sampler.DEFAULT_KNOTS)
        if csv:
            for knot in classes:
                name = knot if isinstance(knot, str) else identify_knot(knot).name
                check_output(get_csv_path(csv, name), TABLE)
        with show_progress("curves of each knot", samples) as update_progress:
            curves = sampler.geoknot(
                classes,
                beads,
                samples,
                seed=seed,
                chirality=chirality,
                bias=() if unbiased else features,
                edges=edges,
                budget=budget,
                threads=threads,
                checkpoint=checkpoint,
                progress=update_progress,
            )
        curves.save(output)
        checkpoint.unlink(missing_ok=True)
        _print_summary(curves, output)
        if plot:
            from simkit.report.coverage_figure import draw_coverage

            draw_coverage(curves, plot)
        if csv:
            curves.export_csv(csv)


def _parse_feature(text: str) -> "Feature":
    from simkit.geoknot import Feature
    from simkit.observers.function import load_function

    name = text.partition("=")[0].strip()
    return Feature.from_string(text, load_function(name) if ".py:" in name else None)


def _read_start_ring(path: Path) -> "Floats":
    from simkit.io import load

    frames = load(path)
    if len(frames) != 1 or len(frames[0].rings) != 1:
        raise SimkitError(
            f"--start needs one frame with one ring, but {path} has {len(frames)} frame(s), the "
            f"first with {len(frames[0].rings)} ring(s)"
        )
    return frames[0].rings[0]


def _print_summary(curves: "KnotSet", output: Path) -> None:
    settings = curves.settings
    names = ", ".join(settings["knots"])
    print(f"{output}: {settings['samples']} curves of {settings['beads']} beads each of {names}")
    for feature, values in zip(settings["bias"], curves.features.T, strict=True):
        print(f"{feature['name']}: {values.min():.4g} to {values.max():.4g}")
    if settings["bias"]:
        print(f"{(curves.coverage > 0).sum()} of {curves.coverage.size} bins covered")
