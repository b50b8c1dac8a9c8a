"""The Vassiliev invariants v2 and v3 of a Gauss code, by Polyak and Viro's arrow formulas."""

import numpy as np

from simkit.arrays import Ints
from simkit.jit import kernel
from simkit.topology.knots.darts import OVER, POSITIVE


@kernel
def compute_vassiliev_invariants(code: Ints) -> tuple[int, int]:
    """Compute (v2, v3), which are (1, 1) for the right-handed trefoil.

    Each crossing is an arrow from its upper passage to its lower one. Weighted by the product of
    signs, v2 is the number of pairs in the order O₁ U₂ U₁ O₂ from the start. v3 is the number of
    triples O₁ U₂ O₃ U₁ O₂ U₃ around the circle, plus half the number of triples O₁ U₂ O₃ U₁ U₃ O₂.
    """
    length = len(code)
    partner, first_seen = np.empty(length, np.int64), np.full(length // 2, -1, np.int64)
    for position in range(length):
        other = first_seen[code[position] >> 2]
        first_seen[code[position] >> 2] = position
        if other >= 0:
            partner[position], partner[other] = other, position
    # Prefix sums (a Fenwick tree) over the far ends of the arrows 2 visited so far.
    sums = np.empty(length + 1, np.int64)
    v2 = six_v3 = 0
    for tail in range(length):
        if not code[tail] & OVER:
            continue
        span = (partner[tail] - tail) % length
        for index in range(length - span + 1):
            sums[index] = 0
        sign_sum = triples = 0
        for step in range(1, span):
            position = (tail + step) % length
            far_end = (partner[position] - tail) % length - span
            if far_end < 0:
                continue
            sign = (code[position] & POSITIVE) - 1
            if code[position] & OVER:
                interleaved = 0
                while far_end > 0:
                    interleaved += sums[far_end]
                    far_end &= far_end - 1
                # A triple of the first kind is found from each of its three arrows.
                triples += sign * (2 * interleaved + 3 * (sign_sum - interleaved))
            else:
                sign_sum += sign
                if tail < partner[tail] < partner[position]:
                    v2 += sign * ((code[tail] & POSITIVE) - 1)
                while far_end <= length - span:
                    sums[far_end] += sign
                    far_end += far_end & -far_end
        six_v3 += triples * ((code[tail] & POSITIVE) - 1)
    return v2, six_v3 // 6
