"""Knot classifiers, and the tests that show whether they have learnt topology or a shortcut.

- `labelling` makes a data set from frames, `dataset` reads one, and `splits` divides it.
- `baseline_models` has the knot paper's networks, and `contraction` one that learns an invariant
  from the contractions in `diagrams`. `scores` evaluates them.
- `probe` audits a data set, with the checks in `leaks`. `isotopy` audits a trained model.
- `curves` validates and normalises sets of curves.
"""
