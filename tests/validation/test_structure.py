"""The structure of the equilibrated melt of Halverson et al., against independent values."""

import pandas as pd
import pytest

pytestmark = pytest.mark.reference


def test_reference_melt_structure(cli, reference, tmp_path):
    melt = reference / "melts" / "halverson_200x200.data.gz"
    assert cli("structure", melt, "-o", tmp_path, "--no-figures").code == 0

    def read_values(name, column, separations):
        return pd.read_csv(tmp_path / f"{name}.csv")[column][separations].tolist()

    separations = [5, 10, 25, 50, 100]
    distances = read_values("internal_distances", "mean_square_distance", separations)
    assert distances == pytest.approx([9.40, 19.75, 43.83, 69.34, 87.65], abs=0.005)
    contacts = read_values("contacts", "probability", separations)
    assert contacts == pytest.approx([0.0606, 0.0311, 0.0115, 0.0062, 0.0032], abs=5e-5)
    correlations = read_values("bond_correlation", "correlation", [1, 2, 5, 10])
    assert correlations == pytest.approx([0.4616, 0.1942, -0.0295, -0.0314], abs=5e-5)
    gyration = pd.read_csv(tmp_path / "gyration.csv").iloc[0]
    columns = ["rg2", "rg2_error", "eigenvalue_ratio_2", "eigenvalue_ratio_3"]
    assert gyration[columns].tolist() == pytest.approx([30.57, 0.69, 2.20, 5.81], abs=0.005)
