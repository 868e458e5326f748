"""Permutation importance: the information about y that is lost without a column."""

from typing import Any

import numpy as np
import pandas as pd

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
    numbers, codes = encoding.read(sample_rows(table, MAX_ROWS))
    observed = predictor.response.read(sample_rows(y, MAX_ROWS))
    rng = np.random.default_rng(seed)

    def ratios(numbers: np.ndarray, codes: list[np.ndarray]) -> np.ndarray:
        inputs = predictor.forward(np, numbers, codes)[1]
        pairs = zip(predictor.models, observed, strict=True)
        return np.array([model.density_ratio(inputs, values) for model, values in pairs])

    def shuffled(index: int) -> np.ndarray:
        columns = [*numbers.T, *codes]
        columns[index] = rng.permutation(columns[index])
        count = numbers.shape[1]
        return ratios(np.reshape(columns[:count], (count, len(numbers))).T, columns[count:])

    whole, results = ratios(numbers, codes), {}
    for index, column in enumerate([*encoding.numeric, *encoding.categorical]):
        without = (whole + sum(shuffled(index) for _ in range(repeats))) / (repeats + 1)
        lost = np.log(whole / without).sum(axis=0)
        results[column.name] = lost.mean(), lost.std() / np.sqrt(len(lost))
    frame = pd.DataFrame(results, index=["information_lost", "standard_error"]).T
    return frame.sort_values("information_lost", ascending=False, kind="stable")
