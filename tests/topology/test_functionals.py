import numpy as np
import pytest

from simkit.errors import SimkitError
from simkit.topology.functionals import functionals


def test_regular_polygon_has_exact_values():
    angles = 2 * np.pi * np.arange(40) / 40
    circle = 4 * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    chords = 8 * np.sin(angles / 2)
    assert functionals([circle]).iloc[0].to_dict() == pytest.approx(
        {
            "distance_sum": 40 * chords.sum(),
            "writhe": 0,
            "curvature": 2 * np.pi,
            "max_distance": 8,
            "peaks_5": 2,
            "peaks_10": 0,
            "peaks_20": 0,
            "acn": 0,
            "entanglement": 0,
            "rg": 4,
        }
    )


def test_entanglement_matches_naive_count():
    curve = np.random.default_rng(0).normal(size=(30, 3)) * 3
    pairs = [(i, j) for j in range(30) for i in range(j) if 10 <= j - i <= 20]
    count = sum(np.linalg.norm(curve[i] - curve[j]) <= 5 for i, j in pairs)
    table = functionals([curve], ["entanglement"], own={"beads": len})
    assert table.to_dict("records") == [{"entanglement": count, "beads": 30}]


@pytest.mark.parametrize(
    ("options", "cause"), [({"names": ["size"]}, "none of"), ({"own": {"x": np.abs}}, "one finite")]
)
def test_rejects_invalid_functionals(options, cause):
    with pytest.raises(SimkitError, match=cause):
        functionals([np.eye(3)], **options)


@pytest.mark.reference
def test_published_curves_match_published_ranges(reference):
    file = reference / "knots/geoknot/0_1_ood_1.csv.gz"
    table = functionals(
        np.loadtxt(file, delimiter=",").reshape(-1, 100, 3), ["acn", "entanglement"]
    )
    expected = np.array([[30, 840], [92, 2500]])
    assert table.quantile([0.01, 0.99]).to_numpy() == pytest.approx(expected, rel=0.12)
