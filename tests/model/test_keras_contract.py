"""What a Keras user expects of any model."""

import gc
import weakref

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import keras_msrl
from keras_msrl import MSRL
from keras_msrl.layers.architecture import Architecture
from keras_msrl.layers.representer import Reading, Representer
from tests.support.small_models import X, Y, correlation, small

pytestmark = pytest.mark.filterwarnings("ignore::keras_msrl.NothingFoundWarning")


def test_own_critics_train_in_training_mode_and_are_judged_outside_it():
    def critic():
        return keras.Sequential(
            [layers.BatchNormalization(momentum=0.5), layers.Dropout(0.5), layers.Dense(1)]
        )

    critics = {"critic": critic(), "reference_critic": critic()}
    model = small(**critics)
    model.fit(X, Y, epochs=2, verbose=0)
    statistics = [own.layers[0].moving_mean for own in critics.values()]
    assert all(np.any(each.numpy()) for each in statistics)
    assert model.evaluate(X, Y, verbose=0) == model.evaluate(X, Y, verbose=0)
    model.restart(0)
    assert not any(np.any(each.numpy()) for each in statistics)


def test_skipped_steps_are_logged_as_nan_and_can_stop_the_run(model):
    def ruin():
        return keras.callbacks.LearningRateScheduler(lambda epoch, old: 1e30 if epoch == 2 else old)

    losses = model.fit(X, Y, epochs=4, callbacks=[ruin()], verbose=0).history["loss"]
    assert list(np.isnan(losses)) == [False, False, True, True]
    model.restart(0)
    watchers = [ruin(), keras.callbacks.TerminateOnNaN()]
    history = model.fit(X, Y, epochs=9, steps_per_epoch=30, callbacks=watchers, verbose=0)
    assert history.epoch == [0, 1, 2]
    assert correlation(model) > 0.9


def test_a_py_dataset_is_told_of_each_epoch(model):
    events = []

    class Batches(keras.utils.PyDataset):
        def __len__(self):
            return 2

        def __getitem__(self, index):
            return X[index::2], Y[index::2]

        def on_epoch_begin(self):
            events.append("begin")

        def on_epoch_end(self):
            events.append("end")

    model.fit(Batches(), epochs=3, verbose=0)
    assert events == ["begin", "end"] * 3


def test_a_schedule_need_not_be_registered():
    class Stopping(keras.optimizers.schedules.LearningRateSchedule):
        def __call__(self, step):
            return keras.ops.where(step < 3, 0.1, 0.0)

    model, weights = small(keras.optimizers.SGD(Stopping(), momentum=0.0, clipnorm=2.0)), []
    keep = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: weights.append(model.critic.densities.packed.numpy())
    )
    model.fit(X, Y, epochs=3, steps_per_epoch=2, callbacks=[keep], verbose=0)
    assert [own.clipnorm for own in model.optimizer.optimizers] == [2.0] * 3
    assert not np.array_equal(*weights[:2]) and np.array_equal(*weights[1:])


@pytest.mark.parametrize("is_watched", [False, True])
def test_max_steps_is_exact(model, is_watched):
    watchers = [keras.callbacks.LambdaCallback()] * is_watched
    history = model.fit(X, Y, max_steps=100, callbacks=watchers, verbose=0)
    assert (int(model.optimizer.iterations), len(history.epoch)) == (100, 20)


@pytest.mark.parametrize(
    ("make", "uses_xla"),
    [
        (lambda: layers.Dense(2), True),
        (lambda: layers.Conv2D(2, 2), False),
        (lambda: layers.Resizing(3, 3, "bicubic"), False),
        (
            lambda: layers.Lambda(
                lambda x: tf.ensure_shape(tf.strings.to_number(tf.as_string(x)), x.shape), (2, 2, 1)
            ),
            False,
        ),
    ],
    ids=["dense", "convolution", "bicubic", "not compilable"],
)
def test_auto_uses_xla_only_where_it_works_and_pays(make, uses_xla):
    network = keras.Sequential([make(), layers.Flatten(), layers.Dense(2)])
    model = small(representer=network, reference=None, jit_compile="auto")
    history = model.fit(X.reshape(600, 2, 2, 1), Y, epochs=2, verbose=0).history
    assert model.jit_compile == uses_xla
    assert history["loss"][1] < history["loss"][0]
    assert int(model.optimizer.iterations) == 6


def test_the_default_representer_is_an_ordinary_layer(tmp_path):
    keras.utils.set_random_seed(0)
    network = keras.Sequential([keras.Input((4,)), Representer(1, Architecture([8], members=2))])
    network.compile(keras.optimizers.Adam(0.03), "mse")
    network.fit(X, Y, epochs=5, verbose=0)
    network.save(tmp_path / "m.keras")
    assert np.corrcoef(keras.saving.load_model(tmp_path / "m.keras")(X)[:, 0], Y)[0, 1] > 0.95
    network.layers[0].adapt(Reading(np.ones(4), 0.1), has_folds=False)
    network(X, training=True)
    assert float(sum(network.losses)) > 0


@pytest.mark.parametrize("jit_compile", [False, True])
def test_a_discarded_model_is_freed(jit_compile):
    model = small(jit_compile=jit_compile, hidden=(3,))
    model.fit(X, Y, epochs=1, validation_split=0.2, verbose=0)
    watched = [
        weakref.ref(each)
        for each in (model, model.critic.densities, model.representer.packed.value)
    ]
    del model
    gc.collect()
    gc.collect()
    assert [each() for each in watched] == [None] * 3


def test_every_documented_module_is_an_attribute():
    for name in (
        "baselines",
        "callbacks",
        "datasets",
        "exporting",
        "metrics",
        "plots",
        "tables",
        "tensorboard",
        "tsp",
    ):
        assert keras_msrl.__getattr__(name).__name__ == f"keras_msrl.{name}"


def test_fit_needs_compile():
    with pytest.raises(ValueError, match="compile"):
        MSRL().fit(X, Y)
