"""The insertion sampler: a pool from an engine, then chunks of pairs in threads."""

import itertools
import logging
import math
import numbers
import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from simkit.arrays import Floats
from simkit.engines.factory import choose_engine
from simkit.errors import SimkitError, SimkitWarning
from simkit.parallel import map_in_threads, resolve_thread_count
from simkit.runs.pairs.insertion import PackedPool, insert_pairs
from simkit.runs.pairs.pool import MIN_GROUP_COUNT, PoolPlan, build_pool, compute_pool_correlation
from simkit.seeds import create_generator
from simkit.storage.outputs import guard_outputs
from simkit.storage.pair_samples import PAIR_SAMPLES_FORMAT, PairSamples
from simkit.storage.workspace import Workspace, open_workspace

_BEAD_RANGE = (8, 10_000)
_MAX_STIFFNESS = 1000.0
_MAX_SEPARATION = 10_000.0
_BIAS_K_RANGE = (1e-6, 1e12)
_BEADS_PER_CHUNK = 200_000
# The default pool has this many rings times the square root of the number of pairs.
_POOL_SIZE_FACTOR = 14
_MAX_POOL_CORRELATION = 0.6
_BYTES_PER_BEAD = 12
_log = logging.getLogger("simkit")


def sample_pairs(
    beads: int,
    separation: float | Sequence[float] | Floats,
    samples: int,
    *,
    stiffness: float = 0.0,
    bias_k: float = 2.5,
    pool_size: int | None = None,
    seed: int = 0,
    engine: str = "auto",
    threads: int | None = None,
    output: str | Path | None = None,
    progress: Callable[[int, str], None] = lambda percent, stage: None,
) -> PairSamples:
    """Draw independent pairs of unlinked, unknotted Kremer-Grest rings at the temperature 1.

    The ensemble is that of a run of kind `pair`: the two centres are under the bias
    ½ `bias_k` (r − `separation`)². Only isolated rings are simulated, as a pool; pairs of them are
    placed at random, and accepted with their Boltzmann weight.

    Args:
        beads: The length of each ring, from 8 to 10,000.
        separation: The bias's r₀ in σ, or several values.
        samples: The number of pairs for each value of `separation`.
        stiffness: The bending energy K_bend, in kT.
        bias_k: The bias's spring constant, in kT/σ².
        pool_size: The minimum number of isolated rings; by default 14 √(total number of pairs).
        seed: The same seed and engine give the same pairs, for any `threads`.
        engine: "auto", "lammps" or "openmm", for the pool.
        threads: The number of threads for the insertion; by default one per core.
        output: A .npz file for the result. If it is given, partial results are stored beside it,
            and the same call resumes from them after an interruption.
        progress: A function that receives the percentage done and the name of the stage.

    Returns:
        The pairs, ordered by `separation`, with the acceptance statistics.

    Raises:
        SimkitError: If an argument is out of range, the result would not fit in memory, `output`
            cannot be written, or the acceptance rate is below 10⁻⁷.
        RunStopped: If `output` is given and the process receives SIGTERM.
    """
    separations = np.asarray(separation, np.float64).ravel().tolist()
    _check_arguments(beads, separations, samples, stiffness, bias_k, engine)
    beads, samples, total = int(beads), int(samples), int(samples) * len(separations)
    if pool_size is None:
        pool_size = min(math.ceil(_POOL_SIZE_FACTOR * math.sqrt(total)), 2 * total)
    else:
        _check_integer("pool_size", pool_size, 2 * MIN_GROUP_COUNT, 10**9)
    _check_integer("seed", seed, 0, 2**63 - 1)
    _check_memory(beads, total, pool_size)
    plan = PoolPlan.from_size(beads, float(stiffness), int(pool_size), int(seed))
    threads, engine = resolve_thread_count(threads), choose_engine(engine, None)
    settings = {
        "beads": beads,
        "separation": separations,
        "samples": samples,
        "stiffness": plan.stiffness,
        "bias_k": float(bias_k),
        "pool_size": plan.ring_count,
        "seed": plan.seed,
        "engine": engine,
        "platform": _find_platform(engine),
    }
    path = None if output is None else Path(output)
    with (
        guard_outputs((path, PAIR_SAMPLES_FORMAT.output_kind)),
        open_workspace(path, settings) as workspace,
    ):
        _log.info("simulating a pool of %s rings with %s", f"{plan.ring_count:,}", engine)
        rings = build_pool(
            plan,
            engine,
            settings["platform"] != "CPU",
            workspace,
            threads,
            lambda fraction: progress(round(100 * fraction), "pool"),
        )
        correlation = compute_pool_correlation(rings)
        if correlation > _MAX_POOL_CORRELATION + 2 / math.sqrt(plan.ring_count):
            warnings.warn(
                f"consecutive pool rings have a correlation of {correlation:.2f} in Rg², so the "
                "pool may not be equilibrated: increase `pool_size=`",
                SimkitWarning,
                stacklevel=2,
            )
        result = _insert_chunks(plan, rings, settings, workspace, threads, progress)
        if path:
            result.write_file(path)
    return result


