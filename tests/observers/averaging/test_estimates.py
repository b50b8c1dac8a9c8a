import numpy as np
import pytest
from scipy.signal import lfilter

from simkit.observers.averaging import BlockAccumulator, detect_drift, estimate_mean, estimate_ratio


def make_correlated_series(correlation_time, length, count, seed=0):
    """Return `count` stationary AR(1) series of unit variance and zero mean, as columns."""
    decay, burn_in = np.exp(-1 / correlation_time), int(10 * correlation_time)
    noise = np.random.default_rng(seed).normal(0, (1 - decay**2) ** 0.5, (length + burn_in, count))
    return lfilter([1], [1, -decay], noise, axis=0)[burn_in:]


@pytest.mark.parametrize(
    ("correlation_time", "length"), [(0.1, 30), (0.1, 1000), (5, 200), (20, 1000), (50, 20_000)]
)
def test_one_sigma_coverage_of_correlated_series(correlation_time, length):
    estimate = estimate_mean([make_correlated_series(correlation_time, length, 600)])
    assert 0.60 <= np.mean(np.abs(estimate.value) <= estimate.error) <= 0.76


def test_error_from_replicas_equals_standard_error_of_their_means():
    replicas = make_correlated_series(5, 50, 6).T
    estimate = estimate_mean(list(replicas))
    assert estimate.value == pytest.approx(replicas.mean())
    assert estimate.error == pytest.approx(replicas.mean(axis=1).std(ddof=1) / 6**0.5)


def test_missing_values_and_single_samples():
    estimate = estimate_mean([[[1, np.nan, np.nan], [3, 5, np.nan]]])
    np.testing.assert_allclose(estimate.value, [2, 5, np.nan])
    np.testing.assert_allclose(estimate.error, [1, np.nan, np.nan])


def test_transform_propagates_correlated_errors():
    values = 10 + make_correlated_series(3, 500, 1)
    estimate = estimate_mean([np.c_[values, 2 * values]])
    assert estimate.transform(lambda means: means[1] / means[0]).error < 1e-12
    square = estimate[0].transform(np.square)
    assert square.error == pytest.approx(2 * estimate.value[0] * estimate.error[0], rel=0.01)


def test_accumulator_merges_blocks_in_order():
    values, accumulator = np.arange(37.0), BlockAccumulator(8)
    for value in values:
        accumulator.add_frame([value, -value])
    sums, counts = accumulator.get_block_sums()
    assert sums[:, 0].tolist() == np.add.reduceat(values, range(0, 37, 8)).tolist()
    assert estimate_ratio([(sums, counts)]).value.tolist() == [18, -18]


@pytest.mark.parametrize(("correlation_time", "length"), [(0.1, 20), (5, 200), (20, 2000)])
def test_drift_false_positive_rate(correlation_time, length):
    series = make_correlated_series(correlation_time, length, 200).T
    assert sum(detect_drift([values]).is_drifting for values in series) <= 3


@pytest.mark.parametrize(
    "offset",
    [np.linspace(0, 3, 1000), 8 * np.exp(-np.arange(1000) / 60)],
    ids=["trend", "transient"],
)
def test_drift_detected(offset):
    series = make_correlated_series(5, 1000, 40).T
    assert sum(detect_drift([values + offset]).is_drifting for values in series) >= 36


def test_drift_of_noiseless_series():
    assert not detect_drift([np.full(50, 0.1)]).is_drifting
    assert not detect_drift([np.zeros(50)]).is_drifting
    assert "not stationary" in detect_drift([np.arange(50)]).describe()
    assert detect_drift([(1 + np.arange(40) / 40) ** 2]).is_drifting
    assert np.isnan(detect_drift([[1, 2, 3]]).p_value)


def test_early_rare_event_is_not_drift():
    assert not detect_drift([np.arange(100) == 5]).is_drifting
    assert detect_drift([np.arange(100) <= 5]).is_drifting
