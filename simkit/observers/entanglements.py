"""Primitive paths as an observer, and the entanglement lengths that follow from its table."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from simkit.arrays import Floats
from simkit.errors import SimkitError
from simkit.frame import Frame
from simkit.frame.neighbor_search import IMAGE_COLUMNS
from simkit.observers.averaging.estimates import Estimate, estimate_ratio
from simkit.observers.averaging.species import LINEAR, SpeciesIds, Split, label_chains
from simkit.observers.base import Observed, Observer
from simkit.topology.primitive_paths import find_primitive_paths
from simkit.topology.surfaces.threading import compute_threading_columns

_HOLDER_KEYS = ["ring", "chain", *IMAGE_COLUMNS]
_REQUIRED_COLUMNS = ("chain", "kind", "beads", "end_to_end", "path_length", "kinks")
_MEANS = ("beads", "path_length", "kinks")
_LINEAR_QUANTITIES = (
    "mean_square_end_to_end",
    "ne_classical_kink",
    "ne_modified_kink",
    "ne_classical_coil",
    "ne_modified_coil",
    "tube_diameter",
)


@dataclass(frozen=True)
class EntanglementObserver(Observer):
    """An observer of the primitive paths of all chains.

    The tables `entanglements`, `kinks` and `paths` are the `chains`, `kinks` and `nodes` of
    `PrimitivePaths`. The table `holders` has a row for each ring and each image of a linear chain
    that holds its path or pierces its minimal surface. Its columns are `ring`, `chain`, `image_x`,
    `image_y`, `image_z`, `holds`, and the threading's `piercings` (0 if none) and `depth` in bonds.

    Args:
        self_entanglement: Whether a chain also cannot pass through itself.
        paths: Whether to include the table `paths`.
    """

    self_entanglement: bool = False
    paths: bool = False

    def observe(self, frame: Frame, threads: int | None = None) -> Observed:
        """Compute the tables of one frame; see `Observer.observe`."""
        result = find_primitive_paths(frame, self.self_entanglement)
        holders = _join_threadings(frame, result.holders, threads)
        tables = {"entanglements": result.chains, "kinks": result.kinks, "holders": holders}
        return tables | {"paths": result.nodes} if self.paths else tables


def _join_threadings(frame: Frame, holders: pd.DataFrame, threads: int | None) -> pd.DataFrame:
    """Join the holders of rings with the linear chains that pierce their minimal surfaces."""
    if not 0 < frame.ring_count < len(frame.chain_ids):
        return holders.assign(holds=False, piercings=0, depth=np.nan)
    threadings = pd.DataFrame(compute_threading_columns(frame, threads)["threading"])
    threadings = threadings[threadings["active"].isin(frame.linear_ids)]
    threadings = threadings.rename(columns={"passive": "ring", "active": "chain"})
    joined = holders.assign(holds=True).merge(
        threadings[[*_HOLDER_KEYS, "piercings", "depth"]], "outer", _HOLDER_KEYS
    )
    piercings = joined["piercings"].fillna(0).astype(np.int64)
    return joined.assign(holds=joined["holds"].notna(), piercings=piercings)


def summarise_entanglements(
    table: pd.DataFrame, split: Split = "kind", species: SpeciesIds | None = None
) -> pd.DataFrame:
    """Average primitive paths, and estimate the entanglement length Nₑ and the tube diameter.

    Errors come from the scatter of replicas if there are several, else from the frames, allowing
    for their correlation, and for a single frame from its chains.

    Args:
        table: `PrimitivePaths.chains`, or the table `entanglements` of many frames in time order.
            The columns `file`, `segment`, `frame` and `step` identify frames, and `replica`
            independent replicas.
        split: "kind" averages rings and linear chains separately, "length" each length too, and
            "species" each entry of `species` too.
        species: The chain ids of each named species.

    Returns:
        The columns `species`, `quantity`, `value` and `error`. Every species has the means `beads`,
        `path_length` and `kinks`. Linear chains also have `mean_square_end_to_end`,
        `ne_classical_kink`, `ne_modified_kink`, `ne_classical_coil` and `ne_modified_coil` (in
        beads), and `tube_diameter`. An estimate that diverges, as without kinks, is NaN.

    Raises:
        SimkitError: If `table` lacks a column, or `split` or `species` is invalid.
    """
    if missing := [name for name in _REQUIRED_COLUMNS if name not in table]:
        raise SimkitError(f"a table of entanglements needs the column {missing[0]}")
    chain_columns = ["chain", "kind", "beads"]
    chains = table[chain_columns].drop_duplicates()
    labels = label_chains(chains["chain"], chains["kind"], chains["beads"], split, species)
    labelled = table.merge(chains.assign(species=labels), "left", chain_columns)
    rows = []
    for label, group in labelled.groupby("species", sort=False):
        estimate = _estimate_moments(group).transform(_derive_quantities)
        names = _MEANS + _LINEAR_QUANTITIES * int(group["kind"].iloc[0] == LINEAR)
        rows += [(label, *row) for row in zip(names, estimate.value, estimate.error, strict=False)]
    return pd.DataFrame(rows, columns=["species", "quantity", "value", "error"])


def _estimate_moments(rows: pd.DataFrame) -> Estimate:
    """Estimate ⟨N⟩, ⟨Lpp⟩, ⟨Z⟩, ⟨R²⟩ and ⟨Lpp²⟩ of one species."""
    moments = rows[list(_MEANS)].astype(np.float64)
    moments["squared_size"] = rows["end_to_end"].fillna(0) ** 2
    moments["squared_length"] = rows["path_length"] ** 2
    frame_keys = [name for name in ("file", "segment", "frame", "step") if name in rows]
    for keys in (["replica"] if "replica" in rows else [], frame_keys):
        if keys and len(rows[keys].drop_duplicates()) > 1:
            units = moments.groupby([rows[key] for key in keys], sort=False, dropna=False)
            sums = units.sum().to_numpy(), units.size().to_numpy()[:, None]
            return estimate_ratio([sums], independent=keys != frame_keys)
    return estimate_ratio([(moments.to_numpy(), 1)], independent=True)


def _derive_quantities(moments: Floats) -> Floats:
    """Apply the estimators of Hoy, Foteinopoulou and Kröger (Phys. Rev. E 80, 031803, 2009)."""
    beads, length, kinks, squared_size, squared_length = moments
    bonds, excess = beads - 1, squared_length / squared_size - 1
    values = np.array(
        [
            *(beads, length, kinks, squared_size),
            beads * bonds / (kinks * bonds + beads),
            beads / kinks,
            bonds * squared_size / length**2,
            bonds / excess if excess > 1e-12 else np.nan,
            squared_size / length,
        ]
    )
    return np.where(np.isfinite(values), values, np.nan)
