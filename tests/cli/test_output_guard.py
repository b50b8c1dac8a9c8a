"""Every command that writes a file goes through the output guard."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import typer

from helpers.simulation import ROOT
from simkit.cli import build_app
from simkit.storage.outputs import OutputKind, guard_output_directory, guard_outputs

# Each command line ends with an output option and its path. A path with no suffix is a directory.
COMMAND_LINES = [
    "campaign potential camp -o out.csv",
    "campaign potential camp --plot out.png",
    "campaign status camp -o out.csv",
    "campaign table camp shape -o out.csv",
    "dataset in.data -o out.npz",
    "dynamics in.data -o out",
    "entanglements in.data -o out.csv",
    "evaluate in.npz -o out.csv",
    "export in.data -o out",
    "geoknot -o out.npz",
    "geoknot -o a.npz --plot out.png",
    "geoknot -o a.npz --csv out",
    "init pair -o out.toml",
    "isotopy in.npz --weights in.safetensors -o out.csv",
    "knots in.data -o out.csv",
    "knots in.data --open --probabilities out.csv",
    "landscape in.data -o out.parquet",
    "linking in.data -o out.csv",
    "links in.data -o out.csv",
    "melt --rings 20 --beads 20 --relax 0 -o out.data",
    "pairs --beads 20 --separation 2 --samples 2 -o out.npz",
    "probe in.npz -o out.csv",
    "probe in.npz --plot out.png",
    "report in.data -o out.html",
    "structure in.data -o out",
    "threading in.data -o out.csv",
    "threading in.data --areas out.csv",
    "train in.npz -o out.safetensors",
    "writhe in.data -o out.csv",
]


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "examples" / "catenane.data", "in.data")
    Path("camp").mkdir()
    Path("camp/campaign.json").write_text('{"format": 1, "seed": 1, "runs": []}')
    Path("a.run/tables").mkdir(parents=True)
    Path("a.run/run.json").write_text("{}")


@contextmanager
def lock_in_another_thread(path):
    guard = (
        guard_outputs((path, OutputKind("file"))) if path.suffix else guard_output_directory(path)
    )
    with ThreadPoolExecutor(1) as thread:
        stack = ExitStack()
        thread.submit(stack.enter_context, guard).result()
        try:
            yield
        finally:
            thread.submit(stack.close).result()


def test_every_command_with_output_is_listed():
    tested = {line.split()[0] for line in COMMAND_LINES}
    commands = typer.main.get_command(build_app()).commands
    writers = {name for name in commands if any("-o" in p.opts for p in commands[name].params)}
    assert writers - tested == {"run"}  # A run directory has its own lock.


@pytest.mark.parametrize("line", COMMAND_LINES)
def test_second_writer_is_refused(cli, line):
    arguments = line.split()
    with lock_in_another_thread(Path(arguments[-1])):
        outcome = cli(*arguments)
    assert outcome.code == 1
    assert "another command is writing it" in outcome.err


@pytest.mark.parametrize(
    "line", [*COMMAND_LINES, "run c.toml -o out", "campaign run c.toml -o out"]
)
def test_output_inside_run_record_is_refused(cli, line):
    Path("c.toml").write_text('system = {kind = "pair", separation = 2}')
    *arguments, name = line.split()
    outcome = cli(*arguments, f"a.run/tables/{name}")
    assert outcome.code == 1
    assert "stored record of" in outcome.err
    assert not any(Path("a.run/tables").iterdir())
