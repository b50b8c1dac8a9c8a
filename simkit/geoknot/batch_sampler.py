"""The sampling loop's unit of work: one batch of targets.

A batch draws targets in the least filled bins, and steers one walker of every class to each target.
A target's curves are kept only if every class reaches it. Each attempt derives its random numbers
from the seed and its own index, so the result depends on neither the thread count nor a resume.
"""

import hashlib
from itertools import islice
from typing import Any

import numpy as np
from scipy import ndimage
from threadpoolctl import threadpool_limits

from simkit.arrays import Floats, Ints
from simkit.geoknot.balance import measure_candidates, select_balanced_candidates
from simkit.geoknot.classes import Enantiomer
from simkit.geoknot.features import (
    Feature,
    FeatureGrid,
    compute_feature_values,
    get_custom_functions,
)
from simkit.geoknot.knot_set import KnotSet
from simkit.geoknot.offlattice import randomize_pose
from simkit.geoknot.sampler_state import WALKER_COUNT, SamplerState
from simkit.geoknot.wang_landau import WangLandauSampler, WangLandauWeights
from simkit.lattice.knots import decorrelate_walker, resize_polygon
from simkit.lattice.walk import Walker
from simkit.parallel import map_in_threads
from simkit.seeds import create_generator

# Unbiased runs of `decorrelate_walker` between two curves of a walker, and before its first.
_DECORRELATION_RUNS, _BURN_IN_RUNS = 4, 20
# Steering to a target adds more pivots than those runs contain, so fewer are needed before it.
_BIASED_DECORRELATION_RUNS = 2
_CANDIDATE_COUNT = 14
# The candidates for this many curves are balanced together, and then dropped to save memory.
_MAX_PENDING_CURVES = 2048
_SURVEY_STREAM, _WEIGHTS_STREAM, _TARGET_STREAM, _WALK_STREAM, _BALANCE_STREAM = range(5)


