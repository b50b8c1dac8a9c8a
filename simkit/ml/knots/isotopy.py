"""The isotopy test: a model that has learnt topology predicts one class along a deformation."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from simkit.arrays import Floats
from simkit.errors import SimkitError
from simkit.io.trajectory import add_error_context
from simkit.ml.knots.curves import Curves, as_curves
from simkit.ml.knots.scores import average_by_knot
from simkit.parallel import map_in_threads
from simkit.topology.functionals import functionals
from simkit.topology.knot_energy import relaxation_path
from simkit.topology.knots import identify_knots


@dataclass(frozen=True)
class Isotopies:
    """The frames of the relaxation paths of some curves, concatenated.

    Attributes:
        shapes: The curve in each frame, shape (curves × frames, beads, 3).
        table: A row for each shape, with `curve`, `frame`, `knot`, `writhe` and `acn`.
    """

    shapes: Curves
    table: pd.DataFrame

    def __repr__(self) -> str:
        path_count, frame_count = self.table[["curve", "frame"]].nunique()
        return f"<Isotopies: {path_count:,} paths of {frame_count} frames>"

    def test(self, model: Any) -> pd.DataFrame:
        """Classify every shape.

        Args:
            model: A fitted scikit-learn classifier of curves, with `predict_proba` and `classes_`.

        Returns:
            The table of `add_predictions`.

        Raises:
            SimkitError: If one of simkit's models does not take curves of this length.
        """
        return self.add_predictions(model.predict_proba(self.shapes), model.classes_)

    def add_predictions(self, probabilities: Floats, classes: ArrayLike) -> pd.DataFrame:
        """Join class probabilities to `table`.

        Args:
            probabilities: Shape (shapes, classes).
            classes: The class names, shape (classes,).

        Returns:
            `table` with the predicted class in `said`, and a column `p_NAME` for each class.
        """
        names = np.asarray(classes).astype(str)
        columns = {f"p_{name}": column for name, column in zip(names, probabilities.T, strict=True)}
        return self.table.assign(said=names[probabilities.argmax(axis=1)], **columns)


def isotopies(
    curves: Iterable[ArrayLike], frames: int = 20, threads: int | None = None
) -> Isotopies:
    """Relax each curve, and check that its knot is the same in every frame.

    Args:
        curves: Closed curves of shape (N, 3), with 4 to 2,000 beads, in any length unit.
        frames: The number of shapes along each path.
        threads: The number of threads; by default one per core.

    Returns:
        The shapes, which `Isotopies.test` classifies.

    Raises:
        SimkitError: If a curve is invalid, intersects itself or changes its knot.
    """

    def relax_curve(indexed_curve: tuple[int, Floats]) -> tuple[Floats, str]:
        index, curve = indexed_curve
        with add_error_context(f"curve {index}"):
            path = relaxation_path(curve, frames)
            first, *later = identify_knots([curve, *path], threads=1)
            # A simpler shape can resolve a tie between names, so the invariants are compared.
            for knot in later:
                if (knot.determinant, knot.v2, knot.v3) != (first.determinant, first.v2, first.v3):
                    raise SimkitError(f"its relaxation turned {first.name} into {knot.name}")
        return path, first.name

    results = map_in_threads(relax_curve, enumerate(as_curves(curves)), threads)
    paths, knots = zip(*results, strict=True)
    shapes = as_curves(shape for path in paths for shape in path)
    curve, frame = np.divmod(np.arange(len(shapes)), frames)
    table = pd.DataFrame({"curve": curve, "frame": frame, "knot": np.repeat(knots, frames)})
    return Isotopies(shapes, table.join(functionals(shapes, ["writhe", "acn"], threads=threads)))


def flip_rates(verdicts: pd.DataFrame) -> pd.DataFrame:
    """Compute the fraction of curves whose prediction changes anywhere along their path.

    Args:
        verdicts: The table from `Isotopies.test`.

    Returns:
        A row for each `knot` and one for "all", with the number of `curves` and the fractions
        `flipped`, `right_at_start` and `right_at_end`. The last two expose a constant model,
        which never flips.
    """
    paths = verdicts.groupby("curve")
    knots, predictions = paths["knot"].first(), paths["said"]
    outcomes = pd.DataFrame(
        {
            "flipped": predictions.nunique() > 1,
            "right_at_start": predictions.first() == knots,
            "right_at_end": predictions.last() == knots,
        }
    )
    return average_by_knot(outcomes, knots)
