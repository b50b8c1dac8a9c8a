"""The sizes of the study: its simulations, data sets and networks."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class KnotStudyScale:
    #: Curves per class: of unknots and trefoils, and of the eight types by MD and by GEOKNOT.
    curve_count: int
    md_eight_count: int
    geoknot_eight_count: int
    #: The rings in each temperature's simulation: of 0_1 and of 3_1, and of each other type.
    ring_counts: tuple[int, int]
    #: The number of saved frames, the steps between two, and the friction at each temperature.
    frame_count: int
    interval: int
    friction: dict[int, float]
    #: Parameters that differ from a model's defaults. "+augment" is a variant of a model.
    settings: dict[str, dict[str, Any]]
    #: The number of seeds for a model that is trained on every MD curve.
    large_seed_count: int = 3


def _make_annealing_settings(epochs: int, **settings: Any) -> dict[str, Any]:
    """Return the parameters of a training with new poses in each batch and no early stop."""
    return {"epochs": epochs, "patience": epochs, "anneal": True, "augment": True, **settings}


# Weak friction does not change the equilibrium, and decorrelates the rings faster.
_WEAK_FRICTION = {1: 0.1, 10: 0.3}
_NARROW = _make_annealing_settings(30, width=32, learning_rate=3e-3, augment=False)
_ZHANG_SIZES = {"width": 512, "depth": 5, "heads": 8, "feed_forward": 128}
SCALES = {
    "smoke": KnotStudyScale(
        curve_count=60,
        md_eight_count=20,
        geoknot_eight_count=20,
        ring_counts=(3, 1),
        frame_count=20,
        interval=500,
        friction=_WEAK_FRICTION,
        settings={name: {"epochs": 2} for name in ("knot-xyz", "knot-writhe", "knot-probes")}
        | {"knot-xyz+augment": _make_annealing_settings(2)}
        | {
            name: _make_annealing_settings(2, width=8) for name in ("sleiman", "braghetto", "zhang")
        },
        large_seed_count=1,
    ),
    "quick": KnotStudyScale(
        curve_count=1000,
        md_eight_count=200,
        geoknot_eight_count=250,
        ring_counts=(5, 1),
        frame_count=200,
        interval=10_000,
        friction=_WEAK_FRICTION,
        settings={
            "knot-xyz+augment": _make_annealing_settings(200),
            "sleiman": _NARROW,
            "braghetto": _NARROW,
            "zhang": _NARROW | {"depth": 2, "heads": 2},
        },
    ),
    "gpu": KnotStudyScale(
        curve_count=1000,
        md_eight_count=200,
        geoknot_eight_count=250,
        ring_counts=(240, 160),
        frame_count=80,
        interval=10_000,
        friction=_WEAK_FRICTION,
        settings={
            "knot-xyz+augment": _make_annealing_settings(100, batch_size=256),
            "sleiman": _make_annealing_settings(10, batch_size=128, learning_rate=2e-3),
            "braghetto": _make_annealing_settings(30, batch_size=256, learning_rate=3e-3),
            "zhang": _make_annealing_settings(
                15, batch_size=192, learning_rate=3e-4, **_ZHANG_SIZES
            ),
        },
        large_seed_count=1,
    ),
    "paper": KnotStudyScale(
        curve_count=1000,
        md_eight_count=1000,
        geoknot_eight_count=1000,
        ring_counts=(1, 1),
        frame_count=1000,
        interval=10_000_000,
        friction={1: 1.0, 10: 1.0},
        settings={"knot-xyz+augment": _make_annealing_settings(200), "zhang": _ZHANG_SIZES},
    ),
}
