"""The directions of Z³ and the random number generator, shared by single polygons and melts."""

import numpy as np

from simkit.arrays import Ints
from simkit.jit import hot_inline

# Direction d runs along the axis d // 2, and d ^ 1 is its opposite.
STEPS = np.array([[1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0], [0, 0, 1], [0, 0, -1]])


@hot_inline
def draw_bits(stream: Ints) -> np.uint64:
    """Draw 64 bits from SplitMix64 (Steele, Lea and Flood), whose state is `stream[0]`."""
    bits = stream[0] + np.uint64(0x9E3779B97F4A7C15)
    stream[0] = bits
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@hot_inline
def draw_integer(stream: Ints, count: int) -> int:
    return int(np.int64(((draw_bits(stream) >> np.uint64(32)) * np.uint64(count)) >> 32))


@hot_inline
def draw_uniform(stream: Ints) -> float:
    return float(np.int64(draw_bits(stream) >> np.uint64(11))) * 2.0**-53


def create_stream(rng: np.random.Generator) -> Ints:
    return rng.integers(2**64, size=1, dtype=np.uint64)
