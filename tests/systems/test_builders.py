"""Every system is built unlinked, with its knot and density, and stays so."""

import numpy as np
import pytest

import simkit
from helpers.simulation import ROOT
from simkit.errors import SimkitError
from simkit.frame import Box, Frame
from simkit.io.lammps_write import write_data
from simkit.lattice.knots import sample_lattice_knot
from simkit.runs import load_config, relax, run, simulate
from simkit.systems import shapes
from simkit.systems.builders import KnotSystem, MeltSystem, SolutionSystem
from simkit.systems.model import Model

COMPRESSION_STAGES = {"compression": 1500, "equilibration": 100}
SYSTEMS = {
    "pairs": ({"kind": "pair", "beads": 20, "separation": 0, "pairs": 3}, {"equilibration": 1000}),
    "solution": ({"kind": "solution", "rings": 5, "beads": 20, "density": 0.4}, COMPRESSION_STAGES),
    "blend": (
        {"kind": "blend", "rings": 3, "beads": 20, "linear": 3, "linear_beads": 9, "density": 0.4},
        COMPRESSION_STAGES,
    ),
    "collapsed melt": (
        {"kind": "melt", "start": "collapse", "rings": 8, "beads": 20},
        {"collapse": 500, "isobaric": 1500, **COMPRESSION_STAGES},
    ),
    "lattice melt": ({"kind": "melt", "rings": 10, "beads": 30}, {"equilibration": 300}),
    "confined knot": (
        {"kind": "knot", "knot": "5_2", "beads": 61, "confinement": 4},
        COMPRESSION_STAGES,
    ),
}


@pytest.mark.parametrize("name", SYSTEMS)
def test_system_topology_before_and_after_run(engine, tmp_path, name):
    system, stages = SYSTEMS[name]
    model = {"timestep": 0.01, "bending": 1.5}
    config = {"system": system, "stages": stages, "model": model, "engine": engine, "seed": 2}
    last = run(config, tmp_path).last_frame
    for frame in (simkit.load(tmp_path / "start.data")[0], last):
        assert simkit.find_links(frame).empty
        assert {k.name for k in simkit.identify_knots(frame.rings)} == {system.get("knot", "0_1")}
        assert {len(ring) for ring in frame.rings} == {system["beads"]}
        assert len(frame.linear) == system.get("linear", 0)
    if volume := load_config(config).system.volume:
        assert last.box.volume == pytest.approx(volume, rel=1e-9)
    if "confinement" in system:
        assert np.linalg.norm(last.positions, axis=1).max() < system["confinement"] - 0.7


@pytest.mark.parametrize("name", ["3_1", "7_4", "9_42", "10_132"])
def test_knot_builds_with_either_chirality_and_odd_length(name):
    right, left = (
        simkit.identify_knot(
            KnotSystem(knot=name, chirality=chirality, beads=beads).build(Model(), 0).rings[0]
        )
        for chirality, beads in (("right", 100), ("left", 101))
    )
    assert name in right.candidates
    assert name in left.candidates
    assert (right.chirality[0], left.chirality[0]) == ("+", "-")


@pytest.mark.parametrize(
    ("spelling", "signs"), [("-", "-#-"), ("+#-", "+#-"), ("left#right", "+#-")]
)
def test_requested_chirality_matches_reported_chirality(spelling, signs):
    ring = KnotSystem(knot="3_1#3_1", chirality=spelling).build(Model(), 0).rings[0]
    assert simkit.identify_knot(ring).chirality == signs


def test_wide_wall_confines_ring(needs_lammps):
    system = {"kind": "knot", "knot": "0_1", "beads": 8, "confinement": 20}
    config = {"system": system, "engine": "lammps", "seed": 1, "model": {"friction": 0.01}}
    frame = simulate(config | {"stages": {"compression": 1000, "equilibration": 100_000}})
    assert frame.box.lengths.min() > 40
    assert np.linalg.norm(frame.positions, axis=1).max() < 20


