import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import simkit
from helpers.ring_shapes import make_rotation
from helpers.trajectory_files import (
    assert_same_chains,
    format_rows,
    make_circle,
    make_rod,
    make_wavy_ring,
    write_text_file,
)
from simkit import SimkitError, SimkitWarning

pytestmark = pytest.mark.filterwarnings("ignore:::MDAnalysis", "error::simkit.SimkitWarning")

A, B = make_wavy_ring(1).round(6), make_wavy_ring(2, centre=(9, 2, 3)).round(6)
CSV, TABLE = format_rows(A, ","), pd.DataFrame(A, columns=list("xyz"))


def format_numbered_rows(points, start=0):
    return format_rows([k, *point] for k, point in enumerate(points, start))


ONE_RING = {
    "plain": CSV,
    "typeset minus": format_rows(A).replace("-", "−"),
    "spaces": format_rows(A, "   "),
    "tabs": format_rows(A, "\t"),
    "windows": "\ufeff" + ("X,Y,Z\n" + CSV).replace("\n", "\r\n"),
    "old mac": CSV.replace("\n", "\r"),
    "semicolons": "x;y;z\n" + format_rows(A, ";"),
    "decimal commas": "x;y;z\n" + format_rows(A, ";").replace(".", ","),
    "spaced decimal commas": format_rows(A, " ").replace(".", ","),
    "title": "Ring 1 of 2, relaxed\n\nx,y,z\n" + CSV,
    "comments": "# made by hand\n# z y x\n" + format_rows(A[:, ::-1]) + "# the end\n",
    "many comments": "# a # b \r\n" * 60 + CSV,
    "stray blank lines": "\n"
    + format_rows(A[:11], ",")
    + ",,\n\n"
    + format_rows(A[11:], ",")
    + "\n\n",
    "double spaced": CSV.replace("\n", "\n\n"),
    "trailing commas": CSV.replace("\n", ",\n"),
    "quoted": TABLE.to_csv(index=False, quoting=1),
    "pandas": TABLE.to_csv(),
    "pandas, unnamed": pd.DataFrame(A).to_csv(),
    "pandas, unnamed, no index": pd.DataFrame(A).to_csv(index=False),
    "other columns": TABLE.assign(mass=1.0)[["z", "mass", "x", "y"]].to_csv(index=False),
    "units": "Z (nm),X (nm),Y (nm)\n" + format_rows(A[:, [2, 0, 1]], ","),
    "index": format_numbered_rows(A, 1),
    "index saved by numpy": format_rows(np.c_[range(30), A]),
    "parameter": "t x y z\n" + format_numbered_rows(A),
    "elements": format_rows(["C", *point] for point in A),
    "count line and repeated end": "31\n" + format_rows([*A, A[0]]),
    "no last line break": CSV.rstrip(),
}
TWO_RINGS = {
    "blank line": format_rows(A) + "\n" + format_rows(B),
    "count lines": f"30\n{format_rows(A)}30\n{format_rows(B)}",
    "restarting index": format_numbered_rows(A) + format_numbered_rows(B),
    "ring numbers": format_rows([k, *point] for k, ring in enumerate([A, B], 1) for point in ring),
    "ring column": "x y z Ring_ID\n"
    + format_rows([*p, k] for k, r in enumerate([A, B]) for p in r),
    "molid": "molid x y z\n" + format_rows([k, *p] for k, r in enumerate([A, B]) for p in r),
    "joined files": f"x,y,z\n{CSV}x,y,z\n{format_rows(B, ',')}",
    "vect": f"VECT\n2 60 1 # counts\n-30 -30\n1 0\n{format_rows(A)}{format_rows(B)}1 0 0 1\n",
}
INVALID_TEXTS = {
    "line 3 has 'nan'": format_rows(A[:2]) + "1 nan 3\n" + format_rows(A[2:]),
    "line 1 has '2.o'": "1.5 2.o 3.5\n" + format_rows(A),
    "line 31 has 2 fields": CSV + "1.0,2.0\n",
    "line 31 has 1 fields": CSV + "total\n",
    "line 1 has '#DIV/0!'": "#DIV/0!,1.5,2.5\n" + CSV,
    "line 1 has '1.5-'": "1.5-,2.5-,3\n" + CSV,
    "does not name x, y and z": "bead x y\n" + format_numbered_rows(A[:, :2]),
    "header or the point": "0,1,2\n0,1,3\n0,2,3\n0,2,2\n",
    "has 2 points": format_rows(A[:2]),
    "no line holds": format_rows(A[:, :2]),
    "unclear which": format_rows(np.c_[A, A[:, 0]]),
    "claims 99999999999999 points": "99999999999999\n" + format_rows(A),
    "beads=30": format_rows(A) + format_rows(B),
    "2 rings, the first of 30": format_rows(A) + format_rows(B[:29]),
    "out of order at line 3": "Particle Identifier,Position.X,Position.Y,Position.Z\n"
    + format_rows(([k, *A[k]] for k in (1, 0, *range(2, 30))), ","),
    "index column is out of order": "bead x y z\n"
    + "".join(format_numbered_rows(A).splitlines(True)[::-1]),
    "unclear whether the blank": "0 0 0\n1 0 0\n1 1 0\n\n1 1 1\n0 1 1\n0 0 1\n",
    "UTF-8": CSV.encode("utf-16"),
    "VECT header claims": f"VECT\n1 30 0\n-30\n0\n{format_rows(A[:20])}",
    "empty": "\n",
}


