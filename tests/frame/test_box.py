import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from simkit import Box, SimkitError

VECTORS = arrays(float, (5, 3), elements=st.floats(-1000, 1000))
LENGTHS = arrays(float, 3, elements=st.floats(0.5, 100))


@st.composite
def draw_box(draw):
    """Draw a triclinic box with tilts of up to half an edge, as LAMMPS allows."""
    tilts = np.tril(draw(arrays(float, (3, 3), elements=st.floats(-0.5, 0.5))), -1)
    origin = draw(arrays(float, 3, elements=st.floats(-50, 50)))
    return Box((np.eye(3) + tilts) * draw(LENGTHS), origin, draw(arrays(bool, 3)))


@given(draw_box(), VECTORS)
def test_compute_shifts_inverts_make_fractional(box, vectors):
    np.testing.assert_allclose(box.compute_shifts(box.make_fractional(vectors)), vectors, atol=1e-8)


@given(draw_box(), VECTORS)
def test_wrap_moves_positions_into_cell_and_returns_images(box, positions):
    wrapped, images = box.wrap(positions)
    np.testing.assert_allclose(wrapped + images @ box.vectors, positions, atol=1e-8)
    fractional = np.linalg.solve(box.vectors.T, (wrapped - box.origin).T).T
    assert (np.abs(fractional[:, box.periodic] - 0.5) <= 0.5 + 1e-8).all()
    assert not images[:, ~box.periodic].any()


@given(draw_box(), VECTORS, arrays(int, (5, 3), elements=st.integers(-9, 9)))
def test_minimum_image_recovers_short_displacements(box, directions, images):
    min_width = 1 / np.linalg.norm(np.linalg.inv(box.vectors), axis=0).max()
    expected = 0.49 * min_width * directions / max(np.linalg.norm(directions, axis=1).max(), 1)
    images = images * box.periodic
    displacements = expected + images @ box.vectors
    np.testing.assert_array_equal(box.get_images(displacements), images)
    np.testing.assert_allclose(box.apply_minimum_image(displacements), expected, atol=1e-8)


@given(LENGTHS, arrays(float, 3, elements=st.floats(65, 115)))
def test_lengths_and_angles_round_trip(lengths, angles):
    box = Box([*lengths, *angles])
    a, b, c = box.vectors / lengths[:, None]
    assert box.lengths == pytest.approx(lengths)
    assert np.degrees(np.arccos([b @ c, a @ c, a @ b])) == pytest.approx(angles)
    assert box.volume == pytest.approx(np.cross(a, b) @ c * lengths.prod())


@given(draw_box())
def test_repr_round_trip(box):
    copy = eval(repr(box))
    for name in ("vectors", "origin", "periodic"):
        np.testing.assert_array_equal(getattr(copy, name), getattr(box, name))


@pytest.mark.parametrize("cell", [0, [1, 2], [1, -2, 3], np.nan, np.ones((3, 3)), "big"])
def test_rejects_invalid_cell(cell):
    with pytest.raises(SimkitError, match="box"):
        Box(cell)
