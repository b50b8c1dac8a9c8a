"""GEOKNOT's rate, the geometry that it reaches, and whether that geometry predicts the label.

    python benchmarks/bench_geoknot.py [--knots 0_1 3_1] [--beads 100] [--samples 1000] [--seed 0]
    python benchmarks/bench_geoknot.py --load SET.npz    # the checks alone, on a saved set

Needs the `ml` extra. The published sampler is not on any package index, so it is not timed here.
"""

import argparse
import time

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from simkit.arrays import Floats
from simkit.geoknot import KnotSet, geoknot
from simkit.geoknot.shape_measures import compute_rouse_spectra, compute_shape_measures
from simkit.ml import model_class
from simkit.ml.knots.diagrams import compute_contractions
from simkit.ml.knots.probe import probe
from simkit.topology.functionals import functionals


def compute_autocorrelation(curves: KnotSet, values: Floats) -> float:
    """Correlate each curve's value with that of the next curve of the same walker."""
    order = np.lexsort((curves.walker, curves.knot))
    walker, knot, values = curves.walker[order], curves.knot[order], values[order]
    is_pair = (walker[1:] == walker[:-1]) & (knot[1:] == knot[:-1])
    if is_pair.sum() < 3:
        return np.nan
    return np.corrcoef(values[1:][is_pair], values[:-1][is_pair])[0, 1]


def report_geometry(curves: KnotSet, table: pd.DataFrame) -> None:
    print(f"bins abandoned: {curves.unreached.sum()} of {curves.unreached.size}")
    print(f"duplicates: {table.round(6).duplicated().sum()}")
    summary = table.quantile([0, 0.01, 0.5, 0.99, 1]).T
    summary["autocorrelation"] = [
        compute_autocorrelation(curves, table[name].to_numpy()) for name in table
    ]
    print(summary.to_string(float_format="{:.3f}".format))


def report_accuracies(curves: KnotSet, table: pd.DataFrame, has_contraction: bool) -> None:
    """Print the probe's results, and the accuracies of scikit-learn's default models by walker."""
    result = probe(curves.positions, curves.knot, groups=curves.walker, networks=False, threads=1)
    print(f"\nmaximum mutual information: {result.information['information'].max():.3f} nats")
    print(result.geometry.to_string(index=False, float_format="{:.3f}".format))
    print(result.verdict)

    def score_model(model: object, inputs: Floats) -> float:
        folds = GroupKFold(5)
        return cross_val_score(model, inputs, curves.knot, groups=curves.walker, cv=folds).mean()

    shapes = compute_shape_measures(curves.positions)
    tables = {
        "Rouse amplitudes": compute_rouse_spectra(curves.positions),
        "shape measures": shapes,
        "functionals": table.to_numpy(),
        "shape measures and functionals": np.c_[shapes, table],
    }
    models = {
        "logistic regression": make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000)),
        "gradient boosting": HistGradientBoostingClassifier(random_state=0),
    }
    scores = {
        name: {title: 100 * score_model(model, inputs) for title, inputs in tables.items()}
        for name, model in models.items()
    }
    print(f"\nAccuracy in %, cross-validated by walker (chance: {100 / len(set(curves.knot)):.1f})")
    print(pd.DataFrame(scores).round(1).to_string())
    if has_contraction:
        contractions = compute_contractions(curves.positions, threads=1)
        accuracy = score_model(model_class("contraction")(threads=1), contractions)
        print(f"contraction network: {100 * accuracy:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--knots", nargs="+", default=["0_1", "3_1"])
    parser.add_argument("--beads", type=int, default=100)
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--chirality", default="both")
    parser.add_argument("--contraction", action="store_true", help="also score that network")
    parser.add_argument("--load")
    parser.add_argument("--save")
    options = parser.parse_args()
    with threadpool_limits(1):
        if options.load:
            curves = KnotSet.load(options.load)
        else:
            geoknot(["0_1", "3_1"], 20, 1, bias=["writhe=-4:4:1"])  # Compiles the kernels.
            start = time.process_time()
            sizes = options.knots, options.beads, options.samples
            curves = geoknot(*sizes, seed=options.seed, chirality=options.chirality, threads=1)
            seconds, count = time.process_time() - start, len(curves.knot)
            print(f"{count} curves: {seconds:.1f} CPU s, {1000 * seconds / count:.1f} ms a curve")
        if options.save:
            curves.save(options.save)
        table = functionals(curves.positions, threads=1)
        table = table.loc[:, table.nunique() > 1]
        report_geometry(curves, table)
        if len(set(curves.knot)) > 1:
            report_accuracies(curves, table, options.contraction)


if __name__ == "__main__":
    main()
