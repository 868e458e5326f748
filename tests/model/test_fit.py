"""`MSRL` as a Keras model."""

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from keras_msrl import MSRL, NothingFoundWarning, callbacks, fit_best
from tests.support.small_models import X, Y, correlation, small

pytestmark = pytest.mark.filterwarnings("ignore::keras_msrl.NothingFoundWarning")


def test_xla_graph_and_eager_steps_agree():
    results = []
    for mode in ({"jit_compile": True}, {}, {"run_eagerly": True}):
        model = small(**mode)
        history = model.fit(X, Y, epochs=2, verbose=0).history
        results.append([*history["loss"], *np.concatenate(model.trainable_weights)])
    np.testing.assert_allclose(results[0], results[2], atol=2e-4)
    np.testing.assert_allclose(results[1], results[2], atol=2e-4)


def test_plain_fit_runs_many_steps_in_each_xla_call(monkeypatch):
    model = MSRL(seed=0)
    model.compile()
    assert model.jit_compile
    counts = []

    def record(block, steps):
        counts.append(len(steps))
        return {"loss": np.zeros(len(steps))}

    model.train_function = record
    model.fit(X, Y, batch_size=6, epochs=1, verbose=0)
    assert counts == [64, 36]


def test_one_seed_gives_one_result_whether_or_not_it_is_watched(model):
    model.fit(X, Y, epochs=12, verbose=0)
    first, history = model.predict(X), model.history.history
    other = small()
    other.fit(X, Y, epochs=12, verbose=0, callbacks=[keras.callbacks.LambdaCallback()])
    np.testing.assert_array_equal(other.predict(X), first)
    assert other.history.history == history
    model.restart(1)
    model.fit(X, Y, epochs=12, verbose=0)
    assert np.abs(model.predict(X) - first).max() > 0.05


@pytest.mark.parametrize("as_stream", [False, True])
def test_batches_differ_between_epochs_and_cover_every_row(as_stream):
    model, seen = small(scale_inputs=False), []

    def record(block, steps):
        seen.append(block.inputs["x"][steps, :, 0].astype(int))
        return {"loss": np.zeros(len(steps))}

    model.train_function = record
    rows = np.arange(65.0)[:, None]  # The last batch has one row.
    data = (
        (tf.data.Dataset.from_tensor_slices((rows, rows)).batch(16),) if as_stream else (rows, rows)
    )
    watcher = keras.callbacks.LambdaCallback()
    model.fit(*data, batch_size=16, epochs=2, verbose=0, callbacks=[watcher])
    assert [set(epoch.ravel()) for epoch in seen] == [set(range(65))] * 2
    assert set(seen[0][0]) != set(seen[1][0])


def test_critics_ascend_before_the_representer_descends():
    def representer_after_a_step(critic_rate):
        model = MSRL(members=1, seed=0)
        sgd = keras.optimizers.SGD
        model.compile(sgd(0.1), critic_optimizer=sgd(critic_rate), run_eagerly=True)
        model.fit(X, Y, epochs=1, steps_per_epoch=1, verbose=0)
        return model.representer.packed.numpy()

    assert np.abs(representer_after_a_step(0.0) - representer_after_a_step(0.5)).max() > 1e-3


def test_logs_validation_and_progress_bar(model, capsys):
    history = model.fit(X, Y, epochs=3, validation_split=0.25).history
    names = {"loss", "information", "bound", "reference_divergence"}
    assert set(history) == names | {f"val_{name}" for name in names}
    printed = capsys.readouterr().out
    assert "y is continuous" in printed
    assert "val_information" in printed
    for batch_size in (2, 150):
        scores = model.evaluate(X[450:], Y[450:], batch_size=batch_size, verbose=0)
        assert scores == pytest.approx([history[f"val_{name}"][-1] for name in model.metrics_names])


def test_raw_scales_train_as_well_as_standard_ones(model):
    model.fit(X, Y, epochs=40, verbose=0)
    standard = correlation(model)
    raw_x, raw_y = X * [1e-6, 30, 1e5, 1] + [0, 1.7e9, 0, 0], Y * 1e7 + 1e12
    model.restart(0)
    model.fit(raw_x, raw_y, epochs=40, verbose=0)
    assert standard > 0.95
    assert correlation(model, raw_x, raw_y) == pytest.approx(standard, abs=0.005)
    np.testing.assert_allclose(model(tf.constant(raw_x)), model.predict(raw_x), atol=1e-5)


