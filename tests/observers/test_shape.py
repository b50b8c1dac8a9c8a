import numpy as np

from helpers.trajectory_files import make_circle, make_rod
from simkit import Frame, ShapeObserver


def test_shapes_of_a_circle_and_a_rod():
    frame = Frame([make_circle(radius=3, centre=(1e6, 2, 3))], linear=[make_rod(5)])
    table = ShapeObserver().tables(frame)["shape"]
    assert table.pop("kind").tolist() == ["ring", "linear"]
    expected = [[1, 3, 0.25, 1e6, 2, 3, 24], [2, 0.9 * 2**0.5, 1, 0, 0, 1.8, 5]]
    np.testing.assert_allclose(table, expected, atol=1e-8)
