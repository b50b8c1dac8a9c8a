"""Each analysis through each interface, on systems of many shapes, beside its fastest peer.

    python benchmarks/bench_interfaces.py [START OF A SYSTEM'S NAME ...]

Times are CPU milliseconds on one thread, with any reading and writing: a first frame, which also
finds the chains, and each later one. A peer gets a sample of the frame, and its time is scaled up.
"""

import contextlib
import io
import math
import os
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any
from unittest.mock import patch

os.environ["OMP_NUM_THREADS"] = "1"

import MDAnalysis
import numpy as np
import openmm
import pandas as pd
import peers
from openmm import app
from walks import generate_random_frames, write_system

from simkit import Frame
from simkit.cli import main as run_simkit
from simkit.engines.attachment import attach
from simkit.engines.lammps_library import open_lammps
from simkit.engines.reporter import Reporter
from simkit.frame.neighbor_search import find_overlapping_pairs
from simkit.io import loading
from simkit.observers.knots import KnotObserver, LinkObserver
from simkit.observers.mdanalysis import ObserverAnalysis
from simkit.observers.shape import ShapeObserver
from simkit.observers.threading import ThreadingObserver
from simkit.observers.writhe import LandscapeObserver, LinkingObserver, WritheObserver
from simkit.topology.knots import identify, links, naming

# The keys are commands, except for shape, which has no command.
OBSERVERS = {
    "threading": ThreadingObserver(),
    "threading --method=cnn": ThreadingObserver("cnn"),
    "writhe": WritheObserver(),
    "landscape": LandscapeObserver(),
    "linking": LinkingObserver(),
    "knots": KnotObserver(),
    "knots --core": KnotObserver(core=True),
    "links": LinkObserver(),
    "shape": ShapeObserver(),
}
# Ring lengths, linear chains' lengths, density, stiffness in bonds, frames.
SYSTEMS = {
    "2 x 100, 1,000 frames": ([100] * 2, [], 0.02, 0, 1000),
    "5,000 x 20, dilute": ([20] * 5000, [], 0.05, 0, 4),
    "500 x 100, dense": ([100] * 500, [], 0.85, 0, 4),
    "100 x 300, stiff": ([300] * 100, [], 0.1, 5, 4),
    "100 of 20 to 2,000": (np.geomspace(20, 2000, 100).astype(int).tolist(), [], 0.3, 1, 4),
    "blend, 50 + 50 x 200": ([200] * 50, [200] * 50, 0.5, 1, 6),
    "4 x 10,000": ([10_000] * 4, [], 0.01, 0, 4),
}
# Above this time per frame the overhead of an interface is negligible, so only Python is timed.
SLOW_MILLISECONDS = 700
# The peers' sample sizes: Evolver's time is linear in the beads, and the others' superlinear.
EVOLVER_BEADS, KNOT_PAIRS = 2000, 10**7
CACHES = (
    identify.identify_gauss_code,
    naming.identify_factor,
    links._identify_diagram,
    loading._read_topology,
)
DIRECTORIES = (f"run-{k}" for k in count())


