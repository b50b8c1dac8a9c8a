import gsd.hoomd
import numpy as np
import pytest

from helpers.histories import VELOCITY, format_frames, observe_dump
from helpers.trajectory_files import format_dump, make_circle, make_scripted_pair
from simkit import (
    Box,
    Frame,
    HistoryObserver,
    SimkitError,
    SimkitWarning,
    analyse,
    threading_dynamics,
)
from simkit.observers.dynamics import history

pytestmark = pytest.mark.filterwarnings("error::simkit.SimkitWarning")

TILTED = [[20, 0, 0], [-4, 21, 0], [3, 5, 22]]
COLUMNS = ["id mol x y z", "id mol xu yu zu", "id mol xs ys zs ix iy iz"]


@pytest.fixture(autouse=True)
def use_small_chunks(monkeypatch):
    monkeypatch.setattr(history, "_CHUNK_CHAINS", 10)


def list_events(tables):
    return tables["events"].query("passive == 1")[["birth", "lifetime"]].to_numpy().tolist()


def format_sheared_frames(columns, strain_step, frame_count=40):
    """Format a threaded pair, one period apart in y, that is carried along by a flipping box."""
    texts = []
    for k in range(frame_count):
        tilt = 20 * strain_step * k
        flat, upright = make_scripted_pair(True, np.array([0.7 * tilt, 14 + 0.05 * k, 0.2 * k]))
        cell = [[20, 0, 0], [(tilt + 10) % 20 - 10, 20, 0], [0, 0, 20]]
        texts.append(format_dump([flat, np.add(upright, [tilt, 20, 0])], columns, 100 * k, cell))
    return texts


@pytest.mark.parametrize("cell", [None, TILTED])
@pytest.mark.parametrize("columns", COLUMNS)
def test_threading_survives_boundary_crossings(tmp_path, columns, cell):
    tables = observe_dump(tmp_path, format_frames("...############....", columns, cell=cell))
    if columns == "id mol x y z":
        assert len(tables["threading"][["image_x", "image_y", "image_z"]].drop_duplicates()) > 1
    result = threading_dynamics(tables)
    assert list_events(result) == [[300, 1200]]
    assert result["series"]["mean_rg2"].tolist() == pytest.approx([(25 + 9) / 2] * 19)


@pytest.mark.parametrize(("columns", "speed"), list(zip(COLUMNS, (1, 8, 8), strict=True)))
def test_g3_of_steady_motion_in_both_reference_frames(tmp_path, columns, speed):
    # At speed 8, a move of 20 along x is a whole period, which only the file can tell.
    tables = observe_dump(tmp_path, format_frames("#" * 12, columns, speed * VELOCITY))
    result = threading_dynamics(tables, dt=0.01, remove_drift=False)
    assert list_events(result) == [[0, 11]]
    assert result["g3"]["lag"].tolist() == list(range(12))
    assert result["g3"]["samples"].tolist() == list(range(24, 0, -2))
    np.testing.assert_allclose(result["g3"]["g3"], 12.5 * (speed * np.arange(12)) ** 2, rtol=1e-6)
    assert threading_dynamics(tables)["g3"]["g3"].max() < 1e-9


def test_wrapped_frames_too_far_apart_are_rejected(tmp_path):
    with pytest.raises(SimkitError, match="too far apart"):
        threading_dynamics(observe_dump(tmp_path, format_frames("###", velocity=3 * VELOCITY)))


@pytest.mark.parametrize(("speed", "is_wrapped"), [(2, True), (2, False), (27, False)])
def test_source_that_does_not_say_whether_it_is_wrapped(speed, is_wrapped):
    frames = []
    for k in range(30):
        centres = np.array([[k * speed, 5, 5], [-k * speed, 5, 15]])
        rings = [make_circle(centre=each % 30 if is_wrapped else each) for each in centres]
        frames.append(Frame(rings, Box(30), step=k))
    g3 = threading_dynamics(analyse(frames, HistoryObserver()))["g3"]
    np.testing.assert_allclose(g3["g3"], (speed * g3["lag"]) ** 2, atol=1e-9)


@pytest.mark.parametrize("strain_step", [0.11, -0.07])
@pytest.mark.parametrize("columns", COLUMNS)
def test_box_flips_end_no_event_and_g3_excludes_the_flow(tmp_path, columns, strain_step):
    result = threading_dynamics(
        observe_dump(tmp_path, format_sheared_frames(columns, strain_step)), remove_drift=False
    )
    assert list_events(result) == [[0, 3900]]
    g3 = result["g3"]
    np.testing.assert_allclose(g3["g3"], (0.05**2 + 0.2**2) * (g3["lag"] / 100) ** 2, atol=1e-5)
    assert set(g3["components"]) == {"yz"}
    assert g3["g3_x"].isna().all()
    assert "sheared along x" in result.settings["points"][0]["displacements"]


def test_overflow_of_an_image_flag_under_shear_ends_no_event(tmp_path):
    tables = observe_dump(tmp_path, format_sheared_frames("id mol xu yu zu", 0.1, 10))
    tables["shape"].loc[tables["shape"].eval("ring == 2 and frame >= 3"), "x"] -= 1024 * 20
    tables["threading"].loc[tables["threading"]["frame"] >= 3, "image_x"] += 1024
    assert list_events(threading_dynamics(tables)) == [[0, 900]]


def test_large_strain_between_frames_gives_a_warning(tmp_path):
    with pytest.warns(SimkitWarning, match="tilt of the box changes by 0.40"):
        threading_dynamics(observe_dump(tmp_path, format_sheared_frames("id mol xu yu zu", 0.4, 4)))


@pytest.mark.parametrize("speed", [3, 10])
def test_gsd_with_images_and_bonds_in_frame_0_only(tmp_path, speed):
    beads = np.arange(48).reshape(2, 24)
    with gsd.hoomd.open(tmp_path / "t.gsd", "w") as file:
        for k in range(12):
            frame = gsd.hoomd.Frame()
            frame.configuration.step, frame.configuration.box = k, [30, 30, 30, 0, 0, 0]
            rings = [make_circle(centre=(sign * speed * k, 0, 3 * sign)) for sign in (1, -1)]
            frame.particles.N, frame.particles.position = 48, (np.vstack(rings) + 15) % 30 - 15
            if k == 0:
                frame.particles.image = np.tile([2, 0, 0], (48, 1))
                frame.bonds.N, frame.bonds.types = 48, ["A"]
                frame.bonds.group = np.c_[beads.ravel(), np.roll(beads, 1, axis=1).ravel()]
            file.append(frame)
    tables = analyse(tmp_path / "t.gsd", HistoryObserver())
    if speed > 30 / 4:
        with pytest.raises(SimkitError, match="too far apart"):
            threading_dynamics(tables)
    else:
        g3 = threading_dynamics(tables)["g3"]
        np.testing.assert_allclose(g3["g3"], (speed * g3["lag"]) ** 2, rtol=1e-5)
