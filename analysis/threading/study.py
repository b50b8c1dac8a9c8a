"""Runs, data sets, models and predictions. Each is computed on first use and cached on disk."""

import argparse
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

import simkit
from analysis.options import parse_study_options
from analysis.threading.systems import SCALES, ThreadingStudyScale
from simkit.ml.registry import SHIPPED_WEIGHTS
from simkit.ml.threading import THRESHOLD
from simkit.ml.threading.dataset import read_dataset, read_labelled_datasets, write_dataset
from simkit.ml.threading.labelling import make_pair_dataset
from simkit.ml.threading.pairs import PAPER_CUTOFF, Pairs
from simkit.ml.threading.scores import apply_running_sum_rule, compute_rates
from simkit.observers.analysis import FrameSelection
from simkit.storage.tables import write_table

#: The estimator and the extra parameters of each trained model. All but "threadnet" are trained on
#: the isolated pairs alone.
ESTIMATORS = {
    "cnn1d": ("cnn1d", {}),
    "cnn1d-plain": ("cnn1d", {"blocks": 0}),
    "cnn2d": ("cnn2d", {}),
    "rnn-landscape": ("rnn-landscape", {}),
    "rnn-xyz": ("rnn-xyz", {}),
    "threadnet": ("threadnet", {}),
    "threadnet-pairs": ("threadnet", {}),
}
THREADNET_MODELS = ("threadnet", "threadnet-pairs")
MODELS = (*ESTIMATORS, "rule")
#: The system of the test pairs, whose pool is independent of the training pairs' pool.
HELD_OUT = "held-out"
_VALIDATION_MELT = "training-melt-1"


@dataclass(frozen=True)
class ThreadingStudy:
    """One scale of the study, in one directory. `melt_files` replace the scale's test melts."""

    scale: ThreadingStudyScale
    directory: Path
    melt_files: dict[str, Path]
    device: str
    threads: int | None
    job_count: int

    @classmethod
    def from_command_line(cls, description: str | None) -> "ThreadingStudy":
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument(
            "--melts", type=Path, nargs="*", help="test on these files instead of simulated melts"
        )
        parser.add_argument("--jobs", type=int, default=1, help="processes for the script prepare")
        subdirectories = "runs", "data", "models", "predictions"
        options = parse_study_options(parser, "threading", SCALES, subdirectories)
        scale = SCALES[options.scale]
        if options.melts is not None:
            scale = replace(scale, test_melts={})
        melts = {path.name.split(".")[0]: path for path in options.melts or ()}
        return cls(scale, options.directory, melts, options.device, options.threads, options.jobs)

    @property
    def solutions(self) -> list[str]:
        return list(self.scale.make_solution_configs())

    @property
    def melts(self) -> list[str]:
        return list(self.melt_files or self.scale.make_test_melt_configs())

    def list_training_systems(self, model: str) -> list[str]:
        return ["pairs", *(self.scale.make_training_melt_configs() if model == "threadnet" else ())]

    def ensure_frames(self, system: str) -> Path:
        """Simulate or sample `system` unless that is done; return the path of its frames."""
        if system in self.melt_files:
            return self.melt_files[system]
        scale = self.scale
        if system not in scale.pair_sets:
            configs = scale.make_solution_configs() | scale.make_training_melt_configs()
            config = (configs | scale.make_test_melt_configs())[system]
            return simkit.run(config, self.directory / "runs" / system, threads=self.threads).path
        if not (path := self.directory / "runs" / f"{system}.npz").exists():
            samples, pool_size = scale.pair_sets[system]
            separations = np.linspace(0, 25, scale.separation_count)
            options = {"pool_size": pool_size, "threads": self.threads, "output": path}
            simkit.sample_pairs(100, separations, samples, **options)
        return path

    def ensure_dataset(self, system: str) -> Path:
        """Label the pairs of `system` unless that is done; return the data set's path."""
        if (path := self.directory / "data" / f"{system}.npz").exists():
            return path
        print(f"making {path}", flush=True)
        source = self.ensure_frames(system)
        if system in self.scale.pair_sets:
            pairs = make_pair_dataset(test=0, threads=self.threads, sample_files=[source])
        else:
            pairs = make_pair_dataset(FrameSelection([source]).read(), threads=self.threads)
        if system != "pairs":
            is_training = system in self.list_training_systems("threadnet")
            part = (
                "validation" if system == _VALIDATION_MELT else "train" if is_training else "test"
            )
            pairs.columns["part"][:] = part
        write_dataset(path, pairs)
        return path

    def ensure_weights(self, model: str, seed: int) -> Path:
        """Train `model` unless that is done; return the path of its weights."""
        if model == "threadnet" and not self.scale.training_melt_count:
            return SHIPPED_WEIGHTS
        if (path := self.directory / "models" / f"{model}-{seed}.safetensors").exists():
            return path
        name, parameters = ESTIMATORS[model]
        parameters = self.scale.training["default"] | self.scale.training.get(name, {}) | parameters
        estimator = simkit.model_class(name)(
            seed=seed, device=self.device, threads=self.threads, **parameters
        )
        systems = self.list_training_systems(model)
        data = read_labelled_datasets([self.ensure_dataset(system) for system in systems])
        checkpoint = path.with_suffix(".checkpoint")
        estimator.fit(*data.part("train"), data.part("validation"), checkpoint=checkpoint)
        estimator.save(path, data=systems)
        checkpoint.unlink(missing_ok=True)
        losses = " ".join(f"{loss:.4f}" for loss in estimator.training_["losses"])
        print(f"{path}: validation losses {losses}", flush=True)
        return path

    def ensure_predictions(self, model: str, system: str) -> Path:
        """Store the labels and the model's `predicted.` columns for each seed; return the path."""
        if not (path := self.directory / "predictions" / f"{model}-{system}.parquet").exists():
            write_table(path, pd.concat(self._predict_by_seed(model, system)))
        return path

    def _predict_by_seed(self, model: str, system: str) -> Iterator[pd.DataFrame]:
        pairs = read_dataset(self.ensure_dataset(system))
        negative_weight = _compute_negative_weight(pairs)
        if model == "cnn2d":
            order = np.random.default_rng(0).permutation(len(pairs))
            entries = np.cumsum(pairs.lengths[order].prod(axis=1))
            pairs = pairs[order[entries <= self.scale.max_matrix_entries]]
        table = pairs.table.assign(negative_weight=negative_weight)
        if model == "rule":
            yield table.assign(
                seed=0, **{"predicted.threaded": 1.0 * apply_running_sum_rule(pairs)}
            )
            return
        for seed in range(self.scale.seed_count):
            weights = self.ensure_weights(model, seed)
            fitted = simkit.load_model(weights, device=self.device, threads=self.threads)
            if model in THREADNET_MODELS:
                predicted = fitted.predict_details(pairs)
            else:
                predicted = pd.DataFrame({"threaded": fitted.predict_proba(pairs)[:, 1]})
            yield table.assign(seed=seed).join(predicted.add_prefix("predicted."))

    def read_predictions(self, model: str, systems: Iterable[str]) -> pd.DataFrame:
        """Concatenate the predictions for `systems`, and add the boolean column `predicted`."""
        tables = [pd.read_parquet(self.ensure_predictions(model, system)) for system in systems]
        rows = pd.concat(tables, ignore_index=True)
        threshold = THRESHOLD if model in THREADNET_MODELS else 0.5
        return rows.assign(predicted=rows["predicted.threaded"] >= threshold)

    def compute_scores(self, model: str, systems: Iterable[str]) -> pd.DataFrame:
        """Compute a row of scores for each seed."""
        by_seed = self.read_predictions(model, systems).groupby("seed")
        return pd.DataFrame([_score_predictions(rows) for _, rows in by_seed])

    def print_scores(self, title: str, systems: list[str]) -> None:
        rows = {model: self.compute_scores(model, systems).apply(format_mean) for model in MODELS}
        print(f"\n{title}\n{pd.DataFrame(rows).T.to_string()}")


