"""Saved `MSRL` models, resumed runs, and steps that are not finite."""

import zipfile

import keras
import numpy as np
import pytest

from keras_msrl import MSRL, callbacks
from keras_msrl.datasets import make_simulation
from tests.support.small_models import X, Y, correlation, small

pytestmark = pytest.mark.filterwarnings("ignore::keras_msrl.NothingFoundWarning")


def test_a_saved_model_continues_exactly(tmp_path):
    model = small(reference=lambda rng, shape: np.sin(rng.normal(size=shape)))
    model.fit(X, Y, epochs=3, verbose=0)
    model.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    for each in (model, loaded):
        each.fit(X, Y, epochs=3, verbose=0)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    np.testing.assert_array_equal(loaded.conditional(X).mean(), model.conditional(X).mean())


def test_saved_size_does_not_grow_with_the_rows(model, tmp_path):
    sizes = []
    for rows in (7000, 70_000):
        model.restart(0)
        model.fit(*make_simulation(n=rows, p=4), epochs=1, steps_per_epoch=1, verbose=0)
        model.save(tmp_path / "m.keras")
        sizes.append(sum(f.file_size for f in zipfile.ZipFile(tmp_path / "m.keras").infolist()))
    assert sizes[1] < 1.05 * sizes[0]


class Trap(keras.layers.Layer):
    """Gives NaN in training for any batch that holds an extreme row."""

    def call(self, inputs, training=False):
        return inputs * keras.ops.sqrt(3.4 - keras.ops.max(inputs)) if training else inputs


def test_a_step_that_is_not_finite_never_reaches_the_weights():
    x = np.clip(X, -2, 2)
    x[0, 0] = 50
    network = [Trap(), keras.layers.BatchNormalization(momentum=0.8), keras.layers.Dense(2)]
    model = small(keras.optimizers.Adam(0.02), representer=keras.Sequential(network))
    history = model.fit(x, Y, batch_size=100, epochs=20, verbose=0).history
    assert all(np.isfinite(variable).all() for variable in model.variables)
    assert np.isfinite(history["loss"]).all()
    assert correlation(model, x) > 0.9


def test_a_failed_step_costs_its_block_no_other_step():
    x = np.clip(X, -2, 2)
    x[0, 0] = 50
    results = []
    for block in (64, 1):
        keras.utils.set_random_seed(0)
        model = MSRL(seed=0, representer=keras.Sequential([Trap(), keras.layers.Dense(2)]))
        model.compile(jit_compile=False, steps_per_execution=block)
        history = model.fit(x, Y, batch_size=100, epochs=3, verbose=0).history
        results.append([*history["loss"], *np.concatenate(model.trainable_weights, axis=None)])
        assert int(model.optimizer.iterations) == 18
        assert int(model.role_optimizers[0].iterations) == 15  # Each epoch met the row once.
    np.testing.assert_allclose(*results, atol=1e-6)


@pytest.mark.parametrize("rate", [1e30, float("nan")])
def test_training_that_cannot_recover_keeps_the_last_good_weights(model, rate):
    ruin = keras.callbacks.LearningRateScheduler(lambda epoch, old: rate if epoch >= 80 else old)
    with pytest.raises(FloatingPointError, match="not finite"):
        model.fit(X, Y, epochs=200, callbacks=[ruin], verbose=0)
    assert correlation(model) > 0.9


def test_stock_backup_resumes_and_does_not_shorten_the_next_fit(model, tmp_path):
    model.fit(X, Y, epochs=5, verbose=0)
    whole = model.predict(X)

    def crash(epoch, logs):
        if epoch == 3:
            raise KeyboardInterrupt

    backup = keras.callbacks.BackupAndRestore(tmp_path / "backup")
    model.restart(0)
    with pytest.raises(KeyboardInterrupt):
        stop = keras.callbacks.LambdaCallback(on_epoch_begin=crash)
        model.fit(X, Y, epochs=5, callbacks=[backup, stop], verbose=0)
    model.restart(0)
    assert model.fit(X, Y, epochs=5, callbacks=[backup], verbose=0).epoch == [3, 4]
    np.testing.assert_array_equal(model.predict(X), whole)
    assert model.fit(X, Y, epochs=2, verbose=0).epoch == [0, 1]


def test_resume_refuses_a_file_from_other_data(model, tmp_path):
    model.fit(X, Y, epochs=1, verbose=0)
    resume = callbacks.Resume(tmp_path)
    model.save_weights(resume.path)
    model.restart(0)
    with pytest.raises(ValueError, match="other data"):
        model.fit(X + 1, Y, epochs=2, callbacks=[resume], verbose=0)
