"""Lazy sequences of frames, and the error handling that all readers share."""

import logging
import lzma
import sys
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from operator import index as as_index
from pathlib import Path
from typing import Self, overload

from isal.igzip_lib import IsalError

from simkit.errors import SimkitError, SimkitWarning
from simkit.frame import Frame


class Trajectory(Sequence[Frame]):
    """A sequence of frames that are read on access. A slice is another lazy `Trajectory`.

    Args:
        read_frame: Returns the frame at a non-negative index.
        count_frames: Returns the number of frames, or its argument if that is smaller. The start
            of a long file can thus be used without finding its end.
    """

    def __init__(
        self, read_frame: Callable[[int], Frame], count_frames: Callable[[int], int]
    ) -> None:
        self._read_frame, self._count_frames = read_frame, count_frames

    @classmethod
    def from_frames(cls, frames: Sequence[Frame]) -> Self:
        """Wrap a sequence of frames.

        Args:
            frames: Any sequence of frames; it is not copied.

        Returns:
            A trajectory of the same frames.
        """
        return cls(frames.__getitem__, lambda limit: min(len(frames), limit))

    def resolve_indices(self, frames: slice) -> range:
        """Convert a slice to frame indices, counting no more frames than the slice requires.

        Args:
            frames: Any slice.

        Returns:
            The indices of the frames that exist in the slice.
        """
        step, start, stop = frames.step or 1, frames.start or 0, frames.stop or -1
        is_bounded = step > 0 and start >= 0 and stop >= 0
        return range(self._count_frames(stop) if is_bounded else len(self))[frames]

    def iterate_indices(self, frames: slice) -> Iterator[int]:
        """Iterate over the frame indices of a slice. A forward slice reads the file only once.

        Args:
            frames: Any slice.

        Returns:
            An iterator over the same indices as `resolve_indices`.
        """
        if min(frames.start or 0, frames.stop or 0, frames.step or 0) < 0:
            return iter(self.resolve_indices(frames))
        return takewhile(lambda k: self._count_frames(k + 1) > k, range(sys.maxsize)[frames])

    def __len__(self) -> int:
        return self._count_frames(sys.maxsize)

    @overload
    def __getitem__(self, index: int) -> Frame: ...
    @overload
    def __getitem__(self, index: slice) -> "Trajectory": ...
    def __getitem__(self, index: int | slice) -> "Frame | Trajectory":
        if isinstance(index, slice):
            indices = self.resolve_indices(index)
            return Trajectory(
                lambda k: self._read_frame(indices[k]), lambda limit: min(len(indices), limit)
            )
        position = as_index(index) + (len(self) if index < 0 else 0)
        if position < 0 or self._count_frames(position + 1) <= position:
            raise IndexError(f"there is no frame {index} among {len(self)}")
        return self._read_frame(position)

    def __iter__(self) -> Iterator[Frame]:
        return map(self._read_frame, self.iterate_indices(slice(None)))

    def __repr__(self) -> str:
        return f"<Trajectory: {len(self)} frames>"


@contextmanager
def add_error_context(context: object) -> Iterator[None]:
    """Convert read errors to a one-line SimkitError that starts with `context`, such as a path."""
    try:
        yield
    except SimkitError as error:
        raise SimkitError(f"{context}: {error}") from None
    except EOFError:
        raise SimkitError(f"{context}: the file is cut short") from None
    except (OSError, zlib.error, IsalError, lzma.LZMAError) as error:  # type: ignore[misc]
        raise SimkitError(f"{context}: {getattr(error, 'strerror', None) or error}") from None


@contextmanager
def translate_library_errors(cause: str) -> Iterator[None]:
    """Convert any exception of a third-party reader to a SimkitError that states `cause`."""
    try:
        yield
    except SimkitError:
        raise
    except Exception as error:
        detail = [*str(error).strip().splitlines(), type(error).__name__][0]
        raise SimkitError(f"{cause} ({detail[:200]})") from None


def issue_warning(message: str) -> None:
    """Issue a SimkitWarning."""
    warnings.warn(message, SimkitWarning, stacklevel=3)


def log_note(message: str) -> None:
    """Log an expected omission or assumption, which the command line prints as a note."""
    logging.getLogger("simkit").info("%s", message)


def warn_truncated(path: Path, complete_count: int) -> None:
    """Warn that an incomplete last frame is omitted, or raise if no frame is complete."""
    if not complete_count:
        raise SimkitError("the file is cut short inside its first frame")
    issue_warning(
        f"{path}: the last frame is cut short and was left out; {complete_count} are whole"
    )


def warn_unterminated(path: Path) -> None:
    """Warn that the only frame of a file has no final line break, and so may be truncated."""
    issue_warning(f"{path} ends with no line break; if it was cut, its last line is wrong")
