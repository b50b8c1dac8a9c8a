"""Independent biased pairs of rings, and the file that `simkit pairs` writes."""

import json
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from simkit.arrays import Floats, Ints
from simkit.errors import SimkitError
from simkit.storage.outputs import is_of_kind
from simkit.storage.versioned_npz import NpzFormat

PAIR_SAMPLES_FORMAT = NpzFormat("file of sampled pairs", "pair_samples_format", 1, "simkit pairs")
#: The rows of `PairSamples.histograms`.
ATTEMPTS, ACCEPTED, DISTANCE_SUM = range(3)
_PER_PAIR_FIELDS = ("positions", "separation", "pool_rings", "pool_group")


@dataclass(frozen=True, eq=False, repr=False)
class PairSamples:
    """Independent configurations of two unlinked, unknotted rings under a harmonic bias.

    Attributes:
        positions: Coordinates in σ, shape (pairs, 2, beads, 3), in single precision. The midpoint
            of each pair's two centres is at the origin.
        separation: The bias's r₀ in σ for each pair, shape (pairs,).
        pool_rings: The pool indices of each pair's two rings, shape (pairs, 2).
        pool_group: An index into `group_ids` for each pair, shape (pairs,). Pairs of different
            groups share no ring and no trajectory, so they are statistically independent.
        group_ids: An identifier of each group, which is the same in files with the same pool.
        histograms: The attempts, the accepted attempts and the sum of the attempts' distances,
            by block of groups and by bin of distance, shape (3, blocks, bins).
        settings: The arguments of `sample_pairs`, and the engine that made the pool.
    """

    positions: Floats
    separation: Floats
    pool_rings: Ints
    pool_group: Ints
    group_ids: Ints
    histograms: Floats
    settings: dict[str, Any]

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, index: slice | Ints) -> Self:
        """Select pairs. `histograms` still describes all attempts."""
        return replace(self, **{name: getattr(self, name)[index] for name in _PER_PAIR_FIELDS})

    def __repr__(self) -> str:
        return f"<PairSamples: {len(self):,} pairs of {self.positions.shape[2]}-bead rings>"

    def compute_potential(self) -> pd.DataFrame:
        """Compute the effective pair potential, V(r) = −kT ln(acceptance rate at distance r).

        Returns:
            A row for each 0.5σ bin with an accepted attempt: the mean `distance` of its attempts
            in σ, their number `attempts`, the `acceptance` rate, the `potential` in kT, which is
            zero at infinite distance, and its `potential_error`. That is a jackknife estimate
            over independent groups of the pool, so it includes the effect of reusing rings.
        """
        blocks = self.histograms[:, :, self.histograms[ACCEPTED].any(axis=0)]
        totals = blocks.sum(axis=1)
        remainders = totals[:, None] - blocks
        with np.errstate(divide="ignore", invalid="ignore"):
            jackknife = np.log(remainders[ATTEMPTS] / remainders[ACCEPTED])
            error = jackknife.std(axis=0) * np.sqrt(len(jackknife) - 1)
        return pd.DataFrame(
            {
                "distance": totals[DISTANCE_SUM] / totals[ATTEMPTS],
                "attempts": totals[ATTEMPTS].astype(np.int64),
                "acceptance": totals[ACCEPTED] / totals[ATTEMPTS],
                "potential": np.log(totals[ATTEMPTS] / totals[ACCEPTED]),
                "potential_error": error,
            }
        )

    def write_file(self, path: str | Path) -> None:
        """Write a .npz file, in which `simkit.load` finds a frame for each pair.

        Args:
            path: The file. It has an array for each attribute; `settings` is JSON text.

        Raises:
            SimkitError: If `path` cannot be written, or is a file of another kind.
        """
        PAIR_SAMPLES_FORMAT.write_arrays(path, vars(self) | {"settings": json.dumps(self.settings)})

    @classmethod
    def read_file(cls, path: str | Path) -> Self:
        """Read a file that `simkit pairs` or `write_file` wrote.

        Args:
            path: The .npz file.

        Returns:
            Its pairs.

        Raises:
            SimkitError: If the file is missing, damaged, of another kind or of a newer format.
        """
        arrays: dict[str, Any] = PAIR_SAMPLES_FORMAT.read_arrays(path)
        try:
            arrays["settings"] = json.loads(arrays["settings"].item())
            samples = cls(**{field.name: arrays[field.name] for field in fields(cls)})
            if samples.positions.shape[1::2] != (2, 3) or not np.isfinite(samples.positions.sum()):
                raise ValueError("positions is not a finite array of shape (pairs, 2, beads, 3)")
            if any(len(arrays[name]) != len(samples) for name in _PER_PAIR_FIELDS):
                raise ValueError(f"the arrays {', '.join(_PER_PAIR_FIELDS)} differ in length")
            if (
                not 0
                <= samples.pool_group.min()
                <= samples.pool_group.max()
                < len(samples.group_ids)
            ):
                raise ValueError("pool_group has an index outside group_ids")
        except (KeyError, ValueError, TypeError) as error:
            raise SimkitError(f"{path} is damaged: {error!r}") from None
        return samples


def is_pair_samples_file(path: str | Path) -> bool:
    """Return whether `path` is a file that `simkit pairs` wrote."""
    return is_of_kind(Path(path).expanduser(), PAIR_SAMPLES_FORMAT.output_kind)
