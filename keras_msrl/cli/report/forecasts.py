"""What any estimator predicts for each of its targets, whatever their kinds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_msrl.data.responses import Classes, Response
from keras_msrl.prediction.conditional import Conditional


class Estimates(NamedTuple):
    mean: np.ndarray
    lows: np.ndarray  # Shape (n, intervals).
    highs: np.ndarray

    def take(self, rows: np.ndarray) -> "Estimates":
        return Estimates(*(values[rows] for values in self))


class Chances(NamedTuple):
    labels: np.ndarray
    probabilities: np.ndarray  # Shape (n, labels).

    def take(self, rows: np.ndarray) -> "Chances":
        return Chances(self.labels, self.probabilities[rows])


def forecast(
    response: Response, law: Conditional, intervals: Sequence[float]
) -> dict[str, Estimates | Chances]:
    """By target name. Each of `intervals` is a share of outcomes between a low and a high."""
    estimates: list[Estimates] = []
    chances: list[np.ndarray] = []
    if response.grids:
        means = law.mean().reshape(-1, len(response.grids))
        levels = [(1 + side * share) / 2 for side in (-1, 1) for share in intervals]
        ends = law.quantiles(levels).reshape(*means.shape, 2, -1).transpose(1, 2, 0, 3)
        estimates = [Estimates(mean, *own) for mean, own in zip(means.T, ends, strict=True)]
    if response.classes:
        chances = law.probabilities() if len(response.classes) > 1 else [law.probabilities()]
    return {
        name: Chances(summary.labels, chances.pop(0))
        if isinstance(summary, Classes)
        else estimates.pop(0)
        for name, summary in zip(response.names, response.summaries, strict=True)
    }
