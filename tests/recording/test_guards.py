"""Guards stop an invalid run and name the step and the chains."""

import numpy as np
import pytest

import simkit
from helpers.simulation import ROOT, assert_run_complete, make_pair_config
from simkit.engines.factory import create_engine
from simkit.errors import SimkitError, SimkitWarning
from simkit.frame import Frame
from simkit.lattice.knots import build_braided_knot
from simkit.recording.guards import Guards
from simkit.runs import GuardError, RunFolder, run
from simkit.systems import shapes
from simkit.systems.model import Model
from simkit.systems.stage import Stage

RING = shapes.make_circle(30)
UNLINKED_RING, LINKED_RING = RING + np.array([0, 0, 9]), RING[:, [0, 2, 1]] + np.array([4, 0, 0])


def get_guard_error(before, after):
    guards = Guards(every=1, longest_bond=1.41)
    guards.check_topology(Frame(before, ids=[4, 9], step=0))
    frame = Frame(before, ids=[4, 9], step=70)
    frame.positions = np.concatenate(after)
    with pytest.raises(GuardError, match="at step 70") as caught:
        guards.check_beads(frame)
        guards.check_topology(frame)
    return str(caught.value), caught.value.rings


def test_error_names_cause_and_rings():
    trefoil = simkit.load(ROOT / "lammps_inputs" / "trefoil.data")[0].rings[0] + 30
    for before, after, expected_text, rings in [
        ([RING, UNLINKED_RING], [RING, UNLINKED_RING * np.nan], "NaN", [9]),
        ([RING, UNLINKED_RING], [1.5 * RING, UNLINKED_RING], "overstretched to 1.46", [4]),
        ([RING, UNLINKED_RING], [RING, LINKED_RING], "rings 4 and 9 went from 0 to", [4, 9]),
        ([RING, LINKED_RING], [RING, UNLINKED_RING], "1 to 0", [4, 9]),
        ([RING, trefoil], [RING, shapes.make_circle(100) + 30], "went from 3_1 to 0_1", [9]),
        ([RING, trefoil], [RING, -trefoil], "went from 3_1 to its mirror image", [9]),
    ]:
        message, actual_rings = get_guard_error(before, after)
        assert expected_text in message
        assert actual_rings == rings


@pytest.mark.parametrize(
    ("before", "after"), [("10_132", "5_1"), ("5_1", "10_132"), ("11n_34", "11n_42")]
)
def test_detect_knot_change_with_equal_invariants(before, after):
    old, candidates = (
        build_braided_knot(before, "+"),
        [build_braided_knot(after, chirality) for chirality in "+-"],
    )
    invariants = [(k.determinant, k.v2, k.v3) for k in simkit.identify_knots([old, *candidates])]
    guards = Guards(every=1)
    guards.check_topology(Frame([old]))
    with pytest.raises(GuardError, match=f"from {before} to {after}"):
        guards.check_topology(Frame([candidates[invariants[1:].index(invariants[0])]]))


def test_strand_crossing_stops_run_and_keeps_checked_frames(engine, tmp_path, monkeypatch):
    instance = create_engine(engine)
    monkeypatch.setattr("simkit.runs.launch.create_engine", lambda *_: instance)

    def separate_rings(step, stage):
        if step == 320:
            state = instance.get_state()
            state.frame.rings[0][:] += 15
            instance.start(state, Stage(Model(), 1000), 1)

    config = {
        "engine": engine,
        "system": {"kind": "data", "file": str(ROOT / "examples" / "catenane.data")},
        "stages": {"settling": 0, "production": 1000},
        "observe": {"shape": 100, "thermo": 20},
    }
    with pytest.raises(GuardError, match=r"1 to 0.*last good frame, step 300") as caught:
        run(config, tmp_path, progress=separate_rings)
    assert_run_complete(tmp_path, [0, 100, 200, 300])
    assert RunFolder(tmp_path).table("thermo")["step"].max() == 300
    status = RunFolder(tmp_path).status
    assert (status["state"], status["cause"]) == ("failed", str(caught.value))
    assert len(simkit.find_links(simkit.load(tmp_path / "last_good.data")[0])) == 1


def test_overstretched_bond_stops_run(engine, tmp_path):
    model = {"temperature": 10, "bond_scale": 1, "timestep": 0.002}
    config = make_pair_config(engine, 10**5, model=model, guards={"every": 10})
    with pytest.warns(SimkitWarning, match="need only 7 kT"), pytest.raises(GuardError) as caught:
        run(config, tmp_path)
    assert "overstretched" in str(caught.value)


def test_instability_stops_run_and_resume_warns(engine, tmp_path):
    config = make_pair_config(engine, model={"timestep": 0.1})
    with pytest.raises(SimkitError, match="last good frame, step 0"):
        run(config, tmp_path)
    with pytest.warns(SimkitWarning, match="after this failure"), pytest.raises(SimkitError):
        run(config, tmp_path)
    assert len(RunFolder(tmp_path).record["failures"]) == 1
