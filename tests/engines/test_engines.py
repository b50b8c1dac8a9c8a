"""The engines against each other and a direct energy sum, and their known pitfalls."""

import os
import sys
from contextlib import closing

import numpy as np
import pytest

from helpers.simulation import make_pair_config, wait_for_process
from simkit.engines.factory import create_engine
from simkit.engines.lammps_library import gather_atoms, open_lammps
from simkit.engines.openmm import get_platform_error
from simkit.frame import Box, Frame
from simkit.systems import shapes
from simkit.systems.builders import PairSystem
from simkit.systems.model import Model
from simkit.systems.stage import Stage, State

MODEL = Model(bending=1.5, bond_scale=2.0, attraction=0.7, fene_k=25.0, fene_r0=1.6)
PAIR = PairSystem(beads=12, separation=3.0)
TERMS = {
    "plain": {},
    "attraction": {"attraction": True},
    "bias": {"bias": PAIR.model_copy(update={"pairs": 1})},
    "many biases": {"bias": PAIR.model_copy(update={"pairs": 2, "box": 2.0})},
    "wall": {"wall": (3.7, 3.7)},
    "triclinic": {},
}


def start_engine(engine, state, stage, seed=1, platform="Reference"):
    instance = create_engine(engine, platform if engine == "openmm" else None)
    instance.start(state, stage, seed)
    return closing(instance)


def make_dense_state(term):
    """Make rings that touch each other and, unless a wall confines them, their images."""
    rng = np.random.default_rng(0)
    count = {"bias": 2, "many biases": 4}.get(term, 3)
    rings = [shapes.make_circle(12) + np.array([0.1, 0, k - 1.3]) for k in range(count)]
    linear = [] if "bias" in term else [shapes.make_arc(9) + np.array([0, 0, -2.2])]
    rings, linear = ([c + rng.normal(0, 0.04, c.shape) for c in cs] for cs in (rings, linear))
    tilt = 1.0 * (term == "triclinic")
    box = Box([[5.6, 0, 0], [tilt, 5.6, 0], [-tilt, tilt, 5.6]], -2.8)
    if term == "wall":
        box = shapes.make_cubic_box(20)
    elif term != "many biases":  # Far from the box, so that image flags matter.
        rings[1] = rings[1] + box.compute_shifts([2, 0, -1])
    return State.from_temperature(Frame(rings, box, linear=linear), 1.0, 0)


def compute_direct_energy(frame, stage):
    def sum_lennard_jones(r, cutoff=2 ** (1 / 6)):
        return np.where(r < cutoff, 4 * (r**-12.0 - r**-6.0 - cutoff**-12 + cutoff**-6), 0).sum()

    model, x = stage.model, frame.positions
    distances = np.linalg.norm(frame.box.apply_minimum_image(x[:, None] - x), axis=2)
    chain = np.repeat(frame.chain_ids, np.diff(frame.offsets))
    unbonded = np.triu(np.ones_like(distances, dtype=bool), 1)
    total = 0.0
    for k, (start, curve) in enumerate(zip(frame.offsets, frame.chains, strict=False)):
        beads = np.arange(len(curve) + (k < frame.ring_count)) % len(curve)
        unbonded[start + beads[:-1], start + beads[1:]] = False
        unbonded[start + beads[1:], start + beads[:-1]] = False
        bonds = np.diff(curve[beads], axis=0)
        r = np.linalg.norm(bonds, axis=1)
        fene = -0.5 * model.fene_k * model.fene_r0**2 * np.log(1 - (r / model.fene_r0) ** 2).sum()
        cosines = (bonds * np.roll(bonds, -1, axis=0)).sum(axis=1) / (r * np.roll(r, -1))
        bends = 1 - (cosines if k < frame.ring_count else cosines[:-1])
        total += model.bond_scale * (fene + sum_lennard_jones(r)) + model.bending * bends.sum()
    attracted = (chain[:, None] == chain) & stage.attraction
    total += sum_lennard_jones(distances[unbonded & ~attracted])
    total += model.attraction * sum_lennard_jones(distances[unbonded & attracted], 2.5)
    if stage.wall:
        total += sum_lennard_jones(stage.wall[0] - np.linalg.norm(x, axis=1))
    if pair := stage.bias:
        for a, b in x.reshape(-1, 2, pair.beads, 3).mean(axis=2):
            total += 0.5 * pair.bias_k * (np.linalg.norm(a - b) - pair.separation) ** 2
            off_site = (a + b) / 2 - pair.box * np.rint((a + b) / 2 / pair.box)
            total += 0.5 * (off_site**2).sum() * (pair.pairs > 1)
    return total


def get_forces(engine):
    if hasattr(engine, "context"):
        return engine.context.getState(forces=True).getForces(asNumpy=True)._value
    engine.lmp.commands_list(["unfix thermostat", "run 0"])
    return gather_atoms(engine.lmp, "f")