def _compute_negative_weight(pairs: Pairs) -> float:
    """Compute the number of unthreaded pairs of rings for each negative in the data set."""
    rings = pairs.table.melt("frame", ["ring_a", "ring_b"]).groupby("frame")["value"].nunique()
    threaded = pairs.table.query("threaded")
    # Two rings are one pair however many of their periodic images thread.
    distinct = threaded.query("ring_a != ring_b").drop_duplicates(["frame", "ring_a", "ring_b"])
    return ((rings * (rings - 1) // 2).sum() - len(distinct)) / (len(pairs) - len(threaded))


def _score_predictions(rows: pd.DataFrame) -> dict[str, float]:
    """Compute `compute_rates`, `fpr_all` and three points of ROC curves.

    `fpr_all` counts every unthreaded pair of rings as a negative, however far apart. `tpr@0.005`
    is the true-positive rate at the threshold where `fpr` is 0.005, and `tpr@near` where
    `fpr_near` is 0.01.
    """
    from sklearn.metrics import roc_curve

    def find_tpr(subset: pd.DataFrame, max_fpr: float) -> float:
        fpr, tpr, _ = roc_curve(
            subset["threaded"], subset["predicted.threaded"], drop_intermediate=False
        )
        return tpr[fpr <= max_fpr].max()

    negatives = rows[~rows["threaded"]]
    is_near = rows["distance"] < PAPER_CUTOFF * rows["rg"]
    return compute_rates(rows, rows["predicted"].to_numpy()) | {
        "fpr_all": negatives["predicted"].sum() / negatives["negative_weight"].sum(),
        "tpr@0.005": find_tpr(rows, 0.005),
        "tpr@0.01": find_tpr(rows, 0.01),
        "tpr@near": find_tpr(rows[rows["threaded"] | is_near], 0.01),
    }


def format_mean(values: pd.Series) -> str:
    """Format the mean over seeds, with the standard deviation if there are several."""
    if values.dtype.kind == "i":
        return str(values.iloc[0])
    return f"{values.mean():.4f}" + (f" ± {values.std():.4f}" if len(values) > 1 else "")
