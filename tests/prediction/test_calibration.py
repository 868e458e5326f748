import numpy as np
import pytest
from scipy import stats

from keras_msrl.data.references import reference_bank
from keras_msrl.prediction.calibration import follow_reference, order_by_usefulness


@pytest.mark.parametrize("seed", range(3))
def test_calibration_is_the_interpolated_quantile_map_and_loses_nothing(seed):
    rng = np.random.default_rng(seed)
    latent = rng.gamma(2, size=(20_000, 2)) @ rng.normal(size=(2, 2))
    calibration = follow_reference(latent, *reference_bank("uniform", 2, 0), is_spherical=False)
    r, white = calibration.apply(np, latent), (latent - calibration.centre) @ calibration.rotation
    for column in range(2):
        squashed = white[:, column] / np.sqrt(4 + white[:, column] ** 2)
        naive = np.interp(squashed, calibration.knots[column], calibration.quantiles[column])
        np.testing.assert_allclose(r[:, column], naive, atol=1e-12)
        assert stats.kstest(r[:, column], "uniform").statistic < 0.01
        assert (np.diff(r[np.argsort(white[:, column]), column]) > 0).all()


def test_calibration_of_few_rows_does_not_magnify_rounding_errors():
    bank, rng = reference_bank("gaussian", 2, 0), np.random.default_rng(0)
    points = np.linspace(-4, 4, 20_001)[:, None] * np.ones(2)
    for _ in range(10):
        latent = rng.normal(size=(100, 2)).clip(-1.5, 1.5)
        r = follow_reference(latent, *bank, is_spherical=False).apply(np, points)
        assert (np.abs(np.diff(r, axis=0)) / np.diff(points, axis=0)).max() < 150


def test_the_linear_predictor_comes_first_and_then_the_spread():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(20_000, 3))
    y = 2 * truth[:, 0] + np.exp(truth[:, 1]) * rng.normal(size=20_000)
    latent = truth @ rng.normal(size=(3, 3)) + 5
    slices = [np.digitize(y, np.quantile(y, np.linspace(0.1, 0.9, 9)))]
    r = order_by_usefulness(latent, y[:, None], slices).apply(np, latent)
    assert (np.abs(np.mean(r * truth, axis=0)) > 0.97).all()
