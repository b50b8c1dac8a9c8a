"""A melt that LAMMPS shears through several flips of its box."""

import numpy as np
import pandas as pd
import pytest

import simkit

RING_COUNT, BEAD_COUNT, STRAIN_RATE, STEP_COUNT = 12, 50, 0.04, 8000
DECK = """
atom_style angle
read_data {directory}/melt.data
change_box all triclinic
pair_style lj/cut 1.122462
pair_coeff * * 1 1
pair_modify shift yes
bond_style fene
bond_coeff * 30 1.5 1 1
special_bonds fene
angle_style cosine
angle_coeff * 1.5
neigh_modify every 1 delay 0
timestep 0.01
fix move all nve
fix shear all deform 1 xy erate {rate} remap v
compute thermal all temp/deform
fix heat all langevin 1 1 1 7
fix_modify heat temp thermal
dump unwrapped all custom 100 {directory}/unwrapped.dump id mol xu yu zu
dump flags all custom 100 {directory}/flags.dump id mol x y z ix iy iz
dump wrapped all custom 100 {directory}/wrapped.dump id mol x y z
"""


def find_naive_events(frames):
    """Follow each pair by the vector between its centres, which no choice of basis changes."""
    spells, open_spells = [], []
    for frame in frames:
        previous, open_spells = open_spells, []
        for row in simkit.find_threadings(frame).itertuples():
            active = frame.chain(row.active, (row.image_x, row.image_y, row.image_z))
            vector = active.mean(axis=0) - frame.chain(row.passive).mean(axis=0)
            pair, limit = [row.passive, row.active], frame.box.vectors[0, 0] / 2
            matches = (s for s in previous if s["pair"] == pair)
            spell = next((s for s in matches if np.linalg.norm(s["vector"] - vector) < limit), None)
            if spell is None:
                spells.append(spell := {"pair": pair})
            spell |= {"vector": vector, "last": frame.step}
            if row.depth >= 3:
                spell.setdefault("birth", frame.step)
            open_spells.append(spell)
    return sorted([*s["pair"], s["birth"], s["last"]] for s in spells if "birth" in s)


@pytest.mark.usefixtures("needs_lammps")
def test_deep_threadings_last_through_flips_in_situ_and_in_dumps(tmp_path):
    melt = simkit.equilibrated_melt(RING_COUNT, BEAD_COUNT, seed=1, relax_time=5, threads=1)
    simkit.write_data(tmp_path / "melt.data", melt.frame)
    with simkit.open_lammps() as lmp:
        lmp.commands_string(DECK.format(directory=tmp_path, rate=STRAIN_RATE))
        attachment = simkit.attach(lmp, tmp_path / "run", threads=1, threading=100, trajectory=300)
        lmp.command(f"run {STEP_COUNT}")
        attachment.close()
    frames = list(simkit.load(tmp_path / "unwrapped.dump"))
    tilts = np.array([frame.box.vectors[1, 0] for frame in frames])
    flips = 100 * np.flatnonzero(np.diff(tilts) < 0)
    assert len(flips) >= 3
    expected = find_naive_events(frames[1:])
    assert sum(birth <= flip < last for *_, birth, last in expected for flip in flips) >= 5

    for name in ("run", "unwrapped.dump", "flags.dump", "wrapped.dump"):
        # Only some builds of LAMMPS show step 0 to the plug-in.
        first = int(name != "run" or simkit.RunFolder(tmp_path / name).frames[0].step == 0)
        tables = simkit.analyse_dynamics(
            tmp_path / name, tmp_path / "out", frames=slice(first, None), clock="step", threads=1
        )
        events = pd.read_csv(tmp_path / "out" / "events.csv")
        actual = events[["passive", "active", "birth", "last_seen"]].to_numpy().tolist()
        assert sorted(actual) == expected, name
        assert set(tables["g3"]["components"]) == {"yz"}
