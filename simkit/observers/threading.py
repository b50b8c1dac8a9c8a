"""Threading as an observer."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from simkit.columns import as_table
from simkit.errors import SimkitError
from simkit.extras import require_extra
from simkit.frame import Frame
from simkit.ml.threading import THRESHOLD
from simkit.observers.averaging.species import label_chain_kinds
from simkit.observers.base import Observed, Observer
from simkit.topology.gauss.sums import Device, is_gpu_device
from simkit.topology.surfaces.threading import compute_threading_columns


@dataclass(frozen=True)
class ThreadingObserver(Observer):
    """An observer of the chains that pass through each ring.

    Each table with an `active` chain also has its `active_kind`, "ring" or "linear".

    Args:
        method: "surface" intersects the chains with minimal surfaces and gives the tables
            `threading`, `areas` and `piercings` of `analyse_threading`. "cnn" gives ThreadNet's
            estimate of `threading` only, with a `probability` column.
        weights: For "cnn", the path of a model from `simkit train`. None uses the shipped model.
        threshold: For "cnn", the minimum probability of a listed threading.
        paper_filter: For "cnn", whether to skip pairs whose centres are over 2.5 Rg apart.
        device: For "cnn", where to compute the landscapes and the network: "cpu" or "cuda".

    Raises:
        SimkitError: If an option is invalid or does not apply to `method`, or if the weights
            cannot be loaded on `device`.
    """

    method: str = "surface"
    weights: str | None = None
    threshold: float = THRESHOLD
    paper_filter: bool = False
    device: Device = "cpu"

    def __post_init__(self) -> None:
        if self.method not in ("surface", "cnn"):
            raise SimkitError(
                f"unknown threading method {self.method!r}; the methods are surface and cnn"
            )
        if not 0 <= self.threshold <= 1:
            raise SimkitError(f"`threshold=` is a probability from 0 to 1, not {self.threshold}")
        uses_gpu = is_gpu_device(self.device)
        if self.method == "cnn":
            require_extra("ml", "torch", "safetensors")
            from simkit.ml.threading.detect import load_network

            # Load now, so that an invalid file or a missing GPU fails before a run starts.
            load_network(self.weights, self.device)
        elif self.weights or self.paper_filter or self.threshold != THRESHOLD or uses_gpu:
            raise SimkitError(
                "`weights=`, `threshold=`, `paper_filter=True` and `device=cuda` need the method "
                f"cnn, but the method is {self.method}"
            )

    def observe(self, frame: Frame, threads: int | None = None) -> Observed:
        """Compute the tables of `method`; see `Observer.observe`."""
        if self.method == "cnn":
            from simkit.ml.threading.detect import detect_threadings, load_network

            options = load_network(self.weights, self.device), self.threshold, self.paper_filter
            table = detect_threadings(frame, *options, threads, self.device)
            kinds = pd.Series(label_chain_kinds(frame, table["active"]), table.index, "string")
            table.insert(list(table).index("probability"), "active_kind", kinds)
            return {"threading": table.assign(**_label_parents(frame, table["active"]))}
        tables = compute_threading_columns(frame, threads)
        for name in ("threading", "piercings"):
            active_kind = label_chain_kinds(frame, tables[name]["active"])
            parents = _label_parents(frame, tables[name]["active"])
            tables[name] = {**tables[name], "active_kind": active_kind, **parents}
        return tables


def _label_parents(frame: Frame, chain_ids: Any) -> dict[str, Any]:
    """Return the column `active_parent`, the ring of each tail, if the frame has tadpoles."""
    if frame.parent_ids is None:
        return {}
    return {"active_parent": frame.parent_ids[pd.Index(frame.chain_ids).get_indexer(chain_ids)]}


def find_threadings(
    frame: Frame, method: str = "surface", threads: int | None = None, **options: Any
) -> pd.DataFrame:
    """Find the chains that pass through each ring of a frame.

    Args:
        frame: The frame to search.
        method: "surface" (minimal surfaces) or "cnn" (a trained network).
        threads: The number of threads. None uses every available core.
        **options: For "cnn", the other options of `ThreadingObserver`.

    Returns:
        One row for each passive ring, active chain and periodic image, with the columns `passive`,
        `active`, `image_x`, `image_y`, `image_z`, `piercings` and `depth` (in bonds; NaN between
        linked rings). "surface" adds `q` and `linking_number`, and "cnn" adds `probability`.
        `active_kind` is "ring" or "linear".

    Raises:
        SimkitError: If `frame` is not a `Frame`, a ring cannot be spanned, or an option is invalid.
    """
    return as_table(ThreadingObserver(method, **options).observe(frame, threads)["threading"])
