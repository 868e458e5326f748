"""Raw frames, several inputs, and networks that need raw values."""

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from keras import layers, ops

from keras_msrl import MSRL, MSRLRegressor, fit_best
from keras_msrl.data import schema as schemas
from keras_msrl.data.rows import as_rows
from keras_msrl.model import assembly
from keras_msrl.training.sources import ArraySource
from tests.support.networks import feature_space, image_and_dose, shops, with_images
from tests.support.small_models import X, Y, correlation, small

pytestmark = pytest.mark.filterwarnings("ignore::keras_msrl.NothingFoundWarning")


def test_a_raw_frame_gives_the_model_and_the_estimator_one_result():
    (table, y), held_out = shops(600), shops(300, seed=1)
    estimator = MSRLRegressor(max_steps=400, random_state=3).fit(table, y, validation_data=held_out)
    model = MSRL(seed=3)
    model.compile(jit_compile=False)
    fit_best(model, table, y, held_out, steps=400)
    new, truth = shops(500, seed=2)
    assert estimator.score(new, truth) > 0.8
    np.testing.assert_allclose(model.predict(new), estimator.transform(new), atol=1e-4)
    np.testing.assert_allclose(model.conditional(new).mean(), estimator.predict(new), atol=1e-4)
    assert model.history.history == estimator.history_


@pytest.mark.parametrize("route", ["estimator", "fit", "fit_best"])
def test_x_and_y_are_learned_once_in_a_fit(route, monkeypatch):
    learned, (table, y) = [], shops(200)

    def counted(learn):
        return lambda *args, **kwargs: learned.append(learn.__name__) or learn(*args, **kwargs)

    for name in ("learn_encoding", "learn_response"):
        monkeypatch.setattr(schemas, name, counted(getattr(schemas, name)))
    if route == "estimator":
        MSRLRegressor(max_steps=2, n_restarts=2).fit(table, y)
    elif route == "fit":
        small(run_eagerly=True).fit(table, y, epochs=1, validation_split=0.2, verbose=0)
    else:
        fit_best(small(run_eagerly=True), table, y, (table, y), steps=2, n_restarts=2)
    assert sorted(learned) == ["learn_encoding", "learn_response"]


def test_a_second_fit_on_the_same_rows_still_hides_their_own_responses():
    table = pd.DataFrame({"pair": np.arange(300).astype(str).repeat(2)})
    y, model = np.random.default_rng(0).normal(size=600), small()
    for _ in range(2):
        history = model.fit(table, y, epochs=20, verbose=0).history
    assert history["information"][-1] < 0.1  # With its own response in view, it would be 0.35.


@pytest.mark.parametrize("route", ["dict", "list", "dict stream", "list stream"])
def test_an_image_beside_a_number(route, tmp_path):
    x, y = with_images(400)
    is_list = route.startswith("list")
    x = tuple(x.values()) if is_list else x
    model = small(keras.optimizers.Adam(0.01), representer=image_and_dose(as_list=is_list))
    stream = tf.data.Dataset.from_tensor_slices((x, y)).batch(50)
    data = (stream,) if "stream" in route else (x, y)
    model.fit(*data, batch_size=50, epochs=25, verbose=0)
    assert correlation(model, x, y) > 0.9  # Either input alone would give 0.7.
    assert [encoding.name for encoding in model.schema.encodings] == ["image", "dose"]
    np.testing.assert_allclose(model.predict(stream), model.predict(x), atol=1e-4)
    tensors = keras.tree.map_structure(tf.constant, x)
    np.testing.assert_allclose(model(tensors), model.predict(x), atol=1e-4)
    model.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    np.testing.assert_array_equal(loaded.predict(x), model.predict(x))


def test_the_default_representer_takes_a_dict_of_columns_from_tf_data():
    table, y = shops(600)
    columns = {"size": table["size"], "site": table["site"].fillna("").to_numpy(object)}
    model = small(condition_on=["site"])
    model.fit(tf.data.Dataset.from_tensor_slices((columns, y)).batch(64), epochs=15, verbose=0)
    assert correlation(model, columns, y) > 0.7
    np.testing.assert_array_equal(model.predict(table), model.predict(columns))
    with pytest.raises(ValueError, match=r"missing: \['site'\]"):
        model.predict({"size": table["size"]})


@pytest.mark.parametrize("is_functional", [True, False])
def test_a_feature_space_gets_its_raw_text_and_codes(is_functional, tmp_path):
    network, table, y = feature_space(is_functional=is_functional)
    model = MSRL(seed=0, representer=network)
    model.compile(keras.optimizers.Adam(0.02))
    stream = tf.data.Dataset.from_tensor_slices((dict(table), y)).batch(64)
    model.fit(*((stream,) if is_functional else (table, y)), epochs=20, batch_size=64, verbose=0)
    assert correlation(model, table, y) > 0.95
    if is_functional:
        model.save(tmp_path / "m.keras")
        loaded = keras.saving.load_model(tmp_path / "m.keras")
        np.testing.assert_array_equal(loaded.predict(table), model.predict(table))


class Subclassed(keras.Model):
    def __init__(self, first, last=lambda values: values, width=4):
        super().__init__()
        self.first, self.last, self.width, self.dense = first, last, width, layers.Dense(2)

    def call(self, x):
        return self.last(
            self.dense(ops.reshape(ops.cast(self.first(x), "float32"), (-1, self.width)))
        )


