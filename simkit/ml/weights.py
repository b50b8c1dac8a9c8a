"""A trained model on disk: NAME.safetensors holds its tensors and NAME.json describes them."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

import simkit
from simkit.errors import SimkitError
from simkit.files import check_format_version, write_atomically
from simkit.ml.training import serialize_tensors
from simkit.storage.outputs import OutputKind, guard_outputs, is_of_kind

FORMAT_VERSION = 1
_FIELDS = {"model": str, "settings": dict, "layout": dict, "classes": list, "training": dict}
_DESCRIPTION_KIND = OutputKind.from_json_keys("model description", "format", "sha256", "model")
# Tensors without simkit's description beside them belong to another program.
_TENSORS_KIND = OutputKind(
    "simkit weights file",
    (".safetensors",),
    lambda path: is_of_kind(path.with_suffix(".json"), _DESCRIPTION_KIND),
)


@dataclass(frozen=True, eq=False)
class WeightsFile:
    """A model's contents: `settings` are its parameters, and `layout` the sizes of its data."""

    path: Path
    model: str
    settings: dict[str, Any]
    layout: dict[str, Any]
    classes: list[Any]
    training: dict[str, Any]
    tensors: Mapping[str, torch.Tensor]

    def write_files(self) -> None:
        """Write the .safetensors file and the .json file, each atomically."""
        stored = serialize_tensors(dict(self.tensors))
        description = {
            "format": FORMAT_VERSION,
            "simkit": simkit.__version__,
            "sha256": hashlib.sha256(stored).hexdigest(),
            **{name: getattr(self, name) for name in _FIELDS},
        }
        with (
            guard_weights_files(self.path),
            write_atomically(self.path) as tensors_path,
            write_atomically(self.path.with_suffix(".json")) as json_path,
        ):
            tensors_path.write_bytes(stored)
            # A grid search sets parameters to NumPy scalars.
            encoded = json.dumps(description, indent=1, default=lambda scalar: scalar.item())
            json_path.write_text(encoded + "\n")

    @contextmanager
    def translate_mismatch_errors(self) -> Iterator[None]:
        """Raise a `SimkitError` that names the file if the block cannot build its network."""
        try:
            yield
        except (TypeError, ValueError, KeyError, RuntimeError) as error:
            cause = " ".join(str(error).split())[:200]
            raise SimkitError(f"{self.path} does not fit the model {self.model}: {cause}") from None


def guard_weights_files(
    path: Path, inputs: Iterable[str | Path] = ()
) -> AbstractContextManager[None]:
    """Check and lock the .safetensors file `path` and its .json file, as `guard_outputs` does."""
    if not path.name:
        raise SimkitError(f"cannot write {path}: it is a directory")
    outputs = (path, _TENSORS_KIND), (path.with_suffix(".json"), _DESCRIPTION_KIND)
    return guard_outputs(*outputs, inputs=inputs)


def read_weights(path: str | Path) -> WeightsFile:
    """Read and verify both files of a model; `path` names either of them."""
    path = Path(path).expanduser()
    if path.suffix.lower() not in (".safetensors", ".json"):
        raise SimkitError(f"{path} is not a weights file: simkit reads only .safetensors")
    json_path = path.with_suffix(".json")
    path = path.with_suffix(".safetensors") if path == json_path else path
    for file in (path, json_path):
        if not file.is_file():
            raise SimkitError(f"{file}: no such file; a model is a .safetensors and its .json")
    description, stored = _read_description(json_path), path.read_bytes()
    if hashlib.sha256(stored).hexdigest() != description.get("sha256"):
        raise SimkitError(f"{path} is damaged, or is not the file that {json_path.name} describes")
    try:
        tensors = safetensors.torch.load(stored)
    except safetensors.SafetensorError as error:
        raise SimkitError(f"{path} is damaged: {error}") from None
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise SimkitError(f"{path} holds NaN or infinite weights")
    return WeightsFile(path, **{name: description[name] for name in _FIELDS}, tensors=tensors)


def _read_description(path: Path) -> dict[str, Any]:
    try:
        description = json.loads(path.read_bytes())
    except ValueError as error:
        raise SimkitError(f"{path} is damaged: {error}") from None
    if not isinstance(description, dict) or not isinstance(description.get("format"), int):
        raise SimkitError(f"{path} does not describe a simkit model")
    check_format_version(path, "weights", description["format"], FORMAT_VERSION)
    for name, kind in _FIELDS.items():
        if not isinstance(description.get(name), kind):
            raise SimkitError(f"{path} is damaged: its {name!r} is missing or malformed")
    return description
