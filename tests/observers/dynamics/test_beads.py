"""Tests of g1, g2, g3, Rouse modes and the diffusion coefficient against exact results."""

import numpy as np
import pandas as pd
import pytest

import simkit
from simkit.observers.dynamics import analyse_dynamics
from simkit.observers.dynamics.beads import BeadHistory, tabulate_bead_motion
from simkit.observers.dynamics.history import ChainSet
from simkit.observers.dynamics.motion import choose_reference_frame
from simkit.observers.dynamics.settings import DynamicsSettings

BEAD_COUNT = 12


def make_laplacian(closed):
    bonds = np.roll(np.eye(BEAD_COUNT), 1, axis=1) - np.eye(BEAD_COUNT)
    bonds = bonds if closed else bonds[:-1]
    return bonds.T @ bonds


def simulate_phantom_chains(times, chain_count, closed, seed=0):
    """Sample the Rouse model exactly, with b = 1 and a bead diffusion coefficient of 1."""
    rng, (rates, vectors) = np.random.default_rng(seed), np.linalg.eigh(3 * make_laplacian(closed))
    rates[0] = 1e-9
    modes = rng.normal(size=(chain_count, 3, BEAD_COUNT)) / np.sqrt(np.r_[1e-3, rates[1:]])
    frames = []
    for interval in np.diff(times, prepend=times[0]):
        deviation = np.sqrt(-np.expm1(-2 * rates * interval) / rates)
        modes = modes * np.exp(-rates * interval) + deviation * rng.normal(size=modes.shape)
        frames.append((modes @ vectors.T).transpose(0, 2, 1))
    return np.array(frames)


def write_dump(path, steps, frames, box=None):
    """Write frames of shape (frames, chains, beads, 3), wrapped into `box` if it is given."""
    columns, edge = ("xu yu zu", 500) if box is None else ("x y z", box)
    with path.open("w") as file:
        for step, frame in zip(steps, frames, strict=True):
            points = frame.reshape(-1, 3) if box is None else frame.reshape(-1, 3) % box
            file.write(f"ITEM: TIMESTEP\n{step}\nITEM: NUMBER OF ATOMS\n{len(points)}\n")
            file.write("ITEM: BOX BOUNDS pp pp pp\n" + f"0 {edge}\n" * 3)
            file.write(f"ITEM: ATOMS id {columns}\n")
            file.writelines(f"{k} {x} {y} {z}\n" for k, (x, y, z) in enumerate(points.tolist(), 1))
    return path


def assert_within_errors(values, errors, expected):
    assert (np.abs(values - expected) <= 4.5 * errors + 1e-9).all()


def get_result(tables, quantity):
    return tables["summary"].set_index("quantity").loc[quantity]


@pytest.mark.parametrize("closed", [True, False])
def test_phantom_chains_match_rouse_model(tmp_path, closed):
    frames = simulate_phantom_chains(0.05 * np.arange(2500), 32, closed)
    np.save(
        path := tmp_path / "chains.npy", frames[:, :, np.arange(BEAD_COUNT + closed) % BEAD_COUNT]
    )
    options = {"dt": 0.05, "remove_drift": False, "linear": not closed}
    tables = analyse_dynamics(path, threading=False, **options)

    msd = tables["msd"].query("lag < 40")
    rates = np.linalg.eigvalsh(3 * make_laplacian(closed))[1:]
    g2 = 6 / BEAD_COUNT * (-np.expm1(-np.outer(msd["lag"], rates)) / rates).sum(axis=1)
    g3 = 6 * msd["lag"] / BEAD_COUNT
    for name, expected in {"g1": g2 + g3, "g2": g2, "g3": g3}.items():
        assert_within_errors(msd[name], msd[f"{name}_error"], expected)
    assert (msd["g1_error"] <= 0.1 * msd["g1"]).all()

    modes = tables["rouse_modes"]
    assert modes["mode"].max() == (6 if closed else 11)
    squared_sines = np.sin(np.pi * modes["mode"] / BEAD_COUNT / (2 - closed)) ** 2
    amplitudes = 1 / (4 * (2 - closed) * BEAD_COUNT * squared_sines)
    assert_within_errors(modes["amplitude"], modes["error"], amplitudes)
    assert (modes["error"] < 0.04 * amplitudes).all()
    is_resolved = modes["status"] == "ok"
    assert is_resolved[:3].all() and modes["status"].iloc[-1] == "unresolved"
    times = modes[is_resolved][["relaxation_time", "relaxation_time_error"]].T.to_numpy()
    assert_within_errors(*times, 1 / (12 * squared_sines[is_resolved]))
    correlation = tables["rouse_correlation"].query("mode == 2 and lag < 3")
    expected = np.exp(-12 * squared_sines[1] * correlation["lag"])
    assert_within_errors(correlation["correlation"], correlation["error"], expected)

    diffusion = get_result(tables, "diffusion_coefficient")
    assert diffusion["status"] == "ok"
    assert diffusion["value"] == pytest.approx(1 / BEAD_COUNT, abs=3 * diffusion["error"])
    assert get_result(tables, "rouse_time")["value"] == modes["relaxation_time"][0]


def average_directly(steps, frames, lag):
    """Compute g1, g2 and g3 over every pair of frames `lag` apart, about the centre of mass."""
    frames = frames - frames.mean(axis=(1, 2), keepdims=True)
    moves = np.subtract(*frames[np.array(np.nonzero(np.subtract.outer(steps, steps) == lag))])
    centres = moves.mean(axis=2, keepdims=True)
    return [np.square(each).sum(axis=3).mean() for each in (moves, moves - centres, centres)]


