"""Labelled data sets and trained models. Data sets need only the core; models need the `ml` extra.

- `load_model`: a fitted estimator from a weights file, by default the shipped ThreadNet.
- `model_class`: the scikit-learn estimator class of a model name.
- `threading`: data sets of ring pairs, and the threading classifiers.
- `knots`: data sets of single rings, the knot classifiers and the shortcut probe.
"""

from simkit.ml.registry import load_model, model_class

__all__ = ["load_model", "model_class"]
