"""Selection among each target's candidates, so that the classes agree in the unbiased measures.

Each candidate is embedded as a vector of functions of its measures. The selection minimises the
distance between the classes' mean vectors, which is their maximum mean discrepancy (Gretton et al.
2012). It does so for the whole set, and also within regions of the biased features, since a
difference can change sign across the bins.
"""

from collections.abc import Mapping

import numpy as np
from scipy.special import ndtri

from simkit.arrays import Floats, Ints
from simkit.geoknot.shape_measures import (
    LocalFilters,
    compute_rouse_spectra,
    compute_shape_measures,
    measure_curves,
)
from simkit.jit import kernel
from simkit.topology.functionals import Functional, functionals

_PASS_COUNT = 4
_PRIMARY_MODE_COUNT = 4
# Each partition divides the targets into about this many regions of equal size.
_REGION_COUNTS = (9, 25)
_MIN_TARGETS_PER_REGION = 4
# Whitening amplifies no combination of standardised columns by more than 1 / √ of this.
_VARIANCE_FLOOR = 0.01
# A linear model finds any difference of the means, even between nearly collinear measures such as
# Rg and the sum of distances. The means therefore get more weight, and a lower floor.
_LINEAR_WEIGHT, _LINEAR_VARIANCE_FLOOR = 2.5, 1e-6


def measure_candidates(
    candidates: Floats, custom: Mapping[str, Functional], rng: np.random.Generator, threads: int
) -> tuple[Floats, Floats]:
    """Compute the primary and the secondary measures of `candidates`, shape (..., beads, 3).

    The primary ones are the functionals, the shape measures and the first Rouse amplitudes. The
    secondary ones are the other Rouse amplitudes and random filters of the local geometry.
    """
    curves = candidates.reshape(-1, *candidates.shape[-2:])
    spectra = measure_curves(compute_rouse_spectra, curves)
    primary = [
        functionals(curves, own=custom, threads=threads).to_numpy(),
        measure_curves(compute_shape_measures, curves),
        spectra[:, :_PRIMARY_MODE_COUNT],
    ]
    secondary = [
        spectra[:, _PRIMARY_MODE_COUNT:],
        measure_curves(LocalFilters(curves, rng).pool_responses, curves),
    ]
    shape = (*candidates.shape[:-2], -1)
    return np.hstack(primary).reshape(shape), np.hstack(secondary).reshape(shape)


def select_balanced_candidates(primary: Floats, secondary: Floats, positions: Floats) -> Ints:
    """Select the index of one candidate for each target and class.

    Args:
        primary: Measures whose joint distribution is matched, and their means in each region;
            shape (targets, classes, candidates, measures).
        secondary: Measures whose means are matched, in the same layout.
        positions: Each target's values of the biased features, shape (targets, features).

    Returns:
        The indices, shape (targets, classes).
    """
    table = primary.reshape(-1, primary.shape[-1])
    scores = ndtri(_compute_quantiles(table))
    first, second = np.triu_indices(scores.shape[1])
    regional = _whiten_columns(scores)
    blocks = [
        regional,
        _LINEAR_WEIGHT * _whiten_columns(table, _LINEAR_VARIANCE_FLOOR),
        _whiten_columns(np.hstack([scores, np.cos(1.3 * scores), np.sin(1.3 * scores)])),
        _whiten_columns(scores[:, first] * scores[:, second]),
        _whiten_columns(secondary.reshape(len(table), -1)),
    ]
    vectors = np.hstack(blocks, dtype=np.float32).reshape(*primary.shape[:3], -1)
    vectors -= vectors.mean(axis=(1, 2), keepdims=True)
    regions = _assign_regions(positions)
    # With this weight, every region's squared sum has the sampling noise of the whole set's.
    weights = len(regions) / np.maximum(np.bincount(regions.ravel()), 1)
    selection = np.zeros(primary.shape[:2], np.int64)
    _minimize_imbalance(vectors, regional.shape[1], regions, weights, selection)
    return selection


