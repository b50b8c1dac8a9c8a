"""The shortcut probe: whether a labelled set of curves can be classified without its topology."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.stats import entropy

from simkit.arrays import Bools, Floats
from simkit.errors import SimkitError
from simkit.extras import require_extra
from simkit.geoknot.shape_measures import (
    SHAPE_MEASURE_NAMES,
    compute_rouse_spectra,
    compute_shape_measures,
    measure_curves,
)
from simkit.ml.knots.curves import (
    Curves,
    as_curves,
    as_feature_table,
    resample_curves,
)
from simkit.ml.knots.dataset import as_labels
from simkit.ml.knots.splits import assign_blocks, split_by_blocks
from simkit.ml.registry import model_class
from simkit.ml.splits import PARTS, LabelledDataset, check_seed
from simkit.topology.functionals import FUNCTIONALS, Functional, functionals

MIN_CURVES_PER_CLASS, MIN_GROUPS_PER_CLASS = 20, 4
#: A functional is flagged if its mutual information exceeds that of every functional with shuffled
#: labels by this fraction of the label's entropy.
INFORMATION_THRESHOLD = 0.1
#: The functionals together are flagged above this fraction of the way from chance to 100%.
SKILL_THRESHOLD = 0.5
_TABULATED_MODE_COUNT = 4
_RESAMPLED_BEADS, _MAX_NETWORK_BEADS = 100, 200
_log = logging.getLogger("simkit")


@dataclass(frozen=True)
class ProbeResult:
    """The results of `probe`.

    Attributes:
        labels: Each curve's label, shape (curves,).
        values: A row for each curve and a column for each functional.
        information: A row for each `functional`, with its mutual `information` in nats, whether it
            is `flagged` and, if the networks were trained, its `saliency`.
        leaks: A row for each `check` of the pose, with its `accuracy`, `control` and `flagged`.
        geometry: A row for each `check` of a family of pose-free measures, with the accuracies
            `linear` and `boosting`, and `flagged`.
        duplicates: The number of held-out curves with a copy among the training curves.
        networks: A row for each `input` of the paper's network, with its balanced test `accuracy`
            and `tau`; None if the networks were not trained.
    """

    labels: NDArray[np.str_]
    values: pd.DataFrame
    information: pd.DataFrame
    leaks: pd.DataFrame
    geometry: pd.DataFrame
    duplicates: int
    networks: pd.DataFrame | None

    def __repr__(self) -> str:
        return f"<ProbeResult: {len(self.labels):,} curves, {len(self.findings)} finding(s)>"

    @property
    def shortcuts(self) -> list[str]:
        """The flagged functionals, in descending order of mutual information."""
        flagged = self.information.query("flagged").sort_values("information", ascending=False)
        return flagged["functional"].tolist()

    @property
    def findings(self) -> list[str]:
        """A description of each failed check. The list is empty for a set that passes."""
        findings = [
            f"the label follows from the {row.check} ({row.accuracy:.0%} accuracy)"
            for row in self.leaks.query("flagged").itertuples()
        ]
        if self.duplicates:
            findings.append(
                f"{self.duplicates:,} held-out curve(s) have a copy in the training part"
            )
        if self.shortcuts:
            findings.append(f"single functionals predict the label: {', '.join(self.shortcuts)}")
        elif self.networks is not None:
            accuracy, chance = self.networks["accuracy"].iloc[0], 1 / len(set(self.labels))
            if accuracy - chance > SKILL_THRESHOLD * (1 - chance):
                findings.append(
                    f"the functionals together predict the label ({accuracy:.0%} accuracy)"
                )
        flagged = self.geometry.query("flagged")
        accuracies = flagged[["linear", "boosting"]].max(axis=1)
        return findings + [
            f"the label follows from the {check} ({accuracy:.0%} accuracy)"
            for check, accuracy in zip(flagged["check"], accuracies, strict=True)
        ]

    @property
    def verdict(self) -> str:
        """One line that starts with "PASSED", or with "FLAGGED" and lists the `findings`."""
        if self.findings:
            return "FLAGGED: " + "; ".join(self.findings)
        return "PASSED: none of these checks finds a leak or a shortcut"


def probe(
    curves: Iterable[ArrayLike],
    labels: ArrayLike,
    parts: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    own: Mapping[str, Functional] | None = None,
    shuffles: int = 10,
    networks: bool = True,
    seed: int = 0,
    device: str = "cpu",
    threads: int | None = None,
) -> ProbeResult:
    """Audit labelled curves for leaks and geometric shortcuts.

    Args:
        curves: Closed curves of shape (N, 3), of any lengths. The thresholds of the functionals
            suit bonds about 1 long.
        labels: Each curve's class, shape (curves,). Two classes or more need 20 curves each.
        parts: "train", "validation" or "test" for each curve; by default blocks of each class.
        groups: An id for each curve, such as `KnotSet.walker`. Cross-validation of the geometry
            keeps each group in one fold. The default is 20 consecutive blocks of each class.
        own: Further functionals by name, each from an (N, 3) array to a number.
        shuffles: The number of label permutations that estimate the noise of mutual information.
        networks: Whether to train the paper's networks, which give τ and the saliency.
        seed: The seed of the shuffles, the folds and the models.
        device: The torch device of the networks.
        threads: The number of threads; by default one per core.

    Returns:
        The table of each check, and a verdict.

    Raises:
        SimkitError: If a curve is invalid, an array has the wrong length, a class is too small,
            a name in `own` is that of one of the paper's functionals, or the `ml` extra is missing.
    """
    require_extra("ml", "sklearn")
    from simkit.ml.knots.leaks import count_duplicates, measure_geometry_leaks, measure_pose_leaks

    curves = as_curves(curves)
    labels = _validate_labels(labels, len(curves))
    parts = split_by_blocks(labels) if parts is None else np.asarray(parts)
    if parts.shape != labels.shape or not np.isin(parts, PARTS).all():
        raise SimkitError(f"`parts` must give one of {', '.join(PARTS)} for each curve")
    groups = assign_blocks(labels) if groups is None else _validate_groups(groups, labels)
    values = _tabulate_functionals(curves, own or {}, threads)
    information, scores = estimate_mutual_information(values, labels, shuffles, seed), None
    if networks:
        options = {"seed": seed, "device": device, "threads": threads}
        data, is_flagged = LabelledDataset(curves, labels, parts), information["flagged"].to_numpy()
        scores, information["saliency"] = _train_networks(data, values, is_flagged, options)
    return ProbeResult(
        labels,
        values,
        information,
        leaks=measure_pose_leaks(curves, labels, seed),
        geometry=measure_geometry_leaks(curves, labels, groups, seed),
        duplicates=count_duplicates(curves, parts),
        networks=scores,
    )


def estimate_mutual_information(
    values: pd.DataFrame, labels: ArrayLike, shuffles: int = 10, seed: int = 0
) -> pd.DataFrame:
    """Estimate each column's mutual `information` with the label, in nats, by nearest neighbours.

    `shuffled` and `shuffled_max` are its mean and maximum with shuffled labels, which measure the
    estimator's noise. `share` is the information divided by the label's entropy.
    """
    from sklearn.feature_selection import mutual_info_classif

    if shuffles < 1:
        raise SimkitError(f"`shuffles=` must be at least 1, not {shuffles}")
    check_seed(seed)
    table = as_feature_table(values)
    targets = np.unique(_validate_labels(labels, len(table)), return_inverse=True)[1]
    rng, label_entropy = np.random.default_rng(seed), entropy(np.bincount(targets))
    # For a constant column, the estimator would measure the jitter that it adds itself.
    varies = np.ptp(table, axis=0) > 0
    information, *shuffled = (
        varies * mutual_info_classif(table - table.mean(axis=0), permutation, random_state=seed)
        for permutation in [targets, *(rng.permutation(targets) for _ in range(shuffles))]
    )
    return pd.DataFrame(
        {
            "functional": values.columns,
            "information": information,
            "share": information / label_entropy,
            "shuffled": np.mean(shuffled, axis=0),
            "shuffled_max": np.max(shuffled, axis=0),
            "flagged": information - np.max(shuffled) > INFORMATION_THRESHOLD * label_entropy,
        }
    )


def compute_shortcut_index(
    probe_accuracy: float, curve_accuracy: float, class_counts: ArrayLike
) -> float:
    """Compute τ, the ratio of two balanced accuracies on a test part with these `class_counts`.

    The result is NaN unless `curve_accuracy` exceeds chance by two standard errors.
    """
    chance = 1 / np.size(class_counts)
    standard_error = chance * np.sqrt((chance * (1 - chance) / np.asarray(class_counts)).sum())
    if curve_accuracy > chance + 2 * standard_error:
        return probe_accuracy / curve_accuracy
    return np.nan


def _tabulate_functionals(
    curves: Curves, custom: Mapping[str, Functional], threads: int | None
) -> pd.DataFrame:
    """Tabulate the paper's functionals, the shape measures, the first Rouse modes and `custom`."""
    if reserved_names := FUNCTIONALS.keys() & custom:
        raise SimkitError(
            f"{min(reserved_names)!r} is a built-in functional: give yours another name"
        )
    if curves.ndim != 3:
        custom = {"beads": len, **custom}
    table = functionals(curves, own=custom, threads=threads)
    measures = pd.DataFrame(
        measure_curves(compute_shape_measures, curves), columns=list(SHAPE_MEASURE_NAMES)
    )
    spectra = measure_curves(compute_rouse_spectra, curves)
    for index in range(_TABULATED_MODE_COUNT):
        measures[f"rouse_{index + 1}"] = spectra[:, index]
    # A custom functional keeps its name, so the measure of that name gets a suffix.
    return table.join(measures.rename(columns={name: f"{name}_built_in" for name in custom}))


