"""The stress relaxation modulus G(t) and the viscosity, from a run's stress tables."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.integrate import cumulative_trapezoid

from simkit.arrays import Floats, Ints
from simkit.observers.averaging.estimates import Estimate, estimate_ratio, is_too_short
from simkit.observers.averaging.species import ALL_SPECIES
from simkit.observers.dynamics.summary import Result
from simkit.observers.dynamics.tabulation import NamedRows, make_summary_row
from simkit.storage.run_directory import RunFolder
from simkit.systems import stress

_BLOCK_COUNT = 64
# Longer lags have too few time origins for an error.
_MAX_SPAN_FRACTION = 1 / 16
# The slowest mode of a melt contributes at least kT per chain to G. Stress has relaxed once G is
# below this fraction of that, by one standard error, and no later lag exceeds it by this many.
_RELAXED_FRACTION, _CONTRADICTION_SIGMAS = 0.1, 3.5

#: For each lag in steps, the sums of G and the sample counts of each block, shape (2, blocks).
type SumsByLag = dict[int, Floats]


def has_stress(run: RunFolder) -> bool:
    """Return whether the run recorded the pressure tensor and its autocorrelation."""
    return {"stress", "stress_correlation"} <= set(run.tables)


def tabulate_stress(
    runs: Sequence[RunFolder], first_step: int = 0, last_step: float = np.inf
) -> Iterator[NamedRows]:
    """Yield the table `stress_relaxation`, and the viscosity as a row of `summary`.

    Args:
        runs: The replicas, which must have recorded `stress`.
        first_step: Rows up to this step are discarded.
        last_step: Rows after this step are discarded.
    """
    replicas = [sums for run in runs if (sums := _sum_products(run, first_step, last_step))]
    if not replicas:
        return
    lag_steps = sorted(set.intersection(*map(set, replicas)))
    blocks = [np.stack([sums[lag] for lag in lag_steps], axis=2) for sums in replicas]
    modulus = estimate_ratio([(sums, counts) for sums, counts in blocks])
    model, frame = runs[0].config["model"], runs[0].last_frame
    assert frame.box is not None, "every run has a box"
    lags = np.array(lag_steps) * model["timestep"]
    integral = modulus.transform(lambda values: cumulative_trapezoid(values, lags, initial=0))
    columns = {"lag": lags, "modulus": modulus.value, "error": modulus.error}
    columns |= {"viscosity": integral.value, "viscosity_error": integral.error}
    yield "stress_relaxation", pd.DataFrame({"species": ALL_SPECIES, **columns})
    chain_modulus = len(frame.chain_ids) * model["temperature"] / frame.box.volume
    viscosity = estimate_viscosity(lags, integral, chain_modulus)
    yield make_summary_row(ALL_SPECIES, "viscosity", viscosity)


def estimate_viscosity(lags: Floats, integral: Estimate, chain_modulus: float) -> Result:
    """Take the `integral` of G at 3T, for the first lag T such that G has relaxed from T to 2T.

    An exponential tail of kT per chain then has under 1% of its integral left.
    `chain_modulus` is kT times the number of chains per volume.
    """
    starts = np.flatnonzero((lags > 0) & (3 * lags <= lags[-1]))
    stops = np.searchsorted(lags, 2 * lags[starts])
    mean_modulus = integral.transform(
        lambda values: (values[stops] - values[starts]) / (lags[stops] - lags[starts])
    )
    excess = np.abs(mean_modulus.value) - _RELAXED_FRACTION * chain_modulus
    is_contradicted = excess > _CONTRADICTION_SIGMAS * mean_modulus.error
    is_contradicted_later = np.logical_or.accumulate(is_contradicted[::-1])[::-1]
    relaxed = starts[(excess < -mean_modulus.error) & ~is_contradicted_later]
    if not len(relaxed):
        note = f"not reached: G is not resolved below 0.1 kT per chain by lag {lags[-1]:g}"
        return Result(status="not_reached", note=note)
    end = np.searchsorted(lags, 3 * lags[relaxed[0]])
    viscosity, note = integral[end], f"G is integrated to lag {lags[end]:g}"
    value, error = float(viscosity.value), float(viscosity.error)
    if not viscosity.is_independent and is_too_short(viscosity):
        return Result(value, error, "too_short", f"{note}, but the error is unreliable")
    return Result(value, error, note=note)


def _sum_products(run: RunFolder, first_step: int, last_step: float) -> SumsByLag:
    """Sum the engine's short lags and the long lags of the stored means, in blocks of time."""
    means = run.table("stress")
    means = means[means["step"].between(first_step, last_step, inclusive="right")]
    if len(means) < 2:
        return {}
    request, steps = run.config["observe"]["stress"], means["step"].to_numpy(np.int64)
    interval = request["every"] if isinstance(request, dict) else request
    # A resume in the middle of an interval leaves that row out.
    tensors = np.full(((steps[-1] - steps[0]) // interval + 1, 6), np.nan)
    tensors[(steps - steps[0]) // interval] = means[list(stress.TENSOR_COLUMNS)]
    components = stress.compute_shear_components(tensors)
    sums = {lag * interval: value for lag, value in _correlate_means(components).items()}
    parts = run.get_table_parts("stress_correlation")
    for number in parts.list_part_numbers():
        rows = parts.read_part(number).to_pandas()
        rows = rows[rows["step"].between(steps[0], steps[-1])]
        blocks = (
            (rows["step"].to_numpy(np.int64) - steps[0]) // interval * _BLOCK_COUNT // len(tensors)
        )
        values = rows[["product_sum", "samples"]].to_numpy(np.float64)
        for lag, indices in rows.groupby("lag_steps").indices.items():
            key = int(np.asarray(lag))
            sums[key] = sums.get(key, 0) + _sum_by_block(blocks[indices], *values[indices].T)
    box, max_lag = run.last_frame.box, _MAX_SPAN_FRACTION * len(tensors) * interval
    assert box is not None, "every run has a box"
    factors = np.array([[box.volume / run.config["model"]["temperature"]], [1]])
    return {lag: factors * s for lag, s in sums.items() if lag <= max_lag and s[1].any()}


def _correlate_means(components: Floats) -> SumsByLag:
    """Continue the multiple-tau scheme on rows of `components`, with lags counted in rows."""
    sums, row_count, scale = {}, len(components), 1
    while len(components) > stress.FIRST_LEVEL_LAG:
        for lag in range(stress.FIRST_LEVEL_LAG, min(stress.LEVEL_LENGTH, len(components))):
            products = (components[lag:] * components[:-lag]) @ stress.COMPONENT_WEIGHTS
            blocks = np.arange(lag, len(components)) * scale * _BLOCK_COUNT // row_count
            sums[lag * scale] = _sum_by_block(blocks, np.nan_to_num(products), ~np.isnan(products))
        earlier, later = components[:-1:2], components[1::2]
        # The mean of two values, or the one that is not missing.
        components, scale = (np.fmin(earlier, later) + np.fmax(earlier, later)) / 2, 2 * scale
    return sums


def _sum_by_block(blocks: Ints, *columns: np.ndarray) -> Floats:
    return np.array([np.bincount(blocks, column, _BLOCK_COUNT) for column in columns], np.float64)