@pytest.mark.parametrize("form", ONE_RING)
def test_reads_one_ring_in_every_layout(tmp_path, form):
    (frame,) = simkit.load(write_text_file(tmp_path / "ring.csv", ONE_RING[form]))
    np.testing.assert_array_equal(frame.rings, [A])


@pytest.mark.parametrize("form", TWO_RINGS)
def test_reads_two_rings_in_every_layout(tmp_path, form):
    (frame,) = simkit.load(write_text_file(tmp_path / "rings.txt", TWO_RINGS[form]))
    np.testing.assert_array_equal(frame.rings, [A, B])


@pytest.mark.parametrize("cause", INVALID_TEXTS)
def test_rejects_invalid_or_ambiguous_text(tmp_path, cause):
    with pytest.raises(SimkitError, match=cause):
        simkit.load(write_text_file(tmp_path / "ring.txt", INVALID_TEXTS[cause]))


def test_step_column_separates_frames(tmp_path):
    rows = [[s, k, *(p + s)] for s in (0, 50) for k, ring in ((7, A), (3, B)) for p in ring]
    frames = simkit.load(
        write_text_file(tmp_path / "t.csv", "step,mol,x,y,z\n" + format_rows(rows, ","))
    )
    assert [(f.step, f.ids.tolist()) for f in frames] == [(0, [7, 3]), (50, [7, 3])]
    assert_same_chains(frames[1].rings, [A + 50, B + 50])


def test_open_curve_closes_only_with_repeated_first_point(tmp_path):
    with pytest.warns(SimkitWarning, match=r"1 of 2 curves .* linear"):
        (frame,) = simkit.load(
            write_text_file(tmp_path / "a.txt", format_rows(make_rod(30)) + format_rows(A)),
            beads=30,
        )
    assert (frame.ids.tolist(), frame.linear_ids.tolist()) == ([2], [1])
    (frame,) = simkit.load(write_text_file(tmp_path / "b.txt", format_rows([*A[:15], A[0]])))
    np.testing.assert_array_equal(frame.rings, [A[:15]])


def test_reads_ids_and_steps_in_float_notation(tmp_path):
    rows = [[f, 50 * f, k, *p] for f in (1, 2) for k, ring in ((7, A), (3, B)) for p in ring]
    np.savetxt(tmp_path / "t.txt", rows, header="frame step ring x y z")
    frames = simkit.load(tmp_path / "t.txt")
    assert [(f.step, f.ids.tolist()) for f in frames] == [(50, [7, 3]), (100, [7, 3])]


def test_shared_t_column_separates_frames(tmp_path):
    text = "t x y z\n" + format_rows([t, *point] for t in (0, 0.5) for point in A + t)
    frames = simkit.load(write_text_file(tmp_path / "t.txt", text))
    np.testing.assert_array_equal([frame.rings for frame in frames], [[A], [A + 0.5]])


LONG = make_wavy_ring(3, 80, (15, 15, 15))


@pytest.mark.parametrize(
    "points",
    [LONG % 25, np.random.default_rng(0).permutation(LONG), np.r_[[[80, 1, 0]], LONG]],
    ids=["wrapped", "shuffled", "a title of three numbers"],
)
def test_warns_of_points_that_form_no_chain(tmp_path, points):
    with pytest.warns(SimkitWarning) as record:
        simkit.load(write_text_file(tmp_path / "a.txt", format_rows(points)))
    assert any("too uneven" in str(warning.message) for warning in record)


