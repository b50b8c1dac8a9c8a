"""The LAMMPS plug-in in a Python script, on both callback fixes."""

import errno
import sys
import threading

import numpy as np
import pytest

from helpers.composed_decks import check_composed_deck
from helpers.plugins import (
    DECK,
    DYNAMICS,
    SEPARATE_RINGS,
    list_steps,
    open_user_lammps,
)
from helpers.simulation import (
    ROOT,
    SPECIAL_CHARACTERS,
    assert_run_complete,
    wait_for_process,
)
from simkit import GuardError, RunFolder, SimkitError, SimkitWarning, attach
from simkit.engines.lammps_hooks import split_commands
from simkit.engines.lammps_library import gather_atoms, read_thermo
from simkit.storage.run_writer import RunWriter
from simkit.systems.shapes import make_circle

pytestmark = pytest.mark.filterwarnings("error::DeprecationWarning")


@pytest.fixture(params=["python/invoke", "external"])
def callback_fix(request, embeds_python):
    if request.param == "python/invoke" and not embeds_python:
        pytest.skip("this LAMMPS lacks the PYTHON package, as PyPI's does")
    return request.param


@pytest.fixture
def lmp(callback_fix):
    with open_user_lammps(callback_fix) as lmp:
        yield lmp


@pytest.fixture
def list_expected_steps(callback_fix):
    """Return the steps of a run from `first`, which only `fix external` observes."""
    return lambda first, last, interval: list(
        range(first + interval * (callback_fix != "external"), last + 1, interval)
    )


def test_observing_preserves_trajectory(lmp, callback_fix, list_expected_steps, tmp_path):
    with open_user_lammps(callback_fix, DECK + "run 150\nrun 150") as unobserved:
        expected_positions, expected = gather_atoms(unobserved, "x"), read_thermo(unobserved)
    with attach(lmp, path := tmp_path / SPECIAL_CHARACTERS, shape=50, thermo=30):
        lmp.commands_list(["run 150", "run 150"])
    assert np.array_equal(gather_atoms(lmp, "x"), expected_positions)
    assert_run_complete(path, list_expected_steps(0, 300, 50))
    row = RunFolder(path).table("thermo").iloc[-1]
    for name, value in expected.items():
        uses_half_step = callback_fix == "external" and name in ("temperature", "pressure")
        tolerance = {"rel": 0.1, "abs": 1e-4} if uses_half_step else {"rel": 1e-12}
        assert row[name] == pytest.approx(value, **tolerance)
    assert row["bond_length"] == pytest.approx(0.97, abs=0.02)


@pytest.mark.filterwarnings("ignore:LAMMPS did not tally")
@pytest.mark.parametrize("seed", range(10))
def test_composed_deck_ends_as_without_simkit(callback_fix, seed, tmp_path):
    check_composed_deck(seed, callback_fix, tmp_path)


def test_composed_decks_on_two_ranks(mpirun, tmp_path):
    arguments = sys.executable, "-m", "helpers.composed_decks", tmp_path, 1
    code, output = wait_for_process(*mpirun, *arguments, cwd=ROOT / "tests")
    assert code == 0, output


@pytest.mark.parametrize("interval", [100, 500])
def test_reset_timestep_keeps_both_segments(lmp, list_expected_steps, interval, tmp_path):
    with attach(lmp, tmp_path, shape=interval, thermo=interval):
        lmp.commands_string("run 500\nreset_timestep 0\nrun 1000")
    expected = [list_expected_steps(0, 500, interval), list_expected_steps(0, 1000, interval)]
    assert list_steps(tmp_path) == list_steps(tmp_path, "thermo") == expected
    assert RunFolder(tmp_path).table("thermo").notna().all(axis=None)
    assert np.bincount(RunFolder(tmp_path).frame_segments).tolist() == list(map(len, expected))


@pytest.mark.parametrize(
    ("style", "divisor"),
    [("custom step", 1), ("custom step temp", 1), ("multi\nthermo_modify norm no", 48)],
)
def test_thermo_is_independent_of_thermo_style(lmp, callback_fix, style, divisor, tmp_path):
    with open_user_lammps(callback_fix, DECK + "run 300") as unobserved:
        expected = read_thermo(unobserved)
    with attach(lmp, tmp_path, thermo=100):
        lmp.commands_string(f"thermo_style {style}\nrun 300")
    row = RunFolder(tmp_path).table("thermo").iloc[-1]
    assert row["step"] == 300
    assert row["temperature"] == pytest.approx(expected["temperature"], rel=0.1)
    for name in ("potential_energy", "pair_energy", "bond_energy"):
        assert row[name] / divisor == pytest.approx(expected[name], rel=1e-12)


