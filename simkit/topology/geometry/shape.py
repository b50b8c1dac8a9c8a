"""The size and shape of chains, with equal masses on all beads."""

import numpy as np

from simkit.arrays import Floats, Ints
from simkit.frame import Frame
from simkit.jit import kernel
from simkit.topology.geometry.vectors import add, get_point, scale, set_point, subtract


def compute_centres(frame: Frame) -> Floats:
    """Compute each chain's centre of mass, shape (chains, 3), in the order of `chain_ids`."""
    return compute_gyration_tensors(frame.positions, frame.offsets)[0]


def compute_gyration_radii(frame: Frame) -> Floats:
    """Compute each chain's radius of gyration, in the order of `frame.chain_ids`."""
    return compute_chain_shapes(frame)["rg"]


def compute_chain_shapes(frame: Frame) -> dict[str, np.ndarray]:
    """Compute the columns `ring` (the id), `rg`, `asphericity` and the centre `x, y, z` by chain.

    With the gyration tensor S, Rg = √(tr S). The asphericity, or relative shape anisotropy κ², is
    (3/2) tr S² / (tr S)² − 1/2: 0 for a sphere, 1/4 for a circle, 1 for a rod.
    """
    centres, tensors = compute_gyration_tensors(frame.positions, frame.offsets)
    trace, squares = np.einsum("kii->k", tensors), np.einsum("kij,kij->k", tensors, tensors)
    ratio = np.divide(squares, trace**2, out=np.full_like(trace, 1 / 3), where=trace > 0)
    sizes = {"rg": np.sqrt(trace), "asphericity": 1.5 * ratio - 0.5}
    return {"ring": frame.chain_ids, **sizes, **dict(zip("xyz", centres.T, strict=True))}


@kernel
def compute_gyration_tensors(positions: Floats, offsets: Ints) -> tuple[Floats, Floats]:
    """Compute each chain's centre r_cm and gyration tensor S = ⟨(r − r_cm) ⊗ (r − r_cm)⟩."""
    centres, tensors = np.empty((len(offsets) - 1, 3)), np.empty((len(offsets) - 1, 3, 3))
    for chain in range(len(centres)):
        beads = positions[offsets[chain] : offsets[chain + 1]]
        total = x = y = z = (0.0, 0.0, 0.0)
        for k in range(len(beads)):
            total = add(total, get_point(beads, k))
        set_point(centres, chain, scale(total, 1 / len(beads)))
        for k in range(len(beads)):
            offset = subtract(get_point(beads, k), get_point(centres, chain))
            x = add(x, scale(offset, offset[0]))
            y = add(y, scale(offset, offset[1]))
            z = add(z, scale(offset, offset[2]))
        for axis, row in enumerate((x, y, z)):
            set_point(tensors[chain], axis, scale(row, 1 / len(beads)))
    return centres, tensors
