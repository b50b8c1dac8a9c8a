"""Sets of steps: multiples of an interval, blocks of logarithmically spaced steps, or a list."""

import math
import operator
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from simkit.errors import SimkitError

#: The keys of an observer's request that describe its steps.
SCHEDULE_KEYS = ("every", "per_decade", "first_step", "steps")
#: The next step of a schedule that has ended. No engine's step counter reaches it.
NEVER = 2**62
_MAX_STEPS_PER_DECADE = 1000


@dataclass(frozen=True)
class StepSchedule:
    """The steps `k * period + offset` for all k ≥ 0, or only the offsets if `period` is 0.

    Attributes:
        period: The length of a block in steps, or 0 if the offsets do not repeat.
        offsets: The steps within a block, sorted. Empty if the observer is disabled.
    """

    period: int
    offsets: tuple[int, ...]

    @classmethod
    def from_request(cls, name: str, request: Any) -> Self:
        """Parse the steps of the observer `name`, ignoring any other keys of its `request`.

        Args:
            name: The observer's name, for error messages.
            request: An interval, a list of steps, or a mapping with `SCHEDULE_KEYS`.

        Raises:
            SimkitError: If a value is not a valid number of steps, or the keys conflict.
        """
        if not isinstance(request, Mapping):
            request = {"steps" if _is_list(request) else "every": request}
        every, per_decade, first_step, steps = (request.get(key) for key in SCHEDULE_KEYS)
        if per_decade is None and first_step is not None:
            raise SimkitError(f"{name}: first_step applies only with per_decade")
        if steps is None:
            period = _convert_to_integer(every, f"{name} needs an interval")
            if per_decade is None or not period:
                return cls(period, (0,) if period else ())
            return cls(period, _compute_logarithmic_offsets(name, period, per_decade, first_step))
        if per_decade is not None:
            raise SimkitError(f"{name}: give either steps or per_decade, not both")
        if not _is_list(steps) or not len(steps):
            raise SimkitError(f"{name}: steps must be a list of at least one step, not {steps!r}")
        offsets = sorted({_convert_to_integer(step, f"{name} needs each step") for step in steps})
        period = 0 if every is None else _convert_to_integer(every, f"{name} needs an interval")
        if every is not None and offsets[-1] >= period:
            raise SimkitError(
                f"{name}: steps repeat in blocks of every = {period}, so each must be smaller "
                f"than that, but one is {offsets[-1]}"
            )
        return cls(period, tuple(offsets))

    @property
    def is_regular(self) -> bool:
        """Whether the steps are exactly the multiples of `period`."""
        return bool(self.period) and self.offsets == (0,)

    @property
    def common_divisor(self) -> int:
        """The largest integer that divides every step, or 0 if step 0 is the only one."""
        return math.gcd(self.period, *self.offsets)

    @property
    def frequency(self) -> tuple[float, int]:
        """A sort key: the long-run fraction of steps that are scheduled, then the offset count."""
        return len(self.offsets) / self.period if self.period else 0.0, len(self.offsets)

    def __contains__(self, step: int) -> bool:
        return self.find_next_step(step - 1) == step

    def find_next_step(self, step: int) -> int:
        """Return the first scheduled step after `step`, or `NEVER`."""
        offset = step % self.period if self.period else step
        if (index := bisect_right(self.offsets, offset)) < len(self.offsets):
            return step - offset + self.offsets[index]
        return step - offset + self.period + self.offsets[0] if self.period else NEVER

    def list_steps(self, origin: int, last_step: int) -> Sequence[int]:
        """List the steps up to `last_step` of this schedule when it starts at the step `origin`."""
        if self.is_regular:
            return range(origin, last_step + 1, self.period)
        starts = np.arange(origin, last_step + 1, self.period) if self.period else [origin]
        steps = np.add.outer(starts, np.array(self.offsets, np.int64)).ravel()
        return steps[steps <= last_step].tolist()

    def to_request(self) -> dict[str, Any]:
        """Return the canonical keys, which are equal for equal sets of steps in equal blocks."""
        if self.is_regular or not self.offsets:
            return {"every": self.period}
        return ({"every": self.period} if self.period else {}) | {"steps": list(self.offsets)}


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or np.ndim(value) == 1


def _convert_to_integer(value: Any, subject: str) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not hasattr(value, "__index__") or not 0 <= value < NEVER:
        raise SimkitError(f"{subject}, a non-negative integer, but has {value!r}")
    return operator.index(value)


def _compute_logarithmic_offsets(
    name: str, period: int, per_decade: Any, first_step: Any
) -> tuple[int, ...]:
    """Compute 0 and `first_step` × round(10^(k / `per_decade`)) for k ≥ 0, below `period`."""
    count = _convert_to_integer(per_decade, f"{name} needs per_decade")
    unit = 1 if first_step is None else _convert_to_integer(first_step, f"{name} needs first_step")
    if not 1 <= count <= _MAX_STEPS_PER_DECADE:
        raise SimkitError(f"{name}: per_decade must be 1 to {_MAX_STEPS_PER_DECADE}, not {count}")
    if not 1 <= unit < period:
        raise SimkitError(f"{name}: first_step must be 1 to {period - 1}, not {unit}")
    exponents = range(math.ceil(count * math.log10(period / unit)) + 1)
    offsets = {0, *(unit * round(10 ** (exponent / count)) for exponent in exponents)}
    return tuple(sorted(offset for offset in offsets if offset < period))