def test_untallied_energy_is_nan_and_run_continues(lmp, tmp_path):
    with attach(lmp, tmp_path, thermo=100), pytest.warns(SimkitWarning, match="did not tally"):
        lmp.commands_string("thermo_style custom step\nrun 150\nreset_timestep 0\nrun 200 pre no")
    assert RunFolder(tmp_path).table("thermo")["pressure"].isna().tolist()[-2:] == [True, False]


def test_guard_reference_is_state_at_attachment(lmp, tmp_path):
    with attach(lmp, tmp_path, shape=100), pytest.raises(GuardError, match="rings 1 and 2"):
        lmp.commands_string(SEPARATE_RINGS + "run 1000")
    assert RunFolder(tmp_path).status["state"] == "failed"


def test_guard_error_is_raised_in_script(lmp, tmp_path):
    with attach(lmp, tmp_path, shape=10):
        lmp.commands_string("run 20\n" + SEPARATE_RINGS)
        with pytest.raises(GuardError, match="at step 30, the linking number of rings 1 and 2"):
            lmp.command("run 1000")
        assert lmp.extract_global("ntimestep") == 30
    lmp.command("run 10")
    assert lmp.extract_global("ntimestep") == 40


def test_chains_may_change_only_before_first_row(lmp, tmp_path):
    with attach(lmp, tmp_path, shape=10):
        lmp.commands_string("replicate 2 1 1\nrun 10")
        assert RunFolder(tmp_path).last_frame.ring_count == 4
        lmp.commands_string("create_atoms 1 single 0 15 15 units box\nrun 10")
        with pytest.raises(GuardError, match="the chains have changed"):
            lmp.commands_string("replicate 1 2 1\nrun 10")


def test_renumbered_atoms_start_segment_with_correct_chains(lmp, tmp_path):
    with attach(lmp, tmp_path, thermo=10, linking=10):
        lmp.commands_string("run 20\nreset_atoms id sort yes\nrun 20")
    thermo = RunFolder(tmp_path).table("thermo")
    assert thermo[["segment", "step"]].iloc[-1].tolist() == [1, 40]
    np.testing.assert_allclose(thermo["bond_length"], 0.97, atol=0.05)


def test_restart_from_older_file_supersedes_rows(callback_fix, list_expected_steps, tmp_path):
    path, restart = tmp_path / "run", tmp_path / "state.restart"
    with open_user_lammps(callback_fix) as lmp, attach(lmp, path, shape=100):
        lmp.commands_string(f"run 300\nreset_timestep 0\nrun 550\nwrite_restart {restart}\nrun 200")
    with open_user_lammps(callback_fix, f"read_restart {restart}" + DYNAMICS) as lmp:
        with pytest.warns(SimkitWarning, match="from step 550.*moved to"):
            attachment = attach(lmp, path, shape=100)
        with attachment:
            lmp.command("run 500")
    expected = [list_expected_steps(0, 300, 100), list_expected_steps(0, 1000, 100)]
    assert list_steps(path) == expected
    assert list((path / "superseded").rglob("*.parquet"))


@pytest.mark.parametrize("steps_before_attaching", [0, 400, 450])
def test_unrelated_simulation_is_refused(lmp, callback_fix, steps_before_attaching, tmp_path):
    with attach(lmp, tmp_path, shape=50):
        lmp.command("run 700")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    replica = DECK + f"fix 2 all langevin 1 1 1 6\nrun {steps_before_attaching}"
    with open_user_lammps(callback_fix, replica) as other:
        with pytest.raises(SimkitError, match="already holds steps up to 700"):
            attach(other, tmp_path, shape=50)
        assert {path: path.read_bytes() for path in before} == before
        with pytest.warns(SimkitWarning, match="moved to"):
            attach(other, tmp_path, shape=50, resume=True).close()


