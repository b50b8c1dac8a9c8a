"""The `[jobs]` table: the scheduler and each run's resources. It does not affect run names."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from simkit.errors import SimkitError
from simkit.runs.validation_errors import format_validation_error, get_primary_error
from simkit.systems.model import Interval, Positive, Settings

# A line break would end the #SBATCH comment, and the rest would run as a command.
_SingleLine = Annotated[str, Field(pattern=r"^[^\x00-\x1f]+$")]
_OptionName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_-]*$")]


class JobSettings(Settings):
    """The validated `[jobs]` table."""

    scheduler: Literal["local", "slurm"] = "local"
    #: The number of concurrent runs.
    workers: Annotated[Interval, Field(le=10_000)] | None = None
    threads: Interval = 1
    ranks: Interval = 1
    launcher: Annotated[list[str], Field(min_length=1)] = Field(default_factory=lambda: ["mpirun"])
    gpu: bool = False
    minutes: Interval = 24 * 60
    nodes: Interval = 1
    memory_gb: Positive | None = None
    partition: _SingleLine | None = None
    account: _SingleLine | None = None
    setup: list[str] = Field(default_factory=list)
    sbatch: dict[_OptionName, Literal[True] | int | _SingleLine] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.gpu and self.ranks > 1:
            raise ValueError(f"a run uses a GPU (OpenMM) or {self.ranks} ranks (LAMMPS), not both")
        if self.ranks % self.nodes:
            raise ValueError(
                f"{self.ranks} ranks cannot be divided evenly among {self.nodes} nodes"
            )
        return self

    def check_engine(self, config: dict[str, Any]) -> None:
        """Raise `SimkitError` if the engine of `config` cannot use the requested GPU or ranks."""
        if self.gpu and config["engine"] == "lammps":
            raise SimkitError("jobs.gpu needs the engine openmm, but the engine is lammps")
        if self.ranks > 1 and (config["engine"] == "openmm" or config.get("platform")):
            raise SimkitError("jobs.ranks needs the engine lammps: OpenMM does not run under MPI")


def load_jobs(table: Any) -> JobSettings:
    """Validate a `[jobs]` table, and raise `SimkitError` for its first invalid key."""
    try:
        return JobSettings.model_validate(table)
    except ValidationError as error:
        primary_error = get_primary_error(error)
    key = ".".join(map(str, ["jobs", *primary_error["loc"][:2]]))
    raise SimkitError(format_validation_error(primary_error, key, {"jobs.": JobSettings}))
