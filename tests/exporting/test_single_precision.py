"""Files in float32, as ONNX, SavedModel and LiteRT."""

import json
import zipfile

import keras
import numpy as np
import onnx
import pandas as pd
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from keras_msrl import MSRL, MSRLRegressor
from keras_msrl.exporting import ExportError, onnx_file, saved_model
from keras_msrl.exporting.single_precision import split
from tests.support.exports import LOCAL_PATHS, raw_input

pytestmark = pytest.mark.filterwarnings(
    "ignore::keras_msrl.NothingFoundWarning", "ignore::keras_msrl.NoveltyWarning"
)
OUTPUTS = ["representation", "prediction", "quantiles", "novelty"]


def draw(n, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "serial": 1e9 + rng.normal(size=n),
            "seconds": 1_700_000_000 + rng.integers(600, size=n),
            "when": pd.to_datetime(rng.integers(1.6e9, 1.7e9, n), unit="s"),
            "size": np.where(rng.random(n) < 0.1, np.nan, rng.lognormal(size=n)),
            "reading": np.where(rng.random(n) < 0.1, -999, rng.normal(size=n)),
            "town": rng.choice(["Bern", "Zürich", ""], n),
        }
    )
    y = table["serial"] - 1e9 + (table["seconds"] - 1.7e9) / 200 + (table["town"] == "Bern")
    table.loc[::17, ["serial", "when"]] = None
    return table, y + 0.2 * rng.normal(size=n)


@pytest.fixture(scope="module")
def regressor():
    return MSRLRegressor(max_steps=200, random_state=0).fit(*draw(600, 0))


def open_file(path, format):
    if format == "litert":
        runner = Interpreter(str(path)).get_signature_runner()
        with zipfile.ZipFile(path) as archive:
            return (lambda feed: runner(**feed)), json.loads(archive.read("keras_msrl.json"))
    if format == "onnx":
        return onnx_file.load(path), json.loads(onnx.load(path).metadata_props[0].value)
    return saved_model.load(path), json.loads((path / "assets.extra/keras_msrl.json").read_bytes())


def as_input(values, column):
    if "codes" in column:
        values = values.map(lambda label: column["codes"].get(label, column["unseen_code"]))
    return raw_input(values).astype(object if column["dtype"] == "string" else column["dtype"])


@pytest.mark.parametrize("format", ["onnx", "litert", "tf_saved_model"])
def test_every_output_matches_and_large_offsets_stay_right(regressor, format, tmp_path):
    regressor.export(tmp_path / "m", format, outputs=OUTPUTS, dtype="float32")
    run, metadata = open_file(tmp_path / "m", format)
    text = "int32" if format == "litert" else "string"
    dtypes = [column["dtype"] for column in metadata["columns"]]
    assert dtypes == ["float64"] * 3 + ["float32"] * 2 + [text] and metadata["format_version"] == 3
    new = draw(300, 1)[0]
    new.loc[1, "town"], new.loc[2, "seconds"], new.loc[3, "size"] = "Basel", 0, 1e20
    feed = {c["input"]: as_input(new[c["column"]], c) for c in metadata["columns"]}
    methods = regressor.transform, regressor.predict, regressor.predict_quantiles, regressor.novelty
    for rows in (300, 1):
        found = run({name: values[:rows] for name, values in feed.items()})
        for name, wanted in zip(OUTPUTS, (method(new) for method in methods), strict=True):
            assert found[name].dtype == np.float32
            np.testing.assert_allclose(found[name], wanted[:rows], 1e-3, 1e-3)
    feed["size"][0] = np.inf
    assert np.isnan(run(feed)["prediction"][:2]).tolist() == [True, False]


@pytest.mark.parametrize("has_float64", [True, False])
def test_the_two_parts_of_a_value_add_up_to_it(has_float64):
    rng = np.random.default_rng(0)
    values = np.append(rng.normal(size=1000) * 10.0 ** rng.integers(-9, 19, 1000), 0)
    nearest, rest = (own.numpy().astype(float) for own in split(values, has_float64=has_float64))
    np.testing.assert_allclose(nearest + rest, values, 1e-14)


def test_a_keras_model_with_its_own_network(tmp_path):
    x = np.random.default_rng(0).normal(size=(200, 3))
    network = keras.Sequential([keras.layers.Dense(8, "relu"), keras.layers.Dense(2)])
    model = MSRL(representer=network, seed=0)
    model.compile(jit_compile=False)
    model.fit(x, x[:, 0] > 0, max_steps=8, verbose=0)
    model.export(tmp_path / "m", format="litert", outputs=["probabilities"])
    found = open_file(tmp_path / "m", "litert")[0]({"x": x.astype(np.float32)})
    assert list(found) == ["probabilities"]
    np.testing.assert_allclose(
        found["probabilities"], model.conditional(x).probabilities(), 0, 1e-4
    )
    assert not [text for text in LOCAL_PATHS if text.encode() in (tmp_path / "m").read_bytes()]


def test_a_layer_that_litert_lacks_is_named(tmp_path):
    x = np.random.default_rng(0).normal(size=(50, 3))
    odd = keras.layers.Lambda(tf.math.bessel_i0e, output_shape=(3,), name="bessel")
    model = MSRL(representer=keras.Sequential([odd, keras.layers.Dense(2)]), scale_inputs=True)
    model.compile(jit_compile=False)
    model.fit(x, x[:, 0], max_steps=2, verbose=0)
    with pytest.raises(ExportError, match="Layer 'bessel' uses BesselI0e, which LiteRT lacks"):
        model.export(tmp_path / "m", format="litert")
    assert not list(tmp_path.iterdir())


def test_what_float32_cannot_hold_is_refused(regressor, tmp_path):
    for format, dtype in (("litert", "float64"), ("onnx", "float16")):
        with pytest.raises(ValueError, match="`dtype` must be one of"):
            regressor.export(tmp_path / "m", format, dtype=dtype)
    table, y = draw(600, 0)
    far = MSRLRegressor(max_steps=200, random_state=0).fit(table, y + 1e9)
    with pytest.raises(ExportError, match="float32 cannot resolve"):
        far.export(tmp_path / "m", dtype="float32")
    assert not list(tmp_path.iterdir())


def test_litert_takes_a_model_in_which_whole_factors_are_zero(tmp_path):
    x = np.random.default_rng(0).normal(size=(100, 2))  # None whole, none positive.
    fitted = MSRLRegressor(max_steps=8, random_state=0).fit(x, x[:, 0])
    fitted.export(tmp_path / "m", "litert", outputs=OUTPUTS)
    found = open_file(tmp_path / "m", "litert")[0]({"x": 2 * x.astype(np.float32)})
    np.testing.assert_allclose(found["novelty"], fitted.novelty(2 * x), 0, 1e-3)
