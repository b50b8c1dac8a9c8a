"""The command `simkit export`."""

from pathlib import Path
from typing import Annotated

import typer

from simkit.cli.analysis import InputOptions, add_analysis_options
from simkit.errors import SimkitError


def register_commands(app: typer.Typer) -> None:
    app.command("export")(add_analysis_options(export_frames))


def export_frames(
    inputs: InputOptions,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="A directory for the files.")
    ],
    ring: Annotated[
        int | None, typer.Option(metavar="ID", help="Only this ring and the chains that thread it.")
    ] = None,
    paths: Annotated[
        bool, typer.Option("--paths", help="Write primitive paths and kinks, not surfaces.")
    ] = False,
    chain: Annotated[
        int | None, typer.Option(metavar="ID", help="As --paths, for this chain and its partners.")
    ] = None,
) -> None:
    """Write chains with their surfaces or primitive paths for OVITO and ParaView."""
    from simkit.io.export import check_series_replaced, export_frame
    from simkit.io.path_export import export_primitive_paths
    from simkit.storage.outputs import guard_output_directory

    exports_paths = paths or chain is not None
    if exports_paths and ring is not None:
        raise SimkitError("--ring selects a surface; select a primitive path with --chain")
    selection = inputs.selection
    is_single_file = len(selection.files) == 1

    def list_numbers() -> range:
        frames = selection.frames or slice(None)
        ranges = [selection.load_file(file).resolve_indices(frames) for file in selection.files]
        return ranges[0] if is_single_file else range(sum(map(len, ranges)))

    with guard_output_directory(output, inputs=[*selection.files, selection.top]):
        stale_paths = set(check_series_replaced(output, list_numbers))
        for count, (_, index, frame) in enumerate(selection.read()):
            number = index if is_single_file else count
            if exports_paths:
                files = export_primitive_paths(output, frame, number, chain)
            else:
                files = export_frame(output, frame, number, ring, inputs.threads)
            # Removed after the first success: an interrupted export then leaves no mixed series.
            for path in stale_paths.difference(files):
                path.unlink()
            stale_paths.clear()
    names = ", ".join(path.name for path in files)
    print(f"wrote {names} to {output}" + (f", and {count} earlier frames" if count else ""))
