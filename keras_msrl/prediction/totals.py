"""The factor that makes a skewed response's predicted means add up to its total."""

from dataclasses import replace

import numpy as np

from keras_msrl.data.columns import row_slices
from keras_msrl.data.grid import Grid
from keras_msrl.data.weights import Weights, or_ones
from keras_msrl.prediction.column_model import ColumnModel

MIN_VARIATION = 0.75  # The deviation over the mean, below which a total is right of itself.
CHUNK_ROWS = 64

Column = tuple[np.ndarray, Weights]


def mean_gain(model: ColumnModel, inputs: np.ndarray, sample: Column, whole: Column) -> float:
    """`inputs` are the critics', for a `sample` of the `whole` of the training rows."""
    grid = model.summary
    if (
        not isinstance(grid, Grid)
        or not grid.sign
        or grid.spread < MIN_VARIATION * abs(grid.centre)
    ):
        return 1.0
    plain = replace(model, mean_gain=1.0)
    chunks = row_slices(len(inputs), CHUNK_ROWS)
    means = (
        np.concatenate([plain.law(np, inputs[rows]).mean[:, 0] for rows in chunks]) / grid.centre
    )
    seen, weight = sample[0] / grid.centre, sample[1]
    if not np.nansum(seen):
        return 1.0
    means = np.where(np.isnan(seen), np.nan, means)
    predicted = _mean(means, weight)
    # The sample's total is off by its noise. The whole's differs from it by the sample's signal.
    noise, signal = (_mean(own**2, weight) for own in (seen - means, means - predicted))
    total = noise * _mean(whole[0] / grid.centre, whole[1]) + signal * _mean(seen, weight)
    return total / (noise + signal) / predicted


def _mean(values: np.ndarray, weight: Weights) -> float:
    counts = ~np.isnan(values)
    return float(np.average(values[counts], weights=or_ones(weight, len(values))[counts]))
