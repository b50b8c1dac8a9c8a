"""Sets of curves whose classes have the same distribution of the chosen geometric features."""

import logging
import math
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from simkit.errors import SimkitError, SimkitWarning
from simkit.geoknot.batch_sampler import BatchSampler
from simkit.geoknot.classes import (
    BOTH_CHIRALITIES,
    Enantiomer,
    check_stick_number,
    get_enantiomers,
)
from simkit.geoknot.features import Feature
from simkit.geoknot.knot_set import KnotSet, read_arrays, write_arrays
from simkit.lattice.bias import AXES
from simkit.parallel import resolve_thread_count
from simkit.topology.knots.table import parse_chirality

DEFAULT_KNOTS = ("0_1", "3_1")
DEFAULT_BIAS = (Feature("writhe", bins=13), Feature("acn", bins=8))
MAX_BEADS, MAX_EDGES, MAX_BINS, MAX_POINTS = 1_000, 5_000, 10_000, 10**8
_EDGES_PER_BEAD = 3
# The next checkpoint is due after this many times the duration of the last checkpoint's write.
_CHECKPOINT_INTERVAL_FACTOR = 30
_log = logging.getLogger("simkit")


def geoknot(
    knots: Sequence[str | ArrayLike] | str = DEFAULT_KNOTS,
    beads: int = 100,
    samples: int = 1000,
    *,
    seed: int = 0,
    chirality: str = BOTH_CHIRALITIES,
    bias: Sequence[Feature | str] | Feature | str = DEFAULT_BIAS,
    edges: int | None = None,
    budget: int = 1200,
    threads: int | None = None,
    checkpoint: str | Path | None = None,
    progress: Callable[[int, str], None] = lambda completed, note: None,
) -> KnotSet:
    """Sample curves of the given knots, with the same distribution of geometry in every class.

    Args:
        knots: One class each: a name such as "5_2" or "3_1#4_1", or a start polygon of shape
            (N, 3) that has the knot.
        beads: The number of beads in each curve, at most 1,000.
        samples: The number of curves in each class.
        seed: A non-negative integer. With the other settings, it determines the result.
        chirality: "both", "+" or "right", "-" or "left", or a sign for each factor, as "+#-".
        bias: Up to three features, as `Feature` objects or as NAME[=LOW:HIGH[:BINS]], whose joint
            bins are filled evenly. With none, all lattice polygons are equally likely.
        edges: The length of the lattice polygons. The default is 3 per bead, or 1 without bias.
        budget: The maximum number of sweeps (attempted moves per edge) for reaching one bin.
        threads: The number of threads; by default one per core.
        checkpoint: A file for the sampler's state. If it exists, sampling resumes from it. The
            caller deletes it once the result is saved.
        progress: Called with the number of finished curves per class and a status text.

    Returns:
        The curves, centred and with a mean bond of 1, and their labels.

    Raises:
        SimkitError: If an argument is invalid or over its limit, `checkpoint` has other settings,
            or no bin can be reached by every class.
    """
    bias = [bias] if isinstance(bias, Feature | str) else bias
    features = [Feature.from_string(entry) if isinstance(entry, str) else entry for entry in bias]
    knots = [knots] if isinstance(knots, str) else knots
    classes = [get_enantiomers(knot, chirality) for knot in knots]
    threads = resolve_thread_count(threads)
    _check_arguments(classes, beads, samples, features, budget)
    edges = _choose_edge_count(classes, beads, bool(features)) if edges is None else edges
    if not beads <= edges <= MAX_EDGES:
        raise SimkitError(f"`edges=` must be from the {beads} beads to {MAX_EDGES:,}, not {edges}")

    progress(0, "surveying")
    stored, arrays = (
        read_arrays(checkpoint) if checkpoint and Path(checkpoint).exists() else ({}, {})
    )
    grid_features = _adopt_stored_ranges(features, stored)
    sampler = BatchSampler(classes, beads, edges, grid_features, budget, seed, threads)
    settings = {
        "samples": int(samples),
        "chirality": parse_chirality(chirality),
    } | sampler.get_settings()
    if checkpoint and stored:
        _check_same_settings(checkpoint, stored, settings)
        state = sampler.restore_state(arrays)
        _log.info("resuming with %d curves of each knot", len(state.cells))
    else:
        progress(0, "learning the weights")
        state = sampler.create_state(samples)
    hint = (
        f"change the ranges of `bias=`, raise `budget={budget}` or `edges={edges}`, or bias fewer "
        "features"
    )
    checkpoint_deadline = 0.0
    while len(state.cells) < samples:
        if state.is_abandoned.all():
            if checkpoint:
                Path(checkpoint).unlink(missing_ok=True)
            raise SimkitError(f"no bin could be reached by every knot at {beads} beads: {hint}")
        progress(len(state.cells), state.format_progress())
        sampler.sample_batch(state, samples)
        if checkpoint and (now := time.monotonic()) > checkpoint_deadline:
            write_arrays(checkpoint, settings, vars(state))
            checkpoint_deadline = now + _CHECKPOINT_INTERVAL_FACTOR * (time.monotonic() - now)

    if abandoned_bins := np.flatnonzero(state.is_abandoned).tolist():
        message = (
            f"{len(abandoned_bins)} of {sampler.grid.size} bins, such as "
            f"{sampler.grid.describe_bin(abandoned_bins[0])}, could not be reached, and the others "
            "were filled instead"
        )
        if any(feature.low is not None for feature in features):
            warnings.warn(f"{message}: {hint}", SimkitWarning, stacklevel=2)
        else:  # The default ranges deliberately extend to the limits of what is reachable.
            _log.info(message)
    return sampler.build_knot_set(state, settings)


