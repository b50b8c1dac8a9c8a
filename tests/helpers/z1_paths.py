"""The shortest paths that Z1+ writes."""

from pathlib import Path

import numpy as np


def read_z1_paths(path):
    """Read each chain's path length and kink count from a file of Z1+ paths."""
    lines = iter(Path(path).read_text().splitlines())
    chain_count, _ = int(next(lines)), next(lines)
    paths = [
        np.array([next(lines).split()[:5] for _ in range(int(next(lines)))], float)
        for _ in range(chain_count)
    ]
    lengths = [np.linalg.norm(np.diff(nodes[:, :3], axis=0), axis=1).sum() for nodes in paths]
    return np.array(lengths), np.array([nodes[:, 4].sum() for nodes in paths])
