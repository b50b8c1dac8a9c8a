"""The steps at which each observer runs, from a plug-in's keywords or the `[observe]` table."""

import dataclasses
import difflib
import math
import pkgutil
import re
from collections.abc import Mapping
from numbers import Number
from typing import Any

from pydantic import TypeAdapter, ValidationError

from simkit.errors import SimkitError
from simkit.observers import Observer
from simkit.observers.function import FunctionObserver, load_function
from simkit.step_schedule import NEVER, SCHEDULE_KEYS, StepSchedule
from simkit.systems.stress import StressSampling

_BUILT_IN = {
    "threading": "simkit.observers.threading:ThreadingObserver",
    "landscape": "simkit.observers.writhe:LandscapeObserver",
    "writhe": "simkit.observers.writhe:WritheObserver",
    "linking": "simkit.observers.writhe:LinkingObserver",
    "knots": "simkit.observers.knots:KnotObserver",
    "entanglements": "simkit.observers.entanglements:EntanglementObserver",
    "shape": "simkit.observers.shape:ShapeObserver",
    "structure": "simkit.observers.structure:StructureObserver",
    "thermo": "simkit.observers.thermo:ThermoObserver",
}


class ObserverSchedule:
    """The observers of a simulation and the steps at which they run. A request is one of:

    - `threading=1000`: a built-in observer; `trajectory=1000` saves frames; 0 turns either off;
    - `knots={"every": 1000, "core": True}`: the same, with options;
    - `shape={"every": 10**5, "per_decade": 4}`: blocks of logarithmically spaced steps;
    - `shape=[10, 500]` or `shape={"steps": [10, 500]}`: a list, which repeats if `every` is given;
    - `name={"every": 1000, "function": f}`, or `name=(f, 1000)`: a function, an `Observer`, or
      the text "file.py:function" or "package.module:function".

    Unless `trajectory` is given, it has the most frequent schedule of any observer but `thermo`
    and `stress`.

    Attributes:
        steps: The steps of each enabled observer, and of "trajectory".
        observers: The enabled observers by name.
        stress: How the engine samples the pressure tensor, if `stress` is requested.
        plain: The requests as JSON data for run.json, with each function replaced by its name.
    """

    def __init__(self, requests: Mapping[str, Any]) -> None:
        self.steps: dict[str, StepSchedule] = {}
        self.observers: dict[str, Observer] = {}
        self.plain: dict[str, Any] = {}
        self.stress: StressSampling | None = None
        for name, request in requests.items():
            steps, options = _parse_request(name, request)
            is_trajectory = name == "trajectory" and not options
            is_stress = name == "stress" and "function" not in options
            if is_stress and steps.offsets:
                self.stress = _parse_stress_request(steps, options)
            observer = None if is_trajectory or is_stress else _create_observer(name, options)
            described = {key: _describe_option(value) for key, value in options.items()}
            self.plain[name] = format_request(steps, described)
            if steps.offsets:
                self.steps[name] = steps
                self.observers |= {name: observer} if observer else {}
        frameless = ("thermo", "stress") if self.stress else ("thermo",)
        candidates = [steps for name, steps in self.steps.items() if name not in frameless]
        if candidates and "trajectory" not in requests:
            self.steps["trajectory"] = max(candidates, key=lambda steps: steps.frequency)
            self.plain["trajectory"] = format_request(self.steps["trajectory"], {})

    def get_due_observers(self, step: int) -> list[str]:
        """Return the names of the observers that run at `step`, including "trajectory"."""
        return [name for name, steps in self.steps.items() if step in steps]

    def get_common_divisor(self) -> int:
        """Return the largest interval whose multiples include every scheduled step."""
        return math.gcd(*(steps.common_divisor for steps in self.steps.values())) or 1

    def find_next_step(self, step: int) -> int:
        """Return the first step after `step` at which any observer runs, or `NEVER`."""
        return min((steps.find_next_step(step) for steps in self.steps.values()), default=NEVER)


def format_request(steps: StepSchedule, options: Mapping[str, Any]) -> Any:
    """Return the canonical request for `steps` and `options`: a bare interval where possible."""
    request = steps.to_request() | dict(options)
    return request["every"] if list(request) == ["every"] else request


def _parse_request(name: str, request: Any) -> tuple[StepSchedule, dict[str, Any]]:
    if not re.fullmatch(r"[A-Za-z]\w{0,63}", name, re.ASCII):
        raise SimkitError(
            f"an observer's name must be letters, digits and underscores, not {name!r}"
        )
    options = {}
    if isinstance(request, tuple) and len(request) == 2 and not isinstance(request[0], Number):
        options["function"], request = request
    if isinstance(request, Mapping):
        options |= {key: value for key, value in request.items() if key not in SCHEDULE_KEYS}
    return StepSchedule.from_request(name, request), options


def _parse_stress_request(steps: StepSchedule, options: Mapping[str, Any]) -> StressSampling:
    if unknown := set(options) - {"sample_every"}:
        raise SimkitError(f"stress has no option {unknown.pop()!r}; it has every and sample_every")
    if not steps.is_regular:
        raise SimkitError("stress needs a plain interval; the lags of G(t) are logarithmic anyway")
    sample_every = options.get("sample_every", 2 - steps.period % 2)
    if type(sample_every) is not int or sample_every < 1 or steps.period % sample_every:
        raise SimkitError(
            f"stress.sample_every must be an integer that divides every = {steps.period}, "
            f"not {sample_every!r}"
        )
    return StressSampling(steps.period, sample_every)


def _describe_option(option: Any) -> Any:
    if isinstance(option, Observer):
        return repr(option).split(" at 0x")[0]
    return getattr(option, "__qualname__", type(option).__name__) if callable(option) else option


def _create_observer(name: str, options: dict[str, Any]) -> Observer:
    if "function" in options:
        function = options["function"]
        if len(options) > 1 or name in (*_BUILT_IN, "trajectory"):
            raise SimkitError(
                f"{name}: a function takes no options but its schedule, and its name must differ "
                "from those of the built-in observers"
            )
        if isinstance(function, Observer):
            return function
        return FunctionObserver(name, load_function(function))
    if name == "trajectory":
        raise SimkitError(
            f"trajectory has no option {next(iter(options))!r}; it has {SCHEDULE_KEYS}"
        )
    if name not in _BUILT_IN:
        known_names = [*_BUILT_IN, "stress", "trajectory"]
        hint = " or ".join(difflib.get_close_matches(name, known_names, 1)) or ", ".join(
            known_names
        )
        raise SimkitError(f"unknown observer {name!r}: did you mean {hint}?")
    observer_class = pkgutil.resolve_name(_BUILT_IN[name])
    fields = [field.name for field in dataclasses.fields(observer_class)]
    if unknown := set(options) - set(fields):
        raise SimkitError(
            f"{name} has no option {unknown.pop()!r}; it has {[*SCHEDULE_KEYS, *fields]}"
        )
    try:
        return TypeAdapter(observer_class).validate_python(options)
    except ValidationError as error:
        first_error = error.errors()[0]
        if not first_error["loc"]:  # The observer's own validation raised the error.
            raise SimkitError(f"{name}: {first_error['ctx']['error']}") from None
        raise SimkitError(f"{name}.{first_error['loc'][0]}: {first_error['msg']}") from None
