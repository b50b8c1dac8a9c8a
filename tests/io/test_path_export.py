"""Primitive paths in files for viewers."""

import numpy as np

import simkit
from helpers.walks import make_hook, make_polyline


def test_export_places_partner_at_its_image(cli, tmp_path):
    first, second = make_hook(2)
    chains = [first, second + np.array([30, 0, 0]), make_polyline((9, 9, 9), (9, 9, 12))]
    simkit.write_data(file := tmp_path / "hook.data", simkit.Frame([], 30, linear=chains))
    for options, node_count, kink_count in ((["--paths"], 8, 2), (["--chain", 1], 6, 1)):
        assert cli("export", file, "-o", tmp_path / "out", *options).code == 0
        text = (tmp_path / "out" / "paths.0.vtk").read_text()
        assert f"POINTS {node_count} " in text
        kinks = np.loadtxt(tmp_path / "out" / "kinks.0.xyz", skiprows=2, ndmin=2)
        assert len(kinks) == kink_count
    nodes = np.loadtxt(text.splitlines()[5:11])
    np.testing.assert_allclose(nodes[[1, 4]], kinks[[0, 0], :3], atol=0.01)
    assert kinks[0, 3:].tolist() == [1, 2]
    assert "no chain 7" in cli("export", file, "-o", tmp_path / "out", "--chain", 7).err
