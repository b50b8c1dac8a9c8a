"""ThreadNet's network and its predictions for pairs. This module needs no scikit-learn."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from simkit.arrays import Floats, Ints
from simkit.ml.threading.sites import DILATIONS, FEATURE_COUNT, Sites

# The bound on a site's logit. A chain with no site has the logit −_MAX_LOGIT.
_MAX_LOGIT = 12.0
_MAX_Z_SCORE = 6.0


class SymmetricConvolution(nn.Module):
    """A residual convolution along the chain, with a symmetric kernel."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.centre, self.sides = nn.Linear(width, width), nn.Linear(width, width, bias=False)
        self.mix = nn.Linear(width, width)

    def forward(self, state: Tensor, neighbours: Tensor) -> Tensor:
        padded = nn.functional.pad(state, (0, 0, 0, 1))
        neighbour_values = padded.index_select(0, neighbours[0]) + padded.index_select(
            0, neighbours[1]
        )
        return state + self.mix(
            nn.functional.silu(self.centre(state) + self.sides(neighbour_values))
        )


class SiteNetwork(nn.Module):
    """Gives logits that each chain threads its partner, and that each site is past the surface."""

    mean: Tensor
    deviation: Tensor
    calibration: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(FEATURE_COUNT))
        self.register_buffer("deviation", torch.ones(FEATURE_COUNT))
        self.register_buffer("calibration", torch.tensor([1.0, 0.0]))
        self.embed = nn.Sequential(
            nn.Linear(FEATURE_COUNT, 2 * width), nn.SiLU(), nn.Linear(2 * width, width)
        )
        self.convolutions = nn.ModuleList(SymmetricConvolution(width) for _ in DILATIONS)
        self.read_out = nn.Linear(width, 2)

    def forward(self, sites: Sites) -> tuple[Tensor, Tensor]:
        features, neighbours, chains, linked = (
            torch.from_numpy(array).to(self.mean.device)
            for array in (sites.features, sites.neighbours, sites.chains, sites.linked)
        )
        scaled = (features - self.mean) / self.deviation
        state = self.embed(scaled.clamp(-_MAX_Z_SCORE, _MAX_Z_SCORE))
        for convolution, indices in zip(self.convolutions, neighbours, strict=True):
            state = convolution(state, indices)
        evidence, beyond = self.read_out(state).unbind(dim=1)
        # One site is enough for a threading, so the sites' odds add.
        odds = evidence.new_full((2 * len(linked),), np.exp(-_MAX_LOGIT))
        odds = odds.index_add(0, chains, torch.exp(_MAX_LOGIT * torch.tanh(evidence / _MAX_LOGIT)))
        logits = odds.log().view(-1, 2) * self.calibration[0] + self.calibration[1]
        return logits.masked_fill(linked[:, None], torch.inf), beyond


class ThreadingPredictions(NamedTuple):
    """Arrays of shape (pairs, 2): column 0 has the first chain as active, column 1 the second."""

    probability: Floats
    #: In bonds; NaN for linked rings.
    depth: Floats
    piercings: Ints
    linking_number: Ints


def predict_threading(network: nn.Module, sites: Sites) -> ThreadingPredictions:
    """Predict each chain's threading. The depth and the piercings are conditional on threading."""
    with torch.inference_mode():
        probability, beyond = (x.cpu().double().sigmoid().numpy() for x in network(sites))
    lengths = np.diff(sites.windings.bounds)
    inside = np.bincount(sites.chains, beyond, len(lengths))
    depth = np.minimum(inside, lengths - inside).reshape(-1, 2).astype(np.float64)
    # Each bond with exactly one end beyond the surface pierces it.
    is_beyond = np.r_[beyond > 0.5, False]
    exits = (is_beyond[:-1] & ~is_beyond[sites.neighbours[0]]).sum(axis=0)
    piercings = np.bincount(sites.chains, exits, len(lengths)).reshape(-1, 2).astype(np.int64)
    linking = np.rint(sites.windings.linking).astype(np.int64).repeat(2).reshape(-1, 2)
    min_piercings = np.where(sites.linked[:, None], np.abs(linking), 1 + sites.closed)
    depth[sites.linked] = np.nan
    return ThreadingPredictions(probability, depth, np.maximum(piercings, min_piercings), linking)
