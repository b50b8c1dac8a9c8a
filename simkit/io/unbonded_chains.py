"""Chains without bonds: atoms in the order of their ids, by molecule id or by bead count."""

from collections.abc import Callable, Iterable

import numpy as np

from simkit.arrays import Bools, Floats, Ints, compute_group_means
from simkit.errors import SimkitError
from simkit.frame import Box, Chains
from simkit.io import plausibility
from simkit.io.molecular_graph import MAX_SOLVENT_SIZE
from simkit.io.options import ReadOptions, split_evenly
from simkit.io.snapshot import Snapshot
from simkit.io.trajectory import issue_warning

#: Yields the positions of the given atom indices, and the box, in some later frames.
type LaterFrames = Callable[[Ints], Iterable[tuple[Floats, Box | None]]]

#: Ends within this multiple of the longest bond are bonded.
CLOSING_FACTOR = 1.5
MISSING_ID_MESSAGE = (
    "there is no id column, and the coordinates do not confirm that the atoms are in the order of "
    "their chains; dump `id` too, or name a renamed id column with `columns=id=NAME`"
)
TOP_ADVICE = "pass `top=`, a file with the bonds"
_BACKBONE_ADVICE = f"{TOP_ADVICE}, or pick the backbone atoms with `select=`"
# A species with fewer chains cannot show whether its chains close by chance.
_MIN_SPECIES_SIZE = 3


def find_unbonded_chains(atoms: Snapshot, options: ReadOptions, read_later: LaterFrames) -> Chains:
    """Group `atoms` into chains, check them against the coordinates, and identify the rings.

    Args:
        atoms: The selected atoms in the order of their ids, with `ids` and coordinates.
        options: `beads`, `select` and `linear` are used.
        read_later: The source of further frames, which separate rings from linear chains.

    Returns:
        The chains, as indices into `atoms`.

    Raises:
        SimkitError: If the groups are not chains, or rings cannot be told from linear chains.
    """
    groups, basis = _group_atoms(atoms, options)
    points, offsets = atoms.positions[groups.order], groups.offsets
    if not (is_finite := np.isfinite(points).all(axis=1)).all():
        assert atoms.ids is not None
        atom_id = atoms.ids[groups.order[is_finite.argmin()]]
        raise SimkitError(f"atom {atom_id} has a NaN or infinite coordinate")
    _check_groups(atoms, groups, points, basis, options)
    sizes = np.diff(offsets)
    is_ring = np.zeros(len(sizes), bool)
    if not options.linear:
        is_ring = _find_rings(atoms, groups, points, read_later)
        if basis is None and not is_ring.all():
            raise SimkitError(_describe_missing_chains(atoms))
        if not is_ring.all():
            issue_warning(
                f"{(~is_ring).sum()} of {len(sizes)} chains have their ends far apart and are "
                "treated as linear, not as rings; to be certain, "
                + (TOP_ADVICE if is_ring.any() else "pass `linear=True`")
            )
    if is_ring.all():
        return Chains(groups.order, offsets, groups.ids, len(sizes))
    rings_first = np.argsort(~is_ring, kind="stable")
    order = groups.order[np.argsort(np.repeat(~is_ring, sizes), kind="stable")]
    offsets = np.cumsum([0, *sizes[rings_first]])
    return Chains(order, offsets, groups.ids[rings_first], int(is_ring.sum()))


