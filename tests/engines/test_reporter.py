"""The OpenMM plug-in."""

import io

import numpy as np
import openmm as mm
import pytest
from openmm import app

from helpers.plugins import create_simulation, list_steps
from helpers.simulation import assert_run_complete
from simkit import GuardError, Reporter, RunFolder, RunStopped, SimkitError, SimkitWarning
from simkit.engines.openmm_system import KELVIN_PER_EPSILON


def run_observed(simulation, path, steps, **keywords):
    with Reporter(path, **keywords) as reporter:
        simulation.reporters = [reporter]
        simulation.step(steps)
    simulation.reporters = []


def separate_rings(simulation):
    positions = simulation.context.getState(positions=True).getPositions(asNumpy=True)._value
    positions[:24, 1] += 15
    simulation.context.setPositions(positions)


def test_observing_preserves_trajectory(tmp_path):
    unobserved = create_simulation()
    unobserved.step(300)
    expected = unobserved.context.getState(positions=True, energy=True)
    observed = create_simulation()
    observed.reporters.append(reporter := Reporter(tmp_path, shape=100, linking=150, thermo=60))
    assert reporter.describeNextReport(observed) == reporter.describeNextReport(observed)
    observed.step(300)
    assert_run_complete(tmp_path, [100, 200, 300])
    run = RunFolder(tmp_path)
    assert np.array_equal(run.frames[-1].positions, expected.getPositions(asNumpy=True)._value)
    assert run.table("linking")["step"].tolist() == [150, 300]
    energy = run.table("thermo")["potential_energy"].iloc[-1]
    assert 48 * energy == pytest.approx(expected.getPotentialEnergy()._value)
    reporter.close()
    assert run.status["state"] == "finished"


def test_temperature_counts_constraints_and_virtual_sites(tmp_path):
    system, angles = mm.System(), 2 * np.pi * np.arange(30) / 30
    for bead in range(30):
        system.addParticle(1.0)
        system.addConstraint(bead, (bead + 1) % 30, 1.0)
    for bead in range(10):
        system.setVirtualSite(system.addParticle(0), mm.TwoParticleAverageSite(bead, 20, 0.5, 0.5))
    system.addForce(mm.CMMotionRemover())
    integrator = mm.LangevinMiddleIntegrator(KELVIN_PER_EPSILON, 5, 0.005)
    platform = mm.Platform.getPlatformByName("Reference")
    simulation = app.Simulation(app.Topology(), system, integrator, platform)
    ring = np.c_[np.cos(angles), np.sin(angles), 0 * angles] / (2 * np.sin(np.pi / 30))
    simulation.context.setPositions(np.r_[ring, ring[:10]])
    with Reporter(tmp_path, thermo=50) as reporter:
        log = io.StringIO()
        simulation.reporters = [reporter, app.StateDataReporter(log, 50, temperature=True)]
        simulation.step(200)
    expected = np.loadtxt(io.StringIO(log.getvalue())) / KELVIN_PER_EPSILON
    np.testing.assert_allclose(RunFolder(tmp_path).table("thermo")["temperature"], expected)


def test_later_script_continues_directory(tmp_path):
    simulation = create_simulation()
    run_observed(simulation, tmp_path, 20, beads=24, shape=10)
    run_observed(simulation, tmp_path, 20, shape=10)
    assert_run_complete(tmp_path, [10, 20, 30, 40])
    simulation.step(25)
    with pytest.warns(SimkitWarning, match="from step 50 to step 65 are missing"):
        run_observed(simulation, tmp_path, 5, shape=10)
    assert RunFolder(tmp_path).record["gaps"] == [{"segment": 0, "first_step": 41, "last_step": 65}]
    simulation.currentStep = 0
    run_observed(simulation, tmp_path, 10, shape=10)
    assert list_steps(tmp_path) == [[10, 20, 30, 40, 70], [10]]


def test_deleting_simulation_closes_directory(tmp_path):
    simulation = create_simulation()
    simulation.reporters.append(Reporter(tmp_path, shape=10))
    simulation.step(20)
    del simulation
    assert RunFolder(tmp_path).status["state"] == "finished"
    assert_run_complete(tmp_path, [10, 20])


@pytest.mark.parametrize(
    ("error", "expected_state"),
    [(SystemExit(0), "finished"), (SystemExit(1), "failed"), (ValueError("NaN"), "failed")],
)
def test_close_in_finally_block_records_exception(tmp_path, error, expected_state):
    reporter = Reporter(tmp_path, shape=10)
    with pytest.raises(type(error)):
        try:
            raise error
        finally:
            reporter.close()
    assert RunFolder(tmp_path).status["state"] == expected_state


def test_reset_of_step_counter_starts_segment(tmp_path):
    simulation = create_simulation()
    with Reporter(tmp_path, shape=50) as reporter:
        simulation.reporters.append(reporter)
        for first_step, steps in ((0, 50), (0, 120), (1000, 50)):
            simulation.currentStep = first_step
            simulation.step(steps)
    assert list_steps(tmp_path) == [[50], [50, 100], [1050]]


