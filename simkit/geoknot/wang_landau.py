"""Flat-histogram weights for one enantiomer, and the steering of a polygon to a given bin."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from simkit.arrays import Floats, Ints
from simkit.errors import SimkitError
from simkit.geoknot.features import (
    BUILT_IN_FEATURES,
    Feature,
    FeatureGrid,
    compute_feature_values,
)
from simkit.geoknot.offlattice import compute_mean_bond_length, move_off_lattice
from simkit.lattice.bias import AXES, CUSTOM, Bias, create_empty_bias
from simkit.lattice.knots import decorrelate_walker
from simkit.lattice.walk import Walker, WalkSchedule
from simkit.topology.functionals import (
    ENTANGLEMENT_REACH,
    ENTANGLEMENT_SEPARATION,
    evaluate_custom_functional,
)

# A sweep is one attempted BFACF move per edge. A run is one call of `Walker.run`.
_SWEEPS_PER_ROUND, _PIVOTS_PER_ROUND, _ROUNDS_PER_RUN = 4, 12, 5
# Most BFACF moves only flip a corner, which changes the shape least for its cost.
_FLIP_FRACTION = 0.5
# Steering takes this many runs per unbiased standard deviation of distance, within the range.
_STEERING_RUNS_PER_SIGMA, _STEERING_RUN_RANGE = 2.5, (3, 14)
# Once one curve is in the bin, further candidates get at most this many sweeps.
_MAX_CANDIDATE_SWEEPS = 320
_SURVEY_POLYGON_COUNT = 40
_STAGE_COUNT = 7
# A histogram is flat once its least visited bin holds this fraction of the mean.
_FLATNESS_THRESHOLD = 0.5
# The first stage can raise ln g by this much in every bin.
_INITIAL_LOG_DENSITY_RANGE = 30
# The thermal fluctuation in a spring, as a fraction of the feature's unbiased standard deviation.
_SPRING_FLUCTUATION = 0.6
# The spring's centre is corrected by this fraction of the off-lattice curve's error.
_FEEDBACK_GAIN = 0.12


class WangLandauWeights(NamedTuple):
    """The learnt ln g and visit counts, and the grid's origin and bin widths in lattice values."""

    origin: Floats
    width: Floats
    log_density: Floats
    visits: Ints


