import pytest

from helpers.trajectory_files import make_circle, make_rod
from simkit import Frame, SimkitError
from simkit.observers.averaging import label_species

FRAME = Frame([make_circle(24), make_circle(30)], linear=[make_rod(24)])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["ring", "ring", "linear"]),
        ({"split": "length"}, ["ring N=24", "ring N=30", "linear N=24"]),
        ({"split": "species", "species": {"hot": [2, 3]}}, ["ring", "hot ring", "hot linear"]),
    ],
)
def test_labels_never_mix_kinds(options, expected):
    assert label_species(FRAME, **options).tolist() == expected


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"split": "size"}, "kind, length or species"),
        ({"split": "species"}, "needs the chain ids"),
        ({"species": {"a": [9]}}, "chain 9"),
        ({"species": {"a": [1], "b": [1, 2]}}, "another species"),
    ],
)
def test_invalid_species_rejected(options, cause):
    with pytest.raises(SimkitError, match=cause):
        label_species(FRAME, **options)
