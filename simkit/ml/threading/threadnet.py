"""ThreadNet, the shipped threading classifier, as a scikit-learn estimator."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from simkit.arrays import Bools, Floats, Ints
from simkit.errors import SimkitError
from simkit.ml.devices import limit_torch_threads
from simkit.ml.threading import THRESHOLD
from simkit.ml.threading.classifier import PairClassifier
from simkit.ml.threading.network import SiteNetwork, predict_threading
from simkit.ml.threading.pairs import Pairs
from simkit.ml.threading.sites import MIN_SITE_WINDING, Sites, compute_windings, find_sites

# The loss weight of a chain's only site, relative to the weight of the chain's label.
_SITE_WEIGHT = 2.0
_NORMALIZATION_PAIR_COUNT = 1000
# Outside training, most pairs have no site, and a batch can be this many times larger.
_PREDICTION_BATCH_FACTOR = 8


@dataclass(kw_only=True, repr=False, eq=False)
class ThreadNet(PairClassifier):
    """A circular convolution over each chain's sites; see `simkit.ml.threading.sites`.

    It learns from each direction's label and each bead's side, so it trains on data sets from
    `simkit dataset`. Its probabilities are calibrated on the validation pairs (Platt scaling).
    `width` is the number of channels; `NetworkClassifier` describes the other parameters.
    """

    name = "threadnet"
    epochs: int = 6
    batch_size: int = 48
    learning_rate: float = 3e-3
    weight_decay: float = 0.1
    anneal: bool = True
    width: int = 64

    def predict_details(self, X: Any) -> pd.DataFrame:
        """Predict the direction and the depth of threading.

        Args:
            X: `Pairs`, or pairs of (N, 3) rings such as an array of shape (pairs, 2, N, 3).

        Returns:
            A row for each pair: the probabilities `threaded`, `a_threads_b` and `b_threads_a`;
            and `depth_a` and `depth_b`, the depth in bonds of that ring's threading if it exists.

        Raises:
            NotFittedError: If the estimator is not fitted.
            SimkitError: If a sample is not two finite rings.
        """
        pairs = self._validate_prediction_input(X)
        probability, depth = np.empty((2, len(pairs), 2))
        with limit_torch_threads(self.threads):
            for batch in self._iterate_batches(pairs):
                predictions = predict_threading(
                    self.network_, find_sites(pairs[batch], self.threads)
                )
                probability[batch], depth[batch] = predictions.probability, predictions.depth
        details = np.c_[1 - (1 - probability).prod(axis=1), probability, depth]
        names = ["threaded", "a_threads_b", "b_threads_a", "depth_a", "depth_b"]
        return pd.DataFrame(details, columns=names)

    def predict_proba(self, X: Any) -> Floats:
        """Predict the probabilities of no threading and of threading, shape (pairs, 2)."""
        threaded = self.predict_details(X)["threaded"].to_numpy()
        return np.c_[1 - threaded, threaded]

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict threading where its probability is at least `THRESHOLD`, shape (pairs,)."""
        is_threaded = self.predict_proba(X)[:, 1] >= THRESHOLD
        return self.classes_[is_threaded.astype(np.intp)]

    def _build_network(self) -> SiteNetwork:
        return SiteNetwork(self.width)

    def _encode_labels(self, samples: Pairs, labels: Any) -> Ints:
        if not np.array_equal(samples.columns.get("threaded", ()), labels):
            raise SimkitError(
                "ThreadNet learns from the piercings in a data set: give it pairs from "
                "make_pair_dataset or read_dataset, with their column `threaded` as the labels"
            )
        return super()._encode_labels(samples, labels)

    def _initialize_buffers(self, samples: Pairs) -> None:
        threaded = np.flatnonzero(samples.columns["threaded"])
        features = find_sites(
            samples[self.rng_.permutation(threaded)[:_NORMALIZATION_PAIR_COUNT]]
        ).features
        if not len(features):
            raise SimkitError("the only threaded pairs are linked, and linked pairs have no sites")
        self.network_.mean = self._to_tensor(features.mean(axis=0, dtype=np.float64))
        self.network_.deviation = self._to_tensor(features.std(axis=0, dtype=np.float64) + 0.02)

    def _select_training_samples(self, samples: Pairs) -> Bools:
        """Select the pairs that have a site; the others have no gradient."""
        has_site = np.empty(len(samples), bool)
        for batch in self._iterate_batches(samples):
            values, bounds, _ = compute_windings(samples[batch])
            has_site[batch] = np.maximum.reduceat(np.abs(values), bounds[:-1:2]) > MIN_SITE_WINDING
        return has_site

    def _get_batch_size(self, shape: Ints) -> int:
        return self.batch_size * (1 if self.network_.training else _PREDICTION_BATCH_FACTOR)

    def _compute_loss(self, batch: Pairs, targets: Tensor) -> Tensor:
        sites = find_sites(batch, self.threads)
        logits, beyond = self.network_(sites)
        unlinked = self._to_tensor(~sites.linked)
        chains = _sum_losses(
            logits[unlinked], self._to_tensor(_get_direction_labels(batch))[unlinked]
        )
        # The errors of one chain's sites are correlated, so the weight falls with their number.
        weights = self._to_tensor(_SITE_WEIGHT / np.sqrt(np.bincount(sites.chains)[sites.chains]))
        beads = _sum_losses(beyond, self._to_tensor(_compute_site_labels(batch, sites)), weights)
        return (chains + beads) / len(batch)

    def _calibrate_network(self, samples: Pairs, targets: Ints) -> None:
        samples = samples[np.isfinite(samples.columns["depth"])]
        logits = np.empty((len(samples), 2))
        with torch.inference_mode():
            for batch in self._iterate_batches(samples):
                logits[batch] = (
                    self.network_(find_sites(samples[batch], self.threads))[0].cpu().numpy()
                )
        signs = np.where(_get_direction_labels(samples), -1, 1)

        def compute_objective(coefficients: Floats) -> float:
            """Sum the log loss and a unit Gaussian prior at the identity, which limits overfit."""
            log_loss = np.logaddexp(0, signs * (coefficients[0] * logits + coefficients[1])).sum()
            return log_loss + np.square(coefficients - [1, 0]).sum() / 2

        self.network_.calibration = self._to_tensor(minimize(compute_objective, [1.0, 0.0]).x)


def _sum_losses(logits: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
    return binary_cross_entropy_with_logits(logits, labels.float(), weights, reduction="sum")


def _get_direction_labels(pairs: Pairs) -> Bools:
    return np.c_[pairs.columns["a_threads_b"], pairs.columns["b_threads_a"]]


def _compute_site_labels(pairs: Pairs, sites: Sites) -> Bools:
    """Mark the sites on the opposite side from the majority of their chain's other beads."""
    sides = pairs.sides[pairs.beads]
    votes = np.where(sides, 1, -1)
    votes[sites.beads] = 0
    majority_side = np.add.reduceat(votes, sites.windings.bounds[:-1]) > 0
    return sides[sites.beads] != majority_side[sites.chains]
