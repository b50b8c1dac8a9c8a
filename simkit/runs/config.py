"""A run's configuration: read from TOML, validated, and with every default filled in."""

import copy
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from simkit.errors import SimkitError
from simkit.recording.schedule import ObserverSchedule
from simkit.runs.data_file import DataSystem
from simkit.runs.validation_errors import format_validation_error, get_primary_error
from simkit.systems.builders import BlendSystem, KnotSystem, MeltSystem, PairSystem, SolutionSystem
from simkit.systems.model import (
    Count,
    Interval,
    Model,
    Positive,
    Settings,
    choose_bond_scale,
    select_equilibrium_keys,
)
from simkit.topology.knots.table import parse_chirality

_SYSTEMS = (PairSystem, SolutionSystem, BlendSystem, MeltSystem, KnotSystem, DataSystem)
# In τ. A faster compression heats the beads enough to drive them through bonds.
_MIN_COMPRESSION_TIME = 5.0
# Below this many beads, one check of the guards takes as long as hundreds of steps.
_SMALL_SYSTEM_BEADS = 2000


class Stages(Settings):
    """The step count of each stage, in the order in which they run. Only production is observed."""

    settling: Count = 0
    collapse: Count = 0
    isobaric: Count = 0
    compression: Count = 0
    equilibration: Count = 0
    production: Count = 0


class GuardSettings(Settings):
    """The `[guards]` table: the interval in steps, and which checks are on."""

    every: Interval = 1000
    bonds: bool = True
    topology: bool = True


