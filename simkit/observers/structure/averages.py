"""The means of `StructureObserver`'s tables over frames and replicas, in constant memory."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from simkit.arrays import Floats
from simkit.errors import SimkitError
from simkit.observers.averaging import (
    BlockAccumulator,
    Estimate,
    ResultTables,
    detect_drift,
    estimate_mean,
    estimate_ratio,
)
from simkit.observers.averaging.estimates import MIN_INDEPENDENT_COUNT, combine_errors, is_too_short
from simkit.observers.structure.observer import QUANTITIES, RESIDUAL_COLUMNS
from simkit.topology.structure.gyration import GYRATION_COLUMNS

_SUMMARY_COLUMNS = ["species", "quantity", "value", "error", "status", "note"]


class _TableSchema(NamedTuple):
    """The columns of an observed table.

    `key` identifies a row within a frame and species. `values` are averaged, and `errors` are the
    standard errors, within one frame, of the first of them.
    """

    key: str
    values: tuple[str, ...]
    errors: tuple[str, ...] = ("error",)
    has_residuals: bool = True


_SCHEMAS = {
    "internal_distances": _TableSchema("separation", ("mean_square_distance",)),
    "contacts": _TableSchema("separation", ("probability", "cutoff")),
    "bond_correlation": _TableSchema(
        "separation", ("correlation", "bond_length"), ("error", "bond_length_error")
    ),
    "form_factor": _TableSchema("q", ("form_factor",)),
    "structure_factor": _TableSchema("shell", ("structure_factor", "q"), has_residuals=False),
    "gyration": _TableSchema("ring", (*GYRATION_COLUMNS, "beads"), (), False),
}


class _FrameSums:
    """The running sums of one species' rows of one table, for one replica.

    Attributes:
        keys: The key of each row of a frame.
        blocks: For a curve, its values and then its squared errors, shape (rows, columns). For
            `gyration`, the means over the chains, of shape (columns,).
        chain_sums: The sums over frames of a curve's residuals, shape (rows, batches), or of each
            chain's row of `gyration`, shape (chains, columns).
    """

    def __init__(self, keys: np.ndarray) -> None:
        self.keys, self.blocks = keys, BlockAccumulator()
        self.chain_sums: Any = 0.0

    def add_curves(self, values: Floats, errors: Floats, samples: Floats) -> None:
        """Add frames of `values` and `errors` (frames, rows, columns), weighted by `samples`."""
        stacked = np.dstack([values, errors**2])
        weights = samples * ~np.isnan(stacked)
        for sums, counts in zip(np.nan_to_num(stacked) * weights, weights, strict=True):
            self.blocks.add_frame(sums, counts)

    def add_chains(self, values: Floats) -> None:
        """Add frames of `values`, shape (frames, chains, columns)."""
        self.chain_sums += values.sum(axis=0)
        for means in values.mean(axis=1):
            self.blocks.add_frame(means)


class StructureAccumulator:
    """The sums over one replica's frames of the tables of `StructureObserver`."""

    def __init__(self) -> None:
        self.sums: dict[tuple[str, str], _FrameSums] = {}

    @property
    def frame_count(self) -> int:
        """The largest number of frames of any table."""
        return max((sums.blocks.frame_count for sums in self.sums.values()), default=0)

    def add_tables(self, tables: Mapping[str, pd.DataFrame]) -> None:
        """Add the rows of consecutive whole frames of each structure table among `tables`."""
        for name in filter(tables.__contains__, QUANTITIES):
            self._add_rows(name, tables[name])

    def _add_rows(self, name: str, table: pd.DataFrame) -> None:
        key, columns, errors, has_residuals = _SCHEMAS[name]
        residuals = RESIDUAL_COLUMNS if has_residuals else ()
        if missing := {"species", key, *columns, *errors, *residuals} - set(table):
            raise SimkitError(f"the table {name} lacks the column {min(missing)!r}")
        codes, labels = pd.factorize(table["species"])
        for code, label in enumerate(labels):
            rows = table if len(labels) == 1 else table[codes == code]
            keys = rows[key].to_numpy()
            sums = self.sums.setdefault((name, label), _FrameSums(pd.unique(keys)))
            _check_equal_keys(name, label, sums.keys, keys)
            values = _stack_frames(rows, columns, len(sums.keys))
            if name == "gyration":
                sums.add_chains(values)
            else:
                samples = _stack_frames(rows, ["samples"], len(sums.keys))
                sums.add_curves(values, _stack_frames(rows, errors, len(sums.keys)), samples)
            if residuals:
                sums.chain_sums += _stack_frames(rows, residuals, len(sums.keys)).sum(axis=0)


