"""Independent random streams, derived from one seed."""

import numpy as np

from simkit.errors import SimkitError


def derive_seed(seed: int, *labels: int) -> int:
    """Derive a 63-bit seed that is independent of those for any other `seed` or `labels`."""
    return int(_create_sequence(seed, labels).generate_state(1, np.uint64)[0]) >> 1


def create_generator(seed: int, *labels: int) -> np.random.Generator:
    """Create a generator that is independent of those for any other `seed` or `labels`."""
    return np.random.default_rng(_create_sequence(seed, labels))


def _create_sequence(seed: int, labels: tuple[int, ...]) -> np.random.SeedSequence:
    if seed < 0:
        raise SimkitError(f"`seed=` must be 0 or more, not {seed}")
    return np.random.SeedSequence(seed, spawn_key=labels)