def _adopt_stored_ranges(features: list[Feature], stored: dict[str, Any]) -> list[Feature]:
    """Take the default ranges from a checkpoint's settings, as defaults differ between releases."""
    ranges = {(entry["name"], entry["bins"]): entry for entry in stored.get("bias", [])}
    return [
        Feature(**ranges[feature.name, feature.bins])
        if feature.low is None and (feature.name, feature.bins) in ranges
        else feature
        for feature in features
    ]


def _check_same_settings(path: str | Path, stored: dict[str, Any], new: dict[str, Any]) -> None:
    if changed_keys := [key for key in new if stored.get(key) != new[key]]:
        key = changed_keys[0]
        raise SimkitError(
            f"{path} holds an unfinished set whose {key} was {stored.get(key)}, not {new[key]}: "
            "repeat that command, delete the file, or choose another output"
        )


def _choose_edge_count(classes: list[list[Enantiomer]], beads: int, is_biased: bool) -> int:
    """Choose an even length at which every knot can move.

    The tightest lattice knots need about 6 edges per crossing.
    """
    crossings = max(enantiomers[0].knot.crossings for enantiomers in classes)
    edges = max(
        _EDGES_PER_BEAD * beads if is_biased else beads, 16 + 8 * crossings if crossings else 0
    )
    return edges + edges % 2


def _check_arguments(
    classes: list[list[Enantiomer]], beads: int, samples: int, features: list[Feature], budget: int
) -> None:
    knot_names = [enantiomers[0].knot.name for enantiomers in classes]
    if not knot_names:
        raise SimkitError("`knots` is empty: give at least one knot")
    for names in (knot_names, [feature.name for feature in features]):
        if duplicates := [name for name in names if names.count(name) > 1]:
            raise SimkitError(f"{duplicates[0]} is given twice")
    for enantiomers in classes:
        check_stick_number(enantiomers[0], beads)
    if beads > MAX_BEADS:
        raise SimkitError(f"`beads={beads}` is over the limit of {MAX_BEADS}")
    if min(samples, budget) < 1:
        raise SimkitError(f"`samples={samples}` and `budget={budget}` must be at least 1")
    if (point_count := beads * samples * len(classes)) > MAX_POINTS:
        raise SimkitError(
            f"the set would have {point_count:,} beads, over the limit of {MAX_POINTS:,}: lower "
            "`samples=` and make several sets"
        )
    if len(features) > AXES:
        raise SimkitError(f"`bias=` takes at most {AXES} features, not {len(features)}")
    if (bin_count := math.prod(feature.bins for feature in features)) > MAX_BINS:
        raise SimkitError(
            f"the features make {bin_count:,} joint bins, over the limit of {MAX_BINS:,}"
        )
