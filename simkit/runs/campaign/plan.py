"""Expansion of a campaign's configuration into runs, each with a unique name and seed."""

import dataclasses
import hashlib
import json
import warnings
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simkit.errors import SimkitError, SimkitWarning
from simkit.files import format_path_label
from simkit.recording.schedule import ObserverSchedule, format_request
from simkit.runs.campaign.settings import JobSettings, load_jobs
from simkit.runs.campaign.sweep import SweepPoint, expand_sweep
from simkit.runs.config import (
    Config,
    apply_overrides,
    get_config_identity,
    load_config,
    read_toml,
    resolve_relative_path,
)
from simkit.seeds import derive_seed
from simkit.storage.campaign_directory import PlannedRun, format_parameters

type CampaignLike = Mapping[str, Any] | str | Path
_NAME_LENGTH = 16
# Version 0.1.0 took no model from a data file, and did not equilibrate after its compression.
_VERSION_1_DEFAULTS = {"model": {}, "stages": {"equilibration": 0}}


@dataclass(frozen=True)
class CampaignPlan:
    """A campaign's runs and job settings. Each run's `config` still has the campaign's seed."""

    runs: list[PlannedRun]
    jobs: JobSettings

    def assign_seeds(self, directory_seed: int) -> list[PlannedRun]:
        """Derive each run's seed from its name, so that changing the sweep does not change it."""
        runs = []
        for run in self.runs:
            seed = derive_seed(run.config.get("seed", directory_seed), int(run.name, 16))
            runs.append(dataclasses.replace(run, config=run.config | {"seed": seed}))
        return runs


def plan_campaign(
    source: CampaignLike,
    overrides: Mapping[str, Any] | None = None,
    known_names: Collection[str] = (),
) -> CampaignPlan:
    """Validate and list every run of a TOML file or a dict. `overrides` has dotted keys.

    A run in `known_names`, which a directory already has, keeps the defaults that it started with.
    """
    if isinstance(source, Mapping):
        return _build_plan(source, overrides or {}, Path.cwd(), known_names)
    tables = read_toml(source)
    try:
        return _build_plan(tables, overrides or {}, Path(source).parent, known_names)
    except SimkitError as error:
        raise SimkitError(f"{source}: {error}") from None


def compute_run_name(config: dict[str, Any], replica: int) -> str:
    """Hash everything that determines a run's results. Stored campaigns need a stable hash."""
    text = json.dumps([get_config_identity(config), replica], sort_keys=True)
    # Parse integral floats as integers, so that -0.0, 0.0 and 0 hash equally.
    canonical = json.loads(text, parse_float=lambda x: float(x) if float(x) % 1 else int(float(x)))
    return hashlib.sha256(json.dumps(canonical).encode()).hexdigest()[:_NAME_LENGTH]


def _build_plan(
    tables: Mapping[str, Any],
    overrides: Mapping[str, Any],
    base_directory: Path,
    known_names: Collection[str],
) -> CampaignPlan:
    base = apply_overrides(tables, overrides)
    jobs = load_jobs(base.pop("jobs", {}))
    keys, points, replica_count = expand_sweep(base.pop("sweep", {}))
    if "replicas" in base:
        raise SimkitError("replicas belongs in the table [sweep]")
    if swept_overrides := set(keys) & set(overrides):
        raise SimkitError(f"cannot set {swept_overrides.pop()}: it is swept")

    runs: dict[str, PlannedRun] = {}
    for point in points:
        loaded = _load_point(base, point, base_directory, known_names)
        config = _resolve_config(loaded)
        jobs.check_engine(config)
        parameters = {key: _get_parameter_value(key, config, point) for key in keys}
        for replica in range(replica_count):
            name, bead_count = compute_run_name(config, replica), loaded.system.total_beads
            runs.setdefault(name, PlannedRun(name, parameters, replica, bead_count, config))
    if duplicate_count := len(points) - len(runs) // replica_count:
        message = (
            f"{duplicate_count} of the sweep's {len(points)} points are duplicates, and are skipped"
        )
        warnings.warn(message, SimkitWarning, stacklevel=4)
    return CampaignPlan(list(runs.values()), jobs)


def _resolve_config(config: Config) -> dict[str, Any]:
    return config.to_resolved_dict() | {"observe": _canonicalize_requests(config.observe)}


def _load_point(
    base: dict[str, Any], point: SweepPoint, base_directory: Path, known_names: Collection[str]
) -> Config:
    values = {
        key: resolve_relative_path(key.rpartition(".")[2], value, base_directory)
        for key, value in point.items()
    }
    if known_names:
        with suppress(SimkitError):
            config = load_config(base, values, started=_VERSION_1_DEFAULTS)
            is_known = compute_run_name(_resolve_config(config), 0) in known_names
            if is_known or config.system.kind != "data":
                return config
    try:
        return load_config(base, values)
    except SimkitError as error:
        raise SimkitError(
            f"{error} (at {format_parameters(point)})" if point else str(error)
        ) from None


def _canonicalize_requests(requests: Mapping[str, Any]) -> dict[str, Any]:
    """Convert an `[observe]` table to a canonical form, so that equivalent tables hash equally."""
    schedule = ObserverSchedule(requests)
    canonical: dict[str, Any] = {"trajectory": schedule.plain.get("trajectory", 0)}
    for name, observer in schedule.observers.items():
        request = schedule.plain[name]
        if isinstance(request, dict) and "function" in request:
            if (
                not isinstance(requests[name], Mapping)
                or request["function"] != requests[name]["function"]
            ):
                raise SimkitError(
                    f"observe.{name}: worker processes import a campaign's function, so give it "
                    'as "file.py:function"'
                )
            canonical[name] = request
        else:
            defaults = vars(type(observer)())
            options = {
                key: value for key, value in vars(observer).items() if value != defaults[key]
            }
            canonical[name] = format_request(schedule.steps[name], options)
    if schedule.stress:  # The engine samples it, so it is not among the observers.
        canonical["stress"] = dataclasses.asdict(schedule.stress)
    return canonical


def _get_parameter_value(key: str, config: dict[str, Any], point: SweepPoint) -> Any:
    """Get the run's resolved value of a swept `key`. A path is returned as the user wrote it."""
    value: Any = config
    for name in key.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    if key.endswith((".file", ".function")) and key in point:
        return format_path_label(point[key])
    return point.get(key) if value is None or isinstance(value, dict) else value