@pytest.mark.parametrize("box", [None, 25])
def test_logarithmic_frames_equal_direct_average(tmp_path, box):
    steps = (32 * np.arange(8)[:, None] + [0, 1, 2, 4, 8, 16]).ravel()
    frames = simulate_phantom_chains(0.05 * steps, 5, True)
    path = write_dump(tmp_path / "rings.lammpstrj", steps, frames, box)
    msd = analyse_dynamics(path, threading=False, beads=BEAD_COUNT)["msd"].set_index("lag")
    for lag in (1, 2, 4, 8, 16, 32, 64, 128):
        expected = average_directly(steps, frames, lag)
        assert msd.loc[lag, ["g1", "g2", "g3"]].tolist() == pytest.approx(expected, rel=1e-5)


def test_components_across_flow_are_summed():
    positions = simulate_phantom_chains(np.arange(5), 4, True)
    frames = [simkit.Frame(rings) for rings in positions]
    chains = ChainSet(frames[0].ids, 4, np.full(4, BEAD_COUNT), DynamicsSettings())
    history = BeadHistory(np.arange(5), frames, chains, None)
    tables = dict(tabulate_bead_motion([history], choose_reference_frame(None, 4, False, "y")))
    expected = average_directly(np.arange(5), positions[..., ::2], 1)
    assert tables["msd"].loc[1, ["g1", "g2", "g3"]].tolist() == pytest.approx(expected, rel=1e-5)
    power = np.square(np.abs(np.fft.rfft(positions[..., ::2], axis=2, norm="forward")))
    np.testing.assert_allclose(
        tables["rouse_modes"]["amplitude"], power.sum(3).mean((0, 1))[1:], 1e-5
    )


def test_species_and_lengths_are_separated(tmp_path):
    frames = simulate_phantom_chains(0.01 * np.arange(6), 21, True)
    paths = [tmp_path / f"{index}.data" for index in range(6)]
    for path, chains in zip(paths, frames, strict=True):
        rings = [*chains[:10], *chains[10:18, ::2]]
        simkit.write_data(path, simkit.Frame(rings, 500, linear=chains[18:]))
    tables = analyse_dynamics(paths, threading=False, remove_drift=False, clock="frame")
    assert set(tables["rouse_modes"]["species"]) == {"ring N=12", "ring N=6", "linear"}
    squares = np.square(np.diff(frames, axis=0)).sum(axis=3)
    ring_g1 = (squares[:, :10].sum() + squares[:, 10:18, ::2].sum()) / (5 * (120 + 48))
    g1 = tables["msd"].query("lag == 1").set_index("species")["g1"]
    assert g1.to_dict() == pytest.approx({"ring": ring_g1, "linear": squares[:, 18:].mean()}, 1e-5)
    mode = np.fft.fft(frames[:, 10:18, ::2], axis=2)[:, :, 1] / 6
    amplitude = tables["rouse_modes"].query("species == 'ring N=6'")["amplitude"].iloc[0]
    assert amplitude == pytest.approx(np.square(np.abs(mode)).sum(axis=2).mean(), rel=1e-5)


def make_fractional_paths(exponent, rng):
    """Sample fractional Brownian paths with a mean square displacement of t^`exponent`."""
    t = np.arange(1.0, 401)
    covariance = t[:, None] ** exponent + t**exponent - np.abs(t[:, None] - t) ** exponent
    return np.linalg.cholesky(covariance / 2 + 1e-6 * np.eye(400)) @ rng.normal(size=(400, 120))


@pytest.mark.parametrize(
    ("exponent", "scale", "frame_count", "status"),
    [
        (1, 1, 400, "ok"),
        (1, 0.01, 400, "too_short"),
        (1, 1, 10, "not_reached"),
        (0.75, 1, 400, "not_diffusive"),
        (1.5, 1, 400, "not_diffusive"),
        (1, 0, 400, "not_diffusive"),
    ],
)
def test_diffusion_coefficient_needs_diffusive_motion(
    tmp_path, exponent, scale, frame_count, status
):
    centres = scale * make_fractional_paths(exponent, np.random.default_rng(0))[:frame_count]
    rings = simulate_phantom_chains([0], 40, True) + centres.reshape(-1, 40, 1, 3)
    np.save(path := tmp_path / "rings.npy", rings)
    options = {"threading": False, "bead_motion": False, "remove_drift": False, "beads": BEAD_COUNT}
    tables = analyse_dynamics(path, **options)
    result = get_result(tables, "diffusion_coefficient")
    assert (result["status"], "msd" in tables) == (status, False)
    expected = scale**2 / 2 if status in ("ok", "too_short") else np.nan
    assert result["value"] == pytest.approx(expected, rel=0.2, nan_ok=True)


def test_run_uses_saved_frames_between_recorded_steps(cli, tmp_path):
    config = {
        "system": {"kind": "pair", "beads": 20, "separation": 3},
        "stages": {"equilibration": 0, "production": 600},
        "observe": {"threading": 200, "shape": 200, "trajectory": 30},
    }
    run = simkit.run(config, tmp_path / "run", threads=1)
    outcome = cli("dynamics", run.path, "--discard", 1, "-o", tmp_path / "tables")
    assert outcome.code == 0, outcome.err
    saved = [frame for frame in run.frames if frame.step >= 200]
    steps, frames = [frame.step for frame in saved], np.array([frame.rings for frame in saved])
    row = pd.read_csv(tmp_path / "tables" / "msd.csv").iloc[2]
    assert row["lag"] == pytest.approx(60 * 0.005)
    expected = average_directly(steps, frames, 60)
    assert row[["g1", "g2", "g3"]].tolist() == pytest.approx(expected, rel=1e-4)
    assert {"msd", "rouse_modes"} <= {path.stem for path in (tmp_path / "tables").glob("*.pdf")}
