"""The knot paper's table 3, the transfer from MD to GEOKNOT, and what limits the coordinates."""

import numpy as np
import pandas as pd

from analysis.knots.study import (
    SEEDS,
    TITLES,
    Study,
    compute_balanced_accuracy,
    format_percent,
    print_table,
)
from simkit.arrays import Floats
from simkit.ml import model_class
from simkit.ml.knots.probe import compute_shortcut_index
from simkit.ml.knots.splits import TEST_FRACTION, VALIDATION_FRACTION
from simkit.ml.splits import LabelledDataset, split_randomly

MODELS = ("knot-xyz", "knot-writhe", "knot-probes")
COLUMNS = (*MODELS, "τ knot-xyz", "τ knot-writhe")
PAPER_RESULTS = {
    "T1": (99.9, 99.9, 99.9, 1.00, 1.00),
    "T10": (99.9, 96.7, 83.1, 0.83, 0.86),
    "published": (49.9, 67.2, 62.3, None, 0.93),
}
#: The time between two of the paper's frames, in τ.
PAPER_FRAME_TIME = 1e5


def compute_row(study: Study, name: str) -> pd.Series:
    scores = {model: study.get_accuracy(model, name, name) for model in MODELS}
    counts = pd.Series(study.get_dataset(name).part("test")[1]).value_counts()
    indices = [
        round(compute_shortcut_index(scores["knot-probes"].mean(), scores[model].mean(), counts), 2)
        for model in MODELS[:2]
    ]
    return pd.Series([*map(format_percent, scores.values()), *indices], COLUMNS)


def add_drift(data: LabelledDataset, temperature: int, seed: int) -> LabelledDataset:
    """Move each class along one Brownian path of its centre, and split single curves at random.

    Under a Langevin thermostat the centre diffuses independently of the shape, so this reproduces
    one run per class at the paper's frame interval and friction. Each path has a mean of zero.
    """
    rng, curves = np.random.default_rng(seed), data.samples.copy()
    step_deviation = np.sqrt(2 * temperature / curves.shape[1] * PAPER_FRAME_TIME)
    for label in np.unique(data.labels):
        is_member = data.labels == label
        path: Floats = rng.normal(0, step_deviation, (is_member.sum(), 1, 3)).cumsum(axis=0)
        curves[is_member] += path - path.mean(axis=0)
    parts = split_randomly(len(curves), TEST_FRACTION, VALIDATION_FRACTION, seed)
    return LabelledDataset(curves, data.labels, parts)


def score_unnormalized(study: Study, name: str, has_drift: bool) -> pd.Series:
    """Score the 4 × 320 network on coordinates that are scaled over the set, not per curve."""

    def predict_knots(seed: int) -> pd.DataFrame:
        data = study.get_dataset(name)
        data = add_drift(data, int(name[1:]), seed) if has_drift else data
        data = data._replace(samples=data.samples.reshape(len(data.labels), -1))
        model = model_class("knot-probes")(
            probes=tuple(map(str, range(data.samples.shape[1]))),
            seed=seed,
            device=study.device,
            threads=study.threads,
            **study.scale.settings.get("knot-probes", {}),
        )
        model.fit(*data.part("train"), validation=data.part("validation"))
        samples, knots = data.part("test")
        return pd.DataFrame({"seed": seed, "knot": knots, "prediction": model.predict(samples)})

    key = f"unnormalized-{name}" + "-drift" * has_drift
    predictions = study.get_table(key, lambda: pd.concat(map(predict_knots, SEEDS)))
    return compute_balanced_accuracy(predictions)


def compare_coordinate_protocols(study: Study, name: str) -> dict[str, str]:
    """Vary the number of curves, the augmentation and the normalisation of the coordinates."""
    large = f"{name}-all2"
    scores = {
        "the paper's number of curves": study.get_accuracy("knot-xyz", name, large),
        "the same, new poses in each batch": study.get_accuracy("knot-xyz+augment", name, large),
        "all curves": study.get_accuracy("knot-xyz", large, large),
        "all curves, new poses": study.get_accuracy("knot-xyz+augment", large, large),
        "the paper's number, size kept": score_unnormalized(study, name, has_drift=False),
        "the same, with drift": score_unnormalized(study, name, has_drift=True),
    }
    return {title: format_percent(values) for title, values in scores.items()}


def main() -> None:
    study, rows = Study.from_command_line(__doc__), {}
    for name in study.filter_available():
        rows[TITLES[name]] = compute_row(study, name)
        if name in PAPER_RESULTS:
            rows[f"{name}: the paper"] = pd.Series(PAPER_RESULTS[name], COLUMNS)
    print_table("Accuracy in % on the test part, and τ", rows)

    rows = {
        name: {model: format_percent(study.get_accuracy(model, name, name)) for model in MODELS[:2]}
        for name in study.filter_available("T1-raw", "T10-raw", "published-raw")
    }
    print_table("The same with each curve in its original orientation and numbering", rows)

    rows = {
        f"{source} to {target}": {
            model: format_percent(study.get_accuracy(model, source, target)) for model in MODELS
        }
        for target in study.filter_available("geoknot", "published")
        for source in ("T1", "T10")
    }
    print_table("Transfer (the paper: about 50 on coordinates, and 70 on the writhe matrix)", rows)

    columns = {name: compare_coordinate_protocols(study, name) for name in ("T1", "T10")}
    print_table("Coordinates under other protocols", pd.DataFrame(columns).T.to_dict())


if __name__ == "__main__":
    main()
