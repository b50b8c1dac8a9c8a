from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from helpers.knot_datasets import make_near_ideal_curves
from simkit.ml.knots.dataset import read_labelled, read_labelled_groups
from simkit.topology.knots import identify_knots


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_stored_format_1_dataset_loads():
    """Load a file from the first release. Never regenerate the file."""
    stored = read_labelled([Path(__file__).with_name("knots_format_1.npz")])
    assert stored.samples.shape == (6, 16, 3)
    assert stored.labels.tolist() == ["0_1"] * 3 + ["3_1"] * 3
    assert stored.parts.tolist() == ["test", "validation", "train"] * 2
    assert [knot.name for knot in identify_knots(stored.samples)] == stored.labels.tolist()


def test_split_keeps_walker_in_one_part():
    ideal_curves, ideal_labels = make_near_ideal_curves()
    np.savez("set.npz", positions=ideal_curves, knot=ideal_labels, walker=np.arange(200) % 25)
    parts = pd.Series(read_labelled(["set.npz"]).parts)
    assert parts.nunique() == 3 and parts.groupby(np.arange(200) % 25).nunique().max() == 1


def test_groups_are_walkers_or_else_blocks():
    curves, labels = make_near_ideal_curves()
    np.savez("walkers.npz", positions=curves, knot=labels, walker=np.arange(200) % 25)
    np.savez("plain.npz", positions=curves, knot=labels)
    groups = read_labelled_groups(["walkers.npz", "plain.npz"])[1]
    assert groups.tolist() == [*np.arange(200) % 25, *np.arange(200) % 100 // 5]