def frozen(layer):
    layer.trainable = False
    return layer


def sequential(*first):
    return keras.Sequential([*first, layers.Flatten(), layers.Dense(2)])


def skip_connection(beside):
    x = keras.Input((4,))
    return keras.Model(x, layers.Dense(2)(layers.Concatenate()([layers.Dense(3)(x), beside(x)])))


AS_STEPS = lambda: layers.Reshape((4, 1))  # noqa: E731
NETWORKS = {
    "dense": (True, sequential),
    "dropout and convolution": (
        True,
        lambda: sequential(AS_STEPS(), layers.Dropout(0.1), layers.Conv1D(2, 2)),
    ),
    "recurrent": (True, lambda: sequential(AS_STEPS(), layers.GRU(2))),
    "normalised later": (True, lambda: sequential(layers.Dense(3), layers.Rescaling(2.0))),
    "nested": (True, lambda: sequential(sequential(layers.Dropout(0.1)))),
    "skip": (True, lambda: skip_connection(layers.Identity())),
    "subclass": (True, lambda: Subclassed(lambda x: x[:, ::-1])),
    "subclass, then TensorFlow": (True, lambda: Subclassed(layers.Identity(), tf.tanh)),
    "masking": (False, lambda: sequential(AS_STEPS(), layers.Masking(), layers.GRU(2))),
    "lookup": (
        False,
        lambda: sequential(layers.IntegerLookup(vocabulary=[1, 2], output_mode="multi_hot")),
    ),
    "embedding": (False, lambda: sequential(layers.Embedding(9, 2))),
    "bins": (False, lambda: sequential(layers.Discretization([0, 1], output_mode="one_hot"))),
    "rescaling": (False, lambda: sequential(layers.Rescaling(0.1))),
    "lambda": (False, lambda: sequential(layers.Lambda(ops.log1p))),
    "pretrained": (False, lambda: sequential(frozen(layers.Dense(3)))),
    "one raw branch": (False, lambda: skip_connection(ops.sqrt)),
    "subclass with a logarithm": (False, lambda: Subclassed(ops.log1p)),
    "subclass in TensorFlow": (False, lambda: Subclassed(tf.math.log1p)),
}


def schema_for(network, x, **options):
    source = ArraySource(as_rows(x, Y))
    return assembly.first_schema(source, MSRL(**options).options, network)


@pytest.mark.parametrize("name", NETWORKS)
def test_only_inputs_that_are_indifferent_to_it_are_scaled(name):
    is_scaled, make = NETWORKS[name]
    codes = np.abs(X).round()
    features = schema_for(make(), codes).encode(as_rows(codes, Y)).inputs["x"]
    assert np.array_equal(features, codes) != is_scaled


def test_scaling_is_decided_for_each_input_and_can_be_overruled():
    def network():
        a, b = keras.Input((2,), name="a"), keras.Input((2,), name="b")
        return keras.Model([a, b], layers.Dense(2)(layers.Concatenate()([a, ops.abs(b)])))

    x = {"b": X[:, :2], "unused": X, "a": X[:, 2:]}
    for given, wanted in ((None, "a"), (True, "ab"), ({"b": True, "a": False}, "b")):
        encodings = schema_for(network(), x, scale_inputs=given).encodings
        assert {encoding.name for encoding in encodings if encoding.scaled} == set(wanted)
    with pytest.raises(ValueError, match=r"`scale_inputs` names \['c'\]"):
        schema_for(network(), x, scale_inputs={"c": True})
    with pytest.raises(ValueError, match=r"takes the inputs \['a'\]"):
        schema_for(network(), {"b": X[:, :2], "A": X[:, 2:]})


def test_long_ids_reach_a_lookup_exactly():
    ids = 10**12 + np.arange(600) % 5

    def lookup():
        return layers.IntegerLookup(vocabulary=np.unique(ids), output_mode="one_hot")

    with pytest.raises(ValueError, match="would round"):
        schema_for(sequential(layers.Identity(), lookup()), ids)
    for network in (sequential(lookup()), Subclassed(lookup(), width=6)):
        features = schema_for(network, ids).encode(as_rows(ids, Y)).inputs["x"]
        assert len(np.unique(network(features), axis=0)) == 5


def test_a_float64_input_keeps_its_digits():
    times = keras.Input((1,), dtype="float64")
    network, x = keras.Model(times, layers.Dense(2)(times - 1.7e9)), 1.7e9 + X[:, :1]
    np.testing.assert_array_equal(schema_for(network, x).encode(as_rows(x, Y)).inputs["x"], x)


def test_a_stated_width_is_met_or_named():
    table = pd.DataFrame(X).add_prefix("c").mask(X > 2)
    with_width = lambda width: sequential(keras.Input((width,)))  # noqa: E731
    assert schema_for(with_width(4), table).encodings[0].widths[0] == 4
    assert schema_for(sequential(), table).encodings[0].widths[0] == 8  # With gap indicators.
    with pytest.raises(ValueError, match=r"takes 5 values .* 4 columns become 8 features"):
        schema_for(with_width(5), table)
