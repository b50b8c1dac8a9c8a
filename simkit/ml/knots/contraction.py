"""A classifier that learns, from labels alone, how to contract the writhe matrix."""

from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np
import pandas as pd
import torch
from sklearn.utils.validation import check_is_fitted
from torch import nn

from simkit.arrays import Floats
from simkit.ml.estimator import NetworkClassifier
from simkit.ml.knots.curves import as_curves, as_feature_table, is_table
from simkit.ml.knots.diagrams import CONTRACTION_NAMES, EVEN_NAMES, ODD_NAMES, compute_contractions

# Combinations of contractions that vary by less than this are rounding error, and are not whitened.
_NOISE_FLOOR = 1e-4


class _ContractionModule(nn.Module):
    """An embedding by learnt sums of contractions, in which each class has a centre."""

    mean: torch.Tensor
    whitening: torch.Tensor

    def __init__(self, width: int, class_count: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(len(CONTRACTION_NAMES)))
        self.register_buffer("whitening", torch.eye(len(CONTRACTION_NAMES)))
        self.even = nn.Linear(len(EVEN_NAMES), width, bias=False)
        self.odd = nn.Linear(len(ODD_NAMES), width, bias=False)
        self.centres = nn.Parameter(0.1 * torch.randn(class_count, 2 * width))

    def forward(self, table: torch.Tensor) -> torch.Tensor:
        even, odd = ((table - self.mean) @ self.whitening).split(
            [len(EVEN_NAMES), len(ODD_NAMES)], dim=1
        )
        # A knot and its mirror image have one label, so the sign of the odd sums is dropped.
        embedding = torch.cat([self.even(even), self.odd(odd).abs()], dim=1)
        return -((embedding[:, None] - self.centres) ** 2).sum(dim=2) / 2


@dataclass(kw_only=True, repr=False, eq=False)
class ContractionNet(NetworkClassifier):
    """A classifier of curves of any length, or of their table from `compute_contractions`.

    A sum over degrees with learnt weights is a contraction with a learnt kernel K(u · u') between
    chords. Cross-entropy alone accepts any sum that separates the classes, such as the writhe. The
    `pull` term selects a sum that is constant on each class, which defines an invariant.

    Args:
        width: The number of learnt sums that are even under reflection. As many are odd.
        pull: The weight in the loss of half the squared distance to the class's centre.
    """

    name: ClassVar[str] = "contraction"
    width: int = 2
    pull: float = 1.0
    epochs: int = 100
    patience: int = 100
    learning_rate: float = 0.03
    anneal: bool = True

    def weights(self) -> pd.DataFrame:
        """Return the learnt weights of the contractions.

        Returns:
            A row for each of the 18 contractions, and a column for each learnt sum.

        Raises:
            sklearn.exceptions.NotFittedError: If the model is not fitted.
        """
        check_is_fitted(self, "network_")
        network = cast(_ContractionModule, self.network_)
        mixing = torch.block_diag(network.even.weight, network.odd.weight)
        sums = [f"{kind}_{k}" for kind in ("even", "odd") for k in range(self.width)]
        return pd.DataFrame(
            (network.whitening @ mixing.T).numpy(force=True), CONTRACTION_NAMES, sums
        )

    def _validate_samples(self, samples: Any) -> Floats:
        if is_table(samples):
            return as_feature_table(samples, len(CONTRACTION_NAMES))
        return compute_contractions(as_curves(samples), self.threads)

    def _build_network(self) -> nn.Module:
        return _ContractionModule(self.width, len(self.classes_))

    def _initialize_buffers(self, samples: Floats) -> None:
        # The contractions are nearly collinear, so gradient descent is slow without whitening.
        mean = samples.mean(axis=0) * np.isin(CONTRACTION_NAMES, EVEN_NAMES)
        blocks = []
        for block in np.split(samples - mean, [len(EVEN_NAMES)], axis=1):
            variances, axes = np.linalg.eigh(block.T @ block / len(block))
            blocks.append(self._to_tensor(axes / np.sqrt(variances + _NOISE_FLOOR**2)))
        self.network_.get_buffer("mean").copy_(self._to_tensor(mean))
        self.network_.get_buffer("whitening").copy_(torch.block_diag(*blocks))

    def _compute_loss(self, batch: Floats, targets: torch.Tensor) -> torch.Tensor:
        logits = self._compute_logits(batch)
        centre_loss = nn.functional.nll_loss(logits, targets)
        return nn.functional.cross_entropy(logits, targets) + self.pull * centre_loss
