"""Self-avoiding lattice polygons of a given knot type and length."""

import numpy as np

from simkit.arrays import Floats, Ints
from simkit.errors import SimkitError
from simkit.lattice.walk import CRITICAL_FUGACITY, Walker, WalkSchedule
from simkit.seeds import create_generator
from simkit.topology.knots import braid_word, identify_knot

MAX_EDGES = 100_000
# No shorter lattice polygon is knotted (Diao 1993).
_MIN_KNOT_EDGES = 24
_MAX_ANNEALING_CYCLES = 1_500
_MAX_TRACE_EDGES = 20_000


def sample_lattice_knot(name: str, chirality: str, edges: int, seed: int = 0) -> Ints:
    """Sample a self-avoiding polygon on Z³ with the given knot, as an (edges, 3) array.

    `name` is a prime or a sum such as "3_1#4_1". `chirality` is "+" or "right", "-" or "left", or
    one sign per factor, as in "+#-".
    """
    return resize_polygon(build_braided_knot(name, chirality), edges, create_generator(seed), name)


def build_braided_knot(name: str, chirality: str) -> Ints:
    """Build the knot as a closed braid on the lattice. The braid word determines its length."""
    return build_braid_closure(braid_word(name, chirality))


def build_braid_closure(word: list[int]) -> Ints:
    """Build the closure of a braid word as a lattice polygon.

    Strands rise along z at x = 0, 1, ..., cross through y = ±1, and return along y = 2.
    """
    if not word:
        return np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])
    corners: list[tuple[int, int, int]] = []
    x, top = 0, 2 * len(word)
    while x or not corners:
        corners += [(x, 2, top), (x, 2, -1), (x, 0, -1)]
        for level, generator in enumerate(word):
            if x in (abs(generator) - 1, abs(generator)):
                other, z = 2 * abs(generator) - 1 - x, 2 * level
                y = -1 if (other > x) == (generator > 0) else 1
                corners += [
                    (x, 0, z),
                    (x, y, z),
                    (other, y, z),
                    (other, y, z + 1),
                    (other, 0, z + 1),
                ]
                x = other
        corners.append((x, 0, top))
    return _connect_corners(np.array(corners))


def snap_to_lattice(curve: Floats) -> Ints:
    """Convert `curve` to a lattice polygon with the same knot.

    The curve is traced at increasing resolution until the trace has the curve's invariants. A curve
    that is already a lattice polygon keeps its shape.
    """
    knot = identify_knot(curve)
    bonds = np.linalg.norm(curve - np.roll(curve, 1, axis=0), axis=1)
    scaled = np.roll(curve - curve[0], 1 - bonds.argmax(), axis=0) / bonds.mean()
    for resolution in np.geomspace(1, max(_MAX_TRACE_EDGES / len(curve), 1), 30):
        corners = np.rint(resolution * scaled).astype(np.int64)
        # Start in the middle of a bond: at a sharp corner the path's end would intersect its start.
        midpoint_index = np.abs(corners[1] - corners[0]).sum() // 2
        polygon = _erase_loops(np.roll(_connect_corners(corners), -midpoint_index, axis=0))
        if len(polygon) >= 4 and identify_knot(polygon) == knot:
            return polygon
    raise SimkitError(
        f"the start polygon's strands are too close to be traced with {_MAX_TRACE_EDGES:,} "
        f"lattice edges; it is the knot {knot.name}"
    )


def _connect_corners(corners: Ints) -> Ints:
    """Build the closed lattice path that follows the straight segments between `corners`."""
    steps = []
    for segment in np.roll(corners, -1, axis=0) - corners:
        axes = np.repeat(np.arange(3), np.abs(segment))
        times = np.concatenate([(np.arange(count) + 0.5) / count for count in np.abs(segment)])
        steps.append(np.diag(np.sign(segment))[axes[np.argsort(times, kind="stable")]])
    return np.roll(np.concatenate(steps).cumsum(axis=0), 1, axis=0) + corners[0]


def _erase_loops(path: Ints) -> Ints:
    kept: dict[tuple[int, ...], None] = {}
    for site in map(tuple, path.tolist()):
        while site in kept:
            kept.popitem()
        kept[site] = None
    return np.array(list(kept)).reshape(-1, 3)


def shrink_polygon(vertices: Ints, target_edges: int, rng: np.random.Generator) -> Ints:
    """Shorten a polygon to at most `target_edges`, or as far as possible, keeping its knot.

    The search anneals: it alternates slight growth and pivots with a decreasing fugacity.
    """
    walker, best = Walker(vertices, rng), vertices
    for _ in range(_MAX_ANNEALING_CYCLES):
        if len(best) <= target_edges:
            break
        length = walker.edges
        for fugacity in (0.15, 0.1, 0.0):
            walker.run(WalkSchedule(4, 20 * length, 10, max(target_edges, 4), length + 8, fugacity))
        if walker.edges < len(best):
            best = walker.vertices
        max_edges = len(best) + 2 * int(rng.integers(2, len(best) // 4 + 3))
        walker.run(WalkSchedule(8, 10 * length, 10, len(best), max_edges, 0.3))
    return best


def resize_polygon(vertices: Ints, edges: int, rng: np.random.Generator, name: str) -> Ints:
    """Sample a polygon with the knot of `vertices` and exactly `edges` edges."""
    if edges % 2 or not 4 <= edges <= MAX_EDGES:
        raise SimkitError(
            f"a lattice polygon has an even number of edges from 4 to {MAX_EDGES:,}, not {edges}"
        )
    if edges < _MIN_KNOT_EDGES and identify_knot(vertices).factors:
        raise SimkitError(
            f"{edges} edges are too few for {name}: a lattice knot needs at least {_MIN_KNOT_EDGES}"
        )
    walker = Walker(shrink_polygon(vertices, edges, rng), rng)
    if walker.edges > edges:
        raise SimkitError(
            f"{edges} edges are too few for {name}: the shortest polygon found has {walker.edges}"
        )
    while walker.edges < edges:
        # Pivots between the growth phases let the polygon expand as it lengthens.
        length = walker.edges
        next_length = min(edges, length + 2 * (1 + length // 10))
        walker.run(WalkSchedule(20, length // 4, 10, length, next_length, 1.0))
    decorrelate_walker(walker, 10)
    return walker.vertices


def decorrelate_walker(walker: Walker, return_count: int) -> None:
    """Run without bias until `return_count` runs have ended at the initial length.

    Counting runs of equal duration keeps all polygons of that length equally likely. Stopping at
    the first move that restores the length would not.
    """
    edges = walker.edges
    schedule = WalkSchedule(5, min(edges, 1000), 10, edges, edges + 6, 0.75 * CRITICAL_FUGACITY)
    while return_count:
        walker.run(schedule)
        return_count -= walker.edges == edges
