"""The four classifiers of "Learning to Classify Threading in Melts of Rings".

The paper gives their inputs and layer types, but no layer sizes. Each model here has 10,000 to
15,000 weights and ends in a maximum over positions, so that it accepts rings of any length.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from simkit.arrays import Floats, Ints, concatenate_ranges
from simkit.errors import SimkitError
from simkit.ml.threading.classifier import PairClassifier
from simkit.ml.threading.matrices import compute_writhe_matrices
from simkit.ml.threading.pairs import Pairs

# These bring each input to order one, for rings of the bead-spring model.
_LANDSCAPE_SCALE, _MATRIX_SCALE, _COORDINATE_SCALE = 10.0, 100.0, 0.2
_RUNNING_SUM_SCALE = 0.4
_MAX_MATRIX_ENTRIES_PER_BATCH = 6_000_000
_MAX_BLOCKS = 12


class _MaximumHead(nn.Module):
    """Two logits from the maximum of each channel."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.dense = nn.Sequential(nn.Linear(channels, 32), nn.ReLU(), nn.Linear(32, 2))

    def forward(self, maps: Tensor) -> Tensor:
        return self.dense(maps.flatten(2).max(dim=2).values)


class _RecurrentNetwork(nn.Module):
    """An LSTM that reads `stride` points a step."""

    def __init__(self, channels: int, stride: int, width: int) -> None:
        super().__init__()
        self.stride = stride
        self.lstm = nn.LSTM(channels * stride, width, batch_first=True)
        self.head = _MaximumHead(width)

    def forward(self, points: Tensor) -> Tensor:
        padded = nn.functional.pad(points, (0, 0, 0, -points.shape[1] % self.stride))
        states, _ = self.lstm(padded.reshape(len(points), -1, self.lstm.input_size))
        return self.head(states.transpose(1, 2))


class _ContourNetwork(nn.Module):
    """Circular residual convolutions along each ring, on its signals and their running sums.

    The signals have the shape (pairs, positions, channels). A running sum is taken from its
    median, which makes it independent of the ring's first bead. Block k has the dilation 2ᵏ.
    """

    def __init__(self, channels: int, stride: int, width: int, blocks: int) -> None:
        super().__init__()
        self.stride = stride
        self.stem = nn.Linear(3 * 2 * channels * stride, width)
        self.blocks = nn.ModuleList(nn.Linear(3 * width, width) for _ in range(blocks))
        self.head = _MaximumHead(width)

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        if first.shape == second.shape:  # One pass over both rings halves the kernel launches.
            maxima = self._compute_maxima(torch.cat([first, second])).chunk(2)
        else:
            maxima = self._compute_maxima(first), self._compute_maxima(second)
        return self.head(torch.stack(maxima, dim=2))

    def _compute_maxima(self, signals: Tensor) -> Tensor:
        sums = (signals - signals.mean(dim=1, keepdim=True)).cumsum(dim=1) * _RUNNING_SUM_SCALE
        state = torch.cat([signals, sums - sums.median(dim=1, keepdim=True).values], dim=2)
        if padding := -state.shape[1] % self.stride:
            state = torch.cat([state, state[:, :padding]], dim=1)
        state = state.reshape(len(state), -1, self.stride * state.shape[2])
        state = nn.functional.silu(self.stem(_stack_neighbours(state, 1)))
        for index, block in enumerate(self.blocks):
            state = state + nn.functional.silu(block(_stack_neighbours(state, 2**index)))
        return state.amax(dim=1)


def _stack_neighbours(state: Tensor, dilation: int) -> Tensor:
    """Join each position's channels with those `dilation` before and after it, cyclically."""
    return torch.cat([state.roll(dilation, 1), state, state.roll(-dilation, 1)], dim=2)


