"""Agreement of our threadings with two Surface Evolver runs, on ordered pairs."""

import pandas as pd


def measure_agreement(actual, expected, depth, keys=("passive", "active")):
    """Compute recall against what both runs found at `depth`, and precision against either run."""
    deepest = actual.groupby(list(keys))["depth"].max()
    expected = expected.set_index(list(keys))
    both = (expected.piercings_fan > 0) & (expected.piercings_least > 0)
    certain = expected.index[both & (expected.depth_fan >= depth) & (expected.depth_least >= depth)]
    reported = deepest.index[deepest >= depth]
    return certain.isin(deepest.index).mean(), reported.isin(expected.index).mean()


def read_tables(stem):
    return pd.read_csv(f"{stem}.threadings.csv"), pd.read_csv(f"{stem}.areas.csv")
