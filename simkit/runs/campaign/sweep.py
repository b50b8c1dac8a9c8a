"""The `[sweep]` table: expansion of lists, ranges and cases into the overrides of each point."""

import math
from collections.abc import Iterator, Mapping
from fractions import Fraction
from itertools import chain, product
from typing import Any

from simkit.errors import SimkitError

MAX_RUN_COUNT = 50_000
SweepPoint = dict[str, Any]
_RANGE_KEY_SETS = ({"from", "to", "count"}, {"from", "to", "step"})


def expand_sweep(sweep: Any) -> tuple[list[str], list[SweepPoint], int]:
    """Return the dotted swept keys, every combination of their values, and the replica count."""
    if not isinstance(sweep, Mapping):
        raise SimkitError("sweep must be a table, such as [sweep] with replicas = 4")
    entries = dict(_flatten_table(sweep))
    replica_count = _validate_count("sweep.replicas", entries.pop("replicas", 1))
    axes = [_expand_axis(key, values) for key, values in entries.items()]
    keys = [key for axis in axes for key in dict.fromkeys(chain.from_iterable(axis))]
    if duplicates := [key for key in keys if keys.count(key) > 1]:
        raise SimkitError(f"{duplicates[0]} is swept twice")
    _validate_count("the number of runs", replica_count * math.prod(map(len, axes)))
    points = [{k: v for part in parts for k, v in part.items()} for parts in product(*axes)]
    return keys, points, replica_count


def _flatten_table(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each leaf with its dotted key, so that TOML's `a.b` and `"a.b"` are equivalent."""
    seen = set()
    for name, value in table.items():
        is_table = isinstance(value, Mapping) and not {"from", "to"} & set(value)
        for key, leaf in _flatten_table(value, f"{name}.") if is_table else [(name, value)]:
            if key in seen:
                raise SimkitError(f"{prefix}{key} is swept twice")
            seen.add(key)
            yield prefix + key, leaf


def _expand_axis(key: str, values: Any) -> list[SweepPoint]:
    if isinstance(values, Mapping):
        values = _expand_range(key, values)
    values = values.tolist() if hasattr(values, "tolist") else values
    if not isinstance(values, list | tuple | range) or not values:
        raise SimkitError(
            f"sweep.{key} = {values!r}: a swept key needs a list of values or a range; "
            "the sweep's reserved keys are replicas and cases"
        )
    if key != "cases":
        return [dict(_flatten_table({key: value})) for value in values]
    cases = [dict(_flatten_table(case)) for case in values if isinstance(case, Mapping)]
    if len(cases) < len(values):
        raise SimkitError("sweep.cases must be a list of tables, each with the keys that it sets")
    return cases


def _expand_range(key: str, bounds: Mapping[str, Any]) -> list[float]:
    are_numbers = all(type(x) in (int, float) and math.isfinite(x) for x in bounds.values())
    if set(bounds) not in _RANGE_KEY_SETS or not are_numbers or bounds.get("step") == 0:
        raise SimkitError(
            f"sweep.{key} = {dict(bounds)}: a range has the numbers from, to, and count or step"
        )
    # Use exact decimal arithmetic, so that three steps of 0.1 down from 0.3 end at 0.
    exact = {name: Fraction(str(number)) for name, number in bounds.items()}
    first, span = exact["from"], exact["to"] - exact["from"]
    if "step" in bounds:
        step = exact["step"]
        count = _validate_count(
            f"the length of sweep.{key}", (span / step + Fraction(1, 10**9)) // 1 + 1
        )
    else:
        count = _validate_count(f"sweep.{key}.count", bounds["count"])
        step = span / max(count - 1, 1)
    values = (first + k * step for k in range(count))
    # Round to 12 digits, so that 1/3 has the same value in a list and in any range.
    rounded = [x if x.denominator == 1 else Fraction(f"{float(x):.12g}") for x in values]
    return [int(x) if x.denominator == 1 else float(x) for x in rounded]


def _validate_count(name: str, value: Any) -> int:
    if type(value) not in (int, float) or not 1 <= value <= MAX_RUN_COUNT or value % 1:
        raise SimkitError(f"{name} must be an integer from 1 to {MAX_RUN_COUNT:,}, not {value!r}")
    return int(value)
