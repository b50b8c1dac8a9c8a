"""Random LAMMPS decks, run with and without simkit. As a script, it checks them under MPI."""

import sys
from pathlib import Path

import numpy as np

import simkit
from helpers.plugins import DECK, open_user_lammps
from simkit.engines.lammps_library import gather_atoms

SHAPE_INTERVAL, THERMO_INTERVAL = 20, 30


def compose_commands(seed, directory):
    """Compose a valid sequence of commands, each group of which ends with a run."""
    rng = np.random.default_rng(seed)
    # LAMMPS itself rejects `pre no` after reset_timestep if the thermo output has energies.
    has_energy_columns = seed % 2 == 0
    commands = [] if has_energy_columns else ["thermo_style custom step temp"]
    is_deforming = False
    for index in range(8):
        choice = rng.choice(["run", "run", "minimize", "reset", "change_box", "deform", "restart"])
        needs_setup = index == 0 or choice not in ("run", "reset") or is_deforming
        if choice == "minimize":
            commands.append(f"minimize 0 0 {rng.integers(3, 50)} 1000")
        elif choice == "reset":
            commands.append(f"reset_timestep {rng.choice([0, 0, 20, 59, 1000])}")
            needs_setup |= has_energy_columns
        elif choice == "change_box":
            commands.append("change_box all x scale 1.01 remap")
        elif choice == "deform":
            commands.append("unfix 3" if is_deforming else "fix 3 all deform 1 y erate 0.01")
            is_deforming = not is_deforming
        elif choice == "restart":
            commands.append(f'write_restart """{directory}/{seed}.restart"""')
        steps = rng.choice([0, 7, 20, 60, 95])
        commands.append(f"run {steps}" + " pre no" * (not needs_setup and rng.random() < 0.6))
    return [*commands, "run 60"]


def check_composed_deck(seed, callback_fix, directory):
    """Assert that simkit changes no coordinate, and records each scheduled step of each run."""
    commands, path = compose_commands(seed, directory), directory / f"{callback_fix[0]}{seed}"
    run_ranges = []
    with open_user_lammps(callback_fix, DECK) as lmp:
        for command in commands:
            first_step = lmp.extract_global("ntimestep")
            lmp.command(command)
            if command.startswith("run"):
                run_ranges.append((first_step, lmp.extract_global("ntimestep")))
        expected_state = gather_atoms(lmp, "x"), gather_atoms(lmp, "v")
    with open_user_lammps(callback_fix, DECK) as lmp:
        with simkit.attach(lmp, path, shape=SHAPE_INTERVAL, thermo=THERMO_INTERVAL):
            lmp.commands_list(commands)
        assert np.array_equal(gather_atoms(lmp, "x"), expected_state[0]), commands
        assert np.array_equal(gather_atoms(lmp, "v"), expected_state[1]), commands
        is_external = not lmp.has_style("fix", "python/invoke")
        if lmp.extract_setting("world_rank") > 0:
            return
    run = simkit.RunFolder(path)
    assert run.status["state"] == "finished"
    for name, interval in (("shape", SHAPE_INTERVAL), ("thermo", THERMO_INTERVAL)):
        rows = run.table(name).query("ring == 1") if name == "shape" else run.table(name)
        assert not rows.duplicated(rows.columns.intersection(["segment", "step"])).any()
        actual = rows["step"].tolist()
        for first, last in run_ranges:
            expected = [step for step in range(first + 1, last + 1) if step % interval == 0]
            # `fix external` also observes the step at which a run starts.
            if is_external and actual[:1] == [first] and first % interval == 0:
                actual.pop(0)
            assert actual[: len(expected)] == expected, (name, first, last, commands)
            actual = actual[len(expected) :]
        assert not actual, commands


if __name__ == "__main__":
    for deck_seed in range(int(sys.argv[2])):
        for fix_style in ("python/invoke", "external"):
            check_composed_deck(deck_seed, fix_style, Path(sys.argv[1]))