def _validate_labels(labels: ArrayLike, curve_count: int) -> NDArray[np.str_]:
    if np.shape(labels) != (curve_count,):
        raise SimkitError(f"there are {curve_count} curves, but labels of shape {np.shape(labels)}")
    names, counts = np.unique(labels := as_labels(labels), return_counts=True)
    if len(names) < 2:
        raise SimkitError(f"every curve has the label {names[0]}: the probe needs two classes")
    if counts.min() < MIN_CURVES_PER_CLASS:
        raise SimkitError(
            f"too few samples: the class {names[counts.argmin()]} has {counts.min()} curve(s), "
            f"and the probe needs {MIN_CURVES_PER_CLASS} of each"
        )
    return labels


def _validate_groups(groups: ArrayLike, labels: NDArray[np.str_]) -> NDArray[Any]:
    groups = np.asarray(groups)
    if groups.shape != labels.shape:
        raise SimkitError(f"there are {len(labels)} curves, but `groups` has shape {groups.shape}")
    counts = pd.Series(groups).groupby(labels).nunique()
    if counts.min() < MIN_GROUPS_PER_CLASS:
        raise SimkitError(
            f"the class {counts.idxmin()} has {counts.min()} group(s) or walker(s), and "
            f"cross-validation needs {MIN_GROUPS_PER_CLASS}"
        )
    return groups


