"""The knot paper's classifiers, and the three published architectures of its table 4.

The attribute names of the `nn.Module` classes are the tensor names in stored weights.
"""

from abc import abstractmethod
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn

from simkit.arrays import Floats
from simkit.errors import SimkitError
from simkit.ml.estimator import NetworkClassifier
from simkit.ml.knots.curves import (
    as_curves,
    as_feature_table,
    compute_unit_bonds,
    is_table,
    randomize_poses,
    standardize_curves,
)
from simkit.topology.functionals import functionals
from simkit.topology.gauss.writhe import writhe_matrix

#: The first layer on a writhe matrix of this size has 4·10⁷ weights.
MAX_BEADS = 500
#: The functionals of the paper's table 1.
TABLE_1 = ("distance_sum", "writhe", "curvature", "max_distance", "peaks_5", "peaks_10", "peaks_20")
_HIDDEN_LAYER_COUNT = 4
# This factor scales typical entries of a writhe matrix to about 1.
_WRITHE_SCALE = 30


def build_feed_forward(input_size: int, width: int, class_count: int) -> nn.Sequential:
    """Build four hidden ReLU layers of `width` units, with He initialisation."""
    sizes = [input_size, *[width] * _HIDDEN_LAYER_COUNT, class_count]
    layers: list[nn.Module] = []
    for fan_in, fan_out in pairwise(sizes):
        linear = nn.Linear(fan_in, fan_out)
        nn.init.kaiming_normal_(linear.weight, nonlinearity="relu")
        nn.init.zeros_(linear.bias)
        layers += [linear, nn.ReLU()]
    return nn.Sequential(nn.Flatten(), *layers[:-1])


def _compute_writhe_matrices(curves: Floats) -> Floats:
    matrices = np.array([writhe_matrix(curve, dtype=np.float32, threads=1) for curve in curves])
    matrices *= _WRITHE_SCALE
    return matrices


@dataclass(kw_only=True, repr=False, eq=False)
class FixedLengthClassifier(NetworkClassifier):
    """A classifier of curves that have as many beads as its training curves.

    Args:
        augment: Whether each training batch gets new random rotations, first beads and directions.
            Otherwise the network must infer those symmetries from the number of curves.
    """

    augment: bool = False

    @abstractmethod
    def _encode_curves(self, curves: Floats) -> Floats:
        """Convert `curves`, shape (batch, beads, 3), to the network's input."""

    def _make_inputs(self, batch: Floats) -> list[Floats]:
        if self.augment and self.network_.training:
            batch = randomize_poses(batch, self.rng_)
        return [self._encode_curves(batch)]

    def _validate_samples(self, samples: Any) -> Floats:
        curves = as_curves(samples)
        lengths = {len(curve) for curve in curves}
        expected = getattr(self, "layout_", {}).get("beads", max(lengths))
        if other_lengths := lengths - {expected}:
            raise SimkitError(
                f"{self.name} takes curves of one length, here {expected} beads, but one has "
                f"{min(other_lengths)}; the models contraction and knot-probes take any length"
            )
        if expected > MAX_BEADS:
            raise SimkitError(f"{self.name} takes at most {MAX_BEADS} beads, not {expected}")
        return curves

    def _infer_layout(self, samples: Floats) -> dict[str, Any]:
        return {"beads": samples.shape[1]}


@dataclass(kw_only=True, repr=False, eq=False)
class CoordinateNet(FixedLengthClassifier):
    """The paper's 4 × 320 network on the centred and scaled coordinates x₁, y₁, z₁, x₂, …"""

    name: ClassVar[str] = "knot-xyz"
    width: int = 320

    def _build_network(self) -> nn.Module:
        return build_feed_forward(3 * self.layout_["beads"], self.width, len(self.classes_))

    def _encode_curves(self, curves: Floats) -> Floats:
        return standardize_curves(curves)