def _group_atoms(atoms: Snapshot, options: ReadOptions) -> tuple[Chains, str | None]:
    """Return open chains, and the name of what separates them; None if all atoms are one chain."""
    atom_count, beads = len(atoms.positions), options.beads
    candidates = [("molecule ids", atoms.molecules)]
    if atoms.molecules is None and (labels := atoms.labels) is not None:
        candidates = [("residues", number_labelled_molecules(atoms))]
        if labels.chain_names is not None:
            candidates.append(("chain names", labels.compute_chain_indices() + 1))
    for basis, molecules in candidates:
        groups = None if molecules is None else _group_by_molecule(atoms, molecules)
        if groups is None:
            continue
        sizes = np.diff(groups.offsets)
        if (sizes != beads).any() if beads else sizes.max() < plausibility.MIN_RING_SIZE:
            continue
        if beads or basis != "residues" or _are_residues_molecules(atoms, groups):
            return groups, basis
    if atom_count < (2 if options.linear else 3):
        raise SimkitError(f"there are {atom_count} atoms, but a ring needs at least three")
    # One open chain has no closure to confirm that it runs on from one molecule into the next.
    if options.linear and not beads and atoms.molecules is not None:
        sizes = np.unique(atoms.molecules[atoms.molecules != 0], return_counts=True)[1]
        if 1 < sizes.max(initial=0) < atom_count:
            raise SimkitError(
                f"there are no bonds, and molecule ids of at most {sizes.max()} atoms may be short "
                f"chains or parts of one; pass `beads=`, the beads per chain, or {_BACKBONE_ADVICE}"
            )
    try:
        sizes = np.diff(split_evenly(atom_count, beads or atom_count))
    except SimkitError as error:
        raise SimkitError(f"{error}; leave out any solvent with `select=`") from None
    return Chains.from_lengths([], sizes.tolist()), f"`beads={beads}`" if beads else None


def number_labelled_molecules(atoms: Snapshot) -> Ints | None:
    """Number the residues, which hold one molecule each in some coarse-grained files."""
    if atoms.labels is None:
        return None
    indices, numbers = atoms.labels.compute_residue_indices(), atoms.labels.residue_numbers
    is_unique = numbers.min() > 0 and len(np.unique(numbers)) == indices[-1] + 1
    return numbers if is_unique else indices + 1


def _are_residues_molecules(atoms: Snapshot, groups: Chains) -> bool:
    points = atoms.positions[groups.order]
    if len(groups.ids) == 1:
        return len(points) < len(atoms.positions)
    is_closed = _measure_gaps(points, groups.offsets, atoms.box) <= CLOSING_FACTOR
    return bool(is_closed.all()) or not plausibility.is_continuous_across_groups(
        points, groups.offsets, atoms.box
    )


def _group_by_molecule(atoms: Snapshot, molecules: Ints) -> Chains | None:
    """Group atoms by molecule id, omitting solvent. Return None if no molecule is left.

    To LAMMPS, id 0 means no molecule. If molecule 0 has bonds like the others, the file counts
    from 0, and all ids are raised by one.
    """
    order = np.argsort(molecules, kind="stable")
    offsets = np.flatnonzero(
        np.diff(molecules[order], prepend=molecules.min() - 1, append=molecules.max() + 1)
    )
    ids, sizes = molecules[order[offsets[:-1]]].astype(np.int64), np.diff(offsets)
    is_chain = sizes > (MAX_SOLVENT_SIZE if sizes.max() > MAX_SOLVENT_SIZE else 2)
    if ids[0] == 0 and is_chain[0] and is_chain[1:].any():
        lengths = plausibility.compute_bond_lengths(atoms.positions[order], offsets, atoms.box)
        longest = np.maximum.reduceat(lengths, offsets[:-1])[is_chain]
        ids += longest[0] <= CLOSING_FACTOR * longest[1:].max()
    is_chain &= ids > 0
    if not is_chain.any():
        return None
    offsets = np.cumsum([0, *sizes[is_chain]])
    return Chains(order[np.repeat(is_chain, sizes)], offsets, ids[is_chain], 0)


