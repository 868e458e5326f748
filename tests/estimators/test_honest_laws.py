"""Means, intervals and draws on skewed, small, blank and drifting data."""

import numpy as np
import pandas as pd
import pytest

from keras_msrl import MSRLClassifier, MSRLRegressor

pytestmark = pytest.mark.filterwarnings("ignore::keras_msrl.NoveltyWarning")
RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(3000, 2)), RNG.normal(size=3000)
TIME = np.arange(1500.0)


def fitted(x, y, seed=0, kind=MSRLRegressor, **options):
    return kind(max_steps=640, random_state=seed, verbose=False).fit(x, y, **options)


def figures(estimator, x, y):
    """RMSE, and the coverage and mean width of 90% intervals, which must hold the mean."""
    law = estimator.conditional(x)
    mean, (low, high) = law.mean(), law.quantiles([0.05, 0.95]).T
    assert ((low < mean) & (mean < high)).all()
    return np.mean((mean - y) ** 2) ** 0.5, np.mean((low <= y) & (y <= high)), np.mean(high - low)


@pytest.mark.parametrize("share", [0.05, 0.01, None])
def test_the_means_of_a_skewed_response_add_up_and_none_is_zero(share):
    y = np.exp(X[:1500, 0] + 2 * NOISE[:1500])
    if share:
        y *= np.random.default_rng(1).random(1500) < share * np.exp(X[:1500, 1] / 2)
    estimator = fitted(X[:1500], y)
    assert estimator.predict(X[:1500]).sum() == pytest.approx(y.sum(), rel=0.01)
    law = estimator.conditional(3 * X[1500:])
    assert law.mean().min() > 0 and list(law.atoms) == ([0] if share else [])


@pytest.mark.parametrize("rows", [30, 60])
def test_intervals_from_few_rows_cover_what_they_say(rows):
    y, covered = 2 * X[:, 0] - X[:, 1] + NOISE, []
    for seed in range(10):
        own = slice(seed * rows, (seed + 1) * rows)
        estimator = MSRLRegressor(random_state=seed).fit(X[own], y[own])
        covered.append(figures(estimator, X[1000:], y[1000:])[1])
    assert 0.87 <= np.mean(covered) <= 0.94


@pytest.fixture(scope="module")
def heights():
    x = X * [10, 1] + [170, 0]
    y = 3 * x[:, 0] + 5 * x[:, 1] + 3 * NOISE
    return fitted(x[:1000], y[:1000]), x[1000:], y[1000:]


def test_intervals_widen_by_what_a_blank_column_told(heights):
    estimator, x, y = heights
    plain, main, minor = (figures(estimator, x * f, y) for f in (1, [np.nan, 1], [1, np.nan]))
    assert all(0.86 <= each[1] <= 0.94 for each in (plain, main, minor))
    assert 8 * plain[2] < main[2] and 1.5 * plain[2] < minor[2] < 2.5 * plain[2]


def test_intervals_widen_as_a_unit_gets_more_wrong(heights):
    estimator, x, y = heights
    found = [figures(estimator, x * [factor, 1], y) for factor in (1, 1.3, 2.54, 1000)]
    assert (np.diff([each[2] for each in found]) > 0).all()
    assert found[-1][1] > 0.9 and found[-1][0] < 6 * y.std()
    assert figures(estimator, x * [0.01, 1], y)[1] > 0.9


def test_a_smaller_unit_widens_intervals_though_it_is_near_the_least_value():
    x, y = np.exp(X), X[:, 0] + 0.1 * NOISE
    estimator = fitted(x[:1000], y[:1000])
    assert figures(estimator, x[1000:] / [1000, 1], y[1000:])[1] > 0.85


def test_an_unknown_label_widens_intervals_and_a_blank_softens_chances():
    x = pd.DataFrame({"site": np.where(X[:, 0] > 0, "north", "south"), "z": X[:, 1]})
    y = 10.0 * (X[:, 0] > 0) + NOISE
    assert figures(fitted(x[:1000], y[:1000]), x[1000:].assign(site=None), y[1000:])[1] > 0.85
    classifier = fitted(X[:1000], X[:1000, 0] > 0.3, kind=MSRLClassifier)
    law = classifier.conditional(X[1000:] * [np.nan, 1])
    assert -law.log_prob(X[1000:, 0] > 0.3).mean() < 0.8  # A constant guess has 0.67.


@pytest.mark.parametrize("validates", [False, True])
def test_a_trend_goes_on(validates):
    x, y = np.c_[TIME, X[:1500, 0]], 0.1 * TIME + 5 * X[:1500, 0] + NOISE[:1500]
    cut, options = (
        (800, {"validation_data": (x[800:1000], y[800:1000])}) if validates else (1000, {})
    )
    with pytest.warns(match="shifted") if validates else np.errstate():
        estimator = fitted(x[:cut], y[:cut], **options)
    error, covered, _ = figures(estimator, x[1000:], y[1000:])
    assert error <= 3 and covered >= 0.8
    near, far = (estimator.conditional([[time, 0]]).std()[0] for time in (1100, 1500))
    assert near < far < 15


def test_a_rise_that_has_ended_does_not_go_on():
    x, y = np.c_[TIME, X[:1500, 0]], 0.1 * np.minimum(TIME, 500) + NOISE[:1500]
    assert figures(fitted(x[:1000], y[:1000]), x[1000:], y[1000:])[0] < 1.5


def test_a_trend_goes_on_through_the_seasons_and_past_a_last_odd_week():
    x = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=1500)})
    y = 0.02 * TIME + 10 * np.sin(2 * np.pi * TIME / 365.25) + NOISE[:1500]
    y[1093:1100] -= 15
    error, covered, _ = figures(fitted(x[:1100], y[:1100]), x[1200:], y[1200:])
    assert error < 3 and covered > 0.85


def test_draws_of_several_responses_keep_their_dependence():
    other = np.random.default_rng(1).normal(size=1000)
    y = X[:1000] + np.c_[NOISE[:1000], -0.8 * NOISE[:1000] + 0.6 * other]
    draws = fitted(X[:1000], y).conditional(X[1000:1003]).sample(4000, seed=0)
    assert draws.shape == (3, 2, 4000)
    assert [np.corrcoef(own)[0, 1] for own in draws] == pytest.approx([-0.8] * 3, abs=0.07)


def test_bikes_in_the_next_year(data_folder):
    x = pd.read_csv(data_folder / "suite" / "bike_hourly.csv.gz", parse_dates=["dteday"])
    y, x = x.pop("cnt"), x.drop(columns=["instant", "casual", "registered"])
    is_old = x["yr"] == 0
    error, covered, _ = figures(fitted(x[is_old], y[is_old]), x[~is_old], y[~is_old])
    assert error <= 150 and covered >= 0.6