class WangLandauSampler:
    """The sampler of one enantiomer.

    The constructor surveys unbiased polygons for each feature's median and standard deviation.
    """

    def __init__(
        self,
        name: str,
        start: Ints,
        beads: int,
        features: Sequence[Feature],
        rng: np.random.Generator,
    ) -> None:
        self.start, self.beads, self.features = start, beads, features
        edges = len(start)
        max_edges = edges + 2 * (4 + edges // 64)
        attempts = _SWEEPS_PER_ROUND * edges, _PIVOTS_PER_ROUND
        self._schedule = WalkSchedule(
            _ROUNDS_PER_RUN, *attempts, edges, max_edges, flip_fraction=_FLIP_FRACTION
        )
        self._custom_features = {
            axis: partial(self._evaluate_custom_feature, feature)
            for axis, feature in enumerate(features)
            if feature.function
        }
        walker, survey = Walker(start, rng), []
        for _ in range(_SURVEY_POLYGON_COUNT):
            decorrelate_walker(walker, 3)
            if (curve := move_off_lattice(walker.vertices, beads, rng)) is not None:
                survey.append((walker.vertices, curve))
        if len(survey) < 2:
            raise SimkitError(
                f"`beads={beads}` is too few for {name}: of {_SURVEY_POLYGON_COUNT} polygons, "
                f"{len(survey)} could be reduced to that length without changing the knot"
            )
        bond_length = float(np.mean([compute_mean_bond_length(curve) for _, curve in survey]))
        value_indices = [
            BUILT_IN_FEATURES.get(feature.name, CUSTOM + axis)
            for axis, feature in enumerate(features)
        ]
        self._zero_bias = create_empty_bias()._replace(
            features=np.array(value_indices, np.int64),
            contact_distance=ENTANGLEMENT_REACH * bond_length,
            separation=round(ENTANGLEMENT_SEPARATION * edges / beads),
        )
        self._lattice_values = [
            self._measure_walker(Walker(vertices, rng, self._custom_features))
            for vertices, _ in survey
        ]
        self._curve_values = [
            compute_feature_values(curve / compute_mean_bond_length(curve), features)
            for _, curve in survey
        ]
        self.medians = np.median(self._curve_values, axis=0)
        self._deviations = np.std(self._curve_values, axis=0)

    def learn_weights(
        self, grid: FeatureGrid, max_runs: int, rng: np.random.Generator
    ) -> WangLandauWeights:
        """Run Wang-Landau sampling. ln f halves when the histogram is flat, or after `max_runs`."""
        shape = grid.shape + (1,) * (AXES - len(grid.shape))
        log_density, visits = np.zeros(shape), np.zeros(shape, np.int64)
        if not self.features:
            return WangLandauWeights(grid.low, grid.width, log_density, visits + 1)
        walker = Walker(self.start, rng, self._custom_features)
        moves_per_stage = max_runs * self._schedule.rounds * self._schedule.pushes
        increment = _INITIAL_LOG_DENSITY_RANGE * grid.size / moves_per_stage
        for _ in range(_STAGE_COUNT):
            weights = WangLandauWeights(
                *self._map_grid_to_lattice(grid), log_density, np.zeros_like(visits)
            )
            bias = self._create_bias(grid, weights)._replace(increment=increment)
            bias.free_range[:, 1] = shape
            for run in range(1, max_runs + 1):
                values = walker.run(self._schedule, bias)
                if run % 4 == 0 and (curve := self._make_curve(walker.vertices, rng)) is not None:
                    self._lattice_values.append(values)
                    self._curve_values.append(compute_feature_values(curve, self.features))
                counts = bias.visits[visits + bias.visits > 0]
                is_flat = counts.size and counts.min() > _FLATNESS_THRESHOLD * counts.mean()
                if 4 * run > max_runs and is_flat:
                    break
            visits += bias.visits
            increment /= 2
        return weights._replace(visits=visits)

    def generate_curves(
        self,
        vertices: Ints,
        grid: FeatureGrid,
        weights: WangLandauWeights,
        target: Floats,
        max_sweeps: int,
        rng: np.random.Generator,
    ) -> Iterator[Floats]:
        """Steer a polygon to the grid position `target`, and yield its curves that are in that bin.

        On the flattened landscape, a soft spring reaches the target much sooner than diffusion
        would. The spring then holds the polygon there for up to `max_sweeps`.
        """
        axis_count = len(target)
        walker = Walker(vertices, rng, self._custom_features)
        bias = self._create_bias(grid, weights)
        start = (self._measure_walker(walker) - weights.origin) / weights.width
        stretch = (target - start) * np.sqrt(bias.spring[:axis_count])
        distance = _SPRING_FLUCTUATION * np.linalg.norm(stretch)
        run_count = int(np.clip(_STEERING_RUNS_PER_SIGMA * distance, *_STEERING_RUN_RANGE))
        for centre in np.linspace(start, target, run_count + 1)[1:] if axis_count else ():
            bias.free_range[:axis_count] = centre[:, None]
            walker.run(self._schedule, bias)
        remaining_sweeps = max_sweeps
        while remaining_sweeps > 0:
            if (curve := self._make_curve(walker.vertices, rng)) is not None:
                position = grid.locate_values(compute_feature_values(curve, self.features))
                bias.free_range[:axis_count] += _FEEDBACK_GAIN * (target - position)[:, None]
                if (np.floor(position) == np.floor(target)).all():
                    yield curve
                    remaining_sweeps = min(remaining_sweeps, _MAX_CANDIDATE_SWEEPS)
            walker.run(self._schedule._replace(rounds=1), bias)
            remaining_sweeps -= _SWEEPS_PER_ROUND

    def _make_curve(self, vertices: Ints, rng: np.random.Generator) -> Floats | None:
        curve = move_off_lattice(vertices, self.beads, rng)
        return None if curve is None else curve / compute_mean_bond_length(curve)

    def _create_bias(self, grid: FeatureGrid, weights: WangLandauWeights) -> Bias:
        spring = np.zeros(AXES)
        deviations = np.where(self._deviations > 0, self._deviations, grid.width)
        spring[: len(deviations)] = (grid.width / (_SPRING_FLUCTUATION * deviations)) ** 2
        return self._zero_bias._replace(
            **weights._asdict(), free_range=np.zeros((AXES, 2)), spring=spring
        )

    def _map_grid_to_lattice(self, grid: FeatureGrid) -> tuple[Floats, Floats]:
        """Convert the grid's origin and bin widths to lattice values, by matching two moments."""
        lattice, curves = np.array(self._lattice_values), np.array(self._curve_values)
        varies = (lattice.std(axis=0) > 0) & (curves.std(axis=0) > 0)
        slope = np.divide(
            lattice.std(axis=0), curves.std(axis=0), np.ones(len(varies)), where=varies
        )
        return lattice.mean(axis=0) + slope * (grid.low - curves.mean(axis=0)), slope * grid.width

    def _measure_walker(self, walker: Walker) -> Floats:
        return walker.run(self._schedule._replace(rounds=0), self._zero_bias)

    def _evaluate_custom_feature(self, feature: Feature, vertices: Floats) -> float:
        assert feature.function
        curve = vertices[np.arange(self.beads) * len(vertices) // self.beads]
        return evaluate_custom_functional(
            feature.name, feature.function, curve / compute_mean_bond_length(curve)
        )
