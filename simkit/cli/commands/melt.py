"""`simkit melt`."""

from pathlib import Path
from typing import Annotated

import typer

from simkit.cli.analysis import Threads
from simkit.progress import show_progress


def register_commands(app: typer.Typer) -> None:
    app.command("melt")(build_melt)


def build_melt(
    rings: Annotated[int, typer.Option(metavar="M", help="The number of rings.")],
    beads: Annotated[int, typer.Option(metavar="N", help="Beads in each ring.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT.data", help="A LAMMPS data file.")
    ],
    seed: Annotated[int, typer.Option(metavar="S", help="Each seed gives another melt.")] = 0,
    density: Annotated[float, typer.Option(metavar="ρ", help="Beads per σ³.")] = 0.85,
    stiffness: Annotated[float, typer.Option(metavar="K", help="K_bend, in kT.")] = 1.5,
    linear: Annotated[int, typer.Option(metavar="M", help="Linear chains, for a blend.")] = 0,
    linear_beads: Annotated[
        int | None, typer.Option(metavar="N", help="Beads in each of those. [default: --beads]")
    ] = None,
    sweeps: Annotated[
        int | None, typer.Option(metavar="N", help="Lattice sweeps. [default: enough for N]")
    ] = None,
    relax: Annotated[
        float, typer.Option(metavar="TIME", help="Dynamics after the lattice, in τ; 0 for none.")
    ] = 40.0,
    engine: Annotated[
        str, typer.Option(metavar="auto|lammps|openmm", help="For the dynamics.")
    ] = "auto",
    threads: Threads = None,
) -> None:
    """Build an equilibrated melt of unknotted, unlinked rings. The same command again resumes."""
    import numpy as np

    from simkit.engines.mpi import is_follower
    from simkit.runs.melt import equilibrated_melt

    with show_progress("percent", 100) as update:
        result = equilibrated_melt(
            rings,
            beads,
            linear=linear,
            linear_beads=linear_beads,
            density=density,
            stiffness=stiffness,
            seed=seed,
            sweeps=sweeps,
            relax_time=relax,
            engine=engine,
            threads=threads,
            output=output,
            progress=update,
        )
    if is_follower():
        return
    frame = result.frame
    for kind, chains in (("rings", frame.rings), ("linear chains", frame.linear)):
        if chains:
            size = np.var(chains, axis=1).sum(axis=1).mean()
            print(f"{output}: {len(chains)} {kind} of {len(chains[0])} beads, mean Rg² {size:.1f}")
    print(f"Rg² changed by {result.drift:+.1%} between the lattice run's last two quarters")
