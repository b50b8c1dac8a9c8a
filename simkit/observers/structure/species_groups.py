"""The chains of each species, in the groups of equal length that the kernels take."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from simkit.arrays import Ints
from simkit.frame import Frame
from simkit.observers.averaging.species import (
    MAX_SPECIES_COUNT,
    Labels,
    SpeciesIds,
    Split,
    label_chains,
    label_kinds,
)
from simkit.topology.structure.groups import ChainGroup


class SpeciesGroups(NamedTuple):
    """The species label of each chain, and the groups of each species in order of length."""

    labels: Labels
    groups: dict[str, list[ChainGroup]]


def group_chains(frame: Frame, split: Split, species: SpeciesIds | None) -> SpeciesGroups:
    """Label the chains as `label_species` does, and group them by label and length.

    Curves along the contour depend on the chain length. So `split="kind"` adds the length to the
    labels of a kind with several lengths, unless that would give more than 32 labels.
    """
    labels, layout = _compute_layout(
        frame.offsets.tobytes(),
        frame.chain_ids.tobytes(),
        frame.ring_count,
        split,
        tuple((name, tuple(ids)) for name, ids in (species or {}).items()),
    )
    groups = {
        label: [ChainGroup(frame.positions, *group) for group in members]
        for label, members in layout.items()
    }
    return SpeciesGroups(labels, groups)


@lru_cache(maxsize=4)
def _compute_layout(
    offset_bytes: bytes,
    id_bytes: bytes,
    ring_count: int,
    split: Split,
    species: tuple[tuple[str, tuple[int, ...]], ...],
) -> tuple[Labels, dict[str, list[tuple[Ints, int, bool]]]]:
    """Compute the labels and groups. They are cached, as they cost as much as the fast kernels."""
    offsets, ids = np.frombuffer(offset_bytes, np.int64), np.frombuffer(id_bytes, np.int64)
    lengths, is_ring = np.diff(offsets), np.arange(len(ids)) < ring_count
    labels = label_chains(ids, label_kinds(is_ring), lengths, split, dict(species))
    pairs = set(zip(labels.tolist(), lengths.tolist(), strict=True))
    if split == "kind" and len(pairs) <= MAX_SPECIES_COUNT:
        names, counts = np.unique([label for label, _ in pairs], return_counts=True)
        by_length = label_chains(ids, label_kinds(is_ring), lengths, "length", dict(species))
        labels = np.where(np.isin(labels, names[counts > 1]), by_length, labels)
    layout = {}
    for label in dict.fromkeys(labels.tolist()):
        members = np.flatnonzero(labels == label)
        layout[label] = [
            (offsets[members[lengths[members] == length]], length, bool(is_ring[members[0]]))
            for length in np.unique(lengths[members]).tolist()
        ]
    return labels, layout
