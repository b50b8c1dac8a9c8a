import numpy as np
import pytest

from helpers.knot_datasets import make_near_ideal_curves
from simkit.errors import SimkitWarning
from simkit.frame import Frame
from simkit.ml.knots.dataset import read_labelled
from simkit.ml.knots.labelling import make_knot_dataset


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_frames(file, curves):
    return [(file, index, Frame([curve])) for index, curve in enumerate(curves)]


def test_split_uses_time_blocks_and_counts_independent_curves():
    ideal_curves, _ = make_near_ideal_curves()
    curves = ideal_curves + 5
    data = make_knot_dataset(
        make_frames("slow", curves[:20].repeat(5, axis=0)) + make_frames("b", curves[100:])
    )
    summary = data.summarize_parts().set_index("knot")
    assert summary[["train", "validation", "test"]].to_numpy().tolist() == [[80, 5, 15]] * 2
    assert summary["independent"]["0_1"] < 30 and summary["independent"]["3_1"] > 60
    assert data.table.groupby(["knot", data.table["frame"] // 5])["part"].nunique().max() == 1
    assert abs(data.positions.mean(axis=1)).max() < 1e-9
    data.save("set.npz")
    read = read_labelled(["set.npz"])
    np.testing.assert_array_equal(read.samples, data.positions)
    assert read.parts.tolist() == data.table["part"].tolist()


def test_independent_count_follows_autocorrelation():
    ideal_curves, _ = make_near_ideal_curves()
    # Each curve lasts four frames, so 1 + 2 Σ ρ is 4, and runs differ in length.
    runs = {"a": ideal_curves[:40], "b": ideal_curves[40:70], "c": ideal_curves[70:100]}
    frames = [one for file, run in runs.items() for one in make_frames(file, run.repeat(4, axis=0))]
    assert make_knot_dataset(frames).summarize_parts()["independent"].tolist() == [
        pytest.approx(85, abs=20)
    ]


def test_duplicate_file_is_dropped(cli):
    ideal_curves, _ = make_near_ideal_curves()
    for name in ("first.npy", "copy.npy"):
        np.save(name, ideal_curves[::4])
    result = cli("dataset", "--knots", "first.npy", "copy.npy", "first.*", "-o", "set.npz")
    assert result.out.startswith("50 curves") and "copy.npy repeats first.npy" in result.err


def test_knot_change_warns():
    ideal_curves, _ = make_near_ideal_curves()
    with pytest.warns(SimkitWarning, match="change their knot"):
        assert make_knot_dataset(make_frames("a", ideal_curves[99:101])).table["knot"].tolist() == [
            "0_1",
            "3_1",
        ]
