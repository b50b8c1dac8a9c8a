"""The geometric features that the sampler biases, and their bins."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from simkit.arrays import Floats
from simkit.errors import SimkitError
from simkit.lattice import bias
from simkit.topology.functionals import Functional, measure_curve

BUILT_IN_FEATURES = {
    "writhe": bias.WRITHE,
    "acn": bias.ACN,
    "entanglement": bias.ENTANGLEMENT,
    "rg": bias.RG,
}


@dataclass(frozen=True)
class Feature:
    """Equal bins of one geometric feature, which `geoknot` fills evenly.

    Args:
        name: "writhe", "acn", "entanglement" or "rg"; with `function`, any other name.
        low: The lower edge of the first bin. Lengths are in mean bonds. A built-in feature may
            omit both `low` and `high`, and then gets a range that suits the knots and the length.
        high: The upper edge of the last bin.
        bins: The number of bins.
        function: Maps a closed curve of shape (N, 3), with a mean bond of 1, to a number. It must
            not depend on the curve's position, orientation, first bead or direction.

    Raises:
        SimkitError: If `name` and `function` do not fit together, `bins` is not a positive
            integer, or the range is missing, empty or infinite.
    """

    name: str
    low: float | None = None
    high: float | None = None
    bins: int = 10
    function: Functional | None = None

    def __post_init__(self) -> None:
        if (self.function is None) != (self.name in BUILT_IN_FEATURES):
            raise SimkitError(
                f"the feature {self.name!r} must either be one of {', '.join(BUILT_IN_FEATURES)}, "
                "or have another name and a function"
            )
        if not isinstance(self.bins, Integral) or self.bins < 1:
            raise SimkitError(
                f"the number of bins of {self.name} must be a positive integer, not {self.bins}"
            )
        if self.low is None and self.high is None and self.function is None:
            return
        if self.low is None or self.high is None or not 0 < self.high - self.low < math.inf:
            raise SimkitError(
                f"{self.name} needs a finite range from low to high, not {self.low} to {self.high}"
            )

    @classmethod
    def from_string(cls, text: str, function: Functional | None = None) -> "Feature":
        """Parse a feature from the notation of the command line.

        Args:
            text: NAME, NAME=LOW:HIGH or NAME=LOW:HIGH:BINS.
            function: The function of a feature that is not built in.

        Returns:
            The feature.

        Raises:
            SimkitError: If `text` has another form, or describes an invalid feature.
        """
        name, _, span = (part.strip() for part in text.partition("="))
        if not span:
            return cls(name, function=function)
        try:
            low, high, bins = (span if span.count(":") == 2 else f"{span}:{cls.bins}").split(":")
            numbers = float(low), float(high), int(bins)
        except ValueError:
            raise SimkitError(f"a feature is NAME or NAME=LOW:HIGH[:BINS], not {text!r}") from None
        return cls(name, *numbers, function)

    def fill_default_range(self, beads: int, medians: Floats) -> "Feature":
        """Choose a range that every class can fill, unless the feature has one.

        Args:
            beads: The number of beads in a curve.
            medians: The feature's median over unbiased curves of each class, shape (classes,).

        Returns:
            A feature with `low` and `high` set.
        """
        if self.low is not None:
            return self
        size, min_median, max_median = beads / 100, medians.min(), medians.max()
        max_writhe = max(13 * size**0.8, 1.1 * np.abs(medians).max())
        low, high = {
            "writhe": (-max_writhe, max_writhe),
            # Below this range a knot's own crossings dominate, and no unknot resembles it.
            "acn": (0.58 * max_median, max(95 * size**1.3, 1.3 * max_median)),
            "entanglement": (0.6 * max_median, max(3500 * size**1.3, 1.5 * max_median, 1)),
            "rg": (min(0.5 * beads ** (1 / 3), 0.8 * min_median), 1.1 * min_median),
        }[self.name]
        return replace(self, low=float(f"{low:.2g}"), high=float(f"{high:.2g}"))


class FeatureGrid:
    """The joint bins of features with ranges. A grid position is in bin widths above `low`."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self.features = tuple(features)
        self.shape = tuple(feature.bins for feature in features)
        self.size = math.prod(self.shape)
        self.low = np.array([feature.low for feature in features], np.float64)
        self.high = np.array([feature.high for feature in features], np.float64)
        self.width = (self.high - self.low) / self.shape

    def get_settings(self) -> list[dict[str, Any]]:
        return [
            {"name": feature.name, "low": low, "high": high, "bins": int(feature.bins)}
            for feature, low, high in zip(
                self.features, self.low.tolist(), self.high.tolist(), strict=True
            )
        ]

    def locate_values(self, values: Floats) -> Floats:
        """Convert feature values to a grid position."""
        return (values - self.low) / self.width

    def get_corner(self, bin_index: int) -> Floats:
        """Return the lowest grid position in the bin with the flat index `bin_index`."""
        return np.array(np.unravel_index(bin_index, self.shape), np.float64)

    def describe_bin(self, bin_index: int) -> str:
        lows = self.low + self.get_corner(bin_index) * self.width
        return ", ".join(
            f"{feature.name} {low:.4g} to {low + width:.4g}"
            for feature, low, width in zip(self.features, lows, self.width, strict=True)
        )


def compute_feature_values(curve: Floats, features: Sequence[Feature]) -> Floats:
    return measure_curve(
        curve, [feature.name for feature in features], get_custom_functions(features)
    )


def get_custom_functions(features: Sequence[Feature]) -> dict[str, Functional]:
    return {feature.name: feature.function for feature in features if feature.function}
