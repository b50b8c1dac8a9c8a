"""The observer of primitive paths, its estimators, and its command."""

import numpy as np
import pandas as pd
import pytest

import simkit
from helpers.ring_shapes import make_circle
from helpers.walks import make_hook, make_polyline, make_walk_frame

BLEND = {
    "seed": 1,
    "system": {"kind": "blend", "rings": 3, "beads": 30, "linear": 8, "linear_beads": 30},
    "stages": {"equilibration": 0, "production": 400},
    "observe": {"entanglements": 200},
}
BLEND["system"] |= {"density": 0.85, "start": "lattice"}


def get_estimates(table, **options):
    summary = simkit.summarise_entanglements(table, **options)
    return summary.set_index(["species", "quantity"]).sort_index()


def make_table(path_lengths, **columns):
    rows = {"chain": 1, "kind": "linear", "beads": 101, "end_to_end": 10.0, "kinks": 4}
    return pd.DataFrame({"path_length": path_lengths} | rows | columns)


def test_estimators_match_their_formulas():
    values = get_estimates(make_table([10.0, 30.0], chain=[1, 2])).loc["linear", "value"]
    assert values.to_dict() == pytest.approx(
        {
            "beads": 101,
            "path_length": 20,
            "kinks": 4,
            "mean_square_end_to_end": 100,
            "ne_classical_kink": 10100 / 501,
            "ne_modified_kink": 101 / 4,
            "ne_classical_coil": 25,
            "ne_modified_coil": 100 / 4,
            "tube_diameter": 5,
        }
    )


@pytest.mark.parametrize("unit", ["chain", "replica"])
def test_errors_are_those_of_independent_units(unit):
    lengths = pd.Series(np.random.default_rng(0).normal(20, 1, 40))
    columns = {"replica": lengths.index // 10, "frame": lengths.index % 10}
    table = make_table(lengths, **(columns if unit == "replica" else {"chain": lengths.index}))
    errors = get_estimates(table).loc["linear", "error"]
    expected = lengths.groupby(table[unit]).mean().sem()
    assert errors["path_length"] == pytest.approx(expected)
    assert errors["tube_diameter"] == pytest.approx(expected * 100 / lengths.mean() ** 2, 0.02)


def test_repeating_frames_does_not_shrink_error():
    lengths = np.random.default_rng(0).normal(20, 1, 40)
    errors = [
        get_estimates(make_table(values, frame=range(len(values)))).loc["linear", "error"]
        for values in (lengths, lengths.repeat(8))
    ]
    assert errors[1]["path_length"] == pytest.approx(errors[0]["path_length"], 0.3)


def test_unentangled_chains_have_no_modified_estimates():
    frame = simkit.Frame([], linear=[make_hook(2)[0], [(9, 9, 9), (9, 9, 10)]])
    values = get_estimates(simkit.find_primitive_paths(frame).chains, split="length")["value"]
    assert values["linear N=2", "ne_classical_kink"] == 1
    assert values["linear N=2"][["ne_modified_kink", "ne_modified_coil"]].isna().all()


def test_holders_are_listed_beside_threadings():
    rod = make_polyline((0, 0, -6), (0, 0, 6))
    hairpin = make_polyline((2, 1, -5), (2, 1, 3), (2, -1, 3), (2, -1, -5))
    frame = simkit.Frame([make_circle(40, 6)], linear=[rod, hairpin])
    holders = simkit.EntanglementObserver().tables(frame)["holders"]
    rows = holders[["ring", "chain", "holds", "piercings"]].to_numpy().tolist()
    assert rows == [[1, 2, True, 1], [1, 3, False, 2]]
    assert holders["depth"].tolist() == pytest.approx([6, 8])


def test_command_writes_every_table(cli, tmp_path):
    frames = [make_walk_frame(seed, 30, 40, 12) for seed in range(2)]
    files = [tmp_path / f"{index}.data" for index in range(2)]
    for file, frame in zip(files, frames, strict=True):
        simkit.write_data(file, frame)
    names = ("output", "kinks", "paths", "holders", "summary")
    options = [f"--{name}={tmp_path / name}.csv" for name in names]
    outcome = cli("entanglements", *files, "--replicas", *options)
    assert "ne_classical_coil" in outcome.out
    chains, kinks, paths, holders, summary = (pd.read_csv(f"{tmp_path / n}.csv") for n in names)
    assert list(chains)[3:] == ["chain", "kind", "beads", "end_to_end", "path_length", "kinks"]
    assert len(paths) - 2 * 60 >= len(kinks) == chains["kinks"].sum() > 60
    assert holders.empty
    replica_means = chains.groupby("file")["kinks"].mean()
    row = summary.set_index("quantity").loc["kinks"]
    assert (row["value"], row["error"]) == pytest.approx(
        (replica_means.mean(), replica_means.sem())
    )


def test_command_reports_that_rings_have_no_entanglement_length(cli, tmp_path):
    simkit.write_data(tmp_path / "ring.data", simkit.Frame([make_circle(30, 5)], 40))
    outcome = cli("entanglements", tmp_path / "ring.data")
    assert outcome.code == 0
    assert "no linear chains, so there is no entanglement length" in outcome.out


def test_run_records_what_its_frames_give(tmp_path):
    run = simkit.run(BLEND, tmp_path / "run", threads=1)
    offline = simkit.analyse(run, simkit.EntanglementObserver())
    for name in ("entanglements", "kinks", "holders"):
        columns = offline[name].columns.drop("file")
        assert len(offline[name])
        pd.testing.assert_frame_equal(run.table(name)[columns], offline[name][columns], False)


def test_mdanalysis_gives_the_same_table(tmp_path):
    import MDAnalysis

    from simkit.observers.mdanalysis import Entanglements

    frame = simkit.Frame([], 30, linear=make_hook(2))
    simkit.write_data(file := tmp_path / "hook.data", frame, wrap=False)
    universe = MDAnalysis.Universe(file, atom_style="id resid type x y z")
    table = Entanglements(universe, self_entanglement=True).run().results.entanglements
    assert table["path_length"].tolist() == pytest.approx([10, 10], abs=0.003)