def test_observation_continues_after_clear(lmp, list_expected_steps, tmp_path):
    restart = tmp_path / "state.restart"
    with attach(lmp, path := tmp_path / "run", shape=50, thermo=50):
        lmp.commands_string(f"run 100\nwrite_restart {restart}\nclear\nread_restart {restart}")
        lmp.commands_string(DYNAMICS + "run 100\nclear" + DECK + SEPARATE_RINGS + "run 50")
        (tmp_path / "in.lmp").write_text("clear" + DECK + "run 50")
        with pytest.warns(SimkitWarning, match="follow the command clear"):
            lmp.file(str(tmp_path / "in.lmp"))
    assert list_steps(path) == [list_expected_steps(0, 200, 50), list_expected_steps(0, 50, 50)]


def test_unfix_closes_directory(lmp, tmp_path):
    attach(lmp, tmp_path, shape=10, thermo=10)
    lmp.commands_string("run 20\nunfix simkit\nrun 20")
    assert (RunFolder(tmp_path).status["state"], list_steps(tmp_path)[0][-1]) == ("finished", 20)


@pytest.mark.parametrize(
    "commands",
    ["variable i loop 3\nlabel top\nrun 10\nnext i\njump SELF top", "run 30\nquit\nrun 10"],
)
def test_commands_string_keeps_control_flow(lmp, list_expected_steps, commands, tmp_path):
    with attach(lmp, tmp_path, shape=10):
        lmp.commands_string(commands)
    assert lmp.extract_global("ntimestep") == 30
    assert list_steps(tmp_path) == [list_expected_steps(0, 30, 10)]


def test_closing_lammps_closes_directory(callback_fix, list_expected_steps, tmp_path):
    with open_user_lammps(callback_fix) as lmp:
        attach(lmp, tmp_path / "first", shape=10)
        lmp.command("run 20")
    with pytest.raises(ZeroDivisionError), open_user_lammps(callback_fix) as lmp:
        attach(lmp, tmp_path / "second", shape=10)
        lmp.command(f"run {1 // 0}")
    states = [RunFolder(tmp_path / name).status["state"] for name in ("first", "second")]
    assert states == ["finished", "failed"]
    assert list_steps(tmp_path / "first") == [list_expected_steps(0, 20, 10)]


def test_respa_is_observed_or_reported(lmp, callback_fix, tmp_path):
    with attach(lmp, tmp_path, shape=10):
        lmp.command("run_style respa 2 2")
        if callback_fix == "external":
            with pytest.warns(SimkitWarning, match="respa are not observed"):
                lmp.command("run 30")
        else:
            lmp.command("run 30")
            assert list_steps(tmp_path) == [[10, 20, 30]]
    assert ("respa" in str(RunFolder(tmp_path).status["cause"])) == (callback_fix == "external")


@pytest.mark.parametrize("style", ["template ring", "hybrid template ring charge"])
def test_atom_style_template_needs_beads(callback_fix, style, tmp_path):
    points = make_circle(12)
    sections = {
        "Coords": [f"{k + 1} {x} {y} {z}" for k, (x, y, z) in enumerate(points)],
        "Types": [f"{k + 1} 1" for k in range(12)],
        "Bonds": [f"{k + 1} 1 {k + 1} {(k + 1) % 12 + 1}" for k in range(12)],
        "Special Bond Counts": [f"{k + 1} 2 0 0" for k in range(12)],
        "Special Bonds": [f"{k + 1} {(k - 1) % 12 + 1} {(k + 1) % 12 + 1}" for k in range(12)],
    }
    text = "".join(f"\n{name}\n\n" + "\n".join(rows) + "\n" for name, rows in sections.items())
    (tmp_path / "ring.mol").write_text("# ring\n12 atoms\n12 bonds\n" + text)
    commands = (
        f"molecule ring {tmp_path}/ring.mol\natom_style {style}\nspecial_bonds fene\n"
        "region box block -9 9 -9 9 -9 9\ncreate_box 1 box bond/types 1\nmass 1 1\n"
        "create_atoms 0 single 0 0 0 mol ring 1\n"
    )
    with open_user_lammps(callback_fix, commands + DYNAMICS) as lmp:
        with pytest.raises(SimkitError, match="atom_style template: pass `beads=N`"):
            attach(lmp, tmp_path / "run", shape=10)
        with attach(lmp, tmp_path / "run", shape=10, beads=12):
            lmp.command("run 20")
    assert RunFolder(tmp_path / "run").last_frame.rings[0].shape == (12, 3)


@pytest.mark.parametrize("select", ["resid 2", "index 24:47"])
def test_select_limits_observed_atoms(lmp, select, tmp_path):
    with attach(lmp, tmp_path, shape=10, select=select):
        lmp.command("run 10")
    assert set(RunFolder(tmp_path).table("shape")["ring"]) == {2}