class BatchSampler:
    """The fixed parts of a sampling job. All that changes during the job is in `SamplerState`."""

    def __init__(
        self,
        classes: list[list[Enantiomer]],
        beads: int,
        edges: int,
        features: list[Feature],
        budget: int,
        seed: int,
        threads: int,
    ) -> None:
        self.beads, self.edges, self.budget = beads, edges, budget
        self.seed, self.threads = seed, threads
        self.candidate_count = _CANDIDATE_COUNT if features and len(classes) > 1 else 1
        self.enantiomers = [enantiomer for members in classes for enantiomer in members]
        offsets = np.cumsum([0, *map(len, classes)])
        # Shape (classes, walkers): each walker's index into `enantiomers`.
        self.enantiomer_indices = (
            offsets[:-1, None] + np.arange(WALKER_COUNT) % np.diff(offsets)[:, None]
        )

        def create_sampler(index: int) -> WangLandauSampler:
            enantiomer, rng = self.enantiomers[index], create_generator(seed, _SURVEY_STREAM, index)
            start = resize_polygon(enantiomer.polygon, edges, rng, enantiomer.name)
            return WangLandauSampler(enantiomer.name, start, beads, features, rng)

        self.samplers = map_in_threads(create_sampler, range(len(self.enantiomers)), threads)
        medians = np.array([sampler.medians for sampler in self.samplers]).T
        self.grid = FeatureGrid(
            [
                feature.fill_default_range(beads, feature_medians)
                for feature, feature_medians in zip(features, medians, strict=True)
            ]
        )

    def get_settings(self) -> dict[str, Any]:
        """Return the settings that determine the result, as JSON data."""
        polygon_bytes = b"".join(enantiomer.polygon.tobytes() for enantiomer in self.enantiomers)
        return {
            "knots": list(dict.fromkeys(enantiomer.name for enantiomer in self.enantiomers)),
            "starts": hashlib.sha256(polygon_bytes).hexdigest()[:16],
            "beads": int(self.beads),
            "edges": int(self.edges),
            "seed": int(self.seed),
            "budget": int(self.budget),
            "bias": self.grid.get_settings(),
        }

    def create_state(self, sample_count: int) -> SamplerState:
        """Learn each enantiomer's weights, with an effort proportional to `sample_count`."""
        max_runs = int(np.clip(sample_count // 3, 20, 400))

        def learn_weights(index: int) -> WangLandauWeights:
            rng = create_generator(self.seed, _WEIGHTS_STREAM, index)
            return self.samplers[index].learn_weights(self.grid, max_runs, rng)

        weights = map_in_threads(learn_weights, range(len(self.enantiomers)), self.threads)
        is_visited = np.any([entry.visits for entry in weights], axis=0)
        is_remote = ~ndimage.binary_dilation(is_visited, np.ones((3, 3, 3))).ravel()
        polygons = np.array([sampler.start for sampler in self.samplers])[self.enantiomer_indices]
        return SamplerState.from_weights(weights, polygons, is_remote)

    def restore_state(self, arrays: dict[str, Any]) -> SamplerState:
        """Rebuild the state from a checkpoint, which may have another number of candidates."""
        state = SamplerState(**arrays)
        indices = range(self.candidate_count)
        state.candidates = [curves.take(indices, 1, mode="wrap") for curves in state.candidates]
        return state

    def sample_batch(self, state: SamplerState, sample_count: int) -> None:
        """Attempt up to one target per walker, and record the outcomes in `state`."""
        first_attempt = int(state.tries)
        rng = create_generator(self.seed, _TARGET_STREAM, first_attempt)
        bins = state.select_bins(min(sample_count - len(state.cells), WALKER_COUNT), rng)
        targets = [self.grid.get_corner(index) + rng.random(len(self.grid.shape)) for index in bins]

        def attempt_target(index: int) -> Floats | None:
            candidates = []
            for class_index in range(len(self.enantiomer_indices)):
                attempt = first_attempt + index
                curves = self._sample_candidates(state, class_index, attempt, targets[index])
                if not curves:
                    return None
                candidates.append(np.resize(curves, (self.candidate_count, self.beads, 3)))
            return np.array(candidates)

        state.record_attempts(bins, map_in_threads(attempt_target, range(len(bins)), self.threads))
        pending_count = len(state.candidates) * len(self.enantiomer_indices)
        if pending_count >= _MAX_PENDING_CURVES or len(state.cells) == sample_count:
            self._select_candidates(state)

    def build_knot_set(self, state: SamplerState, settings: dict[str, Any]) -> KnotSet:
        """Assemble the result from a finished `state`."""
        indices = self.enantiomer_indices[:, state.walkers].flat
        enantiomers = [self.enantiomers[index] for index in indices]
        positions = np.stack(state.curves, axis=1).reshape(-1, self.beads, 3)
        return KnotSet(
            positions=positions,
            knot=np.array([enantiomer.name for enantiomer in enantiomers]),
            chirality=np.array([enantiomer.chirality for enantiomer in enantiomers]),
            walker=np.tile(state.walkers, len(self.enantiomer_indices)),
            features=np.array(
                [compute_feature_values(curve, self.grid.features) for curve in positions]
            ),
            coverage=state.bin_counts.reshape(self.grid.shape),
            unreached=state.is_abandoned.reshape(self.grid.shape),
            settings=settings,
        )

    def _sample_candidates(
        self, state: SamplerState, class_index: int, attempt: int, target: Floats
    ) -> list[Floats]:
        """Advance one walker without bias, and steer a copy of it to `target`."""
        rng = create_generator(self.seed, _WALK_STREAM, class_index, attempt)
        walker_index = attempt % WALKER_COUNT
        index = self.enantiomer_indices[class_index, walker_index]
        polygon, sampler = state.polygons[class_index, walker_index], self.samplers[index]
        walker = Walker(polygon, rng)
        run_count = _BIASED_DECORRELATION_RUNS if len(target) else _DECORRELATION_RUNS
        decorrelate_walker(
            walker, _BURN_IN_RUNS if np.array_equal(polygon, sampler.start) else run_count
        )
        polygon[:] = walker.vertices
        in_bin = sampler.generate_curves(
            polygon, self.grid, state.get_weights(index), target, self.budget, rng
        )
        curves = [randomize_pose(curve, rng) for curve in islice(in_bin, self.candidate_count)]
        if all(map(self.enantiomers[index].matches_curve, curves)):
            return curves
        polygon[:] = sampler.start  # A pivot produced another knot with the same invariants.
        return []

    def _select_candidates(self, state: SamplerState) -> None:
        """Move one candidate per pending target and class to `state.curves`."""
        candidates, state.candidates = np.array(state.candidates), []
        selection: Ints = np.zeros(candidates.shape[:2], np.int64)
        if self.candidate_count > 1:
            rng = create_generator(self.seed, _BALANCE_STREAM, len(state.curves))
            custom = get_custom_functions(self.grid.features)
            positions = [
                compute_feature_values(curve, self.grid.features) for curve in candidates[:, 0, 0]
            ]
            # Rounding in a threaded BLAS could change the selection with the number of cores.
            with threadpool_limits(1, "blas"):
                measures = measure_candidates(candidates, custom, rng, self.threads)
                selection = select_balanced_candidates(*measures, np.array(positions))
        selected = np.take_along_axis(candidates, selection[..., None, None, None], axis=2)
        state.curves.extend(selected[:, :, 0])
