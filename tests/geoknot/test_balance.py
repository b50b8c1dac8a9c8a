import numpy as np

from simkit.geoknot.balance import select_balanced_candidates


def select_values(primary, secondary, positions):
    selection = select_balanced_candidates(primary, secondary, positions)[..., None, None]
    return [np.take_along_axis(values, selection, 2)[:, :, 0] for values in (primary, secondary)]


def draw_candidates():
    rng = np.random.default_rng(0)
    return *rng.normal(size=(2, 500, 2, 8, 3)), rng.uniform(-1, 1, (500, 1))


def test_balancing_removes_mean_shifts():
    primary, secondary, positions = draw_candidates()
    primary[:, 1, :, 0] += 0.6
    secondary[:, 1, :, 1] -= 0.6
    for values in select_values(primary, secondary, positions):
        assert np.abs(np.diff(values.mean(axis=0), axis=0)).max() < 0.05


def test_balancing_removes_shift_that_changes_sign_across_bins():
    primary, secondary, positions = draw_candidates()
    primary[:, 1, :, 0] += np.sign(positions)
    values = select_values(primary, secondary, positions)[0][positions[:, 0] > 0]
    assert np.abs(np.diff(values.mean(axis=0), axis=0)).max() < 0.08


def test_balancing_removes_correlation_in_one_class():
    primary, secondary, positions = draw_candidates()
    primary[:, 1, :, 0] = 0.6 * primary[:, 1, :, 1] + 0.8 * primary[:, 1, :, 0]
    values = select_values(primary, secondary, positions)[0]
    first, second = (np.corrcoef(values[:, index].T)[0, 1] for index in range(2))
    assert abs(first - second) < 0.1
