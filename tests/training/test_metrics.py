"""`compile(metrics=...)`, against scikit-learn's figures for the model's own predictions."""

import keras
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from keras_msrl import MSRL
from tests.support.small_models import X, Y

pytestmark = pytest.mark.filterwarnings("ignore::keras_msrl.NothingFoundWarning")
WEIGHT = 1.0 + np.arange(600) % 5 * (Y > 0)


def fitted(y, **given):
    model = MSRL(seed=0, hidden=(8,), critic_hidden=(8,))
    model.compile(run_eagerly=True, **given)
    model.fit(X, y, epochs=2, validation_data=(X[:200], y[:200]), verbose=0)
    return model, model.evaluate(X, y, sample_weight=WEIGHT, verbose=0, return_dict=True)


def test_metrics_of_the_mean_are_logged_weighted_and_saved(tmp_path):
    model, found = fitted(Y, metrics=["mae", keras.metrics.R2Score()], weighted_metrics=["mae"])
    means, history = model.conditional(X).mean(), model.history.history
    errors = np.abs(means - Y)
    assert [history["mae"][-1], found["mae"]] == pytest.approx([errors.mean()] * 2, rel=1e-5)
    assert history["val_mae"][-1] == pytest.approx(errors[:200].mean(), rel=1e-5)
    assert found["weighted_mae"] == pytest.approx(np.average(errors, weights=WEIGHT), rel=1e-5)
    assert found["r2_score"] == pytest.approx(metrics.r2_score(Y, means), abs=1e-5)
    model.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    assert loaded.evaluate(X, Y, sample_weight=WEIGHT, verbose=0) == [
        found[name] for name in model.metrics_names
    ]


def test_stock_callbacks_know_which_way_a_metric_improves():
    model = MSRL(seed=0, hidden=(8,), members=1)
    model.compile(run_eagerly=True, metrics=["mae"])
    stopper = keras.callbacks.EarlyStopping("val_mae", restore_best_weights=True)
    history = model.fit(
        X, Y, epochs=3, validation_split=0.2, callbacks=[stopper], verbose=0
    ).history
    assert stopper.best == min(history["val_mae"]) < history["val_mae"][0]


def test_metrics_of_two_classes():
    labels = np.where(Y > 0, "yes", "no")
    given = ["accuracy", "binary_crossentropy", keras.metrics.AUC(2000, name="auc")]
    model, found = fitted(labels, metrics=given)
    chances = model.conditional(X).probabilities()[:, 1]
    assert found["accuracy"] == pytest.approx(np.mean((chances > 0.5) == (Y > 0)))
    assert found["binary_crossentropy"] == pytest.approx(
        metrics.log_loss(labels, chances), rel=1e-4
    )
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(labels, chances), abs=0.005)


def test_metrics_by_column_skip_gaps():
    def chance_of_truth(codes, chances):
        return keras.ops.take_along_axis(chances, keras.ops.cast(codes, "int32")[:, None], 1)

    codes = np.digitize(Y, [-1, 1])
    y = pd.DataFrame({"size": np.where(X[:, 0] > 1, np.nan, Y), "grade": codes})
    listed = [
        "sparse_categorical_accuracy",
        "categorical_crossentropy",
        "top_k_categorical_accuracy",
        chance_of_truth,
    ]
    model, found = fitted(y, metrics={"size": "mse", "grade": listed})
    law = model.conditional(X)
    chances = law.probabilities()
    wanted = {
        "size_mse": np.nanmean((law.mean()[:, 0] - y["size"]) ** 2),
        "grade_sparse_categorical_accuracy": np.mean(chances.argmax(axis=1) == codes),
        "grade_categorical_crossentropy": metrics.log_loss(codes, chances),
        "grade_top_k_categorical_accuracy": 1,
        "grade_chance_of_truth": chances[np.arange(600), codes].mean(),
    }
    assert {name: found[name] for name in wanted} == pytest.approx(wanted, rel=1e-4)


@pytest.mark.parametrize(
    ("y", "given", "message"),
    [
        (Y, ["accuracy"], "needs classes"),
        (Y, {"price": "mae"}, "names 'price'"),
        (pd.DataFrame({"a": Y, "b": Y > 0}), ["mae"], "as a dict"),
        (Y, ["mae", "mae"], "Two logs"),
    ],
)
def test_a_metric_that_cannot_apply_is_named(y, given, message):
    with pytest.raises(ValueError, match=message):
        fitted(y, metrics=given)
