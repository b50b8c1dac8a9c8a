"""The periodic box of a frame as a table row, from which chains are followed across boundaries."""

import numpy as np

from simkit.arrays import Floats
from simkit.frame import Frame
from simkit.topology.geometry.shape import compute_centres

XYZ = ["x", "y", "z"]
EDGE_COLUMNS = [edge + axis for edge in "abc" for axis in XYZ]
PERIODIC_COLUMNS = [f"periodic_{edge}" for edge in "abc"]
#: The table in which a run records its box, at the observed steps at which the box is tilted.
TILTED_BOX_TABLE = "tilted_box"
_COLUMNS = [*XYZ, *EDGE_COLUMNS, *PERIODIC_COLUMNS, "wrapped", "continuous"]
# Engines wrap only at some steps, so wrapped points extend a little beyond half a period.
_MAX_WRAPPED_OFFSET = 0.55


def is_box_tilted(frame: Frame) -> bool:
    """Return whether the frame has a box that is not orthogonal."""
    return frame.box is not None and bool(frame.box.vectors[~np.eye(3, dtype=bool)].any())


def make_box_row(frame: Frame) -> dict[str, Floats]:
    """Describe the box in one row, or in none if the frame has no box.

    The columns are the centre `x, y, z`, the edge vectors `ax` to `cz`, `periodic_a` to
    `periodic_c`, and two flags. `continuous` is `Frame.is_continuous`; where that is None, it is 1
    if the chains span more than the box and NaN otherwise. `wrapped` tells whether the chains lie
    in the box and are not known to be continuous.
    """
    box = frame.box
    if box is None:
        return dict.fromkeys(_COLUMNS, np.empty(0))
    centre = box.origin + box.vectors.sum(axis=0) / 2
    continuous, wrapped = frame.is_continuous, not frame.is_continuous
    if continuous is None and len(frame.chain_ids):
        # Engines wrap beads or whole chains. DCD and XTC do not say if the box is centred on zero.
        fractions = [
            box.make_fractional(points - reference) * box.periodic
            for points in (frame.positions[frame.offsets[:-1]], compute_centres(frame))
            for reference in (centre, 0.0)
        ]
        wrapped = any(np.abs(each).max() <= _MAX_WRAPPED_OFFSET for each in fractions)
        if all(np.ptp(each, axis=0).max() > 2 * _MAX_WRAPPED_OFFSET for each in fractions):
            continuous = True
    row = np.array([[*centre, *box.vectors.flat, *box.periodic, wrapped, continuous]], np.float64)
    return dict(zip(_COLUMNS, row.T, strict=True))
