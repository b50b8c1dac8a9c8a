import numpy as np
import pytest

import simkit
from simkit.lattice.knots import sample_lattice_knot


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--knot", "3_1", "--beads", 5], "too few for 3_1"),
        (["--knot", "10_1", "--beads", 8], "too few for 10_1"),
        (["--knot", "3_7"], "no knot"),
        (["--knot", "3_1", "--knot", "3_1"], "twice"),
        (["--chirality", "up"], "chirality"),
        (["--samples", 0], "at least 1"),
        (["--seed", -1], "seed"),
        (["--beads", 5000], "limit"),
        (["--edges", 50], "edges"),
        (["--bias", "twist"], "one of writhe"),
        (["--bias", "rg=3:1"], "range"),
        (["--bias", "rg=1-3"], "LOW:HIGH"),
        (["--bias", "rg=1:3:0"], "bins"),
        (["--bias", "rg", "--unbiased"], "exclude"),
        (["--bias", "absent.py:f=0:1"], "cannot load"),
        (["--plot", "plot.doc"], "must end in"),
    ],
)
def test_invalid_arguments_fail_without_output(cli, tmp_path, arguments, cause):
    result = cli("geoknot", *arguments, "-o", tmp_path / "set.npz")
    assert result.code == 1
    assert cause in result.err.splitlines()[-1]
    assert not list(tmp_path.iterdir())


def test_command_writes_set_plot_and_csv(cli, tmp_path):
    np.savetxt(start := tmp_path / "start.txt", sample_lattice_knot("4_1", "+", 40))
    output, plot, directory = tmp_path / "set.npz", tmp_path / "set.png", tmp_path / "csv"
    arguments = ["--knot", "0_1", "--start", start, "--beads", 30, "--samples", 5]
    result = cli("geoknot", *arguments, "-o", output, "--plot", plot, "--csv", directory)
    assert result.code == 0, result.err
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "csv",
        "set.npz",
        "set.png",
        "start.txt",
    ]
    assert plot.read_bytes().startswith(b"\x89PNG")
    with np.load(output, allow_pickle=False) as file:
        arrays = dict(file)
    assert arrays["knot"].tolist() == ["0_1"] * 5 + ["4_1"] * 5
    exported = simkit.load(directory / "4_1.csv", beads=30)
    rings = [ring for frame in exported for ring in frame.rings]
    assert rings == pytest.approx(arrays["positions"][5:], abs=1e-7)


@pytest.mark.parametrize("start_name", ["set.npz", "csv/4_1.csv"])
def test_output_does_not_replace_start_polygon(cli, tmp_path, start_name):
    (directory := tmp_path / "csv").mkdir()
    polygon = sample_lattice_knot("4_1", "+", 40)
    np.savez(tmp_path / "set.npz", positions=polygon[None])
    np.savetxt(directory / "4_1.csv", polygon, delimiter=",")
    start, output = tmp_path / start_name, tmp_path / start_name.replace("csv/4_1.csv", "new.npz")
    contents = start.read_bytes()
    result = cli("geoknot", "--start", start, "-o", output, "--csv", directory)
    assert result.code == 1 and "it is an input" in result.err
    assert start.read_bytes() == contents and not (tmp_path / "new.npz").exists()
