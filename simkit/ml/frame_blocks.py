"""Blocks of frames that are labelled together, and stored under a hash so that a job resumes."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from simkit.frame import Frame

type SourceFrames = Iterable[tuple[str, int, Frame]]

_BEADS_PER_FRAME_BLOCK = 20_000


def group_frames(frames: SourceFrames) -> Iterator[list[tuple[str, int, Frame]]]:
    """Yield consecutive `frames` in blocks that are worth storing."""
    block, bead_count = [], 0
    for source in frames:
        block.append(source)
        bead_count += len(source[2].positions)
        if bead_count >= _BEADS_PER_FRAME_BLOCK:
            yield block
            block, bead_count = [], 0
    if block:
        yield block


def list_contents(frames: SourceFrames) -> Iterator[Any]:
    """Yield everything that determines the labels of `frames`."""
    for file, index, frame in frames:
        yield file, index, frame.step, frame.ring_count
        yield from (frame.positions, frame.offsets, frame.chain_ids)
        if frame.box is not None:
            yield from (frame.box.vectors, frame.box.periodic)


def hash_contents(contents: Iterable[Any]) -> str:
    """Hash the arrays and the other values in `contents` to a file name."""
    digest = hashlib.sha256()
    for item in contents:
        digest.update(item.tobytes() if isinstance(item, np.ndarray) else repr(item).encode())
    return digest.hexdigest()[:32]
