import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import ndtr

from keras_msrl import datasets, metrics


@pytest.mark.parametrize(
    ("model", "truth"),
    [
        ("I", lambda a, b: 0.5 * a + b),
        ("II", lambda a, b: np.sqrt(a**2 + b**2) * np.log(np.sqrt(a**2 + b**2))),
        ("III", lambda a, b: (a + b) ** 2 / (1 + np.exp(a))),
        ("IV", lambda a, b: np.sin(np.pi * (a + b) / 10) + a**2),
    ],
)
def test_models_leave_noise_of_a_quarter(model, truth):
    x, y = datasets.make_simulation(model, "iii", n=20_000)
    assert np.std(y - truth(x[:, 0], x[:, 1])) == pytest.approx(0.25, abs=0.005)


@pytest.mark.parametrize(
    ("setting", "variance", "covariance"),
    [("i", 4 / 3, 0), ("ii", 1, 0), ("iii", 2.5 + 2 / 3, 2), ("iv", 1, 0.5)],
)
def test_settings_have_the_stated_moments(setting, variance, covariance):
    x, _ = datasets.make_simulation("I", setting, n=100_000, p=3)
    np.testing.assert_allclose(
        np.cov(x.T), covariance + (variance - covariance) * np.eye(3), atol=0.04
    )


def test_the_two_small_models():
    x, y = datasets.make_heteroscedastic(n=20_000)
    assert np.std((y - ndtr(x[:, 0])) / ndtr(x[:, 1])) == pytest.approx(1, abs=0.02)
    _, y = datasets.make_signed_log(n=20_000)
    assert np.mean(y > 0) == pytest.approx(0.5, abs=0.02)
    assert np.mean(np.exp(np.abs(y))) == pytest.approx(5, abs=0.03)


def test_rv_is_r_squared_in_one_dimension_and_capped_for_white_features():
    x, y = datasets.make_simulation(n=50_000, p=4)
    assert metrics.rv_coefficient(x[:, 0], y) == pytest.approx(np.corrcoef(x[:, 0], y)[0, 1] ** 2)
    assert metrics.rv_coefficient(x, x[:, 0]) == pytest.approx(0.5, abs=0.01)


def test_distance_correlation_equals_its_definition():
    x, y = datasets.make_simulation("II", n=60, p=2)
    centring = np.eye(60) - 1 / 60
    a, b = (centring @ cdist(part, part) @ centring for part in (x, y[:, None]))
    wanted = np.sqrt(np.sum(a * b) / np.sqrt(np.sum(a * a) * np.sum(b * b)))
    assert metrics.distance_correlation(x, y) == pytest.approx(wanted)


@pytest.mark.parametrize("columns", [1, 3])
def test_distance_correlation_in_blocks_equals_dcor(columns, monkeypatch):
    import dcor

    x, y = datasets.make_simulation("II", n=900, p=3)
    r, wanted = x[:, :columns] + 1e6, dcor.distance_correlation(x[:, :columns], y)
    assert metrics.distance_correlation(r, y) == pytest.approx(wanted)
    assert metrics.distance_correlation(r, np.ones(900)) == 0
    monkeypatch.setattr(metrics, "SORTING_ROWS", 100)
    assert metrics.distance_correlation(x[:, :columns], y) == pytest.approx(wanted)


def test_distance_correlation_refuses_too_many_pairs():
    with pytest.raises(ValueError, match="at most 100,000 rows"):
        metrics.distance_correlation(np.ones((100_001, 2)), np.ones(100_001))


def test_average_prediction_error_of_the_true_directions_is_the_noise():
    x, y = datasets.make_simulation(n=20_000, p=2)
    error = metrics.average_prediction_error(x[:5000] + 9, y[:5000], x[5000:] + 9, y[5000:])
    assert error == pytest.approx(0.25, abs=0.005)
    with pytest.raises(ValueError, match="rows"):
        metrics.rv_coefficient(x, y[1:])


def test_copies_of_one_coordinate_pass_marginally_and_fail_jointly():
    uniform = np.random.default_rng(1).uniform(size=(2000, 2))
    assert metrics.reference_distance(uniform[:, [0, 0]]).max() < 0.03
    assert metrics.reference_distance(uniform**2)[0] == pytest.approx(0.25, abs=0.03)
    assert metrics.reference_auc(uniform[:, [0, 0]]) > 0.95
    assert metrics.reference_auc(uniform) == pytest.approx(0.5, abs=0.04)
