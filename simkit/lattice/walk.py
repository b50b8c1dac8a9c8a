"""A Markov chain on the self-avoiding polygons of one knot type."""

import ctypes
import math
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from simkit.arrays import Floats, Ints
from simkit.interrupts import defer_keyboard_interrupt
from simkit.jit import fast_kernel, hot_inline, inline, kernel
from simkit.lattice.bias import (
    ACN,
    ENTANGLEMENT,
    RG,
    Bias,
    Values,
    compute_bias_energy,
    create_empty_bias,
    locate_in_grid,
    record_visit,
)
from simkit.lattice.features import (
    compute_push_writhe_and_acn,
    compute_size_and_contacts,
    compute_writhe_and_acn,
)
from simkit.lattice.grid import create_stream, draw_uniform
from simkit.lattice.moves import (
    Proposal,
    Push,
    accept_move,
    adopt_trial,
    complete_trial,
    copy_vertices,
    draw_push,
    propose_pivot,
    propose_push,
)
from simkit.topology.knots import identify_knot, is_same_knot
from simkit.topology.knots.factorise import Fingerprint, knot_fingerprint

# The number of self-avoiding polygons grows by 4.684 per edge, so this weight favours no length.
CRITICAL_FUGACITY = 1 / 4.684
# From this crossing number on, a pivot can reach a simpler knot with the same fingerprint, as from
# 10_132 to 5_1. Such a polygon is fully identified after each run.
_MIN_AMBIGUOUS_CROSSINGS = 8
# Writhe, crossings, contacts and Σr²: the pair sums that moves update.
type Sums = tuple[float, float, float, float]
_CustomFeatureCallback = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int64, ctypes.c_int64)


class WalkSchedule(NamedTuple):
    """The moves of a run. A round is `pushes` BFACF attempts, `pivots` pivots and a knot check.

    `flip_fraction` is the fraction of corner-flipping pushes that is attempted.
    """

    rounds: int
    pushes: int
    pivots: int
    min_edges: int
    max_edges: int
    fugacity: float = CRITICAL_FUGACITY
    flip_fraction: float = 1.0


class Walker:
    """One polygon's Markov chain. `custom` maps bias axes to user functions of the vertices."""

    def __init__(
        self,
        vertices: Ints | Floats,
        rng: np.random.Generator,
        custom: Mapping[int, Callable[[Floats], float]] | None = None,
    ) -> None:
        self.edges = len(vertices)
        self.knot = identify_knot(vertices)
        self._fingerprint = knot_fingerprint(np.ascontiguousarray(vertices, np.float64))
        self._polygon = np.ascontiguousarray(np.tile(vertices.T, 2), np.float32)
        self._stream = create_stream(rng)
        self._custom = custom or {}

    @property
    def vertices(self) -> Ints:
        vertices = self._polygon[:, : self.edges].T.astype(np.int64, order="C")
        return vertices - vertices[0]

    def run(self, schedule: WalkSchedule, bias: Bias | None = None) -> Floats:
        """Run `schedule`, and return the final values of the features of `bias`."""
        bias = bias or _NO_BIAS
        if (missing := 2 * schedule.max_edges - self._polygon.shape[1]) > 0:
            self._polygon = np.pad(self._polygon, ((0, 0), (0, missing)))
        trial, before = np.empty_like(self._polygon), (self._polygon.copy(), self.edges)
        errors: list[BaseException] = []

        def evaluate_custom_feature(axis: int, edges: int) -> float:
            if (function := self._custom.get(axis)) is None or errors:
                return 0.0
            try:
                return function(trial[:, :edges].T.astype(np.float64))
            except BaseException as error:  # ctypes would print the exception and continue.
                errors.append(error)
                return 0.0

        custom = (
            _CustomFeatureCallback(evaluate_custom_feature)
            if self._custom and len(bias.features)
            else None
        )
        arguments = self._polygon, self.edges, trial, self._fingerprint, schedule, bias, custom
        with nullcontext() if custom is None else defer_keyboard_interrupt(errors.append):
            self.edges, values = _run_rounds(*arguments, self._stream)
        if errors:
            raise errors[0]
        is_ambiguous = self.knot.crossings >= _MIN_AMBIGUOUS_CROSSINGS and schedule.rounds
        if is_ambiguous and not is_same_knot(identify_knot(self.vertices), self.knot):
            self._polygon, self.edges = before
            return self.run(schedule._replace(rounds=0), bias)
        return np.array(values)[bias.features]


_NO_BIAS = create_empty_bias()


class _WalkState(NamedTuple):
    edges: int
    sums: Sums
    values: Values


@hot_inline
def _get_required_sums(bias: Bias) -> tuple[bool, bool, float, int]:
    crossings = distances = False
    for axis in range(len(bias.features)):
        crossings |= bias.features[axis] <= ACN
        distances |= ENTANGLEMENT <= bias.features[axis] <= RG
    return crossings, distances, bias.contact_distance, bias.separation


@fast_kernel
def _compute_pair_sums(
    polygon: Floats, move: Proposal, required: tuple[bool, bool, float, int]
) -> Sums:
    first, kept_count, edges = move
    needs_crossings, needs_distances, contact_distance, separation = required
    writhe = crossings = squared_distance_sum = contacts = 0.0
    if needs_crossings:
        writhe, crossings = compute_writhe_and_acn(polygon, first, kept_count, edges)
    if needs_distances:
        squared_distance_sum, contacts = compute_size_and_contacts(
            polygon, first, kept_count, edges, contact_distance, separation
        )
    return writhe, crossings, contacts, squared_distance_sum


