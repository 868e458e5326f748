"""The factors that make a skewed response's predicted means add up to its total."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from keras_msrl.data.columns import row_slices
from keras_msrl.data.grid import Grid
from keras_msrl.data.weights import Weights, or_ones, weighted_quantiles
from keras_msrl.prediction.column_model import ColumnModel

MIN_VARIATION = 0.75  # The deviation over the mean, below which a total is right of itself.
CHUNK_ROWS = 64

type Column = tuple[np.ndarray, Weights]


class Gains(NamedTuple):
    """Fields of `ColumnModel`."""

    mean_gain: float = 1.0
    top_gain: float = 1.0
    top_mean: float = 1.0


def mean_gains(model: ColumnModel, inputs: np.ndarray, sample: Column, whole: Column) -> Gains:
    """`inputs` are the critics', for a `sample` of the `whole` of the training rows.

    A few large values can decide a total, so what they lack or add goes to the large means.
    """
    grid = model.summary
    if not isinstance(grid, Grid) or not grid.sign or not np.nansum(sample[0]):
        return Gains()
    if grid.spread < MIN_VARIATION * abs(grid.centre):
        return Gains()
    plain, counts = replace(model, **Gains()._asdict()), ~np.isnan(sample[0])
    laws = (plain.law(np, inputs[rows]) for rows in row_slices(len(inputs), CHUNK_ROWS))
    means = np.concatenate([law.mean[:, 0] for law in laws])[counts] / grid.centre
    seen, weight = sample[0][counts] / grid.centre, or_ones(sample[1], len(counts))[counts]
    weight = weight / weight.sum()
    # The sample's total is off by its noise. The whole's differs from it by the sample's signal.
    noise, signal = weight @ (seen - means) ** 2, weight @ (means - weight @ means) ** 2
    total = (noise * _mean(*whole) / grid.centre + signal * (weight @ seen)) / (noise + signal)
    relative = weight / (means + weight @ means)
    gain = relative @ seen / (relative @ means) * total / (weight @ seen)
    (top,) = weighted_quantiles(means, [0.5], weight * means)
    high = weight @ (means * means / (means + top))
    return Gains(gain, max(gain + (total - gain * (weight @ means)) / high, 0.0), top)


def _mean(values: np.ndarray, weight: Weights) -> float:
    counts = ~np.isnan(values)
    return float(np.average(values[counts], weights=or_ones(weight, len(values))[counts]))
