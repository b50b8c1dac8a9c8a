import numpy as np
import pytest
from scipy.spatial import KDTree

import simkit
from simkit.errors import SimkitError, SimkitWarning
from simkit.lattice.melt import GrowingMelt, lattice_melt
from simkit.runs.melt import equilibrated_melt
from simkit.seeds import create_generator
from simkit.topology.gauss.linking import find_links
from simkit.topology.knots import identify_knots


def compute_bond_lengths(frame):
    closed = [np.vstack([ring, ring[0]]) for ring in frame.rings]
    return np.linalg.norm(np.vstack([np.diff(c, axis=0) for c in closed + frame.linear]), axis=1)


@pytest.mark.parametrize(
    ("beads", "linear", "density", "stiffness"),
    [(120, 0, 0.85, 1.5), (51, 7, 0.85, 0.0), (60, 0, 0.1, 3.0), (25, 0, 1.0, 1.5)],
)
def test_melt_has_valid_geometry_and_topology(beads, linear, density, stiffness):
    options = {"linear": linear, "linear_beads": 33, "density": density, "stiffness": stiffness}
    frame = lattice_melt(30, beads, sweeps=1000, **options)
    assert list(map(len, frame.chains)) == [beads] * 30 + [33] * linear
    assert len(frame.positions) / frame.box.volume == pytest.approx(density)
    assert 0.8 < compute_bond_lengths(frame).min() < compute_bond_lengths(frame).max() < 1.25
    assert not KDTree(frame.box.wrap(frame.positions)[0], boxsize=frame.box.lengths).query_pairs(
        0.8
    )
    assert {knot.name for knot in identify_knots(frame.rings)} == {"0_1"}
    assert find_links(frame).empty


def test_seed_determines_melt():
    first, repeated, other = (lattice_melt(20, 20, seed=s, sweeps=200).positions for s in (1, 1, 2))
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(("rings", "beads"), [(1, 6), (0, 3)])
def test_single_chain_corners_follow_boltzmann_distribution(rings, beads):
    # Of the 22 hexagons, the 6 flat ones have 4 corners and the others 6. Of the 5 ways to take a
    # second step, 4 turn.
    straight_weight, bent_weight = (
        (6 * np.exp(-0.7 * 4), 16 * np.exp(-0.7 * 6)) if rings else (1, 4 * np.exp(-0.7))
    )
    melt = GrowingMelt(np.array([5, 5, 6]), np.array([beads]), rings, 0.7, create_generator(1))
    melt.run_sweeps(2000)
    straight = []
    for _ in range(5000):
        melt.run_sweeps(10)
        if len(chain := melt.build_frame().chains[0]) == beads:
            straight.append(np.ptp(chain, axis=0).max() == 2)
    assert np.mean(straight) == pytest.approx(
        straight_weight / (straight_weight + bent_weight), abs=0.04
    )


def test_ring_size_matches_reference_melt():
    melt = equilibrated_melt(50, 200, seed=3, relax_time=0)
    assert melt.sizes[100:].mean() == pytest.approx(30.6, rel=0.05)
    assert abs(melt.drift) < 0.08


def test_command_writes_relaxed_melt(cli, tmp_path):
    output = tmp_path / "melt.data"
    outcome = cli("melt", "--rings", 24, "--beads", 25, "--linear", 2, "--relax", 3, "-o", output)
    assert outcome.code == 0, outcome.err
    assert "24 rings of 25 beads" in outcome.out
    frame = simkit.load(output)[0]
    assert (frame.ring_count, len(frame.linear)) == (24, 2)
    assert compute_bond_lengths(frame).mean() == pytest.approx(0.964, abs=0.006)
    assert find_links(frame).empty


def test_command_rejects_other_format_suffix(cli, tmp_path):
    outcome = cli("melt", "--rings", 24, "--beads", 25, "-o", tmp_path / "melt.npz")
    assert (outcome.code, list(tmp_path.iterdir())) == (1, [])
    assert "call it melt.data" in outcome.err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rings": 0}, "0 rings"),
        ({"beads": 2}, "at least 3"),
        ({"density": 1.4}, "density"),
        ({"density": float("nan")}, "density"),
        ({"density": 1e-9}, "limit"),
        ({"rings": 1, "beads": 8}, "too small"),
        ({"stiffness": -1}, "stiffness"),
        ({"seed": -1}, "seed"),
        ({"sweeps": 0}, "sweeps"),
        ({"rings": 4, "relax_time": 1}, "4.5σ wide, and dynamics needs 5.5σ"),
        ({"relax_time": -1}, "relaxation"),
        ({"relax_time": 1, "engine": "gromacs"}, "engine"),
    ],
)
def test_invalid_settings_raise_error(options, cause):
    with pytest.raises(SimkitError, match=cause):
        equilibrated_melt(**{"rings": 20, "beads": 20, "relax_time": 0} | options)


@pytest.mark.parametrize(
    ("options", "cause"), [({"stiffness": 4}, "calibrated"), ({"rings": 2}, "Rg wide")]
)
def test_unreliable_settings_emit_warning(options, cause):
    with pytest.warns(SimkitWarning, match=cause):
        equilibrated_melt(**{"rings": 40, "beads": 60, "relax_time": 0, "sweeps": 2000} | options)
