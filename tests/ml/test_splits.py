"""Splitting samples into parts."""

import numpy as np
import pytest
from sklearn.model_selection import train_test_split

from simkit.ml.splits import split_by_groups, split_randomly


@pytest.mark.parametrize("count", [100, 1001, 20480])
def test_random_split_matches_train_test_split(count):
    train, rest = train_test_split(np.arange(count), test_size=0.3, random_state=42)
    test, validation = train_test_split(rest, test_size=0.3, random_state=42)
    parts = split_randomly(count, 0.21, 0.09, 42)
    for name, expected in {"train": train, "test": test, "validation": validation}.items():
        assert np.array_equal(np.flatnonzero(parts == name), np.sort(expected))


@pytest.mark.parametrize("groups", [3, 4, 100])
def test_group_split_keeps_each_group_in_one_part(groups):
    group = np.random.default_rng(0).integers(groups, size=5000)
    parts = split_by_groups(group, 0.21, 0.09, 1)
    assert len(set(zip(group, parts, strict=True))) == groups
    assert set(parts) == {"train", "validation", "test"}
    assert groups < 100 or np.mean(parts == "train") == pytest.approx(0.7, abs=0.01)