def _compute_quantiles(table: Floats) -> Floats:
    """Replace each value by its rank in its column, scaled to (0, 1). Ties get their mean rank."""
    quantiles = np.empty(table.shape)
    for index, column in enumerate(table.T):
        _, inverse, counts = np.unique(column, return_inverse=True, return_counts=True)
        quantiles[:, index] = ((counts.cumsum() - counts / 2) / len(column))[inverse]
    return quantiles


def _whiten_columns(table: Floats, variance_floor: float = _VARIANCE_FLOOR) -> Floats:
    """Drop the constant columns, and transform the others to uncorrelated ones of unit variance."""
    table = table[:, table.std(axis=0) > 1e-9 * np.abs(table).max(axis=0)]
    table = (table - table.mean(axis=0)) / table.std(axis=0)
    variances, axes = np.linalg.eigh(table.T @ table / len(table))
    return table @ (axes / np.sqrt(variances + variance_floor))


def _assign_regions(positions: Floats) -> Ints:
    """Return each target's region index in each partition, shape (targets, partitions)."""
    quantiles, (target_count, axis_count) = _compute_quantiles(positions), positions.shape
    regions, offset, max_region_count = [], 0, target_count / _MIN_TARGETS_PER_REGION
    for region_count in _REGION_COUNTS:
        side = max(1, round(min(region_count, max_region_count) ** (1 / axis_count)))
        regions.append(offset + (quantiles * side).astype(np.int64) @ side ** np.arange(axis_count))
        offset += side**axis_count
    return np.column_stack(regions)


@kernel
def _minimize_imbalance(
    vectors: Floats, regional_size: int, regions: Ints, weights: Floats, selection: Ints
) -> None:
    """Minimise Σ weight × |class's sum of vectors − mean of those sums|² by coordinate descent.

    The sum runs over the classes, and over the regions and the whole set, whose weight is 1. The
    regions include only the first `regional_size` components.
    """
    target_count, class_count, candidate_count, size = vectors.shape
    # Each class's sum minus the mean of all classes' sums.
    excess = np.zeros((len(weights), class_count, regional_size))
    total_excess = np.zeros((class_count, size))
    for pass_index in range(_PASS_COUNT):
        for target in range(target_count):
            for class_index in range(class_count):
                options, members = vectors[target, class_index], regions[target]
                if pass_index:
                    previous = options[selection[target, class_index]]
                    _add_vector(total_excess, class_index, previous, -1.0)
                    for region in members:
                        _add_vector(excess[region], class_index, previous, -1.0)
                min_cost = np.inf
                for candidate in range(candidate_count):
                    cost = _compute_cost(total_excess, class_index, options[candidate])
                    for region in members:
                        regional_cost = _compute_cost(
                            excess[region], class_index, options[candidate]
                        )
                        cost += weights[region] * regional_cost
                    if cost < min_cost:
                        min_cost, selection[target, class_index] = cost, candidate
                selected = options[selection[target, class_index]]
                _add_vector(total_excess, class_index, selected, 1.0)
                for region in members:
                    _add_vector(excess[region], class_index, selected, 1.0)


@kernel
def _compute_cost(excess: Floats, class_index: int, vector: Floats) -> float:
    """Compute the change of Σ `excess`² if `vector` is added to the class `class_index`."""
    cost, self_weight = 0.0, 1 - 1 / len(excess)
    for k in range(excess.shape[1]):
        cost += vector[k] * (2 * excess[class_index, k] + self_weight * vector[k])
    return cost


@kernel
def _add_vector(excess: Floats, class_index: int, vector: Floats, sign: float) -> None:
    for other in range(len(excess)):
        factor = sign * ((other == class_index) - 1 / len(excess))
        for k in range(excess.shape[1]):
            excess[other, k] += factor * vector[k]
