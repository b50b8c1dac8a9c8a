"""Each quantity of `simkit structure` on one thread, beside NumPy, freud and MDAnalysis.

    python benchmarks/bench_structure.py [QUANTITY...] [--tenfold]

The input is a melt of 200 rings of 400 beads, or with --tenfold that melt tiled 5 x 2 x 1. Every
NumPy version returns the mean and its standard error, as simkit does, and is checked against
simkit's result. Peers marked * are timed on a part of the work, and their time is scaled up.
"""

import os
import sys
import warnings
from collections.abc import Callable
from itertools import product

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import MDAnalysis
import numpy as np
from MDAnalysis.analysis.polymer import PersistenceLength
from MDAnalysis.lib import distances
from scipy import fft
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist
from timing import REFERENCE_DIRECTORY, measure_min_time

import simkit
from simkit.arrays import Floats
from simkit.observers.structure.observer import QUANTITIES, StructureObserver

CUTOFF, Q_MAX, SHELL_COUNT = 1.5, 10.0, 200
WAVENUMBERS = np.r_[0, np.geomspace(0.0025, Q_MAX, 59)]
CHECKED_COLUMNS = {
    "internal_distances": "mean_square_distance",
    "contacts": "probability",
    "bond_correlation": "correlation",
    "form_factor": "form_factor",
    "structure_factor": "structure_factor",
    "gyration": "eigenvalue_3",
}
#: A peer's name, its job, and the fraction of the whole work that the job does.
type Peer = tuple[str, Callable[[], object], float]


def average_chains(values: Floats) -> tuple[Floats, Floats]:
    return values.mean(axis=0), values.std(axis=0, ddof=1) / np.sqrt(len(values))