def make_rings_from_one_point(sizes):
    rings = [make_circle(size, size / 6) @ make_rotation(k) for k, size in enumerate(sizes)]
    return np.concatenate([ring - ring[0] for ring in rings])


@pytest.mark.parametrize("name", ["rings.csv", "rings.npy"])
def test_rejects_concatenated_rings_with_shared_first_point(tmp_path, name):
    write = np.save if name.endswith(".npy") else np.savetxt
    write(path := tmp_path / name, make_rings_from_one_point([30] * 4))
    with pytest.raises(SimkitError, match="4 rings of 30; pass `beads=30`"):
        simkit.load(path)[0]
    assert simkit.load(path, beads=30)[0].ring_count == 4
    write(path, make_rings_from_one_point([30, 41]))
    with pytest.warns(SimkitWarning, match="first point after 30 of its 71"):
        simkit.load(path)[0]


def test_reads_topoly_curves_that_repeat_first_line(tmp_path):
    closed = [format_numbered_rows(ring, 1) + format_numbered_rows(ring[:1], 1) for ring in (A, B)]
    for text, expected in [
        (closed[0], [A]),
        ("".join(closed), [A, B]),
        ("X\n".join(closed), [A, B]),
    ]:
        (frame,) = simkit.load(write_text_file(tmp_path / "a.xyz", text))
        np.testing.assert_array_equal(frame.rings, expected)


@pytest.mark.parametrize("delimiter", [" ", ",", "\t", ";"])
def test_reads_flat_rows(tmp_path, delimiter):
    path = write_text_file(tmp_path / "a.txt", format_rows([A.ravel()], delimiter))
    np.testing.assert_array_equal(simkit.load(path)[0].rings, [A])
    for rows in ([np.r_[A, B].ravel()], [A.ravel(), B.ravel()]):
        write_text_file(path, format_rows(rows, delimiter))
        np.testing.assert_array_equal(simkit.load(path, beads=30)[0].rings, [A, B])
    with pytest.raises(SimkitError, match="all x, then all y"):
        simkit.load(write_text_file(path, format_rows([A.T.ravel()], delimiter)))


@pytest.mark.parametrize("missing_count", [1, 3, 10])
def test_gap_does_not_close_open_curve(tmp_path, missing_count):
    points = np.delete(make_circle(60, 36.0)[:58], range(20, 20 + missing_count), axis=0)
    with pytest.warns(SimkitWarning) as caught_warnings:
        (frame,) = simkit.load(write_text_file(tmp_path / "a.xyz", format_rows(points)))
    assert (frame.ring_count, "linear" in str(caught_warnings[0].message)) == (0, True)


@given(
    arrays(float, (12, 3), elements=st.floats(-0.2, 0.2)),
    st.sampled_from([",", ";", "\t", " ", "|", "  ", ", "]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "My ring 7\n", "# 1 2 3\n", "\ufeff"]),
    st.none() | st.permutations(range(3)),
    st.sampled_from([str, str.upper]),
)
def test_round_trip_for_any_text_layout(
    tmp_path_factory, noise, delimiter, line_end, title, order, change_case
):
    ring = make_circle(12, 4.0) + noise
    rows = ring if order is None else [["xyz"[k] for k in order], *ring[:, order]]
    text = change_case(title + format_rows(rows, delimiter)).replace("\n", line_end)
    (frame,) = simkit.load(write_text_file(tmp_path_factory.getbasetemp() / "any.csv", text))
    np.testing.assert_array_equal(frame.rings, [ring])


def test_gap_does_not_close_chain_of_uneven_steps(tmp_path):
    points = make_circle(60, 9.5) + np.random.default_rng(0).normal(0, 0.2, (60, 3))
    text = format_rows(np.delete(points[:-6], range(10, 16), axis=0))
    with pytest.warns(SimkitWarning, match="ends far apart|too uneven"):
        assert simkit.load(write_text_file(tmp_path / "a.txt", text))[0].ring_count == 0


def test_names_unknown_format_with_unclear_columns(tmp_path):
    with pytest.raises(SimkitError, match=r"does not read the format \.pdb1"):
        simkit.load(write_text_file(tmp_path / "a.pdb1", 3 * "1 1 1 0.5 0.5 0.5\n"))
