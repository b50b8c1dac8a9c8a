"""The choice of a clock, and the order of frames on it."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from simkit.arrays import Floats, Ints
from simkit.errors import SimkitError, SimkitWarning
from simkit.observers.dynamics.frame_table import FrameTable
from simkit.observers.dynamics.settings import Clock

# Two frames at one time are copies of each other if their radii of gyration agree to this fraction.
_RG_TOLERANCE = 1e-3


def choose_segment(segments: Sequence[int], segment: int | None) -> int:
    """Validate `segment`, or choose the last of `segments` with a warning if there are several."""
    if segment is None:
        if len(segments) > 1:
            warnings.warn(
                f"the step counter was reset, so the run has the segments {list(segments)}; only "
                "the last is analysed, unless `segment=` names another",
                SimkitWarning,
                stacklevel=2,
            )
        return segments[-1]
    if segment not in segments:
        raise SimkitError(f"`segment={segment}` is not among the segments {list(segments)}")
    return segment


def assign_times(frames: pd.DataFrame, clock: Clock | None, dt: float | None) -> pd.DataFrame:
    """Set the columns `time` and `clock`: the named clock times `dt`, and its description.

    The default clock is the frames' own time, else the step, else the frame index.
    """
    known = [name for name in ("time", "step") if name in frames and frames[name].notna().all()]
    preferred = [name for name in known if name == "step" or dt is None]
    name: str = clock or [*preferred, "frame"][0]
    if name not in (*known, "frame"):
        raise SimkitError(f"the clock cannot be {name!r}: not every frame has one")
    return frames.assign(
        time=_read_clock(frames, name) * (dt or 1), clock=name if dt is None else f"{name} × {dt:g}"
    )


def drop_repeated_frames(frames: pd.DataFrame, shape: FrameTable | None) -> pd.DataFrame:
    """Sort the frames by `time`, and keep one copy of a frame that a restart wrote twice."""
    frames = frames.sort_values("time", kind="stable", ignore_index=True)
    is_repeat, keys = frames["time"].duplicated().to_numpy(), frames["key"].to_numpy()
    for index in np.flatnonzero(is_repeat):
        if shape is None or not _have_equal_sizes(shape, keys[index - 1 : index + 1]):
            row = frames.iloc[index]
            raise SimkitError(
                f"two different frames have the same {row['clock']} (frame {row['frame']} is the "
                "second); pass `replicas=True` for separate runs, or count frames with "
                "`clock=frame`"
            )
    return frames[~is_repeat].reset_index(drop=True)


def _read_clock(frames: pd.DataFrame, clock: str) -> Floats | Ints:
    files = pd.factorize(frames["file"])[0] if "file" in frames else np.zeros(len(frames), np.int64)
    if clock == "frame":
        is_numbered = not files.any() and "frame" in frames and frames["frame"].notna().all()
        return frames["frame"].to_numpy(np.int64) if is_numbered else np.arange(len(frames))
    times = frames[clock].to_numpy(np.float64 if clock == "time" else np.int64)
    if (is_earlier := (np.diff(times) < 0) & (np.diff(files) == 0)).any():
        index = frames.get("frame", frames.index.to_series()).iloc[is_earlier.argmax() + 1]
        raise SimkitError(
            f"the {clock} goes back at frame {index}; choose one range with `frames=`, "
            "or another `clock=`"
        )
    return times


def _have_equal_sizes(shape: FrameTable, keys: Ints) -> bool:
    rows, index = shape.read_rows(keys)
    first, second = (rows[index == k].sort_values("ring")["rg"].to_numpy() for k in range(2))
    return 0 < len(first) == len(second) and np.allclose(first, second, _RG_TOLERANCE, 0)