class Config(Settings):
    """A validated configuration with every default filled in, as `load_config` returns it.

    Attributes:
        system: The `[system]` table, as the class of its `kind`.
        model: The force field and the thermostat, in Lennard-Jones units.
        stages: The step count of each stage.
        observe: The interval in steps, or a table of options, for each observer.
        guards: The `[guards]` table.
        seed: If None, the run draws one at random and records it.
        engine: "auto", "lammps" or "openmm".
        platform: The name of OpenMM's platform, or None to choose one.
        checkpoint_seconds: The longest time between two checkpoints.
    """

    system: Annotated[
        PairSystem | SolutionSystem | BlendSystem | MeltSystem | KnotSystem | DataSystem,
        Field(discriminator="kind"),
    ]
    model: Model = Field(default={}, validate_default=True)
    stages: Stages = Field(default_factory=Stages)
    observe: dict[str, Any] = Field(default_factory=dict)
    guards: GuardSettings = Field(default_factory=GuardSettings)
    seed: Annotated[int, Field(ge=0, lt=2**63, strict=True)] | None = None
    engine: Literal["auto", "lammps", "openmm"] = "auto"
    platform: str | None = None
    checkpoint_seconds: Positive = 300.0

    @field_validator("model", mode="before")
    @classmethod
    def _inherit_model(cls, value: Any, info: ValidationInfo) -> Any:
        """Fill the `[model]` keys that are not set from the system's data file."""
        system = info.data.get("system")
        if not isinstance(system, DataSystem) or not isinstance(value, Mapping):
            return value
        if info.context:
            inherited = select_equilibrium_keys(info.context["model"])
        else:
            inherited = system.read_stored_model()
            if "bending" not in {**inherited, **value} and system.has_angles():
                raise ValueError(
                    f"{system.file} has angles but does not record their stiffness: set "
                    "model.bending, to 0 for flexible chains; `simkit melt` uses 1.5 by default"
                )
        # A bond scale that followed from the file's temperature follows the new temperature.
        if inherited.get("bond_scale") == choose_bond_scale(inherited.get("temperature", 1.0)):
            del inherited["bond_scale"]
        return inherited | dict(value)

    @model_validator(mode="after")
    def _fill_in_defaults(self, info: ValidationInfo) -> Self:
        is_defaulted = "equilibration" not in self.stages.model_fields_set
        if info.context and is_defaulted and isinstance(self.system, DataSystem):
            self.stages.equilibration = info.context["stages"]["equilibration"]
        self._plan_stages()
        schedule = ObserverSchedule(self.observe)
        if schedule.stress and (self.engine == "openmm" or self.platform):
            raise SimkitError(
                "observe.stress needs the engine lammps: OpenMM has no pressure tensor that is "
                "cheap enough to sample every few steps"
            )
        if schedule.stress:
            self.engine = "lammps"
        if "trajectory" not in schedule.plain:
            self.observe["trajectory"] = max(1, self.stages.production // 100)
        is_small = self.system.total_beads < _SMALL_SYSTEM_BEADS
        if "every" not in self.guards.model_fields_set and is_small:
            self.guards.every = 10_000
        return self

    def _plan_stages(self) -> None:
        times = self.system.get_preparation_stages()
        for name, steps in self.stages:
            if name in times and name not in self.stages.model_fields_set:
                setattr(self.stages, name, self.model.count_steps(times[name]))
            elif steps and name in ("collapse", "isobaric", "compression") and name not in times:
                raise ValueError(f"stages.{name}: this system has only {[*times, 'production']}")
        min_steps = self.model.count_steps(_MIN_COMPRESSION_TIME)
        if "compression" in times and self.stages.compression < min_steps:
            raise ValueError(f"stages.compression: this system needs at least {min_steps} steps")

    @property
    def steps(self) -> int:
        """The step count of all stages together."""
        return sum(steps for _, steps in self.stages)

    def to_resolved_dict(self) -> dict[str, Any]:
        """Convert the configuration to plain data.

        Returns:
            Nested dicts that load to this configuration again. A Python function appears by name.
        """
        tables = self.model_dump(exclude_none=True, exclude={"observe"})
        return tables | {"observe": ObserverSchedule(self.observe).plain}


type ConfigLike = Config | Mapping[str, Any] | str | Path


def read_toml(path: str | Path) -> dict[str, Any]:
    """Read a TOML file, and resolve the relative paths in it against its own directory."""
    path = Path(path)
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SimkitError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SimkitError(f"cannot read {path}: TOML must be saved as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise SimkitError(f"{path} is not valid TOML: {error}") from None
    for key, table in _iterate_text_keys(tables):
        table[key] = resolve_relative_path(key, table[key], path.parent)
    return tables


def resolve_relative_path(key: str, value: Any, directory: Path) -> Any:
    """Resolve `value` against `directory` if `key` takes a path; otherwise return it unchanged."""
    if isinstance(value, str) and (key == "file" or (key == "function" and ".py:" in value)):
        return str(directory.resolve() / Path(value).expanduser())
    return value


def _iterate_text_keys(table: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each key whose value is a string, with the table that has it."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _iterate_text_keys(value)
        elif isinstance(value, str):
            yield key, table


def load_config(
    source: ConfigLike,
    overrides: Mapping[str, Any] | None = None,
    *,
    started: Mapping[str, Any] | None = None,
) -> Config:
    """Validate a configuration, and fill in its defaults.

    Args:
        source: The path of a TOML file, a dict of the same tables, or a `Config`.
        overrides: Values for dotted keys, such as {"system.density": 0.5}.
        started: The recorded configuration of the run that is being resumed, if any. A run from a
            file then takes its default model and equilibration from that record.

    Returns:
        The configuration.

    Raises:
        SimkitError: If a key is unknown, missing or invalid. The message names it.
    """
    if isinstance(source, Config):
        if overrides:  # Its defaults were derived from the old values.
            raise SimkitError("overrides apply to a file or a dict, not to a loaded configuration")
        return source
    tables = apply_overrides(
        source if isinstance(source, Mapping) else read_toml(source), overrides
    )
    # The record of a plug-in has neither table.
    context = started if started and {"model", "stages"} <= started.keys() else None
    try:
        return Config.model_validate(tables, context=context)
    except ValidationError as error:
        prefix = "" if isinstance(source, Mapping) else f"{source}: "
        raise SimkitError(prefix + _format_config_error(get_primary_error(error))) from None


def apply_overrides(
    tables: Mapping[str, Any], overrides: Mapping[str, Any] | None
) -> dict[str, Any]:
    """Copy `tables`, and set the dotted keys of `overrides` in the copy."""
    tables = dict(tables)
    for dotted_key, value in (overrides or {}).items():
        *table_names, key = dotted_key.split(".")
        table = tables
        for name in table_names:
            table[name] = copy.copy(table.get(name, {}))
            if not isinstance(table := table[name], dict):
                raise SimkitError(f"cannot set {dotted_key}: {name} is not a table")
        table[key] = value
    return tables


def _format_config_error(details: Any) -> str:
    kinds = {system.model_fields["kind"].default: system for system in _SYSTEMS}
    location = [str(part) for part in details["loc"]]
    tables: dict[str, type[BaseModel]] = {
        "": Config,
        "model.": Model,
        "stages.": Stages,
        "guards.": GuardSettings,
    }
    if location[:1] == ["system"] and len(location) > 1:
        tables["system."] = kinds[location.pop(1)]
    key = ".".join(location)
    if key in ("sweep", "jobs"):
        return f"[{key}] is for a campaign: use `simkit campaign run`"
    if details["type"].startswith("union_tag"):
        return f"system.kind must be one of {', '.join(kinds)}"
    return format_validation_error(details, key, tables)


def get_config_identity(resolved: dict[str, Any]) -> dict[str, Any]:
    """Keep the settings that determine the results: a file may move, and a machine may change."""
    identity: dict[str, Any] = {}
    for key, value in resolved.items():
        if isinstance(value, dict):
            identity[key] = get_config_identity(value)
        elif key == "chirality":
            identity[key] = parse_chirality(value)
        elif key == "function" and isinstance(value, str):
            identity[key] = Path(value).name
        elif key not in ("file", "platform", "checkpoint_seconds"):
            identity[key] = value
    return identity


def describe_differences(old: Any, new: Any, key: str = "") -> Iterator[str]:
    """Describe each setting that differs between two resolved configurations."""
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        for name in dict.fromkeys([*old, *new]):
            yield from describe_differences(
                old.get(name), new.get(name), f"{key}.{name}".lstrip(".")
            )
    elif old != new:
        yield f"{key} was {old!r} and is now {new!r}"
