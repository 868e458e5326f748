"""Raw data of several kinds, and networks that take it."""

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from keras import layers

SHOP_EFFECTS = np.random.default_rng(0).normal(size=40)


def shops(rows, seed=0):
    """A frame with gaps, few and many labels, and dates."""
    rng = np.random.default_rng(seed)
    size, shop, north = rng.normal(size=rows), rng.integers(40, size=rows), rng.random(rows) < 0.5
    table = pd.DataFrame(
        {
            "size": np.where(rng.random(rows) < 0.05, np.nan, 500 + 90 * size),
            "site": np.where(rng.random(rows) < 0.1, None, np.where(north, "north", "süd")),
            "shop": [f"shop {code}" for code in shop],
            "when": pd.to_datetime(rng.integers(1.5e9, 1.7e9, rows), unit="s"),
        }
    )
    return table, 2 * size + SHOP_EFFECTS[shop] + north + 0.2 * rng.normal(size=rows)


def with_images(rows, seed=0):
    rng = np.random.default_rng(seed)
    brightness, dose = rng.uniform(size=(2, rows))
    images = rng.integers(0, 60, (rows, 6, 6, 1)) + 190 * brightness[:, None, None, None]
    return {"image": images.astype(np.uint8), "dose": 1000 + 50 * dose}, brightness + dose


def image_and_dose(*, as_list=False):
    keras.utils.set_random_seed(0)
    inputs = {"image": keras.Input((6, 6, 1), name="image"), "dose": keras.Input((1,), name="dose")}
    seen = layers.Flatten()(layers.Conv2D(2, 3, activation="silu")(inputs["image"]))
    outputs = layers.Dense(2)(layers.Concatenate()([seen, inputs["dose"]]))
    return keras.Model(list(inputs.values()) if as_list else inputs, outputs)


def feature_space(rows=512, *, is_functional=True):
    """A network that begins with a `FeatureSpace`, and a table and response for it."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "age": rng.uniform(20, 80, rows),
            "town": rng.choice(["Ayr", "Zürich", "東京"], rows).astype(object),
            "code": rng.choice([7, 300, 10**10 + 1], rows),
        }
    )
    y = (table["age"] / 20 + 2 * (table["town"] == "東京") - 2 * (table["code"] == 300)).to_numpy()
    kinds = {"age": "float_normalized", "town": "string_categorical", "code": "integer_categorical"}
    keras.utils.set_random_seed(0)
    space = keras.utils.FeatureSpace(kinds)
    space.adapt(tf.data.Dataset.from_tensor_slices(dict(table)).batch(rows))
    if not is_functional:
        return keras.Sequential([space, layers.Dense(2)]), table, y
    outputs = layers.Dense(2)(space.get_encoded_features())
    return keras.Model(space.get_inputs(), outputs), table, y