def average_structure(
    tables: Mapping[str, pd.DataFrame] | Sequence[Mapping[str, pd.DataFrame]],
) -> ResultTables:
    """Average the tables of a `StructureObserver` over their frames.

    Args:
        tables: The observer's tables by name, with the frames in the order of time, as
            `simkit.analyse` and the MDAnalysis class give them. Other tables are ignored. A list
            has the tables of independent replicas.

    Returns:
        The averaged tables and `summary`, as `analyse_structure` describes them.

    Raises:
        SimkitError: If there is no structure table, or the chains differ between frames.
    """
    accumulators = []
    for replica in [tables] if isinstance(tables, Mapping) else tables:
        accumulators.append(accumulator := StructureAccumulator())
        accumulator.add_tables(replica)
    return ResultTables(tabulate_averages(accumulators))


def tabulate_averages(replicas: Sequence[StructureAccumulator]) -> dict[str, pd.DataFrame]:
    """Combine replicas into the averaged tables and `summary`."""
    parts: dict[str, list[pd.DataFrame]] = {}
    summary: list[tuple[Any, ...]] = []
    for name, label in dict.fromkeys(key for replica in replicas for key in replica.sums):
        sums = [replica.sums[name, label] for replica in replicas if (name, label) in replica.sums]
        if name == "gyration":
            table, rows = _average_gyration(sums)
        else:
            for other in sums[1:]:
                _check_equal_keys(name, label, sums[0].keys, other.keys)
            table = _average_curve(_SCHEMAS[name], sums)
            rows = _summarise_bonds(table) if name == "bond_correlation" else []
        table.insert(0, "species", label)
        parts.setdefault(name, []).append(table)
        summary += [(label, *row) for row in rows]
    if not parts:
        raise SimkitError(f"there are no rows of any of the tables {', '.join(QUANTITIES)}")
    tables = {name: pd.concat(parts[name], ignore_index=True) for name in parts}
    return tables | {"summary": pd.DataFrame(summary, columns=_SUMMARY_COLUMNS)}


def _stack_frames(rows: pd.DataFrame, columns: Sequence[str], row_count: int) -> Floats:
    """Convert `columns` to the shape (frames, `row_count`, columns)."""
    return rows[list(columns)].to_numpy(np.float64).reshape(-1, row_count, len(columns))


def _check_equal_keys(name: str, label: str, expected: np.ndarray, keys: np.ndarray) -> None:
    if len(keys) % len(expected) or (keys.reshape(-1, len(expected)) != expected).any():
        raise SimkitError(
            f"cannot average {name} of the species {label!r}: its column {_SCHEMAS[name].key} "
            "differs between frames, so they have different chains or options; "
            "analyse each system separately"
        )


