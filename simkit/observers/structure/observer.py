"""The static structure of one frame as an observer."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, get_args

import numpy as np

from simkit.arrays import Floats
from simkit.errors import SimkitError, SimkitWarning
from simkit.frame import Frame
from simkit.observers.averaging import Estimate, Split, estimate_ratio
from simkit.observers.averaging.species import ALL_SPECIES
from simkit.observers.base import Observed, Observer
from simkit.observers.structure.species_groups import SpeciesGroups, group_chains
from simkit.topology.structure.contacts import count_contacts
from simkit.topology.structure.contour import sum_bond_cosines, sum_square_distances
from simkit.topology.structure.debye import sum_debye_terms
from simkit.topology.structure.groups import MAX_BATCH_COUNT, ChainGroup
from simkit.topology.structure.gyration import compute_gyration_columns
from simkit.topology.structure.structure_factor import compute_structure_factor

Quantity = Literal[
    "internal_distances",
    "contacts",
    "bond_correlation",
    "form_factor",
    "structure_factor",
    "gyration",
]
QUANTITIES: tuple[Quantity, ...] = get_args(Quantity)
#: Each batch of chains' contribution to a value's error. Their means over frames give the error of
#: the time average, whatever its autocorrelation.
RESIDUAL_COLUMNS = tuple(f"residual_{batch}" for batch in range(MAX_BATCH_COUNT))

# The defaults for a bead diameter of 1, which suit mean bond lengths within the range.
_DEFAULT_CUTOFF, _DEFAULT_Q_MAX = 1.5, 10.0
_MIN_UNIT_BOND, _MAX_UNIT_BOND = 0.7, 1.4
_Q_PER_DECADE = 16
_MAX_SHELL_COUNT = 10_000

type ColumnArrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class StructureObserver(Observer):
    """An observer of chain conformations and of the density correlations of all beads.

    Each quantity is a table of the same name, with a column `species`. All but `gyration` are
    means over one frame, with `samples` (their weight) and `error` (the standard error among the
    chains, or among the wave vectors of a shell). Lengths are in the frame's units. The
    single-chain curves also have `residual_0` to `residual_15`, which `average_structure` needs.

    - `internal_distances`: `separation` (in bonds), `mean_square_distance`.
    - `contacts`: `separation`, `probability`, `cutoff`.
    - `bond_correlation`: `separation`, `correlation` (the mean cosine), `bond_length`,
      `bond_length_error`.
    - `form_factor`: `q`, `form_factor`, which is N at q = 0.
    - `structure_factor`: `shell`, `q` (the shell's mean), `structure_factor`.
    - `gyration`: for each chain `ring` (its id), `beads`, `rg2`, `eigenvalue_1` to `eigenvalue_3`
      (ascending), `asphericity` and `prolateness`.

    Args:
        quantities: The tables to compute.
        cutoff: The distance below which two beads are in contact. None is 1.5, and requires a mean
            bond length from 0.7 to 1.4.
        q_max: The largest wave number. None is 10, with the same requirement.
        q: The wave numbers of the form factor. None gives 0, and 16 per decade up to `q_max`.
        shells: The number of shells of the structure factor, from 0 to `q_max`.
        split: "kind" separates rings from linear chains, and up to 32 different lengths. "length"
            always adds the length to the label. "species" pools the lengths within a species.
        species: The chain ids of each named species.

    Raises:
        SimkitError: If an option is invalid.
    """

    quantities: tuple[Quantity, ...] = QUANTITIES
    cutoff: float | None = None
    q_max: float | None = None
    q: tuple[float, ...] | None = None
    shells: int = 200
    split: Split = "kind"
    species: dict[str, list[int]] | None = None

    def __post_init__(self) -> None:
        names = [self.quantities] if isinstance(self.quantities, str) else list(self.quantities)
        if not names or not set(names) <= set(QUANTITIES):
            raise SimkitError(f"`quantities=` takes some of {', '.join(QUANTITIES)}, not {names}")
        object.__setattr__(self, "quantities", tuple(dict.fromkeys(names)))
        for name, value in (("cutoff", self.cutoff), ("q_max", self.q_max)):
            if value is not None and not 0 < value < math.inf:
                raise SimkitError(f"`{name}=` must be positive and finite, not {value}")
        if self.q is not None:
            q = np.unique(np.asarray(self.q, np.float64))
            if not (len(q) and q[0] >= 0 and np.isfinite(q).all()):
                raise SimkitError(f"`q=` must be finite wave numbers of at least 0, not {self.q}")
            object.__setattr__(self, "q", tuple(q.tolist()))
        if not 1 <= self.shells <= _MAX_SHELL_COUNT:
            raise SimkitError(f"`shells=` must be from 1 to {_MAX_SHELL_COUNT}, not {self.shells}")

    def resolve_lengths(self, frame: Frame) -> Self:
        """Fill in `cutoff` and `q_max` for the length unit of `frame`.

        Args:
            frame: A frame of the system.

        Returns:
            A copy of the observer. If the mean bond length b is outside 0.7 to 1.4, the defaults
            are 1.5 b and 10 / b, with b rounded to two digits.
        """
        unit = _measure_length_unit(frame)
        cutoff, q_max = (float(f"{x:.4g}") for x in (_DEFAULT_CUTOFF * unit, _DEFAULT_Q_MAX / unit))
        return replace(self, cutoff=self.cutoff or cutoff, q_max=self.q_max or q_max)

    def observe(self, frame: Frame, threads: int | None = None) -> Observed:
        """Compute the tables in `quantities`; see `Observer.observe`."""
        if not len(frame.chain_ids):
            raise SimkitError("the frame has no chains, so it has no structure")
        self._check_length_unit(frame)
        chains = group_chains(frame, self.split, self.species)
        names = list(self.quantities)
        if frame.has_ambiguous_axis and "structure_factor" in names:
            names.remove("structure_factor")
            warnings.warn(
                "structure_factor is left out, since the array's chains may be frames of one "
                "chain; pass `first_axis=rings` or `first_axis=frames`",
                SimkitWarning,
                stacklevel=2,
            )
        return {name: self._compute_table(name, frame, chains, threads) for name in names}

    def _check_length_unit(self, frame: Frame) -> None:
        """Reject defaults in other units: a frame's own bonds would make them vary over time."""
        needs_q = "structure_factor" in self.quantities
        needs_q |= "form_factor" in self.quantities and self.q is None
        missing = ["cutoff"] * ("contacts" in self.quantities and not self.cutoff)
        missing += ["q_max"] * (needs_q and not self.q_max)
        if missing and (unit := _measure_length_unit(frame)) != 1:
            resolved = self.resolve_lengths(frame)
            advice = " and ".join(f"`{name}={getattr(resolved, name):g}`" for name in missing)
            raise SimkitError(
                f"the mean bond length is {unit:g}, but the structure observer's defaults suit "
                f"{_MIN_UNIT_BOND} to {_MAX_UNIT_BOND}; pass, for example, {advice}"
            )

    def _compute_table(
        self, name: Quantity, frame: Frame, chains: SpeciesGroups, threads: int | None
    ) -> ColumnArrays:
        q_max = self.q_max or _DEFAULT_Q_MAX
        if name == "gyration":
            identity = {"species": chains.labels, "ring": frame.chain_ids}
            return {**identity, "beads": np.diff(frame.offsets), **compute_gyration_columns(frame)}
        if name == "structure_factor":
            return _tabulate_structure_factors(frame, chains, q_max, self.shells, threads)
        tabulate: Callable[[list[ChainGroup]], ColumnArrays] = {
            "internal_distances": lambda groups: _tabulate_distances(groups, threads),
            "contacts": lambda groups: _tabulate_contacts(
                groups, self.cutoff or _DEFAULT_CUTOFF, threads
            ),
            "bond_correlation": lambda groups: _tabulate_bond_correlation(groups, threads),
            "form_factor": lambda groups: _tabulate_form_factor(groups, self.q, q_max, threads),
        }[name]
        return _stack_species({label: tabulate(groups) for label, groups in chains.groups.items()})


def _measure_length_unit(frame: Frame) -> float:
    """Return 1 if the mean bond length is near 1, and otherwise that length to two digits."""
    bond_length = float(frame.bond_lengths.mean())
    if _MIN_UNIT_BOND <= bond_length <= _MAX_UNIT_BOND or not bond_length > 0:
        return 1.0
    return float(f"{bond_length:.2g}")


def _tabulate_distances(groups: list[ChainGroup], threads: int | None) -> ColumnArrays:
    sums = [sum_square_distances(group, threads) for group in groups]
    return _average_by_separation("mean_square_distance", groups, sums)


def _tabulate_contacts(
    groups: list[ChainGroup], cutoff: float, threads: int | None
) -> ColumnArrays:
    sums = [count_contacts(group, cutoff, threads) for group in groups]
    columns = _average_by_separation("probability", groups, sums)
    return columns | {"cutoff": np.full(len(columns["error"]), float(cutoff))}


def _tabulate_bond_correlation(groups: list[ChainGroup], threads: int | None) -> ColumnArrays:
    cosines, lengths = zip(*(sum_bond_cosines(group, threads) for group in groups), strict=True)
    columns = _average_by_separation("correlation", groups, cosines, use_bonds=True)
    counts = np.concatenate([group.batch_sizes * group.count_pairs(True)[0] for group in groups])
    bond = estimate_ratio([(np.concatenate(lengths), counts)], independent=True)
    ones = np.ones(len(columns["error"]))
    return columns | {"bond_length": bond.value * ones, "bond_length_error": bond.error * ones}


def _tabulate_form_factor(
    groups: list[ChainGroup], q: Sequence[float] | None, q_max: float, threads: int | None
) -> ColumnArrays:
    if q is None:  # Down to q_max / 10 N, which is in the Guinier regime even for a rod.
        steps = np.arange(math.ceil(_Q_PER_DECADE * math.log10(10 * groups[-1].length)), -1, -1)
        q = [0, *(float(f"{value:.4g}") for value in q_max * 10 ** (-steps / _Q_PER_DECADE))]
    wavenumbers = np.array(q, np.float64)
    sums = np.concatenate([sum_debye_terms(group, wavenumbers, threads) for group in groups])
    bead_counts = np.concatenate([group.length * group.batch_sizes for group in groups])
    estimate = estimate_ratio([(sums, bead_counts[:, None])], independent=True)
    samples = np.full(len(wavenumbers), bead_counts.sum())
    return {"q": wavenumbers, **_make_value_columns("form_factor", estimate, samples)}


def _tabulate_structure_factors(
    frame: Frame, chains: SpeciesGroups, q_max: float, shell_count: int, threads: int | None
) -> ColumnArrays:
    """Tabulate S(q) of all beads and, if there are several species, of each one's beads alone."""
    tables = {}
    for label in (ALL_SPECIES, *(chains.groups if len(chains.groups) > 1 else ())):
        positions = frame.positions
        if label != ALL_SPECIES:
            positions = positions[np.repeat(chains.labels == label, np.diff(frame.offsets))]
        shells = compute_structure_factor(positions, frame.box, q_max, shell_count, threads)
        names = ("shell", "q", "structure_factor", "error", "samples")
        tables[label] = dict(zip(names, (np.arange(shell_count), *shells), strict=True))
    return _stack_species(tables)


def _average_by_separation(
    column: str, groups: list[ChainGroup], sums: Sequence[Floats], use_bonds: bool = False
) -> ColumnArrays:
    """Average the batch sums of groups in order of length, with equal weight on every pair."""
    counts: list[Any] = [
        np.outer(group.batch_sizes, group.count_pairs(use_bonds).astype(np.float64))
        for group in groups
    ]
    stacked_counts = _stack_padded(counts)
    estimate = estimate_ratio([(_stack_padded(sums), stacked_counts)], independent=True)
    samples = stacked_counts.sum(axis=0).astype(np.int64)
    return {"separation": np.arange(len(samples)), **_make_value_columns(column, estimate, samples)}


def _stack_padded(arrays: Sequence[Floats]) -> Floats:
    """Stack the rows of 2-D arrays, padding them with zeros to the width of the last."""
    if len(arrays) == 1:
        return arrays[0]
    width = arrays[-1].shape[1]
    return np.concatenate([np.pad(rows, ((0, 0), (0, width - rows.shape[1]))) for rows in arrays])


def _make_value_columns(column: str, estimate: Estimate, samples: Any) -> ColumnArrays:
    residuals = np.zeros((MAX_BATCH_COUNT, len(samples)))
    for start in range(0, len(estimate.residuals), MAX_BATCH_COUNT):
        rows = estimate.residuals[start : start + MAX_BATCH_COUNT]
        residuals[: len(rows)] += rows
    columns = {column: estimate.value, "error": estimate.error, "samples": samples}
    return columns | dict(zip(RESIDUAL_COLUMNS, residuals, strict=True))


def _stack_species(tables: dict[str, ColumnArrays]) -> ColumnArrays:
    """Concatenate the columns of each species, after a column `species`."""
    parts = list(tables.values())
    labels = np.repeat(list(tables), [len(part["error"]) for part in parts])
    if len(parts) > 1:
        parts = [{name: np.concatenate([part[name] for part in parts]) for name in parts[0]}]
    return {"species": labels, **parts[0]}
