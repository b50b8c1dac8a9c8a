"""The Kaplan-Meier estimate of how long events last."""

from collections.abc import Sequence

import numpy as np

from simkit.arrays import Bools, Floats, Ints
from simkit.observers.averaging.estimates import Estimate
from simkit.observers.dynamics.lags import BLOCK_COUNT, round_significant

# Lifetimes are rounded to this many digits of the frame interval, which bounds their number.
_LIFETIME_DIGITS = 4


class LifetimeCounts:
    """The number of deaths and of censored events, by class, lifetime and block of birth."""

    def __init__(self, interval: float) -> None:
        self._interval = interval
        # A complex key sorts by its real part, the lifetime, and holds the rest in the other.
        self._keys, self._counts = np.empty(0, np.complex128), np.empty(0)

    def add_events(
        self, lifetimes: Floats, classes: Ints, blocks: Ints, is_censored: Bools
    ) -> None:
        """Count events whose birth was seen."""
        rounded = round_significant(lifetimes / self._interval, _LIFETIME_DIGITS)
        codes = (classes * 2 + is_censored) * BLOCK_COUNT + blocks
        keys = np.concatenate([self._keys, rounded + 1j * codes])
        self._keys, inverse = np.unique(keys, return_inverse=True)
        self._counts = np.bincount(inverse, np.concatenate([self._counts, np.ones(len(codes))]))

    def get_counts(self, class_index: int) -> tuple[Floats, Ints, Ints, Floats]:
        """Return one class's lifetimes, censoring flags, blocks and the count of each."""
        codes, blocks = np.divmod(self._keys.imag.astype(np.int64), BLOCK_COUNT)
        rows = codes // 2 == class_index
        lifetimes = round_significant(self._keys.real[rows] * self._interval, 12)
        return lifetimes, codes[rows] % 2, blocks[rows], self._counts[rows]


def estimate_survival(
    replicas: Sequence[LifetimeCounts], class_index: int
) -> dict[str, np.ndarray]:
    """Estimate the fraction of new events that outlive each lifetime.

    S(t) = Π (1 − D / N) over the lifetimes up to t, with D deaths among N events at risk. A unit (a
    replica, or else a block of births) with d deaths among n events contributes
    −S Σ (d − n D / N) / (N − D) to the error, so events need not be independent.
    """
    parts = [replica.get_counts(class_index) for replica in replicas]
    lifetimes, is_censored, units, weights = map(np.concatenate, zip(*parts, strict=True))
    if len(parts) > 1:
        units = np.repeat(np.arange(len(parts)), [len(part[0]) for part in parts])
    lifetimes, columns = np.unique(lifetimes, return_inverse=True)
    counts = np.zeros((2, units.max(initial=0) + 1, len(lifetimes)))
    np.add.at(counts, (is_censored, units, columns), weights)
    unit_deaths, unit_at_risk = counts[0], counts.sum(axis=0)[:, ::-1].cumsum(axis=1)[:, ::-1]
    deaths, at_risk = unit_deaths.sum(axis=0), unit_at_risk.sum(axis=0)
    survival = np.cumprod(1 - deaths / at_risk)
    terms = (unit_deaths - unit_at_risk * deaths / at_risk) / np.maximum(at_risk - deaths, 1)
    unit_count = np.full(len(lifetimes), np.count_nonzero(counts.any(axis=(0, 2))))
    estimate = Estimate(survival, -survival * terms.cumsum(axis=1), unit_count, len(parts) > 1)
    return {
        "lifetime": lifetimes,
        "survival": survival,
        "error": estimate.error,
        "at_risk": at_risk.astype(np.int64),
        "deaths": deaths.astype(np.int64),
        "censored": counts[1].sum(axis=0).astype(np.int64),
    }