def test_awkward_data_just_works(model):
    rng = np.random.default_rng(0)
    x = np.column_stack([X[:, 1], np.full(600, 7.0), rng.standard_cauchy(600), np.zeros(600)])
    x, y = np.tile(x[:300], (2, 1)), np.round(np.exp(2 * np.tile(X[:300, 1], 2)))
    model.fit(x[:513], y[:513], batch_size=256, epochs=40, verbose=0)
    assert pd.Series(y).corr(pd.Series(model.conditional(x).mean()), "spearman") > 0.9
    assert np.isfinite(model.predict(np.full((1, 4), 1e300))).all()


def test_data_frames_are_matched_by_name(model):
    frame = pd.DataFrame(X, columns=list("abcd"))
    model.fit(frame, pd.Series(Y), epochs=2, validation_split=0.2, verbose=0)
    np.testing.assert_array_equal(model.predict(frame[list("dcba")]), model.predict(X))
    with pytest.raises(ValueError, match=r"missing: \['c'\]"):
        model.predict(frame.drop(columns="c"))


def with_value(array, value):
    changed = array.copy()
    changed[(5, 2)[: array.ndim]] = value
    return changed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": with_value(X, np.inf)}, "'x2' of `x` holds an infinite"),
        ({"y": with_value(Y, np.nan)}, "NaN .* row 5"),
        ({"y": with_value(Y, -np.inf)}, "infinite"),
        ({"y": Y[:-1]}, "600 rows but `y` has 599"),
        ({"x": X[:7], "y": Y[:7]}, "at least 8 rows"),
        ({"y": np.ones(600)}, "constant"),
        ({"y": None}, "`y` is required"),
        ({"validation_data": (with_value(X, np.inf), Y)}, "infinite"),
        ({"validation_data": (X[:, :3], Y)}, "shape"),
        ({"sample_weight": np.ones(599)}, "each of 600 rows"),
        ({"sample_weight": with_value(np.ones(600), np.nan)}, "row 5 has nan"),
        ({"sample_weight": np.zeros(600)}, "weight is zero"),
        ({"class_weight": {"a": 2}}, r"`class_weight` names \['a'\]"),
        ({"validation_data": (X, Y, Y)}, "not negative"),
        ({"x": tf.data.Dataset.from_tensor_slices((X, Y, Y)).batch(9), "y": None}, "not negative"),
        ({"x": {"a": X, "b": X[:9]}}, "differ in their number of rows"),
        ({"x": tf.data.Dataset.from_tensor_slices((X, Y)), "y": None}, r"\.batch"),
        ({"batch_size": 1}, "batch_size"),
        ({"x": X.reshape(600, 2, 2)}, "representer"),
    ],
)
def test_bad_data_is_refused_before_training(arguments, message):
    model = small()
    with pytest.raises(ValueError, match=message):
        model.fit(**{"x": X, "y": Y, "verbose": 0} | arguments)
    assert model.optimizer.iterations.numpy() == 0
    with pytest.raises(ValueError, match="not been trained"):
        model.predict(X)


@pytest.mark.parametrize(
    "options",
    [
        *({"dim": dim} for dim in (0, -1, 1.5, "2", True, 10_000)),
        {"dim": 1, "reference": "sphere"},
        {"reference": "normal"},
        {"reference_weight": -1},
        {"divergence": "js", "critic": "density"},
        {"pairs": "some"},
        {"response": "ordinal"},
        {"hidden": (8, 0)},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=list(options)[-1]):
        MSRL(**options)


def test_stock_callbacks(model, tmp_path):
    snapshots = []
    stock = [
        keras.callbacks.ModelCheckpoint(tmp_path / "{epoch}.keras"),
        keras.callbacks.ModelCheckpoint(tmp_path / "{epoch}.weights.h5", save_weights_only=True),
        keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: snapshots.append(model.predict(X))),
        keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate / 2),
        keras.callbacks.CSVLogger(tmp_path / "log.csv"),
        keras.callbacks.TerminateOnNaN(),
        keras.callbacks.EarlyStopping(min_delta=99, patience=2, restore_best_weights=True),
    ]
    model.fit(X, Y, epochs=9, validation_split=0.2, callbacks=stock, verbose=0)
    assert len(pd.read_csv(tmp_path / "log.csv")) == 3
    rates = [float(inner.learning_rate.numpy()) for inner in model.optimizer.optimizers]
    assert rates == pytest.approx([0.01 / 8, 0.01 / 8, 0.012 / 8])
    np.testing.assert_array_equal(model.predict(X), snapshots[0])
    assert np.abs(np.sort(snapshots[1][:480, 0]) - np.linspace(0, 1, 480)).max() < 0.03
    np.testing.assert_array_equal(
        keras.saving.load_model(tmp_path / "2.keras").predict(X), snapshots[1]
    )
    fresh = small()
    fresh.load_weights(tmp_path / "2.weights.h5")
    np.testing.assert_array_equal(fresh.predict(X), snapshots[1])


