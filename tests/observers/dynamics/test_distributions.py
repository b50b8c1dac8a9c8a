import numpy as np

from helpers.histories import make_tables
from simkit import threading_dynamics


def test_histograms_match_numpy():
    rng = np.random.default_rng(0)
    depths = rng.exponential(8, (50, 6)) * (rng.random((50, 6)) < 0.5)
    tables = make_tables(depths)
    threading = tables["threading"]
    threading.loc[0, "depth"] = np.nan
    threading["q"] = threading["depth"] / (200 - threading["depth"])
    tables["areas"]["area"] = rng.uniform(5, 9, 300)
    is_deep = (~(threading["depth"] < 3)).sum()
    neighbours = np.arange(300) < is_deep
    values = {"area": tables["areas"]["area"], "threads": neighbours, "threaded_by": neighbours}
    values |= {name: threading[name].dropna() for name in ("depth", "q")}
    histograms = threading_dynamics(tables)["distributions"].groupby("quantity")
    assert set(histograms.groups) == set(values)
    for name, bins in histograms:
        edges, samples = [*bins["low"], bins["high"].iloc[-1]], np.asarray(values[name], float)
        assert bins["count"].tolist() == np.histogram(samples, edges)[0].tolist()
        np.testing.assert_allclose(bins["density"], np.histogram(samples, edges, density=True)[0])
        assert (bins.loc[bins["count"] > 0, "error"] > 0).all()