def _check_groups(
    atoms: Snapshot, groups: Chains, points: Floats, basis: str | None, options: ReadOptions
) -> None:
    """Raise SimkitError unless the coordinates confirm that each group is a chain."""
    offsets, box = groups.offsets, atoms.box
    if atoms.is_unordered and not plausibility.is_in_chain_order(points, offsets, box):
        hint = "" if basis else "; if the atoms are several chains, pass `beads=`"
        raise SimkitError(MISSING_ID_MESSAGE + hint)
    types = None if atoms.types is None else atoms.types[groups.order]
    is_explicit = options.beads is not None or options.select is not None
    if _may_be_atomistic(atoms) and not is_explicit:
        is_plausible = plausibility.is_in_chain_order(points, offsets, box, allow_uneven=False)
    else:
        is_plausible = not plausibility.has_implausible_bonds(points, offsets, box)
    if not is_plausible and basis is None:
        raise SimkitError(_describe_missing_chains(atoms))
    if not is_plausible:
        longest = plausibility.compute_bond_lengths(points, offsets, box).max()
        raise SimkitError(
            f"chains by {basis}, with beads in the order of their atom ids, have implausible bonds "
            f"(up to {longest:.3g} long); {_BACKBONE_ADVICE}"
        )
    if cause := plausibility.describe_non_chain(points, offsets, types, box):
        if not is_explicit:
            raise SimkitError(f"there are no bonds, and {cause}; {_BACKBONE_ADVICE}")
        issue_warning(f"{cause}, but they are read as chains; check `beads=` and `select=`")


def _may_be_atomistic(atoms: Snapshot) -> bool:
    """Test whether the atoms have several names, or hydrogen among their types."""
    if atoms.labels is not None:
        return bool((atoms.labels.names != atoms.labels.names[0]).any())
    return atoms.types is not None and 0 < int(np.sum(atoms.types == "H")) < len(atoms.types)


def _describe_missing_chains(atoms: Snapshot) -> str:
    cause = "there are no bonds or molecule ids"
    if atoms.molecules is not None and atoms.molecules.any():
        cause = "there are no bonds, the molecule ids hold too few atoms to be chains"
    return (
        f"{cause}, and the atoms do not form one ring; pass `beads=`, the beads per ring, or "
        f"`linear=True` for one open chain, or {_BACKBONE_ADVICE}"
    )


def _measure_gaps(points: Floats, offsets: Ints, box: Box | None) -> Floats:
    """Compute end distances in units of the longest bond that each chain can be expected to have.

    That is the chain's mean bond, times the largest ratio of bond to mean in any chain.
    """
    lengths, sizes = plausibility.compute_bond_lengths(points, offsets, box), np.diff(offsets)
    means = (compute_group_means(lengths, sizes) * sizes / (sizes - 1)).clip(1e-300)
    longest = means * (plausibility.find_longest_bond(lengths / np.repeat(means, sizes)) or 1.0)
    return plausibility.compute_end_distances(points, offsets, box) / longest


def _find_rings(atoms: Snapshot, groups: Chains, points: Floats, read_later: LaterFrames) -> Bools:
    """Mark the chains whose ends stay together, or raise if a linear chain could be among them."""
    gaps, frame_count = _measure_gaps(points, groups.offsets, atoms.box), 1
    if not (is_ring := gaps <= CLOSING_FACTOR).all() and is_ring.any():
        for later_points, box in read_later(groups.order):
            gaps, frame_count = (
                np.fmax(gaps, _measure_gaps(later_points, groups.offsets, box)),
                frame_count + 1,
            )
        is_ring = gaps <= CLOSING_FACTOR
    if is_ring.all() or not is_ring.any():
        return is_ring

    # Chains of one length and one first atom type are expected to be all rings or all linear.
    sizes = np.diff(groups.offsets)
    keys = sizes.astype(str)
    if atoms.types is not None:
        keys = keys + " " + atoms.types[groups.order[groups.offsets[:-1]]].astype(str)
    species = np.unique(keys, return_inverse=True)[1]
    counts, ring_counts = np.bincount(species)[species], np.bincount(species, is_ring)[species]
    is_mixed = (ring_counts > 0) & (ring_counts < counts)
    is_doubtful = is_mixed | (counts < _MIN_SPECIES_SIZE)
    has_near_miss = (plausibility.find_near_misses(gaps, sizes) & is_doubtful).any()
    if (is_mixed.any() and frame_count == 1) or (has_near_miss and (is_doubtful & is_ring).any()):
        raise SimkitError(
            f"the ends of {is_ring.sum()} of {len(sizes)} chains touch, and without bonds rings "
            f"cannot be told from linear chains whose ends touch by chance; {TOP_ADVICE}, or pass "
            "`linear=True` if no chain is a ring"
        )
    return is_ring
