"""Chains with their primitive paths and kinks, in files for OVITO and ParaView."""

from pathlib import Path

import numpy as np

from simkit.frame import Frame
from simkit.io.export import PATH_FILE_KINDS, extract_chains, write_labelled_points, write_vtk_lines
from simkit.io.lammps_write import write_data
from simkit.topology.primitive_paths import find_primitive_paths


def export_primitive_paths(
    directory: str | Path, frame: Frame, number: int = 0, chain: int | None = None
) -> list[Path]:
    """Write a frame's whole chains, their primitive paths and the kinks.

    Args:
        directory: An existing directory.
        frame: The frame to write.
        number: The number in the file names.
        chain: The id of one chain. Only its kinks are then written, and only that chain and its
            partners, each at the periodic image that is in contact.

    Returns:
        The paths of the files.

    Raises:
        SimkitError: If the frame has no chain with the id `chain`, two chains touch, or a file
            cannot be written.
    """
    result = find_primitive_paths(frame)
    kinks, offsets = result.kinks, np.cumsum([0, *map(len, result.paths)])
    positions = result.nodes[["x", "y", "z"]].to_numpy()
    tight = Frame.from_arrays(positions, offsets, frame.chain_ids, frame.ring_count, frame.box)
    if chain is not None:
        rows = [[chain, 0, 0, 0], *result.list_partners(chain)]
        frame, tight = extract_chains(frame, rows), extract_chains(tight, rows)
        kinks = kinks[kinks["chain"] == chain]
    files = [Path(directory, name.replace(".", f".{number}.")) for name in PATH_FILE_KINDS]
    data_file, chains_file, paths_file, kinks_file = files
    write_data(data_file, frame, wrap=False)
    write_vtk_lines(chains_file, frame, "chain")
    write_vtk_lines(paths_file, tight, "chain")
    labels = {name: kinks[name].to_numpy() for name in ("chain", "partner")}
    points = kinks[["x", "y", "z"]].to_numpy()
    write_labelled_points(kinks_file, PATH_FILE_KINDS["kinks.xyz"], points, labels)
    return files
