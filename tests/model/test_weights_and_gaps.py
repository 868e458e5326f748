"""Weighted rows, and responses with some values missing."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from scipy import stats

from keras_msrl import MSRLClassifier, MSRLRegressor, NothingFoundWarning, callbacks
from keras_msrl.training import sources
from tests.support.small_models import X, Y, small

pytestmark = pytest.mark.filterwarnings("ignore::keras_msrl.NothingFoundWarning")


@pytest.mark.parametrize("route", ["arrays", "stream", "estimator"])
def test_half_the_rows_shifted_by_2_at_nine_times_the_weight_shift_the_mean_by_1_8(route, model):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 4))
    is_heavy = np.arange(2000) % 2
    y, weight = x[:, 0] + 2 * is_heavy + 0.3 * rng.normal(size=2000), 1 + 8.0 * is_heavy
    if route == "estimator":
        model = MSRLRegressor(max_steps=500, random_state=0).fit(x, y, sample_weight=weight)
    elif route == "arrays":
        model.fit(x, y, sample_weight=weight, epochs=60, validation_split=0.2, verbose=0)
    else:
        stream = tf.data.Dataset.from_tensor_slices((x, y, weight)).batch(250)
        model.fit(stream, epochs=60, batch_size=256, verbose=0)
    law = model.conditional(X)
    assert np.mean(law.mean() - X[:, 0]) == pytest.approx(1.8, abs=0.1)
    assert np.mean(law.quantiles(0.3) - X[:, 0]) > 1.5  # It would be 0.1 without weights.


def test_each_buffer_of_a_stream_gets_the_steps_that_its_weight_calls_for(monkeypatch):
    monkeypatch.setattr(sources, "BUFFER_VALUES", 256)
    model, seen = small(scale_inputs=False), []

    def record(block, steps):
        seen.extend(block.inputs["x"][steps].ravel().astype(int))
        return {"loss": np.zeros(len(steps))}

    model.train_function = record
    x = np.arange(4.0).repeat(256)
    stream = tf.data.Dataset.from_tensor_slices((x, np.resize(Y, 1024), 3**x)).batch(128)
    model.fit(stream, epochs=100, verbose=0)
    assert np.bincount(seen) / len(seen) == pytest.approx(np.array([1, 3, 9, 27]) / 40, abs=0.015)


def test_r_follows_the_reference_in_the_weighted_population(model):
    weight = np.where(Y > 0, 9, 1)
    model.fit(X, Y, sample_weight=weight, epochs=30, verbose=0)
    first = model.predict(X)[:, 0]
    assert stats.kstest(np.repeat(first, weight), "uniform").statistic < 0.03
    assert stats.kstest(first, "uniform").statistic > 0.2


@pytest.mark.parametrize("options", [{}, {"critic": "separable"}, {"critic": "joint"}], ids=str)
def test_held_out_figures_with_weights_are_those_of_repeated_rows(options):
    model = small(**options, reference=None if options else "uniform")
    y = pd.DataFrame({"size": Y, "sign": X[:, 0] > 0}) if not options else pd.Series(Y)
    model.fit(X, y, epochs=30, verbose=0)
    # 128 rows that become 256: the joint critic's 256 candidates then cover both evenly.
    counts = np.repeat([1, 5], [96, 32])[np.argsort(np.argsort(Y[:128]))]
    x, y, extra = X[:128], y[:128], np.arange(128).repeat(counts)
    found = model.evaluate(x, y, sample_weight=counts, verbose=0)
    repeated = model.evaluate(x[extra], y.iloc[extra], verbose=0)
    assert found[1:3] == pytest.approx(repeated[1:3], abs=1e-4)
    assert abs(found[1] - model.evaluate(x, y, verbose=0)[1]) > 0.01


def test_equal_weights_and_rows_of_weight_zero_change_nothing(model):
    model.fit(X, Y, epochs=3, verbose=0)
    plain = model.conditional(X).mean()
    model.restart(0)
    x, y = np.vstack([X, 1e6 + X[:50]]), np.r_[Y, np.full(49, 1e9), np.nan]
    model.fit(x, y, sample_weight=np.r_[np.full(600, 7.0), np.zeros(50)], epochs=3, verbose=0)
    np.testing.assert_array_equal(model.conditional(X).mean(), plain)


def test_class_weight_is_a_sample_weight_by_label():
    labels = np.where(np.random.default_rng(0).random(600) < 0.1, "rare", "usual")
    model, results = small(), []
    stream = tf.data.Dataset.from_tensor_slices((X, labels)).batch(256)
    for data, weights in (
        ((X, labels), {"sample_weight": np.where(labels == "rare", 9, 1)}),
        ((X, labels), {"class_weight": {"rare": 9}}),
        ((stream,), {"class_weight": {"rare": 9}}),
    ):
        model.restart(0)
        model.fit(*data, epochs=3, verbose=0, **weights)
        results.append(model.conditional(X).probabilities())
    np.testing.assert_array_equal(results[0], results[1])
    share = 9 * np.mean(labels == "rare") / (1 + 8 * np.mean(labels == "rare"))
    assert model.response.classes[0].shares[0] == pytest.approx(share)
    assert [each[:, 0].mean() for each in results] == pytest.approx([share] * 3, abs=0.1)


def test_few_heavy_held_out_rows_count_as_few(model):
    weight = np.r_[1e9, 1e9, np.ones(598)]
    with pytest.warns(NothingFoundWarning, match="on 2 held-out rows"):
        model.fit(X, Y, epochs=2, validation_data=(X, Y, weight), verbose=0)


def test_an_estimator_takes_its_weights_by_keyword_only():
    with pytest.raises(TypeError, match="positional"):
        MSRLClassifier().fit(X, Y > 0, np.ones(600))


def test_each_row_trains_on_the_responses_that_it_has():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 4))
    noisy = x + 0.2 * rng.normal(size=x.shape)
    y = pd.DataFrame(
        {"a": noisy[:, 0], "b": 5 + noisy[:, 1], "c": np.where(noisy[:, 2] > 0, "up", "down")}
    )
    kept = rng.integers(4, size=3000)  # No row is complete, and a quarter have nothing.
    gappy = y.where(kept[:, None] == np.arange(3))
    model, watcher = small(dim=3), callbacks.TSPInformation(x, gappy)
    fit = partial(model.fit, x, gappy, validation_split=0.2, verbose=0)
    fit(epochs=59)
    history = fit(epochs=60, initial_epoch=59, callbacks=[watcher])  # Slow on every epoch.
    law = model.conditional(x)
    assert np.abs(law.mean() - x[:, :2] - [0, 5]).mean() < 0.1
    assert np.mean(law.classes[law.probabilities().argmax(axis=1)] == y["c"]) > 0.9
    assert (law.density_ratios(gappy)[gappy.isna()] == 1).all()
    assert min(history.history[name][-1] for name in ("val_information", watcher.name)) > 0.7


def test_gaps_that_depend_on_x_are_not_information():
    rng = np.random.default_rng(0)
    x, y = (
        rng.normal(size=(3000, 2)),
        rng.normal(size=(3000, 1)) + [0, 0.1] * rng.normal(size=(3000, 2)),
    )
    y[x[:, 0] > 0, 1] = np.nan  # The pattern alone holds 0.69 nats about x.
    with pytest.warns(NothingFoundWarning):
        MSRLRegressor(max_steps=300, random_state=0).fit(x, y)


def test_a_response_with_no_value_is_named():
    with pytest.raises(ValueError, match="'y1' has no value"):
        small().fit(X, np.column_stack([Y, np.full(600, np.nan)]))
