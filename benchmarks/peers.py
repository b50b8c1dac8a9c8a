"""The fastest other programs: pythonknot 0.2.0, topoly 1.2.1, Surface Evolver and MDAnalysis.

Each runs on one thread in a separate process, since some crash and others do not terminate.
"""

import multiprocessing
import os
import resource
import runpy
from collections.abc import Callable, Sequence

import numpy as np
from timing import REFERENCE_DIRECTORY

from simkit.arrays import Floats

PEER_TIMEOUT_SECONDS = 15


def identify_knots_with_pythonknot(curves: Floats) -> object:
    from pythonknot import alexander_poly

    return alexander_poly.knot_type(curves, chain_type="ring")


def locate_cores_with_pythonknot(curves: Floats) -> object:
    from pythonknot import alexander_poly

    return alexander_poly.knot_size(curves, chain_type="ring")


def identify_knots_with_topoly(curves: Floats) -> object:
    import topoly

    closed = topoly.Closure.CLOSED
    return [topoly.alexander(c.tolist(), closure=closed, run_parallel=False) for c in curves]


def identify_links_with_topoly(pairs: Sequence[Sequence[Floats]]) -> object:
    import topoly

    options = {"closure": topoly.Closure.CLOSED, "run_parallel": False}
    return [topoly.homfly([a.tolist(), b.tolist()], **options) for a, b in pairs]


def compute_linking_with_topoly(a: Floats, b: Floats) -> object:
    import topoly

    return topoly.gln(a.tolist(), b.tolist())


def minimise_areas_with_evolver(rings: Sequence[Floats]) -> tuple[float, float]:
    """Return the mean minimal area, and the CPU seconds per ring."""
    script = REFERENCE_DIRECTORY.parent / "tools" / "evolver_surface.py"
    return runpy.run_path(str(script))["measure"](rings)


def prepare_mdanalysis_shapes(rings: Floats) -> Callable[[], object]:
    """Build a Universe, and return a function that computes its gyration moments."""
    import MDAnalysis

    residues = np.repeat(np.arange(len(rings)), rings.shape[1])
    universe = MDAnalysis.Universe.empty(
        len(residues),
        len(rings),
        atom_resindex=residues,
        residue_segindex=[0] * len(rings),
        trajectory=True,
    )
    universe.add_TopologyAttr("masses", np.ones(len(residues)))
    universe.atoms.positions = rings.reshape(-1, 3)
    return lambda: universe.atoms.gyration_moments(compound="residues")


def measure_peer_time(job: Callable[[], object], repeats: int = 2) -> float | str:
    """Return the minimum CPU seconds, child processes included, or the reason for a failure."""
    min_seconds, is_missing = multiprocessing.Value("d", np.inf), multiprocessing.Value("b", False)

    def get_cpu_seconds() -> float:
        # Under a limit on CPU time, `time.process_time` advances only every few milliseconds.
        targets = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
        return sum(sum(resource.getrusage(target)[:2]) for target in targets)

    def time_job() -> None:
        for stream in (1, 2):  # A crashing peer prints a long traceback.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        resource.setrlimit(resource.RLIMIT_CPU, (PEER_TIMEOUT_SECONDS, PEER_TIMEOUT_SECONDS))
        try:
            for _ in range(repeats):
                start = get_cpu_seconds()
                job()
                min_seconds.value = min(min_seconds.value, get_cpu_seconds() - start)
        except (ImportError, FileNotFoundError):
            is_missing.value = True

    start_seconds = get_cpu_seconds()
    process = multiprocessing.get_context("fork").Process(target=time_job)
    process.start()
    process.join()
    if min_seconds.value < np.inf:
        return min_seconds.value
    if is_missing.value:
        return "not installed"
    return (
        f"stopped at {PEER_TIMEOUT_SECONDS} s"
        if get_cpu_seconds() - start_seconds > PEER_TIMEOUT_SECONDS - 1
        else "failed"
    )
