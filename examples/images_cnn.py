"""Two numbers from each image of a digit, with a convolutional representer."""

import keras
import numpy as np
from sklearn.datasets import load_digits

from keras_msrl import MSRL

digits = load_digits()
x, y = digits.images[..., None], digits.target  # Raw pixels: the model learns their scaling.

keras.utils.set_random_seed(0)
cnn = keras.Sequential(
    [
        keras.layers.Conv2D(16, 3, activation="relu"),
        keras.layers.Flatten(),
        keras.layers.Dense(32, activation="relu"),
        keras.layers.Dense(2),
    ]
)
model = MSRL(dim=2, representer=cnn, seed=0)
model.compile()
model.fit(x[:1400], y[:1400], epochs=60, batch_size=64, verbose=0)

predicted = model.conditional(x[1400:]).probabilities().argmax(axis=1)
print(f"Held-out accuracy from two numbers: {np.mean(predicted == y[1400:]):.0%}")
