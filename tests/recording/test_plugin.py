"""A plug-in's run directory after its process is killed or exits in any other way."""

import json
import sys
import time

import pytest

from helpers.killed_jobs import RESTART_INTERVAL, check_recorded_steps, run_job
from helpers.simulation import ROOT, assert_run_complete, start_process, wait_for_process
from simkit import RunFolder, SimkitError
from simkit.recording.plugin import PluginOptions

# One process forks a child for each ending, so that the imports are paid for once.
ENDINGS_SCRIPT = """
import atexit, contextlib, json, os, signal, sys
# After a fork, the destructors of C++ libraries would wait for threads that no longer exist.
atexit.register(os._exit, 0)
import simkit
from helpers.plugins import create_simulation

with simkit.Reporter(sys.argv[1] + "/warm-up", shape=10, threads=1) as reporter:
    (simulation := create_simulation()).reporters.append(reporter)
    simulation.step(10)
exit_codes = {}
for name, statement in json.loads(sys.argv[2]).items():
    if not os.fork():
        simulation = create_simulation()
        simulation.reporters.append(simkit.Reporter(f"{sys.argv[1]}/{name}", shape=10, threads=1))
        simulation.step(30)
        exec(statement)
        sys.exit()
    exit_codes[name] = os.waitstatus_to_exitcode(os.wait()[1])
print(json.dumps(exit_codes), flush=True)
"""
ENDINGS = {
    "normal": ("pass", 0, "finished", None),
    "exception": ("1 / 0", 0, "failed", "ZeroDivisionError: division by zero"),
    "exit_failure": ("sys.exit(3)", 0, "failed", "SystemExit: 3"),
    "exit_caught": ("with contextlib.suppress(SystemExit): sys.exit(3)", 0, "finished", None),
    "interrupt": ("raise KeyboardInterrupt", 0, "stopped", "received SIGINT"),
    "sigterm": ("signal.raise_signal(signal.SIGTERM)", -15, "stopped", "received SIGTERM"),
    "sighup": ("signal.raise_signal(signal.SIGHUP)", -1, "stopped", "received SIGHUP"),
    "child": ("os.wait() if os.fork() else sys.exit(); simulation.step(1)", 0, "finished", None),
}


def test_each_ending_stores_rows_and_state(tmp_path):
    statements = json.dumps({name: ending[0] for name, ending in ENDINGS.items()})
    arguments = sys.executable, "-c", ENDINGS_SCRIPT, tmp_path, statements
    code, output = wait_for_process(*arguments, cwd=ROOT / "tests")
    assert code == 0, output
    exit_codes = json.loads(output.splitlines()[-1])
    for name, (_, *expected) in ENDINGS.items():
        status = RunFolder(tmp_path / name).status
        assert [exit_codes[name], status["state"], status["cause"]] == expected
        assert_run_complete(tmp_path / name, [10, 20, 30])


@pytest.mark.filterwarnings("ignore::simkit.SimkitWarning")
def test_restart_after_kill_doubles_no_step_and_reports_lost_steps(engine, tmp_path):
    arguments = sys.executable, "-m", "helpers.killed_jobs", engine, tmp_path, 10**12
    with start_process(*arguments, cwd=ROOT / "tests") as job:
        while job.poll() is None and not list(tmp_path.glob("out/tables/shape/part-*")):
            time.sleep(0.01)
        time.sleep(0.2)
        job.kill()
    run = RunFolder(tmp_path / "out")
    assert run.status["state"] == "interrupted"
    run_job(engine, tmp_path, run.status["step"] + 20 * RESTART_INTERVAL)
    recorded_count, _ = check_recorded_steps(run.path)
    assert recorded_count > 0


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "nothing to observe"),
        ({"shape": 10, "select": 1}, "`select=` must be of type str"),
        ({"shape": 10, "guards": "no"}, "`guards=` must be of type bool"),
        ({"shape": 10, "on_rows": 5}, "not a function"),
    ],
)
def test_invalid_options_are_rejected(keywords, message):
    with pytest.raises(SimkitError, match=message):
        PluginOptions.from_keywords(keywords)
