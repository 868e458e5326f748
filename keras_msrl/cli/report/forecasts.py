"""What any estimator predicts for each of its targets, whatever their kinds."""

from typing import NamedTuple

import numpy as np

from keras_msrl.data.responses import Classes, Response
from keras_msrl.prediction.conditional import Conditional


class Estimates(NamedTuple):
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def take(self, rows: np.ndarray) -> "Estimates":
        return Estimates(*(values[rows] for values in self))


class Chances(NamedTuple):
    labels: np.ndarray
    probabilities: np.ndarray  # Shape (n, labels).

    def take(self, rows: np.ndarray) -> "Chances":
        return Chances(self.labels, self.probabilities[rows])


def forecast(
    response: Response, law: Conditional, interval: float
) -> dict[str, Estimates | Chances]:
    """By target name. `interval` is the share of outcomes between `low` and `high`."""
    estimates: list[np.ndarray] = []
    chances: list[np.ndarray] = []
    if response.grids:
        means = law.mean().reshape(-1, len(response.grids), 1)
        ends = law.quantiles([(1 - interval) / 2, (1 + interval) / 2]).reshape(len(means), -1, 2)
        estimates = list(np.concatenate([means, ends], axis=2).transpose(1, 2, 0))
    if response.classes:
        chances = law.probabilities() if len(response.classes) > 1 else [law.probabilities()]
    return {
        name: Chances(summary.labels, chances.pop(0))
        if isinstance(summary, Classes)
        else Estimates(*estimates.pop(0))
        for name, summary in zip(response.names, response.summaries, strict=True)
    }
