"""Threading events, found in one pass over the frames.

A *spell* is a run of frames in which a pair threads at any depth, with gaps of at most `bridge`
frames. Its *event* starts at the first frame that is deep enough, and ends with the spell.
"""

from typing import NamedTuple

import numpy as np

from simkit.arrays import Bools, Floats, Ints
from simkit.jit import kernel

# The state of a pair. `start` is -1 before its first spell, and `birth` is -1 outside an event.
_STATE = np.dtype(
    [(name, np.int64) for name in ("pair", "event", "start", "birth", "last", "frames", "depths")]
    + [("depth_sum", np.float64), ("max_depth", np.float64)]
)


class Coverage(NamedTuple):
    """The events that span each of `frame_count` frames, in the order of `frame`."""

    frame_count: int
    frame: Ints
    event: Ints
    pair: Ints


class EventTracker:
    """The open spell of every pair.

    Attributes:
        horizon: The last frame at which the end of an event can be told from a gap.
    """

    def __init__(self, frame_count: int, bridge: int) -> None:
        self._frame_count, self._bridge = frame_count, min(int(bridge), frame_count)
        self.horizon = max(frame_count - 1 - self._bridge, 0)
        self._states = np.zeros(0, _STATE)
        self._event_count = self._covered_count = 0

    def add_frames(
        self, stop: int, frame: Ints, pairs: Ints, depths: Floats, is_deep: Bools
    ) -> tuple[np.ndarray, Coverage]:
        """Add the rows of all remaining frames before the index `stop`.

        Args:
            stop: The index after the last frame.
            frame: For each row, the index of its frame. It must not decrease.
            pairs: For each row, the id of its pair.
            depths: For each row, its depth or NaN.
            is_deep: For each row, whether it can start an event.

        Returns:
            The events that have now ended, or after the last frame all remaining ones, with the
            fields `pair`, `start`, `birth`, `last`, `frames`, `depths`, `depth_sum`, `max_depth`.
            And the events of each further frame for which later frames can change nothing.
        """
        added = np.zeros(max(pairs.max(initial=-1) + 1 - len(self._states), 0), _STATE)
        added["pair"] = len(self._states) + np.arange(len(added))
        added["start"] = added["birth"] = -1
        states = self._states = np.concatenate([self._states, added])
        ended = np.empty(len(pairs), _STATE)
        ended_count, self._event_count = _advance_spells(
            states, ended, self._event_count, self._bridge, frame, pairs, depths, is_deep
        )
        is_open, is_final = states["birth"] >= 0, stop == self._frame_count
        is_over = is_open & (is_final | (states["last"] < stop - 1 - self._bridge))
        events = np.concatenate([ended[:ended_count], states[is_over]])
        current = np.concatenate([events, states[is_open & ~is_over]])
        states["birth"][is_over] = -1
        first = self._covered_count
        self._covered_count = self.horizon + 1 if is_final else max(stop - self._bridge, 0)
        rows = _list_spanning_events(current, first, self._covered_count)
        return events, Coverage(self._covered_count - first, *rows)

    def tabulate_events(self, events: np.ndarray, times: Floats) -> dict[str, np.ndarray]:
        """Convert events to the columns of the table `events`, from `birth` on."""
        birth, last = events["birth"], events["last"]
        is_alive = last >= self.horizon
        end = times[np.where(is_alive, np.maximum(self.horizon, birth), last + 1)]
        depth_count = np.where(events["depths"] > 0, events["depths"], np.nan)
        return {
            "birth": times[birth],
            "last_seen": times[last],
            "death": np.where(is_alive, np.nan, end),
            "lifetime": end - times[birth],
            # A spell that is older than the frames may have been deep before them.
            "left_censored": events["start"] <= self._bridge,
            "right_censored": is_alive,
            "frames": events["frames"],
            "mean_depth": events["depth_sum"] / depth_count,
            "max_depth": np.where(events["depths"] > 0, events["max_depth"], np.nan),
        }


@kernel
def _advance_spells(
    states: np.ndarray,
    ended: np.ndarray,
    event_count: int,
    bridge: int,
    frame: Ints,
    pairs: Ints,
    depths: Floats,
    is_deep: Bools,
) -> tuple[int, int]:
    """Update `states` row by row, copy the events that end to `ended`, and return both counts."""
    ended_count = 0
    for row in range(len(pairs)):
        state = states[pairs[row]]
        if state.start < 0 or frame[row] - state.last > bridge + 1:
            if state.birth >= 0:
                ended[ended_count] = state
                ended_count += 1
            state.start, state.birth = frame[row], -1
        state.last = frame[row]
        if state.birth < 0 and is_deep[row]:
            state.event, state.birth = event_count, frame[row]
            state.frames = state.depths = 0
            state.depth_sum = state.max_depth = 0.0
            event_count += 1
        state.frames += 1
        if not np.isnan(depths[row]):
            state.depths += 1
            state.depth_sum += depths[row]
            state.max_depth = max(state.max_depth, depths[row])
    return ended_count, event_count


@kernel
def _list_spanning_events(events: np.ndarray, start: int, stop: int) -> tuple[Ints, Ints, Ints]:
    """List (frame − start, event, pair) for each event and each of its frames in the range."""
    offsets = np.zeros(stop - start + 1, np.int64)
    for event in events:
        for frame in range(max(event.birth, start), min(event.last + 1, stop)):
            offsets[frame - start + 1] += 1
    offsets = np.cumsum(offsets)
    rows = np.empty((3, offsets[-1]), np.int64)
    for event in events:
        for frame in range(max(event.birth, start), min(event.last + 1, stop)):
            row = offsets[frame - start]
            rows[0, row], rows[1, row], rows[2, row] = frame - start, event.event, event.pair
            offsets[frame - start] += 1
    return rows[0], rows[1], rows[2]
