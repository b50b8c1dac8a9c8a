"""The systems and the training settings of the threading study, at each scale."""

from dataclasses import dataclass
from typing import Any

type Config = dict[str, Any]

# Friction does not change the equilibrium, and a tenth of the paper's decorrelates much faster.
_MODEL = {"timestep": 0.01, "friction": 0.1}
# Below this density a lattice has too many empty sites, and compression is faster.
_MIN_LATTICE_DENSITY = 0.1
# The rings, beads and K_bend of ThreadNet's training melts, which cycle through this list.
_TRAINING_MELTS = [
    (50, 200, 1.5),
    (40, 400, 1.5),
    (80, 100, 0.0),
    (40, 400, 1.5),
    (60, 150, 3.0),
    (24, 800, 1.5),
]


@dataclass(frozen=True)
class Sampling:
    """The steps before the first of `frame_count` frames, and the steps between frames."""

    equilibration: int
    interval: int
    frame_count: int

    def make_config(self, system: Config, bending: float, seed: int, **stages: int) -> Config:
        """Make the configuration of a run that stores these frames."""
        production = self.interval * (self.frame_count - 1)
        return {
            "system": system,
            "model": _MODEL | {"bending": bending},
            "stages": {**stages, "equilibration": self.equilibration, "production": production},
            "observe": {"trajectory": self.interval},
            "guards": {"every": 10 * self.interval},
            "seed": seed,
        }


@dataclass(frozen=True)
class ThreadingStudyScale:
    """The sizes of one version of the study."""

    #: The number of values of r₀, from 0 to 25σ.
    separation_count: int
    #: For the training pairs and the held-out pairs: the pairs at each r₀, and the pool's rings.
    #: Pools of different sizes are independent.
    pair_sets: dict[str, tuple[int, int]]
    densities: tuple[float, ...]
    solution_ring_count: int
    solution_sampling: Sampling
    #: With no training melts, the model "threadnet" is the shipped one.
    training_melt_count: int
    melt_sampling: Sampling
    #: The ring count of the test melt of each ring length.
    test_melts: dict[int, int]
    seed_count: int
    #: Estimator parameters by model name; the entry "default" applies to every model.
    training: dict[str, Config]
    #: CNN2D is tested on a random subset of a system's pairs with this many matrix entries.
    max_matrix_entries: float

    def make_solution_configs(self) -> dict[str, Config]:
        """Make a run for each density, from a lattice melt or by compression."""
        configs = {}
        for seed, density in enumerate(self.densities):
            is_dense = density >= _MIN_LATTICE_DENSITY
            system = {"rings": self.solution_ring_count, "beads": 100, "density": density}
            system["kind"] = "melt" if is_dense else "solution"
            stages = {} if is_dense else {"compression": 10_000}
            config = self.solution_sampling.make_config(system, 0.0, seed, **stages)
            configs[f"solution-{density}"] = config
        return configs

    def make_training_melt_configs(self) -> dict[str, Config]:
        """Make the runs of ThreadNet's training melts."""
        configs = {}
        for seed in range(self.training_melt_count):
            rings, beads, bending = _TRAINING_MELTS[seed % len(_TRAINING_MELTS)]
            system = {"kind": "melt", "rings": rings, "beads": beads}
            configs[f"training-melt-{seed}"] = self.melt_sampling.make_config(system, bending, seed)
        return configs

    def make_test_melt_configs(self) -> dict[str, Config]:
        """Make a run of one frame for each test melt."""
        sampling = Sampling(self.melt_sampling.equilibration, self.melt_sampling.interval, 1)
        return {
            f"melt-{rings}x{beads}": sampling.make_config(
                {"kind": "melt", "rings": rings, "beads": beads}, 1.5, 10_000 + beads
            )
            for beads, rings in self.test_melts.items()
        }


_DENSITIES = (0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5)
SCALES = {
    "quick": ThreadingStudyScale(
        separation_count=8,
        pair_sets={"pairs": (200, 40), "held-out": (50, 20)},
        densities=(0.1, 0.5),
        solution_ring_count=8,
        solution_sampling=Sampling(2_000, 1_000, 10),
        training_melt_count=0,
        melt_sampling=Sampling(2_000, 500, 3),
        test_melts={400: 8},
        seed_count=2,
        training={"default": {"epochs": 4}, "cnn2d": {"epochs": 2}},
        max_matrix_entries=2e7,
    ),
    "standard": ThreadingStudyScale(
        separation_count=40,
        pair_sets={"pairs": (1_000, 800), "held-out": (500, 396)},
        densities=_DENSITIES,
        solution_ring_count=27,
        solution_sampling=Sampling(12_000, 1_500, 20),
        training_melt_count=0,
        melt_sampling=Sampling(3_000, 800, 10),
        test_melts={400: 200, 800: 40, 1600: 40},
        seed_count=1,
        training={
            "default": {"epochs": 6},
            "cnn2d": {"epochs": 2, "batch_size": 32},
            "threadnet": {"epochs": 3},
        },
        max_matrix_entries=3e8,
    ),
    "paper": ThreadingStudyScale(
        separation_count=40,
        pair_sets={"pairs": (9_875, 20_000), "held-out": (2_625, 5_000)},
        densities=_DENSITIES,
        solution_ring_count=512,
        solution_sampling=Sampling(20_000, 4_000, 10),
        training_melt_count=12,
        melt_sampling=Sampling(4_000, 1_000, 20),
        test_melts={400: 200, 800: 200, 1600: 200},
        seed_count=1,
        training={
            "default": {"epochs": 20, "batch_size": 512, "learning_rate": 6e-3},
            "cnn2d": {"epochs": 10},
            "threadnet": {"epochs": 8, "batch_size": 192, "learning_rate": 4e-3},
        },
        max_matrix_entries=2e9,
    ),
}