def _average_curve(schema: _TableSchema, replicas: list[_FrameSums]) -> pd.DataFrame:
    blocks = [replica.blocks.get_block_sums() for replica in replicas]
    estimate = estimate_ratio(blocks)
    series = estimate[:, : len(schema.errors)]
    error = series.error
    if len(replicas) == 1:
        # One frame's error, divided by √frames, is exact for independent frames and else too small.
        frame_count = replicas[0].blocks.frame_count
        lower_bound = np.sqrt(estimate.value[:, len(schema.values) :] / frame_count)
        error = np.where(is_too_short(series), np.fmax(error, lower_bound), error)
        if schema.has_residuals:
            residuals = replicas[0].chain_sums.T / frame_count
            batch_counts = np.count_nonzero(residuals, axis=0)
            among_chains = Estimate(series.value[:, 0], residuals, batch_counts, True)
            error[:, 0] = np.where(
                batch_counts > 1, combine_errors(series[:, 0], among_chains), error[:, 0]
            )
    samples = np.sum([counts[..., 0].sum(axis=0) for _, counts in blocks], 0).astype(np.int64)
    table = pd.DataFrame({schema.key: replicas[0].keys})
    for index, name in enumerate(schema.values):
        table[name] = estimate.value[:, index]
        if index < len(schema.errors):
            table[schema.errors[index]] = error[:, index]
    if schema.key == "shell":
        table.insert(0, "q", table.pop("q"))
        del table["shell"]
    return table.assign(samples=samples)[samples > 0]


def _average_gyration(replicas: list[_FrameSums]) -> tuple[pd.DataFrame, list[tuple[Any, ...]]]:
    """Average the gyration columns. Return the species' table row, and its summary rows."""
    blocks = [replica.blocks.get_block_sums() for replica in replicas]
    means = estimate_ratio(blocks)
    estimate = _append_eigenvalue_ratios(means)
    error, is_unreliable = estimate.error, np.zeros(len(estimate.value), bool)
    if len(replicas) == 1:
        chain_means = replicas[0].chain_sums / replicas[0].blocks.frame_count
        among_chains = _append_eigenvalue_ratios(estimate_mean([chain_means], independent=True))
        error = combine_errors(estimate, among_chains)
        is_unreliable = is_too_short(estimate) & (len(chain_means) < MIN_INDEPENDENT_COUNT)
    row = {"chains": len(replicas[0].keys), "beads": means.value[-1]}
    summary = []
    names = (*GYRATION_COLUMNS, "eigenvalue_ratio_2", "eigenvalue_ratio_3")
    for index, (name, value) in enumerate(zip(names, estimate.value, strict=True)):
        row |= {name: value, f"{name}_error": error[index]}
        note = ""
        if index < len(GYRATION_COLUMNS):
            note = detect_drift([s[:, index] / n[:, index] for s, n in blocks]).describe()
        status = "not_stationary" if note else "ok"
        if not note and is_unreliable[index]:
            status, note = (
                "too_short",
                "few chains and independent frames, so the error is uncertain",
            )
        summary.append((name, value, error[index], status, note))
    return pd.DataFrame([row]), summary


def _append_eigenvalue_ratios(means: Estimate) -> Estimate:
    """Replace the last column, `beads`, by ⟨λ₂⟩ / ⟨λ₁⟩ and ⟨λ₃⟩ / ⟨λ₁⟩; NaN for flat chains."""

    def compute_ratios(values: Floats) -> Floats:
        smallest = values[1] if values[1] > 1e-12 * values[0] else np.nan
        return np.r_[values[:-1], values[2:4] / smallest]

    return means.transform(compute_ratios)


def _summarise_bonds(table: pd.DataFrame) -> list[tuple[Any, ...]]:
    """Return the summary rows of the bond length b and of l_p = −b / ln⟨cos θ⟩."""
    bond_length = table["bond_length"].iloc[0]
    rows = [("bond_length", bond_length, table["bond_length_error"].iloc[0], "ok", "")]
    cosine, error = table[["correlation", "error"]].iloc[1] if len(table) > 1 else (np.nan, np.nan)
    if not max(2 * np.nan_to_num(error), 1e-6) < cosine < 1 - 1e-6:
        note = f"the mean cosine of consecutive bonds is {cosine:.3g}, not clearly within 0 to 1"
        return [*rows, ("persistence_length", np.nan, np.nan, "unresolved", note)]
    length = -bond_length / np.log(cosine)

    length_error = -length * error / (cosine * np.log(cosine))
    return [*rows, ("persistence_length", length, length_error, "ok", "")]
