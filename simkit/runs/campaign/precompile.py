"""Compilation of a campaign's kernels in one process, before the workers all need them."""

from typing import Any

import numpy as np

from simkit.frame import Frame
from simkit.recording.guards import Guards
from simkit.recording.schedule import ObserverSchedule
from simkit.storage.campaign_directory import PlannedRun
from simkit.systems import shapes


def find_required_kernels(runs: list[PlannedRun]) -> dict[str, Any]:
    """List the built-in observers, guards and lattice builders that `runs` use."""
    configs = [run.config for run in runs]
    return {
        "observe": {
            name: request
            for config in configs
            for name, request in config["observe"].items()
            if not (isinstance(request, dict) and "function" in request)
        },
        "topology": any(config["guards"]["topology"] for config in configs),
        "knot": any(config["system"]["kind"] == "knot" for config in configs),
        "melt": any(config["system"].get("start") == "lattice" for config in configs),
    }


def precompile_kernels(requirements: dict[str, Any]) -> None:
    """Call each required kernel once, on a trefoil and a ring that passes through it."""
    angle = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    radius = 4 + 2 * np.cos(3 * angle)
    trefoil = np.c_[radius * np.cos(2 * angle), radius * np.sin(2 * angle), np.sin(3 * angle)]
    frame = Frame(
        [trefoil, shapes.make_circle(30)[:, ::-1] + [0.1, 4, 0]], shapes.make_cubic_box(40.0)
    )
    Guards(1, topology=requirements["topology"], threads=1).check_topology(frame)
    for observer in ObserverSchedule(requirements["observe"]).observers.values():
        observer.observe(frame, 1)
    if requirements["knot"]:
        from simkit.lattice.knots import sample_lattice_knot

        sample_lattice_knot("3_1", "right", 40, 0)
    if requirements["melt"]:
        from simkit.lattice.melt import lattice_melt

        lattice_melt(rings=8, beads=24, seed=0)
