"""The systems that a configuration can name, and how each is built."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, field_validator, model_validator

from simkit.arrays import Floats
from simkit.errors import SimkitError
from simkit.frame import Frame
from simkit.systems import shapes
from simkit.systems.lattice_checkpoint import LatticeCheckpoint
from simkit.systems.model import MAX_DENSITY, Amount, Count, Interval, Model, Positive, Settings

MAX_BEADS = 10_000_000
# The minimum-image convention needs a box over twice as wide as the attraction's cutoff.
MIN_BOX = 5.5
# The beads' centres keep about this far from a wall.
_WALL_DEPTH = 0.5
_MAX_KNOT_ATTEMPTS = 20
SETTLING_TIME = 2.0
_LATTICE_STAGE_TIMES = {"settling": SETTLING_TIME, "equilibration": 100.0}


def _check_density(density: float) -> float:
    if not 1e-6 <= density <= MAX_DENSITY:
        raise ValueError(
            f"{density:g} is impossible: it must be from 1e-6 to {MAX_DENSITY} beads per σ³, "
            "past which the beads jam"
        )
    return density


Density = Annotated[Amount, AfterValidator(_check_density)]
Beads = Annotated[Count, Field(ge=8, le=100_000)]


class System(Settings):
    """A `[system]` table: it builds the starting frame and names the stages that prepare it."""

    kind: str
    #: No chain can reach a periodic image, so an engine may ignore the box.
    isolated: ClassVar[bool] = False

    @property
    @abstractmethod
    def total_beads(self) -> int:
        """The number of beads in all chains."""

    @abstractmethod
    def build(self, model: Model, seed: int) -> Frame:
        """Build the starting frame, with its box."""

    @abstractmethod
    def get_preparation_stages(self) -> dict[str, float]:
        """Return the stages that apply before production, with their default times in τ."""

    @property
    def volume(self) -> float | None:
        """The volume that compression reaches."""
        density = getattr(self, "density", None)
        return None if density is None else self.total_beads / density

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if self.total_beads > MAX_BEADS:
            raise ValueError(f"{self.total_beads:,} beads are over the limit of {MAX_BEADS:,}")
        if self.volume is not None and self.volume < MIN_BOX**3:
            raise ValueError(
                f"{self.total_beads} beads at this density make a box under {MIN_BOX} σ wide: "
                "use more beads"
            )
        return self


def estimate_relaxation_time(ring_beads: int, linear_beads: int = 0) -> float:
    """Estimate a few Rouse times, in τ, of the slower of a flexible ring and a linear chain."""
    # A linear chain relaxes as slowly as a ring of twice its length.
    return max(ring_beads, 2 * linear_beads) ** 2 / 10


def estimate_compression_time(beads: int) -> float:
    """Estimate the time, in τ, over which chains of this length can be compressed safely."""
    return max(100.0, 5.0 * beads)


def build_system(system: System, model: Model, seed: int, checkpoint: LatticeCheckpoint) -> Frame:
    """Call `system.build`, except that a lattice start saves to and resumes from `checkpoint`."""
    if getattr(system, "start", None) == "lattice":
        return _build_lattice_melt(system, model, seed, checkpoint)
    return system.build(model, seed)


def _build_lattice_melt(
    system: System, model: Model, seed: int, checkpoint: LatticeCheckpoint | None = None
) -> Frame:
    from simkit.lattice.melt import lattice_melt

    sizes = system.model_dump(exclude={"kind", "start"})
    stiffness = model.bending / model.temperature
    return lattice_melt(**sizes, stiffness=stiffness, seed=seed, checkpoint=checkpoint)


def _sample_verified_knot(name: str, chirality: str, edges: int, seed: int) -> Floats:
    """Sample a lattice knot, and verify its type.

    The lattice moves preserve only a few invariants, which 5_1, for example, shares with 10_132.
    """
    from simkit.lattice.knots import build_braided_knot, sample_lattice_knot
    from simkit.topology.knots import identify_knot

    expected = identify_knot(build_braided_knot(name, chirality))
    for attempt in range(_MAX_KNOT_ATTEMPTS):
        ring = sample_lattice_knot(name, chirality, edges, seed + attempt).astype(np.float64)
        if identify_knot(ring) == expected:
            return ring
    raise SimkitError(f"no ring of {edges} beads that was built could be confirmed as {name}")


class PairSystem(System):
    """Two unlinked unknots whose centres feel ½ `bias_k` (r − `separation`)².

    Several pairs sit one `box` apart, each with its common centre tied to its site. That force is
    the same on every bead of a pair, so it does not bias the conformations. Pair k (from 0) is
    the rings 2k + 1 and 2k + 2.
    """

    kind: Literal["pair"] = "pair"
    beads: Beads = 100
    separation: Amount
    bias_k: Positive = 2.5
    pairs: Annotated[Interval, Field(le=4096)] = 1
    box: Positive = 150.0
    isolated: ClassVar[bool] = True

    @model_validator(mode="after")
    def _check_image_distance(self) -> Self:
        # A ring reaches at most a quarter of its length from its centre.
        min_box = self.beads / 2 + self.separation + 10 + 10 / np.sqrt(self.bias_k)
        if "box" not in self.model_fields_set:
            self.box = max(self.box, float(np.ceil(min_box)))
        if self.box < min_box:
            raise ValueError(f"the pair could meet its images: box must be at least {min_box:.1f}")
        return self

    @property
    def total_beads(self) -> int:
        return 2 * self.pairs * self.beads

    def build(self, model: Model, seed: int) -> Frame:
        side = shapes.compute_cube_side(self.pairs)
        sites = self.box * (shapes.make_grid((side, side, side))[: self.pairs] - side // 2)
        half_separation = np.array([0, 0, max(self.separation, shapes.GAP) / 2])
        ring = shapes.make_circle(self.beads)
        rings = [
            ring + site + offset for site in sites for offset in (-half_separation, half_separation)
        ]
        return Frame(rings, shapes.make_cubic_box(side * self.box))

    def get_preparation_stages(self) -> dict[str, float]:
        return {"equilibration": estimate_relaxation_time(self.beads)}


class SolutionSystem(System):
    """Separate unknots on a cubic lattice, compressed to `density`."""

    kind: Literal["solution"] = "solution"
    rings: Interval
    beads: Beads
    density: Density

    @property
    def total_beads(self) -> int:
        return self.rings * self.beads

    def build(self, model: Model, seed: int) -> Frame:
        rings = [shapes.make_circle(self.beads)] * self.rings
        return shapes.arrange_on_cubic_lattice(rings, [], self.density, np.random.default_rng(seed))

    def get_preparation_stages(self) -> dict[str, float]:
        return {
            "compression": estimate_compression_time(self.beads),
            "equilibration": estimate_relaxation_time(self.beads),
        }


class BlendSystem(System):
    """Rings and linear chains, compressed as a solution is, or from lattice Monte Carlo."""

    kind: Literal["blend"] = "blend"
    rings: Interval
    beads: Beads
    linear: Interval
    linear_beads: Annotated[Count, Field(ge=2, le=100_000)]
    density: Density
    start: Literal["compression", "lattice"] = "compression"

    @property
    def total_beads(self) -> int:
        return self.rings * self.beads + self.linear * self.linear_beads

    def build(self, model: Model, seed: int) -> Frame:
        if self.start == "lattice":
            return _build_lattice_melt(self, model, seed)
        rings = [shapes.make_circle(self.beads)] * self.rings
        linear = [shapes.make_arc(self.linear_beads)] * self.linear
        return shapes.arrange_on_cubic_lattice(
            rings, linear, self.density, np.random.default_rng(seed)
        )

    def get_preparation_stages(self) -> dict[str, float]:
        if self.start == "lattice":
            return _LATTICE_STAGE_TIMES
        return {
            "compression": estimate_compression_time(max(self.beads, 2 * self.linear_beads)),
            "equilibration": estimate_relaxation_time(self.beads, self.linear_beads),
        }


class MeltSystem(System):
    """Unknotted, unlinked rings, from lattice Monte Carlo or from collapsed circles."""

    kind: Literal["melt"] = "melt"
    rings: Interval
    beads: Beads
    density: Density = 0.85
    start: Literal["lattice", "collapse"] = "lattice"

    @property
    def total_beads(self) -> int:
        return self.rings * self.beads

    def build(self, model: Model, seed: int) -> Frame:
        if self.start == "collapse":
            return shapes.stack_circles(self.rings, self.beads)
        return _build_lattice_melt(self, model, seed)

    def get_preparation_stages(self) -> dict[str, float]:
        if self.start == "lattice":
            return _LATTICE_STAGE_TIMES
        return {
            "collapse": self.beads**2 / 40,
            "isobaric": 400.0,
            "compression": 100.0,
            "equilibration": estimate_relaxation_time(self.beads),
        }


class KnotSystem(System):
    """One knotted ring, free or inside a spherical wall of radius `confinement`."""

    kind: Literal["knot"] = "knot"
    knot: str
    #: "+" or "-", or one sign for each factor of a sum, as in "+#-".
    chirality: str = "+"
    beads: Beads = 100
    confinement: Annotated[Positive, Field(ge=2)] | None = None
    isolated: ClassVar[bool] = True

    @field_validator("knot", mode="before")
    @classmethod
    def _check_quotes(cls, name: Any) -> Any:
        if isinstance(name, int):
            raise ValueError(f'put the name in quotes, as "3_1"; without, it is the number {name}')
        return name

    @model_validator(mode="after")
    def _check_confinement(self) -> Self:
        min_radius = (self.beads / MAX_DENSITY * 3 / (4 * np.pi)) ** (1 / 3) + _WALL_DEPTH
        if self.confinement is not None and self.confinement < min_radius:
            raise ValueError(
                f"{self.beads} beads in a sphere of radius {self.confinement:g} are at an "
                f"impossible density: confinement must be at least {min_radius:.2f}"
            )
        return self

    @property
    def total_beads(self) -> int:
        return self.beads

    def build(self, model: Model, seed: int) -> Frame:
        # Lattice polygons have an even length.
        edges = self.beads - self.beads % 2
        ring = _sample_verified_knot(self.knot, self.chirality, edges, seed)
        if edges < self.beads:
            ring = shapes.insert_bead(ring)
        # If the wall were wider than the box, the ring could leave through a periodic face.
        edge = max(self.beads, 2 * (self.confinement or 0)) + 20.0
        return Frame([ring - ring.mean(axis=0)], shapes.make_cubic_box(edge))

    def get_preparation_stages(self) -> dict[str, float]:
        compression = (
            {}
            if self.confinement is None
            else {"compression": estimate_compression_time(self.beads)}
        )
        return {
            "settling": SETTLING_TIME,
            **compression,
            "equilibration": estimate_relaxation_time(self.beads),
        }
