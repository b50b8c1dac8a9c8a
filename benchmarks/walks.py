"""Seeded random walks as benchmark inputs. Unlike those of a melt, the rings are linked."""

from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

import simkit
from simkit.io.lammps_write import write_data, write_rows


def generate_random_frames(
    rings: list[int], linear: list[int], density: float, stiffness: int, frame_count: int
) -> list[simkit.Frame]:
    """Generate frames in which each chain has a new random pose, so no result can be reused.

    `rings` and `linear` list the chain lengths. `stiffness` is the smoothing length in bonds.
    """
    rng = np.random.default_rng(len(rings))
    side = (sum(rings + linear) / density) ** (1 / 3)

    def generate_walk(beads: int) -> np.ndarray:
        steps = gaussian_filter1d(
            rng.normal(size=(beads, 3)), stiffness + 1e-3, axis=0, mode="wrap"
        )
        steps /= np.linalg.norm(steps, axis=1, keepdims=True)
        return (steps - steps.mean(axis=0)).cumsum(axis=0)

    def randomize_poses(chains: list[np.ndarray]) -> list[np.ndarray]:
        rotations = Rotation.from_quat(rng.normal(size=(len(chains) + 1, 4))).as_matrix()
        return [
            c @ rotation + rng.uniform(0, side, 3)
            for c, rotation in zip(chains, rotations, strict=False)
        ]

    closed, unclosed = [generate_walk(n) for n in rings], [generate_walk(2 * n)[:n] for n in linear]
    return [
        simkit.Frame(randomize_poses(closed), side, linear=randomize_poses(unclosed))
        for _ in range(frame_count)
    ]


def write_system(name: str, frames: list[simkit.Frame]) -> None:
    """Write `name`.data, and `name`.dump with LAMMPS's default precision."""
    write_data(f"{name}.data", frames[0])
    with Path(f"{name}.dump").open("wb") as file:
        for step, frame in enumerate(frames):
            positions, images = frame.box.wrap(frame.positions)
            header = (
                f"ITEM: TIMESTEP\n{step}\nITEM: NUMBER OF ATOMS\n{len(positions)}\n"
                "ITEM: BOX BOUNDS pp pp pp\n"
                + "".join(f"0 {length}\n" for length in frame.box.lengths)
                + "ITEM: ATOMS id x y z ix iy iz\n"
            )
            file.write(header.encode())
            write_rows(file, np.arange(1, len(positions) + 1), *positions.round(4).T, *images.T)
