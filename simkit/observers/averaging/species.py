"""The labels by which statistics group chains."""

from collections.abc import Iterable, Mapping
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from simkit.errors import SimkitError
from simkit.frame import Frame

Split = Literal["kind", "length", "species"]
#: The ids of the chains of each named species.
type SpeciesIds = Mapping[str, Iterable[int]]
type Labels = NDArray[np.str_]

RING, LINEAR = "ring", "linear"
#: The `species` of a quantity of the whole system.
ALL_SPECIES = "all"
MAX_SPECIES_COUNT = 32


def label_kinds(is_ring: ArrayLike) -> Labels:
    """Convert flags to the values of a `kind` column: "ring" or "linear"."""
    return np.where(is_ring, RING, LINEAR)


def label_chain_kinds(frame: Frame, chain_ids: ArrayLike | None = None) -> Labels:
    """Label the chains with these ids, by default all chains of `frame`, "ring" or "linear"."""
    if chain_ids is None:
        return label_kinds(np.arange(len(frame.chain_ids)) < frame.ring_count)
    if not len(frame.linear_ids):
        return np.full(np.shape(chain_ids), RING)
    return label_kinds(np.isin(chain_ids, frame.linear_ids, invert=True))


def label_species(frame: Frame, split: Split = "kind", species: SpeciesIds | None = None) -> Labels:
    """Label each chain of a frame with the group in which it is averaged.

    Args:
        frame: The frame whose chains are labelled.
        split: "kind" gives "ring" and "linear". "length" adds the number of beads, as in
            "ring N=100". "species" requires `species`.
        species: The chain ids of each named species. The name precedes the label of `split`, as
            in "knotted ring". Chains that are not listed have no name.

    Returns:
        One label for each of `frame.chain_ids`. Rings and linear chains never share a label.

    Raises:
        SimkitError: If `split` or `species` is invalid, or there are over 32 labels.
    """
    kinds = label_chain_kinds(frame)
    return label_chains(frame.chain_ids, kinds, np.diff(frame.offsets), split, species)


def label_chains(
    chain_ids: ArrayLike,
    kinds: ArrayLike,
    bead_counts: ArrayLike | None,
    split: Split = "kind",
    species: SpeciesIds | None = None,
) -> Labels:
    """Label chains as `label_species` does, from arrays with one entry for each chain."""
    if split not in get_args(Split):
        raise SimkitError(f"`split=` must be kind, length or species, not {split!r}")
    if split == "species" and not species:
        raise SimkitError("`split=species` needs the chain ids of each species in `species=`")
    labels = np.asarray(kinds, str)
    if split == "length":
        if bead_counts is None:
            raise SimkitError("`split=length` needs the table shape with its column beads")
        labels = labels + " N=" + np.asarray(bead_counts, np.int64).astype(str)
    names = np.full(len(labels), "", object)
    for name, ids in (species or {}).items():
        listed = np.fromiter(ids, np.int64)
        if len(unknown := np.setdiff1d(listed, chain_ids)):
            raise SimkitError(
                f"the species {name!r} lists chain {unknown[0]}, which does not exist"
            )
        is_member = np.isin(chain_ids, listed)
        if names[is_member].any():
            raise SimkitError(f"the species {name!r} lists a chain that another species has")
        names[is_member] = f"{name} "
    labels = names.astype(str) + labels
    if (label_count := len(np.unique(labels))) > MAX_SPECIES_COUNT:
        raise SimkitError(
            f"the chains form {label_count} groups, but at most {MAX_SPECIES_COUNT} are averaged "
            "separately; group them with `species=` and `split=species`"
        )
    return labels


def label_pair(passive: str, active: str) -> str:
    """Label the threadings of one species of ring by one species of chain."""
    return f"{active} through {passive}"