class Interfaces:
    """Each `run_` method analyses the first `frames` frames, and times what simkit does."""

    def __init__(self, frames: list[Frame]) -> None:
        self.frames, self._seconds, first = frames, 0.0, frames[0]
        write_system("system", frames)
        self._lammps = open_lammps()
        self._lammps.commands_string("atom_style angle\natom_modify map yes\nread_data system.data")
        self._universe = MDAnalysis.Universe("system.data", atom_style="id resid type x y z")
        positions = np.float32([frame.positions for frame in frames])
        self._universe.load_new(positions, dimensions=self._universe.dimensions)
        system, bonds = openmm.System(), openmm.CustomBondForce("0")
        for _ in first.positions:
            system.addParticle(1.0)
        for a, b in first.bonds.tolist():
            bonds.addBond(a, b)
        bonds.setUsesPeriodicBoundaryConditions(True)
        system.addForce(bonds)
        system.setDefaultPeriodicBoxVectors(*first.box.vectors)
        platform = openmm.Platform.getPlatformByName("Reference")
        self._simulation = app.Simulation(
            app.Topology(), system, openmm.VerletIntegrator(1), platform
        )

    def run_python(self, name: str, frames: int) -> None:
        with self._measure_time():
            for frame in self.frames[:frames]:
                OBSERVERS[name].tables(frame, threads=1)

    def run_command(self, name: str, frames: int) -> None:
        options = "system.dump", "--top=system.data", f"--frames=:{frames}", "--threads=1"
        with (
            self._measure_time(),
            contextlib.suppress(SystemExit),
            contextlib.redirect_stdout(io.StringIO()),
        ):
            run_simkit([*name.split(), *options, "-o", "out.parquet"])
        Path("out.parquet").unlink()

    def run_mdanalysis(self, name: str, frames: int) -> None:
        with self._measure_time():
            ObserverAnalysis(self._universe, OBSERVERS[name], threads=1).run(stop=frames)

    def run_openmm(self, name: str, frames: int) -> None:
        context = self._simulation.context
        with self._measure_time():
            reporter = Reporter(
                next(DIRECTORIES), threads=1, guards=False, custom=(OBSERVERS[name], 1)
            )
        for step, frame in enumerate(self.frames[:frames]):
            context.setPositions(frame.positions)
            context.setStepCount(step)
            with self._measure_time():
                reporter.report(self._simulation, context.getState(positions=True))
        with self._measure_time():
            reporter.close()

    def run_lammps(self, name: str, frames: int) -> None:
        lammps = self._lammps
        with self._measure_time():
            hook = attach(
                lammps, next(DIRECTORIES), threads=1, guards=False, custom=(OBSERVERS[name], 1)
            )
        lammps.command("run 0 post no")
        for frame in self.frames[:frames]:
            wrapped = frame.box.wrap(frame.positions)[0].ravel()
            lammps.scatter_atoms("x", 1, 3, np.ctypeslib.as_ctypes(wrapped))
            with self._measure_time():
                lammps.command("run 1 pre no post no")
        with self._measure_time():
            hook.close()

    @contextlib.contextmanager
    def _measure_time(self) -> Iterator[None]:
        self._seconds -= time.process_time()
        yield
        self._seconds += time.process_time()

    def time_interface(self, interface: str, name: str, frames: int) -> tuple[float, float]:
        """Return the milliseconds for the first frame, and the mean for each later one."""
        kind, timestamps = type(OBSERVERS[name]), []
        observe = kind.observe

        def observe_with_timestamp(*arguments: Any) -> Any:
            result = observe(*arguments)
            timestamps.append(self._seconds + time.process_time())
            return result

        for cache in CACHES:
            cache.cache_clear()
        self._seconds = 0.0
        with patch.object(kind, "observe", observe_with_timestamp):
            getattr(self, f"run_{interface.lower()}")(name, frames)
        return 1e3 * timestamps[0], 1e3 * (self._seconds - timestamps[0]) / max(frames - 1, 1)


INTERFACES = "Python", "Command", "MDAnalysis", "OpenMM", "LAMMPS"


def list_interfaces(name: str) -> list[str]:
    return [interface for interface in INTERFACES if (name, interface) != ("shape", "Command")]


