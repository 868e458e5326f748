"""A fitted model's further life: more training, restarts, and as a layer of a larger model."""

import keras
import numpy as np
import pytest
from keras import layers
from scipy import stats

from keras_msrl import MSRL, fit_best
from tests.support.small_models import X, Y, correlation, small

pytestmark = pytest.mark.filterwarnings("ignore::keras_msrl.NothingFoundWarning")


@pytest.mark.parametrize("change", [lambda y: y + 5, lambda y: 3 * y], ids=["shifted", "stretched"])
def test_a_second_fit_follows_a_wider_range(model, change):
    model.fit(X, Y, epochs=40, verbose=0)
    before, wider = model.predict(X), change(Y)
    model.fit(X, wider, epochs=20, verbose=0)
    assert np.sqrt(np.mean((model.conditional(X).mean() - wider) ** 2)) < 0.3 * wider.std()
    assert np.corrcoef(before[:, 0], model.predict(X)[:, 0])[0, 1] > 0.99


@pytest.mark.parametrize("reference", ["uniform", "sphere", None])
def test_a_fit_that_changes_no_weight_leaves_r_where_it_was(reference):
    model = small(reference=reference, dim=3 if reference is None else 2)
    model.fit(X, Y, epochs=20, verbose=0)
    before, means = model.predict(X), model.conditional(X).mean()
    for inner in model.optimizer.optimizers:
        inner.learning_rate = 0.0
    for rows in (np.median(Y) < Y, slice(8)):
        model.fit(X[rows], Y[rows], epochs=1, verbose=0)
        np.testing.assert_allclose(model.predict(X), before, atol=1e-4)
        np.testing.assert_allclose(model.conditional(X).mean(), means, atol=1e-6)


def test_more_training_keeps_both_the_orientation_and_the_reference(model):
    model.fit(X, Y, epochs=10, verbose=0)
    before = model.predict(X)
    model.fit(X, -Y, epochs=40, verbose=0)  # A fresh calibration would turn the first axis round.
    after = model.predict(X)
    assert np.mean((before - 0.5) * (after - 0.5)) > 0.02
    assert max(stats.kstest(each, "uniform").statistic for each in after.T) < 0.03


def test_new_classes_join_the_old_ones(tmp_path):
    labels = np.array(["b", "d", "a", "c"])[np.digitize(Y, np.quantile(Y, [0.25, 0.5, 0.75]))]
    is_old, model = np.isin(labels, ["b", "d"]), small()
    model.fit(X[is_old], labels[is_old], epochs=40, verbose=0)
    before, r = model.conditional(X).probabilities(), model.predict(X)
    model.fit(X, labels, epochs=0, verbose=0)
    law = model.conditional(X)
    assert list(law.classes) == list("abcd")
    old = law.probabilities()[:, [1, 3]]
    old = (old / old.sum(axis=1, keepdims=True))[is_old]  # Other rows may have widened the bounds.
    np.testing.assert_allclose(old, before[is_old], atol=1e-5)
    np.testing.assert_allclose(model.predict(X)[is_old], r[is_old], atol=1e-4)
    model.fit(X, labels, epochs=60, verbose=0)
    chances = model.conditional(X).probabilities()
    assert np.mean(law.classes[chances.argmax(axis=1)] == labels) > 0.75
    model.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    np.testing.assert_array_equal(loaded.conditional(X).probabilities(), chances)
    loaded.set_weights(model.get_weights())
    with pytest.raises(ValueError, match="had classes such as"):
        model.fit(X, Y)


def test_restart_takes_data_of_another_shape():
    model = small()
    model.fit(X, Y > 0, epochs=1, verbose=0)
    model.restart(0)
    fresh = small()
    for each in (model, fresh):
        each.fit(X[:, :2], Y, epochs=2, verbose=0)
    np.testing.assert_array_equal(model.predict(X[:, :2]), fresh.predict(X[:, :2]))


def test_restarting_a_loaded_model_keeps_its_frozen_backbone_and_its_sampler(tmp_path):
    keras.utils.set_random_seed(0)
    backbone = keras.Sequential([layers.Dense(8), layers.BatchNormalization()])
    backbone.build((None, 4))
    backbone.trainable = False
    network = keras.Sequential([backbone, layers.Dense(2)])
    model = small(representer=network, reference=lambda rng, shape: rng.exponential(size=shape))
    model.fit(X, Y, epochs=2, verbose=0)
    model.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    fit_best(loaded, X, Y, (X, Y), steps=32, n_restarts=2)
    assert loaded.predict(X).mean(axis=0) == pytest.approx([1, 1], abs=0.1)
    assert not np.array_equal(loaded.representer.get_weights()[-2], network.get_weights()[-2])
    loaded.restart(5)
    for found, wanted in zip(loaded.representer.get_weights(), network.get_weights(), strict=True):
        np.testing.assert_array_equal(found, wanted)


class Outer(keras.Model):
    def __init__(self, inner):
        super().__init__()
        self.inner, self.head = inner, layers.Dense(1)

    def call(self, x):
        return self.head(self.inner(x))


def train_outer(outer):
    outer.compile(keras.optimizers.AdamW(0.05, weight_decay=0.1), "mse")
    return outer.fit(X, Y, epochs=3, verbose=0).history["loss"]


@pytest.mark.parametrize(
    "wrap", [lambda inner: keras.Sequential([keras.Input((4,)), inner, layers.Dense(1)]), Outer]
)
def test_a_larger_model_leaves_a_fitted_one_alone(wrap, recwarn):
    model = small()
    model.fit(X, Y, epochs=20, verbose=0)
    before, outer = model.get_weights(), wrap(model)
    losses = train_outer(outer)
    assert losses[-1] < 0.7 * losses[0]
    assert not [each for each in recwarn if "Gradients do not exist" in str(each.message)]
    for found, wanted in zip(model.get_weights(), before, strict=True):
        np.testing.assert_array_equal(found, wanted)
    model.fit(X, Y, epochs=20, verbose=0)  # Its own training goes on.
    assert not np.array_equal(model.get_weights()[0], before[0])
    assert correlation(model) > 0.9 and len(outer.trainable_weights) == 2


@pytest.mark.parametrize("may_train", [False, True])
def test_a_larger_model_trains_the_representer_on_request_and_saves_whole(may_train, tmp_path):
    model = MSRL(seed=0, hidden=(8,))
    model.compile(run_eagerly=True)
    model.fit(X, Y, epochs=1, verbose=0)
    if may_train:
        model.trainable = True
    before, outer = model.predict(X), keras.Sequential([keras.Input((4,)), model, layers.Dense(1)])
    train_outer(outer)
    assert np.array_equal(model.predict(X), before) != may_train
    outer.save(tmp_path / "outer.keras")
    loaded = keras.saving.load_model(tmp_path / "outer.keras")
    assert len(loaded.trainable_weights) == 2 + may_train
    np.testing.assert_array_equal(loaded(X), outer(X))
