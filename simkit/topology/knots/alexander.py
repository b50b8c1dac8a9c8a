"""The exact Alexander polynomial of a Gauss code, by arithmetic modulo primes.

Arc j ends under crossing j, where the arcs obey x[j + 1] = tˢ x[j] + (1 − tˢ) x[over j], with s the
crossing's sign. A few seed arcs determine all others through these relations, so the Alexander
matrix reduces to the residual relations: about √n of them for n crossings.
"""

import math
from functools import cache

import numpy as np

from simkit.arrays import Ints
from simkit.jit import inline, kernel
from simkit.topology.knots.darts import OVER, POSITIVE

PRIME = 2**31 - 1
_SEED, _FORWARD, _BACKWARD, _RESIDUAL = range(4)


def compute_determinant(code: Ints) -> int:
    """Compute the knot determinant |Δ(−1)|."""
    primes = _select_primes(code)
    return abs(_combine_residues(evaluate_alexander(code, primes - 1, primes).tolist(), primes))


def compute_alexander_polynomial(code: Ints) -> tuple[int, ...]:
    """Compute the palindromic coefficients of Δ(t), with the sign for which Δ(1) = 1."""
    primes, points = _select_primes(code), np.arange(1, len(code) // 2 + 2)
    residues = [
        _interpolate_coefficients(
            evaluate_alexander(code, points, np.full_like(points, prime)), prime
        ).tolist()
        for prime in primes.tolist()
    ]
    coefficients = [
        _combine_residues(list(column), primes) for column in zip(*residues, strict=True)
    ]
    nonzero_powers = [power for power, coefficient in enumerate(coefficients) if coefficient]
    at_one = sum(coefficients)
    return tuple(
        at_one * coefficient
        for coefficient in coefficients[nonzero_powers[0] : nonzero_powers[-1] + 1]
    )


def _select_primes(code: Ints) -> Ints:
    """Select primes whose product exceeds twice the coefficient bound, which is 2ⁿ states."""
    return _find_largest_primes((len(code) // 2 + 1) // 30 + 1)


@cache
def _find_largest_primes(count: int) -> Ints:
    is_prime = np.ones(40 * count + 100, dtype=bool)  # Index k represents PRIME − k.
    for divisor in range(2, math.isqrt(PRIME) + 1) if count > 1 else ():
        is_prime[PRIME % divisor :: divisor] = False
    return PRIME - np.flatnonzero(is_prime)[:count]


def _combine_residues(residues: list[int], primes: Ints) -> int:
    """Return the integer nearest to zero with these residues (Chinese remainder theorem)."""
    value, modulus = 0, 1
    for residue, prime in zip(residues, primes.tolist(), strict=True):
        value += modulus * ((residue - value) * pow(modulus, -1, prime) % prime)
        modulus *= prime
    return value - modulus if 2 * value > modulus else value


@kernel
def evaluate_alexander(code: Ints, points: Ints, primes: Ints) -> Ints:
    """Evaluate one polynomial ±tᵏ Δ(t), of degree at most n, at each point modulo its prime."""
    over, positive, plan = _plan_elimination(code)
    arcs = len(over)
    size = max(len(plan) - arcs - 1, 0)
    # Each arc in terms of the seeds. The first seed is set to zero and the last relation dropped.
    arc, matrix = np.empty((arcs, size), np.int64), np.empty((size + 1, size), np.int64)
    values = np.empty(len(points), np.int64)
    for k in range(len(points)):
        t, prime = points[k], primes[k]
        inverse = _invert_modulo(t, prime)
        seeds = rows = 0
        pivots = 1
        for step in plan:
            j, kind = step >> 2, step & 3
            if kind == _SEED:
                for column in range(size):
                    arc[j, column] = column + 1 == seeds
                seeds += 1
                continue
            source, target = ((j + 1) % arcs, j) if kind == _BACKWARD else (j, (j + 1) % arcs)
            has_positive_power = positive[j] != (kind == _BACKWARD)
            weight = t if has_positive_power else inverse
            if not has_positive_power:  # Clears the 1 / t from the relation.
                pivots = pivots * t % prime
            for column in range(size):
                above = arc[over[j], column]
                below = (weight * (arc[source, column] - above + prime) + above) % prime
                if kind == _RESIDUAL:
                    matrix[rows, column] = (below - arc[target, column]) % prime
                else:
                    arc[target, column] = below
            rows += kind == _RESIDUAL
        values[k] = pivots * _compute_modular_determinant(matrix, size, prime) % prime
    return values


@kernel
def _plan_elimination(code: Ints) -> tuple[Ints, Ints, Ints]:
    """Return each crossing's upper arc and sign, and the steps `4j + kind` that solve all arcs."""
    arcs = len(code) // 2
    over, positive = np.empty(arcs, np.int64), np.empty(arcs, np.int64)
    number, under_index = np.empty(arcs, np.int64), np.empty(arcs, np.int64)
    j = 0
    for index in range(len(code)):
        if not code[index] & OVER:
            number[code[index] >> 2], under_index[j] = j, index
            positive[j] = code[index] & POSITIVE != 0
            j += 1
    j = 0
    for entry in code:
        if entry & OVER:
            over[number[entry >> 2]] = j % arcs
        else:
            j += 1

    known, used = np.full(arcs, 0, np.int64), np.full(arcs, 0, np.int64)
    plan, queue = np.empty(2 * arcs, np.int64), np.empty(3 * arcs, np.int64)
    steps = head = tail = oldest_blocked = known_count = 0
    while head < tail or known_count < arcs:
        if head < tail:
            j = queue[head]
            head += 1
            after = (j + 1) % arcs
            if used[j] or not known[over[j]] or not (known[j] or known[after]):
                continue
            kind = _BACKWARD if not known[j] else _RESIDUAL if known[after] else _FORWARD
            new, used[j] = j if kind == _BACKWARD else after, 1
        else:
            # Seeding at the oldest blocked relation keeps the solved region compact.
            while oldest_blocked < tail and known[over[queue[oldest_blocked]]]:
                oldest_blocked += 1
            j = new = over[queue[oldest_blocked]] if tail else 0
            kind = _SEED
        plan[steps] = 4 * j + kind
        steps += 1
        if kind != _RESIDUAL:
            known[new] = 1
            known_count += 1
            start = under_index[(new - 1) % arcs]
            for offset in range((under_index[new] - start - 1) % len(code) + 2):
                queue[tail] = number[code[(start + offset) % len(code)] >> 2]
                tail += 1
    return over, positive, plan[:steps]


@kernel
def _invert_modulo(value: int, prime: int) -> int:
    """Compute the inverse of `value` modulo `prime` by the extended Euclidean algorithm."""
    remainder, factor, next_remainder, next_factor = prime, 0, value, 1
    while next_remainder:
        quotient = remainder // next_remainder
        remainder, next_remainder = next_remainder, remainder - quotient * next_remainder
        factor, next_factor = next_factor, factor - quotient * next_factor
    return factor % prime


@inline
def _compute_modular_determinant(matrix: Ints, size: int, prime: int) -> int:
    """Compute the determinant of the first `size` rows by in-place Gaussian elimination."""
    result = 1
    for k in range(size):
        pivot = k
        while matrix[pivot, k] == 0:
            pivot += 1
            if pivot == size:
                return 0
        if pivot != k:
            for column in range(k, size):
                matrix[k, column] = matrix[pivot, column] + matrix[k, column]
                matrix[k, column] %= prime
        result = result * matrix[k, k] % prime
        inverse = _invert_modulo(matrix[k, k], prime)
        for row in range(k + 1, size):
            if matrix[row, k]:
                factor = prime - matrix[row, k] * inverse % prime
                for column in range(k + 1, size):
                    matrix[row, column] = (matrix[row, column] + factor * matrix[k, column]) % prime
    return result


@kernel
def _interpolate_coefficients(values: Ints, prime: int) -> Ints:
    """Compute the coefficients of the polynomial with `values` at 1, 2, 3, … (Newton's form)."""
    count = len(values)
    for order in range(1, count):
        inverse = _invert_modulo(order, prime)
        for k in range(count - 1, order - 1, -1):
            values[k] = (values[k] - values[k - 1]) * inverse % prime
    for node in range(count - 1, 0, -1):
        for k in range(node - 1, count - 1):
            values[k] = (values[k] - node * values[k + 1]) % prime
    return values
