"""The base class of the threading estimators."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from simkit.errors import SimkitError
from simkit.ml.estimator import NetworkClassifier
from simkit.ml.threading.pairs import Pairs


@dataclass(kw_only=True, repr=False, eq=False)
class PairClassifier(NetworkClassifier):
    """A classifier of `Pairs`, or of an array of shape (pairs, 2, N, 3), with boolean labels."""

    def _validate_samples(self, samples: Any) -> Pairs:
        return samples if isinstance(samples, Pairs) else Pairs.from_curves(samples, self.threads)

    def _infer_layout(self, samples: Pairs) -> dict[str, Any]:
        if not np.array_equal(self.classes_, [False, True]):
            raise SimkitError(f"labels must be true or false, not {self.classes_.tolist()}")
        return {}
