"""g1, g2, g3 and Rouse modes on one thread, beside NumPy, freud and MDAnalysis.

    python benchmarks/bench_motion.py [--tenfold]    # 200 or 2,000 rings of 400
    python benchmarks/bench_motion.py --long         # 200 rings over 1,000 and 10,000 frames

The frames are made in memory by adding one of a few random displacements to a melt, so reading is
not timed. The peers hold the whole trajectory, so they are timed on a few rings and scaled up.
"""

import os
import resource
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from itertools import batched

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import MDAnalysis
import numpy as np
from bench_structure import load_melt
from MDAnalysis.analysis.msd import EinsteinMSD
from scipy import fft
from timing import measure_min_time

from simkit import Frame
from simkit.arrays import Floats
from simkit.observers.dynamics.beads import BeadHistory, DisplacementSums, tabulate_bead_motion
from simkit.observers.dynamics.history import ChainSet
from simkit.observers.dynamics.lags import GROUP_COUNT, choose_lags
from simkit.observers.dynamics.motion import choose_reference_frame
from simkit.observers.dynamics.rouse import RouseSums
from simkit.observers.dynamics.settings import DynamicsSettings
from simkit.topology.structure.rouse import write_internal_coordinates

FRAME_COUNT, PEER_RING_COUNT, BEAD_COUNT = 500, 40, 400


def make_frames(melt: Frame, frame_count: int) -> Iterator[Frame]:
    rng = np.random.default_rng(0)
    variants = melt.positions + rng.normal(0, 0.1, (7, *melt.positions.shape))
    for index in rng.integers(7, size=frame_count):
        yield Frame.from_arrays(variants[index], melt.offsets, melt.chain_ids, melt.ring_count)


def accumulate_frames(frames: list[Frame], quantity: str) -> object:
    """Feed one of the two accumulators as `simkit dynamics` does."""
    count, times = frames[0].ring_count, np.arange(len(frames))
    order = np.argsort(np.arange(count) % GROUP_COUNT, kind="stable")
    lags, lengths = choose_lags(times), np.full(count, BEAD_COUNT)
    displacements = DisplacementSums(times, lags, 0 * order, order, lengths, 3)
    modes = RouseSums(times, lags, order, BEAD_COUNT, True, 3)
    for chunk in batched(frames, 8):
        offsets = np.empty((len(chunk), 3, count * BEAD_COUNT), np.float32)
        centres = np.empty((len(chunk), count, 3))
        for k, frame in enumerate(chunk):
            starts = frame.offsets[order]
            write_internal_coordinates(frame.positions, starts, lengths, offsets[k], centres[k])
        if quantity == "msd":
            displacements.add_frames(offsets, centres)
        else:
            modes.add_frames(offsets)
    return displacements.get_sums(0) if quantity == "msd" else modes.get_amplitude_sums()


def correlate_in_time(series: Floats) -> Floats:
    """Sum the autocorrelations of the columns of `series`, shape (frames, columns)."""
    size = fft.next_fast_len(2 * len(series), real=True)
    power = np.zeros(size // 2 + 1)
    for first in range(0, series.shape[1], 128):  # Blocks of columns stay in the cache.
        spectra = fft.rfft(series[:, first : first + 128], size, axis=0).view(series.dtype)
        power += np.einsum("kc,kc->k", spectra, spectra)
    return fft.irfft(power)[: len(series)]


def compute_fft_msd(paths: Floats) -> Floats:
    series = paths.reshape(len(paths), -1)
    squares = np.einsum("tc,tc->t", series, series)
    ends = np.r_[0, np.cumsum(squares + squares[::-1])[:-1]]
    sums = 2 * squares.sum() - ends - 2 * correlate_in_time(series)
    return sums / np.arange(len(series), 0, -1) / (series.shape[1] / 3)


def compute_numpy_displacements(rings: Floats) -> tuple[Floats, Floats, Floats]:
    g1, g3 = compute_fft_msd(rings), compute_fft_msd(np.full(BEAD_COUNT, 1 / BEAD_COUNT) @ rings)
    return g1, g1 - g3, g3


def compute_numpy_modes(rings: Floats, selected_modes: Floats) -> tuple[Floats, list[Floats]]:
    amplitudes, selected = 0.0, []
    for frame in rings:
        modes = fft.rfft(frame, axis=1, norm="forward").view(np.float64)
        amplitudes += np.einsum("mpc,mpc->p", modes, modes)
        selected.append(modes[:, selected_modes])
    by_mode = np.transpose(selected, (2, 0, 1, 3))
    return amplitudes, [correlate_in_time(mode.reshape(len(rings), -1)) for mode in by_mode]


def compute_freud_msd(rings: Floats) -> object:
    import freud

    freud.parallel.set_num_threads(1)
    return freud.msd.MSD(mode="window").compute(rings.reshape(len(rings), -1, 3))


def compute_mdanalysis_msd(rings: Floats) -> object:
    paths = rings.reshape(len(rings), -1, 3)
    universe = MDAnalysis.Universe.empty(paths.shape[1]).load_new(paths, order="fac")
    return EinsteinMSD(universe, fft=True).run()


def compare_with_peers(melt: Frame) -> None:
    frames = list(make_frames(melt, FRAME_COUNT))
    rings = np.array([frame.rings[:PEER_RING_COUNT] for frame in frames])
    selected = RouseSums(np.arange(2), choose_lags([0, 1]), np.arange(1), BEAD_COUNT, True, 3)
    peers: dict[str, list[tuple[str, Callable[[Floats], object], int]]] = {
        "msd": [
            ("NumPy", compute_numpy_displacements, PEER_RING_COUNT),
            ("freud, g1 only", compute_freud_msd, 4),
            ("MDAnalysis, g1 only", compute_mdanalysis_msd, 4),
        ],
        "rouse": [
            ("NumPy", lambda x: compute_numpy_modes(x, selected.correlated_modes), PEER_RING_COUNT)
        ],
    }
    print(f"{melt.ring_count:,} rings of 400, {FRAME_COUNT} frames: CPU ms per frame")
    for quantity, jobs in peers.items():
        seconds = measure_min_time(lambda quantity=quantity: accumulate_frames(frames, quantity), 1)
        print(f"{quantity:28}{1e3 * seconds / FRAME_COUNT:9.2f}", flush=True)
        for label, job, count in jobs:
            subset = rings[:, :count].copy()
            try:
                peer_seconds = measure_min_time(lambda job=job, subset=subset: job(subset), 2)
            except ImportError as error:
                print(f"    {label:24}{error}")
                continue
            peer_seconds *= melt.ring_count / count
            ratio = peer_seconds / seconds
            print(f"    {label:24}{1e3 * peer_seconds / FRAME_COUNT:9.2f}{ratio:8.1f} times")


def measure_long_series(melt: Frame) -> None:
    lengths = np.diff(melt.offsets)
    chains = ChainSet(melt.chain_ids, melt.ring_count, lengths, DynamicsSettings())
    reference = choose_reference_frame(None, melt.ring_count, False, "")
    for frame_count in (10, 1000, 10_000):
        history = BeadHistory(np.arange(frame_count), make_frames(melt, frame_count), chains, None)
        start = time.process_time()
        list(tabulate_bead_motion([history], reference))
        seconds, usage = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF)
        print(f"{frame_count:6,} frames: {seconds:5.1f} CPU s, {usage.ru_maxrss >> 10} MiB at peak")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    melt = load_melt((5, 2, 1) if "--tenfold" in sys.argv else (1, 1, 1))
    (measure_long_series if "--long" in sys.argv else compare_with_peers)(melt)
