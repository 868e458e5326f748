"""An image and a table together, from `tf.data` with weights, into files that predict alone."""

import keras
import numpy as np
import onnxruntime
import tensorflow as tf
from keras import layers
from sklearn.datasets import load_digits

from keras_msrl import MSRL

digits, rng = load_digits(), np.random.default_rng(0)
rows = len(digits.target)
x = {"image": digits.images[..., None], "table": rng.normal([50, 3000], [5, 400], (rows, 2))}
y = digits.target + x["table"][:, 0] / 2 + rng.normal(0, 0.5, rows)
weights = np.where(digits.target >= 8, 3.0, 1.0)  # Such as for a survey that met too few of these.
batches = tf.data.Dataset.from_tensor_slices((x, y, weights)).batch(100)

keras.utils.set_random_seed(0)
inputs = {name: keras.Input(values.shape[1:], name=name) for name, values in x.items()}
seen = layers.Flatten()(layers.Conv2D(16, 3, activation="silu")(inputs["image"]))
hidden = layers.Dense(32, "silu")(layers.Concatenate()([seen, inputs["table"]]))
model = MSRL(dim=2, representer=keras.Model(inputs, layers.Dense(2)(hidden)), seed=0)
model.compile()
history = model.fit(batches.take(15), epochs=40, validation_data=batches.skip(15), verbose=0)
print(f"{history.history['val_information'][-1]:.2f} nats on held-out rows")

wanted = {"outputs": ["prediction", "quantiles"], "quantiles": [0.05, 0.95]}
model.export("model.onnx", format="onnx", **wanted)
model.export("saved_model", format="tf_saved_model", **wanted)

# Neither file needs this package.
new = {name: values[1500:] for name, values in x.items()}
saved = tf.saved_model.load("saved_model")
served = {
    "ONNX": onnxruntime.InferenceSession("model.onnx").run(wanted["outputs"], new),
    "SavedModel": [saved.signatures["serving_default"](**new)[name] for name in wanted["outputs"]],
}
law = model.conditional(new)
for name, (prediction, quantiles) in served.items():
    np.testing.assert_allclose(prediction, law.mean(), rtol=1e-5)
    np.testing.assert_allclose(quantiles, law.quantiles([0.05, 0.95]), rtol=1e-5)
    print(f"{name} agrees with the model. RMSE: {np.std(prediction - y[1500:]):.2f}")
