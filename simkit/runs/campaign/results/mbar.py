"""Removal of a harmonic bias on a distance by MBAR (Shirts and Chodera 2008)."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit, logsumexp

from simkit.arrays import Bools, Floats, Ints
from simkit.errors import SimkitError

WINDOW_KEYS = ["separation", "bias_k"]
_BLOCK_COUNT = 8
# Two sets of windows are connected if their MBAR overlap is at least this many samples.
_MIN_OVERLAP = 2.0
_MIN_BIN_SAMPLES = 10
# A sample's weight depends on its distance alone, so samples are counted in cells, of which this
# many span the narrowest window's standard deviation. That moves the potential by under 0.001 kT.
_CELLS_PER_WIDTH = 200
# The largest arrays have an entry for each window and cell.
_MAX_ARRAY_SIZE = 100_000_000
_QUANTILE_COUNT = 32
_MAX_NEWTON_STEPS = 200


def unbias(samples: pd.DataFrame, temperature: float = 1.0, width: float = 0.5) -> pd.DataFrame:
    """Estimate the effective potential and the threading probability from biased samples.

    The bias of a window is ½ `bias_k` (`distance` − `separation`)². With the unbiased probability P
    of a bin and the volume V of its spherical shell, the potential is −ln(P/V), set to zero at the
    farthest window. Errors come from a jackknife over consecutive blocks of each window, so they
    account for correlations shorter than a block.

    Args:
        samples: One row per sample, in time order within each window, with the columns
            `separation`, `bias_k`, `distance` and `threaded` (1, 0, or NaN if unknown).
        temperature: kT, in the energy unit of `bias_k`.
        width: The bin width, in the length unit of `distance`.

    Returns:
        One row per bin with at least 10 samples. The columns are `distance`, `potential` (in kT),
        `potential_error`, `threading`, `threading_error`, `samples` and `threading_samples`.

    Raises:
        SimkitError: If a value is invalid, a window has fewer than 8 samples, or neighbouring
            windows do not overlap.
    """
    if not 1e-3 <= width < np.inf:
        raise SimkitError(f"`width=` must be at least 0.001, not {width}")
    values = samples[["distance", *WINDOW_KEYS]].to_numpy(np.float64)
    if not (np.isfinite(values) & (values >= 0)).all():
        raise SimkitError("a distance, separation or bias_k is missing, infinite or negative")
    windows = samples.groupby(WINDOW_KEYS)
    window, sizes = windows.ngroup().to_numpy(), windows.size()
    if sizes.empty or sizes.min() < _BLOCK_COUNT:
        raise SimkitError(
            f"each separation needs at least {_BLOCK_COUNT} samples, but one has "
            f"{min(sizes, default=0)}: run for longer"
        )
    block = windows.cumcount().to_numpy() * _BLOCK_COUNT // sizes.to_numpy()[window]
    distance, threaded = (samples[name].to_numpy(np.float64) for name in ("distance", "threaded"))
    centres, stiffness = (sizes.index.get_level_values(name).to_numpy() for name in WINDOW_KEYS)

    def compute_bias(r: Floats) -> Floats:
        return stiffness / (2 * temperature) * (r[:, None] - centres) ** 2

    cells_per_bin = 1 + int(width * _CELLS_PER_WIDTH * np.sqrt(stiffness.max() / temperature))
    cell, cells = pd.factorize((distance / width * cells_per_bin).astype(np.int64), sort=True)
    if len(cells) * len(sizes) > _MAX_ARRAY_SIZE:
        raise SimkitError(f"{len(sizes):,} windows over these distances are too many for MBAR")
    cell_means, bins = np.bincount(cell, distance) / np.bincount(cell), cells // cells_per_bin
    window_counts, energies = _count_by_block(window, block), compute_bias(cell_means)
    cell_counts, examined_counts, threaded_counts = (
        _count_by_block(cell, block, mask) for mask in (None, ~np.isnan(threaded), threaded == 1)
    )
    initial_guess = _guess_free_energies(window, distance, compute_bias)
    free_energies, _, overlap = _solve_mbar(
        energies, cell_counts.sum(axis=0), window_counts.sum(axis=0), initial_guess
    )
    _check_overlap(overlap, centres)

    low, high = _find_sampled_range(distance, centres)
    edges = width * np.arange(bins.max() + 2)
    shells = edges.clip(low, high)
    volumes, in_range = np.diff(shells**3), (low < cell_means) & (cell_means < high)
    reference_bin = np.bincount(bins[cell[window == window.max()]]).argmax()

    def estimate_curves(blocks: Ints) -> Floats:
        counts = cell_counts[blocks].sum(axis=0)
        weights = _solve_mbar(energies, counts, window_counts[blocks].sum(axis=0), free_energies)[1]
        total_weight, examined_weight, threaded_weight = (
            np.bincount(bins, weights * cell_totals)
            for cell_totals in (
                counts * in_range,
                examined_counts[blocks].sum(axis=0),
                threaded_counts[blocks].sum(axis=0),
            )
        )
        density = np.where(total_weight > 0, total_weight, np.nan) / volumes
        fraction = threaded_weight / np.where(examined_weight > 0, examined_weight, np.nan)
        return np.array([np.log(density[reference_bin] / density), fraction])

    all_blocks = np.arange(_BLOCK_COUNT)
    potential, probability = estimate_curves(all_blocks)
    errors = np.sqrt(
        (_BLOCK_COUNT - 1)
        * np.var([estimate_curves(np.delete(all_blocks, k)) for k in all_blocks], axis=0)
    )
    columns = {
        # An outermost bin is clipped to the sampled range.
        "distance": np.where(volumes > 0, shells[:-1] + shells[1:], edges[:-1] + edges[1:]) / 2,
        "potential": potential,
        "potential_error": errors[0],
        "threading": probability,
        "threading_error": errors[1],
        "samples": np.bincount(bins[cell]),
        "threading_samples": np.bincount(bins, examined_counts.sum(axis=0)).astype(np.int64),
    }
    table = pd.DataFrame(columns)
    return table[table["samples"] >= _MIN_BIN_SAMPLES].reset_index(drop=True)


def _count_by_block(labels: Ints, block: Ints, mask: Bools | None = None) -> Floats:
    """Count the samples in `mask` by block and label, in an array of shape (blocks, labels)."""
    count = labels.max() + 1
    counts = np.bincount(block * count + labels, mask, _BLOCK_COUNT * count)
    return counts.astype(np.float64).reshape(_BLOCK_COUNT, count)


def _find_sampled_range(distance: Floats, centres: Floats) -> tuple[float, float]:
    """Find the range of distances in which the samples determine the probability.

    Beyond the outer windows the bias suppresses samples. Counting that part of a shell as empty
    would raise the potential of the outer bins, and so shift its zero.
    """
    outlier_count = min(_MIN_BIN_SAMPLES, len(distance)) // 2 - 1
    low, high = np.partition(distance, [outlier_count, -1 - outlier_count])[
        [outlier_count, -1 - outlier_count]
    ]
    return float(min(low, centres.min())), float(max(high, centres.max()))


def _guess_free_energies(
    window: Ints, distance: Floats, compute_bias: Callable[[Floats], Floats]
) -> Floats:
    """Guess the windows' free energies by Bennett's acceptance ratio between neighbours.

    Each window is represented by equally many quantiles of its distances. With Δu the difference
    of two windows' biases, their Δf is the root of mean(expit(Δf − Δu)) = 1/2 over both windows.
    That function is monotonic, so the root is bracketed however little the windows overlap.
    """
    levels = (np.arange(_QUANTILE_COUNT) + 0.5) / _QUANTILE_COUNT
    quantiles = pd.Series(distance).groupby(window).quantile(levels).unstack().to_numpy()
    free_energies = np.zeros(len(quantiles))
    for previous, current in pairwise(np.argsort(quantiles.mean(axis=1))):
        energies = compute_bias(quantiles[[previous, current]].ravel())
        differences = energies[:, current] - energies[:, previous]
        free_energies[current] = free_energies[previous] + brentq(
            lambda delta, differences: expit(delta - differences).mean() - 0.5,
            differences.min() - 1,
            differences.max() + 1,
            args=(differences,),
            xtol=1e-3,
        )
    return free_energies


def _solve_mbar(
    energies: Floats, cell_counts: Floats, window_counts: Floats, free_energies: Floats
) -> tuple[Floats, Floats, Floats]:
    """Solve the MBAR equations by Newton's method, starting from `free_energies`.

    With Nₖ samples in window k under the bias uₖ, a sample has the weight 1 / Σ Nₖ e^(fₖ − uₖ).
    At the solution, the expected number of samples from each window equals its Nₖ. Returns the
    free energies f, a sample's weight in each cell, and the overlap matrix in samples.
    """
    for _ in range(_MAX_NEWTON_STEPS):
        terms = np.log(window_counts) + free_energies - energies
        log_sum = logsumexp(terms, axis=1)
        membership = np.exp(terms - log_sum[:, None])
        expected_counts, overlap = (
            cell_counts @ membership,
            (membership.T * cell_counts) @ membership,
        )
        if np.abs(window_counts - expected_counts).max() < 1e-4:
            return free_energies, np.exp(log_sum.min() - log_sum), overlap
        step = np.linalg.lstsq(
            np.diag(expected_counts) - overlap, window_counts - expected_counts, rcond=1e-12
        )[0]
        # A longer step between neighbours could overshoot where they overlap little.
        free_energies = free_energies + step / max(1, np.abs(np.diff(step)).max())
    raise SimkitError("MBAR did not converge: add separations, or run for longer")


def _check_overlap(overlap: Floats, centres: Floats) -> None:
    """Raise `SimkitError` at a gap between windows, across which MBAR's result is arbitrary."""
    for cut in range(1, len(centres)):
        if overlap[:cut, cut:].sum() < _MIN_OVERLAP:
            raise SimkitError(
                f"the distances at separations {centres[cut - 1]:g} and {centres[cut]:g} hardly "
                "overlap, so the potential is unknown: add separations between, or run for longer"
            )