def _train_networks(
    data: LabelledDataset, values: pd.DataFrame, is_flagged: Bools, options: dict[str, Any]
) -> tuple[pd.DataFrame, Floats]:
    """Train the paper's network on each input; return the scores and each functional's saliency.

    τ is the accuracy on the flagged functionals (on all, if none is) over that on the row's input.
    It is NaN where that input does no better than chance.
    """
    from sklearn.metrics import balanced_accuracy_score

    for part in PARTS:
        if missing := set(data.labels.tolist()) - set(data.part(part)[1].tolist()):
            raise SimkitError(f"the {part} part has no curve of the class {min(missing)}")

    def train_model(name: str, samples: NDArray[Any], **settings: Any) -> tuple[Any, float]:
        inputs = data._replace(samples=samples)
        model = model_class(name)(**options, **settings)
        model.fit(*inputs.part("train"), validation=inputs.part("validation"))
        test_samples, test_labels = inputs.part("test")
        return model, balanced_accuracy_score(test_labels, model.predict(test_samples))

    def train_on_table(table: pd.DataFrame) -> tuple[Any, float]:
        return train_model("knot-probes", table.to_numpy(), probes=tuple(table))

    joint_model, probe_accuracy = train_on_table(values)
    rows = [("all functionals", probe_accuracy, np.nan)]
    if is_flagged.any():
        probe_accuracy = train_on_table(values.loc[:, is_flagged])[1]
        rows.append(("flagged functionals", probe_accuracy, np.nan))
    curves = data.samples
    if curves.ndim != 3 or curves.shape[1] > _MAX_NETWORK_BEADS:
        _log.info("the networks on whole curves take them resampled to %d beads", _RESAMPLED_BEADS)
        curves = resample_curves(curves, _RESAMPLED_BEADS)
    counts = np.unique(data.part("test")[1], return_counts=True)[1]
    for title, name in {"coordinates": "knot-xyz", "writhe matrix": "knot-writhe"}.items():
        accuracy = train_model(name, curves)[1]
        rows.append((title, accuracy, compute_shortcut_index(probe_accuracy, accuracy, counts)))
    scores = pd.DataFrame(rows, columns=["input", "accuracy", "tau"])
    return scores, joint_model.compute_saliency(values.to_numpy())