@inline
def _update_sums(sums: Sums, old: Sums, new: Sums) -> Sums:
    return (
        sums[0] + new[0] - old[0],
        sums[1] + new[1] - old[1],
        sums[2] + new[2] - old[2],
        sums[3] + new[3] - old[3],
    )


@hot_inline
def _compute_values(sums: Sums, edges: int, custom: Any) -> Values:
    first = second = third = 0.0
    if custom is not None:
        first, second, third = custom(0, edges), custom(1, edges), custom(2, edges)
    return sums[0], sums[1], sums[2], math.sqrt(sums[3]) / edges, first, second, third


@hot_inline
def _get_attempt_probability(push: Push, edges: int, schedule: WalkSchedule) -> float:
    """Return the attempt probability of a push that adds edges, flips a corner or removes edges."""
    grow = schedule.fugacity**2 * (edges < schedule.max_edges)
    shrink = 1.0 * (edges > schedule.min_edges)
    return (grow, schedule.flip_fraction, shrink)[push.start_merges + push.end_merges]


@hot_inline
def _attempt_moves(
    polygon: Floats,
    state: _WalkState,
    pivoting: bool,
    trial: Floats,
    schedule: WalkSchedule,
    bias: Bias,
    custom: Any,
    stream: Ints,
) -> tuple[_WalkState, bool]:
    """Attempt one round's pushes or pivots. Return the new state, and whether any was accepted.

    This is the Metropolis rule for the weight n fugacity^n exp(−energy), under which polygons of n
    edges differ in probability only through their energy.
    """
    crossings, distances, contact_distance, separation = _get_required_sums(bias)
    # A push updates its crossings with the faster `compute_push_writhe_and_acn`.
    required = crossings and pivoting, distances, contact_distance, separation
    position, moved = locate_in_grid(bias, state.values), False
    energy = compute_bias_energy(bias, position)
    for _ in range(schedule.pivots if pivoting else schedule.pushes):
        if pivoting:
            move = propose_pivot(polygon, state.edges, stream, trial)
        else:
            if bias.increment:
                record_visit(bias, position)
            push = draw_push(polygon, state.edges, stream)
            if draw_uniform(stream) >= _get_attempt_probability(push, state.edges, schedule):
                continue
            move = propose_push(polygon, state.edges, push, trial)
        if not move.kept_count:
            continue
        sums, values = state.sums, state.values
        if len(bias.features):
            if crossings and not pivoting:
                writhe, acn = compute_push_writhe_and_acn(polygon, push, move)
                sums = sums[0] + writhe, sums[1] + acn, sums[2], sums[3]
            if pivoting or distances or custom is not None:
                complete_trial(polygon, move, trial)
                old = _compute_pair_sums(
                    polygon, Proposal(move.first, move.kept_count, state.edges), required
                )
                new = _compute_pair_sums(
                    trial, Proposal(0, move.kept_count, move.edge_count), required
                )
                sums = _update_sums(sums, old, new)
            values = _compute_values(sums, move.edge_count, custom)
            new_position = locate_in_grid(bias, values)
            new_energy = compute_bias_energy(bias, new_position)
            cost = new_energy - (compute_bias_energy(bias, position) if bias.increment else energy)
            if cost > 0 and draw_uniform(stream) >= math.exp(-cost):
                continue
            position, energy = new_position, new_energy
        accept_move(polygon, state.edges, move, trial)
        state, moved = _WalkState(move.edge_count, sums, values), True
    return state, moved


@kernel
def _run_rounds(
    polygon: Floats,
    edges: int,
    trial: Floats,
    fingerprint: Fingerprint,
    schedule: WalkSchedule,
    bias: Bias,
    custom: Any,
    stream: Ints,
) -> tuple[int, Values]:
    """Run all rounds of `schedule`, and undo each round's pivots if they change the fingerprint.

    A sequence of pivots is itself a reversible move, so undoing it preserves detailed balance.
    """
    copy_vertices(polygon, 0, trial, 0, edges + 1)
    sums = _compute_pair_sums(trial, Proposal(0, 1, edges), _get_required_sums(bias))
    state = _WalkState(edges, sums, _compute_values(sums, edges, custom))
    before = np.empty((3, polygon.shape[1]), np.float32)
    for phase in range(2 * schedule.rounds):
        pivoting = phase % 2 == 1
        if pivoting:
            copy_vertices(polygon, 0, before, 0, state.edges)
        new_state, moved = _attempt_moves(
            polygon, state, pivoting, trial, schedule, bias, custom, stream
        )
        if (
            pivoting
            and moved
            and knot_fingerprint(_copy_vertex_rows(polygon, state.edges)) != fingerprint
        ):
            adopt_trial(before, state.edges, polygon)
        else:
            state = new_state
    return state.edges, state.values


@inline
def _copy_vertex_rows(polygon: Floats, edges: int) -> Floats:
    rows = np.empty((edges, 3))
    for vertex in range(edges):
        for axis in range(3):
            rows[vertex, axis] = polygon[axis, vertex]
    return rows
