from itertools import product

import numpy as np
import pandas as pd
import pytest

from simkit.observers.dynamics.network import find_network_clusters


def find_clusters(links, ring_count):
    """Return the tables by chain and by frame, for rows of (active, passive, *image)."""
    rows = np.array(links)
    frame = np.zeros(len(rows), np.int64)
    columns = find_network_clusters(
        np.arange(ring_count), 1, frame, rows[:, 1], rows[:, 0], rows[:, 2:]
    )
    return [pd.DataFrame(each) for each in columns]


def find_naive_cluster(links, start):
    """Traverse the graph, and record the axes along which a ring occurs at two images."""
    seen, stack, wraps = {start: np.zeros(3)}, [start], np.zeros(3, bool)
    while stack:
        ring = stack.pop()
        for (active, passive, *image), sign in product(links, (1, -1)):
            source, target = (passive, active)[::sign]
            if source == ring:
                position = seen[ring] + sign * np.array(image)
                stack += [target] * (target not in seen)
                wraps |= seen.setdefault(target, position) != position
    return [min(seen), *wraps.tolist()]


def test_clusters_match_a_naive_walk():
    rng, percolating = np.random.default_rng(1), 0
    for _ in range(25):
        images = rng.choice([-1, 0, 1], (12, 3), p=[0.04, 0.92, 0.04])
        links = np.c_[rng.integers(0, 14, (12, 2)), images].tolist()
        actual = find_clusters(links, 14)[0][
            ["cluster", "percolates_x", "percolates_y", "percolates_z"]
        ]
        assert actual.to_numpy().tolist() == [find_naive_cluster(links, ring) for ring in range(14)]
        percolating += actual.iloc[:, 1:].any(axis=None)
    assert 3 < percolating < 22


@pytest.mark.parametrize(
    ("closing", "largest_strong", "percolates", "directed"),
    [
        ([2, 0, -1, 0, 0], 3, False, False),
        ([2, 0, 0, 0, 0], 3, True, True),
        ([0, 2, 0, 0, 0], 1, True, False),
    ],
)
def test_percolation_requires_a_winding_cycle(closing, largest_strong, percolates, directed):
    (row,) = find_clusters([[0, 1, 1, 0, 0], [1, 2, 0, 0, 0], closing], 4)[1].itertuples()
    assert (row.clusters, row.largest_cluster, row.largest_strong) == (2, 3, largest_strong)
    assert (row.percolates, row.percolates_directed) == (percolates, directed)
