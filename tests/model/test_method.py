"""What training with the defaults finds, on data with a planted truth."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor

from keras_msrl import MSRL, MSRLTransformer, NothingFoundWarning, metrics, select_dimension
from keras_msrl.datasets import make_heteroscedastic, make_simulation
from keras_msrl.estimators.dimension import bisect


def train(x, y, *, epochs=None, jit_compile=True, **options):
    model = MSRL(**{"seed": 0} | options)
    model.compile(jit_compile=jit_compile)
    model.fit(x, y, epochs=epochs, verbose=0)
    return model


def recovered(r, truth):
    half = len(r) // 2
    return KNeighborsRegressor(10).fit(r[:half], truth[:half]).score(r[half:], truth[half:])


def gaussian_pair(n, correlation, columns=1):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(n, 3)), rng.normal(size=(n, columns))
    return x, correlation * x[:, :columns] + np.sqrt(1 - correlation**2) * noise


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"critic": "separable"},
        {"critic": "separable", "pairs": "all"},
        {"critic": "joint"},
        {"divergence": "js"},
        {"divergence": "chi2"},
    ],
    ids=str,
)
def test_information_of_a_gaussian_pair_is_in_nats_of_kl(options):
    x, y = gaussian_pair(8000, 0.8)
    model = train(
        x[:3000], y[:3000], dim=1, epochs=25, jit_compile=False, reference=None, **options
    )
    found = model.evaluate(x[3000:], y[3000:], verbose=0, return_dict=True)["information"]
    assert found == pytest.approx(-0.5 * np.log(1 - 0.8**2), abs=0.04)


def test_information_of_two_columns_is_not_capped_by_the_batch():
    x, y = gaussian_pair(6000, 0.98, columns=2)
    model = MSRL(reference=None, seed=0)
    model.compile()
    model.fit(x[:3000], y[:3000], batch_size=16, epochs=15, verbose=0)
    found = model.evaluate(x[3000:], y[3000:], batch_size=16, verbose=0)[1]
    assert np.log(16) < found < -np.log(1 - 0.98**2) + 0.05
    assert model.conditional(x).quantiles([0.1, 0.5, 0.9]).shape == (6000, 2, 3)
    np.testing.assert_allclose(model.conditional(x).mean().std(axis=0), 0.98, atol=0.05)


@pytest.mark.parametrize("reference", ["uniform", None])
def test_both_the_mean_and_the_spread_are_kept(reference):
    x, y = make_heteroscedastic(n=12_000, seed=1)
    estimator = MSRLTransformer(reference=reference, random_state=0).fit(x[:6000], y[:6000])
    r = estimator.transform(x[6000:])
    assert min(recovered(r, ndtr(x[6000:, column])) for column in (0, 1)) >= 0.98
    low, high = estimator.conditional(x[6000:]).quantiles([0.05, 0.95]).T
    assert 0.88 <= np.mean((low <= y[6000:]) & (y[6000:] <= high)) <= 0.92


def sine_of_normal(rng, shape):
    return np.sin(rng.normal(size=shape))


@pytest.mark.parametrize("reference", ["uniform", "gaussian", "sphere", sine_of_normal])
def test_new_data_follows_the_reference_jointly(reference):
    x, y = make_simulation("IV", "iv", n=10_000, seed=1)
    model = train(x[:4000], y[:4000], reference=reference)
    r = model.predict(np.vstack([x[4000:], make_simulation("IV", "iv", n=24_000, seed=2)[0]]))
    assert metrics.reference_distance(r, reference).max() <= 0.04
    assert metrics.reference_auc(r[:6000], reference) <= 0.60
    assert np.std(model.conditional(x[4000:]).mean() - y[4000:]) < 0.45


def test_the_response_lies_along_the_first_uniform_coordinate():
    x, y = gaussian_pair(3000, 0.95)
    model = train(x, y, dim=3, epochs=2, jit_compile=False)
    correlations = np.corrcoef(model.predict(x), y, rowvar=False)[-1, :-1]
    assert correlations[0] > 0.8
    assert np.abs(correlations[1:]).max() < 0.08


def test_without_a_reference_features_are_white_ordered_and_linear():
    x, y = make_simulation("III", "i", n=6000, seed=1)
    model = train(x[:4000], y[:4000], dim=3, reference=None)
    r = model.predict(x)
    np.testing.assert_allclose(r[:4000].mean(axis=0), 0, atol=1e-3)
    np.testing.assert_allclose(np.cov(r[:4000].T), np.eye(3), atol=2e-3)
    assert metrics.average_prediction_error(r[:4000, 0], y[:4000], r[4000:, 0], y[4000:]) < 0.27


def test_long_tails_keep_their_quantiles():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(8000, 3))
    y = np.exp(3 * x[:, 0] + 0.5 * rng.normal(size=8000))
    law = train(x[:4000], y[:4000], dim=1).conditional(x[4000:])
    low, median, high = law.quantiles([0.05, 0.5, 0.95]).T
    assert np.mean((low <= y[4000:]) & (y[4000:] <= high)) == pytest.approx(0.9, abs=0.02)
    assert np.median(np.abs(np.log(median) - 3 * x[4000:, 0])) < 0.1
    ratios = (median / np.exp(3 * x[4000:, 0]))[x[4000:, 0] > 1.9]
    assert 0.3 < np.median(ratios) < 3  # Of the top rows.
    assert np.median(law.mean() / np.exp(3 * x[4000:, 0] + 0.125)) == pytest.approx(1, abs=0.1)


def test_a_long_tail_does_not_fold_a_single_coordinate():
    model = MSRL(dim=1, members=2)
    model.compile()
    for seed in range(11, 17):
        rng = np.random.default_rng(100 + seed)
        x = rng.normal(size=(4000, 3))
        y = np.exp(3 * x[:, 0] + 0.5 * rng.normal(size=4000))
        model.restart(seed)
        model.fit(x[:1000], y[:1000], verbose=0)
        assert abs(np.corrcoef(model.predict(x)[:, 0], ndtr(x[:, 0]))[0, 1]) > 0.98


def test_mixed_response_needs_and_finds_both_directions():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5000, 5))
    group = np.where(x[:, 0] + 0.3 * rng.normal(size=5000) > 0, "up", "down")
    y = pd.DataFrame({"group": group, "size": x[:, 1] + 0.3 * rng.normal(size=5000)})
    model = train(x[:3000], y[:3000])
    assert model.response.kinds == ["categorical", "continuous"]
    law = model.conditional(x[3000:])
    assert np.abs(law.probabilities()[:, 1] - ndtr(x[3000:, 0] / 0.3)).mean() < 0.03
    assert np.std(law.mean()[:, 0] - x[3000:, 1]) < 0.1


def test_conditioning_leaves_only_the_continuous_part_to_r():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(5000, 3)), columns=list("abc"))
    x["site"] = rng.choice(["north", "south", "east"], 5000)
    mean = x["a"] * x["site"].map({"north": 1, "south": -1, "east": 0.5}) + 3 * (
        x["site"] == "east"
    )
    y = mean + 0.2 * rng.normal(size=5000)
    model = train(x[:3000], y[:3000], dim=1, condition_on=["site"])
    r = model.predict(x[3000:])
    np.testing.assert_array_equal(r, model.predict(x[3000:].assign(site="north")))
    assert recovered(r, x["a"][3000:].to_numpy()) > 0.98
    assert np.std(model.conditional(x[3000:]).mean() - mean[3000:]) < 0.12


def test_a_thousand_classes_with_rare_ones():
    rng = np.random.default_rng(0)
    labels = np.concatenate([np.arange(1000), rng.integers(0, 900, 7000)])
    x = rng.normal(size=(1000, 6))[labels] + 0.05 * rng.normal(size=(8000, 6))
    model = train(
        x[:7000], labels[:7000], dim=6, response="categorical", reference=None, members=1, epochs=40
    )
    chances = model.conditional(x[7000:]).probabilities()
    assert chances.shape == (1000, 1000)
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert np.mean(chances.argmax(axis=1) == labels[7000:]) > 0.8


def test_integer_text_and_one_hot_labels_give_one_model():
    x, y = make_simulation(n=300, p=3)
    codes = np.digitize(y, [-1, 1])
    model = MSRL(seed=0)
    model.compile(jit_compile=False)
    results = []
    for labels in (codes, np.array(list("abc"))[codes], np.eye(3)[codes]):
        model.restart(0)
        model.fit(x, labels, epochs=3, verbose=0)
        results.append(model.conditional(x).probabilities())
    np.testing.assert_array_equal(results[0], results[1])
    np.testing.assert_array_equal(results[0], results[2])


def test_select_dimension_finds_two_responses_and_reports_the_curve():
    x, y = gaussian_pair(450, 0.9, columns=2)
    result = select_dimension(x, y, hidden=(32,), max_steps=300, verbose=False)
    assert (result.dim, result.found_information) == (2, True)
    assert list(result.dims) == [1, 2, 3]
    assert result.information[0] < 0.8 * result.information[1]
    assert (result.standard_errors > 0).all()
    with pytest.warns(NothingFoundWarning):
        assert not select_dimension(
            x, y[::-1], max_dim=1, max_steps=100, verbose=False
        ).found_information


@pytest.mark.parametrize("seed", range(50))
def test_bisection_equals_a_scan_of_a_rising_curve(seed):
    curve = np.cumsum(np.random.default_rng(seed).exponential(size=10) ** 3)
    dim, tried = bisect(lambda dim: curve[dim - 1 : dim], 10, 0.1)
    assert dim == 1 + np.argmax(curve >= 0.9 * curve[-1])
    assert len(tried) <= 5


def test_bisection_does_not_compound_its_tolerance():
    assert bisect(lambda dim: np.array([0.93 ** (8 / dim)]), 8, 0.1)[0] == 4


def test_small_tables_do_not_overfit():
    x, y = make_simulation("I", "ii", n=3300, seed=1)
    found = MSRLTransformer(random_state=0).fit(x[:300], y[:300]).conditional(x[300:]).mean()
    linear = LinearRegression().fit(x[:300], y[:300]).predict(x[300:])
    assert np.std(found - y[300:]) < 1.2 * np.std(linear - y[300:])
