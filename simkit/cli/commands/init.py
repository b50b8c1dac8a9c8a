"""`simkit init`."""

import tomllib
from importlib import resources
from pathlib import Path
from typing import Annotated

import typer

from simkit.errors import SimkitError
from simkit.storage.outputs import OutputKind, check_not_in_record, guard_outputs, write_output

_DECKS = "decks"


def register_commands(app: typer.Typer) -> None:
    app.command("init")(copy_example)


def copy_example(
    name: Annotated[
        str,
        typer.Argument(
            metavar="NAME",
            help="quickstart; pair, solution, melt, melt_lattice, knot, blend or data, each also "
            "as NAME_short, which takes seconds; campaign, or the papers' campaign_pairs, "
            "_solutions, _melts or _knots; or decks, for the LAMMPS inputs.",
        ),
    ] = "quickstart",
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="OUT", help="[default: NAME.toml, or lammps_inputs]"
        ),
    ] = None,
) -> None:
    """Write a starter configuration, or a copy of the LAMMPS decks."""
    if name == _DECKS:
        output = output or Path("lammps_inputs")
        decks = Path(str(resources.files("lammps_inputs")))
        files = [file for file in decks.rglob("*") if file.suffix in (".lmp", ".data")]
        copies = {output / file.relative_to(decks): file for file in files}
    else:
        output = output or Path(f"{Path(name).stem}.toml")
        copies = _list_example_files(name.removesuffix(".toml"), output)
    kinds = {copy: _create_copy_kind(source) for copy, source in copies.items()}
    for copy in copies:
        check_not_in_record(copy)
        copy.parent.mkdir(parents=True, exist_ok=True)
    with guard_outputs(*kinds.items()):
        for copy, source in copies.items():
            with write_output(copy, kinds[copy]) as temporary_path:
                temporary_path.write_bytes(source.read_bytes())
    print(f"wrote {output}")


def _create_copy_kind(source: Path) -> OutputKind:
    """Create the kind of output that replaces only an identical copy of `source`."""
    contents = source.read_bytes()
    return OutputKind(f"copy of simkit's {source.name}", (), lambda p: p.read_bytes() == contents)


def _list_example_files(name: str, output: Path) -> dict[Path, Path]:
    """Map each path to write to its source: the example, and any data file that it names."""
    examples = Path(str(resources.files("simkit"))) / "examples"
    sources = {file.stem: file for file in sorted(examples.glob("*.toml"))}
    if name not in sources:
        raise SimkitError(
            f"there is no example {name!r}; there are {', '.join([*sources, _DECKS])}"
        )
    data = tomllib.loads(sources[name].read_text("utf-8")).get("system", {}).get("file")
    return {output: sources[name]} | ({output.parent / data: examples / data} if data else {})
