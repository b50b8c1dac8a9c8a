"""The state of a training loop, and its checkpoint file."""

import json
import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch

from simkit.files import write_atomically

type Tensors = dict[str, torch.Tensor]

_log = logging.getLogger("simkit")


@dataclass
class TrainingProgress:
    """The position of the loop in the sequence of batches, and its results so far."""

    #: The validation loss of each finished epoch.
    losses: list[float] = field(default_factory=list)
    #: The number of finished batches of the current epoch.
    batch_count: int = 0
    #: The state of the NumPy generator before it shuffled the current epoch.
    epoch_rng_state: Any = None


@dataclass
class TrainingState:
    """Everything that determines the remaining steps of a training."""

    network: torch.nn.Module
    optimizer: torch.optim.Optimizer
    rng: np.random.Generator
    progress: TrainingProgress = field(default_factory=TrainingProgress)
    #: The network's tensors after the epoch with the minimum validation loss.
    best_tensors: Tensors = field(default_factory=dict)

    @property
    def best_epoch(self) -> int:
        """The index, from 0, of the first epoch with the minimum validation loss."""
        return int(np.argmin(self.progress.losses))

    def finish_epoch(self, loss: float) -> None:
        """Record an epoch's validation `loss`, and copy the tensors if it is the minimum."""
        self.progress = TrainingProgress([*self.progress.losses, loss])
        if self.best_epoch == len(self.progress.losses) - 1:
            self.best_tensors = {k: v.clone() for k, v in self.network.state_dict().items()}

    def write_checkpoint(self, path: Path, job_key: str) -> None:
        """Write the state to `path` atomically. `job_key` identifies the settings and the data."""
        groups = {
            "network": self.network.state_dict(),
            "best": self.best_tensors,
            "rng": {"cpu": torch.get_rng_state()},
            **{f"adam{k}": moments for k, moments in self.optimizer.state_dict()["state"].items()},
        }
        if (device := self._get_device()).type == "cuda":
            groups["rng"]["cuda"] = torch.cuda.get_rng_state(device)
        tensors = {
            f"{group}/{name}": tensor
            for group, members in groups.items()
            for name, tensor in members.items()
        }
        description = {"progress": vars(self.progress), "rng": self.rng.bit_generator.state}
        metadata = {"job_key": job_key, "description": json.dumps(description)}
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(serialize_tensors(tensors, metadata))

    def read_checkpoint(self, path: Path, job_key: str) -> None:
        """Restore the state from `path`, unless it is missing, damaged or of another `job_key`."""
        if not path.exists():
            return
        groups: dict[str, Tensors] = {}
        try:
            with safetensors.safe_open(path, "pt") as stored:
                metadata = stored.metadata() or {}
                for key in stored.offset_keys():
                    group, _, name = key.partition("/")
                    groups.setdefault(group, {})[name] = stored.get_tensor(key).clone()
        except safetensors.SafetensorError as error:
            _log.info("the checkpoint %s is damaged (%s), so the training restarts", path, error)
            return
        if metadata.get("job_key") != job_key:
            _log.info("the data or the options changed, so the training restarts")
            return
        description = json.loads(metadata["description"])
        self.progress = TrainingProgress(**description["progress"])
        self.rng.bit_generator.state = description["rng"]
        self.network.load_state_dict(groups["network"])
        self.best_tensors = groups.get("best", {})
        moments = {int(k.removeprefix("adam")): v for k, v in groups.items() if k[:4] == "adam"}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})
        torch.set_rng_state(groups["rng"]["cpu"])
        if "cuda" in groups["rng"] and (device := self._get_device()).type == "cuda":
            torch.cuda.set_rng_state(groups["rng"]["cuda"], device)
        _log.info(
            "resuming the training in epoch %d, after %d of its batches",
            len(self.progress.losses) + 1,
            self.progress.batch_count,
        )

    def _get_device(self) -> torch.device:
        return next(self.network.parameters()).device


def serialize_tensors(tensors: Tensors, metadata: dict[str, str] | None = None) -> bytes:
    """Encode `tensors`, from any device and memory layout, in the safetensors format."""
    copies = {name: tensor.cpu().contiguous().clone() for name, tensor in tensors.items()}
    return safetensors.torch.save(copies, metadata)
