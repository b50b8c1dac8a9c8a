"""Every block of code in the manual runs, in order, beside examples/ and a reader's own files."""

import gzip
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import MDAnalysis
import numpy as np
import pytest

from helpers.trajectory_files import format_data_file, format_dump, make_scripted_pair
from simkit.runs import RunFolder

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(bash|python|lammps)\n(.*?)^```", re.MULTILINE | re.DOTALL)
DECK = "atom_style angle\nread_data examples/catenane.data\n{}\nrun 10000\n"


def write_sample_inputs():
    """Write samples of the files that the manual expects its reader to have."""
    frames = [make_scripted_pair(step % 3 == 0) for step in range(20)]
    dumps = [format_dump(rings, step=step) for step, rings in enumerate(frames)]
    for step, dump in enumerate(dumps):
        Path(f"dump.{step}.lammpstrj").write_text(dump)
    Path("melt.lammpstrj.gz").write_bytes(gzip.compress("".join(dumps).encode()))
    Path("melt.data").write_text(format_data_file(frames[0]))
    universe = MDAnalysis.Universe("melt.data", atom_style="id resid type x y z")
    universe.load_new(np.float32(list(map(np.vstack, frames))), dimensions=universe.dimensions)
    universe.atoms.write("melt.dcd", frames="all")

    t, rng = np.linspace(0, 2 * np.pi, 100, endpoint=False), np.random.default_rng(0)
    for name, turns in (("curves", 2), ("trefoils", 2), ("unknots", 1)):
        radius = 6 + 2 * np.cos(3 * t)
        curve = np.c_[radius * np.cos(turns * t), radius * np.sin(turns * t), 2 * np.sin(3 * t)]
        noisy = curve + rng.normal(0, 0.05, (30, 100, 3))
        np.savetxt(f"{name}.csv", noisy.reshape(-1, 3), delimiter=",")
    Path("mine.py").write_text("def height(curve):\n    return curve[:, 2].std()\n")


def run_shell(code):
    # os.environ omits the MPI variables that a LAMMPS in this process set, which break a child.
    subprocess.run(["bash", "-eu", "-c", code], check=True, env=dict(os.environ))


@pytest.mark.filterwarnings("ignore:::MDAnalysis")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_code_blocks_run(page, request, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    if page.stem in ("formats", "trajectories", "shortcuts"):
        write_sample_inputs()
    names = {"__name__": "manual"}
    for language, code in BLOCK.findall(page.read_text()):
        if re.search(r"open_lammps|^lmp |^mpirun ", code, re.MULTILINE):
            request.getfixturevalue("mpirun" if "mpirun" in code else "needs_lammps")
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "bash":
            run_shell(code)
        elif request.getfixturevalue("embeds_python"):
            Path("own.lmp").write_text(DECK.format(code))
            shutil.rmtree("observed.run", ignore_errors=True)
            run_shell("simkit init decks && lmp -in own.lmp")
            assert len(RunFolder("observed.run").table("knots"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_help_is_not_truncated_and_manual_lists_every_command(cli):
    listing = cli("-h").out.partition("Commands:")[2]
    assert "..." not in listing
    manual = "".join(page.read_text() for page in PAGES)
    commands = re.findall(r"^  ([a-z]+)  ", listing, re.MULTILINE)
    assert "threading" in commands
    assert [name for name in commands if f"simkit {name}" not in manual] == []
