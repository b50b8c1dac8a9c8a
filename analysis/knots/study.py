"""Runs, data sets, models and results, each computed on first use and then cached on disk."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from analysis.knots.scales import SCALES, KnotStudyScale
from analysis.knots.simulations import BEADS, KNOTS, build_config, sample_start_polygons
from analysis.options import parse_study_options
from simkit.arrays import Floats
from simkit.geoknot import geoknot
from simkit.ml import load_model, model_class
from simkit.ml.knots.curves import randomize_poses
from simkit.ml.knots.dataset import read_labelled
from simkit.ml.knots.diagrams import CONTRACTION_NAMES, compute_contractions
from simkit.ml.knots.labelling import KnotDataset, make_knot_dataset
from simkit.ml.knots.splits import split_by_blocks
from simkit.ml.splits import LabelledDataset
from simkit.observers.analysis import FrameSelection
from simkit.runs import run
from simkit.storage.tables import write_table

SEEDS = (0, 1, 2)
TITLES = {
    "T1": "MD, T = 1",
    "T10": "MD, T = 10",
    "geoknot": "our GEOKNOT",
    "published": "published ood",
}
_TYPE_COUNTS = {"all2": 2, "all5": 5, "all8": 8}


@dataclass(frozen=True)
class Study:
    """The cache of one scale's results.

    A data set's name is a source in `TITLES`, for `curve_count` unknots and trefoils in random
    poses. "T1+T10" concatenates two sets. These suffixes select other sets:

    - -raw: the same curves in their original poses.
    - -eight: a smaller number of each of eight types.
    - -all2, -all5, -all8: every MD curve of that many types.
    - -all, -iid: every curve of the published ood files, or of the iid file.
    """

    scale: KnotStudyScale
    directory: Path
    published: Path | None
    device: str
    threads: int | None

    @classmethod
    def from_command_line(cls, description: str | None) -> "Study":
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument(
            "--published", type=Path, help="a directory of GEOKNOT's *_ood_*.csv files"
        )
        args = parse_study_options(parser, "knots", SCALES, ("runs", "data", "models", "results"))
        return cls(SCALES[args.scale], args.directory, args.published, args.device, args.threads)

    def filter_available(self, *names: str) -> list[str]:
        """Return `names`, by default those in `TITLES`, less the published sets if not given."""
        return [name for name in names or TITLES if self.published or "published" not in name]

    def get_table(self, name: str, compute: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        """Return the cached table `name`, calling `compute` if it is missing."""
        if not (path := self.directory / "results" / f"{name}.parquet").exists():
            write_table(path, compute())
        return pd.read_parquet(path)

    def save_figure(self, figure: Figure, name: str) -> None:
        figure.savefig(self.directory / name, dpi=110)
        print(f"\nwrote {self.directory / name}")

    def get_dataset(self, name: str) -> LabelledDataset:
        if name not in self._datasets:
            members = [self._read_dataset(member) for member in name.split("+")]
            self._datasets[name] = LabelledDataset(*map(np.concatenate, zip(*members, strict=True)))
        return self._datasets[name]

    def get_config(self, source: str) -> dict[str, Any]:
        """Return the configuration of the simulation `source`, "T1" or "T10"."""
        if not (path := self.directory / "data" / "start.npy").exists():
            np.save(path, sample_start_polygons())
        return build_config(self.scale, int(source[1:]), np.load(path))

    def label_run(self, source: str) -> None:
        """Label the saved frames of the simulation `source`, and write all of its data sets."""
        frames = FrameSelection([self.directory / "runs" / source]).read()
        raw = make_knot_dataset(frames, threads=self.threads, keep_pose=True)
        centred = raw.positions - raw.positions.mean(axis=1, keepdims=True)
        posed = KnotDataset(
            randomize_poses(centred, np.random.default_rng(0)),
            raw.table,
            raw.settings | {"keep_pose": False},
        )
        for suffix, data, knots, count in (
            ("-raw", raw, KNOTS[:2], self.scale.curve_count),
            ("", posed, KNOTS[:2], self.scale.curve_count),
            ("-eight", posed, KNOTS, self.scale.md_eight_count),
        ):
            members = [np.flatnonzero(data.table["knot"] == knot) for knot in knots]
            indices = np.concatenate([m[np.arange(count) * len(m) // count] for m in members])
            table = data.table.iloc[indices].reset_index(drop=True)
            subset = KnotDataset(data.positions[indices], table, data.settings)
            subset.save(self._get_data_path(source + suffix))
        posed.save(self._get_data_path(f"{source}-all8"))

    def get_contractions(self, name: str, get_curves: Callable[[], Floats]) -> Floats:
        def compute_table() -> pd.DataFrame:
            values = compute_contractions(get_curves(), self.threads)
            return pd.DataFrame(values, columns=CONTRACTION_NAMES)

        return self.get_table(f"contractions-{name}", compute_table).to_numpy()

    def get_inputs(self, model: str, name: str) -> LabelledDataset:
        """Return the data set `name` as `model` takes it. All seeds share the contractions."""
        data = self.get_dataset(name)
        if model != "contraction":
            return data
        tables = [
            self.get_contractions(member, lambda member=member: self.get_dataset(member).samples)
            for member in name.split("+")
        ]
        return data._replace(samples=np.concatenate(tables))

    def get_seeds(self, trained_on: str) -> tuple[int, ...]:
        return SEEDS[: self.scale.large_seed_count] if "-all" in trained_on else SEEDS

    def create_model(self, name: str, seed: int) -> Any:
        """Create the unfitted estimator `name`, which may have a suffix such as "+augment"."""
        options = {"seed": seed, "device": self.device, "threads": self.threads}
        return model_class(name.partition("+")[0])(**options, **self.scale.settings.get(name, {}))

    def get_model(self, name: str, trained_on: str, seed: int) -> Any:
        path = self.directory / "models" / f"{name}-{trained_on}-{seed}.safetensors"
        if not path.exists():
            print(f"training {path}", flush=True)
            data, model = self.get_inputs(name, trained_on), self.create_model(name, seed)
            model.fit(*data.part("train"), validation=data.part("validation")).save(path)
        return load_model(path, device=self.device, threads=self.threads)

    def get_predictions(
        self, model: str, trained_on: str, tested_on: str, part: str | None = None
    ) -> pd.DataFrame:
        """Tabulate each `seed`'s `prediction` beside the true `knot`.

        By default, a set from a source that was trained on is limited to its test part.
        """
        sources = {name.partition("-")[0] for name in trained_on.split("+")}
        part = part or ("test" if tested_on.partition("-")[0] in sources else "all")

        def predict_knots() -> pd.DataFrame:
            samples, knots = self.get_inputs(model, tested_on).part(part)
            return pd.concat(
                pd.DataFrame({"seed": seed, "knot": knots}).assign(
                    prediction=self.get_model(model, trained_on, seed).predict(samples)
                )
                for seed in self.get_seeds(trained_on)
            )

        name = f"predictions-{model}-{trained_on}-on-{tested_on}-{part}"
        return self.get_table(name, predict_knots)

    def get_accuracy(self, model: str, trained_on: str, tested_on: str) -> pd.Series:
        return compute_balanced_accuracy(self.get_predictions(model, trained_on, tested_on))

    @cached_property
    def _datasets(self) -> dict[str, LabelledDataset]:
        return {}

    def _get_data_path(self, name: str) -> Path:
        return self.directory / "data" / f"{name}.npz"

    def _read_dataset(self, name: str) -> LabelledDataset:
        source, _, kind = name.partition("-")
        path = self._get_data_path(f"{source}-all8" if kind in _TYPE_COUNTS else name)
        if not path.exists():
            print(f"making {path}", flush=True)
            if source == "geoknot":
                self._sample_geoknot(kind, path)
            elif source == "published":
                self._label_published(kind, path)
            else:
                run(self.get_config(source), self.directory / "runs" / source, threads=self.threads)
                self.label_run(source)
        data = read_labelled([path])
        is_kept = np.isin(data.labels, KNOTS[: _TYPE_COUNTS.get(kind)])
        return LabelledDataset(*(column[is_kept] for column in data))

    def _sample_geoknot(self, kind: str, path: Path) -> None:
        knots, count, seed = KNOTS[:2], self.scale.curve_count, 0
        if kind == "eight":
            knots, count, seed = KNOTS, self.scale.geoknot_eight_count, 2
        geoknot(knots, BEADS, count, seed=seed, threads=self.threads).save(path)

    def _label_published(self, kind: str, path: Path) -> None:
        files = sorted(self.published.glob(f"*_{'iid' if kind == 'iid' else 'ood'}_*.csv*"))
        frames = FrameSelection(files, beads=BEADS).read()
        data = make_knot_dataset(frames, threads=self.threads, keep_pose=kind == "raw")
        if kind in ("", "raw"):
            classes = data.table.groupby("knot")
            rows = classes.sample(self.scale.curve_count, random_state=0).sort_index()
            table = rows.assign(part=split_by_blocks(rows["knot"])).reset_index(drop=True)
            data = KnotDataset(data.positions[rows.index], table, data.settings)
        data.save(path)


def compute_balanced_accuracy(predictions: pd.DataFrame) -> pd.Series:
    """Compute each seed's mean over classes of the fraction of correct predictions."""
    is_correct = predictions["prediction"] == predictions["knot"]
    by_class = is_correct.groupby([predictions["seed"], predictions["knot"]]).mean()
    return by_class.groupby("seed").mean()


def format_percent(values: pd.Series) -> str:
    """Format the mean of `values` in percent, with the standard deviation if there are several."""
    deviation = f" ± {100 * values.std():.1f}" if len(values) > 1 else ""
    return f"{100 * values.mean():.1f}{deviation}"


def print_table(title: str, rows: dict[str, Any]) -> None:
    print(f"\n{title}\n{pd.DataFrame(rows).T.fillna('-').to_string()}", flush=True)
