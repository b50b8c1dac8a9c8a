"""Logarithmic and explicit schedules in runs, campaigns and both plug-ins."""

import numpy as np
import pytest

import simkit
from helpers.plugins import DECK, create_simulation, list_steps, open_user_lammps
from helpers.simulation import assert_run_complete, make_pair_config
from simkit.recording.schedule import ObserverSchedule
from simkit.storage.campaign_directory import list_observed_steps

BLOCKS = {"every": 200, "per_decade": 1}
BLOCK_STEPS = [0, 1, 10, 100, 200, 201, 210, 300, 400]
REQUESTS = {"shape": BLOCKS, "thermo": [1, 7, 8, 333]}


def test_default_trajectory_has_most_frequent_schedule():
    schedule = ObserverSchedule({"knots": 100, "shape": BLOCKS, "size": (len, (3, 9)), "thermo": 1})
    assert schedule.steps["trajectory"] == schedule.steps["shape"]
    assert schedule.plain["size"] == {"steps": [3, 9], "function": "len"}
    assert schedule.get_due_observers(9) == ["size", "thermo"]


def test_run_follows_schedules_from_start_of_production(engine, tmp_path):
    config = make_pair_config(engine, production=200, observe=REQUESTS)
    simkit.run(config, tmp_path)
    run = simkit.run(make_pair_config(engine, observe=REQUESTS), tmp_path, extend=True)
    expected = [100 + step for step in BLOCK_STEPS]
    assert_run_complete(tmp_path, expected)
    assert list_observed_steps(run.config, "shape", 500) == expected
    assert list_steps(tmp_path, "thermo") == [[101, 107, 108, 433]]


@pytest.mark.parametrize("callback_fix", ["python/invoke", "external"])
def test_attachment_follows_schedules(needs_lammps, callback_fix, tmp_path):
    with open_user_lammps(callback_fix) as lmp, simkit.attach(lmp, tmp_path, **REQUESTS):
        lmp.commands_string("run 205\nrun 195 pre no\nreset_timestep 0\nrun 9")
        first = int(lmp.has_style("fix", "python/invoke"))
    assert list_steps(tmp_path) == [BLOCK_STEPS[first:], [0, 1][first:]]
    assert list_steps(tmp_path, "thermo") == [[1, 7, 8, 333], [1, 7, 8]]
    assert np.isfinite(simkit.RunFolder(tmp_path).table("thermo")["pressure"]).all()


def test_reporter_follows_schedules(tmp_path):
    simulation = create_simulation()
    with simkit.Reporter(tmp_path / "a", **REQUESTS) as first:
        with simkit.Reporter(tmp_path / "b", shape=[5]) as second:
            simulation.reporters = [first, second]
            simulation.step(400)
        assert list_steps(tmp_path / "b") == [[5]]
    assert_run_complete(tmp_path / "a", BLOCK_STEPS[1:])
    assert list_steps(tmp_path / "a", "thermo") == [[1, 7, 8, 333]]


def test_displacements_from_logarithmic_blocks_match_direct_average(needs_lammps, tmp_path):
    blocks = {"every": 100, "per_decade": 1}
    config = make_pair_config("lammps", 2000, observe={"shape": blocks, "threading": blocks})
    shape = simkit.run(config, tmp_path).table("shape")
    history = simkit.recorded_history(tmp_path)
    g3 = simkit.threading_dynamics(history, remove_drift=False)["g3"]
    centres = shape[["x", "y", "z"]].to_numpy().reshape(-1, 2, 3)
    steps = shape["step"].to_numpy()[::2]
    for lag in (1, 10):
        later, earlier = np.nonzero(np.subtract.outer(steps, steps) == lag)
        expected = ((centres[later] - centres[earlier]) ** 2).sum(axis=2).mean()
        row = g3[
            np.isclose(g3["lag"], lag * simkit.RunFolder(tmp_path).config["model"]["timestep"])
        ]
        assert row["g3"].tolist() == pytest.approx([expected])


def test_tilted_box_is_recorded_with_observations(needs_lammps, tmp_path):
    commands = DECK + "change_box all triclinic\nfix 3 all deform 1 xy erate 0.01"
    with open_user_lammps("external", commands) as lmp, simkit.attach(lmp, tmp_path, shape=10):
        lmp.command("run 30")
    assert list_steps(tmp_path, "tilted_box") == [[10, 20, 30]]
