"""Permutation importance: the information about y that is lost without a column."""

from typing import Any

import numpy as np
import pandas as pd

from keras_msrl import formulas
from keras_msrl.columns import sample_rows
from keras_msrl.predictor import Predictor
from keras_msrl.training_data import as_response, check_lengths

MAX_ROWS = 1000


def permutation_importance(
    predictor: Predictor, data: Any, y: Any, *, repeats: int, seed: int
) -> pd.DataFrame:
    """One row per column, most important first, with "information_lost" and "standard_error".

    The prediction without a column is the average of the predictions with its true value and
    with `repeats` shuffled ones. So the loss is at most log(repeats + 1) nats for each response.
    """
    encoding, table, y = predictor.encoding, predictor.encoding.select(data), as_response(y)
    check_lengths(table, y)
    features, context = encoding.apply(np, *encoding.read(sample_rows(table, MAX_ROWS)))
    observed = predictor.response.read(sample_rows(y, MAX_ROWS))
    network, rng = _Network(predictor.weights, features), np.random.default_rng(seed)
    seen = np.hstack([features[:, :0], *context])
    feature_owners, context_owners = map(np.array, encoding.owners)

    def ratios(name: str, order: np.ndarray) -> np.ndarray:
        outputs = network.with_shuffled(np.flatnonzero(feature_owners == name), order)
        shuffled = np.where(context_owners == name, seen[order], seen)
        inputs = predictor.from_outputs(np, outputs, [shuffled])[1]
        pairs = zip(predictor.models, observed, strict=True)
        return np.array([model.density_ratio(inputs, values) for model, values in pairs])

    columns, rows = [*encoding.numeric, *encoding.categorical], len(features)
    whole, results = ratios(columns[0].name, np.arange(rows)), {}
    for column in columns:
        others = sum(ratios(column.name, rng.permutation(rows)) for _ in range(repeats))
        lost = np.log(whole * (repeats + 1) / (whole + others)).sum(axis=0)
        results[column.name] = lost.mean(), lost.std() / np.sqrt(len(lost))
    frame = pd.DataFrame(results, index=["information_lost", "standard_error"]).T
    return frame.sort_values("information_lost", ascending=False, kind="stable")


class _Network:
    """The representer on fixed rows, in float32. A shuffle costs the same at any table width."""

    def __init__(self, weights: list[np.ndarray], features: np.ndarray) -> None:
        self._weights = [each.astype(np.float32) for each in weights]
        self._inputs = formulas.widened(np, features.astype(np.float32))
        # What the unshuffled rows give through the shortcut and the first layer joins the biases.
        shortcut, kernel = self._weights[:2]
        self._weights[2] = self._weights[2] + kernel @ self._inputs
        self._weights[-1] = self._weights[-1] + shortcut @ self._inputs

    def with_shuffled(self, features: np.ndarray, order: np.ndarray) -> np.ndarray:
        own = np.concatenate([features, features + len(self._inputs) // 2])
        shortcut, kernel, *rest = self._weights
        change = self._inputs[own][:, order] - self._inputs[own]
        return formulas.perceptron(np, [shortcut[:, own], kernel[:, own], *rest], change)
