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
from simkit import Box

pytestmark = pytest.mark.filterwarnings("ignore:::MDAnalysis", "error::simkit.SimkitWarning")

CHAINS = [make_wavy_ring(1, 30, (9, 0, 1)), make_rod(30, (5, 5, 5))]


@pytest.mark.parametrize("name", ["config.Z1", "config.dat"])
@pytest.mark.parametrize("lengths", ["30 30", " 2*30 "])
def test_all_chains_are_linear_and_unwrapped(tmp_path, name, lengths):
    text = f"2\n20 20 20\n{lengths}\n{format_rows(np.vstack(CHAINS) % 20)}"
    frames = simkit.load(write_text_file(tmp_path / name, 2 * text))
    assert [frame.linear_ids.tolist() for frame in frames] == [[1, 2]] * 2
    assert_same_chains(frames[1].linear, CHAINS, frames[1].box)


@pytest.mark.parametrize(("trailer", "step"), [("-2\n3.5\n700\n", 700), ("3.5\n", None)])
def test_reads_tilt_and_step_after_beads(tmp_path, trailer, step):
    box = Box([[20, 0, 0], [3.5, 20, 0], [0, 0, 20]])
    text = f"2\n20 20 20\n30\n30\n{format_rows(box.wrap(np.vstack(CHAINS))[0])}{trailer}"
    frame = simkit.load(write_text_file(tmp_path / "a.Z1", 2 * text))[1]
    assert (frame.step, frame.box.vectors.tolist()) == (step, box.vectors.tolist())
    assert_same_chains(frame.linear, CHAINS, box)


def test_keeps_chain_of_two_beads(tmp_path):
    chains = [CHAINS[1], make_rod(2)]
    text = f"2\n40 40 40\n30 2\n{format_rows(np.vstack(chains))}"
    assert_same_chains(simkit.load(write_text_file(tmp_path / "a.Z1", text))[0].linear, chains)
