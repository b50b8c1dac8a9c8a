"""The threadings of one frame, packed for the report's 3-D view.

Each chain and each surface is stored once, whatever its number of threadings. Values are quantised
to 16 bits, which is finer than a screen resolves, and delta-encoded so that they compress well.
"""

import base64
import gzip
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from simkit.arrays import Floats
from simkit.frame import Frame
from simkit.frame.neighbor_search import IMAGE_COLUMNS
from simkit.topology.gauss.writhe import writhe_landscape
from simkit.topology.surfaces import minimal_surface
from simkit.topology.surfaces.threading import analyse_threading

#: The size limit before compression. A browser opens larger pages slowly.
MAX_SCENE_BYTES = 80_000_000
_MAX_LEVEL = 2**16 - 1
# The smallest quantisation step: a fraction of the bond length for coordinates, and of the value
# range for landscapes.
_RESOLUTION = 1 / 250


@dataclass(frozen=True, eq=False)
class Scene:
    """One frame's threadings. `packed` holds the `packed_count` deepest, for report.js."""

    title: str
    threadings: pd.DataFrame
    packed_count: int = 0
    packed: str = ""


class _QuantisedBuffer:
    """A concatenation of arrays that are quantised to 16-bit integers."""

    def __init__(self) -> None:
        self.parts: list[np.ndarray] = []
        self.length = 0

    def append_values(self, values: np.ndarray, step: float) -> dict[str, Any]:
        """Append `values`, and return the offset, size and scale that restore them.

        The quantisation step is `step`, or larger if 16 bits cannot cover the range otherwise.
        """
        low, step = float(values.min()), float(max(step, np.ptp(values) / _MAX_LEVEL)) or 1.0
        self.parts.append(np.rint((values - low) / step).astype("<u2").ravel())
        self.length += values.size
        return {"start": self.length - values.size, "size": values.size, "low": low, "step": step}

    def encode_differences(self) -> bytes:
        """Encode the differences: all low bytes, then all high bytes, which are nearly constant."""
        differences = np.diff(np.concatenate([np.zeros(1, "<u2"), *self.parts]))
        return differences.astype("<u2").view(np.uint8).reshape(-1, 2).T.tobytes()


def build_scene(
    title: str,
    frame: Frame,
    min_depth: float = 0.0,
    max_bytes: int = MAX_SCENE_BYTES,
    threads: int | None = None,
) -> Scene:
    """Pack the threadings of `frame`, deepest first, until the data exceeds `max_bytes`."""
    result = analyse_threading(frame, threads)
    table = result.threadings[~(result.threadings["depth"] < min_depth)]
    table = table.sort_values("depth", ascending=False, na_position="first", kind="stable")
    piercings = result.piercings.groupby(["passive", "active", *IMAGE_COLUMNS]).indices
    points, contours = result.piercings[["x", "y", "z"]].to_numpy(), result.piercings["contour"]
    buffer, rows = _QuantisedBuffer(), []
    pack_chain, pack_surface = _create_packers(frame, buffer)
    for row in table.to_dict("records"):
        if 2 * buffer.length > max_bytes:
            break
        passive, active, image = (
            row["passive"],
            row["active"],
            [row[name] for name in IMAGE_COLUMNS],
        )
        is_ring, piercing_indices = active in frame.ids, piercings[passive, active, *image]
        w1, w2 = _compute_landscape(
            frame.chain(passive), frame.chain(active, image), is_ring, threads
        )
        rows.append(
            {
                "passive": {"id": passive, **pack_chain(passive), **pack_surface(passive)},
                "active": {"id": active, **pack_chain(active), "ring": bool(is_ring)},
                "image": image,
                "shift": frame.compute_shifts(image).tolist(),
                "depth": None if np.isnan(row["depth"]) else row["depth"],
                "linking": row["linking_number"],
                "piercings": points[piercing_indices].T.tolist(),
                "contours": contours.iloc[piercing_indices].round(3).tolist(),
                "w1": buffer.append_values(w1, _RESOLUTION * np.ptp(w1)),
                "w2": buffer.append_values(w2, _RESOLUTION * np.ptp(w2)),
            }
        )
    parts = json.dumps(rows).encode(), buffer.encode_differences()
    packed = " ".join(base64.b64encode(gzip.compress(part, 4, mtime=0)).decode() for part in parts)
    return Scene(title, table, len(rows), packed)


def _create_packers(
    frame: Frame, buffer: _QuantisedBuffer
) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Create two memoised functions that append a chain, and a ring's surface, to `buffer`."""
    step = _RESOLUTION * float(np.median(np.linalg.norm(frame.bond_vectors, axis=1)))

    @cache
    def pack_chain(chain_id: int) -> dict[str, Any]:
        return {"beads": [buffer.append_values(values, step) for values in frame.chain(chain_id).T]}

    @cache
    def pack_surface(chain_id: int) -> dict[str, Any]:
        disc = minimal_surface(frame.chain(chain_id))
        return {
            "area": disc.area,
            "vertices": [buffer.append_values(values, step) for values in disc.vertices.T],
            # High and low 16-bit words, since a surface can have over 65,536 vertices.
            "triangles": [
                buffer.append_values(half, 1) for half in np.divmod(disc.triangles.T, 2**16)
            ],
        }

    return pack_chain, pack_surface


def _compute_landscape(passive: Floats, active: Floats, is_ring: bool, threads: int | None) -> Any:
    """Compute the writhe landscape of a passive ring and an active ring or linear chain.

    A linear chain has no closing bond. In that case both curves are passed as open, with the ring's
    first vertex repeated.
    """
    if is_ring:
        return writhe_landscape(passive, active, threads=threads)
    return writhe_landscape(np.vstack([passive, passive[:1]]), active, False, threads=threads)