def test_lattice_knot_of_wrong_type_is_resampled(monkeypatch):
    def sample_wrong_knot_first(name, chirality, edges, seed):
        return sample_lattice_knot("5_1" if seed == 0 else name, chirality, edges, seed)

    monkeypatch.setattr("simkit.lattice.knots.sample_lattice_knot", sample_wrong_knot_first)
    assert (
        simkit.identify_knot(KnotSystem(knot="10_132").build(Model(), 0).rings[0]).name == "10_132"
    )


@pytest.mark.parametrize(
    "system",
    [
        SolutionSystem(rings=512, beads=100, density=0.5),
        MeltSystem(rings=200, beads=400, start="collapse"),
    ],
    ids=["solution", "melt"],
)
def test_paper_systems_start_without_contacts(system):
    from scipy.spatial import KDTree

    frame = system.build(Model(), 0)
    tree = KDTree(frame.positions - frame.box.origin, boxsize=frame.box.lengths)
    assert len(tree.query_pairs(1.5)) == system.total_beads  # The bonds, and nothing else.


def test_trefoil_keeps_type_at_high_temperature(engine):
    system, stages = {"kind": "knot", "knot": "3_1", "beads": 50}, {"equilibration": 10_000}
    config = {"system": system, "stages": stages, "model": {"temperature": 10}, "engine": engine}
    ring = simulate(config | {"seed": 3}).rings[0]
    assert simkit.identify_knot(ring).name == "3_1"
    assert np.linalg.norm(np.diff(ring, axis=0), axis=1).mean() == pytest.approx(0.97, abs=0.02)


def test_relax_keeps_ids_and_links(engine):
    rings = simkit.load(ROOT / "examples" / "catenane.data")[0].rings
    box = Box([[30, 0, 0], [4, 30, 0], [0, 3, 30]])
    frame = relax(Frame(rings, box, ids=[7, 40]), 3, seed=1, engine=engine)
    assert frame.step == 1000
    assert simkit.find_links(frame)[["ring_a", "ring_b"]].to_numpy().tolist() == [[7, 40]]


def test_relax_keeps_dimers():
    dimer = np.array([[0, 0, 3], [0, 0, 4.0]])
    frame = relax(
        Frame([shapes.make_circle(20)], shapes.make_cubic_box(20), linear=[dimer]), 0.1, seed=1
    )
    assert [len(chain) for chain in (*frame.rings, *frame.linear)] == [20, 2]


def test_default_box_is_centred_on_frame():
    near, far = (relax(Frame([shapes.make_circle(20) + x]), 0.1, seed=1) for x in (0, 500))
    assert far.box.lengths == pytest.approx(near.box.lengths)
    assert far.positions.mean(axis=0) == pytest.approx(500, abs=2)


@pytest.mark.parametrize(
    ("rings", "message"),
    [
        ([shapes.make_circle(20), shapes.make_circle(20) + 0.1], "two beads are 0.173 apart"),
        (
            [shapes.make_circle(20) + np.array([0, 0, z]) for z in (-9.8, 9.8)],
            "two beads are 0.4 apart",
        ),
        ([1.6 * shapes.make_circle(20)], "overstretched to 1.55"),
    ],
)
def test_invalid_data_file_is_rejected_before_writing(tmp_path, rings, message):
    write_data(tmp_path / "bad.data", Frame(rings, shapes.make_cubic_box(20)), model={"bending": 0})
    with pytest.raises(SimkitError, match=message):
        run({"system": {"kind": "data", "file": str(tmp_path / "bad.data")}}, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_tadpole_is_rejected():
    tail = np.array([[0, 0, 3], [0, 0, 4.0]])
    frame = Frame([shapes.make_circle(20)], shapes.make_cubic_box(20), linear=[tail])
    frame.parent_ids = np.array([1, 1])
    with pytest.raises(SimkitError, match="rings with tails"):
        relax(frame, 0.1)
