"""The default representer's members, their folds, and the linear model beside them."""

import keras
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV

from keras_msrl import MSRL, MSRLClassifier, MSRLRegressor, NothingFoundWarning, fit_best
from tests.support.small_models import X, Y, small

LOGISTIC = GridSearchCV(
    LogisticRegression(), {"alpha": np.logspace(4, -1, 6)}, scoring="neg_log_loss"
)


def rmse(fitted, x, y):
    return np.sqrt(np.mean((fitted.predict(x) - y) ** 2))


def test_each_member_trains_on_every_row_but_those_of_its_own_fold():
    model, seen = small(members=5, scale_inputs=False), []

    def record(block, steps):
        seen.append(block.inputs["x"][steps, :, 0].astype(int))
        return {"loss": np.zeros(len(steps))}

    model.train_function = record
    rows = np.arange(100.0)[:, None]
    model.fit(rows, np.sin(rows), batch_size=20, epochs=1, groups=rows // 4, verbose=0)
    by_member = np.concatenate(seen).reshape(-1, 5).T
    left_out = [sorted(set(range(100)) - set(own)) for own in by_member]
    assert sorted(np.concatenate(left_out)) == list(range(100))
    assert all(len(own) == 20 and len({row // 4 for row in own}) == 5 for own in left_out)


def test_the_plain_network_has_the_papers_weights_and_a_shortcut():
    model = small(hidden=(32, 16, 8), members=1, embeddings=False)
    model.fit(X, Y, max_steps=1, verbose=0)
    layers = (4 + 1) * 32 + (32 + 1) * 16 + (16 + 1) * 8 + (8 + 1) * 2
    assert model.representer.packed.shape == (layers + 4 * 2,)


def test_out_of_fold_logs_do_not_reward_memorised_rows():
    noise = np.random.default_rng(0).normal(size=150)
    model = small(members=4)
    with pytest.warns(NothingFoundWarning, match="120 held-out"):
        logs = model.fit(X[:150], noise, validation_data="out_of_fold", max_steps=600, verbose=0)
    assert max(logs.history["val_information"]) < 0.03
    assert logs.history["information"][-1] > 0.1


def test_a_trained_model_has_no_rows_out_of_fold(model):
    model.fit(X, Y, epochs=1, verbose=0)
    with pytest.raises(ValueError, match="none is out of fold"):
        fit_best(model, X, Y, steps=8)


def test_a_network_of_your_own_leaves_out_one_fold():
    model = small(representer=keras.Sequential([keras.layers.Dense(2)]))
    history = fit_best(model, X, Y, steps=400)
    assert history.params["held_out_rows"] == 120
    assert history.best_logs["val_information"] > 0.3


def test_a_later_fit_starts_from_the_blend_with_the_linear_model():
    model = MSRL(members=3, reference=None, seed=0)
    model.compile(keras.optimizers.SGD(0.0), jit_compile=False)
    model.fit(X, Y, max_steps=1, verbose=0)
    before = model.predict(X)
    assert abs(np.corrcoef(before[:, 0], Y)[0, 1]) > 0.9  # The members themselves are untrained.
    logs = model.fit(X[:300], Y[:300], max_steps=1, verbose=0).history
    np.testing.assert_allclose(model.predict(X), before, atol=1e-4)
    assert logs["bound"][0] > 0.3


def test_more_columns_than_rows_do_as_well_as_a_linear_model():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(1250, 5))
    x = factors @ rng.normal(size=(5, 1000)) + 4 * rng.normal(size=(1250, 1000))
    y = factors[:, 0] + 0.2 * rng.normal(size=1250)
    ours, ridge = (
        each.fit(x[:250], y[:250])
        for each in (MSRLRegressor(max_steps=200, random_state=0), RidgeCV(np.logspace(0, 5, 11)))
    )
    assert rmse(ours, x[250:], y[250:]) < 1.05 * rmse(ridge, x[250:], y[250:])
    ours, logistic = (
        each.fit(x[:250], y[:250] > 0).predict_proba(x[250:])
        for each in (MSRLClassifier(max_steps=200, random_state=0), LOGISTIC)
    )
    assert log_loss(y[250:] > 0, ours) < 1.1 * log_loss(y[250:] > 0, logistic)


def test_a_faint_direction_of_collinear_columns_is_found():
    rng = np.random.default_rng(0)
    peaks = np.exp(-((np.linspace(0, 1, 60) - np.linspace(0.2, 0.8, 4)[:, None]) ** 2) / 0.1)
    amounts = rng.normal(size=(1200, 4))
    x = (amounts * [1, 1, 0.01, 1]) @ peaks + 1e-4 * rng.normal(size=(1200, 60))
    y = amounts[:, 2] + np.abs(amounts[:, 2]) + 0.05 * rng.normal(size=1200)
    ours, ridge = (
        each.fit(x[:200], y[:200])
        for each in (MSRLRegressor(max_steps=400, random_state=0), RidgeCV(np.logspace(-6, 2, 9)))
    )
    assert rmse(ours, x[200:], y[200:]) < 0.5 * rmse(ridge, x[200:], y[200:])


def test_classes_that_part_along_strong_directions_get_no_components():
    x, y = load_wine(return_X_y=True)
    model = small(members=3)
    model.fit(x, y, max_steps=1, verbose=0)
    assert model.architecture.components == 0


def test_embeddings_learn_many_thresholds_sooner():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.integers(16, size=2000), rng.normal(size=2000)])
    y = rng.normal(size=16)[x[:, 0].astype(int)] + 0.1 * rng.normal(size=2000)
    errors = {}
    for embeddings in (True, False):
        model = small(members=1, embeddings=embeddings)
        model.fit(x[:1000], y[:1000], max_steps=200, verbose=0)
        errors[embeddings] = np.std(model.conditional(x[1000:]).mean() - y[1000:])
    assert errors[True] < 0.15 < 0.3 < errors[False]


def test_many_labels_of_noise_are_not_taken_for_information():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.integers([20, 30, 45, 100], size=(400, 4))).astype(str)
    with pytest.warns(NothingFoundWarning):
        MSRLRegressor(max_steps=400, random_state=0).fit(x, rng.normal(size=400))
