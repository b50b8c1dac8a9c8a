"""`simkit pairs`."""

from pathlib import Path
from typing import Annotated

import typer

from simkit.cli.analysis import Threads
from simkit.errors import SimkitError
from simkit.progress import show_progress

_MAX_SEPARATION_COUNT = 10_000


def register_commands(app: typer.Typer) -> None:
    app.command("pairs")(write_pairs)


def write_pairs(
    beads: Annotated[int, typer.Option(metavar="N", help="Beads in each ring.")],
    separation: Annotated[
        list[str],
        typer.Option(
            metavar="R0",
            help="The bias's r₀, in σ. Repeat it, or give FIRST:LAST:COUNT for an even spacing.",
        ),
    ],
    samples: Annotated[int, typer.Option(metavar="K", help="Pairs for each separation.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="OUT", help="A .npz file.")],
    seed: Annotated[int, typer.Option(metavar="S", help="Each seed gives another pool.")] = 0,
    stiffness: Annotated[float, typer.Option(metavar="K", help="K_bend, in kT.")] = 0.0,
    bias_k: Annotated[
        float, typer.Option(metavar="K", help="The bias is ½ K (r − r₀)², in kT.")
    ] = 2.5,
    pool_size: Annotated[
        int | None, typer.Option(metavar="M", help="Isolated rings. [default: 14 √(all pairs)]")
    ] = None,
    potential: Annotated[
        Path | None,
        typer.Option(metavar="OUT", help="A .csv or .parquet file for the pair potential."),
    ] = None,
    engine: Annotated[
        str, typer.Option(metavar="auto|lammps|openmm", help="For the pool's dynamics.")
    ] = "auto",
    threads: Threads = None,
) -> None:
    """Draw independent biased pairs of rings by insertion. The same command resumes."""
    from simkit.runs.pairs import sample_pairs
    from simkit.storage.outputs import TABLE, guard_outputs
    from simkit.storage.tables import write_table

    separations = [value for text in separation for value in _parse_separations(text)]
    with guard_outputs((potential, TABLE)), show_progress("percent", 100) as update_progress:
        result = sample_pairs(
            beads,
            separations,
            samples,
            stiffness=stiffness,
            bias_k=bias_k,
            pool_size=pool_size,
            seed=seed,
            engine=engine,
            threads=threads,
            output=output,
            progress=update_progress,
        )
        table = result.compute_potential()
        if potential:
            write_table(potential, table)
    print(
        f"{output}: {len(result):,} pairs of {beads}-bead rings at {len(separations)} "
        f"separation(s), from a pool of {result.settings['pool_size']:,} rings in "
        f"{len(result.group_ids):,} groups"
    )
    print("The pair potential in kT, from the acceptance rate at each distance in σ:")
    print(table.to_string(index=False, float_format="{:.4g}".format, na_rep="-"))


def _parse_separations(text: str) -> list[float]:
    """Parse one number, or FIRST:LAST:COUNT."""
    import numpy as np

    try:
        if ":" not in text:
            return [float(text)]
        first, last, count = text.split(":")
        if 2 <= int(count) <= _MAX_SEPARATION_COUNT:
            return np.linspace(float(first), float(last), int(count)).tolist()
    except ValueError:
        pass
    raise SimkitError(
        f"--separation takes a number, or FIRST:LAST:COUNT with a count from 2 to "
        f"{_MAX_SEPARATION_COUNT:,}, not {text!r}"
    )
