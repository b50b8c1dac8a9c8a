"""Tests of the live view and the report for directories written by a plug-in."""

import warnings

import numpy as np
import openmm as mm
import pytest
from openmm import app

from simkit.engines.reporter import Reporter
from simkit.errors import SimkitWarning
from simkit.observers.analysis import FrameSelection
from simkit.observers.threading import ThreadingObserver
from simkit.report.history_page import build_history_page
from simkit.report.sections import ReportOptions
from simkit.runs import RunFolder
from simkit.systems import shapes

REPORTER_OPTIONS = {
    "uneven": {"threading": 50, "thermo": 7, "trajectory": 0},
    "frameless": {"shape": 20, "writhe": 40, "trajectory": 0},
    "renamed": {"custom": (ThreadingObserver(), 50)},
}


@pytest.fixture(scope="module")
def directories(tmp_path_factory):
    """Record one ring threading another, in steps 1,000 to 1,200 and 2,000 to 2,100."""
    root, system, ring = tmp_path_factory.mktemp("plugins"), mm.System(), shapes.make_circle(40)
    for _ in range(80):
        system.addParticle(1.0)
    integrator = mm.LangevinMiddleIntegrator(1, 1, 0.002)
    platform = mm.Platform.getPlatformByName("Reference")
    simulation = app.Simulation(app.Topology(), system, integrator, platform)
    simulation.context.setPositions(np.vstack([ring, ring[:, ::-1] + [0, 0, 4.5]]))
    # A second job leaves a gap in the segment, whereas a jump within one job would start another.
    for simulation.currentStep, steps in ((1000, 200), (2000, 100)):
        simulation.reporters = [
            Reporter(root / name, beads=40, threads=1, **options)
            for name, options in REPORTER_OPTIONS.items()
        ]
        with warnings.catch_warnings(action="ignore", category=SimkitWarning):
            simulation.step(steps)
        for reporter in simulation.reporters:
            reporter.close()
    return root


def get_plotted_curves(directory):
    page = build_history_page(FrameSelection([directory]), ReportOptions(threads=1))
    (section,) = (each for each in page.sections if each.title == "Time series")
    axes = [figure.axes[0] for figure in section.figures]
    assert {subplot.get_xlabel() for subplot in axes} == {"time (steps)"}
    assert page.scenes[0].packed_count == 1
    return {subplot.get_ylabel(): subplot.lines[0].get_xydata() for subplot in axes}


def test_observers_are_plotted_at_own_steps_in_engine_units(directories):
    plotted, thermo = (
        get_plotted_curves(directories / "uneven"),
        RunFolder(directories / "uneven").table("thermo"),
    )
    expected = thermo.loc[thermo["step"] >= 1050, ["step", "temperature"]].to_numpy(np.float64)
    np.testing.assert_allclose(plotted["$k_B T$ (kJ/mol)"], expected)
    assert len(plotted["mean minimal area (nm²)"]) == 6


def test_directory_without_frames_shows_recorded_tables(directories):
    plotted, shape = (
        get_plotted_curves(directories / "frameless"),
        RunFolder(directories / "frameless").table("shape"),
    )
    expected = shape.groupby("step", as_index=False)["rg"].mean().to_numpy(np.float64)
    np.testing.assert_allclose(plotted["mean $R_g$ (nm)"], expected)
    assert set(plotted) == {"mean $R_g$ (nm)", "mean writhe"}


@pytest.mark.parametrize("name", ["uneven", "renamed"])
def test_live_trend_uses_observed_steps(cli, directories, name):
    view = cli("watch", directories / name).out
    assert "0.5 per ring at step 2,100  ██████ " in view.replace("\n", " ")
