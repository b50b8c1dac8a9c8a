"""Reports, the live view, status and dynamics, at the usual size and at ten times that.

python benchmarks/bench_report.py [campaign] [history] [long] [--tenfold]

campaign: the threading paper's 640 runs, each with 801 frames in 70 checkpoints; or 6,400 runs.
history: one run of 200 rings and 1,000 frames; or ten times the frames, and then the rings.
long: `simkit dynamics` on 200 rings over 10,000 and 100,000 frames. It needs 5 GB of disk.

Simulating these would take weeks, so the directories are written with random rows in the real
schema, and the replicas of a point are symbolic links to one directory.
Times include start-up.
"""

import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

from simkit import Frame
from simkit.observers.shape import ShapeObserver
from simkit.observers.threading import ThreadingObserver
from simkit.runs.campaign.launch import record_plan
from simkit.runs.campaign.plan import plan_campaign
from simkit.runs.config import load_config
from simkit.storage.run_directory import INITIAL_STATUS
from simkit.storage.run_writer import RunWriter
from simkit.systems import shapes

PAIR_CAMPAIGN = Path(__file__).parents[1] / "examples" / "campaign_pairs.toml"
CHECKPOINT_COUNT = 70
RNG = np.random.default_rng(0)
# A child inherits its parent's peak memory, so a small intermediate process starts the command.
MEASUREMENT_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"{used.ru_utime + used.ru_stime:.1f} s of CPU, {used.ru_maxrss >> 10} MiB")
"""


def make_threaded_pairs(pairs: int) -> Frame:
    ring = shapes.make_circle(100)
    pair = ring, ring[:, ::-1] + np.array([0, 0, 12])
    return Frame([curve + np.array([40 * k, 0, 0]) for k in range(pairs) for curve in pair])


def write_run(path: Path, config: dict, frame: Frame, partners: int) -> None:
    """Write a run in which each ring has `partners` partners that thread it half of the time."""
    last, rings = sum(config["stages"].values()), frame.ring_count
    steps = np.arange(last - config["stages"]["production"], last + 1, config["observe"]["shape"])
    templates = ThreadingObserver().tables(frame) | ShapeObserver().tables(frame)
    passive = np.repeat(frame.ids, partners)
    links = pd.DataFrame(
        {"passive": passive, "active": (passive + RNG.integers(0, rings - 1, len(passive)))}
    )
    links = links.assign(active=links["active"] % rings + 1).drop_duplicates()
    links = templates["threading"][:1].drop(columns=list(links)).merge(links, how="cross")
    is_threaded = RNG.random((1, len(links))) < 0.5

    def repeat_rows(table: pd.DataFrame, frames: np.ndarray) -> pd.DataFrame:
        rows = table.iloc[np.tile(np.arange(len(table)), len(frames))]
        saved = pd.array(np.repeat(np.where(frames, None, 0), len(table)), "Int64")
        return rows.assign(frame=saved, step=pd.array(steps[frames].repeat(len(table)), "Int64"))

    with closing(RunWriter(path)) as writer:
        writer.write_record({"config": config, "engine": "lammps", "segments": []})
        for part, frames in enumerate(np.array_split(np.arange(len(steps)), CHECKPOINT_COUNT)):
            is_switched = RNG.random((len(frames), len(links))) < 0.1
            is_threaded = is_threaded[-1] ^ np.logical_xor.accumulate(is_switched)
            threading = repeat_rows(links, frames)[is_threaded.ravel()]
            threading["depth"] = RNG.exponential(8, len(threading))
            areas, shape = (
                repeat_rows(templates["areas"], frames),
                repeat_rows(templates["shape"], frames),
            )
            areas["area"] *= RNG.uniform(0.5, 1, len(areas))
            centres = RNG.normal(0, 0.45, (len(shape), 3))
            centres[1::2, 0] += config["system"].get("separation", 0)
            shape[["x", "y", "z"]] = centres
            frame.step = int(steps[frames[-1]])
            for name, table in {"threading": threading, "areas": areas, "shape": shape}.items():
                writer.add_table_part(name, table, frame.step)
            writer.add_step(frame, {}, save_frame=part == 0)
            writer.commit(frame, np.zeros_like(frame.positions))
        writer.write_status(INITIAL_STATUS | {"state": "finished", "step": last, "steps": last})


def measure_command(label: str, *arguments: object) -> None:
    command = [
        sys.executable,
        "-c",
        MEASUREMENT_SCRIPT,
        sys.executable,
        "-m",
        "simkit",
        *map(str, arguments),
    ]
    print(f"  {label}: {subprocess.check_output(command, text=True)}", end="")


def write_campaign(path: Path, replicas: int) -> None:
    path.mkdir()
    campaign = record_plan(plan_campaign(PAIR_CAMPAIGN, {"sweep.replicas": replicas}), path)
    for run in campaign.runs:
        if run.replica == 0:
            write_run(
                first := campaign.get_run_directory(run), run.config, make_threaded_pairs(1), 1
            )
        else:
            campaign.get_run_directory(run).symlink_to(first.name)


def write_history(path: Path, rings: int, frames: int) -> None:
    tables = {
        "seed": 1,
        "system": {"kind": "solution", "rings": rings, "beads": 100, "density": 0.3},
        "stages": {"production": 1000 * (frames - 1)},
        "observe": {"threading": 1000, "shape": 1000},
    }
    write_run(path, load_config(tables).to_resolved_dict(), make_threaded_pairs(rings // 2), 8)


def benchmark_campaign(scratch: Path, tenfold: bool) -> None:
    write_campaign(path := scratch / "pairs", replicas := 160 if tenfold else 16)
    print(f"{40 * replicas:,} runs")
    measure_command("campaign status", "campaign", "status", path)
    measure_command("watch", "watch", path)
    measure_command("campaign potential", "campaign", "potential", path)
    measure_command("report", "report", path, "-o", scratch / "pairs.html")


def benchmark_history(scratch: Path, tenfold: bool) -> None:
    for rings, frames in [(200, 10_000), (2000, 1000)] if tenfold else [(200, 1000)]:
        write_history(path := scratch / f"{rings}x{frames}", rings, frames)
        print(f"{rings:,} rings, {frames:,} frames, 4 threadings a ring")
        measure_command("watch", "watch", path)
        measure_command(
            "dynamics", "dynamics", path, "-o", scratch / "tables", "--parquet", "--no-figures"
        )
        measure_command("report", "report", path, "-o", scratch / "run.html")


def benchmark_long_history(scratch: Path, tenfold: bool) -> None:
    for frames in (10_000, 100_000):
        write_history(path := scratch / f"long{frames}", 200, frames)
        print(f"200 rings, {frames:,} frames, 4 threadings a ring")
        measure_command("dynamics", "dynamics", path)
        measure_command(
            "dynamics -o", "dynamics", path, "-o", scratch / "long", "--parquet", "--no-figures"
        )


if __name__ == "__main__":
    benchmarks = {"campaign": benchmark_campaign, "history": benchmark_history}
    available = benchmarks | {"long": benchmark_long_history}
    selected = [benchmark for name, benchmark in available.items() if name in sys.argv]
    with tempfile.TemporaryDirectory() as temporary:
        for benchmark in selected or benchmarks.values():
            benchmark(Path(temporary), "--tenfold" in sys.argv)
