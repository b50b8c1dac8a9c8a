import numpy as np
import pytest

import simkit
from helpers.trajectory_files import (
    assert_same_chains,
    format_rows,
    make_rod,
    make_wavy_ring,
    write_text_file,
)
from simkit import SimkitError, SimkitWarning

pytestmark = pytest.mark.filterwarnings("ignore:::MDAnalysis", "error::simkit.SimkitWarning")

CHAINS = [make_wavy_ring(1, 30, (19, 10, 1)), make_rod(12, (5, 5, 15))]
TOPOLOGIES = {
    "classic": "42 2\n"
    + format_rows([1, "A", (k - 1) % 30, (k + 1) % 30] for k in range(30))
    + format_rows(
        [2, -13, k - 1 if k > 30 else -1, k + 1 if k < 41 else -1] for k in range(30, 42)
    ),
    "new": f"42 2 5->3\n{'ACG' * 10} type=DNA circular=true\nACGT(-13)ACGTACG type=RNA\n",
}


@pytest.mark.parametrize("width", [9, 15])
@pytest.mark.parametrize("version", TOPOLOGIES)
def test_reads_trajectory_with_either_topology(tmp_path, version, width):
    text = "".join(
        f"t = {1000 * k}\nb = 20 20 20\nE = -1.5 -1.8 0.3\n"
        + format_rows([*point, *[0.5] * (width - 3)] for point in (np.vstack(CHAINS) + k) % 20)
        for k in range(3)
    )
    top = write_text_file(tmp_path / "a.top", TOPOLOGIES[version])
    frames = simkit.load(write_text_file(tmp_path / "trajectory.dat", text), top)
    assert [(frame.step, frame.ring_count) for frame in frames] == [(0, 1), (1000, 1), (2000, 1)]
    assert_same_chains(frames[2].chains, [chain + 2 for chain in CHAINS], frames[2].box)
    with pytest.warns(SimkitWarning, match="last frame is cut short"):
        assert len(simkit.load(write_text_file(tmp_path / "cut.dat", text[:-200]), top)) == 2
    with pytest.raises(SimkitError, match="`top=`"):
        simkit.load(tmp_path / "trajectory.dat")