def _insert_chunks(
    plan: PoolPlan,
    rings: Floats,
    settings: dict,
    workspace: Workspace,
    threads: int,
    progress: Callable[[int, str], None],
) -> PairSamples:
    """Fill the result in chunks, each with its own random stream and its own stored part."""
    pool, samples = PackedPool.from_rings(rings), settings["samples"]
    separations = np.repeat(settings["separation"], samples)
    positions = np.empty((len(separations), 2, plan.beads, 3), np.float32)
    pool_rings = np.empty((len(separations), 2), np.int64)
    chunk_size = max(1, _BEADS_PER_CHUNK // (2 * plan.beads))
    chunks = [
        slice(first + start, first + min(start + chunk_size, samples))
        for first in range(0, len(separations), samples)
        for start in range(0, samples, chunk_size)
    ]
    finished_chunks = itertools.count(1)

    def fill_chunk(rows: slice) -> Floats:
        r0, count = float(separations[rows.start]), rows.stop - rows.start
        # With r₀ in the seed, files that share a pool and differ in r₀ share no random numbers.
        rng = create_generator(plan.seed, plan.ring_count, rows.start, *r0.as_integer_ratio())
        chunk = workspace.load_or_compute(
            f"pairs-{rows.start}", lambda: insert_pairs(pool, r0, settings["bias_k"], count, rng)
        )
        positions[rows], pool_rings[rows] = chunk["positions"], chunk["pool_rings"]
        progress(100 * next(finished_chunks) // len(chunks), "insertion")
        return chunk["histograms"]

    histograms = np.sum(map_in_threads(fill_chunk, chunks, threads), axis=0)
    groups = pool_rings[:, 0] // (2 * plan.frame_count)
    return PairSamples(
        positions, separations, pool_rings, groups, plan.group_ids, histograms, settings
    )


def _find_platform(engine: str) -> str:
    from simkit.engines.openmm import find_gpu_platform

    return (engine == "openmm" and find_gpu_platform()) or "CPU"


def _check_arguments(
    beads: int, separations: list[float], samples: int, stiffness: float, bias_k: float, engine: str
) -> None:
    _check_integer("beads", beads, *_BEAD_RANGE)
    _check_integer("samples", samples, 1, 10**12)
    if not separations:
        raise SimkitError("`separation=` needs at least one value")
    for separation in separations:
        _check_range("separation", separation, 0, _MAX_SEPARATION)
    _check_range("stiffness", stiffness, 0, _MAX_STIFFNESS)
    _check_range("bias_k", bias_k, *_BIAS_K_RANGE)
    if engine not in ("auto", "lammps", "openmm"):
        raise SimkitError(f"`engine=` must be auto, lammps or openmm, not {engine!r}")


def _check_integer(name: str, value: int, minimum: int, maximum: int) -> None:
    if not isinstance(value, numbers.Integral):
        raise SimkitError(f"`{name}=` must be an integer, not {value!r}")
    _check_range(name, value, minimum, maximum)


def _check_range(name: str, value: float, minimum: float, maximum: float) -> None:
    if not minimum <= value <= maximum:
        raise SimkitError(f"`{name}=` must be from {minimum:,g} to {maximum:,g}, not {value}")


def _check_memory(beads: int, pair_count: int, pool_size: int) -> None:
    # The pool is held twice: as it is stored, and packed for the kernel.
    required = 2 * (pair_count + pool_size) * beads * _BYTES_PER_BEAD
    if required > (available := os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")):
        raise SimkitError(
            f"{pair_count:,} pairs and a pool of {pool_size:,} rings of {beads} beads need "
            f"{required / 1e9:,.0f} GB, but this machine has {available / 1e9:,.0f} GB of memory: "
            "lower `samples=` or `pool_size=`"
        )
