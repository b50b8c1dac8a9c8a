"""A torch network as a scikit-learn classifier: batches, early stopping, seeds and weights."""

import logging
import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import joblib
import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from simkit.arrays import Floats, Ints
from simkit.errors import SimkitError
from simkit.ml.devices import choose_device, limit_torch_threads
from simkit.ml.training import TrainingState
from simkit.ml.weights import WeightsFile
from simkit.progress import show_progress
from simkit.signals import RunStopped, stop_on_signals

_VALIDATION_FRACTION = 0.1
_MIN_SAMPLE_COUNT = 10
_CHECKPOINT_INTERVAL_SECONDS = 2.0
# A fit has diverged if it multiplies the loss of this many training samples by this factor.
_DIVERGENCE_SAMPLE_COUNT, _DIVERGENCE_FACTOR = 64, 10.0
# torch has one random generator for all threads, so only one thread trains at a time.
_TRAINING_LOCK = threading.RLock()
_log = logging.getLogger("simkit")


class EstimatorInputError(SimkitError, ValueError):
    """Invalid samples, labels or parameters. scikit-learn expects a `ValueError` for these."""


@dataclass(kw_only=True, repr=False, eq=False)
class NetworkClassifier(ClassifierMixin, BaseEstimator, ABC):
    """A classifier that AdamW trains on the cross-entropy, with early stopping.

    A subclass is a dataclass whose fields are its parameters. It defines `name`, `_build_network`
    and usually `_make_inputs`. Samples are any object that an index array can select from; they
    are converted to the network's inputs one batch at a time.

    Args:
        epochs: The maximum number of epochs.
        patience: The number of epochs without a lower validation loss that ends the training.
        batch_size: The maximum number of samples in a training step.
        learning_rate: AdamW's learning rate.
        weight_decay: AdamW's weight decay.
        anneal: Whether the learning rate falls along a cosine to zero at the last of `epochs`.
        seed: The same seed gives the same weights on the same device and thread count.
        device: A torch device, such as "cpu" or "cuda", or "auto".
        threads: The number of CPU threads; None keeps torch's setting.

    Attributes:
        classes_: The sorted distinct labels.
        n_features_in_: The number of columns, if the training samples were a table.
        feature_names_in_: The column names, if the training samples were a DataFrame.
        training_: The number of `samples`, the validation `losses` and the `best_epoch`.
    """

    name: ClassVar[str]
    #: The values of parameters that are missing from weights files of earlier releases.
    _missing_settings: ClassVar[dict[str, Any]] = {}
    epochs: int = 100
    patience: int = 5
    batch_size: int = 128
    learning_rate: float = 1e-3
    weight_decay: float = 0.0
    anneal: bool = False
    seed: int = 0
    device: str = "cpu"
    threads: int | None = None

    @abstractmethod
    def _build_network(self) -> torch.nn.Module:
        """Build a network with a logit per class, from the parameters, `classes_` and `layout_`."""

    def _make_inputs(self, batch: Any) -> Sequence[NDArray[Any]]:
        """Make the network's arguments. `network_.training` is true during a training step."""
        return [batch]

    def _validate_samples(self, samples: Any) -> Any:
        """Convert `samples` to the form that `_make_inputs` takes, or raise an error."""
        return check_array(samples, dtype=(np.float64, np.float32), allow_nd=True, estimator=self)

    def _infer_layout(self, samples: Any) -> dict[str, Any]:
        """Return the sizes that `_build_network` needs from the training samples, as JSON data."""
        return {}

    def _get_sample_shapes(self, samples: Any) -> Ints:
        """Return a row for each sample. Only samples with equal rows can share a batch."""
        return np.zeros((len(samples), 1), dtype=np.int64)

    def _get_batch_size(self, shape: Ints) -> int:
        return self.batch_size

    def _initialize_buffers(self, samples: Any) -> None:
        """Set any buffers of `network_` that depend on the training samples."""

    def _select_training_samples(self, samples: Any) -> Any:
        """Return an index that selects the training samples which contribute to the loss."""
        return slice(None)

    def _calibrate_network(self, samples: Any, targets: Ints) -> None:
        """Adjust the trained `network_` on the validation samples."""

    def _compute_loss(self, batch: Any, targets: torch.Tensor) -> torch.Tensor:
        """Compute the mean loss of `batch`; `targets` are indices into `classes_`."""
        return torch.nn.functional.cross_entropy(self._compute_logits(batch), targets)

    def _compute_logits(self, batch: Any) -> torch.Tensor:
        return self.network_(*map(self._to_tensor, self._make_inputs(batch)))

    def _to_tensor(self, array: NDArray[Any]) -> torch.Tensor:
        array = np.require(array, np.float32 if array.dtype.kind == "f" else None, ["C", "W"])
        return torch.from_numpy(array).to(next(self.network_.parameters()).device)

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        validation: tuple[Any, ArrayLike] | None = None,
        *,
        checkpoint: str | Path | None = None,
    ) -> Self:
        """Train a new network, and keep the epoch with the minimum validation loss.

        Invalid arguments leave the estimator as it was. A training that diverges or is
        interrupted leaves it unfitted.

        Args:
            X: The training samples, in a form that the model accepts.
            y: One label for each sample, shape (samples,).
            validation: The validation samples and their labels; by default a random tenth of `X`.
            checkpoint: A file for the training state, written every few seconds and at SIGTERM
                or Ctrl-C. The same call resumes from it, and gives the weights of an
                uninterrupted training. The caller deletes it.

        Returns:
            The estimator itself.

        Raises:
            SimkitError: If the training diverges, or an argument or a parameter is invalid. In
                the second case it is also a `ValueError`.
            RunStopped: If a signal stopped the training at its `checkpoint`.
        """
        previous_state = self._pop_fitted_state()
        try:
            with _raise_as_input_error():
                self._check_parameters()
                device = choose_device(self.device)
                training, held_out = self._prepare_training_data(X, y, validation)
        except BaseException:
            self._pop_fitted_state()
            self.__dict__.update(previous_state)
            raise
        try:
            with _TRAINING_LOCK, limit_torch_threads(self.threads), torch.random.fork_rng([]):
                torch.manual_seed(self.seed)
                self.network_ = self._build_network().to(device)
                self._initialize_buffers(training[0])
                self._train_network(training, held_out, Path(checkpoint) if checkpoint else None)
                self._calibrate_network(*held_out)
        except BaseException:
            self._pop_fitted_state()
            raise
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Predict the probability of each class.

        Args:
            X: Samples, in a form that the model accepts.

        Returns:
            The probabilities in the order of `classes_`, shape (samples, classes).

        Raises:
            NotFittedError: If the estimator is not fitted.
            SimkitError: If the samples are invalid, or their columns differ from those of `fit`.
        """
        samples = self._validate_prediction_input(X)
        probabilities = np.empty((len(samples), len(self.classes_)))
        with limit_torch_threads(self.threads), torch.inference_mode():
            for batch in self._iterate_batches(samples):
                logits = self._compute_logits(samples[batch]).cpu().double()
                probabilities[batch] = logits.softmax(dim=1).numpy()
        return probabilities

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict the most probable class.

        Args:
            X: Samples, in a form that the model accepts.

        Returns:
            An entry of `classes_` for each sample, shape (samples,).

        Raises:
            NotFittedError: If the estimator is not fitted.
            SimkitError: If the samples are invalid, or their columns differ from those of `fit`.
        """
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]

    def save(self, path: str | Path, **provenance: Any) -> None:
        """Write NAME.safetensors and NAME.json, which `simkit.load_model` reads.

        Args:
            path: The name of the .safetensors file.
            **provenance: JSON data to store with the training record.

        Raises:
            NotFittedError: If the estimator is not fitted.
            SimkitError: If either file cannot be written, or would replace another kind of file.
        """
        check_is_fitted(self, "network_")
        record = provenance | self.training_
        if hasattr(self, "n_features_in_"):
            record["feature_count"] = self.n_features_in_
        if hasattr(self, "feature_names_in_"):
            record["feature_names"] = self.feature_names_in_.tolist()
        description = self.settings_, self.layout_, self.classes_.tolist(), record
        WeightsFile(Path(path), self.name, *description, self.network_.state_dict()).write_files()

    @classmethod
    def from_weights(
        cls, weights: WeightsFile, device: str = "cpu", threads: int | None = None
    ) -> Self:
        """Build the fitted estimator that `weights` describes, on `device`."""
        torch_device = choose_device(device)
        with weights.translate_mismatch_errors(), torch.random.fork_rng(devices=[]):
            model = cls(**cls._missing_settings | weights.settings, device=device, threads=threads)
            model._check_parameters()
            model.classes_, model.layout_ = np.array(weights.classes), weights.layout
            model.settings_, model.training_ = model._get_settings(), weights.training
            if "feature_count" in weights.training:
                model.n_features_in_ = weights.training["feature_count"]
            if "feature_names" in weights.training:
                model.feature_names_in_ = np.array(weights.training["feature_names"], object)
            model.network_ = model._build_network()
            model.network_.load_state_dict(weights.tensors)
        model.network_.to(torch_device).eval()
        return model

    def _get_settings(self) -> dict[str, Any]:
        """Return the parameters that a weights file stores."""
        return {k: v for k, v in self.get_params().items() if k not in ("device", "threads")}

    def _pop_fitted_state(self) -> dict[str, Any]:
        """Remove and return the attributes by which scikit-learn recognises a fitted estimator."""
        names = [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]
        return {name: self.__dict__.pop(name) for name in names}

    def _check_parameters(self) -> None:
        if not 0 <= self.seed < 2**63:
            raise SimkitError(f"`seed=` must be from 0 to 2^63 − 1, not {self.seed}")
        for name in ("epochs", "patience", "batch_size", "learning_rate", "width"):
            if not 0 < (value := getattr(self, name, 1)) < math.inf:
                raise SimkitError(f"`{name}=` must be positive, not {value}")
        if not 0 <= self.weight_decay < math.inf:
            raise SimkitError(f"`weight_decay=` must be 0 or more, not {self.weight_decay}")

    def _prepare_training_data(
        self, X: Any, y: ArrayLike, validation: tuple[Any, ArrayLike] | None
    ) -> tuple[tuple[Any, Ints], tuple[Any, Ints]]:
        """Set the attributes that depend on the data; return the training and validation sets."""
        samples, labels = self._validate_samples(X), _validate_labels(y)
        if len(samples) < _MIN_SAMPLE_COUNT:
            raise SimkitError(
                f"training needs {_MIN_SAMPLE_COUNT} samples or more, not {len(samples)} sample(s)"
            )
        if len(classes := np.unique(labels)) == 1:
            raise SimkitError(
                f"every training sample has the label {classes[0]}: one class is too few"
            )
        if (column_count := _count_columns(X)) is not None:
            self.n_features_in_ = column_count
        if (names := _get_column_names(X)) is not None:
            self.feature_names_in_ = np.array(names, object)
        self.classes_, self.settings_ = classes, self._get_settings()
        self.layout_ = self._infer_layout(samples)
        targets = self._encode_labels(samples, labels)
        self.rng_ = np.random.default_rng(self.seed)
        if validation is None:
            order = self.rng_.permutation(len(samples))
            held_out, kept = np.split(order, [math.ceil(_VALIDATION_FRACTION * len(order))])
            return (samples[kept], targets[kept]), (samples[held_out], targets[held_out])
        self._check_columns(validation[0])
        others = self._validate_samples(validation[0])
        other_targets = self._encode_labels(others, _validate_labels(validation[1]))
        return (samples, targets), (others, other_targets)

    def _validate_prediction_input(self, X: Any) -> Any:
        """Check that the estimator is fitted and that `X` suits it; return the samples."""
        check_is_fitted(self, "network_")
        with _raise_as_input_error():
            self._check_columns(X)
            return self._validate_samples(X)

    def _check_columns(self, X: Any) -> None:
        """Refuse a table whose columns differ from the training table's in name, order or count."""
        names, expected = _get_column_names(X), getattr(self, "feature_names_in_", None)
        if names is not None and expected is not None and names != expected.tolist():
            raise SimkitError(
                f"X has the columns {names}, but the feature names must be those of fit, in the "
                f"same order: {expected.tolist()}"
            )
        count = _count_columns(X)
        if count is not None and count != getattr(self, "n_features_in_", count):
            raise SimkitError(
                f"X has {count} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )

    def _encode_labels(self, samples: Any, labels: NDArray[Any]) -> Ints:
        """Return the index of each label in `classes_`."""
        if labels.shape != (len(samples),) or not len(samples):
            raise SimkitError(
                f"there are {len(samples)} samples but labels of shape {labels.shape}"
            )
        if len(unknown := labels[~np.isin(labels, self.classes_)]):
            raise SimkitError(f"the label {unknown[0]} is not among the training labels")
        return np.searchsorted(self.classes_, labels)

    def _iterate_batches(self, samples: Any, shuffle: bool = False) -> Iterator[Ints]:
        """Return an iterator over index arrays that cover the samples once."""
        shapes, groups = np.unique(self._get_sample_shapes(samples), axis=0, return_inverse=True)
        order = self.rng_.permutation(len(samples)) if shuffle else np.arange(len(samples))
        order = order[np.argsort(groups[order], kind="stable")]
        indices_by_shape = np.split(order, np.cumsum(np.bincount(groups)))[:-1]
        batches = [
            batch
            for shape, rows in zip(shapes, indices_by_shape, strict=True)
            for batch in np.array_split(rows, math.ceil(len(rows) / self._get_batch_size(shape)))
        ]
        batch_order = self.rng_.permutation(len(batches)) if shuffle else range(len(batches))
        return (batches[index] for index in batch_order)

    def _train_network(
        self, training: tuple[Any, Ints], held_out: tuple[Any, Ints], checkpoint: Path | None
    ) -> None:
        """Train `network_`, load the tensors of its best epoch and set `training_`."""
        selected = self._select_training_samples(training[0])
        samples, targets = training[0][selected], training[1][selected]
        rates = {"lr": self.learning_rate, "weight_decay": self.weight_decay}
        optimizer = torch.optim.AdamW([{"params": self.network_.parameters(), **rates}], fused=True)
        state = TrainingState(self.network_, optimizer, self.rng_)
        probe_rows = np.arange(0, len(samples), math.ceil(len(samples) / _DIVERGENCE_SAMPLE_COUNT))
        probe = samples[probe_rows], targets[probe_rows]
        initial_loss = self._compute_mean_loss(*probe)
        with (
            self._resume_training(state, checkpoint, (training, held_out)) as save_if_due,
            show_progress("epochs", self.epochs) as update_progress,
        ):
            while (epoch := len(state.progress.losses)) < self.epochs and (
                not epoch or epoch - 1 - state.best_epoch < self.patience
            ):
                self._train_epoch(state, samples, targets, save_if_due)
                loss = self._compute_mean_loss(*held_out)
                _log.debug("epoch %d: validation loss %.5f", epoch + 1, loss)
                if not math.isfinite(loss):
                    raise self._make_divergence_error(f"the loss is {loss} in epoch {epoch + 1}")
                state.finish_epoch(loss)
                update_progress(epoch + 1, f"validation loss {loss:.4f}")
        self.network_.load_state_dict(state.best_tensors)
        final_loss = self._compute_mean_loss(*probe)
        if not final_loss <= _DIVERGENCE_FACTOR * initial_loss:
            raise self._make_divergence_error(
                f"the training loss rose from {initial_loss:.3g} to {final_loss:.3g}"
            )
        self.training_: dict[str, Any] = {
            "samples": len(samples),
            "best_epoch": state.best_epoch + 1,
            "losses": state.progress.losses,
        }

    def _train_epoch(
        self, state: TrainingState, samples: Any, targets: Ints, save_if_due: Callable[[], None]
    ) -> None:
        """Run the remaining steps of the current epoch."""
        self.network_.train()
        progress, current_rng_state = state.progress, self.rng_.bit_generator.state
        if progress.batch_count:  # A resumed epoch repeats its shuffle.
            self.rng_.bit_generator.state = progress.epoch_rng_state
        progress.epoch_rng_state = self.rng_.bit_generator.state
        batches = list(self._iterate_batches(samples, shuffle=True))
        if progress.batch_count:
            self.rng_.bit_generator.state = current_rng_state
        sample_count = sum(map(len, batches[: progress.batch_count]))
        for batch in batches[progress.batch_count :]:
            if self.anneal:
                epochs_done = len(progress.losses) + sample_count / len(samples)
                angle = math.pi / 2 * epochs_done / self.epochs
                state.optimizer.param_groups[0]["lr"] = self.learning_rate * math.cos(angle) ** 2
            state.optimizer.zero_grad()
            self._compute_loss(samples[batch], self._to_tensor(targets[batch])).backward()
            state.optimizer.step()
            sample_count += len(batch)
            progress.batch_count += 1
            save_if_due()

    @contextmanager
    def _resume_training(
        self, state: TrainingState, checkpoint: Path | None, data: object
    ) -> Iterator[Callable[[], None]]:
        """Restore `state` from `checkpoint`; yield a function that saves it when that is due."""
        if checkpoint is None:
            yield lambda: None
            return
        job_key = joblib.hash((self.name, self.settings_, data), "sha1")
        state.read_checkpoint(checkpoint, job_key)
        stop, saved_at = threading.Event(), time.monotonic()

        def save_if_due() -> None:
            nonlocal saved_at
            is_stopping = stop.is_set()
            if is_stopping or time.monotonic() - saved_at > _CHECKPOINT_INTERVAL_SECONDS:
                state.write_checkpoint(checkpoint, job_key)
                saved_at = time.monotonic()
            if is_stopping:
                epoch = len(state.progress.losses) + 1
                raise RunStopped(f"stopped in epoch {epoch}; the same command resumes the training")

        with stop_on_signals(stop):
            yield save_if_due
            save_if_due()

    def _compute_mean_loss(self, samples: Any, targets: Ints) -> float:
        self.network_.eval()
        with torch.no_grad():
            return sum(
                float(self._compute_loss(samples[rows], self._to_tensor(targets[rows]))) * len(rows)
                for rows in self._iterate_batches(samples)
            ) / len(samples)

    def _make_divergence_error(self, symptom: str) -> SimkitError:
        return SimkitError(
            f"training diverged: {symptom}; lower `learning_rate=` from {self.learning_rate:g}"
        )


@contextmanager
def _raise_as_input_error() -> Iterator[None]:
    try:
        yield
    except SimkitError as error:
        raise EstimatorInputError(*error.args) from None


def _validate_labels(y: ArrayLike) -> NDArray[Any]:
    """Convert `y` to an array of class labels, refusing missing and continuous values."""
    if y is None:
        raise SimkitError("fit requires y to be passed, but the target y is None")
    labels = np.asarray(y)
    if labels.shape[1:] == (1,):
        labels = column_or_1d(labels, warn=True)
    if (is_missing := pd.isna(labels)).any():
        raise SimkitError(f"y[{is_missing.argmax()}] is NaN or missing")
    if labels.dtype.kind == "f" and len(
        invalid := labels[np.isinf(labels) | (labels != np.floor(labels))]
    ):
        raise SimkitError(f"y must hold class labels, not continuous values such as {invalid[0]}")
    return labels


def _count_columns(X: Any) -> int | None:
    """Return the number of columns of a two-dimensional table, or None for other samples."""
    if isinstance(X, list) and X and isinstance(X[0], list) and all(map(np.isscalar, X[0])):
        return len(X[0])
    shape: tuple[int, ...] = getattr(X, "shape", ())
    return shape[1] if len(shape) == 2 else None


def _get_column_names(X: Any) -> list[str] | None:
    """Return the column names of a DataFrame as strings, or None for other samples."""
    return [str(name) for name in X.columns] if isinstance(X, pd.DataFrame) else None
