"""Starting conformations that are unknotted and unlinked by construction."""

import math

import numpy as np

from simkit.arrays import Floats
from simkit.frame import Box, Frame
from simkit.systems.model import BOND_LENGTH

# The distance between neighbouring chains, in σ, well beyond the range of the repulsion.
GAP = 2.0


def make_circle(beads: int) -> Floats:
    """Make a regular polygon of shape (beads, 3) in the xy plane, centred on the origin."""
    angles = 2 * np.pi * np.arange(beads) / beads
    radius = BOND_LENGTH / (2 * math.sin(math.pi / beads))
    return radius * np.stack([np.cos(angles), np.sin(angles), np.zeros(beads)], axis=1)


def make_arc(beads: int) -> Floats:
    """Make an open chain along a circle, so that it needs no more space than a ring."""
    return make_circle(beads + 3)[:beads]


def make_cubic_box(edge: float) -> Box:
    """Make a periodic cube that is centred on the origin."""
    return Box(edge, origin=-edge / 2)


def make_grid(counts: tuple[int, int, int]) -> Floats:
    """Make the points, shape (N, 3), of a grid with unit spacing that starts at the origin."""
    return np.indices(counts, dtype=np.float64).reshape(3, -1).T


def compute_cube_side(sites: int) -> int:
    """Compute the side of the smallest cubic grid that has at least `sites` points."""
    return math.ceil(sites ** (1 / 3) - 1e-9)


def arrange_on_cubic_lattice(
    rings: list[Floats], linear: list[Floats], density: float, rng: np.random.Generator
) -> Frame:
    """Put each chain, randomly rotated, in its own cell of a box no denser than `density`."""
    from scipy.spatial.transform import Rotation

    chains = rings + linear
    side = compute_cube_side(len(chains))
    width = 2 * max(float(np.linalg.norm(chain, axis=1).max()) for chain in chains)
    edge = max(side * (width + GAP), (sum(map(len, chains)) / density) ** (1 / 3))
    sites = edge * ((rng.permutation(make_grid((side, side, side))) + 0.5) / side - 0.5)
    rotations = Rotation.random(len(chains), rng).as_matrix()
    placed = [chain @ rotations[index] + sites[index] for index, chain in enumerate(chains)]
    return Frame(placed[: len(rings)], make_cubic_box(edge), linear=placed[len(rings) :])


def stack_circles(rings: int, beads: int) -> Frame:
    """Stack parallel circles in columns, far enough apart to collapse without touching."""
    ring = make_circle(beads)
    pitch = 2 * ring[0, 0] + GAP
    globule_width = 1.5 * beads ** (1 / 3) + GAP
    columns = 1
    while math.ceil(rings / columns**2) * globule_width > columns * pitch:
        columns += 1
    counts = (columns, columns, math.ceil(rings / columns**2))
    edge = columns * pitch
    sites = edge * ((make_grid(counts)[:rings] + 0.5) / counts - 0.5)
    return Frame(ring + sites[:, None], make_cubic_box(edge))


def insert_bead(polygon: Floats) -> Floats:
    """Insert a bead outside an outermost edge of a lattice polygon, which keeps its knot."""
    midpoints = (polygon + np.roll(polygon, -1, axis=0)) / 2
    # Of the two edges at an outermost vertex, one at least lies in the outermost plane.
    edge = int(np.argmax(midpoints[:, 0]))
    return np.insert(polygon, edge + 1, midpoints[edge] + [math.sqrt(3) / 2, 0, 0], axis=0)
