"""Following chains across periodic boundaries and through flips of a sheared box.

A flip replaces an edge of the box by its sum with another, which describes the same lattice in
another basis. The *continuous basis* undoes every flip, so its edges change smoothly. The image of
a partner is constant in that basis, as long as neither chain is wrapped back into the box.
"""

import warnings

import numpy as np
import pandas as pd

from simkit.arrays import Floats, Ints
from simkit.errors import SimkitError, SimkitWarning
from simkit.observers.box import EDGE_COLUMNS, PERIODIC_COLUMNS, XYZ
from simkit.observers.dynamics.history import History

# A move or a change of tilt of up to this many periods between frames is unambiguous.
_MAX_STEP = 0.25
# A box whose shear strain exceeds this value is sheared.
_MIN_STRAIN = 1e-3
# LAMMPS stores an image flag in 10 bits, and a long flow makes it overflow.
_IMAGE_FLAG_PERIOD = 1024


class Boundaries:
    """The changes of basis and the wraps of chains in one history.

    Attributes:
        flow_axes: The Cartesian axes along which the box is sheared, such as "x"; else "".
        is_unwrapped_by_continuity: Whether wraps were inferred from the chains' moves.

    Raises:
        SimkitError: If the coordinates are wrapped and a chain moves too far to be followed.
    """

    def __init__(self, history: History) -> None:
        self.flow_axes, self.is_unwrapped_by_continuity = "", False
        self._times = history.all_frames["time"].to_numpy()
        self._chain_count = len(history.chains.ids)
        self._flips: Ints | None = None
        self._wraps: tuple[Ints, Ints, Ints] | None = None
        if "box" not in history.tables:
            return
        box = _read_boxes(history)
        self._edges = box[EDGE_COLUMNS].to_numpy(np.float64).reshape(-1, 3, 3)
        self._find_flips()
        is_continuous = box["continuous"].to_numpy() if "continuous" in box else np.array([np.nan])
        is_trusted = not (is_continuous == 0).any() and (is_continuous == 1).any()
        if len(history.shape_frames) and (self.flow_axes or not is_trusted):
            is_wrapped = (is_continuous == 0).any() or box["wrapped"].all()
            self._find_wraps(history, box, is_trusted, bool(is_wrapped))

    def convert_images(
        self, times: Floats, frame: Ints, first: Ints, second: Ints, images: Ints
    ) -> Ints:
        """Convert the images of chains `second`, seen from chains `first`, to constant ones.

        Args:
            times: The times of a chunk's frames.
            frame: For each row, its index in `times`.
            first: For each row, the index of the chain that stays in place.
            second: For each row, the index of its partner.
            images: The partner's image in the frame's own basis, shape (rows, 3).
        """
        indices = np.searchsorted(self._times, times)
        if self._flips is not None:
            images = np.einsum("ri,rij->rj", images, self._flips[indices][frame])
        if self._wraps is not None:
            wraps = self._sum_wraps(indices)
            images = images + wraps[frame, second] - wraps[frame, first]
        return images

    def unwrap_centres(self, times: Floats, centres: Floats) -> Floats:
        """Undo the wraps of `centres`, of shape (frames, chains, 3), at `times`."""
        if self._wraps is None:
            return centres
        indices = np.searchsorted(self._times, times)
        return centres - self._sum_wraps(indices) @ self._edges[indices]

    def _find_flips(self) -> None:
        """Convert `_edges` to the continuous basis; the frame's own is `_flips @ _edges`."""
        edges = self._edges
        if (edges == edges[0]).all():
            return
        relative = (edges[1:] @ np.linalg.inv(edges[:-1])) * (1 - np.eye(3))
        steps = np.rint(relative).astype(np.int64)
        if steps.any():
            self._flips = np.tile(np.eye(3, dtype=np.int64), (len(edges), 1, 1))
            starts = np.flatnonzero(steps.any(axis=(1, 2))) + 1
            for start, stop in zip(starts, [*starts[1:], len(edges)], strict=True):
                previous = self._flips[start - 1]
                self._flips[start:stop] = previous + steps[start - 1] @ previous
            self._edges = np.linalg.solve(self._flips, edges)
        if (largest := np.abs(relative - steps).max()) > _MAX_STEP:
            warnings.warn(
                f"the tilt of the box changes by {largest:.2f} periods between frames; if it "
                "really changes by over half a period, flips are miscounted and threadings end "
                "too early, so write frames more often",
                SimkitWarning,
                stacklevel=2,
            )
        strain = (np.linalg.inv(self._edges[0]) @ self._edges) * (1 - np.eye(3))
        is_flow = np.abs(strain).max(axis=(0, 1)) > _MIN_STRAIN
        self.flow_axes = "".join(np.array(XYZ)[is_flow])

    def _find_wraps(
        self, history: History, box: pd.DataFrame, is_trusted: bool, is_wrapped: bool
    ) -> None:
        """Find each jump by whole periods, relative to the affine motion of the box."""
        times = history.shape_frames["time"].to_numpy()
        box_centres = box[XYZ].to_numpy(np.float64)[:, None]
        periodic = box[PERIODIC_COLUMNS].to_numpy(bool)[:, None]
        period = _IMAGE_FLAG_PERIOD if is_trusted else 1
        previous, wraps = np.empty((0, self._chain_count, 3)), []
        for chunk in history.iterate_chunks("shape", history.shape_frames):
            centres = np.vstack([previous, history.arrange_by_chain(chunk, XYZ, self._chain_count)])
            indices = np.searchsorted(self._times, times[chunk.start - len(previous) : chunk.stop])
            before, after, previous = indices[:-1], indices[1:], centres[-1:]
            deformation = np.linalg.inv(self._edges[before]) @ self._edges[after] - np.eye(3)
            affine = (centres[:-1] - box_centres[before]) @ deformation
            flips = np.eye(3, dtype=np.int64) if self._flips is None else self._flips[after]
            # Rounding needs the frame's own basis, which is never far from orthogonal.
            to_periods = np.linalg.inv(flips @ self._edges[after])
            moves = (np.diff(centres, axis=0) - affine) @ to_periods * periodic[after]
            jumps = period * np.rint(moves / period).astype(np.int64)
            if not is_trusted and (remainder := np.abs(moves - jumps)).max(initial=0) > _MAX_STEP:
                if not is_wrapped:
                    return
                frame, chain, _ = np.unravel_index(remainder.argmax(), remainder.shape)
                raise SimkitError(
                    "the frames are too far apart to follow wrapped chains: chain "
                    f"{history.chains.ids[chain]} moves at least {remainder.max():.2f} of the box "
                    f"before time {self._times[after[frame]]:g}, and the limit is {_MAX_STEP}; "
                    "write unwrapped coordinates or image flags in every frame, or more frames"
                )
            frames, chains = np.nonzero(jumps.any(axis=2))
            wraps.append((after[frames], chains, (jumps @ flips)[frames, chains]))
        self.is_unwrapped_by_continuity = not is_trusted
        frames, chains, jumps = map(np.concatenate, zip(*wraps, strict=True))
        if len(frames):
            self._wraps = frames, chains, jumps
            self._summed_count, self._summed = 0, np.zeros((self._chain_count, 3), np.int64)

    def _sum_wraps(self, indices: Ints) -> Ints:
        """Sum the wraps up to each of the increasing frame `indices`; shape (frames, chains, 3)."""
        assert self._wraps is not None
        frames, chains, jumps = self._wraps
        first, stop = np.searchsorted(frames, indices[[0, -1]], side="right")
        # The running sum makes consecutive calls linear in the number of frames.
        if first < self._summed_count:
            self._summed_count, self._summed[:] = 0, 0
        np.add.at(
            self._summed, chains[self._summed_count : first], jumps[self._summed_count : first]
        )
        self._summed_count = first
        totals = np.zeros((len(indices), self._chain_count, 3), np.int64)
        targets = np.searchsorted(indices, frames[first:stop])
        np.add.at(totals, (targets, chains[first:stop]), jumps[first:stop])
        return self._summed + totals.cumsum(axis=0)


def _read_boxes(history: History) -> pd.DataFrame:
    """Read one box for each of `history.all_frames`.

    A run records only tilted boxes. Its other frames get the next recorded box without its tilt.
    """
    frame_count = len(history.all_frames)
    box, index = history.tables["box"].read_rows(history.all_frames["key"].to_numpy())
    if len(box) == frame_count:
        return box
    if "file" in history.all_frames:
        raise SimkitError("some frames have a periodic box and others have none")
    if box.empty:
        box, index = (
            history.tables["box"].read_rows(history.tables["box"].keys[:1])[0],
            np.array([-1]),
        )
    nearest = np.searchsorted(index, np.arange(frame_count)).clip(max=len(index) - 1)
    box = box.take(nearest)
    tilts = [name for k, name in enumerate(EDGE_COLUMNS) if k % 4]
    box.loc[index[nearest] != np.arange(frame_count), tilts] = 0.0
    return box
