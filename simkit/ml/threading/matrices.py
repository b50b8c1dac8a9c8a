"""The writhe matrices of a batch of pairs, without a Python call for each pair."""

import numpy as np

from simkit.arrays import Floats, Ints
from simkit.jit import kernel
from simkit.ml.threading.pairs import Pairs
from simkit.parallel import map_in_threads, resolve_thread_count
from simkit.topology.gauss.sums import choose_length_unit, pack_components, sum_segment_pairs
from simkit.topology.geometry.vectors import get_point


def compute_writhe_matrices(pairs: Pairs, threads: int | None = None) -> Floats:
    """Compute ω for pairs of rings of equal lengths, shape (pairs, N₁, N₂), in single precision."""
    matrices = np.empty((len(pairs), *pairs.lengths[0]), np.float32)
    geometry = pairs.positions, pairs.offsets, pairs.members, pairs.separations
    tasks = np.array_split(np.arange(len(pairs)), resolve_thread_count(threads))
    map_in_threads(lambda indices: _fill_matrices(*geometry, indices, matrices), tasks, threads)
    return matrices


@kernel
def _fill_matrices(
    positions: Floats,
    offsets: Ints,
    members: Ints,
    separations: Floats,
    indices: Ints,
    matrices: Floats,
) -> None:
    rows, columns = np.zeros(matrices.shape[1], np.float32), np.zeros(matrices.shape[2], np.float32)
    origin = (0.0, 0.0, 0.0)
    for pair in indices:
        a = positions[offsets[members[pair, 0]] : offsets[members[pair, 0] + 1]].astype(np.float64)
        b = positions[offsets[members[pair, 1]] : offsets[members[pair, 1] + 1]].astype(np.float64)
        unit = choose_length_unit(a)
        packed_a = pack_components(a, True, origin, origin, unit, rows)
        packed_b = pack_components(b, True, get_point(separations, pair), origin, unit, rows)
        sum_segment_pairs(packed_a, packed_b, 0, rows, columns, matrices[pair], False)
