"""Exports of one array or table, and what is refused."""

import keras
import numpy as np
import onnx
import pandas as pd
import pytest
import tensorflow as tf
from keras import layers

import keras_msrl
from keras_msrl import MSRL, MSRLClassifier, MSRLRegressor, MSRLTransformer
from keras_msrl.exporting import ExportError, onnx_file, saved_model
from keras_msrl.exporting.fusing import fused
from tests.support.exports import (
    FORMATS,
    LEVELS,
    ROWS,
    assert_close,
    contents,
)

pytestmark = pytest.mark.filterwarnings("ignore::keras_msrl.NothingFoundWarning")

ESTIMATORS = [MSRLTransformer, MSRLRegressor, MSRLClassifier]


def numbers(rows, seed=0):
    x = np.random.default_rng(seed).normal(size=(rows, 10))
    return 1000 + 50 * x, x[:, 0] + x[:, 1] ** 2


def trained(x, y, callbacks=(), epochs=1, **options):
    keras.utils.set_random_seed(0)
    model = MSRL(seed=0, **options)
    model.compile(run_eagerly=True)  # So few steps take less time than tracing them.
    model.fit(x, y, epochs=epochs, batch_size=len(x) // 2, callbacks=list(callbacks), verbose=0)
    return model


def check_keras(check, model, x):
    return check(model, {"x": x.astype(np.float64)}, {"representation": model.predict(x)})


def check_estimator(check, estimator, table):
    expected, options = {"representation": estimator.transform(table)}, {}
    if isinstance(estimator, MSRLRegressor):
        expected["prediction"] = estimator.predict(table)
        expected["quantiles"] = estimator.predict_quantiles(table, LEVELS)
        options["quantiles"] = LEVELS
    elif isinstance(estimator, MSRLClassifier):
        expected["probabilities"] = estimator.predict_proba(table)
    feed = table if isinstance(table, pd.DataFrame) else {"x": table}
    return check(estimator, feed, expected, **options)


def fitted(kind, table, y, **options):
    return kind(max_steps=40, random_state=0, **options).fit(table, y)


def awkward_table(rows, *, is_new):
    rng = np.random.default_rng(is_new)
    towns = ["Zürich", "東京", "São Paulo", "🐧", " padded ", *["Tromsø"] * is_new]
    seconds = pd.to_timedelta(rng.integers(0, 10**8, rows), unit="s")
    table = pd.DataFrame(
        {
            "Unix TS": 1.7e9 + rng.uniform(0, 60, rows),  # All within one step of float32.
            "größe": rng.standard_cauchy(rows),
            "class": rng.choice(towns, rows),
            "a-b": rng.normal(size=rows) * 1e200,
            "a.b": rng.normal(size=rows) * 1e-200,
            "a_b": pd.array(rng.random(rows) < 0.5, "boolean"),
            "A_B": rng.random(rows) < 0.5,
            "日付": pd.Timestamp("2020-01-01") + seconds,
            "時刻": pd.Timestamp("1965-01-01", tz="Asia/Tokyo") + seconds / 7,
            "prediction": [f"shop {i}" for i in rng.integers(0, 120 + 40 * is_new, rows)],
            "input_0": pd.Categorical(rng.choice([3, 10, 200], rows)),
            "1st": [f"row {i}" for i in range(rows)],
            "": 5.0,
            "name": rng.integers(0, 9, rows),
            "Identity": rng.normal(size=rows),
        }
    )
    y = (table["Unix TS"] - 1.7e9) / 30 + (table["class"] == "東京") + rng.normal(size=rows) / 9
    for name in ["größe", "class", "a_b", "日付", *["Unix TS", "prediction"] * is_new]:
        table[name] = table[name].mask(rng.random(rows) < 0.1)
    if is_new:
        table.loc[:3, ["größe", "a.b", "Identity"]] = [
            [1e300],
            [-1e300],
            [1e39],
            [-1e12],
        ] * np.ones(3)
    return table, y


@pytest.fixture(scope="module")
def default_model(tmp_path_factory):
    """With the checkpoint of its first epoch."""
    folder = tmp_path_factory.mktemp("checkpoints")
    saver = keras.callbacks.ModelCheckpoint(str(folder / "{epoch}.keras"))
    return trained(*numbers(256), [saver], epochs=2), folder / "1.keras"


def test_default_representer(check, default_model, tmp_path):
    x = numbers(ROWS, seed=1)[0]
    x[:3, 0] = 1e300, -1e6, np.nan
    metadata = check_keras(check, default_model[0], x)
    assert metadata["row_shape"] == [10] and metadata["allows_gaps"]
    assert metadata["versions"]["keras-msrl"] == keras_msrl.__version__
    graph = onnx.load(tmp_path / "model.onnx").graph
    assert [value.name for value in (*graph.input, *graph.output)] == ["x", "representation"]
    assert len(graph.node) <= 81  # One row's latency is proportional to this.
    weights = sum(np.prod(tensor.dims) for tensor in graph.initializer)
    network = fused((predictor := default_model[0].predictor()).network, predictor.schema.featured)
    own = network.to_ramps, network.first, *network.middle, network.last, network.shortcut
    assert weights < sum(each.size for each in own) + 1000  # No critic, no bank.


def test_checkpoint_taken_in_mid_run(check, default_model):
    checkpoint, x = keras.saving.load_model(default_model[1]), numbers(ROWS, seed=1)[0]
    assert np.abs(checkpoint.predict(x) - default_model[0].predict(x)).max() > 1e-3
    check_keras(check, checkpoint, x)


def test_cnn_with_dropout_and_batch_normalisation_and_a_gaussian_reference(check):
    images = np.random.default_rng(0).integers(0, 256, (ROWS, 8, 8, 3), np.uint8)
    network = keras.Sequential(
        [
            layers.Conv2D(4, 3),
            layers.BatchNormalization(momentum=0.5),
            layers.ReLU(),
            layers.MaxPooling2D(),
            layers.Dropout(0.5),
            layers.Flatten(),
            layers.Dense(2),
        ]
    )
    y = images[:128].mean(axis=(1, 2, 3))
    model = trained(images[:128], y, representer=network, reference="gaussian")
    assert check_keras(check, model, images)["row_shape"] == [8, 8, 3]


def test_exact_gelu_and_normalization_on_a_sphere(check):
    x, y = numbers(256)
    scaling = layers.Normalization()
    scaling.adapt(x)
    network = keras.Sequential([scaling, layers.Dense(16, "gelu"), layers.Dense(3)])
    model = trained(x, y, dim=3, representer=network, reference="sphere")
    check_keras(check, model, numbers(ROWS, seed=1)[0])


def test_embedding_and_recurrent_layer_without_a_reference(check):
    tokens = np.random.default_rng(0).integers(0, 20, (ROWS, 4))
    network = keras.Sequential([layers.Embedding(20, 8), layers.GRU(8), layers.Dense(2)])
    model = trained(tokens[:128], tokens[:128, 0] * 1.5, representer=network, reference=None)
    check_keras(check, model, tokens)


@pytest.mark.parametrize("is_own", [False, True])
def test_mixed_precision_with_a_sampler(check, is_own):
    keras.config.set_dtype_policy("mixed_float16")
    try:
        network = keras.Sequential([layers.Dense(8, "tanh"), layers.Dense(2)]) if is_own else None
        model = trained(
            *numbers(256), representer=network, reference=lambda rng, shape: rng.beta(2, 5, shape)
        )
        check_keras(check, model, numbers(ROWS, seed=1)[0])
    finally:
        keras.config.set_dtype_policy("float32")


def test_keras_model_with_text_and_condition_on(check):
    x, y = numbers(ROWS)
    table = pd.DataFrame(
        {"size": x[:, 0], "site": np.where(y > 1, "a", "b"), "kind": np.where(y > 0, "c", "d")}
    )
    model = trained(table[:256], y[:256], condition_on=["site"])
    check(model, table, {"representation": model.predict(table)})


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_penguins(check, data_folder, kind):
    table = pd.read_csv(data_folder / "penguins.csv")
    target = "species" if kind is MSRLClassifier else "body_mass_g"
    known = table.dropna(subset=target)
    estimator = fitted(kind, known.drop(columns=target), known[target])
    metadata = check_estimator(check, estimator, table.sample(ROWS, replace=True, random_state=0))
    assert [column["input"] for column in metadata["columns"]] == list(table.columns.drop(target))
    assert metadata["response"] == [target]
    if kind is MSRLClassifier:
        assert metadata["classes"] == ["Adelie", "Chinstrap", "Gentoo"]


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_awkward_table(check, tmp_path, kind):
    table, y = awkward_table(600, is_new=False)
    estimator = fitted(kind, table, y > 1 if kind is MSRLClassifier else y.round(1))
    metadata = check_estimator(check, estimator, awkward_table(ROWS, is_new=True)[0])
    columns = {column["column"]: column for column in metadata["columns"]}
    assert list(columns) == list(table)
    assert columns["größe"]["input"] == "grosse" and columns["a_b"]["input"] == "a_b"
    assert columns["日付"]["rule"] == "float64, Unix seconds (UTC), NaN for a gap"
    assert "東京" in columns["class"]["categories"]
    model = onnx.load(tmp_path / "model.onnx")
    assert {node.domain for node in model.graph.node} == {"", "ai.onnx.ml"}
    assert [value.name for value in model.graph.input] == [c["input"] for c in columns.values()]


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_arrays(check, tmp_path, caplog, kind):
    x, y = numbers(600)
    estimator = fitted(kind, x, np.digitize(y, [0, 2]) if kind is MSRLClassifier else y)
    new = numbers(ROWS, seed=1)[0]
    new[::5, 2], new[1::5, 0] = np.nan, np.geomspace(1, 1e6, len(new[1::5]))
    check_estimator(check, estimator, new)
    assert "custom gradients" not in caplog.text
    nodes = onnx.load(tmp_path / "model.onnx").graph.node
    assert all(node.op_type != "Cast" for node in nodes)  # It stays in float64.
    transposed = {node.output[0] for node in nodes if node.op_type == "Transpose"}
    # Older runtimes fuse these two into an operator that lacks float64.
    assert not any(transposed.intersection(n.input) for n in nodes if n.op_type == "MatMul")


def test_only_categories_with_dates_as_classes(check):
    table = awkward_table(ROWS, is_new=True)[0][["class", "prediction"]]
    y = pd.Series(pd.to_datetime(np.where(table["class"] == "東京", "2024-01-01", "2025-01-01")))
    estimator = fitted(MSRLClassifier, table[:600], y[:600].dt.date, reference=None)
    assert check_estimator(check, estimator, table)["classes"] == ["2024-01-01", "2025-01-01"]


def test_two_responses_conditioned_on_text_and_a_number(check):
    table, y = awkward_table(600, is_new=False)
    options = {"condition_on": ["class", "name"], "reference": "sphere"}
    estimator = fitted(MSRLRegressor, table, np.c_[y, np.sin(y)], **options)
    metadata = check_estimator(check, estimator, awkward_table(ROWS, is_new=True)[0])
    assert metadata["quantile_levels"] == LEVELS


def with_layer(function):
    special = layers.Lambda(function, output_shape=(2,), name="special")
    model = MSRL(representer=keras.Sequential([layers.Dense(2), special, layers.Dense(2)]))
    model.compile()
    model.fit(*numbers(64), epochs=0, verbose=0)
    return model


def in_python(values):
    return tf.ensure_shape(tf.numpy_function(np.tanh, [values], tf.float32), values.shape)


@pytest.mark.parametrize(
    ("function", "format"),
    [
        (lambda v: tf.math.lgamma(1 + v * v), "onnx"),
        (lambda v: tf.cast(tf.math.atan(tf.cast(v, tf.float64)), tf.float32), "onnx"),
        (in_python, "onnx"),
        (in_python, "tf_saved_model"),
    ],
    ids=["no operator", "no kernel", "Python in ONNX", "Python in SavedModel"],
)
def test_unconvertible_layer_is_named(tmp_path, function, format):
    with pytest.raises(ExportError, match="Layer 'special'"):
        with_layer(function).export(tmp_path / "file", format=format)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("format", "writer"), [("onnx", onnx_file), ("tf_saved_model", saved_model)]
)
def test_only_a_faithful_export_replaces_an_earlier_one(
    default_model, tmp_path, monkeypatch, format, writer
):
    model, path, write, graphs = default_model[0], tmp_path / "file", writer.write, []
    monkeypatch.setattr(writer, "write", lambda g, to: graphs.append(g) or write(graphs[0], to))
    with_layer(tf.tanh).export(path, format=format)
    before = contents(tmp_path)
    with pytest.raises(ExportError, match="differs from the model's"):
        model.export(path, format=format)
    assert contents(tmp_path) == before
    monkeypatch.undo()
    model.export(path, format=format)
    x = numbers(7)[0]
    assert_close(writer.load(path)({"x": x})["representation"], model.predict(x), 1)


def test_refuses_a_wrong_format_or_target(default_model, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    model, before = default_model[0], contents(tmp_path)
    with pytest.raises(ValueError, match="`format` must be one of"):
        model.export(tmp_path / "file", format="tflite")
    for format in FORMATS:
        with pytest.raises(FileExistsError, match="would destroy"):
            model.export(tmp_path, format=format)
    with pytest.raises(FileExistsError, match="is a file"):
        model.export(tmp_path / "notes.txt", format="tf_saved_model")
    assert contents(tmp_path) == before