def correlate_around_rings(vectors: Floats) -> Floats:
    spectra = fft.rfft(vectors, axis=1).view(np.float64)
    length = vectors.shape[1]
    power = np.einsum("mkc,mkc->mk", spectra, spectra)
    return fft.irfft(power, length)[:, : length // 2 + 1] / length


def compute_numpy_distances(rings: Floats) -> tuple[Floats, Floats]:
    products = correlate_around_rings(rings)
    return average_chains(2 * (products[:, :1] - products))


def compute_numpy_bond_correlation(rings: Floats) -> tuple[Floats, Floats]:
    bonds = np.diff(rings, axis=1, append=rings[:, :1])
    bonds /= np.sqrt(np.einsum("mnc,mnc->mn", bonds, bonds))[..., None]
    return average_chains(correlate_around_rings(bonds))


def compute_contacts(
    rings: Floats, find_pairs: Callable[[Floats], Floats]
) -> tuple[Floats, Floats]:
    length = rings.shape[1]
    counts = np.array(
        [np.bincount(np.abs(np.diff(find_pairs(ring))[:, 0]), minlength=length) for ring in rings]
    )
    counts[:, 1:] += counts[:, :0:-1].copy()
    counts[:, 0] = length
    return average_chains(counts[:, : length // 2 + 1] / length)


def compute_form_factor(
    rings: Floats, measure: Callable[[Floats], Floats]
) -> tuple[Floats, Floats]:
    spacing = 0.04 / Q_MAX
    size = int(np.linalg.norm(np.ptp(rings, axis=1), axis=1).max() / spacing) + 2
    counts = [
        np.bincount(measure(ring / spacing).astype(np.intp), minlength=size) for ring in rings
    ]
    terms = np.sinc(np.outer((np.arange(size) + 0.5) * spacing, WAVENUMBERS) / np.pi)
    return average_chains(1 + 2 * np.array(counts, np.float64) @ terms / rings.shape[1])


def compute_numpy_structure_factor(positions: Floats, lengths: Floats) -> tuple[Floats, Floats]:
    """Apply a non-uniform FFT with the same kernel and grid as simkit's."""
    limits = (Q_MAX * lengths / (2 * np.pi)).astype(int)
    shape = [fft.next_fast_len(int(np.ceil(1.25 * (2 * n + 1))), True) for n in limits]

    def evaluate_kernel(offsets: Floats) -> Floats:
        return np.exp(10.97 * (np.sqrt(np.maximum(1 - (offsets / 3) ** 2, 0)) - 1))

    grid = np.zeros(np.prod(shape), np.float32)
    for chunk in np.array_split(positions / lengths * shape, len(positions) // 500):
        cells = np.floor(chunk).astype(int)[..., None] + np.arange(-2, 4)
        a, b, c = evaluate_kernel((cells - chunk[..., None]).astype(np.float32)).transpose(1, 0, 2)
        i, j, k = (cells % np.array(shape)[:, None]).transpose(1, 0, 2)
        rows = ((i[:, :, None] * shape[1] + j[:, None]) * shape[2]).reshape(-1, 1, 36)
        weights = (a[:, :, None] * b[:, None]).reshape(-1, 1, 36) * c[:, :, None]
        np.add.at(grid, (rows + k[:, :, None]).ravel(), weights.ravel())
    indices = [np.arange(-n * (axis < 2), n + 1) for axis, n in enumerate(limits)]
    modes = fft.rfft(grid.reshape(shape))[:, :, : limits[2] + 1]
    modes = fft.fft(fft.fft(modes, axis=1)[:, indices[1]], axis=0)[indices[0]]
    power, squared_q = modes.real**2 + modes.imag**2, np.float32(0)
    offsets = (np.arange(100) + 0.5) * 0.03
    for n, size, length in zip(np.ix_(*indices), shape, lengths, strict=True):
        transform = (
            0.06 * np.cos(2 * np.pi / size * n[..., None] * offsets) @ evaluate_kernel(offsets)
        )
        power *= (transform**-2).astype(np.float32)
        squared_q = squared_q + ((2 * np.pi / length * n) ** 2).astype(np.float32)
    shells = (np.sqrt(squared_q) * np.float32(SHELL_COUNT / Q_MAX)).astype(np.intp)
    shells[: limits[0], :, 0] = shells[limits[0], : limits[1] + 1, 0] = SHELL_COUNT  # −q and 0.
    count, total, squares = (
        np.bincount(shells.ravel(), weights)[:SHELL_COUNT]
        for weights in (None, power.ravel(), power.ravel() ** 2)
    )
    mean = total / count
    return mean / len(positions), np.sqrt((squares / count - mean**2) / (count - 1)) / len(
        positions
    )


def compute_numpy_gyration(rings: Floats) -> tuple[Floats, Floats]:
    length = rings.shape[1]
    offsets = rings - (np.full(length, 1 / length) @ rings)[:, None]
    eigenvalues = np.linalg.eigvalsh(offsets.transpose(0, 2, 1) @ offsets / length)
    deviations = eigenvalues - eigenvalues.mean(axis=1, keepdims=True)
    squares = (deviations**2).sum(axis=1)
    asphericity = 1.5 * squares / eigenvalues.sum(axis=1) ** 2
    return eigenvalues[:, 2], np.c_[
        asphericity, 4 * deviations.prod(axis=1) / (squares / 1.5) ** 1.5
    ]


def list_numpy_and_mdanalysis_peers(frame: simkit.Frame) -> dict[str, list[Peer]]:
    """List each quantity's peers, with the NumPy version first."""
    rings, lengths = frame.positions.reshape(frame.ring_count, -1, 3), frame.box.lengths
    count, length, _ = rings.shape
    residues = np.repeat(np.arange(count), length)
    universe = MDAnalysis.Universe.empty(
        len(residues), count, atom_resindex=residues, trajectory=True
    )
    universe.add_TopologyAttr("masses", np.ones(len(residues)))
    universe.atoms.positions = frame.positions
    chains = [residue.atoms for residue in universe.residues[:20]]

    def find_tree_pairs(ring: Floats) -> Floats:
        return KDTree(ring, balanced_tree=False).query_pairs(CUTOFF, output_type="ndarray")

    def find_capped_pairs(ring: Floats) -> Floats:
        return distances.self_capped_distance(ring, CUTOFF, return_distances=False)

    return {
        "internal_distances": [("NumPy", lambda: compute_numpy_distances(rings), 1)],
        "contacts": [
            ("NumPy", lambda: compute_contacts(rings, find_tree_pairs), 1),
            ("MDAnalysis", lambda: compute_contacts(rings[:50], find_capped_pairs), 50 / count),
        ],
        "bond_correlation": [
            ("NumPy", lambda: compute_numpy_bond_correlation(rings), 1),
            ("MDAnalysis", lambda: PersistenceLength(chains).run(), 20 / count),
        ],
        "form_factor": [
            ("NumPy", lambda: compute_form_factor(rings, pdist), 1),
            ("MDAnalysis", lambda: compute_form_factor(rings, distances.self_distance_array), 1),
        ],
        "structure_factor": [
            ("NumPy", lambda: compute_numpy_structure_factor(frame.positions, lengths), 1)
        ],
        "gyration": [
            ("NumPy", lambda: compute_numpy_gyration(rings), 1),
            ("MDAnalysis", lambda: universe.atoms.gyration_moments(compound="residues"), 1),
        ],
    }


def list_freud_peers(frame: simkit.Frame) -> dict[str, list[Peer]]:
    try:
        import freud
    except ImportError:
        print("freud is not installed: pip install freud-analysis")
        return {}
    freud.parallel.set_num_threads(1)
    rings = frame.positions.reshape(frame.ring_count, -1, 3)
    centred, count = rings - rings.mean(axis=1, keepdims=True), len(rings)
    box, open_box = freud.Box(*frame.box.lengths), freud.Box.cube(200)
    wrapped, ring_indices = box.wrap(frame.positions), np.repeat(np.arange(count), rings.shape[1])

    def find_pairs(ring: Floats) -> Floats:
        options = {"r_max": CUTOFF, "exclude_ii": True}
        pairs = freud.AABBQuery(open_box, ring).query(ring, options).toNeighborList()[:]
        return pairs[pairs[:, 0] < pairs[:, 1]].astype(np.intp)

    def compute_debye() -> object:
        debye = freud.diffraction.StaticStructureFactorDebye(len(WAVENUMBERS), Q_MAX, 0.1)
        return debye.compute((open_box, centred[0]))

    def compute_direct() -> object:
        direct = freud.diffraction.StaticStructureFactorDirect(SHELL_COUNT, Q_MAX, 0, 1000)
        return direct.compute((box, wrapped))

    def compute_gyration() -> object:
        clusters = freud.cluster.ClusterProperties().compute((box, wrapped), ring_indices)
        return np.linalg.eigvalsh(clusters.gyrations)

    return {
        "contacts": [("freud", lambda: compute_contacts(centred[:50], find_pairs), 50 / count)],
        "form_factor": [("freud", compute_debye, 1 / count)],
        "structure_factor": [("freud, about 1,000 wave vectors", compute_direct, 1)],
        "gyration": [("freud", compute_gyration, 1)],
    }


def load_melt(tiles: tuple[int, int, int]) -> simkit.Frame:
    melt = simkit.load(REFERENCE_DIRECTORY / "melts" / "melt_200x400.data.gz")[0]
    shifts = np.array(list(product(*map(range, tiles)))) * melt.box.lengths
    rings = [ring + shift for shift in shifts for ring in melt.rings]
    return simkit.Frame(rings, melt.box.lengths * tiles)


def main() -> None:
    warnings.simplefilter("ignore")
    frame = load_melt((5, 2, 1) if "--tenfold" in sys.argv else (1, 1, 1))
    peers, freud_peers = list_numpy_and_mdanalysis_peers(frame), list_freud_peers(frame)
    print(f"{frame.ring_count:,} rings of 400: CPU ms for one frame")
    for name in [name for name in QUANTITIES if name in sys.argv] or QUANTITIES:
        observer = StructureObserver((name,), CUTOFF, Q_MAX, tuple(WAVENUMBERS), SHELL_COUNT)
        result = observer.observe(frame, 1)[name][CHECKED_COLUMNS[name]]
        np.testing.assert_allclose(result, peers[name][0][1]()[0], rtol=2e-3, atol=1e-3)
        repeats = 2 if name.endswith("factor") else 5 if name == "contacts" else 50
        seconds = measure_min_time(lambda observer=observer: observer.observe(frame, 1), repeats)
        print(f"{name:36}{1e3 * seconds:10.2f}", flush=True)
        for label, job, fraction in peers[name] + freud_peers.get(name, []):
            peer_seconds = measure_min_time(job, repeats if label == "NumPy" else 1) / fraction
            label += "*" * (fraction < 1)
            print(f"    {label:32}{1e3 * peer_seconds:10.2f}{peer_seconds / seconds:8.1f} times")


if __name__ == "__main__":
    main()