@dataclass(kw_only=True, repr=False, eq=False)
class WritheNet(FixedLengthClassifier):
    """The paper's 4 × 320 network on the upper triangle of the symmetric writhe matrix."""

    name: ClassVar[str] = "knot-writhe"
    width: int = 320

    def _build_network(self) -> nn.Module:
        beads = self.layout_["beads"]
        return build_feed_forward(beads * (beads - 1) // 2, self.width, len(self.classes_))

    def _encode_curves(self, curves: Floats) -> Floats:
        rows, columns = np.triu_indices(curves.shape[1], 1)
        return _compute_writhe_matrices(curves)[:, rows, columns]


class _StandardizedModule(nn.Module):
    """`body` applied to columns from which `mean` is subtracted, divided by `spread`."""

    mean: torch.Tensor
    spread: torch.Tensor

    def __init__(self, input_size: int, body: nn.Module) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(input_size))
        self.register_buffer("spread", torch.ones(input_size))
        self.body = body

    def forward(self, table: torch.Tensor) -> torch.Tensor:
        return self.body((table - self.mean) / self.spread)


@dataclass(kw_only=True, repr=False, eq=False)
class ProbeNet(NetworkClassifier):
    """The paper's 4 × 320 network on the functionals `probes`, or on a table of such columns."""

    name: ClassVar[str] = "knot-probes"
    width: int = 320
    probes: tuple[str, ...] = TABLE_1

    def compute_saliency(self, X: Any) -> Floats:
        """Compute how strongly each input column affects the predicted class's score.

        Args:
            X: Curves of shape (N, 3), or a table of shape (curves, len(probes)).

        Returns:
            Each column's fraction of the mean |∂ score / ∂ standardised input|, shape (probes,).

        Raises:
            SimkitError: If `X` has another shape or is not finite.
        """
        table = self._to_tensor(self._validate_prediction_input(X)).requires_grad_()
        logits = self.network_(table)
        scores = logits.max(dim=1).values - logits.mean(dim=1)
        gradients = torch.autograd.grad(scores.sum(), table)[0].abs().mean(dim=0)
        saliency = (gradients * self.network_.get_buffer("spread")).cpu().numpy()
        return saliency / max(saliency.sum(), 1e-30)

    def _validate_samples(self, samples: Any) -> Floats:
        names = list(getattr(samples, "columns", ()))
        if set(names) == set(self.probes) and names != list(self.probes):
            raise SimkitError(
                f"the columns {names} must be in the same order as `probes=`, {list(self.probes)}"
            )
        if not is_table(samples):
            samples = functionals(samples, self.probes, threads=self.threads)
        return as_feature_table(samples, len(self.probes))

    def _build_network(self) -> nn.Module:
        body = build_feed_forward(len(self.probes), self.width, len(self.classes_))
        return _StandardizedModule(len(self.probes), body)

    def _initialize_buffers(self, samples: Floats) -> None:
        deviations = samples.std(axis=0)
        varies = deviations > 1e-6 * np.abs(samples).max(axis=0)
        self.network_.get_buffer("mean").copy_(self._to_tensor(samples.mean(axis=0)))
        # The weights of a constant column stay untrained, so a huge divisor disables the column.
        divisors = np.where(varies, deviations, 1e30)
        self.network_.get_buffer("spread").copy_(self._to_tensor(divisors))


class _StackedLSTM(nn.Module):
    """One LSTM along the curve per entry of `bidirectional`, averaged over the beads."""

    def __init__(
        self, input_size: int, width: int, bidirectional: list[bool], class_count: int
    ) -> None:
        super().__init__()
        sizes = [input_size, *(width * (1 + flag) for flag in bidirectional)]
        self.layers = nn.ModuleList(
            nn.LSTM(size, width, batch_first=True, bidirectional=flag)
            for size, flag in zip(sizes, bidirectional, strict=False)
        )
        self.head = nn.Linear(sizes[-1], class_count)

    def forward(self, sequence: torch.Tensor) -> torch.Tensor:
        for layer in self.layers:
            sequence = layer(sequence)[0]
        return self.head(sequence.mean(dim=1))


