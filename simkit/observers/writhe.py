"""Writhe, linking and the writhe landscape as observers."""

from dataclasses import dataclass

import numpy as np

from simkit.frame import Frame
from simkit.observers.averaging.species import label_chain_kinds, label_kinds
from simkit.observers.base import Observed, Observer
from simkit.topology.gauss.landscapes import compute_chain_writhes, find_landscapes
from simkit.topology.gauss.linking import compute_link_columns
from simkit.topology.gauss.sums import Device


@dataclass(frozen=True)
class WritheObserver(Observer):
    """An observer of each chain's writhe and average crossing number.

    The table `writhe` has the columns `ring` (the chain's id), `writhe`, `acn`, `closed` and
    `kind` ("ring" or "linear"). Linear chains are integrated as open curves.
    """

    def observe(self, frame: Frame, threads: int | None = None) -> Observed:
        """Compute the table `writhe`; see `Observer.observe`."""
        writhe, acn = compute_chain_writhes(frame, threads)
        closed = np.arange(len(writhe)) < frame.ring_count
        columns = {"ring": frame.chain_ids, "writhe": writhe, "acn": acn, "closed": closed}
        return {"writhe": {**columns, "kind": label_kinds(closed)}}


@dataclass(frozen=True)
class LinkingObserver(Observer):
    """An observer of non-zero linking numbers. Its table `linking` is that of `find_links`."""

    def observe(self, frame: Frame, threads: int | None = None) -> Observed:
        """Compute the table `linking`; see `Observer.observe`."""
        return {"linking": compute_link_columns(frame, threads)}


@dataclass(frozen=True)
class LandscapeObserver(Observer):
    """An observer of the writhe landscapes of nearby chains.

    Its table `landscape` is that of `find_landscapes`, in single precision, with `kind_a` and
    `kind_b` ("ring" or "linear").

    Args:
        tolerance: The maximum absolute error of a landscape value. Zero computes exact values.
        device: "cpu" or "cuda".
    """

    tolerance: float = 0.0
    device: Device = "cpu"

    def observe(self, frame: Frame, threads: int | None = None) -> Observed:
        """Compute the table `landscape`; see `Observer.observe`."""
        table = find_landscapes(
            frame, dtype=np.float32, tolerance=self.tolerance, device=self.device, threads=threads
        )
        kinds = {f"kind_{side}": label_chain_kinds(frame, table[f"ring_{side}"]) for side in "ab"}
        return {"landscape": table.assign(**kinds)}