@pytest.mark.parametrize("trajectory", [0, 100])
@pytest.mark.parametrize("restart_step", [30, 500, 550])
def test_restart_from_older_checkpoint_supersedes_rows(tmp_path, restart_step, trajectory):
    simulation = create_simulation()
    with Reporter(tmp_path, shape=100, trajectory=trajectory) as reporter:
        simulation.reporters.append(reporter)
        simulation.step(restart_step)
        checkpoint = simulation.context.createCheckpoint()
        simulation.step(750 - restart_step)
    restarted = create_simulation(seed=2)
    restarted.context.loadCheckpoint(checkpoint)
    with pytest.warns(SimkitWarning, match="moved to"):
        run_observed(restarted, tmp_path, 1000 - restart_step, shape=100, trajectory=trajectory)
    assert list_steps(tmp_path) == [list(range(100, 1001, 100))]


def test_same_start_replaces_only_unfinished_run(tmp_path):
    with pytest.raises(SimkitError, match="division by zero"):
        run_observed(
            create_simulation(), tmp_path, 50, shape=10, on_rows=lambda f, _: 0 / (f.step - 30)
        )
    with pytest.warns(SimkitWarning, match="from step 0"):
        run_observed(create_simulation(), tmp_path, 40, shape=10)
    with pytest.raises(SimkitError, match="already holds steps up to 40 of a finished"):
        run_observed(create_simulation(seed=2), tmp_path, 40, shape=10)
    assert_run_complete(tmp_path, [10, 20, 30, 40])
    assert RunFolder(tmp_path).status["state"] == "finished"


def test_guard_reference_is_state_at_first_step(tmp_path):
    simulation = create_simulation()
    with Reporter(tmp_path, shape=10) as reporter:
        simulation.reporters.append(reporter)
        simulation.step(1)
        separate_rings(simulation)
        with pytest.raises(GuardError, match="at step 10, the linking number"):
            simulation.step(20)


def test_later_script_keeps_guard_reference(tmp_path):
    run_observed(simulation := create_simulation(), tmp_path, 20, shape=10)
    separate_rings(simulation)
    with pytest.raises(GuardError, match="at step 30, the linking number"):
        run_observed(simulation, tmp_path, 20, shape=10)
    assert_run_complete(tmp_path, [10, 20])


@pytest.mark.parametrize("select", ["index 24:47", "resname TWO and name B"])
def test_select_limits_observed_particles(tmp_path, select):
    simulation = create_simulation()
    for name in ("ONE", "TWO"):
        residue = simulation.topology.addResidue(name, simulation.topology.addChain())
        for _ in range(24):
            simulation.topology.addAtom("B", None, residue)
    run_observed(simulation, tmp_path, 10, shape=10, select=select)
    positions = simulation.context.getState(positions=True).getPositions(asNumpy=True)._value
    assert np.array_equal(RunFolder(tmp_path).last_frame.positions, positions[24:])


def test_on_rows_stops_simulation_and_saves_frame(tmp_path):
    simulation = create_simulation()
    with pytest.raises(RunStopped):
        run_observed(
            simulation, tmp_path, 100, shape=10, trajectory=20, on_rows=lambda f, _: f.step == 30
        )
    assert simulation.currentStep == 30
    assert [frame.step for frame in RunFolder(tmp_path).frames] == [20, 30]
    assert RunFolder(tmp_path).status["state"] == "stopped"


def test_keyboard_interrupt_completes_current_frame(tmp_path, send_sigint):
    def interrupt_at_step_20(frame):
        if frame.step == 20:
            send_sigint()
        return 0

    simulation = create_simulation()
    with Reporter(tmp_path, shape=10, custom=(interrupt_at_step_20, 10)) as reporter:
        simulation.reporters.append(reporter)
        with pytest.raises(KeyboardInterrupt):
            simulation.step(100)
        simulation.step(10)
    assert_run_complete(tmp_path, [10, 20, 30])


@pytest.mark.parametrize("uses_forcekit", [True, False])
def test_polychrom_events_are_recorded(tmp_path, uses_forcekit):
    simulation = create_simulation()

    def read_values(block):
        state = simulation.context.getState(positions=True)
        positions = np.round(state.getPositions(asNumpy=True)._value / 0.04) * 0.04
        energies = {"kineticEnergy": 1.5, "potentialEnergy": 20.0}
        return {"pos": positions.astype(np.float32), "time": block + 1, "block": block} | energies

    forces = {force.getName(): force.__getstate__() for force in simulation.system.getForces()}
    with Reporter(tmp_path, linking=2, thermo=1) as reporter:
        for _ in range(2):  # Scripts pass one reporter to consecutive simulations.
            reporter.report("initArgs", {"N": 48, "PBCbox": [40, 40, 40], "temperature": 300})
            reporter.report("starting_conformation", read_values(0))
            if uses_forcekit:
                chains = np.array([[0, 24, 1], [24, 48, 1]])
                reporter.report("forcekit_polymer_chains", {"chains": chains})
            reporter.report("applied_forces", forces)
            for block in range(3):
                simulation.step(10)
                reporter.report("data", read_values(block))
            reporter.dump_data()
    assert list_steps(tmp_path, "linking") == [[2, 4, 6]]
    thermo = RunFolder(tmp_path).table("thermo")
    assert thermo["time"].tolist() == [1, 2, 3, 4, 5, 6]
    np.testing.assert_allclose(thermo["temperature"], 300 / KELVIN_PER_EPSILON)