@dataclass(kw_only=True, repr=False, eq=False)
class Sleiman(FixedLengthClassifier):
    """Four LSTMs, the second bidirectional, on the writhe matrix's rows, after Sleiman et al."""

    name: ClassVar[str] = "sleiman"
    width: int = 100
    batch_size: int = 32

    def _build_network(self) -> nn.Module:
        bidirectional = [False, True, False, False]
        return _StackedLSTM(self.layout_["beads"], self.width, bidirectional, len(self.classes_))

    def _encode_curves(self, curves: Floats) -> Floats:
        return _compute_writhe_matrices(curves)


@dataclass(kw_only=True, repr=False, eq=False)
class Braghetto(FixedLengthClassifier):
    """Two bidirectional LSTMs on the coordinates, after Braghetto et al."""

    name: ClassVar[str] = "braghetto"
    width: int = 100
    batch_size: int = 32

    def _build_network(self) -> nn.Module:
        return _StackedLSTM(3, self.width, [True, True], len(self.classes_))

    def _encode_curves(self, curves: Floats) -> Floats:
        return standardize_curves(curves)


class _CurveTransformer(nn.Module):
    """A transformer encoder, averaged over the beads. `places` is its positional encoding."""

    def __init__(
        self, beads: int, width: int, depth: int, heads: int, feed_forward: int, class_count: int
    ) -> None:
        super().__init__()
        self.embedding = nn.Linear(6, width)
        # The encoding starts as sinusoids that are periodic in the bead index, as the curve is.
        angles = torch.outer(torch.arange(beads), torch.arange(1, width + 1)) * 2 * torch.pi / beads
        self.places = nn.Parameter(
            torch.stack([angles.sin(), angles.cos()], 2).flatten(1)[:, :width]
        )
        options: dict[str, Any] = {"dropout": 0.0, "batch_first": True, "norm_first": True}
        self.encoder = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(width, heads, feed_forward, **options)
                for _ in range(depth)
            )
        )
        self.head = nn.Linear(width, class_count)

    def forward(self, sequence: torch.Tensor) -> torch.Tensor:
        # Training on a GPU uses bfloat16 matrix products. Predictions are always in float32.
        with torch.autocast("cuda", torch.bfloat16, enabled=self.training and sequence.is_cuda):
            encoded = self.encoder(self.embedding(sequence) + self.places)
        return self.head(encoded.float().mean(dim=1))


@dataclass(kw_only=True, repr=False, eq=False)
class Zhang(FixedLengthClassifier):
    """A transformer on the coordinates and the bond vectors, after Zhang et al.

    The authors' sizes are `width=512, depth=5, heads=8, feed_forward=128`, which need a GPU.

    Args:
        width: The size of a bead's embedding.
        depth: The number of encoder layers.
        heads: The number of attention heads, which must divide `width`.
        feed_forward: The hidden size of each layer's feed-forward block; by default 2 × `width`.
    """

    name: ClassVar[str] = "zhang"
    width: int = 128
    depth: int = 4
    heads: int = 4
    feed_forward: int | None = None
    batch_size: int = 32

    def _build_network(self) -> nn.Module:
        feed_forward = 2 * self.width if self.feed_forward is None else self.feed_forward
        if min(self.depth, self.heads, feed_forward) < 1 or self.width % self.heads:
            raise SimkitError(
                f"depth ({self.depth}), heads ({self.heads}) and feed_forward ({feed_forward}) "
                f"must be positive, and heads must divide width ({self.width})"
            )
        sizes = self.width, self.depth, self.heads, feed_forward
        return _CurveTransformer(self.layout_["beads"], *sizes, len(self.classes_))

    def _encode_curves(self, curves: Floats) -> Floats:
        return np.concatenate([standardize_curves(curves), compute_unit_bonds(curves)], axis=2)