class _MatrixNetwork(nn.Module):
    """2D convolutions, then sums over rows and over columns, then a `_ContourNetwork`.

    The convolutions have no bias, so distant parts of a long partner add nothing to the sums.
    """

    def __init__(self, width: int, blocks: int) -> None:
        super().__init__()
        channels = max(1, width // 8)
        self.stem = nn.Conv2d(1, 2 * channels, 2, stride=2, bias=False)
        self.residual = nn.Conv2d(2 * channels, 2 * channels, 3, padding=1, bias=False)
        self.contour = _ContourNetwork(2 * channels, 1, width, blocks)

    def forward(self, matrices: Tensor) -> Tensor:
        padded = nn.functional.pad(matrices, (0, matrices.shape[3] % 2, 0, matrices.shape[2] % 2))
        maps = self.stem(padded * (2 * _LANDSCAPE_SCALE))
        maps = maps + 0.1 * self.residual(maps.relu())
        return self.contour(maps.sum(dim=3).mT, maps.sum(dim=2).mT)


@dataclass(kw_only=True, repr=False, eq=False)
class _PaperModel(PairClassifier):
    """A model whose batches hold pairs with equal ring lengths."""

    epochs: int = 16
    batch_size: int = 64
    learning_rate: float = 4e-3
    anneal: bool = True
    _stride: ClassVar[int] = 4

    def _get_sample_shapes(self, samples: Pairs) -> Ints:
        return samples.lengths


@dataclass(kw_only=True, repr=False, eq=False)
class _ConvolutionalModel(_PaperModel):
    """`blocks` is the depth of a `_ContourNetwork`; 0 selects three plain strided convolutions."""

    _missing_settings: ClassVar[dict[str, Any]] = {"blocks": 0}
    width: int = 32
    blocks: int = 4

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if not 0 <= self.blocks <= _MAX_BLOCKS:
            raise SimkitError(f"`blocks=` must be from 0 to {_MAX_BLOCKS}, not {self.blocks}")


def _stack_landscapes(pairs: Pairs) -> Floats:
    """Return w₁ followed by w₂, scaled, as a row for each pair."""
    indices = pairs.starts[:, None] + np.arange(pairs[0].lengths.sum())
    return pairs.landscapes[indices] * _LANDSCAPE_SCALE


@dataclass(kw_only=True, repr=False, eq=False)
class CNN1D(_ConvolutionalModel):
    """One-dimensional convolutions over the writhe landscape."""

    name = "cnn1d"

    def _build_network(self) -> nn.Module:
        if self.blocks:
            return _ContourNetwork(1, 2, self.width, self.blocks)
        return nn.Sequential(
            *(nn.Conv1d(1, self.width // 2, 9, stride=2, padding=4), nn.ReLU()),
            *(nn.Conv1d(self.width // 2, self.width, 5, stride=2, padding=2), nn.ReLU()),
            *(nn.Conv1d(self.width, self.width, 5, stride=2, padding=2), nn.ReLU()),
            _MaximumHead(self.width),
        )

    def _make_inputs(self, batch: Pairs) -> Sequence[Floats]:
        landscapes = _stack_landscapes(batch)
        if self.blocks:
            return np.split(landscapes[:, :, None], batch.lengths[0, :1], axis=1)
        return [landscapes[:, None]]


@dataclass(kw_only=True, repr=False, eq=False)
class CNN2D(_ConvolutionalModel):
    """Two-dimensional convolutions over the writhe matrix, which is computed for each batch."""

    name = "cnn2d"
    epochs: int = 8

    def _build_network(self) -> nn.Module:
        network: nn.Module
        if self.blocks:
            network = _MatrixNetwork(self.width, self.blocks)
        else:
            network = nn.Sequential(
                *(nn.Conv2d(1, self.width // 2, 4, stride=4, padding=2), nn.ReLU()),
                *(nn.Conv2d(self.width // 2, self.width, 3, stride=2, padding=1), nn.ReLU()),
                *(nn.Conv2d(self.width, self.width, 3, stride=2, padding=1), nn.ReLU()),
                _MaximumHead(self.width),
            )
        return network.to(memory_format=torch.channels_last)

    def _get_batch_size(self, shape: Ints) -> int:
        return max(1, min(self.batch_size, _MAX_MATRIX_ENTRIES_PER_BATCH // int(shape.prod())))

    def _make_inputs(self, batch: Pairs) -> Sequence[Floats]:
        matrices = compute_writhe_matrices(batch, self.threads)[:, None]
        return [matrices if self.blocks else np.multiply(matrices, _MATRIX_SCALE, out=matrices)]


@dataclass(kw_only=True, repr=False, eq=False)
class LandscapeRNN(_PaperModel):
    """An LSTM along the writhe landscape."""

    name = "rnn-landscape"
    width: int = 40

    def _build_network(self) -> nn.Module:
        return _RecurrentNetwork(1, self._stride, self.width)

    def _make_inputs(self, batch: Pairs) -> Sequence[Floats]:
        return [_stack_landscapes(batch)[:, :, None]]


@dataclass(kw_only=True, repr=False, eq=False)
class CoordinateRNN(_PaperModel):
    """An LSTM along both rings' coordinates, relative to the midpoint of their centres."""

    name = "rnn-xyz"
    width: int = 40

    def _build_network(self) -> nn.Module:
        return _RecurrentNetwork(3, self._stride, self.width)

    def _make_inputs(self, batch: Pairs) -> Sequence[Floats]:
        lengths = batch.lengths
        rows = concatenate_ranges(batch.offsets[batch.members].ravel(), lengths.ravel())
        shifts = np.repeat([-0.5, 0.5], lengths[0])[:, None] * batch.separations[:, None]
        points = batch.positions.take(rows, axis=0).reshape(shifts.shape)
        return [(points + shifts) * _COORDINATE_SCALE]