def test_own_networks_and_optimizers_learn_from_images(tmp_path):
    rng = np.random.default_rng(0)
    images = rng.integers(0, 100, (400, 8, 8, 1)).astype(np.uint8)
    y = rng.uniform(size=400)
    images[:, 2:6, 2:6] += (150 * y).astype(np.uint8)[:, None, None, None]
    keras.utils.set_random_seed(0)
    layers = keras.layers
    cnn = [layers.Conv2D(4, 3, activation="relu"), layers.BatchNormalization(momentum=0.8)]
    model = small(
        keras.optimizers.Adam(5e-3),
        representer=keras.Sequential(
            [*cnn, layers.Flatten(), layers.Dropout(0.1), layers.Dense(2)]
        ),
        critic=keras.Sequential([layers.Dense(16, "silu"), layers.Dense(1)]),
        reference_critic=keras.Sequential([layers.Dense(8, "silu"), layers.Dense(1)]),
    )
    model.fit(images, y, batch_size=50, epochs=25, verbose=0)
    assert correlation(model, images, y) > 0.9
    assert model.evaluate(images, y, verbose=0)[1] > 0.4
    model.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    for each in (model, loaded):  # Dropout masks included.
        each.fit(images, y, batch_size=50, epochs=1, verbose=0)
    np.testing.assert_allclose(loaded.predict(images), model.predict(images), atol=1e-5)


def test_a_representer_of_the_wrong_width_is_named():
    with pytest.raises(ValueError, match="dim=2"):
        small(representer=keras.Sequential([keras.layers.Dense(3)])).fit(X, Y)


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_trains_with_float32_critics(policy):
    keras.config.set_dtype_policy(policy)
    try:
        model = small(hidden=(16,))
        model.fit(X, Y, epochs=40, verbose=0)
    finally:
        keras.config.set_dtype_policy("float32")
    assert model.representer.compute_dtype == policy.removeprefix("mixed_")
    assert {layer.compute_dtype for layer in model.critic._flatten_layers()} == {"float32"}
    assert correlation(model) > 0.95


@pytest.mark.parametrize("monitor", ["information", "tsp", "distance_correlation"])
def test_fit_best_restores_the_best_weights_of_the_best_restart(model, monitor):
    name = {"information": "val_bound", "tsp": "val_tsp_information"}.get(monitor, f"val_{monitor}")
    scores, functions = [], set()

    def record(epoch, logs):
        scores.append(logs[name])
        functions.add(model.train_function)
        predictions.append(model.predict(X))

    predictions = []
    watcher = keras.callbacks.LambdaCallback(on_epoch_end=record)
    held_out = X[400:], Y[400:]
    fit_best(
        model,
        X[:400],
        Y[:400],
        held_out,
        n_restarts=3,
        steps=96,
        monitor=monitor,
        callbacks=[watcher],
    )
    assert len(scores) == 9
    assert len(set(scores)) > 3
    assert len(functions) == 1
    (kept,) = [i for i, r in enumerate(predictions) if np.array_equal(r, model.predict(X))]
    assert scores[kept] >= max(scores) - 0.005


def test_keep_best_stops_early_on_noise_and_the_user_is_told():
    model, keeper = small(members=1), callbacks.KeepBest(patience=3)
    shuffled = np.random.default_rng(0).permutation(Y)
    with pytest.warns(NothingFoundWarning, match="Nothing was found"):
        history = model.fit(
            X, shuffled, epochs=300, validation_split=0.5, callbacks=[keeper], verbose=0
        )
    assert len(history.epoch) < 150
    assert model.evaluate(X[300:], shuffled[300:], verbose=0)[1] <= 0.02