def test_on_rows_stops_run_and_saves_frame(lmp, tmp_path):
    def is_done(frame, rows):
        assert len(rows["shape"]) == 2
        return frame.step == 30

    with attach(lmp, tmp_path, shape=10, trajectory=0, on_rows=is_done) as attachment:
        lmp.command("run 1000")
    assert attachment.stopped
    assert lmp.extract_global("ntimestep") == 30
    run = RunFolder(tmp_path)
    assert [frame.step for frame in run.frames] == [30]
    assert run.table("shape")["frame"].dropna().tolist() == [0, 0]
    assert (run.status["state"], "step 30" in run.status["cause"]) == ("stopped", True)


def test_threading_variable_drives_fix_halt(lmp, tmp_path):
    with attach(lmp, tmp_path, threading=20, guards=False):
        assert lmp.extract_variable("simkit_threadings") == 2
        lmp.commands_string(
            "thermo_style custom step v_simkit_threadings\n"
            "fix halt all halt 20 v_simkit_threadings < 1 error continue\nrun 40"
        )
        assert lmp.last_thermo()["v_simkit_threadings"] == 2
        lmp.commands_string(SEPARATE_RINGS + "run 1000")
    assert lmp.extract_global("ntimestep") == 60


def test_lammps_error_is_recorded_even_if_script_catches_it(lmp, tmp_path):
    with attach(lmp, tmp_path, shape=10), pytest.raises(Exception, match="halt"):
        lmp.commands_string("variable s equal step\nfix h all halt 5 v_s > 30 error hard\nrun 99")
    status = RunFolder(tmp_path).status
    assert (status["state"], "halt" in status["cause"]) == ("failed", True)
    assert list_steps(tmp_path)[0][-1] == 30


def test_full_disk_does_not_stop_simulation(lmp, tmp_path, monkeypatch):
    def fail_commit(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    with attach(lmp, tmp_path, shape=10):
        monkeypatch.setattr(RunWriter, "commit", fail_commit)
        monkeypatch.setattr("simkit.recording.recorder.Recorder.is_commit_due", lambda _: True)
        with pytest.warns(SimkitWarning, match="No space left.*continues unobserved"):
            lmp.command("run 100")
    assert lmp.extract_global("ntimestep") == 100
    assert RunFolder(tmp_path).status["state"] == "failed"


def test_keyboard_interrupt_ends_run_and_loses_no_frame(
    lmp, list_expected_steps, tmp_path, send_sigint
):
    with attach(lmp, tmp_path, shape=5000):
        lmp.command("run 5000")
        threading.Timer(0.1, send_sigint).start()
        with pytest.raises(KeyboardInterrupt):
            lmp.command("run 1000000")
        assert RunFolder(tmp_path).status["state"] == "stopped"
        lmp.command("run 5000")
    assert_run_complete(tmp_path, list_expected_steps(0, lmp.extract_global("ntimestep"), 5000))
    assert RunFolder(tmp_path).status["state"] == "finished"


def test_split_commands_keeps_continuation_lines_together():
    commands = ["run &\n 5\n", 'print """a\nrun 1\n"""\n', "run 2\n"]
    assert list(split_commands("".join(commands).rstrip())) == commands


def test_stop_and_error_reach_all_ranks(mpirun, embeds_python, tmp_path):
    (tmp_path / "script.py").write_text(
        f"import simkit\nlmp = simkit.open_lammps()\nlmp.commands_string({DECK!r})\n"
        "simkit.attach(lmp, 'out', shape=50, threading=50, on_rows=lambda f, _: f.step == 100,\n"
        "    custom=(lambda frame: 1 / (frame.step - 200), 50))\n"
        "lmp.command('run 1000')\n"
        "step, count = lmp.extract_global('ntimestep'), lmp.extract_variable('simkit_threadings')\n"
        "print(f'step {step} has {count}', flush=True)\n"
        "lmp.command('run 1000')\n"
    )
    code, output = wait_for_process(*mpirun, sys.executable, "script.py", cwd=tmp_path)
    assert code != 0
    assert output.count("step 100 has 2.0") == 2
    assert "error on rank 0: the observer 'custom' failed at step 200" in output
    assert_run_complete(tmp_path / "out", range(50 if embeds_python else 0, 151, 50))