def time_peer(name: str, frames: list[Frame]) -> float | str:
    """Return the peer's mean milliseconds for a frame, or the reason why it has no figure."""
    counts = [len(find_overlapping_pairs(frame)[0]) for frame in frames]
    frame = frames[np.argmax(counts)]
    sizes = frame.bond_counts[: frame.ring_count]
    samples = sizes.sum() / EVOLVER_BEADS if name == "threading" else (sizes**2).sum() / KNOT_PAIRS
    stride = min(math.ceil(samples), frame.ring_count)
    rings = frame.rings[stride // 2 :: stride]
    batches = [np.array([r for r in rings if len(r) == n]) for n in set(map(len, rings))]
    a, b, images = find_overlapping_pairs(frame)
    job: Callable[[], object]
    scale = frame.ring_count / len(rings)
    if name == "threading":
        job = partial(peers.minimise_areas_with_evolver, rings)
    elif name.startswith("knots"):
        peer = (
            peers.locate_cores_with_pythonknot
            if "core" in name
            else peers.identify_knots_with_pythonknot
        )
        job = lambda: list(map(peer, batches))  # noqa: E731
    elif name == "shape":
        same = np.array([ring for ring in frame.rings if len(ring) == len(rings[0])])
        job, scale = peers.prepare_mdanalysis_shapes(same), len(frame.positions) / same[..., 0].size
    elif name == "links":
        pairs = np.flatnonzero(b < frame.ring_count)
        chosen = pairs[:: math.ceil(len(pairs) / 20)]
        curves = [
            (frame.chains[a[k]], frame.chains[b[k]] + frame.compute_shifts(images[k]))
            for k in chosen
        ]
        job, scale = partial(peers.identify_links_with_topoly, curves), len(pairs) / len(chosen)
    else:
        bonds, one = frame.bond_counts, rings[len(rings) // 2][:1000]
        pairs = b < frame.ring_count if name == "linking" else slice(None)
        terms = (bonds**2).sum() / 2 if name == "writhe" else (bonds[a] * bonds[b])[pairs].sum()
        job, scale = (
            partial(peers.compute_linking_with_topoly, one, one[:, ::-1] + 0.5),
            terms / len(one) ** 2,
        )
    if name in ("landscape", "linking", "links"):
        scale *= np.mean(counts) / max(counts)
    seconds = peers.measure_peer_time(job, 1 if name == "threading" else 2)
    return seconds if isinstance(seconds, str) else 1e3 * scale * seconds


def measure_system(label: str, system: Interfaces) -> Iterator[dict[str, object]]:
    frames = len(system.frames)
    for name in OBSERVERS:
        row: dict[str, object] = {"system": label, "analysis": name}
        if (first := system.time_interface("Python", name, 1)[0]) > SLOW_MILLISECONDS:
            row["Python"] = first
        else:
            for interface in list_interfaces(name):
                times = system.time_interface(interface, name, frames)
                row[f"first {interface}"], row[interface] = times
        if "cnn" not in name:
            row["peer"] = time_peer(name, system.frames)
        yield row


def print_table(title: str, table: pd.DataFrame) -> None:
    def format_cell(value: object) -> str:
        return f"{float(f'{value:.2g}'):,g}" if isinstance(value, float) else str(value)

    print(f"\n{title}\n|  |", " | ".join(table.columns), "|")
    for label, row in table.iterrows():
        print(f"| {label} |", " | ".join("" if pd.isna(v) else format_cell(v) for v in row), "|")


def main() -> None:
    warnings.simplefilter("ignore")
    warm_up = Interfaces(generate_random_frames([300, 300, 30], [10], 0.5, 0, 2))
    for name in OBSERVERS:
        for interface in list_interfaces(name):
            warm_up.time_interface(interface, name, 2)
    rows = []
    for label in filter(lambda label: label.startswith(tuple(sys.argv[1:]) or ""), SYSTEMS):
        result = pd.DataFrame(
            measure_system(label, Interfaces(generate_random_frames(*SYSTEMS[label])))
        )
        print_table(label, result.set_index("analysis").drop(columns="system"))
        sys.stdout.flush()
        rows.append(result)

    table = pd.concat(rows).set_index(["system", "analysis"])
    print_table("A frame in Python", table["Python"].unstack(0, sort=False))
    ratio = pd.to_numeric(table["peer"], errors="coerce") / table["Python"]
    print_table(
        "The peer's time divided by the time in Python",
        ratio.astype(object).fillna(table["peer"]).unstack(0, sort=False),
    )
    # The fastest analyses show an interface's overhead with the least noise.
    cheap = table.loc[:, ["writhe", "linking", "shape"], :]
    for title, prefix in (("a first frame", "first "), ("each later frame", "")):
        extra = {name: cheap[prefix + name] - cheap[prefix + "Python"] for name in INTERFACES[1:]}
        print_table(
            f"What an interface adds to {title}",
            pd.DataFrame(extra).groupby("system", sort=False).median(),
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        main()
