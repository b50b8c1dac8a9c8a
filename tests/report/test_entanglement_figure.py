"""The figure of a primitive path, and the report's section on entanglements."""

import numpy as np

import simkit
from helpers.walks import make_hook, make_walk_frame


def test_figure_places_partner_at_its_image():
    first, second = make_hook(2)
    frame = simkit.Frame([], 30, linear=[first, second + np.array([30, 0, 0])])
    figure = simkit.draw_primitive_path(frame, simkit.find_primitive_paths(frame), 1)
    lines = {line.get_label(): np.transpose(line.get_data_3d()) for line in figure.axes[0].lines}
    np.testing.assert_array_equal(lines["chain 1"], first)
    np.testing.assert_allclose(lines["path of 2"], [second[0], (0, 0, 0), second[-1]], atol=0.01)


def test_report_of_linear_melt_has_entanglement_section(cli, tmp_path):
    simkit.write_data(file := tmp_path / "melt.data", make_walk_frame(0, 30, 40, 12))
    outcome = cli("report", file, "-o", tmp_path / "report.html")
    assert outcome.code == 0, outcome.err
    chains = simkit.find_primitive_paths(simkit.load(file)[0]).chains
    page = (tmp_path / "report.html").read_text()
    assert f"<td>path_length</td><td>{chains['path_length'].mean():.4g}</td>" in page
