"""Observers that identify knots and links."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from simkit.columns import Columns, as_table
from simkit.errors import SimkitError, SimkitWarning
from simkit.frame import Frame
from simkit.frame.neighbor_search import find_overlapping_pairs, make_image_columns
from simkit.observers.base import Observed, Observer
from simkit.parallel import map_in_threads
from simkit.topology.knots import Knot, Link, closure_probabilities
from simkit.topology.knots.core import find_core
from simkit.topology.knots.identify import identify_rings
from simkit.topology.knots.links import identify_validated_link
from simkit.topology.knots.open_chains import identify_validated_chain


@dataclass(frozen=True)
class KnotObserver(Observer):
    """An observer that identifies the knot of each ring.

    The table `knots` has the columns ring, knot, chirality, determinant, v2, v3, proved and
    crossings. Determinants are int64, or Python integers in a frame where one exceeds that range.
    A biomolecule whose file names its chains also gets the column chain_name.

    Args:
        core: Whether to add core_start and core_end, the zero-based bead indices of each knot's
            core. A biomolecule also gets core_start_residue and core_end_residue.
        open: Whether to include linear chains, under the minimally interfering closure, and add the
            column closed.
        closures: The number of random closures per linear chain. If positive, it adds the table
            `closures` with the columns ring, knot, chirality and probability.

    Raises:
        SimkitError: If `closures` is negative, or is positive without `open`.
    """

    core: bool = False
    open: bool = False
    closures: int = 0

    def __post_init__(self) -> None:
        if self.closures < 0:
            raise SimkitError(f"`closures=` must be at least 0, not {self.closures}")
        if self.closures and not self.open:
            raise SimkitError("random closures are for linear chains, so they need `open=True`")

    def observe(self, frame: Frame, threads: int | None = None) -> Observed:
        """Identify the knots of one frame.

        Args:
            frame: The frame.
            threads: The number of threads. Default: all available cores.

        Returns:
            The columns of the table `knots`, and of `closures` if requested.

        Raises:
            SimkitError: If a chain intersects itself, or all chains are linear and `open` is false.
        """
        knots = self._identify_chains(frame, threads)
        # Most rings share a few cached Knot objects, so compute the columns once per object.
        distinct = list({id(knot): knot for knot in knots}.values())
        distinct_indices = {id(knot): index for index, knot in enumerate(distinct)}
        rows = np.array([distinct_indices[id(knot)] for knot in knots], np.int64)
        _warn_about_limits(distinct)
        closed = np.arange(len(knots)) < frame.ring_count
        columns: dict[str, Any] = {"ring": frame.chain_ids[: len(knots)]}
        columns |= {name: values[rows] for name, values in _make_knot_columns(distinct).items()}
        if self.open:
            columns["closed"] = closed
        if self.core:
            jobs = zip(frame.chains, closed.tolist(), knots, strict=False)
            cores = map_in_threads(lambda job: find_core(*job) or (None, None), jobs, threads)
            columns["core_start"] = pd.array([start for start, _ in cores], dtype="Int64")
            columns["core_end"] = pd.array([end for _, end in cores], dtype="Int64")
            if (numbers := frame.residue_numbers) is not None:
                for k, name in enumerate(("core_start_residue", "core_end_residue")):
                    starts = zip(frame.offsets, cores, strict=False)
                    residues = [
                        None if c[k] is None else numbers[start + c[k]] for start, c in starts
                    ]
                    columns[name] = pd.array(residues, dtype="Int64")
        if frame.chain_names is not None:
            columns["chain_name"] = np.array(frame.chain_names[: len(knots)], dtype=str)
        tables: dict[str, Columns] = {"knots": columns}
        if self.closures:
            tables["closures"] = self._tabulate_closures(frame, threads)
        return tables

    def _identify_chains(self, frame: Frame, threads: int | None) -> list[Knot]:
        knots = identify_rings(frame, threads)
        if self.open:
            chains = zip(frame.linear, [f"chain {k}" for k in frame.linear_ids], strict=True)
            knots += map_in_threads(lambda chain: identify_validated_chain(*chain), chains, threads)
        elif len(frame.linear_ids):
            advice = "an open chain has no knot type until it is closed; pass `open=True`"
            if not knots:
                raise SimkitError(f"there are only linear chains: {advice}")
            warnings.warn(f"linear chains are left out: {advice}", SimkitWarning, stacklevel=3)
        return knots

    def _tabulate_closures(self, frame: Frame, threads: int | None) -> pd.DataFrame:
        results = map_in_threads(
            lambda chain: closure_probabilities(chain, self.closures), frame.linear, threads
        )
        table = as_table(
            {
                "ring": np.repeat(
                    frame.linear_ids, [len(probabilities) for probabilities in results]
                ),
                **_make_name_columns(
                    "knot", [knot for probabilities in results for knot in probabilities]
                ),
                "probability": np.array(
                    [p for probabilities in results for p in probabilities.values()]
                ),
            }
        )
        # Different knots beyond the table have the same name.
        return table.groupby(["ring", "knot", "chirality"], sort=False, as_index=False).sum()


@dataclass(frozen=True)
class LinkObserver(Observer):
    """An observer that identifies the link of each pair of rings that is not proved to be split.

    The table `links` has one row per pair and periodic image of the second ring, with the columns
    ring_a, ring_b, image_x, image_y, image_z, link, chirality, linking_number, linked and proved.
    """

    def observe(self, frame: Frame, threads: int | None = None) -> Observed:
        """Identify the links of one frame.

        Args:
            frame: The frame.
            threads: The number of threads. Default: all available cores.

        Returns:
            The columns of the table `links`.

        Raises:
            SimkitError: If two segments intersect.
        """
        a, b, images = find_overlapping_pairs(frame)
        shifts, names = (
            frame.compute_shifts(images),
            [f"ring {ring}" for ring in frame.ids.tolist()],
        )

        def identify_pair(pair: int) -> Link:
            curves = frame.chains[a[pair]], frame.chains[b[pair]] + shifts[pair]
            return identify_validated_link(*curves, (names[a[pair]], names[b[pair]]))

        pairs = np.flatnonzero(b < frame.ring_count)
        results = map_in_threads(identify_pair, pairs.tolist(), threads)
        pairs = pairs[[link.linked is not False for link in results]]
        links = [link for link in results if link.linked is not False]
        _warn_about_limits(links)
        columns = {
            "ring_a": frame.chain_ids[a[pairs]],
            "ring_b": frame.chain_ids[b[pairs]],
            **make_image_columns(images[pairs]),
            **_make_name_columns("link", links),
            "linking_number": np.array([link.linking_number for link in links], dtype=np.int64),
            "linked": pd.array([link.linked for link in links], dtype="boolean"),
            "proved": np.array([link.proved for link in links], dtype=bool),
        }
        return {"links": columns}


def _make_knot_columns(knots: list[Knot]) -> dict[str, NDArray[Any]]:
    determinants = [knot.determinant for knot in knots]
    dtype = np.int64 if max(determinants, default=0) < 2**63 else object
    return {
        **_make_name_columns("knot", knots),
        "determinant": np.array(determinants, dtype),
        "v2": np.array([knot.v2 for knot in knots], np.int64),
        "v3": np.array([knot.v3 for knot in knots], np.int64),
        "proved": np.array([knot.proved for knot in knots], bool),
        "crossings": np.array([knot.crossings for knot in knots], np.int64),
    }


def _make_name_columns(column: str, results: Sequence[Knot | Link]) -> dict[str, Any]:
    return {
        column: np.array([result.name for result in results], dtype=str),
        "chirality": np.array([result.chirality for result in results], dtype=str),
    }


def _warn_about_limits(results: Sequence[Knot | Link]) -> None:
    if limit := next((result.limit_reached for result in results if result.limit_reached), ""):
        warnings.warn(f"some names are unresolved: {limit}", SimkitWarning, stacklevel=3)
