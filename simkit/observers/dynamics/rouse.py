"""The amplitudes, correlations and relaxation times of Rouse modes."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from simkit.arrays import Floats, Ints
from simkit.observers.averaging.estimates import BlockAccumulator, combine_errors, estimate_ratio
from simkit.observers.dynamics.lags import GROUP_COUNT, Curve, Lags, LagSums
from simkit.observers.dynamics.motion import LagAccumulator
from simkit.observers.dynamics.summary import estimate_relaxation_time
from simkit.observers.dynamics.tabulation import NamedRows, make_summary_row
from simkit.topology.structure.rouse import extract_rouse_modes

# Up to this many modes all have a correlation function. Of more, a logarithmic selection has one.
_MAX_CORRELATED_MODE_COUNT, _SELECTED_MODE_COUNT = 32, 20
# The number of stored values times the longest lag, in frames, that uses every origin.
_WINDOW_VALUES = 400_000


class RouseSums:
    """The sums of one replica's chains of one length and kind.

    Args:
        times: The time of every frame that will be added.
        lags: The lags to evaluate.
        chain_indices: The index of each chain in the system, by which errors are grouped.
        length: The number of beads of each chain.
        closed: Whether the chains are rings.
        axis_count: The number of Cartesian components.

    Attributes:
        correlated_modes: The mode numbers p that have a correlation function.
    """

    def __init__(
        self,
        times: Floats,
        lags: Lags,
        chain_indices: Ints,
        length: int,
        closed: bool,
        axis_count: int,
    ) -> None:
        self._closed, self._batches = closed, chain_indices % GROUP_COUNT
        self._batch_sizes = np.bincount(self._batches, minlength=GROUP_COUNT)[:, None]
        last_mode = length // 2 if closed else length - 1
        self.correlated_modes = np.arange(1, last_mode + 1)
        if last_mode > _MAX_CORRELATED_MODE_COUNT:
            spread = np.geomspace(1, last_mode, _SELECTED_MODE_COUNT).round().astype(np.int64)
            self.correlated_modes = np.union1d(spread, np.arange(1, 9))
        self._rows_per_chain = axis_count * (1 + closed)
        chains = np.repeat(chain_indices, self._rows_per_chain)
        column_count = len(self.correlated_modes)
        window = 1 + _WINDOW_VALUES // (len(chains) * column_count)
        self._products = LagAccumulator(
            times, lags, 0 * chains, chains, column_count, True, window, np.float32
        )
        self._blocks, self._batch_sums = BlockAccumulator(), np.zeros((GROUP_COUNT, last_mode))

    def add_frames(self, coordinates: Floats) -> None:
        """Add the next frames, of shape (frames, axes, beads of all the chains)."""
        chains = coordinates.reshape(*coordinates.shape[:2], len(self._batches), -1)
        squares, selected = extract_rouse_modes(
            chains, self._closed, self._batches, GROUP_COUNT, self.correlated_modes
        )
        self._batch_sums += squares.sum(axis=0)[:, 1:]
        for frame_sums in squares.sum(axis=1)[:, 1:]:
            self._blocks.add_frame(frame_sums, len(self._batches))
        self._products.add_frames(selected.transpose(0, 2, 1))

    def get_amplitude_sums(self) -> tuple[tuple[Floats, Floats], tuple[Floats, Floats]]:
        """Return the sums of |X(p)|² with their counts, by block of frames and by chain batch."""
        batch_counts = self._batch_sizes * float(self._blocks.frame_count)
        return self._blocks.get_block_sums(), (self._batch_sums, batch_counts)

    def get_product_sums(self, column: int) -> LagSums:
        """Return the sums of X(p, t + lag)·X(p, t)* for p = `correlated_modes[column]`."""
        sums, counts, span = self._products.get_sums()
        return LagSums(sums[:, :, 0, column], counts[:, :, 0, 0] / self._rows_per_chain, span)


def tabulate_rouse_modes(
    replicas: Sequence[RouseSums], lags: Lags, species: str, components: str
) -> Iterator[NamedRows]:
    """Yield `rouse_modes`, `rouse_correlation`, and the slowest mode's row of `summary`."""
    by_block, by_batch = zip(*(replica.get_amplitude_sums() for replica in replicas), strict=True)
    amplitudes = estimate_ratio(by_block)
    error = amplitudes.error
    if len(replicas) == 1:
        error = combine_errors(amplitudes, estimate_ratio(by_batch, independent=True))
    labels, times = {"species": species, "components": components}, {}
    for column, mode in enumerate(replicas[0].correlated_modes.tolist()):
        curve = Curve(lags, [replica.get_product_sums(column) for replica in replicas])
        times[mode] = estimate_relaxation_time(curve)
        values, errors = curve.estimate_normalised()
        rows = {"mode": mode, "lag": curve.lags, "correlation": values, "error": errors}
        yield "rouse_correlation", pd.DataFrame({**rows, "samples": curve.samples, **labels})
    table = pd.DataFrame({"mode": np.arange(len(error)) + 1, "amplitude": amplitudes.value})
    names = ["relaxation_time", "relaxation_time_error", "status"]
    relaxation = pd.DataFrame([result[:3] for result in times.values()], list(times), names)
    table = table.assign(error=error).join(relaxation, on="mode").fillna({"status": "not_computed"})
    yield "rouse_modes", table.assign(**labels)
    yield make_summary_row(species, "rouse_time", times[1])
