import numpy as np
import pandas as pd
import pytest

from helpers.knot_datasets import make_near_ideal_curves, make_random_knots
from simkit.ml.knots.dataset import read_labelled


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_pipeline_from_dataset_to_isotopy(cli, tmp_path):
    ideal_curves, _ = make_near_ideal_curves()
    random_curves, random_labels = make_random_knots()
    np.save("curves.npy", ideal_curves)
    np.savez("wild.npz", positions=random_curves, knot=random_labels)
    assert "200 curves" in cli("dataset", "--knots", "curves.npy", "-o", "set.npz").out
    assert cli("train", "set.npz", "--model", "contraction", "-o", "m.safetensors").code == 0
    cli("evaluate", "wild.npz", "--weights", "m.safetensors", "--part", "all", "-o", "scores.csv")
    scores = pd.read_csv("scores.csv").set_index("knot")
    assert scores["curves"]["all"] == 160 and scores["accuracy"].min() > 0.95
    options = "--curves", 4, "--frames", 5, "-o", "paths.csv", "--plot", "paths.png"
    assert "flipped" in cli("isotopy", "wild.npz", "--weights", "m.safetensors", *options).out
    paths = pd.read_csv("paths.csv")
    assert len(paths) == 20 and (paths["said"] == paths["knot"]).all()
    assert (tmp_path / "paths.png").stat().st_size


@pytest.mark.filterwarnings("always::simkit.errors.SimkitWarning")
def test_unknown_labels_warn(cli):
    ideal_curves, ideal_labels = make_near_ideal_curves()
    numbers = np.repeat([0, 10], 100)
    for name, labels in {"whole": numbers, "float": 1.0 * numbers, "named": ideal_labels}.items():
        np.savez(f"{name}.npz", positions=ideal_curves, label=labels)
    assert read_labelled(["float.npz"]).labels.tolist() == ["0"] * 100 + ["10"] * 100
    cli("train", "whole.npz", "--model", "knot-probes", "--epochs", 1, "-o", "m.safetensors")
    weights, warning = ("--weights", "m.safetensors"), "only 0, 10, so every curve of 0_1, 3_1"
    assert "counts as wrong" not in cli("evaluate", "float.npz", *weights).err
    assert warning in cli("evaluate", "named.npz", *weights).err
    assert warning in cli("isotopy", "whole.npz", *weights, "--curves", 2, "--frames", 2).err


@pytest.mark.parametrize("source", ["ring.csv", "0_1=ring.csv"])
def test_evaluate_does_not_overwrite_input(cli, source):
    ideal_curves, _ = make_near_ideal_curves()
    np.savetxt("ring.csv", ideal_curves[0], delimiter=",")
    result = cli("evaluate", source, "-o", "ring.csv")
    assert result.code == 1 and "an input" in result.err


def test_probe_with_labelled_files_and_custom_functional(cli, tmp_path):
    ideal_curves, _ = make_near_ideal_curves()
    np.savetxt("a.csv", ideal_curves[:100].reshape(-1, 3), delimiter=",")
    np.savetxt("b.csv", ideal_curves[100:].reshape(-1, 3) + 40, delimiter=",")
    (tmp_path / "mine.py").write_text("def height(curve):\n    return curve[:, 2].mean()\n")
    options = "--beads", 30, "--functional", "mine.py:height", "--no-networks", "-o", "mi.csv"
    result = cli("probe", r"$\x$=a.csv", "far=b.csv", *options, "--values", "values.csv")
    assert "FLAGGED: the label follows from the position (100% accuracy)" in result.out
    assert pd.read_csv("mi.csv").set_index("functional")["flagged"]["height"]
    assert len(pd.read_csv("values.csv")) == 200 and (tmp_path / "mi.png").stat().st_size
    assert "an input" in cli("probe", "x=a.csv", "-o", "a.csv").err


def test_functional_name_collision_is_rejected(cli, tmp_path):
    ideal_curves, ideal_labels = make_near_ideal_curves()
    np.savez("set.npz", positions=ideal_curves, knot=ideal_labels)
    for file in ("a.py", "b.py"):
        (tmp_path / file).write_text("def size(curve):\n    return 1\n\nwrithe = size\n")
    both = "--functional", "a.py:size", "--functional", "b.py:size"
    assert "the same name" in cli("probe", "set.npz", *both).err
    assert "built-in functional" in cli("probe", "set.npz", "--functional", "a.py:writhe").err


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"knot": ["0_1"] * 200}, "needs two classes"),
        ({"knot": ["0_1"] * 3}, "`knot` has shape (3,)"),
        ({"positions": np.full((200, 9, 3), np.nan)}, "set.npz: curve 0 has a NaN"),
        ({"positions": np.zeros((200, 27))}, "shape (curves, beads, 3)"),
        ({"part": ["dev"] * 200}, "unknown part 'dev'"),
        ({"knot": np.array([None] * 200)}, "plain text"),
        ({"format_version": 99, "settings": "{}"}, "upgrade simkit"),
    ],
)
def test_invalid_file_gives_one_line_error(cli, arrays, message):
    ideal_curves, ideal_labels = make_near_ideal_curves()
    np.savez("set.npz", **{"positions": ideal_curves, "knot": ideal_labels} | arrays)
    result = cli("probe", "set.npz")
    assert result.code == 1 and message in result.err and result.err.count("\n") == 1
