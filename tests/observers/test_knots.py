"""Tests of the knot and link observers and their commands."""

import numpy as np
import pandas as pd
import pytest

from helpers.knot_shapes import (
    make_braid_rings,
    make_confined_walk,
    make_open_trefoil,
    make_torus_knot,
)
from simkit import Frame, SimkitError, SimkitWarning, identify_knot
from simkit.observers.knots import KnotObserver, LinkObserver


def make_blend():
    return Frame(
        [make_torus_knot(2, -5), make_torus_knot(1, 1)], ids=[7, 9], linear=[make_open_trefoil()]
    )


def test_linear_chains_are_closed_only_with_open_option():
    with pytest.warns(SimkitWarning, match="linear chains are left out"):
        rings = KnotObserver().tables(make_blend())["knots"]
    assert rings[["ring", "knot", "chirality", "v3"]].to_numpy().tolist() == [
        [7, "5_1", "-", -5],
        [9, "0_1", "achiral", 0],
    ]
    tables = KnotObserver(core=True, open=True, closures=20).tables(make_blend())
    assert tables["knots"]["knot"].tolist() == ["5_1", "0_1", "3_1"]
    assert tables["knots"]["closed"].tolist() == [True, True, False]
    assert tables["knots"]["core_start"].isna().tolist() == [False, True, False]
    assert tables["closures"].groupby("ring")["probability"].sum().to_dict() == pytest.approx(
        {10: 1}
    )
    with pytest.raises(SimkitError, match="only linear chains"):
        KnotObserver().tables(Frame([], linear=[make_open_trefoil()]))


@pytest.mark.parametrize("observer", [KnotObserver(True, True, 5), LinkObserver()])
def test_empty_tables_keep_column_types(observer):
    full = observer.tables(Frame(make_braid_rings([1, 1]), linear=[make_open_trefoil()]))
    for name, empty in observer.tables(Frame([])).items():
        assert len(full[name]) and empty.empty
        assert empty.dtypes.to_dict() == full[name].dtypes.to_dict()


def test_self_intersection_error_names_ring_id():
    bow_tie = [(0, 0, 0), (1, 1, 0), (1, 0, 0), (0, 1, 0)]
    with pytest.raises(SimkitError, match="ring 12 passes through itself"):
        KnotObserver().tables(Frame([make_torus_knot(2, 3), bow_tie], ids=[5, 12]))


def test_links_are_found_across_the_periodic_boundary():
    a, b = make_braid_rings([1, -2, 1, -2, 1])
    table = LinkObserver().tables(Frame([a, b + np.array([50, 0, 0])], box=50))["links"]
    columns = ["ring_a", "ring_b", "image_x", "link", "linking_number", "linked"]
    assert table[columns].to_numpy().tolist() == [[1, 2, -1, "L5a1", 0, True]]


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_large_determinants_round_trip_through_output_file(cli, tmp_path, suffix):
    tangle = make_confined_walk(np.random.default_rng(5), 1000, 4.5)
    files = [tmp_path / "trefoil.npy", tmp_path / "tangle.npy"]
    for file, curve in zip(files, (make_torus_knot(2, 3), tangle), strict=True):
        np.save(file, np.concatenate([curve, curve[:1]]))
    output = tmp_path / f"knots{suffix}"
    outcome = cli("knots", *files, "-o", output)
    assert outcome.code == 0
    assert "some names are unresolved" in outcome.err
    table = pd.read_csv(output) if suffix == ".csv" else pd.read_parquet(output)
    assert [int(value) for value in table["determinant"]] == [3, identify_knot(tangle).determinant]


def test_commands_print_summaries_and_errors(cli, tmp_path):
    chain, pair, probabilities_file = (
        tmp_path / "chain.npy",
        tmp_path / "pair.npy",
        tmp_path / "probabilities.csv",
    )
    np.save(chain, make_open_trefoil())
    refused = cli("knots", chain)
    assert refused.code == 1
    assert "--open" in refused.err
    assert "need --open" in cli("knots", chain, "--probabilities", probabilities_file).err
    assert "--probabilities" in cli("knots", chain, "--open", "--closures", 5).err
    assert (
        "1  3_1"
        in cli("knots", chain, "--open", "--core", "--probabilities", probabilities_file).out
    )
    assert pd.read_csv(probabilities_file)["knot"][0] == "3_1"
    np.save(
        pair, np.stack([make_torus_knot(1, 2), make_torus_knot(1, 2)[:, [1, 0, 2]] * [-1, 1, 1]])
    )
    assert "1  L4a1" in cli("links", pair).out


def test_small_determinants_are_stored_as_integers(cli, tmp_path):
    np.save(tmp_path / "a.npy", [make_torus_knot(2, 3), make_torus_knot(2, 5)])
    assert cli("knots", tmp_path / "a.npy", "-o", tmp_path / "a.parquet").code == 0
    assert pd.read_parquet(tmp_path / "a.parquet")["determinant"].tolist() == [3, 5]