@pytest.mark.parametrize("term", TERMS)
def test_engines_match_direct_energy_and_each_other(needs_lammps, term):
    state, stage = make_dense_state(term), Stage(MODEL, 10, **TERMS[term])
    with (
        start_engine("lammps", state, stage) as lammps,
        start_engine("openmm", state, stage) as openmm,
    ):
        first, second = lammps.get_thermo(), openmm.get_thermo()
        assert first["pair_energy"] != 0
        expected = compute_direct_energy(state.frame, stage) / len(state.velocities)
        assert first["potential_energy"] == pytest.approx(expected, rel=1e-10)
        # OpenMM's pressure is a finite difference.
        assert second.pop("pressure") == pytest.approx(first.pop("pressure"), rel=1e-4, abs=1e-5)
        assert second == pytest.approx(first, rel=1e-10)
        np.testing.assert_allclose(get_forces(openmm), get_forces(lammps), rtol=1e-8, atol=1e-8)


PLATFORMS = [name for name in ("CPU", "CUDA", "HIP", "OpenCL") if not get_platform_error(name)]


@pytest.mark.parametrize("term", TERMS)
@pytest.mark.parametrize("platform", PLATFORMS)
def test_platform_matches_reference_platform(platform, term):
    state, stage = make_dense_state(term), Stage(MODEL, 10, **TERMS[term])
    with (
        start_engine("openmm", state, stage) as exact,
        start_engine("openmm", state, stage, 1, platform) as fast,
    ):
        energy = exact.get_thermo()["potential_energy"]
        assert fast.get_thermo()["potential_energy"] == pytest.approx(energy, rel=1e-6)
        assert np.linalg.norm(get_forces(fast) - get_forces(exact)) < 1e-5 * np.linalg.norm(
            get_forces(exact)
        )


@pytest.mark.parametrize("extra", [{}, {"strain_rate": -0.01}, {"isobaric": True}])
def test_chunking_and_reading_preserve_trajectory(engine, extra):
    state, stage = make_dense_state("plain"), Stage(MODEL, 1200, **extra)
    final_positions = []
    for chunks in ([1200], [7, 93, 1, 899, 200]):
        with start_engine(engine, state, stage) as instance:
            for steps in chunks:
                instance.advance(steps)
                instance.get_thermo()
            final_positions.append(instance.get_state().frame.positions)
    assert np.array_equal(*final_positions)


def test_compression_spans_all_chunks(engine):
    state, stage = make_dense_state("wall"), Stage(Model(), 3000, strain_rate=-0.02)
    with start_engine(engine, state, stage) as instance:
        for done in (500, 1000, 1500, 2000, 2500, 3000):
            instance.advance(500)
            expected = 20 * np.exp(-0.02 * 0.005 * done)
            assert instance.get_state().box.lengths == pytest.approx([expected] * 3, rel=1e-10)


def test_start_resets_variables_and_noise(engine):
    state, final_positions = make_dense_state("plain"), []
    with start_engine(engine, state, Stage(MODEL, 20)) as instance:
        for seed, model in ((1, MODEL), (1, MODEL), (2, MODEL), (1, Model())):
            instance.start(state, Stage(model, 20), seed)
            instance.advance(20)
            final_positions.append(instance.get_state().frame.positions)
    assert [np.array_equal(final_positions[0], end) for end in final_positions[1:]] == [
        True,
        False,
        False,
    ]


def test_short_chunks_preserve_temperature_and_diffusion(engine):
    pair = PairSystem(beads=50, separation=3.0)
    state = State.from_temperature(pair.build(Model(), 0), 1.0, 0)
    temperatures, bonds, drifts = [], [], []
    with start_engine(engine, state, Stage(Model(), 10**5, True, pair), platform="CPU") as instance:
        instance.advance(1000)
        for _ in range(1000):
            instance.advance(10)
            current = instance.get_state()
            temperatures.append(np.mean(current.velocities**2))
            drifts.append(np.mean(current.velocities.mean(axis=0) ** 2))
            bonds.append(np.linalg.norm(np.diff(current.frame.rings[0], axis=0), axis=1).mean())
    assert np.mean(temperatures) == pytest.approx(1, abs=0.035)
    assert np.mean(bonds) == pytest.approx(0.970, abs=0.002)
    # Equipartition gives the centre T/N; the error over 50 τ is 16%, and a motion remover gives 0.
    assert 0.5 < 100 * np.mean(drifts) < 2


@pytest.mark.needs_torch
def test_open_lammps_preserves_torch_thread_count(needs_lammps, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        open_lammps().close()
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)
    assert "OMP_NUM_THREADS" not in os.environ


@pytest.mark.needs_torch
def test_network_is_unaffected_by_opening_lammps(needs_lammps, tmp_path):
    script = (
        "import numpy as np, simkit.ml\n"
        "curves = np.random.default_rng(0).normal(size=(40, 100, 3))\n"
        "model = simkit.ml.model_class('zhang')(width=8, epochs=1).fit(curves, [0, 1] * 20)\n"
        "np.save('{}', model.predict_proba(curves))\n"
    )
    open_first = "from simkit.engines.lammps_library import open_lammps\nopen_lammps()\n"
    run = (
        f"from simkit.runs import simulate\nsimulate({make_pair_config('lammps')})\nimport torch\n"
    )
    for name, prelude in {"alone": "", "opened": open_first, "run": run}.items():
        text = prelude + script.format(name)
        code, output = wait_for_process(sys.executable, "-c", text, cwd=tmp_path)
        assert code == 0, output
        assert np.array_equal(np.load(tmp_path / f"{name}.npy"), np.load(tmp_path / "alone.npy"))
