"""G(t) against a direct autocorrelation of the same stresses, and the viscosity of known moduli."""

import threading

import numpy as np
import pandas as pd
import pytest

import simkit
from simkit.observers.averaging import estimate_mean
from simkit.observers.dynamics.stress import estimate_viscosity, tabulate_stress
from simkit.runs.campaign.plan import plan_campaign

TEMPERATURE, TIMESTEP = 1.5, 0.005


def make_config(stress, production=1600, **changes):
    return {
        "seed": 3,
        "system": {"kind": "solution", "rings": 5, "beads": 12, "density": 0.3},
        "model": {"temperature": TEMPERATURE, "timestep": TIMESTEP},
        "stages": {"compression": 2001, "equilibration": 100, "production": production},
        "observe": {"stress": stress, "trajectory": 400},
    } | changes


def compute_direct_modulus(run, lag, block_size=1):
    """Average ⟨σ'(0) : σ'(lag)⟩ / 10 of the traceless tensor, over means of `block_size` rows."""
    names = ["pxx", "pxy", "pxz", "pxy", "pyy", "pyz", "pxz", "pyz", "pzz"]
    tensors = run.table("stress")[names].to_numpy()
    tensors = tensors[: len(tensors) // block_size * block_size]
    tensors = tensors.reshape(-1, block_size, 3, 3).mean(axis=1)
    tensors -= np.trace(tensors, axis1=1, axis2=2)[:, None, None] * np.eye(3) / 3
    shift = lag // block_size
    products = (tensors[shift:] * tensors[: len(tensors) - shift]).sum(axis=(1, 2))
    return run.last_frame.box.volume / TEMPERATURE * products.mean() / 10


def get_modulus(run):
    table = dict(tabulate_stress([run]))["stress_relaxation"]
    return table.set_index((table["lag"] / TIMESTEP).round().astype(int))["modulus"]


def test_modulus_equals_direct_autocorrelation(needs_lammps, tmp_path):
    every_step = simkit.run(make_config(1), tmp_path / "a")
    run = simkit.run(make_config({"every": 4, "sample_every": 1}), tmp_path / "b")
    modulus = get_modulus(run)
    assert modulus.index[-1] == 96
    tolerance = 5e-3 * modulus[0]  # LAMMPS also has the sample of step 0, which has no row.
    for lag in range(16):
        assert modulus[lag] == pytest.approx(compute_direct_modulus(every_step, lag), abs=tolerance)
    for lag in modulus.index[modulus.index >= 32]:
        block_size = 2 ** (int(lag).bit_length() - 4)
        assert modulus[lag] == pytest.approx(compute_direct_modulus(every_step, lag, block_size))
    tensors = run.table("stress")[["pxx", "pxy"]].to_numpy()
    expected = every_step.table("stress")[["pxx", "pxy"]].to_numpy().reshape(-1, 4, 2).mean(axis=1)
    np.testing.assert_allclose(tensors, expected, atol=1e-12)


def test_correlator_continues_after_resume_within_interval(needs_lammps, tmp_path, cli):
    config, stop = make_config(20, 6400, guards={"every": 1000}), threading.Event()
    with pytest.raises(simkit.RunStopped):
        simkit.run(
            config, tmp_path / "run", stop=stop, progress=lambda s, _: s == 5000 and stop.set()
        )
    run = simkit.run(config, tmp_path / "run")
    assert len(run.table("stress")) == 6400 // 20 - 1
    samples = run.table("stress_correlation").groupby("lag_steps")["samples"].sum()[0]
    assert 3200 - 10 <= samples <= 3200 + 1
    result = cli("dynamics", run.path, "-o", tmp_path / "out", "--no-threading", "--no-bead-motion")
    assert "viscosity, all" in result.out
    table = pd.read_csv(tmp_path / "out" / "stress_relaxation.csv")
    assert table["lag"].iloc[-1] == pytest.approx(400 * TIMESTEP)
    assert table[["modulus", "error", "viscosity"]].notna().all(axis=None)
    assert (tmp_path / "out" / "stress_relaxation.pdf").exists()


@pytest.mark.parametrize(
    ("max_lag", "noise", "status"),
    [(3000, 1e-3, "ok"), (150, 1e-3, "not_reached"), (3000, 30, "not_reached")],
)
def test_viscosity_includes_slow_mode_or_is_not_reported(max_lag, noise, status):
    lags = np.append(0, np.geomspace(0.01, max_lag, 150))
    # A large, fast mode, and a slow one of kT per chain: the viscosity is 1 + 100.
    exact = 10 * 0.1 * -np.expm1(-lags / 0.1) + 100 * -np.expm1(-lags / 100)
    blocks = exact + noise * lags * np.random.default_rng(0).normal(size=(64, 1))
    result = estimate_viscosity(lags, estimate_mean([blocks], independent=True), 1.0)
    assert result.status == status
    assert result.value == pytest.approx(101 if status == "ok" else np.nan, rel=0.015, nan_ok=True)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (make_config(10, engine="openmm"), "needs the engine lammps"),
        (make_config({"every": 10, "sample_every": 3}), "divides every = 10"),
        (make_config([1, 5]), "plain interval"),
    ],
)
def test_invalid_stress_request_is_refused_before_writing(config, message, tmp_path):
    with pytest.raises(simkit.SimkitError, match=message):
        simkit.run(config, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_campaign_records_stress_without_frames_and_frames_option_limits_it(needs_lammps, tmp_path):
    config = make_config(10, sweep={"replicas": 1}, observe={"stress": 10, "trajectory": 0})
    (planned,) = plan_campaign(config).runs
    run = simkit.run(planned.config, tmp_path / "run")
    tables = simkit.analyse_dynamics(run.path)
    assert tables["summary"]["quantity"].tolist() == ["viscosity"]
    np.testing.assert_array_equal(tables["stress_relaxation"]["modulus"], get_modulus(run))
    for frames in (slice(79, None), slice(80)):
        half = simkit.analyse_dynamics(run.path, frames=frames)["stress_relaxation"]
        assert half["lag"].iloc[-1] == pytest.approx(48 * TIMESTEP)


def test_run_without_frames_gives_g3_from_recorded_shape(needs_lammps, tmp_path):
    run = simkit.run(make_config(0, observe={"shape": 400, "trajectory": 0}), tmp_path / "run")
    g3 = simkit.analyse_dynamics(run.path, remove_drift=False)["g3"]
    centres = run.table("shape")[["x", "y", "z"]].to_numpy().reshape(5, 5, 3)
    assert g3["lag"][1] == 400 * TIMESTEP
    assert g3["g3"][1] == pytest.approx(np.square(np.diff(centres, axis=0)).sum(axis=2).mean())
