"""The models behind tests/fixtures.

`python -m tests.support.saved_cases FOLDER` writes them, for a new format version.
"""

import json
import sys
from pathlib import Path

import keras
import numpy as np
import pandas as pd
from keras import layers

from keras_msrl import MSRL, MSRLClassifier, MSRLRegressor, MSRLTransformer

ROWS, SHOWN = 240, 6
_index = np.arange(ROWS)
# Waves, not random draws, so that no release of NumPy can change the rows.
X = np.sin(_index[:, None] * np.sqrt([2, 3, 5]))
Y = X[:, 0] + X[:, 1] ** 2 + 0.1 * np.sin(_index * np.sqrt(7))
LABELS = np.array(["low", "mid", "high"])[np.digitize(Y, [0, 1])]
MIXED = pd.DataFrame({"grade": LABELS, "size": Y, "is tall": X[:, 2] > 0, "mass": X[:, 2] + Y})
FRAME = pd.DataFrame(
    {
        "a": X[:, 0],
        "b": 1e9 + X[:, 1],
        "when": pd.Timestamp("2020-01-01") + pd.to_timedelta(_index * 101, unit="h"),
        "shop": [f"shop {code}" for code in _index * 7 % 40],
        "site": np.where(X[:, 2] > 0, "north", "süd"),
    }
)
GAPPY = FRAME.assign(a=FRAME["a"].mask(_index % 5 == 1))


def sampler(rng, shape):
    return rng.beta(2, 5, shape)


def own_networks():
    keras.utils.set_random_seed(0)
    hidden = [layers.Dense(6), layers.BatchNormalization(momentum=0.8), layers.Dropout(0.1)]
    return {
        "representer": keras.Sequential([*hidden, layers.Dense(2)]),
        "critic": keras.Sequential([layers.Dense(4, "silu"), layers.Dense(1)]),
        "reference_critic": keras.Sequential([layers.Dense(4, "silu"), layers.Dense(1)]),
    }


def small(**options):
    sizes = {} if "representer" in options else {"hidden": (6,)}
    model = MSRL(**{"seed": 0, "critic_hidden": (4,)} | sizes | options)
    model.compile(jit_compile=False)
    return model


def estimator(kind, **options):
    return kind(hidden=(6,), max_steps=128, random_state=0, **options)


CASES = {
    "uniform.keras": (lambda: small(dim=1), X, Y),
    "classes.keras": (lambda: small(reference=None), X, LABELS),
    "mixed.keras": (lambda: small(reference="sphere", condition_on=["site"]), FRAME, MIXED),
    "own.keras": (lambda: small(**own_networks()), X, Y),
    "sampler.keras": (lambda: small(dim=1, reference=sampler, critic="joint"), X, Y),
    "classes.weights.h5": (lambda: small(dim=1, reference="gaussian"), FRAME, LABELS),
    "regressor.msrl": (lambda: estimator(MSRLRegressor), GAPPY, Y),
    "classifier.msrl": (lambda: estimator(MSRLClassifier, reference=sampler), GAPPY, LABELS),
    "mixed.msrl": (lambda: estimator(MSRLTransformer, condition_on=["site"]), GAPPY, MIXED),
}


def outputs(model, x, y):
    """All that a user can read from a model, for the first rows."""
    is_keras, law = isinstance(model, MSRL), model.conditional(x[:SHOWN])
    found = {
        "representation": (model.predict if is_keras else model.transform)(x[:SHOWN]),
        "ratios": law.density_ratios(y[:SHOWN]),
    }
    if y is not LABELS:
        found |= {"mean": law.mean(), "quantiles": law.quantiles([0.1, 0.9])}
    if y is not Y:
        found["probabilities"] = np.hstack(law.probabilities())
    if is_keras:
        found["scores"] = model.evaluate(x, y, verbose=0)
    return {name: np.ravel(values).tolist() for name, values in found.items()}


def write(folder):
    expected = {}
    for name, (make, x, y) in CASES.items():
        model = make()
        if isinstance(model, MSRL):
            model.fit(x, y, epochs=60, validation_split=0.25, verbose=0)
        else:
            model.fit(x, y)
        (model.save_weights if name.endswith(".h5") else model.save)(folder / name)
        expected[name] = outputs(model, x, y)
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
