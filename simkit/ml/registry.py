"""The models of `simkit train` and `simkit evaluate`, and the kind of data set of each."""

from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from simkit.errors import SimkitError
from simkit.extras import require_extra

if TYPE_CHECKING:
    import pandas as pd

    from simkit.ml.estimator import NetworkClassifier
    from simkit.ml.splits import LabelledDataset


class ModelEntry(NamedTuple):
    #: "module:class" of a `NetworkClassifier`, whose `name` is its key in `MODELS`.
    estimator: str
    #: A key of `DATA_KINDS`.
    data: str


class DataKind(NamedTuple):
    #: "module:function" from a list of paths to a `LabelledDataset`.
    reader: str
    #: "module:function" from a fitted model, samples and labels to a DataFrame of scores.
    scorer: str

    def read_dataset(self, paths: Sequence[Path]) -> "LabelledDataset":
        return resolve_name(self.reader)(paths)

    def score_model(self, model: "NetworkClassifier", samples: Any, labels: Any) -> "pd.DataFrame":
        return resolve_name(self.scorer)(model, samples, labels)


MODELS = {
    "threadnet": ModelEntry("simkit.ml.threading.threadnet:ThreadNet", "pairs"),
    "cnn1d": ModelEntry("simkit.ml.threading.baseline_models:CNN1D", "pairs"),
    "cnn2d": ModelEntry("simkit.ml.threading.baseline_models:CNN2D", "pairs"),
    "rnn-landscape": ModelEntry("simkit.ml.threading.baseline_models:LandscapeRNN", "pairs"),
    "rnn-xyz": ModelEntry("simkit.ml.threading.baseline_models:CoordinateRNN", "pairs"),
    "contraction": ModelEntry("simkit.ml.knots.contraction:ContractionNet", "knots"),
    "knot-xyz": ModelEntry("simkit.ml.knots.baseline_models:CoordinateNet", "knots"),
    "knot-writhe": ModelEntry("simkit.ml.knots.baseline_models:WritheNet", "knots"),
    "knot-probes": ModelEntry("simkit.ml.knots.baseline_models:ProbeNet", "knots"),
    "sleiman": ModelEntry("simkit.ml.knots.baseline_models:Sleiman", "knots"),
    "braghetto": ModelEntry("simkit.ml.knots.baseline_models:Braghetto", "knots"),
    "zhang": ModelEntry("simkit.ml.knots.baseline_models:Zhang", "knots"),
}
DATA_KINDS = {
    "pairs": DataKind(
        "simkit.ml.threading.dataset:read_labelled_datasets",
        "simkit.ml.threading.scores:score_model",
    ),
    "knots": DataKind(
        "simkit.ml.knots.dataset:read_labelled", "simkit.ml.knots.scores:score_model"
    ),
}
#: The default weights file, which is installed with simkit.
SHIPPED_WEIGHTS = Path(__file__).parent / "threading" / "threadnet.safetensors"


def model_class(name: str) -> "type[NetworkClassifier]":
    """Return the scikit-learn estimator class of a model.

    Args:
        name: A name that `simkit train --model` accepts, such as "threadnet" or "cnn1d".

    Returns:
        A subclass of `simkit.ml.estimator.NetworkClassifier`.

    Raises:
        SimkitError: If the name is unknown, or the `ml` extra is not installed.
    """
    estimator = _get_model_entry(name).estimator
    require_extra("ml")
    return resolve_name(estimator)


def get_data_kind(name: str) -> DataKind:
    """Return the kind of data set that the model `name` takes."""
    return DATA_KINDS[_get_model_entry(name).data]


def load_model(
    path: str | Path | None = None, *, device: str = "cpu", threads: int | None = None
) -> "NetworkClassifier":
    """Load a fitted estimator from a weights file.

    Args:
        path: A .safetensors file with its .json file beside it; by default the shipped ThreadNet.
        device: A torch device, such as "cpu" or "cuda", or "auto".
        threads: The number of CPU threads; None keeps torch's setting.

    Returns:
        The fitted scikit-learn estimator.

    Raises:
        SimkitError: If a file is missing, damaged or of a newer format, the device is unusable,
            or the `ml` extra is not installed.
    """
    require_extra("ml")
    from simkit.ml.weights import read_weights

    weights = read_weights(path or SHIPPED_WEIGHTS)
    return model_class(weights.model).from_weights(weights, device=device, threads=threads)


def _get_model_entry(name: str) -> ModelEntry:
    if name not in MODELS:
        raise SimkitError(f"unknown model {name!r}; the models are {', '.join(MODELS)}")
    return MODELS[name]
